"""Ranking instructions by progress, so that of two runs in one frame the one with the lower rank is behind.

The graph is what the runs executed, with each call stepped over. Its weak topological order (Bourdoncle) puts every
loop in one stretch, head first. A run that is behind cannot pass a point that the other still has to reach, and one
that starts a new iteration waits at the end of the stretch, so iterations need no counting.
"""

from collections.abc import Iterable

import numpy as np

from propagate.engine.rows import mix
from propagate.engine.state import RANK
from tracer.compiled import Array, Record, compiled, entry
from tracer.trace.tables import CALL, RETURN

MOVE = np.dtype([("source", "i4"), ("target", "i4")])
_REMEMBERED_MOVES = 1 << 14

# `group` names the stretch being sorted. `visit`, `low`, `caller` and `below` belong to Tarjan's algorithm.
_NODE = np.dtype(
    [
        (name, "i8")
        for name in ("first_edge", "end_edge", "next_edge", "age", "group", "visit", "low", "caller", "below")
    ]
)
_NONE = -1


@entry
def _find_moves(steps: Array, previous: int, seen: Array, moves: Array) -> int:
    count = 0
    for step in steps:
        key = (previous + 1) << 32 | step
        slot = np.uint64(mix(0, key) & (_REMEMBERED_MOVES - 1))
        if seen[slot] != key and previous != _NONE:
            seen[slot] = key
            moves[count].source, moves[count].target = previous, step
            count += 1
        previous = step
    return count


def _distinct(moves: Array) -> Array:
    _, first = np.unique(moves.view(np.int64), return_index=True)
    return moves[np.sort(first)]


def moves_of(paths: Iterable[tuple[int, Array]]) -> Array:
    """Each pair of instructions that ran one after the other in a thread, earliest first."""
    seen, previous = np.zeros(_REMEMBERED_MOVES, np.int64), dict[int, int]()
    found, room = [np.empty(0, MOVE)], _REMEMBERED_MOVES
    for thread, steps in paths:
        moves = np.empty(len(steps), MOVE)
        found.append(moves[: _find_moves(steps, previous.get(thread, _NONE), seen, moves)].copy())
        previous[thread], room = int(steps[-1]), room - len(found[-1])
        if room < 0:
            found = [_distinct(np.concatenate(found))]
            room = _REMEMBERED_MOVES + len(found[0])
    return np.concatenate(found)


def flow_edges(moves: Array, instructions: Array, nodes: Array) -> Array:
    """The moves between nodes of one frame: a call leads to where it returns, if it ever did."""
    sources, targets = moves["source"], moves["target"]
    flows, addresses = instructions["flow"][sources], instructions["address"]
    follows = addresses[sources] + instructions["size"][sources]
    calls = (flows == CALL) & (follows != addresses[targets])
    landings = targets[flows == RETURN]
    landings = landings[np.argsort(addresses[landings])]
    edges = np.empty(len(moves), MOVE)
    edges["source"], edges["target"] = nodes[sources], nodes[targets]
    kept = (flows != RETURN) & ~calls
    if len(landings):
        nearest = landings[np.searchsorted(addresses[landings], follows[calls]).clip(max=len(landings) - 1)]
        edges["target"][calls], kept[calls] = nodes[nearest], addresses[nearest] == follows[calls]
    return edges[kept]


@compiled
def _index_edges(edges: Array, nodes: Array, targets: Array) -> None:
    for age in range(len(edges) - 1, -1, -1):
        nodes[edges[age].source].age = age
        nodes[edges[age].source].next_edge += 1
    total = 0
    for node in nodes:
        node.first_edge = node.end_edge = total
        total += node.next_edge
    for edge in edges:
        targets[nodes[edge.source].end_edge] = edge.target
        nodes[edge.source].end_edge += 1


@compiled
def _is_loop(nodes: Array, targets: Array, order: Array, start: int, end: int) -> bool:
    node = nodes[order[start]]
    found = end - start > 1
    for edge in range(node.first_edge, node.end_edge):
        found |= targets[edge] == order[start]
    return found


@compiled
def _place(nodes: Array, targets: Array, order: Array, loop_ends: Array, root: int, top: int, end: int) -> int:
    """Move a finished component from Tarjan's stack to just before `end`, its earliest node first."""
    start, head = end, end - 1
    while start == end or order[start] != root:
        start -= 1
        order[start], nodes[top].group = top, _NONE
        if nodes[top].age < nodes[order[head]].age:
            head = start
        top = nodes[top].below
    order[start], order[head] = order[head], order[start]
    loop_ends[start] = end if _is_loop(nodes, targets, order, start, end) else 0
    return start


@compiled
def _enter(node: Record, visit: int, caller: int, below: int) -> None:
    node.visit = node.low = visit
    node.caller, node.below, node.next_edge = caller, below, node.first_edge


@compiled
def _sort(nodes: Array, targets: Array, order: Array, loop_ends: Array, members: Array, start: int, end: int) -> None:
    """Sort a stretch of the order by its strongly connected components."""
    for position in range(start, end):
        members[position] = order[position]
        nodes[order[position]].group, nodes[order[position]].visit = start, 0
    visits, top, free = 0, _NONE, end
    for position in range(start, end):
        current = members[position] if nodes[members[position]].visit == 0 else _NONE
        caller = _NONE
        while current != _NONE:
            node = nodes[current]
            if node.visit == 0:
                visits += 1
                _enter(node, visits, caller, top)
                top = current
            if node.next_edge < node.end_edge:
                successor = nodes[targets[node.next_edge]]
                if successor.group == start and successor.visit == 0:
                    caller, current = current, targets[node.next_edge]
                    continue  # this edge is looked at again on the way back
                if successor.group == start:
                    node.low = min(node.low, successor.low)
                node.next_edge += 1
            else:
                if node.low == node.visit:
                    free, top = _place(nodes, targets, order, loop_ends, current, top, free), node.below
                current = node.caller


@entry
def _rank(edges: Array, nodes: Array, targets: Array, order: Array, ends: Array, members: Array, ranks: Array) -> None:
    _index_edges(edges, nodes, targets)
    count = len(nodes)
    _sort(nodes, targets, order, ends, members, 0, count)
    for position in range(count):
        rank, end = ranks[order[position]], ends[position]
        rank.node = position * (count + 1)
        if end:  # of loops that end together, the inner one comes round first
            rank.latch = (end - 1) * (count + 1) + count - position
            _sort(nodes, targets, order, ends, members, position + 1, end)


def ranks_of(edges: Array, node_count: int) -> Array:
    """A RANK for each node. The edges come earliest first, which makes a loop's head the node that ran first."""
    ranks, order = np.zeros(node_count, RANK), np.arange(node_count)
    nodes, targets = np.zeros(node_count, _NODE), np.empty(len(edges), np.int64)
    _rank(edges, nodes, targets, order, np.zeros_like(order), np.empty_like(order), ranks)
    return ranks
