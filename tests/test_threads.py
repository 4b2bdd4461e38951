"""Threads, against what Linux prints for programs whose output no schedule changes."""

import subprocess

import numpy as np
import pytest

from injector.golden import Golden
from injector.inject import inject
from injector.machines import machine_for
from tests.programs import TOOLCHAINS, build
from tracer.process import End, Waiter
from tracer.record import record
from tracer.schedule import Schedule, Switch
from tracer.steps import kernel_events, registers_at, steps
from tracer.threads import threads_at, threads_of

PARTS = ["counting", "timing", "spinning", "piping", "signalling", "special", "outliving"]
LINUX = [name for name, toolchain in TOOLCHAINS.items() if not toolchain.board]


def threads_c(isa="x86-64", *flags, **options):
    return build("threads.c", isa, "-O1", "-pthread", "-static", *flags, **options)


def native(*command):
    return subprocess.run(command, capture_output=True, check=True).stdout


def outputs_under(trace, schedules):
    for schedule in schedules:
        machine = machine_for(trace, schedule=schedule)
        assert machine.run(20_000_000) == trace.summary.ending, schedule
        yield machine.outputs()["stdout"]


@pytest.mark.parametrize("isa", LINUX)
def test_every_schedule_gives_the_output_of_linux(isa, tmp_path):
    expected = native(threads_c(), *PARTS)
    trace = record(tmp_path / "golden", [threads_c(isa), *PARTS], schedule=Schedule(1, 40))
    assert trace.outputs["stdout"] == expected
    Golden(trace).check_replay(Golden(trace).machine())
    assert set(outputs_under(trace, [Schedule(), Schedule(2, 1), Schedule(3, 7)])) == {expected}


@pytest.mark.parametrize(
    ("source", "flags", "compiler"), [("threads.cpp", (), None), ("threads.c", ("-static",), "musl-gcc")]
)
def test_cpp_and_musl(source, flags, compiler, tmp_path):
    command = [build(source, 64, "-pthread", *flags, compiler=compiler), *PARTS]
    trace = record(tmp_path / "golden", command, schedule=Schedule(4, 300))
    assert trace.outputs["stdout"] == native(*command)


def test_a_trace_has_each_steps_thread(tmp_path):
    trace = record(tmp_path / "golden", [threads_c(), "counting", "spinning"], schedule=Schedule(5, 30))
    threads = np.concatenate([threads_of(chunk) for chunk in trace.chunks()])
    assert trace.chunk_count > 1
    assert (threads == threads_at(trace, np.arange(trace.summary.steps))).all()
    assert set(threads) == set(range(trace.summary.threads)) == set(range(5))
    asked = [event for event in kernel_events(trace) if event.name == "gettid"]
    assert [(event.result, event.thread, threads[event.step]) for event in asked] == [(1004, 4, 4)]
    turns = trace.switches[trace.switches["step"] > np.flatnonzero(threads == 3)[0]][:40]
    pointers = {(int(thread), registers_at(trace, step)["fs_base"]) for step, thread, _ in turns}
    assert len(pointers) == len({thread for thread, _ in pointers}) == len({base for _, base in pointers}) > 2
    assert next(steps(trace, turns[0]["step"])).thread == turns[0]["thread"]


def test_seeds_differ_and_each_repeats(tmp_path):
    def switches(seed):
        return record(tmp_path / "golden", [threads_c(), "counting"], schedule=Schedule(seed, 50)).switches.tolist()

    assert switches(1) == switches(1) != switches(2)


def test_a_switch_can_be_forced_at_any_step_and_ends_a_sleep(tmp_path):
    command, whole_turns = [threads_c(), "timing"], Schedule(quantum=1 << 30)
    trace = record(tmp_path / "golden", command, schedule=whole_turns)
    made = next(event.step for event in kernel_events(trace) if event.name == "clone")
    for step in range(made + 1, made + 4):
        forced = record(tmp_path / "forced", command, schedule=whole_turns._replace(switches=(Switch(step, 1),)))
        assert forced.switches[0].tolist() == (step, 1, True)
        assert forced.summary.launch.schedule.switches == (Switch(step, 1),)
    asleep = [event.step for event in kernel_events(trace) if event.name == "clock_nanosleep" and event.result is None]
    schedule = whole_turns._replace(switches=(Switch(asleep[0] + 1, 1),))
    assert b"sleepers 12" in trace.outputs["stdout"]
    assert b"sleepers 21" in record(tmp_path / "forced", command, schedule=schedule).outputs["stdout"]


@pytest.mark.parametrize("isa", ["ia32", "x86-64", "aarch64"])
def test_a_deadlock_says_who_waits_for_whom(isa, tmp_path):
    ending = record(tmp_path / "golden", [threads_c(isa), "deadlock"]).summary.ending
    assert ending.kind == End.BLOCKED
    assert [waiter._replace(address=None) for waiter in ending.waiters] == [
        Waiter(0, "futex", None, 1, True),
        Waiter(1, "futex", None, 2),
        Waiter(2, "futex", None, 0),
    ]


def test_a_fault_that_deadlocks_is_a_hang(tmp_path):
    golden = record(tmp_path / "golden", [threads_c(), "counting"])
    trial = inject(
        golden,
        tmp_path / "faulty",
        ["var:name=lock.__data.__lock,hit=2,value=2"],
    ).summary.trial
    assert trial.outcome == "hang"
    assert "thread 0 waits for thread 1 to end" in trial.detail
