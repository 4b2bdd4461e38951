"""From faults to the interventions that the machine makes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from injector.executions import Execution
from injector.faults import Encoding, Fault, Mutate
from injector.faults.base import Lowered
from injector.golden import Golden
from injector.interventions import Action, Change, Intercept, intervention_row
from tracer.errors import BadInput
from tracer.machine.intervention_rows import AT_SYSTEM_CALL
from tracer.machine.state import MOST_INTERVENTIONS, NEVER, NO_ADDRESS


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


def _at_call(action: Action, fault: Fault, intercept: Intercept, step: int | None, alone: bool) -> Action:
    if alone and step is None:
        return action
    if alone and intercept.on == AT_SYSTEM_CALL:
        return action._replace(hits_left=1, intercept=intercept._replace(first_step=step or 0))
    if alone and not fault.every:
        return action._replace(due=step or 0)
    return action._replace(hits_left=fault.hit or 1, intercept=intercept)


def _aimed(action: Action, lowered: Lowered) -> Sequence[Change]:
    """Without an intercept to read the pointer, the golden run's is built in."""
    if action.intercept.on or not lowered.pointer:
        return lowered.changes
    return [
        change._replace(lane=change.lane._replace(displacement=change.lane.displacement + lowered.pointer))
        for change in lowered.changes
    ]


def _action(
    golden: Golden, fault: Fault, lowered: Lowered, step: int | None, start: int, activation: int | None, alone: bool
) -> Action:
    """`step` is that of the fault's trigger in the golden run, which holds only until another fault takes effect."""
    repeats = fault.every or 0, fault.times or NEVER if fault.every else 1, fault.held_steps
    action = Action(NEVER, NO_ADDRESS, 0, *repeats, lowered.after, lowered.transient, lowered.is_code)
    if lowered.intercept:
        return _at_call(action, fault, lowered.intercept, lowered.activation, alone)
    if lowered.remapped:  # a new mapping would undo one change, so each fetch gets its own
        return action._replace(at=lowered.site or 0, hits_left=1, every=1, times=NEVER, transient=True)
    if lowered.permanent and (alone or lowered.activation == activation or lowered.shared):
        return action._replace(due=start if alone else activation or 0)
    if lowered.watch and (fault.every or not alone or (fault.held_steps and lowered.watch.may_move)):
        action = action._replace(watch=lowered.watch, after=False)
    if action.watch.on:
        return action._replace(hits_left=fault.hit or 1)
    if fault.at is not None and not alone:
        # A later encoding fault waits for its first fetch too, which tells the step at which it took effect.
        return action._replace(at=lowered.site or 0, hits_left=fault.hit or 1)
    if not alone and step is not None and lowered.site and lowered.needs_its_instruction:
        # By then the faulty run may be at another instruction, with other operands.
        return action._replace(at=lowered.site, hits_left=golden.hit_at(step))
    repeats_at_hits = fault.every and (fault.at is not None or lowered.needs_its_instruction)
    first = step if fault.has_place else lowered.activation
    return action._replace(
        due=NEVER if first is None else first, at=lowered.site or 0 if repeats_at_hits else NO_ADDRESS
    )


def _trial(golden: Golden, faults: tuple[Fault, ...], lowered: tuple[Lowered, ...], steps: list[int | None]) -> Trial:
    activation = min((one.activation for one in lowered if one.activation is not None), default=None)
    alone = len(faults) == 1
    patched = [one.site for fault, one in zip(faults, lowered, strict=True) if isinstance(fault, Encoding) and one.site]
    if golden.recoding.swaps and len(set(patched)) < len(patched):
        raise BadInput(f"{';'.join(map(str, faults))}: with --swap, join the flips in one instruction with mask=")
    mutated = [
        c.lane for fault, one in zip(faults, lowered, strict=True) if isinstance(fault, Mutate) for c in one.changes
    ]
    if len(set(mutated)) < len(mutated):
        raise BadInput(f"{';'.join(map(str, faults))}: these mistakes change the same instruction, so try them apart")
    start = (activation or 0) if alone else min(step for step in (activation or 0, *steps) if step is not None)
    if alone and lowered[0].permanent:
        start = golden.block_start(start)  # so that the changed block is translated once, not also from its middle
    actions = [_action(golden, *each, start, activation, alone) for each in zip(faults, lowered, steps, strict=True)]
    if not alone:
        actions = [one._replace(hits_before=golden.hit_counts.before(one.at, start)) for one in actions]
    rows = [
        intervention_row(action, change)
        for action, one in zip(actions, lowered, strict=True)
        for change in _aimed(action, one)
    ]
    if len(rows) > MOST_INTERVENTIONS:
        raise BadInput(f"a trial makes at most {MOST_INTERVENTIONS} changes, and this one has {len(rows)}")
    # Variables are followed, and calls counted, from the first step.
    follows = any(one.watch.placements or (one.intercept.on and not one.intercept.first_step) for one in actions)
    return Trial(faults, lowered, activation, 0 if follows else start, rows)


def trial_of(golden: Golden, fault: Fault, trigger: Execution, lowered: Lowered | None = None) -> Trial:
    """For one fault whose trigger is already found."""
    return _trial(golden, (fault,), (lowered or fault.lower(golden, trigger),), [trigger.step])


def untriggered_trial(golden: Golden, fault: Fault, lowered: Lowered) -> Trial:
    """For one fault that holds from the start."""
    return _trial(golden, (fault,), (lowered,), [None])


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
    for model in {type(fault) for fault in wanted}:
        model.look_ahead(golden, list(wanted))
    hits = golden.find_hits({hit for hit in wanted.values() if hit})
    for number, faults in enumerate(trials):
        lowered, steps = [], []
        for fault in faults:
            try:
                step, hit = fault.wanted_step(golden), wanted[fault]
                trigger = hits.get(hit) if hit else None if step is None else golden.execution_at(step)
                lowered.append(fault.lower(golden, trigger))
            except BadInput as error:
                raise bad(number, fault, error) from None
            steps.append(trigger.step if trigger else step)
        yield _trial(golden, faults, tuple(lowered), steps)
