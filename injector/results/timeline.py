"""Which instruction ran at each step that an experiment covers.

A class's members strike at the last `weight` of those steps up to its row's. So this says where each of them struck,
and a report counts it there, as it does a sampled fault.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import zstandard

from injector.results.file import Experiment, damaged
from injector.results.latencies import CoveredSteps, Detections
from injector.results.targets import Target
from tracer.errors import BadInput
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.tables import Array

if TYPE_CHECKING:
    from injector.golden import Golden
    from tracer.binary.program import Selection

_SITE, _NOT_COVERED = np.dtype("<i4"), -1
MOST_COVERED_STEPS = 1 << 27  # each takes 12 bytes here, and next to none in the file
# An inactive fault has no activation, so only its text has its step.
_STEP = """iif(activation >= 0, activation, coalesce((
    SELECT CAST(substr(fault, instr(fault, ',step=') + 6) AS INTEGER) FROM texts WHERE position = runs.position
), -1))"""
JOINS = "JOIN targets ON targets.id = target JOIN verdicts ON verdicts.id = verdict"


class Classes(NamedTuple):
    """Each entry is `rows` classes of one step and weight, and `position` is one of them."""

    step: Array
    weight: Array
    rows: Array
    position: Array


def packed_steps(golden: "Golden", selection: "Selection") -> tuple[list[int], list[bytes]]:
    """The INSTRUCTION of each site, and for each chunk its steps' sites."""
    entries = np.flatnonzero((golden.counts > 0) & selection.contains(golden.addresses))
    site_of = np.full(len(golden.addresses), _NOT_COVERED, _SITE)
    site_of[entries] = np.arange(len(entries))
    return entries.tolist(), [zstandard.compress(site_of[column].tobytes()) for _, column in golden.columns()]


def classes_by(experiment: Experiment, kept: str, columns: Sequence[str]) -> Iterator[tuple[list[Any], Classes]]:
    """Grouped by SQL expressions, which need only the columns of `runs` that are `kept`."""
    alike = f"""
        SELECT {kept}, {_STEP} AS step, weight, count(*) AS rows, min(position) AS position FROM runs
        WHERE position BETWEEN ? AND ? GROUP BY step, weight, {kept}
    """
    lists, keys = ", ".join(f"group_concat({name})" for name in Classes._fields), ", ".join(columns)
    query = f"SELECT {keys}, {lists} FROM ({alike}) {JOINS} GROUP BY {keys}"
    for row in experiment.results.query(query, *experiment.span):
        yield row[: len(columns)], Classes(*(np.fromstring(text, np.int64, sep=",") for text in row[len(columns) :]))


class Timeline:
    """A rank numbers the covered steps among themselves."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, steps, sites, first, covered = experiment, [], [], 0, 0
        query = "SELECT sites FROM timeline WHERE experiment = ? ORDER BY chunk"
        for (packed,) in experiment.results.query(query, experiment.number):
            column = self._unpacked(packed)
            steps.append(first + np.flatnonzero(column != _NOT_COVERED))
            sites.append(column[column != _NOT_COVERED])
            first, covered = first + len(column), covered + len(sites[-1])
            if covered > MOST_COVERED_STEPS:
                raise BadInput(f"{experiment} covers over {MOST_COVERED_STEPS:,} steps, too many to split by code")
        self._require(covered and first == experiment.settings["golden_steps"])
        self._steps, self._sites = np.concatenate(steps), np.concatenate(sites)
        self._require(0 <= self._sites.min() <= self._sites.max() < len(self.described(["number"])))

    def _require(self, holds: object) -> None:
        if not holds:
            raise damaged(self._experiment.results.path, "its timeline cannot be right")

    def _unpacked(self, packed: bytes) -> Array:
        with suppress(zstandard.ZstdError, ValueError):
            if 0 <= zstandard.frame_content_size(packed) <= CHUNK_STEPS * _SITE.itemsize:
                return np.frombuffer(zstandard.decompress(packed), _SITE)
        raise damaged(self._experiment.results.path, "its timeline cannot be unpacked")

    def described(self, columns: Sequence[str]) -> list[Any]:
        """These SQL expressions for each site."""
        query = f"SELECT {', '.join(columns)} FROM sites WHERE experiment = ? ORDER BY number"
        return self._experiment.results.query(query, self._experiment.number)

    def _ranks(self, steps: Array, weights: Array) -> tuple[Array, Array]:
        """Where classes start and end."""
        ends = self._steps.searchsorted(steps, "right")
        self._require((weights <= ends).all())
        return ends - weights, ends

    def _members(self, classes: Classes) -> tuple[int, Array]:
        """The first rank that has a member, and how many each has from there."""
        starts, ends = self._ranks(classes.step, classes.weight)
        first, length = int(starts.min()), int(ends.max() - starts.min())
        changes = np.bincount(np.r_[starts, ends] - first, np.r_[classes.rows, -classes.rows])
        return first, np.cumsum(changes[:length])

    def faults(self, classes: Classes) -> Iterator[tuple[int, int]]:
        """Each site that members strike, with how many do."""
        first, members = self._members(classes)
        counts = np.bincount(self._sites[first : first + len(members)], members).astype(np.int64)
        return zip(np.flatnonzero(counts).tolist(), counts[counts > 0].tolist(), strict=True)

    def examples(self, classes: Classes) -> Iterator[tuple[int, int, int]]:
        """Each site that members strike, with the step of the first of them and the position of its class."""
        first, members = self._members(classes)
        ranks = first + np.flatnonzero(members)
        sites, firsts = np.unique(self._sites[ranks], return_index=True)
        starts, ends = self._ranks(classes.step, classes.weight)
        order = starts.argsort()
        owners = order[np.maximum.accumulate(ends[order]).searchsorted(ranks[firsts], "right")]
        return zip(sites.tolist(), self._steps[ranks[firsts]].tolist(), classes.position[owners].tolist(), strict=True)

    def detections(self, sites: Sequence[int], groups: Sequence[Array]) -> Iterator[tuple[int, Detections]]:
        """Of each group of `Detection` rows, by its index, the members that strike at these sites."""
        ranks = np.flatnonzero(np.isin(self._sites, sites))
        covered = CoveredSteps(np.c_[self._steps[ranks], np.ones_like(ranks)])
        for number, group in enumerate(groups):
            activations, last_steps, weights, rows = group.T
            starts, ends = map(ranks.searchsorted, self._ranks(activations, weights))
            if (starts < ends).any():
                yield number, Detections(np.c_[activations, last_steps, ends - starts, rows][starts < ends], covered)


class PackedTimeline(NamedTuple):
    """As a results file keeps it."""

    sites: Sequence[Target] = ()
    chunks: Sequence[bytes] = ()
