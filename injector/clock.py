"""From a time to the golden run's first step at or after it."""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import cache, cached_property

from injector.golden_run import GoldenRun
from tracer.compiled import Array
from tracer.errors import BadInput
from tracer.machine.state import NEVER
from tracer.steps import kernel_events

_TIME = re.compile(r"(\d{1,19}(?:\.\d{1,19})?)\s*(ns|us|ms|s)?")
_NANOSECONDS = {None: 1, "ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}


def parse_time(text: str, has_own_clock: bool) -> Fraction:
    """In nanoseconds, or in the units of the program's own clock."""
    match = _TIME.fullmatch(text)
    if not match or (has_own_clock and match[2]):
        form = "a plain number, in the clock variable's units" if has_own_clock else "a number and ns, us, ms or s"
        raise BadInput(f"time={text} must be {form}")
    return Fraction(match[1]) * _NANOSECONDS[match[2]]


class Clocks:
    def __init__(self, golden: GoldenRun, readings: Callable[[str], tuple[Array, Array]]) -> None:
        self._golden = golden
        self._readings = cache(readings)

    @cached_property
    def _sleeps(self) -> list[tuple[int, int]]:
        """Steps, each with the nanoseconds slept before it. The virtual clock adds one for each step."""
        machine, sleeps = self._golden.machine(), [(0, 0)]
        for event in kernel_events(self._golden.trace):
            machine.run(event.step + 1)
            if (slept := machine.kernel_state.state.time.slept) != sleeps[-1][1]:
                sleeps.append((event.step + 1, slept))
        return sleeps

    def step_at(self, time: str, clock: str | None) -> int:
        """Past the end of the run if the time never comes."""
        wanted = parse_time(time, clock is not None)
        if clock is None:
            return min(NEVER, *(max(step, -(-(wanted - slept) // 1)) for step, slept in self._sleeps))
        steps, values = self._readings(clock)
        reached = values.searchsorted(float(wanted))
        return int(steps[reached]) if reached < len(steps) else self._golden.steps
