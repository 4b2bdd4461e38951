"""Decoding instructions into the tables that the hooks read."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from tracer.errors import BadInput
from tracer.isa.base import Isa, Lane, Screening
from tracer.isa.modes import mode_after
from tracer.machine.emulators import Emulators
from tracer.machine.hazards import locate_at
from tracer.machine.installing import FULL, install, install_entry
from tracer.machine.listings import Marks, block_listing, entry_listing, lane_names, lane_row, listing
from tracer.machine.processor import Processor
from tracer.machine.state import STEPPING, WINDOW
from tracer.process import WRITE
from tracer.trace.tables import LANE, Code
from tracer.words import unsigned


class Catalogue:
    def __init__(self, isa: Isa, emulators: Emulators, processor: Processor) -> None:
        self._isa, self._emulators, self._processor = isa, emulators, processor
        self._cpu, self._recorder, self._thread = emulators.cpu, emulators.cpu.recorder, emulators.cpu.thread
        self._window = memoryview(self._cpu.window).cast("B")
        self._entries, self._lanes = emulators.arrays["entries"], emulators.arrays["lanes"]
        self._names: list[str] = []
        self.in_scope: Callable[[int], bool] | None = None
        self.landmarks: Mapping[int, int] = {}
        self.detectors: Collection[int] = ()

    @property
    def code(self) -> Code:
        """The instructions described so far. It shares the tables, which only grow."""
        cpu = self._cpu
        if len(self._names) < cpu.name_count:
            self._names = lane_names(cpu.name_codes[: cpu.name_count])
        return Code(self._entries[: cpu.entry_count], self._lanes[: cpu.lane_count], self._names)

    def decode(self, address: int, mode: int) -> bool:
        """Add the window's instructions, from `address` to the end of their block. False if none can be fetched."""
        cpu = self._cpu
        describes = bool(self._recorder.on or self._thread.strict or cpu.following or cpu.wants_lanes)
        code, cpu.wants_lanes = bytes(self._window[: cpu.window_size]), False
        needed = WINDOW if describes else 1  # else it may stop where it is back in step, as after an encoding fault
        # A trial's code is seldom met again, and seldom needed to the end of its block.
        is_shared = not self.in_scope if describes else not cpu.intervention_count
        block = block_listing(self._isa, address, code, mode, describes) if is_shared else None
        if block and not any(map(self._is_marked, block.addresses if self.landmarks or self.detectors else ())):
            size = self._checked(install(self._emulators.address, block.listing, needed))
        else:
            size = self._add_each(address, code, mode, describes, needed)
        if cpu.engine == STEPPING and self._processor.accessible(address, 1, WRITE):
            self._processor.load(address, self._processor.peek(address, size))  # drops a stale translation
        return size > 0

    def _is_marked(self, address: int) -> bool:
        return address in self.landmarks or address in self.detectors

    def _add_each(self, address: int, code: bytes, mode: int, describes: bool, needed: int) -> int:
        size = 0
        for encoding, screening in self._isa.in_mode(mode).screen(code):
            if not self.add(address + size, encoding, screening, mode, describes, size < needed):
                break
            size, mode = size + len(encoding), mode and mode_after(mode, encoding)
        return size

    def add(
        self, address: int, encoding: bytes, screening: Screening, mode: int = 0, describes: bool = False,
        is_needed: bool = True,
    ) -> bool:  # fmt: skip
        """Memory need not hold the instruction yet. False if it is not needed, and known."""
        in_scope = not (describes and self.in_scope) or self.in_scope(address)
        marks = Marks(self.landmarks.get(address, 0), address in self.detectors, in_scope)
        listed = listing(self._isa, address, encoding, screening, mode, describes, marks)
        return self._checked(install(self._emulators.address, listed, int(is_needed))) > 0

    def entry(self, address: int, encoding: bytes, mode: int) -> int:
        """The INSTRUCTION with this encoding."""
        return self._checked(install_entry(self._emulators.address, entry_listing(self._isa, address, encoding, mode)))

    def _checked(self, result: int) -> int:
        if result == FULL:
            raise BadInput(f"the program runs more than {self._cpu.entry_count:,} different instructions")
        return result

    def locate(self, lane: Lane) -> int:
        """The address that a memory lane names, with the registers as they are now."""
        return unsigned(locate_at(self._emulators.address, np.array([lane_row(lane, 0)], LANE)))
