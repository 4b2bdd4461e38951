"""What one step does to the shadow: beside its twin, or alone."""

from propagate.engine.blocks import shadow_address, wrong_bits
from propagate.engine.causes import (
    ALL_LANES,
    NO_LANE,
    add_memory,
    add_register,
    add_schedule,
    begin,
    clear,
    gather,
    gather_inline,
    new_link,
    note_function,
)
from propagate.engine.cursor import (
    cells_at,
    faults,
    index_at,
    next_instruction,
    previous_step,
    set_register_value,
    step_of,
)
from propagate.engine.judging import AT_STEP, expect_missed, judge_register
from propagate.engine.rows import NEVER
from propagate.engine.shadow import put_memory, put_register
from propagate.engine.sharing import is_contested
from propagate.engine.state import (
    AS_STEPPED,
    CONTROL,
    DATA,
    FAULTY,
    GOLDEN,
    PROGRAM_COUNTER,
    UNSEEN,
    cell_in,
    change_in,
    lane_in,
    link_at,
    register_at,
)
from tracer.compiled import Record, compiled, inlined, load_byte
from tracer.trace.tables import BY_FAULT, BY_KERNEL, CHANGE, FROM_SOURCE, MEMORY

_CHANGE_SIZE = CHANGE.itemsize


@inlined
def _put(state: Record, side: Record, cause: Record, cell: Record, size: int, writes: int, undefined: int) -> None:
    """One run's write of a CELL or CHANGE. A register has size 0."""
    link = new_link(state, cause, cell.where, size, cell.after) if side.run == FAULTY else 0
    if size:
        put_memory(state, side, cell.where, size, cell.before, cell.after, True, link)
    else:
        put_register(state, side.run, cell.where, cell.before, cell.after, writes, undefined, link)


@inlined
def _value_bits(lane: Record) -> int:
    return 0 if lane.bookkeeping else lane.writes


@inlined
def _put_lane(state: Record, side: Record, cause: Record, lane: Record, cell: Record) -> None:
    _put(state, side, cause, cell, lane.size * (lane.place == MEMORY), _value_bits(lane), lane.undefined)


@inlined
def pass_change(side: Record) -> None:
    side.changes += _CHANGE_SIZE
    side.changes_left -= 1
    side.next_change = change_in(side.changes, 0).step if side.changes_left else NEVER


@compiled
def put_changes(state: Record, side: Record) -> None:
    """What changed between steps. A fault has no cause, and the kernel's changes have that of the call before."""
    while side.next_change <= step_of(side):
        change = change_in(side.changes, 0)
        cause = state.cause
        if change.by != BY_KERNEL or state.cause_step != previous_step(state.faulty):
            cause = state.narrow
            begin(state, cause)
            cause.kind = cause.kind if cause.parent else UNSEEN
        if change.by == BY_FAULT:
            clear(cause)
            note_function(state, index_at(side, side.offset))
            # What lies in a register or in memory is no function's error until one reads it. A wrong jump is at once.
            if change.place == MEMORY or register_at(state, change.where).location != PROGRAM_COUNTER:
                state.function, state.in_library = 0, False
            if change.place == MEMORY:
                state.changed_start = min(state.changed_start, change.where)
                state.changed_end = max(state.changed_end, change.where + change.size)
        if change.place != MEMORY:
            set_register_value(side, change.where, change.after)
        _put(state, side, cause, change, change.size * (change.place == MEMORY), change.before ^ change.after, 0)
        pass_change(side)


@inlined
def _gather_step(state: Record, twins: int) -> None:
    note_function(state, index_at(state.faulty, state.faulty.offset))
    gather_inline(state, state.cause, twins, ALL_LANES)
    state.cause_step = step_of(state.faulty)


@inlined
def _cause_of(state: Record, first_lane: int, n: int, twins: int) -> Record:
    """Narrow a step's cause for one lane: a stepped pointer comes from itself, and a copy from its source."""
    side = state.faulty
    lane, cells = lane_in(side.lanes, first_lane + n), cells_at(side, side.offset)
    if load_byte(side.roles + first_lane + n) == AS_STEPPED:
        begin(state, state.narrow)
        add_register(state, state.narrow, cell_in(cells, n).where, lane.reads, DATA)
    elif (
        state.cause.inputs > 1
        and lane.predictor == FROM_SOURCE
        and not lane_in(side.lanes, first_lane + lane.source).writes
        and cell_in(cells, lane.source).before == cell_in(cells, n).after
    ):
        gather(state, state.narrow, twins, lane.source)
    else:
        return state.cause
    return state.narrow if state.narrow.parent else state.cause


