"""Where a variable lies at each instruction, as plain data.

A placement says: before any instruction in `start`..`end` runs, bytes `offset`..`offset + size` of the variable are

| `place` | where |
| --- | --- |
| MEMORY | at the address that the formula gives |
| REGISTER | in register word `word`, from its byte `displacement`; past eight bytes, in the next word too |
| STACKED | in the x87 register `displacement` deep, as an 80-bit float whatever the variable's type |
| COMPUTED | not stored, but equal to the formula. With ZERO_WORD that is a constant, cut into words if it is longer |
| UNKNOWN | described by more than a formula can say, such as a register's value when the function was entered |

The formula is `registers[word] + displacement`, and if `indirect`, the pointer stored there plus `then`, all modulo the
size of a pointer. ZERO_WORD makes it absolute. A thread-local is relative to the thread pointer's word. The frame base
and the CFA rule are folded in, so a local has a placement for each stretch of its function's prologue and epilogue.
Bytes that no placement covers are optimised out there. Several placements may cover the same bytes.

As in a debugger, a local that the compiler places relative to the stack pointer itself (LLVM does) is placed rightly
only after the prologue.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from elftools.dwarf.dwarf_expr import DWARFExprOp, DWARFExprParser

from tracer.binary.dwarf import Die, Range, absolute_entries, holder
from tracer.binary.expressions import THREAD_POINTER, Context, Formula, Meaning, Operation, Piece, formula, pieces
from tracer.binary.frames import Frames
from tracer.binary.module import Module
from tracer.binary.selection import merged
from tracer.isa.base import Isa
from tracer.trace.tables import MEMORY, REGISTER, STACKED, ZERO_WORD
from tracer.words import WORD, signed

__all__ = ["ALWAYS", "COMPUTED", "MEMORY", "PLACEMENT", "REGISTER", "STACKED", "UNKNOWN", "Placement", "Placer"]

COMPUTED, UNKNOWN = MEMORY + 1, MEMORY + 2
ALWAYS = (0, (1 << 63) - 1)  # the range of what lies in one place for the whole run
_LARGEST_PIECE, _LARGEST_CONSTANT = 4 << 30, 1 << 16
_FORMULAS = (Meaning.ADDRESS, Meaning.VALUE)

Load = Callable[[int, int], bytes]  # memory, by address and size


class Placement(NamedTuple):
    start: int
    end: int
    offset: int
    size: int  # 0 for a variable-length array
    place: int
    word: int = ZERO_WORD
    displacement: int = 0
    indirect: bool = False
    then: int = 0

    def evaluate(self, registers: Sequence[int], load: Load, pointer_size: int) -> int:
        """The formula: an address for MEMORY, and a value for COMPUTED."""
        if self.place == COMPUTED and self.word == ZERO_WORD and not self.indirect:
            return self.displacement
        result = (int(registers[self.word]) + self.displacement) % (1 << 8 * pointer_size)
        if self.indirect:
            result = int.from_bytes(load(result, pointer_size), "little") + self.then
        return result % (1 << 8 * pointer_size)


# A placement for compiled code, with the number of its variable, and whether it only marks an assignment.
PLACEMENT = np.dtype([(name, "i8") for name in ("variable", *Placement._fields, "assigns")])


class Placer:
    """Reads the placements of one module's variables."""

    def __init__(self, module: Module, isa: Isa, in_frames: bool = True) -> None:
        self._module, self._isa, self._in_frames = module, isa, in_frames
        self._frames = Frames(module.debug)
        self._lists = module.debug.dwarf.location_lists()
        self._parsers: dict[Any, DWARFExprParser] = {}

    def placements(self, die: Die, size: int, scope: list[Range], function: Die | None) -> list[Placement]:
        """`scope` is the code in which the variable exists, and `function` the one whose frame it is in."""
        context = Context(self._module.run_time, partial(die.dwarfinfo.get_addr, die.cu), self._module.thread_block)
        if "DW_AT_location" not in die.attributes:
            spans = self._module.run_time_ranges(scope) if function else [ALWAYS]
            return [p for piece in _constant(die) for span in spans for p in self._placed(span, piece, size)]
        if not _is_list(die, "DW_AT_location"):
            fixed = list(pieces(self._parse(die, die.attributes["DW_AT_location"].value), context))
            if not function or all(map(_is_static, fixed)):
                is_kept = all(self._is_in_module(piece, size) for piece in fixed if _is_absolute(piece))
                return [p for piece in fixed if is_kept for p in self._placed(ALWAYS, piece, size)]
        spans_of: dict[Piece, list[Range]] = {}
        for span, piece in self._in_frame(die, scope, function, context) if self._in_frames else ():
            spans_of.setdefault(piece, []).append(span)
        return [
            placement
            for piece, spans in spans_of.items()
            for span in self._module.run_time_ranges(merged(spans))
            for placement in self._placed(span, piece, size)
        ]

    def _is_in_module(self, piece: Piece, whole_size: int) -> bool:
        """The linker leaves what it discards at address 0 or so. What starts in the module must end there."""
        start, module = piece.formula.offset, self._module
        if start < module.end < start + (piece.size or whole_size):
            raise ValueError("a variable is larger than its program")
        return module.start < start

    def _in_frame(
        self, die: Die, scope: list[Range], function: Die | None, context: Context
    ) -> Iterator[tuple[Range, Piece]]:
        is_list = _is_list(die, "DW_AT_location")
        entry = [start for start, _ in self._module.debug.ranges(function)[:1]] if function else []
        for span, operations in self._expressions(die, "DW_AT_location", scope, entry):
            for rule in self._frames.rules(*span):
                framed = context._replace(cfa=rule.cfa)
                for part, base in self._frame_bases(function, (rule.start, rule.end), framed):
                    for piece in pieces(operations, framed._replace(frame_base=base)):
                        # One location for a whole function takes its frame pointer to be set up.
                        if is_list or not self._is_unset(piece, rule.unset):
                            yield part, piece

    def _is_unset(self, piece: Piece, unset: frozenset[int]) -> bool:
        register = piece.formula.register
        if piece.meaning is not Meaning.ADDRESS or register not in unset:
            return False
        return self._word(register) != self._isa.stack_word

    def _frame_bases(self, function: Die | None, span: Range, context: Context) -> list[tuple[Range, Formula | None]]:
        if function is None or "DW_AT_frame_base" not in function.attributes:
            return [(span, None)]
        bases = self._expressions(function, "DW_AT_frame_base", [span])
        return [(part, formula(operations, context)) for part, operations in bases]

    def _expressions(
        self, die: Die, attribute: str, scope: list[Range], function_entry: Sequence[int] = ()
    ) -> Iterator[tuple[Range, list[Operation]]]:
        """Each expression of a location, with the part of the scope in which it holds."""
        location = die.attributes[attribute].value
        entries = [(*ALWAYS, location)]
        if _is_list(die, attribute):
            listed = absolute_entries(self._lists.get_location_list_at_offset(location, die), die)
            # GCC says where a parameter arrives with an empty range at the function's entry.
            entries = [
                (start, end + (start == end and start in function_entry), entry.loc_expr)
                for start, end, entry in listed
            ]
        for start, end, expression in entries:
            for first, last in scope:
                if max(start, first) < min(end, last):
                    yield (max(start, first), min(end, last)), self._parse(die, expression)

    def _parse(self, die: Die, expression: list[int]) -> list[Operation]:
        if die.cu not in self._parsers:
            self._parsers[die.cu] = DWARFExprParser(die.cu.structs)
        try:
            return self._parsers[die.cu].parse_expr(expression)
        except KeyError:  # an operation that pyelftools does not know
            return [DWARFExprOp(0, "unknown", [], 0)]

    def _word(self, register: int | None) -> int | None:
        """The word of a register that can hold an address."""
        if register is None:
            return ZERO_WORD
        if register == THREAD_POINTER:
            return self._isa.thread_word
        name = self._isa.dwarf_registers.get(register)
        lane = self._isa.register_lanes(name)[0] if name else None
        return lane.word if lane and lane.place == REGISTER and lane.word != self._isa.pc_word else None

    def _placed(self, span: Range, piece: Piece, whole_size: int) -> Iterator[Placement]:
        size = whole_size if piece.size is None else piece.size
        if not 0 <= piece.offset <= piece.offset + size <= _LARGEST_PIECE:
            raise ValueError("a piece of a variable cannot be right")
        unknown, (register, displacement, then) = Placement(*span, piece.offset, size, UNKNOWN), piece.formula
        if piece.meaning is Meaning.REGISTER and register in self._isa.dwarf_registers:
            lane = self._isa.register_lanes(self._isa.dwarf_registers[register])[0]
            yield unknown._replace(place=lane.place, word=lane.word, displacement=lane.displacement + lane.shift // 8)
        elif piece.meaning is Meaning.VALUE and piece.formula.is_constant and not _is_long(piece, size):
            for at in range(0, size, WORD):
                word = signed(displacement >> 8 * at)
                yield Placement(*span, piece.offset + at, min(WORD, size - at), COMPUTED, displacement=word)
        elif piece.meaning in _FORMULAS and (base := self._word(register)) is not None and not _is_long(piece, size):
            place = MEMORY if piece.meaning is Meaning.ADDRESS else COMPUTED
            yield Placement(
                *span, piece.offset, size, place, base, signed(displacement), then is not None, signed(then or 0)
            )
        else:
            yield unknown


def _is_list(die: Die, attribute: str) -> bool:
    return isinstance(die.attributes[attribute].value, int)


def _is_long(piece: Piece, size: int) -> bool:
    return piece.meaning is Meaning.VALUE and size > _LARGEST_CONSTANT


def _is_absolute(piece: Piece) -> bool:
    return piece.meaning is Meaning.ADDRESS and piece.formula.is_constant


def _is_static(piece: Piece) -> bool:
    return _is_absolute(piece) or piece.formula.register == THREAD_POINTER


def _constant(die: Die) -> list[Piece]:
    if (entry := holder(die, "DW_AT_const_value")) is None:
        return []
    constant = entry.attributes["DW_AT_const_value"].value
    number = constant if isinstance(constant, int) else int.from_bytes(bytes(constant), "little")
    return [Piece(Meaning.VALUE, Formula(offset=number))]
