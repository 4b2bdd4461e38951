"""The program's code cut into stretches, each with its function, locals, allocation site and events."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from propagate.allocators import ALLOCATORS
from propagate.engine import state
from propagate.engine.findings import Atlas
from propagate.engine.inputs import pushed_by_call
from propagate.engine.rows import NEVER
from propagate.locations import Names
from propagate.probes import Event, Probes
from tracer.binary.dwarf import Range, is_library_source
from tracer.binary.lines import SourceLine
from tracer.binary.placements import ALWAYS, COMPUTED, MEMORY, REGISTER, Placement
from tracer.binary.selection import Selection
from tracer.binary.variables import Storage, Variable
from tracer.trace.tables import ZERO_WORD
from tracer.words import WORD, signed

_WRAPPERS = r"_Zn[wa][jm]\w*|strn?dup|reallocarray|\w*__(?:rdl|rust)_(?:re)?alloc(?:_zeroed)?"  # the first is `new`
_LOCKS = r"_*(?:pthread_(?:mutex|cond|rwlock|spin|barrier)|(?:new_)?sem|mtx|cnd)_\w*(?:lock|wait|signal|broadcast|post)"
_LARGEST_ARGUMENT = 256


class Slot(NamedTuple):
    """One row of SLOT."""

    key: int
    span: int
    kind: int
    word: int = 0
    displacement: int = 0
    size: int = 0
    shift: int = 0
    bits: int = 0
    on_return: bool = False


@dataclass
class _Region:
    start: int
    function: int = 0
    site: int = 0
    allocator: int = 0
    locks: bool = False
    is_entry: bool = False
    in_registers: list[Slot] = field(default_factory=list)
    in_frame: list[Slot] = field(default_factory=list)
    events: list[Slot] = field(default_factory=list)


def is_followed(placement: Placement) -> bool:
    """Whether a comparison can find a local there."""
    if (placement.start, placement.end) == ALWAYS or placement.indirect or not placement.size:
        return False
    if placement.place == MEMORY:
        return ZERO_WORD < placement.word < state.FOLLOWED_WORDS
    return placement.place == REGISTER or (placement.place == COMPUTED and placement.word != ZERO_WORD)


def _thread_offset(probes: Probes, variable: Variable) -> int | None:
    """Of a thread-local, from the thread pointer. For AArch64 and RISC-V, GCC gives it only in the symbol table."""
    if variable.storage == Storage.THREAD:
        return next((p.displacement for p in variable.placements if p.place == MEMORY and not p.indirect), None)
    if variable.storage != Storage.STATIC or variable.placements:
        return None
    module, sought = probes.program.executable, (variable.plain_name, variable.type.size)
    starts = [one.start for one in module.symbols.thread_locals if (one.name.short, one.size) == sought]
    return module.thread_block + starts[0] if len(starts) == 1 else None


class Gap(NamedTuple):
    """Where a probed variable has no place in which an error could be seen."""

    variable: str
    lines: list[SourceLine] | None  # None if that is so everywhere


def gaps(probes: Probes, threaded: bool = False) -> Iterator[Gap]:
    program = probes.program
    for variable in filter(probes.bytes_of, probes.variables.all):
        if threaded and _thread_offset(probes, variable) is not None:
            continue
        placed = Selection.of(((p.start, p.end) for p in variable.placements if is_followed(p)), "")
        if variable.address is None and not placed.ranges:
            yield Gap(variable.name, None)
        elif variable.address is None and probes.patterns:
            missed = set(program.lines_in(Selection.of(variable.scope, ""))) - set(program.lines_in(placed))
            if later := sorted(line for line in missed if line.path == variable.source.path and line > variable.source):
                yield Gap(variable.name, later)


def _bits(size: int, shift: int = 0) -> int:
    return signed((1 << 8 * size) - 1 << shift)


def _register_slots(names: Names, variable: Variable, placement: Placement) -> Iterator[Slot]:
    """One for each scalar."""
    kind, added = (state.STORED, 0) if placement.place == REGISTER else (state.DERIVED, placement.displacement)
    first = placement.displacement - added
    for offset, size in names.scalars(variable, placement.offset, placement.size):
        key, (words, byte) = names.key_of(variable) + offset, divmod(offset - placement.offset + first, WORD)
        size = min(size, WORD - byte)
        yield Slot(key, names.span_of(key), kind, placement.word + words, added, size, 8 * byte, _bits(size, 8 * byte))


def _event_slots(names: Names, event: Event) -> Iterator[Slot]:
    slot = Slot(names.event_key(event.name), 0, state.OCCURRENCE, on_return=event.on_return)
    yield slot
    for size, word, offset in event.arguments:
        if word:
            yield slot._replace(kind=state.STORED, word=word, size=size, bits=_bits(size, 8 * offset))
        else:
            yield slot._replace(kind=state.IN_MEMORY, displacement=offset, size=size)


class _Fact(NamedTuple):
    code: Range
    name: str  # a field of _Region
    value: int | list[Slot]


def _facts_of_calls(probes: Probes, names: Names) -> Iterator[_Fact]:
    """Later facts replace earlier ones."""
    own = probes.program.executable
    for site, code in probes.sites.items():
        yield from (_Fact(span, "site", names.site_keys[site]) for span in code)
    for function in probes.compiled_functions:
        code = own.run_time_ranges(function.ranges)
        yield _Fact((code[0][0], code[0][0] + 1), "is_entry", True)
        yield from (_Fact(span, "site", state.WRAPPER) for span in code if is_library_source(function.path))
    for number, copies in enumerate(probes.functions.values(), 1):
        yield from (_Fact(span, "function", number) for copy in copies for span in own.run_time_ranges(copy.ranges))
    for module in probes.program.modules:
        for symbol in module.symbols.functions_linked_as(_LOCKS):
            yield _Fact((module.run_time(symbol.start), module.run_time(symbol.start) + 1), "locks", True)
        for symbol in module.symbols.functions_linked_as("|".join([*ALLOCATORS, _WRAPPERS])):
            start = module.run_time(symbol.start)
            if symbol.linker_name in ALLOCATORS:
                yield _Fact((start, start + 1), "allocator", ALLOCATORS[symbol.linker_name])
            else:
                yield _Fact((start, start + symbol.size), "site", state.WRAPPER)


def _facts_of_probes(probes: Probes, names: Names) -> Iterator[_Fact]:
    for event in probes.events:
        yield from (_Fact(span, "events", [*_event_slots(names, event)]) for span in event.code)
    for variable in probes.variables.all:
        for placement in filter(is_followed, variable.placements if names.key_of(variable) else ()):
            code, size = (placement.start, placement.end), min(placement.size, variable.type.size - placement.offset)
            if placement.place != MEMORY:
                yield _Fact(code, "in_registers", [*_register_slots(names, variable, placement)])
                continue
            is_pushed = variable.storage == Storage.PARAMETER and placement.word == probes.isa.stack_word
            arrives = is_pushed and placement.displacement >= pushed_by_call(probes.isa) and size <= _LARGEST_ARGUMENT
            key, kind = names.key_of(variable) + placement.offset, state.ARRIVING if arrives else state.IN_MEMORY
            yield _Fact(code, "in_frame", [Slot(key, 0, kind, placement.word, placement.displacement, size)])


def _regions(facts: list[_Fact]) -> list[_Region]:
    starts = sorted({0, 1, NEVER, *(address for fact in facts for address in fact.code)})
    regions = [_Region(start) for start in starts]
    for (start, end), name, value in facts:
        for region in regions[bisect_left(starts, start) : bisect_left(starts, end)]:
            if isinstance(value, list):
                getattr(region, name).extend(value)
            else:
                setattr(region, name, value)
    return regions


class _SlotTable:
    """Regions with equal lists share their rows."""

    def __init__(self) -> None:
        self.rows: list[Slot] = [Slot(0, 0, 0)]
        self._ranges: dict[tuple[Slot, ...], Range] = {(): (0, 0)}

    def add(self, slots: Iterable[Slot]) -> Range:
        if (key := tuple(slots)) not in self._ranges:
            self._ranges[key] = len(self.rows), len(self.rows) + len(key)
            self.rows += key
        return self._ranges[key]


def _row(region: _Region, table: _SlotTable, stack_word: int) -> tuple[object, ...]:
    bases = Counter(slot.word for slot in region.in_frame if slot.word != stack_word)
    base = max(bases, key=bases.__getitem__, default=0)
    stored_first = sorted(region.in_registers, key=lambda slot: slot.kind)[: state.MOST_REGISTER_SLOTS]
    in_registers = table.add(stored_first)
    in_frame = table.add(slot for slot in region.in_frame if slot.word in (stack_word, base))
    takes_parameters = region.is_entry and any(slot.kind == state.ARRIVING for slot in region.in_frame)
    binding = state.UNBOUND - in_frame[0] if takes_parameters else in_registers[0]
    bound_words = signed(sum({1 << slot.word % 64 for slot in stored_first}))
    return (
        region.start, region.function, region.site, region.allocator, region.locks, base, takes_parameters, binding,
        bound_words, in_registers, in_frame, table.add(region.events),
    )  # fmt: skip


def _thread_locals(probes: Probes, names: Names) -> Iterator[Slot]:
    for variable in filter(names.key_of, probes.variables.all):
        if (offset := _thread_offset(probes, variable)) is not None:
            yield Slot(names.key_of(variable), 0, state.IN_MEMORY, 0, offset, variable.type.size)


def atlas_of(probes: Probes, names: Names) -> Atlas:
    table = _SlotTable()
    regions = _regions([*_facts_of_calls(probes, names), *_facts_of_probes(probes, names)])
    rows = np.array([_row(region, table, probes.isa.stack_word) for region in regions], state.REGION)
    thread_locals = table.add(_thread_locals(probes, names))
    slots = np.array(table.rows, state.SLOT)
    passages = np.zeros(len(probes.functions) + 1, state.PASSAGE)
    paths = [copies[0].path for copies in probes.functions.values()]
    passages["module"][1:] = np.unique(paths, return_inverse=True)[1] + 1
    return Atlas(names.spans, names.layouts, rows, slots, passages, names.call_key, thread_locals)
