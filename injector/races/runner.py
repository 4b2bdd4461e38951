"""Running a trace's program again under other schedules, on one machine."""

from collections.abc import Iterator
from typing import NamedTuple

from injector.criteria import Criteria, OutputCheck
from injector.golden_run import checked_hang_steps, default_hang_steps
from injector.machines import machine_for, packed_chunks, replay_failure
from propagate.outcome import FAILURES, Outcome, Verdict, first_wrong_output, judge
from tracer.errors import BadInput
from tracer.files import PathName
from tracer.machine.machine import Machine
from tracer.machine.snapshots import Snapshots
from tracer.plugins import Plugin, require_same
from tracer.process import SLEEPING, End, Ending, ThreadStatus
from tracer.record import ALL_STEPS, Capture
from tracer.schedule import Schedule, Switch
from tracer.simulator import can_restore
from tracer.trace.decode import PackedChunk
from tracer.trace.file import Trace, writing
from tracer.trace.summary import Scope, Summary, Trial
from tracer.trace.tables import Code

NO_OPERANDS = Scope(end_step=0)
_START, _BEFORE_THREADS = range(2)  # checkpoints
_MOST_KNOWN_CALLS = 1 << 13
_LEAST_WHOLE_TURNS = 20_000  # steps
_LEAST_AFTER_FAILURE = 10_000_000  # steps: a run that fails does not say how long a whole one is
_PATIENCE, _STEPS_TO_WAKE = 50_000_000, 100_000  # steps, for a run that seems to hang
_PATIENCE_FOR_CHANGES = 40_000  # of thread or of kernel state, which are slow, and all that a polling loop makes
_OUT_OF_STEPS = Ending(End.STEP_LIMIT)


class Attempt(NamedTuple):
    schedule: Schedule
    ending: Ending
    steps: int
    verdict: Verdict
    held: int = 0  # nanoseconds for which it held up threads that could run, to end a sleep early

    @property
    def failed(self) -> bool:
        return self.verdict.outcome in FAILURES


def with_switch(schedule: Schedule, switch: Switch) -> Schedule:
    """In place of any from its step on."""
    return schedule._replace(switches=(*(one for one in schedule.switches if one.step < switch.step), switch))


def _usual_hang_steps(summary: Summary, first_step: int, whole_turns_until: int) -> int:
    if summary.ending.kind == End.STEP_LIMIT:
        return summary.steps
    least = 0 if summary.ending.kind == End.EXIT else _LEAST_AFTER_FAILURE
    return whole_turns_until + max(default_hang_steps(summary.steps - first_step), least)


