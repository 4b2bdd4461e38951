"""A run's code and chunks, laid out for the compiled comparison."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from propagate.engine.rows import NEVER, mix
from propagate.engine.state import (
    ACTS,
    AS_ADDRESS,
    AS_STEPPED,
    EFFECT,
    EMITS,
    FACTS,
    FOLLOWED_WORDS,
    INTERRUPTS,
    MAPS_STACK,
    OCCURS,
    READS,
    RESUMES,
    SAVES,
    SENSES,
    UNMAPS,
    USES_REGISTER,
    VARIES,
    WAITS,
    WRITES,
)
from propagate.outcome import Difference
from tracer.compiled import Array, Record, compiled, entry
from tracer.isa.base import Isa
from tracer.process import KernelEvent
from tracer.system_call_classes import is_signal
from tracer.trace.tables import CALL, INDIRECT_JUMP, MEMORY, REGISTER, REPEAT, RETURN, Chunk, Code
from tracer.words import WORD, signed

SIMULATOR = "simulator"  # the name of its events
_MAP_STACK = 0x20000
_NEVER_VARY = ("exit", "exit_group", "sigreturn", "rt_sigreturn", "timer", SIMULATOR)  # nor do they return
_READS_INPUT = ("read", 0)  # two traces may have been given different input
_NO_EFFECTS = np.array([(NEVER, 0, 0, 0, 0)], EFFECT)


@compiled
def _forms_address(word: int, lanes: Array) -> bool:
    found = False
    for lane in lanes:
        found |= lane.place == MEMORY and word in (lane.base, lane.index)
    return found


@compiled
def _identity(instruction: Record) -> int:
    failed = instruction.idle and instruction.flow != REPEAT and not instruction.bare  # then it has other lanes
    digest = mix(mix(0, instruction.address), 2 * instruction.size + instruction.bare + 64 * failed)
    digest = mix(digest, instruction.mode)
    for n in range(instruction.size):
        digest = mix(digest, instruction.encoding[n])
    return digest


@compiled
def _region_of(regions: Array, address: int) -> int:
    low, high = 0, len(regions) - 1
    while low < high:
        middle = (low + high + 1) >> 1
        if regions[middle].start <= address:
            low = middle
        else:
            high = middle - 1
    return low


@entry
def _place(instructions: Array, regions: Array, threaded: bool, facts: Array) -> None:
    number = 0
    for index in range(len(instructions)):
        instruction, fact = instructions[index], facts[index]
        address, end = instruction.address, instruction.address + instruction.size
        if not regions[number].start <= address < regions[number + 1].start:
            number = min(_region_of(regions, address), len(regions) - 2)
        region = regions[number]
        fact.region, fact.binding, fact.function = number, region.binding, region.function
        fact.hooked = (
            region.allocator != 0 or region.events.first < region.events.end or (threaded and region.locks != 0)
        )
        following = number if end < regions[number + 1].start else _region_of(regions, end)
        fact.following = 0 if fact.transfer else following


@compiled
def _saves(lanes: Array, stack_word: int, kept: int) -> bool:
    """Whether these are the lanes of a push or pop of a register that calls keep."""
    pushes = is_kept = False
    for lane in lanes:
        pushes |= lane.place == MEMORY and lane.base == stack_word and not lane.explicit
        is_kept |= lane.place == REGISTER and lane.word < FOLLOWED_WORDS and kept >> lane.word & 1 != 0
        if lane.place == MEMORY and lane.explicit:
            return False
    return pushes and is_kept


@compiled
def _copies_kept(lanes: Array, stack_word: int, kept: int, size: int) -> bool:
    """Where there is no push, whole registers are saved by plain stores that count from the stack pointer."""
    on_stack = is_kept = False
    for lane in lanes:
        if lane.place == MEMORY and (lane.base != stack_word or lane.index or lane.size < size):
            return False
        on_stack |= lane.place == MEMORY
        is_kept |= lane.place == REGISTER and lane.word < FOLLOWED_WORDS and kept >> lane.word & 1 != 0
    return on_stack and is_kept


@entry
def _study(
    instructions: Array, all_lanes: Array, stack_word: int, count_word: int, kept: int, stored_size: int, facts: Array,
    roles: Array,
) -> None:  # fmt: skip
    """`stored_size` is a pointer's, or 0 where calls push."""
    for index in range(len(instructions)):
        instruction, fact = instructions[index], facts[index]
        fact.identity = _identity(instruction)
        fact.transfer = instruction.flow if instruction.flow in (CALL, RETURN, INDIRECT_JUMP) else 0
        lanes = all_lanes[instruction.first_lane : instruction.first_lane + instruction.lanes]
        may_store = reports = False
        for n in range(len(lanes)):
            lane = lanes[n]
            fact.stores |= lane.place == MEMORY and lane.writes != 0
            may_store |= lane.place == MEMORY and lane.writes != 0 and lane.reads != 0
            reports |= lane.place == REGISTER and lane.explicit and lane.writes != 0 and lane.reads == 0
            if lane.place != REGISTER:
                continue
            if lane.word < FOLLOWED_WORDS and lane.writes:
                fact.written |= 1 << lane.word
            if _forms_address(lane.word, lanes) or (instruction.flow == REPEAT and lane.word == count_word):
                stepped = lane.reads and lane.writes and not lane.explicit
                roles[instruction.first_lane + n] = AS_STEPPED if stepped else AS_ADDRESS
        fact.may_fail = may_store and reports
        if stored_size:
            fact.saves = _copies_kept(lanes, stack_word, kept, stored_size)
        else:
            fact.saves = fact.written >> stack_word & 1 and not fact.transfer and _saves(lanes, stack_word, kept)


