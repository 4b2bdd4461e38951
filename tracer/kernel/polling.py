"""poll and select."""

from contextlib import suppress

from tracer.guest import BadAddress
from tracer.kernel import limits, signals
from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.clock import TIMESPEC, TIMESPEC64, TIMEVAL, TimeFormat
from tracer.kernel.core import Core
from tracer.kernel.descriptors import open_file
from tracer.kernel.errors import EINTR, EINVAL, Refused
from tracer.kernel.sleeping import suspend_mask
from tracer.kernel.state import SECOND, Kind, Wait
from tracer.kernel.streams import POLLERR, POLLHUP, POLLIN, POLLOUT, readiness
from tracer.kernel.waiting import wait

POLLNVAL = 0x20
POLLFD_SIZE, REVENTS = 8, 6
SELECTED = (POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, 0)  # for reading, writing and exceptions
SMALLEST_TABLE = 64


def _finish(kernel: Core, ready: int, duration: int | None, timeout: int = 0, form: TimeFormat = TIMESPEC) -> int:
    if not ready:
        left = wait(kernel, duration, on=Wait(on_files=True))
        if timeout and duration:
            with suppress(BadAddress):
                form.write(kernel, timeout, left or 0)
        if left is not None:
            raise Refused(EINTR)
    signals.restore_mask(kernel)
    return ready


def _poll(kernel: Core, address: int, count: int) -> int:
    if count > limits.limit(kernel, limits.OPEN_FILES):
        raise Refused(EINVAL)
    fields, ready = kernel.unpack("iH2x" * count, address), 0
    for index, (fd, wanted) in enumerate(zip(fields[::2], fields[1::2], strict=True)):
        file = kernel.state.files.descriptors.get(fd)
        if file and file.kind != Kind.PATH:
            events = readiness(kernel, file) & (wanted | POLLERR | POLLHUP)
        else:
            events = 0 if fd < 0 else POLLNVAL
        kernel.pack("H", address + index * POLLFD_SIZE + REVENTS, events)
        ready += bool(events)
    return ready


@call("poll")
def poll(kernel: Core, address: int, count: Unsigned, milliseconds: Int) -> int:
    return _finish(kernel, _poll(kernel, address, count), None if milliseconds < 0 else milliseconds * SECOND // 1000)


@call("ppoll", form=TIMESPEC)
@call("ppoll_time64", form=TIMESPEC64)
def ppoll(kernel: Core, address: int, count: Unsigned, timeout: int, mask: int, size: int, *, form: TimeFormat) -> int:
    duration = form.read(kernel, timeout) if timeout else None
    if mask:
        suspend_mask(kernel, mask, size)
    return _finish(kernel, _poll(kernel, address, count), duration, timeout, form)


def _select(
    kernel: Core, count: int, sets: tuple[int, ...], duration: int | None, timeout: int, form: TimeFormat
) -> int:
    if count < 0:
        raise Refused(EINVAL)
    highest = max(kernel.state.files.descriptors, default=0)
    count = min(count, max(SMALLEST_TABLE, 1 << highest.bit_length()))  # Linux looks no further than its table
    size = -(-count // (8 * kernel.abi.word)) * kernel.abi.word
    results = []
    for address, events in zip(sets, SELECTED, strict=True):
        asked = int.from_bytes(kernel.read(address, size), "little") if address else 0
        members = [fd for fd in range(count) if asked >> fd & 1]
        results.append(sum(1 << fd for fd in members if readiness(kernel, open_file(kernel, fd)) & events))
    ready = _finish(kernel, sum(result.bit_count() for result in results), duration, timeout, form)
    for address, result in zip(sets, results, strict=True):
        if address:
            kernel.write(address, result.to_bytes(size, "little"))
    return ready


@call("select", "_newselect")
def select(kernel: Core, count: Int, reading: int, writing: int, excepting: int, timeout: int) -> int:
    duration = None
    if timeout:
        seconds, microseconds = kernel.unpack(TIMEVAL.fields, timeout)
        carried, microseconds = divmod(microseconds, 10**6) if microseconds > 0 else (0, microseconds)
        duration = TIMEVAL.nanoseconds(seconds + carried, microseconds)
    return _select(kernel, count, (reading, writing, excepting), duration, timeout, TIMEVAL)


@call("pselect6", form=TIMESPEC)
@call("pselect6_time64", form=TIMESPEC64)
def pselect(
    kernel: Core,
    count: Int,
    reading: int,
    writing: int,
    excepting: int,
    timeout: int,
    masking: int,
    *,
    form: TimeFormat,
) -> int:
    mask, size = kernel.unpack("LL", masking) if masking else (0, 0)
    duration = form.read(kernel, timeout) if timeout else None
    if mask:
        suspend_mask(kernel, mask, size)
    return _select(kernel, count, (reading, writing, excepting), duration, timeout, form)
