"""The golden run, and the questions that faults ask of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from injector.calls import GoldenCalls
from injector.clock import Clocks
from injector.code_use import CodeReads
from injector.executions import Executions, Instruction
from injector.flips import Flips
from injector.recoding import Recoding
from injector.uses.hits import Accesses
from injector.uses.timeline import MapHistory
from injector.variables import GoldenVariables
from propagate.outcome import signal_name
from tracer.binary.declarations import static_ranges
from tracer.binary.program import Program, Selection
from tracer.errors import BadInput, Failure
from tracer.isa import isa_named
from tracer.isa.base import LONGEST_INSTRUCTION, Isa, Lane
from tracer.isa.modes import mode_after
from tracer.kernel.host import Host
from tracer.machine.machine import Limits, Machine
from tracer.machine.state import NEVER
from tracer.plugins import Plugin, require_same
from tracer.process import End, Mapping
from tracer.simulator import can_restore
from tracer.stacks import thread_stacks
from tracer.steps import kernel_events, mappings_at
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.decode import PackedChunk, expand
from tracer.trace.file import Trace
from tracer.trace.summary import Scope
from tracer.trace.tables import Array, Chunk, Code

if TYPE_CHECKING:
    from injector.mutation.mutants import Mutants

_LEAST_HANG_STEPS, _HANG_FACTOR = 100_000, 10
_SPARE_MEMORY = 640 << 20
_LEAST_OUTPUT = 16 << 20


def default_hang_steps(golden_steps: int) -> int:
    return max(_LEAST_HANG_STEPS, _HANG_FACTOR * golden_steps)


def packed_chunks(machine: Machine, end: int = NEVER, scope: Scope = Scope()) -> Iterator[PackedChunk]:  # noqa: B008
    """Run a machine on to its end, or to just before a step, giving each chunk as it is made."""
    packed: list[PackedChunk] = []
    recording = machine.record(packed.append, scope)
    try:
        while machine.recording:
            if machine.run(min(machine.thread.steps + CHUNK_STEPS, end)) or machine.thread.steps >= end:
                machine.end_recording()
            yield from packed
            packed.clear()
    finally:
        if machine.recording is recording:
            machine.end_recording()


def recorded_chunks(machine: Machine, end: int = NEVER) -> Iterator[tuple[Chunk, Code]]:
    return ((expand(chunk, machine.catalogue.code), machine.catalogue.code) for chunk in packed_chunks(machine, end))


class Golden(Executions):
    def __init__(self, trace: Trace, simulator: Plugin | None = None, swaps: Sequence[str] = ()) -> None:
        summary = trace.summary
        if summary.trial:
            raise BadInput(f"{trace.path} is a faulty run: name the golden run that it was made from")
        if summary.ending.kind != End.EXIT:
            ending = summary.ending
            how = (
                f"ended in {signal_name(ending.status)}"
                if ending.kind == End.SIGNAL
                else f"was cut short ({ending.kind})"
            )
            raise BadInput(f"{trace.path} {how}: a golden run must go on to its exit")
        require_same(simulator, summary.simulator, trace.path, "--simulator")
        super().__init__(trace)
        self.simulator = simulator
        self.isa, self.program = isa_named(summary.launch.isa), Program.of(trace)
        self.recoding, self.flips = Recoding(self.isa.anatomy, swaps), Flips(self)
        self.isa_at = cache(self._isa_at)
        self._contents = cache(lambda path: trace.file(path).data or b"")

    @cached_property
    def can_restore(self) -> bool:
        """Whether a run can be snapshotted, which a simulator may prevent."""
        return self.simulator is None or can_restore(self.simulator)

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
        return Clocks(self)

    def hang_steps(self, chosen: int | None = None) -> int:
        if chosen is not None and chosen < self.steps:
            raise BadInput(f"--hang-steps {chosen} is less than the golden run's {self.steps} steps")
        return default_hang_steps(self.steps) if chosen is None else min(chosen, NEVER - 1)

    def host(self) -> Host:
        return Host.recorded(self.trace.stdin, self.trace.paths, self.trace.file)

    def machine(self, host: Host | None = None) -> Machine:
        """A machine at step 0, with a trial's limits."""
        limits = Limits(
            self.summary.peak_mapped + _SPARE_MEMORY, _LEAST_OUTPUT + _HANG_FACTOR * self.summary.bytes_written
        )
        machine = Machine(self.summary.launch, host or self.host(), limits)
        if self.simulator:
            machine.simulate(self.simulator)
        return machine

    def prepare(self, machine: Machine, interventions: Array) -> None:
        """Give a machine what these interventions refer to."""
        if interventions["watch"]["placements"][interventions["watch"]["first_placement"] >= 0].any():
            machine.follow(self.variables.placements)
        if interventions["intercept"]["entry"].any():
            machine.count_calls_from(self.calls.callees.callers.ranges)

    def intervene(self, machine: Machine, interventions: Array) -> None:
        self.prepare(machine, interventions)
        machine.intervene(interventions)

    def check_replay(self, machine: Machine) -> None:
        """Run a fault-free machine to its end, which must be the recorded one."""
        ending = machine.run(self.steps + 1)
        ends_alike = ending == self.summary.ending and machine.thread.steps == self.steps
        if not ends_alike or machine.outputs() != self.trace.outputs:
            raise self.replay_failure()

    def replay_failure(self) -> Failure:
        if self.simulator:
            return Failure(
                f"{self.trace.path} does not replay to its recorded end: {self.simulator} must do the same each time"
            )
        return Failure(f"{self.trace.path} does not replay to its recorded end: record it again with this release")

    def chunks(self) -> Iterator[tuple[Chunk, Code]]:
        """Every step with its operands. Where the trace left some out, the program is run again for them."""
        if self.summary.scope == Scope():
            yield from ((chunk, self.trace.code) for chunk in self.trace.chunks())
            return
        yield from recorded_chunks(self.machine())

    def is_mapped(self, address: int, step: int) -> bool:
        return any(mapping.start <= address < mapping.end for mapping in self.maps.at(step))

    def _code_mapping(self, address: int) -> Mapping | None:
        return next((mapping for mapping in self.summary.code_mappings if mapping.start <= address < mapping.end), None)

    def is_remapped(self, address: int) -> bool:
        """Whether a library's code at an address is unloaded, and loaded there again."""
        executable = self.program.executable
        if executable.start <= address < executable.end or self.is_rewritten(address):
            return False
        return any(mapping.start <= address < mapping.end for mapping in self._reloaded)

    @cached_property
    def _reloaded(self) -> list[Mapping]:
        maps = [set(event.mappings) for event in kernel_events(self.trace) if event.mappings is not None]
        loads = Counter(mapping for before, after in pairwise(maps) for mapping in after - before)
        return [mapping for mapping in self.summary.code_mappings if loads[mapping] > 1]

    def code_bytes(self, address: int, most: int) -> bytes:
        """From the file that the code was mapped from."""
        if (mapping := self._code_mapping(address)) is None:
            return b""
        offset = mapping.offset + address - mapping.start
        return self._contents(mapping.name)[offset : offset + min(most, mapping.end - address)]

    def instruction_at(self, address: int) -> Instruction:
        """The instruction that starts at an address, whether or not it ran."""
        if address in self.executed:
            return self.instruction(self.executed[address].entry)
        return Instruction(address, self._swept(address)[0])

    def _isa_at(self, address: int) -> Isa:
        """In the mode of the instruction that starts there."""
        if address in self.executed:
            return self.isa.in_mode(int(self.trace.code.instructions["mode"][self.executed[address].entry]))
        return self._swept(address)[1] if self.isa.has_thumb else self.isa

    def _sweep_start(self, mapping: Mapping, address: int) -> tuple[int, Isa]:
        """The nearest place before an address at which an instruction is known to start."""
        function, module = self.program.symbol_at(address), self.program.module_at(address)
        starts = [mapping.start, *([function.start] if function else [])]
        if module:
            stretch = module.symbols.stretch_at(module.link_time(address))
            if stretch.is_data:
                raise BadInput(f"{address:#x} names no instruction: it lies in data among the code")
            starts.append(module.run_time(stretch.start))
        at = max(*starts, *(known for known in self.executed if mapping.start <= known < address), 0)
        return at, self.isa_at(at) if at in self.executed else self.isa.in_mode(module.mode_at(at) if module else 0)

    def _swept(self, address: int) -> tuple[bytes, Isa]:
        if (mapping := self._code_mapping(address)) is None:
            raise BadInput(
                f"{address:#x} names no instruction: it lies outside the code of the program and its libraries"
            )
        at, isa = self._sweep_start(mapping, address)
        while True:
            encoding, _ = next(isa.screen(self.code_bytes(at, LONGEST_INSTRUCTION)), (b"", None))
            if at == address and encoding:
                return encoding, isa
            if not encoding or at + len(encoding) > address:
                inside = f": it lies inside `{isa.text(encoding, at)}` at {at:#x}" if encoding else ""
                raise BadInput(f"{address:#x} names no instruction{inside}")
            at, isa = at + len(encoding), isa.in_mode(mode_after(isa.mode, encoding))

    def text_of(self, instruction: Instruction) -> str:
        return self.isa_at(instruction.address).text(instruction.encoding, instruction.address)

    def lanes_of(self, instruction: Instruction) -> tuple[Lane, ...]:
        return self.isa_at(instruction.address).lanes(instruction.encoding, instruction.address)

    def recoding_at(self, address: int) -> Recoding:
        return self.recoding.of(self.isa_at(address).anatomy)

    def does_the_same(self, entry: int, changed: bytes) -> bool:
        """Whether each execution of an instruction would do the same with another encoding of its length."""
        address, encoding = self.instruction(entry)
        taken, not_taken = self.branch_ways
        return self.isa_at(address).same_meaning(encoding, changed, bool(taken[entry] or not not_taken[entry]))

    @cached_property
    def code_reads(self) -> CodeReads:
        return CodeReads(self.summary.code_mappings, self.chunks())

    def first_use(self, address: int) -> int | None:
        """The first step that fetches or reads a byte of code."""
        steps = [execution.step for execution in self.holders(address)] + [self.code_reads.first(address)]
        return min((step for step in steps if step is not None), default=None)
