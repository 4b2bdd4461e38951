"""`tracer diff`: where a fault's errors went."""

import json

import click


@click.command("diff")
@click.argument("golden")
@click.argument("faulty")
@click.option("--json", "as_json", is_flag=True, help="Print everything, as one JSON object.")
@click.option("--dot", metavar="FILE", help="Write the propagation graph for Graphviz.")
@click.option("--gml", metavar="FILE", help="Write the propagation graph as GML.")
@click.option("--all", "whole", is_flag=True, help="List and draw every location, however many went wrong.")
def command(golden: str, faulty: str, as_json: bool, dot: str | None, gml: str | None, whole: bool) -> None:
    """Compare a faulty run with the golden run, and show where the errors went."""
    from propagate.diff import diff
    from propagate.graph import readable_graph, whole_graph, write_dot, write_gml
    from tracer.text import printable
    from tracer.trace.file import Trace
    from tracer_cli.diff_report import Report, as_object

    traces = Trace(golden), Trace(faulty)
    found = diff(*traces)
    report = Report(found, *traces)
    if dot or gml:
        graph = whole_graph(found.signature) if whole else readable_graph(found.signature)
        if dot:
            write_dot(graph, dot, report.title())
        if gml:
            write_gml(graph, gml)
        if graph.cut:
            click.echo(f"The graph is not whole. {graph.cut} --all draws everything.", err=True)
    click.echo(json.dumps(as_object(found)) if as_json else "\n".join(map(printable, report.lines(whole))))
