"""What all fault models share: the text form, and triggers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from injector.clock import parse_time
from injector.interventions import Change, Intercept, Watch
from tracer.binary.variables import Part
from tracer.errors import BadInput
from tracer.machine.state import NEVER

if TYPE_CHECKING:
    from injector.executions import Execution, Instruction
    from injector.golden import Golden

CORRUPTIONS = ("bit", "mask", "stuck0", "stuck1", "value", "add")
KEYS = {"hold": "for"}  # where the text differs from the field
FOR_EVER = NEVER - 1
_WHEN, _REPEATS = ("at", "hit", "step", "time", "clock"), ("every", "times", "hold")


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
    ties: bool = False  # it is made for its instruction, though it acts before the step and changes no code
    operand: str = ""
    watch: Watch | None = None  # to find its variable again, after the first time or another fault
    part: Part | None = None  # that variable
    effect: Callable[[], str] | None = None  # where old and new values do not tell it
    intercept: Intercept | None = None  # the calls that are its hits
    pointer: int = 0  # that its lanes lie behind, in the golden run's call
    function: str = ""  # that it is filed under, if not the one at its site

    @property
    def needs_its_instruction(self) -> bool:
        """Whether its changes make sense at no other."""
        return self.after or self.is_code or self.ties


@dataclass(frozen=True, kw_only=True)
class Fault:
    """One fault. `str` gives its text, which `parse_fault` reads. A key is a whole number unless a model lists it."""

    model: ClassVar[str]
    leading_keys: ClassVar[tuple[str, ...]] = ()  # they say what is struck, and are written first
    text_keys: ClassVar[tuple[str, ...]] = ()  # names from the program, which keep their case
    word_keys: ClassVar[tuple[str, ...]] = ()  # read in lower case
    real_keys: ClassVar[tuple[str, ...]] = ()
    hex_keys: ClassVar[tuple[str, ...]] = ()

    at: str | None = None
    hit: int | None = None
    step: int | None = None
    time: str | None = None  # on the virtual clock, or on the variable that `clock` names
    clock: str | None = None
    every: int | None = None
    times: int | None = None

    def __post_init__(self) -> None:
        if sum((self.step is not None, self.time is not None, self.at is not None or self.hit is not None)) > 1:
            raise BadInput("step= or time= replaces both at= and hit=")
        if self.time is not None:
            parse_time(self.time, self.clock is not None)
        elif self.clock is not None:
            raise BadInput("clock= says what time= is on, which is missing")
        self.check_trigger()
        self.check_counts(hit=1, every=1, times=1, step=0)
        if self.times is not None and self.every is None:
            raise BadInput("times= bounds the repeats of every=, which is missing")

    def check_counts(self, **leasts: int) -> None:
        for field, least in leasts.items():
            if (count := getattr(self, field)) is not None and not (isinstance(count, int) and least <= count < NEVER):
                key = KEYS.get(field, field)
                raise BadInput(f"{key}={count} is out of range: it counts from {least} to {NEVER - 1}")

    @property
    def kind(self) -> str:
        """The model that reports count it under."""
        return self.model

    @property
    def has_place(self) -> bool:
        """Whether its trigger is an instruction's hit, a step or a time."""
        return self.at is not None or self.step is not None or self.time is not None

    @property
    def held_steps(self) -> int:
        """For how many more steps its change is made again."""
        return 0

    @property
    def flipped_bit(self) -> int | None:
        """If it flips just one."""
        return None

    def check_trigger(self) -> None:
        if not self.has_place:
            raise BadInput("say where it strikes, with at=, step= or time=")

    def __str__(self) -> str:
        values = ((key, getattr(self, key)) for key in self._key_order())
        options = (f"{KEYS.get(key, key)}={self._spell(key, value)}" for key, value in values if value is not None)
        return f"{self.model}:{','.join(options)}"

    @classmethod
    @cache
    def _key_order(cls) -> list[str]:
        """What is struck, when, a model's own keys, how a value is corrupted, and how often."""
        names = dict.fromkeys((*cls.leading_keys, *_WHEN, *(field.name for field in fields(cls))))
        return sorted(names, key=lambda name: (name in _REPEATS, name in CORRUPTIONS))

    def _spell(self, key: str, value: Any) -> str:
        if isinstance(value, str):
            return f'"{value}"' if re.search(r"[,;#=\s]", value) else value
        if key in self.hex_keys and isinstance(value, int):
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
