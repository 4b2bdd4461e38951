"""Inodes: the host's files, seen through what the guest has changed."""

import os
import zlib
from itertools import count
from stat import S_IFDIR, S_IFLNK, S_ISDIR

from tracer.kernel import virtual
from tracer.kernel.contents import EMPTY, Contents
from tracer.kernel.core import Core
from tracer.kernel.host import is_virtual
from tracer.kernel.state import STDERR, STDIN, Node, NodeId, without
from tracer.process import PAGE

FIRST_HOST_INODE = 1 << 30


def inode_number(node: NodeId) -> int:
    """The same in every run, on every host, and small enough for IA-32's `stat`."""
    if isinstance(node, int):
        return node + 2
    return FIRST_HOST_INODE + zlib.crc32(os.fsencode(node)) % FIRST_HOST_INODE


def original_mode(kernel: Core, path: str) -> int | None:
    if is_virtual(path):
        return virtual.mode_of(kernel, path)
    file = kernel.host.status(path)
    return file.mode if file else None


def describe(kernel: Core, node: NodeId) -> Node:
    known = kernel.state.files.nodes.get(node)
    if known:
        return known
    assert isinstance(node, str)
    # Only a link in /proc/PID/fd can vanish while it is open.
    mode = original_mode(kernel, node) or (S_IFDIR | 0o755 if node == "/" else S_IFLNK)
    return Node(mode, 1, *os.path.split(node)) if S_ISDIR(mode) else Node(mode)


def is_directory(kernel: Core, node: NodeId) -> bool:
    return S_ISDIR(describe(kernel, node).mode)


def size_of(kernel: Core, node: NodeId) -> int:
    contents = kernel.state.contents.get(node)
    if contents:
        return contents.size
    if isinstance(node, int):
        return kernel.host.stdin.size() if node == STDIN else PAGE
    file = None if is_virtual(node) else kernel.host.status(node)
    return file.size if file else 0


def read_node(kernel: Core, node: NodeId, offset: int, size: int) -> bytes:
    contents = kernel.state.contents.get(node)
    if contents:
        return contents.read(offset, size)
    if isinstance(node, int):
        return kernel.host.stdin.read(offset, size)
    data = virtual.text_of(kernel, node) if node in virtual.TEXTS else kernel.host.data(node)
    return data[offset : offset + size]


def contents_of(kernel: Core, node: NodeId) -> Contents:
    return kernel.state.contents.get(node) or EMPTY.appended(read_node(kernel, node, 0, size_of(kernel, node)))


def set_contents(kernel: Core, node: NodeId, contents: Contents, cost: int = 0) -> None:
    kernel.update(written=kernel.charged(cost), contents={**kernel.state.contents, node: contents})


def set_node(kernel: Core, node: NodeId, description: Node) -> None:
    kernel.update_files(nodes={**kernel.state.files.nodes, node: description})


def create_node(kernel: Core, description: Node, data: bytes = b"") -> int:
    nodes = kernel.state.files.nodes
    node = next(number for number in count(len(nodes)) if number not in nodes)
    if not S_ISDIR(description.mode):
        set_contents(kernel, node, EMPTY.appended(data))
    set_node(kernel, node, description)
    return node


def release(kernel: Core, node: NodeId) -> None:
    """Forget a file or pipe that nothing refers to any more."""
    state = kernel.state
    description = state.files.nodes.get(node)
    if not description or description.links or S_ISDIR(description.mode) or node in range(STDERR + 1):
        return
    users = (*state.files.descriptors.values(), *state.space.areas)
    if all(user.node != node for user in users):  # type: ignore[attr-defined]
        kernel.update(contents=without(state.contents, node))
        kernel.update_files(nodes=without(state.files.nodes, node))
