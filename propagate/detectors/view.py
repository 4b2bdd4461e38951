"""Consecutive steps of one thread as detectors see them. Each column is worked out once, when one first asks."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from propagate.detectors.turns import turns_of
from tracer.trace.tables import CALL, CHANGE, MEMORY, NEXT, RETURN, Array, Chunk, Code

Shared = TypeVar("Shared")
Describe = Callable[[Array, Code], Array]  # from rows of INSTRUCTION or LANE to one value for each
NO_INSTRUCTION = -1
_NO_CHANGES = np.zeros(0, CHANGE)


class Facts:
    """What has been worked out about one table of instructions, which may grow."""

    def __init__(self) -> None:
        self._known: dict[tuple[Describe, str], Array] = {}

    def of(self, code: Code, table: str, describe: Describe) -> Array:
        rows, known = getattr(code, table), self._known.get((describe, table))
        if known is None:
            known = self._known[describe, table] = np.ascontiguousarray(describe(rows, code))
        elif len(known) < len(rows):
            known = self._known[describe, table] = np.concatenate([known, describe(rows[len(known) :], code)])
        return known


class Transfers(NamedTuple):
    """A row for each step that follows a branch (taken or not), jump, call, return, system call or repeat."""

    step: (
        Array  # at the target. The instruction that led there was its thread's step before, perhaps in an earlier view
    )
    source: Array  # that instruction, as an index into `code.instructions`
    target: Array  # the same, so a fetch that faulted has size 0
    flow: Array  # of the source


class Accesses(NamedTuple):
    """A row for each lane in memory. A step that faulted has its rows too, though it wrote nothing."""

    step: Array
    instruction: Array  # an index into `code.instructions`
    lane: Array  # an index into `code.lanes`
    address: Array
    size: Array
    written: Array
    before: Array
    after: Array


def _addresses(instructions: Array, _code: Code) -> Array:
    return instructions["address"]


def _flows(instructions: Array, _code: Code) -> Array:
    return instructions["flow"]


def _first_lanes(instructions: Array, _code: Code) -> Array:
    return instructions["first_lane"]


def _in_memory(lanes: Array, _code: Code) -> Array:
    return lanes["place"] == MEMORY


def _sizes(lanes: Array, _code: Code) -> Array:
    return lanes["size"].astype(np.int64)


def _writes(lanes: Array, _code: Code) -> Array:
    return lanes["writes"] != 0


class Past(NamedTuple):
    """A thread's last step."""

    instruction: int = NO_INSTRUCTION
    step: int = -1
    is_interrupted: bool = False  # the kernel has since moved the thread's program counter, while others ran


class View:
    """It lasts until the next one, so copy what you keep. Addresses and values are int64: see `tracer.words`."""

    def __init__(self, chunk: Chunk, code: Code, facts: Facts, past: Past, miswrites: Array = _NO_CHANGES) -> None:
        self.chunk, self.code, self._facts = chunk, code, facts
        self.instructions = chunk.instructions  # for each step, an index into `code.instructions`
        self.first_step, self.end_step = chunk.first_step, chunk.first_step + len(chunk.instructions)
        self.thread, self.past = chunk.thread, past
        self.previous = past.instruction  # of its thread's step before, or NO_INSTRUCTION
        self.miswrites = miswrites  # of the whole run: see `injector.rerun.Rerun`
        self._shared: dict[Callable[[View], Any], Any] = {}

    def by_instruction(self, describe: Describe) -> Array:
        """A value for each of `code.instructions`. `describe` is asked once about each, and is the key: no lambdas."""
        return self._facts.of(self.code, "instructions", describe)

    def by_lane(self, describe: Describe) -> Array:
        """The same for `code.lanes`."""
        return self._facts.of(self.code, "lanes", describe)

    def by_step(self, describe: Describe) -> Array:
        """`by_instruction`, for each step."""
        return self.by_instruction(describe).take(self.instructions, axis=0)

    def shared(self, work_out: Callable[["View"], Shared]) -> Shared:
        """A column of your own, worked out once for all who ask with the same function."""
        if work_out not in self._shared:
            self._shared[work_out] = work_out(self)
        return self._shared[work_out]

    @cached_property
    def addresses(self) -> Array:
        """Of each step's instruction."""
        return self.by_step(_addresses)

    @cached_property
    def flows(self) -> Array:
        """How each step passes control on."""
        return self.by_step(_flows)

    @cached_property
    def transfers(self) -> Transfers:
        flows, targets = self.by_instruction(_flows), np.flatnonzero(self.flows[:-1] != NEXT) + 1
        sources = self.instructions[targets - 1]
        if self.previous != NO_INSTRUCTION and flows[self.previous] != NEXT:
            targets, sources = np.append(0, targets), np.append(np.int32(self.previous), sources)
        return Transfers(self.first_step + targets, sources, self.instructions[targets], flows[sources])

    @cached_property
    def calls(self) -> Transfers:
        """The calls and returns among the `transfers`."""
        kept = np.flatnonzero((self.transfers.flow == CALL) | (self.transfers.flow == RETURN))
        return Transfers(*(column[kept] for column in self.transfers))

    @cached_property
    def accesses(self) -> Accesses:
        first_cells = self.chunk.first_cells
        owners = np.repeat(np.arange(len(self.instructions)), np.diff(first_cells))
        lanes = (self.by_step(_first_lanes) - first_cells[:-1])[owners] + np.arange(len(owners))
        kept = np.flatnonzero(self.by_lane(_in_memory)[lanes])
        owners, lanes, cells = owners[kept], lanes[kept], self.chunk.cells.take(kept)
        return Accesses(
            self.first_step + owners, self.instructions[owners], lanes, cells["where"], self.by_lane(_sizes)[lanes],
            self.by_lane(_writes)[lanes], cells["before"], cells["after"],
        )  # fmt: skip


def cut_into_views(
    chunk: Chunk, code: Code, facts: Facts, pasts: dict[int, Past], miswrites: Array = _NO_CHANGES
) -> Iterator[View]:
    """It keeps each thread's entry in `pasts` up to date."""
    for turn in turns_of(chunk, code):
        if len(turn.instructions):
            yield (view := View(turn, code, facts, pasts.get(turn.thread, Past()), miswrites))
            pasts[turn.thread] = Past(int(turn.instructions[-1]), view.end_step - 1)
        for event in turn.events:
            if event.opaque and event.thread != turn.thread and event.thread in pasts:
                pasts[event.thread] = pasts[event.thread]._replace(is_interrupted=True)


def views_of(
    chunks: Iterable[tuple[Chunk, Code]], facts: Facts, pasts: dict[int, Past] | None = None
) -> Iterator[View]:
    pasts = {} if pasts is None else pasts
    return (view for chunk, code in chunks for view in cut_into_views(chunk, code, facts, pasts))
