"""Trials that are listed one by one, as in a fault file."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from injector.bench.bench import Batch
from injector.bench.state import TRIAL
from injector.faults import Encoding, Fault, Mutate
from injector.golden import Golden
from injector.interventions import interventions
from injector.results.targets import Target
from injector.results.writer import NOT_APPLICABLE, new_runs
from injector.spaces.base import Shard, TargetId, mutant_target, target_at
from injector.trials import Trial, lower
from tracer.machine.intervention_rows import INTERVENTION
from tracer.trace.tables import Array

_BIT = re.compile(r",bit=\d+(?=[^\"]*$)")


class Listed(NamedTuple):
    """A lowered trial, kept small."""

    text: str
    target: Target
    start: int
    activation: int | None
    harmless: bool
    bit: int
    changes: bytes  # INTERVENTION
    shift: int = 0  # of the bit that it flips

    def shifted(self, by: int) -> "Listed":
        """The same flip of one bit, some bits higher in the same word."""
        if not by:
            return self
        text = _BIT.sub(f",bit={self.bit + by}", self.text)
        return Listed(text, self.target, self.start, self.activation, self.harmless, self.bit + by, self.changes, by)


def shard_of(listed: Sequence[Listed], positions: Array, target_id: TargetId, prunes: bool) -> Shard:
    runs, target_id = new_runs(len(listed)), cache(target_id)
    runs["position"], runs["target"] = positions, [target_id(one.target) for one in listed]
    runs["activation"] = [NOT_APPLICABLE if one.activation is None else one.activation for one in listed]
    runs["bit"] = [one.bit for one in listed]
    needed = np.array([one.activation is not None and not (prunes and one.harmless) for one in listed])
    to_run = [one for one, is_needed in zip(listed, needed, strict=True) if is_needed]
    trials = np.zeros(len(to_run), TRIAL)
    trials["start"] = [one.start for one in to_run]
    trials["count"] = [len(one.changes) // INTERVENTION.itemsize for one in to_run]
    trials["first"] = np.cumsum(trials["count"]) - trials["count"]
    changes = np.frombuffer(bytearray().join(one.changes for one in to_run), INTERVENTION)
    changes["flip"] <<= np.array([one.shift for one in to_run], np.int64).repeat(trials["count"])
    return Shard(runs, needed, Batch(trials, changes), [one.text for one in listed])


class Lister:
    """Makes a trial Listed."""

    def __init__(self, golden: Golden) -> None:
        self._golden = golden
        self._target_at = cache(lambda model, instruction, operand: target_at(golden, model, instruction, operand))

    def __call__(self, trial: Trial) -> Listed:
        bit = trial.faults[0].flipped_bit if len(trial.faults) == 1 else None
        return Listed(
            str(trial), self._target(trial), trial.start, trial.activation, trial.is_harmless,
            NOT_APPLICABLE if bit is None else bit, interventions(trial.rows).tobytes(),
        )  # fmt: skip

    def _target(self, trial: Trial) -> Target:
        """That of the fault that takes effect first."""
        golden = self._golden
        first = [lowered.activation for lowered in trial.lowered].index(trial.activation)
        fault, lowered = trial.faults[first], trial.lowered[first]
        instruction = None if lowered.site is None else golden.instruction_at(lowered.site)
        target = self._target_at("+".join(sorted({one.kind for one in trial.faults})), instruction, lowered.operand)
        if lowered.function:
            return target._replace(function=lowered.function)
        if isinstance(fault, Mutate):
            return mutant_target(golden, target.model, fault.mutant(golden))
        if isinstance(fault, Encoding) and instruction:
            changed = fault.changed(instruction, golden.recoding_at(instruction.address))
            new = golden.flips.decode(instruction, changed)
            return target._replace(flip=golden.flips.label(instruction, fault.bit, changed, new))
        return target


class ListedSpace:
    """All are checked before any runs."""

    shard_factor = 1

    def __init__(
        self, golden: Golden, trials: Sequence[tuple[Fault, ...]], labels: Sequence[str], prunes: bool
    ) -> None:
        self._prunes, self.size = prunes, len(trials)
        self.trials = list(map(Lister(golden), lower(golden, trials, labels)))

    def shard(self, positions: Array, target_id: TargetId) -> Shard:
        return shard_of([self.trials[position] for position in positions.tolist()], positions, target_id, self._prunes)
