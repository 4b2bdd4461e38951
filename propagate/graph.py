"""A signature as a graph that is small enough to read, in Graphviz's dot and in GML."""

import re
from collections import Counter
from typing import NamedTuple

from propagate.drawing import Arrow, Box, dot_text, gml_text, joined_name, write_text
from propagate.signature import Corruption, Edge, Path, Signature
from tracer.files import PathName

READABLE_NODES = 16


class Graph(NamedTuple):
    nodes: list[Corruption]
    edges: list[Edge]
    cut: str  # what was left out, as a sentence, or ""


def _how_far(node: Corruption) -> float:
    return abs(node.off_by(node.greatest) or 0)


def _fold(graph: Graph) -> Graph:
    """Join the elements of each array into one node, `table[*]`. Its times and first values are the earliest one's."""
    patterns = {node.location: joined_name(node.location) for node in graph.nodes if not node.is_root}
    sizes = Counter(patterns.values())
    names = {location: pattern for location, pattern in patterns.items() if sizes[pattern] > 1}
    nodes: dict[str, Corruption] = {}
    for node in graph.nodes:
        name = names.get(node.location, node.location)
        first = nodes.get(name) or node._replace(location=name, errors=0)
        healed = (
            None
            if None in (first.healed_step, node.healed_step)
            else max(first.healed_step or 0, node.healed_step or 0)
        )
        furthest = max(first, node, key=_how_far) if node.size == first.size else first
        nodes[name] = first._replace(errors=first.errors + node.errors, healed_step=healed, greatest=furthest.greatest)
    earliest: dict[tuple[str, str, Path], Edge] = {}
    counts: Counter[tuple[str, str, Path]] = Counter()
    for edge in graph.edges:
        key = names.get(edge.source, edge.source), names.get(edge.target, edge.target), edge.kind
        earliest.setdefault(key, edge)
        counts[key] += edge.count
    edges = [Edge(*key, counts[key], edge.first_step, edge.clock_latency) for key, edge in earliest.items()]
    return Graph([*nodes.values()], edges, graph.cut + " [*] stands for several elements." * bool(names))


def _earliest(graph: Graph, limit: int) -> Graph:
    if len(graph.nodes) <= limit:
        return graph
    kept = {node.location for node in graph.nodes[:limit]}
    edges = [edge for edge in graph.edges if edge.source in kept and edge.target in kept]
    cut = f"{graph.cut} Only the first {limit} of {len(graph.nodes):,} to go wrong are shown."
    return Graph(graph.nodes[:limit], edges, cut.strip())


def whole_graph(signature: Signature) -> Graph:
    return Graph(signature.corruptions, signature.edges, "")


def variable_graph(signature: Signature, limit: int = READABLE_NODES) -> Graph:
    """The variables and what the fault struck, with edges that pass through everything else."""
    others = signature.location_count - len(signature.probed)
    cut = f"Cut to the variables: edges pass through {others:,} registers and other places." if others else ""
    graph = Graph(signature.probed, signature.probed_edges, cut)
    return _earliest(_fold(graph) if len(graph.nodes) > limit else graph, limit)


def readable_graph(signature: Signature, limit: int = READABLE_NODES) -> Graph:
    """The whole graph if it is small, else that of the variables, or if none went wrong the earliest locations."""
    if signature.location_count > limit and any(not node.is_root for node in signature.probed):
        return variable_graph(signature, limit)
    return _earliest(whole_graph(signature), limit)


def write_gml(graph: Graph, path: PathName) -> None:
    nodes = {
        node.location: {"kind": str(node.kind), "root": int(node.is_root)}
        | {"first_step": node.first_step, "latency": node.latency, "errors": node.errors}
        for node in graph.nodes
    }
    edges = (
        (edge.source, edge.target, {"kind": str(edge.kind), "count": edge.count, "first_step": edge.first_step})
        for edge in graph.edges
    )
    write_text(gml_text(nodes, edges, cut=graph.cut), path)


def _arrow(edge: Edge) -> Arrow:
    times = f" ({edge.count:,} times)" if edge.count > 1 else ""
    return Arrow(edge.source, edge.target, edge.kind, (edge.kind + times,))


def write_dot(graph: Graph, path: PathName, title: str = "") -> None:
    key = "The fault struck the red box. An arrow leads from a wrong value to one that it made wrong."
    caption = [title, key if graph.nodes else "No location went wrong.", *re.split(r"(?<=\.) ", graph.cut)]
    boxes = (
        Box(node.location, node.kind, node.is_root, f"first wrong at step {node.first_step}; errors: {node.errors}")
        for node in graph.nodes
    )
    write_text(dot_text(boxes, map(_arrow, graph.edges), caption), path)
