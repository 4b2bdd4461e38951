"""x86's encodings, as the study sees them."""

from collections.abc import Mapping, Sequence

from tracer.isa.anatomy import Code, Field, Form, Swapper
from tracer.isa.x86 import forms, swaps
from tracer.isa.x86.fields import fields
from tracer.isa.x86.registers import AX

_ODD_CONDITIONS = [code for code in range(16) if code.bit_count() % 2]


class X86Anatomy:
    """See `tracer.isa.anatomy.Anatomy`."""

    is_published = True
    defences: Mapping[str, Sequence[str]] = {
        "MOV beside RET": ["0x09:0xc3"],
        "data registers beside pointers": ["ebp:ecx", "edx:esi"],
        # Only beside these R/M codes can MOD 00 and 10 have one length. The swap puts them two bits apart.
        "every MOD flip realigns": ["mod10:mod11,rm=100", "mod10:mod11,rm=101"],
        "jumps two bits apart": [
            *(f"0x6{code:x}:0x7{code:x}" for code in _ODD_CONDITIONS),
            *(f"0x0f8{code:x}:0x0f9{code:x}" for code in _ODD_CONDITIONS),
        ],
    }

    def __init__(self, bits: int) -> None:
        self._bits = bits
        self.pointer_words = tuple(range(AX, AX + (16 if bits == 64 else 8)))

    def fields(self, encoding: bytes) -> list[Field]:
        return fields(self._bits, encoding)

    def form(self, encoding: bytes) -> Form:
        return forms.form(self._bits, encoding)

    def invalidity(self, code: bytes) -> str:
        return forms.invalidity(self._bits, code)

    def codes(self, encoding: bytes) -> list[Code]:
        return swaps.codes(self._bits, encoding)

    def swap_text(self, family: str, first: int, second: int) -> str:
        return swaps.swap_text(self._bits, family, first, second)

    def swapper(self, texts: Sequence[str], /) -> Swapper:
        return swaps.swapper(self._bits, texts)
