"""What locations are called: variables, heap blocks and events, and else a register or a place in a mapping."""

import functools
import posixpath
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from propagate.engine.errors import OTHER_MEMORY
from propagate.engine.state import DISTANCE_BITS, FLOATING, SIGNED, SITE_SIZE, SPAN, UNSIGNED, VIRTUAL
from propagate.probes import SYSTEM_CALL, Probes
from tracer.binary import datatypes
from tracer.binary.datatypes import DataType
from tracer.binary.dwarf import Range
from tracer.binary.parts import Part
from tracer.binary.variables import Variable
from tracer.process import Mapping
from tracer.trace.tables import Array
from tracer.words import WORD

_LARGEST_SCALAR = 1 << DISTANCE_BITS
_DISTANCE_MASK = _LARGEST_SCALAR - 1
_EVENTS = 2 * VIRTUAL
_NO_LAYOUT = np.zeros(0, np.uint8)


class Kind(StrEnum):
    VARIABLE = "variable"
    HEAP = "heap"
    EVENT = "event"
    REGISTER = "register"
    MEMORY = "memory"
    SCHEDULE = "schedule"  # the order in which the threads ran


class Place(NamedTuple):
    name: str
    kind: Kind
    part: Part | None = None  # the scalar that starts there, if its type is known
    variable: Variable | None = None  # which that is a part of


class _Keyed(NamedTuple):
    """A variable, a data symbol, or all the blocks of one allocation site."""

    start: int  # its key
    size: int
    name: str
    kind: Kind
    layout: Array  # of one period; see SPAN
    probed: list[Range]  # offsets
    variable: Variable | None = None


def _pieces(size: int, number: int = SIGNED) -> Array:
    """The layout of something with no parts of its own: one location if it is small, else one for each word."""
    distances = np.arange(size) % (WORD if size > _LARGEST_SCALAR else _LARGEST_SCALAR)
    return (distances | number << DISTANCE_BITS).astype(np.uint8)


