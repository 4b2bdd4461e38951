"""A program and its libraries as they lie in one run: from addresses to names and lines, and back.

Every address here is a run-time address, unsigned. Nothing is parsed until it is asked for, and answers are kept.
Only the files themselves are read, never separate debug files, so a trace means the same on every machine.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from elftools.common.exceptions import ELFError

from tracer.binary.lines import SourceLine
from tracer.binary.lookup import Lookup
from tracer.binary.module import Module
from tracer.binary.selection import Selection, own_code, without
from tracer.binary.symbols import Symbol
from tracer.errors import BadInput
from tracer.process import Mapping

if TYPE_CHECKING:
    from tracer.trace.file import Trace

__all__ = ["Module", "Named", "Program", "Selection", "SourceLine"]

_MODULES_KEPT = 8


class Named(NamedTuple):
    """A function or a global, as the symbol table has it."""

    name: str
    start: int
    size: int


class Program:
    def __init__(self, executable: str, code_mappings: Sequence[Mapping], contents: Callable[[str], bytes]) -> None:
        self._path, self._mappings, self._contents = executable, code_mappings, functools.cache(contents)
        self._functions: dict[int, Named | None] = {}

    @classmethod
    def of(cls, trace: "Trace") -> "Program":
        def contents(path: str) -> bytes:
            return (path in trace.paths and trace.file(path).data) or b""

        return cls(trace.summary.launch.executable, trace.summary.code_mappings, contents)

    @functools.cached_property
    def modules(self) -> list[Module]:
        """The executable, and then its libraries."""
        modules: list[Module] = []
        for mapping in sorted(self._mappings, key=lambda mapping: mapping.name != self._path):
            if not any(known.path == mapping.name and known.start <= mapping.start < known.end for known in modules):
                with contextlib.suppress(ELFError):  # a program may map any file as executable
                    modules.append(_module(mapping, self._contents(mapping.name), threading.get_ident()))
        if not modules or modules[0].path != self._path:
            raise BadInput(f"{self._path} has no code")
        return modules

    @property
    def executable(self) -> Module:
        return self.modules[0]

    def module_at(self, address: int) -> Module | None:
        return next((module for module in self.modules if module.start <= address < module.end), None)

    def pointer_to(self, address: int) -> int:
        """A pointer to Thumb code has its low bit set."""
        module = self.module_at(address)
        return address | module.mode_at(address) if module else address

    def file_position(self, address: int) -> tuple[str, int] | None:
        """The path and offset of the byte that is loaded at the address."""
        module = self.module_at(address)
        offset = module.file_offset(int(address)) if module else None
        return None if module is None or offset is None else (module.path, offset)

    def symbol_at(self, address: int) -> Named | None:
        """The function that holds the address. Inlined code counts as the function that it was inlined into."""
        if address not in self._functions:
            module = self.module_at(address)
            symbol = module.symbols.function_at(module.link_time(int(address))) if module else None
            self._functions[address] = _named(module, symbol)
        return self._functions[address]

    def function_at(self, address: int) -> str | None:
        function = self.symbol_at(address)
        return function.name if function else None

    def source_function_at(self, address: int) -> str | None:
        """As `function_at`, but the user's own inlined code counts as the function that it was written in."""
        module = self.module_at(address)
        function = module.debug.function_at(module.link_time(int(address))) if module else None
        return function.name.short if function and function.inlined else self.function_at(address)

    def global_at(self, address: int) -> Named | None:
        """The data symbol that holds the address, in any module."""
        module = self.module_at(address)
        return _named(module, module.symbols.data_at(module.link_time(int(address))) if module else None)

    def describe(self, address: int) -> str:
        """The address as "main+0x1c" or "table+0x8", else "libc.so.6+0x1234", else in hex."""
        address = int(address)
        if named := self.symbol_at(address) or self.global_at(address):
            return named.name if address == named.start else f"{named.name}+{address - named.start:#x}"
        module = self.module_at(address)
        return f"{module.name}+{address - module.start:#x}" if module else f"{address:#x}"

    def line_at(self, address: int) -> SourceLine | None:
        if (module := self.module_at(address)) is None:
            return None
        link_time = module.link_time(int(address))
        unit = module.debug.unit_at(link_time)
        return unit.lines.at(link_time) if unit else None

    def lines_in(self, selection: Selection) -> list[SourceLine]:
        """The source lines that have code in a selection."""
        lines = {
            row.source
            for module in self.modules
            for unit in module.debug.units
            if any(selection.overlaps(*span) for span in module.run_time_ranges(unit.ranges))
            for row in unit.lines.rows
            if row.start < row.end and selection.holds(module.run_time(row.start))
        }
        return sorted(lines)

    def place(self, address: int) -> str:
        """The address for a reader: "main+0x1c (sum.c:12)"."""
        line = self.line_at(address)
        return self.describe(address) + (f" ({line})" if line else "")

    def resolve(self, place: str) -> int:
        """The address of `0xADDRESS`, `symbol`, `symbol+OFFSET`, `file.c:LINE`, or what `describe` gives.

        `file.c:symbol` and `libc.so.6:symbol` pick among symbols of one name.
        """
        return self._lookup.address(place)

    def resolve_sole(self, place: str) -> int:
        """As `resolve`, but it refuses a function or line that the compiler has inlined or cloned elsewhere too."""
        return self._lookup.sole_address(place)

    def own_code(self) -> Selection:
        """The executable's compilation units less the toolchain's runtime, or all of its code if it has none."""
        return self._own_code

    def select(self, targets: Sequence[str]) -> Selection:
        """The code of functions (their split-off parts and inlined copies too), source files and libraries."""
        return Selection.of([span for target in targets for span in self._lookup.code(target)], ", ".join(targets))

    @functools.cached_property
    def stub_code(self) -> Selection:
        """The executable's."""
        return Selection.of(self.executable.run_time_ranges(self.executable.stub_code), "stubs")

    @functools.cached_property
    def own_code_less_stubs(self) -> Selection:
        """Without debug information, own code has them too."""
        return Selection.of(without(self._own_code.ranges, self.stub_code.ranges), self._own_code.description)

    @functools.cached_property
    def _own_code(self) -> Selection:
        return own_code(self.executable)

    @functools.cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.modules, self._own_code)


@functools.lru_cache(_MODULES_KEPT)
def _module(mapping: Mapping, data: bytes, _thread: int) -> Module:
    """Traces of one program share what has been parsed of it. Threads do not, as parsing moves its streams."""
    return Module(mapping, data)


def _named(module: Module | None, symbol: Symbol | None) -> Named | None:
    if module is None or symbol is None:
        return None
    return Named(module.symbols.readable(symbol), module.run_time(symbol.start), symbol.size)
