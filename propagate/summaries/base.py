"""What a summary is given, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tracer.trace.tables import Array

MOST_ARGUMENTS = 8


class Range(NamedTuple):
    address: int
    size: int


class Memory:
    """The bytes that one call touched. A trace holds no others."""

    def __init__(self, addresses: Array, values: Array) -> None:
        """Of several values for one address, the first counts."""
        self._addresses, firsts = np.unique(addresses, return_index=True)
        self._values = values[firsts].astype(np.uint8).tobytes()
        self._ends = np.append(np.flatnonzero(np.diff(self._addresses) != 1) + 1, len(self._addresses))

    def read(self, address: int, most: int | None = None) -> bytes:
        """Cut short at the first byte that the call did not touch."""
        start = int(self._addresses.searchsorted(np.uint64(address)))
        if start == len(self._addresses) or int(self._addresses[start]) != address:
            return b""
        return self._values[start : self._ends[self._ends.searchsorted(start, "right")]][:most]

    def string(self, address: int, most: int | None = None) -> bytes:
        """As `read`, up to and including a NUL."""
        text, nul, _ = self.read(address, most).partition(b"\0")
        return text + nul


class Call(NamedTuple):
    """A call that has returned. Its values are unsigned, and as wide as a pointer."""

    arguments: tuple[int, ...]  # MOST_ARGUMENTS integers and pointers; 0 for one on the stack that it never touched
    result: int
    before: Memory  # each byte as the call first found it
    after: Memory  # and as it last saw it


class Footprint(NamedTuple):
    reads: Sequence[Range] = ()
    writes: Sequence[Range] = ()


Summary = Callable[[Call], Footprint]
Summaries = Mapping[str, Summary]  # by the function's linker name
