"""The System V calling conventions of IA-32 and x86-64."""

from collections.abc import Sequence

from tracer.guest import Guest
from tracer.isa.convention import RED_ZONE, CallLayout, Number, Piece, Pieces, Shape, write_pieces
from tracer.words import WORD

_INT, _EXTENDED_BYTES, _VECTOR = 4, 10, 16
_STACK_ALIGNMENT = 16
_INTEGER_ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
_FLOAT_ARGUMENTS = tuple(f"xmm{n}" for n in range(8))


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _extension(shape: Shape) -> int:
    return _INT if shape.size < _INT and not shape.is_aggregate and _is_all(shape, Number.INTEGER) else 0


def _is_all(shape: Shape, number: Number) -> bool:
    return bool(shape.scalars) and all(scalar.number is number for scalar in shape.scalars)


class _Stacked:
    """What both have in common."""

    word: int
    stack: str

    @property
    def return_address(self) -> Piece:
        return Piece(0, self.word, base=self.stack)

    def _pushed(self, shape: Shape, used: int, alignment: int) -> tuple[Pieces, int]:
        start = _rounded_up(used, alignment)
        piece = Piece(0, shape.size, base=self.stack, displacement=self.word + start, extends_to=_extension(shape))
        return (piece,), start + _rounded_up(shape.size, self.word)

    def begin_call(self, guest: Guest, layout: CallLayout, function: int, returns_to: int) -> None:
        arguments = (guest.register(self.stack) - RED_ZONE - layout.stack_size) & -_STACK_ALIGNMENT
        guest.set_register(self.stack, arguments - self.word)
        write_pieces(guest, (self.return_address,), returns_to.to_bytes(self.word, "little"))
        guest.set_register("al", len(_FLOAT_ARGUMENTS))  # for a variadic function: at most so many floats
        guest.set_register("pc", function)


class Convention32(_Stacked):
    """See `tracer.isa.convention.Convention`."""

    word, stack = 4, "esp"

    def layout(self, result: Shape, arguments: Sequence[Shape]) -> CallLayout:
        is_real = not result.is_aggregate and not _is_all(result, Number.INTEGER)
        in_memory = result.is_aggregate or result.size > 3 * self.word
        pointer = Piece(0, self.word, base=self.stack, displacement=self.word) if in_memory else None
        placed, used = [], self.word * in_memory
        for shape in arguments:
            is_quad = any(scalar.size == _VECTOR for scalar in shape.scalars)
            pieces, used = self._pushed(shape, used, _VECTOR if is_quad else self.word)
            placed.append(pieces)
        if in_memory:
            returned: Pieces = (Piece(0, result.size, base="eax"),)
        elif result.size and is_real:
            returned = (Piece(0, min(result.size, _EXTENDED_BYTES), "st0", widened=result.size <= WORD),)
        else:
            halves = zip(range(0, result.size, self.word), ("eax", "edx"), strict=False)
            returned = tuple(
                Piece(offset, min(result.size, self.word), name, extends_to=_extension(result))
                for offset, name in halves
            )
        return CallLayout(tuple(placed), returned, pointer, used)


def _in_registers(shape: Shape, integers: list[str], floats: list[str]) -> Pieces | None:
    """Each eight bytes take a register from one of the lists. None, and nothing taken, if it goes in memory."""
    scalars = shape.scalars
    if shape.size > _VECTOR or any(one.number is Number.EXTENDED or one.offset % one.size for one in scalars):
        return None
    unit = _VECTOR if _is_all(shape, Number.FLOAT) and all(one.size == _VECTOR for one in scalars) else WORD
    banks = {}
    for offset in range(0, shape.size, unit):
        if numbers := {one.number for one in scalars if offset - one.size < one.offset < offset + unit}:
            banks[offset] = integers if Number.INTEGER in numbers else floats
    if any(sum(bank is free for bank in banks.values()) > len(free) for free in (integers, floats)):
        return None
    return tuple(
        Piece(offset, min(unit, shape.size - offset), bank.pop(0), extends_to=_extension(shape))
        for offset, bank in banks.items()
    )


class Convention64(_Stacked):
    """See `tracer.isa.convention.Convention`."""

    word, stack = 8, "rsp"

    def layout(self, result: Shape, arguments: Sequence[Shape]) -> CallLayout:
        integers, floats, pointer = list(_INTEGER_ARGUMENTS), list(_FLOAT_ARGUMENTS), None
        returned = _in_registers(result, ["rax", "rdx"], ["xmm0", "xmm1"])
        if result.size == _VECTOR and _is_all(result, Number.EXTENDED):
            returned = (Piece(0, _EXTENDED_BYTES, "st0"),)
        elif returned is None:
            returned, pointer = (Piece(0, result.size, base="rax"),), Piece(0, self.word, integers.pop(0))
        placed, used = [], 0
        for shape in arguments:
            if (pieces := _in_registers(shape, integers, floats)) is None:
                is_wide = any(scalar.size == _VECTOR for scalar in shape.scalars)
                pieces, used = self._pushed(shape, used, _VECTOR if is_wide else self.word)
            placed.append(pieces)
        return CallLayout(tuple(placed), returned, pointer, used)
