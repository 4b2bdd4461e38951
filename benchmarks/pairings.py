"""Each command with each fault model and instruction set: python -m benchmarks.pairings

It prints each pairing that neither works nor is refused for the reason in docs/instruction-sets.md, and exits with 1 if
there is one. A command works if its answer agrees with the campaign's own rows. The options pick a part to run again.
"""

import argparse
import csv
import io
import itertools
import json
import re
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from injector.spaces.models import SPACES
from propagate.outcome import Outcome
from tests.programs import ROOT, TOOLCHAINS, build
from tracer.errors import BadInput
from tracer.garbage import collect_seldom
from tracer.record import record
from tracer.trace.file import Trace
from tracer_cli.main import BAD_INPUT, run

MODELS = [*SPACES, "pairs", "custom", "faults"]
BURST = f"{ROOT / 'examples' / 'tools' / 'burst_model.py'}:Burst"
THREADED = "races/lost_update.c"
_LISTED = """\
reg:name=pc,at=main,bit=30
skip:at=main
skip:at=main,count=2;encoding:at=main,bit=1
var:name=total,bit=1
var:name=total,bit=2;var:name=total,on=read,bit=3
var:name=total,hit=1000,bit=0
"""
_KEYS = ("function", "line", "instruction,bit", "cause", "operand,operator", "field,latent")
_ALONE = ("--jobs", 1)
Row = dict[str, str]


def tracer(*arguments: object) -> str:
    """The command's output. A refusal is raised again."""
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as messages:
        status = run(list(map(str, arguments)))
    if status == BAD_INPUT:
        raise BadInput(messages.getvalue().splitlines()[-1])
    assert not status, messages.getvalue()
    return output.getvalue()


def answer(*arguments: object) -> Any:
    return json.loads(tracer(*arguments, "--json"))


def rows_in(results: Path) -> list[Row]:
    return list(csv.DictReader(io.StringIO(tracer("export", results))))


