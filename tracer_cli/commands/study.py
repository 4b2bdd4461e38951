import json
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from tracer_cli.completion import PATH
from tracer_cli.criteria import criteria_from, criteria_options, plugin_from, simulator_option
from tracer_cli.terminal import examples, say


@click.command("study", epilog=examples("tracer study golden -o study --sample 50 --no-defences"))
@click.argument("goldens", nargs=-1, required=True, type=PATH, metavar="GOLDEN...")
@click.option("-o", "--output", required=True, type=PATH, metavar="FOLDER", help="For the results and study.html.")
@click.option("--sample", type=int, metavar="N", help="At most N faults of each model in a program. [200,000]")
@click.option("--seed", default=0, metavar="S", help="Picks the samples. [0]")
@click.option("--defences/--no-defences", default=True, help="Measure re-encodings, and search for better ones.")
@click.option("--jobs", type=click.IntRange(1, 4096), metavar="N", help="Worker processes. [one for each core]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@simulator_option
@criteria_options
def command(goldens: tuple[str, ...], output: str, sample: int | None, as_json: bool, **options: Any) -> None:
    """Run the published study of encoding faults on your programs."""
    from injector.study.study import USUAL_SAMPLE, run_study
    from tracer.trace.file import Trace
    from tracer_cli.page import write_tables_page
    from tracer_cli.page.document import check_replaceable
    from tracer_cli.progress import ProgressBar
    from tracer_cli.tables import print_tables, tables_json

    started, page = time.monotonic(), Path(output, "study.html")
    if page.exists():
        check_replaceable(page)
    chosen = {name: options.pop(name) for name in ("seed", "defences", "jobs")}
    chosen |= {"simulator": plugin_from(options.pop("simulator")), "sample": USUAL_SAMPLE if sample is None else sample}
    with closing(ProgressBar()) as bar:

        def announce(stage: str) -> None:
            bar.close()
            say(stage)

        traces, criteria = list(map(Trace, goldens)), criteria_from(options)
        study = run_study(traces, output, criteria=criteria, progress=bar.show, announce=announce, **chosen)
    write_tables_page(page, "The encoding study", study.tables)
    if as_json:
        print(json.dumps(tables_json(study.tables), indent=2))
    else:
        print_tables(study.tables)
    say(
        f"{study.encoding_faults:,} encoding faults, {study.dest_faults:,} dest faults and {study.defence_trials:,} "
        f"trials of defences, in {time.monotonic() - started:.0f} s. The charts are in {page}"
    )
