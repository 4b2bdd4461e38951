"""What a run leaves behind."""

import os
from stat import S_ISDIR, S_ISLNK, S_ISREG

from tracer.kernel.core import Core
from tracer.kernel.nodes import describe, read_node, size_of
from tracer.kernel.state import STDERR, STDOUT, NodeId
from tracer.kernel.tree import path_of


def outputs(kernel: Core) -> dict[str, bytes]:
    contents, entries = kernel.state.contents, kernel.state.files.entries
    streams = {"stdout": contents[STDOUT].whole(), "stderr": contents[STDERR].whole()}
    if not entries and len(contents) == len(streams):
        return streams
    changed = {os.path.split(node): node for node in contents if isinstance(node, str)}
    places: dict[tuple[NodeId, str], NodeId | None] = {**changed, **entries}  # type: ignore[dict-item]
    files = (_output(kernel, path_of(kernel, *place), node) for place, node in places.items())
    return streams | dict(sorted(files))


def _output(kernel: Core, path: str, node: NodeId | None) -> tuple[str, bytes]:
    if node is None:
        return f"{path} (deleted)", b""
    mode = describe(kernel, node).mode
    if S_ISDIR(mode):
        return f"{path}/", b""
    data = read_node(kernel, node, 0, size_of(kernel, node)) if S_ISREG(mode) or S_ISLNK(mode) else b""
    return f"{path} (link)" if S_ISLNK(mode) else path, data
