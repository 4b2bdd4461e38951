"""Faults in registers and memory, and the campaigns that cover them at every step."""

import dataclasses
import functools
import statistics
from collections import Counter
from contextlib import closing

import pytest

from injector.campaign.experiment import Experiment
from injector.campaign.plan import Plan
from injector.criteria import Criteria
from injector.faults import parse_fault
from injector.graph import campaign_graph
from injector.inject import inject
from injector.results.compare import compare
from injector.results.file import Results
from injector.results.report import report
from injector.results.sampled_graph import sampled_graph
from injector.results.sites import sites_of
from injector.signatures import Inquiry
from propagate.outcome import FAILURES
from tests.campaigns import rows_of
from tests.programs import build
from tracer.binary.variables import Variables
from tracer.errors import BadInput
from tracer.record import record
from tracer.steps import steps
from tracer_cli import main

pytestmark = pytest.mark.usefixtures("analysed_once")

SHORT = Criteria(hang_steps=200)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    @functools.cache
    def of(bits=64, *flags):
        program = build("tiny.c", bits, "-O1", "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector", *flags)
        return record(tmp_path_factory.mktemp("tiny") / "golden", [program], stdin=b"ab")

    return of


def ending(row):
    last = row.outcome != "unsupported" and row.last_instruction  # the emulator gives up at the fault itself
    return row.outcome, row.detail, row.cause, last, row.latent


def without_step(row):
    fault = parse_fault(row.fault)
    return dataclasses.replace(fault, step=0), fault.step


@pytest.mark.parametrize(
    ("model", "bits", "errors"), [("reg", 32, "bit=*"), ("reg", 64, "stuck1=*,width=byte"), ("mem", 64, "bit=7,size=2")]
)
def test_every_fault_ends_as_its_class_does(tiny, tmp_path, model, bits, errors):
    plan = {"model": model, "errors": [errors], "criteria": SHORT}
    pruned = rows_of(tiny(bits), tmp_path / "pruned.db", **plan)
    plain = rows_of(tiny(bits), tmp_path / "plain.db", shortcuts=False, **plan)
    assert_same_ends(pruned, plain)
    assert len(pruned) < len(plain) / 2 and {"sdc", "crash", "benign"} <= {row.outcome for row in pruned}


@pytest.mark.parametrize(
    ("model", "bits", "plan"),
    [
        ("reg", 64, {"errors": ["bit=1"]}),
        ("mem", 64, {"errors": ["bit=1,size=8"], "targets": ["[heap]", "[globals]"]}),
    ],
)
def test_with_a_signal_and_a_page_that_comes_and_goes(tiny, tmp_path, model, bits, plan):
    golden, plan = tiny(bits, "-DEVENTFUL"), plan | {"model": model, "criteria": SHORT}
    pruned = rows_of(golden, tmp_path / "pruned.db", **plan)
    assert_same_ends(pruned, rows_of(golden, tmp_path / "plain.db", shortcuts=False, **plan))
    assert {"sdc", "benign", "inactive" if model == "mem" else "crash"} <= {row.outcome for row in pruned}


def members_of(rows):
    """For each fault but for its step, how it ends at one step after another."""
    members = {}
    for row in rows:
        head, _, tail = row.fault.partition("step=")
        members.setdefault(head + tail.partition(",")[2], []).extend([ending(row)] * row.weight)
    return members


def assert_same_ends(pruned, plain):
    classes, faults = members_of(pruned), members_of(plain)
    assert classes.keys() == faults.keys()
    ends = (
        (fault, n, *pair) for fault in faults for n, pair in enumerate(zip(classes[fault], faults[fault], strict=True))
    )
    assert [(fault, n, one, other) for fault, n, one, other in ends if one != other][:5] == []


@pytest.mark.parametrize("model", ["reg", "mem"])
def test_wider_and_stuck_errors_are_pruned_exactly(tiny, tmp_path, model):
    errors = ["stuck1=*,width=byte", "stuck0=*,width=word", "bit=*,width=7", "add=1", "value=0"]
    plan = {
        "model": model,
        "errors": errors,
        "criteria": SHORT,
        "targets": ["work", *(["rax", "flags", "xmm0"] if model == "reg" else ["[globals]"])],
    }
    pruned = rows_of(tiny(), tmp_path / "pruned.db", **plan)
    assert_same_ends(pruned, rows_of(tiny(), tmp_path / "plain.db", shortcuts=False, **plan))
    assert max(row.weight for row in pruned) > 1


