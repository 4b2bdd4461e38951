"""The trace file: its writer and its reader. `docs/formats.md` gives the layout.

Reading a step costs one chunk, wherever it lies. Nothing in a trace is ever executed or used as a host path.
"""

import hashlib
import os
import stat
import struct
from collections import deque
from collections.abc import Iterator
from collections.abc import Mapping as Lookup
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgpack
import msgspec
import numpy as np
import zstandard

from tracer.errors import BadInput, require
from tracer.files import PathName, replacing
from tracer.process import MOST_CONTENTS, HostFile
from tracer.trace import blobs, checks, values
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.decode import PackedChunk, expand
from tracer.trace.summary import Summary
from tracer.trace.tables import INSTRUCTION, LANE, NO_SWITCHES, Array, Chunk, Code

FORMAT_VERSION = 2
_MAGIC = msgpack.packb("fault-tracer trace")
_TRAILER = struct.Struct("<QQ8s")  # where the index lies, and a mark that the file is whole
_WHOLE = b"tracend\n"
_CHUNKS_AHEAD = 4

_LONGEST_HEADER = 1024
_SMALLEST_CHUNK = 32  # bytes
_TOO_MUCH = f"its input, files and outputs come to over {MOST_CONTENTS >> 30} GiB"
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    msgpack.UnpackException,
    zstandard.ZstdError,
)

Extent = tuple[int, int]  # an offset and a size


