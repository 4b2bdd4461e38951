"""The driver: one function, called with one bad value at a time."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

from injector.campaign.workers import LocalWorkers
from injector.robustness.rig import CallPlan, Judged, Response, Rig, argument_index
from injector.robustness.subjects import subject_of
from injector.robustness.targets import KINDS, Target, Value
from propagate.outcome import Outcome, first_wrong_output
from tracer.binary.datatypes import Prototype
from tracer.errors import BadInput
from tracer.files import PathName, refuse_overwriting
from tracer.machine.machine import Machine
from tracer.plugins import Plugin
from tracer.process import End, Ending
from tracer.record import ALL_STEPS, Capture
from tracer.simulator import can_restore
from tracer.trace import summary
from tracer.trace.file import Trace, writing

__all__ = ["KINDS", "CallPlan", "Case", "Response", "Robustness", "drive", "replay_case"]

VALID = "valid"  # the name of the case without a bad value
_BATCH, _DEATHS_TO_BLAME = 32, 3
_ABORTED = Judged(Response.UNSUPPORTED, "the emulator aborted")
_AS_TRIAL = {
    Response.CRASH: Outcome.CRASH,
    Response.HANG: Outcome.HANG,
    Response.ERROR: Outcome.DETECTED,
    Response.UNSUPPORTED: Outcome.UNSUPPORTED,
}


class Case(NamedTuple):
    argument: str
    target: str  # the argument, a member of it, or data behind it
    kind: str  # "pool", "bits" or "random"
    value: str  # "null", "bit3" or "0x5f3a"
    bits: int
    shown: str  # the bits as a value of their type
    outcome: Response
    detail: str
    result: str | None
    errno: int
    steps: int
    place: str  # of a crash

    @property
    def name(self) -> str:
        """What `replay_case` takes."""
        return f"{self.target}={self.value}"


@dataclass(frozen=True)
class Robustness:
    prototype: Prototype
    origin: str  # of the state that calls start from
    is_real: bool  # the valid call is one that the program made
    arguments: dict[str, str]  # of the valid call
    valid: Judged
    errors: list[str]  # the rules in force
    hang_steps: int
    notes: list[str]
    cases: list[Case]

    def counts(self, argument: str | None = None) -> Counter[Response]:
        return Counter(case.outcome for case in self.cases if argument in (None, case.argument))


def drive(
    source: Trace | PathName,
    function: str,
    plan: CallPlan | None = None,
    *,
    targets: Sequence[str] = (),
    kinds: Sequence[str] = KINDS,
    draws: int = 8,
    seed: int = 0,
    jobs: int | None = None,
    sysroot: str | None = None,
    simulator: Plugin | None = None,
) -> Robustness:
    """Call a function of a golden run or of a shared library with bad values. `draws` are random, for each target."""
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise BadInput(f"no kind of value is called {unknown[0]!r}: choose from {', '.join(KINDS)}")
    rig = _snapshot_rig(source, function, plan or CallPlan(), sysroot, simulator)
    if not rig.targets.all:
        raise BadInput(f"{rig.prototype} takes no value that could be bad")
    trials = [(target, value) for target in _chosen(rig, targets) for value in target.values(kinds, draws, seed)]
    standard = rig.make_valid_call()

    def run(numbers: range) -> list[Judged]:
        return [rig.run(target.changes(value.bits), standard) for target, value in map(trials.__getitem__, numbers)]

    judged = _surviving(run, len(trials), jobs)
    cases = [_case(rig, *trial, one) for trial, one in zip(trials, judged, strict=True)]
    notes = [f"the valid call meets `{name}`, so that is not taken for an error" for name in standard.errors.dropped]
    notes += rig.targets.cut_short + ["no symbol says where errno is, so it is not watched"] * (not rig.watches_errno)
    return Robustness(
        rig.prototype, rig.origin, rig.is_real, rig.arguments, standard.valid, standard.errors.names,
        standard.hang_steps, notes, cases,
    )  # fmt: skip


def _snapshot_rig(
    source: Trace | PathName, function: str, plan: CallPlan, sysroot: str | None, simulator: Plugin | None
) -> Rig:
    if simulator and not can_restore(simulator):
        raise BadInput(f"{simulator} cannot be restored, and every call starts from a snapshot")
    return Rig(subject_of(source, sysroot, simulator), function, plan)


def _chosen(rig: Rig, names: Sequence[str]) -> list[Target]:
    """An argument stands for all that lies in or behind it."""
    every = rig.targets.all
    inner = {target.part.name for target in every} - set(rig.arguments)
    indices = {argument_index(rig.prototype, name) for name in names if name not in inner}
    return [one for one in every if not names or one.argument in indices or one.part.name in names]


def _case(rig: Rig, target: Target, value: Value, judged: Judged) -> Case:
    place = "" if judged.pc is None else rig.caller.program.place(judged.pc)
    return Case(
        list(rig.arguments)[target.argument], target.part.name, value.kind, value.name, value.bits,
        target.text(value.bits), judged.outcome, judged.detail, judged.result, judged.errno, judged.steps, place,
    )  # fmt: skip


def _surviving(run: Callable[[range], list[Judged]], count: int, jobs: int | None) -> list[Judged]:
    """In order, from other processes, since a call can take the emulator down with it."""
    done: list[Judged] = []
    with closing(LocalWorkers(run, jobs)) as workers:

        def alone(number: int) -> list[Judged]:
            for _ in range(_DEATHS_TO_BLAME):
                with suppress(*workers.deaths):
                    return workers.submit(range(number, number + 1)).result()
            return [_ABORTED]

        while waiting := range(len(done), count):
            batches = [waiting[first : first + _BATCH] for first in range(0, len(waiting), _BATCH)]
            running = [workers.submit(batch) for batch in batches[: 8 * workers.capacity]]
            wait(running)  # so that a suspect takes no other batch down with it
            for batch, future in zip(batches, running, strict=False):
                died = isinstance(future.exception(), workers.deaths)
                done += [one for number in batch for one in alone(number)] if died else future.result()
    return done


def replay_case(
    source: Trace | PathName,
    function: str,
    case: str,
    output: PathName,
    plan: CallPlan | None = None,
    *,
    sysroot: str | None = None,
    simulator: Plugin | None = None,
) -> Trace:
    """Record one case, from the start of the process to the end of the call. Compare it with the case `valid`."""
    refuse_overwriting([output], [source.path if isinstance(source, Trace) else source])
    plan = plan or CallPlan()
    first = _snapshot_rig(source, function, plan, sysroot, simulator)
    bad = None if case == VALID else _named(first, case)
    standard, captures = first.make_valid_call(), []
    with writing(output) as writer:

        def record(machine: Machine) -> None:
            captures.append(Capture(writer, machine, machine.kernel.launch, ALL_STEPS))

        rig = Rig(first.subject, function, plan, record)
        ending = rig.call(bad[0].changes(bad[1].bits) if bad else [], standard)
        trial = None
        if bad:
            (target, value), judged = bad, rig.judge(ending, standard.errors)
            effect = f"{target.part.name}: {target.text(target.valid)} became {target.text(value.bits)}"
            fault = summary.Injected(case, rig.start, effect, "driver")
            trial = summary.Trial((fault,), rig.start, *_verdict(judged, standard.valid, rig, first))
        captures[-1].save(ending or Ending(End.STEP_LIMIT), trial)
    return Trace(output)


def _named(rig: Rig, case: str) -> tuple[Target, Value]:
    name, _, value = case.partition("=")
    for target in rig.targets.all:
        if target.part.name == name:
            return target, target.value(value)
    known = ", ".join(target.part.name for target in rig.targets.all)
    raise BadInput(f"{case!r} is no case: write `{VALID}`, or TARGET=VALUE with one of {known}")


def _verdict(judged: Judged, valid: Judged, rig: Rig, valid_rig: Rig) -> tuple[Outcome, str]:
    """In the words of a trial, whose output here is the result too."""
    if judged.outcome != Response.SILENT:
        return _AS_TRIAL[judged.outcome], judged.detail
    wrong = first_wrong_output(valid_rig.machine.outputs(), rig.machine.outputs())
    wrong = wrong or ("result" if judged.result != valid.result else "")
    return Outcome.SDC if wrong else Outcome.BENIGN, wrong
