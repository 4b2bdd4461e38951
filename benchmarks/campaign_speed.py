"""Campaigns on one core, beside a native process for each fault: python -m benchmarks.campaign_speed

Our rate leaves out the time of a one-fault campaign, but never more than three quarters of the whole. The native side
runs a sample of the same faults for `encoding`. For `dest` it runs without faults, because counting breakpoint hits
would slow it unfairly.
"""

import argparse
import itertools
import time
from contextlib import closing

from benchmarks.native import Rig, rig_for
from benchmarks.workloads import SIZES, workload
from injector.results.file import Results

NATIVE_FAULTS, NATIVE_HANG_MS = 2000, 4
NATIVE_RUNS = 300


def native_rate(rig: Rig, model: str) -> float:
    lines, hang_ms = ["N"] * NATIVE_RUNS, 1000
    if model == "encoding":
        lines, hang_ms = [fault.native for fault in rig.draw(model, NATIVE_FAULTS, 1)], NATIVE_HANG_MS
    started = time.perf_counter()
    rig.native("run", lines, hang_ms=hang_ms)
    return len(lines) / (time.perf_counter() - started)


def speed(rig: Rig, model: str, sample: int | None) -> str:
    native, recording = native_rate(rig, model), rig.record()
    start_up = min(rig.campaign("--model", model, "--sample", "1")[1] for _ in range(3))
    path, seconds = rig.campaign("--model", model, *(["--sample", str(sample), "--seed", "1"] if sample else []))
    with closing(Results(path)) as results:
        trials, steps = results.trial_count, results.experiments[0].settings["golden_steps"]
    rate = trials / max(seconds - start_up, seconds / 4)
    return (
        f"{rate / native:.2f}x: {trials:,} faults in {steps:,} steps at {rate:,.0f}/s against {native:,.0f}/s; "
        f"record {recording:.1f} s, one fault {start_up:.1f} s, all {seconds:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", default=["encoding", "dest"])
    parser.add_argument("--bits", nargs="+", type=int, default=[64])
    parser.add_argument("--level", nargs="+", default=["O0", "O2"])
    parser.add_argument("--programs", nargs="+", default=list(SIZES))
    parser.add_argument("--scale", type=float, default=1, help="how much longer to make each run")
    parser.add_argument("--sample", type=int)
    options = parser.parse_args()
    for model, bits, level, name in itertools.product(options.model, options.bits, options.level, options.programs):
        work = workload(name, bits, f"-{level} -static", options.scale)
        with rig_for(work) as rig:
            print(f"{model}, {work.name}: {speed(rig, model, options.sample)}", flush=True)


if __name__ == "__main__":
    main()
