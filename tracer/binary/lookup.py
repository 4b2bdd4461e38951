"""Finding code by what a user calls it.

A name is looked for in own code, then in the rest of the executable, then in each library in turn. `file.c:name` and
`libc.so.6:name` say where to look. A name without its C++ scopes counts only if nothing has it as its whole name.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from tracer.binary.dwarf import Range
from tracer.binary.module import Module
from tracer.binary.names import Name, is_path_ending, suggestion
from tracer.binary.selection import Selection, code_of_file, source_files, units_using
from tracer.binary.symbols import Symbol
from tracer.errors import BadInput

_ADDRESS = re.compile(r"0[xX][0-9a-fA-F]+")
_LINE = re.compile(r"(.*[^:]):([0-9]{1,9})")
_OFFSET = re.compile(r"(.+?)\+(0[xX][0-9a-fA-F]+|[0-9]{1,20})")
_QUALIFIED = re.compile(r"([^:<(]+):([^:].*)")
_FRAGMENTS = (".cold", ".part")  # entering one is not entering the function
_CHOICES_NAMED = 6


class _Found(NamedTuple):
    """A symbol, or else a copy of a function that only DWARF knows."""

    module: Module
    ranges: list[Range]  # run-time
    name: Name
    symbol: Symbol | None

    @property
    def start(self) -> int:
        return self.ranges[0][0]

    @property
    def file(self) -> str:
        unit = self.module.debug.unit_at(self.module.link_time(self.start))
        return unit.path if unit else self.symbol.file if self.symbol else ""


class Lookup:
    def __init__(self, modules: list[Module], own: Selection) -> None:
        """The executable comes first."""
        self._modules, self._own = modules, own

    def address(self, place: str) -> int:
        if _ADDRESS.fullmatch(place):
            return int(place, 16)
        if match := _LINE.fullmatch(place):
            return self._line(match[1], int(match[2]))
        if not (match := _OFFSET.fullmatch(place)):
            return self._entry(place)
        name, offset = match[1], int(match[2], 16 if _ADDRESS.fullmatch(match[2]) else 10)
        libraries = [module for module in self._modules if module.name == name]
        if libraries and not self._find(name, inlined=False):
            return libraries[0].start + offset
        return self._entry(name) + offset

    def sole_address(self, place: str) -> int:
        """As `address`, but a function or line must have no other copy, which could run unseen in its stead."""
        address = self.address(place)
        if _ADDRESS.fullmatch(place) or _OFFSET.fullmatch(place):
            return address
        if _LINE.fullmatch(place):
            module = next(module for module in self._modules if module.start <= address < module.end)
            others = [module.run_time(start) for start in module.debug.other_copies(module.link_time(address))]
        else:
            found = self._find(place, inlined=True)
            bodies = Selection.of([span for one in found if one.symbol for span in one.ranges], place)
            inlined = [one for one in found if not one.symbol and not bodies.holds(one.start)]
            clones = [one for one in found if one.symbol and not any(part in one.name.part for part in _FRAGMENTS)]
            others = [one.start for one in inlined + clones if one.start != address]
        if others:
            raise BadInput(
                f"{place} is at {address:#x}, and the compiler copied it to {min(others):#x} too: "
                "give the address that you mean, or mark its function __attribute__((noipa))"
            )
        return address

    def code(self, target: str) -> list[Range]:
        found = [one for one in self._find(target, inlined=True) if one.symbol is None or one.symbol.is_code]
        _refuse_indirect(target, found)
        if ranges := [span for one in found for span in one.ranges if span[0] < span[1]]:
            return ranges
        for module in self._modules:
            if module.is_called(target):
                return module.run_time_ranges(module.code)
        for module in self._modules:
            if ranges := code_of_file(module, target):
                return ranges
        files = map(posixpath.basename, source_files(self._modules))
        known = {*self._names(code_only=True), *files, *(module.name for module in self._modules)} - {target}
        hint = suggestion(target, known) or self._advice()
        raise BadInput(f"no function, source file or library with code is called {target!r}{hint}")

    def _find(self, text: str, *, inlined: bool) -> list[_Found]:
        where, name = match.groups() if (match := _QUALIFIED.fullmatch(text)) else ("", text)
        for abbreviated in (False, True):
            for module in self._modules:
                found = list(_symbols(module, name, abbreviated))
                if inlined:
                    found += _copies(module, name, abbreviated)
                if where and not module.is_called(where):
                    found = [one for one in found if is_path_ending(where, one.file)]
                if found:
                    return [one for one in found if self._own.holds(one.start)] or found
        return []

    def _entry(self, name: str) -> int:
        found = self._find(name, inlined=False)
        exact = [one for one in found if not one.name.part or name.endswith(one.name.part)]
        found = exact or [one for one in found if not any(part in one.name.part for part in _FRAGMENTS)]
        _refuse_indirect(name, found)
        distinct = list({one.start: one for one in found}.values())
        if len(distinct) == 1 and self._own.holds(distinct[0].start):
            return distinct[0].start
        if len(distinct) > 1:
            raise BadInput(f"{name!r} is ambiguous: write one of {_choices(distinct)}")
        # A library's function must not stand in for one of the user's that was inlined.
        if copies := [one for one in self._find(name, inlined=True) if one.symbol is None]:
            raise BadInput(
                f"{name!r} has no entry, because it was inlined (first at {min(one.start for one in copies):#x}): "
                "give a line as file.c:LINE, or an address"
            )
        if distinct:
            return distinct[0].start
        raise BadInput(f"no symbol is called {name!r}{suggestion(name, self._names()) or self._advice()}")

    def _line(self, file: str, line: int) -> int:
        for module in self._modules:
            rows = [row for unit in units_using(module, file) for row in unit.lines.rows if row.is_statement]
            rows = [row for row in rows if is_path_ending(file, row.source.path)]
            starts = {row.start: row.source.path for row in rows if row.source.line == line}
            if len(paths := sorted(set(starts.values()))) > 1:
                raise BadInput(f"{file}:{line} is ambiguous: write one of {', '.join(f'{p}:{line}' for p in paths)}")
            if starts:
                return module.run_time(min(starts))
            if rows:
                near = sorted({row.source.line for row in rows}, key=lambda other: (abs(other - line), other))[:2]
                raise BadInput(f"{file}:{line} has no code: try line {' or '.join(map(str, sorted(near)))}")
        known = set(map(posixpath.basename, source_files(self._modules))) - {file}
        raise BadInput(f"no source file with code is called {file!r}{suggestion(file, known) or self._advice()}")

    def _names(self, code_only: bool = False) -> Iterator[str]:
        for module in self._modules:
            yield from (symbol.name.short for symbol in module.symbols.all if symbol.is_code or not code_only)
            yield from (function.name.short for unit in module.debug.own_units for function in unit.functions)

    def _advice(self) -> str:
        executable = self._modules[0]
        return (
            "" if executable.debug.own_units else f": {executable.name} has no debug information, so build it with -g"
        )


def _symbols(module: Module, name: str, abbreviated: bool) -> Iterator[_Found]:
    symbols = (module.symbols.by_abbreviation if abbreviated else module.symbols.by_spelling).get(name, [])
    for symbol in [symbol for symbol in symbols if not symbol.superseded] or symbols:
        yield _Found(module, module.run_time_ranges([(symbol.start, symbol.start + symbol.size)]), symbol.name, symbol)


def _copies(module: Module, name: str, abbreviated: bool) -> Iterator[_Found]:
    wanted = {name, *(symbol.name.signature for symbol in _linked_as(module, name))}
    for unit in module.debug.own_units:
        for function in unit.functions:
            if (
                function.inlined
                and wanted & (function.name.abbreviations if abbreviated else function.name.spellings)()
            ):
                yield _Found(module, module.run_time_ranges(function.ranges), function.name, None)


def _linked_as(module: Module, name: str) -> list[Symbol]:
    return [s for s in module.symbols.by_spelling.get(name, []) if s.linker_name == name and not s.name.part]


def _refuse_indirect(name: str, found: list[_Found]) -> None:
    if any(one.symbol and one.symbol.indirect for one in found):
        raise BadInput(
            f"{name!r} only chooses among versions of itself as the program loads (an IFUNC): "
            f"name the version, an address, or the stub {name}@plt"
        )


def _choices(found: list[_Found]) -> str:
    """For each, the plainest text that names it alone."""
    signatures = [one.name.signature + one.name.part for one in found]
    in_files = [f"{posixpath.basename(one.file)}:{name}" for one, name in zip(found, signatures, strict=True)]
    choices = []
    for one, signature, in_file in zip(found, signatures, in_files, strict=True):
        if signatures.count(signature) == 1:
            choices.append(signature)
        else:
            choices.append(in_file if one.file and in_files.count(in_file) == 1 else f"{one.start:#x}")
    return ", ".join(choices[:_CHOICES_NAMED]) + (", ..." if len(choices) > _CHOICES_NAMED else "")
