"""The wording of activation, detection, latent errors and weights, for the report's text and its page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from injector.results.detection import Figures, Share
from injector.results.report import Tally
from injector.results.tables import Cell, Column, Table, Unit
from injector.results.weights import Weighted


class Figure(NamedTuple):
    name: str
    value: str
    meaning: str


def _rate(share: Share) -> str:
    if share.rate is None:
        return ""
    return f"{share.rate:.2%}" + (" ({:.2%} to {:.2%})".format(*share.interval) if share.interval else "")


def _share(name: str, share: Share, meaning: str) -> Figure:
    return Figure(name, _rate(share) or "none", f"{share.part:,} of {share.whole:,} {meaning}")


def figure_rows(figures: Figures) -> Iterator[Figure]:
    yield _share("activation", figures.activation, "faults took effect")
    if figures.coverage:
        yield _share("coverage", figures.coverage, "faults that were not benign were detected")
    if figures.timely_coverage:
        meaning = f"were detected within {figures.deadline:,} steps, and {figures.late:,} late"
        yield _share("timely coverage", figures.timely_coverage, meaning)
    if one := figures.latency:
        meaning = f"median; from {one.least:,} to {one.greatest:,}, mean {one.mean:,.1f}, 95% within {one.p95:,}"
        yield Figure("detection latency", f"{one.median:,} steps", meaning)
    if figures.latent:
        yield _share("latent", figures.latent, "benign faults left a global wrong")
    else:
        yield Figure("latent", "not known", "it needs a program built with -g, and a campaign run by 0.2.0 or later")


def shares_sentence(weighted: Weighted) -> str:
    shares = ", ".join(f"{operator} {share:.1%}" for operator, share in weighted.shares.items())
    return f"Each operator's own rate counts by its share, however many sites it has: {shares}"


def _cells(figures: Figures) -> dict[Column, Cell]:
    latency, latent = figures.latency, figures.latent
    return {
        Column("activation", Unit.SHARE): figures.activation.rate,
        Column("coverage", Unit.SHARE): figures.coverage and figures.coverage.rate,
        Column("timely coverage", Unit.SHARE): figures.timely_coverage and figures.timely_coverage.rate,
        Column("late", Unit.COUNT): figures.late,
        Column("median latency", Unit.COUNT): latency and latency.median,
        Column("greatest latency", Unit.COUNT): latency and latency.greatest,
        Column("latent", Unit.COUNT): latent and latent.part,
        Column("of the benign", Unit.SHARE): latent and latent.rate,
    }


def figures_table(by: str, tallies: Sequence[Tally]) -> Table:
    """A figure that no group has is left out."""
    cells = [_cells(tally.figures) for tally in tallies]
    columns = [column for first in cells[:1] for column in first if any(row[column] is not None for row in cells)]
    rows = [[str(one.group), *(row[column] for column in columns)] for one, row in zip(tallies, cells, strict=True)]
    return Table("figures", f"Activation, detection and latent errors, by {by}", "", [Column(by), *columns], rows)
