"""Working out the x87's sticky exception flags from each instruction's operands, since the emulator keeps none.

They matter only once a fault unmasks an exception, and following them means stepping. So a run does it only if it was
asked to from its first step, and otherwise ends BY_UNMASKED_X87. A flag that cannot be settled cheaply is doubtful.
"""

from typing import NamedTuple

import numpy as np

from tracer.compiled import Record, compiled, inlined, leading_zeros, shift_right, widened
from tracer.isa.x86 import x87
from tracer.isa.x86.registers import FP0, FPCW, X87_MASKS
from tracer.machine.engine import read_word
from tracer.machine.hazards import locate_now, memory_lane
from tracer.machine.pages import peek
from tracer.machine.x87_stack import x87_empty_needs, x87_filled, x87_physical
from tracer.trace.columns import sign_extend
from tracer.trace.tables import MEMORY

INVALID, DENORMAL, ZERO_DIVIDE, OVERFLOW, UNDERFLOW, INEXACT = (1 << n for n in range(6))
_MAYBE = 8  # a set of flags has the doubtful ones from this bit
_MAYBE_INEXACT, _ANYTHING = INEXACT << _MAYBE, X87_MASKS << _MAYBE
_ZERO, _FINITE, _INFINITE, _QUIET_NAN, _BAD = (1 << n for n in range(5))
_EXTENDED_BIAS = 0x3FFF
_TAME_EXPONENT = _EXTENDED_BIAS // 2 - 64  # two such numbers give no result that is out of range
_SHORT_IMAGES = (14, 94)  # the sizes of those with 16-bit fields
_TOP_BIT = -(1 << 63)


class _Number(NamedTuple):
    kind: int
    exponent: int
    mantissa: int  # with its top bit set
    flags: int  # that using it raises


@compiled
def _number(biased: int, mantissa: int, bias: int) -> _Number:
    if biased and mantissa >= 0:  # an extended format that processors no longer take
        return _Number(_BAD, 0, 0, 0)
    if biased == 2 * bias + 1:
        return _Number(_INFINITE if mantissa == _TOP_BIT else _QUIET_NAN if mantissa << 1 < 0 else _BAD, 0, 0, 0)
    if mantissa == 0:
        return _Number(_ZERO, 0, 0, 0)
    shift = leading_zeros(mantissa)
    return _Number(_FINITE, max(biased, 1) - bias - shift, mantissa << shift, 0 if biased else DENORMAL)


@inlined
def _format(size: int) -> tuple[int, int]:
    """A float's or a double's precision and bias."""
    return (24, 127) if size == 4 else (53, 1023)


@compiled
def _in_register(cpu: Record, depth: int) -> _Number:
    word = FP0 + 2 * x87_physical(cpu, depth)
    return _number(read_word(cpu, word + 1) & (2 * _EXTENDED_BIAS + 1), read_word(cpu, word), _EXTENDED_BIAS)


@compiled
def _other_operand(cpu: Record, decoded: Record) -> _Number:
    """The one that is not st(0), if there is one."""
    index = memory_lane(cpu, decoded)
    if index < 0:
        return _in_register(cpu, 63 - leading_zeros(widened(decoded.x87_reads)))
    size = widened(cpu.lanes[index].size)
    bits = peek(cpu, locate_now(cpu, cpu.lanes[index]), size)
    if decoded.x87_integer:
        magnitude = abs(sign_extend(bits, size))
        shift = leading_zeros(magnitude | 1)
        return _Number(_FINITE if magnitude else _ZERO, 63 - shift, magnitude << shift, 0)
    precision, bias = _format(size)
    biased = bits >> (precision - 1) & (2 * bias + 1)
    return _number(biased, bits << (64 - precision) & ~_TOP_BIT | (_TOP_BIT if biased else 0), bias)


@inlined
def _width(number: _Number) -> int:
    """How many bits it takes to hold the mantissa."""
    return leading_zeros(number.mantissa & -number.mantissa) + 1


@inlined
def _rounding(fewest: int, most: int, precision: int) -> int:
    """For a result whose width lies between two bounds."""
    return INEXACT if fewest > precision else _MAYBE_INEXACT if most > precision else 0


@compiled
def _of_store(number: _Number, size: int, to_integer: bool) -> int:
    if number.kind != _FINITE:
        return INVALID if number.kind == _BAD or (to_integer and number.kind != _ZERO) else 0
    if to_integer:
        if number.exponent >= 8 * size - 2:
            return INVALID if number.exponent >= 8 * size else (INVALID | INEXACT) << _MAYBE
        return INEXACT if _width(number) > number.exponent + 1 else 0
    precision, bias = _format(size)
    if abs(number.exponent) >= bias:
        return (OVERFLOW | UNDERFLOW | INEXACT) << _MAYBE
    return INEXACT if _width(number) > precision else 0


