"""Own code as static analysis finds it: the instructions at which a check could be added, and their segments.

A segment is a basic block, cut after each call too. All other code counts as library code, which has no checks.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from propagate.detectors.base import Check
from tracer.binary.constants import Constants, constants_of
from tracer.binary.decoded import Decoded, decode
from tracer.binary.dwarf import Range
from tracer.binary.flow import FlowGraph
from tracer.binary.landing_pads import landing_pads, unwound_code
from tracer.binary.module import Module
from tracer.binary.names import STUB
from tracer.binary.program import Program, Selection
from tracer.isa.base import Isa, Lane
from tracer.isa.modes import mode_after
from tracer.isa.rewriting import Verb
from tracer.trace.tables import BRANCH, CALL, INDIRECT_JUMP, JUMP, MEMORY, RETURN, Array

TRANSFERS = (BRANCH, JUMP, INDIRECT_JUMP, CALL, RETURN)
NO_CHECK = -1


@dataclass(eq=False)
class Routine:
    number: int
    graph: FlowGraph
    labels: list[int]  # code that no known edge reaches


@dataclass(eq=False)
class Site:
    """One instruction."""

    instruction: Decoded
    routine: Routine
    flow: int  # a call that only finds the program counter is a call too
    target: int | None
    falls: bool  # the next instruction in memory may be the next step
    cases: Sequence[int]  # of a jump through a table
    is_open: bool  # it may lead to any instruction of its function
    number: int = 0
    segment: int = 0
    is_head: bool = False

    @property
    def address(self) -> int:
        return self.instruction.address

    @property
    def end(self) -> int:
        return self.instruction.end


def _functions(program: Program) -> list[list[Range]]:
    """The ranges of each, its entry first. Without DWARF, a static program cannot be told from its libraries."""
    module, own = program.executable, program.own_code()
    found: dict[object, list[Range]] = defaultdict(list)
    for unit in module.debug.own_units:
        for function in unit.functions:
            if not function.inlined and own.holds(module.run_time(function.ranges[0][0])):
                found[function.ranges[0][0]] = function.ranges
    if not module.debug.own_units and len(program.modules) > 1:
        named = (one for one in module.symbols.all if one.is_code and one.size and one.name.part != STUB)
        for symbol in sorted({one.start: one for one in named}.values(), key=lambda one: ".cold" in one.linker_name):
            whole, is_cold, _ = symbol.linker_name.partition(".cold")
            known = (key for key in found if is_cold and key in ((whole, symbol.file), (whole, "")))
            found[next(known, (whole, symbol.file))].append((symbol.start, symbol.start + symbol.size))
        known_code = Selection.of([*module.stub_code, *(span for spans in found.values() for span in spans)], "")
        found |= {span: [span] for span in unwound_code(module) if not known_code.overlaps(*span)}  # if it is stripped
    return [ranges for function in found.values() if (ranges := _less_data(module, function))]


def _less_data(module: Module, ranges: list[Range]) -> list[Range]:
    stretches = (pair for span in ranges for pair in module.symbols.stretches_in(*span))
    return module.run_time_ranges((stretch.start, end) for stretch, end in stretches if not stretch.is_data)


def _is_padding(instruction: Decoded) -> bool:
    operation = instruction.operation
    if operation.verb in (Verb.COPY, Verb.ADD) and operation.destination and operation.destination.place != MEMORY:
        first, *rest = operation.sources
        is_same = isinstance(first, Lane) and first.place != MEMORY and first.word == operation.destination.word
        return is_same and rest in ([], [0])
    return operation.verb is Verb.NOTHING and len(instruction.encoding) > 0


def _labels(module: Module, isa: Isa, graph: FlowGraph, ranges: list[Range]) -> Iterator[int]:
    """The starts of the code that the graph lacks: the targets of computed gotos and of tables that were not read."""
    for address, end in ranges:
        mode, is_reached, first = isa.mode, False, None
        while address < end:
            known = graph.instructions.get(address)
            one = known or decode(isa.in_mode(mode), module.read, address)
            first = address if first is None else first
            if known or one.traps:
                is_reached, first = False, None
            elif not _is_padding(one):
                if not is_reached:
                    yield from {first, address} if mode == isa.mode else [first]
                is_reached = one.is_conditional or one.flow not in (JUMP, INDIRECT_JUMP, RETURN)
                first = None
            address, mode = max(one.end, address + 1), mode_after(one.isa.mode, one.encoding)


def _routine(
    number: int, module: Module, isa: Isa, ranges: list[Range], all_pads: Array, constants: Constants
) -> Routine:
    entry, pads = ranges[0][0], all_pads[Selection.of(ranges, "").contains(all_pads)].tolist()
    isa = isa.in_mode(module.mode_at(entry))
    graph_with = functools.partial(FlowGraph, module.read, isa, entry, ranges, constants=constants, pads=pads)
    graph = graph_with()
    labels = sorted(_labels(module, isa, graph, ranges))
    return Routine(number, graph_with(labels=labels) if labels else graph, labels)


def _sites(routine: Routine) -> Iterator[Site]:
    graph = routine.graph
    unresolved = graph.unresolved
    for one in graph.instructions.values():
        flow, target = one.flow, one.operation.target
        if one.operation.is_thunk:
            flow, target = CALL, one.rewriter.operation(one.encoding, one.address, lambda *_: b"").target
        falls = one.is_conditional or flow == BRANCH or flow not in TRANSFERS
        cases = graph.block_of[one.address].successors if flow == INDIRECT_JUMP else []
        is_open = flow == INDIRECT_JUMP and (one in unresolved or bool(routine.labels))
        # Thumb-1 has its `switch` in a library function, which returns by the table that follows the call.
        is_open |= flow == CALL and bool(routine.labels) and not graph.holds(one.end)
        yield Site(one, routine, flow, target, falls, cases, is_open, is_head=one.address in graph.blocks)


class OwnCode:
    def __init__(self, program: Program, isa: Isa) -> None:
        self.program, self.isa, module = program, isa, program.executable
        functions = _functions(program)
        self.pads = landing_pads(module) if functions else set()
        pads, constants = np.array(sorted(self.pads), np.int64), constants_of(module, isa)
        self.routines = [
            _routine(number, module, isa, ranges, pads, constants) for number, ranges in enumerate(functions)
        ]
        self.entries = {routine.graph.entry: routine for routine in self.routines}
        self.code = Selection.of((span for ranges in functions for span in ranges), "")
        self.at = dict(sorted({site.address: site for one in self.routines for site in _sites(one)}.items()))
        self.sites = list(self.at.values())
        self.segments = self._cut()

    def _cut(self) -> list[list[Site]]:
        segments: list[list[Site]] = []
        targets, previous = {site.target for site in self.sites}, None
        for number, site in enumerate(self.sites):
            follows = previous and previous.end == site.address and previous.flow not in TRANSFERS
            site.is_head |= not follows or site.address in targets
            if site.is_head:
                segments.append([])
            site.number, site.segment, previous = number, len(segments) - 1, site
            segments[-1].append(site)
        return segments

    def checks_by_line(self, sites: Iterable[Site], description: str) -> tuple[list[Check], Array]:
        """One check for the sites of each line, and each site's check."""
        return self._checks(((site, site.address) for site in sites), description)

    def checks_by_function(self, sites: Iterable[Site], description: str) -> tuple[list[Check], Array]:
        return self._checks(((site, site.routine.graph.entry) for site in sites), description)

    def _checks(self, placed: Iterable[tuple[Site, int]], description: str) -> tuple[list[Check], Array]:
        numbers: dict[Check, int] = {}
        check_of, line_at = np.full(len(self.sites), NO_CHECK), functools.cache(self.program.line_at)
        for site, address in placed:
            name = self.program.function_at(entry := site.routine.graph.entry) or self.program.describe(entry)
            check = Check(f"{description} in {name}", line_at(address))
            check_of[site.number] = numbers.setdefault(check, len(numbers))
        return list(numbers), check_of
