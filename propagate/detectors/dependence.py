"""The dynamic dependence graph of a run: for each value that a step reads, the step that wrote it."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from propagate.detectors.stretches import OUTSIDE, Sites, is_cut
from propagate.detectors.turns import ByThread
from propagate.detectors.view import Facts, View, views_of
from propagate.detectors.watchable import FRAME, NO_VARIABLE, Watchable, Watchables, in_memory, in_register
from propagate.engine.rows import TABLE, Table, element_of, find, insert
from propagate.probes import Probes
from tracer.binary.program import Program
from tracer.compiled import Record, compiled, entry, inlined, layout, low_bytes, shift_right, widened
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.isa.base import Isa
from tracer.process import KernelEvent
from tracer.trace.file import Trace
from tracer.trace.summary import Scope
from tracer.trace.tables import CALL, MEMORY, REGISTER, REGISTER_WORDS, RETURN, Array
from tracer.words import WORD, signed

BEFORE_START = -1  # the producer of what the program was loaded with
# `where` is an address, or a register's word. `variable` is the one in which the consumer found the value.
EDGE = layout(producer="i8", consumer="i8", where="i8", variable="i4", in_memory="?", addressing="?")
# `variable` is the one that it wrote, through its `operand`. Steps of one call between two cuts share a `stretch`.
STEP = layout(address="i8", stretch="i8", variable="i4", operand="u1")

_BITS = 8 * WORD
_WRITERS = layout(key="i8", steps=("i8", WORD))  # of each byte, plus one
_ACCESS = layout(step="i8", where="i8", size="i8", place="u1", writes="?")
_STATE = layout(
    memory=TABLE, depth="i8", flow="i8", stretches="i8", edges="i8", stack_word="i8", flags_word="i8",
    writers=("i8", (REGISTER_WORDS, _BITS)),
)  # fmt: skip
_OWN = ["depth", "flow", "writers"]  # each thread has its own
_writers_in = element_of(_WRITERS)


@dataclass
class _Thread:
    own: Array  # a _STATE, of which only the _OWN fields count
    frames: Array  # FRAME


class DependenceGraph(NamedTuple):
    steps: Array  # STEP, for each step of the run
    edges: Array  # EDGE, in the order of their consumers
    variables: list[Watchable]  # `variable` is an index into these, or NO_VARIABLE


@compiled
def _writer(state: Record, place: int, where: int, bit: int) -> int:
    if place != MEMORY:
        return state.writers[where, bit] - 1
    address = where + bit // 8
    row = find(state.memory, address & -WORD)
    return _writers_in(state.memory.rows, row).steps[address % WORD] - 1 if row else BEFORE_START


@inlined
def _unit(state: Record, place: int, where: int) -> int:
    """Each flag has a writer of its own, and else each byte."""
    return 1 if place != MEMORY and where == state.flags_word else 8


@compiled
def _read(
    state: Record, edges: Array, step: int, place: int, where: int, bits: int, variable: int, addressing: bool
) -> None:
    first, unit = state.edges, _unit(state, place, where)
    for bit in range(0, _BITS, unit):
        if shift_right(bits, bit) & (1 << unit) - 1:
            producer, is_new = _writer(state, place, where, bit), True
            for n in range(first, state.edges):
                is_new &= edges[n].producer != producer
            if is_new:
                edge = edges[state.edges]
                edge.producer, edge.consumer, edge.where, edge.variable = producer, step, where, variable
                edge.in_memory, edge.addressing = place == MEMORY, addressing
                state.edges += 1


@compiled
def _write(state: Record, step: int, place: int, where: int, bits: int) -> None:
    unit = _unit(state, place, where)
    for bit in range(0, _BITS, unit):
        if shift_right(bits, bit) & (1 << unit) - 1:
            if place != MEMORY:
                state.writers[where, bit] = step + 1
                continue
            address = where + bit // 8
            row = find(state.memory, address & -WORD)
            row = row if row else insert(state.memory, address & -WORD)
            _writers_in(state.memory.rows, row).steps[address % WORD] = step + 1


@inlined
def _enter(state: Record, frames: Array, sites: Array, site: int, stack_pointer: int) -> Record:
    """The frame of the next step. Frames are left by the stack pointer, which follows `longjmp` too."""
    if state.flow == CALL:
        state.depth += 1
        frames[state.depth].site = OUTSIDE
    while state.depth and stack_pointer + (state.flow == RETURN) > frames[state.depth - 1].stack_pointer:
        state.depth -= 1
    frame = frames[state.depth]
    if is_cut(sites[frame.site], sites[site]):
        state.stretches += 1
        frame.stretch = state.stretches
    frame.site, frame.stack_pointer = site, stack_pointer
    return frame


@entry
def _link(
    states: Array, first_step: int, executed: Array, first_cells: Array, cells: Array, registers: Array,
    changes: Array, accesses: Array, instructions: Array, lanes: Array, fetched: Array, placed: Array, sites: Array,
    statics: Array, regions: Array, slots: Array, frames: Array, steps: Array, edges: Array,
) -> None:  # fmt: skip
    state = states[0]
    state.edges = change = access = 0
    for offset in range(len(executed)):
        step, index, row = first_step + offset, executed[offset], steps[offset]
        instruction = instructions[index]
        while change < len(changes) and changes[change].step <= step:
            if changes[change].place == REGISTER:
                registers[changes[change].where] = changes[change].after
            change += 1
        frame = _enter(state, frames, sites, widened(fetched[index].site), registers[state.stack_word])
        frame.region, state.flow = placed[index].before, instruction.flow
        frame.base = registers[regions[frame.region].base]
        row.address, row.stretch, row.variable, row.operand = instruction.address, frame.stretch, NO_VARIABLE, 0
        for writing in range(2):
            region = regions[placed[index].after if writing else placed[index].before]
            for n in range(instruction.lanes):
                lane, cell = lanes[instruction.first_lane + n], cells[first_cells[offset] + n]
                bits, place = lane.writes if writing else lane.reads, widened(lane.place)
                if writing and place != MEMORY:
                    registers[cell.where] = cell.after if bits else registers[cell.where]
                if not bits or lane.bookkeeping:
                    continue
                if place == MEMORY:
                    variable = in_memory(statics, frames, state.depth, regions, slots, cell.where)
                else:
                    variable = in_register(region, slots, cell.where, bits)
                if not writing:
                    _read(state, edges, step, place, cell.where, bits, variable, lane.addressing)
                    continue
                _write(state, step, place, cell.where, bits)
                if row.variable == NO_VARIABLE:
                    row.variable, row.operand = variable, lane.operand
            while access < len(accesses) and accesses[access].step <= step and accesses[access].writes == writing:
                one, variable = accesses[access], widened(NO_VARIABLE)
                bits, place = low_bytes(one.size), widened(one.place)
                if writing:
                    _write(state, step, place, one.where, bits)
                else:
                    if place == MEMORY:
                        variable = in_memory(statics, frames, state.depth, regions, slots, one.where)
                    _read(state, edges, step, place, one.where, bits, variable, one.writes)
                access += 1


def _kernel_accesses(events: list[KernelEvent], isa: Isa) -> Iterator[tuple[int, int, int, int, bool]]:
    """What the kernel reads and writes counts for the system call."""
    for event in events:
        for word in isa.argument_words[: len(event.arguments)]:
            yield event.step, word, isa.pointer_size, REGISTER, False
        for writes, transfers in ((False, event.reads), (True, event.writes)):
            for address, data in transfers:
                for at in range(0, len(data), WORD):
                    yield event.step, signed(address + at), min(WORD, len(data) - at), MEMORY, writes


def graph_of(views: Iterable[View], isa: Isa, sites: Sites, variables: Watchables) -> DependenceGraph:
    """Of a run from its first step."""
    state, threads = (
        np.zeros(1, _STATE),
        ByThread(lambda: _Thread(np.zeros(1, _STATE), np.zeros(1, FRAME)), copy.deepcopy),
    )
    state[["stack_word", "flags_word"]] = isa.stack_word, isa.flags_word
    memory, all_steps, all_edges = Table(state["memory"], _WRITERS, 1 << 11), [], []
    for view in views:
        chunk, thread = view.chunk, threads.of(view.chunk)
        state[_OWN] = thread.own[_OWN]
        accesses = np.array([*_kernel_accesses(chunk.events, isa)], _ACCESS)
        accesses = accesses[np.lexsort((accesses["writes"], accesses["step"]))]
        most_cells = len(chunk.cells) + len(accesses)
        memory.reserve(2 * most_cells)
        thread.frames = np.resize(thread.frames, state["depth"][0] + len(view.instructions) + 1)
        steps, edges = np.empty(len(view.instructions), STEP), np.empty(2 * WORD * most_cells, EDGE)
        _link(
            state, view.first_step, view.instructions, chunk.first_cells, chunk.cells, chunk.registers.copy(),
            chunk.changes.copy(), accesses, view.code.instructions, view.code.lanes,
            view.by_instruction(sites.fetched), view.by_instruction(variables.regions_of), sites.rows,
            variables.statics, variables.regions, variables.slots, thread.frames, steps, edges,
        )  # fmt: skip
        thread.own[_OWN] = state[_OWN]
        all_steps.append(steps)
        all_edges.append(edges[: state["edges"][0]].copy())
    return DependenceGraph(np.concatenate(all_steps, dtype=STEP), np.concatenate(all_edges, dtype=EDGE), variables.all)


def dependence_graph(trace: Trace) -> DependenceGraph:
    if trace.summary.scope != Scope():
        raise BadInput(f"{trace.path} lacks the operands of some steps: record the whole run")
    probes = Probes(Program.of(trace), isa_named(trace.summary.launch.isa))
    views = views_of(((chunk, trace.code) for chunk in trace.chunks()), Facts())
    return graph_of(views, probes.isa, Sites(probes), Watchables(probes))
