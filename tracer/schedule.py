"""Which thread runs when. One thread runs at a time, so memory is sequentially consistent."""

from typing import NamedTuple

from tracer.errors import BadInput

USUAL_QUANTUM = 5000
LARGEST_SETTING = 1 << 60


class Switch(NamedTuple):
    """This thread takes this step, and starts a turn with it.

    The clock moves on for a thread that waits for a time. For one that cannot run, nothing happens.
    """

    step: int
    thread: int  # numbered from 0 as they are made


class Schedule(NamedTuple):
    """A turn ends when its thread waits, yields or exits, or after a seeded number of steps while another can run.

    With seed 0 the next turn goes to the next thread by number that can run. Other seeds draw it.
    """

    seed: int = 0
    quantum: int = USUAL_QUANTUM  # a turn lasts from half as many steps to one and a half times as many
    switches: tuple[Switch, ...] = ()  # by step
    whole_turns_until: int = 0  # before this step no turn runs out

    def check(self) -> None:
        if not (0 <= self.seed <= LARGEST_SETTING and 1 <= self.quantum <= LARGEST_SETTING):
            raise BadInput(f"a schedule's seed is from 0, and its quantum from 1, up to {LARGEST_SETTING}")
        steps = [switch.step for switch in self.switches]
        numbers = [self.whole_turns_until, *(number for switch in self.switches for number in switch)]
        if steps != sorted(set(steps)) or min(numbers) < 0 or max(numbers) > LARGEST_SETTING:
            raise BadInput("a schedule's switches must be in order, one to a step, with no negative number")
