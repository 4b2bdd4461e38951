"""The space of variable faults: each error type, at each trigger, in each scalar of some variables."""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from injector.campaign.plan import Plan
from injector.faults import Fault, Var
from injector.faults.value import ACCESSES
from injector.golden import Golden
from injector.spaces.base import Shard, TargetId
from injector.spaces.listed import ListedSpace, shard_of
from injector.spaces.patterns import Corruption, Error, Trigger, distinct_errors, error_patterns, trigger_patterns
from injector.variables import is_bit_field
from tracer.binary.variables import Part, Probe
from tracer.errors import BadInput
from tracer.machine.intervention_rows import ON_READ, ON_WRITE
from tracer.machine.state import NEVER
from tracer.trace.tables import Array

MOST_OCCASIONS = 5_000_000
EVERY_WRITE = "on=write,hit=*"


class Occasion(NamedTuple):
    """One trigger of one scalar."""

    scalar: Part
    trigger: Var  # its name and its corruption mean nothing
    hit: int | None
    bits: range  # those that the access touches, since a wide scalar may be written in parts


class VarSpace:
    shard_factor = 1

    def __init__(self, golden: Golden, plan: Plan) -> None:
        self._golden, variables, targets = golden, golden.variables, plan.targets
        probes = list({p.part.name: p for target in targets or ["*"] for p in variables.targeted(target)}.values())
        stored = [part for probe in probes for part in self._stored_parts(probe)]
        if targets and not stored:
            variables.find(probes[0].part.name)  # says that it is optimised out
        errors = error_patterns(golden, plan.errors)
        patterns = trigger_patterns(golden, plan.triggers or [EVERY_WRITE], "hit", plan.clock, plan.seed)
        self._errors_in = cache(lambda bits: distinct_errors(errors, (1 << len(bits)) - 1 << bits.start))
        self._occasions = self._distinct_occasions(stored, patterns)
        if stored and not self._occasions:
            raise self._never_accessed(", ".join(targets) or "any variable", stored, patterns[0].fault)
        widths = (len(self._errors_in(one.bits)) for one in self._occasions)
        self._firsts = np.concatenate([[0], np.cumsum(np.fromiter(widths, np.int64))])
        self.size = int(self._firsts[-1])
        self._check(errors)

    def _never_accessed(self, name: str, stored: Sequence[Probe], trigger: Var) -> BadInput:
        done, other, on = ("writes", "read", ON_READ) if trigger.on == "write" else ("reads", "write", ON_WRITE)
        self._golden.variables.log(stored, on)
        if not any(len(self._golden.variables.accesses(probe, on)) for probe in stored):
            return BadInput(f"the golden run never reads or writes {name}: record a run that does")
        return BadInput(
            f"the golden run {other}s {name}, but no step is seen that {done} it: give the trigger 'on={other},hit=*'"
        )

    def _stored_parts(self, probe: Probe) -> list[Probe]:
        """The part itself, or where it is kept in pieces, its scalars."""
        is_stored = self._golden.variables.is_stored
        return (
            [probe]
            if is_stored(probe)
            else [p for leaf in probe.part.leaves() if is_stored(p := Probe(probe.variable, leaf))]
        )

    def _distinct_occasions(self, stored: Sequence[Probe], triggers: Sequence[Trigger]) -> list[Occasion]:
        """Targets may overlap, and so may triggers."""
        occasions: dict[Hashable, Occasion] = {}
        for trigger, every_hit, identity in triggers:
            if every_hit:
                hits = self._every_hit(stored, ACCESSES[trigger.on or "write"], MOST_OCCASIONS - len(occasions))
            else:
                hits = ((leaf, trigger.hit or 0, _bits(leaf)) for probe in stored for leaf in probe.part.leaves())
            for leaf, hit, bits in hits:
                occasions.setdefault((leaf.name, identity, hit or 1), Occasion(leaf, trigger, hit or None, bits))
        return list(occasions.values())

    def _every_hit(self, stored: Sequence[Probe], on: int, most: int) -> Iterator[tuple[Part, int, range]]:
        self._golden.variables.log(stored, on)
        for probe in stored:
            accesses = self._golden.variables.accesses(probe, on)
            if (most := most - len(accesses)) < 0:
                raise BadInput(f"these variables are accessed over {MOST_OCCASIONS:,} times: name fewer with --target")
            yield from self._hits_in(probe, on, accesses)

    def _hits_in(self, probe: Probe, on: int, accesses: Array) -> Iterator[tuple[Part, int, range]]:
        """Each scalar that each access touches, which of that scalar's hits it is, and its bits there."""
        variables, spans = self._golden.variables, accesses[["low", "high"]].tolist()
        leaves = {(low, high): list(probe.part.leaves(probe.part.offset + low, high - low)) for low, high in set(spans)}
        sharing = [Probe(probe.variable, leaf) for leaf in _sharing_bytes(chain(*leaves.values()))]
        variables.log(sharing, on)
        own_steps = {one.part.name: variables.accesses(one, on)["step"].copy() for one in sharing}
        counts = Counter[str]()
        for step, span in zip(accesses["step"].tolist(), spans, strict=True):
            for leaf in leaves[span]:
                bits = _bits(leaf, *(8 * (probe.part.offset + byte) for byte in span))
                if (steps := own_steps.get(leaf.name)) is None:
                    counts[leaf.name] += 1
                    yield leaf, counts[leaf.name], bits
                else:
                    first, end = steps.searchsorted([step, step + 1]).tolist()
                    yield from ((leaf, hit + 1, bits) for hit in range(first, end))

    def _fault(self, number: int, corruption: Corruption, hold: int | None) -> Fault:
        occasion, (key, value) = self._occasions[number], corruption
        chosen: dict[str, Any] = {"name": occasion.scalar.name, "hit": occasion.hit, "value": None, key: value}
        return dataclasses.replace(occasion.trigger, hold=hold, **chosen)

    def _check(self, errors: Sequence[Error]) -> None:
        """Before anything runs: every error type must suit every type of scalar."""
        if placed := [
            self._fault(n, ("bit", 0), None) for n, one in enumerate(self._occasions) if one.trigger.has_place
        ]:
            Var.look_ahead(self._golden, placed)  # else each shard would run the program to find its locals
        kinds = {(one.scalar.type.kind, one.scalar.bits, id(one.trigger)): n for n, one in enumerate(self._occasions)}
        faults = [
            (self._fault(n, error.fault.corruption, error.fault.hold),) for n in kinds.values() for error in errors
        ]
        ListedSpace(self._golden, faults, (), False)

    def shard(self, positions: np.ndarray, target_id: TargetId) -> Shard:
        """Flips within one word of a scalar differ only in their bit, so only the lowest is lowered."""
        numbers = self._firsts.searchsorted(positions, "right") - 1
        firsts: dict[Hashable, int] = {}
        faults: list[tuple[Fault, ...]] = []
        wanted = []
        for index, number in zip((positions - self._firsts[numbers]).tolist(), numbers.tolist(), strict=True):
            occasion = self._occasions[number]
            (key, value), hold = self._errors_in(occasion.bits)[index]
            shift = value % 64 if key == "bit" and occasion.scalar.bit_offset % 8 == 0 else 0
            if (lowest := (number, -1 - value + shift if key == "bit" else index)) not in firsts:
                firsts[lowest] = len(faults)
                faults.append((self._fault(number, (key, value - shift if shift else value), hold),))
            wanted.append((firsts[lowest], shift))
        lowered = ListedSpace(self._golden, faults, (), False)
        return shard_of([lowered.trials[index].shifted(by) for index, by in wanted], positions, target_id, False)


def _sharing_bytes(leaves: Iterable[Part]) -> Iterator[Part]:
    """Bit-fields, and the members of a union: those whose hits are not just the accesses that name them."""
    ordered, reach = sorted({leaf.name: leaf for leaf in leaves}.values(), key=lambda leaf: leaf.bit_offset), 0
    for leaf, following in zip_longest(ordered, ordered[1:]):
        end = leaf.bit_offset + leaf.bits
        if is_bit_field(leaf) or leaf.bit_offset < reach or (following and following.bit_offset < end):
            yield leaf
        reach = max(reach, end)


def _bits(scalar: Part, start: int = 0, end: int = NEVER) -> range:
    """A scalar's bits that lie in a stretch of its variable's."""
    return range(max(start - scalar.bit_offset, 0), min(end - scalar.bit_offset, scalar.mask.bit_count()))
