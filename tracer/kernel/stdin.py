"""Standard input as a regular file, whatever it comes from."""

import io
import select
import stat
from typing import BinaryIO

from tracer.kernel.errors import EAGAIN, Unsupported
from tracer.process import HostFile

FILE_LIMIT = 256 << 20  # of anything that is copied into a trace
READ_AHEAD = 1 << 20
UNKNOWN_SIZE = -1


class Input:
    """What a read returns depends only on the bytes of the input, never on how a pipe delivers them."""

    def __init__(self, source: BinaryIO | None, copied: bytes, size: int, complete: bool) -> None:
        self._source = source
        self.copied = bytearray(copied)
        self._size = size
        self._complete = complete

    @classmethod
    def live(cls, source: BinaryIO | None) -> "Input":
        if source is None:
            return cls(None, b"", 0, complete=True)
        if not source.seekable():
            return cls(source, b"", UNKNOWN_SIZE, complete=False)
        start = source.tell()
        size = max(0, source.seek(0, io.SEEK_END) - start)
        source.seek(start)
        file = cls(source, b"", size, complete=False)
        file._copy(READ_AHEAD + 1)  # a file cannot block, and a trial may read further than the golden run
        return file

    @classmethod
    def recorded(cls, copied: bytes, note: HostFile | None) -> "Input":
        if note is None:
            return cls(None, copied, len(copied), complete=True)
        return cls(None, copied, note.size, complete=not note.error or not copied)

    def note(self) -> HostFile:
        """What `recorded` needs beside the bytes."""
        return HostFile(stat.S_IFREG, self._size, 0 if self._complete else EAGAIN, None)

    def read(self, offset: int, count: int) -> bytes:
        end = min(offset + count, self._size) if self._size > 0 else offset + count
        if not self._complete and offset < end:
            self._copy(end)
        return bytes(self.copied[offset : offset + count])

    def size(self) -> int:
        """For fstat. A long pipe may never end, so it has size 0, as a file of /proc has."""
        if self._size != UNKNOWN_SIZE:
            return self._size
        self._copy(READ_AHEAD + 1)
        return len(self.copied) if len(self.copied) <= READ_AHEAD else 0

    def end(self) -> int:
        """For a seek from the end."""
        if self._size > 0:
            return self._size
        self._copy(FILE_LIMIT + 1)
        return len(self.copied)

    def _copy(self, size: int) -> None:
        while not self._complete and len(self.copied) < size:
            if len(self.copied) > FILE_LIMIT:
                raise Unsupported(f"over {FILE_LIMIT >> 20} MiB of standard input; give the program less")
            if self._source is None:
                raise Unsupported("more of standard input than the golden run copied")
            data = self._source.read(min(size - len(self.copied), READ_AHEAD))
            if data is None:  # a non-blocking pipe that is empty for now
                select.select([self._source], [], [])
                continue
            self.copied += data
            self._complete = not data
