"""The calls that are not carried out: those that Linux refuses too, and why we cannot make the rest."""

import os
from stat import S_IFSOCK

from tracer.kernel.calls import Int, call
from tracer.kernel.core import Core
from tracer.kernel.descriptors import O_CLOEXEC, O_NONBLOCK, O_RDWR, free_descriptor, install, open_file
from tracer.kernel.errors import EINTR, EINVAL, ENOENT, ENOSYS, ENOTSOCK, EPERM, Refused, Unsupported
from tracer.kernel.nodes import create_node
from tracer.kernel.state import Kind, Node
from tracer.kernel.streams import NO_SOCKETS
from tracer.kernel.tree import AT_FDCWD, find

AF_UNIX, SOCKET_ADDRESS_SIZE = 1, 110
# libc tries these before it falls back on files, or gives up.
OPTIONAL_SERVICES = ("/var/run/nscd/", "/run/nscd/", "/run/systemd/", "/dev/log")
ONE_PROCESS = "a run has one process; record the program that does the work"
ADVICE = {"fork": ONE_PROCESS, "vfork": ONE_PROCESS, "execveat": ONE_PROCESS, "socketpair": NO_SOCKETS}

# Never implemented, or removed; then those that every caller does without, since older kernels lack them.
MISSING = (
    "break stty gtty ftime prof lock mpx ulimit profil idle vm86 vm86old create_module get_kernel_syms query_module "
    "nfsservctl getpmsg putpmsg afs_syscall tuxcall security vserver bdflush _sysctl uselib lookup_dcookie "
    "epoll_ctl_old epoll_wait_old "
    "rseq clone3 openat2 fchmodat2 copy_file_range preadv2 pwritev2 membarrier map_shadow_stack"
)
PRIVILEGED = (
    "mount umount umount2 pivot_root chroot swapon swapoff reboot sethostname setdomainname settimeofday stime "
    "clock_settime clock_settime64 acct iopl ioperm init_module finit_module delete_module kexec_load kexec_file_load "
    "vhangup setgroups setgroups32 syslog"
)


def reason(name: str) -> str:
    return f"{name}: {ADVICE.get(name, 'this system call is not emulated; build the program without it')}"


@call("not implemented", *MISSING.split(), errno=ENOSYS)
@call(*PRIVILEGED.split(), errno=EPERM)
@call("invalid", errno=EINVAL)
@call("restart_syscall", errno=EINTR)
def refuse(kernel: Core, *, errno: int) -> int:
    return -errno


@call("execve")
def execve(kernel: Core, path: int) -> int:
    find(kernel, AT_FDCWD, path)
    raise Unsupported(f"execve: {ONE_PROCESS}")


@call("socket")
def socket(kernel: Core, family: Int, kind: Int, protocol: Int) -> int:
    """A local socket can be made, so that libc can find that a service is not there."""
    if family != AF_UNIX:
        raise Unsupported(f"socket: {NO_SOCKETS}")
    free_descriptor(kernel)
    node = create_node(kernel, Node(S_IFSOCK | 0o777, links=0))
    return install(kernel, node, Kind.SOCKET, O_RDWR | kind & (O_CLOEXEC | O_NONBLOCK))


@call("connect")
def connect(kernel: Core, fd: Int, address: int, size: Int) -> int:
    if open_file(kernel, fd).kind != Kind.SOCKET:
        raise Refused(ENOTSOCK)
    if not 2 < size <= SOCKET_ADDRESS_SIZE:
        raise Refused(EINVAL)
    if os.fsdecode(kernel.read_string(address + 2, size - 2)).startswith(OPTIONAL_SERVICES):
        raise Refused(ENOENT)
    raise Unsupported(f"connect: {NO_SOCKETS}")


@call("bind", "listen", "accept", "accept4", "shutdown", "getsockname", "getpeername", "getsockopt", "setsockopt")
@call("send", "recv", "sendto", "sendmsg", "sendmmsg", "recvfrom", "recvmsg", "recvmmsg")
def use_socket(kernel: Core, fd: Int) -> int:
    if open_file(kernel, fd).kind != Kind.SOCKET:
        raise Refused(ENOTSOCK)
    raise Unsupported(f"a socket: {NO_SOCKETS}")
