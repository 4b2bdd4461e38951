"""Comparing a faulty run's trace with the golden run's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from propagate.outcome import Difference, Outcome, Verdict, first_difference, verdict_of
from propagate.regions import Gap, gaps
from propagate.runs import Run
from propagate.signature import Comparer, Link, Signature
from tracer.binary.program import Program
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.process import End, Ending
from tracer.trace.file import Trace


@dataclass(frozen=True)
class Diff:
    verdict: Verdict
    ending: Ending  # of the faulty run
    latency: int | None  # of a crash or a detection
    wrong_output: Difference | None  # of an SDC
    chain: list[Link]  # from the fault to the wrong output byte, the crash or the detection
    signature: Signature
    program: Program  # for the names and lines of addresses
    comparer: Comparer

    @cached_property
    def gaps(self) -> list[Gap]:
        """Where probed variables are optimised out. Without probes, only those that are so everywhere."""
        return [*gaps(self.comparer.probes, self.signature.is_threaded)]


def _check(golden: Trace, faulty: Trace) -> None:
    first, second = golden.summary, faulty.summary
    if first.program_digest != second.program_digest:
        raise BadInput(
            f"{golden.path} and {faulty.path} are traces of different programs, or of different builds: "
            f"make the second with `tracer inject {golden.path}`"
        )
    if (first.launch.argv, first.launch.environment) != (second.launch.argv, second.launch.environment):
        raise BadInput(
            f"{golden.path} and {faulty.path} start with different arguments or environments: "
            f"make the second with `tracer inject {golden.path}`"
        )
    if first.trial and first.trial.faults:
        raise BadInput(f"{golden.path} has a fault in it: give the golden run first")
    if first.scope != second.scope:
        raise BadInput(f"{golden.path} and {faulty.path} have operands for different steps: record both alike")


def diff(golden: Trace, faulty: Trace, probes: Sequence[str] = (), clock: str | None = None) -> Diff:
    """Where a fault's errors went. Raises BadInput for traces that cannot be compared, and for unknown names."""
    _check(golden, faulty)
    summary, verdict, program = faulty.summary, verdict_of(golden, faulty), Program.of(golden)
    wrong_output = first_difference(golden.outputs, faulty.outputs) if verdict.outcome == Outcome.SDC else None
    comparer = Comparer(Run.of(golden), program, isa_named(summary.launch.isa), probes, clock)
    signature = comparer.signature(
        Run.of(faulty),
        summary.trial.activation if summary.trial else None,
        golden.summary.ending.kind == summary.ending.kind == End.EXIT,
        wrong_output,
    )
    stopped = verdict.outcome in (Outcome.CRASH, Outcome.DETECTED)
    latency = summary.steps - 1 - signature.activation if stopped and signature.activation is not None else None
    chain = signature.end_chain if stopped else signature.output_chain
    return Diff(verdict, summary.ending, latency, wrong_output, chain, signature, program, comparer)
