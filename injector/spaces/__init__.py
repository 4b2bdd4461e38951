"""Fault spaces."""

from collections.abc import Callable

from injector.golden import Golden
from injector.spaces.base import Space
from injector.spaces.dest import DestSpace
from injector.spaces.encoding import EncodingSpace
from tracer.binary.program import Selection

# Each takes the golden run, the code to cover, and whether it may prune.
SPACES: dict[str, Callable[[Golden, Selection, bool], Space]] = {"encoding": EncodingSpace, "dest": DestSpace}
