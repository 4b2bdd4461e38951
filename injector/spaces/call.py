"""The spaces of argument and result faults: each error, in each value, at each call."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from injector.bad_values import bad_values, distinct
from injector.bench.bench import Batch
from injector.bench.state import TRIAL
from injector.campaign.plan import Plan
from injector.faults.call import ERRORS, Arg, CallFault, Struck, random_words
from injector.golden import Golden
from injector.interventions import Action, intervention_row, interventions
from injector.results.writer import NOT_APPLICABLE, new_runs
from injector.spaces.base import Shard, Space, TargetId, target_at
from injector.spaces.call_patterns import Pattern, at_trigger, chosen_triggers, parse_pattern
from injector.spaces.listed import ListedSpace
from tracer.compiled import Array
from tracer.errors import BadInput
from tracer.machine.intervention_rows import INTERVENTION

_DEFAULT_ERRORS = ("bit=*", "bad=*")
_KEYS = (*ERRORS, "data", "offset", "size", "prototype")


class _Series:
    """The errors in one value, each at every call. A fault's number is call * errors + error."""

    def __init__(self, golden: Golden, struck: Struck, faults: Sequence[CallFault]) -> None:
        self._golden, self.struck, self.faults = golden, struck, faults

    @cached_property
    def passes(self) -> Array:
        return self._golden.calls.passes(self.struck.point)

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """The rows of INTERVENTION but for the step, and how many each error has."""
        changes = [fault.changes_of(self._golden, self.struck) for fault in self.faults]
        rows = interventions([intervention_row(Action(), change) for each in changes for change in each])
        return rows, np.array([len(each) for each in changes])

    @cached_property
    def _bits(self) -> Array:
        return np.array([NOT_APPLICABLE if fault.bit is None else fault.bit for fault in self.faults])

    @cached_property
    def _texts(self) -> list[tuple[str, str, str]]:
        return [str(fault).partition(",hit=1") for fault in self.faults]

    def _changes(self, calls: Array, errors: Array) -> tuple[Array, Array]:
        table, counts = self._table
        point, own = self.struck.point, counts[errors]
        owners = np.repeat(np.arange(len(errors)), own)
        changes = table.take(np.arange(len(owners)) + (np.cumsum(counts)[errors] - np.cumsum(own))[owners])
        changes["due"] = calls["step"][owners]
        if point.intercept.pointer.word:
            changes["lane"]["displacement"] += calls["where"][owners] - point.lane.displacement
        for error in (n for n, fault in enumerate(self.faults) if fault.random is not None):
            rows = np.flatnonzero(errors[owners] == error)
            salt = self.faults[error].salt(self.struck.part)
            changes["flip"][rows] = random_words(salt, calls["hit"][owners[rows]], changes["offset"][rows]).view("i8")
        return changes, own

    def shard(self, numbers: Array, runs: Array, target_id: TargetId) -> tuple[Array, Array, list[str]]:
        """Fills in `runs`. Returns the changes, how many each trial has, and the texts."""
        golden, fault = self._golden, self.faults[0]
        calls, errors = self.passes[numbers // len(self.faults)], numbers % len(self.faults)
        sites, site_of = np.unique(calls["pc"], return_inverse=True)
        targets = (
            target_at(golden, fault.model, golden.instruction_at(s), self.struck.part.name) for s in sites.tolist()
        )
        runs["target"] = np.array([target_id(one._replace(function=fault.function)) for one in targets])[site_of]
        runs["hit"], runs["activation"], runs["bit"] = calls["hit"], calls["step"], self._bits[errors]
        halves = (self._texts[error] for error in errors.tolist())
        texts = [f"{head},hit={hit}{tail}" for (head, _, tail), hit in zip(halves, calls["hit"].tolist(), strict=True)]
        return *self._changes(calls, errors), texts


class CallSpace:
    """By function, value, call and error."""

    shard_factor = 4

    def __init__(self, golden: Golden, series: Sequence[_Series], left_out: Sequence[str]) -> None:
        """`left_out` names the functions with values whose types or places are not known."""
        self.left_out = left_out
        golden.calls.log(one.struck.point for one in series)
        self._series = series
        self._starts = np.cumsum([0, *(len(one.passes) * len(one.faults) for one in series)])
        self.size = int(self._starts[-1])

    def shard(self, positions: Array, target_id: TargetId) -> Shard:
        runs, trials = new_runs(len(positions)), np.empty(len(positions), TRIAL)
        changes, texts, bounds = bytearray(), [], positions.searchsorted(self._starts)
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            part = slice(bounds[number], bounds[number + 1])
            rows, trials["count"][part], spelled = self._series[number].shard(
                positions[part] - self._starts[number], runs[part], target_id
            )
            changes += rows.data
            texts += spelled
        runs["position"], trials["start"] = positions, runs["activation"]
        trials["first"] = np.cumsum(trials["count"]) - trials["count"]
        return Shard(runs, np.ones(len(runs), bool), Batch(trials, np.frombuffer(changes, INTERVENTION)), texts)


def _functions(golden: Golden, targets: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each function whose calls are struck, and whether the user named it by itself."""
    callees = golden.calls.callees
    if not targets:
        yield from ((callee.name, False) for callee in callees.called)
    for target in sorted(targets):
        with suppress(BadInput):
            yield callees.find(target).name, True
            continue
        code = golden.program.select([target])
        yield from ((callee.name, False) for callee in callees.called if code.holds(callee.entry))


def _expanded(golden: Golden, fault: CallFault, struck: Struck, starred: str) -> list[CallFault]:
    if starred == "bit":
        return [replace(fault, bit=bit) for bit in range(struck.part.mask.bit_length())]
    if starred == "bad":
        return [replace(fault, bad=name) for name in distinct(bad_values(struck.part.type, golden.program))]
    fault.changes_of(golden, struck)  # to refuse what does not fit
    return [fault]


def _values(golden: Golden, function: str, pattern: Pattern) -> list[CallFault]:
    fault: Any = replace(pattern.fault, function=function, hit=1)  # type: ignore[call-arg]
    parameters = golden.calls.interface(function, fault.prototype).prototype.parameters
    if isinstance(fault, Arg) and "index" not in pattern.keys:
        return [replace(fault, index=index) for index in range(len(parameters))]
    return [fault]


def _series_of(golden: Golden, function: str, patterns: Sequence[Pattern], problems: list[BadInput]) -> list[_Series]:
    """An error is tried in the values that it suits."""
    found: dict[Struck, dict[CallFault, None]] = {}
    for pattern in patterns:
        try:
            values = _values(golden, function, pattern)
        except BadInput as problem:
            values = []
            problems.append(problem)
        for fault in values:
            try:
                struck = fault.struck(golden)
                faults = _expanded(golden, fault, struck, pattern.starred)
            except BadInput as problem:
                problems.append(problem)
            else:
                found.setdefault(struck, {}).update(dict.fromkeys(faults))
    return [_Series(golden, struck, list(faults)) for struck, faults in found.items() if faults]


def _is_known(golden: Golden, function: str, model: str | None) -> bool:
    try:
        _, prototype, places = golden.calls.interface(function, None)
    except BadInput:
        return function.startswith("__")  # the compiler's helpers, which nobody misses
    return all(places.arguments) if model == Arg.model else bool(places.result or not prototype.result.size)


def call_space(golden: Golden, plan: Plan, prunes: bool) -> Space:
    stand_in, keys = (
        ("arg:function=_,index=0", ("index", *_KEYS)) if plan.model == Arg.model else ("ret:function=_", _KEYS)
    )
    patterns = [
        parse_pattern(text, stand_in, keys, {"bit": "0", "bad": "0"}) for text in plan.errors or _DEFAULT_ERRORS
    ]
    triggers, series, problems = chosen_triggers(plan.triggers), [], list[BadInput]()
    functions = dict(_functions(golden, plan.targets))
    for function, is_named in functions.items():
        earlier = len(problems)
        found = _series_of(golden, function, patterns, problems)
        if is_named and not found:
            raise next(iter(problems[earlier:]), BadInput(f"{function} has no value that these errors suit"))
        series += found
    if problems and not series:
        raise problems[0]
    if not triggers:
        is_told = all("prototype" in pattern.keys for pattern in patterns)
        return CallSpace(
            golden, series, [one for one in functions if not (is_told or _is_known(golden, one, plan.model))]
        )
    faults = (fault for one in series for fields in triggers for fault in at_trigger(one.faults, fields, 1))
    return ListedSpace(golden, [(fault,) for fault in dict.fromkeys(faults)], (), prunes)
