"""The encodings of ARM and Thumb, as the study sees them."""

import re
from collections.abc import Iterator

from tracer.isa.anatomy import Code, Field, Form, Group
from tracer.isa.arm.decoding import CONDITIONS, decode, size_of
from tracer.isa.arm.instruction import Instruction, Verdict
from tracer.isa.arm.profiles import Profile
from tracer.isa.arm.registers import NAMES, PC, R0, SP
from tracer.isa.modes import ALWAYS, THUMB
from tracer.isa.swapping import Families, FamilyAnatomy
from tracer.trace.tables import CALL, NEXT, RETURN, SYSTEM_CALL

_OPCODE = Field("opcode")
_FIELDS = {
    **dict.fromkeys("dhvV", Field("reg", "destination")),
    **dict.fromkeys("nmsaeEfF", Field("reg", "source")),
    **dict.fromkeys("tu", Field("reg", "data")),
    "l": Field("reg", "list"),
    **dict.fromkeys("iI", Field("immediate")),
    **dict.fromkeys("kr", Field("immediate", "shift")),
    "w": Field("immediate", "bit"),
    "y": Field("opcode", "shift"),
    "z": Field("opcode", "size"),
    "c": Field("opcode", "condition"),
    "S": Field("opcode", "flags"),
    **dict.fromkeys("PUW", Field("opcode", "indexing")),
}
_IN_TRANSFERS = {
    "n": Field("reg", "base"),
    "m": Field("reg", "index"),
    **dict.fromkeys("vV", Field("reg", "data")),
    "i": Field("displacement", use="data"),
}
_IN_BRANCHES = {
    **dict.fromkeys("jJI", Field("displacement", use="code")),
    "c": Field("opcode", jump_bit="condition"),
}
_NEGATION = Field("opcode", jump_bit="negation")
_MOVES = re.compile(r"v?mov[wtnl]?|[su]xt[bh]|rev.*|sel|pkh..|v(dup|ext|swp|zip|uzp|trn|tb[lx]|rev\d+|bsl|bi[tf])")
_SYSTEM = re.compile(r"udf|bkpt|svc|nop|pld|yield|wf[ei]|[di][sm]b|clrex|v?mrs|v?msr|m[rc]+|cps|setend")
_FRAME_POINTERS = (7, 11)  # of Thumb and of ARM

OPCODE, THUMB_OPCODE, CONDITION, REGISTER, LOW_REGISTER = "opcode", "Thumb opcode", "condition", "reg", "low reg"
_CONDITIONAL_BRANCH = 0b1101  # as the top of a halfword
_LOW_REGISTER_PLACES = {
    **dict.fromkeys((*range(4), *range(10, 18)), 0),
    **dict.fromkeys((*range(4, 8), 9, *range(18, 22), 24, 25), 8),
}  # by the top five bits
_NAMES = {
    OPCODE: [f"0x{code:02x}" for code in range(256)],
    THUMB_OPCODE: [f"t{code:05b}" for code in range(32)],
    CONDITION: [*CONDITIONS[:ALWAYS], "al", "nv"],
    REGISTER: NAMES,
    LOW_REGISTER: [f"lo{n}" for n in range(8)],
}
_EXAMPLES = (
    "t01100:t01101 (Thumb's top bits), lo3:lo7 (its register codes), 0x58:0x59 (ARM's bits 27 to 20), "
    "r3:sp (its bits 15 to 12), eq:ge (conditions)"
)


def _walk_arm(_plain: bytearray) -> Iterator[Code]:
    yield from (Code(CONDITION, 28, 4), Code(OPCODE, 20, 8), Code(REGISTER, 12, 4))


def _walk_thumb(plain: bytearray) -> Iterator[Code]:
    yield Code(THUMB_OPCODE, 11, 5)
    if plain[1] >> 4 == _CONDITIONAL_BRANCH:
        yield Code(CONDITION, 8, 4)
    elif plain[1] >> 3 in _LOW_REGISTER_PLACES:
        yield Code(LOW_REGISTER, _LOW_REGISTER_PLACES[plain[1] >> 3], 3)


