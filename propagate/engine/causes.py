"""Why a step went wrong: its wrong inputs, and the link that hands them on to what it writes."""

from propagate.engine.blocks import shadow_address, wrong_bits
from propagate.engine.cursor import (
    cells_at,
    function_of,
    has_effect,
    index_at,
    is_over,
    next_facts,
    next_instruction,
    step_of,
)
from propagate.engine.errors import count_error
from propagate.engine.rows import NEVER, find
from propagate.engine.sources import merge, only
from propagate.engine.state import (
    ADDRESS,
    AS_VALUE,
    CONTROL,
    DATA,
    FAULTY,
    GOLDEN,
    READS,
    SCHEDULE,
    USES_REGISTER,
    VARIES,
    cell_in,
    effect_in,
    facts_in,
    lane_in,
    link_at,
    location_at,
    passage_in,
    register_at,
    word_at,
)
from tracer.compiled import Record, compiled, inlined, load_byte
from tracer.trace.tables import MEMORY, ZERO_WORD
from tracer.words import WORD

ALL_LANES, NO_LANE = -1, -2
_DEPTH_BITS = 56


@inlined
def clear(cause: Record) -> None:
    cause.parent = cause.kind = cause.direct = cause.origin = cause.inputs = 0
    cause.score = NEVER


@inlined
def begin(state: Record, cause: Record) -> None:
    """Start a step's cause. While the runs are apart, the branch that parted them is behind every step."""
    clear(cause)
    if state.apart:
        cause.parent, cause.kind = state.control.parent, CONTROL
        cause.direct, cause.origin = state.control.direct, state.control.origin
        cause.maker = state.control.maker


@inlined
def note_function(state: Record, index: int) -> None:
    """Say whose instruction the faulty run is at."""
    facts = facts_in(state.faulty.facts, index)
    state.function, state.in_library = function_of(state, state.faulty, index), not facts.function
    state.saving = facts.saves


@inlined
def note_leaving(state: Record, maker: int, reader: int) -> None:
    """Reader 0 is all that is not own code."""
    passage = passage_in(state.passages, maker)
    passage.left = True
    passage.left_module |= passage.module != passage_in(state.passages, reader).module


@inlined
def _pass_on(state: Record, link: Record) -> int:
    """Note the error's passage between functions, and give the maker of what follows from it.

    Keeping a register for the caller is no reading, and a library's own state enters none of its callers.
    """
    if link.maker == state.function or state.saving or link.scheduled or not link.judged:
        return link.maker
    note_leaving(state, link.maker, state.function)
    if link.in_library and state.in_library and not location_at(state, link.location).named:
        return link.maker
    passage_in(state.passages, state.function).entered = True
    return state.function


@compiled
def _add_beside_fault(state: Record, cause: Record, link: Record, kind: int) -> None:
    """What only the schedule explains is never a better parent than what a fault does. In a library it is noise."""
    if not state.in_library:
        cause.inputs += kind == DATA
        cause.direct = merge(state, cause.direct, link.direct, kind)
        cause.origin = merge(state, cause.origin, link.origin, kind)


@compiled
def schedule_link(state: Record) -> int:
    if not state.schedule:
        state.schedule = new_link(state, state.delay, ZERO_WORD, 0, 0)
        link_at(state, state.schedule).scheduled = True
        count_error(state, SCHEDULE, state.schedule)
    return state.schedule


@compiled
def add_schedule(state: Record, cause: Record) -> None:
    """The runs have one schedule up to a fault, and at it."""
    if step_of(state.faulty) > state.activation:
        add_input(state, cause, schedule_link(state), CONTROL)


@inlined
def add_input(state: Record, cause: Record, number: int, kind: int) -> None:
    _add_owned_input(state, cause, number, kind, 0)


@inlined
def _add_owned_input(state: Record, cause: Record, number: int, kind: int, owner: int) -> None:
    """The best parent is data before an address, and then the one that is fewest steps from the fault.

    A probed `owner` that was wrong when the runs parted stays the source of what is read from it. Else a loop that
    only one run goes on with would give every variable an edge from every other.
    """
    link = link_at(state, number)
    if state.apart and link.parent == state.branch:  # it says no more than the branch does
        return
    if state.threaded and cause.parent and link.scheduled != link_at(state, cause.parent).scheduled:
        if link.scheduled:
            _add_beside_fault(state, cause, link, kind)
            return
        cause.score = NEVER
        if state.in_library:
            cause.direct = cause.origin = 0
    cause.inputs += kind == DATA
    maker = _pass_on(state, link)
    if maker == state.function or cause.score == NEVER:
        cause.maker = maker
    stands_in = owner != 0 and not link.judged and location_at(state, owner).probed != 0
    cause.direct = merge(state, cause.direct, only(owner) if stands_in else link.direct, kind)
    cause.origin = merge(state, cause.origin, only(owner) if stands_in else link.origin, kind)
    score = kind << _DEPTH_BITS | link.depth
    if score < cause.score:
        cause.parent, cause.kind, cause.score = number, kind, score


@inlined
def add_register(state: Record, cause: Record, word: int, bits: int, kind: int) -> None:
    register = register_at(state, word)
    if (register.wrong | register.written[state.faulty.run]) & bits and register.link:
        add_input(state, cause, register.link, kind)


@compiled
def add_memory(state: Record, cause: Record, address: int, size: int) -> bool:
    """Says whether any of it is wrong."""
    address = shadow_address(state, FAULTY, address)
    end, previous = address + size, 0
    for start in range(address & -WORD, end, WORD):
        row = find(state.words, start)
        if row:
            links = word_at(state, row).links
            for byte in range(max(address - start, 0), min(end - start, WORD)):
                if word_at(state, row).locks >> byte & 1 and not link_at(state, links[byte]).judged:
                    continue
                if links[byte] and links[byte] != previous:
                    previous = links[byte]
                    _add_owned_input(state, cause, previous, DATA, word_at(state, row).owners[byte] * state.apart)
    return previous != 0


