import time
from contextlib import closing
from typing import Any

import click

from tracer_cli.criteria import criteria_from, criteria_options
from tracer_cli.terminal import say


@click.command("campaign")
@click.argument("golden")
@click.option("-o", "--output", required=True, metavar="RESULTS", help="The results file. The same command resumes it.")
@click.option("--model", metavar="MODEL", help="encoding or dest: try every fault of this kind.")
@click.option(
    "--target", "targets", multiple=True, metavar="NAME", help="A function, source file or library. [own code]"
)
@click.option("--sample", type=int, metavar="N", help="Try a uniform sample of N faults.")
@click.option(
    "--margin", type=float, metavar="PERCENT", help="Sample until every rate is known to within this many points."
)
@click.option("--seed", default=0, metavar="S", help="Picks the sample. [0]")
@click.option("--faults", "fault_file", metavar="FILE", help="Try the trials in this file, one a line.")
@click.option("--jobs", type=click.IntRange(1, 4096), metavar="N", help="Worker processes. [one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option(
    "--shortcuts/--no-shortcuts", default=True, help="Without them, every trial runs from first step to last."
)
@criteria_options
def command(golden: str, output: str, jobs: int | None, scheduler: str | None, **options: Any) -> None:
    """Try many faults, and store each one's outcome."""
    from injector.campaign.campaign import run_campaign
    from injector.campaign.plan import Plan
    from tracer.trace.file import Trace
    from tracer_cli.progress import ProgressBar, outcomes_text

    chosen = ("model", "targets", "sample", "margin", "seed", "fault_file", "shortcuts")
    plan = Plan(**{name: options.pop(name) for name in chosen}, criteria=criteria_from(options))
    started = time.monotonic()
    with closing(ProgressBar()) as bar:
        run_campaign(Trace(golden), output, plan, jobs=jobs, scheduler=scheduler, progress=bar.show).close()
    seconds = time.monotonic() - started
    say(f"{bar.counts.total():,} trials in {output}, after {seconds:.1f} s: {outcomes_text(bar.counts)}")
