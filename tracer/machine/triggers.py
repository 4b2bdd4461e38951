"""Counting the hits that set interventions off: executions of an address, and accesses to a variable."""

from tracer.compiled import Record, compiled, entry, inlined, widened
from tracer.machine.instances import locate, name, running, running_slot
from tracer.machine.intercepts import count_calls
from tracer.machine.intervention_rows import ARMED, DONE, NOWHERE, ON_READ, ON_WRITE, WAITING
from tracer.machine.state import cpu_at
from tracer.machine.watches import field_bits, follow, is_accessed, overlap
from tracer.trace.tables import MEMORY, REGISTER


@compiled
def _log(cpu: Record, number: int, step: int, after: bool) -> None:
    watch, access = cpu.interventions[number].watch, cpu.accesses[cpu.access_count]
    access.watch, access.step, access.after, access.pc = number, step, after, cpu.subject
    access.place, access.where = locate(cpu, watch, watch.touched)
    access.low, access.high = watch.low, watch.high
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
    watch = intervention.watch
    name(cpu, watch, watch.struck, watch.touched.slot, watch.touched.level)
    intervention.phase = ARMED if after else WAITING
    return True


@compiled
def _is_changed(cpu: Record, watch: Record) -> bool:
    """A store to a bit-field's bytes may be meant for its neighbours, so only one that changes it is a hit."""
    before, watch.bits = watch.bits, field_bits(cpu, watch)
    watch.low, watch.high = 0, watch.size
    return watch.bits != before


@inlined
def _count_past_writes(cpu: Record, number: int, address: int) -> bool:
    """Those of the last step that show only once it has run."""
    watch, thread, due = cpu.interventions[number].watch, cpu.thread, False
    if watch.is_stored_to and _is_changed(cpu, watch):
        due = _count_access(cpu, number, thread.steps - 1, thread.last_pc, True)
    is_comparable = watch.field != 0 and running(cpu, watch).place != NOWHERE
    follow(cpu, watch, address)
    # Only now does the debug information say that the register which the last step wrote holds the variable.
    is_set = cpu.last_entry >= 0 and is_accessed(cpu, watch, widened(cpu.last_entry), widened(REGISTER), True)
    seen = running(cpu, watch)
    is_set &= not seen.is_copied
    seen.is_assigned &= not is_set
    if is_set and (not is_comparable or _is_changed(cpu, watch)):
        due |= _count_access(cpu, number, thread.steps - 1, thread.last_pc, True)
    return due


@compiled
def _count_assignment(cpu: Record, number: int, address: int) -> bool:
    """It belongs to the coming step, since the last may have been a callee's or another thread's."""
    watch = cpu.interventions[number].watch
    running(cpu, watch).is_assigned, watch.low, watch.high = False, 0, watch.size
    name(cpu, watch, watch.touched, running_slot(cpu, watch), 0)
    return not watch.field and _count_access(cpu, number, cpu.thread.steps, address, False)


@compiled
def _count_writes(cpu: Record, number: int, address: int, instruction: int) -> bool:
    watch, thread, due = cpu.interventions[number].watch, cpu.thread, _count_past_writes(cpu, number, address)
    if running(cpu, watch).is_assigned:
        due |= _count_assignment(cpu, number, address)
    stores = is_accessed(cpu, watch, instruction, widened(MEMORY), True)
    if watch.field:
        watch.is_stored_to, watch.bits = stores, field_bits(cpu, watch)
    elif stores:
        due |= _count_access(cpu, number, thread.steps, address, True)
    return due


@compiled
def _count_accesses(cpu: Record, number: int, address: int, instruction: int) -> bool:
    watch = cpu.interventions[number].watch
    if watch.on == ON_WRITE:
        return _count_writes(cpu, number, address, instruction)
    follow(cpu, watch, address)
    return (
        watch.on == ON_READ
        and (
            is_accessed(cpu, watch, instruction, widened(REGISTER), False)
            or is_accessed(cpu, watch, instruction, widened(MEMORY), False)
        )
        and _count_access(cpu, number, cpu.thread.steps, address, False)
    )


@compiled
def _is_left_out(cpu: Record, address: int) -> bool:
    """Whether this hit sets off a change of the program counter, so that its instruction accesses nothing."""
    for number in range(cpu.intervention_count):
        one = cpu.interventions[number]
        is_due = one.at == address and one.phase == WAITING and one.hits_left == 1 and one.counted != cpu.thread.steps
        if is_due and one.lane.place == REGISTER and one.lane.word == cpu.pc_word:
            return True
    return False


@compiled
def count_hits(cpu: Record, address: int, instruction: int) -> bool:
    """Count the coming step, once however often the emulator stops at it. Returns whether anything is now due."""
    due, step, runs = False, cpu.thread.steps, not (cpu.following and _is_left_out(cpu, address))
    for number in range(cpu.intervention_count):
        intervention = cpu.interventions[number]
        if intervention.counted == step or intervention.phase == DONE:
            continue
        intervention.counted = step
        if intervention.watch.placements and runs:
            due |= _count_accesses(cpu, number, address, instruction)
        if intervention.intercept.entry:
            due |= count_calls(cpu, number, address)
        if intervention.at == address and intervention.phase == WAITING and _is_last_hit(intervention):
            intervention.due, due = step, True
    return due


@compiled
def finish_turn(cpu: Record) -> None:
    """Another thread may take the coming step, so see to the last one while its registers are here."""
    for number in range(cpu.intervention_count):
        watch = cpu.interventions[number].watch
        if not watch.placements or cpu.interventions[number].phase == DONE:
            continue
        if watch.on == ON_WRITE:
            _count_past_writes(cpu, number, cpu.thread.pc)
            watch.is_stored_to = False
        else:
            follow(cpu, watch, cpu.thread.pc)
    cpu.last_entry = -1


@entry
def count_outside_write(cpu_address: int, address: int, size: int) -> None:
    """The kernel or a simulator has written memory."""
    cpu = cpu_at(cpu_address)
    for number in range(cpu.intervention_count):
        watch = cpu.interventions[number].watch
        if watch.on != ON_WRITE:
            continue
        running(cpu, watch)  # it may have yet to take a step
        watch.low, watch.high = watch.size, 0
        stores = overlap(cpu, watch, widened(MEMORY), address, size)
        if stores and (not watch.field or _is_changed(cpu, watch)):
            _count_access(cpu, number, cpu.thread.steps, cpu.thread.pc, False)
