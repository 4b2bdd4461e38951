"""Following a run's calls of `malloc` and its kin.

An argument is taken from the first step that touches it, since a trace holds no memory but what steps touch.
"""

from propagate.allocators import ALLOCATES, ALLOCATES_ALIGNED, ALLOCATES_ARRAY, FREES, REALLOCATES
from propagate.engine.blocks import add_block, block_holding
from propagate.engine.cursor import cells_at, next_facts, next_instruction, register_value, stack_pointer, step_of
from propagate.engine.errors import disown
from propagate.engine.judging import judge_register
from propagate.engine.rows import find
from propagate.engine.state import (
    FAULTY,
    MOVED,
    WRAPPER,
    block_at,
    cell_in,
    frame_in,
    region_at,
    register_at,
    word_at,
)
from tracer.compiled import Record, compiled, inlined, low_bytes
from tracer.words import WORD

_FIRST, _SECOND = range(2)
_MOST_WRAPPERS = 16


@inlined
def _site(state: Record, side: Record) -> int:
    for depth in range(side.depth, max(side.depth - _MOST_WRAPPERS, 0), -1):
        site = region_at(state, frame_in(state.frames.rows, depth).region).site
        if site != WRAPPER:
            return site
    return 0


@inlined
def _enter(state: Record, side: Record, kind: int) -> None:
    call = side.allocation
    call.kind, call.depth, call.site, call.block = kind, side.depth, _site(state, side), 0
    # The runs may have parted since the call, if only one of them had the function still to link.
    call.shared_step = frame_in(state.frames.rows, side.depth).shared_step if state.apart else step_of(state.golden)
    call.unseen = 1 << _FIRST | (kind not in (ALLOCATES, FREES)) << _SECOND
    for n in (_FIRST, _SECOND):
        on_stack = stack_pointer(side, side.offset) + state.pushed + n * state.pointer_size
        call.places[n] = state.call_words[n] if state.call_words[n] else on_stack


@compiled
def _free(state: Record, run: int, address: int) -> None:
    """What was wrong in a block is over with it."""
    block = block_at(state, block_holding(state, run, address, 0))
    block.live, state.now = False, step_of(state.faulty)
    for start in range(block.wrong_start & -WORD, block.wrong_end, WORD):
        disown(state, word_at(state, find(state.words, start | MOVED * (block.shift != 0))), 0, WORD)


@inlined
def _last_run(state: Record, side: Record) -> int:
    """Until the faulty run's chunks start, the golden run stands for both."""
    return side.run if state.caught_up else FAULTY


@compiled
def watch_allocator(state: Record, side: Record) -> None:
    """The next step may enter an allocator, or touch an argument of the one that is running."""
    call, instruction = side.allocation, next_instruction(side)
    region = region_at(state, next_facts(side).region)
    if region.allocator and not (call.depth or instruction.bare) and side.depth:
        _enter(state, side, region.allocator)
    for lane in range(instruction.lanes):
        cell = cell_in(cells_at(side, side.offset), lane)
        for n in (_FIRST, _SECOND):
            if call.unseen >> n & 1 and cell.where == call.places[n]:
                call.unseen ^= 1 << n
                call.arguments[n] = cell.before & low_bytes(state.pointer_size)
                if call.kind == FREES:
                    for run in range(side.run, _last_run(state, side) + 1):
                        _free(state, run, call.arguments[_FIRST])


@inlined
def _size(call: Record) -> int:
    if call.kind == ALLOCATES_ARRAY:
        return call.arguments[_FIRST] * call.arguments[_SECOND]
    return call.arguments[_SECOND if call.kind in (REALLOCATES, ALLOCATES_ALIGNED) else _FIRST]


@inlined
def _pair(state: Record) -> None:
    """Calls that the runs entered side by side make one allocation, wherever each run's block lies."""
    one, other = state.golden.allocation, state.faulty.allocation
    if not (one.block and other.block and one.shared_step and one.shared_step == other.shared_step):
        return
    golden, faulty = block_at(state, one.block), block_at(state, other.block)
    golden.shift = faulty.shift = faulty.start - golden.start
    if golden.shift:
        link = register_at(state, state.result_word).link
        state.moved = state.moved if state.moved else link if link else state.branch
        state.now = step_of(state.faulty)
        judge_register(state, state.result_word, 0, -1, 0)


@compiled
def leave_allocator(state: Record, side: Record) -> None:
    call, start = side.allocation, register_value(side, state.result_word, side.offset)
    if start and call.kind != FREES and not call.unseen:
        for run in range(side.run, _last_run(state, side) + 1):
            if call.kind == REALLOCATES:
                _free(state, run, call.arguments[_FIRST])
            call.block = add_block(state, run, start, max(_size(call), 1), call.site)
        _pair(state)
    call.depth = call.unseen = 0


@inlined
def inherit_allocation(state: Record) -> None:
    """The faulty run's chunks may start inside an allocator."""
    source, call = state.golden.allocation, state.faulty.allocation
    call.kind, call.depth, call.site, call.unseen = source.kind, source.depth, source.site, source.unseen
    call.shared_step = source.shared_step * (source.depth != 0)
    for n in (_FIRST, _SECOND):
        call.places[n], call.arguments[n] = source.places[n], source.arguments[n]
