"""DWARF expressions, reduced to formulas that need no interpreter. Registers have their DWARF numbers here."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

Operation = Any  # pyelftools' DWARFExprOp

THREAD_POINTER = -1  # stands in for a register's number


class Formula(NamedTuple):
    """`register + offset`; or, with `then`, the pointer that is stored there, plus `then`."""

    register: int | None = None
    offset: int = 0
    then: int | None = None

    def plus(self, amount: int) -> "Formula":
        return (
            self._replace(offset=self.offset + amount) if self.then is None else self._replace(then=self.then + amount)
        )

    @property
    def is_constant(self) -> bool:
        return self.register is None and self.then is None


class Meaning(Enum):
    ADDRESS = auto()
    REGISTER = auto()  # the value lies in the formula's register
    VALUE = auto()
    UNKNOWN = auto()  # more than a formula can say


class Piece(NamedTuple):
    meaning: Meaning
    formula: Formula = Formula()
    offset: int = 0  # in the variable
    size: int | None = None  # None for all of it


class Context(NamedTuple):
    """What an expression may refer to. None where that is unknown."""

    static: Callable[[int], int] = lambda address: address  # from a link-time address
    indexed: Callable[[int], int] | None = None  # an entry of `.debug_addr`
    thread_block: int = 0  # where the thread-locals start, from the thread pointer
    cfa: Formula | None = None
    frame_base: Formula | None = None


class _TooComplex(Exception):
    pass


def pieces(operations: list[Operation], context: Context) -> Iterator[Piece]:
    """The parts of a variable that a location description places. Those that were optimised out are left out."""
    first = bit = 0
    for position, operation in enumerate(operations):
        if operation.op_name in ("DW_OP_piece", "DW_OP_bit_piece"):
            bits, skipped = operation.args if operation.op_name == "DW_OP_bit_piece" else (8 * operation.args[0], 0)
            if first < position:
                is_bytes = not (bit % 8 or bits % 8 or skipped)
                piece = _piece(operations[first:position], context) if is_bytes else Piece(Meaning.UNKNOWN)
                yield piece._replace(offset=bit // 8, size=(bit % 8 + bits + 7) // 8)
            first, bit = position + 1, bit + bits
    if operations and not first:
        yield _piece(operations, context)


def formula(operations: list[Operation], context: Context) -> Formula | None:
    """The value of an expression for a frame's base or its CFA."""
    piece = _piece(operations, context) if operations else Piece(Meaning.UNKNOWN)
    return None if piece.meaning is Meaning.UNKNOWN else piece.formula


def _piece(operations: list[Operation], context: Context) -> Piece:
    operations = [operation for operation in operations if operation.op_name != "DW_OP_GNU_uninit"]
    try:
        last = operations[-1]
        name = last.op_name.removeprefix("DW_OP_")
        if name == "regx" or name.removeprefix("reg").isdigit():
            return Piece(Meaning.REGISTER, Formula(last.args[0] if name == "regx" else int(name.removeprefix("reg"))))
        if name == "implicit_value":
            return Piece(Meaning.VALUE, Formula(offset=int.from_bytes(bytes(last.args[0]), "little")))
        stack: list[Formula] = []
        for operation in operations[: -1 if name == "stack_value" else None]:
            stack.append(_apply(operation.op_name.removeprefix("DW_OP_"), operation.args, stack, context))
        return Piece(Meaning.VALUE if name == "stack_value" else Meaning.ADDRESS, stack[-1])
    except (_TooComplex, IndexError):
        return Piece(Meaning.UNKNOWN)


def _apply(name: str, arguments: list[Any], stack: list[Formula], context: Context) -> Formula:
    """Pops the operation's operands, and returns what it pushes."""
    match name.rstrip("0123456789"):
        case "addr":
            return Formula(offset=context.static(arguments[0]))
        case "addrx" if context.indexed:
            return Formula(offset=context.static(context.indexed(arguments[0])))
        case "lit":
            return Formula(offset=int(name.removeprefix("lit")))
        case "breg":
            return Formula(int(name.removeprefix("breg")), arguments[0])
        case "bregx":
            return Formula(*arguments)
        case "fbreg" if context.frame_base:
            return context.frame_base.plus(arguments[0])
        case "call_frame_cfa" if context.cfa:
            return context.cfa
        case "plus_uconst":
            return stack.pop().plus(arguments[0])
        case "plus" | "minus" if stack[-1].is_constant:
            amount = stack.pop().offset
            return stack.pop().plus(amount if name == "plus" else -amount)
        case "deref" if stack[-1].then is None:
            return stack.pop()._replace(then=0)
        case "form_tls_address" | "GNU_push_tls_address" if stack[-1].is_constant:
            return Formula(THREAD_POINTER, context.thread_block + stack.pop().offset)
        case constant if constant.startswith("const") and constant.endswith(("u", "s")):
            return Formula(offset=arguments[0])
    raise _TooComplex
