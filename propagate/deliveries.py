"""The signals that a run took, each with its step."""

from collections.abc import Iterator
from typing import NamedTuple

from propagate.outcome import signal_name
from tracer.process import KernelEvent
from tracer.steps import kernel_events
from tracer.system_call_classes import is_signal
from tracer.trace.file import Trace


class Delivery(NamedTuple):
    step: int  # it came after this one
    thread: int
    name: str


def deliveries(trace: Trace, first: int | None = None, end: int | None = None) -> Iterator[Delivery]:
    for event in kernel_events(trace, first, end):
        yield from (Delivery(event.step, event.thread, name) for name in signals_of(event))


def signals_of(event: KernelEvent) -> list[str]:
    """A trace of format 1 has only those that are events of their own."""
    return [*map(signal_name, event.signals)] or [event.name] * is_signal(event.name)
