"""What a processor in ring 3 does with an instruction, where the emulator would do otherwise."""

from signal import SIGILL, SIGSEGV, SIGTRAP

import iced_x86 as iced
from iced_x86 import FlowControl, Instruction, OpAccess

from tracer.isa import base
from tracer.isa.base import Screening
from tracer.isa.x86.decoding import (
    INFO,
    MNEMONICS,
    REGISTER_NAMES,
    address_size,
    explicit_registers,
    features,
    is_repeated,
    is_x87,
)
from tracer.isa.x86.registers import SEGMENTS
from tracer.process import Cause
from tracer.trace import tables

SYSTEM_CALL_VECTOR = 0x80

# What the emulator computes as a processor does. Anything else is emulated by us, or unsupported.
_SOUND_FEATURES = {
    *("intel8086", "intel186", "intel286", "intel386", "intel486", "x64", "cmov", "cx8", "cmpxchg16b", "popcnt"),
    *("fpu", "fpu287", "fpu387", "mmx", "fxsr", "sse", "sse2", "sse3", "ssse3", "sse4_1", "sse4_2", "aes"),
    *("pclmulqdq", "lzcnt", "bmi1", "movbe", "multibytenop", "pause", "cet_ibt", "cpuid"),
}
# What current processors lack, or Linux leaves switched off.
_ABSENT_FEATURES = (
    *("d3now", "xop", "fma4", "tbm", "lwp", "cyrix", "padlock", "centaur", "knc", "vmx", "svm", "skinit", "smx", "smm"),
    *("rtm", "hle", "sgx", "oss", "pconfig", "uintr", "tdx", "sev", "monitor", "smap", "sep", "amx", "kl", "aeskle"),
    *("wide_kl", "fred", "lkgs", "hreset", "ptwrite", "rmpquery"),
)
_INVALID = {"invalid", "ud0", "ud1", "ud2", "incsspd", "incsspq", "rstorssp", "saveprevssp", "wrssd", "wrssq"}
_IO = {"in", "out", "insb", "insw", "insd", "outsb", "outsw", "outsd"}
_EMULATED = {
    *("pushf", "pushfd", "pushfq", "popf", "popfd", "popfq", "into", "int", "lds", "les", "lss", "lfs", "lgs", "retf"),
    *("iret", "iretd", "iretq", "lar", "lsl", "verr", "verw", "sgdt", "sidt", "sldt", "str", "smsw"),
    "ldmxcsr",
}
_HINTS = ("reservednop", "prefetch", "rdssp", "cldemote")
_SECOND_TESTS = {code for name, code in vars(iced.Code).items() if name.startswith("TEST_") and name.endswith("R1")}
_UNALIGNED = {"movups", "movupd", "movdqu", "lddqu", "maskmovdqu"}
_X87_REWRITES = {"fninit", "finit", "fnsave", "frstor", "fldenv", "ffree", "ffreep", "fincstp", "fdecstp"}
_FLOWS = {
    FlowControl.CONDITIONAL_BRANCH: tables.BRANCH,
    FlowControl.UNCONDITIONAL_BRANCH: tables.JUMP,
    FlowControl.INDIRECT_BRANCH: tables.INDIRECT_JUMP,
    FlowControl.CALL: tables.CALL,
    FlowControl.INDIRECT_CALL: tables.CALL,
    FlowControl.RETURN: tables.RETURN,
}
_SEGMENT_BITS = {"ds": base.DS, "es": base.ES, "fs": base.FS, "gs": base.GS, "ss": base.SS}
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)

INVALID = Screening(hazard=base.RAISES, signal=SIGILL, cause=Cause.INVALID_ENCODING)


def _raises(signal: int, cause: Cause) -> Screening:
    return Screening(hazard=base.RAISES, signal=signal, cause=cause)


def is_far(instruction: Instruction) -> bool:
    i = instruction
    return i.is_call_far or i.is_call_far_indirect or i.is_jmp_far or i.is_jmp_far_indirect


