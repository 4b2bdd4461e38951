"""The kernel's states, under the keys by which compiled code and snapshots name them."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tracer.compiled import Array
from tracer.kernel.kernel import Kernel
from tracer.machine import state
from tracer.machine.barriers import Barriers
from tracer.machine.emulators import Emulators
from tracer.machine.processor import Processor, Regions
from tracer.machine.state import NEVER
from tracer.process import EXECUTE, SLEEPING, End, Ending, Mapping, ThreadStatus

_MOST_COMPARED = 16


class KernelState(NamedTuple):
    state: Any
    regions: Regions
    known: int  # the last of the known states that this run was in
    plant: Any = None  # the simulator's state
    statuses: Array | None = None  # STATUS


def _outline(kernel: Any) -> Hashable:
    """What mostly tells the states of a program with threads apart."""
    threads = kernel.threads
    return kernel.written, kernel.mapped, kernel.time.slept, threads.queue, *threads.members.items()


class KernelStates:
    def __init__(self, emulators: Emulators, processor: Processor, barriers: Barriers, kernel: Kernel) -> None:
        self._cpu, self._thread = emulators.cpu, emulators.cpu.thread
        self._processor, self.barriers, self._kernel = processor, barriers, kernel
        self.known: list[KernelState] = []
        self.peak_mapped = 0
        self.ending = Ending(End.STEP_LIMIT)  # where the run ended BY_KERNEL
        self._states: dict[int, KernelState] = {}
        self._outlined: dict[Hashable, list[KernelState]] = {}  # threads reach one state by many ways
        self._log: list[tuple[int, tuple[ThreadStatus, ...]]] | None = None
        self._guarded: set[Mapping] = set()
        self._cpu.state_key = state.CURRENT_STATE
        self.adopt(KernelState(None, processor.regions, 0), None)

    @property
    def current(self) -> KernelState:
        key = self._thread.kernel.state
        return self.known[key] if key >= 0 else self._states[key]

    def remember(self) -> None:
        """Make the kernel's state a known one, which snapshots can name and later runs are recognised to be in."""
        if self._thread.kernel.state < 0:
            self.known.append(self.current._replace(known=len(self.known)))
            self._thread.kernel.state = len(self.known) - 1
            if self._thread.kernel.thread_count:
                self._outlined.setdefault(_outline(self.known[-1].state), []).append(self.known[-1])

    @contextmanager
    def logging_statuses(self, log: list[tuple[int, tuple[ThreadStatus, ...]]]) -> Iterator[None]:
        """The threads' statuses, each with the step from which they hold."""
        log.append((self._thread.steps, self.current.state.threads.statuses))
        self._log = log
        try:
            yield
        finally:
            self._log = None

    def end(self, ending: Ending) -> None:
        self.ending, self._cpu.ending.by = ending, state.BY_KERNEL

    def adopt(self, before: KernelState, plant: Any) -> None:
        new, view = self._kernel.state, self._thread.kernel
        if new is before.state and plant == before.plant:
            view.regions = before.regions.address
            return
        self._cpu.outside_changes += 1
        remapped = before.state is None or new.mappings is not before.state.mappings
        if remapped:
            self._guard_new_code(new.mappings)
            self.peak_mapped = max(self.peak_mapped, new.mapped)
        view.caught, view.alarm = new.caught, NEVER if new.alarm_step is None else min(new.alarm_step, NEVER)
        if new.ending:
            self.end(new.ending)
        statuses = before.statuses
        if new.threads.statuses and new.threads.statuses != before.state.threads.statuses:
            statuses, view.thread_count = np.array(list(new.threads.statuses), state.STATUS), len(new.threads.statuses)
            view.runnable_count = sum(one.status < SLEEPING for one in new.threads.statuses)
            if self._log is not None:
                self._log.append((self._thread.steps, new.threads.statuses))
        near = self.known[before.known : before.known + 2]
        for known in near if statuses is None else self._outlined.get(_outline(new), ())[-_MOST_COMPARED:]:
            if known.plant == plant and known.state == new:
                self._show(known.known, known)
                return
        regions = self._processor.regions if remapped else before.regions
        current = self._states[self._cpu.state_key] = KernelState(new, regions, before.known, plant, statuses)
        self._show(self._cpu.state_key, current)

    def _show(self, key: int, kept: KernelState) -> None:
        view = self._thread.kernel
        view.state, view.regions = key, kept.regions.address
        if kept.statuses is not None:
            view.statuses = kept.statuses.ctypes.data

    def _guard_new_code(self, mappings: Sequence[Mapping]) -> None:
        for mapping in mappings:
            if mapping.permissions & EXECUTE and mapping not in self._guarded and mapping.name != "[stack]":
                self._guarded.add(mapping)
                self.barriers.guard_mapping(mapping.start, mapping.end)
