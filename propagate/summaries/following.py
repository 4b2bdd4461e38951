"""Following each thread into and out of the functions that have summaries."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from propagate.deliveries import deliveries
from propagate.summaries.base import MOST_ARGUMENTS, Call, Memory, Range, Summaries
from propagate.summaries.entries import entries
from propagate.summaries.libc import LIBC
from tracer.accesses import accesses_of
from tracer.binary.program import Program, Selection
from tracer.isa import isa_named
from tracer.isa.convention import Number, Piece, Scalar, Shape
from tracer.steps import RegisterHistory
from tracer.threads import threads_of
from tracer.trace.file import Trace
from tracer.trace.tables import Array, Chunk
from tracer.words import WORD

_BYTE = np.dtype([("step", "i8"), ("address", "u8"), ("before", "u1"), ("after", "u1")])


class LibraryCall(NamedTuple):
    name: str
    thread: int
    first_step: int  # in the function, or its stub
    last_step: int  # its return. Other threads' steps may lie between
    site: int  # the address of the instruction that called it, or jumped to it
    reads: tuple[Range, ...]  # none is empty
    writes: tuple[Range, ...]


@dataclass
class _Entered:
    name: str
    first_step: int
    site: int
    registers: dict[str, int]  # those that hold or place its arguments and its return address
    stack_after: int
    touched: list[Array] = field(default_factory=list)  # _BYTE
    last_step: int = 0


@dataclass
class _Thread:
    site: int = 0  # of its last step outside the stubs
    call: _Entered | None = None


class _Stretch:
    """One thread's steps in one chunk. Positions count those steps alone."""

    def __init__(self, trace: Trace, chunk: Chunk, offsets: Array, registers: RegisterHistory) -> None:
        self._trace, self._chunk, self._registers, self.offsets = trace, chunk, registers, offsets
        self.instructions = chunk.instructions[offsets]
        self.pcs = trace.code.instructions["address"][self.instructions]
        self._isa = isa_named(trace.summary.launch.isa)
        self._mask = (1 << 8 * self._isa.pointer_size) - 1

    def step(self, position: int) -> int:
        return self._chunk.first_step + int(self.offsets[position])

    def register(self, word: int, position: int) -> int:
        return int(self._registers.before(word, self.offsets[position])) & self._mask

    @cached_property
    def stack(self) -> Array:
        return self._registers.before(self._isa.stack_word, self.offsets)

    def touched(self, start: int, end: int) -> Array:
        """_BYTE rows in order, with those that the kernel read or wrote."""
        rows = accesses_of(self._trace, self._chunk, self.offsets[start:end])
        owners, places = np.nonzero(np.arange(WORD) < rows.size[:, None])
        before, after = (
            np.ascontiguousarray(one).view(np.uint8).reshape(-1, WORD) for one in (rows.before, rows.after)
        )
        addresses = rows.address[owners] + places.astype(np.uint64)
        parts = [_bytes(rows.step[owners], addresses, before[owners, places], after[owners, places])]
        steps = self._chunk.first_step + self.offsets[start:end]
        for event in (event for event in self._chunk.events if event.step in steps):
            for address, data in event.reads + event.writes:
                values = np.frombuffer(data, np.uint8)
                parts.append(_bytes(event.step, address + np.arange(len(data), dtype=np.uint64), values, values))
        touched = np.concatenate(parts)
        return touched[np.argsort(touched["step"], kind="stable")]


def _bytes(steps: Array | int, addresses: Array, before: Array, after: Array) -> Array:
    rows = np.empty(len(addresses), _BYTE)
    rows["step"], rows["address"], rows["before"], rows["after"] = steps, addresses, before, after
    return rows


