"""What a golden run executed, and where its registers pointed. The study explains outcomes by these."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tracer.compiled import Array, entry
from tracer.process import EXECUTE, WRITE, Mapping
from tracer.trace.tables import REGISTER, Chunk
from tracer.words import signed

if TYPE_CHECKING:
    from injector.golden import Golden
    from tracer.binary.program import Selection

AREAS = ("no mapping", "stack", "heap", "data", "read-only data", "code")


class Profile(NamedTuple):
    mix: Sequence[tuple[str, str, int]] = ()  # mnemonic, group, steps
    pointers: Sequence[tuple[str, str, int]] = ()  # register, area, steps


def _area(mapping: Mapping) -> str:
    if mapping.name in ("[stack]", "[heap]"):
        return mapping.name.strip("[]")
    if mapping.permissions & EXECUTE and mapping.name not in ("[globals]", "[ram]"):
        return "code"
    return "data" if mapping.permissions & WRITE else "read-only data" if mapping.permissions else "no mapping"


@entry
def _count_pointers(
    first: int, end: int, first_step: int, steps: Array, first_cells: Array, cells: Array, changes: Array,
    instructions: Array, lanes: Array, selected: Array, registers: Array, words: Array, bounds: Array, areas: Array,
    last_spans: Array, counts: Array,
) -> None:  # fmt: skip
    """Span N of the address space starts at `bounds[N]`. A register mostly stays in its span."""
    change = 0
    while first and change < len(changes) and changes[change].step < first_step + first:
        change += 1
    for offset in range(first, end):
        while change < len(changes) and changes[change].step <= first_step + offset:
            if changes[change].place == REGISTER:
                registers[changes[change].where] = changes[change].after
            change += 1
        for n in range(len(words) if selected[steps[offset]] else 0):
            value, span = registers[words[n]], last_spans[n]
            while value < bounds[span]:
                span -= 1
            while span + 1 < len(bounds) and value >= bounds[span + 1]:
                span += 1
            last_spans[n] = span
            counts[n, areas[span]] += 1
        instruction = instructions[steps[offset]]
        for n in range(instruction.lanes):
            if lanes[instruction.first_lane + n].place == REGISTER and lanes[instruction.first_lane + n].writes:
                registers[cells[first_cells[offset] + n].where] = cells[first_cells[offset] + n].after


def _stretches(chunk: Chunk) -> Iterator[tuple[int, int, Sequence[Mapping]]]:
    """Offsets of steps between which the map stays the same."""
    first, mappings = 0, chunk.mappings
    for event in chunk.events:
        if event.mappings is not None:
            yield first, event.step + 1 - chunk.first_step, mappings
            first, mappings = event.step + 1 - chunk.first_step, event.mappings
    yield first, len(chunk.instructions), mappings


def _with_stacks(mappings: Sequence[Mapping], stacks: dict[int, int]) -> Iterator[Mapping]:
    """`stacks` has the end of each thread's, by its start."""
    for mapping in mappings:
        if mapping.start in stacks and stacks[mapping.start] <= mapping.end:
            yield mapping._replace(end=stacks[mapping.start], name="[stack]")
            yield mapping._replace(start=stacks[mapping.start])
        else:
            yield mapping


def _spans(mappings: Sequence[Mapping], stacks: dict[int, int]) -> tuple[Array, Array]:
    ordered = sorted(_with_stacks(mappings, stacks), key=lambda mapping: signed(mapping.start))
    bounds = [np.iinfo(np.int64).min, *(signed(bound) for one in ordered for bound in (one.start, one.end))]
    return np.array(bounds), np.array([0, *(area for one in ordered for area in (AREAS.index(_area(one)), 0))])


def _pointers(golden: "Golden", selection: "Selection") -> list[tuple[str, str, int]]:
    words = np.array(golden.isa.anatomy.pointer_words)
    counts = np.zeros((len(words), len(AREAS)), np.int64)
    stacks = dict(golden.thread_stacks.ranges)
    for chunk, code in golden.chunks():
        registers, selected = chunk.registers.copy(), selection.contains(code.instructions["address"])
        for first, end, mappings in _stretches(chunk):
            _count_pointers(
                first, end, chunk.first_step, chunk.instructions, chunk.first_cells, chunk.cells, chunk.changes,
                code.instructions, code.lanes, selected, registers, words, *_spans(mappings, stacks), 0 * words, counts,
            )  # fmt: skip
    names = [golden.isa.word_names[word] for word in words]
    return [(names[n], AREAS[area], int(counts[n, area])) for n, area in np.argwhere(counts).tolist()]


def profile_of(golden: "Golden", selection: "Selection") -> Profile:
    """Both count the steps of the selected code."""
    mix = Counter[tuple[str, str]]()
    for index in np.flatnonzero((golden.counts > 0) & selection.contains(golden.addresses)).tolist():
        address, encoding = golden.instruction(index)
        form = golden.isa_at(address).anatomy.form(encoding)
        mix[form.mnemonic, str(form.group)] += int(golden.counts[index])
    return Profile([(*kind, steps) for kind, steps in mix.items()], _pointers(golden, selection))
