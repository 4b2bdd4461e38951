"""Damaged files and text of every kind that we parse, given to the commands that read them.

    python -m benchmarks.fuzzing [--seconds 40] [--first-seed 0] [KIND...]

Each case runs in a process of its own, under caps. It must succeed, or be refused with a message. Anything else is a
finding, which `--first-seed N --cases 1 KIND` repeats.
"""

import argparse
import gc
import io
import os
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import click

from tests.capped import capped
from tests.damage import FAULTS, damaged_elf, damaged_results, damaged_text, damaged_trace, with_executable
from tests.programs import ROOT, build
from tracer.errors import BadInput, Failure
from tracer_cli.main import tracer

MEMORY, SECONDS = 1 << 30, 30
READINGS = ROOT / "examples" / "thermostat" / "readings.txt"
RECORD = f"record -o out.golden --max-steps 1000000 --stdin {READINGS} --"
CAMPAIGNS = {
    "encoding": "--model encoding --target filter --sample 30",
    "dest": "--model dest --sample 30 --ignore-lines ^x --detect-status 3",
    "reg": "--model reg --target r9 --detect-status 3",
    "var": "--model var --sample 30",
}
EXPERIMENTS = """format = 1
inputs = ["golden"]
probes = ["sensor"]
[failure]
tolerance = 0.5
ignore_lines = ["^x{2}"]
detect_statuses = [3]
hang_steps = 90000
[[experiment]]
"""
EXPERIMENT_KEYS = (
    'model = "encoding"\ntargets = ["filter"]\nswaps = ["0x09:0xc3"]\nsample = 5\nseed = 1',
    'model = "var"\nerrors = ["bit=3", "value=0"]\ntriggers = ["on=write,hit=*"]\nsample = 5',
    'model = "reg"\ntargets = ["rax"]\nerrors = ["stuck1=1,for=5"]\n'
    'triggers = ["step=900", "time=normal(2us,1us),draws=3"]\nmargin = 40',
    'model = "skip"\nerrors = ["count=2"]\npairs = true\nsample = 5',
)

Command = str | list[str]


def run(command: Command) -> None:
    """What it prints must not act on a terminal. The program's own output is not ours."""
    words, shown = command.split() if isinstance(command, str) else command, io.TextIOWrapper(io.BytesIO(), "utf-8")
    with redirect_stdout(shown), redirect_stderr(shown), tracer.make_context("tracer", list(words)) as context:
        tracer.invoke(context)
    shown.flush()
    assert words[0] == "record" or b"\x1b" not in shown.buffer.getvalue(), "it prints an escape"  # type: ignore[attr-defined]


def programs() -> list[Path]:
    source = "gauge.c"
    return [
        build(source, 64, "-O0", "-static", compiler="musl-gcc"),
        build(source, 64, "-O2", "-gz", compiler="musl-gcc"),
        build(source, 64, "-O2", "-gdwarf-4", compiler="musl-gcc"),
        build(source, 32, "-O1"),
        build(source, "cortex-m3", "-O0"),
    ]


def prepare() -> None:
    """The undamaged files, in the present folder."""
    run(f"{RECORD} {programs()[0]}")
    os.rename("out.golden", "golden")
    run("inject golden -o faulty var:name=sensor,on=write,hit=8,bit=7")
    threaded = build("threads.c", 64, "-O1", "-static", compiler="musl-gcc")
    run(f"record -o threads.golden --quantum 200 -- {threaded} piping")
    run("inject threads.golden -o threads.faulty reg:name=rax,step=1500,bit=1")
    for name, options in CAMPAIGNS.items():
        run(f"campaign golden -o {name}.db --jobs 1 {options}")


def on_a_golden_run(path: str) -> Iterator[Command]:
    yield from (f"show {path} --steps -40:", f"show {path} --calls", f"maps {path}", f"plan {path} -o out.toml")
    yield from (
        f"inject {path} -o out.faulty reg:name=pc,step=1200,bit=40",
        f"inject {path} -o out.faulty skip:step=1200",
    )
    yield f"diff {path} out.faulty"


def on_its_program(path: str, draw: random.Random) -> Iterator[Command]:
    yield from on_a_golden_run(path)
    model = draw.choice(["encoding", "dest", "var", "var", "mutate", "mutate", "arg", "ret"])
    yield f"campaign {path} -o out.db --jobs 1 --sample 6 --model {model}"
    yield draw.choice(["detectors out.db --jobs 1", "report out.db --html out.html", f"drive {path} filter --jobs 1"])


def traces(stem: str, seed: int) -> Iterator[Command]:
    golden, faulty = f"{stem}golden", f"{stem}faulty"
    damaged = str(damaged_trace(Path(golden if seed % 2 else faulty), Path("out.damaged"), seed))
    if seed % 2:
        yield from on_a_golden_run(damaged)
        yield f"campaign {damaged} -o out.db --jobs 1 --sample 6 --model dest"
        yield f"races {damaged} --schedules 2" if stem else f"drive {damaged} filter --jobs 1"
    else:
        yield from (f"show {damaged} --json --steps -40:", f"diff {golden} {damaged} --json --gml out.gml")


