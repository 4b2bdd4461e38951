"""What is known of a process from outside: how it starts, its map, its system calls and its end."""

from enum import IntEnum, StrEnum
from typing import NamedTuple

from tracer.schedule import Schedule

MOST_CONTENTS = 4 << 30  # of a run's standard input, copied files and outputs together
PAGE = 4096
READ, WRITE, EXECUTE = 1, 2, 4
IGNORES_STORES = 8  # in place of WRITE: a store does nothing, and does not fault


class Launch(NamedTuple):
    """How a program is started."""

    executable: str  # absolute, with links resolved
    argv: tuple[str, ...]
    environment: tuple[str, ...]  # NAME=VALUE
    directory: str
    isa: str  # one of `tracer.isa.ISAS`
    memory: tuple[str, ...] = ()  # on bare metal: each region, as `--memory` takes it
    schedule: Schedule = Schedule()


FIRST_THREAD_ID = 1000  # the process's. A thread's is this plus its number
MOST_THREADS = 1024  # at once
# The first two can run. A signal awaits the second, and the third waits only for a time.
READY, SIGNALLED, SLEEPING, WAITING = range(4)


class ThreadStatus(NamedTuple):
    thread: int
    slot: int  # where the machine keeps its registers
    status: int
    is_in_call: bool = False  # it has had to wait, so its next step goes on with the same system call


class HostFile(NamedTuple):
    """What a golden run learned of one path on the host."""

    mode: int  # as in `stat`
    size: int
    error: int  # the errno that opening it gave, or 0
    data: bytes | None  # contents, link target, or a directory's names joined by NUL; None if never asked for


class Mapping(NamedTuple):
    """One line of /proc/PID/maps."""

    start: int
    end: int
    permissions: int
    name: str = ""  # a path, "[heap]", "[stack]" and so on, or nothing
    offset: int = 0
    inode: int = 0
    shared: bool = False
    withheld: int = 0  # for pages past the end of their file, what `permissions` would be: using it is SIGBUS


class Transfer(NamedTuple):
    """Guest memory that the kernel read or wrote."""

    address: int
    data: bytes


class Emission(NamedTuple):
    """Guest memory that went to an output."""

    output: str  # "stdout", "stderr" or a file's path
    offset: int
    address: int
    size: int


class KernelEvent(NamedTuple):
    """One time that the kernel ran: a system call, or a signal's delivery. Its effects follow the step."""

    step: int
    name: str  # "write", or "SIGALRM"
    arguments: tuple[int, ...] = ()  # as many as the call takes
    result: int | None = None  # negative for an errno; None for a signal, or a call that did not return
    reads: tuple[Transfer, ...] = ()
    writes: tuple[Transfer, ...] = ()
    emissions: tuple[Emission, ...] = ()
    mappings: tuple[Mapping, ...] | None = None  # the whole map, where it changed
    opaque: bool = False  # it used or changed more than `reads` and `writes` say: pages dropped or moved, a signal
    timed: bool = False  # it read the clock
    thread: int = 0
    signals: tuple[int, ...] = ()  # those that the thread took: into a handler, or to the run's end

    @property
    def makes_thread(self) -> bool:
        return self.name == "clone" and (self.result or 0) > 0

    @property
    def is_unfinished(self) -> bool:
        """A system call that waits while other threads run, or that ends its thread."""
        return self.result is None and not self.opaque and (bool(self.arguments) or self.name == "pause")


class Cause(IntEnum):
    """Why a run crashed."""

    NONE = 0
    UNMAPPED = 1
    NO_READ_PERMISSION = 2
    NO_WRITE_PERMISSION = 3
    NO_EXECUTE_PERMISSION = 4
    PRIVILEGED_INSTRUCTION = 5
    IO_INSTRUCTION = 6
    INVALID_ENCODING = 7
    DIVIDE_ERROR = 8
    ABORT = 9
    EXIT_STATUS = 10
    NON_CANONICAL_ADDRESS = 11
    MISALIGNED_ACCESS = 12
    BAD_SEGMENT = 13
    SOFTWARE_INTERRUPT = 14
    FLOATING_POINT_EXCEPTION = 15
    SIGNAL_SENT = 16
    PAST_END_OF_FILE = 17
    INVALID_STATE = 18  # a Cortex-M has left Thumb state, by a branch to an even address

    def __str__(self) -> str:
        return "I/O instruction" if self is Cause.IO_INSTRUCTION else self.name.lower().replace("_", " ")


class End(StrEnum):
    EXIT = "exit"
    SIGNAL = "signal"
    STEP_LIMIT = "step limit"
    OUTPUT_LIMIT = "output limit"
    BLOCKED = "blocked"  # it waits for something that can never happen
    DETECTED = "detected"  # it reached a function that the user named
    UNSUPPORTED = "unsupported"


class Waiter(NamedTuple):
    """A thread in a deadlock."""

    thread: int
    call: str  # the system call that it waits in
    address: int | None = None  # of the futex
    holder: int | None = None  # the thread that has the lock, or whose end it awaits
    joins: bool = False


class Ending(NamedTuple):
    kind: End
    status: int = 0  # the exit status, or the signal's number
    cause: Cause = Cause.NONE
    address: int | None = None  # the address that faulted
    detail: str = ""  # what is unsupported, or which function detected
    waiters: tuple[Waiter, ...] = ()
