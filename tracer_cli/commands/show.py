import re
from collections.abc import Iterable

import click

from tracer.errors import BadInput
from tracer.text import printable
from tracer_cli.completion import PATH
from tracer_cli.terminal import examples, say


def _step_range(text: str) -> tuple[int | None, int | None]:
    if not (match := re.fullmatch(r"(-?[0-9]{1,20})?:(-?[0-9]{1,20})?", text)):
        raise BadInput(f"--steps {text} is not FIRST:END, such as 1000:2000, :10 or -10:")
    first, end = (int(part) if part else None for part in match.groups())
    return first, end


@click.command("show", epilog=examples("tracer show golden --function filter", "tracer show golden --steps -10:"))
@click.argument("path", type=PATH, metavar="TRACE")
@click.option("--steps", "span", default=":", metavar="FIRST:END", help="END is left out. -10: is the last ten.")
@click.option("--function", "functions", multiple=True, metavar="NAME", help="Only this function, file or library.")
@click.option("--thread", type=click.IntRange(0), metavar="N", help="Only this thread. The first is 0.")
@click.option("--calls", is_flag=True, help="List library calls, system calls and signals, with the memory they touch.")
@click.option(
    "--summaries", multiple=True, type=PATH, metavar="FILE.py:NAME", help="With --calls: summaries of more functions."
)
@click.option("--json", "as_json", is_flag=True, help="One JSON object a step or call.")
def command(
    path: str,
    span: str,
    functions: tuple[str, ...],
    thread: int | None,
    calls: bool,
    summaries: tuple[str, ...],
    as_json: bool,
) -> None:
    """List a run's steps, with each operand's value before and after."""
    first, end = _step_range(span)
    if summaries and not calls:
        raise BadInput("--summaries is for the list of calls: add --calls")

    from propagate.call_list import list_calls
    from propagate.summaries import load_summaries
    from tracer.binary.program import Program
    from tracer.plugins import Plugin
    from tracer.steps import step_range, steps
    from tracer.trace.file import Trace
    from tracer_cli.call_listing import call_json, call_line
    from tracer_cli.listing import json_line, listing
    from tracer_cli.wording import ending_text

    trace = Trace(path)
    program, total = Program.of(trace), trace.summary.steps
    if thread is not None and thread >= trace.summary.threads:
        raise BadInput(f"{path} has no thread {thread}: its last is {trace.summary.threads - 1}")
    within = program.select(functions) if functions else None
    if calls:
        listed = list_calls(trace, first, end, within, load_summaries(*map(Plugin.read, summaries)))
        listed = [call for call in listed if thread in (None, call.thread)]
        lines: Iterable[str] = (call_json(program, call) if as_json else call_line(program, call) for call in listed)
    else:
        chosen = steps(trace, first, end, within, thread)
        lines = (
            (json_line(step, trace.summary.threads > 1) for step in chosen)
            if as_json
            else listing(trace, program, chosen)
        )
    shown = False
    for line in lines if as_json else map(printable, lines):
        print(line)
        shown = True
    if not shown:
        say(f"No call matches in {path}" if calls else f"No step matches, among the {total:,} of {path}")
    elif not as_json and total - 1 in step_range(trace, first, end):
        print(printable(f"The run ended after {total:,} steps: {ending_text(trace.summary.ending)}"))
