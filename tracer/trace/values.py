"""Between a trace's typed values and what is stored of them. Whatever has the wrong type raises ValueError."""

from functools import lru_cache
from typing import Any, TypeVar

import msgspec
import numpy as np

from tracer.process import Ending, KernelEvent, Launch, Mapping
from tracer.trace.decode import PackedChunk
from tracer.trace.summary import Injected, Scope, Summary, Trial
from tracer.trace.tables import CHANGE, NO_SWITCHES, REGISTER_WORDS, SWITCH, Array
from tracer.words import WORD

T = TypeVar("T")
_MOST_ROWS = 1 << 23


def pack_table(table: Array) -> dict[str, Any]:
    columns = {name: table[name] for name in table.dtype.names}
    return {name: (column.dtype.str, column.shape, column.tobytes()) for name, column in columns.items()}


def unpack_table(columns: dict[str, Any], dtype: np.dtype[Any]) -> Array:
    known = {name: column for name, column in columns.items() if name in (dtype.names or ())}
    arrays = {name: np.frombuffer(data, kind).reshape(shape) for name, (kind, shape, data) in known.items()}
    [rows] = {len(array) for array in arrays.values()}
    if rows > _MOST_ROWS or any(array.dtype.kind not in "biu" for array in arrays.values()):
        raise ValueError("a table is too long, or does not hold integers")
    table = np.zeros(rows, dtype)
    for name, array in arrays.items():
        table[name] = array
    return table


def _row(kind: Any, fields: dict[str, Any], /, **converted: Any) -> Any:
    """A named tuple from stored fields, less those that this release does not know."""
    return kind(**{name: value for name, value in (fields | converted).items() if name in kind._fields})


def named(kind: type[T], fields: dict[str, Any], /, **converted: Any) -> T:
    return msgspec.convert([*_row(kind, fields, **converted)], kind)


@lru_cache(4)  # most chunks repeat the last one's
def _mappings(rows: Any) -> tuple[Mapping, ...]:
    return msgspec.convert(rows, tuple[Mapping, ...])


def pack_summary(summary: Summary) -> dict[str, Any]:
    trial = summary.trial and summary.trial._asdict() | {"faults": [fault._asdict() for fault in summary.trial.faults]}
    parts = {name: getattr(summary, name)._asdict() for name in ("launch", "ending", "scope")}
    return summary._asdict() | parts | {"trial": trial}


def unpack_summary(fields: dict[str, Any]) -> Summary:
    trial = fields["trial"]
    return named(
        Summary,
        fields,
        launch=named(Launch, fields["launch"]),
        ending=named(Ending, fields["ending"]),
        scope=named(Scope, fields["scope"]),
        trial=None if trial is None else named(Trial, trial, faults=[named(Injected, one) for one in trial["faults"]]),
    )


def pack_chunk(chunk: PackedChunk) -> dict[str, Any]:
    """All but its instructions."""
    columns = chunk._asdict() | {
        "registers": chunk.registers.tobytes(),
        "changes": pack_table(chunk.changes),
        "faulted": chunk.faulted.tolist(),
    }
    del columns["instructions"], columns["switches"]
    return columns | ({"switches": pack_table(chunk.switches)} if len(chunk.switches) else {})


def unpack_chunk(columns: dict[str, Any], instructions: Array) -> PackedChunk:
    return _row(
        PackedChunk,
        {name: msgspec.convert(columns[name], int) for name in ("first_step", "thread")},
        instructions=instructions,
        lengths=msgspec.convert(columns["lengths"], bytes),
        differences=msgspec.convert(columns["differences"], bytes),
        registers=np.frombuffer(columns["registers"].ljust(REGISTER_WORDS * WORD, b"\0"), np.int64).copy(),
        changes=unpack_table(columns["changes"], CHANGE),
        faulted=np.array(msgspec.convert(columns["faulted"], list[int]), np.int64),
        events=msgspec.convert(columns["events"], list[KernelEvent]),
        mappings=_mappings(columns["mappings"]),
        switches=unpack_table(columns["switches"], SWITCH) if "switches" in columns else NO_SWITCHES,
    )
