"""Counting the calls that set interventions off: those of a function from own code, their returns, and system calls.

A call is own code passing control to the function's entry or its stub, by a call or by a jump from outside it. It
returns when a return instruction leads to its return address with its frame gone, so a tail call returns with its
caller, and one that `longjmp` or an exception has left never does. Hits count across threads.
"""

from tracer.compiled import Record, compiled, inlined, layout, low_bytes, record_at, widened
from tracer.machine import state
from tracer.machine.decoded import find_decoded
from tracer.machine.engine import code_address, read_word
from tracer.machine.hazards import locate_now
from tracer.machine.intervention_rows import AT_ENTRY, AT_SYSTEM_CALL, DONE
from tracer.machine.pages import UNMAPPED, peek, permissions
from tracer.machine.state import MOST_AWAITED, NEVER
from tracer.machine.turns import is_in_call
from tracer.trace.tables import BRANCH, CALL, INDIRECT_JUMP, JUMP, MEMORY, NEXT, RETURN

SPAN = layout(start="i8", end="i8")
_span_at, _SPAN_SIZE = record_at(SPAN), SPAN.itemsize
CALL_NUMBER = 0xFFFFFFFF  # Linux ignores the rest of the register


@compiled
def _is_own(cpu: Record, address: int) -> bool:
    low, high = 0, cpu.callers.span_count
    while low < high:
        middle = (low + high) >> 1
        span = _span_at(cpu.callers.spans + middle * _SPAN_SIZE)
        if span.start <= address < span.end:
            return True
        low, high = (low, middle) if address < span.start else (middle + 1, high)
    return False


@compiled
def _change_thread(cpu: Record, intercept: Record) -> None:
    """Put the awaited calls of another thread aside, and take up those of the running one."""
    if intercept.awaited:
        innermost = cpu.awaited[intercept.awaited]
        innermost.thread, innermost.next, intercept.parked = intercept.thread, intercept.parked, intercept.awaited
    intercept.thread, before, link = cpu.thread.turn.thread, 0, widened(intercept.parked)
    while link and cpu.awaited[link].thread != intercept.thread:
        before, link = link, widened(cpu.awaited[link].next)
    intercept.awaited = link
    if link and before:
        cpu.awaited[before].next = cpu.awaited[link].next
    elif link:
        intercept.parked = cpu.awaited[link].next


@compiled
def is_stop(cpu: Record, intercept: Record, address: int) -> bool:
    """Whether `count_calls` must see the block that starts at an address."""
    if intercept.thread != cpu.thread.turn.thread:
        _change_thread(cpu, intercept)
    if address in (intercept.entry, intercept.stub):
        return _is_own(cpu, cpu.thread.last_pc)
    if not intercept.awaited:
        return False
    innermost = cpu.awaited[intercept.awaited]
    if not innermost.outer:
        return innermost.address == address
    return innermost.frame <= read_word(cpu, cpu.stack_word)  # it may have been left, for an outer one


@compiled
def _value(cpu: Record, source: Record) -> int:
    value = read_word(cpu, source.word)
    if source.in_memory:
        return peek(cpu, (value + source.displacement) & low_bytes(cpu.pointer_size), cpu.pointer_size)
    return value


@compiled
def _is_chosen(intervention: Record) -> bool:
    """Count a hit."""
    intervention.intercept.hits += 1
    intervention.hits_left -= 1
    if intervention.hits_left or not intervention.times:
        return False
    intervention.hits_left, intervention.times = intervention.every, intervention.times - 1
    return True


@compiled
def _strike(cpu: Record, number: int, call: Record) -> bool:
    """Aim at the present step, or only log that it could. Returns whether the intervention is due."""
    intervention = cpu.interventions[number]
    where = locate_now(cpu, intervention.lane)
    if intervention.intercept.pointer.word:
        where = (where + call.pointer) & low_bytes(cpu.pointer_size)
    if intervention.lane.place == MEMORY and permissions(cpu, where) == UNMAPPED:
        return False
    if intervention.intercept.logs:
        access = cpu.accesses[cpu.access_count]
        access.watch, access.step, access.pc = number, cpu.thread.steps, call.site
        access.where, access.hit = where, call.hit
        cpu.access_count += 1
        return False
    intervention.due, intervention.where = cpu.thread.steps, where
    return True


