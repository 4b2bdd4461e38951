"""One file's symbols, at link-time addresses. The tables are read with NumPy, and a name only when it is asked for."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from elftools.elf.constants import SH_FLAGS
from numpy.typing import NDArray

from tracer.binary.names import STUB, Name, demangle
from tracer.binary.reader import ADDRESS_END, Elf, parsing
from tracer.isa import listing_of
from tracer.isa.modes import THUMB

_LAYOUTS = {
    32: [("name", "<u4"), ("value", "<u4"), ("size", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2")],
    64: [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("value", "<u8"), ("size", "<u8")],
}
_NOTYPE, _OBJECT, _FUNC, _FILE, _TLS, _IFUNC = 0, 1, 2, 4, 6, 10
_LOCAL = 0
_HIDDEN_VERSION = 0x8000
_MARKS = re.compile(rb"\$(?:[atd][.\0]|x(?:[.\0]|rv))")  # mapping symbols: what follows is ARM, Thumb, data or code
VENEER = b"\x78\x47"  # BX PC and two bytes of padding, by which a jump in Thumb code enters the stub that follows
VENEER_SIZE = 4


class Symbol(NamedTuple):
    linker_name: str
    start: int
    size: int
    is_code: bool
    file: str = ""  # the source file of a static symbol
    indirect: bool = False  # an IFUNC: its code only chooses the function that is called
    superseded: bool = False  # an old version, kept for old programs

    @property
    def name(self) -> Name:
        return demangle(self.linker_name)


class Stretch(NamedTuple):
    """Where code in one mode starts, or data among the code."""

    start: int
    mode: int = 0
    is_data: bool = False


class _Cover:
    """Finds the symbols that hold an address, among some that may nest or coincide."""

    def __init__(self, rows: NDArray[np.intp], starts: NDArray[np.uint64], sizes: NDArray[np.uint64]) -> None:
        self._rows = rows[np.argsort(starts[rows], kind="stable")]
        self._starts = starts[self._rows]
        self._ends = self._starts + sizes[self._rows]
        self._reach = np.maximum.accumulate(self._ends)

    def innermost(self, address: int) -> list[int]:
        if not 0 <= address < 1 << 64:
            return []
        at = np.uint64(address)
        first, end = self._reach.searchsorted(at, "right"), self._starts.searchsorted(at, "right")
        holding = [n for n in range(first, end) if at < self._ends[n]]
        return [int(self._rows[n]) for n in holding if self._starts[n] == self._starts[holding[-1]]]


class SymbolTable:
    """`.symtab`, or in a stripped file `.dynsym`, and the stubs of the procedure linkage table."""

    def __init__(self, path: str, elf: Elf, sections: list[Any]) -> None:
        self._path, self._elf, self._sections = path, elf, sections
        by_type = {section["sh_type"]: section for section in sections}
        table = by_type.get("SHT_SYMTAB", by_type.get("SHT_DYNSYM"))
        self._table, self._strings = self._read(table)
        self._superseded = np.zeros(len(self._table), bool)
        if "SHT_SYMTAB" not in by_type and "SHT_GNU_versym" in by_type:
            self._superseded = np.frombuffer(by_type["SHT_GNU_versym"].data(), "<u2") >= _HIDDEN_VERSION
            self._superseded = self._superseded.reshape(len(self._table))  # it must have one for each

        self._kinds = self._table["info"] & 0xF
        self._files = np.flatnonzero(self._kinds == _FILE)
        self._starts, self._sizes = self._table["value"].astype(np.uint64), self._table["size"].astype(np.uint64)
        self._has_thumb, self._marks = elf["e_machine"] == "EM_ARM", self._find_marks()
        self._is_function = np.isin(self._kinds, (_FUNC, _IFUNC)) & (self._table["section"] != 0)
        self._starts[self._is_function] &= ~np.uint64(self._has_thumb)
        named = (self._table["name"] != 0) & np.isin(self._kinds, (_NOTYPE, _OBJECT, _FUNC, _IFUNC))
        named &= (self._marks == b"") & self._fit_their_sections()
        self._is_code = named & self._in_sections(SH_FLAGS.SHF_EXECINSTR) & (self._kinds != _OBJECT)
        self._is_data = named & self._in_sections(SH_FLAGS.SHF_ALLOC) & ~self._is_code
        if "SHT_SYMTAB" in by_type:
            self._size_labels()
        self._code = _Cover(np.flatnonzero(self._is_code), self._starts, self._sizes)
        self._data = _Cover(np.flatnonzero(self._is_data), self._starts, self._sizes)

    def _read(self, table: Any) -> tuple[NDArray[Any], bytes]:
        layout = np.dtype(_LAYOUTS[self._elf.elfclass])
        if table is None:
            return np.zeros(0, layout), b""
        return np.frombuffer(table.data(), layout), self._sections[table["sh_link"]].data()

    def _fit_their_sections(self) -> NDArray[np.bool_]:
        """A label may lie just outside, but nothing is larger than its section."""
        sizes = np.array([*(section["sh_size"] for section in self._sections), 0], np.uint64)
        own = sizes[np.minimum(self._table["section"], len(self._sections), dtype=np.int64)]
        return (self._sizes <= own) & (self._starts < ADDRESS_END)

    def _find_marks(self) -> NDArray[np.bytes_]:
        """The letter of each mapping symbol."""
        marks, letters = np.zeros(len(self._table), "S1"), np.frombuffer(self._strings + b"\0", "S1")
        rows = np.flatnonzero(np.isin(self._table["name"], [mark.start() for mark in _MARKS.finditer(self._strings)]))
        marks[rows] = letters[self._table["name"][rows] + 1]
        return marks

    @cached_property
    def _stretches(self) -> list[Stretch]:
        """By the mapping symbols, and since a stripped file has none, by the low bit of each function's value too."""
        rows = np.flatnonzero(self._is_function & self._has_thumb)
        modes = zip(self._starts[rows].tolist(), (self._table["value"][rows] & THUMB).tolist(), strict=True)
        found = {start: Stretch(start, mode) for start, mode in modes}
        rows = np.flatnonzero((self._marks != b"") & self._in_sections(SH_FLAGS.SHF_EXECINSTR))
        marks = sorted(zip(self._starts[rows].tolist(), self._marks[rows].tolist(), strict=True), key=_data_first)
        found |= {start: Stretch(start, THUMB * (mark == b"t"), mark == b"d") for start, mark in marks}
        return sorted({0: Stretch(0), **found}.values())

    def stretch_at(self, address: int) -> Stretch:
        return self._stretches[max(bisect_right(self._stretches, address, key=lambda one: one.start) - 1, 0)]

    def stretches_in(self, start: int, end: int) -> Iterator[tuple[Stretch, int]]:
        """Cut to a range, each with its end."""
        inside = [one for one in self._stretches if start < one.start < end]
        first = self.stretch_at(start)._replace(start=start)
        return zip([first, *inside], [*(one.start for one in inside), end], strict=True)

    def _in_sections(self, flag: int) -> NDArray[np.bool_]:
        return np.isin(self._table["section"], [n for n, s in enumerate(self._sections) if s["sh_flags"] & flag])

    def _size_labels(self) -> None:
        """Assembly gives no sizes. A label outside any sized function reaches to the next, or to its section's end."""
        sized = _Cover(np.flatnonzero(self._is_code & (self._sizes > 0)), self._starts, self._sizes)
        boundaries = np.unique(self._starts[self._is_code])
        for row in np.flatnonzero(self._is_code & (self._sizes == 0)):
            start, section = self._starts[row], self._sections[self._table["section"][row]]
            if not sized.innermost(int(start)):
                following = boundaries[boundaries.searchsorted(start, "right") :][:1].tolist()
                self._sizes[row] = max(min([*following, section["sh_addr"] + section["sh_size"]]) - int(start), 0)

    def _symbol(self, row: int) -> Symbol:
        entry = self._table[row]
        name, _, version = _string(self._strings, entry["name"]).partition("@")
        files_before = self._files.searchsorted(row) if entry["info"] >> 4 == _LOCAL else 0
        return Symbol(
            name,
            int(self._starts[row]),
            int(self._sizes[row]),
            bool(self._is_code[row]),
            _string(self._strings, self._table["name"][self._files[files_before - 1]]) if files_before else "",
            bool(self._kinds[row] == _IFUNC),
            bool(self._superseded[row]) or (bool(self._is_code[row]) and version[:1] not in ("", "@")),
        )

    def _best(self, rows: list[int]) -> Symbol | None:
        """Of several names for one thing, the one that a programmer would know: `printf`, not `_IO_printf`."""

        def obscurity(symbol: Symbol) -> tuple[bool, int, int, str]:
            name = symbol.linker_name
            return symbol.superseded, len(name) - len(name.lstrip("_")), len(name), name

        return min(map(self._symbol, rows), key=obscurity, default=None)

    def function_at(self, address: int) -> Symbol | None:
        inside = address + VENEER_SIZE * (address & -VENEER_SIZE in self.veneers)
        stubs = (stub for stub in self.stubs if 0 <= inside - stub.start < stub.size)
        return self._best(self._code.innermost(address)) or next(stubs, None)

    def data_at(self, address: int) -> Symbol | None:
        return self._best(self._data.innermost(address))

    def value_of(self, name: str) -> int | None:
        """Of any symbol, even one that names no code or data, by its linker name."""
        starts = [match.start() for match in re.finditer(re.escape(name.encode()) + b"\0", self._strings)]
        rows = np.flatnonzero(np.isin(self._table["name"], starts))
        return int(self._starts[rows[0]]) if len(rows) else None

    @cached_property
    def thread_locals(self) -> list[Symbol]:
        """Each starts at its offset in the file's block of them."""
        return [*map(self._symbol, np.flatnonzero((self._kinds == _TLS) & (self._sizes > 0)).tolist())]

    def functions_linked_as(self, pattern: str) -> list[Symbol]:
        """Those whose linker name is a regular expression's match. Far quicker than going through `all`."""
        named, strings = re.compile(f"(?:{pattern})[\\0@]".encode()).match, self._strings
        rows = np.flatnonzero(self._is_code)
        starts = zip(rows.tolist(), self._table["name"][rows].tolist(), strict=True)
        return [self._symbol(row) for row, start in starts if named(strings, start)]

    @cached_property
    def veneers(self) -> set[int]:
        """Each VENEER among the stubs."""
        tables = [(s["sh_addr"], s.data()) for s in self._sections if self._has_thumb and s.name in (".plt", ".iplt")]
        return {at + n for at, data in tables for n in range(0, len(data), VENEER_SIZE) if data.startswith(VENEER, n)}

    @cached_property
    def stubs(self) -> list[Symbol]:
        """Stubs are all one size, and lie in the order of their slots in the global offset table."""
        with parsing(self._path, "symbols"):
            return self._read_stubs()

    def _read_stubs(self) -> list[Symbol]:
        by_name = {section.name: section for section in self._sections}
        relocations = by_name.get(".rela.plt", by_name.get(".rel.plt"))
        stubs = by_name.get(".plt.sec", by_name.get(".plt"))
        if relocations is None or stubs is None or self._sections[relocations["sh_link"]]["sh_type"] != "SHT_DYNSYM":
            return []
        table, strings = self._read(self._sections[relocations["sh_link"]])
        slots = sorted((entry["r_offset"], entry["r_info_sym"]) for entry in relocations.iter_relocations())
        start = stubs["sh_addr"] + listing_of(self._elf["e_machine"]).stub_header * (stubs.name == ".plt")
        code = range(start, stubs["sh_addr"] + stubs["sh_size"])
        size, spare = divmod(len(code) - VENEER_SIZE * sum(at in code for at in self.veneers), len(slots) or 1)
        found = []
        for _, row in () if spare else slots:
            start += VENEER_SIZE * (start in self.veneers)
            if row:
                found.append(Symbol(_string(strings, table["name"][row]) + STUB, start, size, is_code=True))
            start += size
        return found

    @cached_property
    def all(self) -> list[Symbol]:
        return [*map(self._symbol, np.flatnonzero(self._is_code | self._is_data).tolist()), *self.stubs]

    @cached_property
    def by_spelling(self) -> dict[str, list[Symbol]]:
        """Under a function's name are its parts too."""
        index = defaultdict(list)
        for symbol in self.all:
            name = symbol.name
            whole = set() if name.part == STUB else name.spellings()
            for spelling in {symbol.linker_name, *whole, *(spelling + name.part for spelling in name.spellings())}:
                index[spelling].append(symbol)
        return dict(index)

    @cached_property
    def by_abbreviation(self) -> dict[str, list[Symbol]]:
        index = defaultdict(list)
        for symbol in self.all:
            name = symbol.name
            for abbreviation in () if name.part == STUB else name.abbreviations():
                index[abbreviation].append(symbol)
        return dict(index)

    def readable(self, symbol: Symbol) -> str:
        """Its name in the source, with parameters only where they tell overloads apart."""
        name = symbol.name
        overloaded = name.signature != name.short and any(
            other.name.short == name.short and other.name.signature != name.signature
            for other in self.by_spelling[name.short + name.part]
        )
        return (name.signature if overloaded else name.short) + name.part


def _data_first(mark: tuple[int, bytes]) -> bool:
    """Data of no length leaves two marks at one address."""
    return mark[1] != b"d"


def _string(strings: bytes, offset: int) -> str:
    return strings[offset : strings.find(0, offset)].decode(errors="surrogateescape")
