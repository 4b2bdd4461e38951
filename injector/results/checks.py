"""What readers take on trust of a results file, which may be a stranger's. Whatever is wrong raises ValueError.

Only tables that are defined exactly as ours are ever read. So none of the file's own SQL runs.
"""

import json
import os
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from importlib import resources
from typing import Annotated, Any, NamedTuple, TypedDict

import msgspec

from propagate.outcome import Outcome
from tracer.errors import require

EXPERIMENT_SPAN = 1 << 48  # of positions, and of shards
_LARGEST_COUNT = 1 << 62
_LONGEST_LABEL = 1 << 20  # each row repeats its target's and its verdict's
_SINCE_FORMAT_1 = ("stretches", "mix", "pointers")
_SINCE_0_2 = ("sites", "timeline")

_Count = Annotated[int, msgspec.Meta(ge=0, le=_LARGEST_COUNT)]
_Positive = Annotated[int, msgspec.Meta(ge=1, le=_LARGEST_COUNT)]


class _Settings(TypedDict):
    name: str
    model: str | None
    targets: list[str]
    errors: list[str]
    triggers: list[str]
    swaps: list[str]
    pairs: bool
    sample: _Positive | None
    margin: Annotated[float, msgspec.Meta(gt=0, le=100)] | None
    seed: int
    probes: list[str]
    clock: str | None
    faults: str
    fault_file: str | None
    fault_list_digest: str | None
    shortcuts: bool
    tolerance: float
    absolute_tolerance: float
    ignore_lines: list[str]
    ignore_outputs: list[str]
    detect_functions: list[str]
    detect_statuses: list[int]
    hang_steps: Annotated[int, msgspec.Meta(ge=1)]
    check: str | None
    simulator: str | None
    custom_model: str | None
    tool_version: str
    golden: str
    golden_digest: str
    golden_steps: Annotated[int, msgspec.Meta(ge=1, le=EXPERIMENT_SPAN)]
    command: Annotated[list[str], msgspec.Meta(min_length=1)]
    program_digest: str
    knows_globals: bool
    space: Annotated[int, msgspec.Meta(ge=1)]
    classes: Annotated[int, msgspec.Meta(ge=0, le=EXPERIMENT_SPAN)] | None
    timeline: bool
    shard_size: Annotated[int, msgspec.Meta(ge=1, le=EXPERIMENT_SPAN)]
    finished: bool


class _Column(NamedTuple):
    number: int
    name: str
    type: str
    is_required: bool
    default: None
    key: int


class _Table(NamedTuple):
    definition: list[str]
    columns: list[_Column]


_VALUES = {
    "verdicts": f"outcome IN {tuple(map(str, Outcome))} AND coalesce(latent, 0) IN (0, 1)",
    "targets": "coalesce(width, 0) BETWEEN 0 AND 1024",
    "lines": "line >= 0",
    "stretches": f"first BETWEEN 0 AND {EXPERIMENT_SPAN} AND length BETWEEN 1 AND {EXPERIMENT_SPAN}",
    "mix": "steps > 0",
    "pointers": "steps >= 0",
}
# The one table that is long. A sum is an integer only if no term is real, and text lies outside every range.
_RUNS = f"""
    SELECT sum(weight), count(*) - count(CASE WHEN
        target BETWEEN 1 AND :targets AND verdict BETWEEN 1 AND :verdicts AND weight BETWEEN 1 AND :weight
        AND hit BETWEEN -1 AND {EXPERIMENT_SPAN} AND bit BETWEEN -1 AND {EXPERIMENT_SPAN}
        AND activation BETWEEN -1 AND {EXPERIMENT_SPAN} AND last_step BETWEEN -1 AND {EXPERIMENT_SPAN}
        AND typeof(target + verdict + weight + hit + bit + activation + last_step) = 'integer'
        AND typeof(last_address) = 'integer'
    THEN 1 END) FROM runs WHERE position BETWEEN :first AND :last
"""


def span_of(experiment: int) -> tuple[int, int]:
    """The first and the last number that its positions and shards can have."""
    return experiment * EXPERIMENT_SPAN, (experiment + 1) * EXPERIMENT_SPAN - 1


def script(name: str) -> str:
    return resources.files("injector.results").joinpath(name).read_text()


def _definition(sql: str) -> list[str]:
    """Its head, and the text of each column."""
    return [" ".join(part.split()) for part in re.split(r"[,(]|\)$", re.sub(r"--.*", "", sql))]


