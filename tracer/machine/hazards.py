"""The checks that a processor makes before an instruction runs, and the emulator does not."""

from tracer.compiled import Array, Record, compiled, entry, inlined
from tracer.isa.base import ALIGNED, X87_UNKNOWN
from tracer.isa.x86.registers import CX, FP0, FPSW, FPTAG
from tracer.machine.engine import read_word, set_word
from tracer.machine.pages import peek
from tracer.machine.state import cpu_at
from tracer.trace.columns import locate
from tracer.trace.tables import MEMORY, REPEAT

_VECTOR_ALIGNMENT = 16
_X87_MASKS = 0x3F
_EMPTY_TAG, _TOP_SHIFT = 3, 11
_INDEFINITE_MANTISSA, _INDEFINITE_EXPONENT = -(1 << 62), 0xFFFF


@compiled
def locate_now(cpu: Record, lane: Record) -> int:
    for word in (lane.base, lane.index, lane.segment, lane.bit_offset):
        if word:
            cpu.operands[word] = read_word(cpu, word)
    return locate(lane, cpu.operands)


@entry
def locate_at(cpu_address: int, lanes: Array) -> int:
    return locate_now(cpu_at(cpu_address), lanes[0])


@compiled
def operand_fails(cpu: Record, decoded: Record) -> bool:
    """The check of an ALIGNED or MASKING instruction."""
    lane = cpu.entries[decoded.entry].first_lane
    while cpu.lanes[lane].place != MEMORY:
        lane += 1
    address = locate_now(cpu, cpu.lanes[lane])
    if decoded.hazard == ALIGNED:
        return address % _VECTOR_ALIGNMENT != 0
    return peek(cpu, address, 1) & _X87_MASKS != _X87_MASKS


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


@compiled
def x87_filled(cpu: Record) -> int:
    """Bit n: st(n) holds a value."""
    top, tags = read_word(cpu, FPSW) >> _TOP_SHIFT, read_word(cpu, FPTAG)
    filled = 0
    for depth in range(8):
        filled |= ((tags >> 2 * ((top + depth) & 7)) & _EMPTY_TAG != _EMPTY_TAG) << depth
    return filled


@inlined
def x87_empty_needs(decoded: Record) -> int:
    return 1 << 7 if decoded.x87_pushes > 0 and decoded.x87_pushes != X87_UNKNOWN else 0


@compiled
def _make_indefinite(cpu: Record, depth: int) -> None:
    physical = ((read_word(cpu, FPSW) >> _TOP_SHIFT) + depth) & 7
    set_word(cpu, FP0 + 2 * physical, _INDEFINITE_MANTISSA)
    set_word(cpu, FP0 + 2 * physical + 1, _INDEFINITE_EXPONENT)
    set_word(cpu, FPTAG, read_word(cpu, FPTAG) & ~(_EMPTY_TAG << 2 * physical))


@compiled
def x87_underflow(cpu: Record, missing: int) -> None:
    """A processor reads an empty register as NaN, where the emulator reads what it last held."""
    for depth in range(8):
        if missing >> depth & 1:
            _make_indefinite(cpu, depth)


@compiled
def x87_overflow(cpu: Record) -> None:
    """A push onto a full stack pushes NaN, in place of all that the instruction would do."""
    status = read_word(cpu, FPSW)
    set_word(cpu, FPSW, status & ~(7 << _TOP_SHIFT) | (((status >> _TOP_SHIFT) - 1) & 7) << _TOP_SHIFT)
    _make_indefinite(cpu, 0)
