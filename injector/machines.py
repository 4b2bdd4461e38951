"""Machines that run a trace's program again, and their steps as they are made."""

from collections.abc import Iterator

from tracer.errors import Failure
from tracer.kernel.host import Host
from tracer.machine.machine import Limits, Machine
from tracer.machine.state import NEVER
from tracer.plugins import Plugin
from tracer.record import ALL_STEPS, RECORDING_LIMITS
from tracer.schedule import Schedule
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.decode import PackedChunk, expand
from tracer.trace.file import Trace
from tracer.trace.summary import Scope
from tracer.trace.tables import Chunk, Code


def machine_for(
    trace: Trace, simulator: Plugin | None = None, limits: Limits = RECORDING_LIMITS, schedule: Schedule | None = None
) -> Machine:
    """At step 0. Without a `schedule`, it has the trace's."""
    launch, host = trace.summary.launch, Host.recorded(trace.stdin, trace.paths, trace.file)
    machine = Machine(launch._replace(schedule=schedule or launch.schedule), host, limits)
    if simulator:
        machine.simulate(simulator)
    return machine


def replay_failure(trace: Trace, simulator: Plugin | None) -> Failure:
    remedy = f"{simulator} must do the same each time" if simulator else "record it again with this release"
    return Failure(f"{trace.path} does not replay to its recorded end: {remedy}")


def packed_chunks(machine: Machine, end: int = NEVER, scope: Scope = ALL_STEPS) -> Iterator[PackedChunk]:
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
