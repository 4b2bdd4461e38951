"""The best checks within a budget, chosen on one half of the faults and scored on the other."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from injector.detectors.measured import Measured
from injector.detectors.scores import Score, Scorer
from propagate.detectors.base import SILENT, Check
from propagate.outcome import Outcome
from tracer.binary.dwarf import is_library_source
from tracer.errors import BadInput
from tracer.trace.tables import Array


@dataclass(frozen=True, kw_only=True)
class Budget:
    percent: float = 5  # evaluations of checks for every 100 steps of the golden run
    checks: int = 10
    goal: str = "sdc"  # "sdc" puts SDCs first, and "failures" counts all failures alike
    assertions: bool = False  # only checks that can be pasted as C, and only for the goal
    benign: float = 100  # the percentage of benign trials that the checks may stop

    def __post_init__(self) -> None:
        if not (0 < self.percent < math.inf and self.checks > 0):
            raise BadInput("--budget and --max-checks are numbers above 0")
        if not 0 <= self.benign <= 100:
            raise BadInput("--max-benign is a percentage from 0 to 100")
        if self.goal not in ("sdc", "failures"):
            raise BadInput(f"--goal is sdc or failures, and not {self.goal}")


class Advised(NamedTuple):
    check: Check
    cost: int
    rank: int  # from 1, in the order of choosing
    so_far: Score  # of it and those ranked before it, on the held-out half


class Advice(NamedTuple):
    budget: Budget
    evaluations: int  # that the budget allows
    checks: list[Advised]  # by source line
    score: Score  # on the held-out half
    left_out: int  # checks that were not considered, since they raised a false alarm


def _evaluations(measured: Measured, budget: Budget) -> int:
    return int(measured.golden_steps * budget.percent / 100)


def _best(measured: Measured, candidates: Array, goal: Array, chosen: list[int], budget: Budget) -> list[int]:
    """To add to those chosen. No one ranking suits both limits, so it is tried by cost, by both and by catch alone."""
    prices, passes = np.maximum(measured.costs, 1), measured.first_alarms(chosen) == SILENT
    evaluations, most = _evaluations(measured, budget) - int(prices[chosen].sum()), budget.checks - len(chosen)
    trials, benign = goal & ~measured.held_out & passes, measured.ended_in(Outcome.BENIGN) & ~measured.held_out
    stoppable = measured.weight(benign) * budget.benign / 100 - measured.weight(benign & ~passes)
    tries = [
        measured.greedy(candidates, trials, prices, evaluations, most, overhead, benign & passes, stoppable)
        for overhead in (0, evaluations / max(most, 1), 1000 * evaluations)
    ]
    return min(tries, key=lambda one: (-(measured.coverage(one, trials) or 0), len(one), prices[one].sum()))


def _choose(measured: Measured, candidates: Array, budget: Budget) -> list[int]:
    goals = [measured.sdcs] if budget.goal == "sdc" else [measured.failures]
    if budget.goal == "sdc" and not budget.assertions:
        goals.append(measured.failures)  # with whatever is left
    chosen: list[int] = []
    for goal in goals:
        chosen += _best(measured, candidates, goal, chosen, budget)
    return chosen


def _can_be_added(check: Check) -> bool:
    """Nobody edits the system's headers."""
    return not (check.source and is_library_source(check.source.path))


def advise(measured: Measured, practical: Array, budget: Budget) -> Advice:
    """`practical` are the checks that a program could have."""
    checks, scorer = measured.panel.checks, Scorer(measured, sampled=True, held_out=True)
    if budget.assertions:
        practical = measured.assertions_among(practical)
    practical = practical[np.array([_can_be_added(checks[number]) for number in practical], bool)]
    candidates, evaluations = measured.sound(practical), _evaluations(measured, budget)
    chosen = _choose(measured, candidates, budget)
    advised = [
        Advised(checks[number], int(measured.costs[number]), rank, scorer.score(chosen[:rank]))
        for rank, number in enumerate(chosen, 1)
    ]
    advised.sort(key=lambda one: (one.check.source is None, one.check.source or (), one.rank))
    return Advice(budget, evaluations, advised, scorer.score(chosen), len(practical) - len(candidates))


def best_order(measured: Measured, detectors: dict[str, Array]) -> list[tuple[str, Score]]:
    """Whole detectors, each adding the most failures to those before it. Scores are so far, on the held-out half."""
    scorer, missed = Scorer(measured, sampled=True, held_out=True), measured.failures & ~measured.held_out
    catches = {name: measured.first_alarms(checks) != SILENT for name, checks in detectors.items()}
    order: list[tuple[str, Score]] = []
    chosen: list[int] = []
    while gains := {name: gain for name, caught in catches.items() if (gain := measured.weight(caught & missed))}:
        best = max(gains, key=lambda name: (gains[name], -measured.costs[detectors[name]].sum()))
        missed = missed & ~catches[best]
        chosen += detectors[best].tolist()
        order.append((best, scorer.score(chosen)))
    return order
