"""The blocks of a run's heap."""

from typing import NamedTuple

from propagate.allocators import ALLOCATES, ALLOCATES_ALIGNED, ALLOCATES_ARRAY, ALLOCATORS, FREES, REALLOCATES
from propagate.races.history import Call, History
from propagate.races.library import Role


class Block(NamedTuple):
    address: int
    size: int
    allocation: Call
    frees: list[Call]  # more than one is a bug


def _size(kind: int, call: Call) -> int | None:
    first, second, _ = call.arguments
    return {ALLOCATES: first, ALLOCATES_ARRAY: first * second, ALLOCATES_ALIGNED: second, REALLOCATES: second}.get(kind)


def blocks_of(history: History) -> list[Block]:
    """In the order of their allocation."""
    blocks: list[Block] = []
    latest: dict[int, Block] = {}
    calls = ((ALLOCATORS[call.name], call) for call in history.calls_that(Role.MANAGES_HEAP))
    for _, kind, call in sorted((call.first if kind == FREES else call.last, kind, call) for kind, call in calls):
        is_moved = kind == REALLOCATES and call.result not in (0, call.subject)
        if (kind == FREES or is_moved) and call.subject in latest:
            frees = latest[call.subject].frees
            if not frees or call.result is None:  # glibc frees what a thread has cached once more, as that exits
                frees.append(call)
        stays = kind == REALLOCATES and call.result == call.subject
        if call.result and (size := _size(kind, call)):
            allocation = latest[call.result].allocation if stays and call.result in latest else call
            latest[call.result] = Block(call.result, size, allocation, [])
            blocks.append(latest[call.result])
    return blocks
