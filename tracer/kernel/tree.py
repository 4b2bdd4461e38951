"""Directories and the resolution of paths."""

import os
from stat import S_ISDIR, S_ISLNK, S_IXUSR
from typing import NamedTuple

from tracer.kernel import virtual
from tracer.kernel.core import Core
from tracer.kernel.errors import EACCES, EBADF, ELOOP, ENAMETOOLONG, ENOENT, ENOTDIR, Refused, Unsupported
from tracer.kernel.host import VIRTUAL_ROOTS, is_virtual
from tracer.kernel.nodes import describe, inode_number, is_directory, original_mode, read_node
from tracer.kernel.state import Kind, NodeId, without

AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x1000
PATH_MAX, NAME_MAX, MOST_LINKS = 4096, 255, 40


class Place(NamedTuple):
    """Where a path leads."""

    directory: NodeId
    name: str  # may be ".", ".." or, for the root, empty
    node: NodeId | None
    slash: bool = False  # the path ends in one
    unknown: str = ""  # the host's path, where `node` is None only since a trace says nothing of it

    def require_known(self) -> None:
        if self.unknown:
            raise Unsupported(f"{self.unknown}, which the recorded run did not look for")

    def existing(self) -> NodeId:
        self.require_known()
        if self.node is None:
            raise Refused(ENOENT)
        return self.node


def _host_path(directory: str, name: str) -> str:
    return f"{directory.rstrip('/')}/{name}"


def _original(kernel: Core, directory: NodeId, name: str) -> NodeId | None:
    if isinstance(directory, int):
        return None
    return None if original_mode(kernel, path := _host_path(directory, name)) is None else path


def _missing(kernel: Core, directory: NodeId, name: str) -> Place:
    is_hosts = isinstance(directory, str) and (directory, name) not in kernel.state.files.entries
    path = _host_path(str(directory), name)
    return Place(directory, name, None, unknown=path if is_hosts and kernel.host.is_unknown(path) else "")


def child(kernel: Core, directory: NodeId, name: str) -> NodeId | None:
    if name in ("", "."):
        return directory
    if name == "..":
        return describe(kernel, directory).parent
    if len(os.fsencode(name)) > NAME_MAX:
        raise Refused(ENAMETOOLONG)
    entries = kernel.state.files.entries
    return entries[directory, name] if (directory, name) in entries else _original(kernel, directory, name)


def set_entry(kernel: Core, place: Place, node: NodeId | None) -> None:
    entries, key = kernel.state.files.entries, (place.directory, place.name)
    unchanged = node == _original(kernel, *key)
    kernel.update_files(entries=without(entries, key) if unchanged else {**entries, key: node})


def names_in(kernel: Core, directory: NodeId) -> list[str]:
    """Sorted. Some may have been removed: ask `child`."""
    names = {name for parent, name in kernel.state.files.entries if parent == directory}
    if isinstance(directory, str) and is_virtual(directory):
        names.update(virtual.names_in(kernel, directory))
    elif isinstance(directory, str):
        names.update(filter(None, os.fsdecode(kernel.host.data(directory)).split("\0")))
    if directory == "/":
        names.update(root.strip("/") for root in VIRTUAL_ROOTS)
    return sorted(names)


def path_of(kernel: Core, directory: NodeId, name: str = "") -> str:
    parts = [name] if name else []
    while directory != "/":
        description = describe(kernel, directory)
        parts.append(description.name)
        directory = description.parent
    return "/" + "/".join(reversed(parts))


def link_target(kernel: Core, link: NodeId) -> str:
    if not isinstance(link, str) or not is_virtual(link):
        return os.fsdecode(read_node(kernel, link, 0, PATH_MAX))
    if link == virtual.EXECUTABLE:
        return kernel.launch.executable
    if link == virtual.DIRECTORY:
        return path_of(kernel, kernel.state.files.directory)
    number = virtual.descriptor_named(link)
    if number is None:
        return virtual.LINKS[link]
    file = kernel.state.files.descriptors.get(number)
    if file is None:
        raise Refused(ENOENT)
    if file.kind in (Kind.PIPE, Kind.SOCKET):
        return f"{file.kind.name.lower()}:[{inode_number(file.node)}]"
    return file.path if file.path.startswith("/") else f"/memfd:{file.path} (deleted)"


def walk(kernel: Core, start: NodeId, path: str, follow: bool = True) -> Place:
    """Only the last part of the path may be missing."""
    place = Place(start, "", "/" if path.startswith("/") else start)
    parts, slash, links = _reversed_parts(path), path.endswith("/"), 0
    while parts:
        directory, name = place.existing(), parts.pop()
        _check_search(kernel, directory)
        node = child(kernel, directory, name)
        place = _missing(kernel, directory, name) if node is None else Place(directory, name, node)
        if node is None or not (parts or follow) or not S_ISLNK(describe(kernel, node).mode):
            continue
        links += 1
        if links > MOST_LINKS:
            raise Refused(ELOOP)
        number = virtual.descriptor_named(node) if isinstance(node, str) else None
        if number is not None:
            place = place._replace(node=kernel.state.files.descriptors[number].node)
            continue
        target = link_target(kernel, node)
        slash |= not parts and target.endswith("/")
        parts += _reversed_parts(target)
        place = Place(directory, "", "/" if target.startswith("/") else directory)
    return place._replace(slash=slash)


def _reversed_parts(path: str) -> list[str]:
    return [part for part in reversed(path.split("/")) if part]


def _check_search(kernel: Core, directory: NodeId) -> None:
    mode = describe(kernel, directory).mode
    if not S_ISDIR(mode):
        raise Refused(ENOTDIR)
    if not mode & S_IXUSR:
        raise Refused(EACCES)


def read_path(kernel: Core, address: int) -> str:
    path = kernel.read_string(address, PATH_MAX)
    if len(path) == PATH_MAX:
        raise Refused(ENAMETOOLONG)
    return os.fsdecode(path)


def _start(kernel: Core, at: int) -> NodeId:
    files = kernel.state.files
    if at == AT_FDCWD:
        return files.directory
    if at not in files.descriptors:
        raise Refused(EBADF)
    return files.descriptors[at].node


def locate(kernel: Core, at: int, path: str, follow: bool = False) -> Place:
    if not path:
        raise Refused(ENOENT)
    return walk(kernel, "/" if path.startswith("/") else _start(kernel, at), path, follow)


def find(kernel: Core, at: int, address: int, flags: int = 0) -> NodeId:
    """The file that the arguments of a call such as fstatat name."""
    path = read_path(kernel, address)
    if not path and flags & AT_EMPTY_PATH:
        return _start(kernel, at)
    place = locate(kernel, at, path, follow=not flags & AT_SYMLINK_NOFOLLOW or path.endswith("/"))
    if place.slash and not is_directory(kernel, place.existing()):
        raise Refused(ENOTDIR)
    return place.existing()
