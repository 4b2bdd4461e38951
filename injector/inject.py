"""One trial, recorded as a trace."""

import os
from collections.abc import Iterator, Sequence
from weakref import WeakSet

from injector.criteria import Criteria, Judge
from injector.faults import Encoding, Fault, Mutate, Var, parse_trial
from injector.faults.base import Lowered
from injector.faults.custom import load_model
from injector.golden import Golden
from injector.interventions import interventions
from injector.results.file import Row
from injector.trials import Trial, lower
from propagate.outcome import Outcome, Verdict
from tracer.binary.variables import Part
from tracer.errors import BadInput, Failure
from tracer.files import PathName, refuse_overwriting, replacing
from tracer.machine.machine import Machine
from tracer.plugins import Plugin
from tracer.record import Capture
from tracer.trace import summary
from tracer.trace.file import Trace, writing
from tracer.trace.tables import MEMORY, Array
from tracer.words import WORD, unsigned

_ELF_MAGIC = b"\x7fELF"
_REPLAYED = WeakSet[Trace]()  # known to run to their recorded ends. Only a simulator could do otherwise the next time


def _lowered(golden: Golden, faults: Sequence[Fault | str], custom_model: Plugin | None = None) -> Trial:
    custom = load_model(custom_model)
    parsed = tuple(
        one for fault in faults for one in (parse_trial(fault, custom) if isinstance(fault, str) else [fault])
    )
    if faults and not parsed:
        raise BadInput("the fault is empty: a fault is MODEL:key=value,..., such as encoding:at=main+4,bit=3")
    return next(lower(golden, [parsed]))


def _value_text(value: int, part: Part | None) -> str:
    return part.format(value.to_bytes(part.size, "little")) if part and part.size <= WORD else f"{value:#x}"


def _effect(lowered: Lowered, acted: Array) -> str:
    if lowered.effect:
        return lowered.effect()
    parts = []
    for change, row in zip(lowered.changes, acted, strict=True):
        place = f" at {unsigned(row['acted_at']):#x}" if change.lane.place == MEMORY and not lowered.part else ""
        if row["acted"] >= 0:
            old, new = (_value_text(unsigned(row[name]), lowered.part) for name in ("old", "new"))
            parts.append(f"{change.label}{place}: {old} became {new}")
    return "; ".join(parts)


def _injected(trial: Trial, machine: Machine) -> Iterator[summary.Injected]:
    rows = machine.emulators.arrays["interventions"]
    for fault, lowered in zip(trial.faults, trial.lowered, strict=True):
        acted, rows = rows[: len(lowered.changes)], rows[len(lowered.changes) :]
        step = min((int(step) for step in acted["acted"] if step >= 0), default=None)
        if lowered.permanent and lowered.activation == trial.activation:
            step = trial.activation
        yield summary.Injected(str(fault), step, _effect(lowered, acted), fault.model)


def refuse_moved(row: Row, trial: Trial) -> None:
    """Releases have counted the writes of optimised variables differently."""
    if any(isinstance(fault, Var) for fault in trial.faults) and trial.activation != row.activation:
        raise Failure(
            f"row {row.row} ({row.fault}) no longer strikes at step {row.activation}: "
            "run the campaign again with this release"
        )


def inject(
    golden: Trace,
    output: PathName,
    faults: Sequence[Fault | str],
    criteria: Criteria | None = None,
    simulator: Plugin | None = None,
    swaps: Sequence[str] = (),
    custom_model: Plugin | None = None,
    stored: Row | None = None,
) -> Trace:
    """Run the golden run's program with these faults, and write the trace to `output`.

    The trace's `summary.trial` says what changed, at which step, and the outcome. `stored` is the row that it replays.
    """
    refuse_overwriting([output], [golden.path])
    run = Golden(golden, simulator, swaps)
    trial, judge = _lowered(run, faults, custom_model), Judge(run, criteria or Criteria())
    if stored:
        refuse_moved(stored, trial)
    with writing(output) as writer:
        if simulator or golden not in _REPLAYED:
            run.check_replay(run.machine())
            _REPLAYED.add(golden)
        machine = run.machine()
        machine.detect(judge.detectors)
        capture = Capture(writer, machine, run.summary.launch, run.summary.scope)
        run.intervene(machine, interventions(trial.rows))
        ending = capture.run(judge.hang_steps)
        inactive = trial.faults and trial.activation is None
        verdict = Verdict(Outcome.INACTIVE) if inactive else judge(ending, machine.outputs)
        capture.save(ending, summary.Trial(tuple(_injected(trial, machine)), trial.activation, *verdict))
    return Trace(output)


def changed_executable(
    golden: Trace, faults: Sequence[Fault | str], simulator: Plugin | None = None, swaps: Sequence[str] = ()
) -> bytes:
    """The golden run's executable with these encoding faults or mutants in it, to run natively."""
    run = Golden(golden, simulator, swaps)
    path, trial = run.summary.launch.executable, _lowered(run, faults)
    image = bytearray(golden.file(path).data or b"")
    for fault, lowered in zip(trial.faults, trial.lowered, strict=True):
        if not (isinstance(fault, Encoding | Mutate) and fault.is_permanent):
            raise BadInput(
                f"{fault}: only an encoding fault or a mutant without hit= or step= can be written into an executable"
            )
        for change in lowered.changes:
            file, offset = run.program.file_position(change.lane.displacement) or ("", 0)
            if file != path:
                raise BadInput(f"{fault}: it lies in {file or 'no file'}, and only the executable can be written")
            image[offset] = (image[offset] & change.keep) ^ change.flip
    return bytes(image)


def emit(
    golden: Trace,
    output: PathName,
    faults: Sequence[Fault | str],
    simulator: Plugin | None = None,
    swaps: Sequence[str] = (),
) -> None:
    """Write `changed_executable` to a file."""
    write_executable(golden, output, changed_executable(golden, faults, simulator, swaps))


def write_executable(golden: Trace, output: PathName, image: bytes) -> None:
    """It replaces only an executable, and never the original."""
    if os.path.isfile(output):
        with open(output, "rb") as existing:
            contents = existing.read(len(image) + 1)
        if contents == golden.file(golden.summary.launch.executable).data:
            raise BadInput(f"{output} is the original program: choose another name for the faulty one")
        if len(contents) != len(image) or not contents.startswith(_ELF_MAGIC):
            raise BadInput(f"{output} exists and is no copy of this program: choose another name, or remove it")
    with replacing(output, 0o777) as file:
        file.write(image)
