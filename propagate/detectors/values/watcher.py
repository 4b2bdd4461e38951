"""The values of the terms each time that a run reaches a point.

    watcher = Watcher(program.executable, isa, variables.all)
    state = watcher.start()
    for chunk in run.chunks():
        samples = watcher.watch(state, run.code, chunk)

It replays the run's writes into a copy of the registers, own code's globals and the top of each stack.
With threads, give it their turns: see `propagate.detectors.turns`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from propagate.detectors.turns import ByThread
from propagate.detectors.values import replay
from propagate.detectors.values.points import Moment, Point, find_points
from propagate.detectors.values.terms import Term
from tracer.binary.declarations import Storage, Variable
from tracer.binary.module import Module
from tracer.binary.placements import Placement
from tracer.binary.selection import merged, without
from tracer.isa.base import Isa
from tracer.trace.tables import Array, Chunk, Code
from tracer.words import WORD

_LEAST_AUDIT_PERIOD = 1000  # steps
_GAP = 64  # bytes kept around each global, so that neighbours make one region and no write lies half in it


def copy_of(array: Array) -> Array:
    """NumPy would copy records one field at a time."""
    return array.view(np.uint8).copy().view(array.dtype)


@dataclass
class _Calls:
    frames: Array  # FRAME
    depth: int = 0


@dataclass
class State:
    """What the watcher knows of one run so far."""

    cursor: Array  # one CURSOR
    calls: ByThread[_Calls]
    regions: Array  # REGION, by address. It is replaced, and never changed
    memory: Array  # the first thread's stack, then each region's bytes
    stamps: Array  # the step of each byte's last write, in training. With them, an unwritten local is UNKNOWN

    def copy(self) -> "State":
        return State(copy_of(self.cursor), self.calls.copy(), self.regions, self.memory.copy(), self.stamps.copy())

    def follow_stack(self, pointer: int) -> None:
        """That of a new thread, which may be one that an earlier thread had."""
        end = pointer + replay.ABOVE
        for start, stop in without([(end - replay.THREAD_STACK, end)], self.regions[["start", "end"]].tolist()):
            region = np.array([(start, stop, len(self.memory))], replay.REGION)
            self.regions = np.insert(self.regions, self.regions["start"].searchsorted(start), region)
            self.memory = np.append(self.memory, np.zeros(stop - start + WORD, np.uint8))
            if len(self.stamps):
                self.stamps = np.append(self.stamps, np.full(stop - start + WORD, -1))


class Samples(NamedTuple):
    visits: Array  # VISIT
    keys: Array  # each visit's terms, from its `first`


def _slot(term: Term, place: Placement) -> tuple[int, ...]:
    coding = replay.FLOAT if term.is_float else replay.SIGNED if term.type.signed else replay.UNSIGNED
    is_local = term.variable is not None and term.variable.storage is Storage.LOCAL
    return (
        term.role, place.place, place.word, place.displacement, place.indirect, place.then, term.type.size,
        term.elements, coding, is_local,
    )  # fmt: skip


class Watcher:
    def __init__(self, module: Module, isa: Isa, variables: list[Variable]) -> None:
        self.points = find_points(module, isa, variables)
        self._module, self._isa = module, isa
        self._lay_out_sites()
        self._lay_out_memory()
        self._visits, self._keys = np.empty(0, replay.VISIT), np.empty(0, np.int64)

    @property
    def audit(self) -> Point:
        return self.points[-1]

    def _lay_out_sites(self) -> None:
        slots: list[tuple[int, ...]] = []
        sites = [
            (point.start, Moment.CALL, 0, point.start, 0, 0) for point in self.points if point.moment is Moment.ENTRY
        ]
        for number, point in enumerate(self.points):
            for address, places in point.places.items():
                sites.append((address, point.moment, number, point.start, len(slots), len(places)))
                slots += map(_slot, point.terms, places)
        # The audit, at address 0, ends the table.
        self._sites, self._slots = np.array([*sorted(sites[:-1]), sites[-1]], replay.SITE), np.array(slots, replay.SLOT)
        addresses, firsts, counts = np.unique(self._sites["address"][:-1], return_index=True, return_counts=True)
        self._code_start = int(addresses[0]) if len(addresses) else 0
        self._site_at = np.full(addresses.max(initial=0) + 1 - self._code_start, -1, np.int32)
        self._site_at[addresses - self._code_start] = firsts
        self._most_visits = int(counts.max(initial=0)) + 1

    def _globals(self) -> Iterator[tuple[int, int]]:
        for term in (term for point in self.points for term in point.terms):
            if term.variable and (address := term.variable.address) is not None:
                yield address + term.offset, term.type.size * term.elements

    def _lay_out_memory(self) -> None:
        spans = set(self._globals())
        regions = merged((start - _GAP, start + size + _GAP) for start, size in spans)
        offsets = np.cumsum([replay.STACK + WORD, *(end - start for start, end in regions)])
        self._regions = np.array([(*span, at) for span, at in zip(regions, offsets, strict=False)], replay.REGION)
        self._initial = np.zeros(offsets[-1] + WORD, np.uint8)
        for start, size in spans:
            data = self._module.read(start, size)
            self._initial[self._index(start) :][: len(data)] = np.frombuffer(data, np.uint8)
        self.audit_period = max(_LEAST_AUDIT_PERIOD, sum(term.type.size for term in self.audit.terms))

    def _index(self, address: int) -> int:
        region = self._regions[self._regions["start"].searchsorted(address, "right") - 1]
        return int(region["offset"] + address - region["start"])

    def start(self, training: bool = False) -> State:
        """The state before a run's first step."""
        cursor = np.zeros(1, replay.CURSOR)
        cursor["stack_word"], cursor["pointer_size"] = self._isa.stack_word, self._isa.pointer_size
        cursor["code_start"], cursor["period"], cursor["started"] = self._code_start, self.audit_period, -1
        stamps = np.full(len(self._initial) if training else 0, -1, np.int64)
        calls = ByThread(
            lambda: _Calls(np.zeros(replay.FRAMES, replay.FRAME)), lambda one: _Calls(copy_of(one.frames), one.depth)
        )
        return State(cursor, calls, self._regions, self._initial.copy(), stamps)

    def written(self, state: State) -> Array:
        """For each audited global, whether a training run has written it since own code started."""
        [places] = self.audit.places.values()
        latest = [state.stamps[self._index(place.displacement) :][: place.size].max() for place in places]
        return np.array(latest, np.int64) >= max(state.cursor["started"][0], 0)

    def watch(self, state: State, code: Code, chunk: Chunk) -> Samples:
        """Moves the state past the chunk. The samples last until the next call."""
        steps = len(chunk.instructions)
        if len(self._visits) < (most := steps * self._most_visits):  # only the pages that are used cost anything
            audited = (steps // self.audit_period + 1) * len(self.audit.terms)
            self._visits = np.empty(most, replay.VISIT)
            self._keys = np.empty(most * self._sites["slots"][:-1].max(initial=0) + audited, np.int64)
        written = [(event.step, transfer) for event in chunk.events for transfer in event.writes]
        transfers = np.array([(step, one.address, len(one.data)) for step, one in written], replay.TRANSFER)
        data = np.frombuffer(b"".join(one.data for _, one in written), np.uint8)
        if chunk.thread and chunk.thread not in state.calls.kept:
            state.follow_stack(int(chunk.registers[self._isa.stack_word]))
        calls = state.calls.of(chunk)
        state.cursor["depth"] = calls.depth
        replay.replay(
            chunk.first_step, chunk.instructions, chunk.cells, chunk.changes, transfers, data, code.instructions,
            code.lanes, self._site_at, self._sites, self._slots, state.regions, chunk.registers.copy(), state.cursor,
            calls.frames, state.memory, state.stamps, self._visits, self._keys,
        )  # fmt: skip
        calls.depth = int(state.cursor["depth"][0])
        return Samples(self._visits[: state.cursor["visits"][0]], self._keys[: state.cursor["keys"][0]])
