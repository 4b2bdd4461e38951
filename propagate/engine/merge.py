"""The main loop: two cursors that move in lockstep while they can, and one at a time until they meet again.

`advance` returns whenever it needs something of Python, and goes on from there when it is called again.
"""

from propagate.engine.allocators import inherit_allocation, leave_allocator, watch_allocator
from propagate.engine.bindings import bind
from propagate.engine.causes import add_input, begin, clear, new_link, note_function, note_leaving
from propagate.engine.cursor import (
    arrive,
    cells_at,
    depart,
    faults,
    move_mark,
    next_facts,
    next_instruction,
    progress,
    stack_pointer,
    step_of,
)
from propagate.engine.effects import effects_alone, effects_together, pass_effects
from propagate.engine.errors import count_error
from propagate.engine.events import judge_tally, notice_events
from propagate.engine.shadow import AT_END, AT_MEETING, AT_STEP, expect_missed, is_crowded, judge_some
from propagate.engine.state import (
    CONTROL,
    FAULTY,
    GOLDEN,
    LISTED_PARTINGS,
    PROGRAM_COUNTER,
    STATE,
    UNBOUND,
    UNSEEN,
    facts_in,
    frame_in,
    instruction_in,
    link_at,
    location_at,
    parting_in,
)
from propagate.engine.steps import (
    pass_change,
    put_changes,
    step_alike,
    step_alone,
    step_unlike,
)
from tracer.compiled import Record, compiled, entry, inlined, load_word, record_at
from tracer.trace.tables import BRANCH, CALL, INDIRECT_JUMP, REPEAT, RETURN, ZERO_WORD
from tracer.words import WORD

GO_ON, DONE, NEEDS_GOLDEN, NEEDS_FAULTY, NEEDS_ROOM, NEEDS_ORDER = range(6)
_state_at = record_at(STATE)


@inlined
def _is_over(side: Record) -> bool:
    return side.offset == side.count


@inlined
def _parting(state: Record) -> Record:
    """The current parting. Those that are not listed take turns in one last row."""
    return parting_in(state.partings, min(state.parting_count - 1, LISTED_PARTINGS))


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
    arrive(state, side)
    state.bound = UNBOUND
    if side.depth < side.allocation.depth:
        leave_allocator(state, side)


@inlined
def _is_hooked(side: Record) -> bool:
    return next_facts(side).hooked | side.allocation.unseen != 0


@inlined
def _judge_before_step(state: Record, occasion: int) -> None:
    golden = state.golden
    state.judging, state.now, state.bound = occasion, step_of(state.faulty), UNBOUND
    state.region, state.region_offset = 0 if _is_over(golden) else next_facts(golden).region, golden.offset
    state.judgement += 1


@compiled
def _arrive_together(state: Record) -> None:
    """The golden run arrives last, so a frame that both enter has its return address."""
    for side in (state.faulty, state.golden):
        if side.transfer and not _is_over(side):
            side.mark = facts_in(side.facts, side.previous).node
            _arrive(state, side)


@compiled
def _is_wild(state: Record) -> bool:
    """Whether the faulty run left the common path by other means than a choice that the program offers."""
    previous = instruction_in(state.faulty.instructions, state.faulty.previous)
    address = next_instruction(state.faulty).address
    if address == previous.address + previous.size:
        return False
    if (
        facts_in(state.faulty.facts, state.faulty.previous).identity
        != facts_in(state.golden.facts, state.golden.previous).identity
    ):
        return previous.flow not in (BRANCH, RETURN)
    return previous.flow not in (BRANCH, INDIRECT_JUMP, CALL, RETURN, REPEAT)


@compiled
def _part(state: Record) -> None:
    golden, faulty, step = state.golden, state.faulty, step_of(state.faulty)
    state.parting_count += 1
    parting = _parting(state)
    parting.golden_step, parting.faulty_step = step_of(golden) - 1, step - 1
    parting.address = instruction_in(faulty.instructions, faulty.previous).address
    parting.met, parting.lost = False, _is_wild(state)
    if state.cause_step != step - 1:
        clear(state.cause)
        note_function(state, faulty.previous)
    state.branch = new_link(state, state.cause, ZERO_WORD, 0, next_instruction(faulty).address)
    branch = link_at(state, state.branch)
    branch.golden, branch.judged = 0 if _is_over(golden) else next_instruction(golden).address, True
    if branch.parent:
        branch.step, branch.instruction = step - 1, faulty.previous
    else:  # no input explains it, so the fault struck the program counter
        state.judgement += 1
        count_error(state, PROGRAM_COUNTER, state.branch)
        location_at(state, PROGRAM_COUNTER).healed_step = step
    clear(state.control)
    add_input(state, state.control, state.branch, CONTROL)
    for side in (golden, faulty):
        if not facts_in(side.facts, side.previous).transfer:
            side.mark = facts_in(side.facts, side.previous).node
    state.apart = True


