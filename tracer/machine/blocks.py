"""The fast engine's view: basic blocks, screened once when they are translated and then only counted."""

import numpy as np
from unicorn.unicorn_const import UC_HOOK_CODE

from tracer.compiled import Record, address_of, compiled, inlined, keep_out_of_line, shift_right, widened
from tracer.isa.base import PLAIN, X87_UNKNOWN
from tracer.isa.modes import THUMB
from tracer.machine import state
from tracer.machine.alignment import CHECKED_LATER, NEEDS_LANES, are_aligned, deciding_word, note_hooked, surely_passes
from tracer.machine.boxes import close_boxes, open_boxes, uses_boxes
from tracer.machine.decoded import NOT_DECODED, find_decoded
from tracer.machine.engine import scratch, stop, uc_emu_start, uc_hook_add, uc_hook_del
from tracer.machine.hazards import is_checked, is_idle, operand_fails
from tracer.machine.intercepts import is_stop
from tracer.machine.intervention_rows import DONE
from tracer.machine.landmarks import is_at_mark
from tracer.machine.pages import allows, find_frame, forget_code, page_of
from tracer.machine.state import BLOCK_BITS, BLOCK_SLOTS, FAST, RUNNING
from tracer.machine.thumb import allow_exits, emulators_mode
from tracer.machine.x87_stack import x87_empty_needs, x87_filled
from tracer.process import EXECUTE, PAGE, WRITE
from tracer.trace.tables import REPEAT
from tracer.words import SPREAD

_SIZE_SHIFT = 48


@inlined
def block_slot(cpu: Record, address: int, size: int) -> int:
    """The block's slot, or the free one that it would take. Neighbours get near slots, which saves page faults."""
    key, slot = address | size << _SIZE_SHIFT, (address >> 1) & (BLOCK_SLOTS - 1)
    while cpu.blocks[slot].key != key and cpu.blocks[slot].key != 0:
        slot = (slot + (shift_right(key * SPREAD, 64 - BLOCK_BITS) | 1)) & (BLOCK_SLOTS - 1)
    return slot


@compiled
def note_translation(cpu: Record, address: int, size: int) -> None:
    block = cpu.blocks[block_slot(cpu, address, size)]
    seen = block.needs & state.SEEN_IN_BOTH if block.key else 0
    block.key, block.needs = address | size << _SIZE_SHIFT, state.UNSCREENED | seen
    cpu.block_count += 1


@compiled
def _screen_x87(block: Record, decoded: Record, pushes: int, full: int, known: int) -> tuple[int, int, int]:
    """Follow the x87 stack through one instruction. Masks count from the top on entry; `known` is what is in use."""
    block.needs |= state.USES_X87
    if pushes == X87_UNKNOWN or decoded.x87_pushes == X87_UNKNOWN:
        if decoded.x87_pushes != X87_UNKNOWN or decoded.x87_full:
            block.needs |= state.MUST_STEP
        return X87_UNKNOWN, full, known
    for depth in range(8):
        bit = 1 << ((depth - pushes) & 7)
        wants_full, wants_empty = decoded.x87_full >> depth & 1, x87_empty_needs(decoded) >> depth & 1
        if known & bit and (wants_empty if full & bit else wants_full):
            block.needs |= state.MUST_STEP
        if not known & bit:
            block.x87_full |= bit * wants_full
            block.x87_empty |= bit * wants_empty
        known |= bit * (wants_full | wants_empty)
        full |= bit * (wants_full | wants_empty)
        if depth < -decoded.x87_pushes:
            full &= ~bit
    return pushes + decoded.x87_pushes, full, known


@compiled
def _screen(cpu: Record, block: Record, address: int, size: int) -> int:
    """Work out what a new block needs. Returns RUNNING, or why the emulator must stop first."""
    mode = emulators_mode(cpu)
    seen = block.needs & state.SEEN_IN_BOTH | (state.SEEN_IN_THUMB if mode else state.SEEN_IN_ARM)
    reason = _screen_in_mode(cpu, block, address, size, mode)
    block.needs |= seen
    if seen == state.SEEN_IN_BOTH and reason != state.DECODE:
        block.needs |= state.UNSCREENED | state.MUST_STEP * (reason == state.INSTRUMENT)
        return RUNNING
    return reason


