"""Whatever stops a campaign, the same command finishes it with the rows of an undisturbed one."""

import json
import os
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

from injector.campaign.workers import LocalWorkers
from injector.criteria import Criteria
from injector.results.file import Results
from tests.campaigns import rows_of
from tests.programs import ROOT, build
from tracer.plugins import Plugin
from tracer.record import record

SAMPLE = 120_000
# The command, but it commits often, so that a short campaign can be stopped part way.
HASTY = "import injector.results.writer as w, tracer_cli.main as m; w._COMMIT_SECONDS = 0.03; m.main()"


@pytest.fixture(scope="module")
def golden(recorded):
    return recorded("sort", scale=0.5)


@pytest.fixture(scope="module")
def undisturbed(golden, tmp_path_factory):
    return rows_of(golden, tmp_path_factory.mktemp("whole") / "runs.db", jobs=2, model="dest", sample=SAMPLE)


def start(golden, results, *options, **popen):
    arguments = "campaign", golden.path, "-o", results, "--model", "dest", "--sample", SAMPLE, *options
    command = [sys.executable, "-c", HASTY, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, start_new_session=True, **popen)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def stored(results):
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{results}?mode=ro", uri=True)) as connection:
        return connection.execute("SELECT count(*) FROM shards").fetchone()[0]
    return 0


def workers_of(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def finished_rows(process, results):
    assert process.wait() == 0, process.stderr.read()
    with closing(Results(results)) as opened:
        assert opened.is_finished
        return list(opened.rows())


def test_one_campaign_is_interrupted_and_killed_and_fills_its_disk_and_loses_a_worker(golden, undisturbed, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))

    results = tmp_path / "runs.db"
    for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        before = stored(results)
        with start(golden, results, "--jobs", 1) as stopped:
            wait_until(lambda before=before: stored(results) > before)
            workers = workers_of(stopped)
            os.killpg(stopped.pid, number) if number == signal.SIGINT else stopped.kill()
            assert stopped.wait() == status
            message = stopped.stderr.read()
        assert "Traceback" not in message and ("resuming after" in message) == bool(before)
        wait_until(lambda workers=workers: not any(Path(f"/proc/{pid}/fd/0").exists() for pid in workers))
    with start(golden, results, preexec_fn=limit) as cramped:
        assert cramped.wait() == 3 and "disk" in cramped.stderr.read().splitlines()[-1]
    with start(golden, results, "--jobs", 2) as last:
        wait_until(lambda: workers_of(last))
        os.kill(workers_of(last)[0], signal.SIGKILL)
        assert finished_rows(last, results) == undisturbed
        assert "resuming after" in last.stderr.read()


def test_the_trial_that_kills_its_worker_is_found(recorded, tmp_path):
    golden, plan = recorded("cipher"), {"model": "dest", "sample": 40}
    (tmp_path / "c.py").write_text(
        "import os\ndef f(_, faulty):\n    if faulty['stdout'][0] == 48: os._exit(1)\n    return False\n"
    )
    (tmp_path / "d.py").write_text("def f(_, faulty):\n    return faulty['stdout'][0] == 48\n")
    deadly, marked = (
        rows_of(golden, tmp_path / f"{n}.db", criteria=Criteria(check=Plugin.read(f"{tmp_path}/{n}.py:f")), **plan)
        for n in "cd"
    )
    plain = rows_of(golden, tmp_path / "plain.db", **plan)
    culprits = {one.row for one, other in zip(marked, plain, strict=True) if one != other}
    assert culprits and {row.row for row in deadly if row.detail == "the emulator aborted"} == culprits
    assert [row for row in deadly if row.row not in culprits] == [row for row in plain if row.row not in culprits]


@contextmanager
def dask(folder, *arguments):
    """In a folder of its own, from which it finds nothing of the campaign's."""
    command = [
        sys.executable,
        "-m",
        "dask",
        *map(str, arguments),
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_dask_cluster_that_loses_a_worker(golden, undisturbed, tmp_path):
    results, found_at = tmp_path / "runs.db", tmp_path / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(dask(tmp_path, "scheduler", "--port", 0, "--scheduler-file", found_at))
        wait_until(lambda: found_at.exists() and found_at.read_text().endswith("}"))
        address = json.loads(found_at.read_text())["address"]
        workers = [
            stack.enter_context(dask(tmp_path, "worker", address, "--nthreads", 1, "--no-nanny")) for _ in range(2)
        ]
        campaign = stack.enter_context(start(golden, results, "--scheduler", address))
        wait_until(lambda: stored(results))
        workers[0].kill()
        assert finished_rows(campaign, results) == undisturbed


def test_a_worker_that_dies_within_a_message_breaks_its_pool():
    def answer_in_part(_batch):
        def die(pipe, data):
            os.write(pipe.fileno(), bytes(data[:1000]))
            os._exit(1)

        Connection._send = lambda pipe, data: die(pipe, data) if data[1000:] else os.write(pipe.fileno(), data)
        return bytes(1 << 20)

    with closing(LocalWorkers(answer_in_part, 1)) as workers:
        futures = [workers.submit(bytes(1 << 20)) for _ in range(2)]
        assert all(isinstance(future.exception(timeout=60), workers.deaths) for future in futures)


def test_closing_a_pool_closes_no_descriptor_twice(monkeypatch):
    close, closed = Connection._close, []

    def close_slowly(end):
        closed.append(end)
        close(end)
        time.sleep(0.05)  # as if the thread were preempted, before the end is marked as closed

    with closing(LocalWorkers(len, 1)) as workers:
        assert workers.submit(b"four").result(timeout=60) == 4
        monkeypatch.setattr(Connection, "_close", close_slowly)
    assert closed and len(closed) == len(set(closed))


def test_no_worker_dies_when_the_translation_buffer_fills(tmp_path, monkeypatch):
    program = build("long_block.c", 64, "-O2", "-nostdlib", "-static")
    golden = record(tmp_path / "golden", [program])
    roomy = rows_of(golden, tmp_path / "roomy.db", model="encoding")
    monkeypatch.setattr("tracer.machine.emulators._TRANSLATION_BUFFER", 1 << 20)
    monkeypatch.setattr("injector.campaign.schedule._run_alone", lambda *_: pytest.fail("a worker died"))
    assert rows_of(golden, tmp_path / "cramped.db", model="encoding") == roomy