def pushed_by_call(isa: Isa) -> int:
    """Nothing, where there is a link register."""
    return 0 if isa.convention.return_address.register else isa.pointer_size


class Studied(NamedTuple):
    code: Code
    facts: Array
    roles: Array  # for each lane
    node_count: int


def study(code: Code, isa: Isa, known: Array, regions: Array, threaded: bool) -> Studied:
    """`known` are the golden run's addresses, sorted. They are the first nodes, and other addresses follow."""
    facts, roles = np.zeros(len(code.instructions), FACTS), np.zeros(len(code.lanes), np.uint8)
    kept = signed(sum(1 << word for word in isa.kept_words if word < FOLLOWED_WORDS and word != isa.stack_word))
    stored_size = isa.pointer_size - pushed_by_call(isa)
    _study(code.instructions, code.lanes, isa.stack_word, isa.count_word, kept, stored_size, facts, roles)
    _place(code.instructions, regions, threaded, facts)
    addresses = code.instructions["address"]
    nodes = known.searchsorted(addresses).clip(max=len(known) - 1)
    is_new = known[nodes] != addresses
    new, numbers = np.unique(addresses[is_new], return_inverse=True)
    nodes[is_new] = len(known) + numbers
    facts["node"] = nodes
    return Studied(code, facts, roles, len(known) + len(new))


class Interest(NamedTuple):
    """What a comparison looks for in the kernel's events."""

    watched: Difference | None  # the output byte to explain
    call_key: Callable[[str], int]  # of a probed system call, or 0
    threaded: bool


