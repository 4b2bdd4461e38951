"""Running a campaign's experiments to the end, from wherever they were left."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from injector.bench.bench import Bench
from injector.campaign.control import Control, Order
from injector.campaign.experiment import Experiment
from injector.campaign.plan import Plan
from injector.campaign.sampling import sample_size_for, shuffled
from injector.campaign.schedule import run_shards
from injector.campaign.workers import DaskWorkers, Job, LocalWorkers, Workers
from injector.results.checks import EXPERIMENT_SPAN
from injector.results.coverage import coverage_of, stretches_of
from injector.results.file import Results
from injector.results.profile import Profile, profile_of
from injector.results.timeline import PackedTimeline, packed_steps
from injector.results.writer import Described, ResultsWriter, continuing
from injector.spaces.base import Shard, target_at
from propagate.outcome import Outcome
from tracer.files import PathName
from tracer.trace.file import Trace
from tracer.trace.tables import Array


class Progress(NamedTuple):
    experiment: Experiment
    total: int  # of faults, as the counts are. Under a margin it grows
    counts: Counter[Outcome]
    order: Order | None = None  # that it has just obeyed


class _Runner:
    """One experiment. It goes in rounds, each sized by those before it, so one that resumes makes the same rounds."""

    def __init__(
        self,
        experiment: Experiment,
        number: int,
        writer: ResultsWriter,
        control: Control,
        progress: Callable[[Progress], None],
    ) -> None:
        self._experiment, self._number, self._writer = experiment, number, writer
        self._control, self._progress = control, progress
        self._counts, self._total = Counter[Outcome](), 0
        self.stopped_by: Order | None = None

    def _wanted(self) -> int:
        plan, space = self._experiment.plan, self._experiment.space.size
        return min(sample_size_for(plan.margin / 100, self._counts) if plan.margin else plan.sample or space, space)

    def _positions(self, done: int) -> Iterator[Array]:
        size, space = self._experiment.shard_size, self._experiment.space.size
        if (done, self._total) == (0, space):
            rows = self._experiment.classes or space
            return (np.arange(start, min(start + size, rows)) for start in range(0, rows, size))
        sample = shuffled(space, self._experiment.plan.seed, done, self._total)
        return (sample[start : start + size] for start in range(0, len(sample), size))

    def _report(self, order: Order | None = None) -> None:
        self._progress(Progress(self._experiment, self._total, self._counts, order))

    def _stored(self, shard: int) -> None:
        self._counts.update(self._writer.shards[shard])
        self._report()

    def _paused(self, order: Order) -> None:
        self._writer.commit()
        self._report(order)

    def _goes_on(self) -> bool:
        self.stopped_by = self._control.obey(self._paused)
        return not self.stopped_by

    def _missing(self, numbers: range, done: int) -> Iterator[tuple[int, Shard]]:
        for number, positions in zip(numbers, self._positions(done), strict=True):
            if number in self._writer.shards:
                continue
            shard = self._experiment.space.shard(positions, self._writer.target_id)
            shard.runs["position"] += self._number * EXPERIMENT_SPAN
            yield number, shard

    def run(self, workers: Workers) -> None:
        first = self._number * EXPERIMENT_SPAN
        while not self.stopped_by and (done := self._counts.total()) < (total := self._wanted()):
            rows = self._experiment.classes or total - done
            self._total, numbers = total, range(first, first - -rows // self._experiment.shard_size)
            for number in numbers:
                self._counts.update(self._writer.shards.get(number, ()))
            self._report()
            missing = self._missing(numbers, done)
            run_shards(self._experiment.golden, missing, workers, self._writer, self._stored, self._goes_on)
            first = numbers.stop
        if self.stopped_by:
            self._report(self.stopped_by)
        else:
            self._writer.finish(self._number)


def _workers(experiment: Experiment, jobs: int | None, scheduler: str | None) -> Workers:
    golden, plan = experiment.golden, experiment.plan
    job = Job(golden.trace.digest, plan.criteria, experiment.shortcuts, plan.simulator)
    if scheduler:
        return DaskWorkers(job, golden.trace.path, scheduler)
    return LocalWorkers(Bench(golden, plan.criteria, job.shortcuts).run, jobs)


def _timeline(experiment: Experiment) -> PackedTimeline:
    golden = experiment.golden
    entries, chunks = packed_steps(golden, experiment.selection)
    return PackedTimeline([target_at(golden, "", golden.instruction(entry)) for entry in entries], chunks)


def _described(experiment: Experiment) -> Described:
    run = experiment.golden, experiment.selection
    coverage, criteria = coverage_of(*run), experiment.plan.criteria
    if experiment.classes and (criteria.detect_functions or criteria.detect_statuses):
        coverage = coverage._replace(stretches=stretches_of(*run))
    profile = profile_of(*run) if experiment.plan.model == "encoding" else Profile()
    return Described(coverage, profile, _timeline(experiment) if experiment.classes else PackedTimeline())


def run_experiments(
    experiments: Sequence[Experiment],
    output: PathName,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Progress], None] = lambda _progress: None,
) -> Results:
    """Run each experiment's trials into the results file `output`. The same call again resumes.

    They run on `jobs` local processes (by default one for each core), or on the Dask cluster at `scheduler`.
    """
    with (
        continuing(output, [one.settings() for one in experiments], map(_described, experiments)) as writer,
        closing(Control(output)) as control,
    ):
        for number, experiment in enumerate(experiments):
            runner = _Runner(experiment, number, writer, control, progress)
            with closing(_workers(experiment, jobs, scheduler)) as workers:
                runner.run(workers)
            if runner.stopped_by == Order.ABORT:
                break
    return Results(output)


def run_campaign(
    golden: Trace,
    output: PathName,
    plan: Plan,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Progress], None] = lambda _progress: None,
) -> Results:
    """`run_experiments` for one plan on one golden run."""
    return run_experiments([Experiment(golden, plan)], output, jobs=jobs, scheduler=scheduler, progress=progress)