@functools.lru_cache(1 << 10)
def _period(datatype: DataType) -> Array:
    if datatype.kind is datatypes.Kind.ARRAY and datatype.element:
        return _period(datatype.element)
    if datatype.kind is not datatypes.Kind.STRUCT:
        is_float = datatype.kind is datatypes.Kind.FLOAT
        return _pieces(datatype.size, FLOATING if is_float else SIGNED if datatype.signed else UNSIGNED)
    layout = np.zeros(datatype.size, np.uint8)  # each byte of padding or of bit-fields stands alone
    for member in datatype.members:
        if member.bits == 8 * member.type.size and member.bit_offset % 8 == 0:
            covered = layout[member.bit_offset // 8 :][: member.type.size]
            covered[:] = np.resize(_period(member.type), len(covered))
    return layout


def _scalar_at(layout: Array, offset: int) -> tuple[int, int]:
    """The offset and size of the part that holds a byte."""
    offset -= int(layout[offset % len(layout)]) & _DISTANCE_MASK
    size = 1
    while layout[(offset + size) % len(layout)] & _DISTANCE_MASK:
        size += 1
    return offset, size


def _keyed(probes: Probes) -> Iterator[_Keyed]:
    key = VIRTUAL
    for variable in filter(lambda variable: variable.type.size, probes.variables.all):
        start, size, layout = variable.address or key, variable.type.size, _period(variable.type)
        yield _Keyed(start, size, variable.name, Kind.VARIABLE, layout, probes.bytes_of(variable), variable)
        key += size
    for name, start, size in probes.symbols:
        yield _Keyed(start, size, name, Kind.VARIABLE, _pieces(size * (size <= WORD)), [(0, size)] * probes.has(name))
    for name in probes.sites:
        yield _Keyed(key, SITE_SIZE, name, Kind.HEAP, _NO_LAYOUT, [(0, SITE_SIZE)] * probes.has(name))
        key += SITE_SIZE


def _spans(found: _Keyed, layout: int) -> Iterator[tuple[int, ...]]:
    """Probed and other stretches take turns."""
    edges = [0, *(min(offset, found.size) for span in found.probed for offset in span), found.size]
    for number, (start, end) in enumerate(pairwise(edges)):
        if start < end:
            yield found.start + start, found.start + end, found.start, len(found.layout), layout, number % 2


class Names:
    """Gives keys to what has a name, and names to keys."""

    def __init__(self, probes: Probes) -> None:
        self._program = probes.program
        self._keyed: list[_Keyed] = []
        end = 0
        for found in sorted(_keyed(probes), key=lambda found: (found.start, -found.size)):
            if found.start >= end:
                self._keyed.append(found)
                end = found.start + found.size
        self._starts = [found.start for found in self._keyed]
        self._variables = {found.variable: found for found in self._keyed if found.variable}
        self.site_keys = {found.name: found.start for found in self._keyed if found.kind == Kind.HEAP}
        self._events: dict[str, int] = {}
        self._places: dict[int, Place] = {}
        self.call_key = functools.cache(lambda name: probes.has_call(name) and self.event_key(SYSTEM_CALL + name))

        offsets = accumulate((len(found.layout) for found in self._keyed), initial=0)
        rows = [row for found, offset in zip(self._keyed, offsets, strict=False) for row in _spans(found, offset)]
        self.spans = np.array([*rows, (_EVENTS, 2 * _EVENTS, _EVENTS, 0, 0, True)], SPAN)
        self.layouts = np.concatenate([*(found.layout for found in self._keyed), np.zeros(1, np.uint8)])
        self._span_starts = self.spans["start"].tolist()

    def key_of(self, variable: Variable) -> int:
        """0 for one whose size only the run knows."""
        return self._variables[variable].start if variable in self._variables else 0

    def probed_variables(self) -> list[_Keyed]:
        """In the order of their keys."""
        return [found for found in self._keyed if found.kind == Kind.VARIABLE and found.probed]

    def span_of(self, key: int) -> int:
        return bisect_right(self._span_starts, key) - 1

    def scalars(self, variable: Variable, offset: int, size: int) -> Iterator[tuple[int, int]]:
        """The offset and size of each location that starts in these bytes."""
        end = min(offset + size, variable.type.size)
        while offset < end:
            start, length = _scalar_at(self._variables[variable].layout, offset)
            if start == offset:
                yield start, min(length, end - start)
            offset = start + length

    def event_key(self, name: str) -> int:
        key = self._events.setdefault(name, _EVENTS + len(self._events))
        self._places[key] = Place(name, Kind.EVENT)
        return key

    def _keyed_at(self, key: int) -> _Keyed | None:
        number = bisect_right(self._starts, key) - 1
        return self._keyed[number] if number >= 0 and key - self._starts[number] < self._keyed[number].size else None

    def at(self, address: int, mappings: Sequence[Mapping]) -> Place:
        if address in self._places:
            return self._places[address]
        if found := self._keyed_at(address):
            place = self._places[address] = _place_in(found, address - found.start)
            return place
        return Place(self._unnamed(address, mappings), Kind.MEMORY)

    def _unnamed(self, address: int, mappings: Sequence[Mapping]) -> str:
        module = self._program.module_at(address)
        mapping = next((mapping for mapping in reversed(mappings) if mapping.start <= address < mapping.end), None)
        is_allocated = mapping and mapping.name in ("[heap]", "[stack]")  # on bare metal, it shares the data's pages
        if module and (module.is_in_segment(address) or not is_allocated):
            return self._program.describe(address)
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
        if address == _EVENTS:
            return Place("other events", Kind.EVENT)
        if is_variable and (found := self._keyed_at(address)):
            rest = "[..]" if len(found.layout) else "+0x0.."
            return Place(found.name + rest * (found.size > len(found.layout)), found.kind)
        return Place(f"{self._unnamed(address, mappings)}..", Kind.MEMORY)


def _place_in(found: _Keyed, offset: int) -> Place:
    if not len(found.layout):
        return Place(f"{found.name}+{offset:#x}", found.kind)
    if found.variable is None:
        return Place(found.name, found.kind)
    offset, size = _scalar_at(found.layout, offset)
    part = found.variable.whole.at(offset, size)
    if (part.offset, part.size) == (offset, size):
        return Place(part.name, found.kind, part, found.variable)
    return Place(f"{part.name}+{offset - part.offset:#x}", found.kind)
