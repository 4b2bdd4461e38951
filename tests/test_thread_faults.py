"""Faults in programs with threads. What workers.c does is known from its source, under any schedule."""

import random
from collections import defaultdict
from contextlib import closing
from operator import attrgetter

import pytest

from injector.campaign.campaign import run_campaign
from injector.campaign.plan import Plan
from injector.faults import parse_fault
from injector.golden import Golden
from injector.inject import inject
from injector.results.fairness import caveats
from tests.campaigns import rows_of
from tests.programs import build
from tests.test_shortcuts import both_ways
from tracer.accesses import calls
from tracer.machine.intervention_rows import ON_READ, ON_WRITE
from tracer.record import record
from tracer.schedule import Schedule, Switch
from tracer.steps import kernel_events, registers_at
from tracer.threads import threads_at

OUTPUT = b"72 126 126 4 abcd\n"
CALLS_OF_DESCEND = 2 * 6 * (3 + 2)
FORCED = tuple(Switch(step, step % 3) for step in range(9000, 30_000, 401))
MODELS = ["encoding", "fetch", "dest", "skip", "reg", "mem", "var", "arg", "ret", "syscall", "mutate"]


def workers(path, isa="x86-64", level="-O1", schedule=Schedule(1, 30)):  # noqa: B008
    golden = record(path, [build("workers.c", isa, level, "-pthread", "-static")], schedule=schedule)
    assert golden.outputs["stdout"] == OUTPUT
    return golden


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    return workers(tmp_path_factory.mktemp("workers") / "golden")


@pytest.mark.parametrize(
    ("isa", "schedule", "models"),
    [
        ("x86-64", Schedule(2, 500, FORCED), MODELS),
        ("aarch64", Schedule(3, 20), ["dest", "var"]),
        ("ia32", Schedule(), ["reg", "ret"]),
    ],
)
def test_shortcuts_change_nothing(isa, schedule, models, tmp_path):
    golden, rng = workers(tmp_path / "golden", isa, schedule=schedule), random.Random(1)
    rows = [row for model in models for row in rows_of(golden, tmp_path / f"{model}.db", model=model, sample=15)]
    mild = [row.fault for row in rows if row.outcome in ("benign", "sdc") and not row.fault.startswith("mutate")]
    lines = [row.fault for row in rows] + [f"{rng.choice(mild)};{rng.choice(mild)}" for _ in range(10)]
    (tmp_path / "faults").write_text("\n".join(lines + [f"{fault},every=2" for fault in rng.sample(mild, 10)]))
    listed = both_ways(golden, tmp_path, fault_file=tmp_path / "faults")
    ends = attrgetter("fault", "outcome", "detail", "activation", "latency", "latent")
    assert [*map(ends, rows)] == [*map(ends, listed[: len(rows)])]
    assert {"crash", "sdc", "benign"} <= {row.outcome for row in listed}
    for row in rng.sample(listed, 2):
        trial = inject(golden, tmp_path / "faulty", [row.fault]).summary.trial
        assert (trial.outcome, trial.detail, trial.activation) == (row.outcome, row.detail, row.activation)


def test_a_class_of_register_faults_stays_in_one_turn(golden, tmp_path):
    plan = {"model": "reg", "targets": ["descend", "rax"], "errors": ["bit=1"]}
    classes = rows_of(golden, tmp_path / "classes.db", **plan)
    each = {row.activation: row for row in rows_of(golden, tmp_path / "each.db", shortcuts=False, **plan)}
    members = [row for row in classes for _ in range(row.weight)]
    assert len(classes) < len(members) == len(each)
    assert [row.outcome for row in members] == [row.outcome for row in each.values()]
    assert len({row.outcome for row in members}) > 1


@pytest.mark.parametrize("isa", ["x86-64", "aarch64"])
def test_hits_are_the_same_under_any_schedule(isa, tmp_path):
    counts = []
    for schedule in (Schedule(quantum=2000), Schedule(4, 2)):
        run = Golden(workers(tmp_path / "golden", isa, schedule=schedule))
        probes = {name: run.variables.find(name) for name in ("descend::here", "work::sum", "seen", "total")}
        for on in (ON_READ, ON_WRITE):
            run.variables.log(probes.values(), on)
        counts.append(
            {
                (name, on): len(run.variables.accesses(one, on))
                for name, one in probes.items()
                for on in (ON_READ, ON_WRITE)
            }
        )
        point = parse_fault("ret:function=descend,value=0").struck(run).point
        assert run.calls.passes(point)["hit"].tolist() == list(range(1, CALLS_OF_DESCEND + 1))
        assert {callee.name for callee in run.calls.callees.called} >= {"descend", "malloc", "usleep"}
    assert counts[0] == counts[1]
    assert counts[0]["descend::here", ON_READ] == counts[0]["descend::here", ON_WRITE] == CALLS_OF_DESCEND
    assert counts[0]["total", ON_WRITE] == counts[0]["seen", ON_WRITE] == 12


