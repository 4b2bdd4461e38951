"""The space of destination faults. It can have billions, so they are found by counting and never listed."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from injector.executions import Execution, Instruction
from injector.faults import Dest
from injector.faults.dest import destinations, faultable_bits
from injector.golden import Golden
from injector.interventions import interventions
from injector.results.writer import new_runs
from injector.spaces.base import Shard, TargetId, one_change_each, target_at
from injector.spaces.steps import StepNumbering
from injector.trials import trial_of
from tracer.binary.program import Selection
from tracer.compiled import Array


class DestBit(NamedTuple):
    operand: str
    bit: int
    lane_bit: int  # the same bit, counted within its lane


class DestSpace:
    """Every bit of every destination of every step, in the order of the run."""

    shard_factor = 4

    def __init__(self, golden: Golden, selection: Selection) -> None:
        self._golden = golden
        code, self._widths = golden.trace.code, np.zeros(len(golden.addresses), np.int64)
        self._bits_of = cache(self._destination_bits)
        for index in np.flatnonzero((golden.counts > 0) & selection.contains(golden.addresses)).tolist():
            row = code.instructions[index]
            if code.lanes_of(row)["writes"].any():
                self._widths[index] = len(self._bits_of(golden.instruction(index)))
        self._numbering = StepNumbering(golden, self._widths, golden.unfinished)
        self.size = self._numbering.size
        self._tables: dict[int, tuple[Array, Array]] = {}

    def _destination_bits(self, instruction: Instruction) -> list[DestBit]:
        isa, bits = self._golden.isa, []
        for name, lanes in destinations(self._golden.lanes_of(instruction)).items():
            low = 0
            for lane in lanes:
                mask = faultable_bits(isa, lane)
                bits += [DestBit(name, low + bit, bit) for bit in range(8 * lane.size) if mask >> bit & 1]
                low += 8 * lane.size
        return bits

    def _table(self, index: int, step: int, target_id: TargetId) -> tuple[Array, Array]:
        """For each of an instruction's bits: its RUN and its INTERVENTION, but for the step."""
        golden, instruction = self._golden, self._golden.instruction(index)
        bits = self._bits_of(instruction)
        lanes = list({(one.operand, one.bit - one.lane_bit): one for one in bits}.items())
        trials = [
            trial_of(golden, Dest(step=step, operand=one.operand, bit=one.bit), Execution(step, index))
            for _, one in lanes
        ]
        targets = np.array([target_id(target_at(golden, Dest.model, instruction, one.operand)) for _, one in lanes])
        numbers = {key: n for n, (key, _) in enumerate(lanes)}
        lane_of = np.array([numbers[one.operand, one.bit - one.lane_bit] for one in bits])
        runs, changes = new_runs(len(bits)), interventions([trial.rows[0] for trial in trials]).take(lane_of)
        runs["target"], runs["bit"] = targets[lane_of], [one.bit for one in bits]
        changes["flip"] = 1 << np.array([one.lane_bit for one in bits])
        return runs, changes

    def shard(self, positions: Array, target_id: TargetId) -> Shard:
        steps, indices, hits, bits = self._numbering.locate(positions)
        distinct, firsts, table_of = np.unique(indices, return_index=True, return_inverse=True)
        for index, step in zip(distinct.tolist(), steps[firsts].tolist(), strict=True):
            if index not in self._tables:
                self._tables[index] = self._table(index, step, target_id)
        tables = [self._tables[index] for index in distinct.tolist()]
        rows = (np.cumsum(self._widths[distinct]) - self._widths[distinct])[table_of] + bits
        runs, changes = (_joined(part).take(rows) for part in zip(*tables, strict=True))
        runs["position"], runs["hit"], runs["activation"], changes["due"] = positions, hits, steps, steps
        return Shard(runs, np.ones(len(runs), bool), one_change_each(steps, changes))


def _joined(arrays: Sequence[Array]) -> Array:
    """As np.concatenate, which is slow to compare structured types."""
    return np.frombuffer(b"".join(array.data for array in arrays), arrays[0].dtype)
