"""The signature as it grows: locations, their errors, when they heal, and the edges that reach them."""

import numpy as np

from propagate.engine.rows import NEVER, find, insert
from propagate.engine.sources import only
from propagate.engine.state import (
    DIRECT,
    DISTANCE_BITS,
    FLOATING,
    PROBED,
    SIGNED,
    UNSEEN,
    edges_in,
    link_at,
    location_at,
    passage_in,
    span_in,
)
from tracer.compiled import Record, compiled, inlined, load_byte, widened
from tracer.process import PAGE
from tracer.trace.columns import sign_extend
from tracer.words import WORD

# Past this many locations, a new one is a whole variable or page. Past twice as many, it is all other memory.
FINE_LOCATIONS = 1 << 14
OTHER_MEMORY = ~0
_TOP_BIT = -1 << 63


@inlined
def _span_from(state: Record, address: int) -> int:
    """The first variable that ends after the address. The last span is an empty one beyond all memory."""
    low, high = 0, state.span_count - 1
    while low < high:
        middle = (low + high) >> 1
        if span_in(state.spans, middle).end > address:
            high = middle
        else:
            low = middle + 1
    return low


@inlined
def _layout_at(state: Record, span: Record, address: int) -> int:
    return load_byte(state.layouts + span.layout + (address - span.origin) % span.period)


@inlined
def _distance(layout: int) -> int:
    return layout & (1 << DISTANCE_BITS) - 1


@compiled
def piece_at(state: Record, word: Record, address: int, write_end: int, word_end: int) -> tuple[int, int, int]:
    """The key of the location at an address, where it ends within its word, and the span at or after it."""
    if not span_in(state.spans, word.span).start <= address < span_in(state.spans, word.span).end:
        word.span = _span_from(state, address)
    number, span = widened(word.span), span_in(state.spans, word.span)
    if address < span.start:
        return address, min(write_end, span.start), number
    if span.period == 0:
        return address, min(write_end, span.end), number
    place, end = (address - span.origin) % span.period, address + 1
    layout = state.layouts + span.layout + place - address
    key, last = address - _distance(load_byte(layout + address)), min(word_end, span.end, address - place + span.period)
    while end < last and _distance(load_byte(layout + end)):
        end += 1
    return key, end, number


@compiled
def location_for(state: Record, key: int, span_number: int) -> int:
    location = find(state.locations, key)
    if location:
        return location
    span = span_in(state.spans, span_number)
    named = key >= span.start
    probed = named and span.probed
    number = _layout_at(state, span, key) >> DISTANCE_BITS if named and span.period else SIGNED
    if state.locations.count >= FINE_LOCATIONS:
        key = ~(2 * span.origin + 1) if probed else OTHER_MEMORY if named else ~(2 * (key & -PAGE))
        if state.locations.count >= 2 * FINE_LOCATIONS and not find(state.locations, key):
            key, probed = OTHER_MEMORY, False
    location = find(state.locations, key)
    if not location:
        location = insert(state.locations, key)
        row = location_at(state, location)
        row.probed, row.named, row.number = probed, named and key != OTHER_MEMORY, number
    return location


@inlined
def hold(state: Record, number: int, since: int) -> None:
    """One more byte or word of a location is wrong."""
    location = location_at(state, number)
    if location.wrong == 0:
        location.wrong_since = max(since, location.healed_step)
    location.wrong += 1


@inlined
def release(state: Record, number: int, is_gone: bool) -> None:
    location = location_at(state, number)
    location.wrong -= 1
    if location.wrong == 0:
        location.wrong_steps += state.now - location.wrong_since
        location.healed_step, location.gone = state.now, is_gone


@compiled
def disown(state: Record, word: Record, first: int, end: int) -> None:
    """These bytes are no longer part of a variable. They keep their links, in case something still reads them."""
    for byte in range(first, end):
        if word.owners[byte]:
            release(state, word.owners[byte], True)
            word.owners[byte] = 0


@inlined
def _count_edges(state: Record, sources: int, target: int, level: int, step: int) -> None:
    key = sources << 32 | target << 1 | level
    recent = location_at(state, target).last_edges
    row = recent[level] if edges_in(state.edges.rows, recent[level]).key == key else find(state.edges, key)
    if not row:
        if state.edges.count == state.edges.capacity:
            state.edges_cut = True
            return
        row = insert(state.edges, key)
        edges = edges_in(state.edges.rows, row)
        edges.sources, edges.target, edges.level, edges.first_step = sources, target, level, NEVER
    edges, recent[level] = edges_in(state.edges.rows, row), row
    edges.count += 1
    edges.first_step = min(edges.first_step, step)


@inlined
def _sample(sample: Record, link: Record) -> None:
    sample.golden, sample.faulty, sample.size = link.golden, link.faulty, link.size


@inlined
def _float(value: int, size: int) -> float:
    if size == WORD:
        return np.int64(value).view(np.float64)
    return np.float64(np.int32(value).view(np.float32))


@inlined
def _how_far(link: Record, number: int) -> float:
    """By how much a value is off. What is not a number is off by infinity."""
    if number == FLOATING and link.size in (WORD // 2, WORD):
        distance = abs(_float(link.faulty, link.size) - _float(link.golden, link.size))
        return np.inf if np.isnan(distance) else distance
    golden, faulty = link.golden ^ _TOP_BIT, link.faulty ^ _TOP_BIT
    if number == SIGNED:
        golden, faulty = sign_extend(link.golden, link.size), sign_extend(link.faulty, link.size)
    return np.float64(np.uint64(max(golden, faulty) - min(golden, faulty)))


@inlined
def _keep_greatest(location: Record, link: Record) -> None:
    distance = _how_far(link, location.number)
    if location.greatest.size != link.size or distance > location.distance:
        location.distance = distance
        _sample(location.greatest, link)


@inlined
def count_error(state: Record, number: int, link_number: int) -> None:
    """A link's value has left a location wrong. From here on, what is computed from it comes from that location."""
    location, link = location_at(state, number), link_at(state, link_number)
    if location.errors == 0 or link.since < location.first_step:
        location.first_step, location.first_instruction = link.since, link.instruction
        link.landmark = location.probed
        _sample(location.first, link)
    _sample(location.last, link)
    if link.size and link.size == location.first.size:
        _keep_greatest(location, link)
    location.errors += location.judgement != state.judgement
    location.judgement = state.judgement
    if link.direct:
        _count_edges(state, link.direct, number, DIRECT, link.since)
    if link.origin and location.probed:
        _count_edges(state, link.origin, number, PROBED, link.since)
    struck = not (link.parent or link.direct) and link.kind != UNSEEN
    link.judged, link.direct, link.location = True, only(number), number
    if struck:
        location.root = passage_in(state.passages, link.maker).entered = True
    if location.probed or struck:
        link.origin = link.direct
