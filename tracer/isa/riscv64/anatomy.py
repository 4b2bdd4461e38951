"""RISC-V's encodings, as the study sees them."""

import re
from functools import cache

from tracer.isa.anatomy import Field, Form, Group
from tracer.isa.riscv64 import registers as reg
from tracer.isa.riscv64.decoding import Format, Instruction, Span, decode, format_of, siblings, size_of
from tracer.isa.riscv64.operands import is_hint
from tracer.isa.riscv64.screen import flow_of
from tracer.isa.riscv64.swaps import FAMILIES
from tracer.isa.swapping import FamilyAnatomy
from tracer.trace.tables import CALL, NEXT, RETURN

_TRANSFERS = re.compile(r"l[bhwd]u?|s[bhwd]|f[ls][wd]|lui|auipc|fmv.*|(lr|sc|amoswap)\..")
_OTHERS = re.compile(r"fence.*|e(call|break)|csr.*|[sm]ret|wfi|sfence.*")
_KINDS = {"i": "imm", "p": "rel", "c": "csr", **dict.fromkeys("xwsd", "reg"), **dict.fromkeys("1248", "mem")}
_PARTS = {"rm": "rounding", "order": "ordering", "hint": "ignored"}
_FUNCT3, _FIRST_OPERAND_BIT, _LONGER = range(12, 15), 7, 0x1F


def _code_field(form: Format, bit: int) -> Field:
    if bit < 2:
        return Field("opcode", "length")
    is_branch = form.name.startswith("b")
    if form.size == 2:
        return Field("opcode", "major", jump_bit="negation" * (is_branch and bit == 13)) if bit > 12 else Field("funct")
    if bit < _FIRST_OPERAND_BIT:
        return Field("opcode", "major")
    if bit in _FUNCT3:
        return Field("funct", "funct3", jump_bit=("negation" if bit == _FUNCT3[0] else "condition") * is_branch)
    return Field("funct", "funct7" if bit > 24 else "")


def _field(form: Format, span: Span, bit: int) -> Field:
    if span.part == "code":
        return _code_field(form, bit)
    if span.part != "imm":
        return Field(_PARTS.get(span.part, span.part))
    width, last = sum(one.bits for one in form.spans if one.part == "imm"), Instruction(form.name).kinds[-1]
    use = "code" if last == "p" or form.name == "jalr" else "data" if last.isdigit() else ""
    return Field("displacement" if use else "immediate", width=width, use=use)


@cache
def _fields(form: Format) -> list[Field]:
    """A register that is both destination and source counts as the destination."""
    found = {
        bit: _field(form, one, bit)
        for one in form.spans[::-1]
        for bit in range(one.first_bit, one.first_bit + one.bits)
    }
    return [found[bit] for bit in sorted(found)]


def _group(instruction: Instruction) -> Group:
    name, flow = instruction.name, flow_of(instruction)
    saves_link = name in ("sd", "ld") and instruction.rs1 == reg.SP and reg.RA in (instruction.rd, instruction.rs2)
    moves_frame = name in ("addi", "add", "sub") and (
        instruction.rd == reg.SP or (name, instruction.rd, instruction.rs1) == ("addi", reg.S0, reg.SP)
    )
    if flow in (CALL, RETURN) or saves_link or moves_frame:
        return Group.CALL_RELATED
    if flow != NEXT:
        return Group.CONTROL_TRANSFER
    if _OTHERS.fullmatch(name) or is_hint(instruction):
        return Group.OTHER
    is_move = name in ("addi", "add") and (instruction.rs1 == 0 or instruction.rs2 == instruction.imm == 0)
    is_move |= name.startswith("fsgnj.") and instruction.rs1 == instruction.rs2
    return Group.DATA_TRANSFER if is_move or _TRANSFERS.fullmatch(name) else Group.ARITHMETIC


def _epilogue(instruction: Instruction) -> str:
    if instruction.rd != reg.SP or instruction.name not in ("addi", "add"):
        return ""
    if reg.S0 in (instruction.rs1, instruction.rs2):
        return "leave"
    return "add" if instruction.rs1 == reg.SP and instruction.imm >= 0 else ""


class RiscvAnatomy(FamilyAnatomy):
    """See `tracer.isa.anatomy.Anatomy`."""

    pointer_words: tuple[int, ...] = tuple(range(reg.RA, reg.F0))
    families = FAMILIES

    def fields(self, encoding: bytes) -> list[Field]:
        form = format_of(encoding)
        return _fields(form) if form and decode(encoding) else [Field("")] * 8 * len(encoding)

    def form(self, encoding: bytes) -> Form:
        form, instruction = format_of(encoding), decode(encoding)
        if not form or not instruction:
            return Form("invalid", "", Group.OTHER)
        base = (reg.INTEGERS[instruction.rs1] if instruction.rs1 else "absolute") * instruction.kinds[-1:].isdigit()
        operands = ",".join(_KINDS[kind] for kind in instruction.kinds)
        return Form(form.mnemonic, operands, _group(instruction), base, _epilogue(instruction))

    def invalidity(self, code: bytes) -> str:
        encoding = code[: size_of(code)]
        if decode(encoding):
            return "bad control register"
        if form := format_of(encoding):
            return "reserved rounding mode" if form.has("rm") else "reserved operand"
        if encoding[0] & _LONGER == _LONGER:
            return "reserved length"
        return "undefined function" if siblings(encoding) else "undefined opcode"
