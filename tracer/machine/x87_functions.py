"""The x87's exponential, logarithms and arctangent in all 64 bits. With the emulator's 53, `exp` is often off."""

import math

import numpy as np

from tracer.compiled import Record, compiled, inlined, widened
from tracer.isa.x86.registers import FP0
from tracer.machine.double_double import Wide, add, divide, exact_sum, multiply, scaled, wide
from tracer.machine.engine import read_word, set_word
from tracer.machine.pages import peek
from tracer.machine.x87_stack import x87_filled, x87_physical, x87_pop

F2XM1, FYL2X, FPATAN, FYL2XP1 = 0xF0, 0xF1, 0xF3, 0xF9  # their last bytes
_BIAS, _DOUBLE_BIAS, _SIGN, _TOP_BIT = 0x3FFF, 0x3FF, 0x8000, -(1 << 63)
_SPARE_BITS = 11  # of a mantissa, beyond a double's
_TAME_EXPONENT = 400  # nothing that two such numbers lead to leaves a double's range
_NEGLIGIBLE = 2.0**-80
_LN_2 = Wide(0.6931471805599453, 2.3190468138462996e-17)
_PI = Wide(3.141592653589793, 1.2246467991473532e-16)
_ROOT_2 = math.sqrt(2)


@inlined
def x87_function(cpu: Record, decoded: Record) -> int:
    return peek(cpu, decoded.address + decoded.size - 1, 1)


@compiled
def _read(cpu: Record, depth: int) -> tuple[Wide, int]:
    """A register's mantissa, with its sign and from 1 to 2, and its exponent. The mantissa is 0 unless it is normal."""
    word = FP0 + 2 * x87_physical(cpu, depth)
    bits, top = read_word(cpu, word), read_word(cpu, word + 1)
    biased = top & _SIGN - 1
    if bits >= 0 or biased in (0, _SIGN - 1) or not x87_filled(cpu) >> depth & 1:
        return wide(0), 0
    spare = bits & (1 << _SPARE_BITS) - 1
    mantissa = exact_sum(np.float64(np.uint64(bits - spare)), np.float64(spare))
    return scaled(mantissa, (-1 if top & _SIGN else 1) * 2.0**-63), biased - _BIAS


@compiled
def _tame(cpu: Record, depth: int) -> Wide:
    """A register's value, or 0 if it is special or extreme."""
    mantissa, exponent = _read(cpu, depth)
    return scaled(mantissa, math.ldexp(1.0, exponent)) if abs(exponent) <= _TAME_EXPONENT else wide(0)


@compiled
def _write(cpu: Record, depth: int, value: Wide) -> None:
    exponent = (widened(np.float64(abs(value.high)).view(np.int64)) >> 63 - _SPARE_BITS) - _DOUBLE_BIAS
    high, low = scaled(value, math.copysign(math.ldexp(1.0, 63 - exponent), value.high))
    bits = widened(np.uint64(high)) + widened(np.rint(low))
    if high == -float(_TOP_BIT) and np.rint(2 * low) < 0:  # just below a power of two
        bits, exponent = widened(np.rint(2 * low)), exponent - 1
    word = FP0 + 2 * x87_physical(cpu, depth)
    set_word(cpu, word, bits)
    set_word(cpu, word + 1, exponent + _BIAS | _SIGN * (value.high < 0))


@compiled
def _exp_minus_one(x: Wide) -> Wide:
    total, term, n = x, x, 1
    while abs(term.high) > _NEGLIGIBLE * abs(x.high):
        n += 1
        term = divide(multiply(term, x), wide(n))
        total = add(total, term)
    return total


@compiled
def _odd_series(x: Wide, sign: float) -> Wide:
    """For a small x: with sign 1 its inverse hyperbolic tangent, and with -1 its arctangent."""
    total, power, square, n = x, x, scaled(multiply(x, x), sign), 1
    while abs(power.high) > _NEGLIGIBLE * abs(x.high):
        power, n = multiply(power, square), n + 2
        total = add(total, divide(power, wide(n)))
    return total


@compiled
def _log2_of_one_plus(x: Wide) -> Wide:
    return divide(scaled(_odd_series(divide(x, add(x, wide(2))), 1.0), 2.0), _LN_2)


@compiled
def _log2(mantissa: Wide, exponent: int) -> Wide:
    is_large = mantissa.high > _ROOT_2
    near_one = scaled(mantissa, 0.5 if is_large else 1.0)
    return add(wide(exponent + is_large), _log2_of_one_plus(add(near_one, wide(-1))))


@compiled
def _angle(y: Wide, x: Wide) -> Wide:
    rise, run = scaled(y, math.copysign(1, y.high)), scaled(x, math.copysign(1, x.high))
    is_steep = rise.high > run.high
    slope = divide(run, rise) if is_steep else divide(rise, run)
    if slope.high > _ROOT_2 - 1:
        angle = add(scaled(_PI, 0.25), _odd_series(divide(add(slope, wide(-1)), add(slope, wide(1))), -1.0))
    else:
        angle = _odd_series(slope, -1.0)
    angle = add(scaled(_PI, 0.5), scaled(angle, -1.0)) if is_steep else angle
    return scaled(add(_PI, scaled(angle, -1.0)) if x.high < 0 else angle, math.copysign(1, y.high))


@compiled
def _result(cpu: Record, function: int) -> Wide:
    x, y = _tame(cpu, 0), _tame(cpu, 1)
    if function == F2XM1 and abs(x.high) <= 1:
        return _exp_minus_one(multiply(x, _LN_2))
    if function == FYL2XP1 and abs(x.high) <= _ROOT_2 - 1:
        return multiply(y, _log2_of_one_plus(x))
    if function == FPATAN and x.high and y.high:
        return _angle(y, x)
    mantissa, exponent = _read(cpu, 0)
    return multiply(y, _log2(mantissa, exponent)) if function == FYL2X and mantissa.high > 0 else wide(0)


@compiled
def run_x87_function(cpu: Record, function: int) -> bool:
    """False, with nothing done, where an operand is special or extreme, or the result is zero."""
    result = _result(cpu, function)
    if result.high:
        _write(cpu, widened(function != F2XM1), result)
        if function != F2XM1:
            x87_pop(cpu)
    return result.high != 0
