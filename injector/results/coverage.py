"""Which lines and branches a golden run reached. A campaign says nothing of the rest."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from injector.results.latencies import Stretch
from tracer.binary.dwarf import is_library_source

if TYPE_CHECKING:
    from injector.golden import Golden
    from tracer.binary.program import Selection


class Line(NamedTuple):
    path: str
    line: int
    reached: bool


class Branch(NamedTuple):
    address: int
    place: str
    taken: bool
    not_taken: bool


class Coverage(NamedTuple):
    lines: list[Line]
    branches: list[Branch]  # those that ran, less the system headers' if there are others
    stretches: Sequence[Stretch] = ()


def _branches(golden: "Golden", selection: "Selection") -> list[Branch]:
    addresses, (taken, not_taken) = golden.addresses, golden.branch_ways
    ran = {int(addresses[n]): n for n in np.flatnonzero((taken | not_taken) & selection.contains(addresses))}
    lines = {address: golden.program.line_at(address) for address in ran}
    own = [address for address, line in lines.items() if not (line and is_library_source(line.path))] or ran
    return [Branch(at, golden.program.place(at), bool(taken[ran[at]]), bool(not_taken[ran[at]])) for at in own]


def stretches_of(golden: "Golden", selection: "Selection") -> list[Stretch]:
    is_covered = selection.contains(golden.addresses)
    edges = (
        first_step + np.flatnonzero(np.diff(is_covered[column], prepend=False, append=False))
        for first_step, column in golden.columns()
    )
    return [Stretch(first, end - first) for part in edges for first, end in part.reshape(-1, 2).tolist()]


def coverage_of(golden: "Golden", selection: "Selection") -> Coverage:
    addresses = golden.addresses[(golden.counts > 0) & selection.contains(golden.addresses)]
    reached = {golden.program.line_at(address) for address in addresses.tolist()}
    lines = [Line(line.path, line.line, line in reached) for line in golden.program.lines_in(selection)]
    return Coverage(lines, _branches(golden, selection))
