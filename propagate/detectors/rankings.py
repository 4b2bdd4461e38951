"""What a dependence graph says of each variable, and of each step that writes one."""

import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from propagate.detectors.base import FaultFree, Training
from propagate.detectors.dependence import BEFORE_START, DependenceGraph, graph_of
from propagate.detectors.stretches import OUTSIDE, Sites
from propagate.detectors.watchable import NO_VARIABLE, Watchables
from propagate.probes import Probes
from tracer.binary.program import Program
from tracer.compiled import entry, layout
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.isa.base import Isa
from tracer.trace.tables import Array

_BYTES_A_STEP = 128  # of the graph, and of sorting it

# Each is a sum over the variable's values: the steps that read one, the steps from its write to its last read, and 1.
METRICS = layout(fan_out="i8", lifetime="i8", executions="i8")
# An instruction of own code that writes a variable. `recomputed` is the sum of its slices' sizes.
WRITER = layout(site="i8", variable="i8", operand="i8", fan_out="i8", executions="i8", recomputed="i8")


class Profile(NamedTuple):
    """Summed over the training runs."""

    sites: Sites
    variables: Watchables
    metrics: Array  # METRICS for each variable
    writers: Array  # WRITER
    steps: int


def _distinct(*columns: Array) -> tuple[Array, Array]:
    """The first row of each group of equal ones, and each row's group."""
    order = np.lexsort(columns[::-1])
    starts = np.arange(len(order)) == 0
    for column in columns:
        starts[1:] |= np.diff(column[order]) != 0
    groups = np.empty(len(order), np.int64)
    groups[order] = np.cumsum(starts) - 1
    return order[starts], groups


def _sums(groups: Array, amounts: Array | int, count: int) -> Array:
    sums = np.zeros(count, np.int64)
    np.add.at(sums, groups, amounts)
    return sums


def _reads(graph: DependenceGraph) -> Array:
    """One edge for each step and each value of a variable that it reads."""
    edges = graph.edges[graph.edges["variable"] != NO_VARIABLE]
    return edges[np.sort(_distinct(edges["consumer"], edges["variable"], edges["producer"])[0])]


def metrics_of(graph: DependenceGraph) -> Array:
    """METRICS for each of the graph's variables. A value is what one step left in a variable."""
    reads, count, written = _reads(graph), len(graph.variables), graph.steps["variable"]
    firsts, values = _distinct(reads["variable"], reads["producer"])
    variables, producers = reads["variable"][firsts], reads["producer"][firsts]
    last_reads = np.zeros(len(firsts), np.int64)
    np.maximum.at(last_reads, values, reads["consumer"])
    # An argument, the kernel's input and an initial value are the variable's with no step that names it.
    arrived = (producers == BEFORE_START) | (written[producers] != variables)
    metrics = np.zeros(count, METRICS)
    metrics["fan_out"] = _sums(reads["variable"], 1, count)
    metrics["lifetime"] = _sums(variables, last_reads - producers.clip(0), count)
    metrics["executions"] = _sums(written[written != NO_VARIABLE], 1, count) + _sums(variables[arrived], 1, count)
    return metrics


def ranked(metrics: Array, by: str) -> Array:
    """The variables that the run used, highest first."""
    order = np.argsort(-metrics[by], kind="stable")
    return order[metrics["executions"][order] > 0]


@entry
def _count_slices(ends: Array, first_edges: Array, producers: Array, marks: Array, stack: Array, sizes: Array) -> None:
    for n in range(len(ends)):
        stack[0], waiting = ends[n], 1
        while waiting:
            waiting -= 1
            step = stack[waiting]
            sizes[n] += 1
            for edge in range(first_edges[step], first_edges[step + 1]):
                if marks[producers[edge]] != n + 1:
                    marks[producers[edge]], stack[waiting] = n + 1, producers[edge]
                    waiting += 1


def slice_sizes(graph: DependenceGraph, isa: Isa, ends: Array) -> Array:
    """For each of these steps, itself and those of its stretch that it depends on, but not by the stack pointer."""
    edges, stretches = graph.edges, graph.steps["stretch"]
    kept = (edges["producer"] != BEFORE_START) & (stretches[edges["producer"]] == stretches[edges["consumer"]])
    kept &= edges["in_memory"] | (edges["where"] != isa.stack_word)
    first_edges = edges["consumer"][kept].searchsorted(np.arange(len(stretches) + 1))
    marks, stack, sizes = (np.zeros(count, np.int64) for count in (len(stretches), len(stretches), len(ends)))
    _count_slices(np.array(ends, np.int64), first_edges, edges["producer"][kept], marks, stack, sizes)
    return sizes


def _summed(writers: Array) -> Array:
    firsts, groups = _distinct(writers["site"], writers["variable"])
    sums = writers[firsts]
    for name in ("fan_out", "executions", "recomputed"):
        sums[name] = _sums(groups, writers[name], len(sums))
    return sums


def _writers(graph: DependenceGraph, isa: Isa, sites: Sites) -> Array:
    steps, reads = graph.steps, _reads(graph)
    reads = reads[(reads["producer"] != BEFORE_START) & (steps["variable"][reads["producer"]] == reads["variable"])]
    at = sites.at(steps["address"])
    ends = np.flatnonzero((steps["variable"] != NO_VARIABLE) & (at != OUTSIDE))
    writers = np.ones(len(ends), WRITER)
    writers["site"], writers["variable"], writers["operand"] = at[ends], steps["variable"][ends], steps["operand"][ends]
    writers["fan_out"] = _sums(reads["producer"], 1, len(steps))[ends]
    writers["recomputed"] = slice_sizes(graph, isa, ends)
    return _summed(writers)


def _require_room(steps: int) -> None:
    most = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _BYTES_A_STEP
    if steps > most:
        raise BadInput(
            f"the dependence graph of {steps:,} steps does not fit in this machine's memory, which holds {most:,}: "
            "give a shorter run with --train, or leave out `ideal` and `recomputation` with --only"
        )


@functools.lru_cache(1)
def _profile(program: Program, isa_name: str, runs: Sequence[FaultFree]) -> Profile:
    _require_room(max(run.steps for run in runs))
    probes = Probes(program, isa := isa_named(isa_name))
    sites, variables, writers = Sites(probes), Watchables(probes), []
    metrics = np.zeros(len(variables.all), METRICS)
    for run in runs:
        graph = graph_of(run.views(), isa, sites, variables)
        metrics.view(np.int64)[:] += metrics_of(graph).view(np.int64)
        writers.append(_writers(graph, isa, sites))
    return Profile(sites, variables, metrics, _summed(np.concatenate(writers)), sum(run.steps for run in runs))


def profile_of(training: Training) -> Profile:
    """Detectors that are trained together share it."""
    return _profile(training.program, training.isa.name, tuple(training.runs))
