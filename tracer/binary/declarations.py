"""One record for each variable of the source, however many copies of its function the compiler made."""

import posixpath
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache

from tracer.binary.datatypes import DataType, TypeReader
from tracer.binary.dwarf import Range, value
from tracer.binary.lines import SourceLine
from tracer.binary.module import Module
from tracer.binary.parts import Part
from tracer.binary.placements import ALWAYS, MEMORY, Placement, Placer
from tracer.binary.scopes import PARAMETER, Declared, declared
from tracer.binary.selection import merged
from tracer.isa.base import Isa
from tracer.trace.tables import ZERO_WORD


class Storage(StrEnum):
    STATIC = "static"  # a global, or a static of a file or function
    THREAD = "thread-local"
    LOCAL = "local"
    PARAMETER = "parameter"


@dataclass(eq=False)
class Variable:
    number: int  # its place in `Variables.all`
    name: str  # no other variable has it
    plain_name: str  # without what was added to make it so
    type: DataType
    storage: Storage
    function: str  # "" for a global
    source: SourceLine
    unit: str  # the path of the compilation unit that it was first seen in
    scope: list[Range] = field(default_factory=list, repr=False)  # the code that can see it; none for a global
    placements: list[Placement] = field(default_factory=list, repr=False)  # none if it is optimised out everywhere

    @property
    def whole(self) -> Part:
        return Part(self.name, self.type, 0, 8 * self.type.size)

    @property
    def address(self) -> int | None:
        """Where it lies, if that never changes."""
        fixed = (p for p in self.placements if (p.start, p.end) == ALWAYS and p.size == self.type.size)
        return next(
            (p.displacement for p in fixed if (p.place, p.word, p.indirect) == (MEMORY, ZERO_WORD, False)), None
        )

    def placements_at(self, pc: int) -> list[Placement]:
        """Empty where it is out of scope or optimised out."""
        return [placement for placement in self.placements if placement.start <= pc < placement.end]


@lru_cache(16)
def own_variables(module: Module, isa: Isa, in_frames: bool = True, pointers: int = 0) -> list[Variable]:
    """Without `in_frames`, locals get no placements, which spares reading the unwinding tables.

    Types follow that many `pointers` in a row. Callers share the answer, and must not change it.
    """
    debug = module.debug
    if not debug.own_units:
        return []
    variables: list[Variable] = []
    alike: dict[tuple[object, ...], list[Variable]] = defaultdict(list)
    with debug.parsing():
        types, placer = TypeReader(pointers), Placer(module, isa, in_frames)
        for unit in debug.own_units:
            for declaration in declared(debug, unit.die):
                die, name, scope = declaration
                datatype = types.type_of(die)
                placements = placer.placements(die, datatype.size, list(scope.ranges), scope.frame)
                path = debug.source(die) or debug.source(die.get_parent())  # `this` names no file of its own
                source = SourceLine(path, value(die, "DW_AT_decl_line", 0))
                copy = Variable(
                    len(variables), name, name, datatype, _storage(declaration, placements), scope.function, source,
                    unit.path, module.run_time_ranges(scope.ranges), placements,
                )  # fmt: skip
                copies = alike[name, source, value(die, "DW_AT_decl_column"), datatype.name]
                if not any(_absorb(known, copy) for known in copies):
                    copies.append(copy)
                    variables.append(copy)
    _name_apart(variables)
    return variables


def static_ranges(module: Module, isa: Isa) -> list[Range]:
    """Where own code's globals and statics lie, at run-time addresses."""
    return [
        (p.displacement, p.displacement + p.size)
        for variable in own_variables(module, isa, in_frames=False)
        for p in variable.placements
        if ((p.start, p.end), p.place, p.word, p.indirect) == (ALWAYS, MEMORY, ZERO_WORD, False)
    ]


def _storage(declaration: Declared, placements: list[Placement]) -> Storage:
    lasting = [placement for placement in placements if (placement.start, placement.end) == ALWAYS]
    if lasting or not declaration.scope.function:
        return Storage.THREAD if any(placement.word != ZERO_WORD for placement in lasting) else Storage.STATIC
    return Storage.PARAMETER if declaration.die.tag == PARAMETER else Storage.LOCAL


def _absorb(known: Variable, copy: Variable) -> bool:
    """Join two copies of one declaration, unless they are two objects: a header's static, in two units."""
    is_lasting = copy.storage in (Storage.STATIC, Storage.THREAD)
    if is_lasting and known.placements and copy.placements and known.placements != copy.placements:
        return False
    known.storage = copy.storage if is_lasting else known.storage
    known.scope = merged(known.scope + copy.scope)
    known.placements = sorted({*known.placements, *copy.placements})
    return True


def _name_apart(variables: list[Variable]) -> None:
    namesakes = defaultdict(list)
    for variable in variables:
        namesakes[variable.plain_name].append(variable)
    for name, group in namesakes.items():
        if len(group) > 1:
            files = Counter(posixpath.basename(variable.unit) for variable in group)
            lines = Counter(variable.source.line for variable in group)
            for number, variable in enumerate(group, 1):
                file, line = posixpath.basename(variable.unit), variable.source.line
                variable.name = (
                    f"{file}:{name}"
                    if files[file] == 1
                    else f"{name}@{line}"
                    if lines[line] == 1
                    else f"{name}#{number}"
                )
