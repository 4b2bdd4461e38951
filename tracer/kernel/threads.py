"""Making and ending threads. The machine keeps their registers, and chooses which one runs."""

import itertools

from tracer.guest import BadAddress
from tracer.kernel import futex, signals
from tracer.kernel.calls import Int, call
from tracer.kernel.core import Core
from tracer.kernel.errors import EINVAL, ESRCH, Refused, Unsupported
from tracer.kernel.identity import exit_group
from tracer.kernel.refusals import ONE_PROCESS
from tracer.kernel.state import PID, AlternateStack, without
from tracer.process import MOST_THREADS, READY, ThreadStatus

CLONE_VM, CLONE_FS, CLONE_FILES, CLONE_SIGHAND, CLONE_THREAD = 0x100, 0x200, 0x400, 0x800, 0x10000
CLONE_SETTLS, CLONE_PARENT_SETTID, CLONE_CHILD_CLEARTID, CLONE_CHILD_SETTID = 1 << 19, 1 << 20, 1 << 21, 1 << 24
_SHARING = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD
_WITHOUT_EFFECT = 0xFF | 1 << 18 | 1 << 22  # the exit signal, CLONE_SYSVSEM and CLONE_DETACHED
_OPTIONAL = CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID | CLONE_CHILD_SETTID | _WITHOUT_EFFECT


def _check_flags(kernel: Core, flags: int) -> None:
    if not flags & CLONE_THREAD:
        raise Unsupported(f"clone: {ONE_PROCESS}")
    if ~flags & (CLONE_VM | CLONE_SIGHAND):
        raise Refused(EINVAL)
    if flags & 0xFFFFFFFF & ~_OPTIONAL != _SHARING:
        raise Unsupported(f"clone with the flags {flags:#x}; make threads with pthread_create")
    if len(kernel.state.threads.members) == MOST_THREADS:
        raise Unsupported(f"more than {MOST_THREADS:,} threads at once; tell the program to use fewer")


def _store_id(kernel: Core, address: int, value: int) -> None:
    try:
        kernel.pack("I", address, value)
    except BadAddress:  # Linux does not look
        return


@call("clone")
def clone(kernel: Core, flags: int, stack: int, parent_id: int, local_storage: int, child_id: int) -> int:
    _check_flags(kernel, flags)
    kernel.opaque = True
    before, parent = kernel.state, kernel.thread
    threads, number = before.threads, before.threads.made
    taken = {thread.slot for thread in threads.members.values()}
    child = kernel.me._replace(
        slot=next(slot for slot in itertools.count() if slot not in taken), stack=AlternateStack(), robust_list=0,
        cleared_id=child_id if flags & CLONE_CHILD_CLEARTID else 0,
    )  # fmt: skip
    statuses = threads.statuses or (ThreadStatus(parent, kernel.me.slot, READY),)
    kernel.update_threads(members={**threads.members, number: child}, made=number + 1, statuses=statuses)
    try:
        kernel.thread = number
        with kernel.guest.new_thread(child.slot):
            if flags & CLONE_SETTLS:
                kernel.abi.set_local_storage(kernel, local_storage)
            if stack:
                kernel.guest.set_register(kernel.abi.stack_register, stack)
            kernel.guest.set_register(kernel.abi.result_register, 0)
    except (Refused, BadAddress):
        kernel.state = before
        raise
    finally:
        kernel.thread = parent
    for flag, address in ((CLONE_PARENT_SETTID, parent_id), (CLONE_CHILD_SETTID, child_id)):
        if flags & flag:
            _store_id(kernel, address, PID + number)
    return PID + number


@call("x86-64 clone")
def clone_in_another_order(kernel: Core, flags: int, stack: int, parent: int, child: int, local_storage: int) -> int:
    return clone(kernel, flags, stack, parent, local_storage, child)


@call("exit")
def exit_thread(kernel: Core, status: Int) -> None:
    me, members = kernel.me, kernel.state.threads.members
    if len(members) == 1:
        exit_group(kernel, status)
        return
    futex.abandon_robust_locks(kernel, me.robust_list)
    if me.cleared_id:
        _store_id(kernel, me.cleared_id, 0)
        futex.wake(kernel, me.cleared_id, 1)
    kernel.update_threads(members=without(kernel.state.threads.members, kernel.thread))
    signals.update(kernel, pending=tuple(one for one in kernel.state.signals.pending if one.thread != kernel.thread))


@call("gettid")
def gettid(kernel: Core) -> int:
    return PID + kernel.thread


@call("set_tid_address")
def set_tid_address(kernel: Core, address: int) -> int:
    kernel.update_me(cleared_id=address)
    return gettid(kernel)


@call("set_robust_list")
def set_robust_list(kernel: Core, head: int, size: int) -> int:
    if size != 3 * kernel.abi.word:
        raise Refused(EINVAL)
    kernel.update_me(robust_list=head)
    return 0


@call("get_robust_list")
def get_robust_list(kernel: Core, identity: Int, head: int, size: int) -> int:
    thread = kernel.state.threads.members.get(identity - PID if identity else kernel.thread)
    if not thread:
        raise Refused(ESRCH)
    kernel.pack("L", size, 3 * kernel.abi.word)
    kernel.pack("L", head, thread.robust_list)
    return 0
