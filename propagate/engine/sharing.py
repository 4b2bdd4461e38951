"""Memory that threads share.

Each golden thread keeps pace with its faulty twin, so golden writes come out of their order. Of those that have come,
the golden run's memory holds the one with the latest step. It is the real memory wherever the threads have caught up.
"""

from propagate.engine.blocks import shadow_address
from propagate.engine.cursor import cells_at, next_facts, next_instruction, stack_pointer, step_of
from propagate.engine.rows import find, insert
from propagate.engine.state import GOLDEN, MOVED, cell_in, early_write_in, lane_in, region_at
from tracer.compiled import Record, compiled, inlined, shift_right
from tracer.trace.tables import MEMORY
from tracer.words import WORD

EVERY_BYTE = 0xFF


@compiled
def overtaken(state: Record, start: int, mask: int, value: int) -> tuple[int, int]:
    """Note the next golden step's write to a word. Gives the bytes that later steps have written, and their values."""
    row, step, later = find(state.early_writes, start), step_of(state.golden), 0
    if not row and step < state.horizon:
        return 0, 0
    write = early_write_in(state.early_writes.rows, row if row else insert(state.early_writes, start))
    for byte in range(WORD):
        if mask >> byte & 1 and write.steps[byte] > step:
            later |= 1 << byte
        elif mask >> byte & 1:
            write.steps[byte] = step
            write.value ^= (write.value ^ value) & 0xFF << 8 * byte
    return later, write.value


@compiled
def is_contested(state: Record, address: int, size: int, value: int) -> bool:
    """Whether the shadow must hear of a write that both runs make alike."""
    address = shadow_address(state, GOLDEN, address)
    first = address & (WORD - 1)
    start, mask = address - first, (1 << size) - 1 << first
    found = overtaken(state, start, mask & EVERY_BYTE, value << 8 * first)[0] | find(state.words, start)
    if mask >> WORD:
        rest = shift_right(value, 8 * (WORD - first))
        found |= overtaken(state, start + WORD, mask >> WORD, rest)[0] | find(state.words, start + WORD)
    return found != 0


@compiled
def has_contested_store(state: Record) -> bool:
    golden, found = state.golden, False
    instruction, cells = next_instruction(golden), cells_at(golden, golden.offset)
    for n in range(instruction.lanes):
        lane = lane_in(golden.lanes, instruction.first_lane + n)
        if lane.writes and lane.place == MEMORY:
            found |= is_contested(state, cell_in(cells, n).where, lane.size, cell_in(cells, n).after)
    return found


@inlined
def own_bytes(state: Record, word: Record) -> int:
    """Those that this thread wrote last. Another's wait for that thread's runs to meet."""
    if not state.threaded:
        return EVERY_BYTE
    mask = 0
    for byte in range(WORD):
        mask |= (word.writers[byte] == state.thread & 0xFF) << byte
    return mask


@compiled
def take_bytes(state: Record, word: Record, mask: int) -> None:
    for byte in range(WORD):
        if mask >> byte & 1:
            word.writers[byte] = state.thread & 0xFF


@inlined
def is_in_lock(state: Record, side: Record, start: int) -> bool:
    """Whether a write to this word is a lock's function at work on the lock."""
    top = side.lock_top - state.stack_shift * side.run
    return side.lock_depth != 0 and not state.stack_start <= start & ~MOVED < top


@compiled
def watch_lock(state: Record, side: Record) -> None:
    if state.threaded and not side.lock_depth and region_at(state, next_facts(side).region).locks:
        side.lock_depth, side.lock_top = side.depth, stack_pointer(side, side.offset)
