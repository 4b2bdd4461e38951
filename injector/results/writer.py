"""Writing a results file, so that whatever stops a campaign, the same campaign can go on from its last commit."""

import fcntl
import json
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from injector.results.checks import foreign_code, script
from injector.results.coverage import Coverage
from injector.results.file import APPLICATION_ID, FORMAT_VERSION, Results, reporting_errors
from injector.results.profile import Profile
from injector.results.targets import Target
from injector.results.timeline import PackedTimeline
from propagate.outcome import Outcome
from tracer.errors import BadInput
from tracer.files import PathName, replacing
from tracer.trace.tables import Array

_RUN_COLUMNS = ["position", "target", "hit", "bit", "activation", "verdict", "last_step", "last_address", "weight"]
RUN = np.dtype([(name, "i8") for name in _RUN_COLUMNS])
NOT_APPLICABLE = -1
_ROWS_A_STATEMENT = 100  # one statement for many rows halves the cost of each
_COMMIT_SECONDS = 1.0
_FREE_TO_CHANGE = ("golden", "fault_file", "faults", "probes", "finished")  # none of these changes a trial


Settings = dict[str, Any]


class Described(NamedTuple):
    """What the file keeps of an experiment's golden run."""

    coverage: Coverage
    profile: Profile
    timeline: PackedTimeline


def new_runs(count: int) -> Array:
    runs = np.zeros(count, RUN)
    runs["hit"], runs["bit"], runs["weight"] = NOT_APPLICABLE, NOT_APPLICABLE, 1
    return runs


def _storable(row: Sequence[Any]) -> tuple[Any, ...]:
    """SQLite's text is UTF-8, and a guest's names need not be."""
    return tuple(value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value for value in row)


def _create(path: Path, experiments: Sequence[Settings], goldens: Iterable[Described]) -> None:
    with closing(sqlite3.connect(":memory:")) as new:
        new.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};")
        new.executescript(script("schema.sql") + script("trials.sql"))
        rows = [
            (n, name, json.dumps(value)) for n, settings in enumerate(experiments) for name, value in settings.items()
        ]
        new.executemany("INSERT INTO settings VALUES (?, ?, ?)", rows)
        for n, (coverage, profile, timeline) in enumerate(goldens):
            sites = (
                (k, one.address, one.function, one.source, one.instruction) for k, one in enumerate(timeline.sites)
            )
            new.executemany(f"INSERT INTO sites VALUES ({n}, ?, ?, ?, ?, ?)", map(_storable, sites))
            new.executemany(f"INSERT INTO timeline VALUES ({n}, ?, ?)", enumerate(timeline.chunks))
            new.executemany(f"INSERT INTO mix VALUES ({n}, ?, ?, ?)", profile.mix)
            new.executemany(f"INSERT INTO pointers VALUES ({n}, ?, ?, ?)", profile.pointers)
            new.executemany(f"INSERT INTO stretches VALUES ({n}, ?, ?)", coverage.stretches)
            new.executemany("INSERT INTO lines VALUES (?, ?, ?)", map(_storable, coverage.lines))
            new.executemany("INSERT INTO branches VALUES (?, ?, ?, ?)", map(_storable, coverage.branches))
        new.commit()
        with replacing(path) as file:
            for suffix in ("-wal", "-shm", "-journal"):  # left by a killed campaign whose file was then removed
                path.with_name(path.name + suffix).unlink(missing_ok=True)
            file.write(new.serialize())


