"""A detector of your own: `tracer detectors runs.db --detector examples/tools/stack_detector.py:CallDepth`."""

import numpy as np

from propagate.detectors.base import Check, Detector, States, Tally, Training
from propagate.detectors.view import View
from tracer.trace.tables import CALL, Array


def depths(view: View, state: dict[str, int]) -> Array:
    """How many calls are open after each call and return of the view."""
    after = state["depth"] + np.cumsum(np.where(view.calls.flow == CALL, 1, -1))
    if len(after):
        state["depth"] = int(after[-1])
    return after


class CallDepth(Detector):
    """Calls nest no deeper than they did in training."""

    per_thread = True

    def __init__(self, training: Training) -> None:
        self.deepest = 0
        for run in training.runs:
            states = States(self)
            for view in run.views():
                self.deepest = depths(view, states.of(view)).max(initial=self.deepest)
        self.checks = [Check(f"at most {self.deepest} calls are open")]

    def start(self) -> dict[str, int]:
        return {"depth": 0}

    def watch(self, view: View, state: dict[str, int], tally: Tally) -> None:
        tally.count(0, np.count_nonzero(view.calls.flow == CALL))
        tally.alarm(0, view.calls.step[depths(view, state) > self.deepest])
