"""The table of open files, and the calls that work on it."""

import os
from itertools import count
from stat import S_IFIFO, S_IFREG

from tracer.kernel import limits
from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.contents import EMPTY
from tracer.kernel.core import Core
from tracer.kernel.errors import EBADF, EINVAL, EMFILE, ENOTTY, Refused, Unsupported
from tracer.kernel.nodes import create_node, release, size_of
from tracer.kernel.state import (
    STDERR,
    STDIN,
    STDOUT,
    Files,
    Kind,
    Node,
    NodeId,
    OpenFile,
    Signals,
    Space,
    State,
    Task,
    Thread,
    Threads,
    Time,
    without,
)
from tracer.process import Launch

O_RDONLY, O_WRONLY, O_RDWR, O_ACCMODE = 0, 1, 2, 3
O_CREAT, O_EXCL, O_NOCTTY, O_TRUNC, O_APPEND, O_NONBLOCK = 0x40, 0x80, 0x100, 0x200, 0x400, 0x800
O_DIRECT, O_LARGEFILE, O_DIRECTORY, O_NOFOLLOW, O_NOATIME = 0x4000, 0x8000, 0x10000, 0x20000, 0x40000
O_CLOEXEC, O_PATH, O_TMPFILE, O_KNOWN = 0x80000, 0x200000, 0x400000, 0x7FFFC3
READABLE, WRITABLE = (O_RDONLY, O_RDWR), (O_WRONLY, O_RDWR)
F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GETLK, F_SETLK, F_SETLKW = range(8)
F_GETLK64, F_SETLK64, F_SETLKW64, F_OFD_GETLK, F_DUPFD_CLOEXEC, F_GETPIPE_SZ = 12, 13, 14, 36, 1030, 1032
F_UNSUPPORTED = (8, 9, 10, 11, 15, 16, 37, 38, *range(1024, 1037))
F_RDLCK, F_WRLCK, F_UNLCK = range(3)
LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN = 1, 2, 4, 8
FIONREAD, FIONBIO, FIONCLEX, FIOCLEX = 0x541B, 0x5421, 0x5450, 0x5451
CLOSE_RANGE_UNSHARE, CLOSE_RANGE_CLOEXEC = 2, 4
MFD_CLOEXEC, MFD_KNOWN, MFD_NAME_MAX = 1, 0x1B, 249
PIPE_SIZE = 1 << 16
STREAMS: dict[NodeId, str] = {STDIN: "stdin", STDOUT: "stdout", STDERR: "stderr"}


def initial_state(launch: Launch) -> State:
    descriptors = {
        number: OpenFile(number, number, Kind.FILE, O_LARGEFILE | (O_RDWR if number else O_RDONLY), STREAMS[number])
        for number in (STDIN, STDOUT, STDERR)
    }
    nodes = dict.fromkeys(STREAMS, Node(S_IFREG | 0o644)) | {STDIN: Node(S_IFREG | 0o444)}
    return State(
        ending=None,
        written=0,
        positions=dict.fromkeys(descriptors, 0),
        contents={STDOUT: EMPTY, STDERR: EMPTY},
        brk=0,
        mapped=0,
        mappings=(),
        caught=0,
        alarm_step=None,
        threads=Threads({0: Thread(os.fsencode(os.path.basename(launch.argv[0]))[:15])}),
        space=Space(),
        files=Files(descriptors, frozenset(), {}, nodes, {}, launch.directory),
        signals=Signals({}),
        time=Time({}),
        task=Task({}),
    )


def any_file(kernel: Core, fd: int) -> OpenFile:
    file = kernel.state.files.descriptors.get(fd)
    if file is None:
        raise Refused(EBADF)
    return file


def open_file(kernel: Core, fd: int) -> OpenFile:
    file = kernel.state.files.descriptors.get(fd)
    if file is None or file.flags & O_PATH:
        raise Refused(EBADF)
    return file


def free_descriptor(kernel: Core, lowest: int = 0) -> int:
    descriptors = kernel.state.files.descriptors
    fd = next(number for number in count(lowest) if number not in descriptors)
    if fd >= limits.limit(kernel, limits.OPEN_FILES):
        raise Refused(EMFILE)
    return fd


