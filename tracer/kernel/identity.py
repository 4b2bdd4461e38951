"""Who and where the process is: one unprivileged user's only process, on a machine with one CPU."""

from tracer.kernel import virtual
from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.clock import UPTIME
from tracer.kernel.core import Core
from tracer.kernel.errors import ECHILD, EINVAL, EPERM, ESRCH, Refused, Unsupported
from tracer.kernel.state import PARENT_PID, PID, SECOND, USER, ended
from tracer.process import PAGE, End, Ending

NAME_SIZE, TASK_NAME_SIZE = 65, 16
PR_GET_DUMPABLE, PR_SET_NAME, PR_GET_NAME, PR_CAPBSET_READ, LAST_PRCTL = 3, 15, 16, 23, 80
LAST_CAPABILITY = 40
QUERY_PERSONALITY, ADDR_NO_RANDOMIZE, READ_IMPLIES_EXEC = 0xFFFFFFFF, 0x40000, 0x400000
DEFAULT_PRIORITY = 20
EXITS = [Ending(End.EXIT, status) for status in range(256)]


@call("exit_group")
def exit_group(kernel: Core, status: Int) -> None:
    kernel.state = ended(kernel.state, EXITS[status & 0xFF])


@call("getpid", "getpgrp", value=PID)
@call("getppid", value=PARENT_PID)
@call("getuid", "geteuid", "getgid", "getegid", "getuid32", "geteuid32", "getgid32", "getegid32", value=USER)
@call("sched_yield", "sync", "munlockall", value=0)
@call("setsid", value=-EPERM)  # it leads its group
def constant(kernel: Core, *, value: int) -> int:
    return value


@call("setfsuid", "setfsgid", "setfsuid32", "setfsgid32", value=USER)
@call("mlockall", value=0)
def constant_of_one(kernel: Core, argument: int, *, value: int) -> int:
    return value


@call("getpgid", "getsid", value=PID)
@call("sched_getscheduler", value=0)
def about_process(kernel: Core, pid: Int, *, value: int = 0) -> int:
    if not kernel.has_id(pid):
        raise Refused(ESRCH)
    return value


@call("setpgid")
def setpgid(kernel: Core, pid: Int, group: Int) -> int:
    if group < 0:
        raise Refused(EINVAL)
    about_process(kernel, pid)
    return 0 if group in (0, PID) else -EPERM


@call("getresuid32", "getresgid32", field="I")
@call("getresuid", "getresgid")
def getresuid(kernel: Core, real: int, effective: int, saved: int, *, field: str = "") -> int:
    for address in (real, effective, saved):
        kernel.pack(field or ("I" if kernel.abi.word == 8 else "H"), address, USER)
    return 0


@call("setuid", "setgid", "setuid32", "setgid32")
def setuid(kernel: Core, user: Int) -> int:
    return -EINVAL if user == -1 else setresuid(kernel, user, user, user)


@call("setreuid", "setregid", "setreuid32", "setregid32")
def setreuid(kernel: Core, real: Int, effective: Int) -> int:
    return setresuid(kernel, real, effective, -1)


@call("setresuid", "setresgid", "setresuid32", "setresgid32")
def setresuid(kernel: Core, real: Int, effective: Int, saved: Int) -> int:
    return 0 if {real, effective, saved} <= {-1, USER} else -EPERM


@call("getgroups", "getgroups32")
def getgroups(kernel: Core, count: Int, address: int) -> int:
    return -EINVAL if count < 0 else 0


@call("wait4", "waitpid", "waitid")
def wait_for_child(kernel: Core, which: Int) -> int:
    return -ECHILD


@call("uname")
def uname(kernel: Core, address: int) -> int:
    names = (b"Linux", b"tracer", virtual.RELEASE.encode(), b"#1 SMP", kernel.abi.machine, b"(none)")
    kernel.write(address, b"".join(name.ljust(NAME_SIZE, b"\0") for name in names))
    return 0


@call("sysinfo")
def sysinfo(kernel: Core, address: int) -> int:
    """The uptime stands still: qsort asks for the size of memory, and must not make a run depend on the clock."""
    word, pages = kernel.abi.word, virtual.MEMORY // PAGE
    kernel.pack(
        f"L{3 * word}xLL{4 * word}xL{2 * word}xI{8 if word == 4 else 4}x",
        address,
        UPTIME // SECOND,
        pages,
        pages,
        1,
        PAGE,
    )
    return 0


@call("sched_getaffinity")
def sched_getaffinity(kernel: Core, pid: Int, size: Unsigned, address: int) -> int:
    if not size or size % kernel.abi.word:
        raise Refused(EINVAL)
    about_process(kernel, pid)
    mask = (1).to_bytes(min(size, 8), "little")
    kernel.write(address, mask)
    return len(mask)


@call("sched_setaffinity")
def sched_setaffinity(kernel: Core, pid: Int, size: Unsigned, address: int) -> int:
    mask = int.from_bytes(kernel.read(address, min(size, 8)), "little")
    about_process(kernel, pid)
    return 0 if mask & 1 else -EINVAL


@call("sched_getparam")
def sched_getparam(kernel: Core, pid: Int, address: int) -> int:
    about_process(kernel, pid)
    kernel.pack("i", address, 0)
    return 0


@call("sched_get_priority_min", real_time=1)
@call("sched_get_priority_max", real_time=99)
def sched_get_priority(kernel: Core, policy: Int, *, real_time: int) -> int:
    return real_time if policy in (1, 2) else 0 if policy in (0, 3, 5, 6, 7) else -EINVAL


@call("getcpu")
def getcpu(kernel: Core, cpu: int, node: int) -> int:
    for address in filter(None, (cpu, node)):
        kernel.pack("I", address, 0)
    return 0


@call("getpriority")
def getpriority(kernel: Core, which: Unsigned, who: Int) -> int:
    return -EINVAL if which > 2 else about_process(kernel, who, value=DEFAULT_PRIORITY)


@call("personality")
def personality(kernel: Core, persona: Unsigned) -> int:
    current = ADDR_NO_RANDOMIZE | (READ_IMPLIES_EXEC if kernel.state.space.read_implies_execute else 0)
    if persona not in (QUERY_PERSONALITY, current):
        raise Unsupported("another personality; record the program that it goes on to start")
    return current


@call("prctl")
def prctl(kernel: Core, option: Int, argument: int) -> int:
    if option == PR_SET_NAME:
        kernel.update_me(name=kernel.read_string(argument, TASK_NAME_SIZE - 1))
    elif option == PR_GET_NAME:
        kernel.write(argument, kernel.me.name.ljust(TASK_NAME_SIZE, b"\0"))
    elif option == PR_GET_DUMPABLE or (option == PR_CAPBSET_READ and argument <= LAST_CAPABILITY):
        return 1
    elif 0 < option <= LAST_PRCTL and option != PR_CAPBSET_READ:
        raise Unsupported(f"prctl option {option}; build the program without it")
    else:
        raise Refused(EINVAL)
    return 0
