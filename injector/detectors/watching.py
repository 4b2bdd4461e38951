"""The one pass over a trial that all detectors and its signature share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from injector.criteria import Judge
from injector.detectors.outputs import GoldenOutput
from injector.detectors.panel import Panel, Watch
from injector.golden import Golden
from injector.rerun import Rerun, Rerunner
from injector.trials import Trial
from propagate.detectors.base import States
from propagate.detectors.view import Facts, Past, cut_into_views, views_of
from propagate.signature import Comparer, Signature
from tracer.process import KernelEvent
from tracer.trace.tables import Array, Chunk


class _Checkpoint(NamedTuple):
    states: list[States]
    pasts: dict[int, Past]  # by thread


class Watched(NamedTuple):
    rerun: Rerun
    signature: Signature
    alarms: Array  # the step of each check's first alarm, or SILENT
    wrong_output: int | None  # the step of the first system call that put out what the criteria refuse


class Watcher:
    def __init__(self, golden: Golden, judge: Judge, panel: Panel, probes: Sequence[str] = ()) -> None:
        self._panel, self._rerunner = panel, Rerunner(golden, judge)
        self._comparer = Comparer(self._rerunner.golden_run, golden.program, golden.isa, [*probes, *panel.probes])
        self._facts, self._machines = Facts(), self._rerunner.machines
        self._checkpoints: dict[int, _Checkpoint] = {}
        self._output = GoldenOutput(golden.trace, judge)
        watch, pasts = Watch(panel, panel.start(), is_counting=True), dict[int, Past]()
        for step, chunks in self._rerunner.golden_stretches():
            self._checkpoints[step] = _Checkpoint(panel.resume(watch.states), pasts.copy())
            for view in views_of(chunks, self._facts, pasts):
                watch.see(view)
        self.golden_alarms = watch.finish(golden.summary.ending, golden.steps)
        self.costs = watch.evaluations + np.array([check.cost for check in panel.checks], np.int64)

    def watch(self, trial: Trial) -> Watched:
        rerun = self._rerunner.run(trial)
        if self._machines != self._rerunner.machines:
            self._facts, self._machines = Facts(), self._rerunner.machines
        checkpoint, run = self._checkpoints[rerun.first_step], rerun.run
        watch = Watch(self._panel, self._panel.resume(checkpoint.states))
        events: list[KernelEvent] = []

        def watched() -> Iterator[Chunk]:
            pasts = checkpoint.pasts.copy()
            for chunk in run.chunks():
                for view in cut_into_views(chunk, run.code, self._facts, pasts, rerun.miswrites):
                    watch.see(view)
                events.extend(chunk.events)
                yield chunk

        chunks = watched()  # each is decoded once, and shown to the detectors on its way to the comparison
        signature = self._comparer.signature(run._replace(chunks=lambda: chunks), trial.activation, rerun.exits)
        for _ in chunks:
            pass
        watch.compare(signature)
        return Watched(rerun, signature, watch.finish(rerun.ending, rerun.steps), self._output.first_wrong(events))
