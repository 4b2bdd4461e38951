"""The trace file: its writer and its reader. `docs/formats.md` gives the layout.

Reading a step costs one chunk, wherever it lies. Nothing in a trace is ever executed or used as a host path.
"""

import hashlib
import os
import stat
import struct
import threading
from collections import deque
from collections.abc import Iterator
from collections.abc import Mapping as Lookup
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import msgpack
import numpy as np
import zstandard
from numpy.lib.format import descr_to_dtype

from tracer.errors import BadInput
from tracer.files import PathName, replacing
from tracer.process import Cause, Emission, End, Ending, HostFile, KernelEvent, Launch, Mapping, Transfer, Waiter
from tracer.schedule import Schedule, Switch
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.decode import PackedChunk, expand
from tracer.trace.summary import Injected, Scope, Summary, Trial
from tracer.trace.tables import CHANGE, INSTRUCTION, LANE, NO_SWITCHES, REGISTER_WORDS, SWITCH, Array, Chunk, Code
from tracer.words import WORD

FORMAT_VERSION = 2
_MAGIC = msgpack.packb("fault-tracer trace")
_TRAILER = struct.Struct("<QQ8s")  # where the index lies, and a mark that the file is whole
_WHOLE = b"tracend\n"
_CHUNKS_AHEAD = 4

Extent = tuple[int, int]  # an offset and a size


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.decompressor = zstandard.ZstdDecompressor()  # slow to make, and not to be shared


_THREAD = _PerThread()


def _pack(value: Any) -> bytes:
    packed = msgpack.packb(value, unicode_errors="surrogateescape")
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(packed)


def _pack_table(table: Array) -> dict[str, Any]:
    columns = {name: table[name] for name in table.dtype.names}
    return {name: (column.dtype.str, column.shape, column.tobytes()) for name, column in columns.items()}


def _unpack_table(columns: dict[str, Any], dtype: np.dtype[Any]) -> Array:
    known = {name: column for name, column in columns.items() if name in (dtype.names or ())}
    arrays = {
        name: np.frombuffer(data, descr_to_dtype(kind)).reshape(shape) for name, (kind, shape, data) in known.items()
    }
    table = np.zeros(len(next(iter(arrays.values()))), dtype)
    for name, array in arrays.items():
        table[name] = array
    return table


def _named(kind: Any, fields: dict[str, Any], /, **converted: Any) -> Any:
    """A named tuple from stored fields, less those that this release does not know."""
    return kind(**{name: value for name, value in (fields | converted).items() if name in kind._fields})


@lru_cache(4)  # most chunks repeat the last one's
def _mappings(rows: Any) -> tuple[Mapping, ...]:
    return tuple(Mapping(*row[: len(Mapping._fields)]) for row in rows)


def _event(row: Any) -> KernelEvent:
    event = KernelEvent(*row[: len(KernelEvent._fields)])
    return event._replace(
        reads=tuple(Transfer(*transfer) for transfer in event.reads),
        writes=tuple(Transfer(*transfer) for transfer in event.writes),
        emissions=tuple(Emission(*emission) for emission in event.emissions),
        mappings=None if event.mappings is None else _mappings(event.mappings),
    )


def _pack_summary(summary: Summary) -> dict[str, Any]:
    trial = summary.trial and summary.trial._asdict() | {"faults": [fault._asdict() for fault in summary.trial.faults]}
    parts = {name: getattr(summary, name)._asdict() for name in ("launch", "ending", "scope")}
    return summary._asdict() | parts | {"trial": trial}


def _unpack_summary(fields: dict[str, Any]) -> Summary:
    launch, ending, trial = fields["launch"], fields["ending"], fields["trial"]
    schedule = Schedule(*launch.get("schedule", ()))
    waiters = tuple(Waiter(*row) for row in ending.get("waiters", ()))
    return _named(
        Summary,
        fields,
        launch=_named(Launch, launch, schedule=schedule._replace(switches=tuple(map(Switch._make, schedule.switches)))),
        ending=_named(Ending, ending, kind=End(ending["kind"]), cause=Cause(ending["cause"]), waiters=waiters),
        scope=_named(Scope, fields["scope"]),
        code_mappings=_mappings(fields["code_mappings"]),
        trial=trial and _named(Trial, trial, faults=tuple(_named(Injected, fault) for fault in trial["faults"])),
    )


class TraceWriter:
    """Compresses and writes on a second thread while the run goes on."""

    def __init__(self, file: BinaryIO, thread: ThreadPoolExecutor) -> None:
        self._file, self._thread = file, thread
        self._pending: deque[Future[None]] = deque()
        self._chunks: list[tuple[Extent, Extent]] = []
        self._digest = hashlib.sha256()
        file.write(_MAGIC + msgpack.packb({"format": FORMAT_VERSION}))

    def add(self, chunk: PackedChunk) -> None:
        self._pending.append(self._thread.submit(self._write_chunk, chunk))
        self._wait(_CHUNKS_AHEAD)

    def finish(
        self, summary: Summary, code: Code, stdin: bytes, files: Lookup[str, HostFile], outputs: Lookup[str, bytes]
    ) -> None:
        self._wait(0)
        tables = {"instructions": _pack_table(code.instructions), "lanes": _pack_table(code.lanes), "names": code.names}
        index = {
            "summary": _pack_summary(summary),
            "chunks": self._chunks,
            "code": self._write(tables),
            "stdin": self._write(stdin),
            "files": {
                path: file._asdict() | {"data": None if file.data is None else self._write(file.data)}
                for path, file in files.items()
            },
            "outputs": {name: self._write(data) for name, data in outputs.items()},
        }
        self._digest.update(_pack(index["summary"]))
        self._file.write(_TRAILER.pack(*self._write(index | {"digest": self._digest.hexdigest()}), _WHOLE))

    def _wait(self, allowed: int) -> None:
        while len(self._pending) > allowed:
            self._pending.popleft().result()

    def _write(self, value: Any) -> Extent:
        data = _pack(value)
        self._digest.update(data)
        return self._file.tell(), self._file.write(data)

    def _write_chunk(self, chunk: PackedChunk) -> None:
        columns = chunk._asdict() | {
            "registers": chunk.registers.tobytes(),
            "changes": _pack_table(chunk.changes),
            "faulted": chunk.faulted.tolist(),
        }
        del columns["instructions"], columns["switches"]
        if len(chunk.switches):
            columns["switches"] = _pack_table(chunk.switches)
        self._chunks.append((self._write(chunk.instructions.tobytes()), self._write(columns)))


