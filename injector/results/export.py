"""A campaign's trials as CSV."""

import csv
import functools
from typing import TextIO

from injector.results.file import Results, Row
from tracer.text import printable


@functools.lru_cache(1 << 16)
def _inert(text: str) -> str:
    """Names come from the binary and the guest, and a spreadsheet would run one that looks like a formula."""
    return ("'" if text.lstrip().startswith(("=", "+", "-", "@")) else "") + printable(text)


def export(results: Results, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(Row._fields)
    writer.writerows(
        (printable(fault), outcome, _inert(detail), latency, _inert(function), _inert(source), *rest)
        for fault, outcome, detail, latency, function, source, *rest in results.rows()
    )
