"""Two jobs against one, and a campaign of ten million faults: python -m benchmarks.campaign_scale"""

import sys
import tempfile
from pathlib import Path

from benchmarks.tracing_speed import Cost, cost
from benchmarks.workloads import workload
from tests.programs import tracer_command
from tracer.record import record


def campaign(golden: Path, jobs: int, *options: object) -> Cost:
    results = golden.with_suffix(".db")
    results.unlink(missing_ok=True)
    return cost(tracer_command("campaign", golden, "-o", results, "--model", "dest", "--jobs", jobs, *options), 1)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        golden = record(Path(folder, "golden"), workload("sort").command).path
        imports = cost([sys.executable, "-c", "import qiling, numba"]).seconds
        one_fault = min(campaign(golden, 1, "--sample", 1) for _ in range(3)).seconds
        print(f"one fault {one_fault:.2f} s, importing Qiling and Numba {imports:.2f} s: {one_fault / imports:.1f}x")
        one, two = (campaign(golden, jobs).seconds for jobs in (1, 2))
        print(f"one job {one:.1f} s, two jobs {two:.1f} s: {one / two:.2f}x", flush=True)
        work = workload("calc", scale=8)
        record(golden, work.command, stdin=work.stdin)
        large = campaign(golden, 2, "--sample", 10_000_000)
        size = golden.with_suffix(".db").stat().st_size / 2**20
        print(f"ten million faults: {large}, {size:.0f} MB of results")
        for options in ([], ["--by", "line"], ["--by", "bit"]):
            print("report", *options, cost(tracer_command("report", golden.with_suffix(".db"), *options), 1))


if __name__ == "__main__":
    main()
