"""Signal actions and masks, and sending a signal."""

from typing import Any

from tracer.kernel import limits
from tracer.kernel.calls import Int, call
from tracer.kernel.core import Core
from tracer.kernel.errors import EAGAIN, EINVAL, ENOMEM, EPERM, ESRCH, Refused
from tracer.kernel.state import PARENT_PID, PID, Action, AlternateStack, Pending, without
from tracer.process import Cause

SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGSEGV, SIGPIPE, SIGALRM = 4, 5, 6, 7, 8, 9, 11, 13, 14
SIGCHLD, SIGCONT, SIGSTOP, SIGURG, SIGVTALRM, SIGPROF, SIGWINCH, SIGSYS = 17, 18, 19, 23, 26, 27, 28, 31
SIGRTMIN, SIGRTMAX = 32, 64
IGNORED_BY_DEFAULT = (SIGCHLD, SIGCONT, SIGURG, SIGWINCH)
STOPPING = range(SIGSTOP, SIGURG)
SIG_DFL, SIG_IGN = 0, 1
SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK = range(3)
SA_SIGINFO, SA_RESTORER, SA_ONSTACK, SA_RESTART, SA_NODEFER, SA_RESETHAND = (
    4,
    1 << 26,
    1 << 27,
    1 << 28,
    1 << 30,
    1 << 31,
)
SA_KNOWN = 0xDC000807
SI_USER, SI_KERNEL, SI_TIMER, SI_TKILL = 0, 0x80, -2, -6
SS_ONSTACK, SS_DISABLE, SS_AUTODISARM, MINSIGSTKSZ = 1, 2, 1 << 31, 2048
MASK_SIZE = 8
DEFAULT_ACTION = Action()


NAMES = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG "
    "XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)


def name_of(signal: int) -> str:
    return f"SIG{NAMES.split()[signal - 1] if signal < SIGRTMIN else signal}"


def bit(signal: int) -> int:
    return 1 << signal - 1


BLOCKABLE = ((1 << SIGRTMAX) - 1) & ~bit(SIGKILL) & ~bit(SIGSTOP)


def _note_caught(kernel: Core) -> None:
    state = kernel.state
    caught = sum(
        1 << signal
        for signal, action in state.signals.actions.items()
        if signal < SIGRTMIN and action.handler > SIG_IGN
        if not all(thread.blocked & bit(signal) for thread in state.threads.members.values())
    )
    if caught != state.caught:
        kernel.update(caught=caught)


def update(kernel: Core, **fields: Any) -> None:
    kernel.update(signals=kernel.state.signals._replace(**fields))
    _note_caught(kernel)


def action_for(kernel: Core, signal: int) -> Action:
    return kernel.state.signals.actions.get(signal, DEFAULT_ACTION)


def is_ignored(kernel: Core, signal: int) -> bool:
    handler = action_for(kernel, signal).handler
    return handler == SIG_IGN or (handler == SIG_DFL and signal in IGNORED_BY_DEFAULT)


def set_action(kernel: Core, signal: int, action: Action) -> None:
    actions = kernel.state.signals.actions
    update(kernel, actions=without(actions, signal) if action == DEFAULT_ACTION else {**actions, signal: action})


def is_dropped(kernel: Core, signal: int) -> bool:
    """Whether sending it does nothing."""
    threads = kernel.state.threads.members.values()
    return is_ignored(kernel, signal) and not any(thread.blocked & bit(signal) for thread in threads)


def set_mask(kernel: Core, mask: int, **fields: Any) -> None:
    kernel.update_me(blocked=mask & BLOCKABLE, **fields)
    _note_caught(kernel)


def restore_mask(kernel: Core) -> bool:
    """Undo the change that a call such as sigsuspend has made, if there is one."""
    if (mask := kernel.me.suspended_mask) is not None:
        set_mask(kernel, mask, suspended_mask=None)
    return mask is not None


def read_mask(kernel: Core, address: int, size: int) -> int:
    if size != MASK_SIZE:
        raise Refused(EINVAL)
    return kernel.unpack("Q", address)[0] & BLOCKABLE


def send(kernel: Core, new: Pending) -> None:
    signals = kernel.state.signals
    if is_dropped(kernel, new.signal) or new.thread not in (None, *kernel.state.threads.members):
        return
    if new.signal < SIGRTMIN:
        if any((old.signal, old.thread) == (new.signal, new.thread) for old in signals.pending):
            return
    elif new.code != SI_TIMER and len(signals.pending) >= limits.limit(kernel, limits.PENDING_SIGNALS):
        raise Refused(EAGAIN)
    update(kernel, pending=(*signals.pending, new))


def exchange_action(kernel: Core, signal: int, new: Action | None) -> Action:
    if not 1 <= signal <= SIGRTMAX or (new and signal in (SIGKILL, SIGSTOP)):
        raise Refused(EINVAL)
    old = action_for(kernel, signal)
    if new:
        set_action(kernel, signal, new._replace(flags=new.flags & SA_KNOWN, mask=new.mask & BLOCKABLE))
        if is_ignored(kernel, signal):
            update(kernel, pending=tuple(each for each in kernel.state.signals.pending if each.signal != signal))
    return old


