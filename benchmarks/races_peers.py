"""Helgrind and ThreadSanitizer on the programs with known concurrency bugs: python -m benchmarks.races_peers

Each judges the one schedule that it sees. A report is of the true bug if one of its accesses is the bug's. Reports
with the same lines count once.
"""

import re
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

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
    def cells(buggy: Findings, mended: Findings) -> str:
        found = ("yes" if buggy.found else "no") + (", failed" if buggy.failed else "")
        return f"{found} | {buggy.others} | {mended.others} | {buggy.seconds:.2f}"

    print("| program | pattern | Helgrind | others | mended | s | ThreadSanitizer | others | mended | s |")
    print("| --- " * 10 + "|")
    for program in PROGRAMS.values():
        row = " | ".join(cells(tool(program), tool(program, mended=True)) for tool in (helgrind, thread_sanitizer))
        print(f"| {program.name} | {program.pattern} | {row} |", flush=True)


if __name__ == "__main__":
    main()
