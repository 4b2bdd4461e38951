"""What an instruction does to the x87 stack, and which of its exceptions it can raise."""

from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import Instruction

from tracer.isa.base import X87_UNKNOWN
from tracer.isa.x86.decoding import MNEMONICS, READS, REGISTER_NAMES, WRITES, is_x87, uses_mmx

# Operations. Those from QUIET on first take any exception that is pending.
NO_OPERATION, CLEAR, SAVE, QUIET, LOAD_FLAGS, LOAD, STORE, COMPARE, QUIET_COMPARE = range(9)
ADD, MULTIPLY, DIVIDE, DIVIDE_INTO, ROOT, OTHER = range(9, 15)  # DIVIDE_INTO has st(0) as its divisor

_REWRITES = {"fninit", "fnsave", "frstor", "fldenv", "ffree", "ffreep", "fincstp", "fdecstp", "emms"}
# By how a mnemonic starts. The first that fits counts.
_OPERATIONS = (
    (("fnclex", "fninit", "fnsave"), CLEAR),
    (("fnstenv",), SAVE),
    (("fnst", "fneni", "fndisi", "fnsetpm"), NO_OPERATION),
    (("fldenv", "frstor"), LOAD_FLAGS),
    (("fld", "fild", "fbld", "fxch", "fxam", "fchs", "fabs", "fcmov", "ffree", "fincstp", "fdecstp", "fnop"), QUIET),
    (("fst", "fist"), STORE),
    (("fcom", "ficom", "ftst"), COMPARE),
    (("fucom",), QUIET_COMPARE),
    (("fadd", "fiadd", "fsub", "fisub"), ADD),
    (("fmul", "fimul"), MULTIPLY),
    (("fdiv", "fidiv"), DIVIDE),
    (("fsqrt",), ROOT),
    (("f",), OTHER),
)


class X87Use(NamedTuple):
    """The fields of `Screening` that have these names."""

    x87_full: int = 0
    x87_pushes: int = 0
    x87_reads: int = 0
    x87_writes: int = 0
    x87_operation: int = NO_OPERATION
    x87_integer: bool = False


def _operation(instruction: Instruction) -> int:
    mnemonic = MNEMONICS[instruction.mnemonic]
    operation = next(operation for starts, operation in _OPERATIONS if mnemonic.startswith(starts))
    converts = iced.MemorySizeExt.size(instruction.memory_size) in (2, 4, 8)
    if mnemonic == "fld" and converts:
        return LOAD
    if operation == STORE and not converts:
        return QUIET
    if operation == DIVIDE and ("divr" in mnemonic) == (instruction.op0_register in (0, iced.Register.ST0)):
        return DIVIDE_INTO
    return operation


def x87_use(instruction: Instruction, info: iced.InstructionInfo) -> X87Use:
    mnemonic = MNEMONICS[instruction.mnemonic]
    if mnemonic.startswith("fxrstor"):
        return X87Use(x87_pushes=X87_UNKNOWN)
    if uses_mmx(instruction) or mnemonic in ("emms", "wait"):
        return X87Use(x87_pushes=0 if mnemonic == "wait" else X87_UNKNOWN, x87_operation=QUIET)
    if not is_x87(instruction):
        return X87Use()
    operation = _operation(instruction)
    if mnemonic in _REWRITES or mnemonic == "fxam":
        return X87Use(x87_pushes=0 if mnemonic == "fxam" else X87_UNKNOWN, x87_operation=operation)
    used = [(REGISTER_NAMES[register.register], register.access) for register in info.used_registers()]
    reads, writes = (
        sum({1 << int(name[2:]) for name, access in used if name.startswith("st") and access in accesses})
        for accesses in (READS, WRITES)
    )
    change = instruction.fpu_stack_increment_info()
    pushes = X87_UNKNOWN if change.conditional else -change.increment
    return X87Use(reads | writes, pushes, reads, writes, operation, mnemonic.startswith("fi"))
