"""The calls of the golden run: to functions from own code, and to the kernel."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from injector.callees import Callee, Callees
from injector.golden_run import GoldenRun
from injector.interventions import Action, Change, Intercept, intervention_row, interventions
from injector.uses.timeline import grouped
from tracer.binary.arrivals import Arrivals, arrivals
from tracer.binary.datatypes import Prototype
from tracer.binary.placements import Placer
from tracer.binary.prototypes import find_prototype
from tracer.errors import BadInput
from tracer.isa.base import Lane
from tracer.machine.intervention_rows import ACCESS
from tracer.machine.machine import system_call_numbers
from tracer.machine.state import MOST_ACCESSES, MOST_INTERVENTIONS, NEVER
from tracer.process import End, KernelEvent
from tracer.steps import kernel_events
from tracer.threads import threads_at
from tracer.trace.tables import Array

SYSTEM_CALL = np.dtype([(name, "i8") for name in ("step", "result", "site")])


class Point(NamedTuple):
    """A moment in each call of a function. With a lane in memory, only in those calls where that is mapped."""

    intercept: Intercept
    lane: Lane = Lane()


class Interface(NamedTuple):
    callee: Callee
    prototype: Prototype
    places: Arrivals


def _whole_calls(events: Iterable[KernelEvent]) -> list[KernelEvent]:
    """A call that has to wait is one call, with its first step and its last result."""
    calls: list[KernelEvent] = []
    waiting: dict[int, int] = {}  # by thread, an index
    for event in events:
        if (index := waiting.pop(event.thread, len(calls))) == len(calls):
            calls.append(event)
        else:
            calls[index] = calls[index]._replace(result=event.result)
        if event.is_unfinished:
            waiting[event.thread] = index
    return calls


class GoldenCalls:
    def __init__(self, golden: GoldenRun) -> None:
        self._golden, self.callees = golden, Callees(golden)
        self._logs: dict[Point, Array] = {}
        self.interface = cache(self._interface)
        self._placer_of = cache(lambda module: Placer(module, golden.isa))
        self.numbers = system_call_numbers(golden.isa)

    def _interface(self, name: str, declaration: str | None) -> Interface:
        program, isa, callee = self._golden.program, self._golden.isa, self.callees.find(name)
        if declaration:
            from tracer.binary.c_declarations import parse_prototype

            prototype: Prototype | None = parse_prototype(declaration, isa)
        else:
            prototype = find_prototype(program, isa, name, callee.entry)
        if prototype is None:
            raise BadInput(
                f'the types of {name} are not known: build it with -g, or give them, as in prototype="int f(long)"'
            )
        return Interface(callee, prototype, arrivals(program, isa, prototype, callee.entry, self._placer_of))

    def log(self, points: Iterable[Point]) -> None:
        """Find when the run passes many points, in as few runs as can be."""
        wanted = [point for point in dict.fromkeys(points) if point not in self._logs]
        for first in range(0, len(wanted), MOST_INTERVENTIONS):
            batch, machine, parts = wanted[first : first + MOST_INTERVENTIONS], self._golden.machine(), []
            each_call = Action(hits_left=1, every=1, times=NEVER)
            rows = [
                intervention_row(each_call._replace(intercept=intercept._replace(logs=True)), Change(lane))
                for intercept, lane in batch
            ]
            machine.count_calls_from(self.callees.callers.ranges)
            machine.intervene(interventions(rows))
            while not machine.ending:
                machine.run(machine.thread.steps + MOST_ACCESSES // (2 * len(batch)))
                parts.append(machine.take_accesses())
            if machine.ending.kind != End.EXIT:
                raise BadInput(f"its calls cannot be followed: that needs {machine.ending.detail}")
            log = np.concatenate(parts, dtype=ACCESS)
            log = log[np.lexsort((log["hit"], log["watch"]))]
            self._logs |= zip(batch, np.split(log, log["watch"].searchsorted(range(1, len(batch)))), strict=True)

    def passes(self, point: Point) -> Array:
        """ACCESS rows in the order of their `hit`. `pc` is the call's address, and `where` that of the lane."""
        self.log([point])
        return self._logs[point]

    def _sites(self, steps: Array) -> Array:
        """The last instruction of own code before each step: its thread's, else any thread's, else -1."""
        golden = self._golden
        is_own, threads = self.callees.callers.contains(golden.addresses), threads_at(golden.trace, steps)
        of_thread, of_any = np.full(len(steps), -1), np.full(len(steps), -1)

        def note(sites: Array, chosen: Array, own: Array, addresses: Array) -> None:
            later = chosen[steps[chosen].searchsorted(own[0]) :]
            sites[later] = addresses[own.searchsorted(steps[later], "right") - 1]

        for first_step, column in golden.columns():
            if len(offsets := np.flatnonzero(is_own[column])):
                own, addresses = first_step + offsets, golden.addresses[column[offsets]]
                note(of_any, np.arange(len(steps)), own, addresses)
                for thread, its in grouped(threads_at(golden.trace, own)):
                    note(of_thread, np.flatnonzero(threads == thread), own[its], addresses[its])
        return np.where(of_thread < 0, of_any, of_thread)

    @cached_property
    def system_calls(self) -> dict[str, Array]:
        """SYSTEM_CALL rows by name."""
        found = defaultdict(list)
        events = _whole_calls(event for event in kernel_events(self._golden.trace) if event.name in self.numbers)
        sites = self._sites(np.array([event.step for event in events], np.int64))
        for event, site in zip(events, sites.tolist(), strict=True):
            found[event.name].append((event.step, event.result or 0, site))
        return {name: np.array(rows, SYSTEM_CALL) for name, rows in found.items()}
