"""What a shell offers for a value. It asks at each Tab, so nothing here may import the emulator or Numba."""

from collections.abc import Iterable

import click

from injector.results.keys import GROUPS

# Only for its completion: each command says in its own words what is wrong with a file.
PATH = click.Path(readable=False)
# Those of `injector.spaces.models.SPACES`, which imports the emulator.
MODELS = ("encoding", "fetch", "skip", "dest", "var", "reg", "mem", "arg", "ret", "syscall", "mutate")


def _starting(names: Iterable[str], typed: str) -> list[str]:
    return [name for name in names if name.startswith(typed)]


def models(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    return _starting(MODELS, typed)


def report_keys(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    """For the last of the keys that commas join."""
    earlier, comma, _ = typed.rpartition(",")
    return _starting((earlier + comma + key for key in GROUPS if key not in earlier.split(",")), typed)
