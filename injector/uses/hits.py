"""When the golden run reads or writes a register, or some bytes of memory, for the Nth time.

It counts as the machine's watches do: once for a step's operands, and once for each write by the kernel or a simulator.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from injector.golden_run import GoldenRun
from injector.interventions import Watch
from injector.uses.classes import PIECE, first_piece
from injector.uses.stream import BY_OPERAND, UNSEEN, uses_in_order, words_of
from tracer.compiled import Array, entry, layout
from tracer.machine.intervention_rows import FIXED_MEMORY, ON_WRITE

NOT_REACHED = -1
HIT = layout(left="i8", last_step="i8", last_source="i8", step="i8", after="?")


class Access(NamedTuple):
    step: int
    after: bool  # the step wrote. Else the fault comes just before it


@entry
def _count(uses: Array, writes: bool, pieces: Array, hits: Array) -> None:
    for use in uses:
        index = first_piece(pieces, use.word) if use.writes == writes and use.source != UNSEEN else len(pieces)
        while index < len(pieces) and pieces[index].word == use.word:
            hit = hits[pieces[index].cell]
            if pieces[index].bits & use.bits and (hit.last_step != use.step or hit.last_source != use.source):
                hit.left, hit.last_step, hit.last_source = hit.left - 1, use.step, use.source
                if hit.left == 0:
                    hit.step, hit.after = use.step + (use.source != BY_OPERAND), writes and use.source == BY_OPERAND
            index += 1


def find_hits(golden: GoldenRun, in_memory: bool, on: int, starts: Array, sizes: Array, numbers: Array | int) -> Array:
    """A HIT for each span of bytes. Those of registers count from the first word."""
    cells, words, bits = words_of(starts, sizes)
    pieces, hits = np.zeros(len(words), PIECE), np.zeros(len(starts), HIT)
    pieces["word"], pieces["bits"], pieces["cell"] = words, bits, cells
    pieces = pieces.take(np.argsort(words))
    hits["left"], hits["last_source"], hits["step"] = numbers, UNSEEN, NOT_REACHED
    for uses in uses_in_order(golden, in_memory):
        _count(uses, on == ON_WRITE, pieces, hits)
        if (hits["left"] <= 0).all():
            break
    hits["step"][hits["step"] + hits["after"] >= golden.steps] = NOT_REACHED
    return hits


class Accesses:
    """For watches of a fixed place."""

    def __init__(self, golden: GoldenRun) -> None:
        self._golden = golden
        self._found: dict[tuple[Watch, int], Access | None] = {}

    def look_up(self, wanted: Iterable[tuple[Watch, int]]) -> None:
        """Many watches, each with its hit, in few passes."""
        passes = defaultdict[tuple[bool, int], list[tuple[Watch, int]]](list)
        for watch, hit in set(wanted) - self._found.keys():
            passes[watch.first_placement == FIXED_MEMORY, watch.on].append((watch, hit))
        for (in_memory, on), keys in passes.items():
            starts, sizes, numbers = np.array([(watch.offset, watch.size, hit) for watch, hit in keys]).T
            hits = find_hits(self._golden, in_memory, on, starts, sizes, numbers)[["step", "after"]].tolist()
            for key, (step, after) in zip(keys, hits, strict=True):
                self._found[key] = None if step == NOT_REACHED else Access(step, after)

    def find(self, watch: Watch, hit: int) -> Access | None:
        if (watch, hit) not in self._found:
            self.look_up([(watch, hit)])
        return self._found[watch, hit]
