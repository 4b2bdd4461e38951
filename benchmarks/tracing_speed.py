"""Recording beside Valgrind's lackey, and reading the traces back: python -m benchmarks.tracing_speed

Each time is that of the whole command, the least of a few runs.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.workloads import workload
from tests.programs import ROOT, tracer_command
from tracer.trace.file import Trace

LACKEY = ["valgrind", "--tool=lackey", "--trace-mem=yes", "--log-file=/dev/null"]
# For each program: the scale at which it runs for over 30 million steps, and a fault whose errors last to the end.
LONG_RUNS = {
    "sort": (330, "var:name=main::seed,hit=5,bit=20"),
    "cipher": (550, "var:name=encipher::left,hit=5,bit=3"),
    "solve": (620, "var:name=main::total,hit=3,bit=50"),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def cost(command: list[str], runs: int = 3) -> Cost:
    costs = []
    for _ in range(runs):
        started = time.perf_counter()
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=ROOT, **quiet).pid, 0)
        if status:
            raise SystemExit(f"{' '.join(command)} failed")
        costs.append(Cost(time.perf_counter() - started, usage.ru_maxrss / 1024))
    return min(costs)


def measure(name: str, folder: Path) -> None:
    scale, fault = LONG_RUNS[name]
    golden, faulty, program = folder / "golden", folder / "faulty", workload(name, scale=scale).command
    record, lackey = cost(tracer_command("record", "-o", golden, "--", *program)), cost([*LACKEY, *program], 1)
    steps = Trace(golden).summary.steps
    print(f"{name}: {steps:,} steps, {golden.stat().st_size / steps:.2f} bytes a step")
    print(f"  record {record}; lackey {lackey.seconds:.2f} s: {lackey.seconds / record.seconds:.1f}x")
    cost(tracer_command("inject", golden, "-o", faulty, fault), 1)
    diff = cost(tracer_command("diff", golden, faulty))
    print(f"  diff after {fault}: {diff}")
    first, last = (cost(tracer_command("show", golden, "--steps", part)).seconds for part in (":10", "-10:"))
    print(f"  show the first ten steps {first:.2f} s, the last ten {last:.2f} s", flush=True)


def measure_longer(name: str, folder: Path) -> None:
    scale, fault = LONG_RUNS[name]
    golden, faulty = folder / "golden", folder / "faulty"
    record = cost(tracer_command("record", "-o", golden, "--", *workload(name, scale=10 * scale).command), 1)
    cost(tracer_command("inject", golden, "-o", faulty, fault), 1)
    diff = cost(tracer_command("diff", golden, faulty), 1)
    print(f"{name}: {Trace(golden).summary.steps:,} steps")
    print(f"  record {record}; diff {diff}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="*", default=list(LONG_RUNS))
    parser.add_argument(
        "--longer", nargs="*", default=["cipher"], help="also run these ten times as long, for their memory"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.programs:
            measure(name, Path(folder))
        for name in options.longer:
            measure_longer(name, Path(folder))


if __name__ == "__main__":
    main()
