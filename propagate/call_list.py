"""A run's library calls, system calls and signals, each with the memory that it read and wrote."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from propagate.deliveries import deliveries
from propagate.summaries import LIBC, Range, Summaries, summarised_calls
from tracer.binary.selection import Selection, merged
from tracer.process import Transfer
from tracer.steps import instruction_at, kernel_events, step_range
from tracer.system_call_classes import CLASSES, CallClass, class_of
from tracer.trace.file import Trace
from tracer.words import unsigned

LIBRARY, SYSTEM, SIGNAL = "library call", "system call", "signal"


class ListedCall(NamedTuple):
    step: int
    last_step: int
    thread: int
    kind: str  # LIBRARY, SYSTEM or SIGNAL
    name: str
    site: int  # the instruction that made the call, or after which the signal came
    reads: tuple[Range, ...]
    writes: tuple[Range, ...]
    call_class: CallClass | None = None
    result: int | None = None  # of a system call


def list_calls(
    trace: Trace,
    first: int | None = None,
    end: int | None = None,
    within: Selection | None = None,
    summaries: Summaries = LIBC,
) -> list[ListedCall]:
    """Those that start in a range of steps, at a site `within` some code, by step."""
    numbers = step_range(trace, first, end)
    library = (
        ListedCall(call.first_step, call.last_step, call.thread, LIBRARY, call.name, call.site, call.reads, call.writes)
        for call in summarised_calls(trace, summaries)
    )
    calls = (call for call in (*library, *_kernel_calls(trace, first, end)) if call.step in numbers)
    return sorted((call for call in calls if not within or within.holds(call.site)), key=lambda call: call.step)


def _kernel_calls(trace: Trace, first: int | None, end: int | None) -> Iterator[ListedCall]:
    def site(step: int) -> int:
        return unsigned(int(instruction_at(trace, step)["address"]))

    for event in (event for event in kernel_events(trace, first, end) if event.name in CLASSES):
        yield ListedCall(
            event.step, event.step, event.thread, SYSTEM, event.name, site(event.step), _ranges(event.reads),
            _ranges(event.writes), class_of(event.name), event.result,
        )  # fmt: skip
    for step, thread, name in deliveries(trace, first, end):
        yield ListedCall(step, step, thread, SIGNAL, name, site(step), (), ())


def _ranges(transfers: Iterable[Transfer]) -> tuple[Range, ...]:
    spans = merged((address, address + len(data)) for address, data in transfers)
    return tuple(Range(start, end - start) for start, end in spans)
