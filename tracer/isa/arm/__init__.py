"""32-bit ARM: ARM and Thumb code, for any profile. `build` gives Linux on a Cortex-A15."""

import copy
from collections.abc import Iterator
from signal import SIGBUS, SIGILL, SIGTRAP
from typing import Any, Self

from tracer.isa.anatomy import Anatomy
from tracer.isa.arm import registers as reg
from tracer.isa.arm.anatomy import ArmAnatomy
from tracer.isa.arm.convention import Aapcs
from tracer.isa.arm.decoding import decode, size_of
from tracer.isa.arm.instruction import Instruction, Verdict
from tracer.isa.arm.lanes import idle_lanes, lanes_of
from tracer.isa.arm.profiles import ARMV7A, Profile
from tracer.isa.arm.rewriting import ArmRewriter
from tracer.isa.arm.stack import is_aligned_as_stack, keeps_alignment, may_misalign_stack
from tracer.isa.arm.system import HARDWARE, LINUX
from tracer.isa.arm.text import text_of
from tracer.isa.base import (
    ALIGNED,
    CALLS_KERNEL,
    EMULATED,
    MOVES_STACK,
    NO_EFFECT,
    RAISES,
    Isa,
    Lane,
    Processor,
    Register,
    Screening,
    Trap,
    Unsupported,
)
from tracer.isa.convention import Convention
from tracer.isa.hardware import Hardware
from tracer.isa.linux import Linux
from tracer.isa.load_store import LoadStoreIsa, storage_of
from tracer.isa.modes import THUMB, mode_after, skipped_on
from tracer.isa.rewriting import Rewriter
from tracer.process import Cause
from tracer.trace.tables import BRANCH, NEXT, SYSTEM_CALL

_SCREENINGS = {
    Verdict.UNDEFINED: Screening(NEXT, RAISES, SIGILL, Cause.INVALID_ENCODING),
    Verdict.BREAKPOINT: Screening(NEXT, RAISES, SIGTRAP, Cause.SOFTWARE_INTERRUPT),
    Verdict.SUPERVISOR_CALL: Screening(SYSTEM_CALL, CALLS_KERNEL),
    Verdict.WAITS: Screening(NEXT, NO_EFFECT),
    Verdict.UNKNOWN: Screening(NEXT, EMULATED),
}
_STORED_BITS = {"flags": reg.USER_FLAGS, "fpscr": reg.FPSCR_BITS}
_IDLE = ("nop", "pld")


class Arm(LoadStoreIsa):
    """See `tracer.isa.base.Isa`. Another profile's class may override `screening` and `emulate`."""

    name, has_thumb, pointer_size = "arm", True, 4
    hardware: Hardware | None = HARDWARE
    linux: Linux | None = LINUX
    stack_word, thread_word, flags_word, pc_word = reg.R0 + reg.SP, reg.TLS, reg.FLAGS, reg.R0 + reg.PC
    status_flags = reg.NZCV
    result_word, number_word = reg.R0, reg.R0 + 7
    argument_words = tuple(range(reg.R0, reg.R0 + 6))
    call_words = tuple(range(reg.R0, reg.R0 + 4))
    float_call_words = tuple(range(reg.D0, reg.D0 + 8))
    kept_words = (*range(reg.R0 + 4, reg.R0 + 12), *range(reg.D0 + 8, reg.D0 + 16))
    control_words: tuple[int, ...] = (reg.TLS, reg.FPSCR)
    dwarf_registers = reg.DWARF

    def __init__(self, profile: Profile, whole: dict[str, Register] = reg.WHOLE) -> None:
        """`whole` has the registers that the profile has."""
        words = {register.word for register in whole.values()}
        parts = {name: part for name, part in reg.PARTS.items() if part.word in words}
        super().__init__(whole, parts)
        self.profile = profile
        self.register_names = frozenset(whole | parts)
        self.convention: Convention = Aapcs(is_hard=profile.is_application)
        self.storage = storage_of(whole, _STORED_BITS, {reg.FPSCR: reg.FPSCR_CONTROLS})
        self._modes: dict[int, Any] = {0: self}
        self._enter(0)

    def _enter(self, mode: int) -> None:
        self.mode, self.code_alignment = mode, 2 if mode & THUMB else 4
        self.anatomy: Anatomy = ArmAnatomy(self.profile, mode)
        self.rewriter: Rewriter = ArmRewriter(self.profile, mode)

    def in_mode(self, mode: int) -> Self:
        if mode not in self._modes:
            self._modes[mode] = copy.copy(self)
            self._modes[mode]._enter(int(mode))
        return self._modes[mode]

    def decode(self, encoding: bytes) -> Instruction:
        return decode(encoding, self.mode, self.profile)

    def text(self, encoding: bytes, address: int) -> str:
        return text_of(self.decode(encoding), encoding, address, self.profile) if encoding else "(cannot be fetched)"

    def screening(self, one: Instruction) -> Screening:
        """Without its condition."""
        if one.verdict is not Verdict.RUNS:
            return _SCREENINGS[one.verdict]
        alignment = one.access.alignment if one.access and one.access.alignment > 1 and one.access.base != reg.PC else 0
        if may_misalign_stack(one):
            return Screening(one.flow, MOVES_STACK, alignment=alignment, misaligns=not keeps_alignment(one))
        if alignment and not is_aligned_as_stack(one):
            return Screening(one.flow, ALIGNED, SIGBUS, Cause.MISALIGNED_ACCESS, alignment=alignment)
        return Screening(one.flow, alignment=alignment)

    def screen(self, code: bytes) -> Iterator[tuple[bytes, Screening]]:
        mode, start = self.mode, 0
        while (end := start + size_of(code[start : start + 2], mode)) <= len(code):
            one = decode(encoding := code[start:end], mode, self.profile)
            screening = self.screening(one)
            yield (
                encoding,
                screening._replace(skipped_on=skipped) if (skipped := skipped_on(one.condition)) else screening,
            )
            if screening.flow != NEXT or screening.hazard == RAISES:
                return
            mode, start = mode_after(mode, encoding), end

    def lanes(self, encoding: bytes, address: int, idle: bool = False) -> tuple[Lane, ...]:
        return idle_lanes(self.decode(encoding)) if idle else lanes_of(self.decode(encoding), address)

    def same_meaning(self, first: bytes, second: bytes, ever_taken: bool) -> bool:
        if size_of(second, self.mode) != len(second):
            return False
        one, other = self.decode(first), self.decode(second)
        if one.verdict is not Verdict.RUNS or other.verdict is not Verdict.RUNS:
            return False
        if one.mnemonic in _IDLE and other.mnemonic in _IDLE:
            return True
        is_never_taken = one.flow == BRANCH and not ever_taken and one.target(0) != one.size
        ignored = dict.fromkeys("jJI" if is_never_taken else "", 0)
        return one.format is other.format and one.fields | ignored == other.fields | ignored

    def emulate(self, encoding: bytes, address: int, processor: Processor) -> int:
        one = self.decode(encoding)
        if one.verdict is Verdict.UNKNOWN:
            raise Unsupported(one.reason)
        raise Trap(SIGILL, Cause.INVALID_ENCODING)  # as VFP's arithmetic is, with a vector length in FPSCR


def build(name: str) -> Isa:
    return Arm(ARMV7A)
