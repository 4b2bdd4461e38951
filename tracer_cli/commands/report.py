import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from tracer.errors import BadInput
from tracer.text import some
from tracer_cli.completion import PATH, report_keys
from tracer_cli.criteria import custom_model_option, plugin_from, simulator_option
from tracer_cli.detector_options import detector_options, setup_from, take_detector_options
from tracer_cli.terminal import examples, say

if TYPE_CHECKING:
    from injector.results.report import Report


def _write_page(
    path: str, results: tuple[str, ...], simulator: str | None, custom_model: str | None, **options: Any
) -> "Report":
    from injector.results.overview import overview
    from tracer_cli.page.document import check_replaceable
    from tracer_cli.page.report import write_report_page

    check_replaceable(path)  # before the work
    with redirect_stdout(sys.stderr):  # what the user's code prints must not spoil the JSON
        shown = overview(results, simulator=plugin_from(simulator), custom_model=plugin_from(custom_model), **options)
    write_report_page(path, shown)
    held = [str(source.found) for source in shown.sources.values() if source.found]
    say(f"Wrote {path}. " + (f"It holds the text of {', '.join(held)}" if held else "It holds no source text"))
    if missing := [f"{name} {source.note}" for name, source in shown.sources.items() if not source.found]:
        say(f"It has only disassembly for some files: {some(missing, 4)}")
    return shown.report


@click.command(
    "report",
    epilog=examples("tracer report runs.db --by line", "tracer report runs.db --html report.html --graph-sample 20"),
)
@click.argument("results", type=PATH, nargs=-1, required=True)
@click.option(
    "--by",
    multiple=True,
    metavar="KEY[,KEY]",
    shell_complete=report_keys,
    help="function, line, instruction, bit, cause, alignment, field, mutation, operator and more. Keys combine.",
)
@click.option("--deadline", type=click.IntRange(0), metavar="STEPS", help="A detection that takes longer is late.")
@click.option(
    "--weights",
    metavar="OPERATOR=N,...",
    help="Also weight mutants' rates. A weight is an operator's whole share, however many sites it has.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--html", type=PATH, metavar="FILE", help="Write one offline page: what to protect, down to the bit.")
@click.option(
    "--source", "sources", multiple=True, type=PATH, metavar="DIR", help="For the page: where the source is now."
)
@click.option(
    "--graph-sample",
    type=click.IntRange(0),
    metavar="N",
    help="For the page: the trials behind its graph, or 0 for none. [up to 1,000]",
)
@click.option("--detectors", is_flag=True, help="For the page: try error detectors. Each option below implies it.")
@click.option("--detector-sample", type=click.IntRange(1), metavar="N", help="The faults to try them on. [up to 2,000]")
@detector_options
@simulator_option
@custom_model_option
def command(
    results: tuple[str, ...],
    by: tuple[str, ...],
    deadline: int | None,
    weights: str | None,
    as_json: bool,
    html: str | None,
    detectors: bool,
    **page: Any,
) -> None:
    """Count a campaign's outcomes. Name several to compare inputs of one program."""
    from injector.results.cautions import cautions
    from injector.results.report import report
    from tracer_cli import report_json, report_text

    if (given := take_detector_options(page)) or detectors or page["detector_sample"]:
        if html is None:
            raise BadInput("--detectors and its options go with --html: `tracer detectors` prints the same as text")
        page["detectors"] = setup_from(given)
    if html is None and any(value not in (None, ()) for value in page.values()):
        raise BadInput("--source, --graph-sample, --simulator and --custom-model go with --html")
    grouped = report(results, by, deadline, weights) if by else None
    whole = None if html is None else _write_page(html, results, deadline=deadline, weights=weights, **page)
    made = grouped or whole or report(results, None, deadline, weights)
    for campaign in made.campaigns:
        if not campaign.settings["finished"]:
            say(
                f"{campaign.name} is unfinished, so its rates are biased: the same `tracer campaign` command resumes it"
            )
        for caution in cautions(campaign.settings, made.keys):
            say(f"In {campaign.name}, {caution}")
    (report_json if as_json else report_text).print_report(made)
