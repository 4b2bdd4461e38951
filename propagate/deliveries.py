"""The signals that a run took, each with its step."""

from collections.abc import Iterator
from typing import NamedTuple

from propagate.outcome import signal_name
from tracer.isa import isa_named
from tracer.process import End, KernelEvent
from tracer.steps import instruction_at, kernel_events, register_words_at, step_range
from tracer.system_call_classes import is_signal
from tracer.trace.file import Trace
from tracer.words import unsigned


class Delivery(NamedTuple):
    step: int  # it came after this one
    thread: int
    name: str


def deliveries(trace: Trace, first: int | None = None, end: int | None = None) -> Iterator[Delivery]:
    """A signal has an event of its own, unless it comes as a system call returns."""
    event = None
    for event in kernel_events(trace, first, end):
        if name := event.name if is_signal(event.name) else _handled_after(trace, event):
            yield Delivery(event.step, event.thread, name)
    ending = trace.summary.ending
    is_last = trace.summary.steps - 1 in step_range(trace, first, end)
    if is_last and ending.kind == End.SIGNAL and event and event.name != signal_name(ending.status):
        yield Delivery(event.step, event.thread, signal_name(ending.status))


def _handled_after(trace: Trace, event: KernelEvent) -> str | None:
    """A handler starts with its stack at a frame that the kernel has just written, and the signal as its argument."""
    step = _next_step(trace, event) if event.opaque and event.writes else None
    if step is None or instruction_at(trace, step)["bare"]:
        return None
    isa, registers = isa_named(trace.summary.launch.isa), register_words_at(trace, step)
    if all(written.address != unsigned(registers[isa.stack_word]) for written in event.writes):
        return None
    return signal_name(int(registers[isa.call_words[0] if isa.call_words else isa.result_word]))


def _next_step(trace: Trace, event: KernelEvent) -> int | None:
    """Of the event's thread."""
    later = trace.switches[trace.switches["step"] > event.step]
    if not len(later) or later["step"][0] > event.step + 1:
        return event.step + 1 if event.step + 1 < trace.summary.steps else None
    return next(iter(later["step"][later["thread"] == event.thread].tolist()), None)
