"""Running the compiled comparison: its memory, its input, and the tables that it leaves."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from propagate.engine import lockstep, merge, state
from propagate.engine.chains import compact
from propagate.engine.findings import Atlas, Findings
from propagate.engine.inputs import Feed, Interest, Studied, pushed_by_call
from propagate.engine.rows import NEVER, Table
from propagate.engine.state import FAULTY, FIRST_MEMORY_LOCATION, GOLDEN
from propagate.runs import Run
from tracer.compiled import Array
from tracer.isa.base import Isa
from tracer.process import Mapping
from tracer.trace.tables import Chunk

STEP_ROOM = 600  # no instruction has 256 lanes, and a lane lies in at most two words
STACK_SIZE = 8 << 20
SIDES = "golden", "faulty"
_LINKS = 1 << 15
_MOST_SETS, _MOST_EDGES = 1 << 18, 1 << 19


class Setting(NamedTuple):
    """The pairs are by run."""

    runs: tuple[Run, Run]
    studied: tuple[Studied, Studied]
    isa: Isa
    atlas: Atlas
    registers: Array  # blank shadows
    ranks: Callable[[], Array]
    activation: int
    both_exit: bool
    interest: Interest


class Strand:
    """Owns the memory behind one THREAD. It is made and used while that thread is the one in `whole`."""

    def __init__(self, whole: Array, setting: Setting) -> None:
        self.feeds = [
            Feed(whole[name], run, setting.studied[run], setting.isa, setting.interest)
            for run, name in enumerate(SIDES)
        ]
        self.pending = Table(whole["pending"], state.PENDING, 1 << 11)
        self.frames = Table(whole["frames"], state.FRAME, 1 << 10)
        self.locals = Table(whole["held"], state.HELD, 1 << 10)
        self.registers = setting.registers.copy()
        whole[["registers", "cause_step", "judges_ends"]] = self.registers.ctypes.data, -2, setting.both_exit


def main_stack(mappings: Iterable[Mapping]) -> tuple[int, int]:
    for below, mapping in pairwise(mappings):
        if mapping.name == "[stack]":
            return max(below.end, min(mapping.start, mapping.end - STACK_SIZE)), mapping.end
    return 0, 0


class Comparison:
    """Of runs with one thread."""

    def __init__(self, setting: Setting) -> None:
        self._setting, atlas, isa = setting, setting.atlas, setting.isa
        self._state = whole = np.zeros(1, state.STATE)
        self._address = whole.ctypes.data
        self._strand = Strand(whole, setting)
        self._mappings: tuple[dict[Mapping, None], ...] = {}, {}  # all that each run has had, latest last
        self._links = Table(whole["links"], state.LINK, _LINKS)
        self._words = Table(whole["words"], state.WORD_SHADOW, 1 << 11)
        self._locations = Table(whole["locations"], state.LOCATION, 1 << 11, fixed=FIRST_MEMORY_LOCATION)
        self._sets = Table(whole["sets"], state.SOURCES, 1 << 11, _MOST_SETS)
        self._edges = Table(whole["edges"], state.EDGES, 1 << 11, _MOST_EDGES)
        self._blocks = Table(whole["blocks"], state.BLOCK, 1 << 10)
        self._held: dict[str, Array] = {}
        self._point_to(
            merges=np.zeros(state.REMEMBERED_MERGES, state.MERGED),
            partings=np.zeros(state.LISTED_PARTINGS + 1, state.PARTING),
            passages=atlas.passages.copy(),
            spans=atlas.spans,
            layouts=atlas.layouts,
            regions=atlas.regions,
            slots=atlas.slots,
        )
        start = whole[0]
        start["span_count"], start["event_span"] = len(atlas.spans), len(atlas.spans) - 2
        start["activation"] = setting.activation
        start["changed_start"] = start["heap_start"] = start["plant"]["score"] = NEVER
        start["pointer_size"], start["result_word"] = isa.pointer_size, isa.result_word
        start["pushed"] = pushed_by_call(isa)
        start["call_words"] = isa.call_words[:2] or 0

    def _point_to(self, **arrays: Array) -> None:
        self._held |= arrays
        for name, array in arrays.items():
            self._state[name] = array.ctypes.data

    def _chunks(self, run: int) -> Iterator[Chunk]:
        for chunk in self._setting.runs[run].chunks():
            if len(chunk.instructions):
                for mappings in (chunk.mappings, *(event.mappings or () for event in chunk.events)):
                    self._mappings[run].update(dict.fromkeys(mappings))
                yield chunk

    @property
    def _room(self) -> int:
        return STEP_ROOM + sum(feed.room for feed in self._strand.feeds)

    def _make_room(self) -> None:
        strand, room = self._strand, self._room
        if self._links.count + room >= self._links.capacity:
            compact(self._state, self._links.count)
            self._links.reserve(self._links.count + self._words.count + room)  # so that compacting stays linear
        for table in (self._links, self._words, strand.pending):
            table.reserve(room)
        for table in (strand.frames, self._locations, self._sets, self._edges, strand.locals, self._blocks):
            table.reserve(STEP_ROOM)

    def _order(self) -> None:
        if "ranks" not in self._held:
            self._point_to(ranks=self._setting.ranks())
            self._state["ordered"] = True

    def _advance(self) -> int:
        """Until it is done, or needs more of a run."""
        while True:
            self._make_room()
            status = merge.advance(self._address)
            if status == lockstep.NEEDS_ORDER:
                self._order()
            elif status != lockstep.NEEDS_ROOM:
                return status

    def finish(self) -> Findings:
        chunks, feeds = (self._chunks(GOLDEN), self._chunks(FAULTY)), self._strand.feeds
        for run in (GOLDEN, FAULTY):
            feeds[run].load(next(chunks[run], None))
        first_step = int(self._state["faulty"]["first_step"][0])
        self._state[["stack_start", "stack_end"]] = main_stack(self._mappings[GOLDEN])
        while (status := self._advance()) != lockstep.DONE:
            run = GOLDEN if status == lockstep.NEEDS_GOLDEN else FAULTY
            feeds[run].load(next(chunks[run], None))
        return self._findings(first_step)

    def _findings(self, first_step: int) -> Findings:
        found = self._state[0]
        return Findings(
            self._locations.rows, self._edges.rows[1:], self._sets.rows, self._links.rows,
            self._held["partings"][: found["parting_count"]], int(found["parting_count"]), int(found["apart_steps"]),
            int(found["emitted"]), int(found["last"]), first_step, self._strand.feeds[FAULTY].end_step,
            self._held["passages"], bool(found["edges_cut"]), [*self._mappings[GOLDEN], *self._mappings[FAULTY]],
        )  # fmt: skip
