"""Atomicity and order violations among the accesses that influenced a failure.

Shared memory is cut into atoms, which no access covers in part. With a row for each access to each atom, sorted by atom
and then by time, a pattern is a row and some of its neighbours.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from propagate.races.analysis import Analysis
from propagate.races.candidates import Action, Candidate, Moment, Pattern, Reversal
from propagate.races.influence import FAR, Influence
from propagate.races.nesting import NONE
from propagate.races.visible import shared_pages, visible_accesses
from propagate.summaries import Summaries
from tracer.arrays import members
from tracer.trace.tables import Array

_INSTANCES = 3  # of the same instructions' race. The closest to the failure may have been harmless
_REGION_ACCESSES = 3  # how far back a split region may start: unoptimised code reads a tested pointer many times
_R, _W = Action.READ, Action.WRITE


class Sequel(NamedTuple):
    """The failing run again, but with the failing thread held from a step on, while the others do what they can."""

    run: Analysis
    held_from: int


class _Matches(NamedTuple):
    pattern: Pattern
    actions: tuple[Action, ...]
    rows: tuple[Array, ...]  # for each action
    reversed: int  # this access and the next are to change places
    distances: Array


def _atoms(accesses: Array) -> Array:
    """Of the memory that one thread writes and another touches."""
    edges = np.union1d(accesses["start"], accesses["end"])
    first, end = edges.searchsorted(accesses["start"]), edges.searchsorted(accesses["end"])

    def covered(chosen: Array) -> Array:
        opened, closed = (np.bincount(side[chosen], minlength=len(edges)) for side in (first, end))
        return np.cumsum(opened - closed) > 0

    is_real = ~accesses["allocates"]
    users = sum(covered(is_real & (accesses["thread"] == thread)) for thread in np.unique(accesses["thread"]))
    shared = np.flatnonzero(covered(is_real & accesses["writes"]) & (users > 1))
    first, end = shared.searchsorted(first), shared.searchsorted(end)
    owners, numbers = members(end - first)
    atoms = shared[first[owners] + numbers]
    order = np.argsort(atoms, kind="stable")
    rows = accesses[owners[order]]
    rows["start"], rows["end"] = edges[atoms[order]], edges[atoms[order] + 1]
    return rows


def _previous(groups: Array, chosen: Array) -> Array:
    """For each row, the last chosen one before it in its group, or NONE. So has the extra row that NONE indexes."""
    order = np.argsort(groups, kind="stable")
    latest = np.append(NONE, np.maximum.accumulate(np.where(chosen[order], np.arange(len(order)), NONE))[:-1])
    found = np.full(len(order) + 1, NONE)
    found[order] = np.where((latest != NONE) & (groups[order[latest]] == groups[order]), order[latest], NONE)
    return found


def _following(groups: Array, chosen: Array) -> Array:
    mirrored = _previous(groups[::-1], chosen[::-1])[-2::-1]
    return np.append(np.where(mirrored == NONE, NONE, len(groups) - 1 - mirrored), NONE)


def _next_remote_write(atoms: Array, rows: Array, read: Array) -> Array:
    """It steps over the reader's own writes, to the first by another thread."""
    writes, threads = rows["writes"], rows["thread"]
    hands_over = writes & (threads[_previous(atoms, writes)[:-1]] != threads)
    following = _following(atoms, writes)[read]
    return np.where(threads[following] == threads[read], _following(atoms, hands_over)[following], following)


def _late_writes(run: Analysis, sequel: Sequel, accesses: Array) -> Array:
    """Those that the failing run did not live to see, with steps that follow its last."""
    history, later = run.history, sequel.run.history
    rows = accesses[accesses["writes"] & (accesses["step"] >= sequel.held_from)]
    rows = rows[rows["thread"] != history.threads[-1]]
    for thread in np.unique(rows["thread"]).tolist():
        taken = np.count_nonzero(history.threads[sequel.held_from :] == thread)
        steps = sequel.held_from + np.flatnonzero(later.threads[sequel.held_from :] == thread)
        rows = rows[(rows["thread"] != thread) | np.isin(rows["step"], steps[taken:])]
    rows["step"] += history.steps
    return rows


