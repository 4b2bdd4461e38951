"""What fault models share: the text form, triggers, and ways to corrupt a value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from injector.clock import parse_time
from injector.interventions import Change, Watch
from tracer.binary.variables import Part
from tracer.errors import BadInput
from tracer.isa.base import Lane
from tracer.machine.state import NEVER

if TYPE_CHECKING:
    from injector.executions import Execution, Instruction
    from injector.golden import Golden

CORRUPTIONS = ("bit", "mask", "stuck0", "stuck1", "value", "add")
_KEY_ORDER = ("name", "address", "size", "on", "at", "hit", "step", "time", "clock", "operand", *CORRUPTIONS)
_IN_HEX = ("address", "mask", "stuck0", "stuck1", "value")
_LEAST = {"hit": 1, "every": 1, "times": 1, "step": 0, "bit": 0, "hold": 1}
KEYS = {"hold": "for"}  # where the text differs from the field
FOR_EVER = NEVER - 1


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
    remapped: bool = False  # its library is loaded more than once
    harmless: bool = False  # alone, it is known to leave the run as it is
    operand: str = ""
    watch: Watch | None = None  # to find its variable again, after the first time or another fault
    part: Part | None = None  # that variable
    effect: Callable[[], str] | None = None  # where old and new values do not tell it


@dataclass(frozen=True, kw_only=True)
class Fault:
    """One fault. `str` gives its text, which `parse_fault` reads."""

    model: ClassVar[str]
    takes_numbers: ClassVar[bool] = False  # `value` and `add` are numbers of the program's, and not bit patterns

    at: str | None = None
    hit: int | None = None
    step: int | None = None
    time: str | None = None  # on the virtual clock, or on the variable that `clock` names
    clock: str | None = None
    bit: int | None = None
    mask: int | None = None
    stuck0: int | None = None
    stuck1: int | None = None
    value: float | None = None
    add: float | None = None
    every: int | None = None
    times: int | None = None
    hold: int | None = None  # written `for=`

    def __post_init__(self) -> None:
        if sum(getattr(self, key) is not None for key in CORRUPTIONS) != 1:
            raise BadInput(f"give exactly one of {', '.join(key + '=' for key in CORRUPTIONS)}")
        key, number = self.corruption
        if isinstance(number, float) and not (self.takes_numbers and key in ("value", "add")):
            raise BadInput(f"{key}={number} is not a whole number")
        if sum((self.step is not None, self.time is not None, self.at is not None or self.hit is not None)) > 1:
            raise BadInput("step= or time= replaces both at= and hit=")
        if self.time is not None:
            parse_time(self.time, self.clock is not None)
        elif self.clock is not None:
            raise BadInput("clock= says what time= is on, which is missing")
        self.check_trigger()
        for field, least in _LEAST.items():
            if (count := getattr(self, field)) is not None and not (isinstance(count, int) and least <= count < NEVER):
                raise BadInput(
                    f"{KEYS.get(field, field)}={count} is out of range: it counts from {least} to {NEVER - 1}"
                )
        if self.times is not None and self.every is None:
            raise BadInput("times= bounds the repeats of every=, which is missing")
        if self.hold and (self.every or key not in ("stuck0", "stuck1", "value")):
            raise BadInput("for= holds the bits of stuck0=, stuck1= or value=, and takes no every=")

    @property
    def corruption(self) -> tuple[str, Any]:
        return next((key, getattr(self, key)) for key in CORRUPTIONS if getattr(self, key) is not None)

    @property
    def has_place(self) -> bool:
        """Whether its trigger is an instruction's hit, a step or a time."""
        return self.at is not None or self.step is not None or self.time is not None

    def check_trigger(self) -> None:
        if not self.has_place:
            raise BadInput("say where it strikes, with at=, step= or time=")

    def __str__(self) -> str:
        values = ((key, getattr(self, key, None)) for key in (*_KEY_ORDER, "every", "times", "hold"))
        options = (f"{KEYS.get(key, key)}={self._spell(key, value)}" for key, value in values if value is not None)
        return f"{self.model}:{','.join(options)}"

    def _spell(self, key: str, value: Any) -> str:
        if isinstance(value, str):
            return f'"{value}"' if any(mark in value for mark in ",;#= \t") else value
        if key in _IN_HEX and not (self.takes_numbers and key == "value"):
            return f"{value:#x}"
        return "ever" if (key, value) == ("hold", FOR_EVER) else str(value)

    def wanted_step(self, golden: "Golden") -> int | None:
        return self.step if self.time is None else golden.clocks.step_at(self.time, self.clock)

    @classmethod
    def look_ahead(cls, golden: "Golden", faults: Sequence["Fault"]) -> None:
        """Find out at once what lowering each fault of this model among these would find out by itself."""

    def wanted_hit(self, golden: "Golden") -> tuple[int, int] | None:
        """The address and hit of its trigger, unless that is a step."""
        if self.at is None:
            return None
        if (address := golden.program.resolve(self.at)) not in golden.executed:
            golden.program.resolve_sole(self.at)  # if another copy ran, `inactive` would mislead
        return address, self.hit or 1

    def instruction(self, golden: "Golden", trigger: "Execution | None") -> "Instruction | None":
        """None for a step past the end of the run."""
        if trigger:
            return golden.instruction(trigger.entry)
        return None if self.at is None else golden.instruction_at(golden.program.resolve(self.at))

    def lower(self, golden: "Golden", trigger: "Execution | None") -> Lowered:
        """`trigger` is the golden run's execution that sets the fault off, if there is one."""
        raise NotImplementedError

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
