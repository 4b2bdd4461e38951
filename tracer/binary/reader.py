"""pyelftools' reader, for a file that may be damaged or a stranger's. It never opens another file."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import zstandard
from elftools.common.exceptions import DWARFError, ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from tracer.errors import BadInput

# pyelftools meets bad data with all kinds of error.
DAMAGE = (
    ELFError, DWARFError, ConstructError, LookupError, AssertionError, ValueError, TypeError, AttributeError,
    ArithmeticError, RuntimeError, struct.error, zlib.error, zstandard.ZstdError,
)  # fmt: skip
ADDRESS_END = 1 << 56  # no process has a higher one, and sums of a few stay within 64 bits
_MOST_GROWTH = 32  # a compressed section unpacks to at most so many times the whole file
_MOST_SECTIONS, _MOST_ATTRIBUTES = 1 << 16, 128
_SYMBOL_TABLES, _RELOCATIONS = ("SHT_SYMTAB", "SHT_DYNSYM"), ("SHT_REL", "SHT_RELA")
_INTERPRETED = (*_SYMBOL_TABLES, *_RELOCATIONS, "SHT_STRTAB", "SHT_ARM_ATTRIBUTES")
_ZSTANDARD = (2, "ELFCOMPRESS_ZSTD")
_GNU_HEADER = struct.Struct(">4sQ")  # of a `.zdebug` section: "ZLIB", and its size
_POSITIONS = tuple(f"DW_AT_{use}_{part}" for use in ("decl", "call") for part in ("file", "line", "column"))
_NUMBER_FORMS = tuple(
    f"DW_FORM_{form}" for form in ("data1", "data2", "data4", "data8", "sdata", "udata", "implicit_const")
)


@contextmanager
def parsing(path: str, what: str = "debug information") -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise unreadable(path, error, what) from error


def unreadable(path: str, error: Exception, what: str = "debug information") -> BadInput:
    return BadInput(f"cannot read the {what} of {path} ({error!r:.80}): build it again, or strip it")


class _Bytes(Section):
    def data(self) -> bytes:
        elf: Any = self.elffile
        if self["sh_type"] == "SHT_NOBITS":
            return b""
        stored = elf.data[self["sh_offset"] : self["sh_offset"] + self["sh_size"]]
        if not self.compressed:
            return stored
        return elf.unpacked(stored[self.structs.Elf_Chdr.sizeof() :], self.data_size, self._compression_type)


class Elf(ELFFile):
    """Linux never reads sections, so a program runs with any. Where their headers are damaged, it has none."""

    def __init__(self, data: bytes) -> None:
        self.data, self.section_damage = data, ""
        try:
            super().__init__(io.BytesIO(data))
        except DAMAGE as error:
            raise ELFError("its header cannot be read") from error

    @cached_property
    def program_headers(self) -> list[Any]:
        try:
            return [*map(self._get_segment_header, range(self["e_phnum"]))]
        except DAMAGE as error:
            raise ELFError("its program headers cannot be read") from error

    @cached_property
    def sections(self) -> list[Any]:
        try:
            if (count := self.num_sections()) > _MOST_SECTIONS:
                raise ELFError(f"it has {count:,} sections")
            sections = [*map(self.get_section, range(count))]
            for section in sections:
                self._check(section, sections)
            return sections
        except DAMAGE as error:
            self.section_damage = f"{error!r:.80}"
            return []

    def iter_sections(self, type: str | None = None) -> Iterator[Any]:
        return (section for section in self.sections if type in (None, section["sh_type"]))

    def _make_section(self, header: Any) -> Section:
        if header["sh_type"] not in _INTERPRETED:
            return _Bytes(header, self._get_section_name(header), self)
        if header["sh_flags"] & SH_FLAGS.SHF_COMPRESSED:
            raise ELFError("a table is compressed")
        return super()._make_section(header)

    def _check(self, section: Any, sections: list[Any]) -> None:
        kind, link = section["sh_type"], section["sh_link"]
        is_stored = kind not in ("SHT_NOBITS", "SHT_NULL") and section["sh_size"]
        if is_stored and section["sh_offset"] + section["sh_size"] > len(self.data):
            raise ELFError(f"{section.name} runs past the end of the file")
        if section["sh_addr"] + section["sh_size"] > ADDRESS_END:
            raise ELFError(f"{section.name} lies outside memory")
        if kind in _SYMBOL_TABLES and section["sh_entsize"] != self.structs.Elf_Sym.sizeof():
            raise ELFError(f"{section.name} has entries of the wrong size")
        if kind in _RELOCATIONS and link and sections[link]["sh_type"] not in _SYMBOL_TABLES:
            raise ELFError(f"{section.name} has no symbols")

    def unpacked(self, packed: bytes, size: int, method: object = None) -> bytes:
        if size > _MOST_GROWTH * len(self.data):
            raise ELFError(f"a section unpacks to {size:,} bytes")
        if method in _ZSTANDARD:
            data = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read(size + 1)
        else:
            data = zlib.decompressobj().decompress(packed, size + 1)
        if len(data) != size:
            raise ELFError("a section unpacks to the wrong size")
        return data

    def _decompress_dwarf_section(self, section: Any) -> Any:  # type: ignore[override]
        stored = section.stream.getvalue()
        _, size = _GNU_HEADER.unpack_from(stored)
        return section._replace(stream=io.BytesIO(self.unpacked(stored[_GNU_HEADER.size :], size)), size=size)

    def dwarf(self, path: str) -> Any:
        """Links to other debug files are not followed: a trace must mean the same on every machine."""
        dwarf: Any = self.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
        read_table = dwarf.get_abbrev_table
        dwarf.path, dwarf.get_abbrev_table = path, cache(lambda offset: _checked(read_table(offset)))
        return dwarf


def _checked(abbreviations: Any) -> Any:
    """What holds of these holds of every entry."""
    for declaration in abbreviations._abbrev_map.values():
        if len(declaration["attr_spec"]) > _MOST_ATTRIBUTES:
            raise DWARFError("an entry has too many attributes")
        for attribute in declaration["attr_spec"]:
            if attribute.name in _POSITIONS and attribute.form not in _NUMBER_FORMS:
                raise DWARFError(f"{attribute.name} is no number")
            if attribute.name == "DW_AT_sibling":  # only a shortcut, which a wrong one would make a loop
                attribute.name = "unused"
    return abbreviations
