"""The blocks of a run's heap."""

from typing import NamedTuple

from propagate.races.history import Call, History
from propagate.races.library import Role


class Block(NamedTuple):
    address: int
    size: int
    allocation: Call
    frees: list[Call]  # more than one is a bug


def _size(call: Call) -> int | None:
    first, second, _ = call.arguments
    sizes = {
        Role.ALLOCATES: first,
        Role.ALLOCATES_ARRAY: first * second,
        Role.ALLOCATES_ALIGNED: second,
        Role.REALLOCATES: second,
    }
    return sizes.get(call.role)


def blocks_of(history: History) -> list[Block]:
    """In the order of their allocation."""
    blocks: list[Block] = []
    latest: dict[int, Block] = {}
    moments = ((call.first if call.role is Role.FREES else call.last, call) for call in history.calls)
    for _, call in sorted(moments):
        is_moved = call.role is Role.REALLOCATES and call.result not in (0, call.subject)
        if (call.role is Role.FREES or is_moved) and call.subject in latest:
            frees = latest[call.subject].frees
            if not frees or call.result is None:  # glibc frees what a thread has cached once more, as that exits
                frees.append(call)
        stays = call.role is Role.REALLOCATES and call.result == call.subject
        if call.result and (size := _size(call)):
            allocation = latest[call.result].allocation if stays and call.result in latest else call
            latest[call.result] = Block(call.result, size, allocation, [])
            blocks.append(latest[call.result])
    return blocks
