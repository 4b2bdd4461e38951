"""A campaign's graph as a picture, cut to what can be read."""

from collections.abc import Iterator

from propagate.campaign_graph import CampaignGraph, Flow, Network, Node, Times
from propagate.drawing import Arrow, Box, dot_text

READABLE_EDGES = 20
_THINNEST, _THICKEST = 0.8, 4.0


def _backbone(network: Network) -> Iterator[Flow]:
    """A way into each location, grown by heaviest edges from where faults struck, so that it hangs together."""
    reached = {node.location for node in network.nodes if node.injected}
    edges = network.edges
    while edges := [edge for edge in edges if edge.target not in reached and edge.source != edge.target]:
        edge = next((edge for edge in edges if edge.source in reached), edges[0])
        reached |= {edge.source, edge.target}
        yield edge


def _cut(network: Network, limit: int) -> Network:
    """Weight alone would drop the step from a fault to a feedback loop, whose own edges are all heavier."""
    kept = dict.fromkeys(edge for edge, _ in zip(_backbone(network), range(limit - limit // 4), strict=False))
    for edge in network.edges:
        if len(kept) < limit and edge.source != edge.target:
            kept[edge] = None
    names = {name for edge in kept for name in (edge.source, edge.target)}
    least = min(edge.count for edge in kept) if len(kept) == limit else 0
    alone = [node.location for node in network.nodes if node.location not in names and node.count > least]
    names.update(alone[: max(limit // 4, limit - len(names))])
    return Network([node for node in network.nodes if node.location in names], [e for e in network.edges if e in kept])


def heaviest(graph: CampaignGraph, limit: int | None = READABLE_EDGES) -> tuple[Network, list[str]]:
    """At most `limit` edges, with sentences that say what was left out."""
    if limit is None or max(len(graph.edges), len(graph.nodes)) <= limit:
        return Network(graph.nodes, graph.edges), []
    nodes, edges = graph.joined
    notes = ["[*] and +* stand for several elements or places."] if len(nodes) < len(graph.nodes) else []
    if max(len(edges), len(nodes)) <= limit:
        return graph.joined, notes
    cut = _cut(graph.joined, limit)
    sizes = f"{len(cut.edges):,} of {len(edges):,} edges and {len(cut.nodes):,} of {len(nodes):,} locations"
    return cut, [f"Cut to {sizes}: the heaviest, and a way from the faults to each location.", *notes]


def number_text(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 100 else f"{value:.3g}"


def _times_text(times: Times) -> str:
    least, mean, greatest = map(number_text, times)
    return mean if times.tmin == times.tmax else f"{mean} ({least} to {greatest})"


def _box(node: Node) -> Box:
    tip = f"wrong in {node.count:,} trials ({node.rate:.1%}), of which {node.failures:,} failed"
    return Box(node.location, node.kind, bool(node.injected), tip)


def _arrows(network: Network) -> Iterator[Arrow]:
    for edge in sorted(network.edges, key=lambda edge: edge.times.tavg):
        lines = f"{edge.kind}: {edge.count:,} trial{'s' * (edge.count != 1)}", f"after {_times_text(edge.times)}"
        width = round(_THINNEST + (_THICKEST - _THINNEST) * edge.count / network.edges[0].count, 2)
        yield Arrow(edge.source, edge.target, edge.kind, lines, width)


def as_dot(graph: CampaignGraph, limit: int | None = READABLE_EDGES) -> str:
    network, notes = heaviest(graph, limit)
    title = f"Where errors went in {graph.trials:,} trials" + (f" with a fault in {graph.origin}" * bool(graph.origin))
    key = [
        "Faults struck the red boxes. An arrow leads from a wrong value to one that it made wrong:",
        "as an input (data), by turning a branch (control) or by moving an access (address).",
        f'"After" is the time from the fault, in {graph.unit}: mean (least to greatest).',
    ]
    caption = [title, *(key if network.nodes else ["No location went wrong."]), *notes]
    earliest = sorted(network.nodes, key=lambda node: node.times.tavg)  # Graphviz starts from the top with the first
    return dot_text(map(_box, earliest), _arrows(network), caption)
