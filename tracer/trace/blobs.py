"""A trace's blobs: each one msgpack value in one zstandard frame. What a stranger's can unpack to is bounded."""

import threading
from typing import Any

import msgpack
import zstandard

from tracer.errors import BadInput

LARGEST_BLOB = 5 << 28  # bytes: more than the output limit
FRAME_HEADER = 18  # bytes, at most
LONGEST_LIST = 1 << 17
_MOST_VALUES = 1 << 25
_VALUES_FOR_A_LIST = 8  # as much memory as an empty one takes


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.decompressor = zstandard.ZstdDecompressor()  # slow to make, and not to be shared


_THREAD = _PerThread()


def pack(value: Any) -> bytes:
    packed = msgpack.packb(value, unicode_errors="surrogateescape")
    if len(packed) > LARGEST_BLOB:
        raise BadInput(f"one part of the trace would be over {LARGEST_BLOB >> 20:,} MiB: give the program less to read")
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(packed)


def unpacked_size(header: bytes) -> int:
    size = zstandard.frame_content_size(header)
    if not 0 <= size <= LARGEST_BLOB:
        raise ValueError(f"a part of it unpacks to over {LARGEST_BLOB >> 20:,} MiB")
    return size


def unpack(blob: bytes, longest_list: int = LONGEST_LIST) -> Any:
    room = _MOST_VALUES

    def counted(values: Any) -> Any:
        nonlocal room
        room -= len(values) + _VALUES_FOR_A_LIST
        if room < 0:
            raise ValueError(f"a part of it holds over {_MOST_VALUES:,} values")
        return values

    unpacked_size(blob)
    return msgpack.unpackb(
        _THREAD.decompressor.decompress(blob), use_list=False, unicode_errors="surrogateescape", list_hook=counted,
        object_hook=counted, max_array_len=longest_list, max_map_len=longest_list,
    )  # fmt: skip
