"""Choosing where along the golden run to keep snapshots."""

from typing import NamedTuple

import numpy as np

from injector.golden import Golden
from tracer.machine.snapshots import MOST_CHECKPOINTS
from tracer.machine.state import NEVER
from tracer.process import PAGE
from tracer.trace.tables import NEXT, REPEAT, Array

_LEAST_SPACING = 256  # steps; closer ones cost more to compare than they save
_MEMORY_BUDGET = 256 << 20


class Checkpoint(NamedTuple):
    step: int
    address: int


def _rarity(golden: Golden) -> Array:
    """How often each instruction ran, or NEVER unless it always starts a basic block."""
    flows = golden.trace.code.instructions["flow"]
    fallen_into = flows == REPEAT
    for _, successors in golden.successions(flows == NEXT):
        fallen_into[successors] = True
    return np.where(fallen_into, NEVER, golden.counts)


def choose_checkpoints(golden: Golden) -> list[Checkpoint]:
    """Evenly spread, each at the rarest block nearby.

    Outer loops are rarer than inner ones, and a faulty run that took a detour still counts their turns alike.
    """
    most = max(1, min(MOST_CHECKPOINTS - 1, _MEMORY_BUDGET // (PAGE * max(golden.summary.pages_written, 1))))
    spacing = max(_LEAST_SPACING, -(-golden.steps // most))
    rarity, chosen = _rarity(golden), []
    for first_step, column in golden.columns():
        for start in range(max(spacing, -(-first_step // spacing) * spacing), first_step + len(column), spacing):
            window = column[start - first_step :][: spacing // 2]
            best = int(rarity[window].argmin())
            if rarity[window[best]] != NEVER:
                chosen.append(Checkpoint(start + best, int(golden.addresses[window[best]])))
    return chosen
