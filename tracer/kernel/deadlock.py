"""Who waits for whom, where no thread can ever run again. Linux does not know: the C library's locks do."""

from contextlib import suppress

from tracer.guest import BadAddress
from tracer.kernel.core import Core
from tracer.kernel.state import HAS_WAITERS, OWNER, PID
from tracer.process import End, Ending, Waiter

_CONTENDED_MUTEX, _CONTENDED_WRITER = 2, 3
_MOST_NAMED = 8


def _owner_offsets(kernel: Core, word: int) -> tuple[int, ...]:
    """From the futex to the owner's id, in glibc's mutex or its read-write lock."""
    if word == _CONTENDED_WRITER:  # readers and writers each have a futex
        return (16, 12) if kernel.abi.word == 8 else (20, 16)
    return (8,) if word == _CONTENDED_MUTEX else (0,) if word & HAS_WAITERS else ()


def _holder(kernel: Core, futex: int) -> int | None:
    with suppress(BadAddress):
        for offset in _owner_offsets(kernel, *kernel.unpack("I", futex)):
            number = (kernel.unpack("I", futex + offset)[0] & OWNER) - PID
            if 0 <= number < kernel.state.threads.made:
                return number
    return None


def _waiter(kernel: Core, number: int) -> Waiter:
    members = kernel.state.threads.members
    wait = members[number].wait
    assert wait
    if wait.futex is None:
        return Waiter(number, wait.call)
    joined = next((other for other, thread in members.items() if thread.cleared_id == wait.futex), None)
    holder = _holder(kernel, wait.futex) if joined is None else joined
    return Waiter(number, wait.call, wait.futex, holder, joined is not None)


def _text(kernel: Core, waiter: Waiter) -> str:
    if waiter.holder is None:
        return f"thread {waiter.thread} waits " + ("to be woken" if waiter.address else f"in {waiter.call}")
    if waiter.joins:
        return f"thread {waiter.thread} waits for thread {waiter.holder} to end"
    gone = "" if waiter.holder in kernel.state.threads.members else ", which has ended"
    return f"thread {waiter.thread} waits for a lock of thread {waiter.holder}{gone}"


def deadlock(kernel: Core) -> Ending:
    waiters = tuple(_waiter(kernel, number) for number in kernel.state.threads.members)
    named = sorted(waiters, key=lambda one: one.holder is None or one.joins)[:_MOST_NAMED]
    more = [f"{len(waiters) - len(named)} more wait"] * (len(waiters) > len(named))
    detail = "deadlock: " + "; ".join([*(_text(kernel, waiter) for waiter in named), *more])
    return Ending(End.BLOCKED, detail=detail, waiters=waiters)
