"""A stranger's results file gets a message. `benchmarks.fuzzing` tries many more."""

import csv
import io
import json
import os
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from injector import ignored_lines
from injector.campaign.campaign import run_campaign
from injector.campaign.plan import Plan
from injector.replay import replay
from injector.results.export import export
from injector.results.file import Results
from injector.results.report import report
from tests.damage import damaged_results
from tests.programs import ROOT
from tests.test_damaged_traces import GOLDEN, frame_claiming
from tracer.errors import BadInput
from tracer.trace.file import Trace

SAMPLE = ROOT / "traces" / "thermostat-2.db"
ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT max(x) FROM n"


@pytest.fixture
def changed(tmp_path):
    def by(script, source=SAMPLE):
        with closing(sqlite3.connect(path := shutil.copy(source, tmp_path / "runs.db"))) as file:
            file.executescript(script)
        return path

    return by


def setting(name, value):
    return f"UPDATE settings SET value = '{json.dumps(value)}' WHERE name = '{name}';"


def exported(path):
    with closing(Results(path)) as results:
        export(results, text := io.StringIO())
    return text.getvalue()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"DROP TABLE runs; CREATE VIEW runs AS {ENDLESS}", "definition of its table runs"),
        ("DROP TABLE texts; CREATE VIRTUAL TABLE texts USING fts5(position, fault)", "definition of its table texts"),
        ("ALTER TABLE lines ADD COLUMN more AS (zeroblob(1e9))", "definition of its table lines"),
        ("DROP TABLE verdicts", "no table verdicts"),
        ("DELETE FROM settings", "its experiments"),
        ("DELETE FROM settings WHERE name = 'space'", "missing required field `space`"),
        ("UPDATE settings SET value = '{' WHERE name = 'seed'", "seed is not JSON"),
        (f"UPDATE settings SET value = '{'[' * 9000}' WHERE name = 'seed'", "recursion"),
        (setting("command", 7), "command"),
        ("UPDATE verdicts SET outcome = 'fine'", "its table verdicts"),
        ("UPDATE targets SET function = x'00'", "its table targets"),
        ("UPDATE runs SET bit = 'x' WHERE position = 3", "its table runs"),
        ("UPDATE runs SET hit = 0.5 WHERE position = 3", "its table runs"),
        ("UPDATE runs SET verdict = 99 WHERE position = 3", "its table runs"),
        ("DELETE FROM runs WHERE position = 3", "number of trials"),
        ("UPDATE shards SET counts = '[]'", "Expected `object`"),
    ],
    ids=lambda text: text[:30],
)
def test_damage_is_named(changed, script, message):
    with pytest.raises(BadInput, match=f"is damaged .*{message}"):
        Results(changed(script))


def test_a_files_own_views_are_never_read(changed):
    assert exported(changed(f"DROP VIEW trials; CREATE VIEW trials AS {ENDLESS}")) == exported(SAMPLE)


def test_a_campaign_does_not_resume_into_a_trigger(changed, tmp_path):
    golden, plan = Trace(GOLDEN), Plan(model="dest", sample=2)
    run_campaign(golden, tmp_path / "first.db", plan, jobs=1).close()
    path = changed(f"CREATE TRIGGER late AFTER UPDATE ON settings BEGIN {ENDLESS}; END", tmp_path / "first.db")
    with pytest.raises(BadInput, match="has the trigger late"):
        run_campaign(golden, path, plan, jobs=1)


@pytest.mark.parametrize("script", ["", "PRAGMA journal_mode = WAL"])
def test_reading_changes_nothing(changed, tmp_path, script):
    path = changed(script)
    before = path.read_bytes()
    with closing(Results(path)) as results:
        assert len([*results.rows()]) == 8 * 44 and os.listdir(tmp_path) == ["runs.db"]
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            results.connection.execute("DELETE FROM lines")
    assert path.read_bytes() == before


def test_closing_unlocks_a_file_whose_rows_were_half_read(changed):
    with closing(Results(path := changed(""))) as results:
        next(rows := results.rows())
    with closing(sqlite3.connect(path, timeout=0)) as file:
        file.execute("BEGIN EXCLUSIVE")
    rows.close()


def test_no_exported_text_is_a_formula(changed):
    with closing(Results(SAMPLE)) as results:
        texts = [name for _, name, kind, *_ in results.query("PRAGMA table_info(targets)") if kind == "TEXT"]
    script = f"UPDATE targets SET {', '.join(f'{name} = char(61, 27)' for name in texts)};"
    _, first, *_ = csv.reader(io.StringIO(exported(changed(script + "UPDATE verdicts SET cause = '@x'"))))
    assert "'=\\x1b" in first and not any(cell.startswith(("=", "@")) or "\x1b" in cell for cell in first)


@pytest.mark.parametrize(
    ("script", "message"),
    [(setting("ignore_lines", ["(.*.*)*\\d{9}"]), "takes too long"), (setting("hang_steps", 1 << 60), "not run again")],
)
def test_stored_criteria_cannot_make_a_replay_endless(changed, tmp_path, monkeypatch, script, message):
    monkeypatch.setattr(ignored_lines, "LEAST_SECONDS", 0.05)
    with closing(Results(changed(script))) as results, pytest.raises(BadInput, match=message):
        replay(Trace(GOLDEN), tmp_path / "faulty", results, 1)


def test_a_timeline_that_would_unpack_without_bound_is_refused(changed, tmp_path):
    run_campaign(Trace(GOLDEN), tmp_path / "reg.db", Plan(model="reg", targets=["r11"]), jobs=1).close()
    path = changed(f"UPDATE timeline SET sites = x'{frame_claiming(1 << 40).hex()}'", tmp_path / "reg.db")
    with pytest.raises(BadInput, match="timeline cannot be unpacked"):
        report([path], "function")


@pytest.mark.parametrize("name", ["thermostat.db", "thermostat-2.db"])
def test_any_damage_is_refused_or_harmless(tmp_path, name):
    read = 0
    for seed in range(40):
        with suppress(BadInput):
            path = damaged_results(SAMPLE.with_name(name), tmp_path / f"{seed}.db", seed)
            assert exported(path).count("\n") == 1 + 8 * 44 == 1 + report([path], "line").campaigns[0].tallies[0].trials
            read += 1
    assert 0 < read < 30
