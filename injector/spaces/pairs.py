"""Trials of two different faults of one space, without regard to their order."""

import math
import random
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from injector.faults import Dest, Encoding, Fault, parse_fault
from injector.golden import Golden
from injector.results.checks import EXPERIMENT_SPAN
from injector.results.targets import Target
from injector.results.writer import NOT_APPLICABLE
from injector.spaces.base import Shard, Space, TargetId
from injector.spaces.listed import Listed, ListedSpace, shard_of
from tracer.compiled import Array
from tracer.errors import BadInput

_FAULTS_KEPT = 1 << 16


def pair_at(number: int, faults: int) -> tuple[int, int]:
    """Pairs go (0, 1), (0, 2) and so on. Counted from the end, they are the triangular numbers."""
    back = math.comb(faults, 2) - 1 - number
    high = (1 + math.isqrt(8 * back + 1)) // 2
    return faults - 1 - high, faults - 1 - (back - math.comb(high, 2))


class PairSpace:
    """`single` must not be pruned: what is equivalent in the golden run need not be so after another fault."""

    shard_factor = 1

    def __init__(self, golden: Golden, single: Space, custom: type[Fault] | None) -> None:
        self._golden, self._single = golden, single
        self._parsed = lru_cache(_FAULTS_KEPT)(partial(parse_fault, custom=custom))
        self._targets: list[Target] = []  # a space may keep their numbers from one shard to the next
        self._ids: dict[Target, int] = {}
        self.pairs = math.comb(single.size, 2)
        self.size = min(self.pairs, EXPERIMENT_SPAN)

    def _pair(self, position: int) -> tuple[int, int]:
        """Where there are more pairs than results have positions, each position draws one."""
        number = position if self.pairs == self.size else random.Random(position).randrange(self.pairs)
        return pair_at(number, self._single.size)

    def _target_id(self, target: Target) -> int:
        if target not in self._ids:
            self._ids[target] = len(self._targets)
            self._targets.append(target)
        return self._ids[target]

    def _faults(self, positions: Array) -> list[Fault]:
        shard = self._single.shard(positions, self._target_id)
        if shard.texts:
            return list(map(self._parsed, shard.texts))
        runs = shard.runs[["target", "hit", "bit"]].tolist()
        return [_spelled(self._targets[target], hit, bit) for target, hit, bit in runs]

    def shard(self, positions: Array, target_id: TargetId) -> Shard:
        pairs = np.array(list(map(self._pair, positions.tolist())))
        singles, numbers = np.unique(pairs.ravel(), return_inverse=True)
        faults = self._faults(singles)
        trials = [(faults[first], faults[second]) for first, second in numbers.reshape(-1, 2).tolist()]
        listed, model = self._listed(trials), "+".join([faults[0].kind] * 2)
        made = [one or self._unmade(trial) for one, trial in zip(listed, trials, strict=True)]
        shard = shard_of(made, positions, lambda target: target_id(target._replace(model=model)), False)
        return shard._replace(clashes=[n for n, one in enumerate(listed) if one is None])

    def _listed(self, trials: Sequence[tuple[Fault, ...]]) -> list[Listed | None]:
        """None for a pair that is refused, as two mistakes in one instruction are. Halving finds those."""
        try:
            return [*ListedSpace(self._golden, trials, (), False).trials]
        except BadInput:
            half = len(trials) // 2
            return self._listed(trials[:half]) + self._listed(trials[half:]) if half else [None]

    def _unmade(self, trial: tuple[Fault, ...]) -> Listed:
        """It raises if either fault is refused by itself too."""
        first, _ = ListedSpace(self._golden, [(fault,) for fault in trial], (), False).trials
        return first._replace(text=";".join(map(str, trial)), activation=None, bit=NOT_APPLICABLE)


def _spelled(target: Target, hit: int, bit: int) -> Fault:
    """As `trials.sql` does, for the spaces that keep no text."""
    at = hex(target.address or 0)
    if target.model == Encoding.model:
        return Encoding(at=at, bit=bit)
    return Dest(at=at, hit=hit, operand=target.operand, bit=bit)
