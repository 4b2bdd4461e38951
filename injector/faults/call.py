"""A corrupted argument or result of one call, or the data that it points to."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from injector.bad_values import bad_values
from injector.calls import Interface, Point
from injector.faults.base import CORRUPTIONS, Fault, Lowered
from injector.faults.value import ValueFault
from injector.interventions import Change, Intercept, Source
from tracer.binary.datatypes import FUNCTION, DataType, Kind
from tracer.binary.variables import Part
from tracer.errors import BadInput
from tracer.isa.base import Isa, Lane
from tracer.isa.convention import Piece, Pieces
from tracer.machine.intervention_rows import AT_ENTRY, AT_RETURN, SIGN_EXTENDED, WIDENED, ZERO_EXTENDED
from tracer.trace.tables import MEMORY, Array
from tracer.words import ALL_BITS, WORD

if TYPE_CHECKING:
    from injector.executions import Execution
    from injector.golden import Golden

ERRORS = (*CORRUPTIONS, "bad", "random")
MOST_DATA = 256  # bytes behind a pointer that one fault covers


class Struck(NamedTuple):
    """A value at an interface."""

    part: Part
    pieces: Pieces
    point: Point


def random_words(salt: int, hits: Array, offsets: Array) -> Array:
    """SplitMix64's mixer: a word for each hit, and each lane's offset in the value."""
    words = hits.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + (offsets.astype(np.uint64) << np.uint64(48))
    words += np.uint64(salt)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        words = (words ^ words >> np.uint64(shift)) * np.uint64(factor)
    return words


def _lanes(isa: Isa, piece: Piece) -> list[Lane]:
    sizes = {offset: min(WORD, piece.size - offset) for offset in range(0, piece.size, WORD)}
    if piece.register:
        whole = isa.register_lanes(piece.register)
        return [lane._replace(size=size) for lane, size in zip(whole, sizes.values(), strict=False)]
    lane = Lane(place=MEMORY, address_size=isa.pointer_size)
    lane = lane._replace(base=isa.register(piece.base).word) if piece.base else lane
    return [lane._replace(displacement=piece.displacement + offset, size=size) for offset, size in sizes.items()]


def _behind_pointer(isa: Isa, part: Part, piece: Piece, intercept: Intercept) -> Struck:
    return Struck(part, (piece,), Point(intercept, _lanes(isa, piece._replace(size=1))[0]))


def _as_held(change: Change, piece: Piece, signed: bool) -> Change:
    if piece.widened:
        return change._replace(form=WIDENED, value_size=piece.size)
    if piece.extends_to:
        form = SIGN_EXTENDED if signed or piece.by_sign else ZERO_EXTENDED
        return change._replace(lane=change.lane._replace(size=piece.extends_to), form=form, value_size=piece.size)
    return change


def _whole(name: str, datatype: DataType) -> Part:
    return Part(name, datatype, 0, 8 * datatype.size)


@dataclass(frozen=True, kw_only=True)
class CallFault(ValueFault):
    """`value` and `add` are numbers of the value's own type."""

    text_keys, word_keys = ("function", "prototype"), ("data", "bad")
    real_keys, hex_keys = ("value", "add"), ("mask", "stuck0", "stuck1")

    function: str
    prototype: str | None = None  # in C, where neither DWARF nor the C library's manual gives it
    data: str | None = None  # it strikes what the value points to, going "in" or coming "out"
    offset: int | None = None
    size: int | None = None
    bad: str | None = None  # a name from the pool of its type
    random: int | None = None  # a seed

    def __post_init__(self) -> None:
        if sum(getattr(self, key) is not None for key in ERRORS) != 1:
            raise BadInput(f"give exactly one of {', '.join(key + '=' for key in ERRORS)}")
        if self.hold is not None:
            raise BadInput(f"{self.model} takes no for=: repeat it with every=")
        if self.bad is None and self.random is None:
            super().__post_init__()
        else:
            Fault.__post_init__(self)
        self.check_counts(offset=0, size=1, random=0)
        if self.data not in (None, *self.directions()):
            raise BadInput(f"data={self.data} must be {' or '.join(self.directions())}")
        if self.data is None and (self.offset is not None or self.size is not None):
            raise BadInput("offset= and size= say which data behind a pointer, and data= is missing")
        if (self.size or 0) > MOST_DATA or (self.offset or 0) >> 31:
            raise BadInput(f"size= is at most {MOST_DATA} bytes, and offset= is under 2 GiB")

    @classmethod
    def directions(cls) -> tuple[str, ...]:
        return ("in", "out")

    def check_trigger(self) -> None:
        if self.has_place:
            raise BadInput(f"{self.model} counts calls with hit=, and takes no at=, step= or time=")

    @property
    def corruption(self) -> tuple[str, Any]:
        return super().corruption if self.bad is None and self.random is None else ("value", 0)

    def value_of(self, interface: Interface) -> tuple[Part, Pieces, int]:
        """The argument or result, where it lies, and when."""
        raise NotImplementedError

    def struck(self, golden: "Golden") -> Struck:
        interface = golden.calls.interface(self.function, self.prototype)
        part, pieces, on = self.value_of(interface)
        if not pieces:
            raise BadInput(
                f"where {part.name} is passed is not known: the compiler has left the C calling convention. "
                "In C, mark the function __attribute__((noipa))"
            )
        callee = interface.callee
        intercept = Intercept(on, entry=callee.entry, end=callee.end, stub=callee.stub)
        if self.data is None and pieces[0].as_given:
            intercept = intercept._replace(pointer=Source(golden.isa.register(pieces[0].base).word, False, 0))
            return _behind_pointer(golden.isa, part, Piece(0, pieces[0].size), intercept)
        if self.data is None:
            return Struck(part, pieces, Point(intercept))
        data, [pointer, *_] = self._data(part), pieces
        piece = Piece(0, data.size, displacement=self.offset or 0)
        if on == AT_RETURN:
            piece = piece._replace(base=pointer.register)
        else:
            word = golden.isa.register(pointer.register or pointer.base).word
            source = Source(word, not pointer.register, pointer.displacement)
            intercept = intercept._replace(on=AT_ENTRY if self.data == "in" else AT_RETURN, pointer=source)
        return _behind_pointer(golden.isa, data, piece, intercept)

    def _data(self, pointer: Part) -> Part:
        """By default the object that it points to; with an offset, the member or element that starts there."""
        target, offset = pointer.type.target, self.offset or 0
        if pointer.type.kind is not Kind.POINTER or target == FUNCTION:
            raise BadInput(f"data= needs a pointer to data, and {pointer.name} is {pointer.type.name}")
        name = f"*{pointer.name}" + (f"+{offset}" if offset else "")
        if target and target.size:
            inside, whole = offset % target.size, _whole(name, target)
            found = whole if self.offset is None and self.size is None else whole.at(inside, self.size or 1)
            if found.bit_offset == 8 * inside and found.bits == 8 * (self.size or found.type.size) <= 8 * MOST_DATA:
                return _whole(name, found.type)
        size = self.size or (min(target.size, MOST_DATA) if target and self.offset is None else 0) or 1
        return _whole(name, DataType(f"{size} bytes", Kind.INTEGER if size <= WORD else Kind.OPAQUE, size))

    def salt(self, part: Part) -> int:
        return zlib.crc32(f"{self.random} {part.name}".encode(errors="replace")) * 0x100000001 & ALL_BITS

    def _new_value(self, golden: "Golden", part: Part, lanes: Sequence[Lane]) -> int | None:
        if self.random is not None:
            offsets = np.cumsum([0, *(lane.size for lane in lanes[:-1])])
            words = random_words(self.salt(part), np.full(len(lanes), self.hit or 1), offsets).tolist()
            parts = (word.to_bytes(WORD, "little")[: lane.size] for word, lane in zip(words, lanes, strict=True))
            return int.from_bytes(b"".join(parts), "little") & part.mask
        if self.bad is None:
            return None
        if self.bad not in (pool := bad_values(part.type, golden.program)):
            choices = f"use {', '.join(pool)}" if pool else "only scalars have a pool"
            raise BadInput(f"{part.name} is {part.type.name}, which has no bad value {self.bad}: {choices}")
        return pool[self.bad]

    def changes_of(self, golden: "Golden", struck: Struck) -> list[Change]:
        part, pieces, _ = struck
        lanes = [lane for piece in pieces for lane in _lanes(golden.isa, piece)]
        if self.add is not None and len(lanes) > 1:
            raise BadInput(f"add= takes a value that lies in one word, and {part.name} does not")
        changes = self.typed_changes(lanes, part, self._new_value(golden, part, lanes))
        return [_as_held(change, pieces[0], part.type.signed) for change in changes]

    @classmethod
    def look_ahead(cls, golden: "Golden", faults: Sequence[Fault]) -> None:
        points = []
        for fault in faults:
            with suppress(BadInput):  # lowering says which fault it is about
                points += [fault.struck(golden).point] if isinstance(fault, cls) else []
        golden.calls.log(points)

    def lower(self, golden: "Golden", trigger: "Execution | None") -> Lowered:
        struck = self.struck(golden)
        lowered = Lowered(
            self.changes_of(golden, struck), None, None, operand=struck.part.name, function=self.function,
            intercept=struck.point.intercept, part=struck.part if len(struck.pieces) == 1 else None,
        )  # fmt: skip
        passes = golden.calls.passes(struck.point)
        if not len(chosen := passes[self.chosen_hits(passes["hit"])]):
            return lowered
        first = chosen[chosen["step"].argmin()]  # in a recursion, later calls return sooner
        pointer = int(first["where"]) - struck.point.lane.displacement if struck.point.intercept.pointer.word else 0
        return lowered._replace(activation=int(first["step"]), site=int(first["pc"]), pointer=pointer)

    def chosen_hits(self, hits: Array) -> Array | slice:
        first = self.hit or 1
        if not self.every:
            return slice(*hits.searchsorted([first, first + 1]))
        repeats, rest = np.divmod(hits - first, self.every)
        return (rest == 0) & (repeats >= 0) & (repeats < (self.times or (len(hits) and hits[-1])))


