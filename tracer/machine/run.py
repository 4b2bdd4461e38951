"""The loop that runs a guest: it picks an engine, makes the interventions that are due, and asks for Python."""

from signal import SIGTRAP

from unicorn.unicorn_const import UC_ERR_INSN_INVALID

from tracer.compiled import Record, compiled, entry, inlined
from tracer.isa.base import RAISES
from tracer.isa.modes import THUMB
from tracer.isa.x86.registers import FLAGS
from tracer.machine import state
from tracer.machine.blocks import instrument, rewind
from tracer.machine.boxes import close_boxes
from tracer.machine.decoded import find_decoded, forget_all_code
from tracer.machine.engine import advance, get_word, read_word, set_word, switch_engine, uc_emu_start
from tracer.machine.interventions import act_after_step, act_before_step, cancel_armed, next_due
from tracer.machine.pages import allows, fetch_window, map_changed
from tracer.machine.recorder import close_step, settle
from tracer.machine.stand_ins import enter_kernel
from tracer.machine.state import BLOCK_SLOTS, FAST, MOST_DECODED, NEVER, RUNNING, STEPPING, cpu_at
from tracer.machine.thumb import allow_exits, finish_run
from tracer.machine.translation import note_bad_access, note_signal
from tracer.machine.triggers import finish_turn
from tracer.machine.turns import is_signalled, may_switch, next_turn, take_turns
from tracer.machine.x87_stack import x87_take_back
from tracer.process import EXECUTE
from tracer.trace.columns import CHUNK_STEPS

_SIGTRAP = int(SIGTRAP)


@compiled
def raise_signal(cpu: Record) -> int:
    """The last step has faulted, as `cpu.ending` says."""
    cancel_armed(cpu)
    if cpu.recorder.on or cpu.thread.kernel.caught >> cpu.ending.signal & 1:
        return state.SIGNAL
    cpu.ending.by = state.BY_SIGNAL
    return RUNNING


@inlined
def _count_step(thread: Record) -> None:
    thread.steps, thread.last_pc, thread.last_mode = thread.steps + 1, thread.pc, thread.mode


@compiled
def _end_step_early(cpu: Record) -> None:
    """The step at the program counter did not finish."""
    thread = cpu.thread
    if cpu.engine == FAST:
        rewind(cpu, thread.pc, thread.mode)
        _count_step(thread)
    elif cpu.ending.signal != _SIGTRAP or not cpu.is_x86:
        thread.pc, thread.mode = thread.last_pc, thread.last_mode
        if thread.kernel.caught and cpu.is_x86:  # the emulator loses the flags when a hooked instruction faults
            set_word(cpu, FLAGS, cpu.step_flags)


@compiled
def _explain_stop(cpu: Record, error: int) -> int:
    """Returns what `advance` must return, or RUNNING."""
    thread, reason = cpu.thread, cpu.stop
    if reason == RUNNING:
        thread.pc = read_word(cpu, cpu.pc_word)
        if error != UC_ERR_INSN_INVALID or (cpu.only_thumb and thread.mode == 0):
            return state.BARRIER if thread.steps < cpu.pause else RUNNING
    if reason in (RUNNING, state.REFUSED):
        cpu.ending.signal = 0
        _end_step_early(cpu)
        cpu.current = find_decoded(cpu, thread.pc, thread.mode)
        return state.EMULATE
    if reason == state.UNFETCHABLE and thread.steps < cpu.pause:
        if cpu.recorder.on:
            return state.BARRIER
        _count_step(thread)
        return raise_signal(cpu)
    if reason == state.RAISED:
        _end_step_early(cpu)
        return raise_signal(cpu)
    if reason == state.SYSTEM_CALL and enter_kernel(cpu):
        return RUNNING
    if reason == state.DECODE:
        fetch_window(cpu, cpu.subject)
    if reason == state.INSTRUMENT:
        instrument(cpu, thread.pc)
    return reason if reason < state.RESUME else RUNNING


@compiled
def _repair(cpu: Record) -> None:
    x87_take_back(cpu)
    if cpu.repair.cleared_flags:
        set_word(cpu, FLAGS, read_word(cpu, FLAGS) & ~cpu.repair.cleared_flags)
        cpu.repair.cleared_flags = 0


@inlined
def _raises_at_once(cpu: Record) -> bool:
    """Count an instruction that can only raise a signal, and spare both engines its translation."""
    thread = cpu.thread
    decoded = cpu.decoded[find_decoded(cpu, thread.pc, thread.mode)]
    if decoded.hazard != RAISES or decoded.signal == _SIGTRAP or not allows(cpu, thread.pc, EXECUTE):
        return False
    if decoded.skipped_on or not allows(cpu, thread.pc + decoded.size - 1, EXECUTE):
        return False
    note_signal(cpu, decoded.signal, decoded.cause, state.NO_ADDRESS)
    _count_step(thread)
    return True


