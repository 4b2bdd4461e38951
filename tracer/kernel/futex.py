"""Futexes. Threads are woken in the order in which they began to wait."""

from contextlib import suppress

from tracer.guest import BadAddress
from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.clock import MONOTONIC, REAL, TIMESPEC, TIMESPEC64, TimeFormat, now
from tracer.kernel.core import Core
from tracer.kernel.errors import (
    EAGAIN,
    EDEADLK,
    EFAULT,
    EINTR,
    EINVAL,
    ENOSYS,
    EPERM,
    ERESTARTNOINTR,
    ERESTARTSYS,
    ESRCH,
    ETIMEDOUT,
    Refused,
    Unsupported,
)
from tracer.kernel.state import ANY_BIT, HAS_WAITERS, OWNER, OWNER_DIED, PID, Wait
from tracer.kernel.waiting import change_wait, wait
from tracer.process import READ

WAIT, WAKE, REQUEUE, CMP_REQUEUE, LOCK_PI, UNLOCK_PI, TRYLOCK_PI, WAIT_BITSET, WAKE_BITSET = 0, 1, 3, 4, 6, 7, 8, 9, 10
LOCK_PI2 = 13
UNSUPPORTED = (5, 11, 12)
PRIVATE, CLOCK_REALTIME = 128, 256
_WAITS, _WAKES, _LOCKS = (WAIT, WAIT_BITSET), (WAKE, WAKE_BITSET), (LOCK_PI, LOCK_PI2)
_KNOWN = (*_WAITS, *_WAKES, *_LOCKS, REQUEUE, CMP_REQUEUE, UNLOCK_PI, TRYLOCK_PI)
_MOST_ROBUST_LOCKS = 2048


def _waiters(kernel: Core, address: int, bits: int = ANY_BIT) -> list[int]:
    threads = kernel.state.threads
    waits = ((number, threads.members[number].wait) for number in threads.queue)
    return [number for number, one in waits if one and not one.woken and one.futex == address and one.bits & bits]


def wake(kernel: Core, address: int, most: int, bits: int = ANY_BIT) -> int:
    woken = _waiters(kernel, address, bits)[:most]
    for number in woken:
        change_wait(kernel, number, woken=True, due=True)
    return len(woken)


def _requeue(kernel: Core, address: int, most_woken: int, most_moved: int, target: int) -> int:
    woken, moved = wake(kernel, address, most_woken), _waiters(kernel, address)[:most_moved]
    for number in moved:
        change_wait(kernel, number, futex=target)
    return woken + len(moved)


def _await(kernel: Core, address: int, bits: int, duration: int | None, interrupted: int) -> int:
    resumed = kernel.resumed
    if resumed and resumed.woken:
        return 0
    if wait(kernel, duration, on=Wait(futex=resumed.futex if resumed else address, bits=bits)) is None:
        raise Refused(ETIMEDOUT)
    raise Refused(interrupted)


def _lock(kernel: Core, address: int, duration: int | None, only_tries: bool) -> int:
    """With priority inheritance. All threads have one priority, so it only hands the lock on."""
    if not kernel.resumed:
        [word] = kernel.unpack("I", address)
        owner = (word & OWNER) - PID
        if not word & OWNER:
            kernel.pack("I", address, PID + kernel.thread | word & OWNER_DIED)
            return 0
        if owner == kernel.thread or owner not in kernel.state.threads.members:
            raise Refused(EDEADLK if owner == kernel.thread else ESRCH)
        kernel.pack("I", address, word | HAS_WAITERS)
        if only_tries:
            raise Refused(EAGAIN)
    return _await(kernel, address, ANY_BIT, duration, ERESTARTNOINTR)


def _hand_on(kernel: Core, address: int, flags: int = 0) -> None:
    waiters = _waiters(kernel, address)
    kernel.pack("I", address, flags | (PID + waiters[0] | HAS_WAITERS if waiters else 0))
    wake(kernel, address, 1)


def _is_mine(kernel: Core, address: int) -> bool:
    return kernel.unpack("I", address)[0] & OWNER == PID + kernel.thread


def abandon_robust_locks(kernel: Core, head: int) -> None:
    """The thread exits. Each entry of its list points to the next, with bit 0 set if that inherits priority."""
    with suppress(BadAddress):
        link, offset = kernel.unpack("Ll", head) if head else (head, 0)
        for _ in range(_MOST_ROBUST_LOCKS):
            entry, address = link & ~1, kernel.truncated((link & ~1) + offset)
            if entry == head:
                return
            if _is_mine(kernel, address) and link & 1:
                _hand_on(kernel, address, OWNER_DIED)
            elif _is_mine(kernel, address):
                kernel.pack("I", address, kernel.unpack("I", address)[0] & HAS_WAITERS | OWNER_DIED)
                wake(kernel, address, 1)
            [link] = kernel.unpack("L", entry)


def _check(kernel: Core, address: int, operation: int, command: int, third: int) -> None:
    if command in UNSUPPORTED:
        raise Unsupported(f"futex operation {command}; use ordinary mutexes")
    if command not in _KNOWN or (operation & CLOCK_REALTIME and command not in (WAIT_BITSET, LOCK_PI2)):
        raise Refused(ENOSYS)
    if address % 4 or (command in (WAIT_BITSET, WAKE_BITSET) and not third):
        raise Refused(EINVAL)
    if not operation & PRIVATE and not kernel.accessible(address, 4, READ):
        raise Refused(EFAULT)


@call("futex", form=TIMESPEC)
@call("futex_time64", form=TIMESPEC64)
def futex(
    kernel: Core, address: int, operation: Int, value: Int, timeout: int, other: int, third: Unsigned, *,
    form: TimeFormat,
) -> int:  # fmt: skip
    command = operation & ~(PRIVATE | CLOCK_REALTIME)
    duration = form.read(kernel, timeout) if timeout and command in (*_WAITS, *_LOCKS) else None
    _check(kernel, address, operation, command, third)
    bits = third if command in (WAIT_BITSET, WAKE_BITSET) else ANY_BIT
    if command in _WAKES:
        return wake(kernel, address, max(value, 1), bits)
    compares = command == CMP_REQUEUE or (command in _WAITS and not kernel.resumed)
    if compares and kernel.unpack("I", address) != (third if command == CMP_REQUEUE else value & ANY_BIT,):
        raise Refused(EAGAIN)
    if command in (REQUEUE, CMP_REQUEUE):
        return _requeue(kernel, address, max(value, 0), timeout & ANY_BIT, other)
    if command == UNLOCK_PI:
        if not _is_mine(kernel, address):
            raise Refused(EPERM)
        _hand_on(kernel, address)
        return 0
    if duration is not None and command != WAIT:
        clock = REAL if operation & CLOCK_REALTIME or command == LOCK_PI else MONOTONIC
        duration = max(0, duration - now(kernel, clock))
    if command in _WAITS:
        return _await(kernel, address, bits, duration, ERESTARTSYS if duration is None else EINTR)
    return _lock(kernel, address, duration, command == TRYLOCK_PI)
