"""Watchdogs and heartbeats. Time is counted in steps.

A blocked run takes no more steps while its time goes on, so every timer then runs out.
"""

import errno
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from propagate.detectors.base import SILENT, Check, Detector, FaultFree, Tally, Training
from propagate.detectors.own_code import OwnCode
from propagate.detectors.view import View
from propagate.detectors.walk import walker_for
from tracer.compiled import Array, Record, entry, inlined, layout
from tracer.process import Ending
from tracer.trace.tables import CALL, Code

# The weights of TCP's retransmission timer.
_MEAN_GAIN, _DEVIATION_GAIN, _DEVIATIONS = 1 / 8, 1 / 4, 4
_MARGIN = 2
_MOST_NAMED = 3
_NO_BEATS = np.zeros(0, np.int64)

# It starts at `last`, which allows for the program's start-up. It runs out after `factor` times the gap that it
# expects, or after `ceiling` steps. `longest` and `worst` are the ceiling and the factor that would just have done.
_TIMER = layout(last="i8", mean="f8", deviation="f8", factor="f8", ceiling="f8", longest="i8", worst="f8", alarm="i8")


@inlined
def _wait_until(timer: Record, step: int) -> None:
    gap, expected = step - timer.last, timer.mean + _DEVIATIONS * timer.deviation
    timer.longest, timer.worst = max(timer.longest, gap), max(timer.worst, gap / expected)
    timeout = min(timer.ceiling, timer.factor * expected + 1)
    if gap > timeout:
        timer.alarm = min(timer.alarm, timer.last + int(timeout) + 1)


@entry
def _beat(timers: Array, first_step: int, offsets: Array, last_step: int) -> None:
    for n in range(len(timers)):
        timer = timers[n]
        for offset in offsets:
            _wait_until(timer, first_step + offset)
            gap = first_step + offset - timer.last
            if gap > 0:
                timer.deviation += _DEVIATION_GAIN * (abs(gap - timer.mean) - timer.deviation)
                timer.mean += _MEAN_GAIN * (gap - timer.mean)
            timer.last = first_step + offset
        _wait_until(timer, last_step)


class _Pulse:
    """The places at which a program shows that it is alive, and timers that are fitted to them."""

    def __init__(self, training: Training, name: str, default_places: list[int]) -> None:
        self.places = sorted(set(training.settings.places(f"{name}.at", training.program) or default_places))
        self.margin = training.settings.factor(f"{name}.margin", _MARGIN)
        self._first_gap = 1
        start_up = max(self._first_beat(run) for run in training.runs)
        # The adaptive timer starts from the longest gap, so that has to be known first.
        self._first_gap = max(int(self._rehearsed(run)["longest"]) for run in training.runs)
        self.timeout = training.settings.number(f"{name}.timeout", math.ceil(self.margin * max(self._first_gap, 1)))
        self._start_up = math.ceil(self.margin * start_up)

    def _first_beat(self, run: FaultFree) -> int:
        return next((view.first_step + int(beat) for view in run.views() for beat in self.beats(view)[:1]), 0)

    def _rehearsed(self, run: FaultFree) -> Record:
        timers = self._timers(self._first_beat(run), math.inf, math.inf)
        for view in run.views():
            _beat(timers, view.first_step, self.beats(view), view.end_step - 1)
        return timers[0]

    def adaptive_factor(self, training: Training) -> float:
        return self.margin * max(1, *(float(self._rehearsed(run)["worst"]) for run in training.runs))

    def _timers(self, start: int, ceiling: float, *factors: float) -> Array:
        return np.array([(start, max(self._first_gap, 1), 0, one, ceiling, 0, 0, SILENT) for one in factors], _TIMER)

    def timers(self, *factors: float) -> Array:
        return self._timers(self._start_up, self.timeout, *factors)

    def _is_place(self, instructions: Array, _code: Code) -> Array:
        return np.isin(instructions["address"], self.places)

    def beats(self, view: View) -> Array:
        return np.flatnonzero(view.by_step(self._is_place))

    def run_out(self, timers: Array) -> Array:
        """When each would, with no further beat."""
        _beat(timers, 0, _NO_BEATS, int(timers["last"].max()) + self.timeout + 1)
        return timers["alarm"]


