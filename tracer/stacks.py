"""The stacks of threads. The memory map names only the first one's."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from tracer.process import KernelEvent, Mapping

_NEW_STACK = 1  # among the arguments of `clone`


def stack_below(top: int, mappings: Sequence[Mapping]) -> tuple[int, int] | None:
    """From a new thread's stack pointer down to its guard page. Nothing says where one without a guard page ends."""
    for guard, mapping in pairwise(mappings):
        if (
            mapping.start < top <= mapping.end
            and guard.end == mapping.start
            and not (guard.permissions or mapping.name)
        ):
            return mapping.start, top
    return None


def new_stack(event: KernelEvent, mappings: Sequence[Mapping]) -> tuple[int, int] | None:
    return stack_below(event.arguments[_NEW_STACK], mappings) if event.makes_thread else None


def thread_stacks(events: Iterable[KernelEvent], mappings: Sequence[Mapping]) -> set[tuple[int, int]]:
    """The start and end of each that these events make. `mappings` are those before them."""
    stacks = set()
    for event in events:
        mappings = event.mappings or mappings
        stacks.add(new_stack(event, mappings))
    return {stack for stack in stacks if stack}
