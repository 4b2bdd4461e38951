"""Critical sections: which locks a thread holds at a step, and where it could have been stopped before taking them."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from propagate.races.history import Call, History
from propagate.races.library import Role
from tracer.process import End


class Section(NamedTuple):
    lock: int
    thread: int
    entrance: int  # a step before which the thread does not have the lock yet
    first: int
    last: int


def _waking(history: History, wait: Call) -> int:
    """The step at which a wait on a condition goes on, still without its mutex, or else its start."""
    steps = wait.first + np.flatnonzero(
        history.nesting["call"][wait.first : wait.last] == history.nesting["call"][wait.first]
    )
    events = [history.event_at[step] for step in steps.tolist() if step in history.event_at]
    slept = next((number for number, event in enumerate(events[:-1]) if event.result is None), None)
    return history.site_of(wait.first) if slept is None else events[slept + 1].step


def _semaphores_as_locks(history: History) -> set[tuple[int, int]]:
    """Each with a thread that both takes from it and posts to it. A deadlock may forestall the post of a binary one."""
    posts = {(call.subject, call.thread) for call in history.calls_that(Role.POSTS)}
    takes = {(call.subject, call.thread) for call in history.calls_that(Role.TAKES)}
    if history.trace.summary.ending.kind != End.BLOCKED:
        return posts
    binary = {call.subject for call in history.calls_that(Role.COUNTS) if call.arguments[2] & 0xFFFFFFFF == 1}
    takers = Counter(semaphore for semaphore, _ in takes)
    binary = {semaphore for semaphore in binary if takers[semaphore] > 1} - {one for one, _ in posts - takes}
    return posts | {(semaphore, thread) for semaphore, thread in takes if semaphore in binary}


class Sections:
    def __init__(self, history: History) -> None:
        self._history, sections = history, []
        posters = _semaphores_as_locks(history)
        held: dict[tuple[int, int], list[Section]] = defaultdict(list)
        for call in history.calls_that(Role.LOCKS, Role.UNLOCKS, Role.WAITS, Role.TAKES, Role.POSTS):
            waits = call.role is Role.WAITS
            key = call.arguments[1] if waits else call.subject, call.thread
            if call.role in (Role.UNLOCKS, Role.POSTS, Role.WAITS) and held[key]:
                sections.append(held[key].pop()._replace(last=call.last if call.role is Role.UNLOCKS else call.first))
            takes = call.role is Role.LOCKS or (call.role is Role.TAKES and key in posters)
            if (takes and call.succeeded) or (waits and call.result is not None):
                held[key].append(Section(*key, call.first, call.last, history.steps))
        sections += [section for open_ones in held.values() for section in open_ones]
        self._rows = np.array(sorted(sections, key=lambda one: one.first), [(name, "i8") for name in Section._fields])

    def _entered(self, rows: np.ndarray) -> list[Section]:
        history, sections = self._history, []
        for section in map(Section._make, rows.tolist()):
            call = history.call_at(section.entrance)
            is_wait = call and call.role is Role.WAITS
            entrance = _waking(history, call) if call and is_wait else history.site_of(section.entrance)
            sections.append(section._replace(entrance=entrance))
        return sections

    def around(self, step: int) -> list[Section]:
        """Those of its thread, outermost first."""
        rows = self._rows
        is_open = (rows["first"] < step) & (step <= rows["last"])
        return self._entered(rows[is_open & (rows["thread"] == self._history.thread_at(step))])

    def left_open(self, lock: int) -> list[Section]:
        """Those who hold a lock at the end."""
        return self._entered(self._rows[(self._rows["lock"] == lock) & (self._rows["last"] == self._history.steps)])
