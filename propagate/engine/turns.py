"""A run cut into turns, so that each thread's steps read like a run of their own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from propagate.runs import Run
from tracer.compiled import Array, entry
from tracer.process import FIRST_THREAD_ID, KernelEvent
from tracer.system_call_classes import is_signal
from tracer.threads import takers_at
from tracer.trace.decode import PackedChunk
from tracer.trace.tables import (
    BY_FAULT,
    BY_KERNEL,
    BY_SWITCH,
    CHANGE,
    MEMORY,
    NO_SWITCHES,
    REGISTER,
    REGISTER_WORDS,
    Chunk,
    Code,
)
from tracer.words import WORD, signed


class Birth(NamedTuple):
    step: int
    creator: int
    thread: int


def _births(events: Iterable[KernelEvent]) -> list[Birth]:
    return [Birth(one.step, one.thread, (one.result or 0) - FIRST_THREAD_ID) for one in events if one.makes_thread]


def _stretches(chunk: Chunk | PackedChunk, cuts: Iterable[int] = ()) -> list[tuple[int, int, int]]:
    """The thread, first step and end step of each turn."""
    takers, thread = dict(chunk.switches[["step", "thread"]].tolist()), chunk.thread
    edges = sorted({chunk.first_step, chunk.first_step + len(chunk.instructions), *takers, *cuts})
    return [(thread := takers.get(first, thread), first, end) for first, end in pairwise(edges)]


def paths_by_thread(run: Run) -> Iterator[tuple[int, Array]]:
    if not run.is_threaded:
        yield from ((0, steps) for steps in run.paths() if len(steps))
        return
    for chunk in run.outlines():
        for thread, first, end in _stretches(chunk):
            yield thread, chunk.instructions[first - chunk.first_step : end - chunk.first_step]


class Census(NamedTuple):
    """A run's threads."""

    first_step: int
    end_step: int
    first_thread: int
    births: list[Birth]
    exits: dict[int, int]  # the step at which each ends itself
    switches: Array

    @classmethod
    def of(cls, chunks: Iterable[Chunk | PackedChunk]) -> "Census":
        spans, births, exits, switches = [], [], dict[int, int](), [NO_SWITCHES]
        for chunk in chunks:
            spans.append((chunk.first_step, chunk.first_step + len(chunk.instructions), chunk.thread))
            births += _births(chunk.events)
            exits |= {event.thread: event.step for event in chunk.events if event.name == "exit"}
            switches.append(chunk.switches)
        (first_step, _, first_thread), (_, end_step, _) = spans[0], spans[-1]
        return cls(first_step, end_step, first_thread, births, exits, np.concatenate(switches))

    def after(self, golden: "Census") -> "Census":
        """With all that it shares with the golden run before its own first step."""
        first = self.first_step
        shared = golden.switches[golden.switches["step"] < first]
        if takers_at(shared, first) != self.first_thread:  # its chunks start just after a switch
            shared = np.append(shared, np.array((first, self.first_thread, False), shared.dtype))
        return self._replace(
            births=[birth for birth in golden.births if birth.step < first] + self.births,
            exits={thread: step for thread, step in golden.exits.items() if step < first} | self.exits,
            switches=np.concatenate([shared, self.switches]),
        )

    def ends(self) -> dict[int, int]:
        """The step after the last of each thread that has any."""
        threads, ends = [0, *self.switches["thread"].tolist()], [*self.switches["step"].tolist(), self.end_step]
        return dict(zip(threads, ends, strict=True))

    def lineages(self) -> dict[int, tuple[int, ...]]:
        """Which child of which child each thread is. Unlike its number, that does not depend on the schedule."""
        lineages: dict[int, tuple[int, ...]] = {0: ()}
        children: Counter[int] = Counter()
        for _, creator, thread in self.births:
            lineages[thread] = (*lineages[creator], children[creator])
            children[creator] += 1
        return lineages


def shared_start(golden: Iterable[Chunk], end: int, renumbered: Array) -> Iterator[Chunk]:
    """The golden run's steps before `end`, as the faulty run's. `renumbered` gives each instruction its index there."""
    for chunk in golden if end else ():
        count = min(end - chunk.first_step, len(chunk.instructions))
        yield chunk._replace(
            instructions=renumbered[chunk.instructions[:count]],
            changes=chunk.changes[chunk.changes["step"] < end],
            events=[event for event in chunk.events if event.step < end],
            switches=chunk.switches[chunk.switches["step"] < end],
        )
        if chunk.first_step + count == end:
            return


class Turn(NamedTuple):
    """Its chunk owns its cells. Its first changes are all that befell the thread's registers since its last turn."""

    chunk: Chunk
    last_registers: Array
    child: int | None  # the thread that its last step makes

    @property
    def end_step(self) -> int:
        return self.chunk.first_step + len(self.chunk.instructions)


