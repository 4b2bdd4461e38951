"""All that is worked out about one run, each part when it is first needed."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from propagate.locations import Names
from propagate.probes import Probes
from propagate.races.heap import Block, blocks_of
from propagate.races.history import History
from propagate.races.ordering import Ordering
from propagate.races.sections import Sections
from tracer.binary.declarations import Variable, own_variables
from tracer.binary.program import Program
from tracer.isa import isa_named
from tracer.trace.file import Trace


class Anchor(NamedTuple):
    """Finds a step again under another schedule: a thread's Nth execution of an address since there were threads."""

    thread: int
    address: int
    hit: int


class Analysis:
    def __init__(self, trace: Trace, like: "Analysis | None" = None) -> None:
        """What was read from the program's files is taken from `like`, if it loaded the same."""
        if like and like.history.trace.summary.code_mappings == trace.summary.code_mappings:
            self.probes: Probes = like.probes
            self.globals: list[Variable] = like.globals
        else:
            self.probes = Probes(Program.of(trace), isa_named(trace.summary.launch.isa))
            variables = own_variables(self.probes.program.executable, self.probes.isa, in_frames=False)
            self.globals = [variable for variable in variables if variable.address]
        self.history: History = History(trace, self.probes.program)

    @cached_property
    def names(self) -> Names:
        return Names(self.probes)

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks_of(self.history)

    @cached_property
    def ordering(self) -> Ordering:
        return Ordering(self.history)

    @cached_property
    def sections(self) -> Sections:
        return Sections(self.history)

    def anchor(self, step: int) -> Anchor:
        """Of its site. A library's own steps move with lazy binding and with contention."""
        history, site = self.history, self.history.site_of(step)
        thread, address, since = history.thread_at(site), history.address_at(site), slice(history.births[1], site + 1)
        is_there = (history.facts["address"] == address)[history.instructions[since]]
        return Anchor(thread, address, int(np.count_nonzero(is_there & (history.threads[since] == thread))))
