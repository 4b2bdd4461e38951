"""`tracer graph`: where a campaign's errors went."""

import json
import sys
from contextlib import closing, redirect_stdout
from typing import Any

import click

from tracer_cli.completion import PATH
from tracer_cli.criteria import custom_model_option, plugin_from, simulator_option
from tracer_cli.terminal import examples


@click.command("graph", epilog=examples("tracer graph runs.db --sample 20 --svg graph.svg"))
@click.argument("results", type=PATH)
@click.option("--from", "origin", metavar="LOCATION", help="Keep the trials that were injected there.")
@click.option("--each", is_flag=True, help="Make one graph for each injected location. Files get its name added.")
@click.option("--probe", "probes", multiple=True, metavar="NAME", help="Watch only these. [every variable of own code]")
@click.option("--clock", metavar="VARIABLE", help="Give times by this clock of the program's. [steps]")
@click.option("--by", type=click.Choice(["function", "module"]), help="Give exposure and permeability.")
@click.option("--json", "as_json", is_flag=True, help="Print everything, as one JSON object.")
@click.option("--svg", type=PATH, metavar="FILE", help="Draw the graph. Needs Graphviz.")
@click.option("--dot", type=PATH, metavar="FILE", help="Write the same picture for Graphviz.")
@click.option("--gml", type=PATH, metavar="FILE", help="Write the whole graph as GML.")
@click.option("--csv", type=PATH, metavar="FILE", help="Write every node and edge as CSV.")
@click.option("--edges", type=click.IntRange(1), metavar="N", help="Cut a picture to its N heaviest edges. [20]")
@click.option("--all", "whole", is_flag=True, help="List and draw everything, however much.")
@click.option(
    "--analysis", type=PATH, metavar="FILE.py:FUNCTION", help="Your own analysis, given every trial's signature."
)
@click.option("--experiment", metavar="NAME", help="Keep the trials of one experiment.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Use a uniform sample of N trials.")
@click.option("--seed", default=0, metavar="S", help="Picks the sample. [0]")
@click.option("--jobs", type=click.IntRange(1, 4096), metavar="N", help="Worker processes. [one for each core]")
@click.option("--golden", type=PATH, metavar="TRACE", help="The golden run, if it has moved.")
@simulator_option
@custom_model_option
def command(results: str, each: bool, by: str | None, as_json: bool, whole: bool, **options: Any) -> None:
    """Draw where the errors of a whole campaign went."""
    from injector.graph import campaign_graph
    from injector.results.file import Results
    from injector.signatures import Inquiry
    from propagate.campaign_graph_picture import READABLE_EDGES
    from tracer.trace.file import Trace
    from tracer_cli import graph_output, graph_text

    edges, golden, analysis = options.pop("edges"), options.pop("golden"), plugin_from(options.pop("analysis"))
    paths = {kind: path for kind in ("gml", "csv", "dot", "svg") if (path := options.pop(kind))}
    options |= {
        "golden": golden and Trace(golden),
        **{name: plugin_from(options[name]) for name in ("simulator", "custom_model")},
    }
    with closing(Results(results)) as opened, closing(graph_output.Bar()) as bar:
        files = graph_output.Files(paths, None if whole else edges or READABLE_EDGES, opened)
        with redirect_stdout(sys.stderr if as_json else sys.stdout):  # what an analysis prints must not spoil the JSON
            graphs = campaign_graph(opened, Inquiry(**options), each=each, analysis=analysis, progress=bar.show)
    graph_output.warn(opened, graphs, bar.latest)
    files.write(graphs)
    if as_json:
        print(json.dumps(graph_output.json_object(graphs), default=str))
    else:
        graph_text.print_graphs(graphs, by, whole)
    if graphs.analysis_error:
        raise graphs.analysis_error
