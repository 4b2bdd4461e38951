"""The user's own Python. It is loaded only from a file that their command names, never from results or a trace."""

import functools
import hashlib
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

from tracer.errors import BadInput


class Plugin(NamedTuple):
    """It carries its source, so a worker needs no shared file system."""

    path: str
    name: str
    source: bytes

    @classmethod
    def read(cls, place: str) -> "Plugin":
        """From `file.py:name`."""
        path, _, name = place.rpartition(":")
        if not path or not name.isidentifier():
            raise BadInput(f"{place} names no function: write file.py:function")
        try:
            return cls(path, name, Path(path).read_bytes())
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from None

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"

    @property
    def identity(self) -> str:
        """What a results file keeps of it."""
        return f"{Path(self.path).name}:{self.name} sha256:{hashlib.sha256(self.source).hexdigest()[:16]}"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report what the user's code raises, by its file and line."""
        try:
            yield
        except (Exception, SystemExit) as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.path]
            line = lines[-1] if lines else getattr(error, "lineno", None)
            raise BadInput(f"{self.path}{f', line {line}' if line else ''}: {type(error).__name__}: {error}") from None

    def definition(self) -> Callable[..., Any]:
        """The function or class itself."""
        if not callable(defined := getattr(_module_of(self), self.name, None)):
            raise BadInput(f"{self.path} defines no {self.name}")
        return cast(Callable[..., Any], defined)

    def load(self) -> Callable[..., Any]:
        function = self.definition()

        def call(*arguments: Any) -> Any:
            with self.blamed():
                return function(*arguments)

        return call


@functools.cache
def _module_of(plugin: Plugin) -> types.ModuleType:
    """Made once, because pickle finds a class through its module."""
    module = types.ModuleType(f"tracer_plugin_{hashlib.sha256(repr(plugin).encode()).hexdigest()[:16]}")
    module.__file__, sys.modules[module.__name__] = plugin.path, module
    with plugin.blamed():
        exec(compile(plugin.source, plugin.path, "exec"), vars(module))
    return module


def in_trial(error: BadInput, fault: str) -> BadInput:
    """What the user's code has raised, with the fault that led it there."""
    return BadInput(f"{str(error).removesuffix(': ')}, in the trial of {fault}")


def require_same(plugin: Plugin | None, identity: str | None, made: object, option: str) -> None:
    """A file keeps only a plug-in's identity, so whoever uses the file must name the plug-in again."""
    if identity is None and plugin:
        raise BadInput(f"{made} was made without {option}")
    if identity is not None and not (plugin and plugin.identity == identity):
        changed = (
            ", which has changed since" if plugin and plugin.identity.split()[:-1] == identity.split()[:-1] else ""
        )
        raise BadInput(f"{made} was made with {identity}{changed}: name that same code with {option}")