class Runner:
    """The trace may have passed or failed. Of the criteria, `check` and `hang_steps` count.

    A run fails by a signal, a hang, an exit status other than a passing trace's, or output that the check refuses.
    """

    def __init__(self, trace: Trace, criteria: Criteria | None = None, simulator: Plugin | None = None) -> None:
        summary, criteria = trace.summary, criteria or Criteria()
        if summary.trial and summary.trial.faults:
            raise BadInput(f"{trace.path} has an injected fault in it: name the golden run that it was made from")
        require_same(simulator, summary.simulator, trace.path, "--simulator")
        if simulator and not can_restore(simulator):
            raise BadInput(f"{simulator} cannot save and restore its state, which trying schedules needs")
        chosen = checked_hang_steps(criteria.hang_steps, summary.steps)
        self.trace, self._simulator = trace, simulator
        self._check = criteria.check and OutputCheck(criteria.check, trace.outputs)
        self.first_step = int(trace.births[1]) if summary.threads > 1 else 0  # no schedule changes a step before it
        # With turns that never end by themselves, only named switches preempt. Spin loops need them to end at last.
        until = self.first_step + max(2 * (summary.steps - self.first_step), _LEAST_WHOLE_TURNS)
        self.plain = Schedule(0, summary.launch.schedule.quantum, (), until)
        self.hang_steps = chosen or _usual_hang_steps(summary, self.first_step, until)
        is_guess = not chosen and summary.ending != _OUT_OF_STEPS
        self._patience = max(_PATIENCE, default_hang_steps(summary.steps)) if is_guess else 0
        self._start_machine()
        self._takes_timeouts = True  # in its stride, as the trace's own run shows if it has any
        self.recorded = self._replay()
        self._takes_timeouts = self._machine.kernel_state.state.time.held_at_timeout is not None
        self._machine.kernel.host.stop_guessing()

    def _start_machine(self) -> None:
        self._machine = machine = machine_for(self.trace, self._simulator, schedule=Schedule())
        machine.cpu.always_twins = True
        self._snapshots = Snapshots(machine, 0)
        machine.run(self.first_step)
        self._snapshots.add_checkpoint()
        machine.learn_calls(_MOST_KNOWN_CALLS)

    def _replay(self) -> Attempt:
        summary = self.trace.summary
        self._restart(summary.launch.schedule)
        ending = self._machine.run(summary.steps + (summary.ending != _OUT_OF_STEPS)) or _OUT_OF_STEPS
        if (ending, self._machine.thread.steps) != (summary.ending, summary.steps):
            raise replay_failure(self.trace, self._simulator)
        return self._judged(summary.launch.schedule, self._machine)

    def _restart(self, schedule: Schedule, checkpoint: int = _BEFORE_THREADS) -> None:
        self._snapshots.restore(checkpoint)
        self._machine.set_schedule(schedule)

    def _wrong_output(self, machine: Machine) -> str | None:
        trial = self.trace.summary.trial
        if self._check and not self._check.accepts(outputs := machine.outputs()):
            return first_wrong_output(self.trace.outputs, outputs) or "stdout"
        is_known_wrong = not self._check and trial and trial.outcome == Outcome.SDC
        return trial.detail if trial and is_known_wrong and machine.outputs() == self.trace.outputs else None

    def _judged(self, schedule: Schedule, machine: Machine) -> Attempt:
        summary, ending = self.trace.summary, machine.ending or _OUT_OF_STEPS
        exited_wrongly = summary.trial and summary.trial.outcome == Outcome.CRASH
        right = summary.ending
        if right.kind != End.EXIT or exited_wrongly:  # the right status is not known
            is_wrong = ending.kind != End.EXIT or ending == summary.ending
            right = Ending(End.EXIT, -1) if is_wrong else ending
        verdict, time = judge(right, ending, lambda: self._wrong_output(machine)), machine.kernel_state.state.time
        if time.held_at_timeout and not self._takes_timeouts and verdict.outcome in FAILURES:
            verdict = Verdict(Outcome.UNSUPPORTED, "a deadline to be met, though the search held its thread up")
        return Attempt(schedule, ending, machine.thread.steps, verdict, time.held)

    def _waited_out(self, schedule: Schedule, times_out: bool = False) -> Attempt | None:
        """Go on past the limit, which is only a guess. A run may take a longer path than the recorded one, or its
        threads may spin: for whole turns, or on one that sleeps, which is then woken.

        Last, they may spin on a wait that `times_out`. That would excuse the run, but it must not be what fails it.
        """
        machine = self._machine
        end, most_changes = machine.thread.steps + self._patience, machine.cpu.outside_changes + _PATIENCE_FOR_CHANGES
        while (steps := machine.thread.steps) < end and machine.cpu.outside_changes < most_changes:
            threads = machine.kernel_state.state.threads
            deadlines = threads.deadlines()
            sleepers = [one.thread for one in threads.statuses if one.status == SLEEPING]
            if waking := [*deadlines] if times_out else sleepers:
                schedule = with_switch(schedule, Switch(steps + 1, min(waking, key=deadlines.__getitem__)))
                machine.set_schedule(schedule)
            if machine.run(steps + _STEPS_TO_WAKE):
                attempt = self._judged(schedule, machine)
                if attempt.failed and times_out:
                    return None
                if attempt.failed:  # it will be run again
                    self.hang_steps = 2 * attempt.steps
                return attempt
        may_time_out = not times_out and machine.kernel_state.state.threads.deadlines()
        return self._waited_out(schedule, times_out=True) if may_time_out else None

    def _finish(self, schedule: Schedule, is_patient: bool = True) -> Attempt:
        ending = self._machine.run(self.hang_steps)
        attempt = self._judged(schedule, self._machine)
        return attempt if ending or not is_patient else self._waited_out(schedule) or attempt

    def run(self, schedule: Schedule, is_patient: bool = True) -> Attempt:
        """With patience, a run that seems to hang gets more steps, and the attempt's schedule may gain switches."""
        self._restart(schedule)
        return self._finish(schedule, is_patient)

    def run_branches(self, trunk: Schedule, branches: list[Schedule]) -> Iterator[Attempt]:
        """Each branch is the trunk with a later switch, in the order of those. Use the runner for nothing between."""
        machine, snapshots = self._machine, self._snapshots
        self._restart(trunk)
        for branch in branches:
            machine.set_schedule(trunk)
            snapshots.run_to_bookmark(branch.switches[-1].step - 1)  # at the step itself a turn may have been given
            machine.set_schedule(branch)
            yield self._finish(branch)
            snapshots.restore_bookmark()

    def chunks(
        self, schedule: Schedule, scope: Scope = ALL_STEPS, first_step: int | None = None,
        statuses: list[tuple[int, tuple[ThreadStatus, ...]]] | None = None,
    ) -> Iterator[PackedChunk]:  # fmt: skip
        """A run's recording as it is made, from `first_step` or from the making of the first thread.

        `statuses` is given the threads' statuses, each with the step from which they hold.
        """
        machine, first_step = self._machine, self.first_step if first_step is None else first_step
        self._restart(schedule, _START if first_step < self.first_step else _BEFORE_THREADS)
        if not machine.run(first_step):
            with machine.states.logging_statuses([] if statuses is None else statuses):
                yield from packed_chunks(machine, self.hang_steps, scope)

    @property
    def code(self) -> Code:
        """Of all runs so far. It only grows."""
        return self._machine.catalogue.code

    def save(self, schedule: Schedule, path: PathName, scope: Scope = ALL_STEPS) -> Trace:
        """The trace of a run that fails says how, as that of a trial does."""
        machine = machine_for(self.trace, self._simulator, schedule=schedule)
        for copied in self.trace.paths:  # a run that gets past the failure may need them
            machine.kernel.host.status(copied)
        return self._write(machine, schedule, path, scope)

    def draft(self, schedule: Schedule, path: PathName) -> Trace:
        """Quicker than `save`, as nothing is decoded again, but the trace also describes other runs' instructions."""
        self._restart(schedule, _START)
        return self._write(self._machine, schedule, path, ALL_STEPS)

    def _write(self, machine: Machine, schedule: Schedule, path: PathName, scope: Scope) -> Trace:
        with writing(path) as writer:
            capture = Capture(writer, machine, machine.kernel.launch._replace(schedule=schedule), scope)
            ending = capture.run(self.hang_steps)
            attempt = self._judged(schedule, machine)
            capture.save(ending, Trial((), None, *attempt.verdict) if attempt.failed else None)
        return Trace(path)
