"""Re-encodings of x86 that exchange opcodes, register codes or MOD codes."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import iced_x86 as iced

from tracer.errors import BadInput
from tracer.isa.anatomy import Code
from tracer.isa.swapping import CodeSwapper, Moves
from tracer.isa.x86.decoding import decode, is_x87
from tracer.isa.x86.fields import ESCAPE, LONG_ESCAPES, PREFIXES, fields
from tracer.isa.x86.forms import first_valid
from tracer.isa.x86.registers import LEGACY

OPCODE, SECOND_OPCODE, REG, MOD = "opcode", "second opcode", "reg", "mod"
_SPANS = {OPCODE: (0, 8), SECOND_OPCODE: (0, 8), REG: (3, 3), MOD: (6, 2)}  # the first bit in its byte, and how many
_GENERAL_IN_REG = {kind for name, kind in vars(iced.OpCodeOperandKind).items() if re.fullmatch(r"R\d+_REG", name)}
_REGISTER = f"[er]({'|'.join(LEGACY)})"
_FORMS = (
    "0x09:0xc3 or 0x0f84:0x0f94 (opcodes), ebp:ecx (register codes), mod10:mod11 or mod10:mod11,rm=101, or parity:7"
)


class _Swap(NamedTuple):
    family: str
    first: int
    second: int
    rm: int | None = None  # a swap of MOD codes holds only beside this R/M code


def _parse(text: str) -> _Swap:
    if match := re.fullmatch(r"0x([0-9a-f]{1,2}):0x([0-9a-f]{1,2})", text):
        return _Swap(OPCODE, *sorted(int(code, 16) for code in match.groups()))
    if match := re.fullmatch(r"0x0?f([0-9a-f]{2}):0x0?f([0-9a-f]{2})", text):
        return _Swap(SECOND_OPCODE, *sorted(int(code, 16) for code in match.groups()))
    if match := re.fullmatch(f"{_REGISTER}:{_REGISTER}", text):
        return _Swap(REG, *sorted(map(LEGACY.index, match.groups())))
    if match := re.fullmatch(r"mod([01]{2}):mod([01]{2})(?:,rm=([01]{3}))?", text):
        first, second = sorted(int(code, 2) for code in match.group(1, 2))
        return _Swap(MOD, first, second, int(match[3], 2) if match[3] else None)
    raise BadInput(f"--swap {text} is no swap: give {_FORMS}")


def swap_text(bits: int, family: str, first: int, second: int, rm: int | None = None) -> str:
    if family == REG:
        return ":".join(("r" if bits == 64 else "e") + LEGACY[code] for code in (first, second))
    if family == MOD:
        return f"mod{first:02b}:mod{second:02b}" + ("" if rm is None else f",rm={rm:03b}")
    return ":".join(f"0x{'0f' * (family == SECOND_OPCODE)}{code:02x}" for code in (first, second))


@functools.cache
def _modrm_families(bits: int, head: bytes) -> tuple[str, ...]:
    """What the byte after these prefixes and this opcode holds. Its value must not matter, or no map inverts."""
    if not (example := first_valid(bits, head.lstrip(PREFIXES[bits])) or first_valid(bits, head)):
        return ()
    instruction = decode(bits, example)
    if _GENERAL_IN_REG.intersection(instruction.op_code().op_kinds()):
        return REG, MOD
    return (MOD,) if is_x87(instruction) or any(bit.field == MOD for bit in fields(bits, example)) else ()


def _walk(bits: int, plain: bytearray) -> Iterator[tuple[int, str]]:
    """Each place and family of a code. The caller may decode the byte there before the walk goes on."""
    at = 0
    while at < len(plain):
        yield at, OPCODE
        at += 1
        if plain[at - 1] not in PREFIXES[bits]:
            break
    if plain[at - 1] == ESCAPE and at < len(plain):
        yield at, SECOND_OPCODE
        at += 1 + (plain[at] in LONG_ESCAPES)
    if at < len(plain):
        yield from ((at, family) for family in _modrm_families(bits, bytes(plain[:at])))


def codes(bits: int, encoding: bytes) -> list[Code]:
    places = _walk(bits, bytearray(encoding))
    return [Code(family, 8 * at + _SPANS[family][0], _SPANS[family][1]) for at, family in places]


def _moves(swap: _Swap) -> Moves:
    """Of whole bytes, since a swap of MOD codes may depend on the R/M code."""
    shift, bits = _SPANS[swap.family]
    moved = (byte for byte in range(256) if byte >> shift & (1 << bits) - 1 in (swap.first, swap.second))
    return {(swap.family, byte): (swap.first ^ swap.second) << shift for byte in moved if swap.rm in (None, byte & 7)}


def swapper(bits: int, texts: Sequence[str]) -> CodeSwapper:
    swaps = {swap_text(bits, *swap): _moves(swap) for swap in map(_parse, texts) if swap.first != swap.second}
    return CodeSwapper(functools.partial(_bytes, bits), swaps)


def _bytes(bits: int, plain: bytearray) -> Iterator[Code]:
    return (Code(family, 8 * at, 8) for at, family in _walk(bits, plain))
