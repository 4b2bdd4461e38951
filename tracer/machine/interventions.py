"""Changing a register or memory at a step or at a hit. Every fault model comes down to this."""

import numpy as np

from tracer.compiled import Record, compiled, entry, inlined, low_bytes, shift_right, widened
from tracer.isa.base import LONGEST_INSTRUCTION
from tracer.machine.engine import get_word, set_word
from tracer.machine.hazards import locate_now
from tracer.machine.instances import locate
from tracer.machine.intercepts import is_spent
from tracer.machine.intervention_rows import (
    ARMED,
    DONE,
    HOLDING,
    NOWHERE,
    SIGN_EXTENDED,
    SKIPPING,
    TO_UNDO,
    WAITING,
    WHOLE,
    WIDENED,
)
from tracer.machine.pages import UNMAPPED, allows, peek, permissions, poke
from tracer.machine.recorder import note_change, settle, step_writes
from tracer.machine.state import NEVER, NO_ADDRESS, cpu_at
from tracer.machine.thumb import pass_over
from tracer.machine.turns import is_unfinished
from tracer.machine.watches import aim_at_nearest, field_bits, follow
from tracer.machine.x87_formats import narrowed, store_widened
from tracer.process import EXECUTE, MOST_THREADS
from tracer.trace.columns import sign_extend
from tracer.trace.tables import BY_FAULT, MEMORY, REGISTER
from tracer.words import WORD

_LOCK_PREFIX = 0xF0


@inlined
def _counts_hits(intervention: Record) -> bool:
    return intervention.at != NO_ADDRESS or intervention.watch.on != 0


@compiled
def _take_stock(cpu: Record) -> None:
    cpu.watching = cpu.following = cpu.holding = 0
    for n in range(cpu.intervention_count):
        intervention = cpu.interventions[n]
        if intervention.phase != DONE:
            cpu.following += intervention.watch.placements > 0
            cpu.watching += (
                intervention.watch.placements > 0 or intervention.at != NO_ADDRESS or intervention.intercept.entry != 0
            )
            cpu.holding += intervention.phase == HOLDING


@compiled
def start_interventions(cpu: Record, count: int) -> None:
    """The caller has filled in the first `count`."""
    cpu.intervention_count, cpu.last_entry = count, -1
    cpu.awaited_count = cpu.free_awaited = cpu.recursion_count = 0
    for n in range(count):
        intervention = cpu.interventions[n]
        intervention.phase, intervention.acted, intervention.counted = WAITING, -1, -1
        intervention.watch.first_instances = n * MOST_THREADS
        intervention.hits_left -= intervention.hits_before * (cpu.thread.steps > 0)
    _take_stock(cpu)


@entry
def start_interventions_at(cpu_address: int, count: int) -> None:
    start_interventions(cpu_at(cpu_address), count)


@compiled
def next_due(cpu: Record) -> int:
    """The step of the next action. Code that waits to be mapped has none."""
    due = NEVER
    for n in range(cpu.intervention_count):
        if cpu.interventions[n].due > cpu.thread.steps:
            due = min(due, cpu.interventions[n].due)
    return due


@compiled
def is_pending(cpu: Record) -> bool:
    pending = False
    for n in range(cpu.intervention_count):
        pending |= cpu.interventions[n].phase != DONE
    return pending


@inlined
def _read(cpu: Record, intervention: Record) -> int:
    lane = intervention.lane
    if intervention.form == WIDENED:
        return narrowed(cpu, intervention.where, widened(intervention.value_size))
    if lane.place == MEMORY:
        return peek(cpu, intervention.where, lane.size)
    return shift_right(get_word(cpu, intervention.where), lane.shift) & low_bytes(lane.size)


@compiled
def _write(cpu: Record, intervention: Record, value: int) -> None:
    lane, where, recorder = intervention.lane, intervention.where, cpu.recorder
    is_steps_own = intervention.after and (
        lane.place != MEMORY or step_writes(cpu, where, value ^ _read(cpu, intervention))
    )
    if not is_steps_own:
        settle(cpu)
    if intervention.form == WIDENED:
        store_widened(cpu, where, widened(intervention.value_size), value)
        recorder.stale = BY_FAULT
        return
    if intervention.form == SKIPPING:
        pass_over(cpu, value)
    if intervention.form == SIGN_EXTENDED:
        value = sign_extend(value, widened(intervention.value_size)) & low_bytes(lane.size)
    if lane.place != MEMORY:
        set_word(cpu, where, get_word(cpu, where) & ~(low_bytes(lane.size) << lane.shift) | value << lane.shift)
        recorder.stale = BY_FAULT
        if where == cpu.pc_word:
            cpu.thread.last_pc = NO_ADDRESS
        return
    if recorder.on and not is_steps_own:
        note_change(cpu, MEMORY, where, lane.size, peek(cpu, where, lane.size), value, BY_FAULT)
    poke(cpu, where, lane.size, value)


