"""Timers."""

import struct

from tracer.kernel import limits, signals
from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.clock import LONGEST, MICROSECOND, TIMESPEC, TIMESPEC64, TIMEVAL, TimeFormat, clock_named, elapsed
from tracer.kernel.core import Core
from tracer.kernel.errors import EAGAIN, EINVAL, Refused
from tracer.kernel.signals import SI_KERNEL, SI_TIMER, SIGALRM, SIGPROF, SIGRTMAX, SIGVTALRM
from tracer.kernel.state import PID, SECOND, Pending, Timer, without

INTERVAL_TIMERS = (Timer(SIGALRM, True), Timer(SIGVTALRM, False), Timer(SIGPROF, False))
ITIMER_REAL = 0
SIGEV_SIGNAL, SIGEV_NONE, SIGEV_THREAD, SIGEV_THREAD_ID = 0, 1, 2, 4
TIMER_ABSTIME = 1
MOST_OVERRUNS = (1 << 31) - 1


def set_alarm(kernel: Core) -> None:
    """Name the step at which a timer expires next, or a wait ends."""
    time = kernel.state.time
    steps = [deadline - time.slept for deadline in kernel.state.threads.deadlines().values()] + [
        timer.deadline - (time.slept if timer.counts_sleep else 0)
        for timer in time.timers.values()
        if timer.deadline is not None
    ]
    kernel.update(alarm_step=max(0, min(*steps, LONGEST)) if steps else None)


def sleep(kernel: Core, duration: int) -> None:
    kernel.update(time=kernel.state.time._replace(slept=kernel.state.time.slept + duration))
    set_alarm(kernel)


def _update(kernel: Core, timers: dict[int, Timer]) -> None:
    kernel.update(time=kernel.state.time._replace(timers=timers))
    set_alarm(kernel)


def _store(kernel: Core, key: int, timer: Timer) -> None:
    timers = kernel.state.time.timers
    _update(kernel, without(timers, key) if key < 0 and timer.deadline is None else {**timers, key: timer})


def expire(kernel: Core) -> None:
    """Send the signal of each timer that is due."""
    for key, timer in kernel.state.time.timers.items():
        if timer.deadline is None or (late := elapsed(kernel, timer.counts_sleep) - timer.deadline) < 0:
            continue
        periods = late // timer.interval + 1 if timer.interval else 1
        deadline = timer.deadline + periods * timer.interval if timer.interval else None
        _store(kernel, key, timer._replace(deadline=deadline, overrun=_notify(kernel, key, timer, periods)))


def _notify(kernel: Core, key: int, timer: Timer, periods: int) -> int:
    """Returns the overrun: a timer has at most one signal queued."""
    if key < 0:
        signals.send(kernel, Pending(timer.signal, SI_KERNEL, sender=(0, 0)))
        return 0
    queue = kernel.state.signals.pending
    others = tuple(pending for pending in queue if (pending.code, pending.sender[0]) != (SI_TIMER, key))
    overrun = min(periods - 1 if others == queue else timer.overrun + periods, MOST_OVERRUNS)
    if timer.signal:
        signals.update(kernel, pending=others)
        signals.send(
            kernel, Pending(timer.signal, SI_TIMER, sender=(key, overrun), value=timer.value, thread=timer.thread)
        )
    return overrun


def _left(kernel: Core, timer: Timer, least: int) -> int:
    return 0 if timer.deadline is None else max(least, timer.deadline - elapsed(kernel, timer.counts_sleep))


def _arm(kernel: Core, key: int, timer: Timer, interval: int, value: int, absolute: bool = False) -> None:
    deadline = None
    if value:
        deadline = value - timer.origin if absolute else value + elapsed(kernel, timer.counts_sleep)
    _store(kernel, key, timer._replace(deadline=deadline, interval=interval if value else 0, overrun=0))
    if absolute:
        expire(kernel)


