"""Decoding instructions into the tables that the hooks read."""

import functools
import re
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from signal import SIGBUS
from typing import Any

import numpy as np

from tracer.errors import BadInput
from tracer.isa.base import (
    ALIGNED,
    BOXES,
    DETECTS,
    LONGEST_INSTRUCTION,
    MASKING,
    MOVES_STACK,
    PICKS,
    RAISES,
    RESTORES,
    TESTS,
    TRUNCATES,
    Isa,
    Lane,
    Screening,
)
from tracer.isa.modes import THUMB, mode_after
from tracer.machine.emulators import Emulators
from tracer.machine.hazards import locate_at
from tracer.machine.processor import Processor
from tracer.machine.state import DECODED, MOST_ENTRIES, MOST_LANES, STEPPING
from tracer.process import PAGE, WRITE, Cause
from tracer.trace.tables import BRANCH, LANE, MOST_LANES_OF_ONE, NEXT, REPEAT, SYSTEM_CALL, Code
from tracer.words import signed, unsigned

_ROW = struct.Struct("<q16siiihB?6Bb4B?HB?HH")  # DECODED, which this writes several times as fast as NumPy
_ENTRY = struct.Struct("<q16siiHBB??H")  # INSTRUCTION
_UNDESCRIBED = -1
_KEPT = 1 << 16  # answers about instructions, for the next machine of this process
_MISALIGNED = Screening(hazard=RAISES, signal=SIGBUS, cause=Cause.MISALIGNED_ACCESS)
_NEED_LANES = frozenset((ALIGNED, BOXES, PICKS, MASKING, MOVES_STACK, RESTORES, TRUNCATES, TESTS))
_IDLE_FLOWS = {NEXT: NEXT, SYSTEM_CALL: NEXT, REPEAT: REPEAT}
_NAME = Lane._fields.index("name")


def lane_row(lane: Sequence[Any], name: int) -> tuple[int, ...]:
    """A Lane as a row of LANE."""
    return (*map(signed, lane[:_NAME]), name, *lane[_NAME + 1 :])


class _Lanes:
    """An instruction's lanes, as all machines share them. Each machine numbers their names in its own way."""

    def __init__(self, lanes: tuple[Lane, ...]) -> None:
        self._lanes, self.names = lanes, tuple(lane.name for lane in lanes)
        self._rows: dict[tuple[int, ...], bytes] = {}

    def rows(self, numbers: tuple[int, ...]) -> bytes:
        if (rows := self._rows.get(numbers)) is None:
            rows = self._rows[numbers] = np.array(list(map(lane_row, self._lanes, numbers)), LANE).tobytes()
        return rows


_shared_lanes = functools.lru_cache(_KEPT)(_Lanes)


@functools.lru_cache(_KEPT)
def _lanes_at(isa: Isa, address: int, encoding: bytes, mode: int, idle: bool) -> _Lanes:
    return _shared_lanes(isa.in_mode(mode).lanes(encoding, address, idle) if encoding else ())


@functools.lru_cache(_KEPT)
def _screened(isa: Isa, code: bytes) -> tuple[tuple[bytes, Screening], ...]:
    return tuple(isa.screen(code))


