"""Names as their programmer wrote them: C++ and Rust demangled, and the ways in which a user may spell one."""

import difflib
import fnmatch
import re
from collections.abc import Iterable
from typing import NamedTuple

import pycxxfilt

STUB = "@plt"
# What a compiler appends to a piece or a specialised copy of a function, and what we append to its stub.
_PART = re.compile(r"(\.(cold|part|constprop|isra|lto_priv|localalias|llvm|specialized)|\.\d+|@plt)+$")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"\$(u[0-9a-f]+|[A-Z]+)\$")
_RUST_ESCAPES = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}
_PARAMETERS_END = re.compile(r"\)( const| volatile| &&?)*$")
_OPERATOR = re.compile(r"\boperator\b( ?[^\w\s(]+|\(\)| .*)")
_INNERMOST_TEMPLATE = re.compile(r"(?<!operator)(?<!operator<)(::)?<[^<>]*>")
_NOISE = re.compile(r"\[abi:\w+\]|\(anonymous namespace\)::")


class Name(NamedTuple):
    short: str  # "Stack<int>::push"
    signature: str  # "Stack<int>::push(int const&)"
    part: str = ""  # ".cold"
    rust: bool = False

    def spellings(self) -> set[str]:
        """What names it in full, less its part. Rust's crate may be left out."""
        names = {self.short, self.signature}
        if "<" in self.short and not self.short.startswith("<"):
            names.add(_without_templates(self.short))
        return names | {name.partition("::")[2] or name for name in names} if self.rust else names

    def abbreviations(self) -> set[str]:
        """What names it without its outer scopes: "push"."""
        scopes = _without_templates(self.short).split("::")
        return {"::".join(scopes[first:]) for first in range(1, len(scopes))}


def demangle(symbol: str) -> Name:
    suffix = _PART.search(symbol)
    base, part = (symbol[: suffix.start()], suffix[0]) if suffix else (symbol, "")
    try:
        text = pycxxfilt.demangle(base) if base.startswith(("_Z", "_R")) else None
    except ValueError:
        text = None
    if text is None:
        return Name(base, base, part)
    if base.startswith("_R"):
        return Name(text, text, part, rust=True)
    if _RUST_HASH.search(text):
        text = _unescape_rust(_RUST_HASH.sub("", text))
        return Name(text, text, part, rust=True)
    text = _NOISE.sub("", text)
    if not _PARAMETERS_END.search(text):
        return Name(text, text, part)
    end = _opening_parenthesis(text)
    start = _end_of_return_type(text[:end])
    return Name(text[start:end], text[start:], part)


def _unescape_rust(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1][1:], 16)) if escape[1][0] == "u" else _RUST_ESCAPES.get(escape[1], escape[0])

    return _RUST_ESCAPE.sub(character, re.sub(r"(^|::)_\$", r"\1$", text).replace("..", "::"))


def _opening_parenthesis(text: str) -> int:
    """The one that the last closing parenthesis matches."""
    depth = 0
    for bracket in reversed(list(re.finditer(r"[()]", text))):
        depth += 1 if bracket[0] == ")" else -1
        if depth == 0:
            return bracket.start()
    return len(text)


def _end_of_return_type(text: str) -> int:
    """Only a template function has one."""
    if not text.endswith(">"):
        return 0
    depth = start = 0
    for mark in re.finditer(r"[<(>)]| (?!const::)", _OPERATOR.sub(lambda name: "_" * len(name[0]), text)):
        depth += (mark[0] in "<(") - (mark[0] in ">)")
        if mark[0] == " " and depth == 0:
            start = mark.end()
    return start


def _without_templates(text: str) -> str:
    while (shorter := _INNERMOST_TEMPLATE.sub("", text)) != text:
        text = shorter
    return text


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: ": did you mean a, b?", or nothing if none is near."""
    names = set(known)
    near = difflib.get_close_matches(name, names, n=3, cutoff=0.7)
    holding = sorted((other for other in names if name.lower() in other.lower()), key=lambda other: (len(other), other))
    nearest = list(dict.fromkeys(near + holding))[:4]
    return f": did you mean {', '.join(nearest)}?" if nearest and name else ""


def is_path_ending(ending: str, path: str) -> bool:
    """Whether a user who writes `ending` may mean the file at `path`."""
    return path == ending or path.endswith("/" + ending.removeprefix("./"))


def wildcard(pattern: str) -> re.Pattern[str]:
    """`*` stands for any text and `?` for any character. Brackets are themselves, since names have them."""
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]")))