@compiled
def _add_order(state: Record, cause: Record, twin: Record, cell: Record) -> None:
    """One place gave the runs different values though it is not wrong: another thread got there first, or later."""
    is_one_place = shadow_address(state, GOLDEN, twin.where) == shadow_address(state, FAULTY, cell.where)
    if is_one_place and wrong_bits(state, twin.before, cell.before):
        add_schedule(state, cause)


@compiled
def _add_kernel_inputs(state: Record, cause: Record) -> None:
    """A call's wrong arguments or, if it has none, the wrong memory that it read."""
    n, step, inputs = 0, step_of(state.faulty), cause.inputs
    while effect_in(state.faulty.effects, n).step == step:
        effect = effect_in(state.faulty.effects, n)
        if effect.kind == USES_REGISTER:
            add_register(state, cause, effect.where, -1, DATA)
            inputs = cause.inputs
        elif effect.kind == READS and not inputs:
            add_memory(state, cause, effect.where, effect.size)
        if effect.kind == READS and cause.parent:
            note_leaving(state, cause.maker, 0)
        n += 1


@compiled
def _add_moved_heap(state: Record, cause: Record, twins: int) -> None:
    """A pointer into a moved block is not wrong, but what its bits decide is, and that comes from what moved it."""
    side = state.faulty
    for n in range(next_instruction(side).lanes if twins else 0):
        if cell_in(cells_at(side, side.offset), n).before != cell_in(twins, n).before:
            link = link_at(state, state.moved)
            cause.parent, cause.kind, cause.maker = state.moved, CONTROL, 0
            cause.direct, cause.origin = merge(state, 0, link.direct, CONTROL), merge(state, 0, link.origin, CONTROL)
            return


@compiled
def _add_thread_inputs(state: Record, cause: Record, twins: int) -> None:
    """For a step with no other wrong input: x86's thread pointer, or an answer that depends on the schedule."""
    side = state.faulty
    instruction = next_instruction(side)
    for n in range(instruction.lanes if twins else 0):
        lane = lane_in(side.lanes, instruction.first_lane + n)
        if lane.place == MEMORY and lane.segment:
            add_register(state, cause, lane.segment, -1, ADDRESS)
    if next_facts(side).may_fail or has_effect(side, VARIES):
        add_schedule(state, cause)


@compiled
def gather(state: Record, cause: Record, twins: int, value_lane: int) -> None:
    """`gather_inline` as a call, for the rarer paths."""
    gather_inline(state, cause, twins, value_lane)


@inlined
def gather_inline(state: Record, cause: Record, twins: int, value_lane: int) -> None:
    """Find the wrong inputs of the faulty run's next step.

    `twins` are the golden cells of the same instruction, or 0. `value_lane` keeps one lane's data, all or none.
    """
    side = state.faulty
    instruction, cells = next_instruction(side), cells_at(side, side.offset)
    begin(state, cause)
    if not twins and state.changed_start - instruction.size < instruction.address < state.changed_end:
        add_memory(state, cause, instruction.address, instruction.size)
    for n in range(instruction.lanes):
        lane, cell = lane_in(side.lanes, instruction.first_lane + n), cell_in(cells, n)
        if not lane.reads or lane.bookkeeping or (twins and cell.before == cell_in(twins, n).before):
            continue
        if lane.place != MEMORY and load_byte(side.roles + instruction.first_lane + n) != AS_VALUE:
            add_register(state, cause, cell.where, lane.reads, ADDRESS)
        elif value_lane != ALL_LANES and value_lane != n:
            continue
        elif lane.place == MEMORY:
            if not add_memory(state, cause, cell.where, lane.size) and state.threaded and twins:
                _add_order(state, cause, cell_in(twins, n), cell)
        else:
            add_register(state, cause, cell.where, lane.reads, DATA)
    if side.next_effect == step_of(side):
        _add_kernel_inputs(state, cause)
    if state.threaded and not cause.parent:
        _add_thread_inputs(state, cause, twins)
    if state.moved and value_lane == ALL_LANES and not cause.parent:
        _add_moved_heap(state, cause, twins)


@inlined
def new_link(state: Record, cause: Record, where: int, size: int, value: int) -> int:
    """A provisional link for something that the faulty run's next step writes."""
    number = state.links.count
    state.links.count += 1
    link = link_at(state, number)
    link.step = link.since = step_of(state.faulty)
    link.instruction = state.faulty.previous if is_over(state.faulty) else index_at(state.faulty, state.faulty.offset)
    link.parent, link.kind, link.direct, link.origin = cause.parent, cause.kind, cause.direct, cause.origin
    link.depth = link_at(state, cause.parent).depth + 1
    link.where, link.size, link.golden, link.faulty = where, size, 0, value
    link.maker, link.in_library = cause.maker if cause.parent else state.function, state.in_library
    link.judged = link.landmark = False
    link.scheduled = link_at(state, cause.parent).scheduled
    link.location = 0
    return number


@inlined
def copy_link(source: Record, link: Record) -> None:
    link.step, link.since, link.instruction, link.depth = source.step, source.since, source.instruction, source.depth
    link.parent, link.kind, link.direct, link.origin = source.parent, source.kind, source.direct, source.origin
    link.where, link.size, link.golden, link.faulty = source.where, source.size, source.golden, source.faulty
    link.judged, link.landmark, link.scheduled = source.judged, source.landmark, source.scheduled
    link.maker, link.in_library, link.location = source.maker, source.in_library, source.location
