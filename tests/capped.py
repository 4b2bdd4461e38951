"""Running a function in a process of its own, which is killed if it takes too much time or memory."""

import multiprocessing
import os
import signal
import time
from pathlib import Path
from typing import Any, NamedTuple

_POLL_SECONDS = 0.01


class Ended(NamedTuple):
    how: str  # "returned", "over time", "over memory", a signal's name, or "raised"
    value: Any = None


def _resident(pid):
    """Bytes. A limit on addresses would not do, since the machine reserves all that a guest may map."""
    _, pages, *_ = Path(f"/proc/{pid}/statm").read_text().split()
    return int(pages) * os.sysconf("SC_PAGE_SIZE")


def capped(function, memory, seconds=120):
    """`memory` is the bytes that it may take beyond those of this process."""
    context = multiprocessing.get_context("fork")
    answers, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()))
    most, deadline = _resident(os.getpid()) + memory, time.monotonic() + seconds
    child.start()
    sender.close()
    try:
        while not answers.poll(_POLL_SECONDS):
            if _resident(child.pid) > most:
                return Ended("over memory")
            if time.monotonic() > deadline:
                return Ended("over time")
        return Ended("returned", answers.recv())
    except EOFError:
        child.join()
        return Ended(signal.Signals(-child.exitcode).name if child.exitcode < 0 else "raised")
    finally:
        child.kill()
        child.join()
        answers.close()
