"""The stepping engine's view: one instruction at a time, for recording, triggers, and all that needs checking."""

from signal import SIGBUS, SIGSEGV

from tracer.compiled import Record, compiled, inlined, keep_out_of_line
from tracer.isa.base import ALIGNED, CALLS_KERNEL, DETECTS, EMULATED, MASKING, NO_EFFECT, RAISES, TESTS
from tracer.isa.x86.registers import AC, FLAGS
from tracer.machine import state
from tracer.machine.decoded import NOT_DECODED, find_decoded
from tracer.machine.engine import read_word, stop
from tracer.machine.hazards import (
    is_idle,
    is_misaligned,
    operand_fails,
    x87_empty_needs,
    x87_filled,
    x87_overflow,
    x87_underflow,
)
from tracer.machine.landmarks import is_at_mark
from tracer.machine.recorder import open_step
from tracer.machine.stand_ins import run_test
from tracer.machine.translation import note_signal
from tracer.machine.triggers import count_hits
from tracer.process import Cause
from tracer.trace.tables import REPEAT

_SIGBUS, _SIGSEGV = int(SIGBUS), int(SIGSEGV)
_BAD_SEGMENT, _MISALIGNED = int(Cause.BAD_SEGMENT), int(Cause.MISALIGNED_ACCESS)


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
        x87_underflow(cpu, decoded.x87_full & ~filled)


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
    elif hazard == ALIGNED and operand_fails(cpu, decoded):
        _raise(cpu, _SIGSEGV, _MISALIGNED, address)
    elif thread.strict & AC and not idle and is_misaligned(cpu, decoded):
        _raise(cpu, _SIGBUS, _MISALIGNED, address)
    elif hazard in (EMULATED, CALLS_KERNEL):
        stop(cpu, state.EMULATE if hazard == EMULATED else state.SYSTEM_CALL, address)
    elif hazard == NO_EFFECT:
        stop(cpu, state.RESUME, address + decoded.size)
    elif hazard == TESTS:
        stop(cpu, state.RESUME if run_test(cpu, decoded) else state.RAISED, address + decoded.size)
    elif hazard == DETECTS or (hazard == MASKING and operand_fails(cpu, decoded)):
        cpu.ending.by = state.BY_DETECTION if hazard == DETECTS else state.BY_UNMASKED_X87
        stop(cpu, state.RESUME, address)
    elif decoded.x87_full or x87_empty_needs(decoded):
        _check_x87(cpu, decoded)


@compiled
def _reason_to_wait(cpu: Record, index: int, address: int, idle: bool) -> int:
    keep_out_of_line()
    thread, decoded = cpu.thread, cpu.decoded[index]
    if thread.steps >= cpu.limit or (address == cpu.tick_address and thread.ticked_at != thread.steps):
        return state.RESUME
    if index == NOT_DECODED or (decoded.entry < 0 and (thread.strict or cpu.recorder.on or cpu.following)):
        cpu.subject = address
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
    return state.RUNNING


@inlined
def enter_instruction(cpu: Record, address: int) -> None:
    thread, index = cpu.thread, find_decoded(cpu, address)
    decoded = cpu.decoded[index]
    idle = is_idle(cpu, decoded)
    if idle and thread.last_pc == address:
        return  # the emulator comes back once more after the last iteration, only to leave
    is_special = decoded.entry < 0 or decoded.flow == REPEAT or decoded.landmark or address == cpu.tick_address
    if thread.steps >= cpu.limit or is_special or cpu.watching:
        reason = _reason_to_wait(cpu, index, address, idle)
        if reason != state.RUNNING:
            stop(cpu, reason, address)
            return
    if cpu.recorder.on:
        open_step(cpu, decoded.idle_entry if idle else decoded.entry, decoded.in_scope)
    if thread.kernel.caught:
        cpu.step_flags = read_word(cpu, FLAGS)
    thread.steps, thread.last_pc = thread.steps + 1, address
    cpu.landmark_hits[decoded.landmark] += 1
    if (
        decoded.hazard
        or decoded.x87_full
        or decoded.x87_pushes
        or thread.strict
        or decoded.segments & thread.null_segments
    ):
        _check(cpu, index, idle)