class Feed:
    """Hands one run's chunks to its cursor, and keeps alive what the cursor points to."""

    def __init__(self, side: Array, run: int, studied: Studied, isa: Isa, interest: Interest) -> None:
        self._side, self._isa, self._interest = side, isa, interest
        self.room = 0  # the rows that one step of this chunk may add to a table, beyond its lanes
        self.end_step = self._done = 0
        arrays = studied.code.instructions, studied.code.lanes, studied.facts, studied.roles
        side[["run", "instructions", "lanes", "facts", "roles", "wild_step"]] = run, *_addresses(arrays), -1
        side["stack_word"] = isa.stack_word

    def idle(self, step: int, instruction: int) -> None:
        """Stand before a step with nothing to do, as if after this instruction."""
        self._stand_in = np.array([instruction], np.int32)
        self._side[["steps", "effects"]] = _addresses([self._stand_in, _NO_EFFECTS])
        self._side[["first_step", "offset", "count", "previous", "done"]] = step - 1, 1, 1, instruction, self._done - 1
        self._side[["next_change", "next_effect"]] = NEVER, NEVER

    def load(self, chunk: Chunk | None) -> None:
        """None ends the run."""
        if chunk is None:
            self._side["ended"] = True
            return
        effects = self._effects(chunk.events, chunk.faulted)
        if self._interest.threaded and (early := effects["step"].searchsorted(chunk.first_step)):
            self._side["signal"], effects = INTERRUPTS * (INTERRUPTS in effects["kind"][:early]), effects[early:]
        self._held = chunk, effects
        self._side[["done", "resumed_after"]] = self._done, (self.end_step or chunk.first_step) - 1
        self.end_step, self._done = chunk.first_step + len(chunk.instructions), self._done + len(chunk.instructions)
        self.room = len(effects) + 2 * len(chunk.changes) + len(self._written) // WORD
        arrays = chunk.instructions, chunk.first_cells, chunk.cells, chunk.changes, effects, chunk.faulted
        self._side[["steps", "first_cells", "cells", "changes", "effects", "faulted"]] = _addresses(arrays)
        self._side[["first_step", "offset", "count"]] = chunk.first_step, 0, len(chunk.instructions)
        self._side[["changes_left", "faulted_count"]] = len(chunk.changes), len(chunk.faulted)
        next_change = chunk.changes["step"][0] if len(chunk.changes) else NEVER
        self._side[["next_change", "next_effect"]] = next_change, effects["step"][0]
        self._side["words"], self._side["word_offsets"] = chunk.registers[:FOLLOWED_WORDS], 0

    def _effects(self, events: list[KernelEvent], faulted: Array) -> Array:
        written = b"".join(write.data for event in events for write in event.writes)
        self._written = np.frombuffer(written + bytes(2 * WORD), np.uint8)
        effects = np.array([*self._effect_rows(events, faulted), (NEVER, 0, 0, 0, 0)], EFFECT)
        return effects[np.argsort(effects["step"], kind="stable")]

    def _effect_rows(self, events: list[KernelEvent], faulted: Array) -> Iterator[tuple[int, int, int, int, int]]:
        data, (watched, call_key, threaded) = self._written.ctypes.data, self._interest
        for event in events:
            reads, writes = (SENSES, ACTS) if event.name == SIMULATOR else (READS, WRITES)
            if reads == SENSES:
                yield event.step, SENSES, 0, 0, 0  # it runs, even if it reads nothing
            elif (key := call_key(event.name)) and not (threaded and _waits(event)):
                yield event.step, OCCURS, key, 0, 0
            if threaded:
                yield from _thread_effects(event)
            if event.name.startswith("SIG") and event.writes and event.step not in faulted:
                writes = SAVES
                yield event.step, INTERRUPTS, 0, 0, 0
            elif event.name.endswith("sigreturn"):
                yield event.step, RESUMES, 0, 0, 0
            for word in self._isa.argument_words[: len(event.arguments)]:
                yield event.step, USES_REGISTER, word, 0, 0
            for read in event.reads:
                yield event.step, reads, signed(read.address), len(read.data), 0
            for emission in event.emissions:
                if (
                    watched
                    and emission.output == watched.output
                    and 0 <= watched.offset - emission.offset < emission.size
                ):
                    yield event.step, EMITS, signed(emission.address + watched.offset - emission.offset), 1, 0
            for write in event.writes:
                yield event.step + (writes == SAVES), writes, signed(write.address), len(write.data), data
                data += len(write.data)


def _waits(event: KernelEvent) -> bool:
    return event.result is None and event.name not in (*_NEVER_VARY, "clock") and not is_signal(event.name)


def _varies(event: KernelEvent) -> bool:
    if event.name == "exit":
        return bool(event.writes)  # which wake those that join it
    reads_input = (event.name, *event.arguments[:1]) == _READS_INPUT
    return not (event.name in _NEVER_VARY or is_signal(event.name) or reads_input)


def _thread_effects(event: KernelEvent) -> Iterator[tuple[int, int, int, int, int]]:
    if _waits(event):
        yield event.step, WAITS, 0, 0, 0
    if _varies(event):
        yield event.step, VARIES, 0, 0, 0
    if event.name in ("mmap", "mmap2") and len(event.arguments) > 1 and (event.result or 0) > 0:
        _, size, _, flags, *_ = event.arguments
        if flags & _MAP_STACK:
            yield event.step, MAPS_STACK, event.result or 0, size, 0
    elif event.name == "munmap" and event.result == 0:
        yield event.step, UNMAPS, signed(event.arguments[0]), 0, 0


def _addresses(arrays: Iterable[Array]) -> tuple[int, ...]:
    return tuple(array.ctypes.data for array in arrays)
