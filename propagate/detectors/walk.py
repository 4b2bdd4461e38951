"""Columns that the detectors of time, control flow and addresses share: how a view's steps go through own code."""

import functools
from typing import NamedTuple

import numpy as np

from propagate.detectors.base import Training
from propagate.detectors.own_code import OwnCode
from propagate.detectors.view import NO_INSTRUCTION, View
from tracer.binary.program import Program
from tracer.compiled import Array, entry, layout
from tracer.isa import isa_named
from tracer.trace.tables import REGISTER, Code

LIBRARY, ASTRAY = -1, -2  # in place of a site. The second is in own code, but starts none of its instructions
NOWHERE = NO_LANE = -1

# What static analysis says of an instruction of a run.
LOCATED = layout(address="i8", falls_to="i8", target="i8", site="i4", segment="i4", is_head="?", is_intact="?")


class Walk(NamedTuple):
    """Offsets into a view."""

    own: Array  # the steps in own code
    heads: Array  # those that enter a segment at its start
    segments: Array  # for each of these
    surprises: Array  # those after a step of own code, if they are neither next in memory nor its direct target
    sources: Array  # for each of these, the instruction of the step before


@entry
def _scan(
    steps: Array, previous: int, located: Array, own: Array, heads: Array, segments: Array, surprises: Array,
    sources: Array,
) -> tuple[int, int, int]:  # fmt: skip
    own_count = head_count = surprise_count = 0
    for offset in range(len(steps)):
        here = located[np.uint32(steps[offset])]
        before, is_repeat = located[max(previous, 0)], False
        if previous != NO_INSTRUCTION and before.site != LIBRARY:
            surprises[surprise_count], sources[surprise_count] = offset, previous
            surprise_count += (here.address != before.falls_to) & (here.address != before.target)
            is_repeat = here.address == before.address and before.falls_to != NOWHERE and before.target == NOWHERE
        if here.site != LIBRARY:
            own[own_count] = heads[head_count] = offset
            segments[head_count] = here.segment
            own_count += 1
            head_count += here.is_head and not is_repeat
        previous = steps[offset]
    return own_count, head_count, surprise_count


@entry
def _follow_stack(
    steps: Array, first_step: int, first_cells: Array, cells: Array, changes: Array, stack_lanes: Array,
    stack_word: int, pointers: Array,
) -> None:  # fmt: skip
    pointer, change = pointers[0], 0
    for offset in range(len(steps)):
        while change < len(changes) and changes[change].step <= first_step + offset:
            if changes[change].place == REGISTER and changes[change].where == stack_word:
                pointer = changes[change].after
            change += 1
        pointers[offset] = pointer
        lane = stack_lanes[np.uint32(steps[offset])]
        if lane != NO_LANE:
            pointer = cells[first_cells[offset] + lane].after
    pointers[len(steps)] = pointer


def interruptions(view: View) -> list[int]:
    """The steps after which the kernel may have moved the program counter: to a handler, back, or to repeat a call."""
    events = (event for event in view.chunk.events if event.thread == view.thread)
    steps = (event.step for event in events if event.opaque or event.is_unfinished)
    return [
        *[view.past.step] * view.past.is_interrupted,
        *(step if step >= view.first_step else view.past.step for step in steps),
    ]


class Walker:
    def __init__(self, own: OwnCode) -> None:
        self.own = own
        rows = [
            (
                site.address, site.end if site.falls else NOWHERE, NOWHERE if site.target is None else site.target,
                site.number, site.segment, site.is_head, True,
            )
            for site in own.sites
        ]  # fmt: skip
        self._sites = np.array([*rows, (np.iinfo(np.int64).max, NOWHERE, NOWHERE, LIBRARY, -1, False, False)], LOCATED)
        encodings = b"".join(site.instruction.encoding.ljust(16, b"\0") for site in own.sites) + bytes(16)
        self._encodings = np.frombuffer(encodings, np.uint8).reshape(-1, 16)

    def locate(self, instructions: Array, _code: Code) -> Array:
        addresses = instructions["address"]
        numbers = self._sites["address"].searchsorted(addresses)
        is_site = self._sites["address"][numbers] == addresses
        located = self._sites[np.where(is_site, numbers, -1)]
        located["address"] = addresses
        located["is_intact"] &= (self._encodings[numbers] == instructions["encoding"]).all(axis=1)
        astray = np.flatnonzero(self.own.code.contains(addresses) & ~is_site)
        located["site"][astray], located["falls_to"][astray] = ASTRAY, addresses[astray] + instructions["size"][astray]
        return located

    def located(self, view: View) -> Array:
        return view.by_instruction(self.locate)

    def walk(self, view: View) -> Walk:
        return view.shared(self._walk)

    def _walk(self, view: View) -> Walk:
        room = Walk(*np.empty((len(Walk._fields), len(view.instructions)), np.int32))
        own, heads, surprises = _scan(view.instructions, view.previous, self.located(view), *room)
        return Walk(
            room.own[:own], room.heads[:heads], room.segments[:heads], room.surprises[:surprises],
            room.sources[:surprises],
        )  # fmt: skip

    def stack_pointers(self, view: View) -> Array:
        """Before each step, and after the last."""
        return view.shared(self._stack_pointers)

    def _stack_pointers(self, view: View) -> Array:
        chunk, word = view.chunk, self.own.isa.stack_word
        pointers = np.empty(len(view.instructions) + 1, np.int64)
        pointers[0] = chunk.registers[word]
        _follow_stack(
            view.instructions, view.first_step, chunk.first_cells, chunk.cells, chunk.changes,
            view.by_instruction(self._stack_lanes), word, pointers,
        )  # fmt: skip
        return pointers

    def _stack_lanes(self, instructions: Array, code: Code) -> Array:
        """The last lane that writes the stack pointer."""
        firsts, counts = instructions["first_lane"], instructions["lanes"]
        start = firsts.min(initial=len(code.lanes))
        lanes = code.lanes[start:]
        writes = (lanes["place"] == REGISTER) & (lanes["word"] == self.own.isa.stack_word) & (lanes["writes"] != 0)
        writers = np.append(-1, start + np.flatnonzero(writes))
        last = writers[writers.searchsorted(firsts + counts) - 1]
        return np.where(last >= firsts, last - firsts, NO_LANE).astype(np.int8)


@functools.lru_cache(2)
def _walker_of(program: Program, isa: str) -> Walker:
    return Walker(OwnCode(program, isa_named(isa)))


def walker_for(training: Training) -> Walker:
    """The same for all detectors of one program."""
    return _walker_of(training.program, training.isa.name)
