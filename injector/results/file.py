"""Reading a results file. `schema.sql` gives its tables, and `trials.sql` the view that joins them."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from tracer.errors import BadInput, Failure
from tracer.files import PathName

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"ftrc")
EXPERIMENT_SPAN = 1 << 48  # of positions, and of shards
_LOCK_SECONDS = 60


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


def script(name: str) -> str:
    return resources.files("injector.results").joinpath(name).read_text()


@contextmanager
def reporting_errors(path: PathName) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise Failure(f"{path}: {error}") from None
    except sqlite3.DatabaseError:
        raise BadInput(f"{path} is damaged, or is not a results file") from None


class Experiment(NamedTuple):
    results: "Results"
    number: int
    settings: dict[str, Any]

    def __str__(self) -> str:
        return str(self.results.path) + (f" ({self.settings['name']})" if self.settings["name"] else "")

    @property
    def span(self) -> tuple[int, int]:
        """The first and the last number that its positions and shards can have."""
        return self.number * EXPERIMENT_SPAN, (self.number + 1) * EXPERIMENT_SPAN - 1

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
    def __init__(self, path: PathName) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise BadInput(f"cannot read {path}: {'it is not a file' if self.path.exists() else 'no such file'}")
        with reporting_errors(path):
            self.connection = sqlite3.connect(self.path.resolve().as_uri() + "?mode=rw", _LOCK_SECONDS, uri=True)
            [(application,)], [(version,)] = (
                self.query(f"PRAGMA {name}") for name in ("application_id", "user_version")
            )
            if application != APPLICATION_ID:
                raise BadInput(f"{path} is not a results file")
            if version > FORMAT_VERSION:
                raise BadInput(f"{path} has results format {version}, and this release reads up to {FORMAT_VERSION}")
            if version == 1:
                trials = script("trials.sql").replace("CREATE VIEW", "CREATE TEMP VIEW")
                self.connection.executescript(script("from_format_1.sql") + trials)
        self.version: int = version
        self.experiments: list[Experiment] = []
        for number, name, value in self.query("SELECT * FROM settings ORDER BY experiment"):
            if number == len(self.experiments):
                self.experiments.append(Experiment(self, number, dict(_SETTINGS_SINCE_FORMAT_1)))
            self.experiments[number].settings[name] = json.loads(value)

    def close(self) -> None:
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
            yield from (_numbered(row, number) for number, row in enumerate(found, 1))

    def row(self, number: int) -> Row:
        if not 1 <= number <= self.trial_count:
            raise BadInput(f"{self.path} has rows 1 to {self.trial_count}, and no row {number}")
        position = "SELECT position FROM runs ORDER BY position LIMIT 1 OFFSET ?"
        [found] = self.query(f"SELECT {_COLUMNS} FROM trials WHERE position = ({position})", number - 1)
        return _numbered(found, number)
