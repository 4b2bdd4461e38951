import time
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from tracer.errors import BadInput
from tracer_cli.completion import MODELS, PATH, models
from tracer_cli.criteria import (
    criteria_from,
    criteria_options,
    custom_model_option,
    plugin_from,
    simulator_option,
    swap_option,
)
from tracer_cli.terminal import examples, say

if TYPE_CHECKING:
    from injector.campaign.experiment import Experiment


def _experiments(golden: str, options: dict[str, Any]) -> "list[Experiment]":
    from injector.campaign.experiment import Experiment
    from injector.campaign.experiment_file import read_experiments
    from injector.campaign.plan import Plan
    from tracer.trace.file import Trace

    if golden.lower().endswith(".toml"):
        context = click.get_current_context()
        for option in context.command.params:
            if option.name in options and context.get_parameter_source(option.name) != ParameterSource.DEFAULT:
                name = "/".join(option.opts + option.secondary_opts)
                raise BadInput(f"an experiment file takes the place of {name}: set it there")
        return read_experiments(golden)
    names = ("model", "targets", "errors", "triggers", "sample", "margin", "seed", "fault_file", "shortcuts", "swaps")
    chosen = {name: options.pop(name) for name in names}
    chosen |= {name: plugin_from(options.pop(name)) for name in ("simulator", "custom_model")}
    plan = Plan(**chosen, pairs=options.pop("pairs"), criteria=criteria_from(options))
    return [Experiment(Trace(golden), plan)]


@click.command(
    "campaign",
    epilog=examples(
        "tracer campaign golden -o runs.db --model var --target sensor",
        "tracer campaign golden -o dest.db --model dest --sample 1000",
    ),
)
@click.argument("golden", type=PATH)
@click.option(
    "-o", "--output", required=True, type=PATH, metavar="RESULTS", help="The results file. The same command resumes it."
)
@click.option(
    "--model",
    metavar="MODEL",
    shell_complete=models,
    help=f"Try every fault of this kind: {', '.join(MODELS)}.",
)
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="NAME",
    help="A function, source file, library, variable, system call, register, or area such as [stack]. [own code]",
)
@click.option("--error", "errors", multiple=True, metavar="PATTERN", help="What goes wrong, such as bit=* or value=0.")
@click.option("--trigger", "triggers", multiple=True, metavar="PATTERN", help="When, such as step=* or on=read,hit=1.")
@click.option("--pairs", is_flag=True, help="Put two of the model's faults in each trial.")
@click.option("--sample", type=int, metavar="N", help="Try a uniform sample of N faults.")
@click.option(
    "--margin", type=float, metavar="PERCENT", help="Sample until every rate is known to within this many points."
)
@click.option("--seed", default=0, metavar="S", help="Picks the sample. [0]")
@click.option("--faults", "fault_file", type=PATH, metavar="FILE", help="Try the trials in this file, one a line.")
@click.option("--jobs", type=click.IntRange(1, 4096), metavar="N", help="Worker processes. [one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option(
    "--shortcuts/--no-shortcuts", default=True, help="Without them, every trial runs from first step to last."
)
@swap_option
@simulator_option
@custom_model_option
@criteria_options
def command(golden: str, output: str, jobs: int | None, scheduler: str | None, **options: Any) -> None:
    """Try many faults, and store each one's outcome. GOLDEN is a trace, or an experiment file (.toml)."""
    from injector.campaign.campaign import run_experiments
    from tracer_cli.progress import ProgressBar, outcomes_text

    started = time.monotonic()
    with closing(ProgressBar()) as bar:
        run_experiments(
            _experiments(golden, options), output, jobs=jobs, scheduler=scheduler, progress=bar.show
        ).close()
    seconds = time.monotonic() - started
    say(f"{bar.counts.total():,} trials in {output}, after {seconds:.1f} s: {outcomes_text(bar.counts)}")
