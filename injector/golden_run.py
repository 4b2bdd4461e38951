"""A run without faults that can be made again."""

from collections.abc import Iterator
from functools import cached_property

from injector.code_use import CodeReads
from injector.golden_code import GoldenCode
from injector.machines import machine_for, recorded_chunks, replay_failure
from propagate.outcome import signal_name
from tracer.errors import BadInput, Failure
from tracer.machine.machine import Limits, Machine
from tracer.machine.state import NEVER
from tracer.plugins import Plugin, require_same
from tracer.process import End
from tracer.simulator import can_restore
from tracer.trace.file import Trace
from tracer.trace.summary import Scope
from tracer.trace.tables import Chunk, Code

_LEAST_HANG_STEPS, _HANG_FACTOR = 100_000, 10
_SPARE_MEMORY = 640 << 20
_LEAST_OUTPUT = 16 << 20


def default_hang_steps(golden_steps: int) -> int:
    return max(_LEAST_HANG_STEPS, _HANG_FACTOR * golden_steps)


def checked_hang_steps(chosen: int | None, recorded_steps: int) -> int | None:
    if chosen is not None and chosen < recorded_steps:
        raise BadInput(f"--hang-steps {chosen} is less than the recorded run's {recorded_steps} steps")
    return chosen and min(chosen, NEVER - 1)


class GoldenRun(GoldenCode):
    def __init__(self, trace: Trace, simulator: Plugin | None = None) -> None:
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

    @cached_property
    def can_restore(self) -> bool:
        """Whether a run can be snapshotted, which a simulator may prevent."""
        return self.simulator is None or can_restore(self.simulator)

    def hang_steps(self, chosen: int | None = None) -> int:
        return checked_hang_steps(chosen, self.steps) or default_hang_steps(self.steps)

    def machine(self) -> Machine:
        """At step 0, with a trial's limits."""
        memory, written = self.summary.peak_mapped, self.summary.bytes_written
        limits = Limits(memory + _SPARE_MEMORY, _LEAST_OUTPUT + _HANG_FACTOR * written)
        return machine_for(self.trace, self.simulator, limits)

    def check_replay(self, machine: Machine) -> None:
        """Run a fault-free machine to its end, which must be the recorded one."""
        ending = machine.run(self.steps + 1)
        ends_alike = ending == self.summary.ending and machine.thread.steps == self.steps
        if not ends_alike or machine.outputs() != self.trace.outputs:
            raise self.replay_failure()

    def replay_failure(self) -> Failure:
        return replay_failure(self.trace, self.simulator)

    def chunks(self) -> Iterator[tuple[Chunk, Code]]:
        """Every step with its operands. Where the trace left some out, the program is run again for them."""
        if self.summary.scope == Scope():
            yield from ((chunk, self.trace.code) for chunk in self.trace.chunks())
            return
        yield from recorded_chunks(self.machine())

    @cached_property
    def code_reads(self) -> CodeReads:
        return CodeReads(self.summary.code_mappings, self.chunks())

    def first_use(self, address: int) -> int | None:
        """The first step that fetches or reads a byte of code."""
        steps = [execution.step for execution in self.holders(address)] + [self.code_reads.first(address)]
        return min((step for step in steps if step is not None), default=None)
