"""Which instructions touch memory that another thread also uses. It only guides a search, so it may err either way."""

from collections.abc import Iterable

import numpy as np

from tracer.stacks import new_stack
from tracer.steps import cells_of
from tracer.threads import threads_of
from tracer.trace.tables import MEMORY, Array, Chunk, Code

_UNIT_BITS = 2  # memory is told apart in units of four bytes
_LIFE_SHIFT = 48  # above a unit's address: how many threads have had the stack that it lies in
_MOST_KERNEL_UNITS = 1 << 16
_USE = np.dtype([("unit", "i8"), ("thread", "i8"), ("pc", "i8"), ("writes", "?"), ("step", "i8")])


def _uses(units: Array, threads: Array | int, pcs: Array | int, writes: Array | bool, steps: Array | int) -> Array:
    uses = np.empty(len(units), _USE)
    uses["unit"], uses["thread"], uses["pc"], uses["writes"], uses["step"] = units, threads, pcs, writes, steps
    return uses


def _uses_in(chunk: Chunk, code: Code) -> Array:
    offsets, lanes, cells = cells_of(code, chunk, np.arange(len(chunk.instructions)))
    kept = np.flatnonzero(code.lanes["place"][lanes] == MEMORY)
    offsets, lanes, starts = offsets[kept], lanes[kept], cells["where"][kept]
    pcs = code.instructions["address"][chunk.instructions]
    facts = threads_of(chunk)[offsets], pcs[offsets], code.lanes["writes"][lanes] != 0, chunk.first_step + offsets
    parts = [_uses(byte >> _UNIT_BITS, *facts) for byte in (starts, starts + code.lanes["size"][lanes] - 1)]
    for event in chunk.events:
        for writes, transfers in ((False, event.reads), (True, event.writes)):
            for address, data in transfers:
                units = np.arange(address, address + min(len(data), _MOST_KERNEL_UNITS), 1 << _UNIT_BITS) >> _UNIT_BITS
                parts.append(_uses(units, event.thread, pcs[event.step - chunk.first_step], writes, event.step))
    return np.concatenate(parts)


def _renew_stacks(uses: Array, chunk: Chunk, lives: dict[tuple[int, int], int]) -> None:
    """A stack that is handed to a new thread is new memory."""
    addresses, mappings = uses["unit"] << _UNIT_BITS, chunk.mappings
    for (start, end), count in lives.items():
        uses["unit"][(start <= addresses) & (addresses < end)] += count << _LIFE_SHIFT
    for event in chunk.events:
        mappings = event.mappings or mappings
        if stack := new_stack(event, mappings):
            start, end = stack
            lives[start, end] = lives.get((start, end), -1) + 1
            is_renewed = (start <= addresses) & (addresses < end) & (uses["step"] > event.step)
            uses["unit"][is_renewed] += bool(lives[start, end]) << _LIFE_SHIFT


def _distinct(uses: Array) -> Array:
    """Sorted by unit, and then by thread."""
    fields = ("writes", "pc", "thread", "unit")
    uses = uses[np.lexsort([uses[name] for name in fields])]
    is_new = np.ones(len(uses), bool)
    is_new[1:] = np.logical_or.reduce([uses[name][1:] != uses[name][:-1] for name in fields])
    return uses[is_new]


def sharing_instructions(chunks: Iterable[tuple[Chunk, Code]]) -> Array:
    """The addresses of those that use memory which two threads use, and one of them writes."""
    parts, lives = [np.empty(0, _USE)], dict[tuple[int, int], int]()
    for chunk, code in chunks:
        uses = _uses_in(chunk, code)
        _renew_stacks(uses, chunk, lives)
        parts.append(_distinct(uses))
        if sum(map(len, parts[1:])) > len(parts[0]):
            parts = [_distinct(np.concatenate(parts))]
    uses = _distinct(np.concatenate(parts))
    _, firsts, counts = np.unique(uses["unit"], return_index=True, return_counts=True)
    is_shared = uses["thread"][firsts] != uses["thread"][firsts + counts - 1]
    return np.unique(uses["pc"][np.repeat(is_shared & np.logical_or.reduceat(uses["writes"], firsts), counts)])
