"""The variables of own code, from DWARF 4 or 5: their names, types and whereabouts.

    variables = Variables.of(trace)
    variable, part = variables.find("table[3].x")    # part.offset, .size, .mask, .type
    variables.matching(["regul*", "table[*].x"])     # for probes
    variable.whole.at(28, 4).name                    # "table[3].x"; `leaves` names each scalar in a wide access
    part.format(data), part.number(data)             # "-2.5", -2.5
    variables.table                                  # for compiled code: see `tracer.binary.placements`
    variables.read(variable, pc, registers, load)    # its bytes

A local or a function's static is `function::name`, and keeps that name wherever its function is inlined. Variables
that would share a name become `file.c:name`, else `name@LINE`, else `name#2`. A user may leave out those additions and
any outer scopes, so long as one variable is meant.

A placement describes the innermost frame at its pc. To follow a caller's locals while a callee runs, evaluate the
caller's placements at the call, and keep the addresses until it returns. A placement holds *before* its instruction,
so the register that a step writes belongs to the variable that is placed there at the *next* pc.

Without debug information there are no variables; `Program.global_at` and `Program.resolve` still know the symbols.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tracer.binary.declarations import Storage, Variable, own_variables
from tracer.binary.names import is_path_ending, suggestion, wildcard
from tracer.binary.parts import Part
from tracer.binary.placements import COMPUTED, MEMORY, PLACEMENT, REGISTER, Load, Placement
from tracer.binary.program import Program
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.isa.base import Isa
from tracer.trace.tables import Array
from tracer.words import WORD, unsigned

if TYPE_CHECKING:
    from tracer.trace.file import Trace

__all__ = ["Part", "Probe", "Storage", "Variable", "Variables"]

_CHOICES_NAMED = 6


class Probe(NamedTuple):
    variable: Variable
    part: Part


class Variables:
    def __init__(self, program: Program, isa: Isa) -> None:
        self._module, self._isa = program.executable, isa

    @classmethod
    def of(cls, trace: "Trace") -> "Variables":
        return cls(Program.of(trace), isa_named(trace.summary.launch.isa))

    @cached_property
    def all(self) -> list[Variable]:
        return own_variables(self._module, self._isa)

    @cached_property
    def table(self) -> Array:
        """Every variable's placements, as PLACEMENT rows in order of `start`. Those that always hold come first."""
        rows = [(variable.number, *placement, False) for variable in self.all for placement in variable.placements]
        return np.sort(np.array(rows, PLACEMENT), order=["start", "end", "variable"])

    def find(self, name: str) -> Probe:
        """The one variable, member or element that has this name."""
        probes = self.matching([name])
        if len(probes) > 1:
            choices = [probe.part.name for probe in probes[:_CHOICES_NAMED]] + ["..."] * (len(probes) > _CHOICES_NAMED)
            raise BadInput(f"{name!r} is ambiguous: write one of {', '.join(choices)}")
        return probes[0]

    def matching(self, patterns: Iterable[str]) -> list[Probe]:
        """All that the names mean. They may have `*` and `?`, and each must match something."""
        return list({probe.part.name: probe for pattern in patterns for probe in self._matching(pattern)}.values())

    def read(self, variable: Variable, pc: int, registers: Sequence[int], load: Load) -> list[int | None]:
        """Each of its bytes before the instruction at `pc`, or None for one that is not to be had."""
        data: list[int | None] = [None] * variable.type.size
        for placement in variable.placements_at(pc):
            stored = self._stored(placement, registers, load)[: max(len(data) - placement.offset, 0)]
            data[placement.offset : placement.offset + len(stored)] = stored
        return data

    def _stored(self, placement: Placement, registers: Sequence[int], load: Load) -> bytes:
        if placement.place == MEMORY:
            return load(placement.evaluate(registers, load, self._isa.pointer_size), placement.size)
        words: Sequence[int] = []
        first = 0
        if placement.place == REGISTER:
            words, first = registers[placement.word : placement.word + 2], placement.displacement
        elif placement.place == COMPUTED:
            words = [placement.evaluate(registers, load, self._isa.pointer_size)]
        return b"".join(unsigned(word).to_bytes(WORD, "little") for word in words)[first : first + placement.size]

    def _matching(self, pattern: str) -> list[Probe]:
        # A file's name has a dot too, so the longest start that names a variable is taken for it.
        ends = [mark.start() for mark in re.finditer(r"[.\[]|$", pattern)]
        for end in reversed(ends):
            if variables := self._named(pattern[:end]):
                return _selected(variables, pattern[end:])
        if not self._module.debug.own_units:
            raise BadInput(
                f"cannot find {pattern!r}: {self._module.name} has no debug information, so build it with -g"
            )
        root = pattern[: next(end for end in ends if ":" not in pattern[end:])]
        is_scoped = "::" in root
        names = (variable.plain_name if is_scoped else variable.plain_name.split("::")[-1] for variable in self.all)
        raise BadInput(f"no variable is called {root!r}{suggestion(root.strip('*'), names)}")

    def _named(self, pattern: str) -> list[Variable]:
        def matches(glob: str) -> list[Variable]:
            regex = wildcard(glob)
            return [
                v
                for v in self.all
                if regex.fullmatch(v.plain_name) or regex.fullmatch(f"{v.plain_name}@{v.source.line}")
            ]

        exact = [variable for variable in self.all if variable.name == pattern] or matches(pattern)
        if ":" in pattern.replace("::", "") and not exact:
            file, _, name = pattern.partition(":")
            return [variable for variable in self._named(name) if is_path_ending(file, variable.unit)]
        if exact and not {"*", "?"} & set(pattern):
            return exact
        return list(dict.fromkeys(exact + matches("*::" + pattern)))


def _selected(variables: list[Variable], path: str) -> list[Probe]:
    """Among several variables, those that lack the path are passed over."""
    probes, errors = [], []
    for variable in variables:
        try:
            probes += [Probe(variable, part) for part in variable.whole.select(path)]
        except BadInput as error:
            errors.append(error)
    if not probes:
        raise errors[0]
    return probes
