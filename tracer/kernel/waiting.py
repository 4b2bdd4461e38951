"""Waiting. It takes no steps: where no thread can run, the clock moves on.

In a program with threads, a call that has to wait goes back to its instruction. Its thread makes it again when the
wait may be over, so all that the call does follows a step of its own thread.
"""

from collections.abc import Iterable
from typing import Any

from tracer.kernel import signals, timers
from tracer.kernel.clock import LONGEST, elapsed
from tracer.kernel.core import Core
from tracer.kernel.deadlock import deadlock
from tracer.kernel.delivery import next_noticed, next_pending
from tracer.kernel.errors import Blocked
from tracer.kernel.state import SECOND, State, Thread, Timer, Wait, ended
from tracer.process import READY, SIGNALLED, SLEEPING, WAITING, ThreadStatus

FOR_EVER = 60 * 365 * 86400 * SECOND  # a longer wait is taken to be endless
MOST_HELD = 3 * SECOND  # a program may trust that threads which can run are not held up for longer, as a watchdog does


class Waits(Exception):
    """Other threads run meanwhile."""

    def __init__(self, wait: Wait) -> None:
        self.wait = wait


def change_wait(kernel: Core, number: int, **fields: Any) -> None:
    wait = kernel.state.threads.members[number].wait
    assert wait
    kernel.update_thread(number, wait=wait._replace(**fields))


def _wakes(kernel: Core, timer: Timer, wakers: dict[int, int]) -> bool:
    if timer.deadline is None or not (timer.counts_sleep and timer.signal) or signals.is_dropped(kernel, timer.signal):
        return False
    return any(mask & signals.bit(timer.signal) for number, mask in wakers.items() if timer.thread in (None, number))


def _pass_time(kernel: Core, durations: Iterable[int], wakers: dict[int, int]) -> int:
    """Up to the first of these, or to a signal in a thread's mask of `wakers`. Returns how long that was."""
    waking = [timer.deadline or 0 for timer in kernel.state.time.timers.values() if _wakes(kernel, timer, wakers)]
    passed = max(0, min([*(deadline - elapsed(kernel) for deadline in waking), *durations, LONGEST]))
    if passed > FOR_EVER:
        raise Blocked
    timers.sleep(kernel, passed)
    expire(kernel)
    return passed


def wait(kernel: Core, duration: int | None, awaited: int = 0, on: Wait = Wait()) -> int | None:  # noqa: B008
    """Wait for the time to pass (None), or for a signal to be noticed or one of `awaited` to come (the time left)."""
    if kernel.resumed and kernel.resumed.deadline is not None:
        duration = max(0, kernel.resumed.deadline - elapsed(kernel))
    if next_noticed(kernel) or next_pending(kernel, awaited):
        return duration or 0
    wakers, on, time = awaited | ~kernel.me.blocked, on._replace(on_signals=bool(awaited)), kernel.state.time
    if duration == 0 and kernel.state.threads.statuses and not on.is_sleep and time.held_at_timeout != time.held:
        kernel.update(time=time._replace(held_at_timeout=time.held))
    if duration == 0 or not kernel.state.threads.statuses:
        passed = _pass_time(kernel, [] if duration is None else [duration], {kernel.thread: wakers})
        return None if passed == duration else (duration or passed) - passed
    deadline = None if duration is None or duration > FOR_EVER else elapsed(kernel) + duration
    raise Waits(on._replace(deadline=deadline, wakers=wakers))


def expire(kernel: Core) -> None:
    """The timers and the waits whose time has come."""
    timers.expire(kernel)
    for number, deadline in kernel.state.threads.deadlines().items():
        if deadline <= elapsed(kernel):
            change_wait(kernel, number, due=True)


def hasten(kernel: Core, number: int) -> None:
    """Move the clock on to the end of a thread's wait, as if those that can run were held up for so long."""
    if (deadline := kernel.state.threads.deadlines().get(number)) is not None:
        passed = _pass_time(kernel, [deadline - elapsed(kernel)], {})
        kernel.update(time=kernel.state.time._replace(held=kernel.state.time.held + passed))


def resume(kernel: Core, call: str | None) -> Wait | None:
    """What the thread waited for, if it now makes that call again."""
    if wait := kernel.me.wait:
        kernel.update_me(wait=None)
    return wait if wait and wait.call == call else None


def _first_timeout(state: State) -> int:
    """Waking a sleeper early must not take the clock past it: the program trusts that other things come sooner."""
    members = state.threads.members
    waits = (at for number, at in state.threads.deadlines().items() if not (members[number].wait or Wait()).is_sleep)
    alarms = (one.deadline for one in state.time.timers.values() if one.signal and not one.interval)
    return min([*waits, *filter(None, alarms), FOR_EVER])


def _status(kernel: Core, number: int, thread: Thread, timeout: int) -> int:
    wait = thread.wait
    is_signalled = kernel.state.signals.pending and next_pending(kernel, thread.wakers, number)
    if not wait:
        return SIGNALLED if is_signalled else READY
    if wait.due or is_signalled:
        return READY
    time = kernel.state.time  # its steps are left out, so that a status does not depend on when it is worked out
    ends_soon = wait.deadline is not None and time.held + wait.deadline - time.slept <= MOST_HELD
    return SLEEPING if ends_soon and wait.is_sleep and (wait.deadline or 0) < timeout else WAITING


def _statuses(kernel: Core, before: State) -> tuple[ThreadStatus, ...]:
    """Without signals, a jump in time or a new timeout, a thread that has not changed keeps its status."""
    has_signals, old = before.signals.pending or kernel.state.signals.pending, before.threads.members
    timeout = _first_timeout(kernel.state) if kernel.state.threads.deadlines() else None  # else nobody sleeps
    is_stale = has_signals or before.time is not kernel.state.time or (timeout and timeout != _first_timeout(before))
    known = {} if is_stale else dict(zip(old, before.threads.statuses, strict=False))
    return tuple(
        known[number]
        if number in known and old[number] is one
        else ThreadStatus(number, one.slot, _status(kernel, number, one, timeout or 0), one.wait is not None)
        for number, one in kernel.state.threads.members.items()
    )


def _idle(kernel: Core) -> None:
    threads = kernel.state.threads
    durations = [deadline - elapsed(kernel) for deadline in threads.deadlines().values()]
    _pass_time(kernel, durations, {number: thread.wakers for number, thread in threads.members.items()})


def settle(kernel: Core, before: State) -> None:
    """Say which threads can run. One can, or the run has ended."""
    state = kernel.state
    if state.contents != before.contents or state.files is not before.files:
        for number, thread in state.threads.members.items():
            if thread.wait and thread.wait.on_files and number != kernel.thread:
                change_wait(kernel, number, due=True)
    if kernel.state.threads is before.threads and state.signals is before.signals and state.time is before.time:
        return
    try:
        statuses = _statuses(kernel, before)
        while all(one.status >= SLEEPING for one in statuses):
            _idle(kernel)
            statuses = _statuses(kernel, before)
    except Blocked:
        kernel.state = ended(kernel.state, deadlock(kernel))
        return
    threads = kernel.state.threads
    queued = {n for n, one in threads.members.items() if one.wait and one.wait.futex is not None and not one.wait.woken}
    queue = tuple(number for number in dict.fromkeys([*threads.queue, kernel.thread]) if number in queued)
    kernel.update_threads(statuses=statuses, queue=queue)
    timers.set_alarm(kernel)
