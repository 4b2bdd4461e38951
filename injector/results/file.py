"""Reading a results file. `schema.sql` gives its tables."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tracer.errors import BadInput, Failure
from tracer.files import PathName

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"ftrc")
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
    row: int


_COLUMNS = ", ".join(Row._fields[:-1])


@contextmanager
def reporting_errors(path: PathName) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise Failure(f"{path}: {error}") from None
    except sqlite3.DatabaseError:
        raise BadInput(f"{path} is damaged, or is not a results file") from None


class Results:
    def __init__(self, path: PathName) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise BadInput(f"cannot read {path}: no such file")
        with reporting_errors(path):
            self.connection = sqlite3.connect(self.path.resolve().as_uri() + "?mode=rw", _LOCK_SECONDS, uri=True)
            [(application,)], [(version,)] = (
                self.query(f"PRAGMA {name}") for name in ("application_id", "user_version")
            )
            if application != APPLICATION_ID:
                raise BadInput(f"{path} is not a results file")
            if version > FORMAT_VERSION:
                raise BadInput(f"{path} has results format {version}, and this release reads up to {FORMAT_VERSION}")
        self.settings: dict[str, Any] = {
            name: json.loads(value) for name, value in self.query("SELECT * FROM settings")
        }

    def close(self) -> None:
        self.connection.close()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with reporting_errors(self.path):
            return self.connection.execute(sql, parameters).fetchall()

    @property
    def is_finished(self) -> bool:
        return self.settings["finished"]

    @property
    def is_sampled(self) -> bool:
        return bool(self.settings["sample"] or self.settings["margin"]) and self.trial_count < self.settings["space"]

    @property
    def trial_count(self) -> int:
        return sum(sum(json.loads(counts).values()) for (counts,) in self.query("SELECT counts FROM shards"))

    def rows(self) -> Iterator[Row]:
        with reporting_errors(self.path):
            found = self.connection.execute(f"SELECT {_COLUMNS} FROM trials ORDER BY position")
            yield from (Row._make((*row, number)) for number, row in enumerate(found, 1))

    def row(self, number: int) -> Row:
        if not 1 <= number <= self.trial_count:
            raise BadInput(f"{self.path} has rows 1 to {self.trial_count}, and no row {number}")
        position = "SELECT position FROM runs ORDER BY position LIMIT 1 OFFSET ?"
        [found] = self.query(f"SELECT {_COLUMNS} FROM trials WHERE position = ({position})", number - 1)
        return Row._make((*found, number))
