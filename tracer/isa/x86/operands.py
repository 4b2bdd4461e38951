"""All that an instruction reads and writes, as lanes."""

from dataclasses import dataclass

import iced_x86 as iced
from iced_x86 import Instruction, OpAccess, RflagsBits

from tracer.isa.base import Lane, Register
from tracer.isa.x86 import registers as reg
from tracer.isa.x86.decoding import (
    INFO,
    MNEMONICS,
    READS,
    REGISTER_NAMES,
    address_size,
    explicit_registers,
    is_repeated,
    is_x87,
    uses_mmx,
)
from tracer.isa.x86.screen import SYSTEM_CALL_VECTOR
from tracer.trace.tables import FROM_LAST, FROM_SOURCE, FROM_STRIDE, MEMORY, REGISTER, STACKED, ZERO_WORD
from tracer.words import ALL_BITS, WORD

_FLAG_BITS = {
    getattr(RflagsBits, name): getattr(reg, name) for name in ("OF", "SF", "ZF", "AF", "CF", "PF", "DF", "AC")
}
_CONDITION_BITS = {RflagsBits.C0: 1 << 8, RflagsBits.C1: 1 << 9, RflagsBits.C2: 1 << 10, RflagsBits.C3: 1 << 14}
_SEGMENT_BASES = {"fs": reg.FS_BASE, "gs": reg.GS_BASE}
_WRITES = (OpAccess.WRITE, OpAccess.READ_WRITE)
_MAY_WRITE = (OpAccess.COND_WRITE, OpAccess.READ_COND_WRITE)
_SHIFTS = {"shl", "sal", "shr", "sar", "rol", "ror", "rcl", "rcr", "shld", "shrd"}
_BIT_TESTS = {"bt", "bts", "btr", "btc"}
_X87_COMPARES = ("fcom", "fucom", "ficom", "ftst", "fxam", "fprem")
_COPIES = ("mov", "cmov", "push", "pop", "stos", "lods", "fld", "fst")
_STRIDES = {"add", "sub", "inc", "dec"}
_SCALAR_COPIES = ("mov", "cvt", "sqrt", "rcp", "rsqrt", "round")
_FXSAVE_XMM_OFFSET = 160
_NO_ADDRESS = Lane()


def _mask(size: int) -> int:
    return (1 << 8 * size) - 1


def _translate(bits: int, table: dict[int, int]) -> int:
    return sum(ours for theirs, ours in table.items() if bits & theirs)


@dataclass(slots=True)
class Operand:
    """Masks count from the operand's own bit 0."""

    name: str
    register: Register  # for memory, only the size matters
    reads: int = 0
    writes: int = 0
    undefined: int = 0
    explicit: bool = False
    addressing: bool = False
    bookkeeping: bool = False
    clears: bool = False  # a write also clears the word's upper half
    conditional: bool = False
    depth: int | None = None  # in the x87 stack
    memory: Lane | None = None  # the address, as a lane that has nothing else

    def use(self, access: int, conditions_hold: bool = False) -> None:
        whole = _mask(self.register.size)
        self.conditional |= access in _MAY_WRITE and not conditions_hold
        self.reads |= whole if access in READS or self.conditional else 0
        self.writes |= whole if access in _WRITES or access in _MAY_WRITE else 0

    def lanes(self, number: int = 0) -> list[Lane]:
        return [self._lane(number, offset) for offset in range(0, self.register.size, WORD)]

    def _lane(self, number: int, offset: int) -> Lane:
        word, shift, size = self.register
        size = stored = min(WORD, size - offset)
        reads, writes, undefined = (
            (bits >> 8 * offset & ALL_BITS) << shift for bits in (self.reads, self.writes, self.undefined)
        )
        keeps = ~(_mask(size) << shift)
        if self.clears and self.conditional:
            reads, writes, keeps, stored = ALL_BITS, ALL_BITS, 0, WORD
        elif self.clears:
            writes, keeps = ALL_BITS, 0
        at = self.memory or _NO_ADDRESS
        place = MEMORY if self.memory else REGISTER if self.depth is None else STACKED
        return Lane(
            reads, writes, undefined, keeps, at.displacement + offset if self.memory else self.depth or 0, self.name,
            number, place, 0 if self.memory else word + offset // WORD, shift, size, stored, self.addressing,
            self.explicit, self.bookkeeping, reg.FPSW if place == STACKED else at.base, at.index, at.segment, at.scale,
            at.index_size, at.address_size, at.bit_offset,
        )  # fmt: skip


def register_operand(name: str, named: dict[str, Register]) -> Operand:
    if name[:2] == "st" and name[2:] in list("01234567"):
        return Operand(name, named["fp0"], depth=int(name[2:]))
    return Operand(name, named[name])


