"""One file's compilation units and the functions in them, at link-time addresses. A unit is parsed when it is used."""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property, wraps
from operator import index
from typing import Any, NamedTuple, ParamSpec, TypeVar

from tracer.binary.lines import LineTable, file_table
from tracer.binary.names import Name, demangle
from tracer.binary.reader import ADDRESS_END, DAMAGE, Elf, parsing, unreadable

Die = Any  # pyelftools' debugging information entry
Range = tuple[int, int]  # a start and an end
P = ParamSpec("P")
T = TypeVar("T")

INLINED = "DW_TAG_inlined_subroutine"
FUNCTION_TAGS = ("DW_TAG_subprogram", INLINED)
_SCOPE_TAGS = ("DW_TAG_namespace", "DW_TAG_class_type", "DW_TAG_structure_type", "DW_TAG_union_type")
_CALL_SITES = ("DW_TAG_call_site", "DW_TAG_GNU_call_site")
_LINKS, _MOST_LINKS = ("DW_AT_abstract_origin", "DW_AT_specification"), 32
_RUST_LIBRARY = re.compile(r"^/rustc/[0-9a-f]{40}/|^/rust/deps/|/lib/rustlib/src/rust/")
_SYSTEM_HEADER = re.compile(r"^/usr/(.*/)?include/")
_C_LIBRARY = re.compile(r"/(musl|glibc)-\d[\d.]*/|(^|/)crt/(\w+/)?(S|r)?crt[1in]\.[cs]$|(^|/)sysdeps/")
_BARE_METAL_RUNTIME = re.compile(r"/(newlib|libgloss|libgcc)/")


