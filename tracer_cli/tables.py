"""Findings as text and as JSON."""

from collections.abc import Sequence
from typing import Any

from injector.results.tables import Cell, Table, Unit
from tracer.text import printable
from tracer_cli.terminal import print_table


def cell_text(value: Cell, unit: Unit) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if unit == Unit.SHARE:
        return f"{value:.2%}" if 0 < value < 0.001 else f"{value:.1%}"
    if unit == Unit.COUNT or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def print_tables(tables: Sequence[Table]) -> None:
    for table in tables:
        print(printable(f"{table.title}. {table.note}".rstrip()), end="\n\n")
        if not table.rows:
            continue
        units = [column.unit for column in table.columns]
        rows = [[column.title for column in table.columns], *(list(map(cell_text, row, units)) for row in table.rows)]
        print_table(rows, [n for n, unit in enumerate(units) if unit == Unit.TEXT])
        print()


def tables_json(tables: Sequence[Table]) -> dict[str, Any]:
    """Each table by its name, as a list of objects."""
    return {
        table.name: [
            {column.title: cell for column, cell in zip(table.columns, row, strict=True)} for row in table.rows
        ]
        for table in tables
    }
