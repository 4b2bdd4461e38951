"""What a changed encoding has become, in the words of the encoding study."""

from collections.abc import Iterator
from functools import cache, reduce
from itertools import accumulate
from typing import NamedTuple

from injector.executions import Instruction
from injector.golden_code import GoldenCode
from injector.results.targets import Flip
from tracer.isa.anatomy import Field, Form
from tracer.isa.base import LONGEST_INSTRUCTION, Isa, Screening
from tracer.isa.modes import mode_after
from tracer.process import Cause

_FOLLOWED_BYTES = 48  # a realigned stream is back in step well before
_SWEPT_BYTES = 256  # at a time


class Changed(NamedTuple):
    """The instruction that a changed encoding begins, which may be longer or shorter than the old one."""

    address: int
    encoding: bytes
    screening: Screening
    mode: int

    @property
    def is_invalid(self) -> bool:
        return self.screening.cause == Cause.INVALID_ENCODING


def sweep(isa: Isa, code: bytes) -> Iterator[bytes]:
    """Each whole instruction, one after another."""
    start, mode = 0, isa.mode
    while block := [encoding for encoding, _ in isa.in_mode(mode).screen(code[start : start + _SWEPT_BYTES])]:
        yield from block
        start, mode = start + sum(map(len, block)), reduce(mode_after, block, mode)


class Flips:
    def __init__(self, golden: GoldenCode) -> None:
        self._golden = golden
        self._fields = cache(
            lambda instruction: golden.isa_at(instruction.address).anatomy.fields(instruction.encoding)
        )
        self._following, self._boundaries = cache(self._find_following), cache(self._find_boundaries)
        self._original, self._epilogue = cache(self._label_original), cache(self._find_epilogue)

    def _find_following(self, instruction: Instruction) -> bytes:
        code = self._golden.code_bytes(instruction.address + len(instruction.encoding), _FOLLOWED_BYTES)
        return code.ljust(LONGEST_INSTRUCTION, b"\0")

    def _find_boundaries(self, instruction: Instruction) -> set[int]:
        """Where the original instructions end, counted from this one's start."""
        isa = self._golden.isa_at(instruction.address)
        return set(accumulate(map(len, sweep(isa, instruction.encoding + self._following(instruction)))))

    def _form(self, instruction: Instruction) -> Form:
        return self._golden.isa_at(instruction.address).anatomy.form(instruction.encoding)

    def _find_epilogue(self, start: int, size: int) -> str:
        golden = self._golden
        ran = (golden.executed[address] for address in range(start, start + size) if address in golden.executed)
        kinds = {self._form(golden.instruction(one.entry)).epilogue for one in ran}
        return "leave" if "leave" in kinds else "add" if "add" in kinds else "pop"

    def _label_original(self, instruction: Instruction) -> Flip:
        program, form = self._golden.program, self._form(instruction)
        function, position = program.symbol_at(instruction.address), program.file_position(instruction.address)
        return Flip(
            instruction_class=form.instruction_class, mutation_group=str(form.group), addressing=form.addressing,
            epilogue=self._epilogue(function.start, function.size) if function else "",
            encoding=instruction.encoding.hex(), file_offset=position and position[1],
        )  # fmt: skip

    def _realigned_addressing(self, instruction: Instruction, changed: bytes) -> str:
        """Of each instruction that is decoded until the stream is back in step, or leaves the block."""
        bases, end, boundaries = [], 0, self._boundaries(instruction)
        isa = self._golden.isa_at(instruction.address)
        for encoding, screening in isa.screen(changed + self._following(instruction)):
            if screening.cause != Cause.INVALID_ENCODING:
                bases.append(isa.anatomy.form(encoding).addressing)
            isa = isa.in_mode(mode_after(isa.mode, encoding))
            if (end := end + len(encoding)) in boundaries:
                break
        return " ".join(filter(None, bases))

    def decode(self, instruction: Instruction, changed: bytes) -> Changed:
        isa = self._golden.isa_at(instruction.address)
        return Changed(instruction.address, *next(isa.screen(changed + self._following(instruction))), isa.mode)

    def text(self, new: Changed) -> str:
        return "" if new.is_invalid else self._golden.isa.in_mode(new.mode).text(new.encoding, new.address)

    def label(self, instruction: Instruction, bit: int | None, changed: bytes, new: Changed) -> Flip:
        """`bit` is the one that the fault struck, if it struck just one."""
        old, alignment, mutation, invalidity, addressing = self._original(instruction), "invalid", "", "", ""
        anatomy = self._golden.isa_at(instruction.address).anatomy
        if new.is_invalid:
            invalidity = anatomy.invalidity(changed + self._following(instruction))
        else:
            form, is_preserved = anatomy.form(new.encoding), len(new.encoding) == len(changed)
            alignment = "preserved" if is_preserved else "realigned"
            addressing = form.addressing if is_preserved else self._realigned_addressing(instruction, changed)
            if (new_class := form.instruction_class) != old.instruction_class:
                mutation = f"{old.instruction_class} -> {new_class}"
        field = Field("") if bit is None else self._fields(instruction)[bit]
        return Flip(
            alignment, *field, old.instruction_class, mutation, old.mutation_group, invalidity, self.text(new),
            old.addressing, addressing, old.epilogue, old.encoding,
            None if bit is None or old.file_offset is None else old.file_offset + bit // 8,
        )  # fmt: skip
