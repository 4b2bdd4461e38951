"""Valid addresses and access rights, finer than pages: objects, live blocks, the live stack and read-only data."""

from dataclasses import dataclass

import numpy as np

from propagate.detectors import heap as heaps
from propagate.detectors.base import SILENT, Detector, Tally, Training
from propagate.detectors.heap import enter_allocator, is_live, leave_allocator, watch_allocator
from propagate.detectors.own_code import NO_CHECK, Site
from propagate.detectors.rights import IN_HEAP, IN_STACK, RightsMap
from propagate.detectors.turns import ByThread
from propagate.detectors.view import View
from propagate.detectors.walk import walker_for
from tracer.binary.dataflow import terms
from tracer.compiled import Array, Record, entry, inlined, layout
from tracer.isa.convention import RED_ZONE
from tracer.process import READ, WRITE
from tracer.stacks import stack_below
from tracer.trace.tables import CALL, MEMORY, RETURN, Code
from tracer.words import unsigned

_STEPS_A_BLOCK = 8  # no allocator is quicker
_NEAR = 64
_LOWEST, _HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max

# An instruction may use `start` to `end`. In training it used `lowest` to `highest`.
_GUARD = layout(check="i8", red_zone="i8", start="i8", end="i8", lowest="i8", highest="i8")
# `memory` has a bit for each lane to check, and is 0 outside own code.
_ROLE = layout(memory="i8", site="i4", first_lane="i4", allocator="i1", returns="?")
# The map names only the first thread's stack.
_THREAD = layout(is_started="?", stack_start="i8", stack_end="i8", call=heaps.ALLOCATOR_CALL)


@inlined
def _region(starts: Array, address: int, guess: int) -> int:
    if starts[guess] <= address < starts[guess + 1]:
        return guess
    low, high = 0, len(starts) - 2
    while low < high:
        middle = (low + high + 1) >> 1
        if starts[middle] <= address:
            low = middle
        else:
            high = middle - 1
    return low


@inlined
def _follow_heap(
    heap: Record, call: Record, blocks: Array, convention: Record, role: Record, cells: Array, before: int, after: int
) -> None:
    if not call.kind:
        enter_allocator(heap, call, convention, role.allocator, before)
    for cell in cells:
        watch_allocator(call, convention, cell)
    if call.kind and role.returns and after >= call.stack_pointer + convention.pushed:
        leave_allocator(heap, call, blocks)


@entry
def _guard(
    steps: Array, first_step: int, first_cells: Array, cells: Array, pointers: Array, lanes: Array, roles: Array,
    guards: Array, starts: Array, rights: Array, conventions: Array, states: Array, threads: Array, blocks: Array,
    first: Array, evaluations: Array, is_learning: bool,
) -> None:  # fmt: skip
    heap, thread, call, stack, other = states[0], threads[0], threads[0].call, 0, 0
    for offset in range(len(steps)):
        role = roles[np.uint32(steps[offset])]
        if call.kind or role.allocator:
            own_cells = cells[first_cells[offset] : first_cells[offset + 1]]
            _follow_heap(heap, call, blocks, conventions[0], role, own_cells, pointers[offset], pointers[offset + 1])
        if not role.memory or guards[role.site].check == NO_CHECK:
            continue
        guard = guards[np.uint32(role.site)]
        evaluations[guard.check] += 1
        top, memory, n = min(pointers[offset], pointers[offset + 1]), role.memory, 0
        stack = _region(starts, top, stack)
        while memory:
            if memory & 1:
                lane, address = lanes[role.first_lane + n], cells[first_cells[offset] + n].where
                # Compilers read past the end of an object, in an aligned word.
                end, needed = address + (lane.size if lane.writes else 1), WRITE if lane.writes else READ
                is_in_stack = starts[stack] <= address < starts[stack + 1] and rights[stack] & IN_STACK
                if is_in_stack or thread.stack_start <= min(address, top) <= max(address, top) < thread.stack_end:
                    is_valid = address >= top - guard.red_zone
                else:
                    other = _region(starts, address, other)
                    last = _region(starts, end - 1, other)
                    is_valid = rights[other] & rights[last] & needed != 0
                    if rights[other] & IN_HEAP and not call.kind:
                        is_valid &= is_live(heap, blocks, address, end)
                if not (is_valid and guard.start <= address and end <= guard.end):
                    first[guard.check] = min(first[guard.check], first_step + offset)
                if is_learning:
                    guard.lowest, guard.highest = min(guard.lowest, address), max(guard.highest, end)
            memory, n = memory >> 1, n + 1


@dataclass
class _Memory:
    heap: Array  # one HEAP
    blocks: Array  # the live ones come first, in order
    threads: ByThread[Array]  # one _THREAD

    def with_room(self, room: int) -> "_Memory":
        count = int(self.heap["count"][0])
        blocks = np.empty(count + room, heaps.BLOCK)
        blocks[:count] = self.blocks[:count]
        return _Memory(self.heap.copy(), blocks, self.threads.copy())


