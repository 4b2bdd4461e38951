"""Writing to the terminal."""

import os
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import IO, Any

from tracer.text import printable

_WIDEST_COLUMN = 64


def say(message: str) -> None:
    """Messages go to stderr, and results to stdout."""
    print(printable(message), file=sys.stderr)


def silence(stream: IO[Any]) -> None:
    """For a stream whose reader, such as `head`, has seen enough."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def column_widths(rows: Iterable[Sequence[str]]) -> list[int]:
    """A very long cell, such as a C++ template's name, sticks out of its own row and moves no other."""
    lengths = (map(len, column) for column in zip(*rows, strict=True))
    return [max((length for length in column if length <= _WIDEST_COLUMN), default=0) for column in lengths]


def print_table(rows: Sequence[Sequence[str]], texts: Collection[int] = (0,)) -> None:
    """The columns in `texts` are text, and the others are numbers. Nothing is ever cut or wrapped."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = column_widths(cells)
    for row in cells:
        print(
            "  ".join((str.ljust if n in texts else str.rjust)(cell, widths[n]) for n, cell in enumerate(row)).rstrip()
        )


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def examples(*commands: str) -> str:
    """The end of a command's help. Click wraps no paragraph that starts with a backspace."""
    return "\n  ".join([f"\b\nExample{'s' * (len(commands) > 1)}:", *commands])
