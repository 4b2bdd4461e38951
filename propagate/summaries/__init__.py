"""Library calls, each summarised by the memory that it reads and writes."""

from propagate.summaries.base import Call, Footprint, Memory, Range, Summaries, Summary
from propagate.summaries.custom import load_summaries
from propagate.summaries.following import LibraryCall, summarised_calls
from propagate.summaries.libc import LIBC

__all__ = [
    "LIBC", "Call", "Footprint", "LibraryCall", "Memory", "Range", "Summaries", "Summary", "load_summaries",
    "summarised_calls",
]  # fmt: skip
