"""Keeping the workers busy with shards, and storing what comes back."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

import numpy as np

from injector.bench.bench import Batch, Ends, TrialError
from injector.bench.state import END
from injector.campaign.workers import Workers
from injector.golden import Golden
from injector.results.writer import NOT_APPLICABLE, ResultsWriter
from injector.spaces.base import Shard
from propagate.outcome import Outcome, Verdict
from tracer.plugins import in_trial
from tracer.process import Cause
from tracer.words import signed

_DEATHS_TO_BLAME = 3  # a worker may also die of something other than its trial
_ABORTED = Verdict(Outcome.UNSUPPORTED, "the emulator aborted")
_CLASH = Verdict(Outcome.UNSUPPORTED, "its faults cannot be made together")
_CAUSES = 256
_WAIT_SECONDS = 0.25
Key = TypeVar("Key")


def _run_alone(workers: Workers, batch: Batch) -> Ends:
    """A batch whose worker died: halve it until the trial that does it is found."""
    count = len(batch.trials)
    for _ in range(_DEATHS_TO_BLAME if count == 1 else 1):
        try:
            return workers.submit(batch).result()
        except workers.deaths:
            continue
    if count <= 1:
        return Ends(np.zeros(count, END), [_ABORTED])
    first, second = (_run_alone(workers, batch._replace(trials=half)) for half in np.array_split(batch.trials, 2))
    second.ends["verdict"] += len(first.verdicts)
    return Ends(np.concatenate([first.ends, second.ends]), first.verdicts + second.verdicts)


def _store(golden: Golden, writer: ResultsWriter, number: int, shard: Shard, ran: Ends) -> None:
    runs, verdicts = shard.runs, [*ran.verdicts, Verdict(Outcome.BENIGN), Verdict(Outcome.INACTIVE), _CLASH]
    ends, inactive = np.zeros(len(runs), END), runs["activation"] == NOT_APPLICABLE
    ends["verdict"], ends["steps"] = len(ran.verdicts) + inactive, golden.steps * ~inactive
    ends["verdict"][list(shard.clashes)] = len(verdicts) - 1
    ends["last_pc"] = signed(golden.last_address)
    ends["latent"] = shard.latent
    ends[shard.needed] = ran.ends
    kinds, kind_of = np.unique((ends["verdict"] * _CAUSES + ends["cause"]) * 2 + ends["latent"], return_inverse=True)
    totals = np.zeros(len(kinds), np.int64)
    np.add.at(totals, kind_of, runs["weight"])
    ids, counts = [], Counter[Outcome]()
    for kind, total in zip(kinds.tolist(), totals.tolist(), strict=True):
        (outcome, detail), cause = verdicts[kind // 2 // _CAUSES], Cause(kind // 2 % _CAUSES)
        latent = bool(kind % 2) if outcome == Outcome.BENIGN and golden.knows_globals else None
        ids.append(writer.verdict_id(outcome, detail, str(cause) if outcome == Outcome.CRASH else "", latent))
        counts[outcome] += total
    runs["verdict"], runs["last_step"] = np.array(ids)[kind_of], ends["steps"] - 1
    runs["last_address"] = np.where(ends["steps"], ends["last_pc"], NOT_APPLICABLE)
    with writer.whole():
        writer.add_shard(number, runs, shard.texts, counts)


def run_batches(
    batches: Iterable[tuple[Key, Batch]],
    workers: Workers,
    fault_of: Callable[[Key, int], str],
    goes_on: Callable[[], bool] = lambda: True,
) -> Iterator[tuple[Key, Ends]]:
    """In the order in which they finish. Once `goes_on` says no, the batches in hand are dropped.

    `fault_of` spells a batch's trial by its index, for when the user's code raises in it.
    """
    running: dict[Future[Ends], tuple[Key, Batch]] = {}
    waiting = iter(batches)
    while goes_on():
        if len(running) < workers.capacity and (following := next(waiting, None)):
            running[workers.submit(following[1])] = following
            continue
        if not running:
            return
        done, _ = wait(running, _WAIT_SECONDS, FIRST_COMPLETED)
        if any(isinstance(future.exception(), workers.deaths) for future in done):
            done, _ = wait(running)  # so that a suspect takes no other batch down with it
        for future in done:
            key, batch = running.pop(future)
            try:
                ends = _run_alone(workers, batch) if isinstance(future.exception(), workers.deaths) else future.result()
            except TrialError as error:
                index = int(np.flatnonzero(batch.trials["first"] == error.first)[-1])
                raise in_trial(error, fault_of(key, index)) from None
            yield key, ends


def run_shards(
    golden: Golden,
    shards: Iterable[tuple[int, Shard]],
    workers: Workers,
    writer: ResultsWriter,
    stored: Callable[[int], None],
    goes_on: Callable[[], bool],
) -> None:
    def commits_and_goes_on() -> bool:
        writer.commit_if_due()
        return goes_on()

    def fault_of(key: tuple[int, Shard], index: int) -> str:
        _, shard = key
        row = int(np.flatnonzero(shard.needed)[index])
        return shard.texts[row] if shard.texts else writer.spell(shard.runs[row])

    batches = (((number, shard), shard.batch) for number, shard in shards)
    for (number, shard), ends in run_batches(batches, workers, fault_of, commits_and_goes_on):
        _store(golden, writer, number, shard, ends)
        stored(number)
