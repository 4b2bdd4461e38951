"""Fault spaces."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from injector.spaces.base import Space
from injector.spaces.dest import DestSpace
from injector.spaces.encoding import EncodingSpace

if TYPE_CHECKING:
    from injector.campaign.experiment import Experiment

SPACES: dict[str, Callable[["Experiment"], Space]] = {
    "encoding": lambda one: EncodingSpace(one.golden, one.selection, one.shortcuts),
    "dest": lambda one: DestSpace(one.golden, one.selection),
}
