"""Parts of a program's code: what its user wrote, and what `--target` names."""

import posixpath
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracer.binary.dwarf import Range, Unit, is_runtime_source
from tracer.binary.module import Module
from tracer.binary.names import is_path_ending

_FILES_NAMED = 6


class Selection(NamedTuple):
    """Some code, at run-time addresses."""

    ranges: tuple[Range, ...]  # sorted; none touches the next
    description: str

    @classmethod
    def of(cls, ranges: Iterable[Range], description: str) -> "Selection":
        return cls(tuple(merged(ranges)), description)

    def contains(self, addresses: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.array(self.ranges, np.int64).ravel().searchsorted(addresses, "right") % 2 == 1

    def holds(self, address: int) -> bool:
        return self.overlaps(address, address + 1)

    def overlaps(self, start: int, end: int) -> bool:
        following = bisect_left(self.ranges, (end,))
        return following > 0 and self.ranges[following - 1][1] > start


def merged(ranges: Iterable[Range]) -> list[Range]:
    result: list[Range] = []
    for start, end in sorted(span for span in ranges if span[0] < span[1]):
        if result and start <= result[-1][1]:
            start, end = result[-1][0], max(result.pop()[1], end)
        result.append((start, end))
    return result


def _written_by_user(unit: Unit) -> list[Range]:
    if not unit.is_rust:
        return unit.ranges
    return [span for function in unit.functions if not is_runtime_source(function.path) for span in function.ranges]


def own_code(executable: Module) -> Selection:
    units = [(unit, ranges) for unit in executable.debug.own_units if (ranges := _written_by_user(unit))]
    if not units:
        description = f"all the code of {executable.name}, which has no debug information of its own (-g)"
        return Selection.of(executable.run_time_ranges(executable.code), description)
    files = sorted({posixpath.basename(unit.path) for unit, _ in units})
    more = f" and {len(files) - _FILES_NAMED} more files" if len(files) > _FILES_NAMED else ""
    ranges = executable.run_time_ranges(span for _, ranges in units for span in ranges)
    return Selection.of(ranges, f"own code ({', '.join(files[:_FILES_NAMED])}{more})")


def source_files(modules: Sequence[Module]) -> set[str]:
    return {path for module in modules for unit in module.debug.units for path in unit.files.values()}


def units_using(module: Module, file: str) -> list[Unit]:
    """The units with code from the file. The user's own win, since Rust's library has a `main.rs` too."""

    def using(units: list[Unit]) -> list[Unit]:
        return [unit for unit in units if any(is_path_ending(file, path) for path in unit.files.values())]

    return using(module.debug.own_units) or using(module.debug.units)


def code_of_file(module: Module, file: str) -> list[Range]:
    """The functions that the file defines, with all that is inlined in them, and its lines anywhere else."""
    ranges = []
    for unit in units_using(module, file):
        ranges += [
            span for function in unit.functions if is_path_ending(file, function.path) for span in function.ranges
        ]
        ranges += [(row.start, row.end) for row in unit.lines.rows if is_path_ending(file, row.source.path)]
    return merged(module.run_time_ranges(ranges))


def without(spans: Iterable[Range], holes: Iterable[Range]) -> list[Range]:
    left = list(spans)
    for low, high in holes:
        parts = (part for start, end in left for part in ((start, min(end, low)), (max(start, high), end)))
        left = [(start, end) for start, end in parts if start < end]
    return left
