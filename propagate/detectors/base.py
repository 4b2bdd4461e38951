"""What a detector is: checks that are trained on fault-free runs, and then watch a run one stretch at a time."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from propagate.detectors.settings import Settings
from propagate.detectors.turns import ByThread
from propagate.detectors.view import View
from propagate.signature import Signature
from tracer.binary.program import Program, SourceLine
from tracer.isa.base import Isa
from tracer.process import Ending
from tracer.trace.tables import Array

SILENT = np.iinfo(np.int64).max  # the step of an alarm that never came


class Edit(NamedTuple):
    """Text to put into a source file. One that several checks ask for is made once."""

    offset: int  # in bytes
    order: int  # among those at one offset
    text: str
    replaces: int = 0  # bytes
    owner: int = 0  # tells apart edits that look the same


class Check(NamedTuple):
    """One thing that could be added to the program."""

    description: str
    source: SourceLine | None = None  # None for one that belongs to no line, such as a heartbeat
    assertion: str = ""  # a C statement that does the same, to paste before that line or where its comment says
    detector: str = ""  # which of its class's `names` it belongs to; by default the first
    cost: int = 0  # evaluations in the golden run, besides those that `Tally.count` is told of
    edits: tuple[Edit, ...] = ()  # that put the assertion into the file of `source`: see `pasting`


class FaultFree(NamedTuple):
    """A fault-free run of the program."""

    name: str
    steps: int
    views: Callable[[], Iterator[View]]  # from its first step to its last, as often as asked


class Training(NamedTuple):
    """All that a detector may know beforehand. Each run numbers its instructions in its own way: keep addresses."""

    program: Program
    isa: Isa
    runs: Sequence[FaultFree]
    settings: Settings

    def views(self) -> Iterator[View]:
        """Of one run after another."""
        return (view for run in self.runs for view in run.views())


class Tally:
    """What one detector's checks did in one run. Checks go by their index. Compiled code may write to the arrays.

    An alarm at step N is raised just before that step runs. So a check of what a step wrote raises it at the next.
    """

    def __init__(self, first: Array, evaluations: Array, is_counting: bool) -> None:
        self.first = first  # int64 for each check: the step of its earliest alarm, or SILENT
        self.evaluations = evaluations  # int64 for each check
        self.is_counting = is_counting  # only the golden run's evaluations are read

    def alarm(self, checks: int | Array, steps: int | Array) -> None:
        """Either may be one number for all of the other."""
        if np.ndim(checks):
            np.minimum.at(self.first, checks, steps)
        elif np.size(steps):
            self.first[checks] = min(self.first[checks], np.min(steps))

    def count(self, checks: int | Array, times: int | Array = 1) -> None:
        if self.is_counting:
            np.add.at(self.evaluations, checks, times)


class Detector:
    """`__init__` trains it and sets `checks`. After that it never changes: what it remembers of a run is its state.

    Detectors that share their work are one class with several `names`.
    """

    names: Mapping[str, str] = {}  # each with a line on what it checks. By default, the class's own name and docstring
    checks: Sequence[Check] = ()
    per_thread = False  # each thread has a state of its own, from its first step

    def __init__(self, training: Training) -> None:
        pass

    def start(self) -> Any:
        """The state before a run's first step."""
        return None

    def resume(self, state: Any) -> Any:
        """A copy of a state. Each trial starts with one, from its checkpoint in the golden run."""
        return copy.deepcopy(state)

    def watch(self, view: View, state: Any, tally: Tally) -> None:
        """Look at the next steps, and change `state` in place. A run may be cut anywhere, and is at each switch."""

    def finish(self, ending: Ending | None, steps: int, state: Any, tally: Tally) -> None:
        """The run is over, or with no `ending` has used up its steps.

        An alarm from step `steps` on is too late, unless the run is blocked for ever.
        """


class States:
    """A detector's in one run."""

    def __init__(self, detector: Detector, kept: ByThread[Any] | None = None) -> None:
        self._detector, self._kept = detector, kept or ByThread(detector.start, detector.resume)
        if kept is None:
            self._kept.kept[0] = detector.start()

    def of(self, view: View) -> Any:
        return self._kept.of(view.chunk) if self._detector.per_thread else self._kept.kept[0]

    def all(self) -> Iterable[Any]:
        return self._kept.kept.values()

    def copy(self) -> "States":
        return States(self._detector, self._kept.copy())


class IdealDetector(Detector):
    """It knows what the golden run did, so no program can have it and it is never advised."""

    probes: Sequence[str] = ()  # to watch in the signature, besides the campaign's

    def compare(self, signature: Signature, tally: Tally) -> None:
        """Called once for each trial."""
