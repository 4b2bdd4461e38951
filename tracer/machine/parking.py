"""The registers of the threads that do not run.

They lie in pages that no guest can map, so snapshots and comparisons of memory take them in. A slot that is not in use
is zero, which gives equal states one form.
"""

from tracer.compiled import Record, address_of, compiled, entry, inlined, layout, record_at, store_word
from tracer.isa.x86.registers import FS_BASE, GS_BASE, SEGMENTS
from tracer.machine.engine import (
    NOTHING_RESERVED,
    memcpy,
    memset,
    read_registers,
    restore_context,
    save_context,
    set_word,
)
from tracer.machine.pages import writable_address
from tracer.machine.state import PAGE_BITS, cpu_at
from tracer.trace.tables import REGISTER_WORDS
from tracer.words import WORD

PARKED_AT = 1 << 54
_SLOT_SIZE = 1024  # divides a page
_FIRST_DESCRIPTOR, _DESCRIPTORS_SIZE = 12 * WORD, 3 * WORD  # IA-32's, for thread-local storage
_DATA_SEGMENTS = tuple(SEGMENTS[name] for name in ("ds", "es", "fs", "gs"))

PARKED = layout(
    pc="i8",
    last_pc="i8",
    mode="i8",
    last_mode="i8",
    x87_flags="i8",
    x87_saved="i8",
    descriptors=("u1", _DESCRIPTORS_SIZE),
    registers=("i8", REGISTER_WORDS),
)
assert PARKED.itemsize <= _SLOT_SIZE
_parked_at = record_at(PARKED)


@inlined
def _parked(cpu: Record, slot: int) -> Record:
    return _parked_at(writable_address(cpu, PARKED_AT + slot * _SLOT_SIZE, _SLOT_SIZE))


@inlined
def _descriptors(cpu: Record) -> int:
    return writable_address(cpu, (cpu.descriptor_page << PAGE_BITS) + _FIRST_DESCRIPTOR, _DESCRIPTORS_SIZE)


@inlined
def _has_descriptors(cpu: Record) -> bool:
    return cpu.is_x86 and cpu.pointer_size == 4


@inlined
def _copy_place(target: Record, source: Record) -> None:
    target.pc, target.last_pc, target.mode, target.last_mode = source.pc, source.last_pc, source.mode, source.last_mode
    target.x87_flags, target.x87_saved = source.x87_flags, source.x87_saved


@compiled
def park(cpu: Record, slot: int) -> None:
    parked = _parked(cpu, slot)
    _copy_place(parked, cpu.thread)
    read_registers(cpu, parked.registers)
    if _has_descriptors(cpu):
        memcpy(address_of(parked.descriptors), _descriptors(cpu), _DESCRIPTORS_SIZE)


@compiled
def _reload_segments(cpu: Record, parked: Record) -> None:
    """An equal selector may now mean another base, and loading one clears the base."""
    if _has_descriptors(cpu):
        memcpy(_descriptors(cpu), address_of(parked.descriptors), _DESCRIPTORS_SIZE)
        for word in _DATA_SEGMENTS:
            set_word(cpu, word, parked.registers[word])
    for word in (FS_BASE, GS_BASE):
        set_word(cpu, word, parked.registers[word])


@compiled
def _clear_monitor(cpu: Record) -> None:
    outside = save_context(cpu, cpu.context)
    store_word(cpu.context + cpu.monitor_offset, NOTHING_RESERVED)
    restore_context(cpu, cpu.context, outside)


@compiled
def unpark(cpu: Record, slot: int) -> None:
    parked = _parked(cpu, slot)
    read_registers(cpu, cpu.operands)
    for word in range(REGISTER_WORDS):
        if parked.registers[word] != cpu.operands[word]:
            set_word(cpu, word, parked.registers[word])
    if cpu.is_x86:
        _reload_segments(cpu, parked)
    if cpu.monitor_words:
        _clear_monitor(cpu)
    _copy_place(cpu.thread, parked)
    memset(address_of(parked), 0, _SLOT_SIZE)


@entry
def move_registers(cpu_address: int, slot: int, parks: bool) -> None:
    if parks:
        park(cpu_at(cpu_address), slot)
    else:
        unpark(cpu_at(cpu_address), slot)
