"""Phrases that several commands use."""

from propagate.outcome import signal_name
from tracer.process import End, Ending


def ending_text(ending: Ending) -> str:
    if ending.kind == End.EXIT:
        return f"exit status {ending.status}"
    if ending.kind == End.SIGNAL:
        address = "" if ending.address is None else f" at {ending.address:#x}"
        return f"killed by {signal_name(ending.status)} ({ending.cause}{address})"
    return str(ending.kind) + (f": {ending.detail}" if ending.detail else "")
