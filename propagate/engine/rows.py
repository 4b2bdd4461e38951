"""Tables that compiled code fills and Python enlarges.

Compiled code cannot allocate. It stops when a table passes its `limit`, which leaves room for one more step's rows.
Row 0 is never used, so 0 means "none". A keyed table's rows start with their key.
"""

from typing import Any

import numpy as np

from tracer.compiled import LINE, Array, Record, compiled, entry, inlined, load_word, record_at, shift_right, store_word
from tracer.words import WORD, signed

TABLE = np.dtype(
    [(name, "i8") for name in ("rows", "width", "fixed", "count", "capacity", "limit", "slots", "slot_mask")]
)
NEVER = (1 << 63) - 1
_GOLDEN_RATIO = signed(0x9E3779B97F4A7C15)
_NEIGHBOURS = LINE - WORD  # the bits of an address that count the words of a line
_PROBE_STRIDE = LINE // WORD + 1  # odd, so that it reaches every slot
_table_at = record_at(TABLE)


def element_of(dtype: np.dtype[Any]) -> Any:
    """A compiled function from an array's address and an index to the record there."""
    view, width = record_at(dtype), dtype.itemsize

    @inlined
    def element(array: int, index: int) -> Record:
        return view(array + width * index)

    return element


@inlined
def mix(digest: int, value: int) -> int:
    product = (digest ^ value) * _GOLDEN_RATIO
    return product ^ shift_right(product, 32)


@inlined
def _slot(table: Record, key: int) -> int:
    """The address of the slot that holds the key's row, or of the empty one that would.

    The keys of neighbouring words have their slots in one cache line, and move on from it together.
    """
    position = mix(0, key & ~_NEIGHBOURS) ^ (key & _NEIGHBOURS) // WORD
    while True:
        slot = table.slots + WORD * (position & table.slot_mask)
        row = load_word(slot)
        if row == 0 or load_word(table.rows + row * table.width) == key:
            return slot
        position += _PROBE_STRIDE


@inlined
def find(table: Record, key: int) -> int:
    return load_word(_slot(table, key))


@compiled
def insert(table: Record, key: int) -> int:
    """Add a row of zeros for a key that the table lacks."""
    row = table.count
    table.count += 1
    start = table.rows + row * table.width
    for offset in range(0, table.width, WORD):
        store_word(start + offset, 0)
    store_word(start, key)
    store_word(_slot(table, key), row)
    return row


@entry
def _index_rows(address: int) -> None:
    table = _table_at(address)
    for row in range(table.fixed, table.count):
        store_word(_slot(table, load_word(table.rows + row * table.width)), row)


class Table:
    """Owns the memory behind one TABLE. `header` is an array of that one record."""

    def __init__(self, header: Array, dtype: np.dtype[Any], capacity: int, most: int = NEVER, fixed: int = 1) -> None:
        """The first `fixed` rows start as zeros, and no key finds them."""
        self._header, self._most = header, most
        header[["width", "count", "fixed"]] = dtype.itemsize, fixed, fixed
        self._memory = np.zeros(fixed, dtype)
        self._move(capacity)

    @property
    def count(self) -> int:
        return int(self._header["count"][0])

    @property
    def rows(self) -> Array:
        return self._memory[: self.count]

    def reserve(self, room: int) -> None:
        """Make sure that `room` more rows fit, unless the table is as large as it may be."""
        capacity, needed = self.capacity, self.count + room
        while needed >= capacity < self._most:
            capacity *= 2
        if capacity != self.capacity:
            self._move(capacity)
        self._header["limit"] = capacity - room if capacity < self._most else NEVER

    def keep(self, kept: Array) -> None:
        """Drop the other rows, which renumbers these."""
        self._memory = self.rows[kept | (np.arange(self.count) < self._header["fixed"][0])]
        self._header["count"] = len(self._memory)
        self._move(self.capacity)

    def _move(self, capacity: int) -> None:
        rows, keyed = self.rows, self._memory.dtype.names[0] == "key"
        self._memory, self.capacity = np.empty(capacity, rows.dtype), capacity
        self.rows.view(np.uint8)[:] = rows.view(np.uint8)
        self._slots = np.zeros(2 * capacity * keyed, np.int64)
        addresses = self._memory.ctypes.data, self._slots.ctypes.data
        self._header[["rows", "slots", "capacity", "slot_mask"]] = *addresses, capacity, 2 * capacity - 1
        if keyed:
            _index_rows(self._header.ctypes.data)
