"""What ARM, AArch64 and RISC-V have in common. See `tracer.isa.base.Isa`."""

from collections.abc import Mapping
from functools import cache
from typing import Self

import capstone

from tracer.guest import Guest
from tracer.isa.base import Lane, Register
from tracer.isa.convention import Number, Shape
from tracer.isa.storage import Storage
from tracer.trace.tables import REGISTER_WORDS, ZERO_WORD
from tracer.words import ALL_BITS, WORD

_MOST_FLOATS = 4  # of a homogeneous aggregate


@cache
def _disassembler(architecture: int, mode: int) -> capstone.Cs:
    return capstone.Cs(architecture, mode)


def disassembled(architecture: int, mode: int, encoding: bytes, address: int) -> str:
    """By Capstone, whose constants the first two are."""
    if not encoding:
        return "(cannot be fetched)"
    for _, _, mnemonic, operands in _disassembler(architecture, mode).disasm_lite(encoding, address, 1):
        return f"{mnemonic} {operands}".rstrip()
    return "(bad)"


def homogeneous_floats(shape: Shape) -> list[tuple[int, int]]:
    """The offset and size of each member, if the type is a float or a homogeneous aggregate of them."""
    members = sorted({(one.offset, one.size) for one in shape.scalars})
    is_alike = len({size for _, size in members}) == 1 and all(one.number != Number.INTEGER for one in shape.scalars)
    is_dense = sum(size for _, size in members) == shape.size
    return members if is_alike and is_dense and len(members) <= _MOST_FLOATS else []


def storage_of(whole: Mapping[str, Register], stored: Mapping[str, int], controls: Mapping[int, int]) -> Storage:
    """`stored` has the bits of those registers that do not keep all of theirs."""
    return Storage(
        registers={name: stored.get(name, (1 << 8 * register.size) - 1) for name, register in whole.items()},
        controls=controls,
        every_step={whole["pc"].word: ALL_BITS},
        aligning={},
        stacked_words=range(0),
        unseen_words=lambda _encoding: (),
    )


class LoadStoreIsa:
    mode = 0
    has_thumb = False
    count_word = ZERO_WORD
    exception_register = ""
    unsafe_code = rb"\A(?!)"  # nothing, which the anchor makes quick to find

    def __init__(self, whole: Mapping[str, Register], parts: Mapping[str, Register]) -> None:
        """`whole` names each word once. `parts` has all other names."""
        self._named = {**parts, **whole}
        self.word_names = [""] * REGISTER_WORDS
        for name, register in whole.items():
            self.word_names[register.word] = self.word_names[register.word + (register.size > WORD)] = name

    def in_mode(self, mode: int) -> Self:
        return self

    def register(self, name: str) -> Register:
        return self._named[name]

    def register_lanes(self, name: str) -> list[Lane]:
        word, shift, size = self._named[name]
        return [
            Lane(name=name, word=word + done // WORD, shift=shift, size=min(size - done, WORD))
            for done in range(0, size, WORD)
        ]

    def flushes_to_zero(self, guest: Guest) -> bool:
        return False  # only x86's emulator ignores the request

    def rounded_size(self, encoding: bytes) -> int:
        return 0
