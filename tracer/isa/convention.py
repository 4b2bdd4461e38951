"""What the rest of the project may ask of a calling convention."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from tracer.guest import Guest

RED_ZONE = 128  # x86-64's: the most that any convention lets a function use below the stack pointer


class Number(Enum):
    INTEGER = auto()  # pointers too
    FLOAT = auto()
    EXTENDED = auto()


class Scalar(NamedTuple):
    offset: int
    size: int
    number: Number


class Shape(NamedTuple):
    """All that a convention needs of a type. `void` has size 0."""

    size: int = 0
    scalars: tuple[Scalar, ...] = ()
    is_aggregate: bool = False
    has_pointer: bool = False  # it is one, or has one at any depth
    has_union: bool = False


class Piece(NamedTuple):
    """Where `size` bytes of a value lie, from its byte `offset`."""

    offset: int
    size: int
    register: str = ""  # it is in this register's low bytes; without one it is in memory
    base: str = ""  # at this register's value, plus the displacement
    displacement: int = 0
    extends_to: int = 0  # a narrow integer is extended to this many bytes, which code may rely on
    widened: bool = False  # a float that its register holds in the extended format
    as_given: bool = False  # of a result: its base counts as it was at the function's first instruction
    by_sign: bool = False  # it is extended by its top bit, even if it is unsigned
    box: int = 0  # the bits of its register, above it, that must be set


Pieces = tuple[Piece, ...]


class CallLayout(NamedTuple):
    arguments: tuple[Pieces, ...]  # at the function's first instruction
    result: Pieces  # once it has returned
    result_pointer: Piece | None  # at the first instruction, where the caller gives room for the result
    stack_size: int  # of the arguments on the stack


class Convention(Protocol):
    @property
    def return_address(self) -> Piece:
        """At the function's first instruction."""

    def layout(self, result: Shape, arguments: Sequence[Shape]) -> CallLayout: ...

    def begin_call(self, guest: Guest, layout: CallLayout, function: int, returns_to: int) -> None:
        """Leave the guest at a function's first instruction, on fresh stack. The caller then writes the pieces."""


def _address(guest: Guest, piece: Piece) -> int:
    return guest.register(piece.base) + piece.displacement


def write_pieces(guest: Guest, pieces: Pieces, value: bytes, signed: bool = False) -> None:
    """For arguments, of which none is `widened`."""
    for piece in pieces:
        by_sign = signed or piece.by_sign
        number = int.from_bytes(value[piece.offset : piece.offset + piece.size], "little", signed=by_sign)
        data = number.to_bytes(max(piece.size, piece.extends_to), "little", signed=by_sign)
        if piece.register:
            guest.set_register(piece.register, int.from_bytes(data, "little") | piece.box)
        else:
            guest.write(_address(guest, piece), data)
