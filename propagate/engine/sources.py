"""Sets of the locations that a wrong value came from, each with the kind of path that it took.

A set is one number: 0 is empty, a negative one is its only member, and any other is a row that is stored once.
A set that would pass SET_SIZE keeps the locations that went wrong first, and is marked as cut.
"""

from propagate.engine.rows import find, insert, mix
from propagate.engine.state import DATA, REMEMBERED_MERGES, SET_SIZE, merged_in, sources_in
from tracer.compiled import Record, compiled, inlined

KIND_BITS = 2  # a member is a location, then a kind
KIND_MASK = (1 << KIND_BITS) - 1


@inlined
def only(location: int) -> int:
    return -(location << KIND_BITS | DATA)


@compiled
def _add_member(draft: Record, member: int) -> None:
    position = 0
    while position < draft.size and draft.members[position] < member:
        position += 1
    if position < draft.size and draft.members[position] == member:
        return
    if draft.size == SET_SIZE:
        draft.cut = True
    else:
        draft.size += 1
    for later in range(draft.size - 1, position, -1):
        draft.members[later] = draft.members[later - 1]
    if position < draft.size:
        draft.members[position] = member


@compiled
def _add_set(state: Record, draft: Record, sources: int, kind: int) -> None:
    stored = sources_in(state.sets.rows, max(sources, 0))
    for n in range(stored.size if sources > 0 else sources < 0):
        member = stored.members[n] if sources > 0 else -sources
        _add_member(draft, member & ~KIND_MASK | max(member & KIND_MASK, kind))
    if sources > 0:
        draft.cut |= stored.cut


@compiled
def _unite(state: Record, sources: int, more: int, kind: int) -> int:
    draft = sources_in(state.sets.rows, 0)
    draft.size = draft.cut = 0
    _add_set(state, draft, sources, DATA)
    _add_set(state, draft, more, kind)
    if draft.size == 1:
        return -draft.members[0]
    key = mix(1, draft.cut)
    for n in range(draft.size):
        key = mix(key, draft.members[n])
    row = find(state.sets, key)
    if row:
        return row
    if state.sets.count == state.sets.capacity:
        state.edges_cut = True
        return sources if sources else more
    row = insert(state.sets, key)
    _copy(draft, sources_in(state.sets.rows, row))
    return row


@inlined
def _copy(draft: Record, stored: Record) -> None:
    stored.size, stored.cut = draft.size, draft.cut
    for n in range(draft.size):
        stored.members[n] = draft.members[n]


@inlined
def merge(state: Record, sources: int, more: int, kind: int) -> int:
    """`sources` with the members of `more`, which come by a path of this kind."""
    if more == 0 or (kind == DATA and more == sources):
        return sources
    if kind == DATA and sources == 0:
        return more
    key = sources << 32 | (more << KIND_BITS | kind) & 0xFFFFFFFF
    merged = merged_in(state.merges, mix(0, key) & (REMEMBERED_MERGES - 1))
    if merged.key != key:
        merged.key, merged.result = key, _unite(state, sources, more, kind)
    return merged.result
