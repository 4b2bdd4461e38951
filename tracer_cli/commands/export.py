import sys
from contextlib import closing

import click

from tracer_cli.terminal import say


@click.command("export")
@click.argument("results")
def command(results: str) -> None:
    """Print a campaign's trials as CSV."""
    from injector.results.export import export
    from injector.results.file import Results

    with closing(Results(results)) as opened:
        if not opened.is_finished:
            say(f"{results} is unfinished: the same `tracer campaign` command resumes it")
        export(opened, sys.stdout)
