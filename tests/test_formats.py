"""Files that a released version stored open, whole, in this one. What is expected comes from `thermostat.c`."""

import shutil
from collections import Counter
from contextlib import closing

from injector.campaign.experiment_file import read_experiments
from injector.inject import inject
from injector.races import races
from injector.results.file import Results
from injector.results.report import report
from propagate.diff import diff
from tests.programs import ROOT
from tracer.accesses import memory_accesses
from tracer.binary.program import Program
from tracer.record import record
from tracer.steps import steps
from tracer.trace import blobs, file
from tracer.trace.file import Trace

SAMPLES = ROOT / "traces"
READINGS = (ROOT / "examples" / "thermostat" / "readings.txt").read_bytes()


def test_a_golden_run():
    trace = Trace(SAMPLES / "thermostat.golden")
    assert (trace.stdin, trace.outputs["stdout"]) == (READINGS, b"heater on after 1 switches, coldest 176\n")
    assert [step.number for step in steps(trace)] == list(range(trace.summary.steps))
    [columns], sensor = memory_accesses(trace), Program.of(trace).resolve("sensor")
    assert columns.after[(columns.address == sensor) & columns.written].tolist() == list(map(int, READINGS.split()))


def test_a_trial_and_running_it_again(tmp_path):
    golden, faulty = Trace(SAMPLES / "thermostat.golden"), Trace(SAMPLES / "thermostat.faulty")
    found = diff(golden, faulty)
    assert found.verdict == ("sdc", "stdout")
    assert {"sensor", "filtered", "coldest"} <= {one.location for one in found.signature.probed}
    again = inject(golden, tmp_path / "faulty", [faulty.summary.trial.faults[0].fault])
    assert again.outputs == faulty.outputs and again.summary.steps == faulty.summary.steps


def test_results_and_an_experiment_file(tmp_path):
    with closing(Results(shutil.copy(SAMPLES / "thermostat.db", tmp_path))) as results:
        rows = list(results.rows())
    assert len(rows) == 8 * 44 and {row.function for row in rows} == {"filter"}
    assert report([tmp_path / "thermostat.db"]).campaigns[0].tallies[0].counts == Counter(row.outcome for row in rows)
    assert [one.plan.model for one in read_experiments(SAMPLES / "thermostat.toml")] == ["encoding", "dest", "var"]


def test_results_of_format_2():
    with closing(Results(SAMPLES / "thermostat-2.db")) as results:
        rows, [experiment] = list(results.rows()), results.experiments
    assert len(rows) == 8 * 44 and experiment.settings["swaps"] == ["0x09:0xc3"]
    stores = [row for row in rows if row.encoding.startswith("89") and row.bit == 7]
    assert stores and {row.becomes for row in stores} == {"ret"}


def test_results_with_classes():
    """The four bytes of `coldest`, at each step of own code."""
    golden = Trace(SAMPLES / "thermostat.golden")
    own = sum(1 for _ in steps(golden, within=Program.of(golden).own_code()))
    tallies = report([SAMPLES / "classes.db"], "function").groups
    faults = {tally.values[0]: tally.counts.total() for tally in tallies}
    assert sum(faults.values()) == 32 * own
    assert faults["filter"] == 32 * sum(1 for _ in steps(golden, within=Program.of(golden).select(["filter"])))


def test_a_trace_with_threads_replays_to_its_deadlock():
    trace = Trace(SAMPLES / "two_locks.failing")
    assert {step.thread for step in steps(trace)} == {0, 1, 2}
    assert [waiter.thread for waiter in trace.summary.ending.waiters] == [0, 1, 2]
    [race] = races(trace).races
    assert (race.pattern, race.location) == ("deadlock", "index_lock, cache_lock")


def test_unknown_columns_are_ignored_and_a_later_format_is_refused(recorded, tmp_path, monkeypatch, tracer):
    known, pack = recorded("sort"), blobs.pack
    with monkeypatch.context() as patch:
        patch.setattr(blobs, "pack", lambda value: pack(value | {"later": 1} if isinstance(value, dict) else value))
        later = record(tmp_path / "later", known.summary.launch.argv)
    assert list(steps(later)) == list(steps(known))
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT_VERSION", 99)
        record(tmp_path / "two", known.summary.launch.argv)
    assert "trace format 99" in tracer("show", tmp_path / "two", status=2)
