"""How a faulty run turned out, judged against the golden run."""

import signal
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from tracer.process import End, Ending
from tracer.trace.file import Trace
from tracer.trace.summary import Outcome

Outputs = Mapping[str, bytes]
STREAMS = ("stdout", "stderr")
_NAMED_SIGNALS = frozenset(map(int, signal.Signals))


FAILURES = (Outcome.SDC, Outcome.CRASH, Outcome.HANG)


class Verdict(NamedTuple):
    outcome: Outcome
    detail: str = ""


class Difference(NamedTuple):
    output: str
    offset: int  # of the first byte that differs, or that only one run has


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in _NAMED_SIGNALS else f"SIG{number}"


def output_names(golden: Outputs, faulty: Outputs) -> list[str]:
    """Stdout, stderr, then the files by path."""
    return [*STREAMS, *sorted((golden.keys() | faulty.keys()) - set(STREAMS))]


def first_difference(golden: Outputs, faulty: Outputs) -> Difference | None:
    for name in output_names(golden, faulty):
        if golden.get(name) != faulty.get(name):
            expected, got = (np.frombuffer(outputs.get(name, b""), np.uint8) for outputs in (golden, faulty))
            common = min(len(expected), len(got))
            wrong = expected[:common] != got[:common]
            return Difference(name, int(wrong.argmax()) if wrong.any() else common)
    return None


def first_wrong_output(golden: Outputs, faulty: Outputs) -> str | None:
    return next((name for name in output_names(golden, faulty) if golden.get(name) != faulty.get(name)), None)


def judge(golden: Ending, faulty: Ending, wrong_output: Callable[[], str | None]) -> Verdict:
    """`wrong_output` is asked only where the two runs end alike."""
    if faulty.kind == End.UNSUPPORTED:
        return Verdict(Outcome.UNSUPPORTED, faulty.detail)
    if faulty.kind == End.DETECTED:
        return Verdict(Outcome.DETECTED, faulty.detail)
    if (faulty.kind, faulty.status) == (golden.kind, golden.status):
        wrong = wrong_output()
        return Verdict(Outcome.BENIGN) if wrong is None else Verdict(Outcome.SDC, wrong)
    if faulty.kind == End.SIGNAL:
        return Verdict(Outcome.CRASH, signal_name(faulty.status))
    if faulty.kind == End.EXIT:
        return Verdict(Outcome.CRASH, f"exit={faulty.status}")
    return Verdict(Outcome.HANG, faulty.detail if faulty.waiters else "")


def verdict_of(golden: Trace, faulty: Trace) -> Verdict:
    """A trial keeps the verdict that it was given, under the criteria that it was run with."""
    if trial := faulty.summary.trial:
        return Verdict(trial.outcome, trial.detail)
    return judge(
        golden.summary.ending, faulty.summary.ending, lambda: first_wrong_output(golden.outputs, faulty.outputs)
    )
