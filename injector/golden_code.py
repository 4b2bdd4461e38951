"""The code of a recorded run: the instruction at any address, whether or not it ran."""

from collections import Counter
from functools import cache, cached_property
from itertools import pairwise

from injector.executions import Executions, Instruction
from tracer.binary.program import Program
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.isa.base import LONGEST_INSTRUCTION, Isa, Lane
from tracer.isa.modes import mode_after
from tracer.process import Mapping
from tracer.steps import kernel_events
from tracer.trace.file import Trace


class GoldenCode(Executions):
    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self.isa, self.program = isa_named(self.summary.launch.isa), Program.of(trace)
        self.isa_at = cache(self._isa_at)
        self._contents = cache(lambda path: trace.file(path).data or b"")

    def _code_mapping(self, address: int) -> Mapping | None:
        return next((mapping for mapping in self.summary.code_mappings if mapping.start <= address < mapping.end), None)

    def is_remapped(self, address: int) -> bool:
        """Whether a library's code at an address is unloaded, and loaded there again."""
        executable = self.program.executable
        if executable.start <= address < executable.end or self.is_rewritten(address):
            return False
        return any(mapping.start <= address < mapping.end for mapping in self._reloaded)

    @cached_property
    def _reloaded(self) -> list[Mapping]:
        maps = [set(event.mappings) for event in kernel_events(self.trace) if event.mappings is not None]
        loads = Counter(mapping for before, after in pairwise(maps) for mapping in after - before)
        return [mapping for mapping in self.summary.code_mappings if loads[mapping] > 1]

    def code_bytes(self, address: int, most: int) -> bytes:
        """From the file that the code was mapped from."""
        if (mapping := self._code_mapping(address)) is None:
            return b""
        offset = mapping.offset + address - mapping.start
        return self._contents(mapping.name)[offset : offset + min(most, mapping.end - address)]

    def instruction_at(self, address: int) -> Instruction:
        """The instruction that starts at an address, whether or not it ran."""
        if address in self.executed:
            return self.instruction(self.executed[address].entry)
        return Instruction(address, self._swept(address)[0])

    def _isa_at(self, address: int) -> Isa:
        """In the mode of the instruction that starts there."""
        if address in self.executed:
            return self.isa.in_mode(int(self.trace.code.instructions["mode"][self.executed[address].entry]))
        return self._swept(address)[1] if self.isa.has_thumb else self.isa

    def _sweep_start(self, mapping: Mapping, address: int) -> tuple[int, Isa]:
        """The nearest place before an address at which an instruction is known to start."""
        function, module = self.program.symbol_at(address), self.program.module_at(address)
        starts = [mapping.start, *([function.start] if function else [])]
        if module:
            stretch = module.symbols.stretch_at(module.link_time(address))
            if stretch.is_data:
                raise BadInput(f"{address:#x} names no instruction: it lies in data among the code")
            starts.append(module.run_time(stretch.start))
        at = max(*starts, *(known for known in self.executed if mapping.start <= known < address), 0)
        return at, self.isa_at(at) if at in self.executed else self.isa.in_mode(module.mode_at(at) if module else 0)

    def _swept(self, address: int) -> tuple[bytes, Isa]:
        if (mapping := self._code_mapping(address)) is None:
            raise BadInput(
                f"{address:#x} names no instruction: it lies outside the code of the program and its libraries"
            )
        at, isa = self._sweep_start(mapping, address)
        while True:
            encoding, _ = next(isa.screen(self.code_bytes(at, LONGEST_INSTRUCTION)), (b"", None))
            if at == address and encoding:
                return encoding, isa
            if not encoding or at + len(encoding) > address:
                inside = f": it lies inside `{isa.text(encoding, at)}` at {at:#x}" if encoding else ""
                raise BadInput(f"{address:#x} names no instruction{inside}")
            at, isa = at + len(encoding), isa.in_mode(mode_after(isa.mode, encoding))

    def text_of(self, instruction: Instruction) -> str:
        return self.isa_at(instruction.address).text(instruction.encoding, instruction.address)

    def lanes_of(self, instruction: Instruction) -> tuple[Lane, ...]:
        return self.isa_at(instruction.address).lanes(instruction.encoding, instruction.address)

    def does_the_same(self, entry: int, changed: bytes) -> bool:
        """Whether each execution of an instruction would do the same with another encoding of its length."""
        address, encoding = self.instruction(entry)
        taken, not_taken = self.branch_ways
        return self.isa_at(address).same_meaning(encoding, changed, bool(taken[entry] or not not_taken[entry]))