def _main_loop(own: OwnCode) -> Iterator[int]:
    """The start of `main`, the heads of its outermost loops, and where its calls outside any loop return."""
    for routine in own.routines:
        graph = routine.graph
        if own.program.function_at(graph.entry) == "main":
            yield graph.entry
            yield from (header for header in graph.loops if len(graph.loops_around(header)) == 1)
            for start, block in graph.blocks.items():
                if not graph.loops_around(start):
                    yield from (one.end for one in block.instructions if one.flow == CALL and one.end in own.at)


def _named(training: Training, places: list[int]) -> str:
    names = list(dict.fromkeys(str(training.program.line_at(at) or training.program.describe(at)) for at in places))
    more = f" and {len(names) - _MOST_NAMED} more places" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more or "no place"


class Watchdog(Detector):
    names = {"watchdog": "the main loop resets a timer before it runs out"}  # noqa: RUF012

    def __init__(self, training: Training) -> None:
        self._pulse = pulse = _Pulse(training, "watchdog", [*_main_loop(walker_for(training).own)])
        words = f"a watchdog of {pulse.timeout:,} steps, reset at {_named(training, pulse.places)}"
        self.checks = [Check(words, training.program.line_at(pulse.places[0]) if pulse.places else None)]

    def start(self) -> Array:
        return self._pulse.timers(math.inf)

    def watch(self, view: View, state: Array, tally: Tally) -> None:
        beats = self._pulse.beats(view)
        _beat(state, view.first_step, beats, view.end_step - 1)
        tally.count(0, len(beats))

    def finish(self, ending: Ending | None, steps: int, state: Array, tally: Tally) -> None:
        tally.first[:] = self._pulse.run_out(state)


_FIXED, _ADAPTIVE, _SMART, _STACK, _ERRORS = range(5)


@dataclass
class _Heart:
    timers: Array
    stack_tops: dict[int, int]  # by thread
    has_failed: bool = False  # a system call has, in a new way


def _failures(view: View) -> Iterator[tuple[int, tuple[str, int]]]:
    """Each failed system call's step, name and result. A futex that changed before its wait began is no failure."""
    events = (one for one in view.chunk.events if not (one.name.startswith("futex") and one.result == -errno.EAGAIN))
    return ((one.step, (one.name, one.result)) for one in events if one.result and -4096 < one.result < 0)


