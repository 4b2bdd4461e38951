"""Experiment files, simulators, and telling a running campaign what to do."""

import json
import re
from collections import Counter
from contextlib import closing

import pytest

from injector.campaign.campaign import run_experiments
from injector.campaign.control import Order, give_order
from injector.campaign.experiment_file import read_experiments
from injector.graph import campaign_graph
from injector.inject import inject
from injector.results.file import Results
from injector.signatures import Inquiry, chosen_experiments
from tests.campaigns import rows_of
from tests.programs import ROOT, build
from tracer.plugins import Plugin
from tracer.record import record
from tracer.trace.file import Trace

ARRESTOR = ROOT / "examples" / "arrestor"
AIRCRAFT = Plugin.read(f"{ARRESTOR}/plant.py:Aircraft")
TWO = """\
inputs = ["a", "b"]

[failure]
ignore_outputs = ["stderr"]

[[experiment]]
name = "sums"
model = "var"
targets = ["total"]
errors = ["bit=*", "value=0"]

[[experiment]]
name = "code"
model = "encoding"
sample = 50
"""


@pytest.fixture(scope="module")
def arrest(tmp_path_factory):
    program = build(ARRESTOR / "controller.c", 64, "-static")
    return record(tmp_path_factory.mktemp("arrest") / "golden", [program], simulator=AIRCRAFT)


@pytest.fixture
def folder(tmp_path):
    record(tmp_path / "a", [build("sum.c", 64, "-static")])
    record(tmp_path / "b", [build("sum.c", 64, "-static"), "more"])
    (tmp_path / "two.toml").write_text(TWO)
    return tmp_path


def rows_in(path):
    with closing(Results(path)) as results:
        return list(results.rows())


def test_a_fault_changes_what_the_plant_does_next(arrest, tmp_path):
    def metres(trace):
        return float(trace.outputs["simulator"].split()[0])

    early = inject(arrest, tmp_path / "f", ["var:name=pulses,hit=20,bit=12"], simulator=AIRCRAFT)
    assert metres(early) < metres(arrest) - 50  # it believes that the runway is nearly used up
    slack = inject(arrest, tmp_path / "f", ["var:name=valve_dac,value=0,for=ever"], simulator=AIRCRAFT)
    assert metres(slack) == 400 * 0.05 * 60 and slack.outputs["stdout"] == b"timed out\n"
    sensor = inject(arrest, tmp_path / "f", ["var:name=drum_counter,on=write,hit=1,bit=0"], simulator=AIRCRAFT)
    assert sensor.summary.trial.faults[0].effect == "drum_counter: 60 became 61"


@pytest.mark.parametrize("model", ["var", "dest", "encoding"])
def test_a_simulator_that_cannot_restore_gives_the_same_rows_without_shortcuts(arrest, tmp_path, model):
    (tmp_path / "plant.py").write_bytes(AIRCRAFT.source.replace(b"def save", b"def _save"))
    forgetful = Plugin.read(f"{tmp_path}/plant.py:Aircraft")
    again = record(tmp_path / "golden", arrest.summary.launch.argv, simulator=forgetful)
    rows = rows_of(arrest, tmp_path / "quick.db", model=model, sample=150, simulator=AIRCRAFT)
    assert rows == rows_of(again, tmp_path / "plain.db", model=model, sample=150, simulator=forgetful)
    with closing(Results(tmp_path / "plain.db")) as results:
        assert results.experiments[0].settings["shortcuts"] is False
    assert {"sdc", "benign"} <= {row.outcome for row in rows}


def test_a_trace_never_makes_code_run(arrest, tracer, tmp_path):
    assert "with --simulator" in tracer("inject", arrest.path, "-o", tmp_path / "f", status=2)
    assert "with --simulator" in tracer("plan", arrest.path, "-o", tmp_path / "e.toml", status=2)
    (tmp_path / "plant.py").write_bytes(AIRCRAFT.source + b"\nraise SystemExit")
    changed = ["--simulator", f"{tmp_path}/plant.py:Aircraft"]
    assert "has changed" in tracer("inject", arrest.path, "-o", tmp_path / "f", *changed, status=2)


def test_a_simulator_that_raises_names_its_line_and_loses_no_results(arrest, tracer, tmp_path):
    source = AIRCRAFT.source.decode().replace(
        "        braking =", '        assert variables["set_point"] < 2**30\n        braking ='
    )
    (tmp_path / "plant.py").write_text(source)
    option = f"{tmp_path}/plant.py:Aircraft"
    record(tmp_path / "golden", arrest.summary.launch.argv, simulator=Plugin.read(option))
    text = 'inputs = "golden"\nsimulator = "plant.py:Aircraft"\n'
    text += '[[experiment]]\nmodel = "var"\ntargets = "demand"\nsample = 20\n'
    text += '[[experiment]]\nmodel = "var"\ntargets = "last_count"\nsample = 1\n'
    (tmp_path / "e.toml").write_text(text + '[[experiment]]\nfaults = "faults"\n')
    (tmp_path / "faults").write_text("var:name=set_point,at=main,bit=30")
    message = tracer("campaign", tmp_path / "e.toml", "-o", tmp_path / "r.db", status=2)
    line = source[: source.index("assert variables")].count("\n") + 1
    assert f"plant.py, line {line}: AssertionError" in message and len(rows_in(tmp_path / "r.db")) == 21
    assert message.strip().endswith("in the trial of var:name=set_point,at=main,bit=30")


