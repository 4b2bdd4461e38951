"""A bound on the iterations of each loop, learned from profiles."""

import math

import numpy as np

from propagate.detectors.base import SILENT, Check, Detector, States, Tally, Training
from propagate.detectors.view import View
from propagate.detectors.walk import walker_for
from tracer.compiled import Array, entry, layout

_NO_LOOP = -1
_SEGMENT = layout(routine="i4", loop="i4", is_header="?")  # its innermost loop
_LOOP = layout(outer="i8", bound="i8", check="i8", most="i8")


@entry
def _iterate(
    first_step: int, heads: Array, entered: Array, segments: Array, loops: Array, iterations: Array, last_loops: Array,
    first: Array, evaluations: Array, is_learning: bool,
) -> None:  # fmt: skip
    for n in range(len(heads)):
        segment = segments[entered[n]]
        if segment.is_header:
            loop, around = loops[segment.loop], last_loops[segment.routine]
            while around != _NO_LOOP and around != segment.loop:
                around = loops[around].outer
            count = iterations[segment.loop] = 1 if around == _NO_LOOP else iterations[segment.loop] + 1
            if is_learning:
                loop.most = max(loop.most, count)
            elif loop.most:
                evaluations[loop.check] += 1
                if count > loop.bound:
                    first[loop.check] = min(first[loop.check], first_step + heads[n])
        last_loops[segment.routine] = segment.loop


class LoopBounds(Detector):
    names = {"loop-bounds": "no loop goes round much more often than it did in training"}  # noqa: RUF012
    per_thread = True

    def __init__(self, training: Training) -> None:
        self._walker, margin = walker_for(training), training.settings.factor("loop-bounds.margin", 2)
        headers, unused = self._find_loops(), Tally(np.full(0, SILENT), np.zeros(0, np.int64), False)
        for run in training.runs:
            states = States(self)
            for view in run.views():
                self._go_through(view, states.of(view), unused, is_learning=True)
        checks: list[Check] = []
        for header, loop in zip(headers, self._loops, strict=True):
            if loop["most"]:
                loop["bound"], loop["check"] = math.ceil(margin * loop["most"]), len(checks)
                words = f"the loop at {training.program.describe(header)} starts at most {loop['bound']:,} rounds"
                checks.append(Check(words, training.program.line_at(header)))
        self.checks = checks

    def _find_loops(self) -> list[int]:
        own = self._walker.own
        loops = [(routine, header) for routine in own.routines for header in routine.graph.loops]
        numbers = {loop: number for number, loop in enumerate(loops)}
        self._loops, self._segments = np.zeros(len(loops), _LOOP), np.zeros(len(own.segments), _SEGMENT)
        for (routine, header), number in numbers.items():
            outer = [one for one in routine.graph.loops_around(header) if one != header]
            self._loops["outer"][number] = numbers[routine, outer[0]] if outer else _NO_LOOP
        for number, (head, *_) in enumerate(own.segments):
            routine = head.routine
            around = routine.graph.loops_around(routine.graph.block_of[head.address].start)
            innermost = numbers[routine, around[0]] if around else _NO_LOOP
            self._segments[number] = routine.number, innermost, around[:1] == [head.address]
        return [header for _, header in loops]

    def start(self) -> tuple[Array, Array]:
        """Each loop's iterations, and the loop that each function was last in."""
        return np.zeros(len(self._loops), np.int64), np.full(len(self._walker.own.routines), _NO_LOOP)

    def resume(self, state: tuple[Array, Array]) -> tuple[Array, Array]:
        return state[0].copy(), state[1].copy()

    def watch(self, view: View, state: tuple[Array, Array], tally: Tally) -> None:
        self._go_through(view, state, tally, is_learning=False)

    def _go_through(self, view: View, state: tuple[Array, Array], tally: Tally, is_learning: bool) -> None:
        walk = self._walker.walk(view)
        _iterate(
            view.first_step, walk.heads, walk.segments, self._segments, self._loops, *state, tally.first,
            tally.evaluations, is_learning,
        )  # fmt: skip
