"""The bytes of a file that the guest has written.

Blocks have one size, so equal files compare equal however they were written, and a snapshot shares most of them.
"""

from typing import NamedTuple

BLOCK = 1 << 15


class Contents(NamedTuple):
    size: int = 0
    blocks: tuple[bytes, ...] = ()  # all full
    tail: bytes = b""  # never full

    def whole(self) -> bytes:
        return b"".join((*self.blocks, self.tail)) if self.blocks else self.tail

    def read(self, offset: int, count: int) -> bytes:
        first, last = offset // BLOCK, (offset + count) // BLOCK
        parts = self.blocks[first : last + 1]
        if first <= len(self.blocks) <= last:
            parts += (self.tail,)
        start = offset % BLOCK
        return b"".join(parts)[start : start + count]

    def appended(self, data: bytes) -> "Contents":
        size, blocks, tail = self
        tail += data
        if len(tail) >= BLOCK:
            full = len(tail) - len(tail) % BLOCK
            blocks += tuple(tail[start : start + BLOCK] for start in range(0, full, BLOCK))
            tail = tail[full:]
        return tuple.__new__(Contents, (size + len(data), blocks, tail))

    def resized(self, size: int) -> "Contents":
        if size >= self.size:
            return self.appended(bytes(size - self.size))
        return Contents(size, self.blocks[: size // BLOCK], self.read(size - size % BLOCK, size % BLOCK))

    def written(self, offset: int, data: bytes) -> "Contents":
        if offset == self.size:
            return self.appended(data)
        end = offset + len(data)
        front = self.resized(offset).appended(data)
        front = front.appended(self.read(end, -end % BLOCK))
        if front.size >= self.size:
            return front
        return Contents(self.size, front.blocks + self.blocks[len(front.blocks) :], self.tail)


EMPTY = Contents()
