"""Cross-checking threads' views of the globals that they share.

Beside each such global the program would keep a copy, and the set of threads that have seen its present value. It
updates both with each access, under the lock that guards the global. Libraries and the kernel are trusted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from propagate.detectors.base import Check, Detector, Tally, Training
from propagate.detectors.view import View
from propagate.detectors.walk import LIBRARY, walker_for
from tracer.binary.variables import Variable, Variables
from tracer.compiled import Array, Record, entry, inlined, layout
from tracer.trace.tables import MEMORY, Code
from tracer.words import WORD, signed, unsigned

_MOST_BYTES = 1 << 16
_THREAD_BITS = 64  # threads that share a bit can only lose an alarm
_NO_CHECK = -1

_GLOBAL = layout(start="i8", end="i8", first_byte="i8", is_current="i8", agrees="i8")  # the last two are checks
_BYTE = layout(seen_by="i8", copy="u1", is_known="?")
# `meant` is the value that a store was to leave. A write by the kernel has none, and may have any size.
_ACCESS = layout(
    step="i8", address="i8", size="i8", before="i8", meant="i8", site="i8", reads="?", writes="?", by_kernel="?"
)
# What training saw of an instruction of own code. A blind one overwrote a value that its thread had not seen.
_SITE = layout(stores="?", stores_shared="?", is_blind="?")


class _Touched(NamedTuple):
    """A row for each global that an access overlaps."""

    accesses: Array  # _ACCESS
    variables: Array


@inlined
def _read(variable: Record, access: Record, byte: Record, value: int, first: Array) -> None:
    if byte.is_known and byte.copy != value:
        first[variable.agrees] = min(first[variable.agrees], access.step + 1)
    byte.copy, byte.is_known = value, True


@entry
def _cross_check(
    accesses: Array, numbers: Array, variables: Array, sites: Array, thread_bit: int, shadow: Array, first: Array,
    evaluations: Array, is_learning: bool,
) -> None:  # fmt: skip
    for n in range(len(accesses)):
        access, variable, is_stale = accesses[n], variables[numbers[n]], False
        is_own, site = access.site >= 0, sites[max(access.site, 0)]
        # A store that only ever went elsewhere has no code to update the copy.
        is_stray = is_own and access.writes and site.stores and not site.stores_shared
        if is_stray:
            continue
        for address in range(max(access.address, variable.start), min(access.address + access.size, variable.end)):
            byte, shift = shadow[variable.first_byte + address - variable.start], 8 * (address - access.address) & 63
            if access.reads:
                byte.seen_by |= thread_bit
                if is_own:
                    _read(variable, access, byte, access.before >> shift & 0xFF, first)
            if access.writes:
                is_stale |= not byte.seen_by & thread_bit
                byte.seen_by, byte.copy, byte.is_known = thread_bit, access.meant >> shift & 0xFF, not access.by_kernel
        evaluations[variable.agrees] += is_own
        if is_own and access.writes and not access.reads and site.stores_shared:
            if is_learning:
                site.is_blind |= is_stale
            elif not site.is_blind and variable.is_current != _NO_CHECK:
                evaluations[variable.is_current] += 1
                if is_stale:
                    first[variable.is_current] = min(first[variable.is_current], access.step)


def _reads(lanes: Array, _code: Code) -> Array:
    return lanes["reads"] != 0


def _spoilt_bits(miswrite: Record, address: int) -> int:
    """Of the word at an address."""
    bits, distance = unsigned(miswrite["before"] ^ miswrite["after"]), int(miswrite["where"]) - address
    return signed(bits << 8 * (distance + WORD) >> 8 * WORD) if abs(distance) < WORD else 0


def _table(variables: list[Variable]) -> Array:
    rows = np.zeros(len(variables), _GLOBAL)
    rows["start"], sizes = [one.address for one in variables], np.array([one.type.size for one in variables], np.int64)
    rows["end"], rows["first_byte"] = rows["start"] + sizes, np.cumsum(sizes) - sizes
    return rows


def _globals(training: Training) -> list[Variable]:
    """By address."""
    known = (one for one in Variables(training.program, training.isa).all if one.address is not None and one.type.size)
    return [variable for _, variable in sorted({one.address or 0: one for one in known}.items())]


def _smallest(variables: list[Variable]) -> Iterator[Variable]:
    room = _MOST_BYTES
    for variable in sorted(variables, key=lambda one: one.type.size):
        if (room := room - variable.type.size) >= 0:
            yield variable


class SharedViews(Detector):
    names = {"shared-views": "threads agree on the value of each global that they share"}  # noqa: RUF012

    def __init__(self, training: Training) -> None:
        self._walker = walker_for(training)
        self._sites = np.zeros(len(self._walker.own.sites) + 1, _SITE)
        has_threads = any(view.thread for view in training.views())
        shared = sorted(_smallest(self._shared(training)), key=lambda one: one.address or 0) if has_threads else []
        self._variables = _table(shared)
        self._variables["agrees"], self._variables["is_current"] = np.arange(len(shared)), _NO_CHECK
        checks = [
            Check(f"a read of {one.name} gives what its last writer meant to leave", one.source) for one in shared
        ]
        for number in self._learn(training) if shared else ():
            self._variables["is_current"][number] = len(checks)
            words = f"a thread that updates {shared[number].name} has seen its latest value"
            checks.append(Check(words, shared[number].source))
        self.checks = checks

    def _shared(self, training: Training) -> list[Variable]:
        """Those that own code writes, and uses in several threads of one run."""
        variables = _globals(training)
        table, is_written, is_shared = _table(variables), *np.zeros((2, len(variables)), bool)
        for run in training.runs if variables else ():
            users = np.full(len(variables), -1)
            for view in run.views():
                accesses, numbers = self._touched(view, table)
                is_own = accesses["site"] >= 0
                used, is_written[numbers[is_own & accesses["writes"]]] = numbers[is_own], True
                is_shared[used] |= (users[used] >= 0) & (users[used] != view.thread)
                users[used] = view.thread
        return [variables[number] for number in np.flatnonzero(is_written & is_shared)]

    def _learn(self, training: Training) -> list[int]:
        """What each store does. Returns the globals that have one which is never blind."""
        sites, count = self._sites, len(self._variables)
        unused = Tally(np.zeros(count, np.int64), np.zeros(count, np.int64), is_counting=False)
        stores: set[tuple[int, int]] = set()
        for view in training.views():
            accesses, numbers = self._touched(view, self._variables)
            kept = (accesses["site"] >= 0) & accesses["writes"]
            sites["stores_shared"][accesses["site"][kept]] = True
            kept &= ~accesses["reads"]
            stores.update(zip(accesses["site"][kept].tolist(), numbers[kept].tolist(), strict=True))
            storing = self._walker.located(view)["site"][view.accesses.instruction[view.accesses.written]]
            sites["stores"][storing[storing >= 0]] = True
        for run in training.runs:
            shadow = self.start()
            for view in run.views():
                self._go_through(view, shadow, unused, is_learning=True)
        return sorted({number for site, number in stores if not sites["is_blind"][site]})

    def _accesses(self, view: View, start: int, end: int) -> Array:
        """_ACCESS rows, in order, for those near these addresses."""
        every = view.accesses
        kept = np.flatnonzero((every.address > start - WORD) & (every.address < end))
        rows = np.zeros(len(kept), _ACCESS)
        rows["step"], rows["address"], rows["size"] = every.step[kept], every.address[kept], every.size[kept]
        rows["before"], rows["meant"], rows["writes"] = every.before[kept], every.after[kept], every.written[kept]
        rows["reads"] = view.by_lane(_reads)[every.lane[kept]]
        rows["site"] = self._walker.located(view)["site"][every.instruction[kept]]
        for miswrite in view.miswrites[view.miswrites["place"] == MEMORY]:
            for n in np.flatnonzero((rows["step"] == miswrite["step"]) & rows["writes"]):
                rows["meant"][n] ^= _spoilt_bits(miswrite, int(rows["address"][n]))
        by_kernel = [
            (event.step, signed(address), len(data), 0, 0, LIBRARY, False, True, True)
            for event in view.chunk.events
            for address, data in event.writes
            if start < address + len(data) and address < end
        ]
        if by_kernel:
            rows = np.concatenate([rows, np.array(by_kernel, _ACCESS)], dtype=_ACCESS)
            rows = rows[rows["step"].argsort(kind="stable")]
        return rows

    def _touched(self, view: View, variables: Array) -> _Touched:
        accesses = self._accesses(view, variables["start"][0], variables["end"][-1])
        firsts = variables["end"].searchsorted(accesses["address"], "right")
        counts = (variables["start"].searchsorted(accesses["address"] + accesses["size"]) - firsts).clip(0)
        owners = np.arange(len(accesses)).repeat(counts)
        return _Touched(accesses.take(owners), np.arange(len(owners)) + (firsts - np.cumsum(counts) + counts)[owners])

    def start(self) -> Array:
        return np.zeros((self._variables["end"] - self._variables["start"]).sum(), _BYTE)

    def resume(self, state: Array) -> Array:
        return state.view(np.uint8).copy().view(_BYTE)

    def watch(self, view: View, state: Array, tally: Tally) -> None:
        self._go_through(view, state, tally, is_learning=False)

    def _go_through(self, view: View, shadow: Array, tally: Tally, is_learning: bool) -> None:
        touched, thread_bit = self._touched(view, self._variables), signed(1 << view.thread % _THREAD_BITS)
        _cross_check(
            *touched, self._variables, self._sites, thread_bit, shadow, tally.first, tally.evaluations, is_learning
        )
