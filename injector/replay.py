"""Running one row of a campaign again, with a trace."""

import dataclasses

from injector.criteria import Criteria
from injector.inject import inject
from injector.plugins import Plugin
from injector.results.file import Results
from tracer.errors import BadInput
from tracer.files import PathName
from tracer.trace.file import Trace


def criteria_of(results: Results, golden: Trace, check: Plugin | None = None) -> Criteria:
    """The campaign's own. A results file never makes code run, so its `check` must be named again."""
    settings = results.settings
    if golden.digest != settings["golden_digest"]:
        raise BadInput(f"{results.path} was made from {settings['golden']}, and {golden.path} is not that recording")
    if (check and check.identity) != settings["check"]:
        raise BadInput(
            f"{results.path} was judged by {settings['check']}: name that same file and function with --check"
            if settings["check"]
            else f"{results.path} was judged without --check"
        )
    stored = {field.name: settings[field.name] for field in dataclasses.fields(Criteria)}
    stored |= {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
    stored["check"] = check
    return Criteria(**stored)


def replay(golden: Trace, output: PathName, results: Results, row: int, check: Plugin | None = None) -> Trace:
    """Rows are numbered from 1, as `export` gives them."""
    return inject(golden, output, [results.row(row).fault], criteria_of(results, golden, check))
