"""What the unwinder knows of functions: where they lie, and the landing pads at which it may enter them."""

import io
import struct
from collections.abc import Iterator

from elftools.common.construct_utils import ULEB128
from elftools.dwarf.callframe import FDE

from tracer.binary.dwarf import Range
from tracer.binary.module import Module

_OMITTED = 0xFF
_SIZES = {2: 2, 3: 4, 4: 8, 10: 2, 11: 4, 12: 8}  # by the low half of a pointer's encoding; others are LEB128
_LONGEST_HEADER = 32
_CANNOT_UNWIND, _COMPACT = 1, 1 << 31  # in ARM's tables


def landing_pads(module: Module) -> set[int]:
    """At run-time addresses."""
    with module.debug.parsing():
        tables = [*_dwarf_tables(module), *_arm_tables(module)]
        return {start + offset for start, table in tables for offset in _offsets(module, table) if offset}


def unwound_code(module: Module) -> list[Range]:
    """The functions that `.eh_frame` describes, which stripping leaves. At link-time addresses."""
    with module.debug.parsing():
        spans = ((entry["initial_location"], entry["address_range"]) for entry in _frame_entries(module))
        return [(start, start + size) for start, size in spans if size]


def _frame_entries(module: Module) -> Iterator[FDE]:
    entries = module.debug.dwarf.EH_CFI_entries() if module.debug.dwarf.has_EH_CFI() else ()
    return (entry for entry in entries if isinstance(entry, FDE) and module.debug.is_code(entry["initial_location"]))


def _dwarf_tables(module: Module) -> Iterator[tuple[int, int]]:
    """Each function's start, and its table."""
    if any(section.name == ".gcc_except_table" for section in module.sections):
        for entry in _frame_entries(module):
            if entry.lsda_pointer:
                yield module.run_time(entry["initial_location"]), module.run_time(entry.lsda_pointer)


def _relative(place: int, word: int) -> int:
    return place + (word & 0x3FFFFFFF) - (word & 0x40000000)


def _arm_tables(module: Module) -> Iterator[tuple[int, int]]:
    """The table follows the personality routine and the unwinding instructions."""
    for index in (section for section in module.sections if section["sh_type"] == "SHT_ARM_EXIDX"):
        for number, (function, entry) in enumerate(struct.iter_unpack("<II", index.data())):
            place = module.run_time(index["sh_addr"]) + 8 * number
            if entry != _CANNOT_UNWIND and not entry & _COMPACT:
                record = _relative(place + 4, entry)
                personality, more_words = struct.unpack("<I3xB", module.read(record, 8).ljust(8, b"\xff"))
                if not personality & _COMPACT:
                    yield _relative(place, function) & ~1, record + 8 + 4 * more_words


def _number(stream: io.BytesIO, encoding: int = 1) -> int:
    size = _SIZES.get(encoding & 0xF)
    return int.from_bytes(stream.read(size), "little") if size else ULEB128("").parse_stream(stream)


def _offsets(module: Module, table: int) -> Iterator[int]:
    header = io.BytesIO(module.read(table, _LONGEST_HEADER))
    if header.read(1) != bytes([_OMITTED]):  # its pads count from elsewhere, which neither gcc nor rustc asks for
        return
    if header.read(1)[0] != _OMITTED:
        _number(header)  # the distance to the types
    encoding, size = header.read(1)[0], _number(header)
    calls = io.BytesIO(module.read(table + header.tell(), size))
    while calls.tell() < size:
        _start, _length, pad = (_number(calls, encoding) for _ in range(3))
        _number(calls)  # the action
        yield pad
