"""The latencies of detections. A row that stands for a class has one for each step at which a member strikes."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tracer.trace.tables import Array


class Latency(NamedTuple):
    """In steps. A percentile is the least latency that so many detections keep to."""

    least: int
    median: int
    mean: float
    p95: int
    greatest: int


class Stretch(NamedTuple):
    """Steps in a row, of the code that an experiment covers."""

    first: int
    length: int


class CoveredSteps:
    """Without stretches, it is step 0 alone."""

    def __init__(self, stretches: Sequence[Stretch] | Array) -> None:
        self._firsts, self._lengths = np.array(stretches if len(stretches) else [Stretch(0, 1)], np.int64).T
        sums = _sum_from(self._firsts, self._lengths)
        self._ranks, self._sums = np.cumsum(self._lengths) - self._lengths, np.cumsum(sums) - sums

    def before(self, steps: Array) -> Array:
        """How many lie before each of these steps."""
        stretch = np.maximum(self._firsts.searchsorted(steps, "right") - 1, 0)
        return self._ranks[stretch] + np.clip(steps - self._firsts[stretch], 0, self._lengths[stretch])

    def sum_of_first(self, counts: Array) -> Array:
        stretch = self._ranks.searchsorted(counts, "right") - 1
        return self._sums[stretch] + _sum_from(self._firsts[stretch], counts - self._ranks[stretch])


def _sum_from(firsts: Array, lengths: Array) -> Array:
    return firsts * lengths + lengths * (lengths - 1) // 2


class Detection(NamedTuple):
    """Rows that are alike. Each stands for the last `weight` covered steps up to its activation."""

    activation: int
    last_step: int
    weight: int
    rows: int


class Detections:
    """Some of one experiment's."""

    def __init__(self, detections: Sequence[Detection] | Array, covered: CoveredSteps) -> None:
        activations, self._last_steps, self._weights, self._rows = np.array(detections, np.int64).T
        self._covered, self._ends = covered, covered.before(activations + 1)
        self.bound = int(self._last_steps.max())  # no latency is greater

    def within(self, steps: int) -> int:
        too_early = self._covered.before(self._last_steps - min(steps, self.bound))
        return int(np.clip(self._ends - too_early, 0, self._weights) @ self._rows)

    def total_latency(self) -> float:
        struck = self._covered.sum_of_first(self._ends) - self._covered.sum_of_first(self._ends - self._weights)
        return float((self._weights * self._last_steps - struck).astype(float) @ self._rows)


def within(parts: Sequence[Detections], steps: int) -> int:
    return sum(part.within(steps) for part in parts)


def latency_of(parts: Sequence[Detections]) -> Latency | None:
    if not parts:
        return None
    bound = max(part.bound for part in parts)
    count = within(parts, bound)
    least, median, p95, greatest = (
        bisect_left(range(bound), max(1, -(-count * percent // 100)), key=lambda steps: within(parts, steps))
        for percent in (0, 50, 95, 100)
    )
    return Latency(least, median, sum(part.total_latency() for part in parts) / count, p95, greatest)
