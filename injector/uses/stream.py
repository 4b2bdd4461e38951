"""Every use that the golden run makes of its registers, or of its memory, a chunk at a time.

Both are seen as words: a register's word, or an address over eight.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from injector.golden_run import GoldenRun
from tracer.arrays import members
from tracer.compiled import layout
from tracer.isa.base import Isa
from tracer.trace.tables import MEMORY, Array, Chunk, Code
from tracer.words import WORD, signed

EVERY_WORD = -1  # the kernel has used or changed more than it says
# Who makes a use. The kernel's writes to memory are numbered from 1 within a chunk.
BY_OPERAND, UNSEEN = 0, -1
USE = layout(step="i8", word="i8", bits="i8", source="i4", writes="?")


class _Cells(NamedTuple):
    steps: Array
    lanes: Array  # indices
    where: Array


def words_of(starts: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """For spans of bytes: the span, the word and the bits of each part that lies in one word."""
    ends = starts + sizes
    spans, places = members(np.where(sizes > 0, (ends - 1) // WORD - starts // WORD + 1, 0))
    words = starts[spans] // WORD + places
    low, high = np.maximum(starts[spans] - words * WORD, 0), np.minimum(ends[spans] - words * WORD, WORD)
    return spans, words, -1 << 8 * low & ~(-1 << 8 * high)


def _rows(steps: Array, words: Array | int, bits: Array | int, source: Array | int, writes: bool = False) -> Array:
    rows = np.empty(len(steps), USE)
    rows["step"], rows["word"], rows["bits"], rows["source"], rows["writes"] = steps, words, bits, source, writes
    return rows


def _span_rows(steps: Array, starts: Array, sizes: Array, source: int, writes: bool = False) -> Array:
    """A positive `source` is the first span's, and counts up."""
    spans, words, bits = words_of(starts, sizes.astype(np.int64))
    return _rows(steps[spans], words, bits, source + spans * (source > 0), writes)


def _columns(rows: Sequence[tuple[int, ...]], width: int) -> Array:
    return np.array(rows, np.int64).reshape(-1, width).T


def _cells(chunk: Chunk, code: Code) -> tuple[_Cells, _Cells]:
    """Those in registers, and those in memory."""
    offsets, places = members(np.diff(chunk.first_cells))
    lanes = code.instructions["first_lane"][chunk.instructions][offsets] + places
    cells, in_memory = _Cells(chunk.first_step + offsets, lanes, chunk.cells["where"]), code.lanes["place"] == MEMORY
    return _chosen(cells, ~in_memory[lanes]), _chosen(cells, in_memory[lanes])


def _chosen(cells: _Cells, kept: Array) -> _Cells:
    return _Cells(cells.steps[kept], cells.lanes[kept], cells.where[kept])


def _memory_uses(chunk: Chunk, code: Code) -> Iterator[Array]:
    (_, cells), lanes = _cells(chunk, code), code.lanes
    steps, fetched = chunk.first_step + np.arange(len(chunk.instructions)), code.instructions
    yield _span_rows(steps, fetched["address"][chunk.instructions], fetched["size"][chunk.instructions], UNSEEN)
    for kept, source, writes in (
        (lanes["reads"][cells.lanes] != 0, BY_OPERAND, False),
        (lanes["writes"][cells.lanes] != 0, BY_OPERAND, True),
        (np.isin(cells.steps, chunk.faulted), UNSEEN, False),  # what it was to write stays
    ):
        some = _chosen(cells, kept)
        yield _span_rows(some.steps, some.where, lanes["size"][some.lanes], source, writes)
    for name, source, writes in (("reads", UNSEEN, False), ("writes", 1, True)):
        spans = [(one.step, signed(at), len(data)) for one in chunk.events for at, data in getattr(one, name)]
        steps, starts, sizes = _columns(spans, 3)
        yield _span_rows(steps, starts, sizes, source, writes)
    unknown = [event.step for event in chunk.events if event.opaque or event.mappings is not None]
    yield _rows(np.array(unknown), EVERY_WORD, -1, UNSEEN)


