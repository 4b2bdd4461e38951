"""Which thread took each step of a run. Threads are numbered from 0 as they are made."""

import numpy as np

from tracer.trace.decode import PackedChunk
from tracer.trace.file import Trace
from tracer.trace.tables import Array, Chunk


def threads_of(chunk: Chunk | PackedChunk) -> Array:
    """For each of its steps."""
    starts = np.concatenate([[0], chunk.switches["step"] - chunk.first_step, [len(chunk.instructions)]])
    return np.repeat(np.append(chunk.thread, chunk.switches["thread"]), np.diff(starts))


def threads_at(trace: Trace, steps: Array | int) -> Array:
    return takers_at(trace.switches, steps)


def takers_at(switches: Array, steps: Array | int) -> Array:
    """From all of a run's switches."""
    return np.append(0, switches["thread"])[np.searchsorted(switches["step"], steps, side="right")]
