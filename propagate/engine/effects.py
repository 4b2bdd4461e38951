"""What the kernel and an environment simulator do to the shadow, after a step."""

from propagate.engine.blocks import add_block, block_holding, shadow_address
from propagate.engine.causes import add_input, add_memory, begin, clear, new_link, schedule_link
from propagate.engine.cursor import effect_of, has_effect, step_of
from propagate.engine.events import judge_arguments, judge_tally, tally
from propagate.engine.judging import AT_STEP, expect_missed, judge_some
from propagate.engine.rows import find
from propagate.engine.shadow import put_memory
from propagate.engine.sharing import is_contested
from propagate.engine.state import (
    ACTS,
    CONTROL,
    EFFECT,
    EMITS,
    FAULTY,
    GOLDEN,
    INTERRUPTS,
    MAPS_STACK,
    OCCURS,
    RESUMES,
    SAVES,
    SENSES,
    UNMAPS,
    UNSEEN,
    USES_REGISTER,
    WRITES,
    block_at,
    effect_in,
    word_at,
)
from tracer.compiled import Record, compiled, load_word, low_bytes
from tracer.words import WORD

_EFFECT_SIZE = EFFECT.itemsize


@compiled
def _twin_write(state: Record, side: Record, kind: int, address: int) -> Record:
    """The write of this step's call that starts where another does, or else the effect after this step's."""
    n = 0
    while True:
        effect = effect_in(side.effects, n)
        if effect.step != step_of(side) or (
            effect.kind == kind and shadow_address(state, side.run, effect.where) == address
        ):
            return effect
        n += 1


@compiled
def _is_shadowed(state: Record, address: int, size: int) -> bool:
    """Whether the shadow knows any of these bytes of one word. A write beside them must not change the answer."""
    known = word_at(state, find(state.words, address & -WORD)).known
    return (known[GOLDEN] | known[FAULTY]) >> address % WORD & (1 << size) - 1 != 0


@compiled
def _put_write(state: Record, side: Record, other: Record, write: Record, cause: Record) -> None:
    """Words that both runs' kernels fill alike stay out of the shadow, so reading a large input costs no memory."""
    twin = _twin_write(state, other, write.kind, shadow_address(state, side.run, write.where))
    shared = min(twin.size, write.size) if not state.apart and twin.step == step_of(other) else 0
    link = new_link(state, cause, write.where, WORD, 0) if side.run == FAULTY else 0
    offset = 0
    while offset < write.size:
        address = write.where + offset
        size = min(WORD - (address & (WORD - 1)), (shared if offset < shared else write.size) - offset)
        value = load_word(write.data + offset) & low_bytes(size)
        alike = offset < shared and value == load_word(twin.data + offset) & low_bytes(size)
        if alike and state.threaded and side.run == GOLDEN:
            alike = not is_contested(state, address, size, value)
        if not alike or _is_shadowed(state, shadow_address(state, side.run, address), size):
            put_memory(state, side, address, size, 0, value, False, link)
        offset += size


@compiled
def _note_emission(state: Record, side: Record, address: int) -> None:
    """The chain ends at the byte if that is wrong, and else at whatever made this call differ."""
    if side.run != FAULTY and state.emitted:
        return  # the golden run's call stands in only for one that the faulty run never makes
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
def _put_effects(state: Record, side: Record, other: Record) -> None:
    n = 0
    while effect_in(side.effects, n).step == step_of(side):
        effect = effect_in(side.effects, n)
        if effect.kind == EMITS:
            _note_emission(state, side, effect.where)
        elif effect.kind == USES_REGISTER and side.run == FAULTY:
            state.kernel_step = effect.step
        elif effect.kind == WRITES:
            _put_write(state, side, other, effect, state.cause)
        elif effect.kind == SAVES:
            begin(state, state.narrow)
            state.narrow.kind = state.narrow.kind if state.narrow.parent else UNSEEN
            _put_write(state, side, other, effect, state.narrow)
        elif effect.kind in (INTERRUPTS, RESUMES):
            side.signal = effect.kind
        elif effect.kind == UNMAPS:
            block = block_at(state, block_holding(state, side.run, effect.where, 0))
            block.live &= block.start != effect.where
        elif effect.kind == OCCURS:
            tally(state, side, effect.where)
            if side.run == FAULTY and not state.apart:
                judge_arguments(state, state.cause, effect.where, WORD)
        n += 1


@compiled
def move_stack(state: Record, start: int, size: int, shift: int) -> None:
    for run in (GOLDEN, FAULTY):
        block_at(state, add_block(state, run, start + shift * run, size, 0)).shift = shift
    state.moved = state.moved if state.moved else schedule_link(state)


@compiled
def pair_stacks(state: Record) -> None:
    """A new thread's stack that lies elsewhere in the faulty run is a moved block."""
    if not (has_effect(state.golden, MAPS_STACK) and has_effect(state.faulty, MAPS_STACK)):
        return
    golden, faulty = effect_of(state.golden, MAPS_STACK), effect_of(state.faulty, MAPS_STACK)
    if golden.size == faulty.size and golden.where != faulty.where:
        move_stack(state, golden.where, golden.size, faulty.where - golden.where)


@compiled
def pass_effects(side: Record) -> None:
    while side.next_effect <= step_of(side):
        side.effects += _EFFECT_SIZE
        side.next_effect = effect_in(side.effects, 0).step


@compiled
def _simulate(state: Record, side: Record, other: Record) -> None:
    """A simulator has a memory: every wrong value that it has read, and every tick out of turn, stays with it."""
    state.function, state.in_library, state.saving = 0, False, False
    if state.branch and (state.apart or not has_effect(other, SENSES)):
        add_input(state, state.plant, state.branch, CONTROL)
    n = 0
    while effect_in(side.effects, n).step == step_of(side):
        effect = effect_in(side.effects, n)
        if effect.kind == SENSES and side.run == FAULTY:
            add_memory(state, state.plant, effect.where, effect.size)
        elif effect.kind == ACTS:
            _put_write(state, side, other, effect, state.plant)
        n += 1


@compiled
def effects_alone(state: Record, side: Record, other: Record) -> None:
    _put_effects(state, side, other)
    if has_effect(side, SENSES):
        _simulate(state, side, other)
    pass_effects(side)


@compiled
def effects_together(state: Record) -> None:
    """The simulator runs after the step and its system call, so it reads what has been judged."""
    golden, faulty = state.golden, state.faulty
    _put_effects(state, golden, faulty)
    _put_effects(state, faulty, golden)
    while state.tallied:
        judge_tally(state, state.cause, True)
    expect_missed(state, state.cause)
    state.judging = AT_STEP
    if has_effect(golden, SENSES) or has_effect(faulty, SENSES):
        judge_some(state)
        for side, other in ((golden, faulty), (faulty, golden)):
            if has_effect(side, SENSES):
                _simulate(state, side, other)
        expect_missed(state, state.plant)
        state.judging = AT_STEP
    pass_effects(golden)
    pass_effects(faulty)
