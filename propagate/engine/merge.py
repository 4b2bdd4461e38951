"""The main loop: two cursors that move in lockstep while they can, and one at a time until they meet again.

`advance` returns whenever it needs something of Python, and goes on from there when it is called again.
"""

from propagate.engine.allocators import inherit_allocation, watch_allocator
from propagate.engine.causes import begin, new_link, note_leaving
from propagate.engine.cursor import (
    depart,
    faults,
    is_over,
    move_mark,
    next_facts,
    next_instruction,
    own_steps,
    progress,
    stack_pointer,
    step_of,
)
from propagate.engine.effects import effects_alone, pass_effects
from propagate.engine.events import judge_tally, notice_events
from propagate.engine.handlers import is_in_handler, take_signal
from propagate.engine.judging import AT_END, is_crowded, judge_some
from propagate.engine.lockstep import (
    DONE,
    GO_ON,
    NEEDS_FAULTY,
    NEEDS_GOLDEN,
    NEEDS_ROOM,
    arrive_in_frame,
    run_together,
    take_signals_between_turns,
)
from propagate.engine.partings import judge_apart, list_parting, meet
from propagate.engine.sharing import watch_lock
from propagate.engine.state import (
    FAULTY,
    GOLDEN,
    STATE,
    frame_in,
    link_at,
)
from propagate.engine.steps import (
    pass_change,
    put_changes,
    step_alone,
)
from tracer.compiled import Record, compiled, entry, inlined, record_at

_state_at = record_at(STATE)


@inlined
def _is_hooked(side: Record) -> bool:
    return next_facts(side).hooked | side.allocation.unseen != 0


@inlined
def _move_alone(state: Record, side: Record, other: Record) -> None:
    if side.next_change <= step_of(side):
        put_changes(state, side)
    if side.run == FAULTY and (side.wild_step == step_of(side) or next_instruction(side).size == 0):
        state.parting.lost = True
    if _is_hooked(side):
        watch_allocator(state, side)
        watch_lock(state, side)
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
    if lead == 0 and (state.parting.lost or faulty.wild_step == step_of(faulty)):
        state.parting.lost = True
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
                arrive_in_frame(state, side)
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
            arrive_in_frame(state, golden)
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
        state.apart_steps += own_steps(faulty) + 1 - state.parting.faulty_length
        if state.parting.address or not state.threaded:  # a thread that only one run has never parted
            list_parting(state)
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
        elif golden.signal | faulty.signal:
            take_signals_between_turns(state)
        elif not state.caught_up:
            _catch_up(state)
            state.caught_up |= is_over(golden) and golden.ended
        else:
            status = _run_apart(state) if state.apart else run_together(state)
        if status == DONE:
            _finish(state)
        elif status != GO_ON:
            return status
    return NEEDS_ROOM
