"""Reading a results file. `schema.sql` gives its tables, and `trials.sql` the view that joins them."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

from injector.results import checks
from injector.results.checks import script, span_of
from tracer.errors import BadInput, Failure, require
from tracer.files import PathName

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"ftrc")
_LOCK_SECONDS = 60
_LOGGED_VERSION = slice(18, 19), b"\2"  # where SQLite's header says that the file has a write-ahead log
_CHECKED: set[tuple[int, ...]] = set()  # a command opens its file several times, and the check reads every row


class Row(NamedTuple):
    """One trial. Rows are numbered from 1, in the order of the fault space or file."""

    fault: str
    outcome: str
    detail: str
    latency: int | None
    function: str
    source: str
    alignment: str
    field: str
    cause: str
    activation: int | None
    last_instruction: str | None
    instruction: str
    operand: str
    bit: int | None
    experiment: int  # an index into `Results.experiments`
    row: int
    weight: int
    latent: int | None  # 1 if it left a global wrong. None unless it is benign, and that is known
    subfield: str
    width: int | None
    use: str
    jump_bit: str
    instruction_class: str
    mutation: str
    mutation_group: str
    invalidity: str
    becomes: str
    addressing: str
    new_addressing: str
    epilogue: str
    encoding: str
    file_offset: str | None
    operator: str
    odc_type: str
    change: str


_ROW = Row._fields.index("row")
_COLUMNS = ", ".join(name for name in Row._fields if name != "row")
_SETTINGS_SINCE_FORMAT_1: dict[str, Any] = {
    "swaps": [],
    "knows_globals": False,
    "pairs": False,
    "custom_model": None,
    "classes": None,
    "timeline": False,
}


def _numbered(found: tuple[Any, ...], number: int) -> Row:
    return Row._make((*found[:_ROW], number, *found[_ROW:]))


def damaged(path: PathName, cause: object) -> BadInput:
    return BadInput(f"{path} is damaged ({cause!s:.200}): run the campaign again, under another name")


@contextmanager
def reporting_errors(path: PathName) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        if not hasattr(error, "sqlite_errorcode"):  # Python's own
            raise damaged(path, "its text is not UTF-8") from None
        if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:
            raise damaged(path, error) from None
        raise Failure(f"{path}: {error}") from None
    except sqlite3.DatabaseError:
        raise BadInput(f"{path} is damaged, or is not a results file") from None


def _reading_mode(path: Path) -> str:
    """SQLite would make a log beside a file that has lost its own, even to read it."""
    if os.path.exists(f"{path}-wal"):
        return "mode=ro"
    place, logged = _LOGGED_VERSION
    with path.open("rb") as file:
        return "mode=ro&immutable=1" if file.read(place.stop)[place] == logged else "mode=ro"


class Experiment(NamedTuple):
    results: "Results"
    number: int
    settings: dict[str, Any]

    def __str__(self) -> str:
        return str(self.results.path) + (f" ({self.settings['name']})" if self.settings["name"] else "")

    @property
    def span(self) -> tuple[int, int]:
        return span_of(self.number)

    @property
    def trial_count(self) -> int:
        """Its rows."""
        if self.settings["classes"] is None:
            return self.fault_count
        return self.results.query("SELECT count(*) FROM runs WHERE position BETWEEN ? AND ?", *self.span)[0][0]

    @property
    def fault_count(self) -> int:
        """The faults that its rows stand for."""
        shards = self.results.query("SELECT counts FROM shards WHERE id BETWEEN ? AND ?", *self.span)
        return sum(sum(json.loads(counts).values()) for (counts,) in shards)

    @property
    def detects(self) -> bool:
        """Whether the user named the program's own error detection."""
        return bool(self.settings["detect_functions"] or self.settings["detect_statuses"])

    @property
    def is_sampled(self) -> bool:
        return bool(self.settings["sample"] or self.settings["margin"]) and self.fault_count < self.settings["space"]


