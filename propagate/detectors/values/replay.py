"""The watcher's compiled loop, and the tables that it reads."""

import numpy as np

from propagate.detectors.values.points import MOST_TERMS, Moment
from propagate.detectors.values.terms import LEAST_KEY, UNKNOWN, Role
from tracer.binary.placements import COMPUTED
from tracer.compiled import (
    Array,
    Record,
    address_of,
    compiled,
    entry,
    inlined,
    layout,
    load_word,
    low_bytes,
    store_word,
    widened,
)
from tracer.trace.columns import sign_extend
from tracer.trace.tables import MEMORY, REGISTER
from tracer.words import WORD

STACK = 1 << 17  # bytes of it that are followed
THREAD_STACK = 1 << 15  # and of each later thread's, which is a region
FRAMES = 64  # a call deeper than this makes the watcher forget the outermost
ABOVE = 1 << 10  # bytes of the stack above own code's first frame
_MIXER = 0x100000001B3  # odd, so that a change in one word always changes the checksum

SIGNED, UNSIGNED, FLOAT = range(3)
_CALL, _ENTRY, _EXIT = int(Moment.CALL), int(Moment.ENTRY), int(Moment.EXIT)
_CHECKSUM, _AT_ENTRY = int(Role.CHECKSUM), int(Role.AT_ENTRY)


def _words(names: str) -> np.dtype[np.void]:
    return layout(**dict.fromkeys(names.split(), "i8"))


SITE = _words("address moment point function first_slot slots")
SLOT = _words("role place word displacement indirect then size count coding is_local")  # a term's placement at a site
REGION = _words("start end offset")  # `offset` is in the copy
TRANSFER = _words("step address size")  # a write of the kernel's
VISIT = _words("step point first")
FRAME = layout(function="i8", depth="i8", stack="i8", step="i8", entered="?", at_entry=("i8", MOST_TERMS))
CURSOR = _words("stack_word pointer_size code_start period started stack_start depth visits keys")


@inlined
def _index(cursor: Record, regions: Array, address: int) -> int:
    """Where an address lies in the copy, or -1."""
    low, high = 0, len(regions)
    if high and regions[0].start <= address < regions[high - 1].end:
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if regions[middle].start <= address else (low, middle)
        if address <= regions[low].end - WORD:
            return regions[low].offset + address - regions[low].start
    return address - cursor.stack_start if 0 <= address - cursor.stack_start < STACK else -1


@inlined
def _store(memory: Array, stamps: Array, index: int, size: int, value: int, step: int) -> None:
    if index >= 0:
        at, mask = address_of(memory) + index, low_bytes(size)
        store_word(at, load_word(at) & ~mask | value & mask)
        for byte in range(index, min(index + size, len(stamps))):
            stamps[byte] = step


@inlined
def _key(bits: int, size: int, coding: int) -> int:
    if coding == UNSIGNED:
        return bits ^ LEAST_KEY if size == WORD else bits & low_bytes(size)
    number = sign_extend(bits, size)
    return -(number & (1 << 8 * size - 1) - 1) if coding == FLOAT and number < 0 else number


@inlined
def _stored(slot: Record, index: int, memory: Array, stamps: Array, since: int) -> int:
    at, size, total = address_of(memory) + index, slot.size * slot.count, 0
    if index < 0 or index + size + WORD > len(memory):
        return UNKNOWN
    for byte in range(index, min(index + size, len(stamps)) if slot.is_local else index):
        if stamps[byte] < since:
            return UNKNOWN
    if slot.role == _CHECKSUM:
        for offset in range(0, size, WORD):
            total = total * _MIXER + (load_word(at + offset) & low_bytes(min(size - offset, WORD)))
        return total
    for element in range(slot.count):
        total += _key(load_word(at + element * slot.size), slot.size, slot.coding)
    return total


@inlined
def _frame(cursor: Record, frames: Array, site: Record, stack: int, step: int) -> int:
    """Follows calls by the stack pointer. Returns the index of the site's frame, or -1 if that is not known."""
    while cursor.depth and frames[cursor.depth % FRAMES].stack < stack + (site.moment == _CALL):
        cursor.depth -= 1
    if site.moment == _CALL:
        cursor.depth += 1
        frame = frames[cursor.depth % FRAMES]
        frame.function, frame.depth, frame.stack, frame.step = site.function, cursor.depth, stack, step
        frame.entered = False
    frame = frames[cursor.depth % FRAMES]
    return cursor.depth % FRAMES if frame.depth == cursor.depth and frame.function == site.function else -1


