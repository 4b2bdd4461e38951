"""The instructions that we run ourselves, because the emulator refuses them, gets them wrong, or asks the host."""

import hashlib
import math
import struct
from collections.abc import Callable
from signal import SIGSEGV

import iced_x86 as iced
from iced_x86 import Instruction, OpKind

from tracer.isa.base import Processor, Trap, Unsupported
from tracer.isa.x86 import registers as reg
from tracer.isa.x86.decoding import INFO, MNEMONICS, REGISTER_NAMES, address_size, features
from tracer.isa.x86.emulate_x87 import X87
from tracer.isa.x86.screen import is_far
from tracer.process import Cause

_USER_DESCRIPTOR = 0xF << 44  # present, ring 3, and no system segment
_CODE, _WRITABLE = 1 << 43, 1 << 41
_XSAVE_ALIGNMENT, _XSAVE_HEADER_OFFSET = 64, 512
_BASELINE = {"x64", "fpu", "fpu287", "fpu387", "mmx", "sse", "sse2", "sse3", "ssse3", "sse4_1", "sse4_2"}
# What Linux answers where the processor keeps these from ring 3 (UMIP).
_MACHINE_WORDS = {"sldt": 0, "str": 0x40, "smsw": 0x80050033}
_TABLE_BASES = {"sgdt": -0x20000, "sidt": -0x10000}
UNMASKED = "unmasked floating-point exceptions: leave them masked (no feenableexcept)"