@dataclass(frozen=True, kw_only=True)
class Arg(CallFault):
    model = "arg"
    leading_keys = ("function", "index")

    index: int

    def value_of(self, interface: Interface) -> tuple[Part, Pieces, int]:
        prototype = interface.prototype
        if not 0 <= self.index < len(prototype.parameters):
            listed = [f"{n} ({one.name or one.type.name})" for n, one in enumerate(prototype.parameters)]
            more = "; for one after the dots, give this call's types with prototype=" * prototype.variadic
            choices = f"index= may be {', '.join(listed)}" if listed else "it takes none"
            raise BadInput(f"{prototype} has no argument {self.index}: {choices}{more}")
        name, datatype = prototype.parameters[self.index]
        return (
            _whole(f"{self.function}::{name or self.index}", datatype),
            interface.places.arguments[self.index],
            AT_ENTRY,
        )


@dataclass(frozen=True, kw_only=True)
class Ret(CallFault):
    model = "ret"
    leading_keys = ("function",)

    @classmethod
    def directions(cls) -> tuple[str, ...]:
        return ("out",)

    def value_of(self, interface: Interface) -> tuple[Part, Pieces, int]:
        if not interface.prototype.result.size:
            raise BadInput(f"{interface.prototype} returns nothing: for what it writes, use arg with data=out")
        return _whole(f"{self.function}()", interface.prototype.result), interface.places.result, AT_RETURN