@compiled
def _visit(
    site: Record, step: int, slots: Array, regions: Array, registers: Array, cursor: Record, frames: Array,
    memory: Array, stamps: Array, visits: Array, keys: Array,
) -> None:  # fmt: skip
    stack = registers[cursor.stack_word]
    if cursor.started < 0:
        cursor.started = step
        if not ABOVE < stack - cursor.stack_start < STACK:  # start-up code has moved to another stack
            cursor.stack_start = stack + ABOVE - STACK
    number = _frame(cursor, frames, site, stack, step) if site.address else -1
    frame, is_entry = frames[number], site.moment == _ENTRY
    if site.moment == _CALL or (is_entry and (number < 0 or frame.entered)):
        return
    visit = visits[cursor.visits]
    visit.step, visit.point, visit.first = step, site.point, cursor.keys
    for term in range(site.slots):
        slot = slots[site.first_slot + term]
        formula = registers[slot.word] + slot.displacement
        if slot.role == _AT_ENTRY:
            key = frame.at_entry[slot.displacement] if number >= 0 and frame.entered else UNKNOWN
        elif slot.place == MEMORY:
            index = _index(cursor, regions, formula)
            if slot.indirect and index >= 0:
                pointer = load_word(address_of(memory) + index) & low_bytes(cursor.pointer_size)
                index = _index(cursor, regions, pointer + slot.then)
            key = _stored(slot, index, memory, stamps, frame.step if number >= 0 else step)
        else:
            bits = formula if slot.place == COMPUTED else registers[slot.word] >> 8 * slot.displacement
            key = _key(bits, slot.size, slot.coding)
        keys[cursor.keys + term] = key
        if is_entry:
            frame.at_entry[term] = key
    if is_entry:
        frame.entered = True
    cursor.visits += 1
    cursor.keys += site.slots
    cursor.depth -= site.moment == _EXIT and number >= 0


@entry
def replay(
    first_step: int, steps: Array, cells: Array, changes: Array, transfers: Array, data: Array, instructions: Array,
    lanes: Array, site_at: Array, sites: Array, slots: Array, regions: Array, registers: Array, cursors: Array,
    frames: Array, memory: Array, stamps: Array, visits: Array, keys: Array,
) -> None:  # fmt: skip
    cursor = cursors[0]
    cursor.visits = cursor.keys = change = transfer = byte = 0
    if first_step == 0:
        cursor.stack_start = registers[cursor.stack_word] + ABOVE - STACK
    first_cell, audit = np.uint64(0), first_step + -first_step % cursor.period
    for offset in range(len(steps)):
        step = first_step + offset
        while change < len(changes) and changes[change].step <= step:
            changed = changes[change]
            if changed.place == REGISTER:
                registers[changed.where] = changed.after
            else:
                _store(
                    memory, stamps, _index(cursor, regions, changed.where), widened(changed.size), changed.after, step
                )
            change += 1
        instruction = instructions[np.uint32(steps[offset])]
        if step == audit:
            audit += cursor.period
            if cursor.started >= 0:
                _visit(sites[-1], step, slots, regions, registers, cursor, frames, memory, stamps, visits, keys)
        if 0 <= instruction.address - cursor.code_start < len(site_at):
            site = widened(site_at[instruction.address - cursor.code_start])
            while site >= 0 and sites[site].address == instruction.address:
                if not (instruction.idle and sites[site].moment == _EXIT):
                    _visit(sites[site], step, slots, regions, registers, cursor, frames, memory, stamps, visits, keys)
                site += 1
        first_lane, count = np.uint64(instruction.first_lane), np.uint64(instruction.lanes)
        for n in range(count):
            lane, cell = lanes[first_lane + n], cells[first_cell + n]
            if lane.writes and lane.place == MEMORY:
                _store(memory, stamps, _index(cursor, regions, cell.where), widened(lane.size), cell.after, step)
            elif lane.writes:
                registers[np.uint64(cell.where)] = cell.after
        first_cell += count
        while transfer < len(transfers) and transfers[transfer].step <= step:
            for address in range(transfers[transfer].address, transfers[transfer].address + transfers[transfer].size):
                _store(memory, stamps, _index(cursor, regions, address), widened(1), widened(data[byte]), step)
                byte += 1
            transfer += 1
