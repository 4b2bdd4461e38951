"""`tracer drive`: how does one function take bad values?"""

import json

import click

from tracer.errors import BadInput
from tracer.text import printable
from tracer_cli.completion import PATH
from tracer_cli.criteria import plugin_from, simulator_option
from tracer_cli.terminal import examples


def _values(pairs: tuple[str, ...]) -> dict[str, str]:
    if bad := [pair for pair in pairs if "=" not in pair[1:]]:
        raise BadInput(f"--value {bad[0]} is not ARGUMENT=VALUE")
    return {name.strip(): value for name, value in (pair.split("=", 1) for pair in pairs)}


@click.command("drive", epilog=examples("tracer drive golden printf --kind pool"))
@click.argument("source", type=PATH, metavar="GOLDEN|LIBRARY")
@click.argument("function")
@click.option("--prototype", metavar="C", help="The function's declaration, where there is no debug information.")
@click.option(
    "--value", "values", multiple=True, metavar="ARGUMENT=VALUE", help='A valid value: n=3, s="a", h=open(1).'
)
@click.option("--setup", multiple=True, metavar="CALL", help="Make this call first: init(4).")
@click.option("--at", metavar="PLACE", help="Call from here in the golden run. [the function's own call, or main]")
@click.option("--hit", type=click.IntRange(1), default=1, metavar="N", help="Take the Nth call, or Nth hit of --at.")
@click.option(
    "--error", "errors", multiple=True, metavar="RULE",
    help="An error return: negative, null, nan, errno, zero, nonzero, exit or a value. [the first four]",
)  # fmt: skip
@click.option("--target", "targets", multiple=True, metavar="NAME", help="Only this argument, or p->member.")
@click.option("--kind", "kinds", multiple=True, type=click.Choice(["pool", "bits", "random"]), help="Only such values.")
@click.option("--draws", type=click.IntRange(0, 1_000_000), default=8, metavar="N", help="Random values a target. [8]")
@click.option("--seed", default=0, metavar="S", help="Of the random values. [0]")
@click.option("--elements", type=click.IntRange(0), default=1, metavar="N", help="To corrupt behind a pointer. [1]")
@click.option("--hang-steps", type=click.IntRange(1), metavar="N", help="A call that runs longer is a hang.")
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Worker processes. [one for each core]")
@click.option("--sysroot", type=click.Path(exists=True, file_okay=False), help="Look here first for a library's needs.")
@simulator_option
@click.option("--replay", metavar="CASE", help="Record one case, such as text=null or valid, as a trace.")
@click.option("-o", "--output", type=PATH, metavar="TRACE", help="The trace that --replay writes.")
@click.option("--all", "whole", is_flag=True, help="Give every case a row of its own.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    source: str, function: str, prototype: str | None, values: tuple[str, ...], setup: tuple[str, ...], at: str | None,
    hit: int, errors: tuple[str, ...], targets: tuple[str, ...], kinds: tuple[str, ...], draws: int, seed: int,
    elements: int, hang_steps: int | None, jobs: int | None, sysroot: str | None, simulator: str | None,
    replay: str | None, output: str | None, whole: bool, as_json: bool,
) -> None:  # fmt: skip
    """Call one function with bad values, and judge how it takes them."""
    if (replay is None) != (output is None):
        raise BadInput("--replay and -o go together")
    if replay and as_json:
        raise BadInput("--replay writes a trace, and no JSON: read it with `tracer show --json`")
    given = _values(values)

    from injector.robustness.driver import KINDS, CallPlan, drive, replay_case
    from tracer_cli import drive_output

    plan = CallPlan(
        prototype=prototype, values=given, setup=setup, at=at, hit=hit, elements=elements, errors=errors,
        hang_steps=hang_steps,
    )  # fmt: skip
    if replay is not None and output is not None:
        trace = replay_case(source, function, replay, output, plan, sysroot=sysroot, simulator=plugin_from(simulator))
        print(printable(drive_output.replay_text(trace)))
        return
    found = drive(
        source, function, plan, targets=targets, kinds=kinds or KINDS, draws=draws, seed=seed, jobs=jobs,
        sysroot=sysroot, simulator=plugin_from(simulator),
    )  # fmt: skip
    if as_json:
        print(json.dumps(drive_output.json_object(found), indent=2))
    else:
        drive_output.print_robustness(found, whole)
