"""Hold one-bit neighbours of real instructions against the real CPU: python -m benchmarks.instructions"""

import argparse
import tempfile
from collections import Counter, defaultdict

from benchmarks.workloads import SIZES, workload
from tests.differential import neighbours
from tracer.record import record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instructions", type=int, default=400, help="from each build of each program")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("programs", nargs="*", default=list(SIZES))
    options = parser.parse_args()
    totals, kinds = Counter[str](), defaultdict(list)
    for work in (
        workload(name, bits, f"{level} -static")
        for name in options.programs
        for bits in (32, 64)
        for level in ("-O0", "-O2")
    ):
        with tempfile.TemporaryDirectory() as folder:
            for case in neighbours(
                record(f"{folder}/golden", work.command, stdin=work.stdin), options.instructions, options.seed
            ):
                totals[case.verdict] += 1
                if case.verdict not in ("same", "left out"):
                    kinds[case.verdict, case.text.split()[0], case.why.split()[0]].append((work.name, case))
    for (verdict, *_), cases in sorted(kinds.items(), key=lambda kind: (kind[0][0], -len(kind[1]))):
        name, case = cases[0]
        print(f"{len(cases):5} {verdict}: {name}: {case.encoding} `{case.text}`: {case.why}")
    print(", ".join(f"{count:,} {verdict}" for verdict, count in totals.most_common()))


if __name__ == "__main__":
    main()
