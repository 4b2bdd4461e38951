"""What a Cortex-M ELF file says about its processor, its memory and its reset."""

import struct
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from tracer.errors import BadInput
from tracer.process import EXECUTE, WRITE

if TYPE_CHECKING:
    from tracer.binary.elf import Executable, Segment

PROCESSORS = {10: "cortex-m3", 11: "cortex-m0", 12: "cortex-m0", 13: "cortex-m4"}  # by Tag_CPU_arch
_V7, _LATER = 10, (16, 17, 21)  # the first is that of every profile; the others are ARMv8-M's
_MOST_PARTS = 16  # of the build attributes, where one of no length would repeat for ever
_VECTORS = struct.Struct("<II")
_STACK_SYMBOLS = ("__stack", "_stack", "__StackTop", "_estack")
_SYMBOLS = (*_STACK_SYMBOLS, "__StackLimit", "__flash", "__flash_size", "__ram", "__ram_size")


class Firmware(NamedTuple):
    segments: tuple["Segment", ...]  # those that are not empty, less any of the file's own headers at their start
    stack: int | None
    reset: int  # a pointer to code
    symbols: dict[str, int]  # those that describe memory

    @property
    def written(self) -> list["Segment"]:
        return [segment for segment in self.segments if segment.permissions & WRITE]


def _attributes(elf: Any) -> dict[str, Any]:
    return {
        attribute.tag: attribute.value
        for section in elf.iter_sections("SHT_ARM_ATTRIBUTES")
        for vendor in islice(section.iter_subsections(), _MOST_PARTS)
        if vendor["vendor_name"] == "aeabi"
        for scope in islice(vendor.iter_subsubsections(), _MOST_PARTS)
        if scope.header.tag == "TAG_FILE"
        for attribute in scope.iter_attributes()
    }


@lru_cache(maxsize=8)
def processor_of(data: bytes, name: str) -> str | None:
    """Of an ARM file. None unless its build attributes name the M profile."""
    from tracer.binary.reader import DAMAGE, Elf

    try:
        attributes = _attributes(Elf(data))
    except DAMAGE:  # a program runs with its sections cut off
        return None
    architecture = attributes.get("TAG_CPU_ARCH")
    if architecture in _LATER:
        raise BadInput(f"{name} is built for ARMv8-M; build it for cortex-m0, cortex-m3 or cortex-m4")
    if architecture not in PROCESSORS or (architecture == _V7 and attributes.get("TAG_CPU_ARCH_PROFILE") != ord("M")):
        return None
    if attributes.get("TAG_FP_ARCH"):
        raise BadInput(f"{name} needs a floating-point unit, which is not modelled; build it with -mfloat-abi=soft")
    return PROCESSORS[architecture]


def _sections(data: bytes) -> tuple[int, dict[str, int]]:
    """Where in the file the first section that is loaded lies, and the symbols that describe memory."""
    from elftools.elf.constants import SH_FLAGS

    from tracer.binary.reader import DAMAGE, Elf

    try:
        elf: Any = Elf(data)
        loaded = [one for one in elf.iter_sections() if one["sh_flags"] & SH_FLAGS.SHF_ALLOC and one["sh_size"]]
        symbols = [one for table in elf.iter_sections("SHT_SYMTAB") for one in table.iter_symbols()]
    except DAMAGE:
        return 0, {}
    values = {one.name: one["st_value"] for one in symbols if one.name in _SYMBOLS and one["st_shndx"] != "SHN_UNDEF"}
    return min((one["sh_offset"] for one in loaded if one["sh_type"] != "SHT_NOBITS"), default=0), values


def _from_offset(segment: "Segment", offset: int) -> "Segment":
    cut = min(max(offset - segment.offset, 0), segment.file_size)
    return segment._replace(
        address=segment.address + cut, physical=segment.physical + cut, offset=segment.offset + cut,
        file_size=segment.file_size - cut, memory_size=segment.memory_size - cut,
    )  # fmt: skip


@lru_cache(maxsize=8)  # without shortcuts, every trial loads the program again
def firmware_of(data: bytes, program: "Executable") -> Firmware:
    """The lowest loaded bytes are the vector table if their second word points to code."""
    first_offset, symbols = _sections(data)
    segments = tuple(cut for segment in program.segments if (cut := _from_offset(segment, first_offset)).memory_size)
    stored = [segment for segment in segments if segment.file_size >= _VECTORS.size]
    if stored:
        stack, reset = _VECTORS.unpack_from(data, min(stored, key=lambda segment: segment.physical).offset)
        if any(one.permissions & EXECUTE and 0 <= reset - one.address < one.file_size for one in segments):
            return Firmware(segments, stack, reset, symbols)
    return Firmware(
        segments, next((symbols[name] for name in _STACK_SYMBOLS if name in symbols), None), program.entry, symbols
    )