class ResultsWriter:
    def __init__(self, results: Results) -> None:
        self._results, self._connection = results, results.connection
        self._ids = {
            table: {tuple(row): number for number, *row in results.query(f"SELECT * FROM {table}")}
            for table in ("targets", "verdicts")
        }
        stored = results.query("SELECT * FROM shards")
        self.shards = {
            shard: Counter({Outcome(o): n for o, n in json.loads(counts).items()}) for shard, counts in stored
        }
        self._committed = time.monotonic()

    def _id(self, table: str, row: tuple[Any, ...]) -> int:
        ids = self._ids[table]
        if row not in ids:
            ids[row] = len(ids) + 1
            self._connection.execute(f"INSERT INTO {table} VALUES (?{', ?' * len(row)})", (ids[row], *row))
        return ids[row]

    def target_id(self, target: Target) -> int:
        return self._id("targets", (*_storable(target[:-1]), *target.flip))

    def verdict_id(self, outcome: Outcome, detail: str, cause: str, latent: bool | None) -> int:
        return self._id("verdicts", _storable((outcome.value, detail, cause, latent)))

    def add_shard(self, shard: int, runs: Array, texts: Sequence[str], counts: Counter[Outcome]) -> None:
        whole = len(runs) - len(runs) % _ROWS_A_STATEMENT
        for part, size in ((runs[:whole], _ROWS_A_STATEMENT), (runs[whole:], 1)):
            values = ", ".join([f"({', '.join('?' * len(_RUN_COLUMNS))})"] * size)
            self._connection.executemany(
                f"INSERT INTO runs VALUES {values}", part.view("i8").reshape(-1, len(_RUN_COLUMNS) * size).tolist()
            )
        spelled = zip(runs["position"].tolist(), texts, strict=False)
        self._connection.executemany(
            "INSERT INTO texts VALUES (?, ?)", spelled if "".join(texts).isascii() else map(_storable, spelled)
        )
        self._connection.execute("INSERT INTO shards VALUES (?, ?)", (shard, json.dumps(counts)))
        self.shards[shard] = counts

    def spell(self, run: np.void) -> str:
        """The fault of a run that has no text, as `trials` would give it. Nothing is kept."""
        query, stored = self._results.query, [run[name].item() for name in ("position", "target", "hit", "bit")]
        query("SAVEPOINT spelling")
        try:
            query("INSERT INTO verdicts VALUES (0, '', '', '', NULL)")
            query("INSERT INTO runs VALUES (?, ?, ?, ?, 0, 0, 0, 0, 0)", *stored)
            return query("SELECT fault FROM trials WHERE position = ?", stored[0])[0][0]
        finally:
            query("ROLLBACK TO spelling")
            query("RELEASE spelling")

    @contextmanager
    def whole(self) -> Iterator[None]:
        """Keep all that the block adds, or none of it."""
        if not self._connection.in_transaction:
            self._connection.execute("BEGIN")
        self._connection.execute("SAVEPOINT shard")
        try:
            yield
        except BaseException:
            if self._connection.in_transaction:
                self._connection.execute("ROLLBACK TO shard")
            raise
        self._connection.execute("RELEASE shard")
        self.commit_if_due()

    def commit_if_due(self) -> None:
        if time.monotonic() - self._committed > _COMMIT_SECONDS:
            self._connection.commit()
            self._committed = time.monotonic()

    def commit(self) -> None:
        self._connection.commit()

    def finish(self, experiment: int) -> None:
        self._connection.execute(
            "UPDATE settings SET value = 'true' WHERE (experiment, name) = (?, 'finished')", [experiment]
        )
        self.commit()


def _differences(results: Results, experiments: Sequence[Settings]) -> Iterator[str]:
    if results.version != FORMAT_VERSION:
        yield f"format is {results.version}, of an earlier release"
    if len(results.experiments) != len(experiments):
        yield f"number of experiments is {len(results.experiments)}, not {len(experiments)}"
    for stored, settings in zip(results.experiments, json.loads(json.dumps(experiments)), strict=True):
        for name, value in settings.items():
            if name not in _FREE_TO_CHANGE and (was := stored.settings.get(name)) != value:
                yield (
                    "golden run differs"
                    if name == "golden_digest"
                    else f"{name} is {json.dumps(was):.80}, not {json.dumps(value):.80}"
                )


@contextmanager
def continuing(
    path: PathName, experiments: Sequence[Settings], goldens: Iterable[Described]
) -> Iterator[ResultsWriter]:
    """Open the results of the campaign with these settings, or start them. Only then is `goldens` read."""
    path = Path(path)
    if not (path.is_file() and path.stat().st_size):
        _create(path, [settings | {"finished": False} for settings in experiments], goldens)
    with path.open("rb") as lock, closing(Results(path, for_writing=True)) as results, reporting_errors(path):
        if what := next(_differences(results, experiments), None):
            raise BadInput(f"{path} holds a different campaign (its {what}): choose another name, or remove it")
        if code := foreign_code(results.connection):
            raise BadInput(f"{path} has the {code}, which no campaign makes: drop it, or choose another name")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"another campaign is writing {path}") from None
        # A log lets others read while the campaign runs. It is folded back into the one file at the end.
        results.connection.executescript("PRAGMA main.journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        try:
            yield ResultsWriter(results)
        finally:
            with suppress(sqlite3.OperationalError):  # a full disk, or a reader: the log stays, and is whole
                results.connection.executescript(
                    "PRAGMA busy_timeout = 0; PRAGMA main.wal_checkpoint; PRAGMA main.journal_mode = DELETE;"
                )
