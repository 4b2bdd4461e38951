"""For each step: the call that it runs in, the branch that decided that it would run, and its place in own code."""

from collections.abc import Iterator

import networkx as nx
import numpy as np

from tracer.binary.constants import constants_of
from tracer.binary.flow import FlowGraph
from tracer.binary.program import Program
from tracer.compiled import Array, Record, entry, inlined, layout
from tracer.isa.base import Isa
from tracer.trace.tables import BRANCH, CALL, INDIRECT_JUMP, RETURN

NONE = -1

# What is fixed about an instruction. The paths from a branch meet again at `join`, or with 0 only once it has returned.
FACT = layout(address="i8", join="i8", flow="i8", function="i8", is_own="?")

# All are steps of the same thread, or NONE. Only a thread's outermost `control` is not: that is the step that made it.
NESTING = layout(
    caller="i4",
    control="i4",  # the innermost branch whose paths have not met again, or else the caller
    site="i4",  # the last step in own code
    call="i4",  # not a step: an index into the calls
)

# The outermost call of a function that has a number in FACT.
CALL_SPAN = layout(function="i8", first="i8", last="i8", returned="?")


def _joins_in(graph: FlowGraph) -> Iterator[tuple[int, int]]:
    backward = graph.digraph.reverse()
    backward.add_node(0)
    backward.add_edges_from((0, start) for start, block in graph.blocks.items() if not block.successors)
    for start, join in nx.immediate_dominators(backward, 0).items():
        if start:
            yield graph.blocks[start].last.address, join


def joins(program: Program, isa: Isa, branches: list[int]) -> list[int]:
    """The immediate post-dominator of each branch of the executable, or 0."""
    module = program.executable
    found: dict[int, int] = {}
    constants = constants_of(module, isa)
    for function in filter(None, set(map(program.symbol_at, branches))):
        code = [(function.start, function.start + function.size)]
        mode = isa.in_mode(module.mode_at(function.start))
        found |= dict(_joins_in(FlowGraph(module.read, mode, function.start, code, constants=constants)))
    return [found.get(branch, 0) for branch in branches]


@inlined
def _leave_frame(here: Record, nesting: Array) -> None:
    call = nesting[here.caller]
    here.caller, here.control = call.caller, call.control


@inlined
def _follow(step: int, last: int, flow: int, stack: Array, pushed: int, nesting: Array) -> None:
    """A signal handler's return leaves no frame, and a `longjmp` leaves many."""
    here, before = nesting[step], nesting[last]
    here.caller, here.control, here.site, here.call = before.caller, before.control, before.site, before.call
    if flow == CALL:
        here.caller = here.control = last
    elif flow in (BRANCH, INDIRECT_JUMP):
        here.control = last
    elif flow == RETURN and here.caller != NONE and stack[step] >= stack[here.caller]:
        _leave_frame(here, nesting)
    while here.caller != NONE and stack[step] + pushed > stack[here.caller]:
        _leave_frame(here, nesting)


@entry
def _nest(
    instructions: Array, threads: Array, stack: Array, facts: Array, pushed: int, births: Array, lasts: Array,
    nesting: Array, calls: Array,
) -> int:  # fmt: skip
    count = 0
    for step in range(len(instructions)):
        here, fact, last = nesting[step], facts[instructions[step]], lasts[threads[step]]
        lasts[threads[step]] = step
        if last == NONE:
            here.caller, here.control, here.site, here.call = NONE, births[threads[step]], NONE, NONE
        else:
            _follow(step, last, facts[instructions[last]].flow, stack, pushed, nesting)
        while here.control > here.caller and facts[instructions[here.control]].join == fact.address:
            here.control = nesting[here.control].control
        if here.call != NONE and here.caller < nesting[calls[here.call].first].caller:
            calls[here.call].returned, here.call = True, NONE
        if here.call == NONE and fact.function != NONE and here.caller != NONE:
            calls[count].function, calls[count].first, here.call = fact.function, step, count
            count += 1
        if here.call != NONE:
            calls[here.call].last = step
        elif fact.is_own:
            here.site = step
    return count


def nest(
    instructions: Array, threads: Array, stack: Array, facts: Array, pushed: int, births: Array
) -> tuple[Array, Array, Array]:
    """NESTING for each step, the CALL_SPANs, and each thread's last step. A call pushes `pushed` bytes."""
    nesting, lasts = np.empty(len(instructions), NESTING), np.full(len(births), NONE)
    calls = np.zeros(np.count_nonzero((facts["function"] != NONE)[instructions]), CALL_SPAN)
    count = _nest(instructions, threads, stack, facts, pushed, births, lasts, nesting, calls)
    return nesting, calls[:count], lasts
