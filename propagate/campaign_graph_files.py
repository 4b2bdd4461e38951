"""A campaign's graph as JSON, CSV and GML, which are whole, and as a picture, which is cut to what can be read."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from propagate.campaign_graph import CampaignGraph, Exposure, Flow, Network, Node, Times
from propagate.drawing import Arrow, Box, dot_text, gml_text
from propagate.outcome import Outcome
from tracer.text import inert

READABLE_EDGES = 24
_THINNEST, _THICKEST = 0.8, 4.5
_RATED = [outcome for outcome in Outcome if outcome.is_rated]
_FAILURE_TIMES = [f"failure_{name}" for name in Times._fields]
_COLUMNS = [
    *("type", "location", "source", "target", "kind", "count", "rate", *Times._fields),
    *("injected", *_RATED, "failures", "coverage", *_FAILURE_TIMES),
    *Exposure._fields,
]


def _node_fields(node: Node) -> dict[str, Any]:
    return {
        "location": node.location,
        "kind": str(node.kind),
        "count": node.count,
        "rate": node.rate,
        **node.times._asdict(),
        "injected": node.injected,
        **{str(outcome): node.outcomes[outcome] for outcome in _RATED},
        "failures": node.failures,
        "coverage": node.coverage,
        **dict(zip(_FAILURE_TIMES, node.failure_times or [None] * len(_FAILURE_TIMES), strict=True)),
    }


def _edge_fields(edge: Flow) -> dict[str, Any]:
    ends = {"source": edge.source, "target": edge.target}
    return ends | {"kind": str(edge.kind), "count": edge.count, "rate": edge.rate, **edge.times._asdict()}


def as_object(graph: CampaignGraph) -> dict[str, Any]:
    return {
        "from": graph.origin,
        "clock": graph.clock,
        "trials": graph.trials,
        "outcomes": {str(outcome): graph.outcomes[outcome] for outcome in _RATED},
        "incomplete": graph.incomplete,
        "nodes": [*map(_node_fields, graph.nodes)],
        "edges": [*map(_edge_fields, graph.edges)],
        "functions": [function._asdict() for function in graph.functions],
        "modules": [module._asdict() for module in graph.modules],
    }


def as_csv(graph: CampaignGraph) -> str:
    """A row for each node, edge, function and module."""
    rows = [{"type": "node"} | _node_fields(node) for node in graph.nodes]
    rows += [{"type": "edge"} | _edge_fields(edge) for edge in graph.edges]
    rows += [{"type": by} | one._asdict() for by in ("function", "module") for one in graph.exposures(by)]
    writer = csv.DictWriter(text := io.StringIO(), _COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: inert(cell) if isinstance(cell, str) else cell for key, cell in row.items()} for row in rows)
    return text.getvalue()


def _attributes(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: cell for key, cell in fields.items() if cell is not None and key not in ("source", "target")}


def as_gml(graph: CampaignGraph) -> str:
    nodes = {node.location: _attributes(_node_fields(node)) for node in graph.nodes}
    edges = ((edge.source, edge.target, _attributes(_edge_fields(edge))) for edge in graph.edges)
    return gml_text(nodes, edges, trials=graph.trials, unit=graph.unit)


def heaviest(graph: CampaignGraph, limit: int | None = READABLE_EDGES) -> tuple[Network, list[str]]:
    """At most `limit` edges and about as many locations, with sentences that say what was left out."""
    if limit is None or max(len(graph.edges), len(graph.nodes)) <= limit:
        return Network(graph.nodes, graph.edges), []
    nodes, edges = graph.joined
    notes = ["[*] and +* stand for several elements or places."] if len(nodes) < len(graph.nodes) else []
    if max(len(edges), len(nodes)) <= limit:
        return graph.joined, notes
    kept = [edge for edge in edges if edge.source != edge.target][:limit]
    names = {name for edge in kept for name in (edge.source, edge.target)}
    least = kept[-1].count if len(kept) == limit else 0
    names.update([node.location for node in nodes if node.location not in names and node.count > least][: limit // 4])
    cut = (
        f"Cut to the {len(kept):,} heaviest of {len(edges):,} edges and {len(names):,} of {len(nodes):,} locations, "
        "without edges from a location to itself."
    )
    return Network([node for node in nodes if node.location in names], kept), [cut, *notes]


def number_text(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 100 else f"{value:.3g}"


def _times_text(times: Times) -> str:
    least, mean, greatest = map(number_text, times)
    return mean if times.tmin == times.tmax else f"{mean} ({least} to {greatest})"


def _box(node: Node) -> Box:
    tip = f"wrong in {node.count:,} trials ({node.rate:.1%}), of which {node.failures:,} failed"
    return Box(node.location, node.kind, bool(node.injected), tip)


def _arrows(edges: list[Flow]) -> Iterator[Arrow]:
    for edge in edges:
        lines = f"{edge.kind}: {edge.count:,} trial{'s' * (edge.count != 1)}", f"after {_times_text(edge.times)}"
        width = _THINNEST + (_THICKEST - _THINNEST) * edge.count / edges[0].count
        yield Arrow(edge.source, edge.target, edge.kind, lines, round(width, 2))


def as_dot(graph: CampaignGraph, limit: int | None = READABLE_EDGES) -> str:
    (nodes, edges), notes = heaviest(graph, limit)
    title = f"Where errors went in {graph.trials:,} trials" + (f" with a fault in {graph.origin}" * bool(graph.origin))
    key = [
        "Faults struck the red boxes. An arrow leads from a wrong value to one that it made wrong:",
        "by being copied or computed with (data), by changing a branch (control) or by changing an address (address).",
        f'"After" is the time from the fault in {graph.unit}: mean (least to greatest).',
    ]
    return dot_text(map(_box, nodes), _arrows(edges), [title, *(key if nodes else ["No location went wrong."]), *notes])
