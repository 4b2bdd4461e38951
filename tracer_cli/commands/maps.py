import click

from tracer.text import printable
from tracer_cli.completion import PATH
from tracer_cli.terminal import examples


@click.command("maps", epilog=examples("tracer maps golden --step 0"))
@click.argument("path", type=PATH, metavar="TRACE")
@click.option("--step", type=int, metavar="N", help="The map just before this step, instead of at the end.")
def command(path: str, step: int | None) -> None:
    """Print a run's memory map, in the form of /proc/PID/maps."""
    from tracer.maps import format_maps
    from tracer.steps import mappings_at
    from tracer.trace.file import Trace

    trace = Trace(path)
    for line in format_maps(mappings_at(trace, trace.summary.steps if step is None else step)).split("\n")[:-1]:
        print(printable(line))
