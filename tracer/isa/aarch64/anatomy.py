"""A64's encodings, as the study sees them."""

import re
from collections.abc import Iterator
from functools import lru_cache

from tracer.isa.aarch64 import registers as reg
from tracer.isa.aarch64.decoding import SIZE, UNDEFINED, ZERO_OR_STACK, Instruction, decode, registers_in
from tracer.isa.aarch64.formats import format_of
from tracer.isa.aarch64.operands import steps_base
from tracer.isa.aarch64.rewriting import CONDITIONS
from tracer.isa.anatomy import Code, Field, Form, Group
from tracer.isa.swapping import Families, FamilyAnatomy

_OPCODE = Field("opcode")
FIELDS = {
    "d": Field("reg", "destination"),
    **dict.fromkeys("nma", Field("reg", "source")),
    **dict.fromkeys("tu", Field("reg", "data")),
    "s": Field("reg", "status"),
    "y": Field("reg", "system"),
    "w": Field("reg", "unused"),
    "z": Field("opcode", "size"),
    "v": Field("opcode", "indexing"),
    "k": Field("opcode", "shift"),
    "c": Field("opcode", "condition"),
    "j": Field("opcode", "condition"),
    "i": Field("immediate"),
    "h": Field("immediate", "shift"),
    "e": Field("immediate", "element"),
    "f": Field("immediate", "flags"),
    "p": Field("immediate", "bit"),
    "o": Field("displacement", use="data"),
    "b": Field("displacement", use="code"),
}
_IN_TRANSFERS = {"n": Field("reg", "base"), "m": Field("reg", "index")}
_IN_BRANCHES = {"c": Field("opcode", jump_bit="condition"), "j": Field("opcode", jump_bit="negation")}
_GROUPS = {
    Group.CALL_RELATED: re.compile(r"blr?|ret"),
    Group.CONTROL_TRANSFER: re.compile(r"br?|b\...|[ct]bn?z"),
    Group.DATA_TRANSFER: re.compile(
        r"(ld|st).*|[fsu]?mov[knzi]?|mvni|f?csel|[su]xt[bhw]|rev\d*|dup|ins|ext|tb[lx]|(zip|uzp|trn)[12]|bsl|bi[tf]"
    ),
    Group.OTHER: re.compile(r"|udf|prfu?m"),
}
_SYSTEM_FORMATS = ("", "exception", "hint", "barrier", "system")
OPCODE, REG, CONDITION = "opcode", "reg", "condition"


def _kind(operand: str) -> str:
    return "mem" if operand[0] == "[" else "reg" if registers_in(operand) else "imm"


def _operand_kinds(instruction: Instruction) -> str:
    kinds = [_kind(one) for one in instruction.operands if not re.match(r"(ls[lr]|asr|ror|msl|[su]xt.)\b", one)]
    if "b" in instruction.format.letters or instruction.format.name in ("address", "literal"):
        kinds[-1] = "mem" if instruction.is_transfer else "rel"
    return ",".join(kinds[: kinds.index("mem") + 1] if "mem" in kinds else kinds)


def _moves_frame(instruction: Instruction) -> bool:
    """Whether it does the work of x86's PUSH, POP, or a prologue's or epilogue's arithmetic."""
    if not instruction.is_transfer:
        return instruction.operands[:1] == ("sp",) or instruction.operands == ("x29", "sp")
    saved = {"x29", "x30", *(f"x{n}" for n in range(19, 29))}
    is_saved = instruction.operands[0] in saved and (instruction.format.name == "pair" or "x30" in instruction.operands)
    return instruction.field("n") == ZERO_OR_STACK and (steps_base(instruction) or is_saved)


def _epilogue(instruction: Instruction) -> str:
    if instruction.operands[:2] == ("sp", "x29"):
        return "leave"
    pops = instruction.is_load and instruction.field("n") == ZERO_OR_STACK and steps_base(instruction)
    return "add" if pops or (instruction.mnemonic, *instruction.operands[:2]) == ("add", "sp", "sp") else ""


def _group(instruction: Instruction) -> Group:
    if instruction.format.name in _SYSTEM_FORMATS:
        return Group.OTHER
    if _moves_frame(instruction):
        return Group.CALL_RELATED
    return next((one for one, names in _GROUPS.items() if names.fullmatch(instruction.mnemonic)), Group.ARITHMETIC)


@lru_cache(maxsize=1 << 16)
def _form(encoding: bytes) -> Form:
    instruction, addressing = decode(encoding), ""
    if not instruction.mnemonic:
        return Form("invalid", "", Group.OTHER)
    if instruction.is_transfer and not instruction.mnemonic.startswith("prf"):
        base = instruction.field("n")
        addressing = "pc" if instruction.format.name == "literal" else "sp" if base == ZERO_OR_STACK else f"x{base}"
    return Form(
        instruction.mnemonic, _operand_kinds(instruction), _group(instruction), addressing, _epilogue(instruction)
    )


def _walk(plain: bytearray) -> Iterator[Code]:
    """The top byte, then the lowest bits. Their own value must not decide what they hold, or no map inverts."""
    yield Code(OPCODE, 24, 8)
    layout = format_of(int.from_bytes(plain, "little") & ~31)
    if layout and layout.name == "branch":
        yield Code(CONDITION, 0, 4)
    elif layout and layout.letters[0] in "dt" and layout.name != "system":
        yield Code(REG, 0, 5)


_FAMILIES = Families(
    _walk,
    {OPCODE: [f"0x{code:02x}" for code in range(256)], REG: [f"x{code}" for code in range(32)], CONDITION: CONDITIONS},
    "0x91:0xd1 (top bytes), x1:x30 (codes of the destination or data register), eq:ge (conditions of branches)",
)


class Aarch64Anatomy(FamilyAnatomy):
    """See `tracer.isa.anatomy.Anatomy`."""

    pointer_words = tuple(range(reg.X0, reg.SP + 1))
    families = _FAMILIES

    def fields(self, encoding: bytes) -> list[Field]:
        instruction = decode(encoding)
        letters = instruction.format.letters
        if not instruction.format.name:
            return [Field("")] * 8 * SIZE
        table = FIELDS | (_IN_TRANSFERS if instruction.is_transfer else _IN_BRANCHES if "b" in letters else {})
        table |= {letter: table[letter]._replace(width=letters.count(letter)) for letter in "iob"}
        return [table.get(letter, _OPCODE) for letter in letters]

    def form(self, encoding: bytes) -> Form:
        return _form(encoding)

    def invalidity(self, code: bytes) -> str:
        return decode(code[:SIZE]).invalidity or UNDEFINED
