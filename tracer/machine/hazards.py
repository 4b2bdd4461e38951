"""The checks that a processor makes before an instruction runs, and the emulator does not."""

from tracer.compiled import Array, Record, compiled, entry, inlined
from tracer.isa.base import ALIGNED, COMPARES, KEEPS_FLAGS, MASKING, MOVES_STACK, PLAIN, TESTS, TRANSCENDS, TRUNCATES
from tracer.isa.x86.registers import AF, CX, FLAGS, FP0, FXSAVE_MXCSR_OFFSET, MXCSR_BITS, MXCSR_MASKS, OF, SF, X87_MASKS
from tracer.machine.boxes import uses_boxes
from tracer.machine.engine import read_word
from tracer.machine.pages import allows, peek
from tracer.machine.stack_alignment import follow_stack, may_misalign_stack
from tracer.machine.state import cpu_at
from tracer.machine.x87_stack import x87_filled, x87_physical
from tracer.process import READ
from tracer.trace.columns import locate
from tracer.trace.tables import MEMORY, REPEAT

_VECTOR_ALIGNMENT = 16
_BIAS, _DOUBLE_BIAS = 0x3FFF, 0x3FF
CLEARED_BY_COMPARES = OF | SF | AF


@compiled
def locate_now(cpu: Record, lane: Record) -> int:
    for word in (lane.base, lane.index, lane.segment, lane.bit_offset):
        if word:
            cpu.operands[word] = read_word(cpu, word)
    return locate(lane, cpu.operands)


@entry
def locate_at(cpu_address: int, lanes: Array) -> int:
    return locate_now(cpu_at(cpu_address), lanes[0])


@inlined
def is_checked(decoded: Record) -> bool:
    return PLAIN < decoded.hazard < TESTS


@compiled
def memory_lane(cpu: Record, decoded: Record) -> int:
    """The index of the first, or -1."""
    instruction = cpu.entries[decoded.entry]
    for index in range(instruction.first_lane, instruction.first_lane + instruction.lanes):
        if cpu.lanes[index].place == MEMORY:
            return index
    return -1


@compiled
def is_out_of_range(cpu: Record, decoded: Record) -> bool:
    word = FP0 + 2 * x87_physical(cpu, 0)
    sign_and_exponent = read_word(cpu, word + 1)
    if not x87_filled(cpu) & 1:
        return True
    if decoded.hazard == TRANSCENDS:  # as the operand of a logarithm
        return abs(sign_and_exponent - _BIAS) >= _DOUBLE_BIAS or read_word(cpu, word) >= 0
    return (sign_and_exponent & (2 * _BIAS + 1)) - _BIAS >= 8 * cpu.lanes[memory_lane(cpu, decoded)].size - 1


@compiled
def operand_fails(cpu: Record, decoded: Record) -> bool:
    """Whether the emulator would get a checked instruction wrong."""
    hazard = decoded.hazard
    if uses_boxes(decoded):
        return False
    if hazard in (KEEPS_FLAGS, COMPARES):
        return hazard == COMPARES and read_word(cpu, FLAGS) & CLEARED_BY_COMPARES != 0
    if hazard in (TRUNCATES, TRANSCENDS):
        return hazard == TRANSCENDS or is_out_of_range(cpu, decoded)
    if hazard == MOVES_STACK:
        return may_misalign_stack(cpu, decoded)
    address = locate_now(cpu, cpu.lanes[memory_lane(cpu, decoded)])
    if hazard == ALIGNED:
        return address & (decoded.alignment - 1) != 0
    if hazard != MASKING and address % _VECTOR_ALIGNMENT != 0:
        return True
    if hazard == MASKING and not allows(cpu, address, READ):
        return False  # it faults
    mxcsr = MXCSR_MASKS if hazard == MASKING else peek(cpu, address + FXSAVE_MXCSR_OFFSET, 4)
    return ~peek(cpu, address, 1) & X87_MASKS != 0 or mxcsr & (MXCSR_MASKS | ~MXCSR_BITS) != MXCSR_MASKS


@compiled
def uses_misaligned_stack(cpu: Record, decoded: Record) -> bool:
    """See `tracer.machine.stack_alignment`."""
    is_off, index = follow_stack(cpu, decoded), memory_lane(cpu, decoded)
    if index < 0:
        return False
    if cpu.has_thumb:
        return decoded.alignment > 1 and locate_now(cpu, cpu.lanes[index]) & (decoded.alignment - 1) != 0
    return is_off and cpu.lanes[index].base == cpu.stack_word


@compiled
def is_misaligned(cpu: Record, decoded: Record) -> bool:
    """The check that the AC flag asks for."""
    instruction = cpu.entries[decoded.entry]
    for index in range(instruction.first_lane, instruction.first_lane + instruction.lanes):
        lane = cpu.lanes[index]
        if lane.place == MEMORY and locate_now(cpu, lane) & ((lane.size & -lane.size) - 1):
            return True
    return False


@inlined
def is_idle(cpu: Record, decoded: Record) -> bool:
    """Whether this is a repeated instruction whose count is zero."""
    return decoded.flow == REPEAT and read_word(cpu, CX) << (64 - 8 * decoded.count_size) == 0
