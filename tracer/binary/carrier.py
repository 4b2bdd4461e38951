"""The least executable that has the dynamic loader load a shared library. It has no code: stop it at its entry."""

import os
import struct
from typing import Any

from elftools.construct import Container
from elftools.elf.constants import P_FLAGS
from elftools.elf.enums import ENUM_DT_FLAGS_1

from tracer.binary.elf import isa_of
from tracer.binary.reader import DAMAGE, Elf
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.process import PAGE

_CODE, _DATA = 0x400000, 0x500000  # where the file's first byte would lie, for each segment
ENTRY = _CODE + PAGE // 2
_NO_SYMBOLS = PAGE // 4  # zeros
_HASH_TABLE = struct.pack("<4I", 1, 1, 0, 0)  # one bucket, which is empty
_SEGMENTS = 6
_GLIBC_LOADERS = {"ia32": "/lib/ld-linux.so.2", "x86-64": "/lib64/ld-linux-x86-64.so.2"}
_MUSL_MACHINES = {"ia32": "i386", "x86-64": "x86_64", "arm": "armhf"}  # the others go by our names


def carrier_of(library: bytes, path: str) -> bytes:
    """Raises BadInput unless the ELF file at the absolute `path` is a shared library."""
    try:
        elf: Any = Elf(library)
        isa = isa_of(elf, path)
        tags = [tag for segment in elf.iter_segments("PT_DYNAMIC") for tag in segment.iter_tags()]
        needed = [tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"]
    except DAMAGE as error:
        raise BadInput(f"{path} is cut off or damaged (its headers cannot be read); build or copy it again") from error
    is_pie = any(tag["d_tag"] == "DT_FLAGS_1" and tag["d_val"] & ENUM_DT_FLAGS_1["DF_1_PIE"] for tag in tags)
    if elf["e_type"] != "ET_DYN" or is_pie:
        raise BadInput(f"{path} is no shared library: for a program, give a golden run made by `tracer record`")
    if any(name == "libc.so" or name.startswith("libc.musl") for name in needed):
        return _executable(elf, f"/lib/ld-musl-{_MUSL_MACHINES.get(isa, isa)}.so.1", path, "libc.so")
    linux = isa_named(isa).linux
    return _executable(elf, linux.loader if linux else _GLIBC_LOADERS[isa], path, "libc.so.6")


def _executable(like: Any, loader: str, library: str, libc: str) -> bytes:
    structs = like.structs
    strings = b"\0".join(map(os.fsencode, ("", loader, library, libc, "")))
    tags = [
        ("DT_NEEDED", len(loader) + 2),
        ("DT_NEEDED", len(strings) - len(libc) - 1),
        ("DT_STRTAB", _CODE + PAGE),
        ("DT_STRSZ", len(strings)),
        ("DT_SYMTAB", _CODE + _NO_SYMBOLS),
        ("DT_HASH", _CODE + PAGE - len(_HASH_TABLE)),
        ("DT_NULL", 0),
    ]
    dynamic = b"".join(structs.Elf_Dyn.build(Container(d_tag=tag, d_val=value, d_ptr=value)) for tag, value in tags)
    first, size = structs.Elf_Ehdr.sizeof(), structs.Elf_Phdr.sizeof()
    read, write = P_FLAGS.PF_R, P_FLAGS.PF_R | P_FLAGS.PF_W

    def segment(kind: str, base: int, offset: int, length: int, flags: int) -> bytes:
        place = {"p_offset": offset, "p_vaddr": base + offset, "p_paddr": 0, "p_filesz": length, "p_memsz": length}
        return structs.Elf_Phdr.build(
            Container(p_type=kind, p_flags=flags, p_align=PAGE * (kind == "PT_LOAD"), **place)
        )

    segments = [
        segment("PT_PHDR", _CODE, first, _SEGMENTS * size, read),
        segment("PT_INTERP", _CODE, PAGE + 1, len(loader) + 1, read),
        segment("PT_LOAD", _CODE, 0, PAGE + len(strings), read | P_FLAGS.PF_X),
        segment("PT_LOAD", _DATA, first + _SEGMENTS * size, len(dynamic), write),
        segment("PT_DYNAMIC", _DATA, first + _SEGMENTS * size, len(dynamic), write),
        segment("PT_GNU_STACK", 0, 0, 0, write),
    ]
    header = dict(like.header, e_type="ET_EXEC", e_entry=ENTRY, e_phoff=first, e_phnum=_SEGMENTS)
    header |= {"e_shoff": 0, "e_shnum": 0, "e_shstrndx": 0}
    headers = b"".join([structs.Elf_Ehdr.build(Container(**header)), *segments, dynamic])
    return headers.ljust(PAGE - len(_HASH_TABLE), b"\0") + _HASH_TABLE + strings
