"""A campaign's progress bar."""

import sys
import time
from collections import Counter
from typing import Any

from injector.campaign.campaign import Progress
from propagate.outcome import Outcome
from tracer_cli.terminal import say

_REFRESH_SECONDS = 0.2


def outcomes_text(counts: Counter[Outcome]) -> str:
    return ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in Outcome if counts[outcome])


def _new_bar() -> Any:
    from rich import console, progress

    columns = (
        progress.BarColumn(20),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        "left",
        "{task.description}",
    )
    # It has no thread of its own, because workers are forked while it shows.
    return progress.Progress(*columns, console=console.Console(stderr=True), auto_refresh=False, transient=True)


class ProgressBar:
    def __init__(self) -> None:
        self.counts = Counter[Outcome]()
        self._bar: Any = None
        self._shown: float | None = None

    def show(self, progress: Progress) -> None:
        self.counts, done = progress.counts, progress.counts.total()
        if self._shown is None:
            say(
                f"{progress.space:,} faults in {progress.covered}"
                + (f"; resuming after {done:,} trials" if done else "")
            )
            self._shown = 0
            if sys.stderr.isatty():
                self._bar = _new_bar()
                self._task = self._bar.add_task("", total=progress.total, completed=done)
                self._bar.start()
        if self._bar and time.monotonic() - self._shown > _REFRESH_SECONDS:
            self._bar.update(
                self._task, total=progress.total, completed=done, description=outcomes_text(self.counts), refresh=True
            )
            self._shown = time.monotonic()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