class Pairing:
    """A tiny campaign of one model, and the check of each command on it."""

    def __init__(self, golden: Trace, model: str, folder: Path, sample: int = 12, seed: int = 0) -> None:
        self.golden, self.folder = golden, folder
        self.plugin = ("--custom-model", BURST) if model == "custom" else ()
        self.settings = {
            "pairs": {"model": "dest", "pairs": True},
            "custom": {"model": "burst", "custom_model": BURST},
            "faults": {"faults": str(folder / "faults")},
        }.get(model, {"model": model.removesuffix("+pairs")} | ({"pairs": True} if "+" in model else {}))
        if model == "faults":
            (folder / "faults").write_text(_LISTED)
        else:
            self.settings |= {"sample": sample, "seed": seed}

    @cached_property
    def results(self) -> Path:
        options = (f"--{key.replace('_', '-')}" + f"={v}" * (v is not True) for key, v in self.settings.items())
        tracer("campaign", self.golden.path, "-o", self.folder / "runs.db", *options, *_ALONE)
        return self.folder / "runs.db"

    @cached_property
    def rows(self) -> list[Row]:
        return rows_in(self.results)

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(row["outcome"] for row in self.rows for _ in range(int(row["weight"])))

    @cached_property
    def rated(self) -> Counter[str]:
        return Counter({name: count for name, count in self.counts.items() if Outcome(name).is_rated})

    @cached_property
    def replays(self) -> list[tuple[Row, Trace]]:
        """One row of each outcome."""
        rows = {row["outcome"]: row for row in self.rows}
        for name, row in rows.items():
            source = "--replay", self.results, "--row", row["row"]
            tracer("inject", self.golden.path, "-o", self.folder / name, *source, *self.plugin)
        return [(row, Trace(self.folder / name)) for name, row in rows.items()]

    def check_export(self) -> None:
        """Its faults, as a file and without shortcuts, end as they did."""
        (self.folder / "exported").write_text("".join(f"{row['fault']}\n" for row in self.rows))
        options = "--faults", self.folder / "exported", "--no-shortcuts", *self.plugin, *_ALONE
        tracer("campaign", self.golden.path, "-o", self.folder / "exported.db", *options)
        for row, again in zip(self.rows, rows_in(self.folder / "exported.db"), strict=True):
            assert all(row[key] == again[key] for key in ("fault", "outcome", "detail", "latency")), (row, again)

    def check_report(self) -> None:
        assert tracer("report", self.results)
        grouped = (answer("report", self.results, "--by", key) for key in _KEYS)
        for tallies in (answer("report", self.results)["campaigns"], *grouped):
            assert Counter({name: sum(one[name] for one in tallies) for name in Outcome}) == self.counts, tallies

    def check_html(self) -> None:
        for options in ((), ("--detectors",)):
            tracer("report", self.results, "--html", self.folder / "page.html", *options, *self.plugin)
            assert ("watchdog" in (self.folder / "page.html").read_text()) == bool(options)

    def check_graph(self) -> None:
        graph = answer("graph", self.results, "--each", "--dot", self.folder / "graph.dot", *self.plugin, *_ALONE)
        assert graph["trials"] == sum(one["trials"] for one in graph["each"]) == self.rated.total(), self.counts
        counts = {node["location"]: node["count"] for node in graph["nodes"]}
        assert all(0 < count <= graph["trials"] for count in counts.values()), counts
        assert all(0 < edge["count"] <= counts[edge["target"]] for edge in graph["edges"])
        assert all(one["tmin"] <= one["tavg"] <= one["tmax"] for one in graph["nodes"] + graph["edges"])

    def check_detectors(self) -> None:
        options = "--all", "--full-json", *self.plugin, *_ALONE
        found = json.loads(tracer("detectors", self.results, *options))
        assert Counter(found["outcomes"]) == self.rated, (found["outcomes"], self.counts)
        assert not [one["detector"] for one in found["detectors"] if one["golden_alarms"]]

    def check_compare(self) -> None:
        assert tracer("compare", self.results, self.results)
        sides = [pair["after"] for pair in answer("compare", self.results, self.results)["comparisons"]]
        assert Counter({name: sum(side[name] for side in sides) for name in Outcome}) == self.counts, sides

    def check_plan(self) -> None:
        """With this campaign as its experiment, the file gives the same rows."""
        file = self.folder / "experiment.toml"
        tracer("plan", self.golden.path, "-o", file)
        assert "total" in file.read_text()
        settings = "".join(f"{key} = {json.dumps(value)}\n" for key, value in self.settings.items())
        file.write_text(f"{file.read_text().split('[[experiment]]')[0]}[[experiment]]\n{settings}")
        tracer("campaign", file, "-o", self.folder / "planned.db", *_ALONE)
        assert rows_in(self.folder / "planned.db") == self.rows

    def check_replay(self) -> None:
        for row, faulty in self.replays:
            assert (faulty.summary.trial.outcome, faulty.summary.trial.detail) == (row["outcome"], row["detail"]), row

    def check_diff(self) -> None:
        for row, faulty in self.replays:
            found = answer("diff", self.golden.path, faulty.path)
            latency = "" if found["latency"] is None else str(found["latency"])
            assert (found["outcome"], latency) == (row["outcome"], row["latency"]), (row, latency)
            assert found["signature"] or found["partings"] or row["outcome"] != "sdc", row
            assert row["outcome"] in tracer("diff", self.golden.path, faulty.path, "--dot", self.folder / "diff.dot")

    def check_show(self) -> None:
        for row, faulty in self.replays:
            first = max((faulty.summary.trial.activation or 0) - 2, 0)
            span = range(first, min(first + 9, faulty.summary.steps))
            lines = tracer("show", faulty.path, f"--steps={span.start}:{span.stop}", "--json").splitlines()
            assert [json.loads(line)["step"] for line in lines] == list(span), row
            assert str(faulty.summary.steps - 1) in tracer("show", faulty.path, "--steps=-9:"), row
            tracer("show", faulty.path, "--calls")

    def check_maps(self) -> None:
        for row, faulty in self.replays:
            assert tracer("maps", faulty.path, "--step", 0) == tracer("maps", self.golden.path, "--step", 0), row
            assert " rw" in tracer("maps", faulty.path), row


COMMANDS = [name.removeprefix("check_") for name in vars(Pairing) if name.startswith("check_")]


