"""Setting up the two Unicorn engines, their shared arena and the record that their hooks work on."""

import ctypes
import functools
import mmap
import weakref
from typing import Any

import numpy as np
from unicorn import Uc, UcError
from unicorn import unicorn_const as uc
from unicorn.arm_const import UC_ARM_REG_CPSR
from unicorn.unicorn_py3.unicorn import UcContext, uclib
from unicorn.x86_const import UC_X86_INS_CPUID

from tracer.isa.base import Isa
from tracer.machine import hardware, x86
from tracer.machine.decoded import NOT_DECODED
from tracer.machine.hooks import hook_addresses
from tracer.machine.pages import FIRST_FRAME, HALT_FRAME, UNMAPPED
from tracer.machine.registers import describe_registers
from tracer.machine.run import get_word_at, set_word_at
from tracer.machine.state import CPU, FAST, MOST_FRAMES, NEVER, NO_ADDRESS, NO_FLAGS, PAGE_BITS, STEPPING, UNDESCRIBED
from tracer.process import PAGE
from tracer.trace.tables import ZERO_WORD

_TRANSLATION_BUFFER = 64 << 20
_MOST_NARROW_FRAMES = (7 << 29) // PAGE  # an emulator with 32-bit addresses wraps around in a larger arena
_HLT = b"\xf4"
_NO_RESERVE = 0x4000  # MAP_NORESERVE, which Python names only from 3.13
_as_ctypes = functools.cache(np.ctypeslib.as_ctypes_type)


def lazy_memory(size: int) -> mmap.mmap:
    """Zeros that cost nothing until they are written."""
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)


