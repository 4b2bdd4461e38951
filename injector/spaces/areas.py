"""The stack, the heap, globals and code, wherever they have been in the golden run."""

import numpy as np

from injector.golden import Golden
from tracer.binary.program import Selection
from tracer.binary.selection import without
from tracer.process import EXECUTE, Mapping
from tracer.trace.tables import Array
from tracer.words import signed

AREAS = STACK, HEAP, GLOBALS, CODE = "[stack]", "[heap]", "[globals]", "[code]"


class Areas:
    def __init__(self, golden: Golden) -> None:
        self._program = golden.program
        self.ranges: dict[str, list[tuple[int, int]]] = {area: [] for area in AREAS}
        for mapping in {mapping for mappings in golden.maps.maps for mapping in mappings}:
            for area, start, end in self._parts(mapping):
                self.ranges[area].append((signed(start), signed(end)))
        self.ranges[STACK] += golden.thread_stacks.ranges
        self.ranges[HEAP] = without(self.ranges[HEAP], golden.thread_stacks.ranges)

    def _parts(self, mapping: Mapping) -> list[tuple[str, int, int]]:
        start, end = mapping.start, mapping.end
        module = self._program.module_at(start)
        if mapping.name in AREAS:
            return [(mapping.name, start, end)]
        if mapping.permissions & EXECUTE and mapping.name != "[ram]":
            return [(CODE, start, end)]
        # A module's zeroed data may share a mapping with what was allocated after it.
        border = min(module.end, end) if module else start
        return [(GLOBALS, start, border), (HEAP, border, end)]

    def names(self, addresses: Array) -> tuple[list[str], Array]:
        """Names, and for each address an index into them: its global's symbol, or else its area."""
        numbers, names = np.zeros(len(addresses), np.int64), {area: n for n, area in enumerate(AREAS)}
        for area in (HEAP, STACK, GLOBALS, CODE):
            numbers[Selection.of(self.ranges[area], area).contains(addresses)] = names[area]
        in_globals = np.flatnonzero(numbers == names[GLOBALS])
        in_globals = in_globals[np.argsort(addresses[in_globals])]
        ordered, done = addresses[in_globals], 0
        while done < len(ordered):
            named = self._program.global_at(int(ordered[done]))
            end = max(done + 1, int(ordered.searchsorted(named.start + named.size)) if named else 0)
            numbers[in_globals[done:end]], done = names.setdefault(named.name if named else GLOBALS, len(names)), end
        return list(names), numbers
