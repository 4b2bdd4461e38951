"""Faults, and reading them from text. A new model is a subclass of Fault, listed in MODELS."""

import dataclasses
import difflib
import re
from collections.abc import Iterator

from injector.faults.base import FOR_EVER, KEYS, Fault
from injector.faults.call import Arg, Ret
from injector.faults.dest import Dest
from injector.faults.encoding import Encoding
from injector.faults.mutate import Mutate
from injector.faults.skip import Skip
from injector.faults.state import Mem, Reg
from injector.faults.syscall import Syscall
from injector.faults.var import Var
from tracer.errors import BadInput
from tracer.files import PathName, read_text

__all__ = [
    "MODELS",
    "Arg",
    "Dest",
    "Encoding",
    "Fault",
    "Mem",
    "Mutate",
    "Reg",
    "Ret",
    "Skip",
    "Syscall",
    "Var",
    "parse_fault",
    "parse_trial",
    "read_fault_file",
]

MODELS: dict[str, type[Fault]] = {
    Encoding.model: Encoding,
    Dest.model: Dest,
    Reg.model: Reg,
    Mem.model: Mem,
    Var.model: Var,
    Mutate.model: Mutate,
    Skip.model: Skip,
    Arg.model: Arg,
    Ret.model: Ret,
    Syscall.model: Syscall,
}
_MOST_DIGITS = 2000  # Python prints no number of over 4,300


def _split(text: str, separator: str) -> list[str]:
    """At each separator outside double quotes, without blank parts."""
    return [part.strip() for part in re.findall(rf'(?:"[^"]*"|[^{separator}])+', text) if part.strip()]


def _unknown(kind: str, name: str, known: list[str]) -> BadInput:
    nearest = difflib.get_close_matches(name, known, 1)
    return BadInput(
        f"unknown {kind} {name!r}: " + (f"did you mean {nearest[0]}?" if nearest else f"use {', '.join(known)}")
    )


def _value(model: type[Fault], key: str, text: str) -> str | float:
    if not text or '"' in text:
        raise BadInput(f"{key}= has an unmatched quote" if text else f"{key}= has no value")
    if key in ("at", "clock", *model.text_keys):
        return text.lower() if re.fullmatch("0x[0-9a-f]+", text, re.IGNORECASE) else text
    if key in ("time", *model.word_keys):
        return text.lower()
    if key == "for" and text.lower() == "ever":
        return FOR_EVER
    if (
        key in model.real_keys
        and re.fullmatch(r"[-+]?(\d*\.\d*(e[-+]?\d+)?|\d+e[-+]?\d+|inf|nan)", text.lower())
        and text != "."
    ):
        return float(text)
    if len(text) > _MOST_DIGITS:
        raise BadInput(f"{key}= has over {_MOST_DIGITS:,} digits")
    try:
        return int(text) if text.isdecimal() else int(text, 0)
    except ValueError:
        raise BadInput(f"{key}={text} is not a whole number") from None


def _parse(text: str, custom: type[Fault] | None) -> Fault:
    name, colon, rest = (part.strip() for part in text.partition(":"))
    if not colon:
        raise BadInput("a fault is MODEL:key=value,..., such as encoding:at=main+4,bit=3")
    models = MODELS | {custom.model: custom} if custom else MODELS
    if (model := models.get(name.lower())) is None:
        raise BadInput(f"{_unknown('model', name, list(models))} (a model of your own needs --custom-model)")
    fields = {KEYS.get(field.name, field.name): field for field in dataclasses.fields(model)}
    values: dict[str, str | float] = {}
    for option in _split(rest, ","):
        key, _, value = (part.strip() for part in option.partition("="))
        if (key := key.lower()) not in fields:
            raise _unknown("key", key, list(fields))
        if key in values:
            raise BadInput(f"{key}= is given twice")
        values[key] = _value(model, key, value[1:-1] if re.fullmatch('(?s)".*"', value) else value)
    if missing := [key for key, field in fields.items() if field.default is dataclasses.MISSING and key not in values]:
        raise BadInput(f"{missing[0]}= is missing")
    return model(**{fields[key].name: value for key, value in values.items()})  # type: ignore[arg-type]


def parse_fault(text: str, custom: type[Fault] | None = None) -> Fault:
    """`custom` is a model that the user has named, besides ours."""
    try:
        return _parse(text, custom)
    except BadInput as error:
        raise BadInput(f"{text.strip()[:200]}: {error}") from None


def split_trial(text: str) -> list[str]:
    return _split(text, ";")


def parse_trial(text: str, custom: type[Fault] | None = None) -> tuple[Fault, ...]:
    """Faults joined by `;`."""
    return tuple(parse_fault(part, custom) for part in split_trial(text))


def read_fault_file(path: PathName, custom: type[Fault] | None = None) -> Iterator[tuple[int, tuple[Fault, ...]]]:
    """Each trial, with its line's number."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if faults := parse_trial(re.sub(r'("[^"]*")|#.*', r"\1", line), custom):
                yield number, faults
        except BadInput as error:
            raise BadInput(f"{path}, line {number}: {error}") from None
