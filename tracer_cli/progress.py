"""Progress bars."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from injector.campaign.campaign import Progress
from injector.campaign.control import Order
from injector.campaign.experiment import Experiment
from propagate.outcome import Outcome
from tracer_cli.terminal import say

_REFRESH_SECONDS = 0.2
_OBEYED = {Order.PAUSE: "Paused", Order.RESUME: "Going on", Order.SKIP: "Skipped", Order.ABORT: "Aborted"}


def outcomes_text(counts: Counter[Outcome]) -> str:
    return ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in Outcome if counts[outcome])


def new_bar() -> Any:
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


@contextmanager
def counting(things: str) -> Iterator[Callable[[int, int], None] | None]:
    """Gives what to tell how many are done, and of how many. Without a terminal there is nothing to tell."""
    if not sys.stderr.isatty():
        yield None
        return
    with new_bar() as bar:
        task, shown = bar.add_task(things, total=None), 0.0

        def show(done: int, total: int) -> None:
            nonlocal shown
            if time.monotonic() - shown > _REFRESH_SECONDS:
                bar.update(task, completed=done, total=total, refresh=True)
                shown = time.monotonic()

        yield show


class ProgressBar:
    def __init__(self) -> None:
        self._counts: dict[Experiment, Counter[Outcome]] = {}
        self._bar: Any = None
        self._shown = 0.0

    @property
    def counts(self) -> Counter[Outcome]:
        return sum(self._counts.values(), Counter[Outcome]())

    def _start(self, progress: Progress) -> None:
        self.close()
        experiment, done = progress.experiment, progress.counts.total()
        name, resuming = experiment.plan.name and f"{experiment.plan.name}: ", f"; resuming after {done:,} trials"
        classes = f", in {experiment.classes:,} classes" if experiment.classes else ""
        say(f"{name}{experiment.space.size:,} faults in {experiment.faults}{classes}{resuming if done else ''}")
        if experiment.shortcuts != experiment.plan.shortcuts:
            say("The simulator has no save and restore, so every trial runs in full")
        if sys.stderr.isatty():
            self._bar = new_bar()
            self._task = self._bar.add_task("", total=progress.total, completed=done)
            self._bar.start()

    def show(self, progress: Progress) -> None:
        if progress.experiment not in self._counts:
            self._start(progress)
        counts = self._counts[progress.experiment] = progress.counts
        if progress.order:
            say(f"{_OBEYED[progress.order]} after {counts.total():,} trials")
        if self._bar and time.monotonic() - self._shown > _REFRESH_SECONDS:
            text = outcomes_text(counts)
            self._bar.update(self._task, total=progress.total, completed=counts.total(), description=text, refresh=True)
            self._shown = time.monotonic()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
