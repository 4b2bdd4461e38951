"""Running a failure again with one thread held back. Up to that step, the run is the same.

Each switch is found in a recording, without operands, of the schedule so far.
"""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from injector.races.runner import NO_OPERANDS, Runner, with_switch
from propagate.races.analysis import Anchor
from propagate.races.history import History
from tracer.process import SLEEPING, WAITING, ThreadStatus
from tracer.schedule import USUAL_QUANTUM, Schedule, Switch
from tracer.threads import threads_of
from tracer.trace.tables import Array

_SPARE_SWITCHES = 32  # beyond one for each thread. Others that poll would go on for ever


class Hold(NamedTuple):
    thread: int
    step: int  # it takes none from this one on


class Replay:
    """Who ran what under a schedule: to its end, or until a held thread runs."""

    def __init__(self, runner: Runner, schedule: Schedule, hold: Hold | None = None) -> None:
        self.schedule, self._runner, self._first = schedule, runner, runner.first_step
        self._statuses: list[tuple[int, tuple[ThreadStatus, ...]]] = []
        self.escape: int | None = None  # the held thread's step
        threads, instructions = [], []
        with closing(runner.chunks(schedule, NO_OPERANDS, statuses=self._statuses)) as chunks:  # type: ignore[type-var]
            for chunk in chunks:
                threads.append(threads_of(chunk).astype(np.int32))
                instructions.append(chunk.instructions)
                if hold:
                    steps = chunk.first_step + np.flatnonzero(threads[-1] == hold.thread)
                    if (steps >= hold.step).any():
                        self.escape = int(steps[steps >= hold.step][0])
                        break
        end = None if self.escape is None else self.escape - self._first
        self._threads, self._instructions = np.concatenate(threads)[:end], np.concatenate(instructions)[:end]
        self.end = self._first + len(self._threads)
        self._addresses = runner.code.instructions["address"].copy()

    def _runs(self, thread: int, address: int) -> Array:
        """For each step, whether it is this thread's at this address."""
        return (self._addresses == address)[self._instructions] & (self._threads == thread)

    def step_of(self, anchor: Anchor) -> int | None:
        offsets = np.flatnonzero(self._runs(anchor.thread, anchor.address))
        return self._first + int(offsets[anchor.hit - 1]) if 0 < anchor.hit <= len(offsets) else None

    def anchor_at(self, step: int) -> Anchor:
        offset = step - self._first
        thread, address = int(self._threads[offset]), int(self._addresses[self._instructions[offset]])
        return Anchor(thread=thread, address=address, hit=int(self._runs(thread, address)[: offset + 1].sum()))

    def step_after(self, anchor: Anchor, history: History) -> int | None:
        """The first at which the anchor's instruction, and any library call that it makes, is over."""
        if (step := self.step_of(anchor)) is None:
            return None
        rest = slice(step + 1 - self._first, None)
        is_its = self._threads[rest] == anchor.thread
        is_own = history.program.own_code_less_stubs.contains(self._addresses)
        own = np.flatnonzero(is_its & is_own[self._instructions[rest]])
        if len(own):
            return step + 1 + int(own[0])
        has_exited = self.escape is None or anchor.thread not in self.statuses()
        return self.end if has_exited else None

    def statuses(self) -> dict[int, int]:
        """Of the live threads, at its end."""
        statuses = next(rows for step, rows in reversed(self._statuses) if step <= self.end)
        return {one.thread: one.status for one in statuses}

    def stand_in(self, held: int, wanted: int | None) -> int | None:
        """Who should run in place of the held thread. A sleep is cut short only if nobody can run."""

        def reluctance(thread: int) -> tuple[int, bool, int]:
            last = np.flatnonzero(self._threads == thread)[-1:].sum()
            return max(statuses[thread], SLEEPING - 1), thread != wanted or statuses[thread] >= SLEEPING, int(last)

        statuses = self.statuses()
        able = (one for one, status in statuses.items() if one != held and (status < WAITING or one == wanted))
        return min(able, key=reluctance, default=None)


def _same_until(runner: Runner, history: History, step: int) -> Schedule:
    """Each switch of a run is named up to a step. No turn runs out until well after, but spin loops need it at last."""
    trace = history.trace
    named = dict(trace.summary.launch.schedule.switches) | dict(trace.switches[["step", "thread"]].tolist())
    switches = tuple(Switch(*switch) for switch in sorted(named.items()) if switch[0] <= step)
    spare = min(runner.plain.whole_turns_until - runner.first_step, (runner.hang_steps - step) // 2)
    return Schedule(0, USUAL_QUANTUM, switches, step + spare)


def holding(runner: Runner, history: History, hold: Hold, wanted: int | None = None) -> Iterator[Replay]:
    """Runs that hold a thread back for longer and longer, while others can run: first of all the `wanted` one."""
    replay = Replay(runner, _same_until(runner, history, hold.step), hold)
    for _ in range(len(history.births) + _SPARE_SWITCHES):
        yield replay
        escape = replay.escape
        if escape is None or (other := replay.stand_in(hold.thread, wanted)) is None:
            return
        replay = Replay(runner, with_switch(replay.schedule, Switch(escape, other)), hold)
        if replay.escape == escape:
            return