def install(kernel: Core, node: NodeId, kind: Kind, flags: int, path: str = "") -> int:
    """Open a node on the lowest free descriptor."""
    fd, positions = free_descriptor(kernel), kernel.state.positions
    slot = next(number for number in count(fd) if number not in positions)
    kernel.update(positions={**positions, slot: 0})
    kept = flags & O_KNOWN & ~(O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC)
    return _bind(kernel, fd, OpenFile(slot, node, kind, kept, path), flags & O_CLOEXEC)


def _bind(kernel: Core, fd: int, file: OpenFile, close_on_exec: int) -> int:
    kernel.update_files(descriptors={**kernel.state.files.descriptors, fd: file})
    _mark(kernel, fd, close_on_exec)
    return fd


def _mark(kernel: Core, fd: int, close_on_exec: int) -> None:
    marked = kernel.state.files.close_on_exec
    kernel.update_files(close_on_exec=marked | {fd} if close_on_exec else marked - {fd})


def set_position(kernel: Core, file: OpenFile, position: int) -> None:
    kernel.update(positions={**kernel.state.positions, file.slot: position})


@call("close")
def close(kernel: Core, fd: Int) -> int:
    file, state = any_file(kernel, fd), kernel.state
    descriptors = without(state.files.descriptors, fd)
    files = state.files._replace(descriptors=descriptors, close_on_exec=state.files.close_on_exec - {fd})
    if file in descriptors.values():
        kernel.update(files=files)
        return 0
    files = files._replace(listings=without(files.listings, file.slot))
    kernel.update(files=files, positions=without(state.positions, file.slot))
    release(kernel, file.node)
    return 0


@call("close_range")
def close_range(kernel: Core, first: Unsigned, last: Unsigned, flags: Unsigned) -> int:
    if first > last or flags & ~(CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC):
        raise Refused(EINVAL)
    for fd in kernel.state.files.descriptors:
        if first <= fd <= last and flags & CLOSE_RANGE_CLOEXEC:
            _mark(kernel, fd, True)
        elif first <= fd <= last:
            close(kernel, fd)
    return 0


@call("dup")
def dup(kernel: Core, fd: Int) -> int:
    file = any_file(kernel, fd)
    return _bind(kernel, free_descriptor(kernel), file, False)


@call("dup2")
def dup2(kernel: Core, fd: Unsigned, new: Unsigned) -> int:
    any_file(kernel, fd)
    return new if fd == new else dup3(kernel, fd, new, 0)


@call("dup3")
def dup3(kernel: Core, fd: Unsigned, new: Unsigned, flags: Int) -> int:
    if flags & ~O_CLOEXEC or fd == new:
        raise Refused(EINVAL)
    file = any_file(kernel, fd)
    if new >= limits.limit(kernel, limits.OPEN_FILES):
        raise Refused(EBADF)
    if new in kernel.state.files.descriptors:
        close(kernel, new)
    return _bind(kernel, new, file, flags)


def _set_flags(kernel: Core, file: OpenFile, mask: int, flags: int) -> None:
    changed = file._replace(flags=file.flags & ~mask | flags & mask)
    descriptors = kernel.state.files.descriptors
    kernel.update_files(descriptors={fd: changed if other == file else other for fd, other in descriptors.items()})


@call("fcntl", "fcntl64")
def fcntl(kernel: Core, fd: Int, command: Unsigned, argument: int) -> int:
    file = any_file(kernel, fd)
    if command in (F_DUPFD, F_DUPFD_CLOEXEC):
        lowest = argument & 0xFFFFFFFF
        if lowest >= limits.limit(kernel, limits.OPEN_FILES):
            raise Refused(EINVAL)
        return _bind(kernel, free_descriptor(kernel, lowest), file, command == F_DUPFD_CLOEXEC)
    if command == F_GETFD:
        return int(fd in kernel.state.files.close_on_exec)
    if command == F_GETFL:
        return kernel.abi.guests_flags(file.flags)
    if command == F_SETFD:
        _mark(kernel, fd, argument & 1)
        return 0
    open_file(kernel, fd)
    if command == F_SETFL:
        _set_flags(kernel, file, O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME, kernel.abi.our_flags(argument))
        return 0
    if command == F_GETPIPE_SZ:
        if file.kind != Kind.PIPE:
            raise Refused(EBADF)
        return PIPE_SIZE
    if kernel.abi.word == 4 and command in (F_GETLK64, F_SETLK64, F_SETLKW64):
        command += F_GETLK - F_GETLK64
    if command in (F_GETLK, F_SETLK, F_SETLKW):
        return _lock(kernel, file, command, argument)
    if command in F_UNSUPPORTED or command == F_OFD_GETLK:
        raise Unsupported(f"fcntl command {command}; build the program without it")
    raise Refused(EINVAL)