@compiled
def _forget_innermost(cpu: Record, intercept: Record) -> None:
    link = intercept.awaited
    intercept.awaited, cpu.awaited[link].outer, cpu.free_awaited = cpu.awaited[link].outer, cpu.free_awaited, link


@compiled
def _enter(cpu: Record, number: int, is_jump: bool) -> bool:
    intervention, callers = cpu.interventions[number], cpu.callers
    intercept = intervention.intercept
    frame = read_word(cpu, cpu.stack_word) + cpu.pointer_size * callers.return_address.in_memory
    while intercept.awaited and cpu.awaited[intercept.awaited].frame + is_jump <= frame:
        _forget_innermost(cpu, intercept)
    if not _is_chosen(intervention):
        return False
    if not cpu.free_awaited:
        if cpu.awaited_count + 1 == MOST_AWAITED:
            cpu.ending.by = state.BY_DEPTH
            return True
        cpu.awaited_count += 1
        cpu.free_awaited, cpu.awaited[cpu.awaited_count].outer = cpu.awaited_count, 0
    link = cpu.free_awaited
    call = cpu.awaited[link]
    call.hit, call.site, call.pointer = intercept.hits, cpu.thread.last_pc, _value(cpu, intercept.pointer)
    if intercept.on == AT_ENTRY:
        return _strike(cpu, number, call)
    call.address, call.frame = code_address(cpu, _value(cpu, callers.return_address)), frame
    cpu.free_awaited, call.outer, intercept.awaited = call.outer, intercept.awaited, link
    return False


@compiled
def _leave(cpu: Record, number: int, address: int) -> bool:
    intercept, stack, due = cpu.interventions[number].intercept, read_word(cpu, cpu.stack_word), False
    while intercept.awaited and cpu.awaited[intercept.awaited].frame <= stack:
        call = cpu.awaited[intercept.awaited]
        if call.address == address and stack - call.frame <= cpu.pointer_size:  # it may pop its result's address
            due |= _strike(cpu, number, call)
        _forget_innermost(cpu, intercept)
    return due


@inlined
def is_spent(intervention: Record) -> bool:
    return not (intervention.times or intervention.intercept.awaited or intervention.intercept.parked)


@compiled
def count_calls(cpu: Record, number: int, address: int) -> bool:
    """Before the step at an address. Returns whether the intervention is now due."""
    intervention, last = cpu.interventions[number], cpu.thread.last_pc
    intercept = intervention.intercept
    if not is_stop(cpu, intercept, address):
        return False
    decoded = cpu.decoded[find_decoded(cpu, last, cpu.thread.last_mode)]
    was_skipped = decoded.skipped_on != 0 and address == last + decoded.size
    flow, due = NEXT if was_skipped else widened(decoded.flow), False
    is_jump = flow in (JUMP, INDIRECT_JUMP, BRANCH) and not intercept.entry <= last < intercept.end
    if flow == RETURN:
        due = _leave(cpu, number, address)
    elif (flow == CALL or is_jump) and address in (intercept.entry, intercept.stub):
        due = _enter(cpu, number, is_jump)
    if not due and is_spent(intervention):
        intervention.phase = DONE
    return due


@compiled
def count_system_call(cpu: Record) -> None:
    """The last step makes the call in `cpu.call`. Say there how it is to fail. Going on after a wait is no hit."""
    call, step = cpu.call, cpu.thread.steps - 1
    call.errno, call.most_bytes, call.only_fails = 0, NEVER, False
    for number in range(cpu.intervention_count):
        intervention = cpu.interventions[number]
        intercept = intervention.intercept
        is_hit = intercept.on == AT_SYSTEM_CALL and intercept.number == call.values[0] & CALL_NUMBER
        if is_hit and step >= intercept.first_step and not is_in_call(cpu) and _is_chosen(intervention):
            call.most_bytes = min(call.most_bytes, intercept.most_bytes)
            if not call.errno:
                call.errno, call.only_fails = intercept.errno, intercept.only_fails
            if intervention.acted < 0:
                intervention.acted = step
            if is_spent(intervention):
                intervention.phase = DONE
