"""The wording and tables of `tracer detectors`, for the terminal and the page."""

from collections.abc import Iterator

from injector.detectors.advice import Advice
from injector.detectors.evaluation import Evaluation, Kind, Scored
from injector.detectors.scores import Caught, Score
from injector.results.tables import Cell, Chart, Column, Table, Unit
from tracer.text import printable, some
from tracer_cli.progress import outcomes_text
from tracer_cli.tables import print_tables
from tracer_cli.terminal import counted


def _interval(caught: Caught) -> str:
    return "{:.1%} to {:.1%}".format(*caught.interval) if caught.interval else ""


def _share_of(caught: Caught, thing: str) -> str:
    if caught.rate is None:
        return f"an unknown share of {thing}s, as that half has none"
    return f"{caught.rate:.1%} ({_interval(caught)}) of {counted(caught.whole, thing)}"


def scope(evaluation: Evaluation) -> str:
    count = evaluation.outcomes.total()
    faults = f"all {counted(count, 'fault')} with an outcome"
    if count < evaluation.population:
        faults = f"a seeded sample of {count:,} of the {evaluation.population:,} faults with an outcome"
    trained, checked = (some([*map(str, paths)], 6) for paths in (evaluation.trained_on, evaluation.checked_on))
    checking = f" Checked for false alarms on {checked}." if checked else ""
    return f"Scored on {faults}: {outcomes_text(evaluation.outcomes)}. Trained on {trained}.{checking}"