@pytest.mark.parametrize(
    ("model", "build_as", "targets"),
    [
        ("reg", ("calc", 32, "-O2 -static"), ["eax", "ebx", "esp", "flags"]),
        ("mem", ("tree", 64, "-O0 -static"), ["drop_least", "[heap]", "[stack]"]),
    ],
)
def test_a_sample_of_an_ordinary_program_ends_as_its_classes_do(recorded, tmp_path, model, build_as, targets):
    golden = recorded(*build_as)
    plan = {"model": model, "errors": ["bit=2"], "targets": targets}
    classes = {}
    for row in rows_of(golden, tmp_path / "pruned.db", **plan):
        fault, step = without_step(row)
        classes.setdefault(fault, []).append((step, ending(row)))
    sample = rows_of(golden, tmp_path / "sample.db", sample=300, shortcuts=False, **plan)
    for row in sample:
        fault, step = without_step(row)
        assert ending(row) == next(end for last, end in classes[fault] if last >= step), row.fault
    assert {row.weight for row in sample} == {1} and len({row.outcome for row in sample}) > 1


def accesses_of(golden, name):
    """A global's address, and the steps that name it in the disassembly."""
    address = Variables.of(golden).find(name).variable.address
    return address, [step.number for step in steps(golden) if f"{address:#x}]" in step.text]


def test_a_variable_matters_until_its_last_read(tiny, tmp_path):
    golden = tiny()
    _, (first, second) = accesses_of(golden, "sensor")
    rows = rows_of(golden, tmp_path / "runs.db", model="mem", targets=["sensor"])
    rest = golden.summary.steps - 1 - second
    expected = [(first, first + 1, "sdc"), (second, second - first, "sdc"), (second + rest, rest, "benign")]
    assert Counter((row.activation, row.weight, row.outcome) for row in rows) == dict.fromkeys(expected, 8)
    assert {row.operand for row in rows} == {"sensor"} and all(row.latent for row in rows if row.outcome == "benign")


@pytest.mark.parametrize("bits", [32, 64])
def test_faults_on_an_access(tiny, tmp_path, bits):
    golden = tiny(bits)
    (sensor, reads), (text, _) = accesses_of(golden, "sensor"), accesses_of(golden, "text")

    def run(*faults):
        faulty = inject(golden, tmp_path / "faulty", faults)
        return faulty.summary.trial.activation, faulty.outputs["stdout"]

    assert golden.outputs["stdout"] == b"bb75"
    assert run(f"mem:address={sensor},on=read,hit=2,bit=1") == (reads[1], b"bb77")
    assert run(f"mem:address={sensor},on=read,every=1,add=1") == (reads[0], b"bb77")
    assert run(f"mem:address={sensor},on=read,hit=3,bit=1")[0] is None
    assert run(f"mem:address={text + 1},on=write,value=0x41")[1] == b"cA75"  # by the kernel
    assert run(f"mem:address={text + 2},on=write,bit=0", f"mem:address={text + 3},on=write,bit=0")[1] == b"bb64"
    assert run(f"mem:address={text + 3},step=0,stuck1=2,for=ever")[1] == b"bb77"
    assert run(f"mem:address={text + 3},step=0,stuck1=2,for=5")[1] == b"bb75"
    names = {"rdx", "edx", "dx", "dl", "dh"}
    writes = [
        (step.number, one.after) for step in steps(golden) for one in step.operands if one.written and one.name in names
    ]
    hit = [value for _, value in writes].index(4, len(writes) - 3)  # the length of the output
    assert run(f"reg:name=edx,on=write,hit={hit + 1},value=3") == (writes[hit][0], b"bb7")


@pytest.mark.parametrize(("model", "bits"), [("reg", 64), ("mem", 32)])
def test_a_campaign_runs_the_fault_that_its_row_spells(recorded, tmp_path, bits, model):
    """A space moves lowered faults about, and holds bits without stopping. `inject` does neither."""
    golden = recorded("calc", bits, "-O2 -static")
    triggers = ["on=read,hit=2", "on=write", "step=uniform,draws=2", "at=main"]
    held = {"errors": ["stuck1=*,for=ever", "stuck0=*,width=byte,for=40"], "triggers": triggers}
    repeated = {"triggers": ["on=read,every=1", "on=write,every=2,times=3", "time=5us,every=100", "at=main,every=1"]}
    rows = []
    for number, plan in enumerate([held, repeated, {"triggers": triggers}]):
        rows += rows_of(golden, tmp_path / f"{number}.db", model=model, sample=60, **plan)
    (tmp_path / "faults").write_text("\n".join(row.fault for row in rows))
    listed = rows_of(golden, tmp_path / "listed.db", fault_file=tmp_path / "faults", shortcuts=False)
    for row, again in zip(rows, listed, strict=True):
        assert (row.fault, row.activation, row.latency, ending(row)) == (
            again.fault,
            again.activation,
            again.latency,
            ending(again),
        )
    assert len({row.outcome for row in rows}) > 2


