"""The main loop: two cursors that move in lockstep while they can, and one at a time until they meet again.

`advance` returns whenever it needs something of Python, and goes on from there when it is called again.
"""

from propagate.engine.allocators import inherit_allocation, leave_allocator, watch_allocator
from propagate.engine.bindings import bind
from propagate.engine.causes import begin, clear, new_link, note_leaving
from propagate.engine.cursor import (
    cells_at,
    depart,
    faults,
    is_over,
    move_mark,
    next_facts,
    next_instruction,
    progress,
    stack_pointer,
    step_of,
)
from propagate.engine.effects import effects_alone, effects_together, pass_effects
from propagate.engine.events import judge_tally, notice_events
from propagate.engine.handlers import arrive_around_handler, is_in_handler, take_signal
from propagate.engine.partings import current_parting, judge_apart, judge_before_step, meet, part, part_by_signal
from propagate.engine.shadow import AT_END, AT_STEP, expect_missed, is_crowded, judge_some
from propagate.engine.state import (
    FAULTY,
    GOLDEN,
    INTERRUPTS,
    STATE,
    UNBOUND,
    UNSEEN,
    facts_in,
    frame_in,
    link_at,
)
from propagate.engine.steps import (
    pass_change,
    put_changes,
    step_alike,
    step_alone,
    step_unlike,
)
from tracer.compiled import Record, compiled, entry, inlined, load_word, record_at
from tracer.words import WORD

GO_ON, DONE, NEEDS_GOLDEN, NEEDS_FAULTY, NEEDS_ROOM, NEEDS_ORDER = range(6)
_state_at = record_at(STATE)


@inlined
def _values_differ(golden: Record, faulty: Record) -> bool:
    twins, cells, difference = cells_at(golden, golden.offset), cells_at(faulty, faulty.offset), 0
    offset, end = 0, cells_at(faulty, faulty.offset + 1) - cells
    while offset < end and not difference:
        for _ in range(3):
            difference |= load_word(twins + offset) ^ load_word(cells + offset)
            offset += WORD
    return difference != 0


@inlined
def _arrive(state: Record, side: Record) -> None:
    arrive_around_handler(state, side)
    state.bound = UNBOUND
    if side.depth < side.allocation.depth:
        leave_allocator(state, side)


@inlined
def _is_hooked(side: Record) -> bool:
    return next_facts(side).hooked | side.allocation.unseen != 0


@compiled
def _arrive_together(state: Record) -> None:
    """The golden run arrives last, so a frame that both enter has its return address."""
    for side in (state.faulty, state.golden):
        if side.transfer and not is_over(side):
            side.mark = facts_in(side.facts, side.previous).node
            _arrive(state, side)


@compiled
def _change_together(state: Record) -> None:
    put_changes(state, state.golden)
    put_changes(state, state.faulty)
    if state.cause_step != step_of(state.faulty) - 1:
        clear(state.cause)
        state.cause.kind = UNSEEN
    expect_missed(state, state.cause)
    judge_before_step(state, AT_STEP)


@compiled
def _compare_step(state: Record, alike: bool, kernel: bool) -> None:
    golden, faulty = state.golden, state.faulty
    state.now, state.region, state.region_offset = step_of(faulty), next_facts(golden).following, golden.offset + 1
    state.judgement += 1
    if alike:
        step_alike(state)
    else:
        step_unlike(state)
    if kernel:
        effects_together(state)
    if state.judging:
        judge_some(state)


@compiled
def _notice_together(state: Record) -> None:
    watch_allocator(state, state.golden)
    watch_allocator(state, state.faulty)
    notice_events(state, state.faulty)


@compiled
def _signal_together(state: Record) -> None:
    golden, faulty = state.golden, state.faulty
    if (golden.signal == INTERRUPTS) != (faulty.signal == INTERRUPTS):
        take_signal(golden if golden.signal == INTERRUPTS else faulty)
    golden.signal = faulty.signal = 0


@compiled
def _run_together(state: Record) -> int:
    golden, faulty = state.golden, state.faulty
    while not (is_over(golden) or is_over(faulty)):
        if golden.transfer | faulty.transfer:
            if INTERRUPTS in (golden.transfer, faulty.transfer):
                break
            _arrive_together(state)
            if state.frames.count > state.frames.limit or state.blocks.count > state.blocks.limit:
                return GO_ON
        facts, twin = next_facts(faulty), next_facts(golden)
        if twin.binding != state.bound and state.judgement and twin.node == facts.node:
            bind(state)
            if state.judging or is_crowded(state):
                return GO_ON
        if golden.next_change <= step_of(golden) or faulty.next_change <= step_of(faulty):
            _change_together(state)
            return GO_ON
        alike = twin.identity == facts.identity
        if not alike and twin.node != facts.node:
            break
        faulty.depth = golden.depth
        hooked = twin.hooked | golden.allocation.unseen | faulty.allocation.unseen != 0
        if hooked:
            _notice_together(state)
        kernel = golden.next_effect == step_of(golden) or faulty.next_effect == step_of(faulty)
        unequal = kernel or not alike or _values_differ(golden, faulty)
        if unequal:
            _compare_step(state, alike, kernel)
        depart(golden)
        depart(faulty)
        if kernel:
            _signal_together(state)
        if unequal | hooked and (state.judging or is_crowded(state)):
            return GO_ON
    if is_over(faulty):
        return DONE if faulty.ended else GO_ON
    if is_over(golden) and not golden.ended:
        return GO_ON
    if not state.ordered:
        return NEEDS_ORDER
    if INTERRUPTS in (golden.transfer, faulty.transfer):
        part_by_signal(state)
    else:
        _arrive_together(state)
        part(state)
    return GO_ON


