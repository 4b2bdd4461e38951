"""Everything that the kernel remembers. Nothing here is ever mutated, the dicts included: a snapshot is a reference.

Each value has one form (no dead entries, no record of how it came about), so that equal futures compare equal.
"""

from enum import IntEnum
from typing import NamedTuple

from tracer.kernel.contents import Contents
from tracer.process import FIRST_THREAD_ID, Cause, Ending, Mapping, ThreadStatus

PID, PARENT_PID, USER = FIRST_THREAD_ID, 1, 1000
SECOND = 10**9
EPOCH = 1_700_000_000 * SECOND

# A file of the host's, or of /proc, /sys or /dev, goes by its first path; one that the guest made, by a number.
NodeId = str | int
STDIN, STDOUT, STDERR = 0, 1, 2


class Node(NamedTuple):
    """An inode, less its contents."""

    mode: int
    links: int = 1
    parent: NodeId = "/"  # with `name`, kept for directories only
    name: str = ""
    modified: int = EPOCH


class Kind(IntEnum):
    FILE = 0
    DIRECTORY = 1
    PIPE = 2
    DEVICE = 3
    SOCKET = 4
    PATH = 5  # opened with O_PATH


class OpenFile(NamedTuple):
    """An open file description. Duplicated descriptors hold equal ones."""

    slot: int  # its key in `State.positions`
    node: NodeId
    kind: Kind
    flags: int
    path: str  # "stdout" and "stderr" for those


class Files(NamedTuple):
    descriptors: dict[int, OpenFile]
    close_on_exec: frozenset[int]
    entries: dict[tuple[NodeId, str], NodeId | None]  # by directory and name: those that differ from the host's
    nodes: dict[NodeId, Node]  # those that differ from the host's
    listings: dict[int, tuple[str, ...]]  # by slot: the names in a directory that is being read
    directory: NodeId
    umask: int = 0o022


class Area(NamedTuple):
    """A mapping, with what Linux knows of it and does not show."""

    start: int
    end: int
    permissions: int
    name: str = ""
    offset: int = 0
    node: NodeId | None = None
    shared: bool = False
    may_write: bool = True  # false for a shared mapping of a file that is not open for writing
    dirtied: bool = False  # it maps a file and has been writable
    past_end: bool = False  # of its file
    flags: int = 0  # those of mmap that keep neighbours apart


class Space(NamedTuple):
    areas: tuple[Area, ...] = ()  # one for each of `State.mappings`
    heap_start: int = 0
    vdso: int = 0
    read_implies_execute: bool = False
    shares_files: bool = False  # it has made a shared mapping of a file, so reads and writes must look for one


class Action(NamedTuple):
    handler: int = 0
    flags: int = 0
    restorer: int = 0
    mask: int = 0


class Pending(NamedTuple):
    """A signal on its way, with the fields of its siginfo."""

    signal: int
    code: int
    cause: Cause = Cause.SIGNAL_SENT
    address: int | None = None  # of a fault
    sender: tuple[int, int] = (PID, USER)  # or a timer's id and overrun
    value: int = 0
    thread: int | None = None  # where it is for one. Linux queues these apart, and delivers them first


class AlternateStack(NamedTuple):
    base: int = 0
    size: int = 0
    flags: int = 0


class Signals(NamedTuple):
    actions: dict[int, Action]
    pending: tuple[Pending, ...] = ()


ANY_BIT = 0xFFFFFFFF
HAS_WAITERS, OWNER_DIED, OWNER = 1 << 31, 1 << 30, (1 << 30) - 1  # in the word of a futex that has an owner


class Wait(NamedTuple):
    """A system call that waits while other threads run."""

    call: str = ""
    deadline: int | None = None  # as a timer's
    wakers: int = 0  # the signals that end it
    futex: int | None = None
    bits: int = ANY_BIT
    on_files: bool = False
    done: int = 0  # bytes that it has written
    most_bytes: int | None = None  # where a fault cuts it short
    due: bool = False  # it may be over
    woken: bool = False  # through its futex
    on_signals: bool = False

    @property
    def is_sleep(self) -> bool:
        """Its deadline is what it waits for, and no timeout."""
        return self.futex is None and not (self.on_files or self.on_signals)


class Thread(NamedTuple):
    """In a mask, bit 0 is signal 1."""

    name: bytes
    slot: int = 0
    wait: Wait | None = None
    blocked: int = 0
    stack: AlternateStack = AlternateStack()
    suspended_mask: int | None = None  # to put back after a call such as sigsuspend
    cleared_id: int = 0  # the address of a word that its exit clears
    robust_list: int = 0
    areas: tuple[bytes, ...] = (bytes(8),) * 3  # IA-32's segment descriptors

    @property
    def wakers(self) -> int:
        """The signals that it would take now."""
        return self.wait.wakers if self.wait else ~self.blocked


class Threads(NamedTuple):
    members: dict[int, Thread]  # the live ones, in the order of their numbers
    made: int = 1
    queue: tuple[int, ...] = ()  # those that wait on a futex, the longest first
    statuses: tuple[ThreadStatus, ...] = ()  # of the members, once a second thread has been made

    def deadlines(self) -> dict[int, int]:
        return {
            number: wait.deadline
            for number, thread in self.members.items()
            if (wait := thread.wait) and wait.deadline is not None and not wait.due
        }


class Timer(NamedTuple):
    signal: int  # or 0 for none
    counts_sleep: bool  # false on a CPU-time clock
    origin: int = 0  # its clock's reading at the start of the run
    value: int = 0  # for siginfo
    deadline: int | None = None  # in nanoseconds from the start of the run
    interval: int = 0
    overrun: int = 0
    thread: int | None = None  # that its signal is for


class Time(NamedTuple):
    timers: dict[int, Timer]  # setitimer's have negative ids
    slept: int = 0
    timers_made: int = 0
    held: int = 0  # of the time slept, that for which a schedule held up threads that could run
    held_at_timeout: int | None = None  # `held`, when one of several threads last had a wait time out


class Task(NamedTuple):
    limits: dict[int, tuple[int, int]]  # those that the guest changed
    draws: int = 0  # of random bytes
    errno: int = 0  # semihosting's last


class State(NamedTuple):
    """The fields that change most come first, where a comparison meets them soonest."""

    ending: Ending | None
    written: int  # bytes counted against the output limit
    positions: dict[int, int]
    contents: dict[NodeId, Contents]  # of the files, links and pipes that the guest made or changed
    brk: int
    mapped: int  # bytes counted against the memory limit
    mappings: tuple[Mapping, ...]
    caught: int  # bit n: a CPU exception with signal n may enter a handler
    alarm_step: int | None
    threads: Threads
    space: Space
    files: Files
    signals: Signals
    time: Time
    task: Task


# These do what `_replace` does in a third of the time, for the calls that every trial makes.
_new = tuple.__new__
_AFTER_ENDING = State._fields.index("ending") + 1
_AFTER_CONTENTS = State._fields.index("contents") + 1


def ended(state: State, ending: Ending) -> State:
    return _new(State, (ending,) + state[_AFTER_ENDING:])  # noqa: RUF005


def transferred(state: State, written: int, positions: dict[int, int], contents: dict[NodeId, Contents]) -> State:
    return _new(State, (state.ending, written, positions, contents) + state[_AFTER_CONTENTS:])  # noqa: RUF005


def without(table: dict, key: object) -> dict:
    return {other: value for other, value in table.items() if other != key}
