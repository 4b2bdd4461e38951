"""Counts and rates of outcomes. Fault models are counted in different units, so they are never pooled."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from injector.results.counting import Key, counts, detections_of
from injector.results.coverage import Branch, Line
from injector.results.detection import Aftermath, Figures
from injector.results.file import Experiment, Results
from injector.results.keys import GROUPS
from injector.results.statistics import wilson_interval
from injector.results.targets import Flip
from injector.results.weights import Weighted, Weights, read_weights, weighted
from propagate.outcome import FAILURES, Outcome
from tracer.binary.dwarf import is_library_source
from tracer.errors import BadInput
from tracer.files import PathName

_OF_THE_FILE = ("golden", "fault_file", "finished")
_OF_THE_INPUT = ("golden_digest", "golden_steps", "command", "hang_steps", "space", "classes", "shard_size")
_OF_NO_EFFECT = ("name", "seed", "probes", "shortcuts", "timeline", "tool_version", "knows_globals")


class Tally(NamedTuple):
    model: str
    values: tuple[str | int, ...]  # one for each key
    counts: Counter[Outcome]
    sampled: bool  # its rates are estimates, and have intervals
    experiment: str  # what the faults were in
    finished: bool  # else its trials are the earliest, and stand for no others
    figures: Figures
    weighted: Weighted | None = None  # of mutants, where operators were given weights

    @property
    def group(self) -> str | int:
        return self.values[0] if len(self.values) == 1 else " / ".join(map(str, self.values))

    @property
    def trials(self) -> int:
        return self.counts.total()

    @property
    def rated(self) -> int:
        return sum(count for outcome, count in self.counts.items() if outcome.is_rated)

    @property
    def failures(self) -> int:
        return sum(self.counts[outcome] for outcome in FAILURES)

    def rate(self, outcome: Outcome) -> float | None:
        return self.counts[outcome] / self.rated if outcome.is_rated and self.rated else None

    def interval(self, outcome: Outcome) -> tuple[float, float] | None:
        """Wilson's, at 95%."""
        return (
            wilson_interval(self.counts[outcome], self.rated)
            if self.sampled and self.rate(outcome) is not None
            else None
        )


class Campaign(NamedTuple):
    name: str
    settings: dict[str, Any]
    tallies: list[Tally]  # one for each model, with the name as its group
    groups: list[Tally]  # of this campaign alone


class Spread(NamedTuple):
    """How far an outcome's rate differs between inputs."""

    model: str
    faults: str
    outcome: Outcome
    least: float
    greatest: float


class Report(NamedTuple):
    campaigns: list[Campaign]
    keys: tuple[str, ...]
    inputs: int  # different golden runs
    groups: list[Tally]  # over the campaigns that differ only in their input, most failures first
    spreads: list[Spread]
    line_count: int
    unreached_lines: list[Line]
    one_way_branches: list[Branch]
    headers: list[str]  # the system's, whose templates and inline functions ran in the covered code


@dataclass
class _Group:
    counts: Counter[Outcome] = field(default_factory=Counter)
    aftermath: Aftermath = field(default_factory=Aftermath)
    operators: dict[str, Counter[Outcome]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, other: "_Group") -> None:
        self.counts.update(other.counts)
        self.aftermath.add(other.aftermath)
        for operator, outcomes in other.operators.items():
            self.operators[operator].update(outcomes)


def _groups(experiment: Experiment, keys: Sequence[str]) -> dict[Key, _Group]:
    settings, groups = experiment.settings, defaultdict[Key, _Group](_Group)
    for key, outcomes in counts(experiment, (*keys, "operator", "latent")).items():
        *shared, operator, is_latent = key
        latent = outcomes.total() * (is_latent == 1) if settings["knows_globals"] else None
        groups[tuple(shared)].add(_Group(outcomes, Aftermath(experiment.detects, latent), {operator: outcomes}))
    for key, detections in detections_of(experiment, keys).items() if experiment.detects else ():
        if key in groups:  # a running campaign grows between the two readings
            groups[key].aftermath.detections.append(detections)
    return groups


def _without(settings: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in names}


def _labels(experiments: Sequence[Experiment]) -> list[str]:
    """Experiments that differ only in their input share a label, and no others do."""
    kinds = [_without(one.settings, *_OF_THE_FILE, *_OF_THE_INPUT, *_OF_NO_EFFECT) for one in experiments]
    labels: list[str] = []
    for kind, experiment in zip(kinds, experiments, strict=True):
        faults, first = experiment.settings["faults"], kinds.index(kind)
        new = f"{faults}, as in {experiment}" if faults in labels else faults
        labels.append(labels[first] if first < len(labels) else new)
    return labels


def _spreads(campaigns: Sequence[Campaign]) -> list[Spread]:
    rates: dict[tuple[str, str, Outcome], dict[str, float]] = defaultdict(dict)
    for campaign in campaigns:
        for tally in campaign.tallies:
            for outcome in Outcome:
                if tally.finished and (rate := tally.rate(outcome)) is not None:
                    rates[tally.model, tally.experiment, outcome][campaign.settings["golden_digest"]] = rate
    return [Spread(*key, min(seen.values()), max(seen.values())) for key, seen in rates.items() if len(seen) > 1]


