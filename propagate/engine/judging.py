"""Comparing what the runs hold where either has written, and counting the errors."""

from propagate.engine.blocks import wrong_bits
from propagate.engine.causes import copy_link, new_link
from propagate.engine.cursor import stack_pointer
from propagate.engine.errors import count_error, hold, location_for, piece_at, release
from propagate.engine.naming import key_at
from propagate.engine.shadow import byte_mask, nonzero_bytes
from propagate.engine.sharing import own_bytes
from propagate.engine.state import (
    CONTROL,
    FAULTY,
    GOLDEN,
    MOVED,
    STORED,
    UNBOUND,
    VIRTUAL,
    link_at,
    location_at,
    pending_in,
    region_at,
    register_at,
    slot_at,
    span_in,
    word_at,
)
from tracer.compiled import Record, compiled, inlined, low_bytes
from tracer.trace.tables import REGISTER_WORDS
from tracer.words import WORD

NOT_JUDGING, AT_STEP, AT_MEETING, AT_END = range(4)


@inlined
def _is_variable(state: Record, word: int, bits: int) -> bool:
    slots = region_at(state, state.region).in_registers
    for n in range(slots.first, slots.end):
        slot = slot_at(state, n)
        if slot.word == word and slot.bits & bits and slot.kind == STORED:
            return True
    return False


@inlined
def judge_register(state: Record, word: int, wrong: int, written: int, link: int) -> None:
    """`wrong` are the bits of `written` that differ. If there are any, the link has the two values.

    An error in a variable's register is the variable's, and is counted when the locals are next bound.
    What only the schedule explains counts in variables alone.
    """
    register = register_at(state, word)
    was_held, register.wrong = register.held, register.wrong & ~written | wrong
    register.held = was_held & (register.wrong != 0)
    if wrong:
        register.link, register.held = link, not link_at(state, link).scheduled
        if not register.held:
            link_at(state, link).judged = True
        elif not _is_variable(state, word, wrong):
            count_error(state, register.location, link)
    if region_at(state, state.region).bound_words >> (word & 63) & 1:
        state.bound = UNBOUND
    if register.held and not was_held:
        hold(state, register.location, link_at(state, link).since)
    elif was_held and not register.held:
        release(state, register.location, False)


@inlined
def _judged_link(state: Record, provisional: int, where: int, size: int, golden: int, faulty: int) -> int:
    number = state.links.count
    state.links.count += 1
    link = link_at(state, number)
    copy_link(link_at(state, provisional), link)
    link.where, link.size, link.golden, link.faulty = where, size, golden, faulty
    return number


@compiled
def _judge_registers(state: Record) -> None:
    for word in range(REGISTER_WORDS):
        register = register_at(state, word)
        written = register.written[GOLDEN] | register.written[FAULTY]
        if written:
            golden = register.value ^ (register.difference if register.writer == FAULTY else 0)
            defined = written & ~(register.undefined[GOLDEN] | register.undefined[FAULTY])
            wrong = wrong_bits(state, golden, golden ^ register.difference) & defined
            stays = register.written[FAULTY] or (register.wrong and link_at(state, state.missed).scheduled)
            provisional = register.link if stays else state.missed
            link = _judged_link(state, provisional, word, 0, golden, golden ^ register.difference) if wrong else 0
            judge_register(state, word, wrong, written, link)
            for run in (GOLDEN, FAULTY):
                register.written[run] = register.undefined[run] = 0


@inlined
def _is_dead(state: Record, word: Record, address: int) -> bool:
    """Whether an address lies in the frame of a call that is over."""
    if state.judging == AT_STEP or not state.stack_start <= address < state.stack_end:
        return False
    if state.judging == AT_END:
        return True
    golden, faulty = state.golden, state.faulty
    lowest = min(stack_pointer(golden, golden.offset), stack_pointer(faulty, faulty.offset) - state.stack_shift)
    return address < lowest and word.red_zone_depth > state.faulty.depth


@inlined
def _assign(state: Record, word: Record, mask: int, link: int, owner: int) -> None:
    for byte in range(WORD):
        if mask >> byte & 1:
            if word.owners[byte] != owner:
                if owner:
                    hold(state, owner, link_at(state, link).since)
                if word.owners[byte]:
                    release(state, word.owners[byte], link != 0)  # a byte that is still wrong has not healed
            word.links[byte], word.owners[byte] = link, owner


