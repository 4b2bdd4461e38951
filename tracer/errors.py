"""The errors that callers are expected to handle. Each message names its cause in one line."""


class BadInput(Exception):
    """The user's input is wrong, or names a program that cannot be run."""


class Failure(Exception):
    """The tool or its host failed."""


def require(holds: object, what: str) -> None:
    """Of a stored file. Its reader says which file is damaged."""
    if not holds:
        raise ValueError(f"{what} cannot be right")
