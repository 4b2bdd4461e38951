"""A trial's signature: which locations went wrong, when, and from where. Steps are the faulty run's."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from types import SimpleNamespace

import numpy as np

from propagate.engine import state
from propagate.engine.driver import Baseline
from propagate.engine.findings import Findings
from propagate.histories import Clock, Times
from propagate.locations import Kind, Names, Place
from propagate.outcome import Difference
from propagate.probes import Probes
from propagate.records import Corruption, Edge, Link, Parting, Passage, Path, Point, Values
from propagate.regions import atlas_of
from propagate.runs import Run
from tracer.binary.program import Program
from tracer.binary.variables import Part, Probe
from tracer.compiled import Record
from tracer.isa.base import Isa
from tracer.threads import takers_at
from tracer.trace.tables import ZERO_WORD
from tracer.words import WORD, unsigned

__all__ = ["Comparer", "Corruption", "Edge", "Link", "Parting", "Passage", "Path", "Point", "Signature", "Values"]

_PATHS = {state.DATA: Path.DATA, state.ADDRESS: Path.ADDRESS, state.CONTROL: Path.CONTROL}


class Signature:
    """Each part is worked out when it is first asked for."""

    def __init__(self, found: Findings, faulty: Run, comparer: "Comparer", activation: int | None) -> None:
        self._found, self._instructions, self._comparer = found, faulty.code.instructions, comparer
        self._names, self._isa = comparer.names, comparer.probes.isa
        self.times: Times | None = comparer.clock.times(faulty, found.first_step) if comparer.clock else None
        rows = found.locations
        wrong = np.flatnonzero(rows["errors"])
        self._numbers = wrong[np.lexsort((~rows["root"][wrong], rows["first_step"][wrong]))]
        if activation is None and len(wrong):
            activation = int(rows["first_step"][self._numbers[0]])
        self.activation = activation
        self.location_count = len(wrong)
        self.parting_count = found.parting_count
        self.apart_steps = found.apart_steps  # those that only the faulty run made
        self.is_threaded = found.threads is not None
        # The threads that only one run made, by their numbers there.
        self.only_golden_threads = found.threads.only_golden if found.threads else []
        self.only_faulty_threads = found.threads.only_faulty if found.threads else []
        self._places = {state.SCHEDULE: Place("schedule", Kind.SCHEDULE)}

    @property
    def first(self) -> Corruption | None:
        return next(iter(self._corruptions(self._numbers[self._numbers != state.SCHEDULE][:1])), None)

    @property
    def spread_step(self) -> int | None:
        """The first step that is off the golden path, or that makes a second variable or place in memory wrong."""
        rows = self._found.locations[self._numbers[self._numbers >= state.FIRST_MEMORY_LOCATION]]
        stored = (int(row["first_step"]) for row in rows if not (row["root"] and self._is_code(row["key"])))
        off_path = [int(step) + 1 for step in self._found.partings["faulty_step"][:1]]
        return min(map(self._step, [*islice(stored, 1, 2), *off_path]), default=None)

    def _is_code(self, key: int) -> bool:
        """A changed encoding is the fault itself, and holds none of the program's values."""
        offsets = key - self._instructions["address"]
        return bool(((offsets >= 0) & (offsets < self._instructions["size"])).any())

    @property
    def first_errors(self) -> tuple[np.ndarray, np.ndarray]:
        """The key (see `Names`) and first step of each location but the registers. A lump has its variable's, or 0."""
        rows, numbers = self._found.locations, self._numbers[self._numbers >= state.FIRST_MEMORY_LOCATION]
        keys = rows["key"][numbers]
        keys = np.where(keys >= 0, keys, np.where(~keys & 1, ~keys >> 1, 0))
        return keys, rows["first_step"][numbers].clip(self.activation or 0)

    @cached_property
    def corruptions(self) -> list[Corruption]:
        """Every location that went wrong, earliest first."""
        return self._corruptions(self._numbers)

    @cached_property
    def probed(self) -> list[Corruption]:
        """The probed locations that went wrong, and whatever a fault struck."""
        return self._corruptions(self._probed_numbers)

    @property
    def _probed_numbers(self) -> np.ndarray:
        rows = self._found.locations
        return self._numbers[(rows["probed"] | rows["root"])[self._numbers] != 0]

    @property
    def variables(self) -> dict[str, Probe]:
        """The variable and part behind each of the `probed` locations that is a scalar of a known type."""
        places = map(self._place, self._probed_numbers.tolist())
        return {name: Probe(variable, part) for name, _, part, variable in places if variable and part}

    @cached_property
    def edges(self) -> list[Edge]:
        """To each corruption from its wrong inputs."""
        return self._edges(state.DIRECT)

    @cached_property
    def probed_edges(self) -> list[Edge]:
        """Between the `probed` locations, through all others."""
        return self._edges(state.PROBED)

    @cached_property
    def functions(self) -> dict[str, Passage]:
        """Every function of own code. What a library does counts for the function that called it."""
        functions, modules = dict(self._comparer.untouched), self._comparer.modules
        for number in np.flatnonzero(self._found.passages["entered"][1:]).tolist():
            name, module = modules[number]
            functions[name] = Passage(module, True, *self._found.passages[["left", "left_module"]][number + 1].item())
        return functions

    @property
    def edges_cut(self) -> bool:
        """Whether edges are missing, because a value had too many sources or the run too many edges."""
        sets = self._found.edges["sources"]
        return self._found.edges_cut or bool(self._found.sets["cut"][sets[sets > 0]].any())

    @cached_property
    def partings(self) -> list[Parting]:
        """The first 64 and the last, of `parting_count`."""
        rows = self._found.partings
        return [
            self._parting(SimpleNamespace(**dict(zip(rows.dtype.names, row, strict=True)))) for row in rows.tolist()
        ]

    def _parting(self, row: Record) -> Parting:
        return Parting(
            Point(row.golden_step, row.faulty_step, unsigned(row.address)),
            Point(row.golden_met, row.faulty_met, unsigned(row.met_address)) if row.met else None,
            bool(row.lost),
            Values(row.golden_length, row.faulty_length) if row.met else None,
            row.thread if self.is_threaded else None,
            bool(row.scheduled),
        )

    def _thread_at(self, step: int) -> int | None:
        return int(takers_at(self._found.threads.switches, step)) if self._found.threads else None

    @cached_property
    def output_chain(self) -> list[Link]:
        """From the fault to the output of the watched byte."""
        return self._chain(self._found.emitted)

    @cached_property
    def end_chain(self) -> list[Link]:
        """From the fault to the faulty run's last step, if a wrong value or branch led there."""
        return self._chain(self._found.last)

    def _register(self, word: int) -> Place:
        return Place(self._isa.word_names[self._isa.pc_word if word == ZERO_WORD else word], Kind.REGISTER)

    def _place(self, number: int) -> Place:
        if number not in self._places:
            key, is_register = int(self._found.locations["key"][number]), number < state.FIRST_MEMORY_LOCATION
            place = self._register(number - 1) if is_register else self._names.of_key(key, self._found.mappings)
            self._places[number] = place
        return self._places[number]

    def _step(self, step: int) -> int:
        """An encoding is changed before the step that first uses it, and counts from there."""
        return max(step, self.activation or 0)

    def _instruction(self, index: int, step: int, where: int) -> int:
        """A changed encoding is shown at its own instruction, and not at the one that ran when it was changed."""
        if step == self._step(step):
            return index
        offsets = where - self._instructions["address"]
        return max(np.flatnonzero((offsets >= 0) & (offsets < self._instructions["size"])).tolist(), default=index)

    def _corruptions(self, numbers: np.ndarray) -> list[Corruption]:
        rows = self._found.locations[numbers]
        indices = [self._instruction(*row) for row in rows[["first_instruction", "first_step", "key"]].tolist()]
        pcs = self._instructions["address"][indices].tolist()
        return [
            self._corruption(number, SimpleNamespace(**dict(zip(rows.dtype.names, row, strict=True))), unsigned(pc))
            for number, row, pc in zip(numbers.tolist(), rows.tolist(), pcs, strict=True)
        ]

    def _corruption(self, number: int, row: Record, pc: int) -> Corruption:
        place, step = self._place(number), self._step(row.first_step)
        first, last = (Values(unsigned(golden), unsigned(faulty)) for golden, faulty, _ in (row.first, row.last))
        *_, size = row.first
        until_end = self._found.end_step - row.wrong_since if row.wrong else 0
        wrong_steps = max(row.wrong_steps + until_end - (step - row.first_step), 0)
        *greatest, greatest_size = row.greatest
        corruption = Corruption(
            place.name, place.kind, step, step - (self.activation or 0), row.errors, pc, first, last, wrong_steps,
            None if row.wrong else row.healed_step, bool(row.root), _whole(place, size),
            Values(*map(unsigned, greatest)) if greatest_size else None, bool(row.gone and not row.wrong), size,
            bool(place.part and size < place.part.size), thread=self._thread_at(step),
        )  # fmt: skip
        return self._timed(corruption, self.times) if self.times else corruption

    def _timed(self, node: Corruption, times: Times) -> Corruption:
        first, last = times.at(node.first_step), times.at(node.healed_step or self._found.end_step)
        return node._replace(
            clock_first=first, clock_latency=self._clock_latency(node.first_step), clock_wrong=last - first,
            clock_healed=None if node.healed_step is None else last,
        )  # fmt: skip

    def _clock_latency(self, step: int) -> float | None:
        return self.times.at(step) - self.times.at(self.activation or 0) if self.times else None

    def _edges(self, level: int) -> list[Edge]:
        totals = self._found.edge_totals(level)
        totals = totals[np.argsort(totals["first_step"], kind="stable")]
        ends = np.unique(np.concatenate([totals["source"], totals["target"]])).tolist()
        names = {number: self._place(number).name for number in ends}
        steps = totals["first_step"].clip(self.activation or 0).tolist()
        sources, targets = (map(names.__getitem__, totals[end].tolist()) for end in ("source", "target"))
        kinds, latencies = map(_PATHS.__getitem__, totals["kind"].tolist()), map(self._clock_latency, steps)
        return [*map(Edge._make, zip(sources, targets, kinds, totals["count"].tolist(), steps, latencies, strict=True))]

    def _ancestors(self, number: int) -> Iterator[np.void]:
        while number:
            yield self._found.links[number]
            number = self._found.links[number]["parent"]

    def _chain(self, end: int) -> list[Link]:
        rows = [*self._ancestors(end)][::-1]
        if len(rows) < 2:
            return []
        depths = [0, *(int(row["depth"]) for row in rows)]
        return [self._link(row, depths[n + 1] - depths[n] - 1, row is rows[-1]) for n, row in enumerate(rows)]

    def _place_written(self, link: np.void) -> Place:
        location, where = self._found.locations[link["location"]], unsigned(link["where"])
        if (location["named"] and location["key"] > 0) or link["location"] == state.SCHEDULE:
            return self._place(int(link["location"]))
        return self._names.at(where & ~state.MOVED, self._found.mappings) if link["size"] else self._register(where)

    def _link(self, row: np.void, omitted: int, is_last: bool) -> Link:
        instruction = self._instructions[self._instruction(row["instruction"], row["step"], row["where"])]
        where = unsigned(row["where"])
        place, size = self._place_written(row), row["size"]
        golden, faulty = unsigned(row["golden"]), unsigned(row["faulty"])
        if place.part and not size:  # in a register
            size = min(place.part.size, WORD)
            golden, faulty = (value % (1 << 8 * size) for value in (golden, faulty))
        location, kind = (None, None) if is_last else (place.name, place.kind)
        return Link(
            self._step(int(row["step"])), unsigned(instruction["address"]),
            instruction["encoding"][: instruction["size"]].tobytes(), location, kind,
            _PATHS[int(row["kind"])] if row["parent"] else None, golden if row["judged"] else None,
            faulty, kind == Kind.REGISTER and where == ZERO_WORD, omitted, _whole(place, size),
            int(instruction["mode"]), self._thread_at(self._step(int(row["step"]))),
        )  # fmt: skip


def _whole(place: Place, size: int) -> Part | None:
    return place.part if place.part and place.part.size == size else None


class Comparer:
    """Compares any number of faulty runs with one golden run.

    `probes` name the variables, heap blocks and events to watch, and `clock` a variable that tells the time.
    """

    def __init__(
        self, golden: Run, program: Program, isa: Isa, probes: Sequence[str] = (), clock: str | None = None
    ) -> None:
        self.probes = Probes(program, isa, probes)
        self.names = Names(self.probes)
        self.clock = Clock(clock, self.probes.variables, golden) if clock else None
        self.modules = [(name, posixpath.basename(copies[0].path)) for name, copies in self.probes.functions.items()]
        self.untouched = {name: Passage(module, False, False) for name, module in self.modules}
        self._baseline = Baseline(golden, isa, atlas_of(self.probes, self.names))

    def signature(
        self, faulty: Run, activation: int | None, both_exit: bool, watched: Difference | None = None
    ) -> Signature:
        """Runs that `both_exit` meet at their ends, at the latest. `watched` is the output byte to explain."""
        found = self._baseline.compare(faulty, activation, both_exit, watched)
        return Signature(found, faulty, self, activation)
