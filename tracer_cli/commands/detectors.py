"""`tracer detectors`: which check, placed where, catches the most for the least."""

import json
import sys
from contextlib import closing, redirect_stdout
from typing import Any

import click

from tracer.errors import BadInput
from tracer.files import refuse_overwriting, replacing
from tracer_cli.completion import PATH, models
from tracer_cli.criteria import custom_model_option, plugin_from, simulator_option
from tracer_cli.detector_options import detector_options, setup_from, take_detector_options
from tracer_cli.terminal import examples, say


@click.command("detectors", epilog=examples("tracer detectors runs.db --sample 20 --assertions --patch advice.diff"))
@click.argument("results", type=PATH)
@detector_options
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of the detectors and combinations.")
@click.option("--full-json", is_flag=True, help="Print everything, with the advice, as one JSON object.")
@click.option(
    "--patch", "patch_file", type=PATH, metavar="FILE", help="Write the advised assertions as a diff for `patch -p0`."
)
@click.option("--experiment", metavar="NAME", help="Keep the trials of one experiment.")
@click.option("--model", metavar="MODEL", shell_complete=models, help="Keep the trials of one fault model.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Use a uniform sample of N faults. [up to 2,000]")
@click.option("--all", "whole", is_flag=True, help="Use every fault.")
@click.option("--seed", default=0, metavar="S", help="Picks the sample and its halves. [0]")
@click.option("--jobs", type=click.IntRange(1, 4096), metavar="N", help="Worker processes. [one for each core]")
@click.option("--golden", type=PATH, metavar="TRACE", help="The golden run, if it has moved.")
@simulator_option
@custom_model_option
def command(results: str, as_json: bool, full_json: bool, whole: bool, golden: str | None, **options: Any) -> None:
    """Advise which checks to add. It tries error detectors against a campaign's faults."""
    from injector.detectors.evaluation import evaluate_detectors
    from injector.results.file import Results
    from injector.signatures import Inquiry
    from propagate.detectors.pasting import patch
    from tracer.trace.file import Trace
    from tracer_cli import detectors_json, detectors_text
    from tracer_cli.graph_output import Bar

    if whole and options["sample"]:
        raise BadInput("give --sample or --all, and not both")
    patch_file = options.pop("patch_file")
    setup = setup_from(take_detector_options(options), whole)
    options |= {name: plugin_from(options[name]) for name in ("simulator", "custom_model")}
    inquiry = Inquiry(golden=Trace(golden) if golden else None, **options)
    with closing(Results(results)) as opened, closing(Bar()) as bar, redirect_stdout(sys.stderr):
        evaluation = evaluate_detectors(opened, setup, inquiry, bar.show)
        if not opened.is_finished:
            say(f"{results} is unfinished, so its rates are biased: the same `tracer campaign` command resumes it")
        if patch_file:
            checks = [advised.check for advised in evaluation.advice.checks]
            sources = [check.source.path for check in evaluation.measured.panel.checks if check.source]
            runs = [
                *(one.settings["golden"] for one in opened.experiments),
                golden or results,
                *evaluation.trained_on,
                *evaluation.checked_on,
            ]
            refuse_overwriting([patch_file], {results, *runs, *sources})
            with replacing(patch_file) as file:
                file.write(patch(checks))
            say(f"{patch_file} has {sum(bool(check.edits) for check in checks)} of the {len(checks)} advised checks")
    if as_json or full_json:
        for sentence in (detectors_text.scope(evaluation), *detectors_text.cautions(evaluation)):
            say(sentence)
        print(json.dumps((detectors_json.whole_object if full_json else detectors_json.detector_list)(evaluation)))
    else:
        detectors_text.print_evaluation(evaluation)
