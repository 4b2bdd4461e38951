"""The addresses that the linker has fixed, through which code reaches its globals."""

from elftools.elf.relocation import RelocationSection

from tracer.binary.dataflow import Constants
from tracer.binary.module import Module
from tracer.binary.reader import parsing
from tracer.isa.base import Isa


def _table(module: Module, size: int) -> dict[int, int]:
    """The slots that point into the module itself, at link-time addresses."""
    slots = {
        section["sh_addr"] + at: int.from_bytes(data[at : at + size], "little")
        for section, data in ((one, one.data()) for one in module.sections if one.name == ".got")
        for at in range(0, len(data), size)
    }
    for section in (one for one in module.sections if isinstance(one, RelocationSection)):
        for relocation in (one for one in section.iter_relocations() if one["r_offset"] in slots):
            if relocation["r_info_sym"] or section.name.endswith("plt"):
                del slots[relocation["r_offset"]]
            elif relocation.is_RELA():
                slots[relocation["r_offset"]] = relocation["r_addend"]
    return {slot: to for slot, to in slots.items() if to and module.start <= module.run_time(to) < module.end}


def constants_of(module: Module, isa: Isa) -> Constants:
    with parsing(module.path, "relocations"):
        table = _table(module, isa.pointer_size)
    return Constants(
        {isa.register(name).word: value for name, value in module.pinned.items()},
        {module.run_time(slot): module.run_time(to) for slot, to in table.items()},
    )
