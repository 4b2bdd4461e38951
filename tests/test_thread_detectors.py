"""Detectors in programs with threads."""

from contextlib import closing

import pytest

from injector.campaign.campaign import run_campaign
from injector.campaign.plan import Plan
from injector.detectors.evaluation import Setup, evaluate_detectors
from injector.detectors.panel import Panel, fault_free, training_on
from injector.golden import Golden
from injector.inject import inject
from injector.signatures import Inquiry
from propagate.detectors.addresses import ValidAddresses
from propagate.detectors.base import SILENT
from propagate.detectors.chains import Chains
from propagate.detectors.control_flow import JumpChecks, PathSignatures
from propagate.detectors.loop_bounds import LoopBounds
from propagate.detectors.recomputation import Recomputation
from propagate.detectors.shared_views import SharedViews
from propagate.detectors.values.detector import Values
from tests.detectors import Tried
from tests.test_thread_faults import workers
from tests.test_threads import threads_c
from tracer.machine.intervention_rows import ON_WRITE
from tracer.record import record
from tracer.schedule import Schedule

AGREES = "a read of {} gives what its last writer meant to leave"
IS_CURRENT = "a thread that updates {} has seen its latest value"


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    return workers(tmp_path_factory.mktemp("workers") / "golden", level="-O0", schedule=Schedule(1, 100))


@pytest.fixture(scope="module")
def views(golden):
    return Tried(SharedViews, golden)


def described(checks):
    return {check.description for check in checks}


def test_the_globals_that_threads_share_are_cross_checked(views):
    agreeing = {AGREES.format(name) for name in ("total", "arrived", "may_start")}
    assert described(views.costs) == agreeing | {IS_CURRENT.format(name) for name in ("total", "arrived")}
    costs = {check.description: cost for check, cost in views.costs.items()}
    assert (costs[AGREES.format("total")], costs[IS_CURRENT.format("total")]) == (12 + 12 + 1, 12)
    assert not views.golden_alarms


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("var:name=total,on=write,hit=3,bit=9", {AGREES.format("total")}),
        ("var:name=total,on=read,hit=5,bit=0", {AGREES.format("total")}),
        ("var:name=work::seen,on=write,hit=3,bit=9", set()),  # the writer means the wrong value
        ("var:name=unshared,on=write,bit=1", set()),
    ],
)
def test_a_view_that_differs(views, fault, expected):
    assert described(views.alarms(fault)) == expected


def test_an_update_is_lost_just_where_the_total_is_wrong(golden, views, tmp_path):
    unlocked = ";".join(f"mutate:at=workers.c:{line},operator=missing-call" for line in (30, 33))
    seldom = workers(tmp_path / "seldom", level="-O0", schedule=Schedule())
    for trace, tried, is_lost in ((golden, views, True), (seldom, Tried(SharedViews, seldom), False)):
        assert inject(trace, tmp_path / "faulty", [unlocked]).outputs["stdout"].startswith(b"72 ") != is_lost
        assert described(tried.alarms(unlocked)) == ({IS_CURRENT.format("total")} if is_lost else set())


@pytest.mark.parametrize("isa", ["x86-64", "aarch64"])
def test_what_holds_in_each_thread_holds_under_any_schedule(isa, tmp_path):
    command = [threads_c(isa), "counting", "signalling"]
    trained, other = (
        Golden(record(tmp_path / str(quantum), command, schedule=Schedule(1, quantum))) for quantum in (900, 23)
    )
    training = training_on(trained, [trained])
    panel = Panel(
        [kind(training) for kind in (ValidAddresses, PathSignatures, JumpChecks, Chains, Recomputation, SharedViews)]
    )
    alarms = panel.alarms_in(fault_free(other).views(), other.summary.ending, other.steps)
    assert [check for check, step in zip(panel.checks, alarms, strict=True) if step != SILENT] == []


def test_each_thread_has_its_own_loops_and_frames(golden):
    bounds = [check.description for check in Tried(LoopBounds, golden).costs if "work" in check.description]
    assert sum("at most 14 rounds" in words for words in bounds) == 2  # each head runs 7 times
    values = Tried(Values, golden)
    assert any("depth == orig(depth)" in words for words in described(values.costs))
    assert "invariants" in values.catchers("var:name=descend::seed,on=read,hit=20,add=64")


def test_a_threads_stack_is_live_only_above_its_pointer(golden):
    tried = Tried(ValidAddresses, golden)
    variables = tried.golden.variables
    kept = variables.accesses(variables.find("work::kept"), ON_WRITE)["where"][0]
    assert [check.source.line for check in tried.alarms(f"var:name=work::kept,value={kept - 4096}")][:1] == [28]


def test_a_campaign_with_deadlocks(golden, tmp_path):
    plan = Plan(model="skip", targets=["pthread_mutex_unlock", "work"], sample=30)
    other = workers(tmp_path / "other", level="-O0", schedule=Schedule(2, 100))
    with closing(run_campaign(golden, tmp_path / "runs.db", plan, jobs=1)) as results:
        assert any(row.detail.startswith("deadlock") for row in results.rows())
        found = evaluate_detectors(results, Setup(check=[other]), Inquiry(jobs=1))
    assert not found.measured.fires_in_golden.any()
    assert {one.name: one.score for one in found.scores}["watchdog"].hangs.rate == 1
