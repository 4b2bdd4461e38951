"""One run in memory, as the columns that a diagnosis needs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from propagate.engine.inputs import pushed_by_call
from propagate.races.library import ROLES, Role
from propagate.races.nesting import FACT, NONE, joins, nest
from propagate.summaries.entries import entries
from tracer.accesses import accesses_of
from tracer.binary.program import Program
from tracer.compiled import layout
from tracer.isa import isa_named
from tracer.process import KernelEvent
from tracer.steps import RegisterHistory
from tracer.system_call_classes import CLASSES
from tracer.threads import threads_of
from tracer.trace.file import Trace
from tracer.trace.tables import BRANCH, INDIRECT_JUMP, RETURN, Array, Chunk
from tracer.words import unsigned

ACCESS = layout(address="i8", size="i8", value="i8", step="i4", reads="?", writes="?")  # `value` is the one after
_ARGUMENTS = 3
_ADDRESSES = 1 << 48
_KEPT = layout(step="i8", result="i8", arguments=("i8", _ARGUMENTS))


class Call(NamedTuple):
    """Of a function in `propagate.races.library`."""

    name: str
    role: Role
    thread: int
    first: int
    last: int  # other threads' steps may lie between
    arguments: tuple[int, ...]
    result: int | None  # None if it never returned

    @property
    def subject(self) -> int:
        """The lock, the condition variable, the block or the thread."""
        return self.arguments[0]

    @property
    def succeeded(self) -> bool:
        """For one that returns an `int` of 0 if so."""
        return self.result is not None and not self.result & 0xFFFFFFFF


class _Columns(NamedTuple):
    instructions: Array
    threads: Array
    stack: Array
    accesses: Array
    kept: Array


def _kernel_accesses(events: list[KernelEvent]) -> Iterator[tuple[int, int, int, int, bool, bool]]:
    for event in events:
        for transfers, writes in ((event.reads, False), (event.writes, True)):
            yield from ((at, len(data), 0, event.step, not writes, writes) for at, data in transfers if data)


class History:
    """The trace has every step's operands."""

    def __init__(self, trace: Trace, program: Program) -> None:
        self.trace, self.program, self.isa = trace, program, isa_named(trace.summary.launch.isa)
        self.steps = trace.summary.steps
        self.events: list[KernelEvent] = []  # the system calls
        self._mask = (1 << 8 * self.isa.pointer_size) - 1
        self.facts = self._facts()
        columns = _Columns(*map(np.concatenate, zip(*map(self._columns, trace.chunks()), strict=True)))
        self.instructions, self.threads, self.stack = columns.instructions, columns.threads, columns.stack
        self.accesses = columns.accesses  # ACCESS, by step: the instructions' and the system calls'
        self._access_steps = self.accesses["step"].astype(np.int64)
        self.births = trace.births
        self.nesting, spans, self.lasts = nest(
            self.instructions, self.threads, self.stack, self.facts, pushed_by_call(self.isa), self.births
        )
        self.calls = self._calls(spans, columns.kept)

    def _facts(self) -> Array:
        instructions, program = self.trace.code.instructions, self.program
        facts, addresses = np.zeros(len(instructions), FACT), instructions["address"]
        facts["address"], facts["flow"] = addresses, instructions["flow"]
        facts["is_own"] = program.own_code_less_stubs.contains(addresses)
        branches = facts["is_own"] & np.isin(facts["flow"], (BRANCH, INDIRECT_JUMP))
        facts["join"][branches] = joins(program, self.isa, addresses[branches].tolist())
        facts["function"], names = NONE, list(ROLES)
        for address, name in entries(self.trace, program, names).items():
            facts["function"][addresses == address] = names.index(name)
        return facts

    def _columns(self, chunk: Chunk) -> _Columns:
        offsets, registers = np.arange(len(chunk.instructions)), RegisterHistory(self.trace, chunk)
        facts = self.facts[chunk.instructions]
        events = [event for event in chunk.events if event.name in CLASSES and event.step >= chunk.first_step]
        self.events += events

        rows = accesses_of(self.trace, chunk, offsets)
        own = np.empty(len(rows.step), ACCESS)
        own["address"], own["size"], own["value"] = rows.address, rows.size, rows.after
        own["step"], own["reads"], own["writes"] = rows.step, rows.read, rows.written
        accesses = np.concatenate([own, np.array([*_kernel_accesses(events), *self._fatal_access(chunk)], ACCESS)])

        edges = np.flatnonzero((facts["function"] != NONE) | (facts["flow"] == RETURN))
        kept = np.zeros(len(edges), _KEPT)
        kept["step"], kept["result"] = chunk.first_step + edges, registers.before(self.isa.result_word, edges)
        for number, word in enumerate(self.isa.call_words[:_ARGUMENTS]):
            kept["arguments"][:, number] = registers.before(word, edges)
        return _Columns(
            chunk.instructions, threads_of(chunk).astype(np.int32), registers.before(self.isa.stack_word, offsets),
            accesses[np.argsort(accesses["step"], kind="stable")], kept,
        )  # fmt: skip

    def _fatal_access(self, chunk: Chunk) -> list[tuple[int, int, int, int, bool, bool]]:
        """It counts as a read, of memory that another thread may have freed."""
        address, last = self.trace.summary.ending.address, self.steps - 1
        return (
            [(address, 1, 0, last, True, False)] if last in chunk.faulted and address and address < _ADDRESSES else []
        )

    def _calls(self, spans: Array, kept: Array) -> list[Call]:
        names, calls = list(ROLES), []
        entered = kept["arguments"][kept["step"].searchsorted(spans["first"])].tolist()
        results = kept["result"][kept["step"].searchsorted(spans["last"], "right") - 1].tolist()
        for (function, first, last, returned), arguments, result in zip(spans.tolist(), entered, results, strict=True):
            arguments = arguments if self.isa.call_words else self._pushed_arguments(first, last)
            call = Call(
                names[function], ROLES[names[function]], self.thread_at(first), first, last,
                tuple(value & self._mask for value in arguments), result & self._mask if returned else None,
            )  # fmt: skip
            calls.append(call)
        return calls

    def _pushed_arguments(self, first: int, last: int) -> list[int]:
        rows, size = self.accesses[self.rows_between(first, last)], self.isa.pointer_size
        places = (self.stack[first] + size * (1 + number) for number in range(_ARGUMENTS))
        return [int(next(iter(rows["value"][rows["address"] == place]), 0)) for place in places]

    def rows_between(self, first: int, last: int) -> slice:
        """The accesses of these steps, whatever their thread."""
        return slice(self._access_steps.searchsorted(first), self._access_steps.searchsorted(last, "right"))

    def thread_at(self, step: int) -> int:
        return int(self.threads[step])

    def address_at(self, step: int) -> int:
        return unsigned(self.facts["address"][self.instructions[step]])

    def site_of(self, step: int) -> int:
        """Its thread's last step in own code up to it, or else itself."""
        site = int(self.nesting["site"][step])
        return step if site == NONE else site

    def call_at(self, step: int) -> Call | None:
        number = self.nesting["call"][step]
        return None if number == NONE else self.calls[number]

    def frames_at(self, step: int) -> Iterator[int]:
        """The step, and then the calls that led to it."""
        while step != NONE:
            yield step
            step = int(self.nesting["caller"][step])

    def is_direct(self, step: int) -> bool:
        """Whether a step in a library is in the very function that own code called or jumped to."""
        return bool(self.nesting["caller"][step] <= self.nesting["site"][step] != NONE)

    def calls_that(self, *roles: Role) -> list[Call]:
        return [call for call in self.calls if call.role in roles]

    def calls_by_subject(self, *roles: Role) -> dict[int, list[Call]]:
        grouped = defaultdict(list)
        for call in self.calls_that(*roles):
            grouped[call.subject].append(call)
        return grouped

    @cached_property
    def event_at(self) -> dict[int, KernelEvent]:
        return {event.step: event for event in self.events}

    @cached_property
    def live_threads(self) -> list[int]:
        """Those that had not exited at the end. Some may never have run."""
        exited = {event.thread for event in self.events if event.name == "exit"}
        return [thread for thread in range(len(self.births)) if thread not in exited]
