"""Schedules tried each second, beside native starts of the same program: python -m benchmarks.schedule_speed

The programs are mended ones, so no search ends early. Our time is all of a search, with its machine and recordings.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from injector.races.runner import Runner
from injector.races.search import search
from tests.programs import build
from tests.race_programs import PROGRAMS
from tracer.record import record

NATIVE_STARTS, REPEATS = 2000, 3


def native_rate(program: Path) -> float:
    starter, started = build(Path(__file__).with_name("native_starts.c"), 64, "-O2"), time.perf_counter()
    subprocess.run([starter, str(NATIVE_STARTS), program], check=True)
    return NATIVE_STARTS / (time.perf_counter() - started)


def speed(program: Path, folder: Path) -> str:
    trace, ours, native = record(folder / "golden", [program]), [], []
    for _ in range(REPEATS):
        native.append(native_rate(program))
        started = time.perf_counter()
        tried = search(runner := Runner(trace)).tried
        ours.append(tried / (time.perf_counter() - started))
    steps = trace.summary.steps
    return (
        f"{max(ours) / max(native):.1f}x: {max(ours):,.0f}/s against {max(native):,.0f}/s; {tried:,} schedules, "
        f"{steps:,} steps, {steps - runner.first_step:,} of them after the first thread is made"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=["block_sums", "three_locks", "listener"])
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().programs:
            for link in ("-static", "-pie"):
                print(f"{name} {link}: {speed(PROGRAMS[name].build(64, link, mended=True), Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
