"""What places are called: the program's variables, and else a register or a place in a mapping."""

import posixpath
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from propagate.engine.driver import Spans
from propagate.engine.errors import OTHER_MEMORY
from propagate.engine.state import SPAN
from tracer.binary import datatypes
from tracer.binary.datatypes import DataType
from tracer.binary.declarations import own_variables
from tracer.binary.parts import Part
from tracer.binary.program import Program
from tracer.isa.base import Isa
from tracer.process import Mapping
from tracer.trace.tables import Array
from tracer.words import WORD

_LARGEST_SCALAR = 16


class Kind(StrEnum):
    VARIABLE = "variable"
    REGISTER = "register"
    MEMORY = "memory"


class Place(NamedTuple):
    name: str
    kind: Kind
    part: Part | None = None  # the scalar that starts there, if its type is known


class _Global(NamedTuple):
    start: int
    size: int
    name: str
    whole: Part | None  # None without debug information
    layout: Array  # of one period; see SPAN


def _pieces(size: int) -> Array:
    """The layout of something with no parts of its own: one location if it is small, else one for each word."""
    return (np.arange(size) % (WORD if size > _LARGEST_SCALAR else _LARGEST_SCALAR)).astype(np.uint8)


def _period(datatype: DataType) -> Array:
    if datatype.kind is datatypes.Kind.ARRAY and datatype.element:
        return _period(datatype.element)
    if datatype.kind is not datatypes.Kind.STRUCT:
        return _pieces(datatype.size)
    layout = np.zeros(datatype.size, np.uint8)  # each byte of padding or of bit-fields stands alone
    for member in datatype.members:
        if member.bits == 8 * member.type.size and member.bit_offset % 8 == 0:
            covered = layout[member.bit_offset // 8 :][: member.type.size]
            covered[:] = np.resize(_period(member.type), len(covered))
    return layout


def _globals(program: Program, isa: Isa) -> Iterator[_Global]:
    module = program.executable
    for variable in own_variables(module, isa, in_frames=False):
        if variable.address is not None and variable.type.size:
            yield _Global(variable.address, variable.type.size, variable.name, variable.whole, _period(variable.type))
    for symbol in () if module.debug.own_units else module.symbols.all:
        if not symbol.is_code and symbol.size:
            start = module.run_time(symbol.start)
            yield _Global(
                start, symbol.size, program.describe(start), None, _pieces(symbol.size * (symbol.size <= WORD))
            )


class Names:
    """The variables are those of own code with a fixed address or, without debug information, the data symbols."""

    def __init__(self, program: Program, isa: Isa) -> None:
        self._program = program
        self._globals: list[_Global] = []
        end = 0
        for found in sorted(_globals(program, isa), key=lambda found: (found.start, -found.size)):
            if found.start >= end:
                self._globals.append(found)
                end = found.start + found.size
        self._starts = [found.start for found in self._globals]
        self._places: dict[int, Place] = {}

    @property
    def spans(self) -> Spans:
        layouts = [found.layout for found in self._globals]
        offsets = np.cumsum([0, *map(len, layouts)]).tolist()
        rows = [(g.start, g.start + g.size, len(g.layout), offsets[n], True) for n, g in enumerate(self._globals)]
        return Spans(np.array(rows, SPAN), np.concatenate([*layouts, np.zeros(1, np.uint8)]))

    def _global_at(self, address: int) -> _Global | None:
        number = bisect_right(self._starts, address) - 1
        return (
            self._globals[number]
            if number >= 0 and address - self._starts[number] < self._globals[number].size
            else None
        )

    def at(self, address: int, mappings: Sequence[Mapping]) -> Place:
        if address in self._places:
            return self._places[address]
        if found := self._global_at(address):
            place = self._places[address] = _place_in(found, address - found.start)
            return place
        return Place(self._unnamed(address, mappings), Kind.MEMORY)

    def _unnamed(self, address: int, mappings: Sequence[Mapping]) -> str:
        if self._program.module_at(address):
            return self._program.describe(address)
        mapping = next((mapping for mapping in reversed(mappings) if mapping.start <= address < mapping.end), None)
        if mapping is None:
            return f"{address:#x}"
        name = posixpath.basename(mapping.name) or f"[{mapping.start:#x}]"
        return f"{name}+{address - mapping.start + mapping.offset:#x}"

    def of_key(self, key: int, mappings: Sequence[Mapping]) -> Place:
        """The place that a LOCATION stands for."""
        if key >= 0:
            return self.at(key, mappings)
        if key == OTHER_MEMORY:
            return Place("other memory", Kind.MEMORY)
        address, is_variable = divmod(~key, 2)
        if is_variable and (found := self._global_at(address)):
            return Place(found.name + "[..]" * (found.size > len(found.layout)), Kind.VARIABLE)
        return Place(f"{self._unnamed(address, mappings)}..", Kind.MEMORY)


def _place_in(found: _Global, offset: int) -> Place:
    size, period = 1, len(found.layout)
    if period:
        offset -= int(found.layout[offset % period])
        while found.layout[(offset + size) % period]:
            size += 1
    if found.whole is None:
        return Place(found.name if period else f"{found.name}+{offset:#x}", Kind.VARIABLE)
    part = found.whole.at(offset, size)
    if (part.offset, part.size) == (offset, size):
        return Place(part.name, Kind.VARIABLE, part)
    return Place(f"{part.name}+{offset - part.offset:#x}", Kind.VARIABLE)
