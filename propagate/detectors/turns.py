"""Cutting a run into the turns of its threads, and keeping something for each thread."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np

from tracer.compiled import Array, entry
from tracer.trace.tables import BY_SWITCH, MEMORY, NO_SWITCHES, REGISTER, Chunk, Code

Kept = TypeVar("Kept")


@entry
def _run_through(
    first_step: int, steps: Array, cells: Array, changes: Array, instructions: Array, lanes: Array, registers: Array
) -> None:
    change = cell = 0
    for offset in range(len(steps) + 1):
        while change < len(changes) and changes[change].step <= first_step + offset:
            if changes[change].place == REGISTER:
                registers[changes[change].where] = changes[change].after
            change += 1
        if offset == len(steps):
            return
        instruction = instructions[steps[offset]]
        for n in range(instruction.first_lane, instruction.first_lane + instruction.lanes):
            if lanes[n].writes and lanes[n].place != MEMORY:
                registers[cells[cell].where] = cells[cell].after
            cell += 1


def _first_changes(chunk: Chunk) -> list[int]:
    """For each switch, the first change that befalls the new thread."""
    steps, switched = chunk.changes["step"], np.append(-1, np.flatnonzero(chunk.changes["by"] == BY_SWITCH))
    last_switched = switched[switched.searchsorted(steps.searchsorted(chunk.switches["step"], "right")) - 1]
    firsts: list[int] = np.maximum(steps.searchsorted(chunk.switches["step"]), last_switched + 1).tolist()
    return firsts


def turns_of(chunk: Chunk, code: Code) -> Iterator[Chunk]:
    """Chunks without switches, which start with their own thread's registers. The first may have no steps."""
    if not len(chunk.switches):
        yield chunk
        return
    starts = [0, *(chunk.switches["step"] - chunk.first_step).tolist(), len(chunk.instructions)]
    first_changes, threads = [0, *_first_changes(chunk), len(chunk.changes)], chunk.switches["thread"].tolist()
    later_events = np.searchsorted([event.step for event in chunk.events], chunk.switches["step"]).tolist()
    first_events, registers, mappings = [0, *later_events, len(chunk.events)], chunk.registers.copy(), chunk.mappings
    for thread, (start, end), of_changes, of_events in zip(
        [chunk.thread, *threads], pairwise(starts), pairwise(first_changes), pairwise(first_events), strict=True
    ):
        first_step, first_cells = chunk.first_step + start, chunk.first_cells[start : end + 1]
        changes, events = chunk.changes[slice(*of_changes)].copy(), chunk.events[slice(*of_events)]
        turn = Chunk(
            first_step, chunk.instructions[start:end], first_cells - first_cells[0],
            chunk.cells[first_cells[0] : first_cells[-1]], registers.copy(), changes[changes["by"] != BY_SWITCH],
            chunk.faulted[slice(*chunk.faulted.searchsorted([first_step, chunk.first_step + end]))], events, mappings,
            thread, NO_SWITCHES,
        )  # fmt: skip
        yield turn
        _run_through(first_step, turn.instructions, turn.cells, changes, code.instructions, code.lanes, registers)
        mappings = next((event.mappings for event in reversed(events) if event.mappings is not None), mappings)


class ByThread(Generic[Kept]):
    """Something for each live thread. `start` makes it for a new one."""

    def __init__(self, start: Callable[[], Kept], copy: Callable[[Kept], Kept]) -> None:
        self._start, self._copy = start, copy
        self.kept: dict[int, Kept] = {}

    def of(self, turn: Chunk) -> Kept:
        """Ask once for each turn: a thread's last is the end of what was kept for it."""
        if turn.thread not in self.kept:
            self.kept[turn.thread] = self._start()
        exits = any(event.name == "exit" and event.result is None for event in turn.events)
        return self.kept.pop(turn.thread) if exits and len(self.kept) > 1 else self.kept[turn.thread]

    def copy(self) -> "ByThread[Kept]":
        other = ByThread(self._start, self._copy)
        other.kept = {thread: self._copy(kept) for thread, kept in self.kept.items()}
        return other
