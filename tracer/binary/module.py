"""An executable or library as it lies in a process. The three kinds of address are converted here, and only here.

- A *link-time* address is what the file's symbols and DWARF say.
- A *run-time* address is where that lies in the process. Plain "address" means this, outside this package.
- A *file offset* is where its byte lies in the file.
"""

import posixpath
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.constants import P_FLAGS, SH_FLAGS

from tracer.binary.dwarf import DebugInfo, Range
from tracer.binary.reader import ADDRESS_END, Elf, parsing
from tracer.binary.symbols import SymbolTable
from tracer.isa import listing_of
from tracer.process import PAGE, Mapping

_STUB_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")


class _Segment(NamedTuple):
    start: int  # link-time
    offset: int
    file_size: int
    memory_size: int
    executable: bool


class Module:
    def __init__(self, mapping: Mapping, data: bytes) -> None:
        """The module that one executable mapping is part of. Raises ELFError if it maps no code of an ELF file."""
        self.path, self.name = mapping.name, posixpath.basename(mapping.name)
        self.elf, self._data = Elf(data), data
        self._segments = [
            _Segment(s["p_vaddr"], s["p_offset"], s["p_filesz"], s["p_memsz"], bool(s["p_flags"] & P_FLAGS.PF_X))
            for s in self.elf.program_headers
            if s["p_type"] == "PT_LOAD"
        ]
        mapped = [s for s in self._segments if s.executable and -PAGE < mapping.offset - s.offset < s.file_size]
        if not mapped:
            raise ELFError("not a mapping of code")
        first = next((s for s in mapped if s.start - s.offset == mapping.start - mapping.offset), mapped[0])
        self._bias = (mapping.start - mapping.offset) - (first.start - first.offset)
        self.start = self.run_time(min(s.start for s in self._segments) & -PAGE)
        self.end = self.run_time(max(s.start + s.memory_size for s in self._segments) + PAGE - 1 & -PAGE)
        if not 0 <= self.start <= self.end <= ADDRESS_END or abs(self._bias) > ADDRESS_END:
            raise ELFError("a segment lies outside memory")
        self.debug = DebugInfo(self.path, self.elf, self._is_code)

    def is_in_segment(self, address: int) -> bool:
        return any(0 <= self.link_time(int(address)) - s.start < s.memory_size for s in self._segments)

    def __repr__(self) -> str:
        return f"<Module {self.path} at {self.start:#x}>"

    def run_time(self, link_time: int) -> int:
        return link_time + self._bias

    def link_time(self, run_time: int) -> int:
        return run_time - self._bias

    def run_time_ranges(self, link_time: Iterable[Range]) -> list[Range]:
        return [(self.run_time(start), self.run_time(end)) for start, end in link_time]

    def file_offset(self, run_time: int) -> int | None:
        """None where the file has no byte for the address, as in `.bss`."""
        address = self.link_time(run_time)
        return next(
            (s.offset + address - s.start for s in self._segments if 0 <= address - s.start < s.file_size), None
        )

    def read(self, run_time: int, size: int) -> bytes:
        """As the file has them, before relocation."""
        offset = self.file_offset(run_time)
        return b"" if offset is None else self._data[offset : offset + size]

    @cached_property
    def thread_block(self) -> int:
        """Where an executable's thread-locals start, from the thread pointer."""
        header = listing_of(self.elf["e_machine"]).thread_header
        for block in (s for s in self.elf.program_headers if s["p_type"] == "PT_TLS"):
            start, size, alignment = block["p_vaddr"], block["p_memsz"], block["p_align"] or 1
            if max(size, alignment) > ADDRESS_END:
                break
            return -size - -(start + size) % alignment if header is None else header + (start - header) % alignment
        return 0

    @cached_property
    def pinned(self) -> dict[str, int]:
        """The registers that its code takes for constants, such as RISC-V's global pointer."""
        values = {name: self.symbols.value_of(symbol) for name, symbol in listing_of(self.elf["e_machine"]).pinned}
        return {name: self.run_time(value) for name, value in values.items() if value is not None}

    def mode_at(self, run_time: int) -> int:
        """That of the code there, outside any IT block. See `tracer.isa.modes`."""
        return self.symbols.stretch_at(self.link_time(run_time)).mode

    @property
    def sections(self) -> list[Any]:
        return self.elf.sections

    @cached_property
    def symbols(self) -> SymbolTable:
        with parsing(self.path, "symbols"):
            return SymbolTable(self.path, self.elf, self.sections)

    @cached_property
    def code(self) -> list[Range]:
        """All of its code, at link-time addresses."""
        sections = [s for s in self.sections if s["sh_flags"] & SH_FLAGS.SHF_EXECINSTR]
        segments = [(s.start, s.start + s.file_size) for s in self._segments if s.executable]
        return [(s["sh_addr"], s["sh_addr"] + s["sh_size"]) for s in sections] or segments

    @cached_property
    def stub_code(self) -> list[Range]:
        """The procedure linkage tables, at link-time addresses."""
        return [(s["sh_addr"], s["sh_addr"] + s["sh_size"]) for s in self.sections if s.name in _STUB_SECTIONS]

    def _is_code(self, link_time: int) -> bool:
        return any(start <= link_time < end for start, end in self.code)

    def is_called(self, name: str) -> bool:
        """Whether a user may mean it by this name: its path, or "libc.so.6", "libc.so" or "libc"."""
        return name in (self.path, self.name) or (".so" in self.name and self.name.startswith(name + "."))
