"""What a thread does next. Past a switch, that is not the run's next step."""

from functools import cached_property, lru_cache

import numpy as np

from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.file import Trace
from tracer.trace.tables import Array


class Succession:
    """The number of steps stands for a step that never comes."""

    def __init__(self, trace: Trace) -> None:
        self._trace, steps = trace, trace.summary.steps
        self._column = lru_cache(2)(trace.instructions)
        starts, threads = np.append(0, trace.switches["step"]), np.append(0, trace.switches["thread"])
        self.turn_ends = np.append(starts[1:], steps) - 1  # the last step of each
        order = np.argsort(threads, kind="stable")
        goes_on = np.flatnonzero(np.diff(threads[order]) == 0)
        self._resumptions = np.full(len(starts), steps)
        self._resumptions[order[goes_on]] = starts[order[goes_on + 1]]

    def after(self, steps: Array | int) -> Array:
        turns = self.turn_ends[:-1].searchsorted(steps)
        return np.where(self.turn_ends[turns] == steps, self._resumptions[turns], steps + 1)

    def instructions_at(self, steps: Array) -> Array:
        """Indices into `trace.code.instructions`, or -1."""
        found, chunks = np.full(len(steps), -1), np.where(steps < self._trace.summary.steps, steps // CHUNK_STEPS, -1)
        for chunk in np.unique(chunks[chunks >= 0]).tolist():
            found[chunks == chunk] = self._column(chunk)[steps[chunks == chunk] % CHUNK_STEPS]
        return found

    @cached_property
    def _resumed(self) -> Array:
        return self.instructions_at(self._resumptions)

    def pairs(self, chunk: int) -> tuple[Array, Array]:
        """A chunk's instructions, and for each of its steps `instructions_at` the step `after` it."""
        column, first = self._column(chunk), chunk * CHUNK_STEPS
        beyond = self._column(chunk + 1)[0] if chunk + 1 < self._trace.chunk_count else -1
        following = np.append(column[1:], np.int32(beyond))
        turns = slice(*self.turn_ends.searchsorted([first, first + len(following)]))
        following[self.turn_ends[turns] - first] = self._resumed[turns]
        return column, following
