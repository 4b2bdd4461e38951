"""What the study of encodings asks of an instruction set: fields, classes, and the codes that may be swapped."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol


class Group(StrEnum):
    DATA_TRANSFER = "data transfer"
    CALL_RELATED = "call-related"
    CONTROL_TRANSFER = "control transfer"
    ARITHMETIC = "arithmetic"
    OTHER = "other"


class Field(NamedTuple):
    """What one bit of an encoding belongs to."""

    field: str
    subfield: str = ""
    width: int | None = None  # of a displacement or an immediate, in bits
    use: str = ""  # a displacement reaches "code" or "data"; a scale without an index is "unused"
    jump_bit: str = ""  # in a conditional jump's condition code: "negation" or "condition"


class Form(NamedTuple):
    mnemonic: str
    operands: str  # their kinds, such as "mem,reg"
    group: Group
    addressing: str = ""  # the base register of its memory operand, or "absolute"
    epilogue: str = ""  # "leave" if it rebuilds the stack pointer from the frame pointer, "add" if it adds to it

    @property
    def instruction_class(self) -> str:
        return f"{self.mnemonic} {self.operands}".rstrip()


class Code(NamedTuple):
    """A number in an encoding that another of its family could stand for."""

    family: str
    first_bit: int
    bits: int

    def value(self, encoding: bytes) -> int:
        return int.from_bytes(encoding, "little") >> self.first_bit & (1 << self.bits) - 1


class Swapper(Protocol):
    swaps: Sequence[str]  # as they are best spelled, in a fixed order, without those that change nothing

    def encode(self, encoding: bytes) -> bytes:
        """In the new encoding."""

    def decode(self, stored: bytes) -> bytes: ...


class Anatomy(Protocol):
    pointer_words: tuple[int, ...]  # the general registers
    is_published: bool  # the published study's fields and registers are its own
    defences: Mapping[str, Sequence[str]]  # published re-encodings by name, as swaps

    def fields(self, encoding: bytes) -> list[Field]:
        """One for each bit."""

    def form(self, encoding: bytes) -> Form: ...

    def invalidity(self, code: bytes) -> str:
        """Why the instruction that starts this code is invalid."""

    def codes(self, encoding: bytes) -> list[Code]: ...

    def swap_text(self, family: str, first: int, second: int) -> str: ...

    def swapper(self, swaps: Sequence[str], /) -> Swapper:
        """Raises BadInput for a swap that it cannot read."""
