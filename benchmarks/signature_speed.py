"""Signatures a second a core, on runs of about 60,000 steps: python -m benchmarks.signature_speed"""

import argparse
import os
import tempfile
import time
from contextlib import closing

from benchmarks.workloads import SIZES, workload
from injector.campaign.campaign import run_campaign
from injector.campaign.plan import Plan
from injector.graph import campaign_graph
from injector.signatures import Inquiry
from propagate.outcome import Outcome
from tracer.record import record

STEPS = 60_000


def cpu_seconds() -> float:
    """Of this process, and of its workers once they have ended."""
    used = os.times()
    return used.user + used.system + used.children_user + used.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--models", nargs="+", default=["dest", "encoding", "var"])
    parser.add_argument("--flags", default="-O0 -static")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("programs", nargs="*", default=list(SIZES))
    options = parser.parse_args()
    print("| program | steps | model | hangs | a CPU second | a second |\n| --- | --- | --- | --- | --- | --- |")
    for name in options.programs:
        with tempfile.TemporaryDirectory() as folder:
            scale = 1.0
            for _ in range(3):
                work = workload(name, 64, options.flags, scale)
                golden = record(f"{folder}/golden", work.command, stdin=work.stdin)
                scale *= STEPS / golden.summary.steps
            for model in options.models:
                plan = Plan(model=model, sample=options.trials)
                with closing(run_campaign(golden, f"{folder}/{model}.db", plan)) as results:
                    campaign_graph(results, Inquiry(sample=1))  # loads the compiled code
                    cpu, wall = cpu_seconds(), time.monotonic()
                    graph = campaign_graph(results, Inquiry(jobs=options.jobs)).whole
                    cpu, wall = cpu_seconds() - cpu, time.monotonic() - wall
                hangs = graph.outcomes[Outcome.HANG] / graph.trials
                print(
                    f"| {name} | {golden.summary.steps:,} | {model} | {hangs:.1%} "
                    f"| {graph.trials / cpu:,.0f} | {graph.trials / wall:,.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
