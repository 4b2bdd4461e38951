"""Steps a second on each instruction set, beside x86-64: python -m benchmarks.isa_speed

`recording` and `running`, the engine that trials use, are in processor time without start-up. `encoding` and `dest` are
whole campaigns, in elapsed time.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from benchmarks.workloads import Workload, workload
from injector.campaign.campaign import run_campaign
from injector.campaign.plan import Plan
from injector.machines import machine_for
from tracer.machine.snapshots import Snapshots
from tracer.record import record

BASELINE = "x86-64"


def least_seconds(action: Callable[[], object], runs: int) -> float:
    def seconds() -> float:
        started = time.process_time()
        action()
        return time.process_time() - started

    return min(seconds() for _ in range(runs))


def rates(work: Workload, folder: Path) -> dict[str, float]:
    trace = record(folder / "trace", work.command, stdin=work.stdin)
    machine = machine_for(trace)
    snapshots = Snapshots(machine, 0)
    seconds = {
        "recording": least_seconds(lambda: record(folder / "trace", work.command, stdin=work.stdin), 1),
        "running": least_seconds(lambda: (snapshots.restore(0), machine.run()), 4),
    }
    assert machine.thread.steps == trace.summary.steps
    return {name: trace.summary.steps / taken for name, taken in seconds.items()}


def campaign_rates(work: Workload, folder: Path, sample: int) -> dict[str, float]:
    """The steps that the trials stand for, as many as the golden run's each, on one core."""
    trace, found = record(folder / "short", work.command, stdin=work.stdin), {}
    for model in ("encoding", "dest"):
        with tempfile.TemporaryDirectory() as scratch:
            started = time.perf_counter()
            with closing(
                run_campaign(trace, f"{scratch}/runs.db", Plan(model=model, sample=sample), jobs=1)
            ) as results:
                found[model] = results.trial_count * trace.summary.steps / (time.perf_counter() - started)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isa", nargs="+", default=["arm", "aarch64", "riscv64"])
    parser.add_argument("--programs", nargs="+", default=["sort", "cipher", "solve", "tree"])
    parser.add_argument("--flags", default="-O2 -static")
    parser.add_argument("--scale", type=float, default=100, help="how much longer to make each run")
    parser.add_argument("--sample", type=int, default=20_000, help="the most faults in a campaign")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        campaign_rates(workload("sort", BASELINE, options.flags, 0.1), Path(folder), 10)  # loads the compiled code
        for name in options.programs:
            measured = {}
            for isa in (BASELINE, *options.isa):
                measured[isa] = rates(workload(name, isa, options.flags, options.scale), Path(folder))
                measured[isa] |= campaign_rates(workload(name, isa, options.flags), Path(folder), options.sample)
                parts = (
                    f"{kind} {rate / 1e6:.1f}M ({rate / measured[BASELINE][kind]:.2f}x)"
                    for kind, rate in measured[isa].items()
                )
                print(f"{name} {isa}: {', '.join(parts)}", flush=True)


if __name__ == "__main__":
    main()
