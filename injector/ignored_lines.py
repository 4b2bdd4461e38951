"""Lines of output that a user's regular expressions leave out. A results file may bring a stranger's."""

import re
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from tracer.errors import BadInput

LEAST_SECONDS, _SECONDS_A_BYTE = 10.0, 1e-5  # of the processor, for one output


class IgnoredLines:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._texts, self._patterns = patterns, [*map(_compiled, patterns)]

    def of(self, lines: Sequence[bytes]) -> list[bool]:
        """Whether each is left out."""
        if not self._patterns:
            return [False] * len(lines)
        with self._in_time(LEAST_SECONDS + _SECONDS_A_BYTE * sum(map(len, lines))):
            return [any(pattern.search(line) for pattern in self._patterns) for line in lines]

    def _give_up(self, *_signal: object) -> NoReturn:
        raise BadInput(f"--ignore-lines {' '.join(self._texts):.200} takes too long to match: nest no repeats in it")

    @contextmanager
    def _in_time(self, seconds: float) -> Iterator[None]:
        """Only a signal stops a match, and only the main thread takes signals."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before = signal.signal(signal.SIGVTALRM, self._give_up)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, before)


def _compiled(pattern: str) -> re.Pattern[bytes]:
    try:
        return re.compile(pattern.encode(errors="surrogateescape"))
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise BadInput(f"--ignore-lines {pattern!r:.200} is no regular expression: {error}") from None