@compiled
def _toggle_fields(cpu: Record) -> None:
    """Called before and after a fault's change, this keeps it from passing for the program's write to a bit-field."""
    for n in range(cpu.intervention_count):
        watch = cpu.interventions[n].watch
        if watch.field:
            watch.bits ^= field_bits(cpu, watch)


@compiled
def _corrupt(cpu: Record, intervention: Record) -> None:
    size = widened(intervention.lane.size if intervention.form == WHOLE else intervention.value_size)
    old = _read(cpu, intervention) & low_bytes(size)
    new = (((old & intervention.keep) ^ intervention.flip) + intervention.add) & low_bytes(size)
    if intervention.add_real:
        new = _add_real(new, size, intervention.add_real)
    if new != old:
        _toggle_fields(cpu)
        _write(cpu, intervention, new)
        _toggle_fields(cpu)
    intervention.undo = old
    if intervention.acted < 0:
        intervention.acted, intervention.acted_at = cpu.thread.steps - intervention.after, intervention.where
        intervention.old, intervention.new = old, new


@compiled
def _add_real(bits: int, size: int, amount: float) -> int:
    if size == WORD:
        return widened(np.float64(np.int64(bits).view(np.float64) + amount).view(np.int64))
    return widened(np.float32(np.uint32(bits).view(np.float32) + amount).view(np.uint32))


@compiled
def _hold(cpu: Record, intervention: Record) -> None:
    """It is due again at its last step, and `keep_holding` sees to those between. No hook sees a wild jump's target."""
    steps = 1 if intervention.lane.place != MEMORY and intervention.where == cpu.pc_word else intervention.hold
    intervention.phase, intervention.due, intervention.after = HOLDING, min(cpu.thread.steps + steps, NEVER), False
    intervention.hold -= steps
    if intervention.watch.first_placement < 0:
        intervention.watch.placements = 0  # it stays where it is, and counts no more hits
    intervention.at = NO_ADDRESS
    _take_stock(cpu)


@compiled
def _schedule_next(cpu: Record, intervention: Record) -> None:
    if intervention.intercept.on:
        intervention.due = NEVER
        if is_spent(intervention):
            intervention.phase = DONE
            _take_stock(cpu)
        return
    triggered = intervention.due - (intervention.phase != WAITING)
    if intervention.hold > 0:
        _hold(cpu, intervention)
        return
    intervention.times -= 1
    intervention.phase = WAITING if intervention.times > 0 else DONE
    intervention.due, intervention.hits_left = NEVER, intervention.every
    if intervention.phase == WAITING and not _counts_hits(intervention):
        intervention.due = triggered + intervention.every
    if intervention.phase == DONE and (cpu.watching or cpu.holding):
        _take_stock(cpu)


@compiled
def _aim_at_variable(cpu: Record, intervention: Record) -> bool:
    """Point the lane at the variable, where it was last seen. False if that is nowhere."""
    watch, lane = intervention.watch, intervention.lane
    place, where = locate(cpu, watch, watch.struck)
    start = where + intervention.offset
    lane.place, lane.shift = (MEMORY, 0) if place == MEMORY else (REGISTER, 8 * (start % WORD))
    intervention.where = start if place == MEMORY else start // WORD
    return place != NOWHERE


@compiled
def cancel_armed(cpu: Record) -> None:
    """The step faulted, so it wrote nothing to corrupt."""
    for n in range(cpu.intervention_count):
        if cpu.interventions[n].phase == ARMED:
            _schedule_next(cpu, cpu.interventions[n])


@compiled
def act_after_step(cpu: Record) -> None:
    for n in range(cpu.intervention_count):
        intervention = cpu.interventions[n]
        if intervention.phase == ARMED and intervention.due <= cpu.thread.steps:
            has_written = not is_unfinished(cpu)
            if has_written and (not intervention.watch.placements or _aim_at_variable(cpu, intervention)):
                _corrupt(cpu, intervention)
            _schedule_next(cpu, intervention)


