"""Saying where a program does what cannot be recorded."""

from collections import deque
from collections.abc import Callable

import numpy as np

from tracer.binary.program import Program
from tracer.isa.base import Isa
from tracer.trace.decode import PackedChunk
from tracer.trace.tables import Array, Chunk, Code
from tracer.words import unsigned

_REMEMBERED_CHUNKS = 64
_MOST_LANES_OF_A_STORE = 5  # the dynamic loader saves all registers at once, and need not be looked up
_FLAG_TESTS = ("fetestexcept", "fegetexceptflag")
FLAGS_NOT_KEPT = "floating-point exception flags, which are not kept: test the results (isnan, isinf), and call no fma"
FLUSHING = "results flushed to zero, which is not emulated: link without -ffast-math and -Ofast"
_SMALLEST_NORMAL = {4: 1 << 23, 8: 1 << 52}  # as bits


class Trail:
    """Passes chunks on, and remembers enough of them to find the user's own code behind a library's."""

    def __init__(self, sink: Callable[[PackedChunk], None]) -> None:
        self._sink = sink
        self._columns: deque[Array] = deque(maxlen=_REMEMBERED_CHUNKS)

    def add(self, chunk: PackedChunk) -> None:
        self._columns.append(chunk.instructions)
        self._sink(chunk)

    def place(self, program: Program, code: Code, address: int) -> str:
        """The address for a reader, after the last step in own code that came before it."""
        addresses = code.instructions["address"][np.concatenate(self._columns)]
        hits = np.flatnonzero(addresses.view(np.uint64) == address)
        before = addresses[: hits[-1] + 1 if len(hits) else 0]
        own = before[program.own_code().contains(before)]
        if len(own) == 0 or unsigned(own[-1]) == address:
            return program.place(address)
        return f"{program.place(unsigned(own[-1]))}, in {program.describe(address)},"


def flag_test(program: Program, code: Code, isa: Isa) -> int | None:
    """Where the run asked the C library for floating-point exception flags. Libraries save and restore them too."""
    if isa.exception_register not in code.names:
        return None
    lanes = np.flatnonzero(code.lanes["name"] == code.names.index(isa.exception_register))
    described = code.instructions[code.instructions["lanes"] > 0]
    owners = described[described["first_lane"].searchsorted(lanes, "right") - 1]
    addresses = map(unsigned, owners["address"][owners["lanes"] <= _MOST_LANES_OF_A_STORE])
    return next((at for at in addresses if (program.function_at(at) or "").lstrip("_").startswith(_FLAG_TESTS)), None)


def unflushed_result(chunk: Chunk, code: Code, isa: Isa) -> int | None:
    """Where arithmetic gave a denormal number. The emulator does, even where the program asked for zero."""
    for index in np.unique(chunk.instructions).tolist():
        row = code.instructions[index]
        if not (size := isa.rounded_size(row["encoding"][: row["size"]].tobytes())):
            continue
        first_cells = chunk.first_cells[:-1][chunk.instructions == index]
        for n, lane in enumerate(code.lanes_of(row)):
            magnitudes = (chunk.cells["after"][first_cells + n] & lane["writes"]).view(f"u{size}") << 1 >> 1
            if ((magnitudes > 0) & (magnitudes < _SMALLEST_NORMAL[size])).any():
                return unsigned(row["address"])
    return None
