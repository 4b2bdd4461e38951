"""Which lines and branches a golden run reached. A campaign says nothing of the rest."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tracer.trace.tables import BRANCH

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
    branches: list[Branch]  # those that ran


def _branches(golden: "Golden", selection: "Selection") -> list[Branch]:
    instructions, addresses = golden.trace.code.instructions, golden.addresses
    is_branch = (instructions["flow"] == BRANCH) & selection.contains(addresses)
    following = addresses + instructions["size"]
    taken, not_taken = np.zeros((2, len(addresses)), bool)
    previous = np.zeros(0, np.int32)
    for _, column in golden.columns():
        steps = np.concatenate([previous, column])
        at = np.flatnonzero(is_branch[steps[:-1]])
        fell_through = addresses[steps[at + 1]] == following[steps[at]]
        not_taken[steps[at[fell_through]]] = taken[steps[at[~fell_through]]] = True
        previous = column[-1:]
    ran = {int(addresses[n]): n for n in np.flatnonzero(taken | not_taken)}
    return [
        Branch(address, golden.program.place(address), bool(taken[n]), bool(not_taken[n])) for address, n in ran.items()
    ]


def coverage_of(golden: "Golden", selection: "Selection") -> Coverage:
    addresses = golden.addresses[(golden.counts > 0) & selection.contains(golden.addresses)]
    reached = {golden.program.line_at(address) for address in addresses.tolist()}
    lines = [Line(line.path, line.line, line in reached) for line in golden.program.lines_in(selection)]
    return Coverage(lines, _branches(golden, selection))
