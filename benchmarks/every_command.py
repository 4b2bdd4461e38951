"""Each command on a small input and on one a hundred times as large: python -m benchmarks.every_command [NAME]...

A command is timed as a process, and then as a call in a process that has made one already, which is what Python pays.
Times are of the processor, on one job. `--first` gives each command's first run, with no compiled code cached.
"""

import argparse
import contextlib
import itertools
import os
import shlex
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.workloads import workload
from tests.programs import ROOT, build, tracer_command
from tracer_cli.main import run

LARGE = 100
# {n} is the scale. `golden` runs {n} times as long, and `many.db` has {n} times as many trials of a short run.
COMMANDS = {
    "record": "record -o golden --stdin input -- ./calc",
    "show": "show golden --steps -1000:",
    "show --calls": "show golden --calls",
    "maps": "maps golden",
    "inject": "inject golden -o faulty var:name=term::value,hit=9,bit=3",
    "diff": "diff golden faulty",
    "plan": "plan golden -o plan.toml",
    "drive": "drive golden strtol --kind pool --jobs 1",
    "campaign, longer run": "campaign golden -o long.db --model dest --sample 200 --jobs 1",
    "graph, longer run": "graph long.db --sample 10 --jobs 1",
    "detectors, longer run": "detectors long.db --sample 10 --jobs 1",
    "campaign, more faults": "campaign ../short -o many.db --model dest --sample {n}000 --jobs 1",
    "export": "export many.db",
    "report": "report many.db --by line",
    "report --html": "report many.db --html page.html",
    "compare": "compare many.db many.db",
    "graph, more trials": "graph many.db --sample {n}0 --jobs 1",
    "detectors, more trials": "detectors many.db --sample {n}0 --jobs 1",
    "study": "study ../short -o study --sample {n}00 --no-defences --jobs 1",
    "races": "races threads --schedules 1000",
}
QUIET = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)


def fresh(words: list[str]) -> list[str]:
    """A campaign would resume, and `plan` refuse."""
    if "-o" in words:
        subprocess.run(["rm", "-rf", words[words.index("-o") + 1]], check=True)
    return words


def as_process(words: list[str], **environment: str) -> str:
    variables = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    _, status, usage = os.wait4(subprocess.Popen(tracer_command(*fresh(words)), env=variables, **QUIET).pid, 0)
    if status:
        raise SystemExit(f"tracer {shlex.join(words)} failed")
    return f"{usage.ru_utime + usage.ru_stime:.2f} s, {usage.ru_maxrss // 1024} MB"


def as_call(words: list[str]) -> str:
    def spent() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    fresh(words)
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere), contextlib.redirect_stderr(nowhere):
        started = spent()
        assert run(words) == 0
        return f"{spent() - started:.2f} s"


def prepare(folder: Path, scale: int) -> Path:
    here, work = folder / str(scale), workload("calc", scale=scale)
    here.mkdir(exist_ok=True)
    (here / "input").write_bytes(work.stdin)
    subprocess.run(["cp", work.command[0], here / "calc"], check=True)
    threads = build("races/block_sums.c", 64, "-pthread", "-static", f"-DSCALE={scale}")
    as_process(["record", "-o", str(here / "threads"), str(threads)])
    if scale == 1:
        as_process(["record", "-o", str(folder / "short"), "--stdin", str(here / "input"), str(here / "calc")])
    return here


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(COMMANDS), help="with --folder, which keeps what they need")
    parser.add_argument("--folder")
    parser.add_argument("--first", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(options.folder or scratch).resolve()
        places = {scale: prepare(folder, scale) for scale in ([1] if options.first else [1, LARGE])}
        cache = {"NUMBA_CACHE_DIR": f"{scratch}/cache"} if options.first else {}
        rows = {name: [] for name in options.names}
        # The processes go first, since each starts with this one's peak of memory.
        for measure in [partial(as_process, **cache), *([] if options.first else [as_call])]:
            for (name, row), (scale, place) in itertools.product(rows.items(), places.items()):
                with contextlib.chdir(place):
                    words = COMMANDS[name].format(n=scale).split()
                    if scale == 1 and not options.first:
                        measure(words)
                    row.append(measure(words))
        for name, row in rows.items():
            print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