@pytest.mark.parametrize("model", ["dest", "encoding", "reg"])
def test_a_check_that_raises_names_a_fault_that_makes_it(folder, tracer, model):
    (folder / "check.py").write_text("def check(golden, faulty):\n    raise ValueError(faulty['stdout'].hex())\n")
    check = "--check", f"{folder}/check.py:check"
    message = tracer("campaign", folder / "a", "-o", folder / "r.db", "--model", model, *check, status=2)
    output, fault = message.strip().rpartition("ValueError: ")[2].split(", in the trial of ")
    assert inject(Trace(folder / "a"), folder / "faulty", [fault]).outputs["stdout"].hex() == output


def test_a_simulators_wrong_write_is_not_the_ticks(arrest, tmp_path):
    """`clock_tick` only counts, and `measure_distance` reads the drum."""
    plan = {"model": "var", "targets": ["drum_counter"], "errors": ["bit=0"], "triggers": ["on=write,hit=9"]}
    rows_of(arrest, tmp_path / "r.db", simulator=AIRCRAFT, **plan)
    with closing(Results(tmp_path / "r.db")) as results:
        graph = campaign_graph(results, Inquiry(simulator=AIRCRAFT, jobs=1)).whole
    entered = {one.name for one in graph.functions if one.entered}
    assert "measure_distance" in entered and "clock_tick" not in entered


def test_a_written_plan_runs_as_it_is_and_with_every_comment_taken_up(folder, tracer):
    tracer("plan", folder / "a", "-o", folder / "plan.toml")
    text = (folder / "plan.toml").read_text()
    assert "main::total" in text and "exists" in tracer("plan", folder / "a", "-o", folder / "plan.toml", status=2)
    tracer("campaign", folder / "plan.toml", "-o", folder / "r.db")
    assert {(row.experiment, row.fault.split(":")[0]) for row in rows_in(folder / "r.db")} == {
        (0, "encoding"),
        (1, "dest"),
        (2, "var"),
    }
    (folder / "checks.py").write_text("def is_acceptable(golden, faulty): return False")
    text = re.sub(r"(?m)^# (?!simulator|clock)(\w+ = )", r"\1", text).replace("on_error", "alarm_raised")
    (folder / "plan.toml").write_text(text)
    assert read_experiments(folder / "plan.toml")[0].plan.criteria.detect_statuses == (3,)


def test_each_experiment_runs_on_each_input(folder, tracer):
    (folder / "two.toml").write_bytes(b"\xef\xbb\xbf" + TWO.replace("\n", "\r\n").encode())
    tracer("campaign", folder / "two.toml", "-o", folder / "r.db")
    rows = rows_in(folder / "r.db")
    assert Counter(row.experiment for row in rows) == {0: 5 * 33, 1: 5 * 33, 2: 50, 3: 50}
    report = tracer("report", folder / "r.db")
    assert "r.db (code on b): 50 encoding faults" in report and "Between the 2 inputs" in report
    assert json.loads(tracer("graph", folder / "r.db", "--experiment", "sums on b", "--json"))["trials"] == 5 * 33
    with closing(Results(folder / "r.db")) as results:
        assert [one.number for one in chosen_experiments(results, Inquiry(experiment="code"))] == [2, 3]
    assert "--experiment 'code on a'" in tracer("detectors", folder / "r.db", "--experiment", "code", status=2)
    assert rows[-1].fault in tracer(
        "inject", folder / "b", "-o", folder / "f", "--replay", folder / "r.db", "--row", len(rows)
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sample = 50", "sample = 5 0", "line 15"),
        ("sample = 50", "sampel = 50", "line 15: unknown key 'sampel': did you mean sample?"),
        ("sample = 50", 'sample = "50"', "line 15: sample must be a whole number"),
        ("sample = 50", "sample = 0", "line 15: "),
        ('"total"', '"totl"', "line 9: no variable is called 'totl'"),
        ('"value=0"', '"valu=0"', "line 10: "),
        ('"encoding"', '"encodings"', "line 14: "),
        ('"stderr"', '"stdlog"', "line 4: "),
        ('"b"]', '"c"]', "line 1: cannot read"),
    ],
)
def test_a_mistake_names_its_line(folder, tracer, old, new, message):
    (folder / "two.toml").write_text(TWO.replace(old, new))
    assert message in tracer("campaign", folder / "two.toml", "-o", folder / "r.db", status=2)
    assert not (folder / "r.db").exists()


@pytest.mark.parametrize(("order", "finished"), [(Order.SKIP, [1, 0, 1, 1]), (Order.ABORT, [1, 0, 0, 0])])
def test_orders_lose_nothing(folder, tracer, order, finished):
    results, heard = folder / "r.db", []

    def watch(progress):
        if progress.order:
            heard.append(progress.order)
        if progress.experiment.plan.name == "sums on b" and not heard:
            give_order(results, Order.PAUSE)
        if progress.order == Order.PAUSE:
            assert len(rows_in(results)) == 5 * 33
            give_order(results, order)

    with closing(run_experiments(read_experiments(folder / "two.toml"), results, progress=watch)) as stopped:
        assert [one.settings["finished"] for one in stopped.experiments] == finished
    assert heard == [Order.PAUSE, Order.RESUME, order]
    assert "no campaign is writing" in tracer("control", results, "pause", status=2)
    tracer("campaign", folder / "two.toml", "-o", results)
    tracer("campaign", folder / "two.toml", "-o", folder / "whole.db")
    assert rows_in(results) == rows_in(folder / "whole.db")
