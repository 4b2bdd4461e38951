"""The x87 stack's overflows and underflows, which the emulator ignores."""

from tracer.compiled import Record, compiled, inlined
from tracer.isa.base import X87_UNKNOWN
from tracer.isa.x86.registers import FP0, FPSW, FPTAG
from tracer.machine.engine import read_word, set_word

_EMPTY_TAG, _TOP_SHIFT = 3, 11
_INDEFINITE_MANTISSA, _INDEFINITE_EXPONENT = -(1 << 62), 0xFFFF


@compiled
def x87_filled(cpu: Record) -> int:
    """Bit n: st(n) holds a value."""
    top, tags = read_word(cpu, FPSW) >> _TOP_SHIFT & 7, read_word(cpu, FPTAG)
    filled = 0
    for physical in range(8):
        filled |= (tags >> 2 * physical & _EMPTY_TAG != _EMPTY_TAG) << physical
    return (filled | filled << 8) >> top & 0xFF


@inlined
def x87_empty_needs(decoded: Record) -> int:
    return 1 << 7 if decoded.x87_pushes > 0 and decoded.x87_pushes != X87_UNKNOWN else 0


@compiled
def x87_physical(cpu: Record, depth: int) -> int:
    return ((read_word(cpu, FPSW) >> _TOP_SHIFT) + depth) & 7


@compiled
def _make_indefinite(cpu: Record, physical: int) -> None:
    set_word(cpu, FP0 + 2 * physical, _INDEFINITE_MANTISSA)
    set_word(cpu, FP0 + 2 * physical + 1, _INDEFINITE_EXPONENT)
    set_word(cpu, FPTAG, read_word(cpu, FPTAG) & ~(_EMPTY_TAG << 2 * physical))


@compiled
def x87_underflow(cpu: Record, decoded: Record, missing: int) -> None:
    """A processor reads an empty register as NaN, where the emulator reads what it last held.

    An empty register that is only read is lent a NaN, until `x87_take_back`.
    """
    exchanges = decoded.x87_writes & (decoded.x87_writes - 1)
    spoiled = missing | (decoded.x87_writes if missing & decoded.x87_reads and not exchanges else 0)
    for depth in range(8):
        if spoiled >> depth & 1:
            physical = x87_physical(cpu, depth)
            if not (decoded.x87_writes | x87_empty_needs(decoded)) >> depth & 1:
                cpu.repair.lent |= 1 << physical
                for word in range(2 * physical, 2 * physical + 2):
                    cpu.repair.words[word] = read_word(cpu, FP0 + word)
            _make_indefinite(cpu, physical)


@compiled
def x87_take_back(cpu: Record) -> None:
    for word in range(len(cpu.repair.words)):
        if cpu.repair.lent >> (word >> 1) & 1:
            set_word(cpu, FP0 + word, cpu.repair.words[word])
            set_word(cpu, FPTAG, read_word(cpu, FPTAG) | _EMPTY_TAG << (word & ~1))
    cpu.repair.lent = 0


@compiled
def x87_overflow(cpu: Record) -> None:
    """A push onto a full stack pushes NaN, in place of all that the instruction would do."""
    top = x87_physical(cpu, -1)
    set_word(cpu, FPSW, read_word(cpu, FPSW) & ~(7 << _TOP_SHIFT) | top << _TOP_SHIFT)
    _make_indefinite(cpu, top)


@compiled
def x87_pop(cpu: Record) -> None:
    set_word(cpu, FPTAG, read_word(cpu, FPTAG) | _EMPTY_TAG << 2 * x87_physical(cpu, 0))
    set_word(cpu, FPSW, read_word(cpu, FPSW) & ~(7 << _TOP_SHIFT) | x87_physical(cpu, 1) << _TOP_SHIFT)
