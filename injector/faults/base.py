"""What fault models share: the text form, triggers, and ways to corrupt a value."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from tracer.errors import BadInput
from tracer.isa.base import Lane
from tracer.words import ALL_BITS

if TYPE_CHECKING:
    from injector.golden import Execution, Golden, Instruction

CORRUPTIONS = ("bit", "mask", "stuck0", "stuck1", "value", "add")
_TRIGGER_KEYS = ("at", "hit", "step")
_LAST_KEYS = (*CORRUPTIONS, "every", "times")
_IN_HEX = ("address", "mask", "stuck0", "stuck1", "value")


class Change(NamedTuple):
    """A lane's value becomes ((value & keep) ^ flip) + add."""

    lane: Lane
    keep: int = ALL_BITS
    flip: int = 0
    add: int = 0
    label: str = ""


class Acted(NamedTuple):
    """What the machine did for one Change, the first time."""

    step: int
    where: int
    old: int
    new: int


class Lowered(NamedTuple):
    """A fault in the machine's terms."""

    changes: Sequence[Change]
    activation: int | None  # if it is the trial's only fault
    site: int | None  # the address of the instruction that it strikes
    after: bool = False  # it acts when the step has written
    transient: bool = False
    is_code: bool = False
    permanent: bool = False  # it has no trigger, and holds from the start
    shared: bool = False  # the golden run reads its bytes as data, or inside another instruction
    harmless: bool = False  # alone, it is known to leave the run as it is
    operand: str = ""
    effect: Callable[[], str] | None = None  # where old and new values do not tell it


@dataclass(frozen=True, kw_only=True)
class Fault:
    """One fault. `str` gives its text, which `parse_fault` reads."""

    model: ClassVar[str]

    at: str | None = None
    hit: int | None = None
    step: int | None = None
    bit: int | None = None
    mask: int | None = None
    stuck0: int | None = None
    stuck1: int | None = None
    value: int | None = None
    add: int | None = None
    every: int | None = None
    times: int | None = None

    def __post_init__(self) -> None:
        if sum(getattr(self, key) is not None for key in CORRUPTIONS) != 1:
            raise BadInput(f"give exactly one of {', '.join(key + '=' for key in CORRUPTIONS)}")
        if self.step is not None and (self.at is not None or self.hit is not None):
            raise BadInput("step= replaces both at= and hit=")
        self.check_trigger()
        for key, least in (("hit", 1), ("every", 1), ("times", 1), ("step", 0), ("bit", 0), ("mask", 1)):
            if (number := getattr(self, key)) is not None and not least <= number < (
                1 << 60 if key != "mask" else 1 << 4096
            ):
                raise BadInput(f"{key}={number} is out of range: it counts from {least}")
        if self.times is not None and self.every is None:
            raise BadInput("times= bounds the repeats of every=, which is missing")

    def check_trigger(self) -> None:
        if self.at is None and self.step is None:
            raise BadInput("say where it strikes, with at= or step=")

    def __str__(self) -> str:
        own = [field.name for field in dataclasses.fields(self) if field.name not in (*_TRIGGER_KEYS, *_LAST_KEYS)]
        first = [key for key in own if key in ("name", "address")]
        keys = [*first, *_TRIGGER_KEYS, *(key for key in own if key not in first), *_LAST_KEYS]
        values = ((key, getattr(self, key)) for key in keys)
        return f"{self.model}:" + ",".join(f"{key}={_spell(key, value)}" for key, value in values if value is not None)

    def wanted_hit(self, golden: "Golden") -> tuple[int, int] | None:
        """The address and hit of its trigger, unless that is a step."""
        return None if self.at is None else (golden.program.resolve(self.at), self.hit or 1)

    def instruction(self, golden: "Golden", trigger: "Execution | None") -> "Instruction | None":
        """None for a step past the end of the run."""
        if trigger:
            return golden.instruction(trigger.entry)
        return None if self.at is None else golden.instruction_at(golden.program.resolve(self.at))

    def lower(self, golden: "Golden", trigger: "Execution | None") -> Lowered:
        """`trigger` is the golden run's execution that sets the fault off, if there is one."""
        raise NotImplementedError

    def changes(self, lanes: Sequence[Lane], name: str) -> list[Change]:
        """Corrupt the value that these lanes hold between them, lowest first."""
        width = 8 * sum(lane.size for lane in lanes)
        if self.bit is not None and self.bit >= width:
            raise BadInput(f"{name} has bits 0 to {width - 1}, and no bit {self.bit}")
        key, number = next((key, getattr(self, key)) for key in CORRUPTIONS if getattr(self, key) is not None)
        if key != "bit" and not -(1 << width - 1) <= number < 1 << width:
            raise BadInput(f"{key}={_spell(key, number)} does not fit the {width} bits of {name}")
        if key == "add":
            if len(lanes) > 1:
                raise BadInput(f"add= takes at most 64 bits, and {name} has {width}")
            return [Change(lanes[0], add=number, label=name)]
        number = 1 << number if key == "bit" else number
        clear = {"stuck0": number, "stuck1": number, "value": -1}.get(key, 0)
        flip, low, changes = 0 if key == "stuck0" else number, 0, []
        for lane in lanes:
            bits, label = (1 << 8 * lane.size) - 1, f"{name}[{low + 8 * lane.size - 1}:{low}]"
            if (clear | flip) >> low & bits:
                changes.append(Change(lane, ~(clear >> low), flip >> low & bits, 0, name if len(lanes) == 1 else label))
            low += 8 * lane.size
        if not changes:
            raise BadInput(f"{key}=0 names no bit")
        return changes


def _spell(key: str, value: str | int) -> str:
    if isinstance(value, str):
        return f'"{value}"' if any(mark in value for mark in ",;#= \t") else value
    return f"{value:#x}" if key in _IN_HEX else str(value)