def _lock(kernel: Core, file: OpenFile, command: int, address: int) -> int:
    """A process's record locks never conflict with each other, and there is no other process."""
    kind, whence = kernel.unpack("HH", address)
    if kind > (F_WRLCK if command == F_GETLK else F_UNLCK) or whence > os.SEEK_END:
        raise Refused(EINVAL)
    if command == F_GETLK:
        kernel.pack("H", address, F_UNLCK)
    elif kind != F_UNLCK and file.flags & O_ACCMODE not in (READABLE if kind == F_RDLCK else WRITABLE):
        raise Refused(EBADF)
    return 0


@call("flock")
def flock(kernel: Core, fd: Int, operation: Unsigned) -> int:
    if operation & ~LOCK_NB not in (LOCK_SH, LOCK_EX, LOCK_UN):
        raise Refused(EINVAL)
    file = open_file(kernel, fd)
    others = [other for other in kernel.state.files.descriptors.values() if other.node == file.node and other != file]
    if others and not operation & LOCK_UN:
        raise Unsupported("flock of a file that is open twice; open it once")
    return 0


@call("ioctl")
def ioctl(kernel: Core, fd: Int, request: Unsigned, argument: int) -> int:
    file = open_file(kernel, fd)
    if request in (FIOCLEX, FIONCLEX):
        _mark(kernel, fd, request == FIOCLEX)
    elif request == FIONBIO:
        _set_flags(kernel, file, O_NONBLOCK, O_NONBLOCK if kernel.unpack("i", argument) != (0,) else 0)
    elif request == FIONREAD and file.kind in (Kind.FILE, Kind.PIPE):
        kernel.pack("I", argument, (size_of(kernel, file.node) - kernel.state.positions[file.slot]) & 0xFFFFFFFF)
    else:
        raise Refused(EINVAL if file.node in ("/dev/random", "/dev/urandom") else ENOTTY)
    return 0


@call("pipe")
def pipe(kernel: Core, address: int) -> int:
    return pipe2(kernel, address, 0)


@call("pipe2")
def pipe2(kernel: Core, address: int, flags: Int) -> int:
    flags = kernel.abi.our_flags(flags)
    if flags & ~(O_CLOEXEC | O_NONBLOCK | O_DIRECT):
        raise Refused(EINVAL)
    if flags & O_DIRECT:
        raise Unsupported("pipe2 with O_DIRECT; use an ordinary pipe")
    first = free_descriptor(kernel)
    kernel.pack("ii", address, first, free_descriptor(kernel, first + 1))
    node = create_node(kernel, Node(S_IFIFO | 0o600, links=0))
    for access in (O_RDONLY, O_WRONLY):
        install(kernel, node, Kind.PIPE, flags | access)
    return 0


@call("memfd_create")
def memfd_create(kernel: Core, address: int, flags: Unsigned) -> int:
    if flags & ~MFD_KNOWN or len(name := kernel.read_string(address, MFD_NAME_MAX + 1)) > MFD_NAME_MAX:
        raise Refused(EINVAL)
    free_descriptor(kernel)
    node = create_node(kernel, Node(S_IFREG | 0o777, links=0))
    open_flags = O_RDWR | O_LARGEFILE | (O_CLOEXEC if flags & MFD_CLOEXEC else 0)
    return install(kernel, node, Kind.FILE, open_flags, f"/memfd:{os.fsdecode(name)} (deleted)")
