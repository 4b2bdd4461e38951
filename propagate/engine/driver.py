"""Comparing runs with one golden run."""

from functools import cache, cached_property

import numpy as np

from propagate.engine import state
from propagate.engine.comparison import Comparison, Setting
from propagate.engine.findings import Atlas, Findings
from propagate.engine.inputs import Interest, Studied, study
from propagate.engine.order import flow_edges, moves_of, ranks_of
from propagate.engine.rows import NEVER
from propagate.engine.threads import ThreadedComparison
from propagate.engine.turns import Census, paths_by_thread
from propagate.outcome import Difference
from propagate.runs import Run
from tracer.compiled import Array
from tracer.isa.base import Isa
from tracer.trace.tables import REGISTER_WORDS


class Baseline:
    """What is worked out once for a golden run, however many runs are compared with it."""

    def __init__(self, golden: Run, isa: Isa, atlas: Atlas) -> None:
        self._run, self._isa = golden, isa
        self._atlas = atlas._replace(spans=np.append(atlas.spans, np.array((NEVER, NEVER, 0, 0, 0, 0), state.SPAN)))
        self._addresses = np.unique(golden.code.instructions["address"])
        self._studied = cache(lambda threaded: self._study(golden, threaded))
        self._registers = np.zeros(REGISTER_WORDS, state.REGISTER_SHADOW)
        self._registers["location"] = [isa.word_names.index(name) + 1 for name in isa.word_names]
        self._registers["location"][isa.pc_word] = state.PROGRAM_COUNTER

    def _study(self, run: Run, threaded: bool) -> Studied:
        return study(run.code, self._isa, self._addresses, self._atlas.regions, threaded)

    @cached_property
    def _edges(self) -> Array:
        return _edges_of(self._run, self._studied(self._run.is_threaded))

    @cached_property
    def _census(self) -> Census:
        return Census.of(self._run.outlines())

    def compare(
        self, faulty: Run, activation: int | None, both_exit: bool, watched: Difference | None = None
    ) -> Findings:
        """Runs that `both_exit` meet at their ends, at the latest. `watched` is the output byte to explain."""
        threaded = self._run.is_threaded or faulty.is_threaded
        studied = self._study(faulty, threaded)

        def ranks() -> Array:
            return ranks_of(np.concatenate([self._edges, _edges_of(faulty, studied)]), studied.node_count)

        setting = Setting(
            (self._run, faulty), (self._studied(threaded), studied), self._isa, self._atlas, self._registers, ranks,
            activation or 0, both_exit, Interest(watched, self._atlas.call_key, threaded),
        )  # fmt: skip
        return (ThreadedComparison(setting, self._census) if threaded else Comparison(setting)).finish()


def _edges_of(run: Run, studied: Studied) -> Array:
    return flow_edges(moves_of(paths_by_thread(run)), run.code.instructions, studied.facts["node"])
