"""Which steps no schedule can reorder: creation, joining and signalling order them, and locks do not.

An order that is missed here only costs a run that fails to change it. So doubtful ones are left out.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from propagate.races.history import Call, History
from propagate.races.library import Role
from propagate.races.nesting import NONE
from tracer.trace.tables import Array


class _Edge(NamedTuple):
    after: int  # its thread's steps from this one on follow `before`
    thread: int
    before: int


def joined_threads(history: History) -> dict[Call, int]:
    """The thread that each join is for: the one whose creation stored the handle that it is given."""
    threads: dict[int, int] = {}
    joined = {}
    children = {history.call_at(step): child for child, step in enumerate(history.births.tolist()) if child}
    for call in history.calls_that(Role.CREATES, Role.JOINS):
        if call in children:
            rows = history.accesses[history.rows_between(call.first, call.last)]
            for handle in rows["value"][rows["writes"] & (rows["address"] == call.subject)][:1].tolist():
                threads[handle] = children[call]
        elif call.role is Role.JOINS and call.subject in threads:
            joined[call] = threads[call.subject]
    return joined


def _lifetimes(history: History) -> Iterator[_Edge]:
    yield from (_Edge(step + 1, child, step) for child, step in enumerate(history.births.tolist()) if child)
    for call, thread in joined_threads(history).items():
        if call.succeeded and NONE < history.lasts[thread] < call.last:
            yield _Edge(call.last, call.thread, int(history.lasts[thread]))


def _conditions(history: History) -> Iterator[_Edge]:
    """Only where one thread signals and one waits: among more, who wakes whom depends on the schedule."""
    signalled = history.calls_by_subject(Role.SIGNALS)
    for condition, waits in history.calls_by_subject(Role.WAITS).items():
        signals = signalled.get(condition, [])
        if len({call.thread for call in signals}) == len({call.thread for call in waits}) == 1:
            for wait in filter(lambda wait: wait.succeeded, waits):
                first = bisect_left(signals, wait.first, key=lambda signal: signal.last)
                if first < len(signals) and signals[first].first < wait.last:
                    yield _Edge(wait.last, wait.thread, signals[first].first)


def _semaphores(history: History) -> Iterator[_Edge]:
    """Only where one thread posts and another takes. Any other may be a lock."""
    posted, counted = history.calls_by_subject(Role.POSTS), history.calls_by_subject(Role.COUNTS)
    for semaphore, takes in history.calls_by_subject(Role.TAKES).items():
        posts, counts = posted.get(semaphore, []), counted.get(semaphore, [])
        if len({call.thread for call in posts}) == len({call.thread for call in takes}) == len(counts) == 1:
            _, _, start = counts[0].arguments
            needy = [take for take in takes if take.succeeded][start & 0xFFFFFFFF :]
            yield from (_Edge(take.last, take.thread, post.first) for take, post in zip(needy, posts, strict=False))


def _barriers(history: History) -> Iterator[_Edge]:
    """A round is the threads that came before the first of them left."""
    for calls in history.calls_by_subject(Role.MEETS).values():
        rounds: list[list[Call]] = []
        for call in calls:
            if not rounds or any(one.result is not None and one.last < call.first for one in rounds[-1]):
                rounds.append([])
            rounds[-1].append(call)
        for met in rounds:
            left = [call for call in met if call.result is not None]
            yield from (_Edge(call.last, call.thread, other.first) for call in left for other in met)


class Ordering:
    """Vector clocks, with one for each step at which a thread learns of another."""

    def __init__(self, history: History) -> None:
        self._threads, self._span = history.threads, history.steps + 1
        count = len(history.births)
        starts: dict[int, list[int]] = defaultdict(lambda: [0])
        clocks: dict[int, list[Array]] = defaultdict(lambda: [np.full(count, NONE, np.int32)])
        kinds = (_lifetimes, _conditions, _semaphores, _barriers)
        for after, thread, before in sorted(edge for kind in kinds for edge in kind(history)):
            other = history.thread_at(before)
            clock = np.maximum(clocks[thread][-1], clocks[other][bisect_left(starts[other], before + 1) - 1])
            clock[other] = max(clock[other], before)
            if starts[thread][-1] == after:
                del starts[thread][-1], clocks[thread][-1]
            starts[thread].append(after)
            clocks[thread].append(clock)
        self._keys = np.array([thread * self._span + step for thread in range(count) for step in starts[thread]])
        self._clocks = np.array([clock for thread in range(count) for clock in clocks[thread]])

    def orders(self, earlier: Array, later: Array) -> Array:
        """For each pair of steps, whether every schedule has them in this order."""
        first, second = self._threads[earlier], self._threads[later].astype(np.int64)
        clock = self._keys.searchsorted(second * self._span + later, "right") - 1
        return (first == second) | (self._clocks[clock, first] >= earlier)
