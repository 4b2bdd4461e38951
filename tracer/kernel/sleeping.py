"""The calls that wait for time, a signal or a futex. There is no other thread to wake them."""

from tracer.kernel import delivery, signals
from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.clock import MONOTONIC, REAL, TIMESPEC, TIMESPEC64, TimeFormat, clock_named, now
from tracer.kernel.core import Core
from tracer.kernel.errors import (
    EAGAIN,
    EFAULT,
    EINTR,
    EINVAL,
    ENOSYS,
    ERESTARTSYS,
    ETIMEDOUT,
    Refused,
    Unsupported,
)
from tracer.kernel.timers import TIMER_ABSTIME, wait
from tracer.process import READ

CLOCK_MONOTONIC = 1
FUTEX_WAIT, FUTEX_WAKE, FUTEX_REQUEUE, FUTEX_CMP_REQUEUE, FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET = 0, 1, 3, 4, 9, 10
FUTEX_UNSUPPORTED = (5, 6, 7, 8, 11, 12, 13)
FUTEX_PRIVATE, FUTEX_CLOCK_REALTIME = 128, 256


@call("nanosleep")
def nanosleep(kernel: Core, request: int, remainder: int) -> int:
    return clock_nanosleep(kernel, CLOCK_MONOTONIC, 0, request, remainder, form=TIMESPEC)


@call("clock_nanosleep", form=TIMESPEC)
@call("clock_nanosleep_time64", form=TIMESPEC64)
def clock_nanosleep(kernel: Core, number: Int, flags: Int, request: int, remainder: int, *, form: TimeFormat) -> int:
    clock = clock_named(number)
    duration = form.read(kernel, request)
    if flags & TIMER_ABSTIME:
        duration = max(0, duration - now(kernel, clock))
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
    signals.update(kernel, blocked=mask, suspended_mask=kernel.state.signals.blocked)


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


@call("futex", form=TIMESPEC)
@call("futex_time64", form=TIMESPEC64)
def futex(
    kernel: Core,
    address: int,
    operation: Int,
    value: Unsigned,
    timeout: int,
    other: int,
    third: Unsigned,
    *,
    form: TimeFormat,
) -> int:
    command = operation & ~(FUTEX_PRIVATE | FUTEX_CLOCK_REALTIME)
    waits = command in (FUTEX_WAIT, FUTEX_WAIT_BITSET)
    duration = form.read(kernel, timeout) if waits and timeout else None
    if command in FUTEX_UNSUPPORTED:
        raise Unsupported(f"futex operation {command}; use ordinary mutexes")
    if not waits and command not in (FUTEX_WAKE, FUTEX_WAKE_BITSET, FUTEX_REQUEUE, FUTEX_CMP_REQUEUE):
        raise Refused(ENOSYS)
    if operation & FUTEX_CLOCK_REALTIME and command != FUTEX_WAIT_BITSET:
        raise Refused(ENOSYS)
    if address % 4 or (command in (FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET) and not third):
        raise Refused(EINVAL)
    if not operation & FUTEX_PRIVATE and not kernel.accessible(address, 4, READ):
        raise Refused(EFAULT)
    if (waits or command == FUTEX_CMP_REQUEUE) and kernel.unpack("I", address) != (value if waits else third,):
        raise Refused(EAGAIN)
    if not waits:
        return 0
    if duration is not None and command == FUTEX_WAIT_BITSET:
        duration = max(0, duration - now(kernel, REAL if operation & FUTEX_CLOCK_REALTIME else MONOTONIC))
    if wait(kernel, duration) is None:
        raise Refused(ETIMEDOUT)
    raise Refused(ERESTARTSYS if duration is None else EINTR)
