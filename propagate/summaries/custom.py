"""The user's own summaries."""

from collections.abc import Mapping
from operator import index

from propagate.summaries.base import Call, Footprint, Range, Summaries, Summary
from propagate.summaries.libc import LIBC
from tracer.errors import BadInput
from tracer.plugins import Plugin

_END_OF_MEMORY = 1 << 48


def load_summaries(*plugins: Plugin) -> Summaries:
    """Those of libc, and the user's. Each plug-in is a function that returns summaries by name, and the last wins."""
    summaries = dict(LIBC)
    for plugin in plugins:
        own = plugin.load()()
        if not isinstance(own, Mapping) or not all(isinstance(name, str) and callable(own[name]) for name in own):
            raise BadInput(f"{plugin} must return a dict from names of functions to their summaries")
        summaries |= {name: _checked(plugin, name, summary) for name, summary in own.items()}
    return summaries


def _checked(plugin: Plugin, name: str, summary: Summary) -> Summary:
    def checked(call: Call) -> Footprint:
        with plugin.blamed():
            footprint = summary(call)
            if not isinstance(footprint, Footprint):
                raise TypeError(f"the summary of {name} must return a Footprint")
            reads, writes = ([Range(index(address), index(size)) for address, size in part] for part in footprint)
            if not all(0 <= address <= address + size <= _END_OF_MEMORY for address, size in reads + writes):
                raise ValueError(f"the summary of {name} gives a range that is negative, or past the end of memory")
        return Footprint(reads, writes)

    return checked
