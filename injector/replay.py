"""Running a campaign's trials again."""

import dataclasses
import os
from pathlib import Path

from injector.criteria import Criteria, Judge
from injector.faults.custom import Model, load_model
from injector.golden import Golden
from injector.golden_run import default_hang_steps
from injector.inject import inject
from injector.results.file import Experiment, Results, Row, damaged
from tracer.errors import BadInput
from tracer.files import PathName
from tracer.plugins import Plugin, require_same
from tracer.record import MOST_STEPS
from tracer.trace.file import Trace


def golden_of(experiment: Experiment, golden: Trace | None = None) -> Trace:
    """The experiment's golden run: the one given, or else the one where it was, or beside the results."""
    results, path = experiment.results.path, Path(experiment.settings["golden"])
    if golden is None:
        found = next((place for place in (path, results.parent / path.name) if os.path.isfile(place)), None)
        if found is None:
            raise BadInput(f"{results} needs its golden run {path} to run trials again, and that is missing")
        golden = Trace(found)
    if golden.digest != experiment.settings["golden_digest"]:
        raise BadInput(f"{results} was made from {path} as it was then, and {golden.path} is not that recording")
    if golden.summary.steps != experiment.settings["golden_steps"]:
        raise damaged(results, "it miscounts its golden run's steps")
    return golden


def _hang_steps(experiment: Experiment) -> int:
    """A trial that hangs is recorded for all of them, so a file cannot ask for just any number."""
    steps = experiment.settings["hang_steps"]
    if steps > max(MOST_STEPS, default_hang_steps(experiment.settings["golden_steps"])):
        raise BadInput(
            f"{experiment} lets a trial take {steps:,} steps, and over {MOST_STEPS:,} are not run again: "
            "give the fault to `tracer inject` yourself, with --hang-steps"
        )
    return steps


def criteria_of(experiment: Experiment, check: Plugin | None = None) -> Criteria:
    """The experiment's own. A results file never makes code run, so its `check` must be named again."""
    require_same(check, experiment.settings["check"], experiment.results.path, "--check")
    stored = {field.name: experiment.settings[field.name] for field in dataclasses.fields(Criteria)}
    stored |= {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
    stored |= {"check": check, "hang_steps": _hang_steps(experiment)}
    return Criteria(**stored)


def model_of(experiment: Experiment, custom_model: Plugin | None) -> type[Model] | None:
    """The experiment's custom model, if it has one. That too must be named again."""
    if (identity := experiment.settings["custom_model"]) is None:
        return None
    require_same(custom_model, identity, experiment, "--custom-model")
    return load_model(custom_model)


def ready_to_rerun(experiment: Experiment, golden: Trace | None, simulator: Plugin | None) -> tuple[Golden, Judge]:
    """The judge has no `check`, since the rows have their outcomes."""
    settings = experiment.settings
    run = Golden(golden_of(experiment, golden), simulator, settings["swaps"])
    criteria = Criteria(detect_functions=tuple(settings["detect_functions"]), hang_steps=_hang_steps(experiment))
    return run, Judge(run, criteria)


def row_trial(
    results: Results, row: int, golden: Trace, check: Plugin | None = None, custom_model: Plugin | None = None
) -> tuple[Row, Criteria, list[str]]:
    """A row, with its criteria and swaps. Rows are numbered from 1, as `export` gives them."""
    found = results.row(row)
    experiment = results.experiments[found.experiment]
    golden_of(experiment, golden)
    model_of(experiment, custom_model)
    return found, criteria_of(experiment, check), experiment.settings["swaps"]


def replay(
    golden: Trace,
    output: PathName,
    results: Results,
    row: int,
    check: Plugin | None = None,
    simulator: Plugin | None = None,
    custom_model: Plugin | None = None,
) -> Trace:
    stored, criteria, swaps = row_trial(results, row, golden, check, custom_model)
    return inject(golden, output, [stored.fault], criteria, simulator, swaps, custom_model, stored)
