"""Which faults the var model counts, against what the source of a program says."""

import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from injector.campaign.experiment import Experiment
from injector.campaign.plan import Plan
from injector.golden import Golden
from injector.inject import inject
from tests.campaigns import rows_of
from tests.programs import build
from tracer.errors import BadInput
from tracer.record import record

pytestmark = pytest.mark.usefixtures("analysed_once")

GOLDEN = "2 101 1100 - a 3 4 -3 512"


@pytest.fixture(scope="module", params=[(64, "-O0"), (64, "-O2"), (32, "-O0")], ids=str)
def golden(request, tmp_path_factory):
    program = build("instances.c", *request.param, "-static")
    trace = record(tmp_path_factory.mktemp("instances") / "golden", [program], stdin=b"a")
    assert trace.outputs["stdout"].decode().strip() == GOLDEN
    return trace


def faults_of(golden, *targets, **plan):
    space = Experiment(golden, Plan(model="var", targets=targets, **plan)).space
    texts = space.shard(np.arange(space.size), lambda target: 0).texts
    return [text.removeprefix("var:name=") for text in texts]


def names_in(faults):
    return Counter(fault.split(",")[0] for fault in faults)


def assigned(folder, isa, level):
    return record(folder / f"golden{level}", [build("assigned.c", isa, level, "-static")])


@pytest.mark.parametrize("isa", ["x86-64", "aarch64"])
def test_a_value_that_is_computed_early_or_returned_is_written_where_the_source_assigns_it(isa, tmp_path):
    golden = assigned(tmp_path, isa, "-O2")
    assert names_in(faults_of(golden, "i", "doubled", errors=["bit=0"])) == {"main::i": 6, "main::doubled": 5}
    for fault, printed in {"i,hit=3,value=4": b"0 2 8 ", "doubled,hit=2,value=9": b"0 9 4 6 8 "}.items():
        assert inject(golden, tmp_path / "faulty", [f"var:name={fault}"]).outputs["stdout"] == printed
    faulty = inject(golden, tmp_path / "faulty", ["var:name=gcd::a,hit=1,value=99"])
    assert faulty.outputs["stderr"].startswith(b"21,13 99,8 ")


def test_builds_that_strike_other_variables_are_pointed_out_and_a_moved_hit_is_refused(tmp_path, tracer):
    for level in ("-O0", "-O2"):
        rows_of(assigned(tmp_path, 64, level), tmp_path / f"{level[1:]}.db", model="var", targets=["main"])
    results = tmp_path / "O2.db"
    compared = tracer("compare", tmp_path / "O0.db", results)
    assert "only before, which may be the optimiser's doing: main::unused" in compared
    with closing(sqlite3.connect(results)) as file, file:
        file.execute("UPDATE runs SET activation = activation - 1")
    replay = "inject", tmp_path / "golden-O2", "-o", tmp_path / "faulty", "--replay", results, "--row", 1
    for command in (replay, ("graph", results)):
        assert "no longer strikes at step" in tracer(*command, status=3)


def test_overlapping_targets_count_once(golden):
    assert names_in(faults_of(golden, "table[1]", "table", "table[*]")) == {
        "table[0]": 32, "table[1]": 64, "table[2]": 32
    }  # fmt: skip


@pytest.mark.parametrize(
    ("errors", "triggers", "count"),
    [
        (["bit=0", "BIT = 0", "mask=1", "value=16", "value=0x10"], [], 2 * 2),
        (["bit=3", "bit=*", "mask=4", "bit = *", "mask=3"], [], 2 * 33),
        (["value=0", "value=0,for=3"], ["hit=2", "on=write,hit=*", "on=write", "hit=*"], 2 * 2),
        (["bit=0"], ["time=1us", "time=1000ns", "step=5", "step=5", "step=5,every=2"], 3),
        (["bit=0"], ["at=control", "at=control,hit=1", "at=control+0"], 1),
    ],
)
def test_repeated_errors_and_triggers_count_once(golden, errors, triggers, count):
    assert len(faults_of(golden, "table[1]", errors=errors, triggers=triggers)) == count


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"errors": ["bit=0,every=2"]}, "every= belongs in triggers"),
        ({"errors": ["bit=1,hit=7"]}, "hit= belongs in triggers"),
        ({"errors": ["value=*"]}, "only with bit=, stuck0=, stuck1="),
        ({"errors": ["bit=1*"]}, "not a whole number"),
        ({"errors": [""]}, "empty"),
        ({"errors": ["bit=*", "bit=32"]}, "no bit 32"),
        ({"triggers": ["step=*"]}, "only with hit="),
        ({"triggers": ["hit=1,for=3"]}, "for= belongs in errors"),
        ({"triggers": ["name=table"]}, "no key of triggers"),
        ({"triggers": ["at=main,hit=*"]}, "goes with on="),
    ],
)
def test_no_entry_is_rewritten(golden, plan, message):
    with pytest.raises(BadInput, match=message):
        faults_of(golden, "valve", **plan)


