"""The calls that wait for a time or a signal."""

from tracer.kernel import delivery, signals
from tracer.kernel.calls import Int, call
from tracer.kernel.clock import TIMESPEC, TIMESPEC64, TimeFormat, clock_named, now
from tracer.kernel.core import Core
from tracer.kernel.errors import (
    EAGAIN,
    EINTR,
    Refused,
    Unsupported,
)
from tracer.kernel.timers import TIMER_ABSTIME
from tracer.kernel.waiting import wait

CLOCK_MONOTONIC = 1


@call("nanosleep")
def nanosleep(kernel: Core, request: int, remainder: int) -> int:
    return clock_nanosleep(kernel, CLOCK_MONOTONIC, 0, request, remainder, form=TIMESPEC)


@call("clock_nanosleep", form=TIMESPEC)
@call("clock_nanosleep_time64", form=TIMESPEC64)
def clock_nanosleep(kernel: Core, number: Int, flags: Int, request: int, remainder: int, *, form: TimeFormat) -> int:
    clock = clock_named(kernel, number)
    duration = form.read(kernel, request)
    if flags & TIMER_ABSTIME:
        duration = max(0, duration - now(kernel, clock))
    if duration and not clock.counts_sleep and len(kernel.state.threads.members) > 1:
        raise Unsupported("a sleep on a CPU-time clock, while there are other threads")
    left = wait(kernel, duration if clock.counts_sleep or not duration else None)
    if left is None:
        return 0
    if remainder and not flags & TIMER_ABSTIME:
        form.write(kernel, remainder, left if clock.counts_sleep else duration)
    raise Refused(EINTR)


@call("pause")
def pause(kernel: Core) -> int:
    wait(kernel, None)
    raise Refused(EINTR)


def suspend_mask(kernel: Core, address: int, size: int) -> None:
    """Change the mask until the call returns."""
    mask = signals.read_mask(kernel, address, size)
    signals.set_mask(kernel, mask, suspended_mask=kernel.me.blocked)


@call("rt_sigsuspend")
def rt_sigsuspend(kernel: Core, address: int, size: int) -> int:
    suspend_mask(kernel, address, size)
    return pause(kernel)


@call("rt_sigtimedwait", form=TIMESPEC)
@call("rt_sigtimedwait_time64", form=TIMESPEC64)
def rt_sigtimedwait(kernel: Core, address: int, info: int, timeout: int, size: int, *, form: TimeFormat) -> int:
    awaited = signals.read_mask(kernel, address, size)
    left = wait(kernel, form.read(kernel, timeout) if timeout else None, awaited)
    pending = delivery.next_pending(kernel, awaited)
    if pending is None:
        raise Refused(EAGAIN if left is None else EINTR)
    delivery.dequeue(kernel, pending)
    if info:
        kernel.write(info, delivery.siginfo(kernel, pending))
    return pending.signal
