import sys
from contextlib import closing

import click

from tracer_cli.completion import PATH
from tracer_cli.terminal import examples, say


@click.command("export", epilog=examples("tracer export runs.db > runs.csv"))
@click.argument("results", type=PATH)
def command(results: str) -> None:
    """Print a campaign's trials as CSV."""
    from injector.results.export import export
    from injector.results.file import Results

    with closing(Results(results)) as opened:
        if not opened.is_finished:
            say(f"{results} is unfinished: the same `tracer campaign` command resumes it")
        export(opened, sys.stdout)
