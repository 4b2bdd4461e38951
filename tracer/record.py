"""Recording a run as a trace."""

import hashlib
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import BinaryIO

from tracer.binary.program import Module, Program, Selection
from tracer.errors import BadInput
from tracer.files import PathName
from tracer.inexact import TRIGONOMETRY, depends_on_flags, flag_readings, trigonometry
from tracer.kernel.host import Host
from tracer.kernel.loader import launch_for, missing_library
from tracer.machine.machine import Limits, Machine
from tracer.machine.state import NEVER
from tracer.plugins import Plugin
from tracer.process import End, Ending, Launch
from tracer.refusal import FLAGS_NOT_KEPT, FLUSHING, Trail, flag_test, unflushed_result
from tracer.schedule import Schedule
from tracer.trace.decode import PackedChunk, expand
from tracer.trace.file import Trace, TraceWriter, writing
from tracer.trace.summary import Scope, Summary, Trial
from tracer.words import unsigned

RECORDING_LIMITS = Limits(memory=4 << 30, output=1 << 30)
MOST_STEPS = 5_000_000_000  # unless the user names a number
ALL_STEPS = Scope()


class Capture:
    """One run of a machine, on its way into a trace file."""

    def __init__(self, writer: TraceWriter, machine: Machine, launch: Launch, scope: Scope) -> None:
        self._writer, self._machine, self._launch, self._scope = writer, machine, launch, scope
        self._host = machine.kernel.host
        self._trail = Trail(self._write)
        self._recording = machine.record(self._trail.add, scope)
        self._selection: Selection | None = None
        self._unflushed: int | None = None

    def _write(self, chunk: PackedChunk) -> None:
        isa, code = self._machine.isa, self._machine.catalogue.code
        if self._unflushed is None and isa.flushes_to_zero(self._machine.processor):
            self._unflushed = unflushed_result(expand(chunk, code), code, isa)
        self._writer.add(chunk)

    def program(self) -> Program:
        """As far as it is loaded."""
        contents = self._host.data
        return Program(self._launch.executable, list(self._recording.code_mappings), contents)

    def _in_scope(self, address: int) -> bool:
        """Names are looked up once the executable's own code starts, when its libraries are loaded too."""
        if self._selection is None and self._executable.start <= address < self._executable.end:
            self._selection = self.program().select(self._scope.functions)
        return self._selection is not None and self._selection.holds(address)

    @cached_property
    def _executable(self) -> Module:
        return self.program().executable

    def run(self, max_steps: int | None) -> Ending:
        if self._scope.functions:
            self._machine.catalogue.in_scope = self._in_scope
        return self._machine.run(NEVER if max_steps is None else max_steps) or Ending(End.STEP_LIMIT)

    def _needed_flags(self, ending: Ending, program: Program, simulator: Plugin | None) -> Iterator[int]:
        machine, files = self._machine, self._host.files
        if readings := flag_readings(machine.catalogue.code, machine.isa, cache(program.own_code)):
            again = Machine(
                self._launch, Host.recorded(self._host.stdin_read, files, files.__getitem__), RECORDING_LIMITS
            )
            if simulator:
                again.simulate(simulator)
            if depends_on_flags(machine, ending, again, readings):
                yield readings[0].address

    def unmet_need(self, ending: Ending, simulator: Plugin | None = None) -> str | None:
        """Where the run, which is over, needed what the emulator cannot give, and what that was."""
        machine, program = self._machine, self.program()
        machine.end_recording()
        code = machine.catalogue.code
        needs = (
            (unsigned(machine.thread.last_pc) if ending.kind == End.UNSUPPORTED else None, ending.detail),
            (flag_test(program, code, machine.isa), FLAGS_NOT_KEPT),
            (self._unflushed, FLUSHING),
            (trigonometry(code, machine.isa), TRIGONOMETRY),
        )
        tried = chain(needs, ((at, FLAGS_NOT_KEPT) for at in self._needed_flags(ending, program, simulator)))
        return next(
            (f"at {self._trail.place(program, code, at)} it needs {what}" for at, what in tried if at is not None), None
        )

    def save(self, ending: Ending, trial: Trial | None = None) -> None:
        machine, host = self._machine, self._host
        machine.end_recording()
        summary = Summary(
            self._launch, hashlib.sha256(host.data(self._launch.executable)).hexdigest(), machine.thread.steps,
            ending, tuple(self._recording.code_mappings), machine.states.peak_mapped, machine.cpu.touched_count,
            machine.kernel.state.written, self._recording.faulted_steps, self._scope,
            trial, machine.simulation.identity if machine.simulation else None,
            machine.kernel_state.state.threads.made,
        )  # fmt: skip
        self._writer.finish(summary, machine.catalogue.code, host.stdin_read, host.files, machine.outputs())


def record(
    output: PathName,
    command: Sequence[str],
    *,
    stdin: bytes | BinaryIO | None = None,
    environment: Mapping[str, str] | None = None,
    sysroot: str | None = None,
    cpu: str | None = None,
    memory: Sequence[str] = (),
    max_steps: int | None = None,
    scope: Scope = ALL_STEPS,
    schedule: Schedule = Schedule(),  # noqa: B008
    simulator: Plugin | None = None,
    echo: Callable[[str, bytes], None] | None = None,
) -> Trace:
    """Run a program without faults, and write its trace to `output`.

    `echo` is given "stdout" or "stderr" and the bytes, as the program writes them. A program that needs something that
    the emulator cannot give raises BadInput, and leaves no trace. `cpu` and `memory` are for bare metal.
    """
    host = Host.live(io.BytesIO(stdin) if isinstance(stdin, bytes) else stdin, sysroot)
    launch = launch_for([str(word) for word in command], environment or {}, host, cpu, memory)
    if launch.memory and schedule != Schedule():
        raise BadInput("a schedule is for threads, which need Linux: record firmware without one")
    launch = launch._replace(schedule=schedule)
    with writing(output) as writer:
        machine = Machine(launch, host, RECORDING_LIMITS, echo)
        if simulator:
            machine.simulate(simulator)
        capture = Capture(writer, machine, launch, scope)
        ending = capture.run(max_steps or MOST_STEPS)
        if ending.kind == End.STEP_LIMIT and not max_steps:
            raise BadInput(
                f"{command[0]} runs for over {MOST_STEPS:,} steps: give --max-steps, to cut it short or allow more"
            )
        if library := missing_library(machine.kernel.state):
            raise BadInput(
                f"cannot load {command[0]} ({library}): install the library, or name a --sysroot that has it"
            )
        if need := capture.unmet_need(ending, simulator):
            raise BadInput(f"cannot record {command[0]}: {need}")
        if simulator and ending.kind == End.EXIT and machine.thread.ticked_at < 0:
            raise BadInput(f"{command[0]} never reaches the `tick` of {simulator}, so the simulator did not run")
        capture.save(ending)
    return Trace(output)
