"""`tracer diff`: where a fault's errors went."""

import json

import click

from tracer_cli.completion import PATH
from tracer_cli.terminal import examples


@click.command("diff", epilog=examples("tracer diff golden faulty --dot graph.dot"))
@click.argument("golden", type=PATH)
@click.argument("faulty", type=PATH)
@click.option(
    "--probe", "probes", metavar="NAME", multiple=True,
    help="Watch only these: a variable (`main::i`, `table[*].x`), `heap@FILE:LINE`, `enter:FUNCTION`, "
    "`exit:FUNCTION`, `line:FILE:LINE` or `syscall:NAME`. `*` is a wildcard.",
)  # fmt: skip
@click.option("--clock", metavar="NAME", help="Give times by this variable of the program's too.")
@click.option("--plot", type=PATH, metavar="FILE", help="Draw the variables over time, as .png, .svg or .pdf.")
@click.option("--json", "as_json", is_flag=True, help="Print everything, as one JSON object.")
@click.option("--dot", type=PATH, metavar="FILE", help="Write the propagation graph for Graphviz.")
@click.option("--gml", type=PATH, metavar="FILE", help="Write the propagation graph as GML.")
@click.option("--all", "whole", is_flag=True, help="List and draw every location, however many went wrong.")
def command(
    golden: str,
    faulty: str,
    probes: tuple[str, ...],
    clock: str | None,
    plot: str | None,
    as_json: bool,
    dot: str | None,
    gml: str | None,
    whole: bool,
) -> None:
    """Show where a faulty run's errors went, against the golden run."""
    from propagate.diff import diff
    from propagate.graph import readable_graph, variable_graph, whole_graph, write_dot, write_gml
    from tracer.files import refuse_overwriting
    from tracer.text import printable
    from tracer.trace.file import Trace
    from tracer_cli.diff_json import as_object
    from tracer_cli.diff_report import Report

    refuse_overwriting((plot, dot, gml), (golden, faulty))
    traces = Trace(golden), Trace(faulty)
    found = diff(*traces, probes, clock)
    report = Report(found, *traces)
    if plot:
        from propagate.plot import write_plot

        write_plot(found, *traces, plot, report.title())
    if dot or gml:
        graph = (
            whole_graph(found.signature) if whole else (variable_graph if probes else readable_graph)(found.signature)
        )
        if dot:
            write_dot(graph, dot, report.title())
        if gml:
            write_gml(graph, gml)
        if graph.cut:
            click.echo(f"The graph is not whole. {graph.cut} --all draws everything.", err=True)
    click.echo(json.dumps(as_object(found)) if as_json else "\n".join(map(printable, report.lines(whole))))