@call("rt_sigaction")
def rt_sigaction(kernel: Core, signal: Int, new: int, old: int, mask_size: int) -> int:
    if mask_size != MASK_SIZE:
        raise Refused(EINVAL)
    fields, action = "LLLQ" if kernel.abi.has_restorer else "LLQ", None
    if new:
        handler, flags, *restorer, mask = kernel.unpack(fields, new)
        action = Action(handler, flags, restorer[0] if restorer else 0, mask)
    before = exchange_action(kernel, signal, action)
    if old:
        kernel.pack(
            fields, old, before.handler, before.flags, *[before.restorer] * kernel.abi.has_restorer, before.mask
        )
    return 0


@call("rt_sigprocmask")
def rt_sigprocmask(kernel: Core, how: Int, new: int, old: int, mask_size: int) -> int:
    if mask_size != MASK_SIZE:
        raise Refused(EINVAL)
    before = kernel.me.blocked
    if new:
        mask = read_mask(kernel, new, mask_size)
        results = {SIG_BLOCK: before | mask, SIG_UNBLOCK: before & ~mask, SIG_SETMASK: mask}
        if how not in results:
            raise Refused(EINVAL)
        set_mask(kernel, results[how])
    if old:
        kernel.pack("Q", old, before)
    return 0


@call("rt_sigpending")
def rt_sigpending(kernel: Core, address: int, mask_size: int) -> int:
    if mask_size > MASK_SIZE:
        raise Refused(EINVAL)
    mask = sum({bit(one.signal) for one in kernel.state.signals.pending if one.thread in (None, kernel.thread)})
    kernel.write(address, mask.to_bytes(MASK_SIZE, "little")[:mask_size])
    return 0


def is_on_stack(stack: AlternateStack, pointer: int) -> bool:
    return not stack.flags & SS_AUTODISARM and stack.base < pointer <= stack.base + stack.size


def stack_fields(stack: AlternateStack, pointer: int) -> tuple[int, int, int]:
    """A `stack_t`."""
    use = SS_DISABLE if not stack.size else SS_ONSTACK if is_on_stack(stack, pointer) else 0
    return stack.base, use | stack.flags, stack.size


def set_stack(kernel: Core, pointer: int, base: int, flags: int, size: int) -> None:
    if is_on_stack(kernel.me.stack, pointer):
        raise Refused(EPERM)
    use = flags & 0xFFFFFFFF & ~SS_AUTODISARM
    if use > SS_DISABLE:
        raise Refused(EINVAL)
    if use == SS_DISABLE:
        base = size = 0
    elif size < MINSIGSTKSZ:
        raise Refused(ENOMEM)
    kernel.update_me(stack=AlternateStack(base, size, flags & SS_AUTODISARM))


@call("sigaltstack")
def sigaltstack(kernel: Core, new: int, old: int) -> int:
    kernel.opaque = True
    pointer = kernel.guest.register(kernel.abi.stack_register)
    before = stack_fields(kernel.me.stack, pointer)
    if new:
        set_stack(kernel, pointer, *kernel.unpack("LLL", new))
    if old:
        kernel.pack("LLL", old, *before)
    return 0


def _send_to(kernel: Core, pid: int, pending: Pending) -> int:
    if pid not in (PID, PARENT_PID):
        raise Refused(ESRCH)
    if not 0 <= pending.signal <= SIGRTMAX:
        raise Refused(EINVAL)
    if pid == PARENT_PID:
        raise Refused(EPERM)
    if pending.signal:
        send(kernel, pending._replace(cause=Cause.ABORT if pending.signal == SIGABRT else Cause.SIGNAL_SENT))
    return 0


def _send_to_thread(kernel: Core, pid: int, thread: int, pending: Pending) -> int:
    if pid <= 0 or thread <= 0:
        raise Refused(EINVAL)
    exists = kernel.has_id(thread) if pid == PID else pid == thread
    return _send_to(kernel, pid if exists else 0, pending._replace(thread=thread - PID))


@call("kill")
def kill(kernel: Core, pid: Int, signal: Int) -> int:
    return _send_to(kernel, PID if pid == -PID or kernel.has_id(pid) else pid, Pending(signal, SI_USER))


@call("tkill")
def tkill(kernel: Core, thread: Int, signal: Int) -> int:
    return tgkill(kernel, PARENT_PID if thread == PARENT_PID else PID, thread, signal)


@call("tgkill")
def tgkill(kernel: Core, pid: Int, thread: Int, signal: Int) -> int:
    return _send_to_thread(kernel, pid, thread, Pending(signal, SI_TKILL))


def _queued(kernel: Core, signal: int, address: int) -> Pending:
    code, sender, user, value = kernel.unpack(f"8xi{kernel.abi.word - 4}xIIL", address)
    return Pending(signal, code, sender=(sender, user), value=value)


@call("rt_sigqueueinfo")
def rt_sigqueueinfo(kernel: Core, pid: Int, signal: Int, address: int) -> int:
    return _send_to(kernel, pid, _queued(kernel, signal, address))


@call("rt_tgsigqueueinfo")
def rt_tgsigqueueinfo(kernel: Core, pid: Int, thread: Int, signal: Int, address: int) -> int:
    return _send_to_thread(kernel, pid, thread, _queued(kernel, signal, address))
