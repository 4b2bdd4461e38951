"""The space of encoding faults."""

from functools import cache

import numpy as np

from injector.faults import Encoding
from injector.faults.encoding import decoded_anew
from injector.golden import Golden, Instruction
from injector.interventions import interventions
from injector.results.writer import RUN, Target
from injector.spaces.base import NOT_APPLICABLE, Shard, TargetId, one_change_each, target_at
from injector.trials import trial_of
from tracer.binary.program import Selection
from tracer.compiled import Array


def alignment_of(golden: Golden, instruction: Instruction, changed: bytes) -> str:
    size = len(decoded_anew(golden, instruction, changed))
    return "preserved" if size == len(changed) else "realigned" if size else "invalid"


class EncodingSpace:
    """Every bit of every executed instruction, by address."""

    shard_factor = 1

    def __init__(self, golden: Golden, selection: Selection, prunes: bool) -> None:
        self._golden, self._prunes = golden, prunes
        addresses = np.array(sorted(golden.executed), np.int64)
        self._sites = [golden.executed[address] for address in addresses[selection.contains(addresses)].tolist()]
        sizes = golden.trace.code.instructions["size"][[site.entry for site in self._sites]]
        self._first_bytes = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
        self.size = 8 * int(self._first_bytes[-1])

    def shard(self, positions: Array, target_id: TargetId) -> Shard:
        golden, runs, harmless = self._golden, np.zeros(len(positions), RUN), []
        sites = self._first_bytes.searchsorted(positions // 8, "right") - 1
        bits = positions - 8 * self._first_bytes[sites]

        @cache
        def site(number: int) -> tuple[Instruction, Target, list[str]]:
            instruction = golden.instruction(self._sites[number].entry)
            return instruction, target_at(golden, Encoding.model, instruction), golden.isa.fields(instruction.encoding)

        @cache
        def target(number: int, alignment: str, field: str) -> int:
            return target_id(site(number)[1]._replace(alignment=alignment, field=field))

        # The faults in one byte differ only in the bit that they flip.
        _, firsts, byte_of = np.unique(positions // 8, return_index=True, return_inverse=True)
        bytes_ = [
            trial_of(golden, Encoding(at=hex(site(number)[0].address), bit=bit), self._sites[number])
            for number, bit in zip(sites[firsts].tolist(), bits[firsts].tolist(), strict=True)
        ]
        targets = []
        for number, bit, byte in zip(sites.tolist(), bits.tolist(), byte_of.tolist(), strict=True):
            instruction, _, fields = site(number)
            encoding = instruction.encoding
            changed = (int.from_bytes(encoding, "little") ^ 1 << bit).to_bytes(len(encoding), "little")
            targets.append(target(number, alignment_of(golden, instruction, changed), fields[bit]))
            harmless.append(
                self._prunes
                and not bytes_[byte].lowered[0].shared
                and golden.does_the_same(self._sites[number].entry, changed)
            )
        runs["position"], runs["target"], runs["hit"], runs["bit"] = positions, targets, NOT_APPLICABLE, bits
        runs["activation"] = np.array([trial.activation for trial in bytes_])[byte_of]
        needed = ~np.array(harmless)
        changes = interventions([trial.rows[0] for trial in bytes_]).take(byte_of[needed])
        changes["flip"] = 1 << bits[needed] % 8
        return Shard(
            runs, needed, one_change_each(np.array([trial.start for trial in bytes_])[byte_of[needed]], changes)
        )
