"""Instructions that are left out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from injector.executions import Execution, Instruction
from injector.faults.base import Fault, Lowered
from injector.interventions import Change
from tracer.errors import BadInput
from tracer.isa.base import LONGEST_INSTRUCTION, Lane
from tracer.machine.intervention_rows import SKIPPING
from tracer.process import Cause

if TYPE_CHECKING:
    from injector.golden import Golden

MOST_SKIPPED = 1024
_NAMED = 4


def _instruction_from(golden: "Golden", address: int) -> Instruction | None:
    if address in golden.executed:
        return golden.instruction_at(address)
    encoding, screening = next(golden.isa.screen(golden.code_bytes(address, LONGEST_INSTRUCTION)), (b"", None))
    return Instruction(address, encoding) if screening and screening.cause != Cause.INVALID_ENCODING else None


def _end(instruction: Instruction) -> int:
    return instruction.address + len(instruction.encoding)


@dataclass(frozen=True, kw_only=True)
class Skip(Fault):
    """`count` instructions, as they lie in memory: a jump that is left out leads nowhere. None of them is a step."""

    model = "skip"

    count: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.count is not None and not (isinstance(self.count, int) and 1 <= self.count <= MOST_SKIPPED):
            raise BadInput(f"count={self.count} is out of range: it counts from 1 to {MOST_SKIPPED}")

    def lower(self, golden: "Golden", trigger: Execution | None) -> Lowered:
        if (first := self.instruction(golden, trigger)) is None:
            return Lowered([], None, None)
        skipped = [first]
        while len(skipped) < (self.count or 1) and (following := _instruction_from(golden, _end(skipped[-1]))):
            skipped.append(following)

        def effect() -> str:
            texts = [f"`{golden.isa.text(encoding, address)}`" for address, encoding in skipped[:_NAMED]]
            more = f" and {len(skipped) - _NAMED} more" * (len(skipped) > _NAMED)
            return f"left out {', '.join(texts)}{more} at {golden.program.place(first.address)}"

        counter = Lane(word=golden.isa.pc_word, size=golden.isa.pointer_size)
        jump = Change(counter, keep=0, flip=_end(skipped[-1]), label="pc", form=SKIPPING, value_size=counter.size)
        return Lowered([jump], trigger and trigger.step, first.address, ties=True, operand="pc", effect=effect)
