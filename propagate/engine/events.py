"""Probed events. One is an error if it has a wrong argument, or if the runs had it a different number of times."""

from propagate.engine.causes import add_memory, add_register, clear, new_link, note_function
from propagate.engine.cursor import index_at, next_facts, next_instruction, stack_pointer, step_of
from propagate.engine.errors import count_error, location_for
from propagate.engine.state import (
    DATA,
    FAULTY,
    GOLDEN,
    OCCURRENCE,
    STORED,
    link_at,
    location_at,
    region_at,
    slot_at,
)
from tracer.compiled import Record, compiled, inlined, low_bytes
from tracer.trace.tables import RETURN
from tracer.words import WORD


@inlined
def _count(state: Record, number: int, link: int) -> None:
    count_error(state, number, link)
    location_at(state, number).healed_step = step_of(state.faulty)


@compiled
def tally(state: Record, side: Record, key: int) -> None:
    """One run has the event. Those that wait to be judged are a list."""
    number = location_for(state, key, state.event_span)
    event = location_at(state, number).event
    if not event.times[GOLDEN] + event.times[FAULTY]:
        event.next, state.tallied = state.tallied, number
    event.times[side.run] += 1
    if side.run == FAULTY and event.times[FAULTY] == event.times[GOLDEN] + 1:
        event.step, event.instruction = step_of(side), index_at(side, side.offset)


@compiled
def judge_tally(state: Record, cause: Record, is_whole: bool) -> None:
    """Judge the first event of the list. Unless the golden run's count `is_whole`, only a surplus is an error."""
    number = state.tallied
    event = location_at(state, number).event
    golden, faulty = event.times[GOLDEN], event.times[FAULTY]
    if faulty > golden or (is_whole and faulty < golden):
        link = new_link(state, cause, 0, 0, faulty)
        link_at(state, link).golden = golden
        if faulty > golden:
            link_at(state, link).since, link_at(state, link).instruction = event.step, event.instruction
        _count(state, number, link)
    event.times[GOLDEN] = event.times[FAULTY] = 0
    state.tallied = event.next


@compiled
def judge_arguments(state: Record, cause: Record, key: int, size: int) -> None:
    if cause.parent and cause.parent != state.schedule:
        argument = link_at(state, cause.parent)
        link = new_link(state, cause, 0, size, argument.faulty & low_bytes(size))
        link_at(state, link).golden = argument.golden & low_bytes(size)
        _count(state, location_for(state, key, state.event_span), link)


@compiled
def notice_events(state: Record, side: Record) -> None:
    """The events of a run's next step. While the runs are together, only the faulty one is asked."""
    slots = region_at(state, next_facts(side).region).events
    if not state.apart:
        note_function(state, index_at(side, side.offset))
        state.judgement += 1
    for n in range(slots.first, slots.end):
        slot = slot_at(state, n)
        if slot.on_return and next_instruction(side).flow != RETURN:
            continue
        if slot.kind == OCCURRENCE:
            if state.apart:
                tally(state, side, slot.key)
        elif not state.apart:
            clear(state.narrow)
            if slot.kind == STORED:
                add_register(state, state.narrow, slot.word, slot.bits, DATA)
            else:
                add_memory(state, state.narrow, stack_pointer(side, side.offset) + slot.displacement, slot.size)
            judge_arguments(state, state.narrow, slot.key, min(slot.size, WORD))
