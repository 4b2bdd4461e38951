"""Keeping text from a guest, a binary or a user from acting on the terminal."""

import functools
from collections.abc import Sequence


def printable(text: str) -> str:
    """The text with control characters and undecodable bytes spelled as escapes."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@functools.lru_cache(1 << 16)
def inert(text: str) -> str:
    """Names come from the binary and the guest, and a spreadsheet would run one that looks like a formula."""
    return ("'" if text.lstrip().startswith(("=", "+", "-", "@")) else "") + printable(text)


def some(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