@compiled
def _meet(state: Record) -> None:
    parting = _parting(state)
    parting.met, parting.met_address = True, next_instruction(state.faulty).address
    parting.golden_met, parting.faulty_met = step_of(state.golden), step_of(state.faulty)
    state.apart_steps += parting.faulty_met - parting.faulty_step - 1
    _judge_apart(state, AT_MEETING)


@compiled
def _judge_apart(state: Record, occasion: int) -> None:
    begin(state, state.narrow)
    expect_missed(state, state.narrow)
    state.apart = False
    _judge_before_step(state, occasion)


@compiled
def _change_together(state: Record) -> None:
    put_changes(state, state.golden)
    put_changes(state, state.faulty)
    if state.cause_step != step_of(state.faulty) - 1:
        clear(state.cause)
        state.cause.kind = UNSEEN
    expect_missed(state, state.cause)
    _judge_before_step(state, AT_STEP)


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
def _run_together(state: Record) -> int:
    golden, faulty = state.golden, state.faulty
    while not (_is_over(golden) or _is_over(faulty)):
        if golden.transfer | faulty.transfer:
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
        if unequal | hooked and (state.judging or is_crowded(state)):
            return GO_ON
    if _is_over(faulty):
        return DONE if faulty.ended else GO_ON
    if _is_over(golden) and not golden.ended:
        return GO_ON
    if not state.ordered:
        return NEEDS_ORDER
    _arrive_together(state)
    _part(state)
    return GO_ON


@inlined
def _move_alone(state: Record, side: Record, other: Record) -> None:
    if side.next_change <= step_of(side):
        put_changes(state, side)
    if side.run == FAULTY and (side.wild_step == step_of(side) or next_instruction(side).size == 0):
        _parting(state).lost = True
    if _is_hooked(side):
        watch_allocator(state, side)
        notice_events(state, side)
    step_alone(state, side)
    if side.next_effect == step_of(side):
        effects_alone(state, side, other)
    move_mark(state, side)
    depart(side)


@inlined
def _run_alone(state: Record, side: Record, other: Record) -> None:
    """Make a step, and more while this run is plainly behind: in a deeper call, or earlier in the same one."""
    depth = other.depth
    goal = 0 if _is_over(other) or side.depth != depth else progress(state, other)
    while True:
        _move_alone(state, side, other)
        if _is_over(side) or side.transfer or is_crowded(state):
            return
        if side.depth <= depth and progress(state, side) >= goal:
            return


@inlined
def _lead(state: Record) -> int:
    """Positive if the faulty run is ahead, negative if the golden run is, and 0 if they have met."""
    golden, faulty = state.golden, state.faulty
    if _is_over(golden) or _is_over(faulty):
        return 1 if _is_over(faulty) else -1
    if golden.depth != faulty.depth:
        return golden.depth - faulty.depth
    lead = progress(state, faulty) - progress(state, golden)
    if lead == 0 and (_parting(state).lost or faulty.wild_step == step_of(faulty)):
        _parting(state).lost = True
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
        for side in (golden, faulty):
            if _is_over(side) and not side.ended:
                return GO_ON
            if side.transfer and not _is_over(side):
                _arrive(state, side)
        if _is_over(faulty) and (_is_over(golden) or not state.judges_ends):
            if not state.tallied:
                return DONE
            faulty.offset -= 1
            _judge_event(state, _is_over(golden))
            faulty.offset += 1
            continue
        lead = _lead(state)
        if lead == 0 and state.tallied:
            _judge_event(state, True)
            continue
        if lead == 0:
            _meet(state)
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
    while (
        not _is_over(golden) and state.frames.count <= state.frames.limit and state.blocks.count <= state.blocks.limit
    ):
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
        state.apart_steps += step_of(faulty) - _parting(state).faulty_step
        if state.judges_ends:
            _judge_apart(state, AT_END)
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
        elif _is_over(faulty) and not faulty.ended:
            return NEEDS_FAULTY
        elif _is_over(golden) and not golden.ended:
            return NEEDS_GOLDEN
        elif not state.caught_up:
            _catch_up(state)
            state.caught_up |= _is_over(golden) and golden.ended
        else:
            status = _run_apart(state) if state.apart else _run_together(state)
        if status == DONE:
            _finish(state)
        elif status != GO_ON:
            return status
    return NEEDS_ROOM
