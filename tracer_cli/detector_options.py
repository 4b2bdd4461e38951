"""The options that `detectors` and `report --html` share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from tracer.plugins import Plugin
from tracer_cli.completion import PATH

if TYPE_CHECKING:
    from injector.detectors.evaluation import Setup

_OPTIONS = [
    click.option(
        "--train", multiple=True, type=PATH, metavar="TRACE", help="A fault-free run to learn from. [the golden run]"
    ),
    click.option(
        "--check", multiple=True, type=PATH, metavar="TRACE", help="A run of another input, to count false alarms in."
    ),
    click.option(
        "--detector", "custom", multiple=True, type=PATH, metavar="FILE.py:CLASS", help="Add a detector of your own."
    ),
    click.option("--only", multiple=True, metavar="NAME", help="Try only these detectors."),
    click.option("--combine", multiple=True, metavar="NAME+NAME", help="Also score these detectors together."),
    click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Such as watchdog.timeout=5000."),
    click.option(
        "--budget",
        "percent",
        type=float,
        metavar="PERCENT",
        help="Advise so many evaluations for 100 golden steps. [5]",
    ),
    click.option("--max-checks", "checks", type=click.IntRange(1), metavar="N", help="Advise at most N checks. [10]"),
    click.option(
        "--max-benign", "benign", type=float, metavar="PERCENT", help="Advice may stop so many harmless faults. [100]"
    ),
    click.option("--goal", type=click.Choice(["sdc", "failures"]), help="What the advice catches first. [sdc]"),
    click.option("--assertions", is_flag=True, default=None, help="Advise only checks that can be pasted as C."),
]


def detector_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def take_detector_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those that were given. All are removed from `options`."""
    names = ["train", "check", "custom", "only", "combine", "settings"]
    names += ["percent", "checks", "benign", "goal", "assertions"]
    return {name: value for name in names if (value := options.pop(name)) not in (None, ())}


def setup_from(given: dict[str, Any], whole: bool = False) -> "Setup":
    from injector.detectors.advice import Budget
    from injector.detectors.evaluation import Setup
    from tracer.trace.file import Trace

    return Setup(
        train=[*map(Trace, given.get("train", ()))],
        check=[*map(Trace, given.get("check", ()))],
        custom=[*map(Plugin.read, given.get("custom", ()))],
        only=given.get("only", ()),
        combine=given.get("combine", ()),
        settings=given.get("settings", ()),
        budget=Budget(**{name: given[name] for name in given.keys() & vars(Budget()).keys()}),
        whole=whole,
    )
