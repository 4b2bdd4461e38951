"""Many trials' signatures folded into one graph. Every count is of trials, and every time is a latency.

A trial that stands for a class of faults counts once for each of them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeVar

from propagate.checks import Check, FailurePaths
from propagate.drawing import joined_name
from propagate.locations import Kind
from propagate.outcome import FAILURES, Outcome
from propagate.signature import Corruption, Edge, Passage, Path, Signature

Key = TypeVar("Key")
UNNAMED = (Kind.REGISTER, Kind.MEMORY, Kind.SCHEDULE)  # source code has no way to check these
_joined = lru_cache(1 << 16)(joined_name)


class Spread(NamedTuple):
    """The parts of a Signature that a campaign keeps, under the same names. It can go to another process."""

    activation: int
    probed: list[Corruption]
    probed_edges: list[Edge]
    edges_cut: bool
    functions: dict[str, Passage]  # only those that an error entered
    location_count: int
    parting_count: int
    apart_steps: int

    @classmethod
    def of(cls, signature: Signature) -> "Spread":
        whole = cls._make(getattr(signature, name) for name in cls._fields)
        return whole._replace(functions={name: one for name, one in whole.functions.items() if one.entered})

    @property
    def struck(self) -> str | None:
        """Where the first fault struck. A later root may be a simulator's doing."""
        return next((node.location for node in self.probed if node.is_root), None)


class Times(NamedTuple):
    tmin: float
    tavg: float
    tmax: float


class Node(NamedTuple):
    location: str
    kind: Kind
    count: int  # type: ignore[assignment]
    rate: float
    times: Times
    injected: int  # the trials whose fault struck it
    outcomes: Counter[Outcome]
    failures: int
    coverage: float | None  # its share of all failures; None if there were none
    failure_times: Times | None

    @property
    def merit(self) -> tuple[int, int, float]:
        """As the place for a check, lowest best: the most failures, then the fewest false alarms, then the soonest."""
        return -self.failures, self.outcomes[Outcome.BENIGN], (self.failure_times or self.times).tavg


class Flow(NamedTuple):
    """An edge."""

    source: str
    target: str
    kind: Path
    count: int  # type: ignore[assignment]
    rate: float
    times: Times


class Network(NamedTuple):
    """Heaviest first."""

    nodes: list[Node]
    edges: list[Flow]


class Exposure(NamedTuple):
    """Of a function or a module."""

    name: str
    entered: int
    left: int  # of those that entered
    exposure: float  # entered, over all trials
    permeability: float  # left, over entered


class CampaignGraph(NamedTuple):
    clock: str | None  # the variable that times are by; None for steps
    origin: str | None  # where all of its trials were injected, if they were chosen by that
    outcomes: Counter[Outcome]
    nodes: list[Node]
    edges: list[Flow]
    joined: Network  # the same with each array's elements as one location, `table[*]`
    functions: list[Exposure]  # most exposed first
    modules: list[Exposure]
    checks: list[Check]  # in the order in which to add them; arrays are joined
    incomplete: int  # the trials that had more edges than a signature keeps

    @property
    def trials(self) -> int:
        return self.outcomes.total()

    @property
    def unit(self) -> str:
        return f"units of {self.clock}" if self.clock else "steps"

    def exposures(self, by: str) -> list[Exposure]:
        return {"function": self.functions, "module": self.modules}[by]

    @property
    def failures(self) -> int:
        return sum(self.outcomes[outcome] for outcome in FAILURES)


@dataclass(slots=True)
class _Latencies:
    count: int = 0
    total: float = 0
    least: float = math.inf
    greatest: float = -math.inf

    def add(self, latency: float, weight: int) -> None:
        self.count += weight
        self.total += latency * weight
        if latency < self.least:
            self.least = latency
        if latency > self.greatest:
            self.greatest = latency

    def __reduce__(self) -> tuple[type, tuple[float, ...]]:
        return _Latencies, (self.count, self.total, self.least, self.greatest)  # several times as fast as by slots

    def merge(self, other: "_Latencies") -> None:
        self.count, self.total = self.count + other.count, self.total + other.total
        self.least, self.greatest = min(self.least, other.least), max(self.greatest, other.greatest)

    @classmethod
    def of(cls, parts: Iterable["_Latencies"]) -> "_Latencies":
        whole = cls()
        for part in parts:
            whole.merge(part)
        return whole

    @property
    def times(self) -> Times:
        return Times(self.least, self.total / self.count, self.greatest)


def _add_earliest(totals: defaultdict[Key, _Latencies], arrivals: Iterable[tuple[Key, float]], weight: int) -> None:
    """One trial counts once for each key, however many of its locations have that name."""
    earliest: dict[Key, float] = {}
    for key, latency in arrivals:
        if latency < earliest.get(key, math.inf):
            earliest[key] = latency
    for key, latency in earliest.items():
        totals[key].add(latency, weight)


def _latency(arrival: Corruption | Edge, activation: int) -> float:
    return arrival.first_step - activation if arrival.clock_latency is None else arrival.clock_latency


