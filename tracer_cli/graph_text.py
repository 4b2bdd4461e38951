"""A campaign's graph for a reader."""

from collections.abc import Sequence

from injector.graph import Graphs
from propagate.campaign_graph import UNNAMED, CampaignGraph, Network, Node, Times
from propagate.campaign_graph_picture import number_text
from propagate.outcome import Outcome
from tracer.text import printable
from tracer_cli.progress import outcomes_text
from tracer_cli.terminal import print_table

_MOST_ROWS, _MOST_ROWS_OF_EACH = 15, 5
_TIME_TITLES = "least", "mean", "greatest"


def _print_section(title: str, heads: Sequence[str], rows: Sequence[Sequence[str]], most: int | None) -> None:
    if rows:
        print(printable(title), end="\n\n")
        print_table([heads, *rows[:most]])
        print(f"({len(rows) - most:,} more: --all lists them)\n" if most and len(rows) > most else "")


def _times(times: Times | None) -> list[str]:
    return [*map(number_text, times or ())]


def _print_locations(network: Network, most: int | None) -> None:
    rows = [[n.location, f"{n.count:,}", f"{n.rate:.1%}", f"{n.injected:,}", *_times(n.times)] for n in network.nodes]
    title = "Locations that went wrong, and how long after the fault:"
    _print_section(title, ["location", "trials", "rate", "injected", *_TIME_TITLES], rows, most)


def _print_edges(network: Network, most: int | None) -> None:
    rows = [[f"{e.source} -> {e.target}", e.kind, f"{e.count:,}", *_times(e.times)] for e in network.edges]
    _print_section("How the errors travelled:", ["edge", "by", "trials", *_TIME_TITLES], rows, most)


def _check_row(node: Node) -> list[str]:
    sdc, benign = (f"{node.outcomes[outcome]:,}" for outcome in (Outcome.SDC, Outcome.BENIGN))
    return [node.location, f"{node.failures:,}", f"{node.coverage:.1%}", sdc, benign, *_times(node.failure_times)]


def _print_checks(graph: CampaignGraph, network: Network, most: int | None) -> None:
    places = [node for node in network.nodes if node.failures and node.kind not in UNNAMED]
    places.sort(key=lambda node: node.merit)
    title = f"Where a check could sit. Of {graph.failures:,} failures (sdc, crash, hang), these passed through:"
    heads = ["location", "failures", "share", "of them sdc", "benign too", *_TIME_TITLES]
    _print_section(title, heads, [*map(_check_row, places)], most)
    rows = [[check.location, f"{check.added:,}", f"{check.coverage:.1%}"] for check in graph.checks]
    title = "With only a few checks, add them in this order:"
    _print_section(title, ["location", "failures not seen before", "share so far"], rows, most)


def _print_exposures(graph: CampaignGraph, by: str, most: int | None) -> None:
    rows = [
        [one.name, f"{one.entered:,}", f"{one.exposure:.1%}", f"{one.left:,}", f"{one.permeability:.1%}"]
        for one in graph.exposures(by)
    ]
    title = f"How often an error entered each {by} (exposure), and how often one that entered left (permeability):"
    _print_section(title, [by, "entered", "exposure", "left", "permeability"], rows, most)
    if not rows:
        print(f"No error entered a {by} of own code.\n")


def _print_graph(graph: CampaignGraph, by: str | None, most: int | None) -> None:
    origin = f" injected at {graph.origin}" if graph.origin else ""
    print(printable(f"{graph.trials:,} trials{origin}: {outcomes_text(graph.outcomes)}"))
    print(printable(f"Times are from the fault, in {graph.unit}."), end="\n\n")
    if by:
        _print_exposures(graph, by, most)
        return
    network = graph.joined if most and len(graph.nodes) > most else Network(graph.nodes, graph.edges)
    if not network.nodes:
        print("No location went wrong.\n")
    _print_locations(network, most)
    _print_edges(network, most)
    _print_checks(graph, network, most)


def print_graphs(graphs: Graphs, by: str | None, whole: bool) -> None:
    _print_graph(graphs.whole, by, None if whole else _MOST_ROWS)
    for graph in graphs.each:
        _print_graph(graph, by, None if whole else _MOST_ROWS_OF_EACH)
    if graphs.analysis is not None:
        print("\n".join(map(printable, str(graphs.analysis).splitlines())))
