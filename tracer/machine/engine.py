"""Unicorn's C interface for compiled code: starting, stopping, and registers by word."""

import llvmlite.binding
from numba import types
from unicorn import unicorn_const as uc
from unicorn.unicorn_py3.unicorn import uclib

from tracer.compiled import Record, address_of, call_back, compiled, inlined, load_half_word, load_word, widened
from tracer.isa.base import DS, ES, FS, GS
from tracer.isa.x86.registers import AC, FLAGS, FPCW, MXCSR, MXCSR_MASKS, SEGMENTS, TF, X87_MASKS
from tracer.machine.state import (
    BY_UNMASKED_SSE,
    BY_UNMASKED_X87,
    FAST,
    FOLLOWS_STACK,
    FOLLOWS_X87,
    HIGH,
    LOW,
    NARROW,
    STEPPING,
)
from tracer.trace.tables import REGISTER_WORDS

# Calling by symbol, rather than through a ctypes pointer, is what lets Numba cache the callers.
llvmlite.binding.load_library_permanently(uclib._name)


def _external(name: str, arguments: int) -> types.ExternalFunction:
    return types.ExternalFunction(name, types.int32(*[types.int64] * arguments))


uc_emu_start = _external("uc_emu_start", 5)
uc_emu_stop = _external("uc_emu_stop", 1)
uc_reg_read = _external("uc_reg_read", 3)
uc_reg_write = _external("uc_reg_write", 3)
uc_context_save = _external("uc_context_save", 2)
uc_context_restore = _external("uc_context_restore", 2)
uc_hook_add = _external("uc_hook_add", 7)
uc_hook_del = _external("uc_hook_del", 2)
uc_ctl = _external("uc_ctl", 4)
memcpy = _external("memcpy", 3)
memset = _external("memset", 3)
memcmp = _external("memcmp", 3)


def _control(kind: int, arguments: int) -> int:
    return kind | arguments << 26 | uc.UC_CTL_IO_WRITE << 30


REMOVE_TRANSLATIONS = _control(uc.UC_CTL_TB_REMOVE_CACHE, 2)
FLUSH_TRANSLATIONS = _control(uc.UC_CTL_TB_FLUSH, 0)
FLUSH_TLB = _control(uc.UC_CTL_TLB_FLUSH, 0)
NOTHING_RESERVED = -1
_DATA_SEGMENTS = ((SEGMENTS["ds"], DS), (SEGMENTS["es"], ES), (SEGMENTS["fs"], FS), (SEGMENTS["gs"], GS))


@inlined
def scratch(cpu: Record) -> int:
    return address_of(cpu.scratch)


@inlined
def advance(cpu: Record) -> int:
    """See `tracer.machine.run.run_on`."""
    return call_back(cpu.advance, address_of(cpu))


@inlined
def control_both(cpu: Record, control: int, first: int, second: int) -> None:
    uc_ctl(cpu.engines[FAST], control, first, second)
    uc_ctl(cpu.engines[STEPPING], control, first, second)


@inlined
def stop(cpu: Record, reason: int, address: int) -> None:
    """From a hook: stop before the instruction at `address`."""
    cpu.stop, cpu.thread.pc = reason, address
    uc_emu_stop(cpu.engines[cpu.engine])


@inlined
def read_word(cpu: Record, word: int) -> int:
    identity = cpu.register_ids[word]
    if identity <= 0:
        return cpu.thread.kept[~identity] if identity else 0
    cpu.scratch[0] = cpu.scratch[1] = 0
    uc_reg_read(cpu.engines[cpu.engine], identity, scratch(cpu))
    form = cpu.register_forms[word]
    if form == NARROW:  # a load that is wider than the store before it stalls
        return load_half_word(scratch(cpu))
    return cpu.scratch[1] if form == HIGH else cpu.scratch[0]


@compiled
def read_registers(cpu: Record, registers: Record) -> None:
    """Every word but the program counter's."""
    engine = cpu.engines[cpu.engine]
    for word in range(REGISTER_WORDS):
        registers[word] = 0
    for word in range(REGISTER_WORDS):
        identity = cpu.register_ids[word]
        if identity < 0:
            registers[word] = cpu.thread.kept[~identity]
        elif identity and word != cpu.pc_word and cpu.register_forms[word] != HIGH:
            uc_reg_read(engine, identity, address_of(registers) + 8 * word)


@compiled
def get_word(cpu: Record, word: int) -> int:
    return cpu.thread.pc if word == cpu.pc_word else read_word(cpu, word)


@inlined
def code_address(cpu: Record, pointer: int) -> int:
    return pointer & ~widened(cpu.has_thumb)


@compiled
def set_word(cpu: Record, word: int, value: int) -> None:
    identity, form = cpu.register_ids[word], cpu.register_forms[word]
    if word == cpu.pc_word:
        cpu.thread.pc = code_address(cpu, value)
    elif identity > 0:
        if form >= LOW:
            read_word(cpu, word)  # for the register's other word
        if word == cpu.flags_word and cpu.written_flags_id:
            identity = cpu.written_flags_id
        if word == cpu.stack_word and cpu.rounds_stack:
            value &= ~cpu.stack_mask
        cpu.scratch[1 if form == HIGH else 0] = value
        uc_reg_write(cpu.engines[cpu.engine], identity, scratch(cpu))
        if cpu.is_x86:
            _note_restrictions(cpu, word, value)
        elif word == cpu.stack_word and value & cpu.stack_mask:
            cpu.thread.strict |= FOLLOWS_STACK
    elif identity:
        cpu.thread.kept[~identity] = value


@inlined
def _note_restrictions(cpu: Record, word: int, value: int) -> None:
    """The emulator checks no null segments, alignment or floating-point exceptions, so we must know when to."""
    thread = cpu.thread
    if word == FLAGS:
        thread.strict = thread.strict & FOLLOWS_X87 | value & (AC | TF)
    if word == FPCW and ~value & X87_MASKS and not thread.strict & FOLLOWS_X87:
        cpu.ending.by = BY_UNMASKED_X87
    if word == MXCSR and ~value & MXCSR_MASKS:
        cpu.ending.by = BY_UNMASKED_SSE
    for segment_word, bit in _DATA_SEGMENTS:
        if word == segment_word and cpu.pointer_size == 4:
            thread.null_segments = thread.null_segments | bit if value < 4 else thread.null_segments & ~bit


@compiled
def save_context(cpu: Record, context: int) -> int:
    """Returns the word that the context leaves out."""
    uc_context_save(cpu.engines[cpu.engine], context)
    return read_word(cpu, cpu.outside_word)


@compiled
def restore_context(cpu: Record, context: int, outside: int) -> None:
    uc_context_restore(cpu.engines[cpu.engine], context)
    if cpu.outside_word:
        set_word(cpu, cpu.outside_word, outside)


@inlined
def monitor_word(cpu: Record, context: int, n: int) -> int:
    """Of a context's exclusive monitor, or reservation. Once that is clear, what it had loaded no longer counts."""
    start = context + cpu.monitor_offset
    return NOTHING_RESERVED if load_word(start) == NOTHING_RESERVED else load_word(start + 8 * n)


@compiled
def switch_engine(cpu: Record, engine: int) -> None:
    if engine != cpu.engine:
        outside = save_context(cpu, cpu.context)
        cpu.engine = engine
        restore_context(cpu, cpu.context, outside)
