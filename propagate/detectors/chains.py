"""A checker that chains of read-after-write dependent instructions run whole and in order. It is never trained."""

from collections.abc import Iterator

import numpy as np

from propagate.detectors.base import Detector, Tally, Training
from propagate.detectors.own_code import Site
from propagate.detectors.view import View
from propagate.detectors.walk import LIBRARY, interruptions, walker_for
from tracer.compiled import Array, entry, layout

_FIRST = _NO_SEGMENT = -1

# `after` is the position of the chain's instruction before this one. `opens` is 1 for its first and -1 for its last.
_LINK = layout(position="i4", after="i4", check="i4", opens="i1", is_linked="?", is_open="?")
# A visit is one stay in a segment. After a signal or an open jump it may start anywhere, and is excused.
_VISIT = layout(number="i8", segment="i8", site="i8", unfinished="i8", is_excused="?")


def _links(segment: list[Site]) -> Iterator[tuple[int, int]]:
    """Positions in pairs. An instruction extends the latest chain whose last instruction wrote a register it reads."""
    writers: dict[int, int] = {}
    extended: set[int] = set()
    for position, site in enumerate(segment):
        if tails := {writers[cell] for cell in site.instruction.reads if cell in writers} - extended:
            extended.add(max(tails))
            yield max(tails), position
        writers |= dict.fromkeys(site.instruction.writes, position)


@entry
def _follow(
    steps: Array, first_step: int, located: Array, links: Array, visits: Array, ran_in: Array, first: Array
) -> None:
    visit = visits[0]
    number, segment, site, unfinished = visit.number, visit.segment, visit.site, visit.unfinished
    for offset in range(len(steps)):
        here, step = located[np.uint32(steps[offset])], first_step + offset
        if here.site == site:  # still in a library, or repeating
            continue
        if here.segment != segment or here.is_head:
            if unfinished > 0 and not visit.is_excused:
                first[links[site].check] = min(first[links[site].check], step)
            number, segment, unfinished = number + 1, here.segment, 0
            visit.is_excused &= not here.is_head
        site = here.site
        if site >= 0:
            link = links[np.uint32(site)]
            if link.is_linked:
                is_early = link.after != _FIRST and ran_in[link.after] != number
                if (is_early or ran_in[link.position] == number) and not visit.is_excused:
                    first[link.check] = min(first[link.check], step)
                ran_in[link.position], unfinished = number, unfinished + link.opens
            visit.is_excused |= link.is_open
    visit.number, visit.segment, visit.site, visit.unfinished = number, segment, site, unfinished


class Chains(Detector):
    names = {"chains": "chains of dependent instructions run whole and in order"}  # noqa: RUF012
    per_thread = True

    def __init__(self, training: Training) -> None:
        self._walker = walker_for(training)
        own = self._walker.own
        self.checks, check_of = own.checks_by_function(own.sites, "the chains of dependent instructions")
        self._links = links = np.zeros(len(own.sites), _LINK)
        links["check"], links["after"], links["is_open"] = check_of, _FIRST, [site.is_open for site in own.sites]
        for segment in own.segments:
            rows = links[segment[0].number : segment[-1].number + 1]
            rows["position"] = range(len(segment))
            for earlier, later in _links(segment):
                rows["after"][later], rows["is_linked"][[earlier, later]] = earlier, True
                rows["opens"][[earlier, later]] += np.array([1, -1], np.int8)
        self._longest = max(map(len, own.segments), default=0)

    def start(self) -> tuple[Array, Array]:
        """The visit, and for each position the last visit in which it ran."""
        return np.array([(0, _NO_SEGMENT, LIBRARY, 0, False)], _VISIT), np.zeros(self._longest, np.int64)

    def resume(self, state: tuple[Array, Array]) -> tuple[Array, Array]:
        return state[0].copy(), state[1].copy()

    def watch(self, view: View, state: tuple[Array, Array], tally: Tally) -> None:
        (visit, ran_in), located, start = state, self._walker.located(view), 0
        for step in [*interruptions(view), None]:
            end = None if step is None else max(step + 1 - view.first_step, 0)
            steps = view.instructions[start:end]
            _follow(steps, view.first_step + start, located, self._links, visit, ran_in, tally.first)
            if end is not None:
                start, visit["is_excused"] = end, True
        if tally.is_counting:
            sites = located["site"][view.instructions]
            links = self._links[sites[sites >= 0]]
            tally.count(links["check"][links["is_linked"]])
