"""What a trace says about its run as a whole."""

from enum import StrEnum
from typing import NamedTuple

from tracer.process import Ending, Launch, Mapping


class Scope(NamedTuple):
    """Which steps have their operands recorded. Every step has its instruction recorded."""

    functions: tuple[str, ...] = ()  # none means all
    first_step: int = 0
    end_step: int | None = None


class Outcome(StrEnum):
    CRASH = "crash"
    HANG = "hang"
    SDC = "sdc"
    BENIGN = "benign"
    DETECTED = "detected"
    INACTIVE = "inactive"
    UNSUPPORTED = "unsupported"

    @property
    def is_rated(self) -> bool:
        """The other two say that there is no outcome, and never enter a rate."""
        return self not in (Outcome.INACTIVE, Outcome.UNSUPPORTED)


class Injected(NamedTuple):
    """One fault of a trial."""

    fault: str
    step: int | None  # its activation; None if it never took effect
    effect: str  # "`mov eax, ebx` became `or eax, ebx`"
    model: str


class Trial(NamedTuple):
    """What `inject` did, and how it judged the run."""

    faults: tuple[Injected, ...]
    activation: int | None
    outcome: Outcome
    detail: str


class Summary(NamedTuple):
    launch: Launch
    program_digest: str  # SHA-256 of the executable
    steps: int
    ending: Ending
    code_mappings: tuple[Mapping, ...]  # every executable mapping of a file that the run ever had
    peak_mapped: int  # bytes
    pages_written: int
    bytes_written: int  # to files and pipes
    faulted_steps: int
    scope: Scope
    trial: Trial | None  # None for a golden run
    simulator: str | None = None  # the identity of the plug-in that played its environment
    threads: int = 1  # all that it ever had
