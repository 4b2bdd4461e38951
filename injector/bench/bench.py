"""A machine with the golden run's checkpoints, ready for batches of trials."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from injector.bench import state
from injector.bench.checkpoints import choose_checkpoints
from injector.bench.latent import FinalGlobals
from injector.bench.loop import FINISHED, run_trials
from injector.bench.uses import Uses
from injector.criteria import Criteria, Judge
from injector.golden import Golden
from propagate.outcome import Outcome, Verdict, signal_name
from tracer.errors import BadInput, Failure
from tracer.isa.base import Screening
from tracer.machine.emulators import lazy_record
from tracer.machine.intervention_rows import INTERVENTION
from tracer.machine.landmarks import add_mark
from tracer.machine.snapshots import Snapshots
from tracer.machine.state import ENDED
from tracer.process import Cause, End
from tracer.trace.tables import Array

_MOST_KNOWN_CALLS = 1024


class Batch(NamedTuple):
    trials: Array  # TRIAL
    interventions: Array
    changed_code: Sequence[tuple[int, bytes, Screening, int]] = ()  # instructions that its trials will make, by address


class Ends(NamedTuple):
    ends: Array  # END, for each trial
    verdicts: list[Verdict]  # what their `verdict` indexes


class TrialError(BadInput):
    """The user's own code has raised in a trial, which is known by its `first` intervention."""

    def __init__(self, message: str, first: int) -> None:
        super().__init__(message, first)
        self.message, self.first = message, first

    def __str__(self) -> str:
        return self.message


class Bench:
    def __init__(self, golden: Golden, criteria: Criteria, shortcuts: bool) -> None:
        self._golden, self._judge = golden, Judge(golden, criteria)
        crashes = [
            Verdict(Outcome.CRASH, signal_name(number)) for number in range(state.FIRST_JUDGED - state.FIRST_SIGNAL)
        ]
        self._verdicts = {
            verdict: n for n, verdict in enumerate([Verdict(Outcome.BENIGN), Verdict(Outcome.HANG), *crashes])
        }
        self._machine = machine = golden.machine()
        machine.detect(self._judge.detectors)
        self.loop, _ = lazy_record(state.LOOP)
        machine.learn_calls(_MOST_KNOWN_CALLS if shortcuts else 0)
        self._replay(golden, shortcuts)
        machine.stop_learning()
        loop = self.loop
        loop.cpu, loop.store, loop.shortcuts = machine.address, self._snapshots.address, shortcuts
        loop.hang_steps, loop.golden_end.verdict = self._judge.hang_steps, state.BENIGN
        loop.golden_end.steps, loop.golden_end.last_pc = machine.thread.steps, machine.thread.last_pc
        self._globals = FinalGlobals(machine, golden.own_globals)
        loop.own_globals.spans, loop.own_globals.count = self._globals.spans.ctypes.data, len(self._globals.spans)
        self._run_control(golden)

    def _replay(self, golden: Golden, shortcuts: bool) -> None:
        machine, checkpoints = self._machine, choose_checkpoints(golden) if shortcuts else []
        checkpoints = [one for one in checkpoints if one.address != machine.cpu.tick_address]
        landmarks = {
            address: n for n, address in enumerate({checkpoint.address: None for checkpoint in checkpoints}, 1)
        }
        machine.catalogue.landmarks = landmarks
        self._snapshots = Snapshots(machine, len(landmarks))
        for number, (step, address) in enumerate(checkpoints, 1):
            if machine.run(step) or machine.thread.pc != address:
                raise golden.replay_failure()
            self._snapshots.add_checkpoint()
            add_mark(machine.address, landmarks[address], machine.cpu.landmark_hits[landmarks[address]] + 1, number)
        golden.check_replay(machine)
        self._snapshots.keep_frames()
        if shortcuts:
            self._uses = Uses(golden, [0, *(checkpoint.step for checkpoint in checkpoints)])
            self.loop.uses = self._uses.address

    def _run_control(self, golden: Golden) -> None:
        [end], verdicts = self.run(Batch(np.zeros(1, state.TRIAL), np.zeros(0, INTERVENTION)))
        if (end["verdict"], end["steps"], end["latent"]) != (state.BENIGN, golden.steps, False):
            raise Failure(
                f"the fault-free control trial ended as {verdicts[end['verdict']].outcome} at step {end['steps']}"
            )

    def run(self, batch: Batch) -> Ends:
        self._golden.prepare(self._machine, batch.interventions)
        for instruction in batch.changed_code:
            self._machine.catalogue.add(*instruction)
        order = np.argsort(batch.trials["start"], kind="stable")
        trials, ends = batch.trials[order], np.empty(len(order), state.END)
        loop, address, serve = self.loop, ctypes.addressof(self.loop), self._machine.serve
        loop.trials, loop.interventions, loop.ends = (
            array.ctypes.data for array in (trials, batch.interventions, ends)
        )
        loop.count, loop.next, loop.phase = len(trials), 0, state.IDLE
        while (request := run_trials(address)) != FINISHED:
            try:
                if request == ENDED:
                    self._give_verdict()
                else:
                    serve(request)
            except BadInput as error:
                if loop.phase != state.IN_TRIAL:
                    raise
                raise TrialError(str(error), int(trials["first"][loop.next])) from None
        ends[order] = ends.copy()
        return Ends(ends, list(self._verdicts))

    def _give_verdict(self) -> None:
        machine = self._machine
        ending = machine.ending
        assert ending
        self.loop.verdict = self._verdicts.setdefault(self._judge(ending, machine.outputs), len(self._verdicts))
        machine.cpu.ending.cause = Cause.EXIT_STATUS if ending.kind == End.EXIT else ending.cause