class _Follower:
    def __init__(self, trace: Trace, summaries: Summaries) -> None:
        program, addresses = Program.of(trace), trace.code.instructions["address"]
        self._summaries, self._names = summaries, entries(trace, program, summaries)
        self._is_bare = trace.code.instructions["bare"]
        self._signalled: dict[int, list[int]] = defaultdict(list)
        for delivery in deliveries(trace):
            self._signalled[delivery.thread].append(delivery.step)
        self._is_entry = np.isin(addresses, list(self._names)) & ~self._is_bare
        stubs = (span for module in program.modules for span in module.run_time_ranges(module.stub_code))
        self._is_stub = Selection.of(stubs, "stubs").contains(addresses)
        self._isa = isa = isa_named(trace.summary.launch.isa)
        pointer = Shape(isa.pointer_size, (Scalar(0, isa.pointer_size, Number.INTEGER),))
        self._arguments = [piece for (piece,) in isa.convention.layout(pointer, [pointer] * MOST_ARGUMENTS).arguments]
        self._return_address = isa.convention.return_address
        holders = (piece.register or piece.base for piece in (*self._arguments, self._return_address))
        self._words = {name: isa.register(name).word for name in holders}
        self._threads: dict[int, _Thread] = {}

    def follow(self, number: int, stretch: _Stretch) -> Iterator[LibraryCall]:
        thread, position = self._threads.setdefault(number, _Thread()), 0
        starts = np.flatnonzero(self._is_entry[stretch.instructions])
        sites = np.flatnonzero(~self._is_stub[stretch.instructions])

        def site_before(position: int) -> int:
            count = sites.searchsorted(position)
            return int(stretch.pcs[sites[count - 1]]) if count else thread.site

        while thread.call or starts.searchsorted(position) < len(starts):
            if not thread.call:
                position = int(starts[starts.searchsorted(position)])
                thread.call = self._enter(stretch, position, site_before(position))
            call, start, position = thread.call, position, self._exit(thread.call, stretch, position)
            if start < position:
                call.touched.append(stretch.touched(start, position))
                call.last_step = stretch.step(position - 1)
            if position == len(stretch.pcs):
                break
            thread.call = None
            if summarised := self._summarised(call, number, stretch, position):
                yield summarised
        thread.site = site_before(len(stretch.pcs))

    def _enter(self, stretch: _Stretch, position: int, site: int) -> _Entered:
        registers = {name: stretch.register(word, position) for name, word in self._words.items()}
        popped = 0 if self._return_address.register else self._return_address.size
        name = self._names[int(stretch.pcs[position])]
        return _Entered(name, stretch.step(position), site, registers, int(stretch.stack[position]) + popped)

    def _exit(self, call: _Entered, stretch: _Stretch, start: int) -> int:
        """The first position after the call, or the stretch's end. A `longjmp` or a bare step ends it too."""
        stack = stretch.stack[start:]
        left = stack >= call.stack_after
        if link := self._return_address.register:
            is_back = stretch.pcs[start:] == call.registers[link] & ~self._isa.has_thumb
            left &= is_back | (stack > call.stack_after)
        left |= self._is_bare[stretch.instructions[start:]]
        left[0] &= stretch.step(start) != call.first_step
        return start + (int(left.argmax()) if left.any() else len(left))

    def _summarised(self, call: _Entered, thread: int, stretch: _Stretch, position: int) -> LibraryCall | None:
        signalled = self._signalled[thread]
        if bisect_left(signalled, call.first_step) < bisect_left(signalled, stretch.step(position)):
            return None
        touched = np.concatenate(call.touched)
        before = Memory(touched["address"], touched["before"])

        def value(piece: Piece) -> int:
            if piece.register:
                return call.registers[piece.register]
            return int.from_bytes(before.read(call.registers[piece.base] + piece.displacement, piece.size), "little")

        if value(self._return_address) & ~self._isa.has_thumb != stretch.pcs[position]:
            return None
        arguments, result = tuple(map(value, self._arguments)), stretch.register(self._isa.result_word, position)
        after = Memory(touched["address"][::-1], touched["after"][::-1])
        footprint = self._summaries[call.name](Call(arguments, result, before, after))
        reads, writes = (tuple(one for one in ranges if one.size > 0) for ranges in footprint)
        return LibraryCall(call.name, thread, call.first_step, call.last_step, call.site, reads, writes)


def summarised_calls(trace: Trace, summaries: Summaries = LIBC) -> Iterator[LibraryCall]:
    """Each thread's in order. A call inside another is part of that one.

    Left out are calls that never returned, that a signal interrupted, or that were recorded without operands.
    """
    follower = _Follower(trace, summaries)
    for chunk in trace.chunks():
        threads, registers = threads_of(chunk), RegisterHistory(trace, chunk)
        for thread in np.unique(threads).tolist():
            yield from follower.follow(thread, _Stretch(trace, chunk, np.flatnonzero(threads == thread), registers))
