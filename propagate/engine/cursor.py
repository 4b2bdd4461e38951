"""Moving through one run, and knowing which frame it is in.

The runs share one stack of frames, each with a depth of its own. That is enough, because the deeper run always moves.
"""

import numpy as np

from propagate.engine.rows import NEVER, element_of
from propagate.engine.state import (
    FOLLOWED_WORDS,
    GOLDEN,
    cell_in,
    effect_in,
    facts_in,
    frame_in,
    instruction_in,
    lane_in,
    rank_in,
    region_at,
)
from tracer.compiled import Record, compiled, inlined, load_word
from tracer.trace.tables import CALL, CELL, REGISTER, RETURN
from tracer.words import WORD

NO_MARK = -1
_CELL_SIZE = CELL.itemsize
_int32_in = element_of(np.dtype([("value", "i4")]))


@inlined
def step_of(side: Record) -> int:
    return side.first_step + side.offset


@inlined
def previous_step(side: Record) -> int:
    """Of the same thread."""
    return step_of(side) - 1 if side.offset else side.resumed_after


@inlined
def own_steps(side: Record) -> int:
    return side.done + side.offset


@inlined
def is_over(side: Record) -> bool:
    return side.offset == side.count


@inlined
def index_at(side: Record, offset: int) -> int:
    return _int32_in(side.steps, offset).value


@inlined
def cells_at(side: Record, offset: int) -> int:
    return side.cells + _CELL_SIZE * _int32_in(side.first_cells, offset).value


@inlined
def next_instruction(side: Record) -> Record:
    return instruction_in(side.instructions, index_at(side, side.offset))


@inlined
def next_facts(side: Record) -> Record:
    return facts_in(side.facts, index_at(side, side.offset))


@inlined
def faults(side: Record) -> bool:
    """Whether the next step faults."""
    for n in range(side.faulted_count):  # noqa: SIM110 - Numba has no generator expressions
        if load_word(side.faulted + WORD * n) == step_of(side):
            return True
    return False


@compiled
def effect_of(side: Record, kind: int) -> Record:
    """The next step's first effect of this kind, or else one of a later step."""
    n = 0
    while effect_in(side.effects, n).step == step_of(side) and effect_in(side.effects, n).kind != kind:
        n += 1
    return effect_in(side.effects, n)


@inlined
def has_effect(side: Record, kind: int) -> bool:
    return effect_of(side, kind).step == step_of(side)


@compiled
def _look_back(side: Record, word: int, offset: int) -> None:
    for earlier in range(offset - 1, side.word_offsets[word] - 1, -1):
        index = index_at(side, earlier)
        if facts_in(side.facts, index).written >> word & 1:
            instruction = instruction_in(side.instructions, index)
            for n in range(instruction.lanes):
                lane = lane_in(side.lanes, instruction.first_lane + n)
                if lane.place == REGISTER and lane.word == word and lane.writes:
                    side.words[word] = cell_in(cells_at(side, earlier), n).after
            break
    side.word_offsets[word] = offset


@inlined
def register_value(side: Record, word: int, offset: int) -> int:
    """A register before a step of this chunk. Offsets never decrease, so no step is searched twice for one."""
    if side.word_offsets[word] != offset:
        _look_back(side, word, offset)
    return side.words[word]


@inlined
def set_register_value(side: Record, word: int, value: int) -> None:
    """For a change between steps, which looking back would miss."""
    if word < FOLLOWED_WORDS:
        side.words[word], side.word_offsets[word] = value, side.offset


@inlined
def stack_pointer(side: Record, offset: int) -> int:
    return register_value(side, side.stack_word, offset)


@inlined
def function_of(state: Record, side: Record, index: int) -> int:
    """The own function that an instruction is in, or that it works for."""
    function = facts_in(side.facts, index).function
    return function if function else frame_in(state.frames.rows, side.depth).function


@inlined
def depart(side: Record) -> None:
    side.previous = index_at(side, side.offset)
    side.transfer = facts_in(side.facts, side.previous).transfer
    side.offset += 1


@inlined
def _leave(state: Record, side: Record, depth: int) -> None:
    if depth < side.depth:
        side.depth, side.mark = depth, frame_in(state.frames.rows, depth + 1).mark


@compiled
def _unwound_depth(state: Record, side: Record, bare: bool, returns: bool) -> int:
    """The depth after a jump or a return that may have left any number of frames, as `longjmp` does."""
    depth = side.depth
    if bare:  # no stack pointer was recorded
        while depth and frame_in(state.frames.rows, depth).return_address != next_instruction(side).address:
            depth -= 1
        return depth - 1 if depth else side.depth
    pointer = stack_pointer(side, side.offset)
    if not state.pushed and (returns or frame_in(state.frames.rows, depth).stack_pointer[side.run] < pointer):
        pointer += 1  # a caller has the stack pointer that its callee started with, and only a tail call stays there
    while depth and frame_in(state.frames.rows, depth).stack_pointer[side.run] < pointer:
        depth -= 1
    return depth


@inlined
def push_frame(state: Record, side: Record) -> Record:
    frame = frame_in(state.frames.rows, side.depth + 1)
    frame.function, frame.region = function_of(state, side, side.previous), facts_in(side.facts, side.previous).region
    frame.shared_step = 0 if state.apart else step_of(state.golden)
    base = region_at(state, frame.region).base
    if base and side.run == GOLDEN:
        frame.base = register_value(side, base, side.offset)
    side.depth += 1
    if side.depth == state.frames.count:
        state.frames.count += 1
        frame.listed = 0
    return frame


@compiled
def arrive(state: Record, side: Record) -> None:
    """Finish the previous step's call, return or indirect jump, now that its target is known."""
    flow, side.transfer = side.transfer, 0
    previous, address = instruction_in(side.instructions, side.previous), next_instruction(side).address
    if flow == CALL:
        if address != previous.address + previous.size:  # else it only asks where it is
            frame = push_frame(state, side)
            frame.return_address = previous.address + previous.size
            frame.mark = side.mark if state.apart else facts_in(side.facts, side.previous).node
            frame.stack_pointer[side.run] = NEVER if previous.bare else stack_pointer(side, side.offset)
            side.mark = NO_MARK
    elif flow == RETURN and side.depth and frame_in(state.frames.rows, side.depth).return_address == address:
        _leave(state, side, side.depth - 1)
    elif flow == RETURN or not previous.bare:
        depth = _unwound_depth(state, side, previous.bare, flow == RETURN)
        ends_handler = depth != 0 and depth == side.depth == side.handler.depth
        if flow == RETURN and side.depth - depth <= 1 and not ends_handler:
            side.wild_step = step_of(side)
        _leave(state, side, depth)


@inlined
def progress(state: Record, side: Record) -> int:
    """How far the next step lies in its frame. A run that goes round a loop waits at the loop's end."""
    rank = rank_in(state.ranks, next_facts(side).node)
    if side.mark != NO_MARK and rank.node <= rank_in(state.ranks, side.mark).node < rank.latch:
        return rank.latch
    return rank.node


@inlined
def move_mark(state: Record, side: Record) -> None:
    """The mark stays put in code that ranks before it, such as a `catch` block, so the loop around it is not lost."""
    if side.mark == NO_MARK or progress(state, side) > rank_in(state.ranks, side.mark).node:
        side.mark = next_facts(side).node
