"""The space of encoding faults."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from injector.bench.bench import Batch
from injector.bench.state import TRIAL
from injector.executions import Execution, Instruction
from injector.faults import Encoding
from injector.faults.encoding import changes_between, lower_patch
from injector.flips import Changed
from injector.golden import Golden
from injector.interventions import interventions
from injector.recoding import flipped
from injector.results.writer import new_runs
from injector.spaces.base import Shard, TargetId, target_at
from injector.trials import Trial, trial_of
from tracer.binary.program import Selection
from tracer.compiled import Array
from tracer.isa.base import RAISES


class Patch(NamedTuple):
    """Other bytes in place of an instruction's, for the whole run."""

    execution: Execution  # its first
    changed: bytes


class Patched(NamedTuple):
    new: list[Changed]
    activations: list[int]
    needed: Array
    batch: Batch


def patch_trials(golden: Golden, patches: Sequence[Patch], prunes: bool) -> Patched:
    """Patches of one byte differ only in the bits that they flip, so each byte is lowered once."""
    byte_numbers: dict[tuple[Execution, int], int] = {}
    byte_trials: list[Trial] = []

    def byte_number(execution: Execution, instruction: Instruction, offset: int) -> int:
        if (execution, offset) not in byte_numbers:
            byte_numbers[execution, offset] = len(byte_trials)
            changed = flipped(instruction.encoding, 1 << 8 * offset)
            lowered = lower_patch(golden, instruction, changes_between(instruction, changed), changed, execution, True)
            fault = Encoding(at=hex(instruction.address), bit=8 * offset)
            byte_trials.append(trial_of(golden, fault, execution, lowered))
        return byte_numbers[execution, offset]

    news, activations, needed, trials, numbers, flips = [], [], [], [], list[int](), list[int]()
    for execution, changed in patches:
        instruction = golden.instruction(execution.entry)
        pairs = enumerate(zip(instruction.encoding, changed, strict=True))
        masks = {byte_number(execution, instruction, offset): old ^ new for offset, (old, new) in pairs if old != new}
        first = min((byte_trials[number] for number in masks), key=lambda trial: trial.activation or 0)
        shared = any(byte_trials[number].lowered[0].shared for number in masks)
        news.append(golden.flips.decode(instruction, changed))
        activations.append(first.activation or 0)
        needed.append(shared or not (prunes and golden.does_the_same(execution.entry, changed)))
        if needed[-1]:
            raises = news[-1].screening.hazard == RAISES  # then nothing need be translated
            trials.append((activations[-1] if raises else first.start, len(numbers), len(masks)))
            numbers += masks
            flips += masks.values()
    batch = Batch(
        np.array(trials, TRIAL),
        interventions([trial.rows[0] for trial in byte_trials]).take(numbers),
        [new for new, is_needed in zip(news, needed, strict=True) if is_needed],
    )
    changes, starts = batch.interventions, batch.trials["start"].repeat(batch.trials["count"])
    changes["flip"], changes["due"] = flips, np.where(changes["transient"], changes["due"], starts)
    return Patched(news, activations, np.array(needed, bool), batch)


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

    def shard(self, positions: Array, target_id: TargetId) -> Shard:
        golden, numbers = self._golden, self._first_bytes.searchsorted(positions // 8, "right") - 1
        bits = positions - 8 * self._first_bytes[numbers]
        executions = [self._executions[number] for number in numbers.tolist()]
        struck = [(golden.instruction(one.entry), bit) for one, bit in zip(executions, bits.tolist(), strict=True)]
        changed = [golden.recoding_at(address).flip(encoding, bit) for (address, encoding), bit in struck]
        patched = patch_trials(golden, list(map(Patch, executions, changed)), self._prunes)
        site = cache(lambda instruction: target_at(golden, Encoding.model, instruction))
        runs = new_runs(len(positions))
        runs["position"], runs["bit"], runs["activation"] = positions, bits, patched.activations
        runs["target"] = [
            target_id(site(instruction)._replace(flip=golden.flips.label(instruction, bit, after, new)))
            for (instruction, bit), after, new in zip(struck, changed, patched.new, strict=True)
        ]
        return Shard(runs, patched.needed, patched.batch)
