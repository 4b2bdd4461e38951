import click

from tracer_cli.completion import PATH
from tracer_cli.criteria import plugin_from, simulator_option
from tracer_cli.terminal import examples, say


@click.command("plan", epilog=examples("tracer plan golden -o experiment.toml"))
@click.argument("goldens", nargs=-1, required=True, type=PATH, metavar="GOLDEN...")
@click.option("-o", "--output", required=True, type=PATH, metavar="FILE.toml", help="The experiment file to write.")
@simulator_option
def command(goldens: tuple[str, ...], output: str, simulator: str | None) -> None:
    """Write a commented experiment file, for `campaign` to run."""
    from injector.campaign.template import write_plan
    from tracer.trace.file import Trace

    write_plan([Trace(golden) for golden in goldens], output, plugin_from(simulator))
    say(f"Edit {output}, then run: tracer campaign {output} -o runs.db")