class ValidAddresses(Detector):
    """An instruction that breaks the rules in training, as start-up code may, gets no check."""

    names = {"addresses": "each access is to a live object, and has the right to read or write it"}  # noqa: RUF012

    def __init__(self, training: Training) -> None:
        self._walker, self._rights = walker_for(training), RightsMap(training.program.executable)
        own, isa = self._walker.own, training.isa
        self._allocators = heaps.allocators(training.program)
        pushed = 0 if isa.convention.return_address.register else isa.pointer_size
        convention = (*isa.call_words, 0, 0)[:2], pushed, isa.pointer_size, isa.result_word
        self._convention = np.array([convention], heaps.CONVENTION)
        callers = {site.routine for site in own.sites if site.instruction.flow == CALL}
        rows = [
            (site.number, RED_ZONE * (site.routine not in callers), _LOWEST, _HIGHEST, _HIGHEST, _LOWEST)
            for site in own.sites
        ]
        self._guards = np.array(rows, _GUARD)
        trained = Tally(np.full(len(rows), SILENT), np.zeros(len(rows), np.int64), is_counting=False)
        for run in training.runs:
            state = self.start()
            for view in run.views():
                self._go_through(view, state, trained, is_learning=True)
        accessing = (site for site in own.sites if any(lane.place == MEMORY for lane in site.instruction.lanes))
        sites = [site for site in accessing if trained.first[site.number] == SILENT]
        self.checks, self._guards["check"] = own.checks_by_line(sites, "valid addresses and rights")
        for site in sites:
            self._bind(site, self._guards[site.number])

    def _bind(self, site: Site, guard: Record) -> None:
        """Keep an index within its array. The constant alone does not say which: `a[i - 1]` starts before `a`."""
        array = self._walker.own.program.global_at(int(guard["lowest"])) if guard["lowest"] != _HIGHEST else None
        if array and guard["highest"] <= array.start + array.size:
            lanes = (lane for lane in site.instruction.lanes if lane.place == MEMORY)
            sums = (terms(site.routine.graph.data.address(site.instruction, lane)) for lane in lanes)
            if all(rest and -_NEAR <= constant - array.start <= array.size for constant, rest in sums):
                guard["start"], guard["end"] = array.start, array.start + array.size

    def _roles(self, instructions: Array, code: Code) -> Array:
        roles, addresses = np.zeros(len(instructions), _ROLE), instructions["address"]
        roles["site"], roles["first_lane"] = self._walker.locate(instructions, code)["site"], instructions["first_lane"]
        roles["returns"] = instructions["flow"] == RETURN
        for address in self._allocators.keys() & addresses.tolist():
            roles["allocator"][addresses == address] = self._allocators[address]
        counts = np.where(roles["site"] >= 0, instructions["lanes"], 0)
        for n in range(min(counts.max(initial=0), 63)):
            lanes = code.lanes[instructions["first_lane"][counts > n] + n]
            is_access = (lanes["place"] == MEMORY) & (lanes["reads"] | lanes["writes"] != 0)
            roles["memory"][counts > n] |= is_access.astype(np.int64) << n
        return roles

    def start(self) -> _Memory:
        return _Memory(
            np.zeros(1, heaps.HEAP), np.zeros(0, heaps.BLOCK), ByThread(lambda: np.zeros(1, _THREAD), np.copy)
        )

    def resume(self, state: _Memory) -> _Memory:
        return state.with_room(0)

    def watch(self, view: View, state: _Memory, tally: Tally) -> None:
        self._go_through(view, state, tally, is_learning=False)

    def _go_through(self, view: View, state: _Memory, tally: Tally, is_learning: bool) -> None:
        chunk, pointers, roles = view.chunk, self._walker.stack_pointers(view), view.by_instruction(self._roles)
        room = len(view.instructions) // _STEPS_A_BLOCK + 2
        if state.heap["count"][0] + room > len(state.blocks):
            state.blocks = state.with_room(2 * room).blocks
        thread = state.threads.of(chunk)
        if not thread["is_started"][0]:
            stack = stack_below(unsigned(pointers[0]), chunk.mappings) if view.thread else None
            thread[["is_started", "stack_start", "stack_end"]] = True, *(stack or (0, 0))
        changes = [(one.step + 1 - view.first_step, one.mappings) for one in chunk.events if one.mappings is not None]
        ends = [*(start for start, _ in changes), len(view.instructions)]
        for (start, mappings), end in zip([(0, chunk.mappings), *changes], ends, strict=True):
            _guard(
                view.instructions[start:end], view.first_step + start, chunk.first_cells[start:], chunk.cells,
                pointers[start:], view.code.lanes, roles, self._guards, *self._rights.under(mappings), self._convention,
                state.heap, thread, state.blocks, tally.first, tally.evaluations, is_learning,
            )  # fmt: skip
