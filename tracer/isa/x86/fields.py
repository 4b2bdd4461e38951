"""The fields of an x86 encoding."""

import iced_x86 as iced

from tracer.isa.x86.decoding import decoder

_PREFIXES = b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3"
_MODRM = ["r/m"] * 3 + ["reg"] * 3 + ["mod"] * 2
_SIB = ["sib"] * 8


def fields(bits: int, encoding: bytes) -> list[str]:
    reader = decoder(bits, encoding)
    instruction = reader.decode()
    constants, form = reader.get_constant_offsets(instruction), instruction.op_code()
    at = len(encoding) - len(encoding.lstrip(_PREFIXES + bytes(range(0x40, 0x50)) * (bits == 64)))
    escapes = 0 if encoding[at] != 0x0F else 2 if encoding[at + 1] in b"\x38\x3a" else 1
    names = ["prefix"] * 8 * at + ["opcode"] * 8 * (escapes + form.op_code_len)
    is_branch = instruction.op0_kind in (
        iced.OpKind.NEAR_BRANCH16,
        iced.OpKind.NEAR_BRANCH32,
        iced.OpKind.NEAR_BRANCH64,
    )
    immediate = constants.immediate_size + constants.immediate_size2
    tail = ["displacement"] * 8 * constants.displacement_size
    tail += ["displacement" if is_branch else "immediate"] * 8 * immediate
    modrm = ["opcode" if name == "reg" and form.is_group else name for name in _MODRM]
    return (names + modrm + _SIB)[: 8 * len(encoding) - len(tail)] + tail