@cache
def _our_tables() -> dict[str, _Table]:
    with closing(sqlite3.connect(":memory:")) as ours:
        ours.executescript(script("schema.sql"))
        return {
            name: _Table(_definition(sql), [*map(_Column._make, ours.execute(f"PRAGMA table_info({name})"))])
            for name, sql in ours.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall()
        }


def _is_key(part: str) -> bool:
    return "PRIMARY KEY" in part


def check_schema(file: sqlite3.Connection, version: int) -> list[str]:
    """Returns those of our tables that the file has. Its other tables and its views are never read."""
    found = dict(file.execute("SELECT lower(name), sql FROM sqlite_master WHERE type IN ('table', 'view')"))
    for name, table in _our_tables().items():
        if name not in found:
            if name not in (*_SINCE_0_2, *(_SINCE_FORMAT_1 if version == 1 else ())):
                raise ValueError(f"it has no table {name}")
            continue
        definition = _definition(found[name])
        has_grown = version == 1 and name in ("targets", "verdicts", "runs")
        expected = [part for part in table.definition if part in definition or not has_grown or _is_key(part)]
        require(definition == expected, f"the definition of its table {name}")
    return [name for name in _our_tables() if name in found]


def foreign_code(file: sqlite3.Connection) -> str | None:
    """A trigger or index of the file's own, whose SQL would run if we wrote to it."""
    query = "SELECT type || ' ' || name FROM sqlite_master WHERE type IN ('trigger', 'index') AND sql IS NOT NULL"
    return next((name for (name,) in file.execute(query)), None)


def check_settings(settings: dict[str, Any]) -> None:
    msgspec.convert(settings, _Settings)
    os.fsencode(json.dumps(settings, ensure_ascii=False, allow_nan=False))  # its text can be shown, and be a path
    require("\0" not in settings["golden"] and os.path.basename(settings["golden"]), "the path of its golden run")
    require(settings["classes"] or not settings["timeline"], "its setting timeline")


def _is_typed(column: _Column, is_label: bool) -> str:
    kinds = f"'{column.type.lower()}'" + ("" if column.is_required or column.key else ", 'null'")
    is_short = f" AND length(CAST({column.name} AS BLOB)) <= {_LONGEST_LABEL}" * (is_label and column.type == "TEXT")
    return f"typeof({column.name}) IN ({kinds}){is_short}"


def check_values(file: sqlite3.Connection, tables: Sequence[str]) -> None:
    """But for those of the runs."""
    for name in tables:  # pages that are linked twice would make a small table endless
        require(file.execute(f"PRAGMA main.quick_check({name})").fetchone() == ("ok",), f"its table {name}")
    for name in (name for name in tables if name != "runs"):
        typed = (_is_typed(column, name in ("targets", "verdicts")) for column in _our_tables()[name].columns)
        wrong = f"SELECT 1 FROM {name} WHERE NOT ({' AND '.join([*typed, _VALUES.get(name, '1')])})"
        require(not file.execute(wrong).fetchone(), f"a value in its table {name}")


def _last_id(file: sqlite3.Connection, table: str) -> int:
    [(count, first, last)] = file.execute(f"SELECT count(*), min(id), max(id) FROM {table}")
    require(not count or (first, last) == (1, count), f"the numbering of its {table}")
    return count


def check_runs(file: sqlite3.Connection, experiments: Sequence[dict[str, Any]]) -> None:
    """They must also add up to what the shards have counted."""
    ids = {table: _last_id(file, table) for table in ("targets", "verdicts")}
    for table, key in (("runs", "position"), ("shards", "id")):
        outside = f"SELECT 1 FROM {table} WHERE {key} < 0 UNION ALL SELECT 1 FROM {table} WHERE {key} > ?"
        require(not file.execute(outside, [len(experiments) * EXPERIMENT_SPAN - 1]).fetchone(), "a row's experiment")
    for number, settings in enumerate(experiments):
        span = dict(zip(("first", "last"), span_of(number), strict=True))
        shards = file.execute("SELECT counts FROM shards WHERE id BETWEEN :first AND :last", span)
        counted = sum(sum(msgspec.json.decode(text, type=dict[Outcome, _Count]).values()) for (text,) in shards)
        weight = settings["golden_steps"] if settings["classes"] else 1
        [(faults, wrong)] = file.execute(_RUNS, ids | span | {"weight": weight})
        require(not wrong, "a value in its table runs")
        require(counted == (faults or 0) <= settings["space"], "its number of trials")
        require(counted or not settings["finished"], "its number of trials")
