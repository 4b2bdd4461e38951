"""From faults to the interventions that the machine makes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from injector.faults import Fault
from injector.faults.base import Change, Lowered
from injector.golden import Execution, Golden
from tracer.errors import BadInput
from tracer.machine.catalogue import lane_row
from tracer.machine.state import INTERVENTION, MOST_INTERVENTIONS, NEVER, NO_ADDRESS
from tracer.trace.tables import Array
from tracer.words import signed


class Trial(NamedTuple):
    faults: tuple[Fault, ...]
    lowered: tuple[Lowered, ...]
    activation: int | None  # until the first fault takes effect the run is the golden one, so that run tells when
    start: int  # a step up to which the golden run can stand in for this one
    rows: list[tuple[object, ...]]  # of INTERVENTION, one for each change of each fault

    def __str__(self) -> str:
        return ";".join(map(str, self.faults))

    @property
    def is_harmless(self) -> bool:
        return len(self.faults) == 1 and self.lowered[0].harmless


def intervention_row(
    change: Change, lowered: Lowered, due: int, at: int = NO_ADDRESS, hit: int = 0, every: int = 0, times: int = 1
) -> tuple[object, ...]:
    values = map(signed, (change.keep, change.flip, change.add))
    kind = lowered.after, lowered.transient, lowered.is_code
    return (due, at, hit, every, times, *values, lane_row(change.lane, 0), *kind, 0, 0, 0, 0, 0, 0)


def interventions(rows: Sequence[tuple[object, ...]]) -> Array:
    return np.array(rows, INTERVENTION)


def _trial(golden: Golden, faults: tuple[Fault, ...], lowered: tuple[Lowered, ...], steps: list[int | None]) -> Trial:
    activation = min((one.activation for one in lowered if one.activation is not None), default=None)
    alone = len(faults) == 1
    start = (activation or 0) if alone else 0
    if alone and lowered[0].permanent:
        start = golden.block_start(start)  # so that the changed block is translated once, not also from its middle
    rows = []
    for fault, one, step in zip(faults, lowered, steps, strict=True):
        repeats = {"every": fault.every, "times": fault.times or NEVER} if fault.every else {}
        if one.permanent and (alone or one.activation == activation or one.shared):
            trigger = {"due": start if alone else activation or 0}
        elif fault.at is None or (alone and not fault.every):
            trigger = {"due": NEVER if step is None else step}
        else:
            # A later encoding fault waits for its first fetch too, which tells the step at which it took effect.
            trigger = {"due": NEVER, "at": one.site or 0, "hit": 1 if alone else fault.hit or 1}
        rows += [intervention_row(change, one, **trigger, **repeats) for change in one.changes]
    if len(rows) > MOST_INTERVENTIONS:
        raise BadInput(f"a trial makes at most {MOST_INTERVENTIONS} changes, and this one has {len(rows)}")
    return Trial(faults, lowered, activation, start, rows)


def trial_of(golden: Golden, fault: Fault, trigger: Execution) -> Trial:
    """For one fault whose trigger is already found."""
    return _trial(golden, (fault,), (fault.lower(golden, trigger),), [trigger.step])


def lower(golden: Golden, trials: Sequence[tuple[Fault, ...]], labels: Sequence[str] = ()) -> Iterator[Trial]:
    """Look up the triggers of many trials in one pass. A message about a trial starts with its label."""

    def bad(number: int, fault: Fault, error: BadInput) -> BadInput:
        return BadInput(f"{labels[number] if labels else ''}{fault}: {error}")

    wanted = {}
    for number, faults in enumerate(trials):
        for fault in faults:
            try:
                wanted[fault] = fault.wanted_hit(golden)
            except BadInput as error:
                raise bad(number, fault, error) from None
    hits = golden.find_hits({hit for hit in wanted.values() if hit})
    for number, faults in enumerate(trials):
        lowered, steps = [], []
        for fault in faults:
            trigger = hits.get(hit) if (hit := wanted[fault]) else golden.execution_at(fault.step or 0)
            try:
                lowered.append(fault.lower(golden, trigger))
            except BadInput as error:
                raise bad(number, fault, error) from None
            steps.append(trigger.step if trigger else fault.step)
        yield _trial(golden, faults, tuple(lowered), steps)
