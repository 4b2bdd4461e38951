"""Where the runs part and meet again, and what is judged there."""

from propagate.engine.causes import add_input, begin, clear, new_link, note_function, schedule_link
from propagate.engine.cursor import (
    is_over,
    next_facts,
    next_instruction,
    own_steps,
    previous_step,
    step_of,
)
from propagate.engine.errors import count_error
from propagate.engine.judging import AT_MEETING, expect_missed
from propagate.engine.state import (
    CONTROL,
    LISTED_PARTINGS,
    PARTING,
    PROGRAM_COUNTER,
    UNBOUND,
    UNLISTED,
    UNSEEN,
    facts_in,
    instruction_in,
    link_at,
    location_at,
    parting_in,
)
from tracer.compiled import Record, address_of, compiled, inlined, load_word, store_word
from tracer.trace.tables import BRANCH, CALL, INDIRECT_JUMP, REPEAT, RETURN, ZERO_WORD
from tracer.words import WORD

_PARTING_SIZE = PARTING.itemsize


@compiled
def list_parting(state: Record) -> None:
    """Bring this thread's parting up to date in the list. Those past its end take turns in one last row."""
    parting = state.parting
    if parting.number == UNLISTED:
        parting.number = state.parting_count
        state.parting_count += 1
    if parting.number < LISTED_PARTINGS or parting.number == state.parting_count - 1:
        row = address_of(parting_in(state.partings, min(parting.number, LISTED_PARTINGS)))
        for offset in range(0, _PARTING_SIZE, WORD):
            store_word(row + offset, load_word(address_of(parting) + offset))


@inlined
def judge_before_step(state: Record, occasion: int) -> None:
    golden = state.golden
    state.judging, state.now, state.bound = occasion, step_of(state.faulty), UNBOUND
    state.region, state.region_offset = 0 if is_over(golden) else next_facts(golden).region, golden.offset
    state.judgement += 1


@compiled
def _is_wild(state: Record) -> bool:
    """Whether the faulty run left the common path by other means than a choice that the program offers."""
    previous = instruction_in(state.faulty.instructions, state.faulty.previous)
    address = next_instruction(state.faulty).address
    if address == previous.address + previous.size:
        return False
    if instruction_in(state.golden.instructions, state.golden.previous).idle and previous.flow != REPEAT:
        return False  # its condition held in only one run
    if (
        facts_in(state.faulty.facts, state.faulty.previous).identity
        != facts_in(state.golden.facts, state.golden.previous).identity
    ):
        return previous.flow not in (BRANCH, RETURN)
    return previous.flow not in (BRANCH, INDIRECT_JUMP, CALL, RETURN, REPEAT)


@compiled
def blame_branch(state: Record) -> None:
    """From here the runs are apart, and `state.branch` is behind all that they do."""
    clear(state.control)
    add_input(state, state.control, state.branch, CONTROL)
    state.apart = True
    if state.threaded:
        begin(state, state.narrow)
        expect_missed(state, state.narrow)


@compiled
def _open_parting(state: Record, lost: bool) -> None:
    """A library's own way round another thread, such as a lock's slow path, is listed only if it never ends."""
    parting, golden, faulty, branch = state.parting, state.golden, state.faulty, link_at(state, state.branch)
    parting.golden_step, parting.faulty_step = previous_step(golden), previous_step(faulty)
    parting.golden_length, parting.faulty_length = own_steps(golden), own_steps(faulty)
    parting.address = instruction_in(faulty.instructions, faulty.previous).address
    parting.met, parting.lost, parting.number = False, lost, UNLISTED
    parting.thread, parting.scheduled = state.thread, branch.scheduled
    if not branch.scheduled or facts_in(faulty.facts, faulty.previous).function:
        list_parting(state)
    blame_branch(state)
    if state.threaded and not (branch.scheduled or state.delay.parent):
        clear(state.delay)
        delay, control, state.schedule = state.delay, state.control, 0
        delay.parent, delay.kind, delay.direct, delay.origin = state.branch, CONTROL, control.direct, control.origin


@compiled
def part_from_outside(state: Record) -> None:
    """By a signal, or by the end of one run. The schedule is blamed, or without threads the latest parting."""
    if state.threaded:
        state.branch = schedule_link(state)
    elif not state.branch:
        clear(state.cause)
        state.cause.kind = UNSEEN
        state.branch = new_link(state, state.cause, ZERO_WORD, 0, 0)
    for side in (state.golden, state.faulty):
        side.mark = facts_in(side.facts, side.previous).node
    _open_parting(state, False)


@compiled
def part(state: Record) -> None:
    golden, faulty, step = state.golden, state.faulty, step_of(state.faulty)
    if state.cause_step != previous_step(faulty):
        clear(state.cause)
        note_function(state, faulty.previous)
    state.branch = new_link(state, state.cause, ZERO_WORD, 0, next_instruction(faulty).address)
    branch = link_at(state, state.branch)
    branch.golden, branch.judged = 0 if is_over(golden) else next_instruction(golden).address, True
    if branch.parent:
        branch.step, branch.instruction = previous_step(faulty), faulty.previous
    else:  # no input explains it, so the fault struck the program counter
        state.judgement += 1
        count_error(state, PROGRAM_COUNTER, state.branch)
        location_at(state, PROGRAM_COUNTER).healed_step = step
    for side in (golden, faulty):
        if not facts_in(side.facts, side.previous).transfer:
            side.mark = facts_in(side.facts, side.previous).node
    _open_parting(state, _is_wild(state))


@compiled
def meet(state: Record) -> None:
    parting = state.parting
    parting.met, parting.met_address = True, next_instruction(state.faulty).address
    parting.golden_met, parting.faulty_met = step_of(state.golden), step_of(state.faulty)
    parting.golden_length = own_steps(state.golden) - parting.golden_length
    parting.faulty_length = own_steps(state.faulty) - parting.faulty_length
    if parting.number != UNLISTED:
        state.apart_steps += parting.faulty_length
        list_parting(state)
    judge_apart(state, AT_MEETING)


@compiled
def judge_apart(state: Record, occasion: int) -> None:
    begin(state, state.narrow)
    expect_missed(state, state.narrow)
    state.apart = False
    judge_before_step(state, occasion)
