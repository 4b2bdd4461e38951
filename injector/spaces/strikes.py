"""From reg and mem faults as arrays to a shard. Each variant is lowered once, then moved to its address and step."""

import dataclasses
from functools import cache
from typing import NamedTuple

import numpy as np

from injector.bench.bench import Batch
from injector.bench.state import TRIAL
from injector.executions import Execution
from injector.golden import Golden
from injector.interventions import interventions
from injector.results.targets import Target
from injector.results.writer import NOT_APPLICABLE, new_runs
from injector.spaces.base import Shard, TargetId, target_at
from injector.spaces.cells import Cells
from injector.trials import trial_of
from injector.uses.timeline import Timeline
from tracer.arrays import members
from tracer.compiled import Array, layout
from tracer.machine.intervention_rows import INTERVENTION

# `variant` counts among all cells', and `timing` is an index. A step that the run does not have makes it inactive.
STRIKE = layout(cell="i8", variant="i8", timing="i8", step="i8", weight="i8", after="?", is_live="?")


class Timing(NamedTuple):
    """All of a trigger but its step."""

    at: str | None = None
    on: str | None = None
    hit: int | None = None
    every: int | None = None
    times: int | None = None


class _Template(NamedTuple):
    text: str  # takes the address and the step
    bit: int
    changes: bytes  # INTERVENTION


class Striker:
    def __init__(self, golden: Golden, cells: Cells, timeline: Timeline, timings: list[Timing]) -> None:
        self._golden, self._cells, self._timeline, self._timings = golden, cells, timeline, timings
        self._template = cache(self._lower)
        self._site, self._target_at = cache(self._describe), cache(self._target)
        self._numbering: TargetId | None = None

    def _lower(self, number: int) -> _Template:
        golden, variants = self._golden, self._cells.variants
        timing, variant = self._timings[number // len(variants)], variants[number % len(variants)]
        fault = dataclasses.replace(variant, step=None if timing.at or timing.on else 0, **timing._asdict())
        hit = fault.wanted_hit(golden)
        trigger = (hit and golden.executed.get(hit[0])) or Execution(0, int(golden.column(0)[0]))
        text = str(fault).replace("{", "{{").replace("}", "}}").replace("mem:address=0x0,", "mem:address={0:#x},")
        rows = interventions(trial_of(golden, fault, trigger).rows)
        bit = NOT_APPLICABLE if fault.bit is None else fault.bit
        return _Template(text if fault.step is None else text.replace(",step=0,", ",step={1},"), bit, rows.tobytes())

    def _describe(self, entry: int) -> Target:
        instruction = self._golden.instruction(entry) if entry >= 0 else None
        return target_at(self._golden, self._cells.variants[0].model, instruction)

    def _target(self, key: int) -> int:
        assert self._numbering
        entry, operand = divmod(key, len(self._cells.operands))
        return self._numbering(self._site(entry)._replace(operand=self._cells.operands[operand]))

    def _targets(self, entries: Array, operands: Array, target_id: TargetId) -> Array:
        if target_id != self._numbering:
            self._numbering = target_id
            self._target_at.cache_clear()
        keys, key_of = np.unique(entries * len(self._cells.operands) + operands, return_inverse=True)
        return np.array([*map(self._target_at, keys.tolist())])[key_of]

    def _batch(self, strikes: Array, templates: list[_Template], template_of: Array) -> Batch:
        sizes = np.array([len(template.changes) // INTERVENTION.itemsize for template in templates])
        owners, places = members(sizes[template_of])
        rows = np.frombuffer(b"".join(template.changes for template in templates), INTERVENTION)
        changes = rows.take((np.cumsum(sizes) - sizes)[template_of][owners] + places)
        trials, counts_hits = np.empty(len(strikes), TRIAL), changes["watch"]["placements"] > 0
        trials["count"], trials["first"] = sizes[template_of], np.flatnonzero(places == 0)
        trials["start"] = np.where(counts_hits[trials["first"]], 0, strikes["step"])
        changes["due"] = np.where(counts_hits, changes["due"], strikes["step"][owners])
        changes["after"] = strikes["after"][owners] & ~counts_hits
        if self._cells.in_memory:
            addresses = self._cells.rows["start"][strikes["cell"]][owners]
            changes["lane"]["displacement"], changes["watch"]["offset"] = addresses, addresses * counts_hits
        return Batch(trials, changes)

    def shard(self, strikes: Array, positions: Array, target_id: TargetId) -> Shard:
        cells, steps = self._cells.rows.take(strikes["cell"]), strikes["step"]
        numbers = strikes["timing"] * len(self._cells.variants) + strikes["variant"]
        distinct, template_of = np.unique(numbers, return_inverse=True)
        templates = [*map(self._template, distinct.tolist())]
        entries = self._timeline.entries_at(steps)
        active = entries >= 0
        if self._cells.in_memory:
            active &= self._golden.maps.is_mapped(cells["start"], steps)
        runs, needed = new_runs(len(strikes)), active & strikes["is_live"]
        runs["position"], runs["weight"] = positions, strikes["weight"]
        runs["activation"] = np.where(active, steps, NOT_APPLICABLE)
        runs["target"] = self._targets(entries, cells["operand"], target_id)
        runs["bit"] = np.array([template.bit for template in templates])[template_of]
        forms = np.array([template.text for template in templates], object)[template_of].tolist()
        texts = list(map(str.format, forms, cells["start"].tolist(), steps.tolist()))
        return Shard(runs, needed, self._batch(strikes[needed], templates, template_of[needed]), texts)
