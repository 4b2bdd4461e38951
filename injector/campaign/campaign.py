"""A campaign: its settings, and running it to the end from wherever it was left."""

import dataclasses
import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from injector.bench.bench import Bench
from injector.campaign.sampling import sample_size_for, shuffled
from injector.campaign.schedule import run_shards
from injector.campaign.workers import DaskWorkers, Job, LocalWorkers, Workers
from injector.criteria import Criteria
from injector.faults import read_fault_file
from injector.golden import Golden
from injector.results.coverage import coverage_of
from injector.results.file import Results
from injector.results.writer import ResultsWriter, continuing
from injector.spaces import SPACES
from injector.spaces.base import Shard, Space
from injector.spaces.listed import ListedSpace
from propagate.outcome import Outcome
from tracer.errors import BadInput
from tracer.files import PathName
from tracer.trace.file import Trace
from tracer.trace.tables import Array

MOST_SAMPLED = 100_000_000
_STEPS_A_SHARD = 100_000_000  # were every trial to run in full
_SHARD_SIZES = 8, 4096


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Which faults to try: a `model`'s whole space, a sample of it, or the trials of a `fault_file`."""

    model: str | None = None
    targets: Sequence[str] = ()  # none means own code
    sample: int | None = None
    margin: float | None = None  # in percentage points
    seed: int = 0
    fault_file: PathName | None = None
    shortcuts: bool = True
    criteria: Criteria = field(default_factory=Criteria)

    def __post_init__(self) -> None:
        if (self.model is None) == (self.fault_file is None):
            raise BadInput("give either --model or --faults")
        if self.model is not None and self.model not in SPACES:
            raise BadInput(f"a campaign's model is one of {', '.join(SPACES)}, not {self.model}")
        if self.fault_file is not None and (self.targets or self.sample is not None or self.margin is not None):
            raise BadInput("--faults lists the trials itself, and takes no --target, --sample or --margin")
        if self.sample is not None and self.margin is not None:
            raise BadInput("give either --sample or --margin")
        if self.sample is not None and not 1 <= self.sample <= MOST_SAMPLED:
            raise BadInput(f"--sample takes 1 to {MOST_SAMPLED:,} faults")
        if self.margin is not None and not 0.01 <= self.margin <= 50:
            raise BadInput("--margin takes 0.01 to 50 percentage points")


class Progress(NamedTuple):
    covered: str  # the code or the file that the faults are of
    space: int
    total: int  # under a margin it grows
    counts: Counter[Outcome]


class Campaign:
    def __init__(self, golden: Trace, plan: Plan) -> None:
        self.golden, self.plan = Golden(golden), plan
        program = self.golden.program
        self.selection = program.select(plan.targets) if plan.targets else program.own_code()
        self._covered = self.selection.description
        self._listed: str | None = None
        self.space = self._listed_space(plan.fault_file) if plan.fault_file else self._model_space(plan.model or "")
        least, most = _SHARD_SIZES
        self._shard_size = self.space.shard_factor * min(max(_STEPS_A_SHARD // self.golden.steps, least), most)

    def _model_space(self, model: str) -> Space:
        space = SPACES[model](self.golden, self.selection, self.plan.shortcuts)
        if not space.size:
            raise BadInput(f"there are no {model} faults in {self._covered}: the golden run does not reach it")
        return space

    def _listed_space(self, path: PathName) -> Space:
        if not (lines := dict(read_fault_file(path))):
            raise BadInput(f"{path} lists no faults")
        trials, labels = list(lines.values()), [f"{path}, line {number}: " for number in lines]
        self._covered = str(path)
        self._listed = hashlib.sha256(ascii([list(map(str, trial)) for trial in trials]).encode()).hexdigest()
        return ListedSpace(self.golden, trials, labels, self.plan.shortcuts)

    def settings(self) -> dict[str, Any]:
        golden, plan, criteria = self.golden, self.plan, self.plan.criteria
        return {
            "golden_digest": golden.trace.digest,
            "model": plan.model,
            "targets": sorted(plan.targets),
            "sample": plan.sample,
            "margin": plan.margin,
            "seed": plan.seed,
            "fault_list_digest": self._listed,
            "shortcuts": plan.shortcuts,
            **{field.name: getattr(criteria, field.name) for field in dataclasses.fields(criteria)},
            "check": criteria.check and criteria.check.identity,
            "hang_steps": golden.hang_steps(criteria.hang_steps),
            "tool_version": version("fault-tracer"),
            "golden": os.path.abspath(golden.trace.path),
            "golden_steps": golden.steps,
            "command": golden.summary.launch.argv,
            "program_digest": golden.summary.program_digest,
            "code": self.selection.description,
            "fault_file": plan.fault_file and os.path.abspath(plan.fault_file),
            "space": self.space.size,
            "shard_size": self._shard_size,
        }

    def _total(self, counts: Counter[Outcome]) -> int:
        plan = self.plan
        wanted = sample_size_for(plan.margin / 100, counts) if plan.margin else plan.sample or self.space.size
        return min(wanted, self.space.size)

    def _positions(self, done: int, total: int) -> Iterator[Array]:
        size, space = self._shard_size, self.space.size
        if (done, total) == (0, space):
            return (np.arange(start, min(start + size, space)) for start in range(0, space, size))
        sample = shuffled(space, self.plan.seed, done, total)
        return (sample[start : start + size] for start in range(0, len(sample), size))

    def run(self, writer: ResultsWriter, workers: Workers, progress: Callable[[Progress], None]) -> None:
        """In rounds, each sized by the outcomes of those before it. So a campaign that resumes makes the same ones."""
        counts, first = Counter[Outcome](), 0
        while (done := counts.total()) < (total := self._total(counts)):
            numbers = range(first, first - (done - total) // self._shard_size)

            def stored(number: int, total: int = total) -> None:
                counts.update(writer.shards.get(number, ()))
                progress(Progress(self._covered, self.space.size, total, counts))

            for number in numbers:
                counts.update(writer.shards.get(number, ()))
            progress(Progress(self._covered, self.space.size, total, counts))
            run_shards(
                self.golden, self._missing(writer, numbers, self._positions(done, total)), workers, writer, stored
            )
            first = numbers.stop
        writer.finish()

    def _missing(
        self, writer: ResultsWriter, numbers: range, positions: Iterator[Array]
    ) -> Iterator[tuple[int, Shard]]:
        for number, part in zip(numbers, positions, strict=True):
            if number not in writer.shards:
                yield number, self.space.shard(part, writer.target_id)


def run_campaign(
    golden: Trace,
    output: PathName,
    plan: Plan,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Progress], None] = lambda _progress: None,
) -> Results:
    """Run the plan's trials into the results file `output`. The same call again resumes.

    They run on `jobs` local processes (by default one for each core), or on the Dask cluster at `scheduler`.
    """
    campaign, job = Campaign(golden, plan), Job(golden.digest, plan.criteria, plan.shortcuts)
    bench = Bench(campaign.golden, plan.criteria, plan.shortcuts)
    workers: Workers = (
        DaskWorkers(job, golden.path, scheduler)
        if scheduler
        else LocalWorkers(job, bench, jobs or len(os.sched_getaffinity(0)))
    )
    with (
        closing(workers),
        continuing(output, campaign.settings(), lambda: coverage_of(campaign.golden, campaign.selection)) as writer,
    ):
        campaign.run(writer, workers, progress)
    return Results(output)
