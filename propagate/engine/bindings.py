"""Locals that come and go without a write: in registers, as parameters on the stack, and with their frames.

The wrong variables that lie in registers are HELD rows, innermost frame last. A caller's stay while its callee runs.
"""

from propagate.engine.blocks import shadow_address
from propagate.engine.causes import copy_link
from propagate.engine.cursor import index_at, next_facts, stack_pointer, step_of
from propagate.engine.errors import count_error, disown, hold, location_for, release
from propagate.engine.judging import AT_STEP
from propagate.engine.naming import HALF
from propagate.engine.rows import find
from propagate.engine.shadow import judge_again
from propagate.engine.sources import only
from propagate.engine.state import (
    ARRIVING,
    GOLDEN,
    STORED,
    frame_in,
    held_in,
    link_at,
    location_at,
    region_at,
    register_at,
    slot_at,
    word_at,
)
from tracer.compiled import Record, compiled, inlined, low_bytes
from tracer.words import WORD


@compiled
def end_frames(state: Record) -> None:
    while state.listed_depth > state.golden.depth:
        frame = frame_in(state.frames.rows, state.listed_depth)
        while frame.listed:
            word, half = word_at(state, frame.listed >> 1), frame.listed & 1
            disown(state, word, HALF * half, HALF * half + HALF)
            word.listed &= ~(1 << half)
            frame.listed = word.next_listed[half]
        state.listed_depth -= 1
    while held_in(state.held.rows, state.held.count - 1).depth > state.golden.depth:
        state.held.count -= 1
        release(state, held_in(state.held.rows, state.held.count).location, True)


@compiled
def _take_parameters(state: Record, region: Record) -> None:
    """What the caller pushed becomes the callee's."""
    for n in range(region.in_frame.first, region.in_frame.end):
        slot = slot_at(state, n)
        if slot.kind == ARRIVING:
            start = shadow_address(state, GOLDEN, stack_pointer(state.golden, state.golden.offset) + slot.displacement)
            for address in range(start & -WORD, start + slot.size, WORD):
                row = find(state.words, address)
                if row:
                    judge_again(state, row, max(start - address, 0), min(start + slot.size - address, WORD))
                    state.judging = AT_STEP


@inlined
def _held_row(state: Record, key: int) -> int:
    row = state.held.count - 1
    while row and held_in(state.held.rows, row).depth == state.golden.depth:
        if held_in(state.held.rows, row).key == key:
            return row
        row -= 1
    return 0


@inlined
def _value(slot: Record, word: int) -> int:
    return (word >> slot.shift) + slot.displacement & low_bytes(slot.size)


@inlined
def _label(state: Record, slot: Record, link: Record, number: int) -> None:
    """What is computed from the register now comes from the variable."""
    if slot.kind == STORED:
        link.judged, link.direct = True, only(number)
        link.location = 0 if slot.shift else number
        if location_at(state, number).probed or not (link.parent or link.origin):
            link.origin = link.direct


@inlined
def _count(state: Record, slot: Record, link: Record, row: int) -> None:
    """A variable has a new wrong value: as it was written, or else now that the variable has come to it."""
    sample = link_at(state, state.links.count)
    copy_link(link, sample)
    sample.golden, sample.faulty, sample.size = _value(slot, link.golden), _value(slot, link.faulty), slot.size
    if link.judged and link.step != state.now - 1:
        sample.since, sample.instruction = state.now, index_at(state.faulty, state.faulty.offset)
    held = held_in(state.held.rows, row if row else state.held.count)
    if not row:
        state.held.count += 1
        held.key, held.depth, held.location = slot.key, state.golden.depth, location_for(state, slot.key, slot.span)
        hold(state, held.location, sample.since)
    held.golden, held.faulty, held.judgement = sample.golden, sample.faulty, state.judgement
    last = location_at(state, held.location).last
    if link.direct != only(held.location) or (last.golden, last.faulty) != (sample.golden, sample.faulty):
        count_error(state, held.location, state.links.count)
        link.landmark |= sample.landmark
    _label(state, slot, link, held.location)


@inlined
def _drop_right(state: Record, slots: Record) -> None:
    """A variable that is no longer wrong has healed if it still has a place, and else it is gone."""
    row = state.held.count - 1
    while row and held_in(state.held.rows, row).depth == state.golden.depth:
        held = held_in(state.held.rows, row)
        if held.judgement != state.judgement:
            is_gone = True
            for n in range(slots.first, slots.end):
                is_gone &= slot_at(state, n).key != held.key
            release(state, held.location, is_gone)
            state.held.count -= 1
            last = held_in(state.held.rows, state.held.count)
            held.key, held.location, held.judgement = last.key, last.location, last.judgement
            held.golden, held.faulty = last.golden, last.faulty
        row -= 1


@inlined
def _bind_registers(state: Record, slots: Record) -> None:
    """Variables that keep their value come first, so that one which joins them in a register comes from them."""
    changed = 0
    for n in range(slots.first, slots.end):
        slot = slot_at(state, n)
        register = register_at(state, slot.word)
        if register.wrong & slot.bits:
            link, held = link_at(state, register.link), held_in(state.held.rows, _held_row(state, slot.key))
            if held.key and held.golden == _value(slot, link.golden) and held.faulty == _value(slot, link.faulty):
                held.judgement = state.judgement
                _label(state, slot, link, held.location)
            else:
                changed |= 1 << n - slots.first
    n = slots.first
    while changed:
        if changed & 1:
            slot = slot_at(state, n)
            _count(state, slot, link_at(state, register_at(state, slot.word).link), _held_row(state, slot.key))
        changed >>= 1
        n += 1
    _drop_right(state, slots)


@compiled
def bind(state: Record) -> None:
    """Bring the locals up to date, before a step that both runs make."""
    facts = next_facts(state.golden)
    region = region_at(state, facts.region)
    state.bound, state.now = facts.binding, step_of(state.faulty)
    state.region, state.region_offset = facts.region, state.golden.offset
    state.judgement += 1
    if max(state.listed_depth, held_in(state.held.rows, state.held.count - 1).depth) > state.golden.depth:
        end_frames(state)
    if region.takes_parameters:
        _take_parameters(state, region)
    _bind_registers(state, region.in_registers)
