"""The golden run, and the questions that faults ask of it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from injector.clock import Clocks
from injector.code_use import CodeReads
from injector.variables import GoldenVariables
from propagate.outcome import signal_name
from tracer.binary.program import Program
from tracer.errors import BadInput, Failure
from tracer.isa import isa_named
from tracer.isa.base import LONGEST_INSTRUCTION
from tracer.kernel.host import Host
from tracer.machine.machine import Limits, Machine
from tracer.machine.state import NEVER
from tracer.plugins import Plugin, require_same
from tracer.process import End, Mapping
from tracer.simulator import can_restore
from tracer.steps import mappings_at
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.decode import PackedChunk, expand
from tracer.trace.file import Trace
from tracer.trace.summary import Scope
from tracer.trace.tables import BRANCH, NEXT, Array, Chunk, Code

_LEAST_HANG_STEPS, _HANG_FACTOR = 100_000, 10
_SPARE_MEMORY = 640 << 20
_LEAST_OUTPUT = 16 << 20


class Instruction(NamedTuple):
    address: int
    encoding: bytes


class Execution(NamedTuple):
    step: int
    entry: int  # the INSTRUCTION that has its lanes


class Golden:
    def __init__(self, trace: Trace, simulator: Plugin | None = None) -> None:
        summary = self.summary = trace.summary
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
        self.trace, self.steps, self.simulator = trace, summary.steps, simulator
        self.isa, self.program = isa_named(summary.launch.isa), Program.of(trace)
        self._contents = cache(lambda path: trace.file(path).data or b"")
        self.instruction = cache(self._instruction)
        self._latest: tuple[int, Array] = -1, np.empty(0)  # a chunk and its column

    @cached_property
    def can_restore(self) -> bool:
        """Whether a run can be snapshotted, which a simulator may prevent."""
        return self.simulator is None or can_restore(self.simulator)

    @cached_property
    def variables(self) -> GoldenVariables:
        return GoldenVariables(self)

    @cached_property
    def clocks(self) -> Clocks:
        return Clocks(self)

    def hang_steps(self, chosen: int | None = None) -> int:
        if chosen is not None and chosen < self.steps:
            raise BadInput(f"--hang-steps {chosen} is less than the golden run's {self.steps} steps")
        return max(_LEAST_HANG_STEPS, _HANG_FACTOR * self.steps) if chosen is None else min(chosen, NEVER - 1)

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
        if interventions["watch"]["placements"].any():
            machine.follow(self.variables.placements)

    def intervene(self, machine: Machine, interventions: Array) -> None:
        self.prepare(machine, interventions)
        machine.intervene(interventions)

    def check_replay(self, machine: Machine) -> None:
        """Run a fault-free machine to its end, which must be the recorded one."""
        ending = machine.run(self.steps + 1)
        if (ending, machine.thread.steps) != (
            self.summary.ending,
            self.steps,
        ) or machine.outputs() != self.trace.outputs:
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
        machine = self.machine()
        packed: list[PackedChunk] = []
        machine.record(packed.append)
        while machine.recording:
            if machine.run(machine.thread.steps + CHUNK_STEPS):
                machine.end_recording()
            yield from ((expand(chunk, machine.catalogue.code), machine.catalogue.code) for chunk in packed)
            packed.clear()

    def columns(self) -> Iterator[tuple[int, Array]]:
        """Each chunk's first step, and for each of its steps the INSTRUCTION that has the lanes."""
        return ((chunk * CHUNK_STEPS, self._column(chunk)) for chunk in range(self.trace.chunk_count))

    def _column(self, chunk: int) -> Array:
        return self._described[self.trace.instructions(chunk)]

    @cached_property
    def _described(self) -> Array:
        return np.ascontiguousarray(self.trace.code.instructions["described"])

    @cached_property
    def addresses(self) -> Array:
        """Of each INSTRUCTION."""
        return np.ascontiguousarray(self.trace.code.instructions["address"])

    @cached_property
    def _profile(self) -> tuple[Array, Array]:
        counts, first_steps = np.zeros(len(self.addresses), np.int64), np.full(len(self.addresses), NEVER)
        for first_step, column in self.columns():
            here = np.bincount(column, minlength=len(counts))
            if here[counts == 0].any():
                np.minimum.at(first_steps, column, np.arange(first_step, first_step + len(column)))
            counts += here
        return counts, first_steps

    @property
    def counts(self) -> Array:
        """How often each INSTRUCTION ran."""
        return self._profile[0]

    @cached_property
    def branch_ways(self) -> tuple[Array, Array]:
        """For each INSTRUCTION that is a conditional branch: whether it was ever taken, and whether ever not."""
        instructions, addresses = self.trace.code.instructions, self.addresses
        is_branch, following = instructions["flow"] == BRANCH, addresses + instructions["size"]
        taken, not_taken = np.zeros((2, len(addresses)), bool)
        previous = np.zeros(0, np.int32)
        for _, column in self.columns():
            steps = np.concatenate([previous, column])
            at = np.flatnonzero(is_branch[steps[:-1]])
            fell_through = addresses[steps[at + 1]] == following[steps[at]]
            not_taken[steps[at[fell_through]]] = taken[steps[at[~fell_through]]] = True
            previous = column[-1:]
        return taken, not_taken

    @cached_property
    def executed(self) -> dict[int, Execution]:
        """The first execution of each address."""
        counts, first_steps = self._profile
        entries = np.flatnonzero(counts)
        entries = entries[np.argsort(-first_steps[entries])]
        executions = map(Execution, first_steps[entries].tolist(), entries.tolist())
        return dict(zip(self.addresses[entries].tolist(), executions, strict=True))

    def _instruction(self, entry: int) -> Instruction:
        row = self.trace.code.instructions[entry]
        return Instruction(int(row["address"]), row["encoding"][: row["size"]].tobytes())

    def execution_at(self, step: int) -> Execution | None:
        if step >= self.steps:
            return None
        if self._latest[0] != step // CHUNK_STEPS:
            self._latest = step // CHUNK_STEPS, self._column(step // CHUNK_STEPS)
        return Execution(step, int(self._latest[1][step % CHUNK_STEPS]))

    @cached_property
    def last_address(self) -> int:
        return int(self.addresses[self._column(self.trace.chunk_count - 1)[-1]])

    def block_start(self, step: int) -> int:
        """The step at which the basic block that holds a step was entered."""
        flows = self.trace.code.instructions["flow"]
        while step and (before := self.execution_at(step - 1)) and flows[before.entry] == NEXT:
            step -= 1
        return step

    def find_hits(self, wanted: Collection[tuple[int, int]]) -> dict[tuple[int, int], Execution]:
        """The execution of each (address, hit) that the run reaches, all in one pass."""
        waiting: dict[int, list[int]] = defaultdict(list)
        for address, hit in sorted(wanted, reverse=True):
            waiting[address].append(hit)
        found, seen = {}, dict.fromkeys(waiting, 0)
        is_wanted = np.isin(self.addresses, [address for address in waiting if address in self.executed])
        for first_step, column in self.columns() if is_wanted.any() else ():
            offsets = np.flatnonzero(is_wanted[column])
            offsets = offsets[np.argsort(self.addresses[column[offsets]], kind="stable")]
            groups = np.unique(self.addresses[column[offsets]], return_index=True, return_counts=True)
            for address, start, count in zip(*(part.tolist() for part in groups), strict=True):
                while waiting[address] and waiting[address][-1] <= seen[address] + count:
                    hit = waiting[address].pop()
                    offset = int(offsets[start + hit - seen[address] - 1])
                    found[address, hit] = Execution(first_step + offset, int(column[offset]))
                seen[address] += count
        return found

    def writes(self, execution: Execution) -> bool:
        """False for a step that wrote nothing after all: a repeat with a count of zero, the exit, one that faulted."""
        row = self.trace.code.instructions[execution.entry]
        lanes = self.trace.code.lanes[row["first_lane"] :][: row["lanes"]]
        return bool(lanes["writes"].any()) and execution.step not in self.unfinished

    @cached_property
    def unfinished(self) -> set[int]:
        chunks = range(self.trace.chunk_count if self.summary.faulted_steps else 0)
        return {self.steps - 1, *(int(step) for chunk in chunks for step in self.trace.packed(chunk).faulted)}

    def is_mapped(self, address: int, step: int) -> bool:
        return any(mapping.start <= address < mapping.end for mapping in mappings_at(self.trace, step))

    def _code_mapping(self, address: int) -> Mapping | None:
        return next((mapping for mapping in self.summary.code_mappings if mapping.start <= address < mapping.end), None)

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
        if (mapping := self._code_mapping(address)) is None:
            raise BadInput(
                f"{address:#x} names no instruction: it lies outside the code of the program and its libraries"
            )
        function = self.program.symbol_at(address)
        starts = [known for known in self.executed if mapping.start <= known < address]
        at = max([mapping.start, *starts, *([function.start] if function else [])])
        while True:
            encoding, _ = next(self.isa.screen(self.code_bytes(at, LONGEST_INSTRUCTION)), (b"", None))
            if at == address and encoding:
                return Instruction(address, encoding)
            if not encoding or at + len(encoding) > address:
                inside = f": it lies inside `{self.isa.text(encoding, at)}` at {at:#x}" if encoding else ""
                raise BadInput(f"{address:#x} names no instruction{inside}")
            at += len(encoding)

    def holders(self, address: int) -> list[Execution]:
        """The first execution of each instruction that has this byte in its encoding."""
        near = ((back, self.executed.get(address - back)) for back in range(LONGEST_INSTRUCTION))
        return [one for back, one in near if one and back < len(self.instruction(one.entry).encoding)]

    def is_rewritten(self, address: int) -> bool:
        """Whether more than one encoding ran at an address."""
        return address in self._rewritten

    @cached_property
    def _rewritten(self) -> set[int]:
        ran = {self.instruction(entry) for entry in np.flatnonzero(self.counts).tolist()}
        return {address for address, count in Counter(one.address for one in ran).items() if count > 1}

    def does_the_same(self, entry: int, changed: bytes) -> bool:
        """Whether each execution of an instruction would do the same with another encoding of its length."""
        return self.isa.same_meaning(self.instruction(entry).encoding, changed, bool(self.branch_ways[0][entry]))

    @cached_property
    def code_reads(self) -> CodeReads:
        return CodeReads(self.summary.code_mappings, self.chunks())

    def first_use(self, address: int) -> int | None:
        """The first step that fetches or reads a byte of code."""
        steps = [execution.step for execution in self.holders(address)] + [self.code_reads.first(address)]
        return min((step for step in steps if step is not None), default=None)
