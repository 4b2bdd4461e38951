"""Python's collector, whose usual pace costs short commands and workers more than it saves them."""

import gc

_ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000


def collect_seldom() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
