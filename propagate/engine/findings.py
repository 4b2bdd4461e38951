"""What a comparison is given, and what it leaves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from propagate.engine.rows import NEVER
from propagate.engine.sources import KIND_BITS, KIND_MASK
from tracer.compiled import Array
from tracer.process import Mapping

_TOTAL = np.dtype([(name, "i8") for name in ("source", "target", "kind", "count", "first_step")])


class Atlas(NamedTuple):
    """What the comparison knows of the program."""

    spans: Array  # SPAN, sorted and disjoint; the last is that of the events
    layouts: Array  # uint8
    regions: Array  # REGION, in order; the first and the last have nothing
    slots: Array  # SLOT
    passages: Array  # a blank PASSAGE for each function. They and their modules are numbered from 1
    call_key: Callable[[str], int]  # of a probed system call, or 0
    thread_locals: tuple[int, int]  # a range of `slots`, which count from the thread pointer


class Threads(NamedTuple):
    switches: Array  # the faulty run's
    only_golden: list[int]
    only_faulty: list[int]


class Findings(NamedTuple):
    """The tables of a finished comparison. Links are rows of `links`, or 0."""

    locations: Array
    edges: Array
    sets: Array
    links: Array
    partings: Array  # the first few, and then the last
    parting_count: int
    apart_steps: int
    emitted: int  # the link that stands for the watched byte's output
    last: int  # the link that stands for the faulty run's last step
    first_step: int
    end_step: int
    passages: Array
    edges_cut: bool
    mappings: list[Mapping]  # all that either run had, the faulty one's latest last
    threads: Threads | None = None

    def edge_totals(self, level: int) -> Array:
        """The edges of one level, with each set of sources taken apart: one row for a source, target and kind."""
        rows = self.edges[self.edges["level"] == level]
        sets = rows["sources"].clip(0)
        sizes = np.where(sets > 0, self.sets["size"][sets], 1)
        owners = np.repeat(np.arange(len(rows)), sizes)
        places = np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners]
        members = np.where(sets[owners] > 0, self.sets["members"][sets[owners], places], -rows["sources"][owners])
        keys, groups = np.unique(rows["target"][owners] << 32 | members, return_inverse=True)
        totals = np.zeros(len(keys), _TOTAL)
        totals["source"], totals["target"] = (keys & 0xFFFFFFFF) >> KIND_BITS, keys >> 32
        totals["kind"], totals["first_step"] = keys & KIND_MASK, NEVER
        np.add.at(totals["count"], groups, rows["count"][owners])
        np.minimum.at(totals["first_step"], groups, rows["first_step"][owners])
        return totals
