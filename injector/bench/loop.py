"""The trial loop. It returns to Python only for what the machine asks, and for ends that need the output judged."""

from injector.bench.latent import ends_with_wrong_global
from injector.bench.shortcuts import probe_anchor, probe_landmark, remember_end, set_anchor, set_end
from injector.bench.state import (
    BENIGN,
    END,
    FIRST_SIGNAL,
    HANG,
    IDLE,
    IN_TRIAL,
    SEEKING,
    TRIAL,
    UNJUDGED,
    end_at,
    loop_at,
    trial_at,
)
from tracer.compiled import Record, address_of, compiled, entry, inlined
from tracer.machine import state
from tracer.machine.engine import advance, memcpy
from tracer.machine.intervention_rows import INTERVENTION
from tracer.machine.interventions import start_interventions
from tracer.machine.snapshots import restore_bookmark, restore_checkpoint, save_bookmark, store_at
from tracer.machine.state import BOOKMARKED_STATE, CURRENT_STATE, NEVER, NO_ADDRESS, cpu_at

FINISHED = 0
_TRIAL_SIZE, _END_SIZE, _INTERVENTION_SIZE = TRIAL.itemsize, END.itemsize, INTERVENTION.itemsize


@inlined
def _trial(loop: Record) -> Record:
    return trial_at(loop.trials + loop.next * _TRIAL_SIZE)


@compiled
def _launch(loop: Record, cpu: Record, shortcuts: bool) -> None:
    trial, first = _trial(loop), cpu.interventions[0]
    memcpy(address_of(first), loop.interventions + trial.first * _INTERVENTION_SIZE, trial.count * _INTERVENTION_SIZE)
    start_interventions(cpu, trial.count)
    loop.patch = first.lane.displacement if trial.count and first.is_code and not first.transient else NO_ADDRESS
    loop.phase, loop.verdict, loop.failed_probes, loop.waypoint_count = IN_TRIAL, UNJUDGED, 0, 0
    loop.steps_run -= cpu.thread.steps
    loop.next_anchor = loop.golden_end.steps if shortcuts else NEVER
    cpu.state_key, cpu.until, cpu.poll = CURRENT_STATE, NEVER, min(loop.next_anchor + 1, loop.hang_steps)
    # A fault-free trial is the control, and must really run.
    cpu.landmark_limit = cpu.thread.steps + 1 if shortcuts and trial.count else NEVER


@compiled
def _checkpoint_before(store: Record, step: int) -> int:
    low, high = 0, store.count
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if store.checkpoints[middle].thread.steps <= step else (low, middle)
    return low


@compiled
def _begin(loop: Record, cpu: Record) -> None:
    """Bring the machine to the trial's start, or set it on its way there."""
    store, start = store_at(loop.store), _trial(loop).start if loop.shortcuts else 0
    cpu.breakpoint = NO_ADDRESS
    if store.bookmark.thread.steps == start:
        restore_bookmark(cpu, store)
        _launch(loop, cpu, loop.shortcuts)
        return
    checkpoint = _checkpoint_before(store, start)
    if store.checkpoints[checkpoint].thread.steps < store.bookmark.thread.steps < start:
        restore_bookmark(cpu, store)
    else:
        restore_checkpoint(cpu, store, checkpoint)
    start_interventions(cpu, 0)
    loop.phase, cpu.state_key = SEEKING, BOOKMARKED_STATE
    cpu.until, cpu.poll, cpu.landmark_limit = start, NEVER, NEVER


@compiled
def _rerun_following_x87(loop: Record, cpu: Record) -> None:
    """The trial has unmasked an exception, so its end depends on the flags that every earlier step has raised."""
    loop.steps_run += cpu.thread.steps
    restore_checkpoint(cpu, store_at(loop.store), 0)
    cpu.thread.strict, cpu.breakpoint = state.FOLLOWS_X87, NO_ADDRESS
    _launch(loop, cpu, False)


@compiled
def _has_ended(loop: Record, cpu: Record, reason: int, end: Record) -> bool:
    thread, ending = cpu.thread, cpu.ending
    if reason == state.ENDED:
        verdict = FIRST_SIGNAL + ending.signal if ending.by == state.BY_SIGNAL else loop.verdict
        set_end(end, verdict, thread.steps, thread.last_pc, ending.cause)
        end.latent = verdict == BENIGN and ends_with_wrong_global(loop.own_globals, cpu, store_at(loop.store))
    elif thread.steps >= loop.hang_steps:
        set_end(end, HANG, 0, NO_ADDRESS, 0)
    elif reason == state.AT_LANDMARK:
        return probe_landmark(loop, cpu, end)
    elif reason == state.AT_BREAKPOINT:
        return probe_anchor(loop, cpu, end)
    else:
        set_anchor(loop, cpu)
        return False
    return True


@entry
def run_trials(loop_address: int) -> int:
    """Returns FINISHED, a request for `Machine.serve`, or ENDED for a `verdict`. It goes on where it left off."""
    loop = loop_at(loop_address)
    cpu = cpu_at(loop.cpu)
    while loop.next < loop.count:
        if loop.phase == IDLE:
            _begin(loop, cpu)
        reason = advance(cpu)
        if reason >= state.FIRST_REQUEST:
            return reason
        if loop.phase == SEEKING:
            save_bookmark(cpu, store_at(loop.store))
            _launch(loop, cpu, loop.shortcuts)
            continue
        if cpu.ending.by == state.BY_UNMASKED_X87 and not cpu.thread.strict & state.FOLLOWS_X87:
            _rerun_following_x87(loop, cpu)
            continue
        if reason == state.ENDED and cpu.ending.by != state.BY_SIGNAL and loop.verdict == UNJUDGED:
            return reason
        end = end_at(loop.ends + loop.next * _END_SIZE)
        if _has_ended(loop, cpu, reason, end):
            if end.steps > loop.hang_steps or end.verdict == HANG:
                set_end(end, HANG, 0, NO_ADDRESS, 0)
            remember_end(loop, end)
            loop.steps_run += cpu.thread.steps
            loop.next, loop.phase = loop.next + 1, IDLE
    return FINISHED
