"""C++ compiles the library's templates into the user's units. They must not crowd out what the user wrote."""

import pytest

from injector.golden import Golden
from injector.inject import inject
from injector.results.report import report
from propagate.diff import diff
from tests.campaigns import rows_of
from tests.programs import build
from tracer.machine.intervention_rows import ON_WRITE
from tracer.machine.machine import Machine
from tracer.record import record
from tracer.steps import steps


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    return record(tmp_path_factory.mktemp("headers") / "golden", [build("containers.cpp", 64, "-O0", "-static")])


def test_only_the_users_own_this_is_probed(golden, tmp_path):
    found = diff(golden, inject(golden, tmp_path / "faulty", ["var:name=Stock::add::this,bit=6"])).signature
    assert any(node.location.startswith("std::") for node in found.corruptions)
    assert [node.location for node in found.probed if "::this" in node.location] == ["Stock::add::this"]


def test_a_report_lists_the_users_unreached_code_and_stays_narrow(golden, tmp_path, tracer):
    rows = rows_of(golden, tmp_path / "runs.db", model="dest", sample=200)
    made = report([tmp_path / "runs.db"])
    assert {line.path.rpartition("/")[2] for line in made.unreached_lines} == {"containers.cpp"}
    assert 14 in {line.line for line in made.unreached_lines}
    assert made.one_way_branches and all("containers.cpp" in branch.place for branch in made.one_way_branches)
    text = tracer("report", tmp_path / "runs.db", "--by", "function")
    assert any(header.endswith("stl_tree.h") for header in made.headers) and "--target FILE" in text
    header = next(line for line in text.splitlines() if line.startswith("function"))
    assert header.index("trials") < 80 < max(len(row.function) for row in rows)


def test_locals_are_not_watched_before_own_code_runs(golden, monkeypatch):
    starts, run, intervene = [], Golden(golden), Machine.intervene
    monkeypatch.setattr(Machine, "intervene", lambda one, rows: starts.append(one.thread.steps) or intervene(one, rows))
    item = run.variables.find("main::item")
    run.variables.log([item, run.variables.find("stock")], ON_WRITE)
    assert starts == [0, next(steps(golden, within=run.program.own_code())).number]
    assert len(run.variables.accesses(item, ON_WRITE)) == 4 and run.variables.location(item, 5) is None
