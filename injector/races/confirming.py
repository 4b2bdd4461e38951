"""Confirming a candidate: the failure must go when that one order is changed."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from injector.races.runner import Runner, with_switch
from injector.races.steering import Hold, Replay, holding
from propagate.outcome import Outcome
from propagate.races.candidates import Action, Candidate, Pattern, Reversal
from tracer.process import End
from tracer.schedule import Schedule, Switch


class Confirmed(NamedTuple):
    candidate: Candidate
    reversal: Reversal
    passing: Schedule
    is_sharp: bool  # it was enough to hold the first access just until the second was done


def _holds(reversal: Reversal) -> Iterator[Hold]:
    """The latest first. A lock that is held may keep the other thread out, and so may one that we do not know."""
    first, second = reversal
    history, sections = first.run.history, first.run.sections.around(first.step)
    contended = {section.lock for section in second.run.sections.around(second.step)}
    call = history.call_at(first.step)
    is_waking = call is not None and first.action is Action.LOCK  # then it is an entrance already
    steps = [first.step if is_waking else history.site_of(first.step), *(one.entrance for one in reversed(sections))]
    latest = min([steps[0], *(section.entrance for section in sections if section.lock in contended)])
    turns = history.trace.switches["step"]
    steps += turns[turns < steps[-1]][-1:].tolist()
    for step in dict.fromkeys(steps):
        if history.births[1] < step <= latest and history.thread_at(step) == first.thread:
            yield Hold(first.thread, step)


def _reversed(runner: Runner, reversal: Reversal) -> tuple[Schedule, int] | None:
    """A schedule in whose run the second access is seen to be over, at the step given, while the first is held."""
    first, second = reversal
    anchor, history = second.run.anchor(second.step), first.run.history
    for hold in _holds(reversal):
        for replay in holding(runner, history, hold, second.thread):
            if second.action is Action.WAIT:
                done = None if replay.step_of(anchor) is None else replay.escape
            else:
                done = replay.step_after(anchor, history)
            if done is not None and done > hold.step:
                return replay.schedule, done
    return None


def confirm(runner: Runner, candidate: Candidate) -> Confirmed | None:
    """The held thread goes on as soon as it may, or else when the other stops: that may have an update to finish."""
    for reversal in candidate.reversals:
        is_patient = reversal.first.run.history.trace.summary.ending.kind != End.STEP_LIMIT  # or most would spin again
        if found := _reversed(runner, reversal):
            loose, done = found
            for schedule in (with_switch(loose, Switch(done, reversal.first.thread)), loose):
                if (attempt := runner.run(schedule, is_patient)).verdict.outcome == Outcome.BENIGN:
                    return Confirmed(candidate, reversal, attempt.schedule, schedule is not loose)
    return None


def surviving(runner: Runner, schedule: Schedule, candidates: list[Candidate]) -> np.ndarray:
    """For each, whether a passing run still has its accesses in the failing order."""
    replay = Replay(runner, schedule)

    def survives(candidate: Candidate) -> bool:
        steps = [replay.step_of(moment.run.anchor(moment.step)) for moment in candidate.moments]
        in_order = all(one is not None and other is not None and one < other for one, other in pairwise(steps))
        return in_order and candidate.pattern is not Pattern.DEADLOCK

    return np.array([survives(candidate) for candidate in candidates])