@inlined
def _move_alone(state: Record, side: Record, other: Record) -> None:
    if side.next_change <= step_of(side):
        put_changes(state, side)
    if side.run == FAULTY and (side.wild_step == step_of(side) or next_instruction(side).size == 0):
        current_parting(state).lost = True
    if _is_hooked(side):
        watch_allocator(state, side)
        notice_events(state, side)
    step_alone(state, side)
    if side.next_effect == step_of(side):
        effects_alone(state, side, other)
    move_mark(state, side)
    depart(side)
    if side.signal:
        take_signal(side)


@inlined
def _run_alone(state: Record, side: Record, other: Record) -> None:
    """Make a step, and more while this run is plainly behind: in a deeper call, or earlier in the same one."""
    depth = other.depth
    goal = 0 if is_over(other) or side.depth != depth else progress(state, other)
    while True:
        _move_alone(state, side, other)
        if is_over(side) or side.transfer or is_crowded(state):
            return
        if side.depth <= depth and progress(state, side) >= goal:
            return


@inlined
def _lead(state: Record) -> int:
    """Positive if the faulty run is ahead, negative if the golden run is, and 0 if they have met."""
    golden, faulty = state.golden, state.faulty
    if is_over(golden) or is_over(faulty):
        return 1 if is_over(faulty) else -1
    if golden.depth != faulty.depth:
        return golden.depth - faulty.depth
    lead = progress(state, faulty) - progress(state, golden)
    if lead == 0 and (current_parting(state).lost or faulty.wild_step == step_of(faulty)):
        current_parting(state).lost = True
        return -(stack_pointer(golden, golden.offset) != stack_pointer(faulty, faulty.offset))
    return lead


@compiled
def _judge_event(state: Record, is_whole: bool) -> None:
    begin(state, state.narrow)
    state.judgement += 1
    judge_tally(state, state.narrow, is_whole)


@compiled
def _run_apart(state: Record) -> int:
    golden, faulty = state.golden, state.faulty
    while not is_crowded(state):
        for side, other in ((golden, faulty), (faulty, golden)):
            if is_over(side) and not side.ended:
                return GO_ON
            if side.transfer and not is_over(side) and (is_over(other) or not is_in_handler(other)):
                _arrive(state, side)
        if is_over(faulty) and (is_over(golden) or not state.judges_ends):
            if not state.tallied:
                return DONE
            faulty.offset -= 1
            _judge_event(state, is_over(golden))
            faulty.offset += 1
            continue
        lead = _lead(state)
        if lead == 0 and state.tallied:
            _judge_event(state, True)
            continue
        if lead == 0:
            meet(state)
            break
        if lead > 0:
            _run_alone(state, golden, faulty)
        else:
            _run_alone(state, faulty, golden)
    return GO_ON


@compiled
def _catch_up(state: Record) -> None:
    """Take the golden run to the step at which the faulty one's chunks start. Up to there the runs are the same."""
    golden, faulty = state.golden, state.faulty
    while not is_over(golden) and state.frames.count <= state.frames.limit and state.blocks.count <= state.blocks.limit:
        if golden.transfer:
            _arrive(state, golden)
            frame = frame_in(state.frames.rows, golden.depth)
            frame.stack_pointer[FAULTY] = frame.stack_pointer[GOLDEN]
        if step_of(golden) == faulty.first_step:
            faulty.depth = golden.depth
            inherit_allocation(state)
            state.caught_up = True
            return
        while golden.next_change <= step_of(golden):
            pass_change(golden)
        if golden.next_effect == step_of(golden):
            pass_effects(golden)
        if _is_hooked(golden):
            watch_allocator(state, golden)
        depart(golden)


@compiled
def _finish(state: Record) -> None:
    """Note what explains the faulty run's last step. Two runs that both exit meet there."""
    faulty = state.faulty
    faulty.offset -= 1
    if state.cause_step != step_of(faulty):
        begin(state, state.cause)
    state.last = new_link(state, state.cause, 0, 0, 0)
    if not state.judges_ends and (faults(faulty) or state.kernel_step == step_of(faulty)):
        note_leaving(state, link_at(state, state.last).maker, 0)
    if state.apart:
        state.apart_steps += step_of(faulty) - current_parting(state).faulty_step
        if state.judges_ends:
            judge_apart(state, AT_END)
    faulty.offset += 1


@entry
def advance(address: int) -> int:
    state = _state_at(address)
    golden, faulty = state.golden, state.faulty
    while not is_crowded(state):
        status = GO_ON
        if state.judging:
            judge_some(state)
        elif state.last:
            return DONE
        elif is_over(faulty) and not faulty.ended:
            return NEEDS_FAULTY
        elif is_over(golden) and not golden.ended:
            return NEEDS_GOLDEN
        elif not state.caught_up:
            _catch_up(state)
            state.caught_up |= is_over(golden) and golden.ended
        else:
            status = _run_apart(state) if state.apart else _run_together(state)
        if status == DONE:
            _finish(state)
        elif status != GO_ON:
            return status
    return NEEDS_ROOM
