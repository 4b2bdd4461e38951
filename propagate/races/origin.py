"""The chain from a failure back to the input that it came from."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from propagate.races.analysis import Analysis
from propagate.races.history import History
from propagate.races.influence import FAR, Influence, influence_on
from propagate.races.naming import callee_of, location_name, source_of
from propagate.races.nesting import NONE
from propagate.summaries import Summaries
from propagate.summaries.entries import entries
from tracer.process import KernelEvent
from tracer.steps import kernel_events
from tracer.system_call_classes import CallClass, class_of

_MOST_LINKS = 12  # a longer chain keeps its two ends
_OPENS = ("open", "openat")
_COPYING_COMMANDS = (0, 1030)  # F_DUPFD and F_DUPFD_CLOEXEC
_MAPS = ("mmap", "mmap2")


class Link(NamedTuple):
    """One source line's part in the chain."""

    step: int
    thread: int
    source: str
    function: str
    by: str  # the library function or system call that did it, or ""
    writes: str  # the location by which it hands the value on, or "" for a register or a branch


class Origin(NamedTuple):
    input: str | None  # "stdin", a file's path, "argv[1]", "$HOME" or "descriptor 3"; None if no input has influence
    links: tuple[Link, ...]  # from there to the failure. One that a loop repeats is listed once
    left_out: int  # links, from the middle


def _is_copy(event: KernelEvent) -> bool:
    return event.name.startswith("dup") or (event.name.startswith("fcntl") and event.arguments[1] in _COPYING_COMMANDS)


def _file(history: History, descriptor: int, step: int) -> str:
    """What the descriptor stood for, followed back through its copies."""
    unnamed = f"descriptor {descriptor}"
    for event in (event for event in reversed(history.events) if event.step < step):
        if event.name == "close" and event.arguments[0] == descriptor:
            return unnamed
        if event.result == descriptor and event.name in _OPENS and event.reads:
            return event.reads[0].data.partition(b"\0")[0].decode(errors="surrogateescape")
        if event.result == descriptor and _is_copy(event):
            descriptor = event.arguments[0]
    return unnamed if descriptor else "stdin"


def _input_of(history: History, event: KernelEvent) -> str:
    has_descriptor = event.name.startswith(("read", "pread", "recv", "getdents")) and "link" not in event.name
    return _file(history, event.arguments[0], event.step) if has_descriptor else event.name


def _given_ranges(history: History) -> Iterator[tuple[str, int, int]]:
    """The memory that holds input without a call having written it: arguments, the environment and mapped files."""
    launch, rows = history.trace.summary.launch, history.accesses
    texts = [*launch.argv, None, *launch.environment]
    for number, text in enumerate(texts):
        slot = history.stack[0] + history.isa.pointer_size * (1 + number)
        if number and text is not None:
            name = f"argv[{number}]" if number < len(launch.argv) else f"${text.partition('=')[0]}"
            size = len(text.encode(errors="surrogateescape")) + 1
            yield from ((name, at, at + size) for at in rows["value"][rows["address"] == slot][:1].tolist())
    libraries = {mapping.name for mapping in history.trace.summary.code_mappings}
    for event in (event for event in kernel_events(history.trace) if event.name in _MAPS):
        for mapping in event.mappings or ():
            if mapping.start == event.result and mapping.inode and mapping.name not in libraries:
                yield mapping.name, mapping.start, mapping.end


def _inputs(history: History, influence: Influence) -> Iterator[tuple[int, str]]:
    """What the loader and the C library read before own code starts is not the program's input, nor is what the
    allocator reads for itself.
    """
    has_influence = (influence.distances < FAR) & (history.nesting["site"] != NONE) & (history.nesting["call"] == NONE)
    for event in history.events:
        if class_of(event.name) is CallClass.READS_CONTENT and has_influence[event.step]:
            yield event.step, _input_of(history, event)
    reads = history.accesses[history.accesses["reads"] & has_influence[history.accesses["step"]]]
    for name, start, end in _given_ranges(history):
        steps = reads["step"][(reads["address"] < end) & (reads["address"] + reads["size"] > start)]
        if len(steps):
            yield int(steps[influence.distances[steps].argmin()]), name


def _handed_on(run: Analysis, step: int, user: int) -> str:
    """The memory that a step writes and its user reads."""
    history = run.history
    written, read = (history.accesses[history.rows_between(one, one)] for one in (step, user))
    read = read[read["reads"]]
    for address, size in written[written["writes"]][["address", "size"]].tolist():
        for start in read["address"][(read["address"] < address + size) & (read["address"] + read["size"] > address)]:
            return location_name(run, user, max(address, int(start)), 1, history.site_of(step) != step)
    return ""


def origin_of(run: Analysis, symptoms: Mapping[int, int], summaries: Summaries) -> Origin:
    """Of the inputs that had influence, the closest. Without any, the chain starts at the closest store of own code.

    A value that an input gave says more than a branch that it decided, however long its way.
    """
    history, influence = run.history, influence_on(run.history, symptoms, for_values=True)
    inputs = sorted(_inputs(history, influence), key=lambda found: influence.distances[found[0]])
    stores = history.accesses["step"][history.accesses["writes"]]
    stores = stores[(history.nesting["site"][stores] == stores) & (influence.distances[stores] < FAR)]
    stores = stores[influence.distances[stores] > 0]
    closest = stores if len(stores) else np.flatnonzero(influence.distances < FAR)
    start, name = inputs[0] if inputs else (int(closest[influence.distances[closest].argmin()]), None)

    steps = np.array(influence.chain(start))
    if (has_site := history.nesting["site"][steps] != NONE).any():  # a thread starts in the library
        steps = steps[has_site]
    sites = history.nesting["site"][steps]
    places = history.facts["address"][history.instructions[sites]].tolist()
    lines = {place: source_of(history, int(step)) for place, step in dict(zip(places, steps, strict=True)).items()}
    groups = groupby(range(len(steps)), lambda number: lines[places[number]])
    parts = list({line: [*numbers] for line, numbers in groups}.items())
    left_out = max(len(parts) - _MOST_LINKS, 0)
    del parts[_MOST_LINKS // 2 : _MOST_LINKS // 2 + left_out]
    names = entries(history.trace, history.program, summaries)

    def link(line: tuple[str, str], numbers: list[int]) -> Link:
        step = int(steps[numbers[-1]])
        called = next((int(steps[number]) for number in reversed(numbers) if sites[number] != steps[number]), step)
        writes = _handed_on(run, step, int(influence.users[step])) if influence.users[step] != step else ""
        return Link(step, history.thread_at(step), *line, callee_of(history, called, names), writes)

    return Origin(name, tuple(link(*part) for part in parts), left_out)
