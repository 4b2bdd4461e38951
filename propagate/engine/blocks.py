"""The blocks of each run's heap, and what follows when one allocation lies at different addresses in the two runs.

A block's key is its order of size and the granule of that size in which it starts, which no two live blocks share.
A freed block keeps its row until another takes it, so that a dangling pointer still compares as it did.
"""

from propagate.engine.rows import find, insert
from propagate.engine.state import FAULTY, GOLDEN, MOVED, block_at
from tracer.compiled import Record, compiled, inlined, leading_zeros, low_bytes
from tracer.words import WORD

_GRANULES = 3  # a block is shorter than two, so it reaches into at most this many


@inlined
def _key(run: int, order: int, granule: int) -> int:
    return granule << 7 | order << 1 | run


@compiled
def add_block(state: Record, run: int, start: int, size: int, site: int) -> int:
    order = 63 - leading_zeros(size | 1)
    key = _key(run, order, start >> order)
    row = find(state.blocks, key)
    if not row:
        row = insert(state.blocks, key)
    block = block_at(state, row)
    block.start, block.end, block.site, block.shift, block.live = start, start + size, site, 0, True
    block.wrong_start, block.wrong_end = block.end, start
    state.orders |= 1 << order
    state.heap_start, state.heap_end = min(state.heap_start, start), max(state.heap_end, block.end)
    return row


@compiled
def block_holding(state: Record, run: int, address: int, shift: int) -> int:
    """The live block at an address. Given a shift, any that was moved by it, and to which the address may point."""
    orders = state.orders if state.heap_start <= address <= state.heap_end else 0
    while orders:
        order = 63 - leading_zeros(orders)
        orders ^= 1 << order
        for back in range(_GRANULES):
            row = find(state.blocks, _key(run, order, (address >> order) - back))
            block = block_at(state, row)
            if block.start <= address <= block.end and (
                block.shift == shift if shift else block.live and address < block.end
            ):
                return row
    return 0


@inlined
def shadow_address(state: Record, run: int, address: int) -> int:
    """Where the shadow keeps a run's byte. The two copies of a moved block share a place that is no one else's."""
    shift = block_at(state, block_holding(state, run, address, 0)).shift if state.moved else 0
    return MOVED | address - shift * (run == FAULTY) if shift else address


@compiled
def twin_pointers(state: Record, golden: int, faulty: int) -> int:
    """The bits of a word that are pointers to the same offset of the same allocation."""
    bits, mask = 0, low_bytes(state.pointer_size)
    for first in range(0, 8 * WORD, 8 * state.pointer_size):
        one, other = golden >> first & mask, faulty >> first & mask
        if one != other and block_holding(state, GOLDEN, one, other - one):
            bits |= mask << first
    return bits


@inlined
def wrong_bits(state: Record, golden: int, faulty: int) -> int:
    return (golden ^ faulty) & ~(twin_pointers(state, golden, faulty) if state.moved else 0)