class _Index(NamedTuple):
    summary: dict[str, Any]
    digest: str
    chunks: tuple[tuple[Extent, Extent], ...]  # its instructions, and the rest
    code: Extent
    stdin: Extent
    files: dict[str, dict[str, Any]]  # a HostFile, with an extent as its data
    outputs: dict[str, Extent]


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
        if sum(map(len, [stdin, *(file.data or b"" for file in files.values()), *outputs.values()])) > MOST_CONTENTS:
            raise BadInput(f"the run is too large for a trace: {_TOO_MUCH}")
        tables = {
            "instructions": values.pack_table(code.instructions),
            "lanes": values.pack_table(code.lanes),
            "names": code.names,
        }
        index = {
            "summary": values.pack_summary(summary),
            "chunks": self._chunks,
            "code": self._write(tables),
            "stdin": self._write(stdin),
            "files": {
                path: file._asdict() | {"data": None if file.data is None else self._write(file.data)}
                for path, file in files.items()
            },
            "outputs": {name: self._write(data) for name, data in outputs.items()},
        }
        self._digest.update(blobs.pack(index["summary"]))
        self._file.write(_TRAILER.pack(*self._write(index | {"digest": self._digest.hexdigest()}), _WHOLE))

    def _wait(self, allowed: int) -> None:
        while len(self._pending) > allowed:
            self._pending.popleft().result()

    def _write(self, value: Any) -> Extent:
        data = blobs.pack(value)
        self._digest.update(data)
        return self._file.tell(), self._file.write(data)

    def _write_chunk(self, chunk: PackedChunk) -> None:
        self._chunks.append((self._write(chunk.instructions.tobytes()), self._write(values.pack_chunk(chunk))))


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
    """A recorded run. Any of its parts may turn out to be damaged as it is read, which raises BadInput."""

    def __init__(self, path: PathName) -> None:
        self.path = Path(path)
        if os.path.exists(path) and not self.path.is_file():
            raise BadInput(f"cannot read {path}: it is not a regular file")
        try:
            self._file = open(path, "rb")  # noqa: SIM115 - held open, so that a new recording cannot swap it
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from None
        self._size = os.fstat(self._file.fileno()).st_size
        with self._reading():
            self._index = self._read_index()
            self.summary: Summary = values.unpack_summary(self._index.summary)
            self.digest: str = self._index.digest  # of the whole contents
            self.chunk_count = len(self._index.chunks)
            checks.check_summary(self.summary, self.chunk_count)
            self._check_contents()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            cause = f" ({error})" if type(error) is ValueError else ""
            raise BadInput(f"{self.path} is damaged{cause}: record it again") from None

    def _read_index(self) -> _Index:
        size = self._size
        if self._file.read(len(_MAGIC)) != _MAGIC:
            raise BadInput(f"{self.path} is not a trace: make one with `tracer record`")
        if self._stored((size - len(_WHOLE), len(_WHOLE))) != _WHOLE:
            raise BadInput(f"{self.path} is cut off: record it again")
        version = msgpack.Unpacker(self._file, max_buffer_size=_LONGEST_HEADER).unpack()["format"]
        if version > FORMAT_VERSION:
            raise BadInput(f"{self.path} has trace format {version}, and this release reads up to {FORMAT_VERSION}")
        offset, length, _ = _TRAILER.unpack(self._stored((size - _TRAILER.size, _TRAILER.size)))
        longest_list = max(blobs.LONGEST_LIST, size // _SMALLEST_CHUNK)
        return values.named(_Index, blobs.unpack(self._stored((offset, length)), longest_list))

    def _check_contents(self) -> None:
        index = self._index
        extents = [index.stdin, *filter(None, (file["data"] for file in index.files.values())), *index.outputs.values()]
        sizes = [blobs.unpacked_size(self._stored((at, min(size, blobs.FRAME_HEADER)))) for at, size in extents]
        if sum(sizes) > MOST_CONTENTS + blobs.FRAME_HEADER * len(sizes):
            raise ValueError(_TOO_MUCH)
        require(index.files[self.summary.launch.executable]["data"], "its executable")
        require({"stdout", "stderr"} <= index.outputs.keys(), "its outputs")

    def _stored(self, extent: Extent) -> bytes:
        offset, size = extent
        require(0 <= offset <= offset + size <= self._size, "the place of one of its parts")
        return os.pread(self._file.fileno(), size, offset)

    def _read(self, extent: Extent, kind: type = dict) -> Any:
        with self._reading():
            value = blobs.unpack(self._stored(extent))
            require(isinstance(value, kind), "one of its parts")
        return value

    @cached_property
    def code(self) -> Code:
        tables = self._read(self._index.code)
        with self._reading():
            instructions = values.unpack_table(tables["instructions"], INSTRUCTION)
            lanes, names = values.unpack_table(tables["lanes"], LANE), msgspec.convert(tables["names"], list[str])
            checks.check_code(code := Code(instructions, lanes, names))
        return code

    @cached_property
    def stdin(self) -> bytes:
        return self._read(self._index.stdin, bytes)

    @cached_property
    def outputs(self) -> dict[str, bytes]:
        """What the run left behind: "stdout", "stderr", and each file that it wrote, by path."""
        return {name: self._read(extent, bytes) for name, extent in self._index.outputs.items()}

    @cached_property
    def _threads(self) -> tuple[Array, Array]:
        switches, made = [NO_SWITCHES], []
        for chunk in map(self.packed, range(self.chunk_count if self.summary.threads > 1 else 0)):
            switches.append(chunk.switches)
            made += [event for event in chunk.events if event.makes_thread]
        found = np.concatenate(switches), np.array([-1, *(event.step for event in made)])
        with self._reading():
            checks.check_threads(*found, self.summary)
        return found

    @property
    def switches(self) -> Array:
        """SWITCH, for each time that another thread takes over. Thread 0 starts."""
        return self._threads[0]

    @property
    def births(self) -> Array:
        """The step that made each thread, and -1 for the first."""
        return self._threads[1]

    @property
    def paths(self) -> list[str]:
        """The host paths that the run asked about."""
        return list(self._index.files)

    @property
    def copied_files(self) -> list[str]:
        """The host files whose contents the trace holds."""
        with self._reading():
            return [path for path, file in self._index.files.items() if file["data"] and stat.S_ISREG(file["mode"])]

    def file(self, path: str) -> HostFile:
        with self._reading():
            fields = self._index.files[path]
            file = values.named(HostFile, fields, data=self._read(fields["data"], bytes) if fields["data"] else None)
            checks.check_file(file)
        return file

    def instructions(self, chunk: int) -> Array:
        """A chunk's `instructions` column alone, which is far quicker than all of it."""
        extent, _ = self._index.chunks[chunk]
        with self._reading():
            column = np.frombuffer(self._read(extent, bytes), np.int32).copy()
            checks.check_instructions(column, chunk % self.chunk_count * CHUNK_STEPS, self.summary, self.code)
        return column

    def packed(self, chunk: int) -> PackedChunk:
        """A chunk without its cells."""
        _, extent = self._index.chunks[chunk]
        with self._reading():
            packed = values.unpack_chunk(self._read(extent), self.instructions(chunk))
            checks.check_chunk(packed, chunk % self.chunk_count * CHUNK_STEPS, self.summary)
        return packed

    def chunk(self, chunk: int) -> Chunk:
        return expand(self.packed(chunk), self.code)

    def chunks(self, first_step: int = 0) -> Iterator[Chunk]:
        """The chunks from the one that holds `first_step`."""
        return map(self.chunk, range(first_step // CHUNK_STEPS, self.chunk_count))
