"""What a signature is made of. Steps are the faulty run's."""

from enum import StrEnum
from typing import NamedTuple

from propagate.locations import Kind
from tracer.binary.variables import Part
from tracer.words import WORD


class Path(StrEnum):
    """How an error travelled."""

    DATA = "data"
    ADDRESS = "address"
    CONTROL = "control"


class Values(NamedTuple):
    """What the two runs held: a register's word, or the bytes that were written."""

    golden: int
    faulty: int


class Corruption(NamedTuple):
    """One location that went wrong."""

    location: str
    kind: Kind
    first_step: int
    latency: int
    errors: int  # the writes that left it wrong
    pc: int  # of the first error; for a write that the faulty run left out, where the runs met
    first: Values
    last: Values
    wrong_steps: int  # for how long it was wrong, in all
    healed_step: int | None  # None if it was still wrong at the end
    is_root: bool  # no wrong input explains one of its errors: a fault struck it
    part: Part | None  # the variable's scalar, if `first` is all of it
    greatest: Values | None = None  # where it was furthest off; None for a register
    is_gone: bool = False  # it did not heal, but went with its frame, scope or block
    size: int = 0  # of `first` and `greatest`; 0 for a register, and where an event's values are how often it happened
    is_fragment: bool = False  # `first` is only some bytes of a scalar, such as half of an IA-32 `long long`
    # By the program's own clock, if one was named.
    clock_first: float | None = None
    clock_latency: float | None = None
    clock_wrong: float | None = None
    clock_healed: float | None = None
    thread: int | None = None  # of the first error. Here and below, None unless a run has threads

    def off_by(self, values: Values | None) -> float | None:
        """The faulty value less the golden one, in the variable's own type. Bytes without one count as an integer."""
        if values is None or self.kind in (Kind.REGISTER, Kind.SCHEDULE) or self.is_fragment:
            return None
        golden, faulty = (value.to_bytes(self.size or WORD, "little") for value in values)
        if self.part is None:
            return int.from_bytes(faulty, "little", signed=True) - int.from_bytes(golden, "little", signed=True)
        right, wrong = self.part.number(golden), self.part.number(faulty)
        return None if right is None or wrong is None else wrong - right


class Edge(NamedTuple):
    source: str
    target: str
    kind: Path
    count: int  # type: ignore[assignment]
    first_step: int
    clock_latency: float | None = None  # by the program's own clock, if one was named


class Passage(NamedTuple):
    """What errors did in one function of own code."""

    module: str  # its source file
    entered: bool  # it read a wrong value that it did not make, or the fault struck there
    left: bool  # a wrong value of its making was read elsewhere or output, or it crashed
    left_module: bool = False  # the same, where elsewhere is outside its source file


class Point(NamedTuple):
    golden_step: int
    faulty_step: int
    pc: int


class Parting(NamedTuple):
    """A stretch in which the runs executed different instructions."""

    parted: Point  # the last step that they shared
    met: Point | None  # the next one, if any
    lost: bool  # the faulty run made a wild jump
    lengths: Values | None = None  # the steps that each run's thread made until they met
    thread: int | None = None
    by_schedule: bool = False  # nothing but the order of the threads explains it


class Link(NamedTuple):
    """One step of a chain from the fault."""

    step: int
    pc: int
    encoding: bytes
    location: str | None  # what it wrote; None for the chain's last step
    kind: Kind | None
    path: Path | None  # how the link before led here
    golden: int | None  # None where the golden run made no such write
    faulty: int
    is_branch: bool  # the runs parted here, and the values are where they went
    omitted: int  # links before this one that were not kept
    part: Part | None  # the variable's scalar, if the values are all of it
    mode: int = 0  # in which to read the encoding
    thread: int | None = None