@compiled
def _trigger(cpu: Record, intervention: Record) -> bool:
    if intervention.watch.placements:
        follow(cpu, intervention.watch, cpu.thread.pc)
        if not intervention.watch.on and intervention.phase == WAITING:
            aim_at_nearest(cpu, intervention.watch)
        if not _aim_at_variable(cpu, intervention):
            _schedule_next(cpu, intervention)
            return False
    elif intervention.phase == WAITING and not intervention.intercept.on:
        intervention.where = locate_now(cpu, intervention.lane)
    if intervention.at != NO_ADDRESS:
        intervention.counted = cpu.thread.steps  # it may have been due by its step, and this hit is the first
    if intervention.after:
        intervention.phase, intervention.due = ARMED, cpu.thread.steps + 1
        return False
    if intervention.is_code and not allows(cpu, intervention.where, EXECUTE):
        return False  # not yet mapped
    if intervention.lane.place != MEMORY or permissions(cpu, intervention.where) != UNMAPPED:
        _corrupt(cpu, intervention)
        if intervention.transient:
            intervention.phase, intervention.due = TO_UNDO, cpu.thread.steps + 1
            return True
    _schedule_next(cpu, intervention)
    return True


@inlined
def _slipped(cpu: Record, intervention: Record) -> int:
    """The held bits that have another value now."""
    if intervention.watch.placements and not _aim_at_variable(cpu, intervention):
        return 0
    old = _read(cpu, intervention)
    bits = (old & intervention.keep ^ intervention.flip ^ old) & low_bytes(intervention.lane.size)
    return (
        0 if bits and intervention.lane.place == MEMORY and permissions(cpu, intervention.where) == UNMAPPED else bits
    )


@inlined
def _can_change_in_a_hook(cpu: Record, intervention: Record, bits: int) -> bool:
    """Not what the running block was translated for: code, or a control word."""
    where = intervention.where
    if intervention.lane.place == MEMORY:
        return not (allows(cpu, where, EXECUTE) or allows(cpu, where + intervention.lane.size - 1, EXECUTE))
    return not bits << intervention.lane.shift & cpu.fixed_bits[where]


@inlined
def keep_holding(cpu: Record, repeats: bool) -> bool:
    """From the hook before a step. False if the emulator must stop for it, as where the step `repeats`."""
    for n in range(cpu.intervention_count):
        intervention = cpu.interventions[n]
        bits = _slipped(cpu, intervention) if intervention.phase == HOLDING else 0
        if bits:
            if repeats or cpu.recorder.on or not _can_change_in_a_hook(cpu, intervention, bits):
                return False
            _corrupt(cpu, intervention)
    return True


@compiled
def _restore_held(cpu: Record, intervention: Record) -> bool:
    if intervention.watch.placements:
        follow(cpu, intervention.watch, cpu.thread.pc)
    if not _slipped(cpu, intervention):
        return False
    _corrupt(cpu, intervention)
    return True


@compiled
def _is_near_lock(cpu: Record, address: int) -> bool:
    found = False
    for near in range(address - LONGEST_INSTRUCTION, address + LONGEST_INSTRUCTION):
        found |= peek(cpu, near, 1) == _LOCK_PREFIX
    return found


@compiled
def _act_on_due(cpu: Record) -> bool:
    for n in range(cpu.intervention_count):
        intervention = cpu.interventions[n]
        if intervention.phase == TO_UNDO and intervention.due <= cpu.thread.steps:
            _write(cpu, intervention, intervention.undo)
            _schedule_next(cpu, intervention)
        due = intervention.phase in (WAITING, HOLDING) and intervention.due <= cpu.thread.steps
        acted = (
            _trigger(cpu, intervention) if due else intervention.phase == HOLDING and _restore_held(cpu, intervention)
        )
        if acted and intervention.lane.place == MEMORY:
            cpu.subject = intervention.where
            if cpu.is_x86 and allows(cpu, intervention.where, EXECUTE) and _is_near_lock(cpu, intervention.where):
                return True
    return False


@compiled
def act_before_step(cpu: Record) -> bool:
    """Returns early, and True, when it may have made code that is unsafe to translate: `cpu.subject` says where."""
    pc = cpu.thread.pc
    is_unsafe = _act_on_due(cpu)
    if cpu.thread.pc != pc:  # another instruction takes this step: the old one writes nothing, and the new is a hit
        cancel_armed(cpu)
        for n in range(cpu.intervention_count):
            cpu.interventions[n].counted = -1
    return is_unsafe
