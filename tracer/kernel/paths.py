"""The calls that make, rename and remove files. All of it happens in memory."""

import os
from stat import (
    S_IFDIR,
    S_IFLNK,
    S_ISDIR,
    S_ISLNK,
    S_ISREG,
    S_IWUSR,
)

from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.core import Core
from tracer.kernel.descriptors import (
    STREAMS,
)
from tracer.kernel.errors import (
    EACCES,
    EBUSY,
    EEXIST,
    EINVAL,
    EISDIR,
    ENOENT,
    ENOTDIR,
    ENOTEMPTY,
    EPERM,
    EXDEV,
    Refused,
)
from tracer.kernel.host import is_virtual
from tracer.kernel.nodes import create_node, describe, is_directory, release, set_node
from tracer.kernel.state import Node, NodeId
from tracer.kernel.tree import (
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_SYMLINK_NOFOLLOW,
    Place,
    child,
    find,
    locate,
    names_in,
    read_path,
    set_entry,
)

AT_REMOVEDIR, AT_SYMLINK_FOLLOW = 0x200, 0x400
RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
NOT_NAMES = ("", ".", "..")
ENTRY_COST = 256  # bytes counted against the output limit for each new name, so that no run makes them without end


def copy_in(kernel: Core, node: NodeId) -> None:
    unchanged = isinstance(node, str) and not is_virtual(node) and node not in kernel.state.contents
    if unchanged and S_ISREG(describe(kernel, node).mode):
        kernel.host.data(str(node))


def check_changeable(kernel: Core, directory: NodeId) -> None:
    description = describe(kernel, directory)
    if not description.links:
        raise Refused(ENOENT)
    if not description.mode & S_IWUSR:
        raise Refused(EACCES)


def _check_new(kernel: Core, place: Place, is_directory: bool = False) -> None:
    place.require_known()
    if place.node is not None:
        raise Refused(EEXIST)
    if place.slash and not is_directory:
        raise Refused(ENOENT)
    check_changeable(kernel, place.directory)
    kernel.update(written=kernel.charged(ENTRY_COST))


def create(kernel: Core, place: Place, description: Node, data: bytes = b"") -> NodeId:
    _check_new(kernel, place, S_ISDIR(description.mode))
    node = create_node(kernel, description, data)
    set_entry(kernel, place, node)
    return node


def _place(kernel: Core, at: int, address: int) -> Place:
    return locate(kernel, at, read_path(kernel, address))


@call("mkdir")
def mkdir(kernel: Core, path: int, mode: Unsigned) -> int:
    return mkdirat(kernel, AT_FDCWD, path, mode)


@call("mkdirat")
def mkdirat(kernel: Core, at: Int, path: int, mode: Unsigned) -> int:
    place = _place(kernel, at, path)
    create(kernel, place, Node(S_IFDIR | mode & 0o1777 & ~kernel.state.files.umask, 1, place.directory, place.name))
    return 0


@call("symlink")
def symlink(kernel: Core, target: int, path: int) -> int:
    return symlinkat(kernel, target, AT_FDCWD, path)


@call("symlinkat")
def symlinkat(kernel: Core, target: int, at: Int, path: int) -> int:
    text = read_path(kernel, target)
    if not text:
        raise Refused(ENOENT)
    create(kernel, _place(kernel, at, path), Node(S_IFLNK | 0o777), os.fsencode(text))
    return 0


@call("link")
def link(kernel: Core, old: int, new: int) -> int:
    return linkat(kernel, AT_FDCWD, old, AT_FDCWD, new, 0)


@call("linkat")
def linkat(kernel: Core, old_at: Int, old: int, new_at: Int, new: int, flags: Int) -> int:
    if flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH):
        raise Refused(EINVAL)
    node = find(kernel, old_at, old, flags if flags & AT_SYMLINK_FOLLOW else flags | AT_SYMLINK_NOFOLLOW)
    place, description = _place(kernel, new_at, new), describe(kernel, node)
    _check_new(kernel, place)
    if S_ISDIR(description.mode):
        raise Refused(EPERM)
    if node in STREAMS or is_virtual(str(node)) or not (S_ISREG(description.mode) or S_ISLNK(description.mode)):
        raise Refused(EXDEV)
    copy_in(kernel, node)
    set_node(kernel, node, description._replace(links=description.links + 1))
    set_entry(kernel, place, node)
    return 0


