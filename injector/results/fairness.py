"""Whether two experiments can be compared, and what besides the program differs between them."""

import json
import re
from collections.abc import Iterator

from injector.golden_run import default_hang_steps
from injector.replay import golden_of
from injector.results.cautions import has_draws, lacks_timeline
from injector.results.file import Experiment
from tracer.errors import BadInput
from tracer.text import some

# Any other setting changes which faults there are or how they are judged, so a new one is pointed out unasked.
_EXPECTED_TO_DIFFER = {
    *("golden", "golden_digest", "golden_steps", "program_digest", "command", "hang_steps", "faults", "space"),
    *(
        "name",
        "sample",
        "margin",
        "seed",
        "probes",
        "shortcuts",
        "shard_size",
        "classes",
        "timeline",
        "fault_file",
        "knows_globals",
    ),
}
_OPERANDS = "SELECT operand FROM targets WHERE id IN (SELECT target FROM runs WHERE position BETWEEN ? AND ?)"


def check_comparable(before: Experiment, after: Experiment) -> None:
    for experiment in (before, after):
        if not experiment.settings["finished"]:
            raise BadInput(
                f"{experiment} is unfinished, and its trials stand for no others: "
                "the same `tracer campaign` command resumes it"
            )
    old, new = ("paired " * one.settings["pairs"] + (one.settings["model"] or "listed") for one in (before, after))
    if old != new:
        raise BadInput(
            f"{before} has {old} faults and {after} has {new} faults, which are counted differently: "
            "run both with one --model"
        )
    if before.settings["fault_list_digest"] != after.settings["fault_list_digest"]:
        raise BadInput(f"{before} and {after} ran different lists of faults: run one list on both, or use --model")


def _differ(what: str, before: object, after: object) -> str:
    return f"{what}: {json.dumps(before):.100} before, and {json.dumps(after):.100} after"


def _settings(before: Experiment, after: Experiment) -> Iterator[str]:
    old, new = before.settings, after.settings
    for name in sorted((old.keys() | new.keys()) - _EXPECTED_TO_DIFFER):
        if (old.get(name) or None) != (new.get(name) or None):
            is_added = name in ("detect_functions", "detect_statuses") and not old.get(name)
            excuse = ". That is right if the first program has no checks of its own" * is_added
            yield _differ(f"the setting {name} differs", old.get(name), new.get(name)) + excuse
    chosen = any(one["hang_steps"] != default_hang_steps(one["golden_steps"]) for one in (old, new))
    if chosen and old["hang_steps"] != new["hang_steps"]:
        yield _differ("the setting hang_steps differs", old["hang_steps"], new["hang_steps"])
    if has_draws(old) or has_draws(new):
        yield "the times were drawn, so the numbers neither grow with the run nor allow for the luck of the draw"
    if lacks_timeline(old) != lacks_timeline(new):
        yield (
            "one has classes from 0.2.0, which count for the function that next uses their bits, "
            "so the totals compare and the functions do not: run that campaign again"
        )
    if old["command"][1:] != new["command"][1:]:
        yield _differ("the arguments differ", old["command"][1:], new["command"][1:])
    has_lines = {bool(one.results.query("SELECT 1 FROM lines LIMIT 1")) for one in (before, after)}
    if len(has_lines) > 1 and not old["targets"]:
        yield f"only one was built with -g, so they cover different code: {old['faults']}; {new['faults']}"


def _variables(before: Experiment, after: Experiment) -> Iterator[str]:
    """An optimiser can leave a variable with no writes to strike, though its value is as exposed as ever."""
    if all(one.settings["model"] == "var" and one.fault_count == one.settings["space"] for one in (before, after)):
        old, new = (
            {re.split(r"[.\[]", name)[0] for (name,) in one.results.query(_OPERANDS, *one.span)}
            for one in (before, after)
        )
        if lost := sorted(old - new):
            yield f"some variables are struck only before, which may be the optimiser's doing: {some(lost)}"


def _runs(before: Experiment, after: Experiment) -> Iterator[str]:
    try:
        old, new = golden_of(before), golden_of(after)
    except BadInput:
        yield "a golden run is missing or has changed, so it is not known whether both had the same input"
        return
    if old.stdin != new.stdin:
        yield "the golden runs read different standard input"
    if sorted(old.summary.launch.environment) != sorted(new.summary.launch.environment):
        yield "the golden runs have different environments"
    if old.summary.launch.isa != new.summary.launch.isa:
        yield _differ("the instruction sets differ", old.summary.launch.isa, new.summary.launch.isa)
    if old.summary.threads != new.summary.threads:
        yield _differ("the numbers of threads differ", old.summary.threads, new.summary.threads)
    elif old.summary.threads > 1 and old.summary.launch.schedule != new.summary.launch.schedule:
        yield "the golden runs have different schedules, which alone can change the outcomes"
    code = {mapping.name for trace in (old, new) for mapping in trace.summary.code_mappings}
    for path in sorted(set(old.copied_files) & set(new.copied_files) - code):
        if old.file(path).data != new.file(path).data:
            yield f"the golden runs read different contents from {path}"
    if sorted(old.outputs.values()) != sorted(new.outputs.values()):
        yield "the golden runs have different output, so they may not do the same work"


def caveats(before: Experiment, after: Experiment) -> list[str]:
    same_run = before.settings["golden_digest"] == after.settings["golden_digest"]
    return [*_settings(before, after), *_variables(before, after), *(() if same_run else _runs(before, after))]
