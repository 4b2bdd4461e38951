"""What one step does to the shadow: beside its twin, or alone."""

from propagate.engine.causes import ALL_LANES, NO_LANE, add_memory, add_register, begin, clear, gather, new_link
from propagate.engine.cursor import cells_at, faults, next_instruction, step_of
from propagate.engine.rows import NEVER, find
from propagate.engine.shadow import AT_STEP, expect_missed, judge_register, put_memory, put_register
from propagate.engine.state import (
    AS_STEPPED,
    CONTROL,
    DATA,
    EFFECT,
    EMITS,
    FAULTY,
    UNSEEN,
    WRITES,
    cell_in,
    change_in,
    effect_in,
    lane_in,
    link_at,
    register_at,
)
from tracer.compiled import Record, compiled, inlined, load_byte, load_word, low_bytes
from tracer.trace.tables import BY_FAULT, BY_KERNEL, CHANGE, FROM_SOURCE, MEMORY
from tracer.words import WORD

_CHANGE_SIZE, _EFFECT_SIZE = CHANGE.itemsize, EFFECT.itemsize


@compiled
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
        if change.by != BY_KERNEL or state.cause_step != step_of(state.faulty) - 1:
            cause = state.narrow
            begin(state, cause)
            cause.kind = cause.kind if cause.parent else UNSEEN
        if change.by == BY_FAULT:
            clear(cause)
            if change.place == MEMORY:
                state.changed_start = min(state.changed_start, change.where)
                state.changed_end = max(state.changed_end, change.where + change.size)
        _put(state, side, cause, change, change.size * (change.place == MEMORY), change.before ^ change.after, 0)
        pass_change(side)


@compiled
def _twin_write(side: Record, write: Record) -> Record:
    """The write of this step's call that starts where another does, or else the effect after this step's."""
    n = 0
    while True:
        effect = effect_in(side.effects, n)
        if effect.step != step_of(side) or (effect.kind == WRITES and effect.where == write.where):
            return effect
        n += 1


@compiled
def _put_kernel_write(state: Record, side: Record, other: Record, write: Record) -> None:
    """Words that both runs' kernels fill alike stay out of the shadow, so reading a large input costs no memory."""
    twin = _twin_write(other, write)
    shared = min(twin.size, write.size) if not state.apart and twin.step == step_of(other) else 0
    link = new_link(state, state.cause, write.where, WORD, 0) if side.run == FAULTY else 0
    offset = 0
    while offset < write.size:
        address = write.where + offset
        size = min(WORD - (address & (WORD - 1)), (shared if offset < shared else write.size) - offset)
        value = load_word(write.data + offset) & low_bytes(size)
        alike = offset < shared and value == load_word(twin.data + offset) & low_bytes(size)
        if not alike or find(state.words, address & -WORD):
            put_memory(state, side, address, size, 0, value, False, link)
        offset += size


@compiled
def _note_emission(state: Record, side: Record, address: int) -> None:
    """The chain ends at the byte if that is wrong, and else at whatever made this call differ."""
    cause = state.narrow
    clear(cause)
    if side.run == FAULTY:
        add_memory(state, cause, address, 1)
    elif state.apart:
        begin(state, cause)
    if cause.parent == 0 and (side.run == FAULTY or not state.apart):
        cause = state.cause
    state.emitted = new_link(state, cause, 0, 0, 0)


@compiled
def put_effects(state: Record, side: Record, other: Record) -> None:
    n = 0
    while effect_in(side.effects, n).step == step_of(side):
        effect = effect_in(side.effects, n)
        if effect.kind == EMITS:
            _note_emission(state, side, effect.where)
        elif effect.kind == WRITES:
            _put_kernel_write(state, side, other, effect)
        n += 1


@compiled
def pass_effects(side: Record) -> None:
    while side.next_effect <= step_of(side):
        side.effects += _EFFECT_SIZE
        side.next_effect = effect_in(side.effects, 0).step


@inlined
def _gather_step(state: Record, twins: int) -> None:
    gather(state, state.cause, twins, ALL_LANES)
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


@compiled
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
    wrong, link = (twin.after ^ cell.after) & _value_bits(lane) & ~lane.undefined, 0
    if wrong:
        link = new_link(state, _cause_of(state, first_lane, n, twins), cell.where, 0, cell.after)
        link_at(state, link).golden = twin.after
    register_at(state, cell.where).difference = twin.after ^ cell.after
    judge_register(state, cell.where, wrong, _value_bits(lane), link)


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
        if not lane.writes or not (twin.before ^ cell.before) | (twin.after ^ cell.after) | (twin.where ^ cell.where):
            continue
        if lane.place != MEMORY and twin.where == cell.where:
            _compare_register(state, instruction.first_lane, n, twins, cell)
        else:
            _put_lane(state, golden, state.cause, lane, twin)
            _put_lane(state, faulty, _cause_of(state, instruction.first_lane, n, twins), lane, cell)
            misplaced |= twin.where != cell.where
            state.judging = AT_STEP
    if misplaced:  # only the address explains why the right place was not written
        gather(state, state.narrow, twins, NO_LANE)
        expect_missed(state, state.narrow if state.narrow.parent else state.cause)