def check_study(golden: Trace, folder: Path) -> None:
    assert answer("study", golden.path, "-o", folder, "--sample", 12, "--no-defences", *_ALONE)
    assert (folder / "study.html").stat().st_size


def check_drive(golden: Trace, _folder: Path) -> None:
    assert answer("drive", golden.path, "add" if golden.summary.threads > 1 else "scale", "--kind", "pool", *_ALONE)


def check_races(golden: Trace, folder: Path) -> None:
    found = answer("races", golden.path, "-o", folder / "failing")
    expected = [("RWW", "total")] if golden.summary.threads > 1 else []
    assert [(race["pattern"], race["location"]) for race in found[:1]] == expected, found


def check_calls(golden: Trace, _folder: Path) -> None:
    """What the calls that write content read is what the program printed."""
    calls = map(json.loads, tracer("show", golden.path, "--calls", "--json").splitlines())
    sizes = [span["size"] for call in calls if call["class"] == "writes content" for span in call["reads"]]
    assert len(golden.outputs["stdout"]) in sizes, sizes


OF_A_RUN = {"study": check_study, "drive": check_drive, "races": check_races, "calls": check_calls}


def matrix() -> dict[tuple[str, str], str]:
    """Each cell of the documented table, by its instruction set and the first word of its row."""
    section = (ROOT / "docs" / "instruction-sets.md").read_text().split("## What works where")[1].split("\n## ")[0]
    lines = (text for text in section.splitlines() if text.startswith("| ") and "---" not in text)
    head, *rows = ([cell.strip(" `") for cell in text.strip("|").split("|")] for text in lines)
    return {
        (isa, re.search(r"\w+", row[0])[0]): cell for row in rows for isa, cell in zip(head[1:], row[1:], strict=True)
    }


def fault_in(check: Callable[[], None], promises: Sequence[str]) -> str | None:
    try:
        check()
    except BadInput as refusal:
        return None if any(one != "yes" and one in str(refusal) for one in promises) else f"refused: {refusal}"
    except Exception:
        return traceback.format_exc(-1)[-1500:]
    return None


def checks(golden: Trace, folder: Path, options: argparse.Namespace) -> Iterator[tuple[str, str, Callable[[], None]]]:
    """Each with its model and command."""
    for model in options.models:
        pairing = Pairing(golden, model, Path(tempfile.mkdtemp(dir=folder)), options.sample, options.seed)
        yield from ((model, name, getattr(pairing, f"check_{name}")) for name in options.commands if name in COMMANDS)
    for name in options.commands:
        if name in OF_A_RUN:
            yield "", name, partial(OF_A_RUN[name], golden, Path(tempfile.mkdtemp(dir=folder)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isas", nargs="+", choices=TOOLCHAINS, default=list(TOOLCHAINS))
    parser.add_argument("--models", nargs="*", default=MODELS, help="`pairs` are of dest; others are as `var+pairs`")
    parser.add_argument("--commands", nargs="+", choices=[*COMMANDS, *OF_A_RUN], default=[*COMMANDS, *OF_A_RUN])
    parser.add_argument("--threads", action="store_true", help="take a program with threads, on Linux alone")
    parser.add_argument("--flags", default="-O0 -static")
    parser.add_argument("--sample", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    options, promised, tally = parser.parse_args(), matrix(), Counter[bool]()
    collect_seldom()
    for isa in itertools.filterfalse(lambda isa: options.threads and TOOLCHAINS[isa].board, options.isas):
        with tempfile.TemporaryDirectory() as folder:
            program = build(THREADED if options.threads else "portable.c", isa, *options.flags.split())
            golden = record(Path(folder, "golden"), [program], sysroot=TOOLCHAINS[isa].sysroot)
            for model, command, check in checks(golden, Path(folder), options):
                rows = model.removesuffix("+pairs"), command
                fault = fault_in(check, [promised.get((isa, row), "yes") for row in rows])
                tally[bool(fault)] += 1
                if fault:
                    print(f"{isa} {model} {command}: {fault}", flush=True)
        print(f"up to {isa}: {tally[True]} of {tally.total()} pairings are wrong", file=sys.stderr, flush=True)
    sys.exit(bool(tally[True]))


if __name__ == "__main__":
    main()
