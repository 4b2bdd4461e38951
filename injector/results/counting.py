"""An experiment's faults, summed in SQL under any keys. A row counts as often as its weight.

Under a key of the code, each member of a class counts for the instruction at which it strikes.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from injector.results.file import Experiment
from injector.results.keys import GROUPS
from injector.results.latencies import CoveredSteps, Detection, Detections
from injector.results.timeline import JOINS, Timeline, classes_by
from propagate.outcome import Outcome

KEYS_OF_CODE = ("function", "line", "source", "instruction")
NO_GROUP = "(none)"
Key = tuple[Any, ...]  # a model, then the value of each key
Counts = dict[Key, Counter[Outcome]]


def _kept(keys: Sequence[str]) -> str:
    return "target, verdict, bit" if "bit" in keys else "target, verdict"


def _key(model: str, values: Sequence[Any], blank: str) -> Key:
    return model, *(blank if value in (None, "") else value for value in values)


def _splits_classes(experiment: Experiment, keys: Sequence[str]) -> bool:
    return experiment.settings["timeline"] and any(key in KEYS_OF_CODE for key in keys)


def _columns(keys: Sequence[str], of_code: bool) -> list[str]:
    """The keys of the code, or the others. The rest are left open, for `_filled`."""
    return [GROUPS[key] if (key in KEYS_OF_CODE) == of_code else "NULL" for key in keys]


def _filled(values: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    return [other if value is None else value for value, other in zip(values, others, strict=True)]


def _member_counts(experiment: Experiment, keys: Sequence[str], blank: str) -> Counts:
    timeline, found = Timeline(experiment), defaultdict[Key, Counter[Outcome]](Counter)
    places, columns = timeline.described(_columns(keys, True)), ["outcome", "model", *_columns(keys, False)]
    for (outcome, model, *values), classes in classes_by(experiment, _kept(keys), columns):
        by_place = Counter[tuple[Any, ...]]()
        for site, faults in timeline.faults(classes):
            by_place[places[site]] += faults
        for place, faults in by_place.items():
            found[_key(model, _filled(values, place), blank)][Outcome(outcome)] += faults
    return found


def counts(experiment: Experiment, keys: Sequence[str] = (), blank: str = NO_GROUP) -> Counts:
    """How many faults had each outcome. Keys are those of GROUPS."""
    if _splits_classes(experiment, keys):
        return _member_counts(experiment, keys, blank)
    kept = _kept(keys)
    counted = f"SELECT {kept}, sum(weight) AS faults FROM runs WHERE position BETWEEN ? AND ? GROUP BY {kept}"
    joined = f"({counted}) {JOINS}"
    columns = ", ".join(["outcome", "model", *(GROUPS[key] for key in keys)])
    found: Counts = defaultdict(Counter)
    query = f"SELECT sum(faults), {columns} FROM {joined} GROUP BY {columns}"
    for faults, outcome, model, *values in experiment.results.query(query, *experiment.span):
        found[_key(model, values, blank)][Outcome(outcome)] += faults
    return found


def _member_detections(
    experiment: Experiment, keys: Sequence[str], found: dict[Key, list[Detection]]
) -> dict[Key, Detections]:
    timeline, places = Timeline(experiment), defaultdict[tuple[Any, ...], list[int]](list)
    for site, place in enumerate(timeline.described(_columns(keys, True))):
        places[place].append(site)
    names, groups, split = list(found), [np.array(detections) for detections in found.values()], {}
    for place, sites in places.items() if found else ():
        for number, detections in timeline.detections(sites, groups):
            model, *values = names[number]
            split[_key(model, _filled(place, values), NO_GROUP)] = detections
    return split


def detections_of(experiment: Experiment, keys: Sequence[str]) -> dict[Key, Detections]:
    """Where no row stands for a class, only latencies matter, so each is taken to strike at step 0."""
    query = experiment.results.query
    stretches = query("SELECT first, length FROM stretches WHERE experiment = ? ORDER BY first", experiment.number)
    struck, ended = ("activation", "last_step") if stretches else ("0", "last_step - activation")
    kept, times = _kept(keys), "struck, ended, weight"
    counted = f"""
        SELECT {kept}, {struck} AS struck, {ended} AS ended, weight, count(*) AS trials FROM runs
        WHERE position BETWEEN ? AND ? AND verdict IN (SELECT id FROM verdicts WHERE outcome = 'detected')
        GROUP BY {kept}, {times}
    """
    splits = _splits_classes(experiment, keys)
    columns = ", ".join([times, "model", *(_columns(keys, False) if splits else (GROUPS[key] for key in keys))])
    found, covered = defaultdict[Key, list[Detection]](list), CoveredSteps(stretches)
    for trials, activation, last_step, weight, model, *values in query(
        f"SELECT sum(trials), {columns} FROM ({counted}) {JOINS} GROUP BY {columns}", *experiment.span
    ):
        found[_key(model, values, NO_GROUP)].append(Detection(activation, last_step, weight, trials))
    if splits:
        return _member_detections(experiment, keys, found)
    return {key: Detections(detections, covered) for key, detections in found.items()}
