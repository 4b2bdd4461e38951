"""How often a fault has the same outcome here as on the real CPU: python -m benchmarks.agreement

Faults whose native outcome moves with the stack's position or the time limit have no one right answer, and are left
out. `unsupported` counts as disagreement.
"""

import argparse
import itertools

from benchmarks.native import Rig, rig_for
from benchmarks.workloads import SIZES, workload

HANG_STEPS = 50_000_000  # about the native side's 20 ms
NATIVE_RUNS = ((0, 20), (90, 5), (1100, 60))  # how far the stack is moved, and the time limit in ms


def agreement(rig: Rig, model: str, sample: int, seed: int) -> tuple[int, list[str]]:
    """How many faults are stable, and a line for each of those on which we disagree."""
    faults = rig.draw(model, sample, seed)
    runs = [rig.native("run", [fault.native for fault in faults], shift, hang_ms) for shift, hang_ms in NATIVE_RUNS]
    (rig.folder / "faults.txt").write_text("".join(fault.text + "\n" for fault in faults))
    rig.record()
    rows = rig.rows(rig.campaign("--faults", "faults.txt", "--hang-steps", str(HANG_STEPS))[0])
    stable = [
        (row, native[0])
        for row, *native in zip(rows, *runs, strict=True)
        if len({one.split()[0] for one in native}) == 1
    ]
    return len(stable), [
        f"{row['fault']} `{row['instruction']}`: native {native}, ours {row['outcome']} {row['detail']}"
        for row, native in stable
        if row["outcome"] != native.split()[0]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", default=["encoding", "dest"])
    parser.add_argument("--bits", nargs="+", type=int, default=[32, 64])
    parser.add_argument("--link", nargs="+", default=["static", "pie"])
    parser.add_argument("--level", nargs="+", default=["O0", "O2"])
    parser.add_argument("--programs", nargs="+", default=list(SIZES))
    parser.add_argument("--sample", type=int, default=1000, help="faults for each build of each program")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for model, bits, link, level in itertools.product(options.model, options.bits, options.link, options.level):
        stable = wrong = 0
        for name in options.programs:
            with rig_for(workload(name, bits, f"-{level} -{link}", scale=0.25, seed=options.seed)) as rig:
                count, lines = agreement(rig, model, options.sample, options.seed)
            stable, wrong = stable + count, wrong + len(lines)
            print("".join(f"    {name}: {line}\n" for line in lines), end="")
        print(f"{model}, {bits}-bit {link} -{level}: {1 - wrong / stable:.2%} of {stable:,} stable faults", flush=True)


if __name__ == "__main__":
    main()