@call("unlink")
@call("rmdir", flags=AT_REMOVEDIR)
def unlink(kernel: Core, path: int, *, flags: int = 0) -> int:
    return unlinkat(kernel, AT_FDCWD, path, flags)


@call("unlinkat")
def unlinkat(kernel: Core, at: Int, path: int, flags: Int) -> int:
    if flags & ~AT_REMOVEDIR:
        raise Refused(EINVAL)
    place = _place(kernel, at, path)
    if place.name in NOT_NAMES:
        raise Refused({"": EBUSY, ".": EINVAL, "..": ENOTEMPTY}[place.name] if flags else EISDIR)
    _check_removable(kernel, place, as_directory=bool(flags))
    set_entry(kernel, place, None)
    _drop_link(kernel, place.existing())
    return 0


def _check_removable(kernel: Core, place: Place, as_directory: bool) -> None:
    node = place.existing()
    check_changeable(kernel, place.directory)
    if not is_directory(kernel, node):
        if as_directory or place.slash:
            raise Refused(ENOTDIR)
    elif not as_directory:
        raise Refused(EISDIR)
    elif any(child(kernel, node, name) is not None for name in names_in(kernel, node)):
        raise Refused(ENOTEMPTY)


def _drop_link(kernel: Core, node: NodeId) -> None:
    description = describe(kernel, node)
    set_node(kernel, node, description._replace(links=description.links - 1))
    release(kernel, node)


@call("rename")
def rename(kernel: Core, old: int, new: int) -> int:
    return renameat2(kernel, AT_FDCWD, old, AT_FDCWD, new, 0)


@call("renameat")
def renameat(kernel: Core, old_at: Int, old: int, new_at: Int, new: int) -> int:
    return renameat2(kernel, old_at, old, new_at, new, 0)


@call("renameat2")
def renameat2(kernel: Core, old_at: Int, old: int, new_at: Int, new: int, flags: Unsigned) -> int:
    if flags not in (0, RENAME_NOREPLACE, RENAME_EXCHANGE):
        raise Refused(EINVAL)
    source, target = _place(kernel, old_at, old), _place(kernel, new_at, new)
    if source.name in NOT_NAMES or target.name in NOT_NAMES:
        raise Refused(EBUSY)
    node = source.existing()
    if flags == RENAME_NOREPLACE and target.node is not None:
        raise Refused(EEXIST)
    other = target.existing() if flags == RENAME_EXCHANGE else None
    if (source.slash or target.slash) and not is_directory(kernel, node):
        raise Refused(ENOTDIR)
    if node == target.node:
        return 0
    if _is_inside(kernel, target.directory, node) or is_virtual(str(node)):
        raise Refused(EINVAL)
    if _is_inside(kernel, source.directory, target.node):
        raise Refused(EINVAL if flags else ENOTEMPTY)
    check_changeable(kernel, source.directory)
    check_changeable(kernel, target.directory)
    replaces = target.node is not None and other is None
    if replaces:
        _check_removable(kernel, target, is_directory(kernel, node))
    copy_in(kernel, node)
    if other is not None:
        copy_in(kernel, other)
    _put(kernel, target, node)
    _put(kernel, source, other)
    if replaces:
        _drop_link(kernel, target.existing())
    return 0


def _is_inside(kernel: Core, directory: NodeId, ancestor: NodeId | None) -> bool:
    while directory not in (ancestor, "/"):
        directory = describe(kernel, directory).parent
    return directory == ancestor


def _put(kernel: Core, place: Place, node: NodeId | None) -> None:
    set_entry(kernel, place, node)
    if node is not None and is_directory(kernel, node):
        set_node(kernel, node, describe(kernel, node)._replace(parent=place.directory, name=place.name))
