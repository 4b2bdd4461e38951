"""`races` beside Helgrind and ThreadSanitizer, on programs with known bugs: python -m benchmarks.races_peers

Our time is that of the commands `record` and `races`, with their defaults, and only our first finding can be the true
one. The peers judge the one schedule that they see. Their report is of the true bug if one of its accesses is the
bug's. Reports with the same lines count once.
"""

import json
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import NamedTuple
from xml.etree import ElementTree

from tests.programs import run_tracer
from tests.race_programs import PROGRAMS, RaceProgram

TIME_LIMIT = 10  # seconds, for a run that hangs
_SANITIZER_STACKS = re.compile(r"  (Previous )?(atomic )?(read|write) of size|  Mutex M\d+ acquired here while", re.I)

Report = tuple[frozenset[str], ...]  # for each of its accesses, the source lines on the stack


class Findings(NamedTuple):
    found: bool  # the true bug; never in a mended program
    others: int  # reports
    seconds: float
    failed: bool  # the program crashed or hung under the tool


def helgrind(program: RaceProgram, mended: bool = False) -> Findings:
    command = [
        "prlimit",
        "--core=0",
        "valgrind",
        "--tool=helgrind",
        "--xml=yes",
        "--xml-fd=2",
        "--log-fd=1",
        program.build(mended=mended),
    ]
    text, seconds, failed = _run(command, program)
    errors = map(ElementTree.fromstring, re.findall(r"<error>.*?</error>", text, re.DOTALL))
    reports = [
        tuple(
            frozenset(f"{frame.findtext('file')}:{frame.findtext('line')}" for frame in stack)
            for stack in error.findall("stack")
        )
        for error in errors
    ]
    return Findings(*_judged(reports, program, mended), seconds, failed)


def thread_sanitizer(program: RaceProgram, mended: bool = False) -> Findings:
    """Its shadow memory needs addresses that are not randomised."""
    command = ["setarch", "-R", program.build(64, "-fsanitize=thread", mended=mended)]
    text, seconds, failed = _run(command, program)
    if "FATAL: ThreadSanitizer" in text:
        raise RuntimeError(text)
    reports = [
        tuple(
            frozenset(re.findall(r"([\w.]+:\d+) \(", stack))
            for stack in re.split(r"\n(?=  \S)", warning)
            if _SANITIZER_STACKS.match(stack)
        )
        for warning in text.split("WARNING: ThreadSanitizer")[1:]
    ]
    return Findings(*_judged(reports, program, mended), seconds, failed)


def ours(program: RaceProgram, mended: bool = False) -> Findings:
    executable, stdin = program.build(mended=mended), program.stdin.read_text() if program.stdin else ""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "check.py").write_text(program.check)
        check, start = ["--check", "check.py:right"] if program.output else [], time.perf_counter()
        run_tracer("record", "-o", "golden", executable, input=stdin, cwd=folder, check=True)
        races = json.loads(run_tracer("races", "golden", "--json", *check, cwd=folder, check=True).stdout)
        seconds = time.perf_counter() - start
    found = not mended and any(
        race["pattern"] == program.pattern
        and {access["source"] for access in race["accesses"]} == {access.source for access in program.accesses}
        for race in races[:1]
    )
    return Findings(found, len(races) - found, seconds, False)


def _run(command: list[str | Path], program: RaceProgram) -> tuple[str, float, bool]:
    """Its stderr, its wall time, and whether it failed."""
    stdin, start = program.stdin.read_bytes() if program.stdin else b"", time.perf_counter()
    try:
        run = subprocess.run(command, input=stdin, capture_output=True, timeout=TIME_LIMIT)
        errors, failed = run.stderr, run.returncode < 0 or b"DEADLYSIGNAL" in run.stderr
    except subprocess.TimeoutExpired as expired:
        errors, failed = expired.stderr or b"", True
    return errors.decode(errors="replace"), time.perf_counter() - start, failed


def _judged(reports: list[Report], program: RaceProgram, mended: bool) -> tuple[bool, int]:
    true_lines = {access.source for access in program.accesses}

    def own(stack: frozenset[str]) -> frozenset[str]:
        return frozenset(line for line in stack if line.startswith(f"{program.path.name}:"))

    distinct = {frozenset(Counter(map(own, report)).items()): report for report in reports}.values()
    are_true = [not mended and any(stack & true_lines for stack in report) for report in distinct]
    return any(are_true), are_true.count(False)


def main() -> None:
    print("| tool | finds | other reports | in mended programs | seconds, buggy | seconds, mended | misses |")
    print("| --- " * 7 + "|")
    for name, tool in {"`tracer races`": ours, "Helgrind": helgrind, "ThreadSanitizer": thread_sanitizer}.items():
        buggy, mended = ([tool(program, flag) for program in PROGRAMS.values()] for flag in (False, True))
        misses = [program for program, findings in zip(PROGRAMS, buggy, strict=True) if not findings.found]
        others = (sum(one.others for one in each) for each in (buggy, mended))
        seconds = (f"{median(one.seconds for one in each):.2f}" for each in (buggy, mended))
        cells = name, f"{len(buggy) - len(misses)} of {len(buggy)}", *others, *seconds, ", ".join(misses)
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
