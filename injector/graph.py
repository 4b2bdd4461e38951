"""A campaign's propagation graph, and the user's own analysis of its signatures."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

from injector.results.file import Results
from injector.signatures import Inquiry, Progress, Traced, clock_of, digest_signatures, no_outcomes, trial_model
from propagate.campaign_graph import CampaignGraph, Fold
from propagate.outcome import Outcome
from tracer.errors import BadInput
from tracer.plugins import Plugin

_ORIGINS_NAMED = 8


class Graphs(NamedTuple):
    whole: CampaignGraph
    each: list[CampaignGraph]  # for each injected location, if that was asked for, most trials first
    models: set[str]  # of the faults
    analysis: object  # what the plug-in returned
    analysis_error: BadInput | None  # what it raised


class _Folded(NamedTuple):
    folds: dict[str | None, Fold]  # by origin, and under None for all
    models: set[str]
    trials: list[Traced]  # only for an analysis


class _Folding:
    def __init__(self, each: bool, keeps_trials: bool) -> None:
        self._each, self._keeps_trials = each, keeps_trials
        self.folds = defaultdict[str | None, Fold](Fold)
        self.models: set[str] = set()
        self.error: Exception | None = None

    def digest(self, trials: Iterator[Traced]) -> _Folded:
        folded = _Folded(defaultdict(Fold), set(), [])
        for trial in trials:
            for origin in (None, trial.origin) if self._each else (None,):
                folded.folds[origin].add(trial.signature, Outcome(trial.row.outcome), trial.row.weight)
            folded.models.add(trial_model(trial.row.fault))
            if self._keeps_trials:
                folded.trials.append(trial)
        return folded

    def merge(self, batches: Iterator[_Folded]) -> Iterator[Traced]:
        """An error of ours ends the trials and waits in `error`, so that the analysis is not blamed for it."""
        try:
            for batch in batches:
                for origin, fold in batch.folds.items():
                    self.folds[origin].merge(fold)
                self.models |= batch.models
                yield from batch.trials
        except Exception as error:
            self.error = error


def _no_trials(results: Results, inquiry: Inquiry) -> BadInput:
    if inquiry.origin is None:
        return no_outcomes(results)
    variables = results.query("SELECT DISTINCT operand FROM targets WHERE model = 'var' LIMIT ?", _ORIGINS_NAMED)
    known = f"its variables include {', '.join(name for (name,) in variables)}, and " if variables else ""
    if in_code := results.query("SELECT model FROM targets WHERE model IN ('mutate', 'encoding', 'fetch') LIMIT 1"):
        known += f"{in_code[0][0]} faults strike code and no variable, so --probe shows those that reach one, and "
    return BadInput(
        f"no trial of {results.path}{' in the sample' if inquiry.sample else ''} was injected at {inquiry.origin}: "
        f"{known}--each lists every injected location"
    )


def campaign_graph(
    results: Results,
    inquiry: Inquiry = Inquiry(),  # noqa: B008
    *,
    each: bool = False,
    analysis: Plugin | None = None,
    progress: Callable[[Progress], None] = lambda _progress: None,
) -> Graphs:
    """Run the trials again and fold their signatures. With `each`, also into a graph for each injected location.

    `analysis` is called once, with an iterator of the trials as `Traced`. If it raises, the graphs are still whole.
    """
    clock, analyse = clock_of(results, inquiry), analysis.load() if analysis else None
    folding, answer, failure = _Folding(each, analyse is not None), None, None
    with closing(digest_signatures(results, inquiry, folding.digest, progress)) as batches:
        trials = folding.merge(batches)
        try:
            answer = analyse(trial for trial in trials) if analyse else None  # closing that leaves ours open
        except BadInput as error:
            failure = error
        for _ in trials:
            pass
    if folding.error:
        raise folding.error
    if not folding.folds:
        raise _no_trials(results, inquiry)
    whole = folding.folds.pop(None).graph(clock, inquiry.origin)
    graphs = [fold.graph(clock, origin) for origin, fold in folding.folds.items()]
    return Graphs(whole, sorted(graphs, key=lambda one: (-one.trials, one.origin)), folding.models, answer, failure)
