"""A trial's signature: which locations went wrong, when, and from where. Steps are the faulty run's."""

import posixpath
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from propagate.engine import state
from propagate.engine.driver import Baseline, Findings
from propagate.engine.sources import KIND_BITS, KIND_MASK
from propagate.histories import Clock, Times
from propagate.locations import Kind, Names, Place
from propagate.outcome import Difference
from propagate.probes import Probes
from propagate.regions import atlas_of
from propagate.runs import Run
from tracer.binary.program import Program
from tracer.binary.variables import Part, Probe
from tracer.compiled import Record
from tracer.isa.base import Isa
from tracer.trace.tables import ZERO_WORD
from tracer.words import WORD, unsigned


class Path(StrEnum):
    """How an error travelled."""

    DATA = "data"
    ADDRESS = "address"
    CONTROL = "control"


_PATHS = {state.DATA: Path.DATA, state.ADDRESS: Path.ADDRESS, state.CONTROL: Path.CONTROL}


class Values(NamedTuple):
    """What the two runs held: a register's word, or the bytes that were written."""

    golden: int
    faulty: int


class Corruption(NamedTuple):
    """One location that went wrong."""

    location: str
    kind: Kind
    first_step: int
    latency: int
    errors: int  # the writes that left it wrong
    pc: int  # of the first error; for a write that the faulty run left out, where the runs met
    first: Values
    last: Values
    wrong_steps: int  # for how long it was wrong, in all
    healed_step: int | None  # None if it was still wrong at the end
    is_root: bool  # no wrong input explains one of its errors: a fault struck it
    part: Part | None  # the variable's scalar, if `first` is all of it
    greatest: Values | None = None  # where it was furthest off; None for a register
    is_gone: bool = False  # it did not heal, but went with its frame, scope or block
    size: int = 0  # of `first` and `greatest`; 0 for a register, and where an event's values are how often it happened
    # By the program's own clock, if one was named.
    clock_first: float | None = None
    clock_latency: float | None = None
    clock_wrong: float | None = None
    clock_healed: float | None = None

    def off_by(self, values: Values | None) -> float | None:
        """The faulty value less the golden one, in the variable's own type. Bytes without one count as an integer."""
        if values is None or self.kind == Kind.REGISTER:
            return None
        golden, faulty = (value.to_bytes(self.size or WORD, "little") for value in values)
        if self.part is None:
            return int.from_bytes(faulty, "little", signed=True) - int.from_bytes(golden, "little", signed=True)
        right, wrong = self.part.number(golden), self.part.number(faulty)
        return None if right is None or wrong is None else wrong - right


class Edge(NamedTuple):
    source: str
    target: str
    kind: Path
    count: int  # type: ignore[assignment]
    first_step: int
    clock_latency: float | None = None  # by the program's own clock, if one was named


class Passage(NamedTuple):
    """What errors did in one function of own code."""

    module: str  # its source file
    entered: bool  # it read a wrong value that it did not make, or the fault struck there
    left: bool  # a wrong value of its making was read elsewhere or output, or it crashed
    left_module: bool = False  # the same, where elsewhere is outside its source file


class Point(NamedTuple):
    golden_step: int
    faulty_step: int
    pc: int


class Parting(NamedTuple):
    """A stretch in which the runs executed different instructions."""

    parted: Point  # the last step that they shared
    met: Point | None  # the next one, if any
    lost: bool  # the faulty run made a wild jump


class Link(NamedTuple):
    """One step of a chain from the fault."""

    step: int
    pc: int
    encoding: bytes
    location: str | None  # what it wrote; None for the chain's last step
    kind: Kind | None
    path: Path | None  # how the link before led here
    golden: int | None  # None where the golden run made no such write
    faulty: int
    is_branch: bool  # the runs parted here, and the values are where they went
    omitted: int  # links before this one that were not kept
    part: Part | None  # the variable's scalar, if the values are all of it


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
        self._places: dict[int, Place] = {}

    @property
    def first(self) -> Corruption | None:
        return next(iter(self._corruptions(self._numbers[:1])), None)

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
        return [
            Parting(
                Point(golden_step, faulty_step, unsigned(address)),
                Point(golden_met, faulty_met, unsigned(met_address)) if met else None,
                bool(lost),
            )
            for golden_step, faulty_step, address, met, golden_met, faulty_met, met_address, lost in (
                self._found.partings.tolist()
            )
        ]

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

    def _name(self, number: int) -> str:
        return self._place(number).name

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

    def _members(self, sources: int) -> list[int]:
        if sources < 0:
            return [-sources]
        row = self._found.sets[sources]
        return row["members"][: row["size"]].tolist()

    def _edges(self, level: int) -> list[Edge]:
        rows = self._found.edges[self._found.edges["level"] == level]
        totals: dict[tuple[int, int], tuple[int, int]] = {}
        for sources, target, count, step in rows[["sources", "target", "count", "first_step"]].tolist():
            for member in self._members(sources):
                earlier_count, earlier_step = totals.get((member, target), (0, step))
                totals[member, target] = earlier_count + count, min(earlier_step, step)
        edges = [
            Edge(
                self._name(member >> KIND_BITS),
                self._name(target),
                _PATHS[member & KIND_MASK],
                count,
                self._step(step),
                self._clock_latency(self._step(step)),
            )
            for (member, target), (count, step) in totals.items()
        ]
        return sorted(edges, key=lambda edge: edge.first_step)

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
        if location["named"] and location["key"] > 0:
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
