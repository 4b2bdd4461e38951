"""Running a campaign's trials again under a panel of detectors."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from injector.detectors.measured import ALARM, TRIAL, Measured
from injector.detectors.panel import Panel, fault_free
from injector.detectors.watching import Watcher
from injector.golden import Golden
from injector.results.file import Experiment, Results, Row
from injector.signatures import Inquiry, Progress, Retrials, digest_rows, no_outcomes, trial_model
from propagate.detectors.base import SILENT
from tracer.errors import BadInput
from tracer.plugins import in_trial
from tracer.trace.tables import Array


class _Batch(NamedTuple):
    trials: Array  # TRIAL
    alarms: Array  # ALARM, with the trials numbered within the batch


def _is_held_out(row: Row, seed: int) -> bool:
    """By the fault's text, so that neither a repeated fault nor a class of equivalent ones lies in both halves."""
    return bool(hashlib.sha256(f"{seed} {row.fault}".encode(errors="surrogateescape")).digest()[0] & 1)


class Measuring:
    """One experiment."""

    def __init__(self, experiment: Experiment, inquiry: Inquiry, panel: Panel) -> None:
        self._retrials, self._seed = Retrials(experiment, inquiry), inquiry.seed
        self.watcher = Watcher(self._retrials.golden, self._retrials.judge, panel)
        self.fires_in_golden = self.watcher.golden_alarms != SILENT

    def __call__(self, rows: list[Row]) -> _Batch:
        trials, alarms = [], []
        for number, (row, trial) in enumerate(self._retrials.trials(rows)):
            try:
                watched = self.watcher.watch(trial)
            except BadInput as error:
                raise in_trial(error, row.fault) from None
            self._retrials.confirm(row, watched.rerun)
            stages = (
                SILENT if step is None else step for step in (watched.signature.spread_step, watched.wrong_output)
            )
            activation = watched.signature.activation or 0
            stored = row.row, trial_model(row.fault), row.outcome, row.weight
            repeats = any(fault.every for fault in trial.faults)
            trials.append((*stored, _is_held_out(row, self._seed), repeats, activation, *stages))
            # A check that fires without any fault says nothing of this one.
            checks = np.flatnonzero((watched.alarms != SILENT) & ~self.fires_in_golden)
            raised = np.empty(len(checks), ALARM)
            raised["trial"], raised["check"], raised["step"] = number, checks, watched.alarms[checks].clip(activation)
            alarms.append(raised)
        return _Batch(np.array(trials, TRIAL), np.concatenate(alarms))


def _false_alarms(panel: Panel, runs: Sequence[Golden]) -> Array:
    alarms = [panel.alarms_in(fault_free(run).views(), run.summary.ending, run.steps) != SILENT for run in runs]
    return np.array(alarms, bool).reshape(len(runs), len(panel.checks))


def measure(
    results: Results, inquiry: Inquiry, panel: Panel, checking: Sequence[Golden], progress: Callable[[Progress], None]
) -> Measured:
    """The chosen experiments must share one golden run."""
    latest: Measuring | None = None
    golden_steps = 0

    def prepare(experiment: Experiment) -> Measuring:
        nonlocal latest, golden_steps
        latest, golden_steps = Measuring(experiment, inquiry, panel), experiment.settings["golden_steps"]
        return latest

    with closing(digest_rows(results, inquiry, prepare, progress)) as digests:
        batches, first = list(digests), 0
    if latest is None:
        if inquiry.model:
            raise BadInput(
                f"{results.path} has no {inquiry.model} trial with an outcome: `tracer report` has its models"
            )
        raise no_outcomes(results)
    for batch in batches:
        batch.alarms["trial"] += first
        first += len(batch.trials)
    trials, alarms = (np.concatenate(column) for column in zip(*batches, strict=True))
    false_alarms = _false_alarms(panel, checking)
    return Measured(panel, trials, alarms, latest.watcher.costs, latest.fires_in_golden, false_alarms, golden_steps)
