"""Damaging files under a seed, in ways that get past their checksums."""

import random
import struct

import msgpack
import zstandard

_TRAILER = struct.Struct("<QQ8s")
_NUMBERS = (0, 1, -1, 7, 104, 255, 1 << 15, (1 << 31) - 1, 1 << 32, 1 << 47, (1 << 63) - 1, (1 << 64) - 1, -(1 << 63))
_OTHERS = (None, True, 0.5, "", "x", "../x", "\x1b[2J", b"", [], {}, [[]])


def damaged_bytes(data, draw):
    changed = bytearray(data)
    if not data or draw.random() < 0.15:
        return bytes(changed[: draw.randrange(len(data) + 1)]) + draw.randbytes(draw.choice([0, 0, 8]))
    for _ in range(draw.choice([1, 1, 4, 32])):
        changed[draw.randrange(len(data))] = draw.choice([0, 1, 9, 0x7F, 0x80, 0xFF, draw.randrange(256)])
    return bytes(changed)


def damaged_value(value, draw):
    """With one part changed, dropped or repeated."""
    if isinstance(value, list | dict) and value and draw.random() < 0.95:
        changed, key = value.copy(), draw.choice([*value] if isinstance(value, dict) else range(len(value)))
        if isinstance(value, list) and isinstance(value[-1], bytes) and draw.random() < 0.8:
            key = -1  # a column's data
        if draw.random() < 0.04:
            del changed[key]
        elif isinstance(value, list) and draw.random() < 0.04:
            changed.append(value[key])
        else:
            changed[key] = damaged_value(value[key], draw)
        return changed
    if isinstance(value, bytes) and draw.random() < 0.95:
        return damaged_bytes(value, draw)
    if isinstance(value, int) and draw.random() < 0.9:
        return draw.choice([*_NUMBERS, value ^ 1, value // 2, value ^ 4096])
    return draw.choice([*_OTHERS, *_NUMBERS[:3]])


class TraceParts:
    """A trace's blobs, by docs/formats.md."""

    def __init__(self, path):
        self._data = bytearray(path.read_bytes())
        *extent, _ = _TRAILER.unpack(self._data[-_TRAILER.size :])
        self.index = self.read(extent)

    def read(self, extent):
        offset, size = extent
        return msgpack.unpackb(zstandard.decompress(self._data[offset : offset + size]))

    def add_frame(self, frame):
        self._data += frame
        return [len(self._data) - len(frame), len(frame)]

    def add(self, value):
        return self.add_frame(zstandard.compress(msgpack.packb(value), 1))

    def save(self, path):
        extent = self.add(self.index)
        path.write_bytes(self._data + _TRAILER.pack(*extent, b"tracend\n"))
        return path


def damaged_trace(source, target, seed):
    draw, parts = random.Random(seed), TraceParts(source)
    index, chunk = parts.index, draw.choice(parts.index["chunks"])
    holder, key = draw.choice([(index, "code"), (index, "code"), (chunk, 0), *[(chunk, 1)] * 4, *[(None, None)] * 3])
    if holder:
        holder[key] = parts.add(damaged_value(parts.read(holder[key]), draw))
    elif draw.random() < 0.6:
        index["summary"] = damaged_value(index["summary"], draw)
    else:
        parts.index = damaged_value(index, draw)
    return parts.save(target)
