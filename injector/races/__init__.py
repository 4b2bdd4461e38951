"""Searching schedules for a failure, and naming its cause."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from injector.criteria import Criteria
from injector.races.diagnosis import Diagnosis, diagnose
from injector.races.runner import NO_OPERANDS, Attempt, Runner
from injector.races.search import USUAL_SWITCHES, Search, search
from injector.races.shrinking import shrink
from propagate.outcome import Difference, Outcome, first_difference
from propagate.races.findings import Race
from propagate.summaries import load_summaries
from tracer.files import PathName, refuse_overwriting
from tracer.plugins import Plugin
from tracer.trace.file import Trace, refuse_replacing
from tracer.trace.summary import Scope

FAILING_SUFFIX = ".failing"
MOST_DIAGNOSED_STEPS = 40_000_000  # each takes about 110 bytes of memory


class Findings(NamedTuple):
    search: Search | None  # None if the trace itself is diagnosed
    failure: Attempt | None  # None if no schedule that was tried fails, which proves nothing
    trace: Trace | None  # of that failure
    diagnosis: Diagnosis | None  # None too if that run is too long
    stands_in: bool = False  # the trace itself fails, but no one change mends it, so a simpler failure is diagnosed

    @property
    def races(self) -> tuple[Race, ...]:
        return self.diagnosis.races if self.diagnosis else ()


def _wrong_output(runner: Runner, attempt: Attempt, failing: Trace) -> Difference | None:
    """Without a passing run to compare with, no offset is known."""
    if attempt.verdict.outcome != Outcome.SDC:
        return None
    return first_difference(runner.trace.outputs, failing.outputs) or Difference(attempt.verdict.detail, -1)


def races(
    trace: Trace,
    output: PathName | None = None,
    *,
    schedules: int | None = None,
    switches: int = USUAL_SWITCHES,
    seed: int = 0,
    criteria: Criteria | None = None,
    summaries: Sequence[Plugin] = (),
    simulator: Plugin | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Findings:
    """Diagnose a trace that fails. For one that passes, first search for a schedule that fails, and shrink it.

    The trace of that goes to `output`, by default the name of `trace` with ".failing" added. Of the criteria, `check`
    and `hang_steps` count. `progress` is told how many schedules have been tried, and the most that will be.
    """
    output = os.fspath(trace.path) + FAILING_SUFFIX if output is None else output
    refuse_overwriting([output], [trace.path])
    refuse_replacing(output)
    known, runner = load_summaries(*summaries), Runner(trace, criteria, simulator)
    with TemporaryDirectory(prefix="tracer-") as folder:

        def diagnosed(searched: Search | None, attempt: Attempt, failing: Trace) -> Findings:
            if attempt.steps > MOST_DIAGNOSED_STEPS:
                return Findings(searched, attempt, failing, None)
            is_whole = failing.summary.scope == Scope()
            whole = failing if is_whole else runner.draft(attempt.schedule, Path(folder, "whole"))
            diagnosis = diagnose(runner, whole, _wrong_output(runner, attempt, failing), known, Path(folder))
            return Findings(searched, attempt, failing, diagnosis)

        given = diagnosed(None, runner.recorded, trace) if runner.recorded.failed else None
        if given and given.diagnosis and (given.races or not given.diagnosis.candidates):
            return given
        # A run with many races at once is mended by no one change, but a simpler one that fails alike may be.
        searched = search(runner, schedules, switches, seed, progress)
        if not searched.failure or (given and searched.failure.verdict != runner.recorded.verdict):
            return given or Findings(searched, None, None, None)
        attempt = shrink(runner, searched.failure)
        if given and not attempt.schedule.switches:
            return given
        failing = runner.save(
            attempt.schedule, output, NO_OPERANDS if attempt.steps > MOST_DIAGNOSED_STEPS else Scope()
        )
        return diagnosed(searched, attempt, failing)._replace(stands_in=bool(given))
