"""The golden run, and the questions that faults ask of it."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from injector.calls import GoldenCalls
from injector.clock import Clocks
from injector.flips import Flips
from injector.golden_run import GoldenRun
from injector.recoding import Recoding
from injector.uses.hits import Accesses
from injector.uses.timeline import MapHistory
from injector.variables import GoldenVariables
from tracer.binary.declarations import static_ranges
from tracer.binary.program import Selection
from tracer.machine.machine import Machine
from tracer.plugins import Plugin
from tracer.stacks import thread_stacks
from tracer.steps import kernel_events, mappings_at
from tracer.trace.file import Trace
from tracer.trace.tables import Array

if TYPE_CHECKING:
    from injector.mutation.mutants import Mutants


class Golden(GoldenRun):
    def __init__(self, trace: Trace, simulator: Plugin | None = None, swaps: Sequence[str] = ()) -> None:
        super().__init__(trace, simulator)
        self.recoding, self.flips = Recoding(self.isa.anatomy, swaps), Flips(self)

    @cached_property
    def variables(self) -> GoldenVariables:
        return GoldenVariables(self)

    @cached_property
    def own_globals(self) -> Selection:
        """The bytes of own code's globals and statics. A benign trial that leaves one of them wrong is latent."""
        return Selection.of(static_ranges(self.program.executable, self.isa), "own globals")

    @property
    def knows_globals(self) -> bool:
        return bool(self.program.executable.debug.own_units)

    @cached_property
    def calls(self) -> GoldenCalls:
        return GoldenCalls(self)

    @cached_property
    def mutants(self) -> "Mutants":
        from injector.mutation.mutants import Mutants  # networkx is slow to import

        return Mutants(self.program, self.isa)

    @cached_property
    def accesses(self) -> Accesses:
        return Accesses(self)

    @cached_property
    def maps(self) -> MapHistory:
        return MapHistory(self)

    @cached_property
    def thread_stacks(self) -> Selection:
        events = kernel_events(self.trace) if self.summary.threads > 1 else ()
        return Selection.of(thread_stacks(events, mappings_at(self.trace, 0)), "the stacks of threads")

    @cached_property
    def clocks(self) -> Clocks:
        return Clocks(self, lambda name: self.variables.readings(name))

    def prepare(self, machine: Machine, interventions: Array) -> None:
        """Give a machine what these interventions refer to."""
        if interventions["watch"]["placements"][interventions["watch"]["first_placement"] >= 0].any():
            machine.follow(self.variables.placements)
        if interventions["intercept"]["entry"].any():
            machine.count_calls_from(self.calls.callees.callers.ranges)

    def intervene(self, machine: Machine, interventions: Array) -> None:
        self.prepare(machine, interventions)
        machine.intervene(interventions)

    def is_mapped(self, address: int, step: int) -> bool:
        return any(mapping.start <= address < mapping.end for mapping in self.maps.at(step))

    def recoding_at(self, address: int) -> Recoding:
        return self.recoding.of(self.isa_at(address).anatomy)
