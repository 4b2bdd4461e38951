"""Critical variable recomputation: a second copy of each backward slice, compared with what the first wrote."""

from collections.abc import Iterator

import numpy as np

from propagate.detectors.base import Check, Detector, Tally, Training
from propagate.detectors.departures import GUARD, UNCHECKED, WALK, Guarded, Steps, follow
from propagate.detectors.rankings import profile_of
from propagate.detectors.view import View
from tracer.trace.tables import Array


def _critical(writers: Array, functions: Array, most: int) -> Iterator[Array]:
    """For each function's variables of highest fan-out, the rows that write it there."""
    for function in np.unique(functions):
        own = writers[functions == function]
        fan_outs = np.bincount(own["variable"], own["fan_out"])
        for variable in np.argsort(-fan_outs, kind="stable")[: min(most, np.count_nonzero(fan_outs))]:
            yield own[own["variable"] == variable]


def _slice_sizes(writers: Array, sites: int) -> Array:
    """For each site, the mean size of its slices."""
    recomputed, executions = (
        np.bincount(writers["site"], writers[name], sites) for name in ("recomputed", "executions")
    )
    return recomputed / executions.clip(1)


class Recomputation(Detector):
    names = {"recomputation": "recomputes each function's critical variables from their slices, as modelled"}  # noqa: RUF012
    per_thread = True
    variables_per_function = 5

    def __init__(self, training: Training) -> None:
        profile, self._isa = profile_of(training), training.isa
        self._sites = sites = profile.sites
        guards = np.full(len(sites.rows), np.array((UNCHECKED, 0), GUARD))
        checks: list[Check] = []
        self.variables: list[str] = []  # for each check
        self.overheads: list[float] = []  # for each check: the instructions that it recomputes, over the run's
        functions = sites.rows["function"][profile.writers["site"]]
        for writers in _critical(profile.writers, functions, self.variables_per_function):
            # An instruction that writes several variables through a pointer is checked once.
            writers = writers[guards["check"][writers["site"]] == UNCHECKED]
            if len(writers):
                guards["check"][writers["site"]], guards["operand"][writers["site"]] = len(checks), writers["operand"]
                site = sites.rows[writers["site"][writers["executions"].argmax()]]
                self.variables.append(name := profile.variables.all[writers["variable"][0]].name)
                description = f"{name} is recomputed wherever {sites.functions[site['function']]} writes it"
                checks.append(Check(description, training.program.line_at(site["address"])))
                recomputed = profile.writers["recomputed"][np.isin(profile.writers["site"], writers["site"])]
                self.overheads.append(int(recomputed.sum()) / profile.steps)
        self._slice_sizes = _slice_sizes(profile.writers, len(sites.rows))
        self.checks, self._code = checks, Guarded(sites.rows, sites.lanes, guards)

    def start(self) -> Array:
        walk = np.zeros(1, WALK)
        walk["stack_word"] = self._isa.stack_word
        walk["doubts"]["kept"][0, list(self._isa.kept_words)] = True
        return walk

    def resume(self, state: Array) -> Array:
        return state.view(np.uint8).copy().view(WALK)

    def watch(self, view: View, state: Array, tally: Tally) -> None:
        chunk, fetched = view.chunk, view.by_instruction(self._sites.fetched)
        steps = Steps(
            view.first_step, view.instructions, chunk.first_cells, chunk.cells, chunk.registers.copy(),
            chunk.changes.copy(), view.miswrites, view.code.instructions, view.code.lanes, fetched,
        )  # fmt: skip
        follow(state, steps, self._code, tally.first)
        if tally.is_counting:
            sites, checks = fetched["site"][view.instructions], self._code.guards["check"]
            sites = sites[checks[sites] != UNCHECKED]
            sizes = np.bincount(checks[sites], self._slice_sizes[sites], len(self.checks))
            tally.evaluations += np.rint(sizes).astype(np.int64)
