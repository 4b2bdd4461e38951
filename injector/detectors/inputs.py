"""The fault-free runs that detectors are trained on, and those that they are checked on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from injector.golden import Golden
from tracer.errors import BadInput
from tracer.trace.file import Trace


class Inputs(NamedTuple):
    training: list[Golden]
    checking: list[Golden]
    trains_on_golden: bool  # so the detectors have seen the very input that they are scored on


def _input_of(trace: Trace) -> object:
    """Two recordings of one input may differ in their scope, and in where the program and its files lay.

    Threads that take other turns make another input.
    """
    summary = trace.summary
    files = {path: trace.file(path).data for path in trace.copied_files}
    code = {mapping.name for mapping in summary.code_mappings}
    arguments = tuple(files.get(word, word) for word in summary.launch.argv[1:])
    read = frozenset(data for path, data in files.items() if path not in code)
    return arguments, summary.launch.environment, trace.stdin, read, summary.simulator, (*trace.switches.tolist(),)


def _fault_free(trace: Trace, golden: Golden, option: str) -> Golden:
    ours, theirs = golden.summary, trace.summary
    if (theirs.program_digest, theirs.launch.isa) != (ours.program_digest, ours.launch.isa):
        raise BadInput(
            f"{option} {trace.path} is a run of another program, or another build, than {golden.trace.path}: "
            "record that same executable"
        )
    if theirs.trial:
        raise BadInput(f"{option} {trace.path} is a faulty run: name one from `tracer record`")
    return Golden(trace, golden.simulator if theirs.simulator else None)


def inputs_of(golden: Golden, train: Sequence[Trace], check: Sequence[Trace]) -> Inputs:
    """Without `train`, the golden run is trained on."""
    training = [_fault_free(trace, golden, "--train") for trace in train] or [golden]
    checking = [_fault_free(trace, golden, "--check") for trace in check]
    trained = {_input_of(run.trace): run.trace.path for run in training}
    checked: dict[object, Path] = {}
    for trace in check:
        if (given := _input_of(trace)) in trained:
            raise BadInput(
                f"--check {trace.path} has the same input as {trained[given]}, which is trained on: "
                "false alarms show only on other inputs"
            )
        if given in checked:
            raise BadInput(f"--check {trace.path} has the same input as --check {checked[given]}: name it once")
        checked[given] = trace.path
    return Inputs(training, checking, _input_of(golden.trace) in trained)
