"""Running a results file's trials again for their signatures, on every core and with no trace on disk."""

import itertools
import re
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from injector.campaign.sampling import shuffled
from injector.campaign.workers import in_workers
from injector.faults import Encoding, Var, parse_fault, parse_trial, split_trial
from injector.inject import refuse_moved
from injector.replay import golden_of, model_of, ready_to_rerun
from injector.rerun import Rerun, Rerunner
from injector.results.file import Experiment, Results, Row
from injector.trials import Trial, lower
from propagate.campaign_graph import Spread
from propagate.outcome import Outcome
from propagate.signature import Comparer
from tracer.binary.names import suggestion
from tracer.errors import BadInput, Failure
from tracer.plugins import Plugin
from tracer.process import End, Ending
from tracer.trace.file import Trace

Digest = TypeVar("Digest")
_STEPS_A_BATCH, _LARGEST_BATCH = 8_000_000, 128  # were every trial as long as the golden run
_ONE_FAULT_A_VARIABLE = """
    SELECT fault FROM trials WHERE model = 'var' AND position BETWEEN ? AND ? GROUP BY operand, fault LIKE '%on=read%'
"""
_RATED = {str(outcome) for outcome in Outcome if outcome.is_rated}


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    """Which trials to run again, and what to watch in them."""

    origin: str | None = None  # keeps those injected at this location, or in a part of it. `*` is a wildcard
    experiment: str | None = None  # keeps those of the experiment with this name
    model: str | None = None  # keeps those of this model, as reports name it
    sample: int | None = None
    seed: int = 0
    probes: tuple[str, ...] = ()  # these two default to each experiment's own
    clock: str | None = None
    golden: Trace | None = None  # where the golden run has moved
    simulator: Plugin | None = None
    custom_model: Plugin | None = None
    jobs: int | None = None


class Traced(NamedTuple):
    row: Row
    origin: str  # the location at which it was injected
    signature: Spread


class Progress(NamedTuple):
    """A row counts as often as its weight says."""

    done: int
    total: int
    population: int  # the trials that `total` is a sample of


def _kind(fault: str) -> str:
    """As reports name it, which tells a flip for one fetch from one for the whole run."""
    model = fault.partition(":")[0]
    return parse_fault(fault).kind if model == Encoding.model else model


def _joined(models: Iterable[str]) -> str:
    return "+".join(sorted(set(models)))


def trial_model(trial: str) -> str:
    """That of all its faults, or several such as "encoding+skip"."""
    return _joined(map(_kind, split_trial(trial))) if ";" in trial else _kind(trial)


def _variable_of(row: Row) -> str | None:
    """Other models' rows do not say what their fault struck: only running them does."""
    return row.operand if row.fault.startswith("var:") and ";" not in row.fault else None


def _origin_of(row: Row, spread: Spread) -> str:
    return _variable_of(row) or spread.struck or row.operand


def is_within(location: str, origin: str | None) -> bool:
    if origin is None:
        return True
    return bool(re.fullmatch(".*".join(map(re.escape, origin.split("*"))) + r"([.\[+].*)?", location, re.DOTALL))


def chosen_experiments(results: Results, inquiry: Inquiry) -> list[Experiment]:
    """With several inputs they are called "NAME on INPUT", and NAME alone means all of those."""
    chosen = [one for one in results.experiments if inquiry.experiment in (None, one.settings["name"])] or [
        one for one in results.experiments if (one.settings["name"] or "").startswith(f"{inquiry.experiment} on ")
    ]
    if not chosen:
        names = [one.settings["name"] for one in results.experiments if one.settings["name"]]
        raise BadInput(
            f"{results.path} has no experiment {inquiry.experiment}{suggestion(inquiry.experiment or '', names)}"
        )
    return chosen


def no_outcomes(results: Results) -> BadInput:
    if not results.is_finished:
        return BadInput(
            f"{results.path} has no trial with an outcome yet: the same `tracer campaign` command resumes it"
        )
    return BadInput(f"{results.path} has no trial with an outcome: all are inactive or unsupported")


def clock_of(results: Results, inquiry: Inquiry) -> str | None:
    clocks = {inquiry.clock or one.settings["clock"] for one in chosen_experiments(results, inquiry)}
    if len(clocks) > 1:
        raise BadInput(f"the experiments of {results.path} have different clocks: choose with --clock or --experiment")
    return clocks.pop()


def _candidates(results: Results, inquiry: Inquiry) -> Iterator[Row]:
    numbers = {experiment.number for experiment in chosen_experiments(results, inquiry)}
    for row in results.rows():
        if row.experiment in numbers and row.outcome in _RATED:
            if inquiry.model and trial_model(row.fault) != _joined(inquiry.model.split("+")):
                continue
            variable = _variable_of(row)
            if variable is None or is_within(variable, inquiry.origin):
                yield row


def _sampled(rows: Iterator[Row], population: int, inquiry: Inquiry) -> Iterator[Row]:
    """Uniform over faults, not rows. A row's weight becomes the number of its faults that are drawn."""
    size, first = min(population, inquiry.sample or population), 0
    places = range(size) if size == population else shuffled(population, inquiry.seed, 0, size).tolist()
    for row in rows:  # a running campaign may have added more, which are not drawn
        drawn, first = bisect_left(places, first + row.weight) - bisect_left(places, first), first + row.weight
        if drawn:
            yield row._replace(weight=drawn)


