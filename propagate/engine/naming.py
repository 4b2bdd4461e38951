"""From an address on the stack or the heap to the key of the local or the block that lies there.

Frames are the golden run's: a store through a wrong frame pointer hits what really lies at its address.
"""

from propagate.engine.blocks import block_holding
from propagate.engine.cursor import register_value
from propagate.engine.rows import NEVER
from propagate.engine.state import (
    FAULTY,
    GOLDEN,
    MOVED,
    SITE_SIZE,
    block_at,
    frame_in,
    region_at,
    slot_at,
    thread_at,
    word_at,
)
from tracer.compiled import Record, compiled, inlined
from tracer.words import WORD

HALF = WORD // 2  # no frame ends within half a word


@inlined
def _depth_holding(thread: Record, address: int) -> int:
    """The innermost call that was made above the address."""
    low, high = 0, thread.golden.depth
    middle = high
    while low < high:
        if frame_in(thread.frames.rows, middle).stack_pointer[GOLDEN] > address:
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) >> 1
    return low


@inlined
def _search_frame(state: Record, thread: Record, depth: int, address: int) -> tuple[int, int]:
    """The key, or 0, and the address up to which that answer holds."""
    golden, callee = thread.golden, frame_in(thread.frames.rows, depth + 1)
    region = region_at(state, thread.region if depth == golden.depth else callee.region)
    limit = NEVER
    for n in range(region.in_frame.first, region.in_frame.end):
        slot = slot_at(state, n)
        if depth == golden.depth:
            base = register_value(golden, slot.word, thread.region_offset)
        else:
            base = callee.stack_pointer[GOLDEN] + state.pushed if slot.word == golden.stack_word else callee.base
        start = base + slot.displacement
        if start <= address < start + slot.size:
            return slot.key + address - start, start + slot.size
        if address < start:
            limit = min(limit, start)
    return 0, limit


@inlined
def _local_key(state: Record, thread: Record, row: int, address: int) -> tuple[int, int]:
    """Parameters on the stack lie in the caller's frame, so the callee is asked first."""
    holding, limit = _depth_holding(thread, address), NEVER
    for depth in range(min(holding + 1, thread.golden.depth), holding - 1, -1):
        key, end = _search_frame(state, thread, depth, address)
        if key:
            _enlist(state, thread, depth, row, address, end)
            return key, end
        limit = min(limit, end)
    return address, limit


@inlined
def _enlist(state: Record, thread: Record, depth: int, row: int, start: int, end: int) -> None:
    """Note that the halves of a word in which these addresses lie go with a frame."""
    word, frame = word_at(state, row), frame_in(thread.frames.rows, depth)
    for half in range(start // HALF & 1, 1 + (end > (start & -WORD) + HALF)):
        if not word.listed >> half & 1:
            word.listed |= 1 << half
            word.next_listed[half], frame.listed = frame.listed, 2 * row + half
            thread.listed_depth = max(thread.listed_depth, depth)


@compiled
def _key_in_thread(state: Record, thread: Record, row: int, address: int) -> tuple[int, int]:
    """The key is 0 for what is neither on the thread's stack nor a thread-local. Those go with its first call."""
    if thread.stack_start <= address < thread.stack_end:
        return _local_key(state, thread, row, address)
    for n in range(state.thread_locals.first, state.thread_locals.end if thread.thread_pointer else 0):
        slot = slot_at(state, n)
        start = thread.thread_pointer + slot.displacement
        if start <= address < start + slot.size:
            _enlist(state, thread, min(thread.golden.depth, 1), row, address, start + slot.size)
            return slot.key + address - start, start + slot.size
    return 0, 0


@inlined
def _heap_key(state: Record, word: Record, shadow: int) -> tuple[int, int]:
    """A block that only one run has is not named for what the other run writes at its address."""
    address, is_moved = shadow & ~MOVED, shadow & MOVED != 0
    for run in (GOLDEN, FAULTY):
        block = block_at(state, block_holding(state, run, address, 0))
        applies = block.shift != 0 if is_moved else not block.shift and word.written[run] >> address % WORD & 1 != 0
        if applies and block.site and address - block.start < SITE_SIZE:
            block.wrong_start, block.wrong_end = min(block.wrong_start, address), max(block.wrong_end, address + 1)
            return block.site + address - block.start, shadow + block.end - address
        if is_moved:
            break
    return shadow, NEVER


@compiled
def key_at(state: Record, row: int, address: int) -> tuple[int, int]:
    """The key of a byte of a shadow word, and where its variable or gap ends. Anything else is its own key."""
    plain = address & ~MOVED
    for n in range(1 + state.parked_count):
        key, end = _key_in_thread(state, thread_at(state, n), row, plain)
        if key:
            return key, end | address & MOVED
    return _heap_key(state, word_at(state, row), address)
