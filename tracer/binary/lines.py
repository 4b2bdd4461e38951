"""One compilation unit's line table, at link-time addresses."""

import posixpath
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from tracer.binary.reader import ADDRESS_END

_LINE_END = 1 << 31


class SourceLine(NamedTuple):
    path: str
    line: int

    def __str__(self) -> str:
        return f"{posixpath.basename(self.path)}:{self.line}"


class Row(NamedTuple):
    """Code that came from one line. It is empty where the next row starts at the same address."""

    start: int
    end: int
    source: SourceLine
    is_statement: bool
    column: int


def file_table(program: Any, directory: str) -> dict[int, str]:
    """The path for each file number. DWARF 5 counts from 0, and lists the unit's directory itself."""
    if program is None:
        return {}
    first = 0 if program["version"] >= 5 else 1
    folders = [""] * first + [_decode(folder) for folder in program["include_directory"]]
    return {
        number: posixpath.normpath(
            posixpath.join(directory, folders[file.dir_index] if file.dir_index else "", _decode(file.name))
        )
        for number, file in enumerate(program["file_entry"], first)
    }


def _decode(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _sequences(program: Any) -> Iterator[list[Any]]:
    states = []
    for entry in program.get_entries() if program else ():
        if entry.state is not None:
            states.append(entry.state)
            if entry.state.end_sequence:
                yield states
                states = []


class LineTable:
    def __init__(self, program: Any, files: dict[int, str], is_code: Callable[[int], bool]) -> None:
        self.rows = [
            Row(
                state.address,
                following.address,
                SourceLine(files[state.file], state.line),
                bool(state.is_stmt),
                state.column,
            )
            for states in _sequences(program)
            if is_code(states[0].address)
            for state, following in pairwise(states)
            if 0 < state.line < _LINE_END and state.address < states[-1].address < ADDRESS_END
        ]
        self._spans = sorted(row for row in self.rows if row.start < row.end)

    def at(self, address: int) -> SourceLine | None:
        return row.source if (row := self.row_at(address)) else None

    def rows_in(self, start: int, end: int) -> list[Row]:
        """Those with code that starts in a range."""
        first, last = (bisect_left(self._spans, address, key=lambda row: row.start) for address in (start, end))
        return self._spans[first:last]

    def first_row_at(self, address: int) -> Row | None:
        """The first of those that start there, even if it is empty: at a function's entry, that of its brace."""
        return self._firsts.get(address)

    @cached_property
    def _firsts(self) -> dict[int, Row]:
        return {row.start: row for row in reversed(self.rows)}

    def row_at(self, address: int) -> Row | None:
        following = bisect_right(self._spans, address, key=lambda row: row.start)
        return next((row for row in self._spans[following - 1 : following] if address < row.end), None)
