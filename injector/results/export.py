"""A campaign's trials as CSV."""

import csv
from functools import lru_cache
from typing import TextIO

from injector.results.file import Results, Row
from tracer.text import inert

_COLUMN = Row._fields.index
_PLACE = slice(_COLUMN("function"), _COLUMN("activation"))
_NUMBERS, _LABELS = slice(_COLUMN("bit"), _COLUMN("subfield")), slice(_COLUMN("subfield"), None)


@lru_cache(1 << 16)
def _inert(*values: object) -> tuple[object, ...]:
    return tuple(inert(value) if isinstance(value, str) else value for value in values)


def _cells(row: Row) -> tuple[object, ...]:
    """Any text may be a guest's or a stranger's. Rows share most of theirs."""
    values: tuple[object, ...] = row
    return (
        inert(row.fault), row.outcome, inert(row.detail), row.latency, *_inert(*values[_PLACE]), row.activation,
        row.last_instruction, inert(row.instruction), inert(row.operand), *values[_NUMBERS], *_inert(*values[_LABELS]),
    )  # fmt: skip


def export(results: Results, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(Row._fields)
    writer.writerows(map(_cells, results.rows()))
