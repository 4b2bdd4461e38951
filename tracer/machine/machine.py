"""A process on the emulated processor: the compiled loop, and the Python that it calls on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tracer.binary.program import Program
from tracer.isa import isa_named
from tracer.isa.base import Isa
from tracer.isa.x86.emulate import UNMASKED
from tracer.kernel.bare.board import Board
from tracer.kernel.host import Host
from tracer.kernel.kernel import Kernel
from tracer.machine import state
from tracer.machine.barriers import Barriers
from tracer.machine.catalogue import Catalogue
from tracer.machine.emulators import Emulators
from tracer.machine.intercepts import SPAN
from tracer.machine.interventions import start_interventions_at
from tracer.machine.kernel_entries import KernelEntries
from tracer.machine.kernel_states import KernelState, KernelStates
from tracer.machine.processor import Processor
from tracer.machine.recording import Recording
from tracer.machine.requests import Requests
from tracer.machine.run import advance_at
from tracer.machine.state import NEVER
from tracer.plugins import Plugin
from tracer.process import EXECUTE, Cause, End, Ending, Launch
from tracer.schedule import Schedule
from tracer.simulator import Simulation
from tracer.system_calls import system_calls
from tracer.trace.decode import PackedChunk
from tracer.trace.summary import Scope
from tracer.trace.tables import Array

_STEPS_BETWEEN_POLLS = 20_000_000  # lets Python see Ctrl-C
_ENDINGS = {
    state.BY_UNMASKED_X87: Ending(End.UNSUPPORTED, detail=UNMASKED),
    state.BY_UNMASKED_SSE: Ending(End.UNSUPPORTED, detail=UNMASKED),
    state.BY_EXHAUSTION: Ending(End.UNSUPPORTED, detail="touching more pages than twice the memory limit"),
    state.BY_DEPTH: Ending(End.UNSUPPORTED, detail=f"awaiting the return of {state.MOST_AWAITED:,} calls at once"),
}


def system_call_numbers(isa: Isa) -> dict[str, int]:
    return {name: number for number, name in system_calls(isa.name).items()}


class Limits(NamedTuple):
    memory: int  # bytes mapped
    output: int  # bytes written


class Machine:
    def __init__(
        self, launch: Launch, host: Host, limits: Limits, echo: Callable[[str, bytes], None] | None = None
    ) -> None:
        self.isa = isa_named(launch.isa)
        self.emulators = Emulators(self.isa, limits.memory)
        self.cpu, self.thread, self.address = self.emulators.cpu, self.emulators.cpu.thread, self.emulators.address
        self.set_schedule(launch.schedule)
        self.processor = Processor(self.isa, self.emulators)
        self.catalogue = Catalogue(self.isa, self.emulators, self.processor)
        self.kernel = (Board if launch.memory else Kernel)(
            launch, host, self.processor, limits.memory, limits.output, echo
        )
        self.detectors: dict[int, str] = {}
        self.kernel.start()
        barriers = Barriers(self.isa, self.emulators, self.processor)
        self.states = KernelStates(self.emulators, self.processor, barriers, self.kernel)
        entries = self._entries = KernelEntries(self.emulators, self.processor, self.kernel, self.states)
        self.requests = Requests(self.isa, self.emulators, self.processor, self.catalogue, self.states, entries)
        self.from_outside = entries.from_outside
        self.learn_calls, self.stop_learning = entries.learn_calls, entries.stop_learning
        self._services: dict[int, Callable[[], object]] = {
            state.DECODE: self.requests.decode,
            state.EMULATE: self.requests.emulate,
            state.SIGNAL: self.requests.signal,
            state.BARRIER: self.requests.barrier,
            state.CODE_CHANGED: self.requests.code_changed,
            state.SYSTEM_CALL: entries.system_call,
            state.ALARM: entries.alarm,
            state.HASTEN: entries.hasten,
            state.TICK: entries.tick,
            state.CHUNK_FULL: self._end_chunk,
        }

    @property
    def recording(self) -> Recording | None:
        return self._entries.recording

    @property
    def simulation(self) -> Simulation | None:
        return self._entries.simulation

    @property
    def kernel_state(self) -> KernelState:
        return self.states.current

    def record(self, sink: Callable[[PackedChunk], None], scope: Scope = Scope()) -> Recording:  # noqa: B008
        recording = Recording(self.emulators, self.catalogue, self.kernel_state.state.mappings, scope, sink)
        self._entries.recording = recording
        return recording

    def end_recording(self) -> None:
        if self.recording:
            self.recording.finish()
        self._entries.recording = self.processor.effects = None

    def set_schedule(self, schedule: Schedule) -> None:
        """Up to the present step it must be the one that the run has followed."""
        schedule.check()
        self._switches, view = np.array([*schedule.switches, (NEVER, 0)], state.FORCED_SWITCH), self.cpu.schedule
        view.seed, view.quantum, view.switches = schedule.seed, schedule.quantum, self._switches.ctypes.data
        view.whole_turns_until = schedule.whole_turns_until

    def detect(self, detectors: dict[int, str]) -> None:
        """End the run where it reaches one of these addresses. Call before any of them has run."""
        self.catalogue.detectors = self.detectors = detectors

    def simulate(self, plugin: Plugin) -> None:
        """Let a simulator play the environment. Call before the first step."""
        code = [mapping for mapping in self.kernel.state.mappings if mapping.permissions & EXECUTE and mapping.inode]
        program = Program(self.kernel.launch.executable, code, self.kernel.host.data)
        simulation = self._entries.simulation = Simulation(plugin, program, self.isa, self.processor)
        self.cpu.tick_address, self.thread.ticked_at = simulation.tick_address, -1

    def follow(self, placements: Array) -> None:
        """Give the PLACEMENT rows that interventions' watches refer to."""
        self._placements, self.cpu.placements = placements, placements.ctypes.data

    def count_calls_from(self, code: Sequence[tuple[int, int]]) -> None:
        """Give the sorted spans of code whose calls are hits for interventions' intercepts."""
        self._caller_spans, callers = np.array(list(code), SPAN), self.cpu.callers
        callers.spans, callers.span_count = self._caller_spans.ctypes.data, len(code)
        source, piece = callers.return_address, self.isa.convention.return_address
        source.word, source.in_memory = self.isa.register(piece.register or piece.base).word, not piece.register
        source.displacement = piece.displacement

    def take_accesses(self) -> Array:
        """What the watches have logged since the last call."""
        count, self.cpu.access_count = self.cpu.access_count, 0
        return self.emulators.arrays["accesses"][:count].copy()

    def intervene(self, interventions: Array) -> None:
        self.emulators.arrays["interventions"][: len(interventions)] = interventions
        if self.recording and self.thread.steps == 0:  # it steps anyway
            self.thread.strict |= state.FOLLOWS_X87
        start_interventions_at(self.address, len(interventions))

    def run(self, until: int = NEVER) -> Ending | None:
        """Run to the end, or to just before a step."""
        self.cpu.until = until
        while True:
            self.cpu.poll = self.thread.steps + _STEPS_BETWEEN_POLLS
            reason = advance_at(self.address)
            if reason in (state.ENDED, state.PAUSED):
                return self.ending
            if reason >= state.FIRST_REQUEST:
                self.serve(reason)

    def go_on(self) -> None:
        """After a detection, which the program knows nothing of."""
        self.cpu.ending.by = state.GOING

    def serve(self, request: int) -> None:
        self._services[request]()

    @property
    def ending(self) -> Ending | None:
        ending = self.cpu.ending
        if ending.by == state.BY_KERNEL:
            return self.states.ending
        if ending.by == state.BY_SIGNAL:
            return Ending(End.SIGNAL, ending.signal, Cause(ending.cause), self.requests.fault_address())
        if ending.by == state.BY_DETECTION:
            return Ending(End.DETECTED, detail=self.detectors[self.thread.last_pc])
        return _ENDINGS.get(ending.by)

    def outputs(self) -> dict[str, bytes]:
        self.kernel.state = self.kernel_state.state
        outputs = self.kernel.outputs()
        return outputs | self.simulation.outputs(self.kernel_state.plant) if self.simulation else outputs

    def _end_chunk(self) -> None:
        assert self.recording
        self.recording.end_chunk()
