"""`tracer compare`: did the hardening help?"""

import json
import sys

import click

from tracer_cli.completion import PATH
from tracer_cli.terminal import examples, say, silence

GATE_FAILED = 1


@click.command("compare", epilog=examples("tracer compare runs.db hardened.db --failure sdc --threshold 0"))
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
@click.option(
    "--threshold", type=float, metavar="PERCENT", help="Exit with 1 if failures surely grew by more than this."
)
@click.option(
    "--failure",
    "failures",
    multiple=True,
    type=click.Choice(["sdc", "crash", "hang"]),
    help="Count only these as failures. [all three]",
)
@click.option("--all", "whole", is_flag=True, help="List every function, however many.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    before: str, after: str, threshold: float | None, failures: tuple[str, ...], whole: bool, as_json: bool
) -> None:
    """Say whether hardening helped. It compares two campaigns' failures, each scaled to its fault space."""
    from injector.results.compare import compare
    from propagate.outcome import FAILURES, Outcome
    from tracer_cli import compare_output

    made = compare(before, after, threshold, [*map(Outcome, failures)] or FAILURES)
    try:
        if as_json:
            print(json.dumps(compare_output.json_object(made), indent=2))
        else:
            compare_output.print_comparison(made, whole)
        sys.stdout.flush()
    except BrokenPipeError:  # a reader such as `head` must not turn a failed gate into a pass
        silence(sys.stdout)
    if made.failed:
        say(f"tracer: the change in failures is above the threshold of {threshold:+g}%")
        raise click.exceptions.Exit(GATE_FAILED)
