"""Keeping a file and its shared mappings the same.

The mapped pages hold the truth. They are copied to the file before anything looks at it, and back after it changes.
"""

from collections.abc import Iterable

from tracer.kernel import space
from tracer.kernel.core import Core
from tracer.kernel.errors import Unsupported
from tracer.kernel.nodes import contents_of, read_node, set_contents, size_of
from tracer.kernel.state import Area, NodeId
from tracer.process import READ, WRITE


def views(kernel: Core, node: NodeId) -> list[Area]:
    return [area for area in kernel.state.space.areas if area.shared and area.node == node]


def check_alone(kernel: Core, new: Area) -> None:
    """Two addresses cannot share a page."""
    for area in views(kernel, new.node) if new.shared and new.node is not None else ():
        same_place = area.start - area.offset == new.start - new.offset
        overlap = area.offset < new.offset + new.end - new.start and new.offset < area.offset + area.end - area.start
        if overlap and not same_place and (area.permissions | new.permissions) & WRITE:
            raise Unsupported(f"two shared, writable mappings of {new.name}; map each part of it once")


def write_back(kernel: Core, areas: Iterable[Area]) -> None:
    for area in areas:
        if not (area.shared and area.permissions & WRITE) or area.past_end or area.node is None:
            continue
        size = min(area.end - area.start, size_of(kernel, area.node) - area.offset)
        data = kernel.read(area.start, kernel.accessible(area.start, size, READ)) if size > 0 else b""
        if data != read_node(kernel, area.node, area.offset, len(data)):
            set_contents(kernel, area.node, contents_of(kernel, area.node).written(area.offset, data))


def refresh(kernel: Core, node: NodeId, start: int, end: int) -> None:
    """Show a change to a range of the file, and to its size."""
    for area in views(kernel, node):
        space.replace(kernel, area.start, area.end, space.split_at_end_of_file(kernel, area))
        base = area.start - area.offset
        part = space.clipped(area, base + space.page_down(start), base + space.page_up(end))
        if part.start < part.end:
            kernel.guest.discard(part.start, part.end)
            space.fill(kernel, part)