class Catalogue:
    def __init__(self, isa: Isa, emulators: Emulators, processor: Processor) -> None:
        self._isa, self._emulators, self._processor = isa, emulators, processor
        self._cpu = emulators.cpu
        self._rows = memoryview(self._cpu.decoded).cast("B")
        self._window = memoryview(self._cpu.window).cast("B")
        self._entries, self._lanes = emulators.arrays["entries"], emulators.arrays["lanes"]
        self._entry_bytes, self._lane_bytes = (
            memoryview(one).cast("B") for one in (self._cpu.entries, self._cpu.lanes)
        )
        self._entry_count = self._lane_count = 0
        self._entry_of: dict[tuple[int, bytes, int, bool, bool], int] = {}
        self._decoded: set[tuple[int, bytes, int]] = set()
        self._names: dict[str, int] = {}
        self._numbers: dict[tuple[str, ...], tuple[int, ...]] = {}  # of an instruction's names
        self._unsafe = re.compile(isa.unsafe_code, re.DOTALL)
        self._barriers: set[int] = set()
        self.in_scope: Callable[[int], bool] = lambda _address: True
        self.landmarks: Mapping[int, int] = {}
        self.always_twins = False  # for a machine whose recordings have different scopes
        self.detectors: Collection[int] = ()

    @property
    def code(self) -> Code:
        """The instructions described so far. It shares the tables, which only grow."""
        return Code(self._entries[: self._entry_count], self._lanes[: self._lane_count], list(self._names))

    def decode(self, address: int, mode: int) -> bool:
        """Add the window's instructions, from `address` to the end of their block. False if none can be fetched."""
        cpu, start = self._cpu, address
        if cpu.decoded_count < len(self._decoded):  # the table has been emptied
            self._decoded.clear()
        describes, cpu.wants_lanes = cpu.recorder.on or cpu.thread.strict or cpu.following or cpu.wants_lanes, False
        isa, code = self._isa.in_mode(mode), bytes(self._window[: cpu.window_size])
        # A trial's code is seldom met again, and seldom needed to the end of its block.
        for encoding, screening in isa.screen(code) if cpu.intervention_count else _screened(isa, code):
            if address != start and not describes and (address, encoding, mode) in self._decoded:
                break  # back in step with what is known, as soon happens after an encoding fault
            mode = self.add(address, encoding, screening, mode, describes)
            address += len(encoding)
        if cpu.engine == STEPPING and self._processor.accessible(start, 1, WRITE):
            self._processor.load(start, self._processor.peek(start, address - start))  # drops a stale translation
        return address != start

    def add(self, address: int, encoding: bytes, screening: Screening, mode: int = 0, describes: bool = False) -> int:
        """Memory need not hold the instruction yet. Returns the mode of the next."""
        cpu, entry, idle_entry = self._cpu, _UNDESCRIBED, _UNDESCRIBED
        self._decoded.add((address, encoding, mode))
        next_mode = mode and mode_after(mode, encoding)
        if address % self._isa.in_mode(mode).code_alignment:
            screening = _MISALIGNED
        elif screening.skipped_on and screening.flow == BRANCH and mode <= THUMB and not screening.hazard:
            screening = screening._replace(skipped_on=0)  # nobody need know whether it is taken
        if describes or screening.hazard in _NEED_LANES:
            entry = idle_entry = self.entry(address, encoding, mode, screening.flow)
            if screening.flow == REPEAT or (screening.skipped_on and screening.flow != BRANCH):
                idle_entry = self.entry(address, encoding, mode, _IDLE_FLOWS.get(screening.flow, BRANCH), idle=True)
        if address in self.detectors:
            screening = Screening(screening.flow, DETECTS)
        _ROW.pack_into(
            self._rows, cpu.decoded_count * DECODED.itemsize, address, encoding, 0, entry, idle_entry,
            self.landmarks.get(address, 0), len(encoding), not describes or self.in_scope(address), *screening,
            mode, next_mode,
        )  # fmt: skip
        cpu.decoded_count += 1
        return next_mode

    def entry(self, address: int, encoding: bytes, mode: int, flow: int = NEXT, idle: bool = False) -> int:
        """The INSTRUCTION with this encoding, followed by its bare twin where the recording is limited."""
        limited = self._cpu.recorder.limited or self.always_twins
        key = address, encoding, mode, idle, limited
        if (index := self._entry_of.get(key)) is not None:
            return index
        index, first_lane = self._entry_count, self._lane_count
        if index + 2 > MOST_ENTRIES or first_lane + MOST_LANES_OF_ONE > MOST_LANES:
            raise BadInput(f"the program runs more than {index:,} different instructions")
        lanes = _lanes_at(self._isa, address, encoding, mode, idle)
        count, size, pc, at = len(lanes.names), len(encoding), signed(address), index * _ENTRY.size
        pack, entries = _ENTRY.pack_into, self._entry_bytes
        pack(entries, at, pc, encoding, first_lane, index, count, size, flow, False, idle, mode)
        if limited:
            pack(entries, at + _ENTRY.size, pc, encoding, first_lane, index, 0, size, flow, True, idle, mode)
        rows, at = lanes.rows(self._numbers.get(lanes.names) or self._number(lanes.names)), first_lane * LANE.itemsize
        self._lane_bytes[at : at + len(rows)] = rows
        self._entry_of[key], self._entry_count, self._lane_count = index, index + 1 + limited, first_lane + count
        return index

    def _number(self, names: tuple[str, ...]) -> tuple[int, ...]:
        self._numbers[names] = tuple(self._names.setdefault(name, len(self._names)) for name in names)
        return self._numbers[names]

    def locate(self, lane: Lane) -> int:
        """The address that a memory lane names, with the registers as they are now."""
        return unsigned(locate_at(self._emulators.address, np.array([lane_row(lane, 0)], LANE)))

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
        """Keep the emulators from translating any instruction in the range that would abort them."""
        code = self._processor.peek(start, end - start + LONGEST_INSTRUCTION)
        if not self._unsafe.search(code):
            return
        hits = [start + match.start() for match in self._unsafe.finditer(code)]
        if unsafe := {hit - back for hit in hits for back in range(LONGEST_INSTRUCTION) if self.is_unsafe(hit - back)}:
            self._barriers = set(filter(self.is_unsafe, self._barriers)) | unsafe
            self._emulators.set_barriers(self._barriers)

    def guard_mapping(self, start: int, end: int) -> None:
        """Only its pages that have ever held anything, since it may be gigabytes of zeros."""
        pages = self._emulators.arrays["frames"]["page"][: self._cpu.frame_count]
        pages = np.sort(pages[(pages >= start // PAGE) & (pages < end // PAGE)])
        for run in np.split(pages, np.flatnonzero(np.diff(pages) > 1) + 1) if len(pages) else ():
            self.guard(int(run[0]) * PAGE, int(run[-1] + 1) * PAGE)

    def lift_barrier(self, address: int) -> None:
        self._barriers.discard(address)
        self._emulators.set_barriers(self._barriers)
