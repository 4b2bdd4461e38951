"""Searching schedules for one that fails.

The schedules form a tree. Its root preempts nothing, and each child adds one switch after its parent's last. The
cheapest by `points` go first, so the first failure has few switches.
"""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from injector.races.points import AT_ACCESS, Points
from injector.races.runner import Attempt, Runner, with_switch
from propagate.outcome import Outcome
from tracer.errors import BadInput
from tracer.schedule import Schedule, Switch
from tracer.trace.tables import Array

USUAL_SWITCHES = 3
_USUAL_SCHEDULES, _FEWEST_SCHEDULES, _USUAL_STEPS = 10_000, 200, 2_000_000_000
_BATCH, _BATCH_COSTS = 96, 5  # children that share one run of their parent, and how far their costs may differ


class Search(NamedTuple):
    tried: int
    failure: Attempt | None
    exhausted: bool  # the tree has no more, within its bound on switches
    unsupported: int = 0  # of those tried
    need: str = ""  # what the first of those needed


class _Node(NamedTuple):
    priority: int  # the cost of its next child
    order: int
    cost: int
    schedule: Schedule
    branches: Array | None  # those that are left, once it has been recorded


def usual_schedules(runner: Runner) -> int:
    """Fewer for a long run, so that a search takes seconds."""
    steps = runner.trace.summary.steps - runner.first_step
    return max(_FEWEST_SCHEDULES, min(_USUAL_SCHEDULES, _USUAL_STEPS // steps))


def _attempts(runner: Runner, most_switches: int, seed: int) -> Iterator[Attempt]:
    points, order = Points(runner, np.random.default_rng(seed)), itertools.count()
    yield runner.run(runner.plain)
    nodes = [_Node(0, next(order), 0, runner.plain, None)] if most_switches else []
    while nodes:
        _, _, cost, trunk, branches = heapq.heappop(nodes)
        branches = points.branches(trunk) if branches is None else branches
        count = min(_BATCH, np.searchsorted(branches["cost"], branches["cost"][:1].sum() + _BATCH_COSTS))
        batch, rest = sorted(branches[:count].tolist()), branches[count:]
        if len(rest):
            heapq.heappush(nodes, _Node(cost + int(rest["cost"][0]), next(order), cost, trunk, rest))
        children = [with_switch(trunk, Switch(step, thread)) for step, thread, _ in batch]
        yield from runner.run_branches(trunk, children)
        for child, (_, _, more) in zip(children, batch, strict=True):
            if len(child.switches) < most_switches:
                heapq.heappush(nodes, _Node(cost + more + AT_ACCESS, next(order), cost + more, child, None))


def search(
    runner: Runner, schedules: int | None = None, most_switches: int = USUAL_SWITCHES, seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Search:  # fmt: skip
    """Stop at the first failure. `progress` is told how many schedules have been tried, and the most that will be."""
    steps_left = _USUAL_STEPS if schedules is None else math.inf  # other runs may be far longer than the recorded one
    schedules = usual_schedules(runner) if schedules is None else schedules
    if schedules < 1 or most_switches < 0 or seed < 0:
        raise BadInput("a search takes at least one schedule, and a bound on switches and a seed from 0 up")
    tried, needs = 0, Counter[str]()
    for tried, attempt in enumerate(itertools.islice(_attempts(runner, most_switches, seed), schedules), 1):
        if attempt.verdict.outcome == Outcome.UNSUPPORTED:
            needs[attempt.verdict.detail] += 1
        if progress:
            progress(tried, schedules)
        steps_left -= attempt.steps - runner.first_step
        if attempt.failed or (steps_left < 0 and tried >= _FEWEST_SCHEDULES):
            return Search(tried, attempt if attempt.failed else None, False, needs.total(), next(iter(needs), ""))
    return Search(tried, None, tried < schedules, needs.total(), next(iter(needs), ""))
