"""The space of encoding faults."""

from functools import cache
from typing import NamedTuple

import numpy as np

from injector.executions import Execution, Instruction
from injector.faults import Encoding
from injector.faults.encoding import decoded_anew
from injector.golden import Golden
from injector.interventions import interventions
from injector.results.writer import RUN, Target
from injector.spaces.base import NOT_APPLICABLE, Shard, TargetId, one_change_each, target_at
from injector.trials import Trial, trial_of
from tracer.binary.program import Selection
from tracer.compiled import Array
from tracer.isa.base import RAISES, Screening
from tracer.process import Cause


def alignment_of(instruction: Instruction, new: bytes, screening: Screening) -> str:
    if screening.cause == Cause.INVALID_ENCODING:
        return "invalid"
    return "preserved" if len(new) == len(instruction.encoding) else "realigned"


class _Site(NamedTuple):
    execution: Execution
    instruction: Instruction
    target: Target
    fields: list[str]


class _Flip(NamedTuple):
    target: int
    activation: int
    start: int
    needed: bool
    code: tuple[int, bytes, Screening]


class EncodingSpace:
    """Every bit of every executed instruction, by address."""

    shard_factor = 1

    def __init__(self, golden: Golden, selection: Selection, prunes: bool) -> None:
        self._golden, self._prunes = golden, prunes
        addresses = np.array(sorted(golden.executed), np.int64)
        self._executions = [golden.executed[address] for address in addresses[selection.contains(addresses)].tolist()]
        sizes = golden.trace.code.instructions["size"][[site.entry for site in self._executions]]
        self._first_bytes = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
        self.size = 8 * int(self._first_bytes[-1])

    def _site(self, number: int) -> _Site:
        golden, execution = self._golden, self._executions[number]
        instruction = golden.instruction(execution.entry)
        return _Site(
            execution,
            instruction,
            target_at(golden, Encoding.model, instruction),
            golden.isa.fields(instruction.encoding),
        )

    def _flip(self, site: _Site, bit: int, trial: Trial, target_id: TargetId) -> _Flip:
        """`trial` is that of any bit in the same byte."""
        address, encoding = site.instruction
        changed = (int.from_bytes(encoding, "little") ^ 1 << bit).to_bytes(len(encoding), "little")
        new, screening = decoded_anew(self._golden, site.instruction, changed)
        target = target_id(
            site.target._replace(alignment=alignment_of(site.instruction, new, screening), field=site.fields[bit])
        )
        harmless = (
            self._prunes and not trial.lowered[0].shared and self._golden.does_the_same(site.execution.entry, changed)
        )
        activation = trial.activation or 0
        start = activation if screening.hazard == RAISES else trial.start  # then nothing need be translated
        return _Flip(target, activation, start, not harmless, (address, new, screening))

    def shard(self, positions: Array, target_id: TargetId) -> Shard:
        numbers = self._first_bytes.searchsorted(positions // 8, "right") - 1
        bits, target_id = positions - 8 * self._first_bytes[numbers], cache(target_id)
        faults = list(zip(map(cache(self._site), numbers.tolist()), bits.tolist(), strict=True))
        # The faults in one byte differ only in the bit that they flip.
        _, firsts, byte_of = np.unique(positions // 8, return_index=True, return_inverse=True)
        trials = [
            trial_of(self._golden, Encoding(at=hex(site.instruction.address), bit=bit), site.execution)
            for site, bit in (faults[first] for first in firsts.tolist())
        ]
        flips = [
            self._flip(*fault, trials[byte], target_id) for fault, byte in zip(faults, byte_of.tolist(), strict=True)
        ]
        runs, needed = np.zeros(len(flips), RUN), np.array([flip.needed for flip in flips])
        runs["position"], runs["hit"], runs["bit"] = positions, NOT_APPLICABLE, bits
        runs["target"], runs["activation"] = [flip.target for flip in flips], [flip.activation for flip in flips]
        changes = interventions([trial.rows[0] for trial in trials]).take(byte_of[needed])
        starts = np.array([flip.start for flip in flips if flip.needed], np.int64)
        changes["flip"], changes["due"] = 1 << bits[needed] % 8, np.where(changes["transient"], changes["due"], starts)
        batch = one_change_each(starts, changes)._replace(changed_code=[flip.code for flip in flips if flip.needed])
        return Shard(runs, needed, batch)
