"""`tracer detectors`: which check, placed where, catches the most of a campaign's faults for the least."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from injector.detectors import families
from injector.detectors.advice import Advice, Budget, advise, best_order
from injector.detectors.custom import load_detector
from injector.detectors.inputs import inputs_of
from injector.detectors.measured import Measured
from injector.detectors.measuring import measure
from injector.detectors.panel import Panel, names_of, training_on
from injector.detectors.scores import Score, Scorer
from injector.replay import ready_to_rerun
from injector.results.cautions import has_draws
from injector.results.file import Experiment, Results
from injector.results.tables import Table
from injector.signatures import Inquiry, Progress, chosen_experiments
from propagate.detectors.base import Detector
from propagate.outcome import Outcome
from tracer.binary.names import suggestion
from tracer.errors import BadInput
from tracer.plugins import Plugin
from tracer.trace.file import Trace
from tracer.trace.tables import Array

_STEPS, _FEWEST_TRIALS, _MOST_TRIALS = 200_000_000, 50, 2000
ALL, ALL_SOUND, ALL_ASSERTIONS = "all", "all-without-false-alarms", "all-assertions"


@dataclass(frozen=True, kw_only=True)
class Setup:
    train: Sequence[Trace] = ()  # by default, the golden run
    check: Sequence[Trace] = ()  # fault-free runs in which to look for false alarms
    custom: Sequence[Plugin] = ()  # the user's own detectors
    only: Sequence[str] = ()  # by default, every detector
    combine: Sequence[str] = ()  # each is names joined by "+"
    settings: Sequence[str] = ()  # each like "watchdog.timeout=5000"
    budget: Budget = field(default_factory=Budget)
    whole: bool = False  # without a `sample` in the inquiry, take every trial and not just as many as are quick


class Kind(StrEnum):
    DETECTOR = "detector"
    IDEAL = "ideal"
    COMBINATION = "combination"


class Scored(NamedTuple):
    name: str
    kind: Kind
    summary: str
    score: Score


class Evaluation(NamedTuple):
    trained_on: list[Path]
    trains_on_golden: bool  # which flatters the detectors that learn
    checked_on: list[Path]
    outcomes: Counter[Outcome]  # of the faults that were run again
    population: int  # the campaign's faults with an outcome, which those are a sample of
    has_classes: bool  # some rows stand for several faults
    scores: list[Scored]
    order: list[tuple[str, Score]]  # the detectors in the order in which to add them, scored on the held-out half
    tables: list[Table]  # the families' own
    advice: Advice
    measured: Measured


def quick_sample(golden_steps: int) -> int:
    return min(max(_STEPS // golden_steps, _FEWEST_TRIALS), _MOST_TRIALS)


def _kinds(setup: Setup) -> list[type[Detector]]:
    """Those to train."""
    kinds = [*families.DETECTORS, *map(load_detector, setup.custom)]
    names = Counter([ALL, ALL_SOUND, ALL_ASSERTIONS, *(name for kind in kinds for name in names_of(kind))])
    if twice := [name for name, count in names.items() if count > 1]:
        raise BadInput(f"two detectors are called {twice[0]}: give yours another name, or name it once")
    known = [name for kind in kinds for name in names_of(kind)]
    for name in [*setup.only, *(name for combined in setup.combine for name in combined.split("+"))]:
        if name not in known:
            raise BadInput(f"there is no detector {name}{suggestion(name, known) or ': there are ' + ', '.join(known)}")
        if setup.only and name not in setup.only:
            raise BadInput(f"--combine names {name}, which --only leaves out")
    return [kind for kind in kinds if not setup.only or names_of(kind).keys() & set(setup.only)]


def _experiments(results: Results, inquiry: Inquiry) -> list[Experiment]:
    experiments = chosen_experiments(results, inquiry)
    if len({experiment.settings["golden_digest"] for experiment in experiments}) > 1:
        raise BadInput(
            f"the experiments of {results.path} have different golden runs: "
            f"choose one, as with --experiment {shlex.quote(experiments[0].settings['name'])}"
        )
    return experiments


def _joined(checks: Sequence[Array]) -> Array:
    return np.unique(np.concatenate([np.zeros(0, np.int64), *checks]))


def _scores(
    measured: Measured, scorer: Scorer, named: dict[str, Array], practical: Array, combine: Sequence[str]
) -> Iterator[Scored]:
    for name, checks in named.items():
        kind = Kind.IDEAL if name in measured.panel.ideal_names else Kind.DETECTOR
        yield Scored(name, kind, measured.panel.names[name], scorer.score(checks))
    combinations = {ALL: ("every detector that a program could have", practical)}
    if len(measured.false_alarms):
        combinations[ALL_SOUND] = "the same, less the checks that raised a false alarm", measured.sound(practical)
    if len(assertions := measured.assertions_among(practical)):
        combinations[ALL_ASSERTIONS] = "every check that can be pasted as C", assertions
    for names in combine:
        combinations[names] = "these together", _joined([named[name] for name in names.split("+")])
    for name, (summary, checks) in combinations.items():
        yield Scored(name, Kind.COMBINATION, summary, scorer.score(checks))


def evaluate_detectors(
    results: Results,
    setup: Setup = Setup(),
    inquiry: Inquiry = Inquiry(),  # noqa: B008
    progress: Callable[[Progress], None] = lambda _progress: None,
) -> Evaluation:
    """Train the detectors, run a sample of the trials again under them, and score them.

    Of the inquiry, `origin`, `probes` and `clock` are not used.
    """
    kinds, experiments = _kinds(setup), _experiments(results, inquiry)
    golden, _ = ready_to_rerun(experiments[0], inquiry.golden, inquiry.simulator)
    inputs = inputs_of(golden, setup.train, setup.check)
    training = training_on(golden, inputs.training, setup.settings)
    panel = Panel([kind(training) for kind in kinds])
    training.settings.refuse_unused()
    sample = inquiry.sample or (None if setup.whole else quick_sample(golden.steps))
    shown = [Progress(0, 0, 0)]

    def show(latest: Progress) -> None:
        shown[0] = latest
        progress(latest)

    measured = measure(results, replace(inquiry, sample=sample, origin=None), panel, inputs.checking, show)
    outcomes = Counter({outcome: measured.weight(measured.ended_in(outcome)) for outcome in Outcome})
    population = shown[0].population
    sampled = outcomes.total() < population or any(one.is_sampled or has_draws(one.settings) for one in experiments)
    named = {name: measured.checks_of(name) for name in panel.names if not setup.only or name in setup.only}
    real = {name: checks for name, checks in named.items() if name not in panel.ideal_names}
    practical = _joined([*real.values()])
    return Evaluation(
        trained_on=[run.trace.path for run in inputs.training],
        trains_on_golden=inputs.trains_on_golden,
        checked_on=[run.trace.path for run in inputs.checking],
        outcomes=+outcomes,
        population=population,
        has_classes=any(one.settings["classes"] for one in experiments),
        scores=[*_scores(measured, Scorer(measured, sampled), named, practical, setup.combine)],
        order=best_order(measured, {name: measured.sound(checks) for name, checks in real.items()}),
        tables=[] if setup.only else [table for tables in families.TABLES for table in tables(measured)],
        advice=advise(measured, practical, setup.budget),
        measured=measured,
    )