def test_calls_return_within_their_thread(golden):
    run, open_calls, returns = Golden(golden), defaultdict(list), 0
    for rows in calls(golden, within=run.program.select(["descend", "work"])):
        for step, pc, target, is_return in zip(*(column.tolist() for column in rows), strict=True):
            waiting = open_calls[int(threads_at(golden, step))]
            if not is_return and target == run.program.resolve("descend"):
                waiting.append(pc + len(run.instruction_at(pc).encoding))
            elif is_return and waiting:
                assert target == waiting.pop()
                returns += 1
    assert returns == CALLS_OF_DESCEND


@pytest.mark.parametrize(
    ("fault", "output"),
    [
        ("var:name=main::results[1],hit=2,value=7", b"72 126 7 4 abcd\n"),  # a worker writes it, after main has
        ("var:name=main::results[0],at=send_late,value=7", b"72 7 126 4 abcd\n"),
        ("var:name=descend::here,on=read,every=1,add=1", b"96 162 162 4 abcd\n"),
        ("ret:function=descend,every=1,add=1", b"96 162 162 4 abcd\n"),
        ("var:name=mine,on=read,every=1,value=0", b"72 63 63 4 abcd\n"),
        ("var:name=total,hit=1,value=5,for=ever", b"5 126 126 4 abcd\n"),
        ("syscall:name=read,short=2", b"72 126 126 2 ab\n"),
        ("syscall:name=read,hit=2,errno=EIO;mem:address=0,step=0,bit=0", OUTPUT),
    ],
)
def test_what_a_fault_prints(golden, tmp_path, fault, output):
    assert inject(golden, tmp_path / "faulty", [fault]).outputs["stdout"] == output


def test_a_call_that_waits_is_one_hit_and_writes_once(golden, tmp_path):
    waits, returns = (event.step for event in kernel_events(golden) if event.name == "read")
    assert Golden(golden).calls.system_calls["read"][["step", "result"]].tolist() == [(waits, 4)]
    faults = ["syscall:name=read,hit=2,errno=EIO", *(f"dest:step={n},operand=rax,bit=0" for n in (waits, returns))]
    (tmp_path / "faults").write_text("\n".join(faults))
    rows = both_ways(golden, tmp_path, fault_file=tmp_path / "faults")
    assert [row.outcome for row in rows] == ["inactive", "inactive", "sdc"]
    repeated = inject(golden, tmp_path / "faulty", [f"dest:step={waits},operand=rax,bit=0,every=1,times=2"])
    assert repeated.outputs["stdout"] == b"72 126 126 5 abcd\n"


def test_a_held_register_is_in_whichever_thread_runs(golden, tmp_path):
    switches = golden.switches["step"][10:14].tolist()
    faulty = inject(golden, tmp_path / "faulty", [f"reg:name=r11,step={switches[0] - 1},stuck1=0x10000000000,for=ever"])
    assert len(set(threads_at(faulty, switches).tolist())) > 1
    assert all(registers_at(faulty, step)["r11"] >> 40 & 1 for step in switches)


def test_stacks_of_threads_are_stacks(golden, tmp_path):
    run = Golden(golden)
    places = set(run.variables.accesses(run.variables.find("descend::here"), ON_WRITE)["where"].tolist())
    plan = {"model": "mem", "errors": ["bit=0"], "triggers": [f"step={run.steps}"]}
    for area, expected in (("[stack]", places), ("[heap]", set())):
        rows = rows_of(golden, tmp_path / f"{area}.db", targets=[area], **plan)
        assert places & {parse_fault(row.fault).address for row in rows} == expected


def test_a_deadlock_is_a_hang_with_its_detail(golden, tmp_path):
    (tmp_path / "faults").write_text("var:name=lock.__data.__lock,at=work,value=2\n")
    [row] = both_ways(golden, tmp_path, fault_file=tmp_path / "faults")
    assert (row.outcome, row.latency) == ("hang", None)
    assert row.detail == "deadlock: " + "; ".join(f"thread {thread} waits to be woken" for thread in range(3))


def test_a_comparison_points_out_another_schedule(golden, tmp_path):
    other, plan = workers(tmp_path / "other", schedule=Schedule(2, 30)), Plan(model="dest", sample=1)
    with (
        closing(run_campaign(golden, tmp_path / "a.db", plan, jobs=1)) as before,
        closing(run_campaign(other, tmp_path / "b.db", plan, jobs=1)) as after,
    ):
        [caveat] = caveats(before.experiments[0], after.experiments[0])
    assert "different schedules" in caveat