@inlined
def _provisional_link(state: Record, word: Record, wrong: int) -> int:
    for byte in range(WORD):
        if (wrong & word.written[FAULTY]) >> byte & 1:
            return word.links[byte]
    for byte in range(WORD if link_at(state, state.missed).scheduled else 0):  # the schedule hides no fault
        if wrong >> byte & 1 and word.owners[byte]:
            return word.links[byte]
    return state.missed


@inlined
def _judge_piece(state: Record, word: Record, piece: int, first: int, end: int, key: int, span: int) -> None:
    """Bytes `first` to `end` of a word are one location, or none if the key is 0. `piece` are the wrong ones."""
    golden = word.values[GOLDEN] >> 8 * first & low_bytes(end - first)
    faulty = word.values[FAULTY] >> 8 * first & low_bytes(end - first)
    provisional = _provisional_link(state, word, piece)
    scheduled = link_at(state, provisional).scheduled
    if word.locks & piece and (scheduled or link_at(state, provisional).kind == CONTROL):
        _assign(state, word, piece, 0, 0)
        return
    link = _judged_link(state, provisional, word.key + first, end - first, golden, faulty)
    owner = word.owners[first]
    if not key or (scheduled and key < span_in(state.spans, span).start):
        owner = 0
    elif location_at(state, owner).key != key:
        owner = location_for(state, key, span)
    if owner:
        count_error(state, owner, link)
    _assign(state, word, piece, link, owner)


@inlined
def _location_from(state: Record, row: int, address: int, write_end: int) -> tuple[int, int, int]:
    """As `piece_at`, for any byte of a shadow word. The key is 0 in a frame or a moved block that is over."""
    word = word_at(state, row)
    if _is_dead(state, word, address & ~MOVED):
        return 0, write_end, 0
    named, limit = key_at(state, row, address)
    if MOVED <= named < VIRTUAL:
        return 0, write_end, 0
    shift = named - address
    key, end, span = piece_at(state, word, named, min(write_end, limit) + shift, min(word.key + WORD, limit) + shift)
    return key, end - shift, span


@compiled
def _judge_word(state: Record, row: int) -> None:
    word = word_at(state, row)
    written = (word.written[GOLDEN] | word.written[FAULTY]) & own_bytes(state, word)
    known = word.known[GOLDEN] & word.known[FAULTY]
    wrong = written & (nonzero_bytes(wrong_bits(state, word.values[GOLDEN], word.values[FAULTY])) | ~known)
    if written & ~wrong:
        _assign(state, word, written & ~wrong, 0, 0)
    first = 0
    while wrong >> first:
        end = first + 1
        if written >> first & 1:
            while (written & ~word.starts) >> end & 1:
                end += 1
            key, end, span = _location_from(state, row, word.key + first, word.key + end)
            end -= word.key
            while not written >> (end - 1) & 1:
                end -= 1
            piece = wrong & byte_mask(first, end)
            if piece:
                _judge_piece(state, word, piece, first, end, key, span)
        first = end
    word.written[GOLDEN] &= ~written
    word.written[FAULTY] &= ~written
    word.starts &= ~written


@inlined
def is_crowded(state: Record) -> bool:
    return (
        (state.links.count > state.links.limit) | (state.words.count > state.words.limit)
        | (state.pending.count > state.pending.limit) | (state.frames.count > state.frames.limit)
        | (state.locations.count > state.locations.limit) | (state.sets.count > state.sets.limit)
        | (state.edges.count > state.edges.limit) | (state.held.count > state.held.limit)
        | (state.blocks.count > state.blocks.limit) | (state.early_writes.count > state.early_writes.limit)
    )  # fmt: skip


@compiled
def judge_some(state: Record) -> None:
    """Judge the writes that wait, until none is left or a table needs room. `state.missed` explains golden's own."""
    if state.registers_pending and state.judging != AT_END:
        _judge_registers(state)
    state.registers_pending = False
    while state.pending.count > 1:
        if is_crowded(state):
            return
        state.pending.count -= 1
        _judge_word(state, pending_in(state.pending.rows, state.pending.count).word)
    state.judging = NOT_JUDGING


@inlined
def expect_missed(state: Record, cause: Record) -> None:
    state.missed = new_link(state, cause, 0, 0, 0)