def _control_uses(isa: Isa, chunk: Chunk, code: Code) -> Iterator[Array]:
    entries_using: dict[int, list[int]] = {}
    entries = np.flatnonzero(np.bincount(chunk.instructions))
    encodings, sizes = code.instructions["encoding"][entries], code.instructions["size"][entries].tolist()
    for entry, encoding, size in zip(entries.tolist(), map(bytes, encodings), sizes, strict=True):
        for word in isa.storage.unseen_words(encoding[:size]) if size else ():
            entries_using.setdefault(word, []).append(entry)
    for word, using in entries_using.items():
        yield _rows(chunk.first_step + np.flatnonzero(np.isin(chunk.instructions, using)), word, -1, UNSEEN)


def _uses_at(steps: Array, masks: Mapping[int, int]) -> Iterator[Array]:
    return (_rows(steps, word, signed(bits), UNSEEN) for word, bits in masks.items())


def _register_uses(isa: Isa, chunk: Chunk, code: Code, turn_ends: Array) -> Iterator[Array]:
    (cells, in_memory), lanes = _cells(chunk, code), code.lanes
    written = lanes["writes"][cells.lanes]
    # An undefined flag may keep its value, and a step that faults writes nothing.
    kept = np.where(np.isin(cells.steps, chunk.faulted), written, lanes["undefined"][cells.lanes])
    for bits, source, writes in (
        (lanes["reads"][cells.lanes], BY_OPERAND, False),
        (kept, UNSEEN, False),
        (written, BY_OPERAND, True),
    ):
        some = np.flatnonzero(bits)
        yield _rows(cells.steps[some], cells.where[some], bits[some], source, writes)
    yield from _control_uses(isa, chunk, code)
    yield from _uses_at(chunk.first_step + np.arange(len(chunk.instructions)), isa.storage.every_step)
    sizes = lanes["size"][in_memory.lanes].astype(np.int64)
    yield from _uses_at(in_memory.steps[in_memory.where % (sizes & -sizes) != 0], isa.storage.aligning)
    passed = [(event.step, word) for event in chunk.events for word in isa.argument_words[: len(event.arguments)]]
    steps, words = _columns(passed + [(event.step, EVERY_WORD) for event in chunk.events if event.opaque], 2)
    yield _rows(steps, words, -1, UNSEEN)
    # From the next step on, the same names are another thread's registers.
    first, end = turn_ends.searchsorted([chunk.first_step, chunk.first_step + len(chunk.instructions)])
    yield _rows(turn_ends[first:end], EVERY_WORD, -1, UNSEEN)


def _chunks(golden: GoldenRun, in_memory: bool) -> Iterator[Array]:
    turn_ends = golden.succession.turn_ends[:-1]
    for chunk, code in golden.chunks():
        parts = _memory_uses(chunk, code) if in_memory else _register_uses(golden.isa, chunk, code, turn_ends)
        yield np.frombuffer(b"".join(part.data for part in parts), USE)


def uses_in_order(golden: GoldenRun, in_memory: bool) -> Iterator[Array]:
    """USE rows for each chunk. A step's reads, the kernel's among them, come before its writes."""
    for rows in _chunks(golden, in_memory):
        yield rows.take(np.argsort(2 * rows["step"] + rows["writes"], kind="stable"))


def _merged(parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    words, bits = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(words)
    distinct, firsts = np.unique(words[order], return_index=True)
    return distinct, np.bitwise_or.reduceat(bits[order], firsts)


def footprint(golden: GoldenRun, in_memory: bool) -> tuple[Array, Array]:
    """The words that the run uses, in order, and the bits that it uses of each."""
    parts: list[tuple[Array, Array]] = []
    for rows in _chunks(golden, in_memory):
        parts.append(_merged([(rows["word"], rows["bits"])]))
        if sum(len(words) for words, _ in parts) > 2 * len(parts[0][0]):
            parts = [_merged(parts)]
    words, bits = _merged(parts)
    return words[words != EVERY_WORD], bits[words != EVERY_WORD]
