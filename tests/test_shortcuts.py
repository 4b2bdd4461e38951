"""However a trial is run, its row is the same."""

import random

import pytest

from injector.inject import inject
from tests.campaigns import rows_of
from tests.programs import build
from tracer.record import record
from tracer.trace.summary import Scope

BUILDS = [
    ("calc", 64, "-O0 -static"),
    ("calc", 32, "-O2 -static"),
    ("tree", 64, "-O2 -static"),
    ("solve", 32, "-O2 -static"),
    ("solve", 64, "-O2 -static"),
    ("sort", 32, "-O0 -static"),
    ("words", 64, "-O0 -static"),
    ("cipher", 64, "-O2 -static"),
]


def both_ways(golden, folder, **plan):
    quick = rows_of(golden, folder / "quick.db", **plan)
    assert quick == rows_of(golden, folder / "plain.db", shortcuts=False, **plan)
    return quick


@pytest.mark.parametrize("model", ["encoding", "dest"])
@pytest.mark.parametrize("build_as", BUILDS, ids=str)
@pytest.mark.sweep
def test_shortcuts_change_nothing(recorded, tmp_path, build_as, model):
    rows = both_ways(recorded(*build_as, scale=0.3), tmp_path, model=model, sample=1500)
    assert {"crash", "sdc", "benign"} <= {row.outcome for row in rows}


@pytest.mark.parametrize("model", ["encoding", "dest"])
def test_neighbouring_faults_share_known_ends(recorded, tmp_path, model):
    """A sample seldom has two equivalent faults, so this takes all of one function's."""
    rows = both_ways(recorded("tree", 32, scale=0.15), tmp_path, model=model, targets=["drop_least"])
    assert len(rows) > 400


@pytest.mark.parametrize("model", ["encoding", "dest"])
def test_in_a_shared_library(recorded, tmp_path, model):
    rows = both_ways(recorded("words", 64, "-O2 -pie"), tmp_path, model=model, targets=["libc.so.6"], sample=60)
    assert all(int(row.fault.split("=")[1].split(",")[0], 16) > 0x7F00_0000_0000 for row in rows)


@pytest.mark.parametrize("model", ["encoding", "dest"])
@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.sweep
def test_with_handlers_clocks_files_and_code_read_as_data(tmp_path, bits, model):
    golden = record(tmp_path / "golden", [build("eventful.c", bits, "-O1", "-static")])
    assert b"caught 3" in golden.outputs["stdout"]
    assert {"sdc", "benign"} <= {row.outcome for row in both_ways(golden, tmp_path, model=model, sample=1200)}


@pytest.mark.parametrize("isa", ["arm", "aarch64", "riscv64", "cortex-m3"])
def test_a_lost_reservation_is_an_error(tmp_path, isa):
    golden = record(tmp_path / "golden", [build("reservation.c", isa, "-O1", "-static")])
    (tmp_path / "faults").write_text("skip:at=reserve\n")
    assert golden.summary.ending.status == 0
    assert [row.outcome for row in both_ways(golden, tmp_path, fault_file=tmp_path / "faults")] == ["crash"]


@pytest.mark.parametrize("model", ["encoding", "dest"])
def test_jobs_order_and_a_limited_recording_change_nothing(recorded, tmp_path, model):
    golden = recorded("calc", scale=1)
    rows = rows_of(golden, tmp_path / "one.db", model=model, sample=7000 if model == "dest" else 4000)
    assert rows == rows_of(golden, tmp_path / "two.db", jobs=2, model=model, sample=len(rows))
    limited = record(tmp_path / "limited", golden.summary.launch.argv, stdin=golden.stdin, scope=Scope(("term",)))
    assert rows == rows_of(limited, tmp_path / "limited.db", model=model, sample=len(rows))
    random.Random(1).shuffle(rows)
    (tmp_path / "faults").write_text("".join(row.fault + "\n" for row in rows))
    listed = rows_of(golden, tmp_path / "listed.db", fault_file=tmp_path / "faults")
    assert [row._replace(row=0) for row in listed] == [row._replace(row=0) for row in rows]


@pytest.mark.parametrize("model", ["encoding", "dest"])
@pytest.mark.parametrize("build_as", BUILDS[:4:3], ids=str)
@pytest.mark.sweep
def test_a_fresh_machine_that_records_gives_the_same_row(recorded, tmp_path, build_as, model):
    golden = recorded(*build_as, scale=0.2)
    for row in rows_of(golden, tmp_path / "runs.db", model=model, sample=12, seed=3):
        summary = inject(golden, tmp_path / "faulty", [row.fault]).summary
        assert (summary.trial.outcome, summary.trial.detail, summary.trial.activation) == (
            row.outcome,
            row.detail,
            row.activation,
        )
        assert row.latency == (summary.steps - 1 - row.activation if row.outcome == "crash" else None)


def test_repeated_and_multiple_faults(recorded, tmp_path):
    golden, rng = recorded("sort", scale=0.3), random.Random(2)
    dest, encoding = (
        [row.fault for row in rows_of(golden, tmp_path / f"{m}.db", model=m, sample=600) if row.outcome != "crash"]
        for m in ("dest", "encoding")
    )
    lines = [f"{rng.choice(dest + encoding)};{rng.choice(dest + encoding)}" for _ in range(150)]
    lines += [f"{fault},every=7,times=3" for fault in dest[:50]] + [f"{fault},hit=2" for fault in encoding[-50:]]
    (tmp_path / "faults").write_text("\n".join(lines))
    assert {"sdc", "benign", "inactive"} <= {
        row.outcome for row in both_ways(golden, tmp_path, fault_file=tmp_path / "faults")
    }
