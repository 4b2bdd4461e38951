"""Faults that corrupt a value, and the ways to do so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from injector.faults.base import CORRUPTIONS, Fault
from injector.interventions import Change
from tracer.binary.datatypes import Kind
from tracer.binary.variables import Part
from tracer.errors import BadInput
from tracer.isa.base import Lane
from tracer.machine.intervention_rows import ON_READ, ON_WRITE

ACCESSES = {"write": ON_WRITE, "read": ON_READ}


@dataclass(frozen=True, kw_only=True)
class ValueFault(Fault):
    hex_keys: ClassVar[tuple[str, ...]] = ("address", "mask", "stuck0", "stuck1", "value")

    bit: int | None = None
    mask: int | None = None
    stuck0: int | None = None
    stuck1: int | None = None
    value: float | None = None
    add: float | None = None
    hold: int | None = None  # written `for=`

    def __post_init__(self) -> None:
        if sum(getattr(self, key) is not None for key in CORRUPTIONS) != 1:
            raise BadInput(f"give exactly one of {', '.join(key + '=' for key in CORRUPTIONS)}")
        key, number = self.corruption
        if isinstance(number, float) and key not in self.real_keys:
            raise BadInput(f"{key}={number} is not a whole number")
        super().__post_init__()
        self.check_counts(bit=0, hold=1)
        if self.hold and (self.every or key not in ("stuck0", "stuck1", "value")):
            raise BadInput("for= holds the bits of stuck0=, stuck1= or value=, and takes no every=")

    @property
    def corruption(self) -> tuple[str, Any]:
        return next((key, getattr(self, key)) for key in CORRUPTIONS if getattr(self, key) is not None)

    @property
    def held_steps(self) -> int:
        return self.hold or 0

    @property
    def flipped_bit(self) -> int | None:
        return self.bit

    @property
    def least_bytes(self) -> int:
        """The fewest that hold its bit or its number."""
        _, number = self.corruption
        return (number if self.bit is not None else max(number.bit_length() - (number > 0), 0)) // 8 + 1

    def changes(self, lanes: Sequence[Lane], name: str, bits: int = 0, value: int | None = None) -> list[Change]:
        """Corrupt what these lanes hold between them, lowest first; or only a run of `bits` in them.

        `value` stands in for the fault's own.
        """
        bits = bits or (1 << 8 * sum(lane.size for lane in lanes)) - 1
        width, (key, number) = bits.bit_count(), self.corruption
        number = number if value is None else value
        if key == "bit" and number >= width:
            raise BadInput(f"{name} has bits 0 to {width - 1}, and no bit {number}")
        if key != "bit" and not -(1 << width - 1) <= number < 1 << width:
            raise BadInput(f"{key}={self._spell(key, number)} does not fit the {width} bits of {name}")
        if key == "add":
            if len(lanes) > 1:
                raise BadInput(f"add= takes at most 64 bits, and {name} has {width}")
            return [Change(lanes[0], add=number, label=name)]
        number = (1 << number if key == "bit" else number) << bits.bit_length() - width & bits
        clear = {"stuck0": number, "stuck1": number, "value": bits}.get(key, 0)
        flip, low, changes = 0 if key == "stuck0" else number, 0, []
        for lane in lanes:
            held, label = (1 << 8 * lane.size) - 1, f"{name}[{low + 8 * lane.size - 1}:{low}]"
            if (clear | flip) >> low & held:
                changes.append(
                    Change(lane, ~(clear >> low), flip >> low & held, 0, label if lanes[1:] else name, low // 8)
                )
            low += 8 * lane.size
        if not changes:
            raise BadInput(f"{key}=0 names no bit")
        return changes

    def typed_changes(self, lanes: Sequence[Lane], part: Part, bits: int | None = None) -> list[Change]:
        """As `changes`, where `value` and `add` are numbers of the part's type. `bits` stands in for the value."""
        is_real = part.type.kind in (Kind.FLOAT, Kind.EXTENDED)
        key, number = self.corruption
        if isinstance(number, float) and not is_real:
            raise BadInput(f"{part.name} is no floating-point variable, so {key}= takes a whole number")
        if key == "add" and (part.bits != 8 * part.size or (is_real and part.size not in (4, 8))):
            raise BadInput(f"add= takes a whole integer, float or double, and {part.name} is none")
        if key == "add" and is_real:
            return [Change(lanes[0], add=float(number), label=part.name)]
        value = part.bits_of(number) if key == "value" and is_real else None
        return self.changes(lanes, part.name, part.mask, value if bits is None else bits)


@dataclass(frozen=True, kw_only=True)
class StoredFault(ValueFault):
    """In something that the program reads and writes, so that an access can set it off."""

    word_keys: ClassVar[tuple[str, ...]] = ("on",)

    on: str | None = None

    def check_trigger(self) -> None:
        if self.on not in (None, *ACCESSES):
            raise BadInput(f"on={self.on} must be write or read")
        if self.on and self.has_place:
            raise BadInput("on= is a trigger of its own, and takes no at=, step= or time=")
