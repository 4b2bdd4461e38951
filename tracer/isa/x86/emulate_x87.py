"""The x87 instructions that the emulator gets wrong, in exact arithmetic, with every exception masked."""

import math
from fractions import Fraction

from tracer.isa.base import Processor, Unsupported

_BIAS, _SPECIAL, _SIGN, _INTEGER_BIT, _QUIET_BIT = 0x3FFF, 0x7FFF, 1 << 79, 1 << 63, 1 << 62
INFINITY = _SPECIAL << 64 | _INTEGER_BIT
INDEFINITE = _SIGN | INFINITY | _QUIET_BIT  # of decimals too
_EMPTY_TAG, _TOP_SHIFT = 3, 11
_C0, _C1, _C2, _C3 = (1 << bit for bit in (8, 9, 10, 14))
_ROUNDINGS = (round, math.floor, math.ceil, math.trunc)
_DECIMAL_DIGITS = 18


def _value(bits: int) -> Fraction | None:
    """None for what is not a finite number."""
    exponent, mantissa = bits >> 64 & _SPECIAL, bits % (1 << 64)
    if exponent == _SPECIAL or (exponent and not mantissa & _INTEGER_BIT):
        return None
    return (-mantissa if bits & _SIGN else mantissa) * Fraction(2) ** (max(exponent, 1) - _BIAS - 63)


def _exponent(value: Fraction) -> int:
    """Of a number whose denominator is a power of two."""
    return value.numerator.bit_length() - value.denominator.bit_length()


def _bits(value: Fraction) -> int:
    """Of a number that fits exactly."""
    exponent = max(_exponent(value), 1 - _BIAS)
    mantissa = int(abs(value) / Fraction(2) ** (exponent - 63))
    return _SIGN * (value < 0) | (exponent + _BIAS if mantissa & _INTEGER_BIT else 0) << 64 | mantissa


def _nan_of(*operands: int) -> int:
    nans = [bits | _QUIET_BIT for bits in operands if bits & ~_SIGN > INFINITY]
    return max(nans, key=lambda bits: (bits & ~_SIGN, -bits), default=INDEFINITE)


class X87:
    def __init__(self, processor: Processor) -> None:
        self._cpu = processor

    def _physical(self, depth: int) -> int:
        return ((self._cpu.register("fpsw") >> _TOP_SHIFT) + depth) & 7

    def _get(self, depth: int) -> int:
        physical = self._physical(depth)
        is_empty = self._cpu.register("fptag") >> 2 * physical & _EMPTY_TAG == _EMPTY_TAG
        return INDEFINITE if is_empty else self._cpu.register(f"fp{physical}")

    def _update(self, name: str, mask: int, value: int) -> None:
        self._cpu.set_register(name, self._cpu.register(name) & ~mask | value & mask)

    def _put(self, depth: int, bits: int) -> None:
        self._cpu.set_register(f"fp{self._physical(depth)}", bits)
        self._update("fptag", _EMPTY_TAG << 2 * self._physical(depth), 0)

    def pop(self) -> None:
        self._update("fptag", _EMPTY_TAG << 2 * self._physical(0), -1)
        self._update("fpsw", 7 << _TOP_SHIFT, self._physical(1) << _TOP_SHIFT)

    def truncated(self, size: int) -> int:
        value, limit = _value(self._get(0)), 1 << 8 * size - 1
        return limit if value is None or abs(value) >= limit else math.trunc(value)

    def decimal(self) -> int:
        value = _value(self._get(0))
        whole = None if value is None else abs(_ROUNDINGS[self._cpu.register("fpcw") >> 10 & 3](value))
        if whole is None or whole >= 10**_DECIMAL_DIGITS:
            return INDEFINITE
        return self._get(0) & _SIGN | int(str(whole), 16)

    def remainder(self, to_nearest: bool) -> None:
        first, second = self._get(0), self._get(1)
        dividend, divisor, conditions = _value(first), _value(second), 0
        if dividend is not None and divisor:
            distance = _exponent(dividend) - _exponent(divisor) if dividend else 0
            if partial := distance >= 64:  # processors differ in how far one step goes; this is AMD's way
                divisor *= 2 ** (distance - 32 - distance % 32)
            quotient = (round if to_nearest and not partial else math.trunc)(dividend / divisor)
            result = _bits(dividend - quotient * divisor) or first & _SIGN
            conditions = _C2 if partial else sum(bit for n, bit in enumerate((_C1, _C3, _C0)) if abs(quotient) >> n & 1)
        else:
            result = first if dividend is not None and second & ~_SIGN == INFINITY else _nan_of(first, second)
        self._put(0, result)
        self._update("fpsw", _C0 | _C1 | _C2 | _C3, conditions)

    def logarithm(self) -> None:
        """FYL2X of what is no positive double."""
        x, y = self._get(0), self._get(1)
        if x & ~_SIGN > INFINITY or y & ~_SIGN > INFINITY or (x > _SIGN):
            result = _nan_of(x, y)
        elif x in (0, _SIGN, INFINITY):
            result = INFINITY | (y if x == INFINITY else ~y) & _SIGN if y & ~_SIGN else INDEFINITE
        else:
            raise Unsupported("the logarithm of an extreme long double")
        self._put(1, result)
        self.pop()
