"""Entering the kernel, or the simulator, and keeping what it did for the recording and for later runs."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tracer.kernel.failures import Failure
from tracer.kernel.kernel import Call, Kernel
from tracer.machine import state
from tracer.machine.effects import Effects
from tracer.machine.emulators import Emulators, lazy_record
from tracer.machine.intercepts import CALL_NUMBER
from tracer.machine.kernel_states import KernelStates
from tracer.machine.known_calls import KNOWN_CALLS, KnownCalls
from tracer.machine.processor import Processor
from tracer.machine.recorder import settle_at
from tracer.machine.recording import Recording
from tracer.machine.state import NEVER
from tracer.process import Cause, KernelEvent
from tracer.simulator import OUTPUT, Simulation
from tracer.system_calls import ILLEGAL_CALL, system_calls


class KernelEntries:
    def __init__(self, emulators: Emulators, processor: Processor, kernel: Kernel, states: KernelStates) -> None:
        self._cpu, self._thread, self._address = emulators.cpu, emulators.cpu.thread, emulators.address
        self._processor, self._kernel, self._states = processor, kernel, states
        self.recording: Recording | None = None
        self.simulation: Simulation | None = None
        self._learned: KnownCalls | None = None
        self._calls = system_calls(kernel.launch.isa)
        self._first_illegal = next((n for n, name in self._calls.items() if name == ILLEGAL_CALL), CALL_NUMBER)
        self._cpu.yield_number = next((n for n, name in self._calls.items() if name == "sched_yield"), -1)
        self._call_values = memoryview(self._cpu.call.values).cast("B").cast("Q")

    def alarm(self) -> None:
        self.enter(self._kernel.tick)

    def hasten(self) -> None:
        self.enter(self._kernel.tick, self._cpu.subject)

    def fault(self, signal: int, cause: Cause, address: int | None) -> None:
        self.enter(self._kernel.fault, signal, cause, address)

    def note_clock(self) -> None:
        """The last step has read it."""
        if self.recording:
            event = KernelEvent(self._thread.steps - 1, "clock", timed=True, thread=self._thread.turn.thread)
            self.recording.add_event(event, self._states.current.state.mappings)

    def enter(self, entry: Callable[..., Call], *arguments: Any) -> Call:
        before = self._states.current
        self._kernel.state, self._kernel.thread = before.state, self._thread.turn.thread
        effects = self._processor.effects = Effects() if self.recording or self._learned else None
        self._plant, self._kernel.taken = before.plant, ()
        call = entry(*arguments)
        self._states.adopt(before, self._plant)
        if self.recording and effects:
            opaque = call.opaque or effects.opaque or bool(effects.discards)
            event = KernelEvent(
                self._thread.steps - 1, call.name, call.arguments, call.result, tuple(effects.reads),
                tuple(effects.writes), call.emissions, None, opaque, effects.timed,
                self._kernel.thread, self._kernel.taken,
            )  # fmt: skip
            self.recording.add_event(event, self._kernel.state.mappings)
            if call.opaque:
                self.recording.note_changed_registers()
        return call

    @contextmanager
    def from_outside(self, name: str) -> Iterator[None]:
        """Between two steps, change registers, memory or the map as a debugger would. A recording gets an event."""
        settle_at(self._address)
        before = self._states.current
        self._kernel.state, self._kernel.thread = before.state, self._thread.turn.thread
        effects = self._processor.effects = Effects() if self.recording else None
        yield
        self._states.adopt(before, before.plant)
        if self.recording and effects:
            step, writes = self._thread.steps - 1, tuple(effects.writes)
            event = KernelEvent(step, name, writes=writes, opaque=True, thread=self._kernel.thread)
            self.recording.add_event(event, self._kernel.state.mappings)
            self.recording.note_changed_registers()

    def tick(self) -> None:
        def step() -> Call:
            assert self.simulation
            self._plant = self.simulation.advance(self._plant)
            return Call(OUTPUT, (), None, (), False)

        self.enter(step)

    def system_call(self) -> None:
        cpu, (number, *arguments) = self._cpu, self._call_values
        before, was_in = (cpu.outside_changes, self._processor.accesses), self._thread.kernel.state
        name = self._calls.get(min(number & CALL_NUMBER, self._first_illegal))
        errno, most_bytes = cpu.call.errno, cpu.call.most_bytes
        if errno or most_bytes != NEVER:  # what it then does says nothing of the same call again
            self.enter(self._kernel.system_call, name, tuple(arguments), Failure(errno, most_bytes))
            return
        call = self.enter(self._kernel.system_call, name, tuple(arguments))
        if before == (cpu.outside_changes, self._processor.accesses) and call.result is not None and not call.opaque:
            cpu.call.idle_until, cpu.call.result = cpu.outside_changes, call.result
        if self._learned and not self.recording:
            self._learn(self._learned, was_in, number, call)

    def _learn(self, known: KnownCalls, was_in: int, number: int, call: Call) -> None:
        effects = self._processor.effects
        assert effects
        has_ended = self._cpu.ending.by != state.GOING
        if has_ended or not known.has_room(len(self._states.known), effects):
            return
        self._states.remember()
        if was_in >= 0 and not (call.opaque or effects.opaque or effects.timed):
            values = (number, *call.arguments)
            known.add(was_in, values, call.result, effects, self._thread)

    def learn_calls(self, most: int) -> None:
        """From now on, a system call that is made again is answered in compiled code."""
        self._known_calls, _ = lazy_record(KNOWN_CALLS)
        self._learned = KnownCalls(self._known_calls, most)
        self._cpu.known_calls = ctypes.addressof(self._known_calls)

    def stop_learning(self) -> None:
        self._learned = self._processor.effects = None
