"""Programs with one known concurrency bug each, as their sources describe them.

A source's first comment has lines of `key: value`. A trailing comment such as `/* 2: write */` marks an access of the
bug with its place in the failing order. `-DMENDED` takes the bug out.
"""

import re
from pathlib import Path
from typing import NamedTuple

from tests.programs import GUESTS, ROOT, build


class Access(NamedTuple):
    access: str  # read, write, lock (one that blocks for good), signal or wait
    source: str  # file.c:LINE


class RaceProgram(NamedTuple):
    path: Path
    pattern: str  # RWR, WWR, WRW, RWW, order or deadlock
    locations: tuple[str, ...]  # one, or all the locks of a cycle
    accesses: tuple[Access, ...]  # in the failing order; a deadlock's may come in any
    failure: str  # crash, assert, hang, or output if only that shows it
    mended_by: str
    preemptions: int  # the fewest that make it fail
    stdin: Path | None
    output: bytes | None  # the right one, where the failure is a wrong one

    @property
    def name(self):
        return self.path.stem

    @property
    def check(self):
        """A plug-in whose `right` accepts only the right output."""
        return f"def right(golden, outputs):\n    return outputs['stdout'] == {self.output}\n"

    def build(self, isa=64, *flags, mended=False):
        return build(self.path, isa, "-pthread", *flags, *(["-DMENDED"] if mended else []))

    def is_at(self, location):
        """Whether `location` is the bug's, or an element or member of it."""
        return any(location == ours or location.startswith((f"{ours}[", f"{ours}.")) for ours in self.locations)


def _read(path):
    text = path.read_text()
    facts = dict(re.findall(r"^ \* ([a-z ]+): (.+)$", text, re.MULTILINE))
    lines = list(enumerate(text.splitlines(), 1))
    marks = sorted(
        (int(place), Access(access, f"{path.name}:{number}"))
        for number, line in lines
        for place, access in re.findall(r"(\d): (read|write|lock|signal|wait)(?=,| \*/$)", line)
    )
    allocation = next((number for number, line in lines if line.endswith("/* allocation */")), None)
    return RaceProgram(
        path,
        facts["pattern"],
        tuple(facts["location"].format(allocation=allocation).split(", ")),
        tuple(access for _, access in marks),
        facts["failure"],
        facts["mended by"],
        int(facts.get("preemptions", 1)),
        path.with_name(facts["input"]) if "input" in facts else None,
        f"{facts['output']}\n".encode() if "output" in facts else None,
    )


_SOURCES = [*sorted((GUESTS / "races").iterdir()), ROOT / "examples" / "overrun" / "overrun.c"]
PROGRAMS = {path.stem: _read(path) for path in _SOURCES}
