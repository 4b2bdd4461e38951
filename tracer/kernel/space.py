"""The address space: where Linux puts a new mapping, and how mappings split and merge."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter

from tracer.kernel.core import Core
from tracer.kernel.errors import ENOMEM, Refused
from tracer.kernel.nodes import inode_number, read_node, size_of
from tracer.kernel.state import Area
from tracer.process import EXECUTE, PAGE, READ, Mapping

LOWEST = 0x10000  # vm.mmap_min_addr
MOST_AREAS = 65530
STACK_SIZE = 8 << 20
_START, _END = attrgetter("start"), attrgetter("end")


def page_up(address: int) -> int:
    return (address + PAGE - 1) & -PAGE


def page_down(address: int) -> int:
    return address & -PAGE


def implied(kernel: Core, permissions: int) -> int:
    return permissions | EXECUTE if permissions & READ and kernel.state.space.read_implies_execute else permissions


def overlapping(kernel: Core, start: int, end: int) -> tuple[Area, ...]:
    areas = kernel.state.space.areas
    return areas[bisect_right(areas, start, key=_END) : bisect_left(areas, end, key=_START)]


def clipped(area: Area, start: int, end: int) -> Area:
    start, end = max(start, area.start), min(end, area.end)
    return area._replace(start=start, end=end, offset=0 if area.node is None else area.offset + start - area.start)


def within(kernel: Core, start: int, end: int) -> list[Area]:
    return [clipped(area, start, end) for area in overlapping(kernel, start, end)]


def is_covered(kernel: Core, start: int, end: int) -> bool:
    return sum(area.end - area.start for area in within(kernel, start, end)) == end - start


def is_free(kernel: Core, start: int, end: int) -> bool:
    return start >= LOWEST and end <= kernel.abi.top and not overlapping(kernel, start, end)


def find_room(kernel: Core, size: int, hint: int = 0, offset: int | None = None) -> int:
    """The highest gap that fits. `offset` is given for the mappings that Linux would align for huge pages."""
    hint = max(page_down(hint), LOWEST) if hint >= PAGE else 0
    if hint and is_free(kernel, hint, hint + size):
        return hint
    huge = kernel.abi.huge_page
    if offset is not None and huge and size - -offset % huge >= huge:
        padded = _highest_gap(kernel, size + huge)
        if padded:
            return padded + ((offset - padded) % huge or huge)
    start = _highest_gap(kernel, size)
    if not start:
        raise Refused(ENOMEM)
    return start


def _highest_gap(kernel: Core, size: int) -> int | None:
    end = kernel.abi.mmap_base
    for area in reversed(kernel.state.space.areas):
        if end - area.end >= size:
            break
        end = min(end, area.start)
    return end - size if end - size >= LOWEST else None


def lowest_gap(kernel: Core, size: int, start: int, end: int) -> int:
    for area in overlapping(kernel, start, end):
        if area.start - start >= size:
            break
        start = area.end
    if start + size > end:
        raise Refused(ENOMEM)
    return start


def check_growth(kernel: Core, size: int) -> None:
    state = kernel.state
    if size > 0 and (state.mapped + size > kernel.memory_limit or len(state.mappings) > MOST_AREAS):
        raise Refused(ENOMEM)


def replace(kernel: Core, start: int, end: int, new: Iterable[Area]) -> None:
    """Change the map in a range. The pages stay as they are."""
    state = kernel.state
    areas = state.space.areas
    first, last = bisect_left(areas, start, key=_END), bisect_right(areas, end, key=_START)  # with the neighbours
    old = areas[first:last]
    before = [clipped(area, 0, start) for area in old[:1] if area.start < start]
    after = [clipped(area, end, area.end) for area in old[-1:] if area.end > end]
    merged = _merged([*before, *new, *after])
    if merged != old:
        _splice(kernel, slice(first, last), merged)


def _splice(kernel: Core, where: slice, new: tuple[Area, ...]) -> None:
    state = kernel.state
    areas = state.space.areas
    growth = sum(area.end - area.start for area in new) - sum(area.end - area.start for area in areas[where])
    mappings = state.mappings[: where.start] + tuple(map(_shown, new)) + state.mappings[where.stop :]
    space = state.space._replace(areas=areas[: where.start] + new + areas[where.stop :])
    kernel.state = state._replace(space=space, mappings=mappings, mapped=state.mapped + growth)
    kernel.guest.set_mappings(mappings)


def _merged(areas: list[Area]) -> tuple[Area, ...]:
    merged = areas[:1]
    for area in areas[1:]:
        last = merged[-1]
        if last.end == area.start and clipped(joined := last._replace(end=area.end), area.start, area.end) == area:
            merged[-1] = joined
        else:
            merged.append(area)
    return tuple(merged)


def _shown(area: Area) -> Mapping:
    inode = 0 if area.node is None else inode_number(area.node)
    permissions, withheld = (0, area.permissions) if area.past_end else (area.permissions, 0)
    return Mapping(area.start, area.end, permissions, area.name, area.offset, inode, area.shared, withheld)


def split_at_end_of_file(kernel: Core, area: Area) -> list[Area]:
    if area.node is None:
        return [area]
    edge = area.start + page_up(size_of(kernel, area.node)) - area.offset
    parts = clipped(area, 0, edge)._replace(past_end=False), clipped(area, edge, area.end)._replace(past_end=True)
    return [part for part in parts if part.start < part.end]


def fill(kernel: Core, area: Area) -> None:
    """Give discarded pages the bytes of their file."""
    if area.node is not None and (data := read_node(kernel, area.node, area.offset, area.end - area.start)):
        kernel.guest.load(area.start, data)


def unmap(kernel: Core, start: int, end: int, new: Iterable[Area] = ()) -> None:
    for area in overlapping(kernel, start, end):
        kernel.guest.discard(max(start, area.start), min(end, area.end))
    replace(kernel, start, end, new)


def map_area(kernel: Core, area: Area) -> None:
    """Put a mapping in place of whatever is there."""
    covered = sum(old.end - old.start for old in within(kernel, area.start, area.end))
    check_growth(kernel, area.end - area.start - covered)
    unmap(kernel, area.start, area.end, split_at_end_of_file(kernel, area))
    fill(kernel, area)
