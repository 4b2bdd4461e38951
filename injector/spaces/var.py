"""The space of variable faults: each error type, at each trigger, in each scalar of some variables."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from injector.faults import Fault, Var, parse_fault
from injector.faults.var import ACCESSES
from injector.golden import Golden
from injector.spaces.base import Shard, TargetId
from injector.spaces.listed import ListedSpace, shard_of
from tracer.binary.variables import Part, Probe
from tracer.errors import BadInput

EVERY_BIT, EVERY_WRITE = "bit=*", "on=write,hit=*"
MOST_OCCASIONS = 5_000_000


class Occasion(NamedTuple):
    """One trigger of one scalar."""

    scalar: Part
    trigger: Fault  # its name and its corruption mean nothing
    hit: int | None


def _parsed(trigger: str = "", error: str = "") -> Fault:
    try:
        return parse_fault(f"var:name=_,{trigger or 'on=write'},{error or 'value=0'}".replace("*", "1"))
    except BadInput as problem:
        raise BadInput(f"{trigger or error}: {str(problem).partition(': ')[2]}") from None


def _has_star(text: str, key: str) -> bool:
    return f"{key}=*" in text.lower().replace(" ", "")


class VarSpace:
    shard_factor = 1

    def __init__(
        self, golden: Golden, targets: Sequence[str], errors: Sequence[str], triggers: Sequence[str], clock: str | None
    ) -> None:
        self._golden, self._clock, variables = golden, clock, golden.variables
        probes = variables.declared.matching(targets or ["*"])
        self._errors = [(_parsed(error=error), _has_star(error, "bit")) for error in errors or [EVERY_BIT]]
        self._occasions: list[Occasion] = []
        for trigger in triggers or [EVERY_WRITE]:
            self._occasions += self._occasions_of(probes, trigger)
        if not self._occasions and targets and not any(self._stored_parts(probe) for probe in probes):
            variables.find(probes[0].part.name)  # says that it is optimised out
        widths = (sum(_width(one.scalar) if every else 1 for _, every in self._errors) for one in self._occasions)
        self._firsts = np.concatenate([[0], np.cumsum(np.fromiter(widths, np.int64))])
        self.size = int(self._firsts[-1])
        self._check()

    def _stored_parts(self, probe: Probe) -> list[Probe]:
        """The part itself, or where it is kept in pieces, its scalars."""
        is_stored = self._golden.variables.is_stored
        return (
            [probe]
            if is_stored(probe)
            else [p for leaf in probe.part.leaves() if is_stored(p := Probe(probe.variable, leaf))]
        )

    def _occasions_of(self, probes: Sequence[Probe], text: str) -> Iterator[Occasion]:
        trigger, stored = _parsed(trigger=text), [part for probe in probes for part in self._stored_parts(probe)]
        assert isinstance(trigger, Var)
        if trigger.time and not trigger.clock:
            trigger = dataclasses.replace(trigger, clock=self._clock)
        if not _has_star(text, "hit"):
            yield from (Occasion(leaf, trigger, trigger.hit) for probe in stored for leaf in probe.part.leaves())
            return
        if trigger.has_place:
            raise BadInput(f"{text}: hit=* goes with on=write or on=read")
        on, count = ACCESSES[trigger.on or "write"], len(self._occasions)
        self._golden.variables.log(stored, on)
        for probe in stored:
            hits, leaves = (
                Counter[str](),
                cache(lambda low, high, part=probe.part: list(part.leaves(part.offset + low, high - low))),
            )
            accesses = self._golden.variables.accesses(probe, on)
            if (count := count + len(accesses)) > MOST_OCCASIONS:
                raise BadInput(f"these variables are accessed over {MOST_OCCASIONS:,} times: name fewer with --target")
            for low, high in accesses[["low", "high"]].tolist():
                for leaf in leaves(low, high):
                    hits[leaf.name] += 1
                    yield Occasion(leaf, trigger, hits[leaf.name])

    def _locate(self, position: int, number: int) -> tuple[Fault, int | None]:
        """A position's error type, and which of its bits where it stands for each."""
        index = position - int(self._firsts[number])
        for error, every in self._errors:
            if index < (count := _width(self._occasions[number].scalar) if every else 1):
                return error, index if every else None
            index -= count
        raise IndexError(position)

    def _fault(self, number: int, error: Fault, bit: int | None) -> Fault:
        occasion, (key, value) = self._occasions[number], error.corruption if bit is None else ("bit", bit)
        chosen: dict[str, Any] = {"name": occasion.scalar.name, "hit": occasion.hit, "value": None, key: value}
        return dataclasses.replace(occasion.trigger, hold=error.hold or occasion.trigger.hold, **chosen)

    def _check(self) -> None:
        """Before anything runs: every error type must suit every type of scalar."""
        kinds = {(one.scalar.type.kind, one.scalar.bits, one.trigger): n for n, one in enumerate(self._occasions)}
        faults = [
            (self._fault(n, error, 0 if every else None),) for n in kinds.values() for error, every in self._errors
        ]
        ListedSpace(self._golden, faults, (), False)

    def shard(self, positions: np.ndarray, target_id: TargetId) -> Shard:
        """Flips within one word of a scalar differ only in their bit, so only the lowest is lowered."""
        numbers = self._firsts.searchsorted(positions, "right") - 1
        firsts: dict[tuple[int, int, int | None], int] = {}
        faults: list[tuple[Fault, ...]] = []
        wanted = []
        for position, number in zip(positions.tolist(), numbers.tolist(), strict=True):
            error, bit = self._locate(position, number)
            lowest = (
                None if bit is None else bit - bit % (64 if self._occasions[number].scalar.bit_offset % 8 == 0 else 1)
            )
            if (key := (number, id(error), lowest)) not in firsts:
                firsts[key] = len(faults)
                faults.append((self._fault(number, error, lowest),))
            wanted.append((firsts[key], (bit or 0) - (lowest or 0)))
        lowered = ListedSpace(self._golden, faults, (), False)
        return shard_of([lowered.trials[index].shifted(by) for index, by in wanted], positions, target_id, False)


def _width(scalar: Part) -> int:
    return scalar.mask.bit_count()
