"""A campaign's graph, against what the program's source gives and against single recorded trials."""

import csv
import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from xml.etree import ElementTree

import networkx
import pytest

from injector import rerun
from injector.criteria import Criteria
from injector.inject import inject
from injector.results.file import Results
from injector.signatures import Inquiry, no_outcomes, signatures
from propagate.campaign_graph import Fold, Spread
from propagate.campaign_graph_files import as_csv, as_gml
from propagate.campaign_graph_picture import as_dot
from propagate.diff import diff
from propagate.drawing import svg_text
from propagate.locations import Kind
from propagate.outcome import Outcome
from propagate.signature import Corruption, Edge, Path, Values
from tests.campaigns import rows_of
from tests.diffs import first_write
from tests.programs import GUESTS, ROOT, build
from tracer.plugins import Plugin
from tracer.record import record
from tracer.trace.file import Trace

pytestmark = pytest.mark.usefixtures("analysed_once")


def relay_campaign(folder, *flags):
    """Every bit of `sensor`, four of `level`, and a fault that is never reached."""
    golden = record(folder / "golden", [build("relay.c", 64, "-static", *flags)])
    faults = [
        f"dest:step={first_write(golden, name)},operand=mem,bit={bit}"
        for name, bits in (("sensor", 32), ("level", 4))
        for bit in range(bits)
    ]
    (folder / "faults").write_text("\n".join([*faults, "reg:name=rax,step=99999999,bit=0"]))
    rows_of(golden, folder / "runs.db", fault_file=folder / "faults", criteria=Criteria(detect_functions=("caught",)))
    return folder / "runs.db"


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    return relay_campaign(tmp_path_factory.mktemp("relay"), "-O0")


def nodes_of(graph):
    return {node["location"]: node for node in graph["nodes"]}


def edge_counts(graph):
    return {(edge["source"], edge["target"], edge["kind"]): edge["count"] for edge in graph["edges"]}


