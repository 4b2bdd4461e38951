"""Where a run reads its own code as data, which makes an encoding fault matter before the instruction is fetched."""

from collections.abc import Iterable, Sequence

import numpy as np

from tracer.compiled import Array, entry, inlined
from tracer.process import Mapping
from tracer.trace.tables import MEMORY, Chunk, Code
from tracer.words import signed


@inlined
def _note(starts: Array, ends: Array, offsets: Array, first_reads: Array, address: int, size: int, step: int) -> None:
    for n in range(len(starts)):
        for byte in range(max(address, starts[n]), min(address + size, ends[n])):
            slot = offsets[n] + byte - starts[n]
            if first_reads[slot] == 0 or first_reads[slot] > step + 1:
                first_reads[slot] = step + 1


@entry
def _note_reads(
    starts: Array, ends: Array, offsets: Array, first_reads: Array, first_step: int, steps: Array, first_cells: Array,
    cells: Array, instructions: Array, lanes: Array, kernel_reads: Array,
) -> None:  # fmt: skip
    for offset in range(len(steps)):
        instruction = instructions[steps[offset]]
        for n in range(instruction.lanes):
            lane = lanes[instruction.first_lane + n]
            if lane.place == MEMORY and lane.reads:
                where = cells[first_cells[offset] + n].where
                _note(starts, ends, offsets, first_reads, where, lane.size, first_step + offset)
    for step, address, size in kernel_reads:
        _note(starts, ends, offsets, first_reads, address, size, step)


class CodeReads:
    def __init__(self, mappings: Sequence[Mapping], chunks: Iterable[tuple[Chunk, Code]]) -> None:
        self._mappings = mappings
        starts, ends = np.array([m.start for m in mappings]), np.array([m.end for m in mappings])
        self._offsets = np.cumsum(ends - starts) - (ends - starts)
        self._first_reads = np.zeros((ends - starts).sum(), np.int64)  # each step plus one, so that zero means never
        for chunk, code in chunks:
            rows = [
                (event.step, signed(read.address), len(read.data)) for event in chunk.events for read in event.reads
            ]
            _note_reads(
                starts, ends, self._offsets, self._first_reads, chunk.first_step, chunk.instructions, chunk.first_cells,
                chunk.cells, code.instructions, code.lanes, np.array(rows, np.int64).reshape(-1, 3),
            )  # fmt: skip

    def first(self, address: int) -> int | None:
        """The first step that reads a byte of code."""
        for mapping, offset in zip(self._mappings, self._offsets, strict=True):
            if mapping.start <= address < mapping.end and (step := self._first_reads[offset + address - mapping.start]):
                return int(step) - 1
        return None
