"""Taking a signal: entering its handler, or ending the run. The frames themselves belong to the instruction set."""

import struct
from contextlib import suppress

from tracer.guest import BadAddress
from tracer.kernel import signals
from tracer.kernel.core import Core
from tracer.kernel.errors import Refused
from tracer.kernel.signals import (
    SA_NODEFER,
    SA_ONSTACK,
    SA_RESETHAND,
    SI_KERNEL,
    SIG_DFL,
    SIGBUS,
    SIGFPE,
    SIGILL,
    SIGSEGV,
    SIGSYS,
    SIGTRAP,
    SS_AUTODISARM,
    bit,
)
from tracer.kernel.state import Action, AlternateStack, Pending, ended
from tracer.process import Cause, End, Ending

SYNCHRONOUS = (SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE, SIGSYS)
SIGINFO_SIZE = 128
# siginfo's code, for the exceptions that have one and report an address
FAULT_CODES = {
    Cause.UNMAPPED: 1,
    Cause.NO_READ_PERMISSION: 2,
    Cause.NO_WRITE_PERMISSION: 2,
    Cause.NO_EXECUTE_PERMISSION: 2,
    Cause.PAST_END_OF_FILE: 2,
    Cause.INVALID_ENCODING: 2,
    Cause.DIVIDE_ERROR: 1,
    Cause.FLOATING_POINT_EXCEPTION: 7,
}


def _is_for(kernel: Core, pending: Pending, thread: int) -> bool:
    """Linux gives the process's signals to the first thread, if that takes them."""
    if pending.thread is not None:
        return pending.thread == thread
    first = kernel.state.threads.members.get(0)
    return thread == 0 or not (first and first.wakers & bit(pending.signal))


def next_pending(kernel: Core, mask: int, thread: int | None = None) -> Pending | None:
    """The signal in the mask that a thread would take first."""
    thread = kernel.thread if thread is None else thread
    candidates = [
        one for one in kernel.state.signals.pending if mask & bit(one.signal) and _is_for(kernel, one, thread)
    ]
    return min(candidates, key=lambda p: (p.thread is None, p.signal not in SYNCHRONOUS, p.signal), default=None)


def dequeue(kernel: Core, pending: Pending) -> None:
    queue = list(kernel.state.signals.pending)
    queue.remove(pending)
    signals.update(kernel, pending=tuple(queue))


def next_noticed(kernel: Core) -> Pending | None:
    """The next signal that will have an effect. Ignored ones before it are dropped."""
    while (pending := next_pending(kernel, ~kernel.me.blocked)) and signals.is_ignored(kernel, pending.signal):
        dequeue(kernel, pending)
    return pending


def deliver(kernel: Core) -> None:
    """A thread that waits takes its signals when it makes its call again."""
    while not (kernel.state.ending or kernel.me.wait) and (pending := next_noticed(kernel)):
        dequeue(kernel, pending)
        _take(kernel, pending)
    if signals.restore_mask(kernel):
        deliver(kernel)


def force(kernel: Core, signal: int, cause: Cause, address: int | None) -> None:
    """A CPU exception, which cannot be blocked or ignored."""
    pending = Pending(signal, FAULT_CODES.get(cause, SI_KERNEL), cause, address, sender=(0, 0))
    if kernel.state.caught >> signal & 1 and not kernel.me.blocked & bit(signal):
        _take(kernel, pending)
    else:
        _die(kernel, pending)


def _die(kernel: Core, pending: Pending) -> None:
    kernel.taken += (pending.signal,)
    kernel.state = ended(kernel.state, Ending(End.SIGNAL, pending.signal, pending.cause, pending.address))


def _take(kernel: Core, pending: Pending) -> None:
    action = signals.action_for(kernel, pending.signal)
    if action.handler != SIG_DFL:
        _enter(kernel, pending, action)
    elif pending.signal in signals.STOPPING:
        kernel.state = ended(kernel.state, Ending(End.BLOCKED, detail="it stopped itself with a signal"))
    else:
        _die(kernel, pending)


def _enter(kernel: Core, pending: Pending, action: Action) -> None:
    kernel.opaque = True
    before = kernel.me
    if action.flags & SA_RESETHAND:
        signals.set_action(kernel, pending.signal, action._replace(handler=SIG_DFL))
    try:
        kernel.abi.enter_handler(
            kernel, pending, action, before.blocked if before.suspended_mask is None else before.suspended_mask
        )
    except BadAddress:
        if pending.signal == SIGSEGV:
            _die(kernel, pending)
        else:
            force(kernel, SIGSEGV, Cause.SIGNAL_SENT, None)
        return
    kernel.taken += (pending.signal,)
    blocked = before.blocked | action.mask | (0 if action.flags & SA_NODEFER else bit(pending.signal))
    stack = AlternateStack() if before.stack.flags & SS_AUTODISARM else before.stack
    signals.set_mask(kernel, blocked, suspended_mask=None, stack=stack)


def frame_limits(kernel: Core, action: Action, red_zone: int) -> tuple[int, int]:
    """The lowest address that a frame may have, and the address that it goes below."""
    stack = kernel.me.stack
    pointer = kernel.guest.register(kernel.abi.stack_register)
    if action.flags & SA_ONSTACK and stack.size and not signals.is_on_stack(stack, pointer - red_zone):
        return stack.base + 1, kernel.truncated(stack.base + stack.size)
    return stack.base + 1 if signals.is_on_stack(stack, pointer) else 0, pointer - red_zone


def saved_stack(kernel: Core) -> tuple[int, int, int]:
    """A frame's `uc_stack`."""
    stack = kernel.me.stack
    return stack.base, stack.flags | (0 if stack.size else signals.SS_DISABLE), stack.size


def restore_stack(kernel: Core, address: int) -> None:
    with suppress(Refused):
        signals.set_stack(kernel, kernel.guest.register(kernel.abi.stack_register), *kernel.unpack("LLL", address))


def siginfo(kernel: Core, pending: Pending) -> bytes:
    head = struct.pack(f"<iii{kernel.abi.word - 4}x", pending.signal, 0, pending.code)
    if pending.cause not in FAULT_CODES:
        body = struct.pack(kernel.layout("IIL"), *pending.sender, pending.value)
    else:
        address = kernel.guest.register("pc") if pending.signal in (SIGILL, SIGFPE) else pending.address
        body = struct.pack(kernel.layout("L"), kernel.truncated(address or 0))
    return (head + body).ljust(SIGINFO_SIZE, b"\0")
