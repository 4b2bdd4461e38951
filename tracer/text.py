"""Keeping text from a guest, a binary or a user from acting on the terminal."""


def printable(text: str) -> str:
    """The text with control characters and undecodable bytes spelled as escapes."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
