"""What the golden run reads, and what it overwrites unread, between each checkpoint and the next."""

import ctypes
from collections.abc import Sequence

import numpy as np

from injector.golden import Golden
from tracer.compiled import Array, Record, compiled, entry, inlined, layout, record_at, shift_right, widened
from tracer.machine.emulators import lazy_record
from tracer.machine.pages import page_of
from tracer.machine.snapshots import MOST_CHECKPOINTS
from tracer.machine.state import MOST_ENTRIES, NEVER, PAGE_WORDS
from tracer.process import KernelEvent
from tracer.trace.tables import MEMORY, REGISTER_WORDS
from tracer.words import SPREAD, WORD, signed

_MOST_PAGES = 1 << 17
_SLOTS = 2 * _MOST_PAGES

# In both records, `reads` has only what was read before any write.
INTERVAL = layout(
    end="i8",
    opaque="?",  # it may depend on anything
    timed="?",  # it depends on the step count
    switches="?",  # to another thread, which reads every register and any parked thread
    reads=("i8", REGISTER_WORDS),
    writes=("i8", REGISTER_WORDS),
)
PAGE_USE = layout(reads=("u1", PAGE_WORDS), writes=("u1", PAGE_WORDS))  # a bit for each byte; the first stays empty
USES = layout(
    count="i8",
    current="i8",
    page_count="i8",
    intervals=(INTERVAL, MOST_CHECKPOINTS),
    keys=("i8", _SLOTS),
    slots=("i4", _SLOTS),
    fetched_in=("i2", MOST_ENTRIES),  # the last interval, from 1, that ran each instruction
    pages=(PAGE_USE, _MOST_PAGES),
)
uses_at = record_at(USES)

KERNEL_READ, KERNEL_WRITE, KERNEL_REGISTER, KERNEL_OPAQUE, KERNEL_TIMED, KERNEL_SWITCH = range(6)
KERNEL_USE = layout(step="i8", kind="i8", where="i8", size="i8")


@inlined
def _slot(uses: Record, key: int) -> int:
    slot = shift_right(key * SPREAD, 40) & (_SLOTS - 1)
    while uses.slots[slot] and uses.keys[slot] != key:
        slot = (slot + 1) & (_SLOTS - 1)
    return slot


@inlined
def page_use(uses: Record, interval: int, address: int) -> Record:
    return uses.pages[uses.slots[_slot(uses, page_of(address) * MOST_CHECKPOINTS + interval)]]


@inlined
def word_in_page(address: int) -> int:
    return (address >> 3) & (PAGE_WORDS - 1)


@inlined
def _use_memory(uses: Record, address: int, size: int, reads: bool, writes: bool) -> None:
    end = address + size
    while address < end:
        key = page_of(address) * MOST_CHECKPOINTS + uses.current
        slot = _slot(uses, key)
        if uses.slots[slot] == 0:
            if uses.page_count == _MOST_PAGES - 1:
                uses.intervals[uses.current].opaque = True
                return
            uses.page_count += 1
            uses.keys[slot], uses.slots[slot] = key, uses.page_count
        page, word, first = uses.pages[uses.slots[slot]], word_in_page(address), address & (WORD - 1)
        count = min(end - address, WORD - first)
        mask = ((1 << count) - 1) << first
        page.reads[word] |= mask * reads & ~page.writes[word]
        page.writes[word] |= mask * writes
        address += count


@compiled
def _use_by_kernel(uses: Record, use: Record) -> None:
    interval = uses.intervals[uses.current]
    interval.opaque |= use.kind == KERNEL_OPAQUE
    interval.timed |= use.kind == KERNEL_TIMED
    if use.kind == KERNEL_REGISTER:
        interval.reads[use.where] |= ~interval.writes[use.where]
    elif use.kind == KERNEL_SWITCH:
        interval.switches = True
        for word in range(REGISTER_WORDS):
            interval.reads[word] |= ~interval.writes[word]
    elif use.kind <= KERNEL_WRITE:
        _use_memory(uses, use.where, use.size, use.kind == KERNEL_READ, use.kind == KERNEL_WRITE)


@entry
def _add_chunk(
    address: int, first_step: int, steps: Array, cells: Array, instructions: Array, lanes: Array, kernel_uses: Array
) -> None:
    uses, cell, by_kernel = uses_at(address), 0, 0
    for offset in range(len(steps)):
        uses.current += first_step + offset == uses.intervals[uses.current].end
        interval, instruction = uses.intervals[uses.current], instructions[steps[offset]]
        if uses.fetched_in[steps[offset]] != uses.current + 1:
            uses.fetched_in[steps[offset]] = uses.current + 1
            _use_memory(uses, instruction.address, widened(instruction.size), True, False)
        for n in range(instruction.lanes):
            lane, where = lanes[instruction.first_lane + n], cells[cell + n].where
            if lane.place != MEMORY:
                interval.reads[where] |= (lane.reads | lane.undefined) & ~interval.writes[where]
            elif lane.reads:
                _use_memory(uses, where, widened(lane.size), True, False)
        while by_kernel < len(kernel_uses) and kernel_uses[by_kernel].step == first_step + offset:
            _use_by_kernel(uses, kernel_uses[by_kernel])
            by_kernel += 1
        for n in range(instruction.lanes):
            lane, where = lanes[instruction.first_lane + n], cells[cell + n].where
            if lane.place != MEMORY:
                interval.writes[where] |= lane.writes
            elif lane.writes:
                _use_memory(uses, where, widened(lane.size), False, True)
        cell += instruction.lanes


def _kernel_uses(event: KernelEvent, argument_words: Sequence[int]) -> list[tuple[int, int, int, int]]:
    return [
        *((event.step, KERNEL_REGISTER, word, 0) for word in argument_words[: len(event.arguments)]),
        *((event.step, KERNEL_READ, signed(read.address), len(read.data)) for read in event.reads),
        *((event.step, KERNEL_WRITE, signed(write.address), len(write.data)) for write in event.writes),
        *(
            (event.step, kind, 0, 0)
            for kind, holds in ((KERNEL_OPAQUE, event.opaque), (KERNEL_TIMED, event.timed))
            if holds
        ),
    ]


class Uses:
    def __init__(self, golden: Golden, checkpoint_steps: Sequence[int]) -> None:
        self._record, arrays = lazy_record(USES)
        self.address = ctypes.addressof(self._record)
        self._record.count = count = len(checkpoint_steps)
        intervals = arrays["intervals"][:count]
        intervals["end"] = [*checkpoint_steps[1:], NEVER]
        intervals["reads"][:, golden.isa.control_words] = -1
        last_steps = golden.succession.turn_ends[:-1]  # a checkpoint comes after the switch for its step
        for chunk, code in golden.chunks():
            rows = [row for event in chunk.events for row in _kernel_uses(event, golden.isa.argument_words)]
            first, end = np.searchsorted(last_steps, [chunk.first_step, chunk.first_step + len(chunk.instructions)])
            rows += [(step, KERNEL_SWITCH, 0, 0) for step in last_steps[first:end].tolist()]
            kernel_uses = np.array(sorted(rows, key=lambda row: row[0]), KERNEL_USE)
            _add_chunk(
                self.address,
                chunk.first_step,
                chunk.instructions,
                chunk.cells,
                code.instructions,
                code.lanes,
                kernel_uses,
            )