@inlined
def _put_lanes(state: Record, side: Record) -> None:
    instruction, cells = next_instruction(side), cells_at(side, side.offset)
    for n in range(0 if faults(side) else instruction.lanes):
        lane = lane_in(side.lanes, instruction.first_lane + n)
        if lane.writes:
            narrows = side.run == FAULTY and state.apart and state.cause.kind != CONTROL
            cause = _cause_of(state, instruction.first_lane, n, 0) if narrows else state.cause
            _put_lane(state, side, cause, lane, cell_in(cells, n))


@inlined
def step_alone(state: Record, side: Record) -> None:
    if side.run == FAULTY:
        _gather_step(state, 0)
    _put_lanes(state, side)


@compiled
def step_unlike(state: Record) -> None:
    """The runs execute different instructions at one address."""
    _gather_step(state, 0)
    add_memory(state, state.cause, next_instruction(state.golden).address, next_instruction(state.golden).size)
    if not (faults(state.faulty) or next_instruction(state.faulty).bare or next_instruction(state.golden).bare):
        _put_lanes(state, state.golden)
        _put_lanes(state, state.faulty)
    expect_missed(state, state.cause)
    state.judging = AT_STEP


@inlined
def _compare_register(state: Record, first_lane: int, n: int, twins: int, cell: Record) -> None:
    lane, twin = lane_in(state.faulty.lanes, first_lane + n), cell_in(twins, n)
    wrong, link = wrong_bits(state, twin.after, cell.after) & _value_bits(lane) & ~lane.undefined, 0
    if wrong:
        link = new_link(state, _cause_of(state, first_lane, n, twins), cell.where, 0, cell.after)
        link_at(state, link).golden = twin.after
    register_at(state, cell.where).difference = twin.after ^ cell.after
    judge_register(state, cell.where, wrong, _value_bits(lane), link)


@compiled
def _is_same_store(state: Record, twin: Record, cell: Record) -> bool:
    """Then only its place among other threads' stores can leave memory wrong."""
    is_one_place = shadow_address(state, GOLDEN, twin.where) == shadow_address(state, FAULTY, cell.where)
    return is_one_place and not wrong_bits(state, twin.after, cell.after)


@inlined
def step_alike(state: Record) -> None:
    """The runs execute the same instruction on different values."""
    golden, faulty = state.golden, state.faulty
    instruction, twins, cells = (
        next_instruction(faulty),
        cells_at(golden, golden.offset),
        cells_at(faulty, faulty.offset),
    )
    _gather_step(state, twins)
    misplaced = False
    for n in range(0 if faults(faulty) else instruction.lanes):
        lane, twin, cell = lane_in(faulty.lanes, instruction.first_lane + n), cell_in(twins, n), cell_in(cells, n)
        if not lane.writes:
            continue
        differs = (twin.before ^ cell.before) | (twin.after ^ cell.after) | (twin.where ^ cell.where)
        is_shared = state.threaded != 0 and lane.place == MEMORY
        if not differs and not (is_shared and is_contested(state, twin.where, lane.size, twin.after)):
            continue
        if lane.place != MEMORY and twin.where == cell.where:
            _compare_register(state, instruction.first_lane, n, twins, cell)
        else:
            _put_lane(state, golden, state.cause, lane, twin)
            cause = _cause_of(state, instruction.first_lane, n, twins)
            if is_shared and _is_same_store(state, twin, cell):
                cause = state.narrow
                clear(cause)
                cause.kind = UNSEEN
                add_schedule(state, cause)
            _put_lane(state, faulty, cause, lane, cell)
            misplaced |= twin.where != cell.where
            state.judging = AT_STEP
    if misplaced:  # only the address explains why the right place was not written
        gather(state, state.narrow, twins, NO_LANE)
        expect_missed(state, state.narrow if state.narrow.parent else state.cause)
