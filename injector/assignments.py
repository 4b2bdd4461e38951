"""Assignments that have no instruction of their own.

An optimiser may compute a variable's next value early, or leave it where a call has returned it. Then the debug
information only says, further on, that from there the variable is in that register.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from injector.executions import Instruction
from injector.golden_code import GoldenCode
from tracer.binary.placements import Placement
from tracer.binary.variables import Variable
from tracer.trace.tables import BRANCH, CALL, FROM_SOURCE, INDIRECT_JUMP, JUMP, MEMORY, NEXT, REGISTER, REPEAT, Array

_FARTHEST = 64  # instructions from the one that computes a value to its assignment
_GOES_ON = (NEXT, BRANCH, CALL, REPEAT)


def _is_in(variable: Variable, address: int, place: int, word: int) -> bool:
    return any(one.place == place and (place == MEMORY or one.word == word) for one in variable.placements_at(address))


class Assignments:
    def __init__(self, golden: GoldenCode, table: Array) -> None:
        """`table` has every variable's PLACEMENT rows."""
        self._golden, self._in_registers = golden, table[table["place"] == REGISTER]

    @cached_property
    def _ending_at(self) -> dict[int, int]:
        """The INSTRUCTION that leads on to each address."""
        rows = self._golden.trace.code.instructions
        ends, flows = (rows["address"] + rows["size"]).tolist(), rows["flow"].tolist()
        return {ends[entry]: entry for _, entry in self._golden.executed.values() if flows[entry] in _GOES_ON}

    @cached_property
    def _jumped_to(self) -> set[int]:
        """Or fallen to, by a branch."""
        golden = self._golden
        jumps = np.isin(golden.trace.code.instructions["flow"], (BRANCH, JUMP, INDIRECT_JUMP))
        entries = (np.unique(targets) for _, targets in golden.successions(jumps))
        return {address for some in entries for address in golden.addresses[some].tolist()}

    def _leading_to(self, address: int) -> Iterator[tuple[Instruction, bool]]:
        """Backward, each with whether it is a call."""
        for _ in range(_FARTHEST):
            if (entry := self._ending_at.get(address)) is None:
                return
            instruction = self._golden.instruction(entry)
            yield instruction, self._golden.trace.code.instructions["flow"][entry] == CALL
            address = instruction.address

    def _made_at(self, variable: Variable, word: int, start: int) -> int | None:
        """The address from which a register holds a new value for the variable, if it does at `start`."""
        for instruction, is_call in self._leading_to(start):
            at, end = instruction.address, instruction.address + len(instruction.encoding)
            lanes, was_in = self._golden.lanes_of(instruction), _is_in(variable, at, REGISTER, word)
            if is_call and not _is_in(variable, end - 1, REGISTER, word):
                if was_in or word == self._golden.isa.result_word:
                    return end
            elif written := [lane for lane in lanes if (lane.place, lane.word) == (REGISTER, word) and lane.writes]:
                source = lanes[written[0].source]
                is_copy = written[0].predictor == FROM_SOURCE
                if end == start or (is_copy and _is_in(variable, at, source.place, source.word)):
                    return None  # the write shows as it is, or is none
                return start if is_copy else end  # until then a copy may stand for what it was made from
            elif was_in:
                return None
        return None

    def _is_anothers(self, variable: Variable, word: int, first: int, end: int) -> bool:
        rows = self._in_registers
        rows = rows[(rows["word"] == word) & (rows["start"] < end) & (rows["end"] > first)]
        return bool((rows["variable"] != variable.number).any())

    def of(self, variable: Variable) -> Iterator[Placement]:
        """Each for the one instruction before which it is written. That is where the value is made, since copies may
        follow, unless only some paths lead from there to the assignment, or it is first another variable's.
        """
        for placement in variable.placements:
            start = placement.start
            is_reached = placement.place == REGISTER and start in self._golden.executed
            if is_reached and (made := self._made_at(variable, placement.word, start)):
                is_straight = self._jumped_to.isdisjoint(range(made, start + 1))
                at = made if is_straight and not self._is_anothers(variable, placement.word, made, start) else start
                yield placement._replace(start=at, end=at + 1)