@entry
def _follow_registers(
    first_step: int, steps: Array, first_cells: Array, cells: Array, changes: Array, instructions: Array, lanes: Array,
    ends: Array, registers: Array, firsts: Array, lasts: Array,
) -> None:  # fmt: skip
    """The registers just before each turn's first step, and just after its last."""
    change = start = 0
    for turn in range(len(ends)):
        for offset in range(start, ends[turn] - first_step):
            while change < len(changes) and changes[change].step <= first_step + offset:
                if changes[change].place == REGISTER:
                    registers[changes[change].where] = changes[change].after
                change += 1
            for word in range(REGISTER_WORDS if offset == start else 0):
                firsts[turn, word] = registers[word]
            instruction = instructions[steps[offset]]
            for n in range(instruction.lanes):
                lane, cell = lanes[instruction.first_lane + n], cells[first_cells[offset] + n]
                if lane.writes and lane.place != MEMORY:
                    registers[cell.where] = cell.after
        for word in range(REGISTER_WORDS):
            lasts[turn, word] = registers[word]
        start = ends[turn] - first_step


def _with_deliveries(chunk: Chunk, stack_word: int) -> Iterator[KernelEvent]:
    """A signal that comes as a system call returns shows only as a frame, to which the stack pointer moves."""
    moves = chunk.changes[(chunk.changes["where"] == stack_word) & (chunk.changes["by"] == BY_KERNEL)]
    pointers = dict(moves[["step", "after"]].tolist())
    for event in chunk.events:
        frame = tuple(write for write in event.writes if signed(write.address) == pointers.get(event.step + 1))
        if frame and not (is_signal(event.name) or event.name.endswith("sigreturn")):
            yield event._replace(writes=tuple(write for write in event.writes if write not in frame))
            yield KernelEvent(event.step, "SIG", writes=frame, thread=event.thread)
        else:
            yield event


class Cutter:
    """Cuts one run's chunks, in order."""

    def __init__(self, code: Code, stack_word: int, seam: int = 0) -> None:
        """At the step `seam`, one recording follows another, and the changes in between are in neither."""
        self._code, self._stack_word, self._seam, self._thread = code, stack_word, seam or -1, 0
        self._registers: dict[int, Array] = {}  # as each thread's last step left them
        self._struck: dict[int, set[int]] = defaultdict(set)  # the words that a fault has changed since
        self._events: dict[int, list[KernelEvent]] = defaultdict(list)  # those that came for it since

    def turns(self, chunks: Iterable[Chunk]) -> Iterator[Turn]:
        for chunk in chunks:
            yield from self._cut(chunk)

    def _cut(self, chunk: Chunk) -> Iterator[Turn]:
        children = {birth.step + 1: birth.thread for birth in _births(chunk.events)}
        stretches = _stretches(chunk, children)
        ends = np.array([end for *_, end in stretches], np.int64)
        firsts, lasts = np.empty((2, len(ends), REGISTER_WORDS), np.int64)
        _follow_registers(
            chunk.first_step, chunk.instructions, chunk.first_cells, chunk.cells, chunk.changes,
            self._code.instructions, self._code.lanes, ends, chunk.registers.copy(), firsts, lasts,
        )  # fmt: skip
        changes = np.split(chunk.changes, chunk.changes["step"].searchsorted(ends))
        events: dict[int, list[KernelEvent]] = defaultdict(list)
        for event in _with_deliveries(chunk, self._stack_word):
            events[int(ends.searchsorted(event.step, "right"))].append(event)
        for n, (thread, first, end) in enumerate(stretches):
            start, stop = first - chunk.first_step, end - chunk.first_step
            cells = chunk.first_cells[start : stop + 1]
            registers = self._registers.get(thread, firsts[n])
            own = Chunk(
                first, chunk.instructions[start:stop], cells - cells[0], chunk.cells[cells[0] : cells[-1]].copy(),
                registers, self._own_changes(thread, first, changes[n], registers, firsts[n]), chunk.faulted,
                self._own_events(thread, first, events[n]), chunk.mappings, thread,
            )  # fmt: skip
            self._registers[thread], self._thread = lasts[n].copy(), thread
            yield Turn(own, lasts[n], children.get(end))

    def _own_changes(self, thread: int, step: int, changes: Array, parked: Array, resumed: Array) -> Array:
        """At a switch, the changes before the switch's own are still those of the thread that gives way."""
        if thread == self._thread and step != self._seam:
            return changes[changes["by"] != BY_SWITCH]
        at_switch = (changes["step"] == step) & (changes["place"] == REGISTER)
        owner = self._thread
        for word, by in changes[at_switch][["where", "by"]].tolist():
            owner = thread if by == BY_SWITCH else owner
            if by == BY_FAULT:
                self._struck[owner].add(word)
        struck = self._struck.pop(thread, ())
        rows = [
            (step, word, parked[word], resumed[word], REGISTER, WORD, BY_FAULT if word in struck else BY_KERNEL)
            for word in np.flatnonzero(parked != resumed).tolist()
        ]
        return np.array(rows + changes[~at_switch].tolist(), CHANGE)

    def _own_events(self, thread: int, step: int, events: list[KernelEvent]) -> list[KernelEvent]:
        own = [event._replace(step=step - 1) for event in self._events.pop(thread, ())]
        for event in events:
            (self._events[event.thread] if is_signal(event.name) and event.thread != thread else own).append(event)
        return own
