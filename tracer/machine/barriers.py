"""Keeping the emulators from translating the instructions that would abort them."""

import re

import numpy as np

from tracer.isa.base import LONGEST_INSTRUCTION, RAISES, Isa
from tracer.machine.emulators import Emulators
from tracer.machine.processor import Processor
from tracer.process import PAGE


class Barriers:
    def __init__(self, isa: Isa, emulators: Emulators, processor: Processor) -> None:
        self._isa, self._emulators, self._processor = isa, emulators, processor
        self._unsafe = re.compile(isa.unsafe_code, re.DOTALL)
        self._barriers: set[int] = set()

    def is_unsafe(self, address: int) -> bool:
        code = self._processor.fetch(address, LONGEST_INSTRUCTION)
        encoding, screening = next(self._isa.screen(code), (b"", None))
        return bool(
            screening
            and screening.hazard == RAISES
            and (match := self._unsafe.search(code))
            and match.start() < len(encoding)
        )

    def guard(self, start: int, end: int) -> None:
        code = self._processor.peek(start, end - start + LONGEST_INSTRUCTION)
        if not self._unsafe.search(code):
            return
        hits = [start + match.start() for match in self._unsafe.finditer(code)]
        if unsafe := {hit - back for hit in hits for back in range(LONGEST_INSTRUCTION) if self.is_unsafe(hit - back)}:
            self._barriers = set(filter(self.is_unsafe, self._barriers)) | unsafe
            self._emulators.set_barriers(self._barriers)

    def guard_mapping(self, start: int, end: int) -> None:
        """Only its pages that have ever held anything, since it may be gigabytes of zeros."""
        pages = self._emulators.arrays["frames"]["page"][: self._emulators.cpu.frame_count]
        pages = np.sort(pages[(pages >= start // PAGE) & (pages < end // PAGE)])
        for run in np.split(pages, np.flatnonzero(np.diff(pages) > 1) + 1) if len(pages) else ():
            self.guard(int(run[0]) * PAGE, int(run[-1] + 1) * PAGE)

    def lift(self, address: int) -> None:
        self._barriers.discard(address)
        self._emulators.set_barriers(self._barriers)
