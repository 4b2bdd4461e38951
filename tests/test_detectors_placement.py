"""The dependence graph, ideal detectors and recomputation, against what the source of `slices.c` says."""

import functools

import numpy as np
import pytest

from injector.detectors.measured import ALARM, TRIAL, Measured
from injector.detectors.panel import Panel
from injector.detectors.placement import placement_tables, placements
from propagate.detectors.dependence import BEFORE_START, dependence_graph
from propagate.detectors.ideal import IdealVariables
from propagate.detectors.rankings import metrics_of, ranked, slice_sizes
from propagate.detectors.recomputation import Recomputation
from tests.detectors import Tried
from tests.programs import GUESTS, build
from tracer.accesses import memory_accesses
from tracer.binary.program import Program
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.record import record
from tracer.trace.summary import Scope

SOURCE = (GUESTS / "slices.c").read_text().splitlines()


def line(text):
    [number] = [number for number, one in enumerate(SOURCE, 1) if text in one]
    return number


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    @functools.cache
    def of(isa="ia32", level="-O0"):
        program = build("slices.c", isa, level, "-static", "-fno-pie", "-no-pie")
        return record(tmp_path_factory.mktemp("slices") / "golden", [str(program)])

    return of


@pytest.fixture(scope="module")
def tried(golden):
    return functools.cache(lambda kind, *build: Tried(kind, golden(*build)))


def instructions_of(one, text):
    """The address and text of each instruction of a line."""
    golden = one.golden
    lines = {at: golden.program.line_at(at) for at in sorted(golden.executed) if golden.program.own_code().holds(at)}
    return [
        (at, golden.text_of(golden.instruction_at(at))) for at, source in lines.items() if source.line == line(text)
    ]


def at(one, text, index):
    return f"at={instructions_of(one, text)[index][0]:#x}"


def caught(one, fault):
    return {check.description.split()[0] for check in one.alarms(fault)}


@pytest.mark.parametrize("isa", ["ia32", "x86-64", "arm", "aarch64", "riscv64"])
def test_rankings_count_what_the_source_reads_and_writes(golden, isa):
    graph = dependence_graph(golden(isa))
    metrics, names = metrics_of(graph), [variable.name for variable in graph.variables]
    counted = {name: (row["fan_out"], row["executions"]) for name, row in zip(names, metrics, strict=True)}
    expected = {
        "early": (1, 1), "popular": (5, 1), "busy": (0, 4), "unread": (0, 1), "table": (4, 1), "main::local": (4, 4),
        "output": (2, 2), "mix::input": (2, 1), "sum::result": (5, 5), "sum::values": (4, 1),
    }  # fmt: skip
    assert {name: counted[name] for name in expected} == expected
    assert names[ranked(metrics, "fan_out")[0]] == "main::n"
    [written] = np.flatnonzero(graph.steps["variable"] == names.index("early"))
    [read] = graph.edges[graph.edges["variable"] == names.index("early")]
    assert (read["producer"], metrics["lifetime"][names.index("early")]) == (written, read["consumer"] - written)
    assert Program.of(golden(isa)).line_at(graph.steps["address"][read["consumer"]]).line == line("total + early")
    assert set(graph.edges["producer"][graph.edges["variable"] == names.index("table")]) == {BEFORE_START}


def test_each_read_of_memory_finds_what_its_producer_wrote(golden):
    graph, writers, expected = dependence_graph(golden()), {}, set()
    for rows in memory_accesses(golden()):
        for step, address, size, read, written in zip(*(getattr(rows, name).tolist() for name in
                ("step", "address", "size", "read", "written")), strict=True):  # fmt: skip
            places = range(address, address + size)
            expected |= {(writers[at], step) for at in places if read and at in writers}
            writers |= dict.fromkeys(places if written else (), step)
    own = Program.of(golden()).own_code().contains(graph.steps["address"])
    edges = graph.edges[graph.edges["in_memory"] & (graph.edges["producer"] >= 0) & own[graph.edges["consumer"]]]
    assert set(edges[["producer", "consumer"]].tolist()) == {edge for edge in expected if own[edge[1]]} != set()


def test_slices_end_at_the_entry_and_at_back_edges(golden, tried):
    graph, one = dependence_graph(golden()), tried(Recomputation)
    names = [variable.name for variable in graph.variables]

    def sizes(name):
        ends = np.flatnonzero(graph.steps["variable"] == names.index(name))
        return slice_sizes(graph, isa_named("ia32"), ends).tolist()

    # Each line's instructions, and the prologue's that sets the frame pointer.
    lines = [len(instructions_of(one, text)) for text in ("int tripled", "int mixed", "int low")]
    assert sizes("mix::low") == [sum(lines) + 1]
    # Only the first iteration reaches back to the two initial values and the frame pointer.
    body = len(instructions_of(one, "result +="))
    assert sizes("sum::result") == [2, body + 3, body, body, body]


def test_an_ideal_detector_sees_its_variable_and_nothing_else(tried):
    one = tried(IdealVariables)
    assert not one.golden_alarms
    alarms = one.alarms("var:name=early,on=write,bit=3")
    assert {check.description.split()[0] for check in alarms} == {"early", "output"}
    assert min(alarms.values()) == one.trial.activation + 1
    assert caught(one, "var:name=table[2],on=read,bit=1") == {"table", "main::local", "sum::result", "output"}
    assert not caught(one, f"reg:name=esp,{at(one, 'early = 1', 0)},bit=30") and one.watched.rerun.ending.status == 11


