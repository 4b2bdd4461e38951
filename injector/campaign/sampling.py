"""Uniform samples without replacement, from spaces too large to list, and how large a sample must be."""

import hashlib
import math
from collections.abc import Mapping

import numpy as np

from injector.results.statistics import Z_95, wilson_interval
from propagate.outcome import Outcome
from tracer.trace.tables import Array

_ROUNDS = 8
_MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


def _scrambled(values: Array, key: int) -> Array:
    values = values + np.uint64(key)
    for multiplier in _MIX:
        values = (values ^ values >> 31) * multiplier
    return values ^ values >> 31


def shuffled(size: int, seed: int, start: int, stop: int) -> Array:
    """Places `start` to `stop` of a seeded shuffle of range(size), in ascending order.

    The shuffle is a Feistel network, applied again to whatever lands outside the range.
    """
    half = max(4, ((size - 1).bit_length() + 1) // 2)
    keys = [int.from_bytes(hashlib.sha256(f"{seed} {n}".encode()).digest()[:8]) for n in range(_ROUNDS)]
    low_bits, values = np.uint64((1 << half) - 1), np.arange(start, stop, dtype=np.uint64)
    outside = np.arange(len(values))
    while len(outside):
        left: Array = values[outside] >> half
        right: Array = values[outside] & low_bits
        for key in keys:
            left, right = right, left ^ _scrambled(right, key) & low_bits
        values[outside] = left << half | right
        outside = outside[values[outside] >= size]
    return np.sort(values).astype(np.int64)


def sample_size_for(margin: float, counts: Mapping[Outcome, int]) -> int:
    """How many trials it seems to take until every rate's interval is within the margin of the rate, either way."""
    done = sum(counts.values())
    rated = sum(count for outcome, count in counts.items() if outcome.is_rated)
    if not rated:
        return max(2 * done, math.ceil(Z_95**2 / margin))
    intervals = ((count / rated, *wilson_interval(count, rated)) for o, count in counts.items() if o.is_rated)
    widest = max(max(rate - low, high - rate) for rate, low, high in intervals)
    return done if widest <= margin else math.ceil(done * min(4, 1.02 * (widest / margin) ** 2))