class Results:
    """Raises BadInput for a damaged file. Only a campaign opens one `for_writing`."""

    def __init__(self, path: PathName, for_writing: bool = False) -> None:
        self.path = Path(path)
        if not os.path.isfile(path):
            raise BadInput(f"cannot read {path}: {'it is not a file' if os.path.exists(path) else 'no such file'}")
        if not os.access(path, os.R_OK):
            raise BadInput(f"cannot read {path}: permission denied")
        place = self.path.resolve()
        with reporting_errors(path):
            mode = "mode=rw" if for_writing else _reading_mode(place)
            self.connection = sqlite3.connect(f"{place.as_uri()}?{mode}", _LOCK_SECONDS, uri=True)
        self._cursors: WeakSet[sqlite3.Cursor] = WeakSet()
        with ExitStack() as on_failure, reporting_errors(path):
            on_failure.callback(self.close)
            try:
                self.version = self._read_version()
                self.experiments = self._read_experiments()
            except (ValueError, RecursionError) as error:
                raise damaged(path, error) from None
            on_failure.pop_all()

    def _read_version(self) -> int:
        self.connection.executescript("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")
        [(application,)], [(version,)] = (self.query(f"PRAGMA {name}") for name in ("application_id", "user_version"))
        if application != APPLICATION_ID or version < 1:
            raise BadInput(f"{self.path} is not a results file")
        if version > FORMAT_VERSION:
            raise BadInput(f"{self.path} has results format {version}, and this release reads up to {FORMAT_VERSION}")
        return version

    def _read_experiments(self) -> list[Experiment]:
        file, status = self.connection, self.path.stat()
        tables = checks.check_schema(file, self.version)
        trials = script("trials.sql").replace("CREATE VIEW", "CREATE TEMP VIEW")  # ours, whatever the file has
        file.executescript((script("from_format_1.sql") if self.version == 1 else "") + trials)
        identity = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
        file.execute("BEGIN")  # a running campaign adds rows
        if identity not in _CHECKED:
            checks.check_values(file, tables)
        settings = self._read_settings(tables)
        if identity not in _CHECKED:
            checks.check_runs(file, settings)
        file.rollback()
        _CHECKED.add(identity)
        return [Experiment(self, number, one) for number, one in enumerate(settings)]

    def _read_settings(self, tables: list[str]) -> list[dict[str, Any]]:
        found: defaultdict[int, dict[str, Any]] = defaultdict(_SETTINGS_SINCE_FORMAT_1.copy)
        for number, name, value in self.query("SELECT experiment, name, value FROM settings NOT INDEXED ORDER BY 1, 2"):
            try:
                found[number][name] = json.loads(value)
            except json.JSONDecodeError:
                raise ValueError(f"its setting {name} is not JSON") from None
        require(found and list(found) == list(range(len(found))), "the numbering of its experiments")
        for settings in found.values():
            checks.check_settings(settings)
            require(not settings["timeline"] or {"sites", "timeline"} <= set(tables), "its setting timeline")
        return list(found.values())

    def close(self) -> None:
        while self._cursors:  # rows that were left half read would keep the file locked
            self._cursors.pop().close()
        self.connection.close()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with reporting_errors(self.path):
            return self.connection.execute(sql, parameters).fetchall()

    @property
    def is_finished(self) -> bool:
        return all(experiment.settings["finished"] for experiment in self.experiments)

    @property
    def trial_count(self) -> int:
        return sum(experiment.trial_count for experiment in self.experiments)

    def rows(self) -> Iterator[Row]:
        with reporting_errors(self.path):
            found = self.connection.execute(f"SELECT {_COLUMNS} FROM trials ORDER BY position")
            self._cursors.add(found)
            yield from (_numbered(row, number) for number, row in enumerate(found, 1))

    def row(self, number: int) -> Row:
        if not 1 <= number <= self.trial_count:
            raise BadInput(f"{self.path} has rows 1 to {self.trial_count}, and no row {number}")
        position = "SELECT position FROM runs ORDER BY position LIMIT 1 OFFSET ?"
        [found] = self.query(f"SELECT {_COLUMNS} FROM trials WHERE position = ({position})", number - 1)
        return _numbered(found, number)
