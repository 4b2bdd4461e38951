"""Which instructions a run executed, and when. It reads only the trace's instruction column, which is quick."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from injector.hit_counts import HitCounts
from tracer.isa.base import LONGEST_INSTRUCTION
from tracer.machine.state import NEVER
from tracer.steps import kernel_events
from tracer.succession import Succession
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.file import Trace
from tracer.trace.tables import BRANCH, CALL, INDIRECT_JUMP, JUMP, NEXT, RETURN, Array


class Instruction(NamedTuple):
    address: int
    encoding: bytes


class Execution(NamedTuple):
    step: int
    entry: int  # the INSTRUCTION that has its lanes


class Executions:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.summary, self.steps = trace, trace.summary, trace.summary.steps
        self.instruction = cache(self._instruction)
        self._latest: tuple[int, Array] = -1, np.empty(0)  # a chunk and its column

    def columns(self) -> Iterator[tuple[int, Array]]:
        """Each chunk's first step, and for each of its steps the INSTRUCTION that has the lanes."""
        return ((chunk * CHUNK_STEPS, self.column(chunk)) for chunk in range(self.trace.chunk_count))

    def column(self, chunk: int) -> Array:
        return self._described[self.trace.instructions(chunk)]

    @cached_property
    def succession(self) -> Succession:
        return Succession(self.trace)

    def successions(self, chosen: Array) -> Iterator[tuple[Array, Array]]:
        """By chunk, for each step of a chosen INSTRUCTION: that, and the one that its thread runs next."""
        for chunk in range(self.trace.chunk_count):
            column, following = self.succession.pairs(chunk)
            offsets = np.flatnonzero(chosen[self._described][column] & (following >= 0))
            yield self._described[column[offsets]], self._described[following[offsets]]

    @cached_property
    def _described(self) -> Array:
        return np.ascontiguousarray(self.trace.code.instructions["described"])

    @cached_property
    def addresses(self) -> Array:
        """Of each INSTRUCTION."""
        return np.ascontiguousarray(self.trace.code.instructions["address"])

    @cached_property
    def _profile(self) -> tuple[Array, Array]:
        counts, first_steps = np.zeros(len(self.addresses), np.int64), np.full(len(self.addresses), NEVER)
        for first_step, column in self.columns():
            here = np.bincount(column, minlength=len(counts))
            if here[counts == 0].any():
                np.minimum.at(first_steps, column, np.arange(first_step, first_step + len(column)))
            counts += here
        return counts, first_steps

    @property
    def counts(self) -> Array:
        """How often each INSTRUCTION ran."""
        return self._profile[0]

    @cached_property
    def branch_ways(self) -> tuple[Array, Array]:
        """For each INSTRUCTION: whether a jump at its address was ever taken, and whether ever not.

        One whose condition failed has an entry of its own, which is a BRANCH whatever the other is.
        """
        instructions, addresses = self.trace.code.instructions, self.addresses
        is_branch, following = instructions["flow"] == BRANCH, addresses + instructions["size"]
        taken, not_taken = np.zeros((2, len(addresses)), bool)
        for branches, successors in self.successions(is_branch):
            fell_through = addresses[successors] == following[branches]
            not_taken[branches[fell_through]] = taken[branches[~fell_through]] = True
        not_taken = np.isin(addresses, addresses[not_taken])
        taken |= not_taken & (self.counts > 0) & np.isin(instructions["flow"], (JUMP, INDIRECT_JUMP, CALL, RETURN))
        return np.isin(addresses, addresses[taken]), not_taken

    @cached_property
    def executed(self) -> dict[int, Execution]:
        """The first execution of each address."""
        counts, first_steps = self._profile
        entries = np.flatnonzero(counts)
        entries = entries[np.argsort(-first_steps[entries])]
        executions = map(Execution, first_steps[entries].tolist(), entries.tolist())
        return dict(zip(self.addresses[entries].tolist(), executions, strict=True))

    def _instruction(self, entry: int) -> Instruction:
        row = self.trace.code.instructions[entry]
        return Instruction(int(row["address"]), row["encoding"][: row["size"]].tobytes())

    def execution_at(self, step: int) -> Execution | None:
        if step >= self.steps:
            return None
        if self._latest[0] != step // CHUNK_STEPS:
            self._latest = step // CHUNK_STEPS, self.column(step // CHUNK_STEPS)
        return Execution(step, int(self._latest[1][step % CHUNK_STEPS]))

    @cached_property
    def last_address(self) -> int:
        return int(self.addresses[self.column(self.trace.chunk_count - 1)[-1]])

    def block_start(self, step: int) -> int:
        """The step at which the basic block that holds a step was entered, or its thread's turn began."""
        flows, ends = self.trace.code.instructions["flow"], self.succession.turn_ends
        turn = int(ends.searchsorted(step))
        first = int(ends[turn - 1]) + 1 if turn else 0
        while step > first and (before := self.execution_at(step - 1)) and flows[before.entry] == NEXT:
            step -= 1
        return step

    def find_hits(self, wanted: Collection[tuple[int, int]]) -> dict[tuple[int, int], Execution]:
        """The execution of each (address, hit) that the run reaches, all in one pass."""
        waiting: dict[int, list[int]] = defaultdict(list)
        for address, hit in sorted(wanted, reverse=True):
            waiting[address].append(hit)
        found, seen = {}, dict.fromkeys(waiting, 0)
        is_wanted = np.isin(self.addresses, [address for address in waiting if address in self.executed])
        for first_step, column in self.columns() if is_wanted.any() else ():
            offsets = np.flatnonzero(is_wanted[column])
            offsets = offsets[np.argsort(self.addresses[column[offsets]], kind="stable")]
            groups = np.unique(self.addresses[column[offsets]], return_index=True, return_counts=True)
            for address, start, count in zip(*(part.tolist() for part in groups), strict=True):
                while waiting[address] and waiting[address][-1] <= seen[address] + count:
                    hit = waiting[address].pop()
                    offset = int(offsets[start + hit - seen[address] - 1])
                    found[address, hit] = Execution(first_step + offset, int(column[offset]))
                seen[address] += count
        return found

    def hit_at(self, step: int) -> int:
        """Which execution of its address a step is, from 1."""
        execution = self.execution_at(step)
        assert execution
        return self.hit_counts.before(int(self.addresses[execution.entry]), step) + 1

    @cached_property
    def hit_counts(self) -> HitCounts:
        return HitCounts(self.addresses, self.column, self.trace.chunk_count)

    def writes(self, execution: Execution) -> bool:
        """False for a step that wrote nothing after all: an idle one, an exit, a wait, one that faulted."""
        row = self.trace.code.instructions[execution.entry]
        lanes = self.trace.code.lanes_of(row)
        return bool(lanes["writes"].any()) and execution.step not in self.unfinished

    @cached_property
    def unfinished(self) -> set[int]:
        chunks = range(self.trace.chunk_count if self.summary.faulted_steps else 0)
        faulted = (int(step) for chunk in chunks for step in self.trace.packed(chunk).faulted)
        events = kernel_events(self.trace) if self.summary.threads > 1 else ()
        return {self.steps - 1, *faulted, *(event.step for event in events if event.is_unfinished)}

    def holders(self, address: int) -> list[Execution]:
        """The first execution of each instruction that has this byte in its encoding."""
        near = ((back, self.executed.get(address - back)) for back in range(LONGEST_INSTRUCTION))
        return [one for back, one in near if one and back < len(self.instruction(one.entry).encoding)]

    def is_rewritten(self, address: int) -> bool:
        """Whether more than one encoding ran at an address."""
        return address in self._rewritten

    @cached_property
    def _rewritten(self) -> set[int]:
        entries = np.flatnonzero(self.counts)
        _, groups, sizes = np.unique(self.addresses[entries], return_inverse=True, return_counts=True)
        ran = {self.instruction(entry) for entry in entries[sizes[groups] > 1].tolist()}
        return {address for address, count in Counter(one.address for one in ran).items() if count > 1}