def texts_in(svg):
    return [text.text for text in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_graph_is_what_the_source_gives(tracer, relay, tmp_path, level):
    results = relay if level == "-O0" else relay_campaign(tmp_path, level)
    graph = json.loads(tracer("graph", results, "--from", "sensor", "--json"))
    nodes, copies = nodes_of(graph), [f"copies[{n}]" for n in range(40)]
    assert graph["outcomes"] == {"sdc": 4, "hang": 1, "crash": 1, "detected": 1, "benign": 25}
    counts = {"sensor": 32, "level": 4, "alarm_on": 1, "picked": 1} | dict.fromkeys(copies, 4)
    assert {name: node["count"] for name, node in nodes.items()} == counts
    assert edge_counts(graph) == {
        ("sensor", "level", "data"): 4,
        ("sensor", "alarm_on", "control"): 1,
        ("sensor", "picked", "address"): 1,
    } | {("level", copy, "data"): 4 for copy in copies}
    assert [nodes["level"][key] for key in ("rate", "injected", "failures", "coverage")] == [4 / 32, 0, 4, 4 / 6]
    assert [nodes["sensor"][key] for key in ("rate", "injected", "coverage", "tmax")] == [1, 32, 1, 0]
    assert nodes["picked"]["failure_tavg"] is None


def test_times_are_latencies(tracer, relay):
    golden = Trace(relay.with_name("golden"))
    delay = first_write(golden, "level") - first_write(golden, "sensor")
    graph = json.loads(tracer("graph", relay, "--json"))
    level, edge = nodes_of(graph)["level"], next(edge for edge in graph["edges"] if edge["target"] == "level")
    assert graph["trials"] == 36 and (level["count"], level["rate"]) == (8, 8 / 36)
    assert (level["tmin"], level["tavg"], level["tmax"]) == (0, delay / 2, delay)
    assert (edge["tmin"], edge["tavg"], edge["tmax"]) == (delay, delay, delay)


@pytest.mark.parametrize(
    ("name", "bits", "flags", "model"),
    [("calc", 64, "-O0 -static", "dest"), ("tree", 32, "-O2 -static", "encoding"), ("words", 64, "-O2", "encoding")],
)
def test_signatures_equal_those_of_inject_and_diff(recorded, tmp_path, monkeypatch, name, bits, flags, model):
    monkeypatch.setattr(rerun, "_SPARE_INSTRUCTIONS", 300)  # so that machines are replaced
    monkeypatch.setattr(rerun, "_PLAIN_CHUNKS", 1)
    golden, seen = recorded(name, bits, flags), Counter()
    rows = rows_of(golden, tmp_path / "runs.db", model=model, sample=200)
    with closing(Results(tmp_path / "runs.db")) as results:
        traced = list(signatures(results, Inquiry(jobs=2)))
    assert [one.row for one in traced] == [row for row in rows if Outcome(row.outcome).is_rated]
    for row, _, signature in reversed(traced):
        seen[row.outcome] += 1
        if seen[row.outcome] <= 3:
            assert signature == Spread.of(diff(golden, inject(golden, tmp_path / "faulty", [row.fault])).signature), row
    assert len(seen) >= 3


def test_a_trial_that_unmasks_an_x87_exception_runs_again_to_its_end(tracer, tmp_path):
    golden = record(tmp_path / "golden", [build("portable.c", 32, "-O0", "-static")])
    (tmp_path / "faults").write_text("reg:name=fpcw,at=blend,bit=2\n")  # it divides nothing by zero
    assert [row.outcome for row in rows_of(golden, tmp_path / "db", fault_file=tmp_path / "faults")] == ["benign"]
    assert json.loads(tracer("graph", tmp_path / "db", "--json"))["outcomes"]["benign"] == 1


def test_probes_and_the_programs_clock(tracer, relay):
    options = "--from", "sensor", "--probe", "copies[7]", "--probe", "picked", "--clock", "ticks"
    graph = json.loads(tracer("graph", relay, "--json", *options))
    times = {name: node["tavg"] for name, node in nodes_of(graph).items()}
    assert (graph["clock"], times) == ("ticks", {"sensor": 0, "picked": 20, "copies[7]": 30})
    assert [(edge["source"], edge["target"], edge["tmax"]) for edge in graph["edges"]] == [
        ("sensor", "copies[7]", 30),
        ("sensor", "picked", 20),
    ]
    assert "did you mean sensor" in tracer("graph", relay, "--probe", "sensr", status=2)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_exposure_and_permeability(tracer, tmp_path, level):
    golden = record(tmp_path / "golden", [build("stages.c", 64, "-static", level, str(GUESTS / "stages_show.c"))])
    rows_of(golden, tmp_path / "runs.db", model="var", targets=("raw",))
    graph = json.loads(tracer("graph", tmp_path / "runs.db", "--json"))
    counts = {one["name"]: (one["entered"], one["left"]) for one in graph["functions"] + graph["modules"]}
    assert counts == {
        "main": (32, 32),
        "narrow": (32, 4),
        "finish": (4, 1),
        "show": (1, 1),
        "stages.c": (32, 1),
        "stages_show.c": (1, 1),
    }
    lines = [line.split() for line in tracer("graph", tmp_path / "runs.db", "--by", "function").splitlines()]
    assert ["finish", "4", "12.5%", "1", "25.0%"] in lines


def test_one_graph_for_each_injected_location(tracer, relay, tmp_path):
    graph = json.loads(tracer("graph", relay, "--each", "--json", "--gml", tmp_path / "g.gml"))
    assert [(one["from"], one["trials"]) for one in graph["each"]] == [("sensor", 32), ("level", 4)]
    assert graph["each"][1] == json.loads(tracer("graph", relay, "--from", "level", "--json"))
    assert "sensor" in networkx.read_gml(tmp_path / "g-sensor.gml")
    assert "sensor" not in networkx.read_gml(tmp_path / "g-level.gml")
    assert "was injected at picked" in tracer("graph", relay, "--from", "picked", status=2)


def test_files_hold_the_same_graph(tracer, relay, tmp_path):
    options = [word for kind in ("gml", "csv", "svg") for word in (f"--{kind}", tmp_path / kind)]
    graph = json.loads(tracer("graph", relay, "--json", *options))
    gml, rows = networkx.read_gml(tmp_path / "gml"), list(csv.DictReader((tmp_path / "csv").read_text().splitlines()))
    counts = {name: node["count"] for name, node in nodes_of(graph).items()}
    assert dict(gml.nodes(data="count")) == counts
    assert {row["location"]: int(row["count"]) for row in rows if row["type"] == "node"} == counts
    assert {(one, other, at["kind"]): at["count"] for one, other, at in gml.edges(data=True)} == edge_counts(graph)
    texts = [text.strip() for text in texts_in((tmp_path / "svg").read_text())]
    assert {"copies[*]", "data: 8 trials"} <= set(texts), "a trial counts once for a whole array"


def test_a_big_picture_is_cut_to_its_heaviest_edges(tracer, relay, tmp_path):
    tracer("graph", relay, "--dot", tmp_path / "dot", "--edges", 2)
    dot = (tmp_path / "dot").read_text()
    assert dot.count("->") == 2 and "Cut to 2 of 4 edges" in dot and "picked" not in dot
    tracer("graph", relay, "--dot", tmp_path / "dot", "--all")
    assert (tmp_path / "dot").read_text().count("->") == 43


def test_the_summary_ranks_locations_and_checks(tracer, relay):
    lines = [line.split() for line in tracer("graph", relay, "--from", "sensor").splitlines()]
    assert [line[:3] for line in lines if line and line[0] in ("sensor", "level") and line[1] != "->"] == [
        ["sensor", "32", "100.0%"],
        ["level", "4", "12.5%"],
        ["sensor", "6", "100.0%"],
        ["level", "4", "66.7%"],
        ["sensor", "6", "100.0%"],
    ]


def test_each_check_adds_the_most_failures_not_yet_seen(tracer, relay):
    checks = json.loads(tracer("graph", relay, "--json"))["checks"]
    assert [tuple(check.values()) for check in checks] == [("level", 8, 0.8), ("sensor", 2, 1)]


def test_a_sample_follows_its_seed_and_not_the_jobs(tracer, relay):
    one, same, other = (
        json.loads(tracer("graph", relay, "--json", "--sample", 12, "--seed", seed, "--jobs", jobs))
        for seed, jobs in ((0, 1), (0, 2), (1, 1))
    )
    assert one == same != other and one["trials"] == other["trials"] == 12


ANALYSES = """
def widest(trials):
    print("looking")
    return {trial.row.row: trial.origin for trial in trials if len(trial.signature.probed) > 41}

def broken(trials):
    next(trials)
    return 1 / 0
"""


def test_an_analysis_gets_every_signature(tracer, relay, tmp_path):
    (tmp_path / "mine.py").write_text(ANALYSES)
    graph = json.loads(tracer("graph", relay, "--json", "--analysis", f"{tmp_path}/mine.py:widest"))
    assert graph["analysis"] == dict.fromkeys("1234", "sensor")


def test_an_analysis_that_raises_names_its_line_and_loses_nothing(tracer, relay, tmp_path):
    (tmp_path / "mine.py").write_text(ANALYSES)
    message = tracer("graph", relay, "--csv", tmp_path / "a", "--analysis", f"{tmp_path}/mine.py:broken", status=2)
    tracer("graph", relay, "--csv", tmp_path / "b")
    assert "mine.py, line 8: ZeroDivisionError" in message
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()


def test_bad_input_gets_one_message(tracer, relay, tmp_path, monkeypatch):
    assert "is an input" in tracer("graph", relay, "--csv", relay, status=2)
    assert "has no experiment x" in tracer("graph", relay, "--experiment", "x", status=2)
    moved = relay_campaign(tmp_path, "-O0")
    with closing(sqlite3.connect(shutil.copy(moved, tmp_path / "begun.db"))) as file, file:
        file.execute("UPDATE settings SET value = 'false' WHERE name = 'finished'")
    with closing(Results(tmp_path / "begun.db")) as begun:
        assert "resumes it" in str(no_outcomes(begun))
    (tmp_path / "golden").rename(tmp_path / "elsewhere")
    assert "that is missing" in tracer("graph", moved, status=2)
    assert "36 trials" in tracer("graph", moved, "--golden", tmp_path / "elsewhere")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install Graphviz" in tracer("graph", relay, "--svg", tmp_path / "svg", status=2)


def test_a_row_that_no_longer_ends_as_stored_is_refused(tracer, relay, tmp_path):
    with closing(Results(shutil.copy(relay, tmp_path), for_writing=True)) as results, results.connection:
        results.query("UPDATE verdicts SET outcome = 'benign' WHERE outcome = 'hang'")
    assert "row 11 of" in tracer("graph", tmp_path / "runs.db", status=3)


def test_names_stay_text():
    names, values = ['=SUM(1)"\\N&amp;<b>', "a\x1b[2J\n"], Values(0, 1)
    nodes = [Corruption(name, Kind.VARIABLE, 1, 1, 1, 0, values, values, 1, None, True, None) for name in names]
    fold = Fold()
    fold.add(Spread(0, nodes, [Edge(*names, Path.DATA, 1, 1)], False, {}, 2, 0, 0), Outcome.SDC)
    graph = fold.graph(origin=names[0])
    assert set(networkx.parse_gml(as_gml(graph))) == set(names)
    assert {names[0], "a\\x1b[2J\\n"} <= set(texts_in(svg_text(as_dot(graph))))
    assert [row["location"] for row in csv.DictReader(as_csv(graph).splitlines())][:2] == [
        "'" + names[0],
        "a\\x1b[2J\\n",
    ]


@pytest.mark.parametrize("restores", [True, False])
def test_variable_faults_under_a_simulator(tracer, tmp_path, restores):
    example = ROOT / "examples" / "arrestor"
    source = (example / "plant.py").read_text()
    (tmp_path / "plant.py").write_text(source if restores else source.replace("def restore(", "def unused("))
    place, path = f"{tmp_path}/plant.py:Aircraft", tmp_path / "runs.db"
    plant = Plugin.read(place)
    golden = record(tmp_path / "golden", [build(example / "controller.c", 64, "-static")], simulator=plant)
    rows = rows_of(golden, path, model="var", targets=("pulses", "regulate::error"), sample=8, simulator=plant)
    with closing(Results(path)) as results:
        traced = list(signatures(results, Inquiry(simulator=plant, jobs=1)))
    for row, origin, signature in traced[::3]:
        faulty = inject(golden, tmp_path / "faulty", [row.fault], simulator=plant)
        assert (origin, signature) == (row.operand, Spread.of(diff(golden, faulty).signature))
    assert "name that same code with --simulator" in tracer("graph", path, status=2)
    tracer("graph", path, "--simulator", place, "--from", "pulses", "--gml", tmp_path / "gml")
    graph = networkx.read_gml(tmp_path / "gml")
    assert graph.nodes["pulses"]["injected"] == sum(row.operand == "pulses" for row in rows) > 0
    assert graph.nodes["distance_cm"]["rate"] == 1
