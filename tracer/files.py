"""Writing files so that an interruption leaves nothing half-written under the final name."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tracer.errors import BadInput

PathName = str | os.PathLike[str]


@contextmanager
def replacing(path: PathName, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a new file that takes the name `path` only if the block finishes."""
    final = Path(os.path.realpath(path))
    if final.exists() and not final.is_file():
        raise BadInput(f"cannot write {path}: it is not a regular file")
    partial = final.with_name(f".partial-{os.urandom(6).hex()}")
    try:
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    try:
        with open(descriptor, "wb") as file:
            yield file
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def refuse_overwriting(outputs: Iterable[PathName | None], inputs: Iterable[PathName]) -> None:
    """Under any name: symbolic and hard links too."""
    needed = [*filter(os.path.exists, inputs)]
    for output in filter(None, outputs):
        if os.path.exists(output) and any(os.path.samefile(output, one) for one in needed):
            raise BadInput(f"{output} is an input of this command: choose another name for the output")


def read_text(path: PathName) -> str:
    """A file that a user typed, with or without a byte-order mark, and with any kind of line end."""
    try:
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := Path(path).read_text(encoding="utf-8-sig")):  # as UTF-16 has
                return text
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8")
