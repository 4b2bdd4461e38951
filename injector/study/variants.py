"""One program's instructions with other bytes in their place, each tried once and then remembered."""

from collections.abc import Iterable
from contextlib import closing
from itertools import compress

from injector.bench.bench import Batch, Bench
from injector.campaign.schedule import run_batches
from injector.campaign.workers import LocalWorkers
from injector.criteria import Criteria
from injector.executions import Instruction
from injector.golden import Golden
from injector.recoding import flipped
from injector.results.file import Experiment
from injector.spaces.encoding import Patch, patch_trials
from propagate.outcome import Outcome

_BATCH = 1000
_FLIPS = """
    SELECT address, bit, outcome FROM runs JOIN targets ON targets.id = target JOIN verdicts ON verdicts.id = verdict
    WHERE position BETWEEN ? AND ? ORDER BY position
"""
Variant = tuple[Instruction, bytes]


def _spelled(variants: list[Variant], index: int) -> str:
    instruction, changed = variants[index]
    return f"the encoding {changed.hex()} at {instruction.address:#x}"


class Variants:
    """It starts with the outcomes of a plain encoding campaign, whose faults are `flips`."""

    def __init__(self, golden: Golden, baseline: Experiment, criteria: Criteria, jobs: int | None) -> None:
        self.golden = golden
        self._bench, self._jobs = Bench(golden, criteria, golden.can_restore), jobs
        rows = baseline.results.query(_FLIPS, *baseline.span)
        self.flips = [(golden.instruction_at(address), bit) for address, bit, _ in rows]
        self.baseline = [Outcome(outcome) for _, _, outcome in rows]
        plain = ((instruction, flipped(instruction.encoding, 1 << bit)) for instruction, bit in self.flips)
        self._outcomes: dict[Variant, Outcome] = dict(zip(plain, self.baseline, strict=True))
        self.trials = 0  # that it has run

    def outcomes(self, variants: Iterable[Variant]) -> list[Outcome]:
        golden, wanted = self.golden, list(variants)
        missing = sorted({variant for variant in wanted if variant not in self._outcomes})
        self._outcomes |= dict.fromkeys(missing, Outcome.BENIGN)  # which those that are pruned stay
        self.trials += len(missing)

        def batch_of(part: list[Variant]) -> tuple[list[Variant], Batch]:
            patches = [Patch(golden.executed[instruction.address], changed) for instruction, changed in part]
            patched = patch_trials(golden, patches, golden.can_restore)
            return list(compress(part, patched.needed)), patched.batch

        batches = (batch_of(missing[n : n + _BATCH]) for n in range(0, len(missing), _BATCH))
        with closing(LocalWorkers(self._bench.run, self._jobs)) as workers:
            for part, (ends, verdicts) in run_batches(batches, workers, _spelled):
                self._outcomes |= zip(part, (verdicts[n].outcome for n in ends["verdict"].tolist()), strict=True)
        return [self._outcomes[variant] for variant in wanted]