def reads_entry(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that is given an entry. Entries are parsed as they are reached, so any may prove damaged."""

    @wraps(function)
    def guarded(*arguments: P.args, **named: P.kwargs) -> T:
        try:
            return function(*arguments, **named)
        except DAMAGE as error:
            die: Die = next(one for one in arguments if hasattr(one, "dwarfinfo"))
            raise unreadable(die.dwarfinfo.path, error) from error

    return guarded


def declarations(die: Die) -> Iterator[Die]:
    """The entry, and those that it completes or is a copy of."""
    waiting = [die]
    for _ in range(_MOST_LINKS):
        yield (die := waiting.pop())
        waiting += (die.get_DIE_from_attribute(link) for link in reversed(_LINKS) if link in die.attributes)
        if not waiting:
            return
    raise ValueError("declarations refer to each other")


@reads_entry
def holder(die: Die, attribute: str) -> Die | None:
    """The entry that gives this one the attribute."""
    return next((entry for entry in declarations(die) if attribute in entry.attributes), None)


def value(die: Die, attribute: str, default: Any = None) -> Any:
    entry = holder(die, attribute)
    return default if entry is None else entry.attributes[attribute].value


def text(die: Die, attribute: str = "DW_AT_name") -> str:
    found = value(die, attribute)
    return found.decode(errors="surrogateescape") if isinstance(found, bytes) else ""


@reads_entry
def qualified_name(die: Die) -> str:
    """Its name, after those of the namespaces and classes that it was declared in."""
    *_, declaration = declarations(die)
    names, scope = [text(die)], declaration.get_parent()
    while scope is not None and scope.tag in _SCOPE_TAGS:
        names.append(text(scope))
        scope = scope.get_parent()
    return "::".join(filter(None, reversed(names)))


def function_name(die: Die) -> Name:
    mangled = text(die, "DW_AT_linkage_name")
    return demangle(mangled if mangled.startswith(("_Z", "_R")) else qualified_name(die))


def absolute_entries(entries: list[Any], die: Die) -> Iterator[tuple[int, int, Any]]:
    """The start and end of each entry of a range list or a location list, and the entry."""
    base = value(die.cu.get_top_DIE(), "DW_AT_low_pc", 0)
    for entry in entries:
        if hasattr(entry, "base_address"):
            base = entry.base_address
        elif hasattr(entry, "begin_offset"):
            offset = 0 if entry.is_absolute else base
            yield offset + entry.begin_offset, offset + entry.end_offset, entry


class Function(NamedTuple):
    """A function's own code, or one inlined copy of it."""

    name: Name
    path: str  # where it is declared
    ranges: list[Range]
    inlined: bool
    die: Die


class Unit:
    """A compilation unit."""

    def __init__(self, debug: "DebugInfo", unit: Any) -> None:
        self._debug, self._unit = debug, unit
        self.die: Die = unit.get_top_DIE()
        self.is_rust = "rustc" in text(self.die, "DW_AT_producer")
        name = text(self.die).partition("/@/")[0]  # rustc appends the name of a code generation unit
        self.path = posixpath.normpath(posixpath.join(text(self.die, "DW_AT_comp_dir"), name))
        self.ranges = debug.ranges(self.die)

    @property
    def is_runtime(self) -> bool:
        """Whether it came with the toolchain. Debian's musl has relative paths, but musl's own compiler options."""
        options = text(self.die, "DW_AT_producer").split()
        is_musl = self.path.startswith(("src/", "ldso/")) and {"-ffreestanding", "-frounding-math"} <= set(options)
        is_bare = text(self.die).startswith("../../") and bool(_BARE_METAL_RUNTIME.search(text(self.die)))
        is_bare |= "-fbuilding-libgcc" in options
        return is_musl or is_runtime_source(self.path) or bool(_C_LIBRARY.search(self.path)) or is_bare

    @cached_property
    def _line_program(self) -> Any:
        return self._unit.dwarfinfo.line_program_for_CU(self._unit)

    @cached_property
    def files(self) -> dict[int, str]:
        with self._debug.parsing():
            return file_table(self._line_program, text(self.die, "DW_AT_comp_dir"))

    @cached_property
    def lines(self) -> LineTable:
        with self._debug.parsing():
            return LineTable(self._line_program, self.files, self._debug.is_code)

    @cached_property
    def functions(self) -> list[Function]:
        with self._debug.parsing():
            dies = (die for die in self._unit.iter_DIEs() if die.tag in FUNCTION_TAGS)
            placed = ((die, self._debug.ranges(die)) for die in dies)
            return [
                Function(function_name(die), self._debug.source(die), ranges, die.tag == INLINED, die)
                for die, ranges in placed
                if ranges
            ]

    @cached_property
    def own_functions(self) -> list[Function]:
        """Those written by the user. An inlined copy comes after the function that holds it."""
        return [function for function in self.functions if not is_library_source(function.path)]


def is_optimised(unit: Unit, function: Function) -> bool:
    """By the options that gcc records, or by what compilers describe only when they optimise."""
    if re.findall(r" -O(\w*)", text(unit.die, "DW_AT_producer"))[-1:] not in ([], ["0"]):
        return True
    return _has_marks_of_optimising(function.die)


@reads_entry
def _has_marks_of_optimising(function: Die) -> bool:
    waiting = [function]
    while waiting:
        die = waiting.pop()
        location = die.attributes.get("DW_AT_location")
        if die.tag in _CALL_SITES or (location and isinstance(location.value, int)):
            return True
        waiting += die.iter_children()
    return False


def is_runtime_source(path: str) -> bool:
    """Whether the file is Rust's standard library, whose generic functions are compiled into the user's units."""
    return bool(_RUST_LIBRARY.search(path))


def is_library_source(path: str) -> bool:
    """Whether the file is that, or a system header, whose templates and inline functions are too."""
    return is_runtime_source(path) or bool(_SYSTEM_HEADER.search(path))


class DebugInfo:
    def __init__(self, path: str, elf: Elf, is_code: Callable[[int], bool]) -> None:
        self._path, self._elf = path, elf
        self.is_code = is_code  # the linker leaves what it discards at address 0 or so

    def parsing(self) -> AbstractContextManager[None]:
        return parsing(self._path)

    @cached_property
    def dwarf(self) -> Any:
        with self.parsing():
            return self._elf.dwarf(self._path)

    @cached_property
    def _units(self) -> dict[int, Unit]:
        with self.parsing():
            units = self.dwarf.iter_CUs() if self._elf.has_dwarf_info(strict=True) else ()
            return {unit.cu_offset: Unit(self, unit) for unit in units}

    @property
    def units(self) -> list[Unit]:
        return list(self._units.values())

    @cached_property
    def own_units(self) -> list[Unit]:
        return [unit for unit in self.units if not unit.is_runtime]

    @cached_property
    def _spans(self) -> list[tuple[Range, Unit]]:
        return sorted(((span, unit) for unit in self.units for span in unit.ranges), key=lambda pair: pair[0])

    def function_at(self, address: int) -> Function | None:
        """The innermost of the user's functions."""
        unit = self.unit_at(address)
        functions = reversed(unit.own_functions) if unit and not unit.is_runtime else ()
        return next((one for one in functions if any(start <= address < end for start, end in one.ranges)), None)

    def other_copies(self, address: int) -> list[int]:
        """Where the compiler has made further copies of the function at an address."""
        if (function := self.function_at(address)) is None:
            return []
        same = function.name.signature, function.path
        everywhere = (one for unit in self.own_units for one in unit.own_functions if one is not function)
        return [one.ranges[0][0] for one in everywhere if (one.name.signature, one.path) == same]

    def unit_at(self, address: int) -> Unit | None:
        following = bisect_right(self._spans, address, key=lambda pair: pair[0][0])
        return next((unit for (_, end), unit in self._spans[following - 1 : following] if address < end), None)

    def source(self, die: Die) -> str:
        """The file that declares the entry."""
        entry = holder(die, "DW_AT_decl_file")
        unit = entry and self._units.get(entry.cu.cu_offset)
        return unit.files.get(value(entry, "DW_AT_decl_file"), "") if unit else ""

    def ranges(self, die: Die) -> list[Range]:
        """The code of a unit, function or block."""
        return [(start, end) for start, end in _spans(die) if start < end < ADDRESS_END and self.is_code(start)]


@reads_entry
def _spans(die: Die) -> list[Range]:
    attributes, spans = die.attributes, []
    if "DW_AT_ranges" in attributes:
        entries = die.dwarfinfo.range_lists().get_range_list_at_offset(attributes["DW_AT_ranges"].value, die.cu)
        spans = [(start, end) for start, end, _ in absolute_entries(entries, die)]
    elif "DW_AT_low_pc" in attributes and "DW_AT_high_pc" in attributes:
        low, high = attributes["DW_AT_low_pc"].value, attributes["DW_AT_high_pc"]
        spans = [(low, high.value if high.form.startswith("DW_FORM_addr") else low + high.value)]
    return [(index(start), index(end)) for start, end in spans]
