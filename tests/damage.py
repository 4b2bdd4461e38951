"""Damaging files under a seed, in ways that get past their checksums."""

import io
import json
import random
import re
import sqlite3
import struct
from contextlib import closing, suppress

import msgpack
import zstandard
from elftools.elf.elffile import ELFFile

_TRAILER = struct.Struct("<QQ8s")
_NUMBERS = (0, 1, -1, 7, 104, 255, 1 << 15, (1 << 31) - 1, 1 << 32, 1 << 47, (1 << 63) - 1, (1 << 64) - 1, -(1 << 63))
_OTHERS = (None, True, 0.5, "", "x", "../x", "\x1b[2J", b"", [], {}, [[]])
_WORDS = (
    "",
    *'",;:=#*[]-.+\n\t\0\x1b',
    "\u00b2",
    "\u0663",
    "nan",
    "inf",
    "1e999",
    "0.5",
    "9" * 5000,
    "0x" + "f" * 5000,
    "[" * 2000,
)
# One of each model, for `guests/gauge.c`.
FAULTS = (
    "encoding:at=filter+4,bit=11", "dest:at=filter+4,hit=2,mask=0x10,every=2,times=3", "skip:at=filter+4,hit=1,count=2",
    "reg:name=rsp,step=900,bit=3;reg:name=rax,time=2us,stuck1=4,for=10", "mem:address=0x7fffffffe000,step=900,value=7",
    "var:name=sensor,on=write,hit=1,add=4", "var:name=sensor,time=3,clock=past.count,bit=1",
    "arg:function=filter,index=1,hit=1,value=0", "ret:function=filter,hit=2,value=0",
    "syscall:name=read,hit=1,errno=EIO", "syscall:name=writev,hit=1,short=1",
    'mutate:at="gauge.c:24",operator=missing-assignment',
)  # fmt: skip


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


def with_executable(source, target, image):
    """The trace, with other bytes as its program."""
    parts = TraceParts(source)
    parts.index["files"][parts.index["summary"]["launch"]["executable"]] |= {
        "data": parts.add(image),
        "size": len(image),
    }
    return parts.save(target)


def damaged_elf(image, seed):
    """In its headers, or in one section that is not the program's own code or data."""
    draw, elf = random.Random(seed), ELFFile(io.BytesIO(image))
    kept = (".text", ".rodata", ".data", ".bss", ".init", ".fini", ".comment")
    sections = [one for one in elf.iter_sections() if one["sh_size"] and one.name not in kept]
    debug = [one for one in sections if one.name.endswith(("_info", "_abbrev", "_line", "lists", "_frame", "symtab"))]
    start, size = draw.choice(
        [(0, elf["e_ehsize"]), (elf["e_phoff"], elf["e_phnum"] * elf["e_phentsize"])]
        + [(elf["e_shoff"], elf["e_shnum"] * elf["e_shentsize"])] * 2
        + [(one["sh_offset"], one["sh_size"]) for one in draw.choices(sections, k=2) + draw.choices(debug, k=8)]
    )
    size = min(size, draw.choice([size, 4096]))  # the user's own unit comes early
    part = image[start : start + size]
    return image[:start] + damaged_bytes(part, draw).ljust(len(part), b"\0")[: len(part)] + image[start + size :]


def _damaged_cell(value, draw):
    if isinstance(value, str) and draw.random() < 0.6:
        try:
            return json.dumps(damaged_value(json.loads(value), draw), default=repr)
        except ValueError:
            return damaged_text(value, draw)
    changed = damaged_value(value, draw)
    return repr(changed) if isinstance(changed, list | dict) or changed == (1 << 64) - 1 else changed


def damaged_results(source, target, seed):
    draw = random.Random(seed)
    if draw.random() < 0.15:
        target.write_bytes(damaged_bytes(source.read_bytes(), draw))
        return target
    target.write_bytes(source.read_bytes())
    with closing(sqlite3.connect(target)) as file, file, suppress(sqlite3.IntegrityError, OverflowError):
        names = [name for (name,) in file.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()]
        filled = [name for name in names if file.execute(f"SELECT 1 FROM {name}").fetchone()]
        table = draw.choice([*filled, "runs", "targets", *["settings"] * 5])
        rows = file.execute(f"SELECT rowid, * FROM {table}")
        columns, (row, *values) = [column for column, *_ in rows.description[1:]], draw.choice(rows.fetchall())
        column = "value" if table == "settings" and draw.random() < 0.9 else draw.choice(columns)
        where = draw.choice([f"rowid = {row}"] * 3 + ["1"] * (table != "settings"))
        if draw.random() < 0.1:
            file.execute(draw.choice([f"DROP TABLE {table}", *[f"DELETE FROM {table} WHERE {where}"] * 3]))
        else:
            changed = _damaged_cell(values[columns.index(column)], draw)
            file.execute(f"UPDATE {table} SET {column} = ? WHERE {where}", [changed])
    return target


def damaged_text(text, draw):
    """With a word, a number or a mark changed, dropped or repeated."""
    words = re.findall(r"\w+|\W", text) or [""]
    for _ in range(draw.choice([1, 1, 2])):
        at = draw.choice([n for n, word in enumerate(words) if word[:1].isdigit() or draw.random() < 0.4] or [0])
        is_number = words[at][:1].isdigit() and draw.random() < 0.7
        others = [str(draw.choice(_NUMBERS))] if is_number else [*_WORDS, *draw.choices(words, k=8), words[at] * 2]
        words[at] = draw.choice(others)
    return "".join(words)