def _read_setting(kernel: Core, address: int, form: TimeFormat) -> tuple[int, int]:
    """The interval, and the first expiry."""
    return form.read(kernel, address), form.read(kernel, address + struct.calcsize(kernel.layout(form.fields)))


def _interval_timer(kernel: Core, which: int) -> Timer:
    if not 0 <= which < len(INTERVAL_TIMERS):
        raise Refused(EINVAL)
    return kernel.state.time.timers.get(~which, INTERVAL_TIMERS[which])


@call("alarm")
def alarm(kernel: Core, seconds: Unsigned) -> int:
    timer = _interval_timer(kernel, ITIMER_REAL)
    left = _left(kernel, timer, 1)
    _arm(kernel, ~ITIMER_REAL, timer, 0, seconds * SECOND)
    return left and max(1, (left + SECOND // 2) // SECOND)


@call("getitimer")
def getitimer(kernel: Core, which: Int, address: int) -> int:
    timer = _interval_timer(kernel, which)
    TIMEVAL.write(kernel, address, timer.interval, _left(kernel, timer, MICROSECOND))
    return 0


@call("setitimer")
def setitimer(kernel: Core, which: Int, new: int, old: int) -> int:
    interval, value = _read_setting(kernel, new, TIMEVAL) if new else (0, 0)
    timer = _interval_timer(kernel, which)
    _arm(kernel, ~which, timer, interval, value)
    if old:
        TIMEVAL.write(kernel, old, timer.interval, _left(kernel, timer, MICROSECOND))
    return 0


@call("timer_create")
def timer_create(kernel: Core, clock_number: Int, event: int, result: int) -> int:
    time = kernel.state.time
    key = time.timers_made
    value, signal, notify, thread = kernel.unpack("Liii", event) if event else (key, SIGALRM, SIGEV_SIGNAL, 0)
    clock = clock_named(kernel, clock_number)
    if notify == SIGEV_NONE:
        signal = 0
    elif not 1 <= signal <= SIGRTMAX or (
        notify not in (SIGEV_SIGNAL, SIGEV_THREAD)
        and not (notify == SIGEV_THREAD_ID and thread and kernel.has_id(thread))
    ):
        raise Refused(EINVAL)
    if len(time.timers) >= limits.limit(kernel, limits.PENDING_SIGNALS):
        raise Refused(EAGAIN)
    kernel.pack("i", result, key)
    target = thread - PID if notify == SIGEV_THREAD_ID else None
    kernel.update(time=time._replace(timers_made=key + 1))
    _store(kernel, key, Timer(signal, clock.counts_sleep, clock.origin, value, thread=target))
    return 0


def _timer(kernel: Core, key: int) -> Timer:
    if key < 0 or key not in kernel.state.time.timers:
        raise Refused(EINVAL)
    return kernel.state.time.timers[key]


@call("timer_settime", form=TIMESPEC)
@call("timer_settime64", form=TIMESPEC64)
def timer_settime(kernel: Core, key: Int, flags: Int, new: int, old: int, *, form: TimeFormat) -> int:
    if not new:
        raise Refused(EINVAL)
    interval, value = _read_setting(kernel, new, form)
    timer = _timer(kernel, key)
    _arm(kernel, key, timer, interval, value, bool(flags & TIMER_ABSTIME))
    if old:
        form.write(kernel, old, timer.interval, _left(kernel, timer, 1))
    return 0


@call("timer_gettime", form=TIMESPEC)
@call("timer_gettime64", form=TIMESPEC64)
def timer_gettime(kernel: Core, key: Int, address: int, *, form: TimeFormat) -> int:
    timer = _timer(kernel, key)
    form.write(kernel, address, timer.interval, _left(kernel, timer, 1))
    return 0


@call("timer_getoverrun")
def timer_getoverrun(kernel: Core, key: Int) -> int:
    return _timer(kernel, key).overrun


@call("timer_delete")
def timer_delete(kernel: Core, key: Int) -> int:
    _timer(kernel, key)
    _update(kernel, without(kernel.state.time.timers, key))
    return 0
