"""A campaign's graph for other tools, whole: as JSON, CSV and GML."""

import csv
import io
from typing import Any

from propagate.campaign_graph import CampaignGraph, Exposure, Flow, Node, Times
from propagate.drawing import gml_text
from propagate.outcome import Outcome
from tracer.text import inert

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
        "checks": [check._asdict() for check in graph.checks],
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
