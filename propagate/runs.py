"""A run as the comparison reads it, from a trace file or from memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from tracer.trace.decode import CellBuffer, PackedChunk, expand
from tracer.trace.file import Trace
from tracer.trace.tables import Array, Chunk, Code

_CHUNKS_AHEAD = 3


class Run(NamedTuple):
    """A faulty run's chunks may start at any step before its first fault. `outlines` are the same chunks, perhaps
    without cells, and are read only if there are threads. `paths` is read only if the runs part.

    A chunk's cells last only until the next chunk is asked for.
    """

    code: Code
    chunks: Callable[[], Iterable[Chunk]]
    paths: Callable[[], Iterable[Array]]  # the chunks' `instructions`
    outlines: Callable[[], Iterable[Chunk | PackedChunk]]
    is_threaded: bool

    @classmethod
    def in_memory(cls, code: Code, chunks: Sequence[Chunk]) -> "Run":
        paths, is_threaded = [chunk.instructions for chunk in chunks], any(map(has_threads, chunks))
        return cls(code, lambda: chunks, lambda: paths, lambda: chunks, is_threaded)

    @classmethod
    def of(cls, trace: Trace) -> "Run":
        numbers = range(trace.chunk_count)
        return cls(
            trace.code,
            lambda: _decoded_ahead(trace, numbers),
            lambda: map(trace.instructions, numbers),
            lambda: map(trace.packed, numbers),
            len(trace.births) > 1,  # unlike the summary's count, these are checked against the chunks
        )


def has_threads(chunk: Chunk | PackedChunk) -> bool:
    return bool(chunk.thread or len(chunk.switches))


def _decoded_ahead(trace: Trace, numbers: range) -> Iterator[Chunk]:
    buffers = [CellBuffer() for _ in range(_CHUNKS_AHEAD + 1)]

    def decoded(number: int) -> Chunk:
        return expand(trace.packed(number), trace.code, buffers[number % len(buffers)])

    with ThreadPoolExecutor(1) as thread:
        pending: deque[Future[Chunk]] = deque()
        for number in numbers:
            pending.append(thread.submit(decoded, number))
            if len(pending) > _CHUNKS_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