class Heartbeats(Detector):
    names = {  # noqa: RUF012
        "heartbeat": "a beat comes from some function's entry within a fixed timeout",
        "adaptive-heartbeat": "the same, with a timeout that follows the recent gaps between beats",
        "smart-heartbeat": "as the first, and it checks the stack and the system calls' errors before it answers",
    }

    def __init__(self, training: Training) -> None:
        self._walker, self._word = walker_for(training), training.isa.pointer_size
        self._pulse = pulse = _Pulse(training, "heartbeat", [*self._walker.own.entries])
        self._factor = pulse.adaptive_factor(training)
        self._usual_failures = {failure for view in training.views() for _, failure in _failures(view)}
        self._depth = math.ceil(pulse.margin * max(map(self._deepest, (run.views() for run in training.runs))))
        fixed = f"a heartbeat with a timeout of {pulse.timeout:,} steps"
        self.checks = [
            Check(fixed),
            Check(f"a heartbeat that waits {self._factor:,.1f} times the gap expected", detector="adaptive-heartbeat"),
            Check(fixed, detector="smart-heartbeat"),
            Check(
                f"at a beat, the stack is aligned and at most {self._depth:,} bytes deep", detector="smart-heartbeat"
            ),
            Check("at a beat, no system call has failed in a new way", detector="smart-heartbeat"),
        ]

    def _deepest(self, views: Iterator[View]) -> int:
        tops, deepest = dict[int, int](), 0
        for view in views:
            pointers = self._walker.stack_pointers(view)
            top = tops.setdefault(view.thread, int(pointers[0]))
            deepest = max(deepest, top - int(pointers[self._pulse.beats(view)].min(initial=top)))
        return deepest

    def start(self) -> _Heart:
        return _Heart(self._pulse.timers(math.inf, self._factor), {})

    def resume(self, state: _Heart) -> _Heart:
        return _Heart(state.timers.copy(), state.stack_tops.copy(), state.has_failed)

    def watch(self, view: View, state: _Heart, tally: Tally) -> None:
        beats, pointers = self._pulse.beats(view), self._walker.stack_pointers(view)
        _beat(state.timers, view.first_step, beats, view.end_step - 1)
        tally.count(np.arange(len(self.checks)), len(beats))
        depths = state.stack_tops.setdefault(view.thread, int(pointers[0])) - pointers[beats]
        tally.alarm(_STACK, view.first_step + beats[(depths < 0) | (depths > self._depth) | (depths % self._word != 0)])
        failed = [step - view.first_step for step, failure in _failures(view) if failure not in self._usual_failures]
        if failed or state.has_failed:
            tally.alarm(_ERRORS, view.first_step + beats[beats > (-1 if state.has_failed else failed[0])])
            state.has_failed = True

    def finish(self, ending: Ending | None, steps: int, state: _Heart, tally: Tally) -> None:
        fixed, adaptive = self._pulse.run_out(state.timers)
        tally.first[[_FIXED, _ADAPTIVE, _SMART]] = fixed, adaptive, fixed


@dataclass
class _Count:
    last_own: int = -1  # the last step of own code


class InstructionCount(Detector):
    names = {"instruction-count": "the count of own code's instructions grows from each reading to the next"}  # noqa: RUF012

    def __init__(self, training: Training) -> None:
        self._walker, longest, start_up = walker_for(training), 1, 0
        for run in training.runs:
            last = None
            for view in run.views():
                if len(own := view.first_step + self._walker.walk(view).own.astype(np.int64)):
                    start_up = max(start_up, int(own[0])) if last is None else start_up
                    longest = max(longest, int(np.diff(own, prepend=own[0] if last is None else last).max()))
                    last = int(own[-1])
            longest = max(longest, run.steps - (last or 0))
        margin = training.settings.factor("instruction-count.margin", _MARGIN)
        self._period = training.settings.number("instruction-count.period", math.ceil(margin * longest))
        self._first_reading = math.ceil(margin * start_up / self._period + 1) * self._period
        self.checks = [Check(f"the count of own instructions has grown, at a reading every {self._period:,} steps")]

    def start(self) -> _Count:
        return _Count()

    def resume(self, state: _Count) -> _Count:
        return _Count(state.last_own)

    def _reading_from(self, step: int) -> int:
        return max(step + -step % self._period, self._first_reading)

    def watch(self, view: View, state: _Count, tally: Tally) -> None:
        own = self._walker.walk(view).own
        readings = np.arange(self._reading_from(view.first_step), view.end_step, self._period)
        if len(readings):
            counts = own.searchsorted((readings - view.first_step).astype(own.dtype))
            latest = np.append(state.last_own - view.first_step, own)[counts] + view.first_step
            tally.alarm(0, readings[latest < readings - self._period])
            tally.count(0, len(readings))
        state.last_own = view.first_step + int(own[-1]) if len(own) else state.last_own

    def finish(self, ending: Ending | None, steps: int, state: _Count, tally: Tally) -> None:
        tally.alarm(0, self._reading_from(state.last_own + self._period + 1))
