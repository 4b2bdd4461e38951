"""Trained detectors side by side, with their checks numbered through."""

import inspect
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from injector.golden import Golden
from propagate.detectors.base import SILENT, Detector, FaultFree, IdealDetector, States, Tally, Training
from propagate.detectors.settings import Settings
from propagate.detectors.view import Facts, View, views_of
from propagate.signature import Signature
from tracer.process import End, Ending
from tracer.trace.tables import Array


def fault_free(run: Golden) -> FaultFree:
    return FaultFree(str(run.trace.path), run.steps, lambda: views_of(run.chunks(), Facts()))


def training_on(golden: Golden, runs: Sequence[Golden], settings: Sequence[str] = ()) -> Training:
    return Training(golden.program, golden.isa, [*map(fault_free, runs)], Settings(settings))


def names_of(detector: Detector | type[Detector]) -> dict[str, str]:
    kind = detector if isinstance(detector, type) else type(detector)
    return dict(detector.names) or {kind.__name__: inspect.cleandoc(kind.__doc__ or "").partition("\n")[0]}


class Panel:
    def __init__(self, detectors: Sequence[Detector]) -> None:
        self.detectors = detectors
        self.spans = [slice(*ends) for ends in pairwise(accumulate((len(one.checks) for one in detectors), initial=0))]
        self.names = {name: summary for one in detectors for name, summary in names_of(one).items()}
        self.checks = [
            check if check.detector else check._replace(detector=next(iter(names_of(one))))
            for one in detectors
            for check in one.checks
        ]
        ideal = [one for one in detectors if isinstance(one, IdealDetector)]
        self.ideal_names = {name for one in ideal for name in names_of(one)}
        self.probes = [probe for one in ideal for probe in one.probes]

    def start(self) -> list[States]:
        return [States(one) for one in self.detectors]

    def resume(self, states: Sequence[States]) -> list[States]:
        return [one.copy() for one in states]

    def alarms_in(self, views: Iterable[View], ending: Ending, steps: int) -> Array:
        """The step of each check's first alarm in a whole fault-free run."""
        watch = Watch(self, self.start())
        for view in views:
            watch.see(view)
        return watch.finish(ending, steps)


class Watch:
    """A panel's pass over one run."""

    def __init__(self, panel: Panel, states: list[States], is_counting: bool = False) -> None:
        self.states = states
        self._first, self.evaluations = np.full(len(panel.checks), SILENT), np.zeros(len(panel.checks), np.int64)
        tallies = [Tally(self._first[span], self.evaluations[span], is_counting) for span in panel.spans]
        self._each = [each for each in zip(panel.detectors, states, tallies, strict=True) if len(each[0].checks)]

    def see(self, view: View) -> None:
        for detector, states, tally in self._each:
            detector.watch(view, states.of(view), tally)

    def compare(self, signature: Signature) -> None:
        for detector, _, tally in self._each:
            if isinstance(detector, IdealDetector):
                detector.compare(signature, tally)

    def finish(self, ending: Ending | None, steps: int) -> Array:
        """The step of each check's first alarm, or SILENT if none came in time."""
        for detector, states, tally in self._each:
            for state in states.all():
                detector.finish(ending, steps, state, tally)
        if not (ending and ending.kind == End.BLOCKED):
            self._first[self._first >= steps] = SILENT
        return self._first
