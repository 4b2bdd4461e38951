"""Cortex-M0, M3 and M4, in privileged thread mode with no floating-point unit. No exception is ever entered."""

from signal import SIGBUS, SIGILL

from tracer.isa.arm import Arm
from tracer.isa.arm import registers as reg
from tracer.isa.arm.instruction import Instruction, Use, Verdict
from tracer.isa.arm.lanes import register_lanes
from tracer.isa.arm.profiles import ARMV6M, ARMV7EM, ARMV7M
from tracer.isa.arm.stack import STACK_ALIGNMENT, may_misalign_stack, stack_terms
from tracer.isa.arm.system import HARDWARE
from tracer.isa.base import (
    CALLS_KERNEL,
    EMULATED,
    MOVES_STACK,
    NO_EFFECT,
    RAISES,
    Lane,
    Processor,
    Screening,
    Unsupported,
)
from tracer.isa.hardware import Hardware
from tracer.process import Cause
from tracer.trace.tables import NEXT, SYSTEM_CALL, ZERO_WORD

_PROCESSORS = {
    "cortex-m0": (ARMV6M, reg.NZCV),
    "cortex-m3": (ARMV7M, reg.NZCV | reg.Q),
    "cortex-m4": (ARMV7EM._replace(has_floats=False), reg.USER_FLAGS),
}
_DATA_ABORT = 4
_SEMIHOSTING = 0xBEAB  # bkpt 0xab
_WORD_BITS = 0xFFFFFFFF
_STACK_BITS = 0xFFFFFFFC  # the others are always zero
_INVALID_STATE = Screening(NEXT, RAISES, SIGILL, Cause.INVALID_STATE)
_SLEEPS = ("wfi", "wfe")


def _is_semihosting(one: Instruction) -> bool:
    return (one.size, one.bits) == (2, _SEMIHOSTING)


class CortexM(Arm):
    """See `tracer.isa.base.Isa`. Mode 0 is where an even branch target leaves the processor."""

    linux = None
    thread_word, number_word = ZERO_WORD, reg.R0
    argument_words = (reg.R0 + 1, *[ZERO_WORD] * 5)
    kept_words = tuple(range(reg.R0 + 4, reg.R0 + 12))
    float_call_words = control_words = ()

    def __init__(self, name: str) -> None:
        profile, flags = _PROCESSORS[name]
        super().__init__(profile, reg.GENERAL)
        self.name = name
        self.dwarf_registers = dict(enumerate(reg.NAMES))
        stored = {**self.storage.registers, "flags": flags, "sp": _STACK_BITS}
        self.storage = self.storage._replace(registers=stored, controls={})
        self.hardware = Hardware(
            architecture="ARM",
            mode="THUMB",  # with MCLASS the emulator takes a Cortex-M33, whatever the model
            model=name.upper().replace("-", "_"),
            registers={name: name.upper() for name in reg.GENERAL} | {"flags": "APSR"},
            exceptions={_DATA_ABORT: (SIGBUS, Cause.MISALIGNED_ACCESS)},
            monitor_offset=HARDWARE.monitor_offset,
            monitor_words=HARDWARE.monitor_words,
            written_flags="APSR_NZCVQG",
            stack_alignment=STACK_ALIGNMENT,
            rounds_stack=True,
            only_thumb=True,
        )

    def _enter(self, mode: int) -> None:
        super()._enter(mode)
        self.code_alignment = 2

    def screening(self, one: Instruction) -> Screening:
        if not one.is_thumb:
            return _INVALID_STATE
        if _is_semihosting(one):
            return Screening(SYSTEM_CALL, CALLS_KERNEL)
        if one.mnemonic == "cps":  # nothing can raise an interrupt, or read the mask back
            return Screening(NEXT, NO_EFFECT)
        if one.verdict is Verdict.SUPERVISOR_CALL or one.mnemonic in _SLEEPS:
            return Screening(NEXT, EMULATED)
        if one.verdict is not Verdict.RUNS:
            return super().screening(one)
        if may_misalign_stack(one):  # the emulator would keep the low bits
            return Screening(NEXT, MOVES_STACK if stack_terms(one) else EMULATED)
        # The emulator's Cortex-M0 checks every access itself.
        return super().screening(one) if self.profile.has_thumb2 else Screening(one.flow)

    def lanes(self, encoding: bytes, address: int, idle: bool = False) -> tuple[Lane, ...]:
        if not _is_semihosting(self.decode(encoding)):
            return super().lanes(encoding, address, idle)
        return tuple(register_lanes("r0", Use(_WORD_BITS, _WORD_BITS, explicit=False)))

    def emulate(self, encoding: bytes, address: int, processor: Processor) -> int:
        one = self.decode(encoding)
        if one.verdict is Verdict.SUPERVISOR_CALL:
            raise Unsupported("SVC, and exception handlers are not modelled")
        if one.mnemonic in _SLEEPS:
            raise Unsupported(f"{one.mnemonic.upper()}, and interrupts are not modelled")
        if one.verdict is not Verdict.RUNS or not may_misalign_stack(one):
            return super().emulate(encoding, address, processor)
        if not (terms := stack_terms(one)):
            raise Unsupported(f"{one.mnemonic.upper()} into the stack pointer, which the emulator may misalign")
        processor.set_register("sp", sum(sign * processor.register(name) for sign, name in terms))
        return address + len(encoding)


def build(name: str) -> CortexM:
    return CortexM(name)
