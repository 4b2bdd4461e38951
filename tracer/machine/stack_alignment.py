"""AArch64 refuses any access by way of a misaligned stack pointer, and ARM its lists. The emulator does not.

Checking each such access would be slow. So only the few instructions that could misalign it are checked, and then every
step is, until it is aligned again.
"""

from tracer.compiled import Record, compiled
from tracer.isa.base import MOVES_STACK
from tracer.machine.engine import read_word
from tracer.machine.state import FOLLOWS_STACK
from tracer.trace.tables import REGISTER


@compiled
def may_misalign_stack(cpu: Record, decoded: Record) -> bool:
    instruction = cpu.entries[decoded.entry]
    for index in range(instruction.first_lane, instruction.first_lane + instruction.lanes):
        lane = cpu.lanes[index]
        if lane.place == REGISTER and lane.reads and read_word(cpu, lane.word) & cpu.stack_mask:
            return True
    return decoded.misaligns


@compiled
def follow_stack(cpu: Record, decoded: Record) -> bool:
    """Asked before a step that may misalign it, and before each after that. Returns whether it is misaligned."""
    thread, is_misaligned = cpu.thread, read_word(cpu, cpu.stack_word) & cpu.stack_mask != 0
    follows = is_misaligned or (decoded.hazard == MOVES_STACK and may_misalign_stack(cpu, decoded))
    if follows != (thread.strict & FOLLOWS_STACK != 0):
        thread.strict ^= FOLLOWS_STACK
        cpu.limit = thread.steps  # stop after this step, to choose the engine afresh
    return is_misaligned
