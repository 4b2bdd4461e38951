"""Resource limits."""

from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.core import Core
from tracer.kernel.errors import EINVAL, EPERM, ESRCH, Refused, Unsupported
from tracer.kernel.space import STACK_SIZE

CPU, FILE_SIZE, DATA, STACK, CORE, RESIDENT, PROCESSES, OPEN_FILES, LOCKED, ADDRESS_SPACE = range(10)
FILE_LOCKS, PENDING_SIGNALS, MESSAGE_QUEUES, NICE, PRIORITY, REAL_TIME = range(10, 16)
UNLIMITED = (1 << 64) - 1
DEFAULTS = {
    STACK: (STACK_SIZE, UNLIMITED),
    CORE: (0, UNLIMITED),
    PROCESSES: (4096, 4096),
    OPEN_FILES: (1024, 4096),
    LOCKED: (8 << 20, 8 << 20),
    PENDING_SIGNALS: (4096, 4096),
    MESSAGE_QUEUES: (819200, 819200),
    NICE: (0, 0),
    PRIORITY: (0, 0),
}
NOT_ENFORCED = {CPU: "CPU", FILE_SIZE: "FSIZE", DATA: "DATA", STACK: "STACK", ADDRESS_SPACE: "AS"}


def _limits(kernel: Core, resource: int) -> tuple[int, int]:
    if resource > REAL_TIME:
        raise Refused(EINVAL)
    return kernel.state.task.limits.get(resource) or DEFAULTS.get(resource, (UNLIMITED, UNLIMITED))


def limit(kernel: Core, resource: int) -> int:
    soft, _ = _limits(kernel, resource)
    return soft


def _set(kernel: Core, resource: int, soft: int, hard: int) -> None:
    old_soft, old_hard = _limits(kernel, resource)
    if soft > hard:
        raise Refused(EINVAL)
    if hard > old_hard:
        raise Refused(EPERM)
    if resource in NOT_ENFORCED and soft != old_soft:
        raise Unsupported(f"a change of RLIMIT_{NOT_ENFORCED[resource]}; build the program without that call")
    if (soft, hard) != (old_soft, old_hard):
        kernel.update_task(limits={**kernel.state.task.limits, resource: (soft, hard)})


@call("getrlimit", "ugetrlimit")
@call("old_getrlimit", most=0x7FFFFFFF)
def getrlimit(kernel: Core, resource: Unsigned, address: int, *, most: int = UNLIMITED) -> int:
    kernel.pack("LL", address, *(min(value, kernel.truncated(most)) for value in _limits(kernel, resource)))
    return 0


@call("setrlimit")
def setrlimit(kernel: Core, resource: Unsigned, address: int) -> int:
    values = kernel.unpack("LL", address)
    _set(kernel, resource, *(UNLIMITED if value == kernel.truncated(-1) else value for value in values))
    return 0


@call("prlimit64")
def prlimit(kernel: Core, pid: Int, resource: Unsigned, new: int, old: int) -> int:
    wanted = kernel.unpack("QQ", new) if new else None
    if not kernel.has_id(pid):
        raise Refused(ESRCH)
    before = _limits(kernel, resource)
    if wanted:
        _set(kernel, resource, *wanted)
    if old:
        kernel.pack("QQ", old, *before)
    return 0
