"""What `tracer diff` prints and writes."""

import json
import subprocess

import networkx
import pytest

from propagate.graph import READABLE_NODES, Graph, readable_graph, write_dot, write_gml
from propagate.signature import Edge, Path
from tests.diffs import flip_diff, flipped
from tests.programs import build
from tracer.record import record
from tracer_cli.main import run


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    program = build("propagation.c", 64, "-O0", "-static")
    return record(tmp_path_factory.mktemp("diff") / "golden", [str(program)], stdin=b"")


def diff_command(capsys, *arguments):
    assert run(["diff", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def drawn(path):
    """The labels of the nodes and edges, as Graphviz draws them."""
    graph = json.loads(subprocess.run(["dot", "-Tjson", path], capture_output=True, check=True).stdout)
    texts = [[step["text"] for step in node["_ldraw_"] if "text" in step] for node in graph["objects"]]
    nodes = ["".join(text) for text in texts]
    return nodes, {(nodes[edge["tail"]], nodes[edge["head"]], edge["kind"]) for edge in graph["edges"]}


def test_text_is_short_and_leads_with_variables_and_lines(golden, capsys):
    lines = diff_command(capsys, golden.path, flipped(golden, "sensor", 4).path).splitlines()
    [alarm] = [line for line in lines if line.startswith("  alarm")]
    assert "1 -> 0" in alarm and "sensor (control)" in alarm
    assert any("propagation.c:11 in main: met again at propagation.c:17 in main" in line for line in lines)
    assert any("low 15" in line for line in lines) and any("high: 00031.50" in line for line in lines)
    assert len(lines) < 45


def test_json_and_graphs_agree(golden, capsys, tmp_path):
    faulty, dot, gml = flipped(golden, "sensor", 4), tmp_path / "g.dot", tmp_path / "g.gml"
    found = json.loads(diff_command(capsys, golden.path, faulty.path, "--json", "--dot", dot, "--gml", gml))
    assert (found["outcome"], found["detail"]) == ("sdc", "stdout")
    rows = {row["location"]: row for row in found["signature"]}
    assert len(rows) == len(found["signature"])
    assert (rows["scaled"]["errors"], rows["scaled"]["first"]) == (1, {"golden": "0xf", "faulty": "0x3f"})
    assert rows["scaled"]["latency"] == rows["scaled"]["first_step"] - faulty.summary.trial.activation > 0
    edges = {("sensor", "scaled", "data"), ("sensor", "alarm", "control")}
    assert set(networkx.read_gml(gml).edges(data="kind")) == drawn(dot)[1] == edges
    assert networkx.read_gml(gml).graph["cut"].startswith("Cut to the variables")

    diff_command(capsys, golden.path, faulty.path, "--all", "--gml", gml)
    assert set(networkx.read_gml(gml)) == set(rows)


def test_a_run_is_no_different_from_itself(golden, capsys):
    assert "No difference" in diff_command(capsys, golden.path, golden.path)


def test_any_name_stays_text_in_a_graph(golden, tmp_path):
    names = ['a"b', "back\\", "\\N", "<b>x</b>", "a::b", "node", "x &amp; y", "größe", "a -> b; }", "[heap]+0x40"]
    node = flip_diff(golden, "sensor", 4).signature.first
    edges = [Edge(name, names[0], Path.DATA, 1, 0) for name in names]
    graph = Graph([node._replace(location=name) for name in [*names, "line\nbreak\udcff"]], edges, "")
    write_dot(graph, tmp_path / "g.dot", 'title"\\')
    write_gml(graph, tmp_path / "g.gml")
    assert drawn(tmp_path / "g.dot")[0] == [*names, "line\\nbreak\\udcff"]
    assert [*networkx.read_gml(tmp_path / "g.gml")] == [*names, "line\nbreak\udcff"]


def test_a_large_array_is_drawn_as_one_node(tmp_path):
    golden = record(tmp_path / "golden", [str(build("paths.c", 64, "-O2", "-static")), "flood"], stdin=b"")
    signature = flip_diff(golden, "n", 0).signature
    graph = readable_graph(signature)
    assert signature.location_count > READABLE_NODES
    assert {node.location: node.errors for node in graph.nodes} == {"n": 1, "large[*]": 40_000, "hit": 1}
    assert {edge[:3] for edge in graph.edges} == {("n", "large[*]", "data"), ("large[*]", "hit", "data")}


def test_probes_the_clock_and_a_plot(capsys, tmp_path):
    golden = record(tmp_path / "golden", [str(build("locals.c", 64, "-O2", "-static")), "drift"], stdin=b"")
    command = golden.path, flipped(golden, "n", 2).path, "--probe", "level", "--probe", "folded::*", "--clock", "ticks"
    text = diff_command(capsys, *command, "--plot", tmp_path / "plot.svg")
    [level] = [line for line in text.splitlines() if line.startswith("  level")]
    assert level.split()[1] == "30" and "1.5 -> 3.5" in level and "+2, at most -32" in level and "60, healed" in level
    assert "cannot be followed: folded::constant." in text
    assert "level: first 3.5 instead of 1.5, right again later" in (tmp_path / "plot.svg").read_text()
    _, row = json.loads(diff_command(capsys, *command, "--json"))["signature"]
    assert [row[key] for key in ("type", "most_off_by", "clock_first", "clock_wrong")] == [
        "volatile double",
        -32,
        30,
        60,
    ]
    assert run(["diff", *map(str, command), "--plot", str(tmp_path / "plot.txt")]) == 2


def test_a_program_without_debug_information_is_told_to_use_g(capsys, tmp_path):
    golden = record(tmp_path / "golden", [str(build("propagation.c", 64, "-g0", "-static"))], stdin=b"")
    text = diff_command(capsys, golden.path, flipped(golden, "sensor", 4).path)
    assert "build it with -g" in text and "  scaled" in text
