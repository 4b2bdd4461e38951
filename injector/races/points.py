"""Where in a run another switch is worth trying, and how much: a lower cost is tried sooner."""

import numpy as np

from injector.races.runner import NO_OPERANDS, Runner
from propagate.races.sharing import sharing_instructions
from tracer.arrays import members
from tracer.binary.program import Program
from tracer.process import SLEEPING, ThreadStatus
from tracer.schedule import Schedule
from tracer.threads import threads_of
from tracer.trace.decode import PackedChunk, expand
from tracer.trace.tables import SYSTEM_CALL, Array

# Another thread than the usual one follows a wait. A thread is preempted at a shared access of own code, or as a call
# first makes one; further inside a library; or at any step. Each doubling of a place's visits adds one.
AFTER_WAIT, AT_ACCESS, IN_LIBRARY, ANYWHERE = 3, 4, 9, 12
_STEPS_ANYWHERE = 8  # in each chunk
_KEPT_VISITS = 64  # to a place, in each doubling
_MOST_TARGETS = 8
_THREADS_APART = 8  # later threads pass for earlier ones, which bounds the recordings
BRANCH = np.dtype([("step", "i8"), ("thread", "i8"), ("cost", "i8")])


class _Visits:
    """How often each thread has been at each place."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}

    def number(self, places: Array, threads: Array) -> Array:
        """From 1."""
        keys, groups, counts = np.unique(places << 24 | threads, return_inverse=True, return_counts=True)
        earlier = np.array([self._counts.get(key, 0) for key in keys.tolist()], np.int64)
        self._counts.update(zip(keys.tolist(), (earlier + counts).tolist(), strict=True))
        numbers = np.empty(len(places), np.int64)
        numbers[groups.argsort(kind="stable")] = members(counts)[1]
        return numbers + earlier[groups] + 1


class Points:
    """Operands are recorded, to learn what is shared, only for a run that reaches new code, or in which a thread
    reaches own code that is new to it: one worker of a pool may have done all the jobs so far.
    """

    def __init__(self, runner: Runner, generator: np.random.Generator) -> None:
        self._runner, self._generator = runner, generator
        self._own_code = Program.of(runner.trace).own_code()
        self._sharing = self._studied = np.empty(0, np.int64)  # addresses
        self._studied_by: set[int] = set()  # own INSTRUCTIONs, each with a thread
        self._is_own = self._is_point = self._is_studied = np.empty(0, bool)  # for each INSTRUCTION

    def _mark(self) -> None:
        instructions = self._runner.code.instructions
        addresses = instructions["address"]
        self._is_own, self._is_studied = self._own_code.contains(addresses), np.isin(addresses, self._studied)
        self._is_point = np.isin(addresses, self._sharing) | (instructions["flow"] == SYSTEM_CALL)

    def _study(self, schedule: Schedule, new: Array) -> None:
        runner = self._runner
        chunks = ((expand(chunk, runner.code), runner.code) for chunk in runner.chunks(schedule))
        self._sharing = np.union1d(self._sharing, sharing_instructions(chunks))
        self._studied = np.union1d(self._studied, runner.code.instructions["address"][new])
        self._mark()

    def _preemptions(self, chunk: PackedChunk, threads: Array, visits: _Visits) -> tuple[Array, Array]:
        """Their offsets, and their costs."""
        entries = chunk.instructions
        offsets, own = np.flatnonzero(self._is_point[entries]), np.flatnonzero(self._is_own[entries])
        callers = np.append(0, own)[np.searchsorted(own, offsets, side="right")]  # the step itself, where it is own
        is_first = np.ones(len(offsets), bool)
        is_first[1:] = (callers[1:] != callers[:-1]) | self._is_own[entries[offsets[:-1]]]
        is_first &= threads[callers] == threads[offsets]
        places = entries[np.where(is_first, callers, offsets)].astype(np.int64) * 2 + (callers != offsets)
        numbers = visits.number(places, threads[offsets])
        doublings = np.log2(numbers).astype(np.int64)
        kept = numbers % np.maximum((1 << doublings) // _KEPT_VISITS, 1) == 0
        return offsets[kept], (np.where(is_first, AT_ACCESS, IN_LIBRARY) + doublings)[kept]

    def _in_chunk(self, chunk: PackedChunk, threads: Array, visits: _Visits) -> Array:
        """BRANCH, with the thread that takes each step now."""
        offsets, costs = self._preemptions(chunk, threads, visits)
        waits = chunk.switches["step"][~chunk.switches["preempted"]] - chunk.first_step
        later_waits = np.log2(visits.number(np.full(len(waits), -1), threads[waits])).astype(np.int64)
        anywhere = self._generator.integers(0, len(threads), _STEPS_ANYWHERE)
        offsets, firsts = np.unique(np.concatenate([waits, offsets, anywhere]), return_index=True)
        points = np.empty(len(offsets), BRANCH)
        points["step"], points["thread"] = chunk.first_step + offsets, threads[offsets]
        points["cost"] = np.concatenate([AFTER_WAIT + later_waits, costs, np.full(len(anywhere), ANYWHERE)])[firsts]
        return points

    def _to_others(self, points: Array, statuses: tuple[ThreadStatus, ...]) -> Array:
        """Sleep is no way to wait for another thread, so a sleeper may be chosen too."""
        others = [one.thread for one in statuses if one.status <= SLEEPING]
        if len(others) > _MOST_TARGETS:
            others = self._generator.choice(others, _MOST_TARGETS, replace=False).tolist()
        branches = np.repeat(points, len(others))
        running, branches["thread"] = branches["thread"].copy(), np.tile(others, len(points))
        return branches[branches["thread"] != running]

    def branches(self, schedule: Schedule) -> Array:
        """BRANCH, for each switch that may follow the schedule's last. The cheapest come first, in a seeded order."""
        runner, visits, parts, new = self._runner, _Visits(), [np.empty(0, BRANCH)], [np.empty(0, np.int32)]
        last = schedule.switches[-1].step if schedule.switches else runner.first_step
        statuses: list[tuple[int, tuple[ThreadStatus, ...]]] = []
        reached: set[int] = set()
        for chunk in runner.chunks(schedule, NO_OPERANDS, last, statuses):
            if len(runner.code.instructions) > len(self._is_own):
                self._mark()
            new.append(np.unique(chunk.instructions[~self._is_studied[chunk.instructions]]))
            threads, is_own = threads_of(chunk), self._is_own[chunk.instructions]
            pairs = chunk.instructions[is_own] * _THREADS_APART + threads[is_own] % _THREADS_APART
            reached.update(np.flatnonzero(np.bincount(pairs)).tolist())
            parts.append(self._in_chunk(chunk, threads, visits))
        if len(entries := np.concatenate(new)) or not reached <= self._studied_by:
            self._studied_by |= reached
            self._study(schedule, entries)
            return self.branches(schedule)
        points = np.concatenate(parts)
        points = points[points["step"] > last]
        stretches = np.split(points, np.searchsorted(points["step"], [step for step, _ in statuses[1:]]))
        spans = zip(stretches, statuses, strict=False)
        branches = np.concatenate([points[:0], *(self._to_others(one, now) for one, (_, now) in spans if len(one))])
        return branches[np.lexsort([self._generator.random(len(branches)), branches["cost"]])]
