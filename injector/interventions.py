"""Rows of the machine's INTERVENTION table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tracer.isa.base import Lane
from tracer.machine.intervention_rows import INTERCEPT, INTERVENTION, WATCH, WHOLE
from tracer.machine.listings import lane_row
from tracer.machine.state import NEVER, NO_ADDRESS
from tracer.trace.tables import Array
from tracer.words import ALL_BITS, signed


class Change(NamedTuple):
    """A lane's value becomes ((value & keep) ^ flip) + add."""

    lane: Lane = Lane()
    keep: int = ALL_BITS
    flip: int = 0
    add: float = 0  # a float if the value is one
    label: str = ""
    offset: int = 0  # of the lane, within the value
    form: int = WHOLE
    value_size: int = 0  # unless the lane holds it whole


class Watch(NamedTuple):
    """The fields of WATCH that say what to follow."""

    first_placement: int = 0
    placements: int = 0
    offset: int = 0
    size: int = 0
    on: int = 0
    logs: bool = False
    field: int = 0
    per_thread: bool = False

    @property
    def may_move(self) -> bool:
        return self.first_placement >= 0


class Source(NamedTuple):
    """The fields of SOURCE."""

    word: int = 0
    in_memory: bool = False
    displacement: int = 0


class Intercept(NamedTuple):
    """The fields of INTERCEPT that say which calls to count."""

    on: int = 0
    logs: bool = False
    only_fails: bool = False
    errno: int = 0
    number: int = 0
    most_bytes: int = NEVER
    first_step: int = 0
    entry: int = 0
    end: int = 0
    stub: int = 0
    pointer: Source = Source()


class Action(NamedTuple):
    """The fields of INTERVENTION that say when and how it acts."""

    due: int = NEVER
    at: int = NO_ADDRESS
    hits_left: int = 0
    every: int = 0
    times: int = 1
    hold: int = 0
    after: bool = False
    transient: bool = False
    is_code: bool = False
    hits_before: int = 0
    watch: Watch = Watch()
    intercept: Intercept = Intercept()


_WATCH_STATE = np.zeros(1, WATCH).item()[len(Watch._fields) :]
_INTERCEPT_STATE = (0,) * (len(INTERCEPT.names or ()) - len(Intercept._fields))
_STATE = (0,) * (len(INTERVENTION.names or ()) - (INTERVENTION.names or ()).index("phase"))


def intervention_row(action: Action, change: Change = Change()) -> tuple[object, ...]:  # noqa: B008
    add, add_real = (0, change.add) if isinstance(change.add, float) else (signed(change.add), 0.0)
    corruption = signed(change.keep), signed(change.flip), add, add_real, change.offset, lane_row(change.lane, 0)
    *when, watch, intercept = action
    counting = (*watch, *_WATCH_STATE), (*intercept, *_INTERCEPT_STATE)
    return (*when, *counting, *corruption, change.form, change.value_size, *_STATE)


def interventions(rows: Sequence[tuple[object, ...]]) -> Array:
    return np.array(rows, INTERVENTION)
