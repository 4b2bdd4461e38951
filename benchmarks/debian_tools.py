"""How many trials have no outcome, on programs that people really have: python -m benchmarks.debian_tools

Fails if a campaign has 0.5% `unsupported` or more, or if the emulator took a worker with it.
"""

import argparse
import csv
import io
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.workloads import PROGRAMS, workload
from tests.programs import build, run_tracer

MOST_UNSUPPORTED = 0.005
ABORTED = "the emulator aborted"
SQL = "create table t(x, y); insert into t values (4, 'a'), (2.5, 'b'); select x * 2, upper(y) from t order by x;"
TABLE = "".join(f"{word} {7 * n % 11}\n" for n, word in enumerate(workload("words").stdin.decode().split()))


class Subject(NamedTuple):
    program: Callable[[], object]
    arguments: tuple[str, ...] = ()
    stdin: str = TABLE
    target: str | None = None


def _tool(name: str, *arguments: str, stdin: str = TABLE, target: str | None = None) -> Subject:
    return Subject(lambda: shutil.which(name) or sys.exit(f"{name} is not installed"), arguments, stdin, target)


SUBJECTS = {
    "sort": _tool("sort", "-k2"),
    "sha256sum": _tool("sha256sum"),
    "gzip": _tool("gzip", "-n"),
    "sed": _tool("sed", "s/[ae]\\+/<&>/g"),
    "grep": _tool("grep", "-E", "e.*t [0-5]"),
    "mawk": _tool("mawk", "{ sum += $2 / 3; n[$1]++ } END { print sum, n[$1] }"),
    "bc": _tool("bc", "-lq", stdin="scale=20; 4 * a(1); 2^200 / 7\n"),
    "sqlite3": _tool("sqlite3", "-init", "/dev/null", ":memory:", SQL, stdin="", target="libsqlite3.so.0"),
    "libc": _tool("sort", "-k2", target="libc.so.6"),
    "musl": Subject(lambda: build(PROGRAMS / "words.c", 64, "-O2", "-static", compiler="musl-gcc")),
    "c++": Subject(lambda: build("unwinding.cpp", 64, "-O2")),
    "rust": Subject(lambda: build("symbols.rs")),
}


def _tracer(*arguments: object) -> str:
    done = run_tracer(*arguments, errors="replace")
    if done.returncode:
        sys.exit(f"tracer {arguments[0]} failed: {done.stderr.strip()[-500:]}")
    return done.stdout


def unsupported(subject: Subject, model: str, sample: int, seed: int) -> tuple[int, Counter[str]]:
    """The number of trials, and the reasons of those that had no outcome."""
    with tempfile.TemporaryDirectory() as folder:
        golden, stdin, results = (Path(folder, name) for name in ("golden", "stdin", "runs.db"))
        stdin.write_text(subject.stdin)
        _tracer("record", "-o", golden, "--stdin", stdin, "--", subject.program(), *subject.arguments)
        options = ["--model", model, "--sample", sample, "--seed", seed, "--jobs", 1]
        _tracer("campaign", golden, "-o", results, *options, *(["--target", subject.target] if subject.target else []))
        rows = list(csv.DictReader(io.StringIO(_tracer("export", results))))
    return len(rows), Counter(row["detail"] for row in rows if row["outcome"] == "unsupported")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", default=["encoding", "dest"])
    parser.add_argument("--sample", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("subjects", nargs="*", default=list(SUBJECTS))
    options, failed = parser.parse_args(), False
    for name in options.subjects:
        for model in options.model:
            trials, reasons = unsupported(SUBJECTS[name], model, options.sample, options.seed)
            failed |= reasons.total() >= MOST_UNSUPPORTED * trials or ABORTED in reasons
            print(f"{name}, {model}: {reasons.total()} of {trials:,} unsupported")
            print("".join(f"    {count} {reason}\n" for reason, count in reasons.most_common()), end="", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