def _ends_as_stored(row: Row, ending: Ending | None, steps: int) -> bool:
    if row.latency is not None:
        return ending is not None and steps - 1 - (row.activation or 0) == row.latency
    return (ending is not None and ending.kind == End.EXIT) == (row.outcome != Outcome.HANG)


class Retrials:
    """One experiment, ready for its rows."""

    def __init__(self, experiment: Experiment, inquiry: Inquiry) -> None:
        self._experiment = experiment
        self.golden, self.judge = ready_to_rerun(experiment, inquiry.golden, inquiry.simulator)
        self._custom = model_of(experiment, inquiry.custom_model)
        variables = experiment.results.query(_ONE_FAULT_A_VARIABLE, *experiment.span)
        faults = [fault for (text,) in variables for fault in parse_trial(text)]
        Var.look_ahead(self.golden, faults)  # once, not per worker

    def trials(self, rows: list[Row]) -> Iterator[tuple[Row, Trial]]:
        trials = lower(self.golden, [parse_trial(row.fault, self._custom) for row in rows])
        for row, trial in zip(rows, trials, strict=True):
            refuse_moved(row, trial)
            yield row, trial

    def confirm(self, row: Row, rerun: Rerun) -> None:
        if not _ends_as_stored(row, rerun.ending, rerun.steps):
            raise Failure(
                f"row {row.row} of {self._experiment} ({row.fault}) no longer ends as the {row.outcome} that is "
                "stored: run the campaign again with this release"
            )


class Signatures:
    def __init__(self, experiment: Experiment, inquiry: Inquiry) -> None:
        self._retrials, self._origin = Retrials(experiment, inquiry), inquiry.origin
        settings, golden = experiment.settings, self._retrials.golden
        probes, clock = inquiry.probes or settings["probes"], inquiry.clock or settings["clock"]
        self._rerunner = Rerunner(golden, self._retrials.judge)
        self._comparer = Comparer(self._rerunner.golden_run, golden.program, golden.isa, probes, clock)

    def trace(self, rows: list[Row]) -> Iterator[Traced]:
        for row, trial in self._retrials.trials(rows):
            rerun = self._rerunner.run(trial)
            self._retrials.confirm(row, rerun)
            spread = Spread.of(self._comparer.signature(rerun.run, trial.activation, rerun.exits))
            if is_within(origin := _origin_of(row, spread), self._origin):
                yield Traced(row, origin, spread)


def _digests(
    digest: Callable[[list[Row]], Digest], rows: Iterator[Row], golden_steps: int, jobs: int | None
) -> Iterator[tuple[int, Digest]]:
    """Each batch's weight and digest, in order."""
    first, size = [next(rows)], min(max(_STEPS_A_BATCH // golden_steps, 1), _LARGEST_BATCH)
    yield first[0].weight, digest(first)  # here, so that the workers inherit all that it loads
    batches = iter(lambda: list(itertools.islice(rows, size)), [])
    with closing(in_workers(digest, batches, jobs)) as digests:
        yield from ((sum(row.weight for row in batch), digested) for batch, digested in digests)


def digest_rows(
    results: Results,
    inquiry: Inquiry,
    prepare: Callable[[Experiment], Callable[[list[Row]], Digest]],
    progress: Callable[[Progress], None],
) -> Generator[Digest, None, None]:
    """`prepare` is called here for each experiment. What it returns is given batches of its rows, in the workers."""
    for experiment in chosen_experiments(results, inquiry):
        golden_of(experiment, inquiry.golden)  # so that a missing one is found before the work starts
        model_of(experiment, inquiry.custom_model)
    done, population = 0, sum(row.weight for row in _candidates(results, inquiry))
    total = min(population, inquiry.sample or population)
    chosen = _sampled(_candidates(results, inquiry), population, inquiry)
    progress(Progress(done, total, population))
    for number, rows in itertools.groupby(chosen, lambda row: row.experiment):
        experiment = results.experiments[number]
        for count, digested in _digests(prepare(experiment), rows, experiment.settings["golden_steps"], inquiry.jobs):
            done += count
            progress(Progress(done, total, population))
            yield digested


def digest_signatures(
    results: Results,
    inquiry: Inquiry,
    digest: Callable[[Iterator[Traced]], Digest],
    progress: Callable[[Progress], None] = lambda _progress: None,
) -> Generator[Digest, None, None]:
    """What `digest` makes of each batch of trials, in the order of the rows. It runs in the workers."""

    def prepare(experiment: Experiment) -> Callable[[list[Row]], Digest]:
        ready = Signatures(experiment, inquiry)
        return lambda rows: digest(ready.trace(rows))

    return digest_rows(results, inquiry, prepare, progress)


def signatures(results: Results, inquiry: Inquiry = Inquiry()) -> Iterator[Traced]:
    """Each row with its signature, in order. Inactive and unsupported trials have none, and are left out."""
    for batch in digest_signatures(results, inquiry, list):
        yield from batch