def test_recomputation_catches_departures_inside_a_slice(tried):
    one = tried(Recomputation)
    chain = {"mix::tripled", "mix::mixed", "mix::low"}
    assert not one.golden_alarms
    assert caught(one, f"dest:{at(one, 'int tripled', 0)},bit=0") == chain
    assert caught(one, f"dest:{at(one, 'int tripled', -1)},bit=0") == chain
    assert min(one.alarms(f"dest:{at(one, 'int low', -1)},bit=0").values()) == one.trial.activation + 1
    assert caught(one, "var:name=mix::input,on=read,bit=0") == chain
    assert caught(one, f"skip:{at(one, 'int tripled', -1)}") == chain
    assert caught(one, f"encoding:{at(one, 'int mixed', 1)},bit=16") == {"mix::mixed", "mix::low"}
    assert caught(one, f"dest:{at(one, 'result +=', -2)},hit=2,bit=0") == {"sum::result"}
    # The caller's input is struck while a callee runs, and the store after a call is left out.
    address = one.golden.program.resolve("early")
    assert caught(one, f"mem:address={address:#x},{at(one, 'int low', 0)},bit=1") == {"output"}
    assert caught(one, f"skip:{at(one, 'total = mix', -1)}") == {"output"}


def test_recomputation_misses_wrong_inputs_and_masked_bits(tried):
    one = tried(Recomputation)
    for fault in (
        "arg:function=mix,index=0,bit=0",
        "ret:function=mix,bit=0",
        f"dest:{at(one, 'return low', -1)},bit=0",
        f"dest:{at(one, 'int low', 0)},bit=8",
        f"dest:{at(one, 'unread = input', 0)},bit=0",
        f"dest:{at(one, 'int i = 0', -2)},operand=flags,bit=6",
    ):
        assert not caught(one, fault), fault
    # A wrong `n` is an input of the iterations after the back edge, so only its own check sees it.
    assert caught(one, "var:name=main::n,on=write,hit=2,bit=1") == {"main::n"}
    assert "main::local" in {wrong.location.partition("[")[0] for wrong in one.watched.signature.probed}


@pytest.mark.parametrize("build", [("x86-64", "-O2"), ("arm", "-O0"), ("aarch64", "-O2"), ("riscv64", "-O0")])
def test_recomputation_on_other_builds(tried, build):
    one = tried(Recomputation, *build)
    assert not one.golden_alarms
    assert "output" in caught(one, "var:name=output[1],on=write,bit=0")
    assert not caught(one, "ret:function=sum,bit=0")


def test_only_the_critical_variables_are_recomputed(golden, tried):
    class Best(Recomputation):
        variables_per_function = 1

    one = Tried(Best, golden())
    assert {"sum::i", "main::n"} < set(one.detector.variables)
    assert len(one.costs) == 3
    assert 0 < sum(one.detector.overheads) < sum(tried(Recomputation).detector.overheads)


def test_a_recomputation_costs_the_instructions_of_its_slice(tried):
    one = tried(Recomputation)
    costs = dict(zip(one.detector.variables, one.costs.values(), strict=True))
    lines = [len(instructions_of(one, text)) for text in ("int tripled", "int mixed", "int low")]
    assert (costs["mix::tripled"], costs["mix::low"]) == (lines[0] + 1, sum(lines) + 1)
    # The store needs the frame pointer's setting, the first increment needs both, and the other three stand alone.
    assert costs["sum::i"] == 2 + 3 + 3


def test_the_greedy_choice_is_scored_on_faults_that_it_did_not_see(tried):
    ideal = tried(IdealVariables).detector
    early, busy, n = map(ideal.variables.index, ("early", "busy", "main::n"))
    trials = np.zeros(6, TRIAL)
    trials["outcome"], trials["weight"], trials["held_out"][2:] = "sdc", 1, True
    alarms = np.array([(trial, check, 1) for trial, check in enumerate([early, early, early, busy, busy, busy])], ALARM)
    costs = np.ones(len(ideal.checks), np.int64)
    measured = Measured(Panel([ideal]), trials, alarms, costs, costs == 0, np.zeros((0, len(costs)), bool), 1000)
    assert placements(measured, ideal)["greedy"][:2].tolist() == [early, n]
    curves, picks = placement_tables(measured)
    assert curves.rows[0] == [1, 0, 0, 0, 0.25] and curves.rows[-1][1:] == [1, 1, 1, 1]
    assert (picks.rows[0][1], picks.rows[0][-1]) == ("main::n", "early")


def test_a_graph_needs_the_whole_run(tmp_path):
    program = build("slices.c", "ia32", "-O0", "-static", "-fno-pie", "-no-pie")
    with pytest.raises(BadInput, match="record the whole run"):
        dependence_graph(record(tmp_path / "part", [str(program)], scope=Scope(first_step=100)))


def test_a_graph_that_memory_cannot_hold_is_refused(golden, monkeypatch):
    monkeypatch.setattr("propagate.detectors.rankings._BYTES_A_STEP", 1 << 30)
    with pytest.raises(BadInput, match="does not fit in this machine's memory"):
        Tried(IdealVariables, golden("x86-64", "-O1"))