@compiled
def _screen_in_mode(cpu: Record, block: Record, address: int, size: int, mode: int) -> int:
    block.needs, block.steps, block.x87_full, block.x87_empty = state.ANY_BLOCK, 0, 0, 0
    block.landmark, cpu.block_bases[cpu.block], end, first_mode = 0, 0, address + size, mode
    if allows(cpu, address, WRITE) or allows(cpu, end - 1, WRITE) or not allows(cpu, end - 1, EXECUTE):
        block.needs, block.steps, block.last, block.first = state.ANY_BLOCK | state.MUST_STEP, 1, address, NOT_DECODED
        return RUNNING
    at, instrument, pushes, full, known = address, False, 0, 0, 0
    while at < end and not block.needs & state.MUST_STEP:
        index = find_decoded(cpu, at, mode)
        decoded, cpu.subject, cpu.subject_mode = cpu.decoded[index], at, mode
        base = deciding_word(cpu, decoded, address, first_mode)
        if index == NOT_DECODED or base == NEEDS_LANES:
            block.needs = state.UNSCREENED
            return state.DECODE
        if base > 0:
            block.needs |= state.CHECK_BASES
            cpu.block_bases[cpu.block] |= 1 << base
        is_plain = decoded.hazard == PLAIN or base != CHECKED_LATER
        needs_check = is_checked(decoded) and not is_plain
        if at == address:
            block.first, block.landmark = index, decoded.landmark
            block.needs |= state.HAS_LANDMARK * (decoded.landmark > 0) | state.REPEATS * (decoded.flow == REPEAT)
            block.needs |= state.CHECK_FIRST * needs_check
        instrument |= (at != address and needs_check) or uses_boxes(decoded)
        if decoded.x87_full or decoded.x87_pushes:
            pushes, full, known = _screen_x87(block, decoded, pushes, full, known)
        block.needs |= decoded.segments << state.SEGMENT_SHIFT
        block.steps, block.last, at = block.steps + 1, at, at + decoded.size
        needs_stop = not is_plain and (mode > THUMB or not needs_check)
        needs_stop |= at == end and uses_boxes(decoded)  # no hook would follow it
        block.last_mode, mode = mode, widened(decoded.next_mode)
        if needs_stop or at > end or (at == end and mode > THUMB) or block.last == cpu.tick_address:
            block.needs |= state.MUST_STEP
    block.x87_after, block.x87_pushes = full, pushes if pushes == X87_UNKNOWN else pushes & 7
    return state.INSTRUMENT if instrument and not block.needs & state.MUST_STEP else RUNNING


@compiled
def instrument(cpu: Record, address: int) -> None:
    """Translate a block again, with the check hook on its checked instructions.

    With one code hook in place the emulator compiles a direct call to it, which outlives the hook. Hooks that stayed
    would each be searched at every call. Deleting a hook drops the blocks that start in its range, so the first
    instruction is left to the block hook.
    """
    first, last, at, mode = 0, 0, address, cpu.thread.mode
    while at <= cpu.blocks[cpu.block].last:
        decoded = cpu.decoded[find_decoded(cpu, at, mode)]
        if cpu.has_thumb:
            note_hooked(cpu, decoded)
        if at != address and is_checked(decoded) and deciding_word(cpu, decoded, address, cpu.thread.mode) < 0:
            first, last = first or at, at
        at, mode = at + decoded.size, widened(decoded.next_mode)
        if uses_boxes(decoded):
            first, last = first or at, at
    engine = cpu.engines[FAST]
    forget_code(cpu, find_frame(cpu, page_of(address)), address % PAGE, address % PAGE + 1)
    uc_hook_add(engine, scratch(cpu), UC_HOOK_CODE, cpu.check_hook, address_of(cpu), first, last)
    hook = cpu.scratch[0]
    # A run that stops before its first step. Translating outside a run would crash the emulator if its buffer filled.
    cpu.limit, cpu.quick_limit, cpu.running = cpu.thread.steps, cpu.thread.steps, True
    allow_exits(cpu)
    uc_emu_start(engine, address | cpu.thread.mode, 0, 0, 0)
    cpu.running = False
    uc_hook_del(engine, hook)
    cpu.forgotten.end = 0
    if cpu.instrumented_at == cpu.thread.steps:  # it did not last: a block with a barrier in it is dropped after a run
        cpu.step_until = cpu.thread.steps + cpu.blocks[cpu.block].steps
    cpu.instrumented_at = cpu.thread.steps


@compiled
def rewind(cpu: Record, address: int, mode: int) -> None:
    """The block was counted whole, and stopped early: take back the steps from `address` on."""
    while address <= cpu.thread.last_pc:
        cpu.thread.steps -= 1
        decoded = cpu.decoded[find_decoded(cpu, address, mode)]
        address, mode = address + max(decoded.size, 1), widened(decoded.next_mode)


@inlined
def check_instruction(cpu: Record, address: int) -> None:
    mode = cpu.thread.last_mode & THUMB
    if not (cpu.has_thumb and surely_passes(cpu, address, mode)):
        _check_instruction(cpu, address, mode)


