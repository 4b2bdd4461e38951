"""The steps of some code, numbered among themselves, and the memory map at each step. Both take whole arrays."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from injector.executions import Executions
from tracer.binary.program import Selection
from tracer.process import Mapping
from tracer.steps import kernel_events, mappings_at
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.tables import Array
from tracer.words import signed


def grouped(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct key, with the indices that have it."""
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False)


class Timeline:
    def __init__(self, golden: Executions, selection: Selection) -> None:
        self._golden, self._is_chosen = golden, selection.contains(golden.addresses)
        self._firsts = np.cumsum([0, *(self._is_chosen[column].sum() for _, column in golden.columns())])
        self.count = int(self._firsts[-1])
        self._chosen = lru_cache(2)(self._chosen_in)

    def _chosen_in(self, chunk: int) -> Array:
        return chunk * CHUNK_STEPS + np.flatnonzero(self._is_chosen[self._golden.column(chunk)])

    def steps_at(self, ranks: Array) -> Array:
        """The chosen steps that have these numbers."""
        steps = np.empty(len(ranks), np.int64)
        for chunk, indices in grouped(self._firsts.searchsorted(ranks, "right") - 1):
            steps[indices] = self._chosen(chunk)[ranks[indices] - self._firsts[chunk]]
        return steps

    def ranks_through(self, chunk: int, steps: Array) -> Array:
        """How many steps are chosen up to and including each of these, which lie in one chunk."""
        return self._firsts[chunk] + self._chosen(chunk).searchsorted(steps, "right")

    def entries_at(self, steps: Array) -> Array:
        """The INSTRUCTION of any steps, or -1 for one that the run does not have."""
        entries = np.full(len(steps), -1)
        for chunk, indices in grouped(np.where((steps >= 0) & (steps < self._golden.steps), steps // CHUNK_STEPS, -1)):
            if chunk >= 0:
                entries[indices] = self._golden.column(chunk)[steps[indices] % CHUNK_STEPS]
        return entries


class MapHistory:
    def __init__(self, golden: Executions) -> None:
        changes = [(one.step + 1, one.mappings) for one in kernel_events(golden.trace) if one.mappings is not None]
        self._steps = np.array([0, *(step for step, _ in changes)])
        self.maps = [mappings_at(golden.trace, 0), *(mappings for _, mappings in changes)]

    def at(self, step: int) -> tuple[Mapping, ...]:
        """Just before a step."""
        return self.maps[int(self._steps.searchsorted(step, "right")) - 1]

    def is_mapped(self, addresses: Array, steps: Array) -> Array:
        mapped = np.zeros(len(addresses), bool)
        for number, indices in grouped(self._steps.searchsorted(np.maximum(steps, 0), "right") - 1):
            spans = ((signed(mapping.start), signed(mapping.end)) for mapping in self.maps[number])
            mapped[indices] = Selection.of(spans, "").contains(addresses[indices])
        return mapped