def _operand_kinds(one: Instruction) -> str:
    if one.mnemonic.endswith(("push", "pop", "ldm", "stm")):
        return "list" if one.mnemonic.endswith(("push", "pop")) else "mem,list"
    if one.mnemonic == "it":
        return ""
    kinds = ["reg"] * sum(letter in one.fields for letter in ("dtuv" if one.access else "dhtuvnemfsa"))
    last = "mem" if one.access else "rel" if one.distance is not None else "imm" if "i" in one.fields else ""
    return ",".join(
        filter(None, [*kinds, last or "imm" * (one.mnemonic in ("lsl", "lsr", "asr") and "k" in one.fields)])
    )


def _group(one: Instruction) -> Group:
    target, source = one.fields.get("d"), one.fields.get("n", one.fields.get("m"))
    makes_frame = target in _FRAME_POINTERS and source == SP
    if one.flow in (CALL, RETURN) or one.mnemonic.endswith(("push", "pop")) or target == SP or makes_frame:
        return Group.CALL_RELATED
    if one.flow not in (NEXT, SYSTEM_CALL) or one.mnemonic == "it":
        return Group.CONTROL_TRANSFER
    if one.access or _MOVES.fullmatch(one.mnemonic):
        return Group.DATA_TRANSFER
    return Group.OTHER if _SYSTEM.fullmatch(one.mnemonic) else Group.ARITHMETIC


def _epilogue(one: Instruction) -> str:
    if one.fields.get("d") != SP:
        return ""
    source = one.fields.get("n", one.fields.get("m"))
    return "leave" if source in _FRAME_POINTERS else "add" if (one.mnemonic, source) == ("add", SP) else ""


class ArmAnatomy(FamilyAnatomy):
    """See `tracer.isa.anatomy.Anatomy`."""

    pointer_words = tuple(range(R0, R0 + PC))

    def __init__(self, profile: Profile, mode: int) -> None:
        self._profile, self._mode = profile, mode
        self.families = Families(_walk_thumb if mode & THUMB else _walk_arm, _NAMES, _EXAMPLES)

    def fields(self, encoding: bytes) -> list[Field]:
        one = decode(encoding, self._mode, self._profile)
        if not one.format or one.verdict is Verdict.UNDEFINED:
            return [Field("")] * 8 * one.size
        table = _FIELDS | (_IN_TRANSFERS if one.access else _IN_BRANCHES if one.distance is not None else {})
        if one.mnemonic in ("it", "msr"):
            table["l"] = Field("opcode", "mask")
        letters = one.format.pattern[::-1]
        fields = [table.get(letter, _OPCODE) for letter in letters]
        if one.distance is not None and ("c" in letters or "n" in letters):
            fields[letters.index("c" if "c" in letters else "o")] = _NEGATION
        fields = [
            field._replace(width=fields.count(field)) if field.field != "opcode" and not field.subfield else field
            for field in fields
        ]
        return fields[16:] + fields[:16] if one.is_thumb else fields

    def form(self, encoding: bytes) -> Form:
        one = decode(encoding, self._mode, self._profile)
        if one.verdict is Verdict.UNDEFINED:
            return Form("invalid", "", Group.OTHER)
        is_tested = one.mnemonic == "b" and one.condition < ALWAYS
        mnemonic = one.mnemonic + CONDITIONS[one.condition] * is_tested
        addressing = NAMES[one.access.base] if one.access else ""
        return Form(mnemonic, _operand_kinds(one), _group(one), addressing, _epilogue(one))

    def invalidity(self, code: bytes) -> str:
        size = size_of(code, self._mode)
        return decode(code[:size].ljust(size, b"\0"), self._mode, self._profile).reason or "undefined opcode"
