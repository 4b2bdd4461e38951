import itertools

import numpy as np
import pytest

from injector.criteria import Criteria
from injector.races.points import Points
from injector.races.runner import Runner
from injector.races.search import search
from injector.races.shrinking import shrink
from tests.programs import build
from tests.race_programs import PROGRAMS
from tracer.plugins import Plugin
from tracer.record import record
from tracer.schedule import Switch


def consistent_outputs():
    """Of litmus.c, from every merging of its threads' accesses."""
    outputs = set()
    for lefts in itertools.combinations(range(8), 4):
        memory, done, seen = [0, 0], [0, 0], [[], []]
        for thread in (int(place not in lefts) for place in range(8)):
            if done[thread] % 2:
                seen[thread].append(memory[1 - thread])
            else:
                memory[thread] += 1
            done[thread] += 1
        outputs.add("".join(map(str, seen[0] + seen[1])))
    return outputs


def test_the_search_reaches_just_the_sequentially_consistent_outputs(tmp_path):
    log, check = tmp_path / "outputs", tmp_path / "check.py"
    check.write_text(
        f"def note(golden, outputs):\n    with open({str(log)!r}, 'ab') as log:\n"
        "        return log.write(outputs['stdout'] + b' ') > 0\n"
    )
    trace = record(tmp_path / "golden", [build("litmus.c", 64, "-O1", "-pthread", "-static")])
    found = search(Runner(trace, Criteria(check=Plugin.read(f"{check}:note"))), 6000, 4)
    assert (found.tried, found.failure) == (6000, None)
    assert set(log.read_text().split()) == consistent_outputs()


def runner_of(name, tmp_path, isa=64, mended=False):
    return Runner(record(tmp_path / "golden", [PROGRAMS[name].build(isa, "-static", mended=mended)]))


@pytest.mark.parametrize(("name", "isa"), [("last_seat", 32), ("sleepy_start", "arm"), ("two_locks", "riscv64")])
def test_runs_that_share_a_start_end_as_each_does_on_a_new_machine(name, isa, tmp_path):
    runner = runner_of(name, tmp_path, isa)
    places = sorted(Points(runner, np.random.default_rng(0)).branches(runner.plain).tolist())
    schedules = [runner.plain._replace(switches=(Switch(step, thread),)) for step, thread, _ in places]
    attempts = list(runner.run_branches(runner.plain, schedules))
    assert attempts == [runner.run(schedule) for schedule in schedules]
    for attempt in (attempts[0], attempts[-1], next(one for one in attempts if one.failed)):
        saved = runner.save(attempt.schedule, tmp_path / "saved")
        assert (saved.summary.ending, saved.summary.steps) == (attempt.ending, attempt.steps)
        assert Runner(saved).recorded == attempt


def test_the_bound_on_switches_holds(tmp_path):
    runner = runner_of("borrowed_setting", tmp_path)
    within_one = search(runner, most_switches=1)
    assert (within_one.failure, within_one.exhausted) == (None, True)
    assert len(search(runner, most_switches=2).failure.schedule.switches) == 2


def test_shrinking_drops_a_needless_switch_before_the_needed_one(tmp_path):
    runner = runner_of("lost_update", tmp_path)
    points = Points(runner, np.random.default_rng(0))
    switches = np.concatenate([chunk.switches for chunk in runner.chunks(runner.plain)])
    early = runner.plain._replace(switches=(Switch(int(switches[0]["step"]) - 1, 1),))
    places = points.branches(early).tolist()
    longer = (early._replace(switches=(*early.switches, Switch(step, thread))) for step, thread, _ in places)
    shrunk = [shrink(runner, attempt) for attempt in map(runner.run, longer) if attempt.failed]
    assert shrunk and all(attempt.failed for attempt in shrunk)
    assert min(len(attempt.schedule.switches) for attempt in shrunk) == 1


@pytest.mark.parametrize("part", ["spinning", "timing"])
def test_spin_loops_and_timed_waits_are_no_hangs(part, tmp_path):
    trace = record(tmp_path / "golden", [build("threads.c", 64, "-O1", "-pthread", "-static"), part])
    assert search(Runner(trace), 60).failure is None