def is_trace(path: PathName) -> bool:
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def refuse_replacing(path: PathName) -> None:
    """Unless it is a trace, or empty."""
    if os.path.isfile(path) and os.path.getsize(path) and not is_trace(path):
        raise BadInput(f"{path} exists and is not a trace: choose another name, or remove it")


@contextmanager
def writing(path: PathName) -> Iterator[TraceWriter]:
    refuse_replacing(path)
    with replacing(path) as file, ThreadPoolExecutor(1) as thread:
        yield TraceWriter(file, thread)


class Trace:
    """A recorded run."""

    def __init__(self, path: PathName) -> None:
        self.path = Path(path)
        try:
            self._file = open(path, "rb")  # noqa: SIM115 - held open, so that a new recording cannot swap it
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from None
        self._index = self._read_index()
        self.summary: Summary = _unpack_summary(self._index["summary"])
        self.digest: str = self._index["digest"]  # of the whole contents
        self.chunk_count = len(self._index["chunks"])

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def _read_index(self) -> dict[str, Any]:
        if self._file.read(len(_MAGIC)) != _MAGIC:
            raise BadInput(f"{self.path} is not a trace: make one with `tracer record`")
        size = os.fstat(self._file.fileno()).st_size
        if not self._stored((max(size - len(_WHOLE), 0), len(_WHOLE))) == _WHOLE:
            raise BadInput(f"{self.path} is cut off: record it again")
        version = next(msgpack.Unpacker(self._file))["format"]
        if version > FORMAT_VERSION:
            raise BadInput(f"{self.path} has trace format {version}, and this release reads up to {FORMAT_VERSION}")
        offset, length, _ = _TRAILER.unpack(self._stored((size - _TRAILER.size, _TRAILER.size)))
        return self._read((min(offset, size), min(length, size)))

    def _stored(self, extent: Extent) -> bytes:
        offset, size = extent
        return os.pread(self._file.fileno(), size, offset)

    def _read(self, extent: Extent) -> Any:
        try:
            packed = _THREAD.decompressor.decompress(self._stored(extent))
        except zstandard.ZstdError:
            raise BadInput(f"{self.path} is damaged: record it again") from None
        return msgpack.unpackb(packed, use_list=False, unicode_errors="surrogateescape")

    @cached_property
    def code(self) -> Code:
        tables = self._read(self._index["code"])
        instructions, lanes = _unpack_table(tables["instructions"], INSTRUCTION), _unpack_table(tables["lanes"], LANE)
        return Code(instructions, lanes, list(tables["names"]))

    @cached_property
    def stdin(self) -> bytes:
        return self._read(self._index["stdin"])

    @cached_property
    def outputs(self) -> dict[str, bytes]:
        """What the run left behind: "stdout", "stderr", and each file that it wrote, by path."""
        return {name: self._read(extent) for name, extent in self._index["outputs"].items()}

    @cached_property
    def switches(self) -> Array:
        """SWITCH, for each time that another thread takes over. Thread 0 starts."""
        chunks = range(self.chunk_count if self.summary.threads > 1 else 0)
        return np.concatenate([NO_SWITCHES, *(self.packed(chunk).switches for chunk in chunks)])

    @property
    def paths(self) -> list[str]:
        """The host paths that the run asked about."""
        return list(self._index["files"])

    @property
    def copied_files(self) -> list[str]:
        """The host files whose contents the trace holds."""
        return [path for path, file in self._index["files"].items() if file["data"] and stat.S_ISREG(file["mode"])]

    def file(self, path: str) -> HostFile:
        fields = self._index["files"][path]
        return _named(HostFile, fields, data=fields["data"] and self._read(fields["data"]))

    def instructions(self, chunk: int) -> Array:
        """A chunk's `instructions` column alone, which is far quicker than all of it."""
        instructions, _ = self._index["chunks"][chunk]
        return np.frombuffer(self._read(instructions), np.int32).copy()

    def packed(self, chunk: int) -> PackedChunk:
        """A chunk without its cells."""
        _, extent = self._index["chunks"][chunk]
        columns = self._read(extent)
        return _named(
            PackedChunk,
            columns,
            instructions=self.instructions(chunk),
            registers=np.frombuffer(columns["registers"].ljust(REGISTER_WORDS * WORD, b"\0"), np.int64).copy(),
            changes=_unpack_table(columns["changes"], CHANGE),
            faulted=np.array(columns["faulted"], np.int64),
            events=[_event(row) for row in columns["events"]],
            mappings=_mappings(columns["mappings"]),
            switches=_unpack_table(columns["switches"], SWITCH) if "switches" in columns else NO_SWITCHES,
        )

    def chunk(self, chunk: int) -> Chunk:
        return expand(self.packed(chunk), self.code)

    def chunks(self, first_step: int = 0) -> Iterator[Chunk]:
        """The chunks from the one that holds `first_step`."""
        return map(self.chunk, range(first_step // CHUNK_STEPS, self.chunk_count))
