"""A run's steps as Python values. `tracer.accesses` has NumPy columns, for tools that look at millions of steps.

Ranges of steps are half-open, and count from the end where negative, like slices. Only the chunks in range are read.
"""

from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tracer.arrays import members
from tracer.binary.selection import Selection
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.process import KernelEvent, Mapping
from tracer.threads import threads_of
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.file import Trace
from tracer.trace.tables import MEMORY, REGISTER, Array, Chunk, Code
from tracer.words import unsigned


class Operand(NamedTuple):
    name: str  # a register, "flags" or "mem"
    before: int
    after: int
    address: int | None  # of memory
    size: int
    read: bool
    written: bool
    bookkeeping: bool  # machine state that holds no value of the program's, such as the x87 tags


class Step(NamedTuple):
    number: int
    pc: int
    encoding: bytes
    text: str
    operands: tuple[Operand, ...]  # explicit ones first
    bare: bool  # its operands were left out of the recording
    faulted: bool  # and so wrote nothing
    events: tuple[KernelEvent, ...]  # its system call, and signals delivered after it
    thread: int


class _Lane(NamedTuple):
    cell: int
    shift: int
    size: int


class _Decoded(NamedTuple):
    """What all steps of one instruction share."""

    step: Step
    operands: list[tuple[Operand, list[_Lane]]]


def step_range(trace: Trace, first: int | None = None, end: int | None = None) -> range:
    return range(trace.summary.steps)[first:end]


def chosen_steps(
    trace: Trace, first: int | None, end: int | None, within: Selection | None, wanted: Array | None = None
) -> Iterator[tuple[Chunk, Array]]:
    """Each chunk with steps to look at, and their offsets in it. `wanted` has a flag for each instruction."""
    numbers, instructions = step_range(trace, first, end), trace.code.instructions
    wanted = np.ones(len(instructions), bool) if wanted is None else wanted
    if within is not None:
        wanted = wanted & within.contains(instructions["address"])
    for chunk in _chunks_of(numbers):
        low, high = (max(number - chunk * CHUNK_STEPS, 0) for number in (numbers.start, numbers.stop))
        offsets = low + np.flatnonzero(wanted[trace.instructions(chunk)[low:high]])
        if len(offsets):
            yield trace.chunk(chunk), offsets


