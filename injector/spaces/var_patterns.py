"""An experiment's `errors` and `triggers`: each half of a var fault, where `bit=*` and `hit=*` stand for them all."""

import dataclasses
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from injector.clock import parse_time
from injector.faults import Var, parse_fault
from injector.faults.base import CORRUPTIONS
from injector.golden import Golden
from tracer.errors import BadInput

EVERY_BIT, EVERY_WRITE = "bit=*", "on=write,hit=*"
_KEYS = {
    "errors": (*CORRUPTIONS, "for"),
    "triggers": ("on", "at", "hit", "step", "time", "clock", "every", "times"),
}
_OPTION = re.compile(r'(?:"[^"]*"|[^,])+')


class Pattern(NamedTuple):
    fault: Var  # its name, and its other half, mean nothing
    is_starred: bool


def _pattern(text: str, kind: str, starred_key: str, other_half: str) -> Pattern:
    options, is_starred = [], False
    for option in filter(str.strip, _OPTION.findall(text)):
        key, _, value = (part.strip() for part in option.partition("="))
        if (key := key.lower()) not in _KEYS[kind]:
            homes = [f"belongs in {other}" for other, keys in _KEYS.items() if key in keys]
            advice = homes[0] if homes else f"is no key of {kind}: use {', '.join(_KEYS[kind])}"
            raise BadInput(f"{text}: {key}= {advice}")
        if value == "*" and key != starred_key:
            raise BadInput(f"{text}: only bit= and hit= take *, so list each {key}= that you want")
        is_starred |= value == "*"
        options.append(f"{key}=1" if value == "*" else option)
    if not options:
        raise BadInput(f"{kind} has an empty entry")
    whole = f"var:name=_,{other_half},{','.join(options)}"
    try:
        fault = parse_fault(whole)
    except BadInput as problem:
        raise BadInput(f"{text}: {str(problem).removeprefix(whole.strip()[:200] + ': ')}") from None
    assert isinstance(fault, Var)
    return Pattern(fault, is_starred)


def error_patterns(texts: Sequence[str]) -> list[Pattern]:
    return [_pattern(text, "errors", "bit", "on=write") for text in dict.fromkeys(texts or [EVERY_BIT])]


def distinct_errors(errors: Sequence[Pattern]) -> list[Pattern]:
    """Without those that another already stands for, however it is spelled."""
    has_every_bit = any(error.is_starred for error in errors)
    distinct: dict[Hashable, Pattern] = {}
    for error in errors:
        key, number = error.fault.corruption
        if key == "mask" and number > 0 and number.bit_count() == 1:
            key, number = "bit", number.bit_length() - 1
        if error.is_starred or key != "bit" or not has_every_bit:
            is_negative = str(number).startswith("-")  # -0.0 equals 0, but has other bits
            distinct.setdefault((key, number, is_negative, error.fault.hold, error.is_starred), error)
    return list(distinct.values())


def trigger_pattern(text: str, clock: str | None) -> Pattern:
    """`clock` is that of a time that names none."""
    keys = {option.partition("=")[0].strip().lower() for option in _OPTION.findall(text)}
    default = f',clock="{clock}"' if clock and "time" in keys and "clock" not in keys else ""
    trigger, is_starred = _pattern(text, "triggers", "hit", "value=0" + default)
    if is_starred and trigger.has_place:
        raise BadInput(f"{text}: hit=* goes with on=write or on=read")
    return Pattern(trigger if trigger.has_place else dataclasses.replace(trigger, on=trigger.on or "write"), is_starred)


def trigger_identity(golden: Golden, trigger: Var) -> Hashable:
    """Equal for triggers that differ only in their spelling or their hit."""
    time = trigger.time and parse_time(trigger.time, trigger.clock is not None)
    clock = trigger.clock and golden.variables.find(trigger.clock).part.name
    address = trigger.at and golden.program.resolve(trigger.at)
    return trigger.on, address, trigger.step, time, clock, trigger.every, trigger.times
