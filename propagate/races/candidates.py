"""What may have caused a failure, before another run has said whether it did."""

from enum import StrEnum
from typing import NamedTuple

from propagate.races.analysis import Analysis


class Pattern(StrEnum):
    """Of two that are as close to the failure, the earlier here explains more."""

    DEADLOCK = "deadlock"
    RWR = "RWR"
    WWR = "WWR"
    RWW = "RWW"
    WRW = "WRW"
    ORDER = "order"


class Action(StrEnum):
    READ = "read"
    WRITE = "write"
    LOCK = "lock"
    JOIN = "join"
    SIGNAL = "signal"
    WAIT = "wait"


class Moment(NamedTuple):
    """One access. Its run is the failing one, or for an access that came too late, the sequel to that."""

    run: Analysis
    step: int
    action: Action
    address: int  # for a join, the thread that it awaits
    size: int = 1

    @property
    def thread(self) -> int:
        return self.run.history.thread_at(self.step)


class Reversal(NamedTuple):
    """The failure should go if the first is held back until the second is done."""

    first: Moment
    second: Moment


class Candidate(NamedTuple):
    pattern: Pattern
    moments: tuple[Moment, ...]  # in the failing order
    reversals: tuple[Reversal, ...]  # any one confirms it
    distance: int  # from the failure

    @property
    def rank(self) -> tuple[int, int]:
        return self.distance, list(Pattern).index(self.pattern)

    @property
    def is_sure_cycle(self) -> bool:
        """Whom a semaphore or a condition waits for is a guess, until another run confirms it."""
        return self.pattern is Pattern.DEADLOCK and all(one.action is not Action.WAIT for one in self.moments)

    @property
    def is_in_one_call(self) -> bool:
        """Whether its outer accesses are, which says less than a pattern that shows in the source."""
        first, last = self.moments[0], self.moments[-1]
        return first.run is last.run and len({one.run.history.site_of(one.step) for one in (first, last)}) == 1

    @property
    def code(self) -> tuple[Pattern | int, ...]:
        """The same for each time that the same instructions race."""
        return self.pattern, *(run.history.address_at(run.history.site_of(step)) for run, step, *_ in self.moments)