@pytest.mark.parametrize("bits", [32, 64])
def test_bits_are_held_alike_while_recording(tiny, tmp_path, bits):
    golden, errors = tiny(bits), ["stuck1=0x41,for=ever", "stuck0=0x41,for=ever", "stuck1=0x4,for=9"]
    targets = ["eax", "ecx", "flags", "fp7", "fpsw", "pc"]
    rows = rows_of(golden, tmp_path / "runs.db", model="reg", targets=targets, errors=errors, triggers=["step=6"])
    for row in rows:
        trial = inject(golden, tmp_path / "faulty", [row.fault]).summary.trial
        assert (trial.outcome, trial.detail) == (row.outcome, row.detail), row.fault
    assert len({row.outcome for row in rows}) > 2


def drawn_steps(golden, path, trigger, seed=0):
    plan = {"model": "reg", "targets": ["r15"], "errors": ["bit=0"], "triggers": [trigger], "seed": seed}
    return [parse_fault(row.fault).step for row in rows_of(golden, path, **plan)]


def test_times_are_drawn_from_their_distribution(recorded, tmp_path):
    golden = recorded("calc", 64, "-O2 -static")
    for name, trigger, mean, deviation in [
        ("uniform", "step=uniform(1000, 2200)", 1600, 346),
        ("normal", "time=normal(3us,400ns)", 3000, 400),
        ("exponential", "step=exponential(500)", 500, 500),
        ("weibull", "step=weibull(1000,2)", 886, 463),
    ]:
        found = drawn_steps(golden, tmp_path / name, f"{trigger},draws=400")
        assert len(found) == 400 and abs(statistics.mean(found) - mean) < deviation / 5
        assert abs(statistics.stdev(found) - deviation) < deviation / 5
    again, other = (drawn_steps(golden, tmp_path / str(seed), f"{trigger},draws=400", seed) for seed in (0, 1))
    assert found == again != other


