"""Where a campaign's numbers say less than they seem to."""

from collections.abc import Collection, Iterator
from typing import Any

from injector.results.counting import KEYS_OF_CODE


def has_draws(settings: dict[str, Any]) -> bool:
    """Whether its steps or times come from a distribution, which makes even its whole space a sample."""
    return any("draws" in map(_key, trigger.split(",")) for trigger in settings["triggers"])


def lacks_timeline(settings: dict[str, Any]) -> bool:
    """Whether it has classes, in a file that does not say where their members strike."""
    return bool(settings["classes"]) and not settings["timeline"]


def _key(option: str) -> str:
    return option.partition("=")[0].strip().lower()


def cautions(settings: dict[str, Any], keys: Collection[str]) -> Iterator[str]:
    """For a report that groups by these keys."""
    if has_draws(settings):
        yield (
            "its rates hold for the times that were drawn, and no interval covers the luck of that draw: "
            "another --seed shows how far they move"
        )
    if lacks_timeline(settings) and any(key in keys for key in KEYS_OF_CODE):
        yield (
            "each class of faults counts for the code that next uses its bits, since 0.2.0 kept no more: "
            "for the rates of the code that was running, run the campaign again"
        )
