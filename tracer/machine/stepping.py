"""The stepping engine's view: one instruction at a time, for recording, triggers, and all that needs checking."""

from signal import SIGBUS, SIGFPE, SIGSEGV

from tracer.compiled import Record, compiled, inlined, keep_out_of_line
from tracer.isa.base import (
    ALIGNED,
    CALLS_KERNEL,
    COMPARES,
    DETECTS,
    EMULATED,
    MASKING,
    MOVES_STACK,
    NO_EFFECT,
    RAISES,
    TESTS,
    TRANSCENDS,
)
from tracer.isa.x86.registers import AC, FLAGS
from tracer.machine import state
from tracer.machine.boxes import close_boxes, open_boxes, uses_boxes
from tracer.machine.decoded import NOT_DECODED, find_decoded
from tracer.machine.engine import read_word, stop
from tracer.machine.hazards import (
    CLEARED_BY_COMPARES,
    is_checked,
    is_idle,
    is_misaligned,
    is_out_of_range,
    operand_fails,
    uses_misaligned_stack,
)
from tracer.machine.interventions import keep_holding
from tracer.machine.landmarks import is_at_mark
from tracer.machine.recorder import open_step
from tracer.machine.stand_ins import run_test
from tracer.machine.thumb import begin_step, finish_step, is_skipped
from tracer.machine.translation import note_signal
from tracer.machine.triggers import count_hits
from tracer.machine.x87_exceptions import note_x87_exceptions, pending_x87_exceptions
from tracer.machine.x87_functions import FYL2X, run_x87_function, x87_function
from tracer.machine.x87_stack import x87_empty_needs, x87_filled, x87_overflow, x87_underflow
from tracer.process import Cause
from tracer.trace.tables import NEXT, REPEAT

_SIGBUS, _SIGSEGV = int(SIGBUS), int(SIGSEGV)
_BAD_SEGMENT, _MISALIGNED = int(Cause.BAD_SEGMENT), int(Cause.MISALIGNED_ACCESS)
_SIGFPE, _FLOATING_POINT = int(SIGFPE), int(Cause.FLOATING_POINT_EXCEPTION)


@inlined
def _raise(cpu: Record, signal: int, cause: int, address: int) -> None:
    note_signal(cpu, signal, cause, state.NO_ADDRESS)
    stop(cpu, state.RAISED, address)


@compiled
def _check_x87(cpu: Record, decoded: Record) -> None:
    filled = x87_filled(cpu)
    if x87_empty_needs(decoded) & filled:
        x87_overflow(cpu)
        stop(cpu, state.RESUME, decoded.address + decoded.size)
    elif decoded.x87_full & ~filled:
        x87_underflow(cpu, decoded, decoded.x87_full & ~filled)
        cpu.limit = cpu.thread.steps  # stop after this step, for the repair


@inlined
def _end(cpu: Record, by: int, address: int) -> None:
    cpu.ending.by = by
    stop(cpu, state.RESUME, address)


@compiled
def _stops_for_x87_exception(cpu: Record, decoded: Record) -> bool:
    if not (cpu.thread.strict & state.FOLLOWS_X87 and decoded.x87_operation):
        return False
    certain, doubtful = pending_x87_exceptions(cpu, decoded)
    if certain and not cpu.thread.kernel.caught >> _SIGFPE & 1:
        _raise(cpu, _SIGFPE, _FLOATING_POINT, decoded.address)
    elif certain or doubtful:  # a handler would see flags that the emulator does not have
        _end(cpu, state.BY_UNMASKED_X87, decoded.address)
    elif note_x87_exceptions(cpu, decoded):
        stop(cpu, state.RESUME, decoded.address + decoded.size)
    else:
        return False
    return True


@compiled
def _stops_for_x87_function(cpu: Record, decoded: Record) -> bool:
    function = x87_function(cpu, decoded)
    if run_x87_function(cpu, function):
        stop(cpu, state.RESUME, decoded.address + decoded.size)
    elif function == FYL2X and is_out_of_range(cpu, decoded):
        stop(cpu, state.EMULATE, decoded.address)
    else:
        return False
    return True


@compiled
def _stops_for_operand(cpu: Record, decoded: Record) -> bool:
    if (decoded.hazard == MOVES_STACK and not cpu.rounds_stack) or not (
        is_checked(decoded) and operand_fails(cpu, decoded)
    ):
        return False
    if decoded.hazard == COMPARES:
        cpu.repair.cleared_flags, cpu.limit = CLEARED_BY_COMPARES, cpu.thread.steps
        return False
    if decoded.hazard == TRANSCENDS:
        return _stops_for_x87_function(cpu, decoded)
    if decoded.hazard == ALIGNED:
        _raise(cpu, decoded.signal, _MISALIGNED, decoded.address)
    elif decoded.hazard != MASKING:
        stop(cpu, state.EMULATE, decoded.address)
    elif cpu.thread.strict & state.FOLLOWS_X87:
        return False
    else:
        _end(cpu, state.BY_UNMASKED_X87, decoded.address)
    return True