def cautions(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.trains_on_golden:
        yield (
            "The detectors were trained on the very input that they are scored on, which flatters those that learn. "
            "Name only other inputs with --train."
        )
    if not evaluation.checked_on:
        yield "False alarms were not measured: name fault-free runs of other inputs with --check."
    if count := int(evaluation.measured.fires_in_golden.sum()):
        yield f"Checks that fire in the fault-free golden run are credited with no fault. There are {count:,}."
    if idle := [one.name for one in evaluation.scores if not one.score.checks and one.kind != Kind.COMBINATION]:
        hint = "" if any(check.source for check in evaluation.measured.panel.checks) else " Most need a build with -g."
        yield f"These found nothing to check in this program, so they catch nothing: {', '.join(idle)}.{hint}"
    if len(models := sorted(set(evaluation.measured.trials["model"].tolist()))) > 1:
        yield f"These rates pool faults of several models ({', '.join(models)}): --model scores one alone."
    if evaluation.measured.trials["repeats"].any() and any(one.name == "recomputation" for one in evaluation.scores):
        yield "Recomputation may catch more than is shown: it knows only the first write that `every=` corrupts."
    if evaluation.has_classes:
        yield "A class of equivalent faults is run as its latest member, and counts with that one's alarms and latency."


def _name(scored: Scored) -> str:
    return f"{scored.name} *" if scored.kind == Kind.IDEAL else scored.name


def _coverage(evaluation: Evaluation) -> Table:
    sampled = any(one.score.coverage.interval for one in evaluation.scores)
    columns, note = (
        [Column("detector")],
        "The share of all failures (SDCs, crashes and hangs) and of SDCs that it catches.",
    )
    for title in ("failures", "SDCs"):
        columns += [Column(title, Unit.SHARE, True), *[Column(f"{title}, 95%", Unit.NUMBER)] * sampled]
    rows: list[list[Cell]] = []
    for one in evaluation.scores:
        shares = [(caught.rate, *[_interval(caught)] * sampled) for caught in (one.score.coverage, one.score.sdcs)]
        rows.append([_name(one), *(cell for cells in shares for cell in cells), one.summary])
    if any(one.kind == Kind.IDEAL for one in evaluation.scores):
        note += " One with a * sees the golden run, so no program can have it."
    return Table("coverage", "Coverage", note, [*columns, Column("what it checks")], rows, Chart.BARS)


def _timing(evaluation: Evaluation) -> Table:
    note = (
        "The share of failures that it catches before the error spreads (a second variable goes wrong, or the run "
        "leaves the golden path) and before any wrong output, and its share of crashes and of hangs. "
        "Latency is in steps."
    )
    shares = (Column(title, Unit.SHARE) for title in ("before spread", "before output", "before crash", "hangs"))
    columns = [Column("detector"), *shares, Column("median latency", Unit.COUNT), Column("95% within", Unit.COUNT)]

    def cells(score: Score) -> list[Cell]:
        rates = (one.rate for one in (score.before_spread, score.before_output, score.before_crash, score.hangs))
        return [*rates, score.latency and score.latency.median, score.latency and score.latency.p95]

    return Table("timing", "How soon", note, columns, [[_name(one), *cells(one.score)] for one in evaluation.scores])


def _price(evaluation: Evaluation) -> Table:
    note = (
        "False alarms are the --check inputs that raise one. Benign is the share of harmless faults that it stops. "
        "Evaluations are of its checks in the golden run. A recomputation counts one for each instruction of its "
        "slice, and an audit one for each word."
    )
    columns = [
        *(Column("detector"), Column("false alarms", Unit.NUMBER), Column("checks that raise them", Unit.COUNT)),
        *(Column("checks that fire in golden", Unit.COUNT), Column("benign", Unit.SHARE), Column("checks", Unit.COUNT)),
        *(Column("evaluations", Unit.COUNT), Column("of golden steps", Unit.SHARE)),
    ]

    def cells(score: Score) -> list[Cell]:
        inputs = len(evaluation.checked_on)
        false = f"{score.false_alarms} of {inputs}" if inputs else "not measured", score.false_checks
        cost = score.cost, score.cost / evaluation.measured.golden_steps
        return [*false, score.golden_alarms, score.benign.rate, score.checks, *cost]

    table = Table(
        "price", "At what price", note, columns, [[_name(one), *cells(one.score)] for one in evaluation.scores]
    )
    shown = [n for n in range(len(columns)) if any(row[n] is not None for row in table.rows)]
    return table._replace(columns=[columns[n] for n in shown], rows=[[row[n] for n in shown] for row in table.rows])


def _order(evaluation: Evaluation) -> Table:
    note = (
        "Each adds the most failures to those above it, with its checks that raised no false alarm. "
        "Chosen on one half of the faults, and scored on the other."
    )
    shares = Column("failures so far", Unit.SHARE), Column("SDCs so far", Unit.SHARE)
    rows: list[list[Cell]] = [[name, one.coverage.rate, one.sdcs.rate, one.cost] for name, one in evaluation.order]
    return Table("order", "Detectors together", note, [Column("add"), *shares, Column("evaluations", Unit.COUNT)], rows)


def _advice_note(advice: Advice, checked: bool) -> str:
    score, thing = advice.score, "assertion" if advice.budget.assertions else "check"
    limits = f"{counted(advice.budget.checks, thing)} and {counted(advice.evaluations, 'evaluation')}"
    limits += f" ({advice.budget.percent:g}% of the golden run's steps)"
    if advice.budget.benign < 100:
        limits += f", stopping at most {advice.budget.benign:g}% of benign trials"
    left_out = f" False alarms ruled out {counted(advice.left_out, thing)}." if advice.left_out else ""
    if not advice.checks:
        goal = "SDC" if advice.budget.assertions and advice.budget.goal == "sdc" else "failure"
        return f"Within {limits}, nothing catches any {goal} in the half of the faults that is chosen on.{left_out}"
    trust = "other inputs may still raise false alarms" if checked else "their false alarms are unknown"
    benign = f" They stop {score.benign.rate:.1%} of benign trials." if score.benign.whole else ""
    return (
        f"The best within {limits}, chosen on one half of the faults. On the other half they catch "
        f"{_share_of(score.sdcs, 'SDC')} and {_share_of(score.coverage, 'failure')}, for "
        f"{counted(score.cost, 'evaluation')}; {trust}.{benign}{left_out}"
    )


def advice_table(evaluation: Evaluation) -> Table:
    columns = [
        *(Column("line"), Column("rank", Unit.COUNT), Column("SDCs so far", Unit.SHARE)),
        *(
            Column("failures so far", Unit.SHARE),
            Column("evaluations", Unit.COUNT),
            Column("detector"),
            Column("check"),
        ),
    ]
    rows: list[list[Cell]] = [
        [str(one.source or "(none)"), rank, so_far.sdcs.rate, so_far.coverage.rate, cost, one.detector, one.description]
        for one, cost, rank, so_far in evaluation.advice.checks
    ]
    return Table("advice", "Advice", _advice_note(evaluation.advice, bool(evaluation.checked_on)), columns, rows)


def assertion_lines(advice: Advice) -> list[str]:
    """C, with a comment on where each goes."""
    lines, place = [], None
    for check in (one.check for one in advice.checks if one.check.assertion):
        where = f"/* {'at' if check.assertion.endswith('*/') else 'before'} {check.source} */"
        if where != place:
            lines.append(place := where)
        lines += check.assertion.splitlines()
    return lines


def score_tables(evaluation: Evaluation) -> list[Table]:
    order = [_order(evaluation)] if evaluation.order else []
    return [_coverage(evaluation), _timing(evaluation), _price(evaluation), *order, *evaluation.tables]


def print_evaluation(evaluation: Evaluation) -> None:
    print(*map(printable, [scope(evaluation), *cautions(evaluation)]), sep="\n", end="\n\n")
    print_tables([*score_tables(evaluation), advice_table(evaluation)])
    if lines := assertion_lines(evaluation.advice):
        print("To paste, with <assert.h>, from the last line up. `--patch FILE` does it for you:", end="\n\n")
        print(*map(printable, lines), sep="\n")
