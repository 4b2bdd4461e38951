"""A system call that fails, or transfers less than it could."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from injector.faults.base import Fault, Lowered
from injector.interventions import Change, Intercept
from tracer.binary.names import suggestion
from tracer.errors import BadInput
from tracer.kernel.failures import TRANSFERS, only_fails
from tracer.machine.intervention_rows import AT_SYSTEM_CALL
from tracer.machine.state import NEVER

if TYPE_CHECKING:
    from injector.executions import Execution
    from injector.golden import Golden


class Manual(NamedTuple):
    numbers: dict[str, int]  # of each error
    errors: dict[str, list[str]]  # of each call


@cache
def manual() -> Manual:
    facts = tomllib.loads(files(__package__).joinpath("syscall_errors.toml").read_text())
    errors = {call: page["errors"].split() for page in facts["pages"] for call in page["calls"].split()}
    return Manual(facts["numbers"], errors)


def require_linux(golden: "Golden") -> None:
    if golden.summary.launch.memory:
        raise BadInput("syscall faults need Linux, and this is bare metal: use ret on a function such as fgets instead")


def call_number(golden: "Golden", name: str) -> int:
    require_linux(golden)
    if name not in (numbers := golden.calls.numbers):
        made = f": the golden run makes {', '.join(sorted(golden.calls.system_calls))}"
        raise BadInput(f"{golden.isa.name} has no system call {name}{suggestion(name, numbers) or made}")
    return numbers[name]


@dataclass(frozen=True, kw_only=True)
class Syscall(Fault):
    """Hits are all calls of that name since the program started, as for `strace -e inject`."""

    model = "syscall"
    leading_keys, word_keys = ("name",), ("name", "errno")

    name: str
    errno: str | None = None
    short: int | None = None  # the most bytes that it transfers

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.errno is None) == (self.short is None):
            raise BadInput("give exactly one of errno=, short=")
        self.check_counts(short=0)
        if self.short is not None and self.name not in TRANSFERS:
            raise BadInput(f"short= is for a call that transfers bytes: {', '.join(TRANSFERS)}")
        if self.errno is not None:
            object.__setattr__(self, "errno", self._error_name(self.errno.upper()))

    def _error_name(self, text: str) -> str:
        numbers = manual().numbers
        name = next((name for name, number in numbers.items() if text in (name, str(number))), None)
        if name is None or (self.name == "brk" and name != "ENOMEM"):
            known = manual().errors.get(self.name)
            choices = f"the manual lists {', '.join(known)}" if known else f"use {', '.join(numbers)}"
            raise BadInput(f"{text} is no error that {self.name} can return: {choices}")
        return name

    def check_trigger(self) -> None:
        if self.has_place:
            raise BadInput("syscall counts calls with hit=, and takes no at=, step= or time=")

    def intercept(self, golden: "Golden") -> Intercept:
        errno = manual().numbers[self.errno] if self.errno else 0
        return Intercept(
            AT_SYSTEM_CALL, only_fails=only_fails(self.name, errno), errno=errno, number=call_number(golden, self.name),
            most_bytes=NEVER if self.short is None else self.short,
        )  # fmt: skip

    def _effect(self) -> str:
        return self.name + (f" failed with {self.errno}" if self.errno else f" was limited to {self.short} bytes")

    def lower(self, golden: "Golden", trigger: "Execution | None") -> Lowered:
        lowered = Lowered(
            [Change()], None, None, operand=self.name, effect=self._effect, intercept=self.intercept(golden)
        )
        calls, hit = golden.calls.system_calls.get(self.name, ()), self.hit or 1
        if hit > len(calls):
            return lowered
        step, _, site = calls[hit - 1].tolist()
        return lowered._replace(activation=step, site=site if site >= 0 else None)
