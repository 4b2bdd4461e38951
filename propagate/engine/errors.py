"""The signature as it grows: locations, their errors, when they heal, and the edges that reach them."""

from propagate.engine.rows import NEVER, find, insert
from propagate.engine.sources import only
from propagate.engine.state import DIRECT, PROBED, UNSEEN, edges_in, link_at, location_at, span_in
from tracer.compiled import Record, compiled, inlined, load_byte
from tracer.process import PAGE

# Past this many locations, a new one is a whole variable or page. Past twice as many, it is all other memory.
FINE_LOCATIONS = 1 << 14
OTHER_MEMORY = ~0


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
def _part_start(state: Record, span: Record, address: int) -> int:
    return address - load_byte(state.layouts + span.layout + (address - span.start) % span.period)


@compiled
def piece_at(state: Record, address: int, write_end: int, word_end: int) -> tuple[int, int, int]:
    """The key of the location at an address, where it ends within its word, and the span at or after it."""
    number = _span_from(state, address)
    span = span_in(state.spans, number)
    if address < span.start:
        return address, min(write_end, span.start), number
    if span.period == 0:
        return address, min(write_end, span.end), number
    key, end = _part_start(state, span, address), address + 1
    while end < min(word_end, span.end) and _part_start(state, span, end) == key:
        end += 1
    return key, end, number


@compiled
def location_for(state: Record, key: int, span_number: int) -> int:
    location = find(state.locations, key)
    if location:
        return location
    span = span_in(state.spans, span_number)
    probed = key >= span.start and span.probed
    if state.locations.count >= FINE_LOCATIONS:
        key = ~(2 * span.start + 1 if key >= span.start else 2 * (key & -PAGE))
        if state.locations.count >= 2 * FINE_LOCATIONS and not find(state.locations, key):
            key, probed = OTHER_MEMORY, False
    location = find(state.locations, key)
    if not location:
        location = insert(state.locations, key)
        location_at(state, location).probed = probed
    return location


@inlined
def hold(state: Record, number: int, since: int) -> None:
    """One more byte or word of a location is wrong."""
    location = location_at(state, number)
    if location.wrong == 0:
        location.wrong_since = max(since, location.healed_step)
    location.wrong += 1


@inlined
def release(state: Record, number: int) -> None:
    location = location_at(state, number)
    location.wrong -= 1
    if location.wrong == 0:
        location.wrong_steps += state.now - location.wrong_since
        location.healed_step = state.now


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
def count_error(state: Record, number: int, link_number: int) -> None:
    """A link's value has left a location wrong. From here on, what is computed from it comes from that location."""
    location, link = location_at(state, number), link_at(state, link_number)
    if location.errors == 0 or link.since < location.first_step:
        location.first_step, location.first_instruction = link.since, link.instruction
        link.landmark = location.probed
        _sample(location.first, link)
    _sample(location.last, link)
    location.errors += location.judgement != state.judgement
    location.judgement = state.judgement
    if link.direct:
        _count_edges(state, link.direct, number, DIRECT, link.since)
    if link.origin and location.probed:
        _count_edges(state, link.origin, number, PROBED, link.since)
    link.judged, link.direct = True, only(number)
    struck = not link.parent and link.kind != UNSEEN
    location.root |= struck
    if location.probed or struck:
        link.origin = link.direct
