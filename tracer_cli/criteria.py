"""The options that several commands share: what counts as a failure, and plug-ins."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from tracer.plugins import Plugin
from tracer_cli.completion import PATH

if TYPE_CHECKING:
    from injector.criteria import Criteria

_OPTIONS = [
    click.option(
        "--hang-steps",
        type=click.IntRange(1),
        metavar="N",
        help="The step budget. [10 times the golden run's, at least 100,000]",
    ),
    click.option(
        "--tolerance",
        default=0.0,
        metavar="FRACTION",
        help="Numbers in the output may be off by this much of their size.",
    ),
    click.option(
        "--absolute-tolerance", default=0.0, metavar="AMOUNT", help="Numbers in the output may be off by this much."
    ),
    click.option("--ignore-lines", multiple=True, metavar="REGEX", help="Leave out the output lines that match."),
    click.option(
        "--ignore-output",
        "ignore_outputs",
        multiple=True,
        metavar="NAME",
        help="Leave out stdout, stderr or a written file.",
    ),
    click.option(
        "--check",
        type=PATH,
        metavar="FILE.py:FUNCTION",
        help="Your own test of outputs that differ. True accepts them.",
    ),
    click.option(
        "--detect-function", "detect_functions", multiple=True, metavar="NAME", help="Reaching it means detected."
    ),
    click.option(
        "--detect-status",
        "detect_statuses",
        multiple=True,
        type=click.IntRange(0, 255),
        metavar="N",
        help="Exiting with it means detected.",
    ),
]


simulator_option = click.option(
    "--simulator", type=PATH, metavar="FILE.py:CLASS", help="The environment that the program controls."
)


custom_model_option = click.option(
    "--custom-model", type=PATH, metavar="FILE.py:CLASS", help="A fault model of your own."
)


swap_option = click.option(
    "--swap",
    "swaps",
    multiple=True,
    metavar="A:B",
    help="Flip bits as if two codes had changed places: 0x09:0xc3, ebp:ecx or mod10:mod11.",
)


def plugin_from(place: str | None) -> Plugin | None:
    return Plugin.read(place) if place else None


def criteria_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def criteria_from(options: dict[str, Any]) -> "Criteria":
    from injector.criteria import Criteria

    options["check"] = plugin_from(options["check"])
    return Criteria(**options)
