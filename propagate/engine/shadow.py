"""Where the two runs' registers and memory differ.

A write that has no twin in the other run is noted, and waits until `judging` compares what the runs then hold.
"""

from propagate.engine.blocks import shadow_address
from propagate.engine.cursor import stack_pointer, step_of
from propagate.engine.rows import find, insert
from propagate.engine.sharing import is_in_lock, overtaken, own_bytes, take_bytes
from propagate.engine.state import (
    FAULTY,
    GOLDEN,
    MOVED,
    link_at,
    location_at,
    pending_in,
    register_at,
    word_at,
)
from tracer.compiled import Record, compiled, inlined, shift_right
from tracer.words import WORD, signed

_NO_DEPTH = 0xFFFF
_LOW_BITS, _GATHER, _BYTE_BITS = 0x0101010101010101, 0x0102040810204080, signed(0x8040201008040201)


@inlined
def nonzero_bytes(value: int) -> int:
    """A mask with a bit for each byte that is not zero."""
    value |= value >> 4
    value |= value >> 2
    return shift_right(((value | value >> 1) & _LOW_BITS) * _GATHER, 56)


@inlined
def _bits_of(mask: int) -> int:
    """All the bits of the bytes that a mask names."""
    spread = mask * _LOW_BITS & _BYTE_BITS
    spread |= spread >> 4 & 0x0F0F0F0F0F0F0F0F
    spread |= spread >> 2 & 0x0303030303030303
    return ((spread | spread >> 1) & _LOW_BITS) * 0xFF


@inlined
def byte_mask(first: int, end: int) -> int:
    return (1 << end) - (1 << first)


@inlined
def _follow_on(state: Record, link: int, earlier: int) -> None:
    """Several writes to one place while the runs are apart are one error, which dates from the first."""
    if earlier:
        link_at(state, link).since = link_at(state, earlier).since


@inlined
def put_register(
    state: Record, run: int, word: int, before: int, after: int, writes: int, undefined: int, link: int
) -> None:
    register = register_at(state, word)
    if run == FAULTY and writes:
        _follow_on(state, link, register.link if register.written[FAULTY] else 0)
        register.link = link
    register.difference ^= before ^ after
    register.value, register.writer = after, run
    register.written[run] |= writes
    register.undefined[run] = register.undefined[run] & ~writes | undefined
    state.registers_pending = True


@inlined
def _replace(old: int, new: int, mask: int) -> int:
    return old ^ (old ^ new) & _bits_of(mask)


@inlined
def _await_judgement(state: Record, row: int) -> None:
    word = word_at(state, row)
    if not (word.written[GOLDEN] | word.written[FAULTY]) & own_bytes(state, word):
        pending_in(state.pending.rows, state.pending.count).word = row
        state.pending.count += 1
        word.red_zone_depth = _NO_DEPTH


@compiled
def judge_again(state: Record, row: int, first: int, end: int) -> None:
    """The wrong bytes in this part of a word are about to get a variable's name."""
    word = word_at(state, row)
    for byte in range(first, end):
        if word.links[byte] and word.owners[byte] and not location_at(state, word.owners[byte]).named:
            _await_judgement(state, row)
            take_bytes(state, word, byte_mask(first, end))
            word.written[FAULTY] |= byte_mask(first, end) & word.known[GOLDEN] & word.known[FAULTY]


@compiled
def _share_bytes(state: Record, side: Record, word: Record, mask: int) -> None:
    """Until a golden write is judged, other threads that miss it blame the parting."""
    take_bytes(state, word, mask)
    word.locks = word.locks & ~mask | mask * is_in_lock(state, side, word.key)
    for byte in range(WORD if side.run == GOLDEN and state.apart else 0):
        if mask >> byte & 1 and not word.links[byte]:
            word.links[byte] = state.missed


@compiled
def _put_bytes(
    state: Record, side: Record, start: int, mask: int, before: int, after: int, seen: bool, link: int
) -> None:
    row = find(state.words, start)
    if not row:
        row = insert(state.words, start)
    word, run, other = word_at(state, row), side.run, 1 - side.run
    _await_judgement(state, row)
    foreseen = mask  # the bytes for which `before` should be what the shadow has
    if state.threaded:
        foreseen &= own_bytes(state, word) * (run == FAULTY or step_of(side) < state.horizon)
        _share_bytes(state, side, word, mask)
        if run == GOLDEN:
            later, latest = overtaken(state, start, mask, after)
            before, after = _replace(before, latest, later), _replace(after, latest, later)
    if seen:  # bytes that no one has written, or that a new mapping has replaced, are the same in both runs
        replaced = foreseen & word.known[run] & nonzero_bytes(word.values[run] ^ before)
        same = mask & ~word.written[other] & (replaced | ~(word.known[GOLDEN] | word.known[FAULTY]))
        word.values[other] = _replace(word.values[other], before, same)
        word.known[other] |= same
    if run == FAULTY:
        for byte in range(WORD):
            if mask >> byte & 1:
                _follow_on(state, link, word.links[byte] if word.written[FAULTY] >> byte & 1 else 0)
                word.links[byte] = link
    word.values[run] = _replace(word.values[run], after, mask)
    word.known[run] |= mask
    word.written[run] |= mask
    word.starts = word.starts & ~mask | mask & -mask
    own = (start & ~MOVED) + state.stack_shift * run
    if state.apart and start & ~MOVED >= state.stack_start and own + WORD <= stack_pointer(side, side.offset + 1):
        word.red_zone_depth = min(word.red_zone_depth, side.depth)


@inlined
def put_memory(
    state: Record, side: Record, address: int, size: int, before: int, after: int, seen: bool, link: int
) -> None:
    """One run writes at most a word. `seen` says that `before` is known, which it is not for the kernel's writes."""
    address = shadow_address(state, side.run, address)
    first = address & (WORD - 1)
    mask = byte_mask(first, first + size)
    _put_bytes(state, side, address - first, mask & 0xFF, before << 8 * first, after << 8 * first, seen, link)
    if mask >> WORD:
        rest = 8 * (WORD - first)
        start = address - first + WORD
        _put_bytes(state, side, start, mask >> WORD, shift_right(before, rest), shift_right(after, rest), seen, link)
