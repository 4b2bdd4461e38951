"""What the golden run does with its variables: where each one is, and when it is read and written."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from injector.interventions import Action, Watch, intervention_row, interventions
from tracer.binary.variables import Probe, Variables
from tracer.errors import BadInput
from tracer.machine.machine import Machine
from tracer.machine.state import ACCESS, MOST_ACCESSES, MOST_INTERVENTIONS, NOWHERE, ON_WRITE
from tracer.trace.tables import MEMORY, REGISTER, Array

if TYPE_CHECKING:
    from injector.golden import Golden


class Location(NamedTuple):
    place: int
    where: int  # an address, or a byte of the register words


class GoldenVariables:
    def __init__(self, golden: "Golden") -> None:
        self._golden, self.declared = golden, Variables(golden.program, golden.isa)
        self.find: Callable[[str], Probe] = cache(self._find)
        self._logs: dict[Watch, Array] = {}
        self._locations: dict[tuple[Watch, int], Location | None] = {}

    def _find(self, name: str) -> Probe:
        probe = self.declared.find(name)
        if not self.is_stored(probe):
            whole = (
                "" if probe.part.number(bytes(probe.part.size)) is not None else ", or kept in pieces: name a member"
            )
            raise BadInput(f"{probe.part.name} is optimised out{whole}: no register or memory ever holds it")
        return probe

    @staticmethod
    def _holders(probe: Probe) -> list[bool]:
        """For each placement that stores some of the part, whether it stores all of it."""
        start, end = probe.part.offset, probe.part.offset + probe.part.size
        stored = (p for p in probe.variable.placements if p.place in (MEMORY, REGISTER))
        return [
            p.offset <= start and end <= p.offset + p.size
            for p in stored
            if p.offset < end and start < p.offset + p.size
        ]

    def is_stored(self, probe: Probe) -> bool:
        return probe.part.size > 0 and any(self._holders(probe))

    @cached_property
    def placements(self) -> Array:
        """PLACEMENT rows, by variable."""
        return self.declared.table[np.argsort(self.declared.table["variable"], kind="stable")]

    def watch(self, probe: Probe, on: int = 0) -> Watch:
        first, end = self.placements["variable"].searchsorted([probe.variable.number, probe.variable.number + 1])
        return Watch(int(first), int(end - first), probe.part.offset, probe.part.size, on)

    def _logged_watch(self, probe: Probe, on: int) -> Watch:
        """One log serves every part of a variable that is always kept whole."""
        whole = Probe(probe.variable, probe.variable.whole)
        return self.watch(whole if all(self._holders(whole)) else probe, on)

    def _watching(self, rows: Sequence[tuple[object, ...]]) -> Machine:
        machine = self._golden.machine()
        self._golden.intervene(machine, interventions(rows))
        return machine

    def log(self, probes: Sequence[Probe], on: int) -> None:
        """Find the accesses to many variables, in as few runs as can be."""
        wanted = [
            watch
            for watch in dict.fromkeys(self._logged_watch(probe, on) for probe in probes)
            if watch not in self._logs
        ]
        for first in range(0, len(wanted), MOST_INTERVENTIONS):
            watches = wanted[first : first + MOST_INTERVENTIONS]
            machine, parts = (
                self._watching([intervention_row(Action(watch=w._replace(logs=True))) for w in watches]),
                [],
            )
            while not machine.ending:
                machine.run(machine.thread.steps + MOST_ACCESSES // (8 * len(watches)))
                parts.append(machine.take_accesses())
            log = np.concatenate(parts, dtype=ACCESS)
            self._logs |= {watch: log[log["watch"] == number] for number, watch in enumerate(watches)}

    def accesses(self, probe: Probe, on: int) -> Array:
        """ACCESS rows, with `where`, `low` and `high` counted from the start of the part."""
        self.log([probe], on)
        watch = self._logged_watch(probe, on)
        log, inside = self._logs[watch], probe.part.offset - watch.offset
        rows = log[(log["low"] < inside + probe.part.size) & (log["high"] > inside)]
        rows["where"] += inside
        rows["low"], rows["high"] = (
            np.maximum(rows["low"] - inside, 0),
            np.minimum(rows["high"] - inside, probe.part.size),
        )
        return rows

    def location(self, probe: Probe, step: int) -> Location | None:
        """Where a part is just before a step. None where it is out of scope or optimised out."""
        if probe.variable.address is not None:
            return Location(MEMORY, probe.variable.address + probe.part.offset)
        key = self.watch(probe), step
        if key not in self._locations:
            machine = self._watching([intervention_row(Action(due=step, watch=self.watch(probe)))])
            machine.run(step + 1)
            watch = machine.cpu.interventions[0].watch
            self._locations[key] = None if watch.place == NOWHERE else Location(watch.place, watch.where)
        return self._locations[key]

    def readings(self, name: str) -> tuple[Array, Array]:
        """Each step from which a global has a new value, and the greatest value that it has had by then."""
        probe = self.find(name)
        if probe.variable.address is None or probe.part.number(bytes(probe.part.size)) is None:
            raise BadInput(f"a clock is a number in a global or static, and {probe.part.name} is none")
        writes, machine = self.accesses(probe, ON_WRITE), self._golden.machine()
        steps, values = [0, *(writes["step"] + writes["after"]).tolist()], []
        for step in steps:
            machine.run(step)
            values.append(
                probe.part.number(machine.processor.peek(probe.variable.address + probe.part.offset, probe.part.size))
            )
        return np.array(steps), np.fmax.accumulate(np.array(values, float))
