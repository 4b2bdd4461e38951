"""Detectors of jumps that the binary does not allow. They are never trained."""

from dataclasses import dataclass

import numpy as np

from propagate.detectors.base import Check, Detector, Tally, Training
from propagate.detectors.own_code import NO_CHECK, TRANSFERS
from propagate.detectors.valid_paths import Verdicts, valid_paths_of
from propagate.detectors.view import View
from propagate.detectors.walk import interruptions, walker_for
from tracer.trace.tables import Array

_UNKNOWN = -1


@dataclass
class _Signature:
    segment: int = _UNKNOWN  # the last that was entered
    step: int = -1
    interrupted: int = -2  # the last step after which a handler was entered or left


class PathSignatures(Detector):
    names = {"signatures": "each block checks that the block before it may lead there"}  # noqa: RUF012
    per_thread = True

    def __init__(self, training: Training) -> None:
        self._walker = walker_for(training)
        own = self._walker.own
        heads = [segment[0] for segment in own.segments]
        self.checks, check_of = own.checks_by_function(heads, "signatures of the blocks")
        self._check_of = check_of[[head.number for head in heads]]
        self._verdicts = Verdicts(valid_paths_of(own).may_follow)

    def start(self) -> _Signature:
        return _Signature()

    def resume(self, state: _Signature) -> _Signature:
        return _Signature(**vars(state))

    def watch(self, view: View, state: _Signature, tally: Tally) -> None:
        walk, signals = self._walker.walk(view), [state.interrupted, *interruptions(view)]
        state.interrupted = signals[-1]
        if not len(walk.heads):
            return
        if tally.is_counting:
            tally.count(self._check_of[walk.segments])
        path, unchecked = np.append(state.segment, walk.segments), int(state.segment == _UNKNOWN)
        if len(wrong := unchecked + self._verdicts.refused(path[unchecked:-1], path[unchecked + 1 :])):
            steps = np.append(state.step, view.first_step + walk.heads.astype(np.int64))
            wrong = wrong[np.searchsorted(signals, steps[wrong]) == np.searchsorted(signals, steps[wrong + 1])]
            tally.alarm(self._check_of[walk.segments[wrong]], steps[wrong + 1])
        state.segment, state.step = int(path[-1]), view.first_step + int(walk.heads[-1])


@dataclass
class _Jumps:
    interrupted: int = -2
    operands: tuple[int, ...] = ()  # of the last step
    # The last invalid jumps backwards, as many as a short cycle can need: each one's step, source and target.
    recent: tuple[tuple[int, int, int], ...] = ()


def _operands(view: View, offset: int) -> tuple[int, ...]:
    first_cells = view.chunk.first_cells
    return tuple(view.chunk.cells["before"][first_cells[offset] : first_cells[offset + 1]].tolist())


class JumpChecks(Detector):
    names = {  # noqa: RUF012
        "pecos": "each jump, call and return checks its target before it is taken",
        "short-cycle": "no short cycle repeats, unless it is a loop of the program",
    }
    per_thread = True

    def __init__(self, training: Training) -> None:
        self._walker = walker_for(training)
        own = self._walker.own
        self._longest = training.settings.number("short-cycle.steps", 64)
        self._rounds = training.settings.number("short-cycle.rounds", 4)
        jumps = (site for site in own.sites if site.flow in TRANSFERS)
        checks, check_of = own.checks_by_line(jumps, "the targets of jumps")
        self._check_of = np.append(check_of, [NO_CHECK, NO_CHECK])  # for what is no site
        words = f"no invalid jump backwards is taken {self._rounds} times, at most {self._longest} steps apart"
        self.checks, self._cycle = [*checks, Check(words, detector="short-cycle")], len(checks)
        paths = valid_paths_of(own)
        self._verdicts = Verdicts(lambda site, address: site >= 0 and paths.may_jump(site, address))

    def start(self) -> _Jumps:
        return _Jumps()

    def resume(self, state: _Jumps) -> _Jumps:
        return _Jumps(**vars(state))

    def watch(self, view: View, state: _Jumps, tally: Tally) -> None:
        walk, located = self._walker.walk(view), self._walker.located(view)
        signals = [state.interrupted, *interruptions(view)]
        if tally.is_counting:
            self._count(view, tally)
        targets = view.instructions[walk.surprises]
        wrong = self._verdicts.refused(located["site"][walk.sources], located["address"][targets])
        if len(view.chunk.faulted):  # a target in no file is valid only if it can be fetched
            wrong = np.union1d(wrong, np.flatnonzero(view.code.instructions["size"][targets] == 0))
        if len(wrong):
            steps = view.first_step + walk.surprises[wrong].astype(np.int64) - 1
            steps[steps < view.first_step] = view.past.step
            kept = ~np.isin(steps, signals)
            steps, sources, targets = steps[kept], walk.sources[wrong[kept]], targets[wrong[kept]]
            self._before_jumps(view, steps, sources, targets, state, tally)
            self._find_cycle(steps, located["address"][sources], located["address"][targets], state, tally)
        state.interrupted, state.operands = signals[-1], _operands(view, len(view.instructions) - 1)

    def _count(self, view: View, tally: Tally) -> None:
        checks = self._check_of[self._walker.located(view)["site"][view.instructions]]
        tally.count(checks[checks != NO_CHECK])
        tally.count(self._cycle, int(np.count_nonzero(checks != NO_CHECK)))

    def _before_jumps(
        self, view: View, steps: Array, sources: Array, targets: Array, state: _Jumps, tally: Tally
    ) -> None:
        """The check sees where a jump is about to go, and not what befalls the program counter afterwards."""
        located = self._walker.located(view)
        for first in np.unique(sources.astype(np.int64) << 32 | targets, return_index=True)[1].tolist():
            source, target, offset = located[sources[first]], located[targets[first]], steps[first] - view.first_step
            if (check := self._check_of[source["site"]]) == NO_CHECK:
                continue
            site, operands = self._walker.own.sites[source["site"]], _operands(view, offset) if offset >= 0 else None
            is_loaded = any(value | 1 == target["address"] | 1 for value in operands or state.operands)
            if not source["is_intact"] or (site.target is None and (is_loaded or site.instruction.operation.cases)):
                tally.alarm(check, steps[first])

    def _find_cycle(self, steps: Array, sources: Array, targets: Array, state: _Jumps, tally: Tally) -> None:
        backwards = np.column_stack([steps, sources, targets])[targets <= sources]
        if not len(backwards):
            return
        jumps = np.concatenate([np.array(state.recent, np.int64).reshape(-1, 3), backwards])
        state.recent = tuple(map(tuple, jumps[-self._longest * self._rounds :].tolist()))
        steps, sources, targets = jumps[np.lexsort(jumps.T)].T
        repeats = (np.diff(sources) == 0) & (np.diff(targets) == 0) & (np.diff(steps) <= self._longest)
        numbers = np.arange(len(steps))
        rounds = numbers + 1 - np.maximum.accumulate(np.where(np.append(False, repeats), 0, numbers))
        tally.alarm(self._cycle, steps[rounds >= self._rounds] + 1)
