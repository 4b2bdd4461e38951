"""A corrupted register or memory: just before a step, just before it is read, or just after it is written."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from injector.faults.base import Fault, Lowered
from injector.faults.value import ACCESSES, StoredFault
from injector.interventions import Watch
from tracer.errors import BadInput
from tracer.isa.base import Lane
from tracer.machine.intervention_rows import FIXED_MEMORY, FIXED_REGISTER
from tracer.trace.tables import MEMORY
from tracer.words import WORD, signed

if TYPE_CHECKING:
    from injector.executions import Execution
    from injector.golden import Golden


@dataclass(frozen=True, kw_only=True)
class StateFault(StoredFault):
    """In a place that never moves."""

    def check_trigger(self) -> None:
        super().check_trigger()
        if not (self.on or self.has_place):
            raise BadInput("say when it strikes, with step=, time=, at= or on=")

    @property
    def operand(self) -> str:
        raise NotImplementedError

    def lanes(self, golden: "Golden") -> list[Lane]:
        raise NotImplementedError

    def exists_at(self, golden: "Golden", step: int) -> bool:
        return True

    def watch(self, golden: "Golden") -> Watch:
        lanes = self.lanes(golden)
        first, size, on = lanes[0], sum(lane.size for lane in lanes), ACCESSES[self.on or "write"]
        if first.place == MEMORY:
            return Watch(FIXED_MEMORY, 1, signed(first.displacement), size, on)
        if first.word == golden.isa.pc_word or first.word in golden.isa.storage.stacked_words:
            raise BadInput(f"on= cannot follow {self.operand}: use step=, time= or at=")
        return Watch(FIXED_REGISTER, 1, first.word * WORD + first.shift // 8, size, on)

    @classmethod
    def look_ahead(cls, golden: "Golden", faults: Sequence[Fault]) -> None:
        with suppress(BadInput):  # lowering says which fault it is about
            golden.accesses.look_up(
                (one.watch(golden), one.hit or 1) for one in faults if isinstance(one, cls) and one.on
            )

    def lower(self, golden: "Golden", trigger: "Execution | None") -> Lowered:
        changes, watch = self.changes(self.lanes(golden), self.operand), self.watch(golden) if self.on else None
        if access := watch and golden.accesses.find(watch, self.hit or 1):
            trigger = golden.execution_at(access.step)
        instruction = self.instruction(golden, trigger)
        step = trigger.step if trigger and (access or self.exists_at(golden, trigger.step)) else None
        site, after = instruction and instruction.address, bool(access and access.after)
        return Lowered(changes, step, site, after=after, operand=self.operand, watch=watch)


@dataclass(frozen=True, kw_only=True)
class Reg(StateFault):
    model = "reg"
    leading_keys, text_keys = ("name", "on"), ("name",)

    name: str

    @property
    def operand(self) -> str:
        return self.name.lower()

    def lanes(self, golden: "Golden") -> list[Lane]:
        isa = golden.isa
        if self.operand not in isa.register_names:
            nearest = difflib.get_close_matches(self.operand, isa.register_names, 1)
            raise BadInput(
                f"{isa.name} has no register {self.name} that a fault can change"
                f"{f' (did you mean {nearest[0]}?)' if nearest else ''}: "
                f"use {', '.join(isa.storage.registers)}, or a part of one"
            )
        return isa.register_lanes(self.operand)


@dataclass(frozen=True, kw_only=True)
class Mem(StateFault):
    """`size` is in bytes. Left out, it is the fewest that hold the bit or the number."""

    model = "mem"
    leading_keys = ("address", "size", "on")

    address: int
    size: int | None = None

    @property
    def operand(self) -> str:
        return "mem"

    def lanes(self, golden: "Golden") -> list[Lane]:
        size = self.least_bytes if self.size is None else self.size
        if not 1 <= size <= WORD or not 0 <= self.address < 1 << 8 * golden.isa.pointer_size:
            raise BadInput(f"a mem fault changes 1 to {WORD} bytes, at an address of the program's width")
        return [Lane(displacement=self.address, place=MEMORY, size=size)]

    def exists_at(self, golden: "Golden", step: int) -> bool:
        return golden.is_mapped(self.address, step)