@compiled
def _check_instruction(cpu: Record, address: int, mode: int) -> None:
    keep_out_of_line()
    decoded = cpu.decoded[find_decoded(cpu, address, mode)]
    if cpu.boxing.is_open:
        close_boxes(cpu, True)
    if uses_boxes(decoded):
        open_boxes(cpu, decoded)
    elif is_checked(decoded) and operand_fails(cpu, decoded):
        rewind(cpu, address, mode)
        cpu.step_until = cpu.thread.steps + 1
        stop(cpu, state.STEP_BLOCK, address)


@compiled
def _is_watched(cpu: Record, block: Record, address: int) -> bool:
    for n in range(cpu.intervention_count):
        intervention = cpu.interventions[n]
        if intervention.phase != DONE and (
            address <= intervention.at <= block.last
            or (intervention.intercept.entry and is_stop(cpu, intervention.intercept, address))
        ):
            return True
    return False


@inlined
def _passes_x87(cpu: Record, block: Record) -> bool:
    """Whether the stack suits the block. Asking the emulator is slow, so keep what the block will leave."""
    used = block.x87_full | block.x87_empty
    filled = x87_filled(cpu) if cpu.x87_filled < 0 and used else cpu.x87_filled
    after = (filled & ~used | block.x87_after) << (block.x87_pushes & 7)
    cpu.x87_filled = -1 if block.x87_pushes == X87_UNKNOWN else (after | after >> 8) & 0xFF
    return not (block.x87_full & ~filled or block.x87_empty & filled)


@compiled
def _must_step(cpu: Record, block: Record, address: int) -> bool:
    thread, needs = cpu.thread, block.needs
    if (
        needs & (state.MUST_STEP | thread.null_segments << state.SEGMENT_SHIFT)
        or thread.steps + block.steps > cpu.pause
    ):
        return True
    if needs & state.USES_X87 and not _passes_x87(cpu, block):
        return True
    if needs & state.CHECK_FIRST and operand_fails(cpu, cpu.decoded[block.first]):
        return True
    return cpu.watching > 0 and _is_watched(cpu, block, address)


@inlined
def _has_aligned_bases(cpu: Record, slot: int) -> bool:
    return are_aligned(cpu, widened(cpu.block_bases[slot]))


@compiled
def _enter_aligned(cpu: Record, slot: int, address: int, size: int) -> None:
    """For a block that would take the quick path, but for its alignment."""
    keep_out_of_line()
    if _has_aligned_bases(cpu, slot):
        _count(cpu, cpu.blocks[slot])
    else:
        _enter_with_care(cpu, slot, address, size)


@compiled
def _enter_with_care(cpu: Record, slot: int, address: int, size: int) -> None:
    keep_out_of_line()
    thread, block, reason = cpu.thread, cpu.blocks[slot], RUNNING
    if thread.steps >= cpu.landmark_limit:
        cpu.conditions, cpu.quick_limit = cpu.conditions | state.HAS_LANDMARK, cpu.limit
    if block.key == 0:
        note_translation(cpu, address, size)
    if block.needs & state.UNSCREENED:
        cpu.block = slot
        reason = _screen(cpu, block, address, size)
    if reason != RUNNING:
        stop(cpu, reason, address)
    elif block.needs & state.REPEATS and thread.last_pc == address and is_idle(cpu, cpu.decoded[block.first]):
        return  # the emulator comes back once more after the last iteration, only to leave
    elif thread.steps >= cpu.limit:
        stop(cpu, state.RESUME, address)
    elif is_at_mark(cpu, block.landmark):
        stop(cpu, state.AT_LANDMARK, address)
    elif address == cpu.breakpoint and thread.steps != cpu.entered_at:
        stop(cpu, state.AT_BREAKPOINT, address)
    elif _must_step(cpu, block, address) or (block.needs & state.CHECK_BASES and not _has_aligned_bases(cpu, slot)):
        cpu.step_until = thread.steps + block.steps
        stop(cpu, state.STEP_BLOCK, address)
    else:
        _count(cpu, block)
        if block.needs & state.CHECK_FIRST and uses_boxes(cpu.decoded[block.first]):
            open_boxes(cpu, cpu.decoded[block.first])


@inlined
def _count(cpu: Record, block: Record) -> None:
    cpu.thread.steps, cpu.thread.last_pc = cpu.thread.steps + block.steps, block.last
    cpu.thread.last_mode = block.last_mode
    cpu.landmark_hits[np.uint16(block.landmark)] += 1


@inlined
def enter_block(cpu: Record, address: int, size: int) -> None:
    slot = block_slot(cpu, address, size)
    block = cpu.blocks[slot]
    needs, is_usual = block.needs & cpu.conditions, cpu.thread.steps + block.steps <= cpu.quick_limit and block.key != 0
    if is_usual and not needs:
        _count(cpu, block)
    elif is_usual and needs == state.CHECK_BASES:
        _enter_aligned(cpu, slot, address, size)
    else:
        _enter_with_care(cpu, slot, address, size)
