"""A report for a reader."""

import itertools
import posixpath
import shlex
from collections.abc import Iterator, Sequence

from injector.results.coverage import Line
from injector.results.report import Campaign, Report, Tally
from propagate.outcome import Outcome
from tracer.text import printable, some
from tracer_cli.figures import figure_rows, figures_table, shares_sentence
from tracer_cli.tables import print_tables
from tracer_cli.terminal import print_table


def _rate(tally: Tally, outcome: Outcome) -> str:
    return "" if (rate := tally.rate(outcome)) is None else f"{rate:.2%}"


def _interval(tally: Tally, outcome: Outcome) -> str:
    return "{:.2%} to {:.2%}".format(*interval) if (interval := tally.interval(outcome)) else ""


def _weighted(tally: Tally, outcome: Outcome) -> str:
    return f"{tally.weighted.rates[outcome]:.2%}" if tally.weighted and outcome.is_rated else ""


def _print_campaign(campaign: Campaign, tally: Tally) -> None:
    settings = campaign.settings
    drawn = f"a sample of {settings['space']:,}" if tally.sampled else "all" if tally.finished else "some of those"
    origin = f"from {settings['fault_file']}" if settings["fault_file"] else f"{drawn} in {settings['faults']}"
    origin += "" if tally.finished else ". UNFINISHED: these are the earliest, and their rates hold for no others"
    print(printable(f"{campaign.name}: {tally.trials:,} {tally.model} faults, {origin}"))
    if settings["swaps"]:
        print(f"Re-encoded: {printable(' '.join(settings['swaps']))}")
    print(printable(f"Golden run: {shlex.join(settings['command'])} ({settings['golden_steps']:,} steps)"), end="\n\n")
    rows = [["outcome", "count", "rate", "95% interval", "in the whole space"]]
    for outcome in Outcome:
        estimate = f"about {tally.counts[outcome] / tally.trials * settings['space']:,.0f}"
        rows.append([outcome, f"{tally.counts[outcome]:,}", _rate(tally, outcome), _interval(tally, outcome), estimate])
    rows = rows if tally.sampled else [row[:3] for row in rows]
    if tally.weighted:
        column = ["weighted rate", *(_weighted(tally, outcome) for outcome in Outcome)]
        rows = [[*row, cell] for row, cell in zip(rows, column, strict=True)]
    print_table(rows)
    if tally.weighted:
        print(f"\n{shares_sentence(tally.weighted)}")
    print()
    print_table(list(figure_rows(tally.figures)), (0, 2))
    print()


def _print_groups(by: str, tallies: Sequence[Tally]) -> None:
    title = f"{tallies[0].model} faults in {tallies[0].experiment}{'' if tallies[0].finished else ' (UNFINISHED)'}"
    seen = [outcome for outcome in Outcome if any(tally.counts[outcome] for tally in tallies)]
    print(printable(f"{title}, by {by}, most failures (sdc, crash and hang) first:"), end="\n\n")
    rows = [[by, "trials", *(title for outcome in seen for title in (outcome, "", "", ""))]]
    for tally in tallies:
        cells = (
            (
                f"{tally.counts[o]:,}",
                _rate(tally, o),
                f"({text})" if (text := _interval(tally, o)) else "",
                f"weighted {rate}" if (rate := _weighted(tally, o)) else "",
            )
            for o in seen
        )
        rows.append([str(tally.group), f"{tally.trials:,}", *itertools.chain(*cells)])
    print_table(list(zip(*(column for column in zip(*rows, strict=True) if any(column)), strict=True)))
    print()
    print_tables([figures_table(by, tallies)])


def _line_ranges(lines: Sequence[Line]) -> Iterator[str]:
    for (path, _), run in itertools.groupby(enumerate(lines), lambda pair: (pair[1].path, pair[1].line - pair[0])):
        numbers = [line.line for _, line in run]
        yield f"{posixpath.basename(path)}:{numbers[0]}" + (f"-{numbers[-1]}" if len(numbers) > 1 else "")


def _print_headers(report: Report) -> None:
    if report.headers and not all(campaign.settings["targets"] for campaign in report.campaigns):
        names = some([*map(posixpath.basename, report.headers)], 3)
        advice = "A campaign with --target FILE keeps only the functions of your file, with what is inlined in them"
        print(printable(f"Own code includes what was compiled from system headers: {names}. {advice}."))


def _print_inputs(report: Report) -> None:
    if report.inputs == 1 and any(campaign.tallies for campaign in report.campaigns):
        print("These rates hold for this input alone. Others can differ by more than any interval: report several.")
    elif report.spreads:
        print(f"Between the {report.inputs} inputs:\n")
        rows = [
            [
                f"{s.outcome}: {s.model} in {s.faults}",
                f"{s.least:.2%}",
                f"{s.greatest:.2%}",
                f"{100 * (s.greatest - s.least):.2f}",
            ]
            for s in report.spreads
            if s.greatest
        ]
        print_table([["outcome", "least", "greatest", "points apart"], *rows])
        print()
    if lines := report.unreached_lines:
        print(
            printable(
                f"No input reached {len(lines):,} of {report.line_count:,} lines: {some(list(_line_ranges(lines)))}"
            )
        )
    if branches := report.one_way_branches:
        places = [f"{branch.place} {'always' if branch.taken else 'never'} taken" for branch in branches]
        print(printable(f"Branches that went only one way ({len(branches):,}): {some(places, 6)}"))


def print_report(report: Report) -> None:
    for campaign in report.campaigns:
        for tally in campaign.tallies:
            _print_campaign(campaign, tally)
    for _, tallies in itertools.groupby(report.groups, lambda tally: (tally.experiment, tally.model)):
        _print_groups(" / ".join(report.keys), list(tallies))
    _print_headers(report)
    _print_inputs(report)