class Operands:
    """Collects one instruction's operands: iced-x86's account, and what that leaves out."""

    def __init__(self, instruction: Instruction, bits: int, named: dict[str, Register]) -> None:
        self._instruction, self._bits, self._named = instruction, bits, named
        self._mnemonic = MNEMONICS[instruction.mnemonic]
        self._explicit = explicit_registers(instruction)
        self._registers: dict[str, Operand] = {}
        self._memory: list[Operand] = []

    def lanes(self) -> tuple[Lane, ...]:
        if self._mnemonic == "syscall" or (self._mnemonic, self._instruction.immediate8) == ("int", SYSTEM_CALL_VECTOR):
            self._add_system_call()
        else:
            info = INFO.info(self._instruction)
            for used in info.used_memory():
                self._add_memory(used)
            self._add_registers(info)
            self._add_flags()
            self._add_floating_point()
        operands = sorted([*self._registers.values(), *self._memory], key=self._rank)
        return self._predicted([lane for number, operand in enumerate(operands) for lane in operand.lanes(number)])

    def _rank(self, operand: Operand) -> int:
        """Explicit operands come first, as the assembly text has them."""
        for position in range(self._instruction.op_count if operand.explicit else 0):
            is_register = self._instruction.op_kind(position) == iced.OpKind.REGISTER
            if operand.name == (REGISTER_NAMES[self._instruction.op_register(position)] if is_register else "mem"):
                return position
        return 10 + operand.bookkeeping

    def _register(self, name: str, access: int = OpAccess.NONE) -> Operand:
        if name not in self._registers:
            self._registers[name] = register_operand(name, self._named)
            self._registers[name].explicit = name in self._explicit
        self._registers[name].use(access, is_repeated(self._instruction))
        return self._registers[name]

    def _add_system_call(self) -> None:
        self._register("rax" if self._bits == 64 else "eax", OpAccess.READ_WRITE)
        if self._mnemonic == "syscall" and self._bits == 64:
            self._register("rcx", OpAccess.WRITE)
            self._register("r11", OpAccess.WRITE)
            self._register("flags", OpAccess.READ)

    def _add_memory(self, used: iced.UsedMemory) -> None:
        instruction = self._instruction
        base, index = (
            self._named.get(REGISTER_NAMES[r], Register(ZERO_WORD, 0, WORD)) for r in (used.base, used.index)
        )
        size = iced.MemorySizeExt.size(used.memory_size) or iced.MemorySizeExt.size(instruction.memory_size)
        segment = _SEGMENT_BASES.get(REGISTER_NAMES[used.segment], ZERO_WORD)
        address = Lane(
            displacement=used.displacement, base=base.word, index=index.word, segment=segment, scale=used.scale,
            index_size=min(index.size, WORD), address_size=address_size(used),
        )  # fmt: skip
        if self._mnemonic in _BIT_TESTS and self._explicit:
            offset = self._named[self._explicit[0]]
            address = address._replace(bit_offset=offset.word)
        if self._mnemonic.startswith(("fxsave", "fxrstor")):
            size = _FXSAVE_XMM_OFFSET + 16 * len(self._xmm_names())
        operand = Operand("mem", Register(0, 0, size), memory=address)
        operand.use(used.access, is_repeated(instruction))
        is_stack_slot = instruction.is_stack_instruction and (used.access in _WRITES) != (self._mnemonic == "pop")
        has_memory_operand = iced.OpKind.MEMORY in (instruction.op0_kind, instruction.op1_kind, instruction.op2_kind)
        operand.explicit = instruction.is_string_instruction or (has_memory_operand and not is_stack_slot)
        if self._mnemonic.startswith(("maskmov", "fxsave", "fnstenv", "fnsave")):  # these leave gaps
            operand.reads = _mask(min(size, _FXSAVE_XMM_OFFSET))
        self._memory.append(operand)

    def _add_registers(self, info: iced.InstructionInfo) -> None:
        used = [(REGISTER_NAMES[register.register], register.access) for register in info.used_registers()]
        read = {name for name, access in used if access in READS}
        addresses = [operand.memory for operand in self._memory if operand.memory]
        address_words = {word for address in addresses for word in (address.base, address.index, address.segment)}
        for name, access in used:
            if name in reg.SEGMENTS and name not in self._explicit and access in READS:
                continue
            if narrow := access not in READS and self._narrow_name(name, read):
                self._register(narrow, access).clears = True
            elif name in self._named or name.startswith("st"):
                self._register(name, access)
        for name, word in _SEGMENT_BASES.items():
            loaded = name in self._registers and self._registers[name].writes
            if loaded or word in address_words:
                self._register(f"{name}_base", OpAccess.READ_WRITE if loaded else OpAccess.READ).bookkeeping = True
        for operand in self._registers.values():
            operand.bookkeeping |= operand.name in reg.SEGMENTS
            operand.addressing = operand.register.word in address_words and not (operand.explicit or operand.writes)

    def _narrow_name(self, name: str, read: set[str]) -> str | None:
        """The 32-bit register that an instruction names, where iced-x86 reports a write of all 64 bits."""
        narrow = name + "d" if name[1].isdigit() else "e" + name[1:]
        if not name.startswith("r") or narrow not in self._named or name in self._explicit:
            return None
        implicit = name not in read and (narrow in read or self._instruction.op_code().operand_size == 32)
        return narrow if narrow in self._explicit or implicit else None

    def _add_flags(self) -> None:
        instruction = self._instruction
        reads, writes = (
            _translate(instruction.rflags_read, _FLAG_BITS),
            _translate(instruction.rflags_modified, _FLAG_BITS),
        )
        if self._mnemonic in _SHIFTS and instruction.op_kind(instruction.op_count - 1) == iced.OpKind.REGISTER:
            reads |= writes  # a count of zero leaves them alone
        if self._mnemonic.startswith("pushf"):
            reads = reg.USER_FLAGS
        if self._mnemonic.startswith("popf"):
            writes = reg.USER_FLAGS & _mask(instruction.stack_pointer_increment)
        if reads or writes:
            flags = self._register("flags")
            flags.reads, flags.writes = reads, writes
            flags.undefined = _translate(instruction.rflags_undefined, _FLAG_BITS)

    def _xmm_names(self) -> list[str]:
        return [f"xmm{n}" for n in range(16 if self._bits == 64 else 8)]

    def _add_floating_point(self) -> None:
        mnemonic = self._mnemonic
        if mnemonic.startswith(("fxsave", "fxrstor", "fnsave", "frstor", "fnstenv", "fldenv")):
            self._add_saved_state()
        elif is_x87(self._instruction):
            self._add_x87()
        elif mnemonic == "emms" or uses_mmx(self._instruction):
            self._add_bookkeeping("fpsw", "fptag")
        elif mnemonic in ("ldmxcsr", "stmxcsr"):
            self._register("mxcsr", OpAccess.WRITE if mnemonic == "ldmxcsr" else OpAccess.READ)
        elif mnemonic.endswith(("ss", "sd", "sd2si", "ss2si")) and not mnemonic.startswith("p"):
            self._narrow_to_scalars()

    def _add_bookkeeping(self, *names: str) -> None:
        for name in names:
            self._register(name, OpAccess.READ_WRITE).bookkeeping = True

    def _add_saved_state(self) -> None:
        names = ["fpcw", "fpsw", "fptag"] + [f"st{n}" for n in range(8) if not self._mnemonic.endswith("env")]
        if self._mnemonic.startswith("fx"):
            names += ["mxcsr", *self._xmm_names()]
        saves = "sav" in self._mnemonic or self._mnemonic == "fnstenv"
        for name in names:
            # Loading moves the top of the stack, so it is the physical registers that are written.
            self._register(name if saves else name.replace("st", "fp"), OpAccess.READ if saves else OpAccess.WRITE)
        self._add_bookkeeping("fpcw", "fpsw", "fptag")

    def _add_x87(self) -> None:
        instruction, mnemonic = self._instruction, self._mnemonic
        if instruction.fpu_stack_increment_info().increment < 0 and mnemonic != "fdecstp":
            pushed = self._registers["pushed"] = Operand("st0", self._named["fp0"], depth=7, explicit=True)
            pushed.use(OpAccess.COND_WRITE if "st0" in self._registers and mnemonic != "fld" else OpAccess.WRITE)
        if mnemonic in ("fldcw", "fninit", "fnstcw"):
            self._register("fpcw", OpAccess.READ if mnemonic == "fnstcw" else OpAccess.WRITE)
        self._add_bookkeeping("fpsw", "fptag")
        status = self._registers["fpsw"]
        if mnemonic == "fnstsw":
            status.bookkeeping, status.writes = False, 0
        elif mnemonic.startswith(_X87_COMPARES) and "flags" not in self._registers:
            status.bookkeeping, status.reads = False, 0
            status.writes = _translate(instruction.rflags_modified & ~instruction.rflags_undefined, _CONDITION_BITS)

    def _narrow_to_scalars(self) -> None:
        """A scalar SSE instruction neither uses nor changes the upper part of a register."""
        source = _mask(iced.MemorySizeExt.size(self._instruction.memory_size))
        for operand in self._registers.values():
            if operand.name.startswith("xmm") and operand.reads:
                if operand.writes:
                    operand.writes = _mask(4 if self._mnemonic.endswith("ss") else 8)
                is_source = not operand.writes or self._explicit.count(operand.name) > 1
                operand.reads = source if is_source or not self._mnemonic.startswith(_SCALAR_COPIES) else 0

    def _predicted(self, lanes: list[Lane]) -> tuple[Lane, ...]:
        """Choose what each written value is stored as a difference from. Any choice is right; a good one is small."""
        sources = [
            n for n, lane in enumerate(lanes)
            if lane.reads and not (lane.writes or lane.addressing or lane.bookkeeping or lane.word == reg.FLAGS)
        ]  # fmt: skip
        copies = self._mnemonic.startswith(_COPIES)
        for n, lane in enumerate(lanes):
            if not lane.writes or lane.word == reg.FLAGS or lane.bookkeeping:
                continue
            steps_along = lane.reads and (self._mnemonic in _STRIDES or not lane.explicit)
            predictor, source = (FROM_STRIDE, 0) if steps_along else (FROM_LAST, 0)
            if copies and sources and not steps_along:
                predictor, source = FROM_SOURCE, sources.pop(0)
            lanes[n] = lane._replace(predictor=predictor, source=source)
        return tuple(lanes)