class _Passages:
    def __init__(self) -> None:
        self._entered, self._left = Counter[str](), Counter[str]()

    def add(self, entered: list[tuple[str, bool]], weight: int) -> None:
        """One trial's names, each with whether the error left."""
        self._entered.update({name: weight for name, _ in entered})
        self._left.update({name: weight for name, left in entered if left})

    def merge(self, other: "_Passages") -> None:
        self._entered.update(other._entered)
        self._left.update(other._left)

    def exposures(self, trials: int) -> list[Exposure]:
        counts = sorted(self._entered.items(), key=lambda item: (-item[1], item[0]))
        return [Exposure(name, n, self._left[name], n / trials, self._left[name] / n) for name, n in counts]


class _Layer:
    """The counts under one way of naming locations."""

    def __init__(self, joins: bool) -> None:
        self._joins = joins
        self._nodes = defaultdict[tuple[str, Outcome], _Latencies](_Latencies)
        self._edges = defaultdict[tuple[str, str, Path], _Latencies](_Latencies)
        self._kinds: dict[str, Kind] = {}
        self._injected = Counter[str]()

    def add(self, spread: Spread, outcome: Outcome, weight: int) -> None:
        name, start = _joined if self._joins else str, spread.activation
        nodes = (((name(node.location), outcome), _latency(node, start)) for node in spread.probed)
        edges = (((name(one.source), name(one.target), one.kind), _latency(one, start)) for one in spread.probed_edges)
        _add_earliest(self._nodes, nodes, weight)
        _add_earliest(self._edges, edges, weight)
        self._kinds |= {name(node.location): node.kind for node in spread.probed}
        if struck := spread.struck:
            self._injected[name(struck)] += weight

    def merge(self, other: "_Layer") -> None:
        for node, latencies in other._nodes.items():
            self._nodes[node].merge(latencies)
        for edge, latencies in other._edges.items():
            self._edges[edge].merge(latencies)
        self._kinds |= other._kinds
        self._injected.update(other._injected)

    def _node(self, location: str, name: str, trials: int, failures: int) -> Node:
        parts = {outcome: part for outcome in Outcome if (part := self._nodes.get((location, outcome)))}
        whole, failing = _Latencies.of(parts.values()), _Latencies.of(parts[o] for o in FAILURES if o in parts)
        return Node(
            name, self._kinds[location], whole.count, whole.count / trials, whole.times, self._injected[location],
            Counter({outcome: part.count for outcome, part in parts.items()}), failing.count,
            failing.count / failures if failures else None, failing.times if failing.count else None,
        )  # fmt: skip

    def network(self, trials: int, failures: int, renamed: dict[str, str]) -> Network:
        nodes = [self._node(location, renamed.get(location, location), trials, failures) for location in self._kinds]
        edges = [
            Flow(renamed.get(source, source), renamed.get(target, target), kind, n.count, n.count / trials, n.times)
            for (source, target, kind), n in self._edges.items()
        ]
        return Network(
            sorted(nodes, key=lambda node: (-node.count, node.times.tavg, node.location)),
            sorted(edges, key=lambda edge: (-edge.count, edge.times.tavg, edge.source, edge.target, edge.kind)),
        )


@dataclass
class Fold:
    """Its size depends on how many locations and edges there are, and not on how many trials."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    incomplete: int = 0
    _exact: _Layer = field(default_factory=lambda: _Layer(joins=False))
    _joined: _Layer = field(default_factory=lambda: _Layer(joins=True))
    _functions: _Passages = field(default_factory=_Passages)
    _modules: _Passages = field(default_factory=_Passages)
    _paths: FailurePaths = field(default_factory=FailurePaths)

    def add(self, spread: Spread, outcome: Outcome, weight: int = 1) -> None:
        self.outcomes[outcome] += weight
        self.incomplete += spread.edges_cut * weight
        self._exact.add(spread, outcome, weight)
        self._joined.add(spread, outcome, weight)
        if outcome in FAILURES:
            self._paths.add((_joined(node.location) for node in spread.probed if node.kind not in UNNAMED), weight)
        self._functions.add([(name, passage.left) for name, passage in spread.functions.items()], weight)
        self._modules.add([(passage.module, passage.left_module) for passage in spread.functions.values()], weight)

    def merge(self, other: "Fold") -> None:
        self.outcomes.update(other.outcomes)
        self.incomplete += other.incomplete
        self._exact.merge(other._exact)
        self._joined.merge(other._joined)
        self._functions.merge(other._functions)
        self._modules.merge(other._modules)
        self._paths.merge(other._paths)

    def graph(self, clock: str | None = None, origin: str | None = None) -> CampaignGraph:
        trials, failures = self.outcomes.total(), sum(self.outcomes[outcome] for outcome in FAILURES)
        nodes, edges = self._exact.network(trials, failures, {})
        sizes = Counter(_joined(node.location) for node in nodes)
        alone = {_joined(node.location): node.location for node in nodes if sizes[_joined(node.location)] == 1}
        joined = self._joined.network(trials, failures, alone)
        exposures = self._functions.exposures(trials), self._modules.exposures(trials)
        best = self._paths.best({_joined(node.location): node.merit for node in joined.nodes})
        checks = [check._replace(location=alone.get(check.location, check.location)) for check in best]
        return CampaignGraph(
            clock, origin, self.outcomes.copy(), nodes, edges, joined, *exposures, checks, self.incomplete
        )