def test_weights_reach_every_report(tiny, tmp_path, tracer, capfd):
    paths = pruned, plain = tmp_path / "pruned.db", tmp_path / "plain.db"
    plan = {"model": "mem", "targets": ["sensor", "copy"], "errors": ["bit=0", "bit=1"]}
    rows, _ = rows_of(tiny(), pruned, **plan), rows_of(tiny(), plain, shortcuts=False, **plan)
    first, second = (report([path], "operand").groups for path in paths)
    assert [one.counts for one in first] == [one.counts for one in second]
    [pair] = compare(plain, pruned).pairs
    assert pair.whole.difference(FAILURES) == (0, 0, 0)
    assert not [caveat for caveat in pair.caveats if "classes" in caveat]
    assert len(pair.functions) > 1 and all(one.before.counts == one.after.counts for one in pair.functions.values())
    with closing(Results(pruned)) as results, closing(Results(plain)) as every:
        graphs = [campaign_graph(one, Inquiry(jobs=1)).whole for one in (results, every)]
        graphs += [sampled_graph(results.experiments[0], "mem", 10_000, Inquiry())]
        counts = [({node.location: node.count for node in one.nodes}, one.outcomes, one.checks) for one in graphs]
        assert counts[0] == counts[1] == counts[2] and counts[0][0]["sensor"] == 2 * tiny().summary.steps
        assert graphs[0].functions == graphs[1].functions and graphs[0].functions[0].entered
        assert campaign_graph(results, Inquiry(jobs=1, sample=50)).whole.trials == 50
        assert sampled_graph(results.experiments[0], "mem", 50, Inquiry()).trials == 50
        assert results.trial_count == len(rows) and results.row(len(rows)) == rows[-1]
    tracer("report", pruned, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert f"{4 * tiny().summary.steps:,}" in page and "the code that next uses" not in page
    with closing(Results(pruned, for_writing=True)) as results:  # as 0.2.0 wrote it
        results.connection.executescript(
            "DROP TABLE sites; DROP TABLE timeline; DELETE FROM settings WHERE name = 'timeline'"
        )
    assert "classes from 0.2.0" in compare(plain, pruned).pairs[0].caveats[0]
    for path, key, warns in [(pruned, "function", True), (pruned, "operand", False), (plain, "function", False)]:
        assert main.run(["report", str(path), "--by", key]) == 0
        assert ("the code that next uses" in capfd.readouterr().err) == warns


def bits_of(path):
    with closing(Results(path)) as results:
        [sites] = sites_of(results.experiments[0]).values()
    return {(site.address, bit.target.operand, bit.number): bit for site in sites for bit in site.bits}


@pytest.mark.parametrize(
    "plan",
    [
        {"model": "reg", "errors": ["bit=0", "bit=1"], "targets": ["rax", "rdx", "rdi", "rsp"]},
        {"model": "reg", "errors": ["bit=1"], "targets": ["rax", "rdx", "rdi", "rbx", "_start"]},
        {"model": "mem", "errors": ["bit=1,size=8"], "targets": ["[heap]", "[globals]"]},
    ],
)
def test_members_of_a_class_count_where_they_strike(tiny, tmp_path, plan):
    golden, paths = tiny(64, "-DEVENTFUL"), (tmp_path / "pruned.db", tmp_path / "plain.db")
    plan = plan | {"criteria": dataclasses.replace(SHORT, detect_statuses=(1, 2, 3))}
    rows_of(golden, paths[0], **plan)
    every = rows_of(golden, paths[1], shortcuts=False, **plan)
    by_line = {(one.group, o): n for one in report(paths[:1], "line").groups for o, n in one.counts.items()}
    assert by_line == Counter((row.source or "(none)", row.outcome) for row in every)
    for keys in ("function", "instruction", "bit,line,operand", "cause,function"):
        pruned, plain = ({t.values: (t.counts, t.figures) for t in report([p], keys, 9).groups} for p in paths)
        assert pruned == plain
    assert plan["model"] == "mem" or any(figures.latency for _, figures in plain.values())
    pruned, plain = map(bits_of, paths)
    assert {key: bit.verdicts for key, bit in pruned.items()} == {key: bit.verdicts for key, bit in plain.items()}
    for key, bit in plain.items():
        assert set(pruned[key].sdc_faults) <= set(bit.sdc_faults) and bool(pruned[key].sdc_faults) == bool(
            bit.sdc_faults
        )


def test_drawn_times_are_never_called_exact(tiny, tmp_path, capfd):
    path, page = tmp_path / "runs.db", tmp_path / "page.html"
    rows_of(tiny(), path, model="reg", targets=["rax"], errors=["bit=0"], triggers=["step=uniform, Draws=5"])
    assert main.run(["report", str(path), "--html", str(page), "--graph-sample", "0"]) == 0
    assert "the luck of that draw" in capfd.readouterr().err and "the luck of that draw" in page.read_text()
    assert "rates are exact" not in page.read_text() and "were drawn" in compare(path, path).pairs[0].caveats[0]


def test_a_pruned_campaign_resumes(recorded, tmp_path):
    golden, path, plan = recorded("calc", 64, "-O2 -static"), tmp_path / "runs.db", {"targets": ["rbx"]}
    rows = rows_of(golden, path, model="reg", **plan)
    with closing(Results(path, for_writing=True)) as results, results.connection:
        size = results.experiments[0].settings["shard_size"]
        for table, gone in (("runs", f"position < {size}"), ("texts", f"position < {size}"), ("shards", "id = 0")):
            results.query(f"DELETE FROM {table} WHERE {gone}")
    assert len(rows) > size and rows_of(golden, path, model="reg", **plan) == rows


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"model": "reg", "targets": ["rzx"]}, "a register: rax, rcx"),
        ({"model": "mem", "targets": ["[stak]"]}, r"\[stack\], \[heap\]"),
        ({"model": "mem", "targets": ["[heap]"]}, "touches nothing"),
        ({"model": "reg", "targets": ["st0"]}, "fp0, fp1"),
        ({"model": "reg", "targets": ["al"], "errors": ["bit=8"]}, "bits 0 to 7"),
        ({"model": "reg", "targets": ["pc"], "triggers": ["on=read"]}, "cannot follow pc"),
        ({"model": "reg", "targets": ["work"], "triggers": ["step=3"]}, "picks the steps"),
        ({"model": "reg", "errors": ["bit=3,width=2"]}, "width= goes with"),
        ({"model": "reg", "errors": ["value=0,size=2"]}, "for the mem model"),
        ({"model": "mem", "errors": ["value=0.5"]}, "whole number"),
        ({"model": "mem", "errors": ["bit=*,for=ever"]}, "holds the bits"),
        ({"model": "mem", "triggers": ["step=poisson(3),draws=2"]}, r"uniform\(LOW,HIGH\), exponential"),
        ({"model": "mem", "triggers": ["step=uniform"]}, "draws=1"),
        ({"model": "mem", "triggers": ["on=read,hit=*"]}, "only with step="),
    ],
)
def test_impossible_campaigns_are_refused(tiny, plan, message):
    with pytest.raises(BadInput, match=message):
        Experiment(tiny(), Plan(**plan))
