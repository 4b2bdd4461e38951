"""What counts as a failure: the user's say in how a trial is judged."""

import itertools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from injector.golden import Golden
from injector.ignored_lines import IgnoredLines
from propagate.outcome import Outcome, Outputs, Verdict, first_wrong_output, judge
from tracer.errors import BadInput
from tracer.plugins import Plugin
from tracer.process import End, Ending

_NUMBER = re.compile(rb"((?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")


@dataclass(frozen=True, kw_only=True)
class Criteria:
    tolerance: float = 0  # numbers in the output may differ by this much of their size
    absolute_tolerance: float = 0
    ignore_lines: tuple[str, ...] = ()  # regular expressions
    ignore_outputs: tuple[str, ...] = ()  # "stdout", "stderr", or a file's path or name
    check: Plugin | None = None  # given the golden and the faulty outputs where they differ; True accepts them
    detect_functions: tuple[str, ...] = ()
    detect_statuses: tuple[int, ...] = ()
    hang_steps: int | None = None


class OutputCheck:
    """The user's own."""

    def __init__(self, plugin: Plugin, golden: Outputs) -> None:
        self._plugin, self._check, self._golden = plugin, plugin.load(), golden

    def accepts(self, outputs: Outputs) -> bool:
        answer = self._check(dict(self._golden), dict(outputs))
        if not isinstance(answer, bool | np.bool_):
            raise BadInput(f"{self._plugin} must return True or False, and returned {answer!r:.80}")
        return bool(answer)


class Judge:
    def __init__(self, golden: Golden, criteria: Criteria) -> None:
        self._golden, self._criteria = golden, criteria
        self.hang_steps = golden.hang_steps(criteria.hang_steps)
        if not (0 <= criteria.tolerance < math.inf and 0 <= criteria.absolute_tolerance < math.inf):
            raise BadInput("a tolerance is a number from 0 up")
        self._ignored = IgnoredLines(criteria.ignore_lines)
        for name in criteria.ignore_outputs:
            if "/" not in name and not any(_is_named(output, name) for output in golden.trace.outputs):
                raise BadInput(
                    f"the golden run has no output {name}: it has {', '.join(golden.trace.outputs)}. "
                    f"For a file that only faulty runs write, give ./{name}"
                )
        if golden.summary.ending.status in criteria.detect_statuses:
            raise BadInput(f"the golden run exits with {golden.summary.ending.status}, so that cannot mean detected")
        self.detectors = {golden.program.resolve_sole(name): name for name in criteria.detect_functions}
        for address, name in self.detectors.items():
            if golden.instruction_at(address).address in golden.executed:
                raise BadInput(f"the golden run reaches {name}, so that cannot mean detected")
        self._check = criteria.check and OutputCheck(criteria.check, golden.trace.outputs)
        self._expected = self._compared(golden.trace.outputs)

    def __call__(self, ending: Ending, outputs: Callable[[], Outputs]) -> Verdict:
        if ending.kind == End.EXIT and ending.status in self._criteria.detect_statuses:
            return Verdict(Outcome.DETECTED, f"exit={ending.status}")
        return judge(self._golden.summary.ending, ending, lambda: self._wrong_output(outputs()))

    def _compared(self, outputs: Outputs) -> Outputs:
        if self._criteria.ignore_outputs:
            outputs = {name: data for name, data in outputs.items() if not self._ignores_output(name)}
        if self._criteria.ignore_lines:
            outputs = {name: self._kept_lines(data) for name, data in outputs.items()}
        return outputs

    def _kept_lines(self, data: bytes) -> bytes:
        lines = data.splitlines(keepends=True)
        return b"".join(line for line, is_ignored in zip(lines, self._ignored.of(lines), strict=True) if not is_ignored)

    def _ignores_output(self, output: str) -> bool:
        return any(_is_named(output, name) for name in self._criteria.ignore_outputs)

    @property
    def _has_tolerance(self) -> bool:
        return bool(self._criteria.tolerance or self._criteria.absolute_tolerance)

    def first_refused(self, output: str, data: bytes) -> int | None:
        """Where the first line starts that no later output could put right. A `check` is not asked: it needs all."""
        if self._ignores_output(output):
            return None
        expected, start = iter(self._expected.get(output, b"").splitlines(keepends=True)), 0
        lines = data.splitlines(keepends=True)
        for line, is_ignored in zip(lines, self._ignored.of(lines), strict=True):
            if not is_ignored and not self._begins(next(expected, b""), line):
                return start
            start += len(line)
        return None

    def _begins(self, expected: bytes, got: bytes) -> bool:
        """Whether a line is acceptable as far as it goes."""
        if expected.startswith(got) or not self._has_tolerance:
            return expected.startswith(got)
        if not got.endswith((b"\n", b"\r")):  # it is cut short, so its last text is only a beginning
            *whole, last = _NUMBER.split(got)
            parts = _NUMBER.split(expected)
            if len(parts) > len(whole) and parts[len(whole)].startswith(last.rstrip(b" ")):
                expected = b"".join(parts[: len(whole)]) + last
        return self._is_close(expected, got)

    def _wrong_output(self, outputs: Outputs) -> str | None:
        expected, got = self._expected, self._compared(outputs)
        if self._has_tolerance:
            got = {
                name: expected[name] if self._is_close(expected.get(name), data) else data for name, data in got.items()
            }
        wrong = first_wrong_output(expected, got)
        return None if wrong and self._check and self._check.accepts(outputs) else wrong

    def _is_close(self, expected: bytes | None, got: bytes) -> bool:
        """The text must be the same but for its numbers, and the spaces that align them."""
        if expected is None:
            return False
        parts = itertools.zip_longest(_NUMBER.split(expected), _NUMBER.split(got))
        return all(
            one is not None
            and other is not None
            and (self._are_close(one, other) if n % 2 else one.rstrip(b" ") == other.rstrip(b" "))
            for n, (one, other) in enumerate(parts)
        )

    def _are_close(self, expected: bytes, got: bytes) -> bool:
        allowed = max(self._criteria.tolerance * abs(float(expected)), self._criteria.absolute_tolerance)
        return expected == got or abs(float(got) - float(expected)) <= allowed < math.inf


def _is_named(output: str, name: str) -> bool:
    return output == name or output.endswith("/" + name.removeprefix("./"))
