"""Checking that a file is an executable that we can run, and reading what a kernel needs to load it."""

import os
from typing import TYPE_CHECKING, NamedTuple

from tracer.binary.firmware import processor_of
from tracer.errors import BadInput
from tracer.isa import ISAS
from tracer.process import EXECUTE, PAGE, READ, WRITE

if TYPE_CHECKING:
    from tracer.binary.reader import Elf

MACH_O_MAGIC = (b"\xfe\xed\xfa\xce", b"\xfe\xed\xfa\xcf", b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
SEGMENT_FLAGS = {4: READ, 2: WRITE, 1: EXECUTE}


class Segment(NamedTuple):
    address: int  # at link time
    memory_size: int
    offset: int
    file_size: int
    permissions: int
    alignment: int
    physical: int  # where bare metal stores its bytes


class Executable(NamedTuple):
    isa: str
    position_independent: bool
    entry: int  # at link time
    segments: tuple[Segment, ...]  # those that are loaded
    interpreter: str | None
    stack_permissions: int | None  # None without PT_GNU_STACK
    headers_offset: int  # of the program headers, in the file
    header_size: int
    header_count: int


def parse_executable(data: bytes, name: str, cpu: str | None = None) -> Executable:
    """Raises BadInput, about the file called `name`, unless we can run it. `cpu` overrides its build attributes."""
    # Slow to import, and a campaign's workers need it only once they start a program.
    from tracer.binary.reader import DAMAGE, Elf

    _check_format(data, name)
    try:
        executable = _read(Elf(data), data, name, cpu)
    except DAMAGE as error:
        raise _damaged(name, "its headers cannot be read") from error
    _check_segments(executable, len(data), name)
    return executable


def _check_format(data: bytes, name: str) -> None:
    if not data:
        raise BadInput(f"{name} is empty; give a Linux executable")
    if data.startswith(b"#!"):
        interpreter = os.fsdecode(data[2:256].split(b"\n")[0].strip())
        raise BadInput(f"{name} is a script; record its interpreter instead: {interpreter} {name}")
    if data.startswith(MACH_O_MAGIC):
        raise BadInput(f"{name} is a Mach-O (macOS) file; build it for Linux")
    if data.startswith(b"MZ"):
        raise BadInput(f"{name} is a PE (Windows) file; build it for Linux")
    if not data.startswith(b"\x7fELF"):
        raise BadInput(f"{name} is not an ELF file; give a Linux executable")


def _damaged(name: str, how: str) -> BadInput:
    return BadInput(f"{name} is cut off or damaged ({how}); build or copy it again")


def isa_of(elf: "Elf", name: str) -> str:
    kind = (elf["e_machine"], elf.elfclass)
    if kind == ("EM_X86_64", 32):
        raise BadInput(f"{name} uses the x32 ABI, which is not supported; build it for IA-32 or x86-64")
    fitting = [isa for isa, listing in ISAS.items() if (listing.elf_machine, listing.elf_class) == kind]
    if not fitting or not elf.little_endian:
        known = elf.get_machine_arch()
        architecture = f"an unknown architecture ({elf['e_machine']})" if known == "<unknown>" else known
        variant = "" if elf.little_endian else "big-endian "
        if not fitting and any(listing.elf_machine == elf["e_machine"] for listing in ISAS.values()):
            variant += f"{elf.elfclass}-bit "
        titles = ", ".join(listing.title for listing in ISAS.values())
        raise BadInput(f"{name} is built for {variant}{architecture}; the supported ones are {titles}")
    return fitting[0]


def _read(elf: "Elf", data: bytes, name: str, cpu: str | None) -> Executable:
    isa = isa_of(elf, name)
    if cpu and isa != "arm":
        raise BadInput(f"{name} is built for {ISAS[isa].title}, and {cpu} cannot run it; leave out --cpu")
    if isa == "arm":
        isa = cpu or processor_of(data, name) or isa
    if elf["e_type"] == "ET_REL":
        raise BadInput(f"{name} is an object file; link it into an executable")
    if elf["e_type"] == "ET_CORE":
        raise BadInput(f"{name} is a core dump; give the executable")
    if elf["e_type"] not in ("ET_EXEC", "ET_DYN"):
        raise _damaged(name, "its type is unknown")
    if not elf["e_entry"] and not ISAS[isa].is_bare:
        raise BadInput(f"{name} is a shared library with no entry point; record a program that uses it")
    segments, interpreter, stack = [], None, None
    for header in elf.program_headers:
        permissions = sum(bit for flag, bit in SEGMENT_FLAGS.items() if header.p_flags & flag)
        if header.p_type == "PT_LOAD":
            place = header.p_vaddr, header.p_memsz, header.p_offset, header.p_filesz
            segments.append(Segment(*place, permissions, header.p_align, header.p_paddr))
        elif header.p_type == "PT_INTERP":
            interpreter = os.fsdecode(data[header.p_offset : header.p_offset + header.p_filesz].split(b"\0")[0])
        elif header.p_type == "PT_GNU_STACK":
            stack = permissions
    return Executable(
        isa=isa,
        position_independent=elf["e_type"] == "ET_DYN",
        entry=elf["e_entry"],
        segments=tuple(segments),
        interpreter=interpreter,
        stack_permissions=stack,
        headers_offset=elf["e_phoff"],
        header_size=elf["e_phentsize"],
        header_count=elf["e_phnum"],
    )


def _check_segments(executable: Executable, size: int, name: str) -> None:
    if not any(segment.memory_size for segment in executable.segments):
        raise _damaged(name, "it has nothing to load")
    for segment in executable.segments:
        if segment.file_size and segment.offset + segment.file_size > size:
            raise _damaged(name, "a segment runs past the end of the file")
        is_paged = segment.file_size and not ISAS[executable.isa].is_bare
        if segment.file_size > segment.memory_size or (is_paged and (segment.address - segment.offset) % PAGE):
            raise _damaged(name, "a segment cannot be mapped")
