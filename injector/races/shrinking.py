"""Taking the switches that a failure does not need out of its schedule.

Without one switch, the later ones belong at other steps. So each is tied to the instruction that it follows.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from injector.races.runner import NO_OPERANDS, Attempt, Runner
from tracer.schedule import Schedule, Switch
from tracer.threads import threads_of
from tracer.trace.tables import Array


class _Tie(NamedTuple):
    """After a thread's Nth execution of an address, `target` runs."""

    thread: int
    address: int
    hit: int
    target: int


def _columns(runner: Runner, schedule: Schedule) -> Iterator[tuple[int, Array, Array]]:
    """Each chunk's first step, and its steps' threads and addresses."""
    for chunk in runner.chunks(schedule, NO_OPERANDS):
        yield chunk.first_step, threads_of(chunk), runner.code.instructions["address"][chunk.instructions]


def _steps_at(runner: Runner, schedule: Schedule, thread: int, address: int) -> Array:
    columns = _columns(runner, schedule)
    return np.concatenate([first + np.flatnonzero((by == thread) & (at == address)) for first, by, at in columns])


def _tie(runner: Runner, schedule: Schedule, switch: Switch) -> _Tie:
    last = switch.step - 1
    columns = _columns(runner, schedule)
    [place] = [(by[last - first], at[last - first]) for first, by, at in columns if 0 <= last - first < len(by)]
    thread, address = map(int, place)
    return _Tie(thread, address, int((_steps_at(runner, schedule, thread, address) <= last).sum()), switch.thread)


def _with_ties(runner: Runner, schedule: Schedule, ties: Sequence[_Tie]) -> Schedule:
    """Less those that are not reached in their order."""
    for tie in ties:
        for last in _steps_at(runner, schedule, tie.thread, tie.address)[tie.hit - 1 : tie.hit].tolist():
            if not schedule.switches or last >= schedule.switches[-1].step:
                schedule = schedule._replace(switches=(*schedule.switches, Switch(last + 1, tie.target)))
    return schedule


def shrink(runner: Runner, attempt: Attempt) -> Attempt:
    """An attempt that fails in the same way, and would not without any one of its switches."""
    schedule = attempt.schedule
    switches = tuple(switch for switch in schedule.switches if runner.first_step < switch.step < attempt.steps)
    ties = [_tie(runner, schedule, switch) for switch in switches]
    for dropped in range(len(switches)):
        shorter = runner.run(_with_ties(runner, schedule._replace(switches=switches[:dropped]), ties[dropped + 1 :]))
        if shorter.verdict == attempt.verdict and len(shorter.schedule.switches) < len(switches):
            return shrink(runner, shorter)
    return attempt
