"""Which check raised an alarm in which trial, and when. Every score is worked out from this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from injector.detectors.panel import Panel
from propagate.detectors.base import SILENT, Detector
from propagate.outcome import FAILURES, Outcome
from tracer.trace.tables import Array

TRIAL = np.dtype(
    [
        ("row", "i8"),  # as `export` numbers them
        ("model", "U24"),
        ("outcome", "U8"),
        ("weight", "i8"),  # how many of the faults drawn it stands for
        ("held_out", "?"),  # it is in the half that nothing is chosen on
        ("repeats", "?"),  # a fault of it has `every=`
        ("activation", "i8"),
        ("spread", "i8"),  # the step at which the error spread, or SILENT
        ("output", "i8"),  # the step that first gave wrong output, or SILENT
    ]
)
ALARM = np.dtype([("trial", "i4"), ("check", "i4"), ("step", "i8")])


@dataclass(frozen=True)
class Measured:
    """A set of checks is an array of indices into `panel.checks`. A set of trials is a flag for each."""

    panel: Panel
    trials: Array  # TRIAL
    alarms: Array  # ALARM: each check's first in each trial. A check that also fires in the golden run has none
    costs: Array  # for each check, its evaluations in the golden run
    fires_in_golden: Array  # for each check
    false_alarms: Array  # for each `--check` input and check, whether it fired
    golden_steps: int

    def checks_of(self, detector: str | Detector) -> Array:
        """Those with this name, or all of an object's, in its own order."""
        if isinstance(detector, str):
            return np.flatnonzero([check.detector == detector for check in self.panel.checks])
        return np.arange(len(self.costs))[self.panel.spans[self.panel.detectors.index(detector)]]

    def sound(self, checks: Array) -> Array:
        """Those that fired in no fault-free run."""
        return checks[~(self.fires_in_golden | self.false_alarms.any(axis=0))[checks]]

    def assertions_among(self, checks: Array) -> Array:
        return checks[np.array([bool(self.panel.checks[number].assertion) for number in checks], bool)]

    def ended_in(self, *outcomes: Outcome) -> Array:
        return np.any([self.trials["outcome"] == str(outcome) for outcome in outcomes], axis=0)

    @cached_property
    def failures(self) -> Array:
        return self.ended_in(*FAILURES)

    @cached_property
    def sdcs(self) -> Array:
        return self.ended_in(Outcome.SDC)

    @property
    def held_out(self) -> Array:
        return self.trials["held_out"]

    def weight(self, trials: Array) -> int:
        return int(self.trials["weight"][trials].sum())

    def alarms_of(self, checks: Sequence[int] | Array) -> Array:
        wanted = np.zeros(len(self.costs), bool)
        wanted[np.asarray(checks, np.int64)] = True
        return self.alarms[wanted[self.alarms["check"]]]

    def first_alarms(self, checks: Sequence[int] | Array) -> Array:
        """For each trial, the step at which one of the checks first fired, or SILENT."""
        first, alarms = np.full(len(self.trials), SILENT), self.alarms_of(checks)
        np.minimum.at(first, alarms["trial"], alarms["step"])
        return first

    def coverage(self, checks: Sequence[int] | Array, trials: Array) -> float | None:
        """The share of the trials that the checks catch, or None if there are no such trials."""
        total = self.weight(trials)
        return self.weight(trials & (self.first_alarms(checks) != SILENT)) / total if total else None

    def greedy(
        self, checks: Array, trials: Array, prices: Array, budget: float, most: int | None = None, overhead: float = 0,
        harmless: Array | None = None, stoppable: float = 0,
    ) -> list[int]:  # fmt: skip
        """In turn, the check that catches the most of the remaining trials for its price, while the budget lasts.

        `prices` has one above zero for each of the panel's checks. Of two that are as good, the cheaper to run wins.
        It picks at `most` so many. `overhead` is added to each price for ranking, and not for the budget.
        Together the checks stop no more of the `harmless` trials than the weight `stoppable`.
        """
        alarms, chosen = self.alarms_of(checks), list[int]()
        alarms, stops = (
            alarms[trials[alarms["trial"]]],
            alarms[:0] if harmless is None else alarms[harmless[alarms["trial"]]],
        )
        while len(chosen) != most:
            harms = self._weights_by_check(stops)
            if not len(alarms := alarms[((prices <= budget) & (harms <= stoppable))[alarms["check"]]]):
                break
            worth = self._weights_by_check(alarms) / (prices + overhead)
            best = np.flatnonzero(worth == worth.max())
            chosen.append(int(best[self.costs[best].argmin()]))
            budget, stoppable = budget - prices[chosen[-1]], stoppable - harms[chosen[-1]]
            alarms, stops = _missed_by(chosen[-1], alarms), _missed_by(chosen[-1], stops)
        return chosen

    def _weights_by_check(self, alarms: Array) -> Array:
        return np.bincount(alarms["check"], self.trials["weight"][alarms["trial"]], len(self.costs))


def _missed_by(check: int, alarms: Array) -> Array:
    """The alarms of the trials in which this check has none."""
    return alarms[~np.isin(alarms["trial"], alarms["trial"][alarms["check"] == check])]