@compiled
def _of_finite(operation: int, a: _Number, b: _Number, precision: int) -> int:
    if max(abs(a.exponent), abs(b.exponent)) > _TAME_EXPONENT:
        return (OVERFLOW | UNDERFLOW | INEXACT) << _MAYBE
    if operation == x87.MULTIPLY:
        return _rounding(_width(a) + _width(b) - 1, _width(a) + _width(b), precision)
    if operation == x87.DIVIDE:
        odd_a, odd_b = shift_right(a.mantissa, 64 - _width(a)), shift_right(b.mantissa, 64 - _width(b))
        return INEXACT if np.uint64(odd_a) % np.uint64(odd_b) else _rounding(0, _width(a), precision)
    low_a, low_b = a.exponent - _width(a), b.exponent - _width(b)
    span = max(a.exponent, b.exponent) - min(low_a, low_b)
    may_cancel = low_a == low_b or abs(a.exponent - b.exponent) < 2
    return _rounding(0 if may_cancel else span - 1, span + 1, precision)


@compiled
def _of_arithmetic(operation: int, a: _Number, b: _Number, control: int) -> int:
    kinds, flags = a.kind | b.kind, a.flags | b.flags
    precision = (24, 64, 53, 64)[control >> 8 & 3]
    if kinds & (_BAD | _QUIET_NAN):
        return INVALID if kinds & _BAD or operation == x87.COMPARE else 0
    if operation in (x87.COMPARE, x87.QUIET_COMPARE):
        return flags
    if kinds == _FINITE:
        return flags | _of_finite(operation, a, b, precision)
    if operation == x87.MULTIPLY:
        return INVALID if kinds == _ZERO | _INFINITE else flags
    if operation == x87.DIVIDE:
        return INVALID if a.kind == b.kind else ZERO_DIVIDE if (a.kind, b.kind) == (_FINITE, _ZERO) else flags
    if kinds == _ZERO | _FINITE:
        width = _width(a if a.kind == _FINITE else b)
        return flags | _rounding(width, width, precision)
    return INVALID << _MAYBE if kinds == _INFINITE else flags


@compiled
def _loaded_flags(cpu: Record, decoded: Record) -> int:
    first, instruction = memory_lane(cpu, decoded), cpu.entries[decoded.entry]
    size = 0
    for index in range(first, instruction.first_lane + instruction.lanes):
        size += cpu.lanes[index].size * (cpu.lanes[index].place == MEMORY)
    status = locate_now(cpu, cpu.lanes[first]) + (2 if size in _SHORT_IMAGES else 4)
    return peek(cpu, status, 1) & X87_MASKS | cpu.thread.x87_saved << _MAYBE


@compiled
def _flags_of(cpu: Record, decoded: Record) -> int:
    operation, filled = widened(decoded.x87_operation), x87_filled(cpu)
    if decoded.x87_reads & ~filled or x87_empty_needs(decoded) & filled:
        return INVALID
    if operation == x87.LOAD_FLAGS:
        return _loaded_flags(cpu, decoded)
    if operation in (x87.QUIET, x87.OTHER):
        return 0 if operation == x87.QUIET else _ANYTHING
    top = _in_register(cpu, 0)
    if operation == x87.STORE:
        return _of_store(top, widened(cpu.lanes[memory_lane(cpu, decoded)].size), decoded.x87_integer)
    if operation == x87.ROOT:
        is_positive = sign_extend(read_word(cpu, FP0 + 2 * x87_physical(cpu, 0) + 1), 2) >= 0
        return top.flags | _MAYBE_INEXACT if is_positive and top.kind != _BAD else _ANYTHING
    other = _other_operand(cpu, decoded)
    if operation == x87.LOAD:
        return INVALID if other.kind == _BAD else other.flags
    if operation == x87.DIVIDE_INTO:
        operation, top, other = x87.DIVIDE, other, top
    return _of_arithmetic(operation, top, other, read_word(cpu, FPCW))


@compiled
def note_x87_exceptions(cpu: Record, decoded: Record) -> bool:
    """Add the coming instruction's flags. True if an exception that is not masked keeps it from having any effect."""
    thread = cpu.thread
    if decoded.x87_operation in (x87.CLEAR, x87.SAVE):
        thread.x87_saved |= (thread.x87_flags | thread.x87_flags >> _MAYBE) & X87_MASKS
    if decoded.x87_operation in (x87.CLEAR, x87.LOAD_FLAGS):
        thread.x87_flags = 0
    flags = _flags_of(cpu, decoded) if decoded.x87_operation >= x87.QUIET else 0
    thread.x87_flags |= flags
    prevents = flags & (INVALID | DENORMAL | ZERO_DIVIDE) & ~read_word(cpu, FPCW)
    return prevents != 0 and decoded.x87_operation != x87.LOAD_FLAGS


@compiled
def pending_x87_exceptions(cpu: Record, decoded: Record) -> tuple[int, int]:
    """Those that the coming instruction would take: the certain ones, and the doubtful ones."""
    unmasked, flags = ~read_word(cpu, FPCW) & X87_MASKS, cpu.thread.x87_flags
    if decoded.x87_operation < x87.QUIET:
        return 0, unmasked if decoded.x87_operation == x87.SAVE else 0  # the emulator's FNSTENV would not mask them
    return flags & unmasked, flags >> _MAYBE & unmasked