class _Matcher:
    def __init__(self, run: Analysis, rows: Array, sequel: Sequel | None) -> None:
        self._run, self._rows, self._sequel, self._end = run, rows, sequel, run.history.steps

    def _can_swap(self, firsts: Array, seconds: Array) -> Array:
        first, second = self._rows[firsts], self._rows[seconds]
        can = (firsts != NONE) & (firsts < seconds) & (first["thread"] != second["thread"])
        can &= ~first["allocates"] & ~second["allocates"] & (first["step"] < self._end)
        present = can & (second["step"] < self._end)
        can[present] = ~self._run.ordering.orders(first["step"][present], second["step"][present])
        if self._sequel:
            late = can & (second["step"] >= self._end) & (first["step"] < self._sequel.held_from)
            can[late] = ~self._sequel.run.ordering.orders(first["step"][late], second["step"][late] - self._end)
        return can

    def matches(self) -> Iterator[_Matches]:
        rows, distances = self._rows, self._rows["distance"]
        atoms = np.cumsum(np.append(0, np.diff(rows["start"]) != 0))
        views, writes = atoms * (int(rows["thread"].max()) + 1) + rows["thread"], rows["writes"]
        last_write, last_own = _previous(atoms, writes), _previous(views, ~rows["allocates"])
        next_own_write = _following(views, writes)

        def those(keep: Array, pattern: Pattern, actions: tuple[Action, ...], *of: Array, swap: int = 0) -> _Matches:
            of = tuple(indices[keep] for indices in of)
            closest = np.minimum.reduce([distances[indices] for indices in of])
            return _Matches(pattern, actions, of, swap, closest)

        read = np.flatnonzero(rows["reads"] & (distances < FAR))
        source, before = last_write[read], last_own[read]
        is_remote = self._can_swap(source, read)
        splits = is_remote
        for _ in range(_REGION_ACCESSES):
            splits = splits & self._can_swap(before, source)
            yield those(splits & ~writes[before], Pattern.RWR, (_R, _W, _R), before, source, read)
            yield those(splits & writes[before], Pattern.WWR, (_W, _W, _R), before, source, read)
            splits, before = splits & ~writes[before], last_own[before]
        again = next_own_write[source]
        yield those(is_remote & self._can_swap(read, again), Pattern.WRW, (_W, _R, _W), source, read, again, swap=1)
        yield those(is_remote, Pattern.ORDER, (_W, _R), source, read)
        missed = _next_remote_write(atoms, rows, read)
        yield those(self._can_swap(read, missed), Pattern.ORDER, (_R, _W), read, missed)

        write = np.flatnonzero(writes & (rows["step"] < self._end))
        lost, before = last_write[write], last_own[write]
        is_remote, counts = self._can_swap(lost, write), distances[write] < FAR
        splits = is_remote & self._can_swap(before, lost) & ~writes[before] & (counts | (distances[before] < FAR))
        yield those(splits, Pattern.RWW, (_R, _W, _W), before, lost, write)
        yield those(is_remote & counts, Pattern.ORDER, (_W, _W), lost, write)

    def _moment(self, index: int, action: Action) -> Moment:
        start, end, step = self._rows[["start", "end", "step"]][index].tolist()
        if step >= self._end and self._sequel:
            return Moment(self._sequel.run, step - self._end, action, start, end - start)
        return Moment(self._run, step, action, start, end - start)

    def _sites(self, indices: Array) -> Array:
        """The step of each row's site, in the numbering of the rows, and its address."""
        steps, found = self._rows["step"][indices], np.zeros((2, len(indices)), np.int64)
        for run, first in [(self._run, 0), *([(self._sequel.run, self._end)] if self._sequel else [])]:
            history, chosen = run.history, (steps >= self._end) == bool(first)
            sites = history.nesting["site"][steps[chosen] - first]
            found[:, chosen] = first + sites, history.facts["address"][history.instructions[sites]]
        return found

    def closest(self, matches: _Matches) -> Iterator[Candidate]:
        """A few for each set of instructions. A call's many accesses are one."""
        order = np.argsort(matches.distances, kind="stable")
        sites, addresses = np.stack([self._sites(indices[order]) for indices in matches.rows], axis=2)
        instances, codes = _numbered(sites), _numbered(addresses)
        left = np.sort(np.unique(instances, return_index=True)[1])
        for _ in range(_INSTANCES):
            firsts = np.unique(codes[left], return_index=True)[1]
            for match in order[left[firsts]].tolist():
                moments = tuple(map(self._moment, (rows[match] for rows in matches.rows), matches.actions))
                reversal = Reversal(*moments[matches.reversed :][:2])
                yield Candidate(matches.pattern, moments, (reversal,), int(matches.distances[match]))
            left = np.delete(left, firsts)


def _numbered(rows: Array) -> Array:
    """The same number for equal rows."""
    numbers = np.zeros(len(rows), np.int64)
    for column in rows.T:
        numbers = np.unique(numbers * len(rows) + np.unique(column, return_inverse=True)[1], return_inverse=True)[1]
    return numbers


def memory_candidates(
    run: Analysis, influence: Influence, sequel: Sequel | None, summaries: Summaries
) -> list[Candidate]:
    pages = shared_pages([run, sequel.run] if sequel else [run])
    rows = visible_accesses(run, pages, summaries, influence)
    if sequel:
        rows = np.append(rows, _late_writes(run, sequel, visible_accesses(sequel.run, pages, summaries, None)))
    rows = _atoms(rows)
    matcher = _Matcher(run, rows, sequel)
    return [one for matches in matcher.matches() for one in matcher.closest(matches)] if len(rows) else []