def _chunks_of(numbers: range) -> range:
    return range(numbers[0] // CHUNK_STEPS, numbers[-1] // CHUNK_STEPS + 1) if numbers else range(0)


def steps(
    trace: Trace,
    first: int | None = None,
    end: int | None = None,
    within: Selection | None = None,
    thread: int | None = None,
) -> Iterator[Step]:
    """`within` comes from `Program.select` or `Program.own_code`."""
    known: dict[int, _Decoded] = {}
    for chunk, offsets in chosen_steps(trace, first, end, within):
        faulted = set(chunk.faulted.tolist())
        events = {step: tuple(group) for step, group in groupby(chunk.events, lambda event: event.step)}
        threads = threads_of(chunk)
        offsets = offsets if thread is None else offsets[threads[offsets] == thread]
        for offset, index in zip(offsets.tolist(), chunk.instructions[offsets].tolist(), strict=True):
            decoded = known.get(index) or known.setdefault(index, _decode(trace, index))
            number = chunk.first_step + offset
            cells = chunk.cells[chunk.first_cells[offset] : chunk.first_cells[offset + 1]].tolist()
            operands = tuple(_joined(*operand, cells, number in faulted) for operand in decoded.operands)
            yield decoded.step._replace(
                number=number, operands=operands, faulted=number in faulted, events=events.get(number, ()),
                thread=int(threads[offset]),
            )  # fmt: skip


def _decode(trace: Trace, index: int) -> _Decoded:
    instruction = trace.code.instructions[index]
    pc, encoding = unsigned(instruction["address"]), instruction["encoding"][: instruction["size"]].tobytes()
    lanes = trace.code.lanes_of(instruction)
    operands = []
    for number in np.unique(lanes["operand"]):
        cells = np.flatnonzero(lanes["operand"] == number)
        own, lowest = lanes[cells], lanes[cells[0]]
        operand = Operand(
            trace.code.names[lowest["name"]], 0, 0, 0 if lowest["place"] == MEMORY else None, int(own["size"].sum()),
            bool(own["reads"].any()), bool(own["writes"].any()), bool(lowest["bookkeeping"]),
        )  # fmt: skip
        operands.append((operand, list(map(_Lane, cells.tolist(), own["shift"].tolist(), own["size"].tolist()))))
    text = isa_named(trace.summary.launch.isa).in_mode(int(instruction["mode"])).text(encoding, pc)
    return _Decoded(Step(0, pc, encoding, text, (), bool(instruction["bare"]), False, (), 0), operands)


def _joined(operand: Operand, lanes: list[_Lane], cells: list[tuple[int, int, int]], faulted: bool) -> Operand:
    before = after = where = 0
    for lane in reversed(lanes):
        old, new, where = cells[lane.cell]
        bits = 8 * lane.size
        before = before << bits | old >> lane.shift & (1 << bits) - 1
        after = after << bits | new >> lane.shift & (1 << bits) - 1
    address = None if operand.address is None else unsigned(where)
    return operand._replace(before=before, after=after, address=address, written=operand.written and not faulted)


def kernel_events(trace: Trace, first: int | None = None, end: int | None = None) -> Iterator[KernelEvent]:
    """System calls, and deliveries of signals."""
    numbers = step_range(trace, first, end)
    for chunk in _chunks_of(numbers):
        yield from (event for event in trace.packed(chunk).events if event.step in numbers)


def _existing(trace: Trace, step: int, last: int) -> int:
    if not -trace.summary.steps <= step <= last:
        raise BadInput(f"{trace.path} has no step {step}: its steps are 0 to {trace.summary.steps - 1}")
    return step + trace.summary.steps if step < 0 else step


def mappings_at(trace: Trace, step: int) -> tuple[Mapping, ...]:
    """The memory map just before a step. The number of steps gives the map at the end."""
    step = _existing(trace, step, trace.summary.steps)
    chunk = trace.packed(min(step // CHUNK_STEPS, trace.chunk_count - 1))
    changed = [event.mappings for event in chunk.events if event.step < step and event.mappings is not None]
    return changed[-1] if changed else chunk.mappings


def instruction_at(trace: Trace, step: int) -> Array:
    """Its INSTRUCTION."""
    return trace.code.instructions[trace.instructions(step // CHUNK_STEPS)[step % CHUNK_STEPS]]


def register_words_at(trace: Trace, step: int) -> Array:
    """The register words just before a step, as int64."""
    step = _existing(trace, step, trace.summary.steps - 1)
    chunk = trace.chunk(step // CHUNK_STEPS)
    offset = step - chunk.first_step
    instruction = trace.code.instructions[chunk.instructions[offset]]
    if instruction["bare"]:
        raise BadInput(f"step {step} was recorded without operands: record again without --function or --steps")
    _, where, after = _register_writes(trace, chunk, offset)
    words, last = np.unique(where[::-1], return_index=True)
    registers = chunk.registers.copy()
    registers[words] = after[::-1][last]
    registers[isa_named(trace.summary.launch.isa).pc_word] = instruction["address"]
    return registers


def _register_writes(trace: Trace, chunk: Chunk, end: int) -> tuple[Array, Array, Array]:
    """In order, up to the step at an offset: the offset from which each value holds, its word, and the value."""
    owners, lanes, cells = cells_of(trace.code, chunk, np.arange(end))
    in_register = trace.code.lanes["place"][lanes] != MEMORY
    changes = chunk.changes[(chunk.changes["place"] == REGISTER) & (chunk.changes["step"] <= chunk.first_step + end)]
    # A step's changes come after what the step before wrote, so they go last into the stable sort.
    offsets = np.concatenate([owners[in_register] + 1, changes["step"] - chunk.first_step])
    order = np.argsort(offsets, kind="stable")
    where, after = (np.concatenate([cells[name][in_register], changes[name]])[order] for name in ("where", "after"))
    return offsets[order], where, after


class RegisterHistory:
    """For asking about many steps of one chunk. Values are stale at a bare step, and the program counter has none."""

    def __init__(self, trace: Trace, chunk: Chunk) -> None:
        self._first = chunk.registers
        self._writes = cache(lambda: _register_writes(trace, chunk, len(chunk.instructions) - 1))
        self._words: dict[int, tuple[Array, Array]] = {}

    def before(self, word: int, offsets: Array) -> Array:
        if word not in self._words:
            since, where, after = self._writes()
            self._words[word] = since[where == word], np.append(self._first[word], after[where == word])
        since, values = self._words[word]
        return values[since.searchsorted(offsets, "right")]


def registers_at(trace: Trace, step: int) -> dict[str, int]:
    """Each whole register just before a step, by name."""
    isa, data = isa_named(trace.summary.launch.isa), register_words_at(trace, step).view(np.uint8).reshape(-1, 8)
    registers = {name: isa.register(name) for name in isa.word_names if name}
    return {name: int.from_bytes(data[r.word :].tobytes()[: r.size], "little") for name, r in registers.items()}


def cells_of(code: Code, chunk: Chunk, offsets: Array) -> tuple[Array, Array, Array]:
    """For each cell of these steps: its step's offset, the index of its lane, and the cell."""
    counts = chunk.first_cells[offsets + 1] - chunk.first_cells[offsets]
    numbers, positions = members(counts)
    owners = offsets[numbers]
    lanes = code.instructions["first_lane"][chunk.instructions[owners]] + positions
    return owners, lanes, chunk.cells[chunk.first_cells[owners] + positions]
