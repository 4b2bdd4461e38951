"""The virtual clock: a nanosecond for each step, and the time slept."""

from typing import NamedTuple

from tracer.kernel.calls import Int, call
from tracer.kernel.core import Core
from tracer.kernel.errors import EINVAL, Refused
from tracer.kernel.state import EPOCH, PID, SECOND

UPTIME = 1000 * SECOND  # at the first step
MICROSECOND, TICK = 1000, SECOND // 100
LONGEST = (1 << 63) - 1
RUSAGE_CHILDREN, RUSAGE_THREAD = -1, 1
_OF_THREAD = 4  # in a CPU-time clock's number


class Clock(NamedTuple):
    origin: int
    counts_sleep: bool


REAL, MONOTONIC, CPU = Clock(EPOCH, True), Clock(UPTIME, True), Clock(0, False)
CLOCKS = {0: REAL, 1: MONOTONIC, 2: CPU, 3: CPU, 4: MONOTONIC, 5: REAL, 6: MONOTONIC, 7: MONOTONIC, 11: REAL}


class TimeFormat(NamedTuple):
    """A timespec or timeval."""

    fields: str
    unit: int  # of the second field, in nanoseconds

    def nanoseconds(self, seconds: int, fraction: int) -> int:
        if seconds < 0 or not 0 <= fraction * self.unit < SECOND:
            raise Refused(EINVAL)
        return min(seconds * SECOND + fraction * self.unit, LONGEST)

    def read(self, kernel: Core, address: int) -> int:
        return self.nanoseconds(*kernel.unpack(self.fields, address))

    def write(self, kernel: Core, address: int, *times: int) -> None:
        words = [word for time in times for word in (kernel.truncated(time // SECOND), time % SECOND // self.unit)]
        kernel.pack(("LL" if self.fields == "ll" else "QQ") * len(times), address, *words)


TIMESPEC, TIMESPEC64, TIMEVAL = TimeFormat("ll", 1), TimeFormat("qi4x", 1), TimeFormat("ll", MICROSECOND)


def clock_named(kernel: Core, number: int) -> Clock:
    owner = ~(number >> 3)  # as clock_getcpuclockid and pthread_getcpuclockid make them
    if number < 0 and number & 3 != 3 and (kernel.has_id(owner) if number & _OF_THREAD else owner in (0, PID)):
        return CPU
    if number not in CLOCKS:
        raise Refused(EINVAL)
    return CLOCKS[number]


def elapsed(kernel: Core, counts_sleep: bool = True) -> int:
    return kernel.guest.clock() + (kernel.state.time.slept if counts_sleep else 0)


def now(kernel: Core, clock: Clock) -> int:
    return clock.origin + elapsed(kernel, clock.counts_sleep)


@call("clock_gettime", form=TIMESPEC)
@call("clock_gettime64", form=TIMESPEC64)
def clock_gettime(kernel: Core, clock: Int, address: int, *, form: TimeFormat) -> int:
    form.write(kernel, address, now(kernel, clock_named(kernel, clock)))
    return 0


@call("clock_getres", form=TIMESPEC)
@call("clock_getres_time64", form=TIMESPEC64)
def clock_getres(kernel: Core, clock: Int, address: int, *, form: TimeFormat) -> int:
    clock_named(kernel, clock)
    if address:
        form.write(kernel, address, 1)
    return 0


@call("gettimeofday")
def gettimeofday(kernel: Core, address: int, zone: int) -> int:
    if address:
        TIMEVAL.write(kernel, address, now(kernel, REAL))
    if zone:
        kernel.pack("ii", zone, 0, 0)
    return 0


@call("time")
def time(kernel: Core, address: int) -> int:
    seconds = kernel.truncated(now(kernel, REAL) // SECOND)
    if address:
        kernel.pack("L", address, seconds)
    return seconds


@call("times")
def times(kernel: Core, address: int) -> int:
    if address:
        kernel.pack("4L", address, now(kernel, CPU) // TICK, 0, 0, 0)
    return now(kernel, MONOTONIC) // TICK


@call("getrusage")
def getrusage(kernel: Core, who: Int, address: int) -> int:
    if not RUSAGE_CHILDREN <= who <= RUSAGE_THREAD:
        raise Refused(EINVAL)
    used = 0 if who == RUSAGE_CHILDREN else now(kernel, CPU)
    kernel.pack("18L", address, used // SECOND, used % SECOND // MICROSECOND, *[0] * 16)
    return 0
