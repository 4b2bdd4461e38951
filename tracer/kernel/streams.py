"""Reading and writing what has no position: pipes and devices."""

from collections.abc import Sequence

from tracer.kernel.contents import EMPTY
from tracer.kernel.core import Core
from tracer.kernel.descriptors import O_ACCMODE, O_NONBLOCK, PIPE_SIZE, READABLE, WRITABLE
from tracer.kernel.entropy import draw
from tracer.kernel.errors import EAGAIN, EFAULT, EISDIR, ENOSPC, EPIPE, ERESTARTSYS, Refused, Unsupported
from tracer.kernel.nodes import set_contents
from tracer.kernel.signals import SI_USER, SIGPIPE, send
from tracer.kernel.state import Kind, OpenFile, Pending, Wait
from tracer.kernel.waiting import wait
from tracer.process import PAGE, READ, WRITE

Buffer = tuple[int, int]  # address and size
POLLIN, POLLOUT, POLLERR, POLLHUP = 0x41, 0x104, 0x8, 0x10  # the first two with their NORM bits
NO_SOCKETS = "there is no network or other process; give the program its input in files"


def usable(kernel: Core, buffers: Sequence[Buffer], permission: int) -> tuple[list[Buffer], int, int]:
    """The buffers up to the first bad page, their size, and the size that was asked for."""
    parts, room, wanted = [], 0, 0
    for address, size in buffers:
        if room == wanted and (good := kernel.accessible(address, size, permission)):
            parts.append((address, good))
            room += good
            if room > kernel.memory_limit:  # only by naming the same memory many times
                raise Unsupported("a transfer of more than the memory limit")
        wanted += size
    return parts, room, wanted


def scatter(kernel: Core, parts: Sequence[Buffer], data: bytes) -> None:
    done = 0
    for address, size in parts:
        kernel.write(address, data[done : done + size])
        done += size


def read(kernel: Core, file: OpenFile, buffers: Sequence[Buffer]) -> int:
    if file.kind == Kind.DIRECTORY:
        raise Refused(EISDIR)
    if file.kind == Kind.SOCKET:
        raise Unsupported(f"read from a socket: {NO_SOCKETS}")
    parts, room, wanted = usable(kernel, buffers, WRITE)
    if not wanted or file.node == "/dev/null":
        return 0
    if file.kind == Kind.PIPE:
        data = _take(kernel, file, room, wanted)
    elif not room:
        raise Refused(EFAULT)
    else:
        data = bytes(room) if file.node in ("/dev/zero", "/dev/full") else draw(kernel, room)
    scatter(kernel, parts, data)
    return len(data)


def write(kernel: Core, file: OpenFile, buffers: Sequence[Buffer]) -> int:
    if file.kind == Kind.SOCKET:
        raise Unsupported(f"write to a socket: {NO_SOCKETS}")
    if file.node == "/dev/full":
        raise Refused(ENOSPC)
    parts, room, wanted = usable(kernel, buffers, READ)
    if not wanted or file.node in ("/dev/null", "/dev/zero"):
        return wanted
    if file.kind == Kind.PIPE:
        done = kernel.resumed.done if kernel.resumed else 0
        try:
            return done + _put(kernel, file, _after(parts, done), room - done, wanted - done, done)
        except Refused:
            if done:
                return done
            raise
    if not room:
        raise Refused(EFAULT)
    return room


def _has_end(kernel: Core, pipe: OpenFile, access: tuple[int, int]) -> bool:
    files = kernel.state.files.descriptors.values()
    return any(file.node == pipe.node and file.kind == Kind.PIPE and file.flags & O_ACCMODE in access for file in files)


def _block(kernel: Core, file: OpenFile, done: int = 0) -> Refused:
    """Returns only where a signal ends the wait, or there is none."""
    if file.flags & O_NONBLOCK:
        return Refused(EAGAIN)
    wait(kernel, None, on=Wait(on_files=True, done=done))
    return Refused(ERESTARTSYS)


def _after(parts: Sequence[Buffer], done: int) -> list[Buffer]:
    left = []
    for address, size in parts:
        skipped = min(size, done)
        left.append((address + skipped, size - skipped))
        done -= skipped
    return left


def _take(kernel: Core, file: OpenFile, room: int, wanted: int) -> bytes:
    queued = kernel.state.contents[file.node].whole()
    if not queued and _has_end(kernel, file, WRITABLE):
        raise _block(kernel, file)
    if room < min(wanted, len(queued)):
        room -= room % PAGE  # a pipe moves each of its pages whole or not at all
        if not room:
            raise Refused(EFAULT)
    set_contents(kernel, file.node, EMPTY.appended(queued[room:]))
    return queued[:room]


def _put(kernel: Core, file: OpenFile, parts: Sequence[Buffer], readable: int, wanted: int, done: int) -> int:
    if not _has_end(kernel, file, READABLE):
        send(kernel, Pending(SIGPIPE, SI_USER, thread=kernel.thread))
        raise Refused(EPIPE)
    queued = kernel.state.contents[file.node]
    free = PIPE_SIZE - queued.size
    if not free or free < wanted <= PAGE:
        raise _block(kernel, file, done)
    if readable < wanted:  # each page goes whole or not at all, after the odd bytes that fit the last one
        odd = wanted % PAGE if 0 < queued.size % PAGE <= PAGE - wanted % PAGE else 0
        readable -= (readable - odd) % PAGE
    if readable <= 0:
        raise Refused(EFAULT)
    size, data = min(free, readable), b""
    for address, length in parts:
        data += kernel.read(address, min(length, size - len(data)))
    set_contents(kernel, file.node, queued.appended(data), size)
    if size < readable:
        _block(kernel, file, done + size)
    return size


def readiness(kernel: Core, file: OpenFile) -> int:
    """As poll reports it."""
    if file.kind == Kind.SOCKET:
        return POLLOUT | POLLHUP
    if file.kind != Kind.PIPE:
        return POLLIN | POLLOUT
    queued, events = kernel.state.contents[file.node].size, 0
    if file.flags & O_ACCMODE in READABLE:
        events |= (POLLIN if queued else 0) | (0 if _has_end(kernel, file, WRITABLE) else POLLHUP)
    if file.flags & O_ACCMODE in WRITABLE:
        events |= (POLLOUT if queued <= PIPE_SIZE - PAGE else 0) | (0 if _has_end(kernel, file, READABLE) else POLLERR)
    return events