def _fixed_end(instruction: Instruction, bits: int) -> Screening | None:
    """The screening of an instruction that enters the kernel whatever the state."""
    mnemonic = MNEMONICS[instruction.mnemonic]
    vector = instruction.immediate8 if mnemonic == "int" else None
    if (mnemonic, bits) == ("syscall", 64) or (vector, bits) == (SYSTEM_CALL_VECTOR, 32):
        return Screening(tables.SYSTEM_CALL, base.CALLS_KERNEL)
    if (
        mnemonic in _INVALID
        or mnemonic == "syscall"
        or any(f.startswith(_ABSENT_FEATURES) for f in features(instruction))
    ):
        return INVALID
    if mnemonic in ("int1", "int3") or vector == 3:
        return _raises(SIGTRAP, Cause.SOFTWARE_INTERRUPT)
    if vector not in (None, SYSTEM_CALL_VECTOR):
        return _raises(SIGSEGV, Cause.SOFTWARE_INTERRUPT)
    if mnemonic in _IO:
        return _raises(SIGSEGV, Cause.IO_INSTRUCTION)
    if instruction.is_privileged or mnemonic == "rdpmc":
        return _raises(SIGSEGV, Cause.PRIVILEGED_INSTRUCTION)
    return None


def _hazard(instruction: Instruction) -> int:
    mnemonic = MNEMONICS[instruction.mnemonic]
    if mnemonic.startswith(_HINTS):
        return base.PLAIN if instruction.op0_kind == iced.OpKind.MEMORY else base.NO_EFFECT
    if instruction.code in _SECOND_TESTS:
        return base.TESTS
    loads_segment = mnemonic in ("mov", "pop") and REGISTER_NAMES[instruction.op0_register] in SEGMENTS
    sound = instruction.encoding == iced.EncodingKind.LEGACY and features(instruction) <= _SOUND_FEATURES
    if mnemonic in _EMULATED or loads_segment or is_far(instruction) or not sound:
        return base.EMULATED
    if mnemonic == "fldcw":
        return base.MASKING
    if any(instruction.op_kind(n) == iced.OpKind.MEMORY for n in range(instruction.op_count)):
        wide = iced.MemorySizeExt.size(instruction.memory_size) in (16, 512)
        if wide and mnemonic not in _UNALIGNED and not mnemonic.startswith(("pcmpistr", "pcmpestr")):
            return base.ALIGNED
    return base.PLAIN


def _x87_stack(instruction: Instruction, info: iced.InstructionInfo) -> tuple[int, int]:
    mnemonic = MNEMONICS[instruction.mnemonic]
    uses_mmx = any(name.startswith("mm") for name in explicit_registers(instruction))
    if mnemonic in _X87_REWRITES or mnemonic.startswith(("fxrstor", "emms")) or uses_mmx:
        return 0, base.X87_UNKNOWN
    if not is_x87(instruction) or mnemonic == "fxam":
        return 0, 0
    names = {REGISTER_NAMES[used.register] for used in info.used_registers()}
    full = sum(1 << depth for depth in range(8) if f"st{depth}" in names)
    return full, -instruction.fpu_stack_increment_info().increment


class Screener:
    def __init__(self, bits: int) -> None:
        self._bits = bits
        self._screenings: dict[tuple[object, ...], Screening] = {}

    def __call__(self, instruction: Instruction) -> Screening:
        """Campaigns meet a new encoding in each trial, but seldom a new form."""
        i = instruction
        vector = i.immediate8 if i.mnemonic == iced.Mnemonic.INT else 0
        form = (
            i.code,
            i.op0_kind,
            i.op1_kind,
            i.op0_register,
            i.op1_register,
            i.memory_segment,
            is_repeated(i),
            vector,
        )
        if form not in self._screenings:
            self._screenings[form] = _fixed_end(i, self._bits) or self._screen(i)
        return self._screenings[form]

    def _screen(self, instruction: Instruction) -> Screening:
        info = INFO.info(instruction)
        memory = [(REGISTER_NAMES[used.segment], used) for used in info.used_memory()]
        if self._bits == 32 and any(segment == "cs" and used.access in _WRITES for segment, used in memory):
            return _raises(SIGSEGV, Cause.BAD_SEGMENT)
        segments = sum({_SEGMENT_BITS.get(segment, base.DS * (self._bits == 64)) for segment, _ in memory})
        if is_repeated(instruction):
            return Screening(tables.REPEAT, segments=segments, count_size=address_size(memory[0][1]))
        full, pushes = _x87_stack(instruction, info)
        flow = _FLOWS.get(instruction.flow_control, tables.NEXT)
        return Screening(flow, _hazard(instruction), segments=segments, x87_full=full, x87_pushes=pushes)
