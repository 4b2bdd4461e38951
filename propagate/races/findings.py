"""A concurrency bug, in the programmer's words."""

from typing import NamedTuple

from propagate.races.candidates import Action, Candidate, Moment, Pattern
from propagate.races.naming import callee_of, location_name, source_of
from propagate.summaries import Summaries
from propagate.summaries.entries import entries
from tracer.schedule import Schedule


class Access(NamedTuple):
    thread: int
    access: Action
    source: str  # "file.c:LINE" in own code, even where a library or the kernel made the access
    function: str
    by: str  # that library function or system call, or ""
    location: str  # for a join, "thread N"
    holding: tuple[str, ...]  # locks, outermost first
    step: int | None  # in the failing run; None if it would have come after the end


class Race(NamedTuple):
    pattern: Pattern
    location: str  # a deadlock's are joined by ", "
    accesses: tuple[Access, ...]  # in the failing order
    # The places in `accesses` of two that a passing run has the other way round. A deadlock has only the second, which
    # there gets its lock first. Empty for a cycle of locks that no run undid.
    swapped: tuple[int, ...] = ()
    passing: Schedule | None = None  # that run's
    is_left_out: bool = False  # in that run, the thread that was held goes another way and never makes its access


def location_of(candidate: Candidate) -> str:
    if candidate.pattern is Pattern.DEADLOCK:
        locks = [one for one in candidate.moments if one.action is not Action.JOIN]
        return ", ".join(map(_lock_name, locks or candidate.moments))
    run, step, _, address, size = candidate.moments[0]
    in_library = any(one.run.history.site_of(one.step) != one.step for one in candidate.moments)
    is_known = any(one.run.history.call_at(one.step) for one in candidate.moments)
    return location_name(run, step, address, size, in_library and not is_known)


def _lock_name(moment: Moment) -> str:
    if moment.action is Action.JOIN:
        return f"thread {moment.address}"
    return location_name(moment.run, moment.step, moment.address, 1)


def race_of(candidate: Candidate, summaries: Summaries) -> Race:
    failing, location = candidate.moments[0].run, location_of(candidate)
    names = entries(failing.history.trace, failing.history.program, summaries)

    def access(moment: Moment) -> Access:
        run, step = moment.run, moment.step
        return Access(
            moment.thread, moment.action, *source_of(run.history, step), callee_of(run.history, step, names),
            _lock_name(moment) if candidate.pattern is Pattern.DEADLOCK else location,
            tuple(location_name(run, step, section.lock, 1) for section in run.sections.around(step)),
            step if run is failing else None,
        )  # fmt: skip

    return Race(candidate.pattern, location, tuple(map(access, candidate.moments)))
