"""Counting the hits that set interventions off: executions of an address, and accesses to a variable."""

from tracer.compiled import Record, compiled, entry, inlined
from tracer.machine.state import ARMED, DONE, ON_READ, ON_WRITE, WAITING, cpu_at
from tracer.machine.watches import follow, is_accessed, overlap
from tracer.trace.tables import MEMORY, REGISTER


@compiled
def _log(cpu: Record, number: int, step: int, after: bool) -> None:
    watch, access = cpu.interventions[number].watch, cpu.accesses[cpu.access_count]
    access.watch, access.step, access.after, access.pc = number, step, after, cpu.subject
    access.place, access.where, access.low, access.high = watch.place, watch.where, watch.low, watch.high
    cpu.access_count += 1


@inlined
def _is_last_hit(intervention: Record) -> bool:
    intervention.hits_left -= 1
    return intervention.hits_left == 0


@compiled
def _count_access(cpu: Record, number: int, step: int, pc: int, after: bool) -> bool:
    """An access by a step, or one from outside just before it. `after` means that it is a step's write."""
    intervention = cpu.interventions[number]
    if intervention.watch.logs:
        cpu.subject = pc
        _log(cpu, number, step, after)
    if intervention.phase != WAITING or not _is_last_hit(intervention):
        return False
    intervention.after, intervention.due = after, step + after
    intervention.phase = ARMED if after else WAITING
    return True


@compiled
def _count_accesses(cpu: Record, number: int, address: int, instruction: int) -> bool:
    watch, thread = cpu.interventions[number].watch, cpu.thread
    follow(cpu, watch, address)
    if watch.on == ON_READ:
        return is_accessed(cpu, watch, instruction, False) and _count_access(cpu, number, thread.steps, address, False)
    if watch.on == ON_WRITE and watch.place == MEMORY:
        return is_accessed(cpu, watch, instruction, True) and _count_access(cpu, number, thread.steps, address, True)
    # Only now does the debug information say that the register which the last step wrote holds the variable.
    if (
        watch.on == ON_WRITE
        and watch.place == REGISTER
        and cpu.last_entry >= 0
        and is_accessed(cpu, watch, cpu.last_entry, True)
    ):
        return _count_access(cpu, number, thread.steps - 1, thread.last_pc, True)
    return False


@compiled
def count_hits(cpu: Record, address: int, instruction: int) -> bool:
    """Count the coming step, once however often the emulator stops at it. Returns whether anything is now due."""
    due, step = False, cpu.thread.steps
    for number in range(cpu.intervention_count):
        intervention = cpu.interventions[number]
        if intervention.counted == step or intervention.phase == DONE:
            continue
        intervention.counted = step
        if intervention.watch.placements:
            due |= _count_accesses(cpu, number, address, instruction)
        if intervention.at == address and intervention.phase == WAITING and _is_last_hit(intervention):
            intervention.due, due = step, True
    return due


@entry
def count_outside_write(cpu_address: int, address: int, size: int) -> None:
    """The kernel or a simulator has written memory."""
    cpu = cpu_at(cpu_address)
    for number in range(cpu.intervention_count):
        watch = cpu.interventions[number].watch
        watch.low, watch.high = watch.size, 0
        if watch.on == ON_WRITE and watch.place == MEMORY and overlap(watch, address, size):
            _count_access(cpu, number, cpu.thread.steps, cpu.thread.pc, False)