def executables(seed: int) -> Iterator[Command]:
    draw = random.Random(seed)
    Path("out.elf").write_bytes(damaged_elf(draw.choice(programs()).read_bytes(), seed))
    yield f"{RECORD} ./out.elf"
    yield from on_its_program("out.golden", draw)


def embedded(seed: int) -> Iterator[Command]:
    with_executable(Path("golden"), Path("out.golden"), damaged_elf(programs()[0].read_bytes(), seed))
    yield from on_its_program("out.golden", random.Random(seed))


def libraries(seed: int) -> Iterator[Command]:
    library = build("gauge.c", 64, "-shared", "-fPIC", compiler="musl-gcc")
    Path("out.so").write_bytes(damaged_elf(library.read_bytes(), seed))
    yield "drive out.so filter --jobs 1 --hang-steps 100000"


def results(seed: int) -> Iterator[Command]:
    draw = random.Random(seed)
    name = draw.choice([*CAMPAIGNS, "format 1"])
    source = Path(f"{name}.db") if name in CAMPAIGNS else ROOT / "traces" / "thermostat.db"
    damaged_results(source, Path("out.db"), seed)
    yield from ("export out.db", "report out.db", "report out.db --by line,bit --json", f"compare {source} out.db")
    yield from ("inject golden -o out.faulty --replay out.db --row 3", "graph out.db --sample 5 --jobs 1")
    yield draw.choice(["report out.db --html out.html --graph-sample 3", "detectors out.db --sample 6 --jobs 1"])
    yield f"campaign golden -o out.db --jobs 1 {CAMPAIGNS.get(name, CAMPAIGNS['dest'])}"


def faults(seed: int) -> Iterator[Command]:
    draw = random.Random(seed)
    text = damaged_text(draw.choice(FAULTS), draw)
    Path("out.faults").write_text(f"# a comment\n{text}\n")
    yield "campaign golden -o out.db --jobs 1 --faults out.faults"
    yield ["inject", "golden", "-o", "out.faulty", "--", text.replace("\0", "")]


def experiments(seed: int) -> Iterator[Command]:
    draw = random.Random(seed)
    parts = [EXPERIMENTS, draw.choice(EXPERIMENT_KEYS)]
    part = draw.choice([0, 1, 1])
    parts[part] = damaged_text(parts[part], draw)
    Path("out.toml").write_text("".join(parts))
    yield from ("campaign out.toml -o out.db --jobs 1", "report out.db")


KINDS: dict[str, Callable[[int], Iterator[Command]]] = {
    "trace": partial(traces, ""), "threads": partial(traces, "threads."), "executable": executables,
    "embedded": embedded, "library": libraries, "results": results, "fault": faults, "experiment": experiments,
}  # fmt: skip


def try_case(kind: str, seed: int) -> tuple[str, str]:
    """ "accepted" if some command took it, "refused" if none did, or else "traceback" and where."""
    outcome = "refused"
    for command in KINDS[kind](seed):
        Path("out.doing").write_text(f"{command!r:.120}")
        try:
            run(command)
            outcome = "accepted"
        except (BadInput, Failure, click.ClickException):
            continue
        except Exception as error:
            frames = [one for one in traceback.extract_tb(error.__traceback__) if one.filename.startswith(str(ROOT))]
            places = (f"{os.path.relpath(one.filename, ROOT)}:{one.lineno}" for one in frames[:-4:-1])
            return "traceback", f"{error!r:.120} at {', '.join(places)}"
    return outcome, ""


def clear() -> None:
    for path in Path().glob("out.*"):
        path.unlink()


def fuzz(kind: str, seeds: range, seconds: float) -> Counter[str]:
    counts, end = Counter[str](), time.monotonic() + seconds
    for seed in seeds:
        clear()
        ended = capped(partial(try_case, kind, seed), MEMORY, SECONDS)
        outcome, detail = ended.value or (ended.how, "")
        counts[outcome] += 1
        if outcome not in ("accepted", "refused"):
            print(f"{kind} {seed}: {outcome} {detail} in {Path('out.doing').read_text()}", flush=True)
        if time.monotonic() > end:
            break
    return counts


def warm_up() -> None:
    """So that no case pays for imports and compiling. Undamaged, all of these must work."""
    for command in (
        *on_a_golden_run("golden"), *(["inject", "golden", "-o", "out.faulty", text] for text in FAULTS),
        "report encoding.db --html out.html --graph-sample 3", "detectors dest.db --sample 6 --jobs 1",
        "diff threads.golden threads.faulty", "drive golden filter --jobs 1", "graph reg.db --sample 5 --jobs 1",
    ):  # fmt: skip
        run(command)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--seconds", type=float, default=40, help="for each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=1_000_000, help="at most, for each kind")
    options, found = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        prepare()
        warm_up()
        gc.freeze()
        for kind in options.kinds or KINDS:
            counts = fuzz(kind, range(options.first_seed, options.first_seed + options.cases), options.seconds)
            print(f"{kind}: {counts.total()} cases, {dict(counts)}", flush=True)
            found |= bool(counts.keys() - {"accepted", "refused"})
    sys.exit(found)


if __name__ == "__main__":
    main()