def address_of_buffer(buffer: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def lazy_record(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """Two views of one new record: with ctypes, quick for single fields, and with NumPy, for its arrays."""
    memory = lazy_memory(dtype.itemsize)
    return _as_ctypes(dtype).from_buffer(memory), np.frombuffer(memory, dtype)[0]


class Emulators:
    def __init__(self, isa: Isa, memory_limit: int) -> None:
        self.cpu, self.arrays = lazy_record(CPU)
        self.address = ctypes.addressof(self.cpu)
        cpu = self.cpu
        cpu.is_x86, cpu.has_thumb = isa.hardware is None, isa.has_thumb
        cpu.has_alias = cpu.is_x86 or isa.pointer_size == 8
        # Pages that were unmapped keep their frames.
        cpu.frame_capacity = min(2 * memory_limit // PAGE, MOST_FRAMES if cpu.has_alias else _MOST_NARROW_FRAMES)
        self._arena = lazy_memory(cpu.frame_capacity * PAGE)
        self._arena[HALT_FRAME * PAGE : (HALT_FRAME + 1) * PAGE] = _HLT * PAGE
        cpu.arena, cpu.frame_count = address_of_buffer(self._arena), FIRST_FRAME
        cpu.call.idle_until, cpu.repair.flags = -1, NO_FLAGS
        cpu.decoded_count = NOT_DECODED + 1
        cpu.decoded[NOT_DECODED].address = cpu.breakpoint = cpu.tick_address = cpu.thread.last_pc = NO_ADDRESS
        cpu.decoded[NOT_DECODED].entry = UNDESCRIBED
        cpu.until = cpu.poll = cpu.landmark_limit = cpu.thread.kernel.alarm = cpu.thread.turn.end = NEVER
        self._engines = [self._new_engine(isa), self._new_engine(isa)]
        cpu.engines[:] = [engine._uch.value for engine in self._engines]
        for engine in self._engines:  # a Cortex-M's context holds pointers, which the engine that has it last frees
            weakref.finalize(self, engine.context_restore, engine.context_save())
        self._describe(isa)
        self._add_hooks()
        self._contexts: dict[int, tuple[UcContext, int]] = {}  # by address, with the word that each leaves out
        cpu.context = self.new_context()

    def _describe(self, isa: Isa) -> None:
        cpu, described = self.cpu, isa.hardware
        if described:
            identities = {word: hardware.register_id(described, name) for word, name in described.registers.items()}
            fixed = (isa.pc_word, isa.flags_word, *isa.control_words, *isa.storage.controls)
            cpu.stack_mask, cpu.ignored_address_bits = described.stack_alignment - 1, ~described.address_mask
            describe_registers(cpu, isa, identities, {isa.stack_word: cpu.stack_mask} | dict.fromkeys(fixed, -1))
            cpu.exception_skew, cpu.descriptor_page = described.exception_skew, UNMAPPED
            cpu.written_flags_id = hardware.register_id(described, name) if (name := described.written_flags) else 0
            cpu.monitor_offset, cpu.monitor_words = described.monitor_offset, described.monitor_words
            cpu.rounds_stack, cpu.only_thumb = described.rounds_stack, described.only_thumb
            cpu.outside_word = isa.register(described.outside_context).word if described.outside_context else ZERO_WORD
        else:
            describe_registers(cpu, isa, x86.register_ids(isa), x86.FIXED_BITS)
            cpu.descriptor_page = x86.descriptor_address(isa) >> PAGE_BITS
        for number, meaning in (described.exceptions if described else x86.EXCEPTIONS).items():
            cpu.exceptions[number].signal, cpu.exceptions[number].cause = meaning
        if isa.has_thumb:
            cpu.status_id, cpu.no_exits_flags[:] = UC_ARM_REG_CPSR, list(map(hardware.no_exits_flag, self._engines))

    def _new_engine(self, isa: Isa) -> Uc:
        engine: Any = hardware.new_engine(isa.hardware) if isa.hardware else x86.new_engine(isa)
        engine.ctl_set_tcg_buffer_size(_TRANSLATION_BUFFER)
        if isa.hardware:
            hardware.boot(engine, isa.hardware)
        else:
            x86.enter_ring_3(engine, isa)
        engine.ctl_set_tlb_mode(uc.UC_TLB_VIRTUAL)
        engine.ctl_exits_enabled(True)  # with none set, no address ends the run
        engine.ctl_flush_tb()
        engine.mem_map_ptr(0, len(self._arena), uc.UC_PROT_ALL, self.cpu.arena)
        return engine

    def _add_hooks(self) -> None:
        hooks = hook_addresses()
        self.cpu.advance, self.cpu.check_hook = hooks.advance, hooks.checked_instruction
        self._add_hook(FAST, uc.UC_HOOK_BLOCK, hooks.block)
        self._add_hook(FAST, uc.UC_HOOK_EDGE_GENERATED, hooks.translation)
        self._add_hook(STEPPING, uc.UC_HOOK_CODE, hooks.instruction)
        for engine in (FAST, STEPPING):
            self._add_hook(engine, uc.UC_HOOK_TLB_FILL, hooks.tlb_miss)
            self._add_hook(engine, uc.UC_HOOK_INTR, hooks.exception)
            if self.cpu.is_x86:
                self._add_hook(engine, uc.UC_HOOK_INSN, hooks.cpuid, UC_X86_INS_CPUID)

    def _add_hook(self, engine: int, kind: int, callback: int, instruction: int = 0) -> None:
        """Unicorn's own wrapper would put Python between it and the callback."""
        everywhere = ctypes.c_uint64(1), ctypes.c_uint64(0), ctypes.c_int(instruction)
        pointers = ctypes.c_void_p(callback), ctypes.c_void_p(self.address)
        if error := uclib.uc_hook_add(
            self._engines[engine]._uch, ctypes.byref(ctypes.c_size_t()), kind, *pointers, *everywhere
        ):
            raise UcError(error)

    def new_context(self) -> int:
        """The address of a copy of the registers as they are now, which lives as long as the engines."""
        context = self._engines[self.cpu.engine].context_save()
        self._contexts[context.context.value] = context, get_word_at(self.address, self.cpu.outside_word)
        return context.context.value

    def load_context(self, context: int) -> None:
        uclib.uc_context_restore(self._engines[self.cpu.engine]._uch, ctypes.c_void_p(context))
        set_word_at(self.address, self.cpu.outside_word, self._contexts[context][1])

    def set_barriers(self, addresses: set[int]) -> None:
        """The engines stop at these without translating them."""
        for engine in self._engines:
            engine.ctl_set_exits(list(addresses))
