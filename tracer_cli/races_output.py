"""The wording of `tracer races`, and its JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from injector.races import MOST_DIAGNOSED_STEPS, Findings
from injector.races.search import Search
from propagate.outcome import Outcome
from propagate.races.candidates import Action, Pattern
from propagate.races.findings import Access, Race
from propagate.races.origin import Link
from tracer.trace.file import Trace
from tracer_cli.terminal import column_widths, counted
from tracer_cli.wording import ending_text

_MEANINGS = {
    Pattern.RWR: "another thread writes between two reads",
    Pattern.WWR: "another thread writes between a write and the read that expects it",
    Pattern.WRW: "another thread reads between two writes",
    Pattern.RWW: "another thread's write is lost between a read and a write",
    Pattern.ORDER: "nothing keeps these two in the order that the program needs",
    Pattern.DEADLOCK: "each thread waits for the next one",
}


def as_object(race: Race) -> dict[str, Any]:
    accesses = [access._asdict() | {"by": access.by or None} for access in race.accesses]
    return {"pattern": race.pattern, "location": race.location, "accesses": accesses, "confirmed": bool(race.passing)}


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = column_widths(rows)
    return (("   " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def _nothing_found(search: Search, trace: Trace) -> list[str]:
    if trace.summary.threads == 1:
        return ["The run does not fail, and it has one thread: there is no other schedule to try."]
    whole = ", which are all that the search has within its bound on switches" * search.exhausted
    lines = [f"No failure in {counted(search.tried, 'schedule')}{whole}. That proves nothing: another may fail."]
    unsupported = f"{search.unsupported:,} of them could not be judged. The first needs {search.need}."
    return lines + [unsupported] * bool(search.unsupported)


def run_lines(found: Findings, given: Trace) -> list[str]:
    if not (found.failure and found.trace):
        return _nothing_found(found.search, given) if found.search else []
    verdict, schedule = found.failure.verdict, found.failure.schedule
    how = f"wrong {verdict.detail}" if verdict.outcome == Outcome.SDC else ending_text(found.failure.ending)
    if not found.search:
        return [f"{given.path} fails: {how}"]
    count = len(schedule.switches)
    held = f"It holds up threads that could run for {found.failure.held / 1e6:,.3f} ms, while another sleeps."
    simpler = f"No one change of order mends {given.path}, so a simpler run that fails alike stands in for it."
    return [
        *[simpler] * found.stands_in,
        f"Schedule {found.search.tried:,} fails: {how}",
        f"Its trace is {found.trace.path}, with {count:,} forced switch{'es' * (count != 1)}.",
        *[held] * bool(found.failure.held),
    ]


def _deed(race: Race, access: Access) -> str:
    subject = f" {access.location}" * (race.pattern is Pattern.DEADLOCK)
    by = f" by `{access.by}`" * (bool(access.by) and access.access in (Action.READ, Action.WRITE))
    return f"{access.access}{subject}{by}"


def _row(race: Race, access: Access, threads: list[int]) -> list[str]:
    notes = [f"holding {', '.join(access.holding)}"] * bool(access.holding)
    notes += ["not reached before the failure"] * (access.step is None)
    deeds = [_deed(race, access) * (thread == access.thread) for thread in threads]
    step = "" if access.step is None else str(access.step)
    return [step, *deeds, access.source, access.function, "; ".join(notes)]


def _confirmation(race: Race) -> str:
    if not race.swapped:
        return "Not confirmed: no run in another order passed."
    *earlier, later = (race.accesses[place] for place in race.swapped)
    if not earlier:
        return f"Confirmed: the run passes when thread {later.thread} gets {later.location} first."
    first, second = (f"thread {one.thread}'s {one.access} at {one.source}" for one in (later, *earlier))
    if race.is_left_out:
        return f"Confirmed: the run passes when {first} goes first, and then {second} never happens."
    return f"Confirmed: the run passes when {first} comes before {second}."


def _race_lines(number: int, race: Race) -> Iterator[str]:
    threads = list(dict.fromkeys(access.thread for access in race.accesses))
    is_alone = len(threads) == 1
    yield ""
    meaning = "a thread waits for a lock that it holds" if is_alone else _MEANINGS[race.pattern]
    yield f"{number}. {race.pattern} on {race.location}: {meaning}"
    heading = ["step", *(f"thread {thread}" for thread in threads), "source", "function", ""]
    yield from _aligned([heading, *(_row(race, access, threads) for access in race.accesses)])
    if not is_alone:
        yield f"   {_confirmation(race)}"


def _link_row(link: Link) -> list[str]:
    deed = " ".join(filter(None, [link.by and f"`{link.by}`", link.writes and f"writes {link.writes}"]))
    return [str(link.step), str(link.thread), link.source, link.function, deed]


def origin_lines(found: Findings) -> list[str]:
    if found.failure and not found.diagnosis:
        steps = f"{found.failure.steps:,} steps, and at most {MOST_DIAGNOSED_STEPS:,} can be diagnosed"
        return ["", f"The run has {steps}: give the program a smaller input."]
    if not (found.diagnosis and (origin := found.diagnosis.origin)):
        return []
    _, _, candidates, tried = found.diagnosis
    rows = [_link_row(link) for link in origin.links]
    if origin.left_out:
        rows.insert(len(rows) // 2, ["", "", f"({origin.left_out:,} more)", "", ""])
    refuted = (
        f"No race is confirmed, of {counted(candidates, 'candidate')}" + f", {tried} tried" * (tried < candidates) + "."
    )
    source = (
        f"The failure comes from {origin.input}:"
        if origin.input
        else "No input is seen to influence it. Its last steps:"
    )
    unseen = "Yet the schedule matters, perhaps through a file, a stream or a library's own state."
    return [
        "",
        refuted if candidates else "No race in memory is seen to influence the failure.",
        *[unseen] * bool(found.search and not found.stands_in),
        source,
        *_aligned([["step", "thread", "source", "function", ""], *rows]),
    ]


def lines(found: Findings, given: Trace) -> list[str]:
    races = [line for number, race in enumerate(found.races, 1) for line in _race_lines(number, race)]
    return run_lines(found, given) + races + origin_lines(found)
