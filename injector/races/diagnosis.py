"""From a failing trace to its cause: candidates are matched, confirmed by other runs, and ranked."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from injector.races.confirming import Confirmed, confirm, surviving
from injector.races.runner import Runner
from injector.races.steering import Hold, Replay, holding
from propagate.outcome import Difference
from propagate.races.analysis import Analysis
from propagate.races.candidates import Action, Candidate, Pattern
from propagate.races.failure import is_hang, symptoms
from propagate.races.findings import Race, location_of, race_of
from propagate.races.influence import BY_OMISSION, influence_on
from propagate.races.origin import Origin, origin_of
from propagate.races.patterns import Sequel, memory_candidates
from propagate.races.waits import wait_candidates
from propagate.summaries import Summaries
from tracer.trace.file import Trace

MOST_CANDIDATES = 64


class Diagnosis(NamedTuple):
    races: tuple[Race, ...]  # the likeliest cause first
    origin: Origin | None  # where there are none
    candidates: int  # that were matched
    tried: int  # of those, by other runs


def _sequel(runner: Runner, run: Analysis, scratch: Path) -> Sequel | None:
    """An access can be the cause by coming too late: after the failure has ended the run."""
    history, last = run.history, run.history.site_of(run.history.steps - 1)
    step = min([last, *(section.entrance for section in run.sections.around(last))])
    is_alone = set(history.live_threads) <= {history.thread_at(last)}
    if is_hang(history) or is_alone or step <= runner.first_step:
        return None
    # The one that was interrupted goes first. Others might run into what it has left half done, and end the run.
    preemptions = history.trace.switches["step"][history.trace.switches["preempted"]]
    interrupted = [thread for thread in history.threads[preemptions - 1].tolist() if thread != history.thread_at(last)]
    *_, replay = holding(runner, history, Hold(history.thread_at(last), step), next(reversed(interrupted), None))
    if replay.end <= step:
        return None
    return Sequel(Analysis(runner.draft(replay.schedule, scratch / "sequel"), run), step)


def _candidates(
    runner: Runner, run: Analysis, shown: dict[int, int], summaries: Summaries, scratch: Path
) -> list[Candidate]:
    """The closest first, but each set of instructions once before any again."""
    found = wait_candidates(run) if is_hang(run.history) else []
    if len(run.history.births) > 1 and not any(one.is_sure_cycle and one.reversals for one in found):
        influence = influence_on(run.history, shown)
        found += memory_candidates(run, influence, _sequel(runner, run, scratch), summaries)
    seen: Counter[object] = Counter()

    def repeats(candidate: Candidate) -> int:
        seen[candidate.code] += 1
        return seen[candidate.code]

    return sorted(sorted(found, key=lambda candidate: candidate.rank), key=repeats)


def _is_bare_order(candidate: Candidate) -> bool:
    """Of two accesses to memory, which may be part of a region that another thread split."""
    return candidate.pattern is Pattern.ORDER and candidate.moments[-1].action is not Action.WAIT


def _confirmed(runner: Runner, candidates: list[Candidate]) -> dict[object, Confirmed]:
    """By their code. Those that only decided a branch or an address are many, and are tried only as a last resort."""
    confirmed: dict[object, Confirmed] = {}
    for candidate in candidates:
        is_explained = not all(_is_bare_order(found.candidate) for found in confirmed.values())
        is_needless = candidate.distance >= BY_OMISSION and (is_explained or (confirmed and _is_bare_order(candidate)))
        if candidate.code not in confirmed and not is_needless and (found := confirm(runner, candidate)):
            confirmed[candidate.code] = found
    return confirmed


def _steps(candidate: Candidate) -> tuple[tuple[Analysis, int], ...]:
    return tuple((one.run, one.step) for one in candidate.moments)


def _ranked(confirmed: list[Confirmed]) -> list[Confirmed]:
    """A split region says more than the orders in it. A change that did little else is better evidence, and speaks
    for any pattern that has both its accesses. A lost update says more than the later read that misses it.
    """
    sharp = [{(one.run, one.step) for one in found.reversal} for found in confirmed if found.is_sharp]
    lost = {_steps(found.candidate)[1:] for found in confirmed if found.candidate.pattern is Pattern.RWW}

    def rank(found: Confirmed) -> tuple[bool, bool, bool, bool, tuple[int, int]]:
        candidate, steps = found.candidate, _steps(found.candidate)
        is_sharp = found.is_sharp or any(pair <= set(steps) for pair in sharp)
        is_effect = candidate.pattern is Pattern.WWR and steps[:2] in lost
        return _is_bare_order(candidate), candidate.is_in_one_call, is_effect, not is_sharp, candidate.rank

    return sorted(confirmed, key=rank)


def _causes(runner: Runner, confirmed: list[Confirmed]) -> list[Confirmed]:
    """One for a location, and none whose passing run may only have passed by undoing another."""
    ranked = _ranked(confirmed)
    best = sorted({location_of(found.candidate): found for found in reversed(ranked)}.values(), key=ranked.index)
    if len(best) < 2:
        return best
    keeps = [surviving(runner, found.passing, [one.candidate for one in best]) for found in best]
    numbers = range(len(best))
    needed = [one for one in numbers if not any(keeps[other][one] and not keeps[one][other] for other in numbers)]
    causes: list[int] = []
    for one in needed or numbers:
        if all(keeps[one][other] for other in causes):
            causes.append(one)
    return [best[one] for one in causes]


def _race(runner: Runner, found: Confirmed, summaries: Summaries) -> Race:
    moments, held = found.candidate.moments, found.reversal.first
    is_left_out = held in moments and Replay(runner, found.passing).step_of(held.run.anchor(held.step)) is None
    swapped = tuple(moments.index(moment) for moment in found.reversal if moment in moments)
    return race_of(found.candidate, summaries)._replace(swapped=swapped, passing=found.passing, is_left_out=is_left_out)


def diagnose(
    runner: Runner, failing: Trace, wrong: Difference | None, summaries: Summaries, scratch: Path
) -> Diagnosis:
    """The trace has all its operands. `wrong` is given where only the output shows the failure."""
    run = Analysis(failing)
    shown = symptoms(run.history, wrong)
    candidates = _candidates(runner, run, shown, summaries, scratch)
    confirmed = _confirmed(runner, candidates[:MOST_CANDIDATES])
    races = [_race(runner, found, summaries) for found in _causes(runner, list(confirmed.values()))]
    cycles = [one for one in candidates if one.is_sure_cycle and one.code not in confirmed]
    races += [race_of(cycle, summaries) for cycle in cycles]
    origin = None if races else origin_of(run, shown, summaries)
    return Diagnosis(tuple(races), origin, len(candidates), min(len(candidates), MOST_CANDIDATES))