@compiled
def _check(cpu: Record, index: int, idle: bool) -> None:
    """The step is counted. Stop the emulator if it must not run the instruction itself."""
    keep_out_of_line()
    thread, decoded = cpu.thread, cpu.decoded[index]
    address, hazard = decoded.address, decoded.hazard
    cpu.current = index
    if hazard == RAISES:
        _raise(cpu, decoded.signal, decoded.cause, address)
    elif decoded.segments & thread.null_segments and not idle:
        _raise(cpu, _SIGSEGV, _BAD_SEGMENT, address)
    elif (hazard == MOVES_STACK or thread.strict & state.FOLLOWS_STACK) and uses_misaligned_stack(cpu, decoded):
        _raise(cpu, _SIGBUS, _MISALIGNED, address)
    elif _stops_for_x87_exception(cpu, decoded) or _stops_for_operand(cpu, decoded):
        return
    elif thread.strict & AC and not idle and is_misaligned(cpu, decoded):
        _raise(cpu, _SIGBUS, _MISALIGNED, address)
    elif hazard in (EMULATED, CALLS_KERNEL):
        stop(cpu, state.EMULATE if hazard == EMULATED else state.SYSTEM_CALL, address)
    elif uses_boxes(decoded):
        open_boxes(cpu, decoded)
    elif hazard == NO_EFFECT:
        stop(cpu, state.RESUME, address + decoded.size)
    elif hazard == TESTS:
        stop(cpu, state.RESUME if run_test(cpu, decoded) else state.RAISED, address + decoded.size)
    elif hazard == DETECTS:
        _end(cpu, state.BY_DETECTION, address)
    elif decoded.x87_full or x87_empty_needs(decoded):
        _check_x87(cpu, decoded)


@compiled
def _reason_to_wait(cpu: Record, index: int, address: int, idle: bool) -> int:
    keep_out_of_line()
    thread, decoded = cpu.thread, cpu.decoded[index]
    if thread.steps >= cpu.limit or (address == cpu.tick_address and thread.ticked_at != thread.steps):
        return state.RESUME
    if index == NOT_DECODED or (decoded.entry < 0 and (thread.strict or cpu.recorder.on or cpu.following)):
        cpu.subject, cpu.subject_mode = address, thread.mode
        return state.DECODE
    if decoded.flow == REPEAT and thread.last_pc != address and thread.steps != cpu.entered_at:
        return state.RESUME  # in the middle of a hooked block, a TLB miss in this instruction would spoil the flags
    if is_at_mark(cpu, decoded.landmark):
        return state.AT_LANDMARK
    if cpu.watching:
        instruction = decoded.idle_entry if idle else decoded.entry
        if count_hits(cpu, address, instruction):
            return state.RESUME
        cpu.last_entry = instruction
    if cpu.holding and thread.steps != cpu.entered_at and not keep_holding(cpu, decoded.flow == REPEAT):
        return state.RESUME
    return state.RUNNING


@inlined
def enter_instruction(cpu: Record, address: int) -> None:
    if cpu.boxing.is_open:
        close_boxes(cpu, True)
    if cpu.has_thumb:
        finish_step(cpu)
    thread, index = cpu.thread, find_decoded(cpu, address, cpu.thread.mode)
    decoded = cpu.decoded[index]
    idle = is_idle(cpu, decoded)
    if thread.last_pc == address and (idle or (decoded.flow == NEXT and thread.steps != cpu.entered_at)):
        return  # the emulator comes back after a last iteration, and starts a store into its own block afresh
    idle |= is_skipped(cpu, decoded)
    is_special = decoded.entry < 0 or decoded.flow == REPEAT or decoded.landmark or address == cpu.tick_address
    if thread.steps >= cpu.limit or is_special or cpu.watching or cpu.holding:
        reason = _reason_to_wait(cpu, index, address, idle)
        if reason != state.RUNNING:
            stop(cpu, reason, address)
            return
    if cpu.recorder.on:
        open_step(cpu, decoded.idle_entry if idle else decoded.entry, decoded.in_scope)
    if thread.kernel.caught and cpu.is_x86:
        cpu.step_flags = read_word(cpu, FLAGS)
    thread.steps, thread.last_pc = thread.steps + 1, address
    cpu.landmark_hits[decoded.landmark] += 1
    if cpu.has_thumb and begin_step(cpu, decoded, idle):
        stop(cpu, state.RESUME, address + decoded.size)
    elif (
        decoded.hazard
        or decoded.x87_full
        or decoded.x87_pushes
        or thread.strict
        or decoded.segments & thread.null_segments
    ):
        _check(cpu, index, idle)
