"""Running trials again on one machine, recorded into memory."""

import gc
import pickle
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import zstandard

from injector.bench.checkpoints import choose_checkpoints
from injector.criteria import Judge
from injector.golden import Golden
from injector.interventions import interventions
from injector.machines import recorded_chunks
from injector.trials import Trial
from propagate.runs import Run, has_threads
from tracer.machine.machine import Machine
from tracer.machine.snapshots import Snapshots
from tracer.machine.state import BY_UNMASKED_X87
from tracer.process import End, Ending
from tracer.trace.decode import PackedChunk, expand
from tracer.trace.tables import BY_FAULT, CHANGE, Array, Chunk, Code

_PLAIN_CHUNKS = 64  # about two million steps. Later ones are compressed
_SPARE_INSTRUCTIONS = 20_000


class _Recorded:
    """One run's chunks."""

    def __init__(self) -> None:
        self._kept: list[PackedChunk | bytes] = []
        self._is_threaded = False

    def add(self, chunk: PackedChunk) -> None:
        self._is_threaded |= has_threads(chunk)
        self._kept.append(chunk if len(self._kept) < _PLAIN_CHUNKS else zstandard.compress(pickle.dumps(chunk), 1))

    def _packed(self) -> Iterator[PackedChunk]:
        return (pickle.loads(zstandard.decompress(kept)) if isinstance(kept, bytes) else kept for kept in self._kept)

    def run(self, code: Code) -> Run:
        return Run(
            code,
            lambda: (expand(chunk, code) for chunk in self._packed()),
            lambda: (chunk.instructions for chunk in self._packed()),
            self._packed,
            self._is_threaded,
        )

    def run_to_reuse(self, code: Code) -> Run:
        run = self.run(code)
        return Run.in_memory(code, [*run.chunks()]) if len(self._kept) <= _PLAIN_CHUNKS else run


class _Rig:
    """A machine that has recorded the golden run, with checkpoints along it."""

    def __init__(self, golden: Golden, judge: Judge, checkpoints: Sequence[int]) -> None:
        self.machine = machine = golden.machine()
        machine.detect(judge.detectors)
        self.snapshots, self.golden_run = Snapshots(machine, 0), _Recorded()
        machine.record(self.golden_run.add)
        for step in checkpoints:
            if machine.run(step):
                raise golden.replay_failure()
            self.snapshots.add_checkpoint()
        golden.check_replay(machine)
        machine.end_recording()
        self.snapshots.keep_frames()
        self._most_instructions = _instruction_count(machine) + _SPARE_INSTRUCTIONS

    @property
    def is_cluttered(self) -> bool:
        """The machine remembers every instruction of every trial, and each comparison goes through them all."""
        return _instruction_count(self.machine) > self._most_instructions


def _instruction_count(machine: Machine) -> int:
    return len(machine.catalogue.code.instructions)


class Rerun(NamedTuple):
    ending: Ending | None  # None for a hang, which is followed to its step budget
    steps: int
    first_step: int  # of `run`. Until there it is the golden run
    run: Run  # it lasts until the next trial
    # CHANGE, for the first write that each fault corrupted as it was made: `before` is what the instruction computed.
    # The recording has only `after`.
    miswrites: Array

    @property
    def exits(self) -> bool:
        return self.ending is not None and self.ending.kind == End.EXIT


def _miswrites(planned: Array, done: Array) -> Array:
    rows = done[planned["after"] & (done["acted"] >= 0) & (done["old"] != done["new"])]
    rows, changes = rows[rows["acted"].argsort()], np.zeros(len(rows), CHANGE)
    lanes = rows["lane"]
    changes["step"], changes["where"], changes["by"] = rows["acted"], rows["acted_at"], BY_FAULT
    changes["before"], changes["after"] = rows["old"] << lanes["shift"], rows["new"] << lanes["shift"]
    changes["place"], changes["size"] = lanes["place"], lanes["size"] + lanes["shift"] // 8
    return changes


class Rerunner:
    def __init__(self, golden: Golden, judge: Judge) -> None:
        self._golden, self._judge = golden, judge
        self._checkpoints = [step for step, _ in choose_checkpoints(golden)] if golden.can_restore else []
        self._rig = _Rig(golden, judge, self._checkpoints)
        self.machines = 1  # made so far. Each numbers the instructions that the golden run lacks in its own way
        code = self._rig.machine.catalogue.code
        code = code._replace(instructions=code.instructions.copy(), lanes=code.lanes.copy())  # to outlast the rig
        self.golden_run = self._rig.golden_run.run_to_reuse(code)

    def golden_stretches(self) -> Iterator[tuple[int, Iterator[tuple[Chunk, Code]]]]:
        """The golden run again, cut at each step where a trial's run may start. Read each stretch to its end."""
        self._rig.snapshots.restore(0)
        for first, end in pairwise([0, *self._checkpoints, self._golden.steps + 1]):
            yield first, recorded_chunks(self._rig.machine, end)

    def run(self, trial: Trial) -> Rerun:
        if self._rig.is_cluttered:
            self._rig = _Rig(self._golden, self._judge, self._checkpoints)
            self.machines += 1
            gc.collect()  # the old machine is large, and only a cycle keeps it
        rerun = self._run_from(trial.start, trial)
        # Once an exception is unmasked, the end depends on the flags that every earlier step has raised.
        return self._run_from(0, trial) if self._rig.machine.cpu.ending.by == BY_UNMASKED_X87 else rerun

    def _run_from(self, start: int, trial: Trial) -> Rerun:
        machine, recorded = self._rig.machine, _Recorded()
        # Strictly before the start, since a comparison needs one step that the runs share.
        self._rig.snapshots.restore(bisect_left(self._checkpoints, start))
        first_step = machine.thread.steps
        machine.record(recorded.add)
        machine.run(start)
        self._golden.intervene(machine, planned := interventions(trial.rows))
        ending = machine.run(self._judge.hang_steps)
        machine.end_recording()
        miswrites = _miswrites(planned, machine.emulators.arrays["interventions"][: len(planned)])
        return Rerun(ending, machine.thread.steps, first_step, recorded.run(machine.catalogue.code), miswrites)
