"""Keeping the links in bounded memory.

When their table fills, the links that no wrong value rests on are dropped. If too many remain, so are the middles of
the chains: what stays is near the fault, near a value that is still wrong, or a variable's first error.
"""

import numpy as np

from propagate.engine.causes import copy_link
from propagate.engine.state import STATE, link_at, register_at, thread_at, word_at
from tracer.compiled import Array, Record, compiled, entry, inlined, record_at
from tracer.trace.tables import REGISTER_WORDS
from tracer.words import WORD

_FAR = 1 << 10
_UNUSED = _FAR + 1
_state_at = record_at(STATE)


@inlined
def _visit(link: int, numbers: Array, marking: bool) -> int:
    if marking:
        numbers[link] = 0
        return link
    return numbers[link]


@compiled
def _visit_thread(thread: Record, numbers: Array, marking: bool) -> None:
    for word in range(REGISTER_WORDS):
        register_at(thread, word).link = _visit(register_at(thread, word).link, numbers, marking)
    for cause in (thread.cause, thread.control):
        cause.parent = _visit(cause.parent, numbers, marking)
    thread.branch, thread.missed = _visit(thread.branch, numbers, marking), _visit(thread.missed, numbers, marking)
    thread.last = _visit(thread.last, numbers, marking)


@compiled
def _visit_held(state: Record, numbers: Array, marking: bool) -> None:
    """Mark, or renumber, every link that the comparison holds."""
    for row in range(1, state.words.count):
        links = word_at(state, row).links
        for byte in range(WORD):
            links[byte] = _visit(links[byte], numbers, marking)
    for n in range(1 + state.parked_count):
        _visit_thread(thread_at(state, n), numbers, marking)
    for cause in (state.plant, state.delay):
        cause.parent = _visit(cause.parent, numbers, marking)
    state.moved, state.schedule = _visit(state.moved, numbers, marking), _visit(state.schedule, numbers, marking)
    state.emitted = _visit(state.emitted, numbers, marking)


@compiled
def _rate(state: Record, ratings: Array, totals: Array) -> None:
    """Turn the marks into each link's distance from the nearer end of a chain. A parent comes before its children."""
    for number in range(state.links.count - 1, 0, -1):
        link, distance = link_at(state, number), ratings[number]
        if distance != _UNUSED:
            ratings[link.parent] = min(ratings[link.parent], distance + 1, _FAR)
            ratings[number] = min(distance, 1 if link.landmark else link.depth)
            totals[ratings[number]] += 1


@entry
def _compact(address: int, numbers: Array, totals: Array) -> None:
    state = _state_at(address)
    _visit_held(state, numbers, True)
    _rate(state, numbers, totals)
    reach, kept = 1, totals[0] + totals[1]
    while reach < _FAR and kept + totals[reach + 1] <= state.links.capacity // 4:
        reach += 1
        kept += totals[reach]
    numbers[0], count = 0, 1
    for number in range(1, state.links.count):
        link = link_at(state, number)
        if numbers[number] <= reach:
            link.parent = numbers[link.parent]
            copy_link(link, link_at(state, count))
            numbers[number] = count
            count += 1
        else:
            numbers[number] = numbers[link.parent]
    state.links.count = count
    _visit_held(state, numbers, False)


def compact(state: Array, link_count: int) -> None:
    _compact(state.ctypes.data, np.full(link_count, _UNUSED, np.int32), np.zeros(_FAR + 1, np.int64))
