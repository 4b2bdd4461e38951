"""The steps at which a failure shows, from which its causes are sought."""

from collections.abc import Iterator

import numpy as np

from propagate.outcome import Difference
from propagate.races.history import History
from propagate.races.library import Role
from propagate.races.nesting import NONE
from tracer.process import End

_INDIRECT = 64  # how much further from the failure a step is that only comes with it


def _wrong_output(history: History, wrong: Difference) -> Iterator[tuple[int, int]]:
    """The store of the first wrong byte. Where that is missing, or not known, whatever went to that output."""
    for event in history.events:
        for emission in (one for one in event.emissions if one.output == wrong.output):
            yield event.step, _INDIRECT
            if 0 <= wrong.offset - emission.offset < emission.size:
                rows = history.accesses[history.rows_between(0, event.step)]
                offsets = emission.address + wrong.offset - emission.offset - rows["address"]
                stores = np.flatnonzero(rows["writes"] & (offsets >= 0) & (offsets < rows["size"]))
                yield from ((step, 0) for step in rows["step"][stores[-1:]].tolist())


def _end_of(history: History, last: int) -> Iterator[tuple[int, int]]:
    call = history.call_at(last)
    if not (call and call.role is Role.GIVES_UP and history.is_direct(call.first)):
        yield last, 0
    yield history.site_of(last), 0
    if not history.trace.code.instructions["size"][history.instructions[last]]:  # a fetch faulted: what jumped there?
        yield from ((step, 0) for step in np.flatnonzero(history.threads == history.threads[last])[-2:-1].tolist())


def is_hang(history: History) -> bool:
    return history.trace.summary.ending.kind in (End.BLOCKED, End.STEP_LIMIT, End.OUTPUT_LIMIT)


def symptoms(history: History, wrong: Difference | None) -> dict[int, int]:
    """Each step, with its distance from the failure. `wrong` is given where only the output shows it."""
    lasts = history.lasts[history.live_threads].tolist() if is_hang(history) else [history.steps - 1]
    found = [symptom for last in lasts if last != NONE for symptom in _end_of(history, last)]
    if wrong:
        found = [*((step, 2 * _INDIRECT) for step, _ in found), *_wrong_output(history, wrong)]
    return dict(sorted(found, reverse=True))
