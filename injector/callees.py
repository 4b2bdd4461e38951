"""The functions that own code can call, and the stubs through which it does."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from elftools.elf.relocation import RelocationSection

from injector.golden_run import GoldenRun
from tracer.binary.libc import STANDARD_VERSION, libc_declaration
from tracer.binary.names import STUB
from tracer.binary.program import Module, Program, Selection
from tracer.binary.reader import parsing
from tracer.binary.symbols import VENEER_SIZE, Symbol
from tracer.errors import BadInput
from tracer.trace.tables import BRANCH, CALL, INDIRECT_JUMP, JUMP, MEMORY, NEXT, RETURN

_VENEERS = r"__\w+_(?:from_thumb|from_arm|veneer)"
_FRAGMENT = re.compile(r"\.(cold|part)\b")  # entering one is not entering the function


class Callee(NamedTuple):
    name: str  # as a fault spells it
    entry: int  # of an IFUNC, that of the version that the golden run chose
    end: int
    stub: int  # or 0


class _Import(NamedTuple):
    name: str
    address: int  # of its symbol


def _plainness(name: str) -> tuple[bool, int]:
    """Of several names for one function: `strchr`, not `index` or `__strchr`."""
    return libc_declaration(name) is not None, -len(name)


def _current(module: Module, name: str) -> Iterator[Symbol]:
    return (symbol for symbol in module.symbols.by_spelling.get(name, []) if symbol.is_code and not symbol.superseded)


def chooser_of(program: Program, name: str) -> int | None:
    """The address of the IFUNC that a name is bound to, if it is one."""
    for module in program.modules:
        if symbol := next(_current(module, name), None):
            return module.run_time(symbol.start) if symbol.indirect else None
    return None


class Callees:
    def __init__(self, golden: GoldenRun) -> None:
        self._golden, self._program = golden, golden.program
        self.find = cache(self._find)

    @cached_property
    def callers(self) -> Selection:
        """Own code. The jumps of stubs are no further calls."""
        own = self._program.own_code_less_stubs
        return Selection.of([*own.ranges, *self._veneers.ranges], own.description)

    @cached_property
    def _veneers(self) -> Selection:
        """The linker's code that finishes a call which own code cannot make in one instruction."""
        module = self._program.executable
        spans = [(start, start + VENEER_SIZE) for start in module.symbols.veneers]
        spans += [(one.start, one.start + one.size) for one in module.symbols.functions_linked_as(_VENEERS)]
        spans = module.run_time_ranges(spans)
        entered = self._reached_from(self._program.own_code()) if spans else []
        return Selection.of((span for span in spans if span[0] in entered), "veneers")

    @cached_property
    def _destinations(self) -> list[int]:
        """Where own code has passed control to."""
        return [address for address in self._reached_from(self.callers) if not self._veneers.holds(address)]

    def _reached_from(self, code: Selection) -> list[int]:
        golden, flows = self._golden, self._golden.trace.code.instructions["flow"]
        leaves = np.isin(flows, (CALL, JUMP, INDIRECT_JUMP, BRANCH)) & code.contains(golden.addresses)
        reached = np.zeros(len(flows), bool)
        for _, successors in golden.successions(leaves):
            reached[successors] = True
        return np.unique(golden.addresses[reached]).tolist()

    def _flow(self, step: int) -> int:
        execution = self._golden.execution_at(step)
        return int(self._golden.trace.code.instructions["flow"][execution.entry]) if execution else RETURN

    def _steps_from(self, address: int) -> Iterator[int]:
        """Those of the thread that first ran an address."""
        step = self._golden.executed[address].step
        while step < self._golden.steps:
            yield step
            step = int(self._golden.succession.after(step))

    def _return_from(self, function: int) -> int:
        """The step that follows its first call."""
        depth = 1
        for step in self._steps_from(function):
            if not depth:
                return step
            depth += {CALL: 1, RETURN: -1}.get(self._flow(step), 0)
        return self._golden.steps

    def _first_block(self, address: int) -> Iterator[int]:
        for step in self._steps_from(address):
            yield step
            if self._flow(step) != NEXT:
                return

    @cached_property
    def _choosers(self) -> dict[int, str]:
        """The IFUNCs."""
        indirect = (
            (module, symbol) for module in self._program.modules for symbol in module.symbols.all if symbol.indirect
        )
        plainest_last = sorted(indirect, key=lambda pair: _plainness(pair[1].linker_name))
        return {module.run_time(symbol.start): symbol.linker_name for module, symbol in plainest_last}

    @cached_property
    def _versions(self) -> dict[int, int]:
        """What each IFUNC that ran has chosen."""
        golden, machine, versions = self._golden, self._golden.machine(), {}
        for step, chooser in sorted((self._return_from(one), one) for one in self._choosers if one in golden.executed):
            machine.run(step)
            versions[chooser] = machine.processor.word(golden.isa.result_word) & ~golden.isa.has_thumb
        return versions

    def _imported(self, name: str) -> _Import | None:
        libraries = self._program.modules[1:]
        return next((_Import(name, one.run_time(s.start)) for one in libraries for s in _current(one, name)), None)

    def _slots(self, stubs: list[int]) -> Iterator[tuple[int, int]]:
        """The link-time address from which each of these stubs took its destination."""
        golden, machine = self._golden, self._golden.machine()
        for step, stub in sorted((at, one) for one in stubs for at in self._first_block(one)):
            machine.run(step)
            for lane in golden.lanes_of(golden.instruction_at(machine.thread.pc)):
                if lane.place == MEMORY and lane.reads:
                    yield self._program.executable.link_time(machine.catalogue.locate(lane)), stub

    def _relocated(self, slots: dict[int, int]) -> Iterator[tuple[int, _Import | None]]:
        executable = self._program.executable
        for section in (one for one in executable.sections if isinstance(one, RelocationSection)):
            for relocation in (one for one in section.iter_relocations() if one["r_offset"] in slots):
                slot = relocation["r_offset"]
                if relocation["r_info_sym"]:
                    with parsing(executable.path, "relocations"):
                        name = executable.sections[section["sh_link"]].get_symbol(relocation["r_info_sym"]).name
                    yield slots[slot], self._imported(name)
                    continue
                executable.elf.stream.seek(executable.file_offset(executable.run_time(slot)) or 0)
                stored = int.from_bytes(executable.elf.stream.read(self._golden.isa.pointer_size), "little")
                chooser = executable.run_time(relocation["r_addend"] if relocation.is_RELA() else stored)
                chooser &= ~self._golden.isa.has_thumb
                yield slots[slot], _Import(self._choosers[chooser], chooser) if chooser in self._choosers else None

    @cached_property
    def _stubs(self) -> dict[int, _Import]:
        """Those with a name, and the others that the golden run has called."""
        executable = self._program.executable
        named = (symbol for symbol in executable.symbols.all if symbol.linker_name.endswith(STUB))
        found = {executable.run_time(one.start): self._imported(one.linker_name.removesuffix(STUB)) for one in named}
        if nameless := [one for one in self._destinations if self._program.stub_code.holds(one) and one not in found]:
            found |= self._relocated(dict(self._slots(nameless)))
        return {stub: imported for stub, imported in found.items() if imported}

    def _symbol_address(self, name: str) -> int:
        if chooser := chooser_of(self._program, name):
            return chooser
        if (address := self._program.resolve(name)) not in self._golden.executed:
            self._program.resolve_sole(name)  # if an inlined copy ran, `inactive` would mislead
        return address

    def _find(self, name: str) -> Callee:
        name = name.removesuffix(STUB)
        versioned = (one for one in self._called_names if one != name and STANDARD_VERSION.sub("", one) == name)
        linked = name if name in self._called_names else next(versioned, name)
        address = self._symbol_address(linked)
        entry = self._versions.get(address, address) if address in self._choosers else address
        symbol = self._program.symbol_at(entry)
        if (
            (symbol.start != entry or _FRAGMENT.search(symbol.name))
            if symbol
            else not self._golden.code_bytes(entry, 1)
        ):
            raise BadInput(f"{name} is not the entry of a function")
        stubs = [stub for stub, imported in self._stubs.items() if imported.address == address]
        stub = min(stubs, key=lambda stub: self._stubs[stub].name != linked, default=0)
        return Callee(name, entry, entry + (symbol.size if symbol else 1), stub)

    @cached_property
    def _called_names(self) -> dict[str, int]:
        names = {}
        for address in self._destinations:
            symbol = self._program.symbol_at(address)
            if address in self._stubs:
                names[self._stubs[address].name] = address
            elif self._program.stub_code.holds(address):
                continue
            elif not self.callers.holds(address) and address in self._versions.values():
                names[next(self._choosers[one] for one, chosen in self._versions.items() if chosen == address)] = (
                    address
                )
            elif symbol and symbol.start == address and not _FRAGMENT.search(symbol.name):
                names[symbol.name if self._is_sole(symbol.name, address) else hex(address)] = address
        return names

    def _is_sole(self, name: str, address: int) -> bool:
        with suppress(BadInput):
            return self._program.resolve(name) == address
        return False

    @cached_property
    def called(self) -> list[Callee]:
        """Each function that own code has called in the golden run, by name."""
        distinct = {callee[1:]: callee for callee in map(self.find, sorted(self._called_names))}
        return list(distinct.values())
