"""Taking the switches that a failure does not need out of its schedule.

Without one switch, the later ones belong at other steps. So each is tied to the instruction that it follows.
"""

from collections.abc import Sequence
from typing import NamedTuple

from injector.races.runner import Attempt, Runner, with_switch
from injector.races.steering import Replay
from propagate.races.analysis import Anchor
from tracer.schedule import Schedule, Switch


class _Tie(NamedTuple):
    after: Anchor
    target: int  # the thread that then runs


def _with_ties(runner: Runner, schedule: Schedule, ties: Sequence[_Tie]) -> Schedule:
    """Less those that are not reached in their order."""
    for tie in ties:
        last = Replay(runner, schedule).step_of(tie.after)
        if last is not None and (not schedule.switches or last >= schedule.switches[-1].step):
            schedule = with_switch(schedule, Switch(last + 1, tie.target))
    return schedule


def shrink(runner: Runner, attempt: Attempt) -> Attempt:
    """An attempt that fails in the same way, and would not without any one of its switches."""
    schedule = attempt.schedule
    switches = tuple(switch for switch in schedule.switches if runner.first_step < switch.step < attempt.steps)
    if not switches:
        return attempt
    replay = Replay(runner, schedule)
    ties = [_Tie(replay.anchor_at(switch.step - 1), switch.thread) for switch in switches]
    for dropped in range(len(switches)):
        shorter = runner.run(_with_ties(runner, schedule._replace(switches=switches[:dropped]), ties[dropped + 1 :]))
        if shorter.verdict == attempt.verdict and len(shorter.schedule.switches) < len(switches):
            return shrink(runner, shorter)
    return attempt
