"""A changed bit in an instruction's encoding."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from injector.faults.base import Fault, Lowered
from tracer.errors import BadInput
from tracer.isa.base import LONGEST_INSTRUCTION, Lane, Screening
from tracer.process import Cause
from tracer.trace.tables import MEMORY

if TYPE_CHECKING:
    from injector.executions import Execution, Instruction
    from injector.golden import Golden


@dataclass(frozen=True, kw_only=True)
class Encoding(Fault):
    """For the whole run, or with `hit` or `step` for that fetch alone."""

    model = "encoding"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.add is not None or self.hold:
            raise BadInput("an encoding takes neither add= nor for=")

    @property
    def is_permanent(self) -> bool:
        return self.at is not None and self.hit is None and self.every is None

    def changed(self, instruction: "Instruction", name: str = "the instruction") -> bytes:
        encoding = bytearray(instruction.encoding)
        for change in self.changes(_bytes_of(instruction), name):
            offset = change.lane.displacement - instruction.address
            encoding[offset] = (encoding[offset] & change.keep) ^ change.flip
        return bytes(encoding)

    def lower(self, golden: "Golden", trigger: "Execution | None") -> Lowered:
        instruction = self.instruction(golden, trigger)
        if instruction is None:
            return Lowered([], None, None)
        address = instruction.address
        changes = self.changes(
            _bytes_of(instruction), f"the {len(instruction.encoding)}-byte instruction at {address:#x}"
        )
        changed = self.changed(instruction)

        def effect() -> str:
            new, screening = decoded_anew(golden, instruction, changed)
            now = (
                "an invalid encoding"
                if screening.cause == Cause.INVALID_ENCODING
                else f"`{golden.isa.text(new, address)}`"
            )
            return f"`{golden.isa.text(instruction.encoding, address)}` became {now}"

        if not self.is_permanent:
            return Lowered(changes, trigger and trigger.step, address, transient=True, is_code=True, effect=effect)
        places = [change.lane.displacement for change in changes]
        activation = min((step for place in places if (step := golden.first_use(place)) is not None), default=None)
        shared = golden.is_rewritten(address) or any(
            len(golden.holders(place)) > 1 or golden.code_reads.first(place) is not None for place in places
        )
        harmless = not shared and trigger is not None and golden.does_the_same(trigger.entry, changed)
        return Lowered(
            changes, activation, address, is_code=True, permanent=True, shared=shared,
            remapped=golden.is_remapped(address), harmless=harmless, effect=effect,
        )  # fmt: skip


def _bytes_of(instruction: "Instruction") -> list[Lane]:
    return [Lane(displacement=instruction.address + n, place=MEMORY, size=1) for n in range(len(instruction.encoding))]


def decoded_anew(golden: "Golden", instruction: "Instruction", changed: bytes) -> tuple[bytes, Screening]:
    """The instruction that a changed encoding now begins, which may be longer or shorter."""
    following = golden.code_bytes(instruction.address + len(changed), LONGEST_INSTRUCTION)
    return next(golden.isa.screen((changed + following).ljust(LONGEST_INSTRUCTION, b"\0")))
