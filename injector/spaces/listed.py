"""The trials of a fault file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from injector.bench.bench import Batch
from injector.bench.state import TRIAL
from injector.faults import Encoding, Fault
from injector.golden import Golden
from injector.interventions import interventions
from injector.results.writer import RUN, Target
from injector.spaces.base import NOT_APPLICABLE, Shard, TargetId, target_at
from injector.spaces.encoding import alignment_of
from injector.trials import Trial, lower
from tracer.compiled import Array
from tracer.machine.state import INTERVENTION


class _Listed(NamedTuple):
    text: str
    target: Target
    start: int
    activation: int | None
    harmless: bool
    bit: int
    changes: bytes  # INTERVENTION


def _bit(trial: Trial) -> int:
    return trial.faults[0].bit if len(trial.faults) == 1 and trial.faults[0].bit is not None else NOT_APPLICABLE


class ListedSpace:
    """Trials that the user lists. All are checked before any runs."""

    shard_factor = 1

    def __init__(
        self, golden: Golden, trials: Sequence[tuple[Fault, ...]], labels: Sequence[str], prunes: bool
    ) -> None:
        self._golden, self._prunes, self.size = golden, prunes, len(trials)
        self._trials = [
            _Listed(
                str(trial),
                self._target(trial),
                trial.start,
                trial.activation,
                trial.is_harmless,
                _bit(trial),
                interventions(trial.rows).tobytes(),
            )
            for trial in lower(golden, trials, labels)
        ]

    def _target(self, trial: Trial) -> Target:
        """That of the fault that takes effect first."""
        golden = self._golden
        first = [lowered.activation for lowered in trial.lowered].index(trial.activation)
        fault, lowered = trial.faults[first], trial.lowered[first]
        instruction = None if lowered.site is None else golden.instruction_at(lowered.site)
        target = target_at(golden, "+".join(sorted({one.model for one in trial.faults})), instruction, lowered.operand)
        if isinstance(fault, Encoding) and instruction:
            field = "" if fault.bit is None else golden.isa.fields(instruction.encoding)[fault.bit]
            return target._replace(alignment=alignment_of(golden, instruction, fault.changed(instruction)), field=field)
        return target

    def shard(self, positions: Array, target_id: TargetId) -> Shard:
        listed = [self._trials[position] for position in positions.tolist()]
        runs = np.zeros(len(listed), RUN)
        runs["position"], runs["target"], runs["hit"] = (
            positions,
            [target_id(one.target) for one in listed],
            NOT_APPLICABLE,
        )
        runs["activation"] = [NOT_APPLICABLE if one.activation is None else one.activation for one in listed]
        runs["bit"] = [one.bit for one in listed]
        needed = np.array([one.activation is not None and not (self._prunes and one.harmless) for one in listed])
        to_run = [one for one, is_needed in zip(listed, needed, strict=True) if is_needed]
        changes = np.frombuffer(b"".join(one.changes for one in to_run), INTERVENTION)
        trials = np.zeros(len(to_run), TRIAL)
        trials["start"], trials["count"] = (
            [one.start for one in to_run],
            [len(one.changes) // INTERVENTION.itemsize for one in to_run],
        )
        trials["first"] = np.cumsum(trials["count"]) - trials["count"]
        return Shard(runs, needed, Batch(trials, changes), [one.text for one in listed])