@compiled
def _emulate(cpu: Record) -> int:
    thread = cpu.thread
    always_steps = cpu.recorder.on or thread.strict or cpu.following or cpu.holding
    if not (always_steps or cpu.watching) and _raises_at_once(cpu):
        return raise_signal(cpu)
    if thread.mode > THUMB:
        cpu.step_until = max(cpu.step_until, thread.steps + 1)
    steps_now = thread.steps < cpu.step_until or cpu.pause == thread.steps + 1
    switch_engine(cpu, STEPPING if always_steps or steps_now else FAST)
    cpu.limit = min(
        cpu.pause,
        cpu.poll,
        cpu.step_until if steps_now and not always_steps and thread.steps < cpu.step_until else NEVER,
    )
    cpu.quick_limit = min(cpu.limit, cpu.landmark_limit)
    cpu.conditions = state.USUAL_CONDITIONS | thread.null_segments << state.SEGMENT_SHIFT
    if cpu.watching or cpu.breakpoint != state.NO_ADDRESS:
        cpu.conditions |= state.ANY_BLOCK
    cpu.stop, cpu.entered_at, cpu.running, cpu.x87_filled = RUNNING, thread.steps, True, -1
    allow_exits(cpu)
    error = uc_emu_start(cpu.engines[cpu.engine], thread.pc | thread.mode & THUMB, 0, 0, 0)
    cpu.running, cpu.forgotten.end = False, 0
    if cpu.has_thumb:
        finish_run(cpu)
    if cpu.boxing.is_open:
        close_boxes(cpu, cpu.stop != state.RAISED)
    if cpu.repair.lent or cpu.repair.cleared_flags:
        _repair(cpu)
    return _explain_stop(cpu, error)


@inlined
def _chunk_end(cpu: Record) -> int:
    return cpu.recorder.chunk_start + CHUNK_STEPS if cpu.recorder.on else NEVER


@compiled
def _what_is_due(cpu: Record) -> int:
    steps = cpu.thread.steps
    if cpu.ending.by != state.GOING:
        return state.ENDED
    if cpu.following and may_switch(cpu):
        finish_turn(cpu)
    act_after_step(cpu)
    if cpu.thread.kernel.thread_count and take_turns(cpu) == state.HASTEN:
        return state.HASTEN
    if cpu.thread.pc == cpu.tick_address and cpu.thread.ticked_at != steps:
        cpu.thread.ticked_at = steps
        settle(cpu)
        return state.TICK
    if steps >= cpu.until:
        return state.PAUSED
    if steps >= cpu.thread.kernel.alarm or is_signalled(cpu):
        settle(cpu)
        return state.ALARM
    if steps >= _chunk_end(cpu):
        close_step(cpu)
        return state.CHUNK_FULL
    if act_before_step(cpu):
        return state.CODE_CHANGED
    if cpu.ending.by != state.GOING:  # by an intervention
        return state.ENDED
    return state.POLLED if steps >= cpu.poll else RUNNING


@compiled
def run_on(cpu: Record) -> int:
    """Run until there is something to tell the caller, or to ask of it."""
    reason = RUNNING
    while reason == RUNNING:
        reason = _what_is_due(cpu)
        if reason == RUNNING:
            if cpu.block_count > BLOCK_SLOTS // 4 or cpu.decoded_count > MOST_DECODED // 2:
                forget_all_code(cpu)
            cpu.pause = min(cpu.until, cpu.thread.kernel.alarm, _chunk_end(cpu), next_due(cpu), next_turn(cpu))
            reason = _emulate(cpu)
    return reason


@entry
def advance_at(cpu_address: int) -> int:
    return advance(cpu_at(cpu_address))


@entry
def raise_signal_at(cpu_address: int, address: int, needed: int) -> int:
    """For a step that Python ran. With a permission `needed`, the signal is that of a bad access to `address`."""
    cpu = cpu_at(cpu_address)
    if needed:
        note_bad_access(cpu, address, needed, cpu.thread.pc)
    return raise_signal(cpu)


@entry
def get_word_at(cpu_address: int, word: int) -> int:
    return get_word(cpu_at(cpu_address), word)


@entry
def set_word_at(cpu_address: int, word: int, value: int) -> None:
    set_word(cpu_at(cpu_address), word, value)


@entry
def map_changed_at(cpu_address: int, code_changed: bool) -> None:
    map_changed(cpu_at(cpu_address), code_changed)
