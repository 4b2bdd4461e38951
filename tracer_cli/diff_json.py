"""What `tracer diff --json` prints."""

import math
from typing import Any

from propagate.diff import Diff
from propagate.signature import Corruption, Link, Parting, Point, Values


def _values(values: Values | None) -> dict[str, str] | None:
    return values and {"golden": hex(values.golden), "faulty": hex(values.faulty)}


def _finite(number: float | None) -> float | str | None:
    """JSON has no infinity, and no NaN."""
    return number if number is None or math.isfinite(number) else str(number)


def _fields(row: Corruption | Link) -> dict[str, Any]:
    hidden = ("part", "thread") if row.thread is None else ("part",)
    return {name: value for name, value in row._asdict().items() if name not in hidden}


def _thread(row: Parting) -> dict[str, Any]:
    return {} if row.thread is None else {"thread": row.thread, "by_schedule": row.by_schedule}


def as_object(found: Diff) -> dict[str, Any]:
    signature, program = found.signature, found.program

    def place(pc: int) -> dict[str, Any]:
        line = program.line_at(pc)
        return {"pc": hex(pc), "function": program.function_at(pc), "source": line and str(line)}

    def corruption(node: Corruption) -> dict[str, Any]:
        values = {"first": _values(node.first), "last": _values(node.last), "greatest": _values(node.greatest)}
        off = {"first_off_by": _finite(node.off_by(node.first)), "most_off_by": _finite(node.off_by(node.greatest))}
        return _fields(node) | place(node.pc) | values | off | {"type": node.part and node.part.type.name}

    def point(at: Point) -> dict[str, Any]:
        return at._asdict() | place(at.pc)

    def parting(row: Parting) -> dict[str, Any]:
        return {"parted": point(row.parted), "met": row.met and point(row.met), "lost": row.lost} | _thread(row)

    def link(row: Link) -> dict[str, Any]:
        values = {"golden": None if row.golden is None else hex(row.golden), "faulty": hex(row.faulty)}
        return _fields(row) | place(row.pc) | values | {"encoding": row.encoding.hex()}

    lone = {"only_golden_threads": signature.only_golden_threads, "only_faulty_threads": signature.only_faulty_threads}
    return {
        **found.verdict._asdict(),
        "activation": signature.activation,
        "latency": found.latency,
        "cause": str(found.ending.cause) if found.ending.cause else None,
        "address": None if found.ending.address is None else hex(found.ending.address),
        "wrong_output": found.wrong_output and found.wrong_output._asdict(),
        "clock": found.comparer.clock and found.comparer.clock.name,
        "signature": [*map(corruption, signature.probed if found.comparer.probes.patterns else signature.corruptions)],
        "functions": {name: passage._asdict() for name, passage in signature.functions.items() if passage.entered},
        "optimised_out": {name: lines and [*map(str, lines)] for name, lines in found.gaps},
        "edges": [edge._asdict() for edge in signature.edges],
        "variable_edges": [edge._asdict() for edge in signature.probed_edges],
        "edges_cut": signature.edges_cut,
        "parting_count": signature.parting_count,
        "partings": [*map(parting, signature.partings)],
        "chain": [*map(link, found.chain)],
        **(lone if signature.is_threaded else {}),
    }