def test_a_time_is_on_the_experiments_clock(golden):
    faults = faults_of(golden, "table[0]", errors=["bit=0"], triggers=["time=1"], clock="valve")
    assert faults == ["table[0],time=1,clock=valve,bit=0"]


def test_a_bit_field_is_hit_by_the_stores_that_change_it(golden):
    assert names_in(faults_of(golden, "fields")) == {"fields.a": 3 * 3, "fields.b": 2 * 5, "fields.c": 9}
    assert names_in(faults_of(golden, "fields.b")) == {"fields.b": 2 * 5}


def test_a_unions_members_share_their_hits(golden):
    assert faults_of(golden, "both", errors=["bit=0"]) == [
        f"both.{member},on=write,hit={hit},bit=0" for member, hit in [("whole", 1), ("bytes[0]", 2), ("whole", 3)]
    ]


@pytest.mark.parametrize(
    ("fault", "printed"),
    [
        ("fields.b,hit=2,bit=0", "2 101 1100 - a 3 5 -3 512"),
        ("fields.c,bit=0,every=1", "2 101 1100 - a 3 4 -4 512"),
        ("fields.b,hit=2,bit=0,every=1", "2 101 1100 - a 3 5 -3 512"),
        ("fields.b,hit=2,bit=0;var:name=fields.a,hit=3,bit=2", "2 101 1100 - a 7 5 -3 512"),
        ("descend::x,hit=3,add=5", "2 101 1105 - a 3 4 -3 512"),
        ("descend::x,hit=4,add=5", "7 101 1100 - a 3 4 -3 512"),
        ("descend::x,hit=5,add=5", "2 106 1100 - a 3 4 -3 512"),
        ("descend::x,hit=6,add=5", "2 101 1105 - a 3 4 -3 512"),
        ("descend::x,add=5,every=1", "7 111 1115 - a 3 4 -3 512"),
        ("descend::x,on=read,hit=2,add=5,every=1,times=2", "2 106 1105 - a 3 4 -3 512"),
        ("letter,hit=3,add=1", "2 101 1100 - b 3 4 -3 512"),
        ("letter,hit=3,add=1,every=1", "2 101 1100 - b 3 4 -3 512"),
    ],
)
def test_a_hit_strikes_what_was_accessed(golden, tmp_path, fault, printed):
    assert inject(golden, tmp_path / "f", [f"var:name={fault}"]).outputs["stdout"].decode().strip() == printed


def test_each_write_in_a_recursion_is_a_hit(golden, tmp_path):
    rows = rows_of(golden, tmp_path / "r.db", model="var", targets=["descend::x"], errors=["bit=4"])
    assert [row.outcome for row in rows] == ["sdc"] * 6


def test_a_target_may_be_a_function_or_a_file(golden):
    def names(target):
        return {name.partition(".")[0] for name in names_in(faults_of(golden, target, triggers=["step=5"]))}

    assert names("descend") == {f"descend::{name}" for name in ("outermost", "caller", "depth", "x")}
    assert names("instances.c") == names("*") > names("descend") | {"fields", "sensor"}


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("sensor", "reads sensor, but no step is seen that writes it.*on=read"),
        ("unused", "never reads or writes unused"),
        ("control", "control declares no variables"),
        ("tabel", "did you mean table"),
    ],
)
def test_a_target_without_faults_says_why(golden, target, message):
    with pytest.raises(BadInput, match=message):
        faults_of(golden, target)


def test_a_time_beyond_any_step_is_inactive(golden, tmp_path):
    trace = inject(golden, tmp_path / "f", ["var:name=valve,time=9999999999999999999s,bit=1"])
    assert trace.summary.trial.outcome == "inactive"


def test_one_run_finds_locals_at_many_steps(golden, monkeypatch):
    runs, machine = [], Golden.machine
    monkeypatch.setattr(Golden, "machine", lambda *arguments: runs.append(1) or machine(*arguments))
    faults_of(golden, "descend", errors=["bit=0"], triggers=[f"at=descend,hit={hit}" for hit in (1, 2, 3)])
    assert len(runs) == 1
