"""Reading an experiment file. `template.py` writes one, and `docs/experiments.md` gives its keys."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from injector.campaign.experiment import Experiment
from injector.campaign.plan import Plan
from injector.criteria import Criteria, Judge
from injector.golden import Golden
from tracer.errors import BadInput
from tracer.files import PathName, read_text
from tracer.plugins import Plugin
from tracer.trace.file import Trace

FORMAT_VERSION = 1
_MOST_BITS = 256
_NUMBER = (int, float)
# A type in a list stands for a list of it.
_FILE_KEYS: dict[str, Any] = {
    "format": int, "inputs": [str], "simulator": str, "probes": [str], "clock": str, "failure": dict,
    "experiment": [dict],
}  # fmt: skip
_FAILURE_KEYS: dict[str, Any] = {
    "tolerance": _NUMBER, "absolute_tolerance": _NUMBER, "ignore_lines": [str], "ignore_outputs": [str], "check": str,
    "detect_functions": [str], "detect_statuses": [int], "hang_steps": int,
}  # fmt: skip
_EXPERIMENT_KEYS: dict[str, Any] = {
    "name": str, "model": str, "targets": [str], "errors": [str], "triggers": [str], "faults": str, "sample": int,
    "margin": _NUMBER, "seed": int, "shortcuts": bool, "swaps": [str], "pairs": bool, "custom_model": str,
}  # fmt: skip
_TYPE_NAMES = {int: "whole number", _NUMBER: "number", str: "string", bool: "true or false", dict: "table"}


def _is_a(value: object, kind: Any) -> bool:
    return isinstance(value, kind) and isinstance(value, bool) == (kind is bool)


class _Table:
    """Checked values, and the lines that they stand on."""

    def __init__(self, path: Path, lines: dict[int, str], values: dict[str, Any], keys: dict[str, Any]) -> None:
        self._path, self._lines, self.values = path, lines, {}
        for key, value in values.items():
            with self.blamed(key):
                self.values[key] = self._checked(key, value, keys)

    @staticmethod
    def _checked(key: str, value: Any, keys: dict[str, Any]) -> Any:
        if key not in keys:
            nearest = difflib.get_close_matches(key.lower(), keys, 1)
            raise BadInput(
                f"unknown key {key!r}: " + (f"did you mean {nearest[0]}?" if nearest else f"use {', '.join(keys)}")
            )
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, int) and item.bit_length() > _MOST_BITS:
                raise BadInput(f"{key} is too large a number")
            if isinstance(item, str) and "\0" in item:
                raise BadInput(f"{key} holds a NUL character")
        if not isinstance(kind := keys[key], list):
            if not _is_a(value, kind):
                raise BadInput(f"{key} must be {'' if kind is bool else 'a '}{_TYPE_NAMES[kind]}")
            return value
        items = tuple(value) if isinstance(value, list) else (value,)
        if not all(_is_a(item, kind[0]) for item in items):
            raise BadInput(f"{key} must be a list of {_TYPE_NAMES[kind[0]]}s")
        return items

    def _line(self, key: str, message: str) -> int:
        """That of the key, or of the longest string or the key that the message names; else the table's first."""
        code = {number: re.sub(r'("[^"]*")|#.*', r"\1", line) for number, line in self._lines.items()}
        strings = [
            (len(text), n) for n, line in code.items() for text in re.findall(r'"([^"]+)"', line) if text in message
        ]
        keys = {match[1]: n for n, line in reversed(code.items()) if (match := re.match(r'\s*\[*"?([\w-]+)', line))}
        named = [n for name, n in keys.items() if re.search(rf"\b{name.replace('_', '[-_]')}\b", message)]
        return keys.get(key) or max(strings, default=(0, 0))[1] or min(named or self._lines or [1])

    @contextmanager
    def blamed(self, key: str = "") -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            raise BadInput(f"{self._path}, line {self._line(key, str(error))}: {error}") from None

    def plugin(self, key: str) -> Plugin | None:
        with self.blamed(key):
            return Plugin.read(str(self._path.parent / self.values[key])) if key in self.values else None


def _sections(text: str) -> dict[str, list[dict[int, str]]]:
    """The numbered lines under each header. TOML readers do not keep them."""
    sections: dict[str, list[dict[int, str]]] = {}
    lines: dict[int, str] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if header := re.match(r"\s*\[+\s*(failure|experiment)\s*\]", line):
            sections.setdefault(header[1], []).append(lines := {})
        lines[number] = line
    return sections


def read_experiments(path: PathName) -> list[Experiment]:
    """Each experiment on each input, all checked. Paths in the file count from its folder."""
    path, text = Path(path), read_text(path)
    try:
        values = tomllib.loads(text)
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None
    except RecursionError:
        raise BadInput(f"{path}: its lists or tables are nested too deeply") from None
    whole, sections = dict(enumerate(text.split("\n"), 1)), _sections(text)
    top = _Table(path, whole, values, _FILE_KEYS)
    with top.blamed("format"):
        if (version := top.values.get("format", 1)) > FORMAT_VERSION:
            raise BadInput(f"it has experiment format {version}, and this release reads up to {FORMAT_VERSION}")
    if not top.values.get("inputs") or not top.values.get("experiment"):
        raise BadInput(f"{path} needs `inputs` and at least one [[experiment]]: `tracer plan` writes an example")
    with top.blamed("inputs"):
        inputs = {name: Trace(path.parent / name) for name in top.values["inputs"]}
    failure = _Table(path, sections.get("failure", [whole])[0], top.values.get("failure", {}), _FAILURE_KEYS)
    failure.values["check"] = failure.plugin("check")
    shared: dict[str, Any] = {key: top.values[key] for key in ("probes", "clock") if key in top.values}
    shared |= {"criteria": Criteria(**failure.values), "simulator": top.plugin("simulator")}
    _check_shared(top, inputs, shared)
    experiments = []
    for n, values in enumerate(top.values["experiment"]):
        table = _Table(path, (sections.get("experiment", [])[n:] or [whole])[0], values, _EXPERIMENT_KEYS)
        name, faults = table.values.pop("name", f"experiment {n + 1}"), table.values.pop("faults", None)
        table.values["custom_model"] = table.plugin("custom_model")
        with table.blamed():
            for input_name, golden in inputs.items():
                label = f"{name} on {input_name}" if len(inputs) > 1 else name
                plan = Plan(name=label, fault_file=faults and path.parent / faults, **table.values, **shared)
                experiments.append(Experiment(golden, plan))
    return experiments


def _check_shared(top: _Table, inputs: dict[str, Trace], shared: dict[str, Any]) -> None:
    """So that a mistake outside the experiments is not blamed on the first of them."""
    for trace in inputs.values():
        with top.blamed():
            golden = Golden(trace, shared["simulator"])
            Judge(golden, shared["criteria"])
        with top.blamed("clock"):
            if "clock" in shared:
                golden.variables.find(shared["clock"])
    with top.blamed("inputs"):
        require_one_program(inputs.values())


def require_one_program(goldens: Iterable[Trace]) -> None:
    if len({golden.summary.program_digest for golden in goldens}) > 1:
        raise BadInput("the inputs must be golden runs of one program")
