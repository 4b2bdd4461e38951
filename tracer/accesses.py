"""A run's memory accesses, calls and returns as NumPy columns, a chunk at a time. Ranges are as in `tracer.steps`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tracer.binary.selection import Selection
from tracer.steps import cells_of, chosen_steps
from tracer.succession import Succession
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.file import Trace
from tracer.trace.tables import CALL, MEMORY, RETURN, Array, Chunk


class Accesses(NamedTuple):
    """A row is at most eight bytes, so a wider operand has several. Addresses and values are uint64."""

    step: Array
    pc: Array
    address: Array
    size: Array
    read: Array
    written: Array
    before: Array
    after: Array


class Calls(NamedTuple):
    """A row for each call and each return instruction. A tail call is a jump, and has none."""

    step: Array
    pc: Array
    target: Array  # the pc of its thread's next step, or 0 if there is none
    is_return: Array


def memory_accesses(
    trace: Trace, first: int | None = None, end: int | None = None, within: Selection | None = None
) -> Iterator[Accesses]:
    """The instructions' own. The kernel's are in its events, and steps that faulted or are bare have none."""
    instructions, lanes = trace.code.instructions, trace.code.lanes
    running = np.concatenate([[0], np.cumsum(lanes["place"] == MEMORY)])
    wanted = running[instructions["first_lane"] + instructions["lanes"]] > running[instructions["first_lane"]]
    for chunk, offsets in chosen_steps(trace, first, end, within, wanted):
        yield accesses_of(trace, chunk, offsets)


def accesses_of(trace: Trace, chunk: Chunk, offsets: Array) -> Accesses:
    """Those of some steps of a chunk."""
    instructions, lanes = trace.code.instructions, trace.code.lanes
    owners, indices, cells = cells_of(trace.code, chunk, offsets[~np.isin(offsets + chunk.first_step, chunk.faulted)])
    kept = np.flatnonzero(lanes["place"][indices] == MEMORY)
    owners, indices, cells = owners[kept], indices[kept], cells[kept]
    return Accesses(
        chunk.first_step + owners, instructions["address"][chunk.instructions[owners]].view(np.uint64),
        cells["where"].view(np.uint64), lanes["size"][indices].astype(np.int64), lanes["reads"][indices] != 0,
        lanes["writes"][indices] != 0, cells["before"].view(np.uint64), cells["after"].view(np.uint64),
    )  # fmt: skip


def calls(
    trace: Trace, first: int | None = None, end: int | None = None, within: Selection | None = None
) -> Iterator[Calls]:
    """Those whose instruction lies `within`, bare steps too. One that faulted is left out."""
    addresses, flows = trace.code.instructions["address"].astype(np.uint64), trace.code.instructions["flow"]
    succession, targets = Succession(trace), np.append(addresses, np.uint64(0))
    for chunk, offsets in chosen_steps(trace, first, end, within, np.isin(flows, (CALL, RETURN))):
        offsets = offsets[~np.isin(offsets + chunk.first_step, chunk.faulted)]
        own, following = (column[offsets] for column in succession.pairs(chunk.first_step // CHUNK_STEPS))
        yield Calls(chunk.first_step + offsets, addresses[own], targets[following], flows[own] == RETURN)
