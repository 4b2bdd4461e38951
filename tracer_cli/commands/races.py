"""`tracer races`: find a schedule that fails, and name the concurrency bug."""

import json

import click

from tracer_cli.completion import PATH
from tracer_cli.criteria import plugin_from, simulator_option
from tracer_cli.terminal import examples


@click.command("races", epilog=examples("tracer races golden --schedules 1000"))
@click.argument("golden", type=PATH)
@click.option(
    "--schedules", type=click.IntRange(1), metavar="N", help="The most to try. [10,000, and fewer for a long run]"
)
@click.option("--switches", type=click.IntRange(0), metavar="N", help="The most that one schedule forces. [3]")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="S", help="For the order of the search. [0]")
@click.option(
    "--check", type=PATH, metavar="FILE.py:FUNCTION", help="Your own test of a run's outputs. False is a failure."
)
@click.option("--hang-steps", type=click.IntRange(1), metavar="N", help="A run that takes more steps hangs.")
@click.option(
    "--summaries",
    multiple=True,
    type=PATH,
    metavar="FILE.py:FUNCTION",
    help="What your libraries' functions read and write.",
)
@simulator_option
@click.option("-o", "--output", type=PATH, metavar="TRACE", help="The failing run's trace. [GOLDEN.failing]")
@click.option("--json", "as_json", is_flag=True, help="Print the races as a JSON list, the likeliest cause first.")
@click.option("--fail", is_flag=True, help="Exit with 1 if a run fails.")
def command(
    golden: str,
    schedules: int | None,
    switches: int | None,
    seed: int,
    check: str | None,
    hang_steps: int | None,
    summaries: tuple[str, ...],
    simulator: str | None,
    output: str | None,
    as_json: bool,
    fail: bool,
) -> None:
    """Find a schedule that fails, and name the concurrency bug.

    A trace that already fails is diagnosed as it is. For a failure with no race, it shows the chain back to the input.
    """
    from injector.criteria import Criteria
    from injector.races import races
    from injector.races.search import USUAL_SWITCHES
    from tracer.plugins import Plugin
    from tracer.text import printable
    from tracer.trace.file import Trace
    from tracer_cli import races_output
    from tracer_cli.progress import counting
    from tracer_cli.terminal import say

    trace = Trace(golden)
    with counting("schedules") as progress:
        found = races(
            trace, output, schedules=schedules, switches=USUAL_SWITCHES if switches is None else switches, seed=seed,
            criteria=Criteria(check=plugin_from(check), hang_steps=hang_steps),
            summaries=[Plugin.read(place) for place in summaries], simulator=plugin_from(simulator), progress=progress,
        )  # fmt: skip
    if as_json:
        for line in races_output.run_lines(found, trace) + races_output.origin_lines(found):
            say(line)
        click.echo(json.dumps([races_output.as_object(race) for race in found.races]))
    else:
        click.echo("\n".join(map(printable, races_output.lines(found, trace))))
    if fail and found.failure:
        raise click.exceptions.Exit(1)
