"""Expanding a stored chunk into cells."""

from typing import NamedTuple

import numpy as np

from tracer.compiled import Array, Record, entry, inlined
from tracer.process import KernelEvent, Mapping
from tracer.trace.columns import REMEMBERED_ADDRESSES, STREAMS, learn, locate, memory_slot, predict, take
from tracer.trace.tables import CELL, MEMORY, NO_SWITCHES, REGISTER, Chunk, Code
from tracer.words import WORD


class PackedChunk(NamedTuple):
    """A chunk as the recorder makes it. The fields that it shares with Chunk mean the same."""

    first_step: int
    instructions: Array
    lengths: bytes
    differences: bytes
    registers: Array
    changes: Array
    faulted: Array
    events: list[KernelEvent]
    mappings: tuple[Mapping, ...]
    thread: int = 0
    switches: Array = NO_SWITCHES


class CellBuffer:
    """Memory for one chunk's cells after another's. Fresh pages cost as much to fault in as to fill."""

    def __init__(self) -> None:
        self._cells = np.empty(0, CELL)

    def take(self, count: int) -> Array:
        if count > len(self._cells):
            self._cells = np.empty(count, CELL)
        return self._cells[:count]


def expand(packed: PackedChunk, code: Code, buffer: CellBuffer | None = None) -> Chunk:
    """The chunk's cells last until the buffer is used again."""
    first_cells = np.empty(len(packed.instructions) + 1, np.int32)
    _count_cells(packed.instructions, code.instructions, first_cells)
    cells = (buffer or CellBuffer()).take(first_cells[-1])
    # Room for two values to a cell, which keeps a damaged chunk from reading past its streams.
    lengths = np.frombuffer(packed.lengths.ljust(2 * len(cells) + WORD, b"\0"), np.uint8)
    differences = np.frombuffer(packed.differences + bytes(WORD), np.uint8)
    streams = np.array([(lengths.ctypes.data, differences.ctypes.data)], STREAMS)
    history, memory = np.zeros(len(code.lanes), np.int64), np.zeros(REMEMBERED_ADDRESSES, np.int64)
    _fill_cells(
        packed.first_step, packed.instructions, packed.changes, packed.faulted, code.instructions, code.lanes,
        streams, packed.registers.copy(), history, memory, cells,
    )  # fmt: skip
    return Chunk(
        packed.first_step, packed.instructions, first_cells, cells, packed.registers, packed.changes, packed.faulted,
        packed.events, packed.mappings, packed.thread, packed.switches,
    )  # fmt: skip


@entry
def _count_cells(steps: Array, instructions: Array, first_cells: Array) -> None:
    total = first_cells[0] = 0
    for step in range(len(steps)):
        total += instructions[steps[step]].lanes
        first_cells[step + 1] = total


@inlined
def _read(lane: Record, cell: Record, streams: Record, registers: Array, memory: Array) -> None:
    where = locate(lane, registers)
    if lane.place == MEMORY:
        value = memory[memory_slot(where)] = take(streams, memory[memory_slot(where)], lane.size)
    else:
        value = registers[np.uint64(where)]
    cell.where, cell.before, cell.after = where, value, value


@inlined
def _write(lane: Record, cell: Record, value: int, registers: Array, memory: Array) -> None:
    cell.after = (cell.before & lane.keeps) | (value << lane.shift)
    if lane.place == MEMORY:
        memory[memory_slot(cell.where)] = value
    else:
        registers[np.uint64(cell.where)] = cell.after


@entry
def _fill_cells(
    first_step: int, steps: Array, changes: Array, faulted: Array, instructions: Array, lanes: Array,
    streams: Array, registers: Array, history: Array, memory: Array, cells: Array,
) -> None:  # fmt: skip
    change = fault = 0
    first_cell = np.uint64(0)
    for offset in range(len(steps)):
        step = first_step + offset
        while change < len(changes) and changes[change].step <= step:
            if changes[change].place == REGISTER:
                registers[changes[change].where] = changes[change].after
            change += 1
        instruction = instructions[np.uint32(steps[offset])]
        first_lane, count = np.uint64(instruction.first_lane), np.uint64(instruction.lanes)
        for n in range(count):
            _read(lanes[first_lane + n], cells[first_cell + n], streams[0], registers, memory)
        if fault < len(faulted) and faulted[fault] == step:
            fault += 1
        else:
            for n in range(count):
                lane, cell = lanes[first_lane + n], cells[first_cell + n]
                if lane.writes:
                    predicted = predict(
                        lane, cell.before, cells[first_cell + lane.source].before, history[first_lane + n]
                    )
                    value = take(streams[0], predicted, lane.stored)
                    history[first_lane + n] = learn(lane, cell.before, value)
                    _write(lane, cell, value, registers, memory)
        first_cell += count
