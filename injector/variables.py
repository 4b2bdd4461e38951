"""What the golden run does with its variables: where each one is, and when it is read and written."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from injector.assignments import Assignments
from injector.golden_run import GoldenRun
from injector.interventions import Action, Watch, intervention_row, interventions
from tracer.binary.names import Name, is_path_ending, wildcard
from tracer.binary.placements import ALWAYS, PLACEMENT
from tracer.binary.variables import Part, Probe, Variable, Variables
from tracer.errors import BadInput
from tracer.machine.instances import nearest_at
from tracer.machine.intervention_rows import ACCESS, NOWHERE, ON_WRITE
from tracer.machine.machine import Machine
from tracer.machine.state import MOST_ACCESSES, MOST_INTERVENTIONS, NEVER
from tracer.threads import threads_at
from tracer.trace.tables import MEMORY, REGISTER, Array
from tracer.words import WORD, signed

_PARTS_REMEMBERED = 4096


class Location(NamedTuple):
    place: int
    where: int  # an address, or a byte of the register words


def is_bit_field(part: Part) -> bool:
    return part.bits != 8 * part.type.size


def _is_in_function(variable: Variable, target: str) -> bool:
    name = Name(variable.function, variable.function)
    return bool(variable.function) and any(map(wildcard(target).fullmatch, name.spellings() | name.abbreviations()))


def _is_in_file(variable: Variable, target: str) -> bool:
    return is_path_ending(target, variable.source.path) or bool(wildcard(f"*/{target}").fullmatch(variable.source.path))


class _Log:
    """A watch's ACCESS rows, sorted so that a part's can be found without reading the rest."""

    def __init__(self, rows: Array) -> None:
        self._rows, self._order = rows, np.argsort(rows["low"], kind="stable")
        self._lows = rows["low"][self._order]
        self._reach = np.maximum.accumulate(rows["high"][self._order])

    def touching(self, start: int, end: int) -> Array:
        near = self._order[self._reach.searchsorted(start, "right") : self._lows.searchsorted(end)]
        return self._rows[np.sort(near[self._rows["high"][near] > start])]


class GoldenVariables:
    def __init__(self, golden: GoldenRun) -> None:
        self._golden, self.declared = golden, Variables(golden.program, golden.isa)
        self.find: Callable[[str], Probe] = cache(self._find)
        self._logs: dict[Watch, _Log] = {}
        self.accesses: Callable[[Probe, int], Array] = lru_cache(_PARTS_REMEMBERED)(self._accesses)
        self._locations: dict[tuple[Watch, int], Location | None] = {}

    def _find(self, name: str) -> Probe:
        probe = self.declared.find(name)
        if not self.is_stored(probe):
            whole = (
                "" if probe.part.number(bytes(probe.part.size)) is not None else ", or kept in pieces: name a member"
            )
            raise BadInput(f"{probe.part.name} is optimised out{whole}: no register or memory ever holds it")
        return probe

    def targeted(self, target: str) -> list[Probe]:
        """The variables that a target names: by their own name, else by their function's, file's or executable's."""
        try:
            return self.declared.matching([target])
        except BadInput as problem:
            for is_in in (_is_in_function, _is_in_file):
                if found := [Probe(one, one.whole) for one in self.declared.all if is_in(one, target)]:
                    return found
            if self._golden.program.executable.is_called(target):
                return self.declared.matching(["*"])
            if self.declared.all and self._is_code(target):
                raise BadInput(
                    f"{target} declares no variables in own code's debug information: name the variables that it uses"
                ) from None
            raise problem from None

    def _is_code(self, target: str) -> bool:
        try:
            self._golden.program.select([target])
        except BadInput:
            return False
        return True

    @staticmethod
    def _holders(probe: Probe) -> list[bool]:
        """For each placement that stores some of the part, whether it stores all of it."""
        start, end = probe.part.offset, probe.part.offset + probe.part.size
        stored = (p for p in probe.variable.placements if p.place in (MEMORY, REGISTER))
        return [
            p.offset <= start and end <= p.offset + p.size
            for p in stored
            if p.offset < end and start < p.offset + p.size
        ]

    def is_stored(self, probe: Probe) -> bool:
        return probe.part.size > 0 and any(self._holders(probe))

    @cached_property
    def placements(self) -> Array:
        """PLACEMENT rows, by variable. Of those that hold at one address, the first counts."""
        assignments = Assignments(self._golden, self.declared.table)
        assigning = [
            (variable.number, *one, True) for variable in self.declared.all for one in assignments.of(variable)
        ]
        rows = np.append(np.array(assigning, PLACEMENT), self.declared.table)
        return rows[np.argsort(rows["variable"], kind="stable")]

    def watch(self, probe: Probe, on: int = 0) -> Watch:
        first, end = self.placements["variable"].searchsorted([probe.variable.number, probe.variable.number + 1])
        part = probe.part
        field = signed(part.mask) if on == ON_WRITE and is_bit_field(part) and part.size <= WORD else 0
        return Watch(
            int(first),
            int(end - first),
            part.offset,
            part.size,
            on,
            field=field,
            per_thread=probe.variable.address is None,
        )

    def _logged_watch(self, probe: Probe, on: int) -> Watch:
        """One log serves every part of a variable that is always kept whole, but for writes to its bit-fields."""
        whole = Probe(probe.variable, probe.variable.whole)
        is_shared = all(self._holders(whole)) and not (on == ON_WRITE and is_bit_field(probe.part))
        return self.watch(whole if is_shared else probe, on)

    @cached_property
    def _first_own_step(self) -> int:
        own, executed = self._golden.program.own_code(), self._golden.executed
        return min((first.step for address, first in executed.items() if own.holds(address)), default=0)

    def _first_step(self, watch: Watch) -> int:
        """A local has no place before own code runs, and the loader may take most of a run's steps."""
        lasts = watch.placements and self.placements[["start", "end"]][watch.first_placement].item() == ALWAYS
        return 0 if lasts else self._first_own_step

    def _batches(self, watches: Iterable[Watch]) -> Iterator[list[Watch]]:
        """As many as one run can follow, and that start together."""
        for _, group in groupby(sorted(watches, key=self._first_step), self._first_step):
            while batch := list(islice(group, MOST_INTERVENTIONS)):
                yield batch

    def _watching(self, watches: Sequence[Watch], latest: int = NEVER) -> Machine:
        machine = self._golden.machine()
        machine.run(min(self._first_step(watches[0]), latest))
        machine.follow(self.placements)
        machine.intervene(interventions([intervention_row(Action(watch=watch)) for watch in watches]))
        return machine

    def log(self, probes: Sequence[Probe], on: int) -> None:
        """Find the accesses to many variables, in as few runs as can be."""
        wanted = [
            watch
            for watch in dict.fromkeys(self._logged_watch(probe, on) for probe in probes)
            if watch not in self._logs
        ]
        for watches in self._batches(wanted):
            machine, parts = self._watching([watch._replace(logs=True) for watch in watches]), [np.empty(0, ACCESS)]
            while not machine.ending:
                machine.run(machine.thread.steps + MOST_ACCESSES // (8 * len(watches)))
                parts.append(machine.take_accesses())
            log = np.concatenate(parts, dtype=ACCESS)
            self._logs |= {watch: _Log(log[log["watch"] == number]) for number, watch in enumerate(watches)}

    def _accesses(self, probe: Probe, on: int) -> Array:
        """ACCESS rows, with `where`, `low` and `high` counted from the start of the part."""
        self.log([probe], on)
        watch = self._logged_watch(probe, on)
        log, inside = self._logs[watch], probe.part.offset - watch.offset
        rows = log.touching(inside, inside + probe.part.size)
        rows["where"] += inside
        rows["low"], rows["high"] = (
            np.maximum(rows["low"] - inside, 0),
            np.minimum(rows["high"] - inside, probe.part.size),
        )
        return rows

    def locate(self, wanted: Iterable[tuple[Probe, int]]) -> None:
        """Find where many parts are, each just before its step, in as few runs as can be."""
        steps: dict[Watch, set[int]] = defaultdict(set)
        for probe, step in wanted:
            if probe.variable.address is None and (watch := self._logged_watch(probe, 0), step) not in self._locations:
                steps[watch].add(step)
        for watches in self._batches(steps):
            machine = self._watching(watches, min(min(steps[watch]) for watch in watches))
            for step, number in sorted((step, n) for n, watch in enumerate(watches) for step in steps[watch]):
                machine.run(step + 1)  # a watch tells where it was before the last step
                seen = Location(*nearest_at(machine.address, number, int(threads_at(self._golden.trace, step))))
                self._locations[watches[number], step] = None if seen.place == NOWHERE else seen

    def location(self, probe: Probe, step: int) -> Location | None:
        """Where a part is just before a step. None where it is out of scope or optimised out."""
        if probe.variable.address is not None:
            return Location(MEMORY, probe.variable.address + probe.part.offset)
        self.locate([(probe, step)])
        watch = self._logged_watch(probe, 0)
        found = self._locations[watch, step]
        return found and Location(found.place, found.where + probe.part.offset - watch.offset)

    def readings(self, name: str) -> tuple[Array, Array]:
        """Each step from which a global has a new value, and the greatest value that it has had by then."""
        probe = self.find(name)
        if probe.variable.address is None or probe.part.number(bytes(probe.part.size)) is None:
            raise BadInput(f"a clock is a number in a global or static, and {probe.part.name} is none")
        writes, machine = self.accesses(probe, ON_WRITE), self._golden.machine()
        steps, values = [0, *(writes["step"] + writes["after"]).tolist()], []
        for step in steps:
            machine.run(step)
            values.append(
                probe.part.number(machine.processor.peek(probe.variable.address + probe.part.offset, probe.part.size))
            )
        return np.array(steps), np.fmax.accumulate(np.array(values, float))
