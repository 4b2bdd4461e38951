import re

import click

from tracer.errors import BadInput
from tracer.text import printable
from tracer_cli.terminal import say


def _step_range(text: str) -> tuple[int | None, int | None]:
    if not (match := re.fullmatch(r"(-?[0-9]{1,20})?:(-?[0-9]{1,20})?", text)):
        raise BadInput(f"--steps {text} is not FIRST:END, such as 1000:2000, :10 or -10:")
    first, end = (int(part) if part else None for part in match.groups())
    return first, end


@click.command("show")
@click.argument("path", metavar="TRACE")
@click.option("--steps", "span", default=":", metavar="FIRST:END", help="END is left out. -10: is the last ten.")
@click.option("--function", "functions", multiple=True, metavar="NAME", help="Only this function, file or library.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a step.")
def command(path: str, span: str, functions: tuple[str, ...], as_json: bool) -> None:
    """List a run's steps, with each operand's value before and after."""
    first, end = _step_range(span)

    from tracer.binary.program import Program
    from tracer.steps import step_range, steps
    from tracer.trace.file import Trace
    from tracer_cli.listing import json_line, listing
    from tracer_cli.wording import ending_text

    trace = Trace(path)
    program, total = Program.of(trace), trace.summary.steps
    chosen = steps(trace, first, end, program.select(functions) if functions else None)
    shown = False
    for line in map(json_line, chosen) if as_json else map(printable, listing(trace, program, chosen)):
        print(line)
        shown = True
    if not shown:
        say(f"No step matches, among the {total:,} of {path}")
    elif not as_json and total - 1 in step_range(trace, first, end):
        print(printable(f"The run ended after {total:,} steps: {ending_text(trace.summary.ending)}"))
