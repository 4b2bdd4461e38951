"""Numbers of about 106 bits, each the sum of two doubles. They give the same results on every host."""

from typing import NamedTuple

from tracer.compiled import compiled, inlined

_SPLITTER = 2.0**27 + 1


class Wide(NamedTuple):
    high: float
    low: float


@inlined
def wide(number: float) -> Wide:
    return Wide(number + 0.0, 0.0)


@inlined
def exact_sum(a: float, b: float) -> Wide:
    total = a + b
    part = total - a
    return Wide(total, (a - (total - part)) + (b - part))


@inlined
def _halves(number: float) -> Wide:
    spread = _SPLITTER * number
    high = spread - (spread - number)
    return Wide(high, number - high)


@inlined
def scaled(a: Wide, power_of_two: float) -> Wide:
    return Wide(a.high * power_of_two, a.low * power_of_two)


@compiled
def add(a: Wide, b: Wide) -> Wide:
    highs, lows = exact_sum(a.high, b.high), exact_sum(a.low, b.low)
    rough = exact_sum(highs.high, highs.low + lows.high)
    return exact_sum(rough.high, rough.low + lows.low)


@compiled
def multiply(a: Wide, b: Wide) -> Wide:
    product, x, y = a.high * b.high, _halves(a.high), _halves(b.high)
    error = ((x.high * y.high - product) + x.high * y.low + x.low * y.high) + x.low * y.low
    return exact_sum(product, error + (a.high * b.low + a.low * b.high))


@compiled
def divide(a: Wide, b: Wide) -> Wide:
    quotient = a.high / b.high
    return exact_sum(quotient, add(a, multiply(b, wide(-quotient))).high / b.high)