class Emulation:
    """One execution of one instruction. It changes nothing before the last point at which it can fault."""

    def __init__(self, instruction: Instruction, bits: int, processor: Processor) -> None:
        self._instruction, self._bits, self._cpu = instruction, bits, processor
        self._mnemonic = MNEMONICS[instruction.mnemonic]
        self._sp = "rsp" if bits == 64 else "esp"
        self._next = instruction.next_ip

    def run(self) -> int:
        """Returns the next instruction's address."""
        self._handler()()
        return self._next

    def _handler(self) -> Callable[[], object]:
        mnemonic = self._mnemonic
        if is_far(self._instruction) or mnemonic.startswith(("retf", "iret")):
            return self._far_transfer
        handlers: dict[tuple[str, ...], Callable[[], object]] = {
            ("rdtsc", "rdtscp"): self._read_clock,
            ("rdrand", "rdseed"): self._random,
            ("pushf", "pushfd", "pushfq"): self._push_flags,
            ("popf", "popfd", "popfq"): self._pop_flags,
            ("mov",): lambda: self._write(0, self._read(1)),
            ("pop",): self._pop,
            ("into",): self._overflow_trap,
            ("lds", "les", "lss", "lfs", "lgs"): self._load_far_pointer,
            ("xgetbv",): self._read_control_register,
            ("xsave", "xsave64", "xsaveopt", "xsaveopt64", "xsavec", "xsavec64", "xrstor", "xrstor64"): self._use_xsave,
            ("insertq",): self._insert_field,
            ("enter",): self._enter_16,
            ("ret",): self._return,
            ("ldmxcsr",): self._load_mxcsr,
            ("fxrstor", "fxrstor64"): self._refuse_saved_state,
            ("fisttp",): lambda: self._store_and_pop(X87(self._cpu).truncated(self._size(0))),
            ("fbstp",): lambda: self._store_and_pop(X87(self._cpu).decimal()),
            ("fprem", "fprem1"): lambda: X87(self._cpu).remainder(mnemonic == "fprem1"),
            ("fyl2x",): lambda: X87(self._cpu).logarithm(),
            ("cmpps", "cmppd", "cmpss", "cmpsd"): self._compare_floats,
            tuple(_MACHINE_WORDS): lambda: self._write(0, _MACHINE_WORDS[mnemonic]),
            tuple(_TABLE_BASES): lambda: self._write(0, _TABLE_BASES[mnemonic] << 16),
            ("lar", "lsl", "verr", "verw"): self._inspect_selector,
            ("clflush", "clflushopt", "clwb"): lambda: self._load(self._address(), 1),
        }
        return next((handler for names, handler in handlers.items() if mnemonic in names), self._unsupported)

    def _unsupported(self) -> None:
        instruction = self._instruction
        may_skip_memory = instruction.has_op_mask or instruction.is_vsib or "mask" in self._mnemonic
        if instruction.encoding != iced.EncodingKind.LEGACY and not may_skip_memory:
            for used in INFO.info(instruction).used_memory():  # a bad address ends the run, whatever it would compute
                self._load(self._address(), iced.MemorySizeExt.size(used.memory_size))
        newer = "+".join(sorted(name for name in features(instruction) - _BASELINE if not name.startswith("intel")))
        advice = f" ({newer.upper()}): build for -march=x86-64-v2 or older" if newer else " in this form: use another"
        raise Unsupported(f"the instruction `{self._mnemonic}`{advice}")

    def _address(self) -> int:
        instruction = self._instruction
        base, index = (REGISTER_NAMES[r] for r in (instruction.memory_base, instruction.memory_index))
        offset = instruction.memory_displacement
        offset += 0 if base in ("none", "rip", "eip") else self._cpu.register(base)
        offset += 0 if index == "none" else self._cpu.register(index) * instruction.memory_index_scale
        sizes = [address_size(used) for used in INFO.info(instruction).used_memory()] or [self._bits // 8]
        segment = REGISTER_NAMES[instruction.memory_segment]
        start = self._cpu.register(f"{segment}_base") if segment in ("fs", "gs") else 0
        return (start + offset % (1 << 8 * min(sizes))) % (1 << self._bits)

    def _size(self, operand: int) -> int:
        if self._instruction.op_kind(operand) == OpKind.REGISTER:
            return iced.RegisterExt.size(self._instruction.op_register(operand))
        return iced.MemorySizeExt.size(self._instruction.memory_size)

    def _load(self, address: int, size: int) -> int:
        return int.from_bytes(self._cpu.read(address, size), "little")

    def _store(self, address: int, size: int, value: int) -> None:
        self._cpu.write(address, (value % (1 << 8 * size)).to_bytes(size, "little"))

    def _read(self, operand: int) -> int:
        kind = self._instruction.op_kind(operand)
        if kind == OpKind.REGISTER:
            return self._cpu.register(REGISTER_NAMES[self._instruction.op_register(operand)])
        if kind == OpKind.MEMORY:
            return self._load(self._address(), self._size(operand))
        return self._instruction.immediate(operand)

    def _write(self, operand: int, value: int) -> None:
        if self._instruction.op_kind(operand) == OpKind.MEMORY:
            self._store(self._address(), self._size(operand), value)
        else:
            self._set(REGISTER_NAMES[self._instruction.op_register(operand)], value)

    def _set(self, name: str, value: int) -> None:
        if name in reg.SEGMENTS:
            value &= 0xFFFF
            if not self._is_loadable(name, value):
                raise Trap(SIGSEGV, Cause.BAD_SEGMENT)
        elif self._bits == 64 and ((name.startswith("e") and name != "es") or name.endswith("d")):
            name, value = "r" + name[1:].removesuffix("d"), value & 0xFFFFFFFF
        self._cpu.set_register(name, value)

    def _is_loadable(self, segment: str, selector: int) -> bool:
        descriptor = self._cpu.descriptor(selector)
        usable = descriptor & _USER_DESCRIPTOR == _USER_DESCRIPTOR
        if segment == "ss":
            return usable and selector & 3 == 3 and descriptor & (_CODE | _WRITABLE) == _WRITABLE
        return usable or selector < 4

    def _set_flags(self, mask: int, value: int) -> None:
        self._cpu.set_register("flags", self._cpu.register("flags") & ~mask | value & mask)

    def _move_stack(self) -> None:
        self._cpu.set_register(self._sp, self._cpu.register(self._sp) + self._instruction.stack_pointer_increment)

    def _read_clock(self) -> None:
        now = self._cpu.clock()
        self._set("eax", now)
        self._set("edx", now >> 32)
        if self._mnemonic == "rdtscp":
            self._set("ecx", 0)

    def _random(self) -> None:
        self._write(0, int.from_bytes(hashlib.sha256(b"%d" % self._cpu.clock()).digest()[:8]))
        self._set_flags(reg.STATUS_FLAGS, reg.CF)

    def _push_flags(self) -> None:
        size = -self._instruction.stack_pointer_increment
        self._store((self._cpu.register(self._sp) - size) % (1 << self._bits), size, self._cpu.register("flags"))
        self._move_stack()

    def _pop_flags(self) -> None:
        size = self._instruction.stack_pointer_increment
        self._set_flags(reg.USER_FLAGS % (1 << 8 * size), self._load(self._cpu.register(self._sp), size))
        self._move_stack()

    def _pop(self) -> None:
        if self._instruction.op0_kind != OpKind.REGISTER:
            self._unsupported()
        self._write(0, self._load(self._cpu.register(self._sp), self._instruction.stack_pointer_increment))
        self._move_stack()

    def _return(self) -> None:
        size = self._instruction.stack_pointer_increment - self._instruction.immediate16
        self._next = self._load(self._cpu.register(self._sp), size)
        self._move_stack()

    def _enter_16(self) -> None:
        """One flipped bit makes this of a MOVQ. The processor checks that it could write at the new stack pointer."""
        if self._instruction.immediate8_2nd % 32:
            self._unsupported()
        frame = (self._cpu.register(self._sp) - 2) % (1 << self._bits)
        bottom = (frame - self._instruction.immediate16) % (1 << self._bits)
        self._store(bottom, 2, self._load(bottom, 2))
        self._store(frame, 2, self._cpu.register("bp"))
        self._set("bp", frame)
        self._move_stack()

    def _store_and_pop(self, value: int) -> None:
        self._write(0, value)
        X87(self._cpu).pop()

    def _compare_floats(self) -> None:
        """Processors ignore the predicate's upper bits, which the emulator refuses."""
        number = struct.Struct("<f" if self._mnemonic.endswith("s") else "<d")
        first, second = (self._read(operand).to_bytes(16, "little") for operand in (0, 1))
        result, predicate = bytearray(first), self._instruction.immediate8
        for offset in range(0, 16 if self._mnemonic.startswith("cmpp") else 1, number.size):
            [a], [b] = number.unpack_from(first, offset), number.unpack_from(second, offset)
            holds = (a == b, a < b, a <= b, math.isnan(a) or math.isnan(b))[predicate & 3] != bool(predicate & 4)
            result[offset : offset + number.size] = bytes([0xFF * holds]) * number.size
        self._write(0, int.from_bytes(result, "little"))

    def _insert_field(self) -> None:
        """One flipped bit makes this of ADDSD. A field that runs past bit 63 is undefined; AMD's processors cut it."""
        source = self._read(1)
        has_immediates = self._instruction.op_count > 2
        length, start = (self._read(2), self._read(3)) if has_immediates else (source >> 64, source >> 72)
        mask = (1 << (length % 64 or 64)) - 1 << start % 64
        self._write(0, (self._read(0) & ~mask | source << start % 64 & mask) % (1 << 64))

    def _overflow_trap(self) -> None:
        if self._cpu.register("flags") & reg.OF:
            raise Trap(SIGSEGV, Cause.SOFTWARE_INTERRUPT)

    def _far_pointer(self) -> tuple[int, int]:
        size = iced.MemorySizeExt.size(self._instruction.memory_size)
        return divmod(self._load(self._address(), size), 1 << 8 * (size - 2))

    def _load_far_pointer(self) -> None:
        selector, offset = self._far_pointer()
        self._set(self._mnemonic[1:], selector)
        self._write(0, offset)

    def _far_transfer(self) -> None:
        instruction = self._instruction
        if instruction.op_count and instruction.op0_kind == OpKind.MEMORY:
            selector, _ = self._far_pointer()
        elif is_far(instruction):
            selector = instruction.far_branch_selector
        else:
            size = instruction.op_code().operand_size // 8
            selector = self._load(self._cpu.register(self._sp), 2 * size) >> 8 * size & 0xFFFF
            selector *= selector & 3 == 3  # a return cannot go to an inner ring
        if self._cpu.descriptor(selector) & (_USER_DESCRIPTOR | _CODE) != _USER_DESCRIPTOR | _CODE:
            raise Trap(SIGSEGV, Cause.BAD_SEGMENT)
        raise Unsupported("a far jump, call or return")

    def _checked_mxcsr(self, value: int) -> int:
        if value & ~reg.MXCSR_BITS:
            raise Trap(SIGSEGV, Cause.PRIVILEGED_INSTRUCTION)
        return value

    def _load_mxcsr(self) -> None:
        self._cpu.set_register("mxcsr", self._checked_mxcsr(self._read(0)))

    def _read_control_register(self) -> None:
        if self._cpu.register("ecx") > 1:
            raise Trap(SIGSEGV, Cause.PRIVILEGED_INSTRUCTION)
        self._unsupported()

    def _use_xsave(self) -> None:
        if self._address() % _XSAVE_ALIGNMENT:
            raise Trap(SIGSEGV, Cause.MISALIGNED_ACCESS)
        self._load(self._address() + _XSAVE_HEADER_OFFSET, 1)
        self._unsupported()

    def _refuse_saved_state(self) -> None:
        """The emulator runs those that are aligned and mask every exception."""
        if self._address() % 16:
            raise Trap(SIGSEGV, Cause.MISALIGNED_ACCESS)
        self._checked_mxcsr(self._read(0) >> 8 * reg.FXSAVE_MXCSR_OFFSET & 0xFFFFFFFF)
        raise Unsupported(UNMASKED)

    def _inspect_selector(self) -> None:
        if self._cpu.descriptor(self._read(self._instruction.op_count - 1) & 0xFFFF):
            self._unsupported()
        self._set_flags(reg.ZF, 0)