def _unreached(opened: Sequence[Results]) -> tuple[int, list[Line], list[Branch], list[str]]:
    """No input is expected to reach all of a system header, so its lines count only where there are no others."""
    lines: dict[tuple[str, int], bool] = defaultdict(bool)
    branches: dict[int, Branch] = {}
    for results in opened:
        for path, line, reached in results.query("SELECT * FROM lines"):
            lines[path, line] |= bool(reached)
        for address, place, taken, not_taken in results.query("SELECT * FROM branches"):
            seen = branches.get(address, Branch(address, place, False, False))
            branches[address] = Branch(address, place, seen.taken or bool(taken), seen.not_taken or bool(not_taken))
    own = {(path, line): reached for (path, line), reached in lines.items() if not is_library_source(path)} or lines
    unreached = [Line(*line, False) for line, reached in sorted(own.items()) if not reached]
    one_way = sorted(branch for branch in branches.values() if branch.taken != branch.not_taken)
    return len(own), unreached, one_way, sorted({path for path, line in lines.keys() - own.keys() if lines[path, line]})


def _check_comparable(experiments: Sequence[Experiment]) -> None:
    for n, experiment in enumerate(experiments):
        if experiment.settings["program_digest"] != experiments[0].settings["program_digest"]:
            raise BadInput(f"{experiments[0]} and {experiment} are of different programs: report on each by itself")
        same = _without(experiment.settings, *_OF_THE_FILE)
        if twin := next((other for other in experiments[:n] if _without(other.settings, *_OF_THE_FILE) == same), None):
            raise BadInput(f"{twin} and {experiment} hold the same campaign, which would be counted twice")


def _tallies(
    members: Sequence[Experiment], label: str, groups: dict[Key, _Group], deadline: int | None, weights: Weights
) -> list[Tally]:
    finished = all(member.settings["finished"] for member in members)
    sampled = finished and len(members) == 1 and members[0].is_sampled  # several samples are no one sample
    tallies = (
        Tally(
            key[0],
            key[1:],
            one.counts,
            sampled,
            label,
            finished,
            one.aftermath.figures(one.counts, sampled, deadline),
            weighted(one.operators, weights),
        )
        for key, one in groups.items()
    )
    return sorted(tallies, key=lambda one: (one.model, -one.failures, -one.counts[Outcome.SDC], str(one.group)))


def _keys(by: str | Sequence[str] | None) -> tuple[str, ...]:
    texts = [by] if isinstance(by, str) else by or []
    keys = tuple({key.strip().lower().replace("-", "_"): None for text in texts for key in text.split(",")})
    if unknown := [key for key in keys if key not in GROUPS]:
        raise BadInput(f"cannot group by {unknown[0] or 'nothing'}: use {', '.join(GROUPS)}")
    return keys


def _check_labelled(results: Results, keys: Sequence[str]) -> None:
    later = [key for key in keys if key in (*Flip._fields, "latent") and key not in ("alignment", "field")]
    if later and results.version == 1:
        raise BadInput(f"{results.path} is of results format 1, which has no {later[0]}: run the campaign again")


def _check_deadline(experiments: Sequence[Experiment], deadline: int | None) -> None:
    if deadline is not None and deadline < 0:
        raise BadInput("--deadline takes a number of steps from 0 up")
    if deadline is not None and not any(one.detects for one in experiments):
        raise BadInput("--deadline is for detections: run the campaign with --detect-function or --detect-status")


def report(
    paths: Sequence[PathName],
    by: str | Sequence[str] | None = None,
    deadline: int | None = None,
    weights: str | Mapping[str, float] | None = None,
) -> Report:
    """Report on campaigns of one program, each on its own input. `by` names keys of GROUPS, in a list or by commas.

    A detection with a latency of more than `deadline` steps is late. `weights` gives each mutation operator its share.
    """
    keys, shares = _keys(by), {} if weights is None else read_weights(weights)
    with ExitStack() as stack:
        opened = [stack.enter_context(closing(Results(path))) for path in paths]
        experiments = [experiment for results in opened for experiment in results.experiments]
        _check_comparable(experiments)
        _check_deadline(experiments, deadline)
        campaigns, members = [], defaultdict[str, list[Experiment]](list)
        groups = defaultdict[str, dict[Key, _Group]](lambda: defaultdict(_Group))
        for experiment, label in zip(experiments, _labels(experiments), strict=True):
            _check_labelled(experiment.results, keys)
            totals = defaultdict[Key, _Group](_Group)
            for key, group in (own := _groups(experiment, keys)).items():
                totals[key[0], str(experiment)].add(group)
                groups[label][key].add(group)
            members[label].append(experiment)
            tallies = (_tallies([experiment], label, part, deadline, shares) for part in (totals, own if keys else {}))
            campaigns.append(Campaign(str(experiment), experiment.settings, *tallies))
        grouped = (
            [one for label in groups for one in _tallies(members[label], label, groups[label], deadline, shares)]
            if keys
            else []
        )
        if shares and not any(tally.weighted for campaign in campaigns for tally in campaign.tallies):
            raise BadInput("no mutant of a weighted operator has an outcome here: --by operator lists those that do")
        inputs = len({experiment.settings["golden_digest"] for experiment in experiments})
        return Report(campaigns, keys, inputs, grouped, _spreads(campaigns), *_unreached(opened))
