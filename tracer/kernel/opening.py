"""Opening a file. One of the host's is copied in, and never opened for writing."""

from stat import (
    S_IFREG,
    S_IRUSR,
    S_ISCHR,
    S_ISDIR,
    S_ISFIFO,
    S_ISLNK,
    S_ISREG,
    S_IWUSR,
)

from tracer.kernel import virtual
from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.core import Core
from tracer.kernel.descriptors import (
    O_ACCMODE,
    O_CLOEXEC,
    O_CREAT,
    O_DIRECTORY,
    O_EXCL,
    O_NOFOLLOW,
    O_PATH,
    O_TMPFILE,
    O_TRUNC,
    O_WRONLY,
    free_descriptor,
    install,
)
from tracer.kernel.errors import (
    EACCES,
    EEXIST,
    EINVAL,
    EISDIR,
    ELOOP,
    ENOTDIR,
    ENXIO,
    Refused,
    Unsupported,
)
from tracer.kernel.host import SPECIAL_FILE
from tracer.kernel.nodes import create_node, describe, is_directory
from tracer.kernel.paths import NOT_NAMES, check_changeable, copy_in, create
from tracer.kernel.state import Kind, Node, NodeId
from tracer.kernel.transfer import resize
from tracer.kernel.tree import (
    AT_FDCWD,
    Place,
    locate,
    path_of,
    read_path,
)


@call("open")
def open_path(kernel: Core, path: int, flags: Int, mode: Unsigned) -> int:
    return openat(kernel, AT_FDCWD, path, flags, mode)


@call("creat")
def creat(kernel: Core, path: int, mode: Unsigned) -> int:
    return openat(kernel, AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode)


@call("openat")
def openat(kernel: Core, at: Int, address: int, flags: Int, mode: Unsigned) -> int:
    flags = kernel.abi.our_flags(flags) | kernel.abi.implied_open_flags
    if flags & O_PATH:
        flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC
    if (flags & O_CREAT and flags & O_DIRECTORY) or (
        flags & O_TMPFILE and not (flags & O_DIRECTORY and flags & O_ACCMODE)
    ):
        raise Refused(EINVAL)
    path = read_path(kernel, address)
    free_descriptor(kernel)
    exclusive = flags & O_CREAT and flags & O_EXCL
    place = locate(kernel, at, path, follow=not (flags & O_NOFOLLOW or exclusive) or path.endswith("/"))
    new = Node(S_IFREG | mode & 0o7777 & ~kernel.state.files.umask)
    if flags & O_CREAT and place.slash:
        raise Refused(EISDIR)
    if flags & O_CREAT and place.node is None:
        if not (exclusive or flags & O_TRUNC):  # else it is meant to be new, as a temporary file is
            place.require_known()
        return install(kernel, create(kernel, place, new), Kind.FILE, flags, _name(kernel, place))
    node = place.existing()
    if exclusive:
        raise Refused(EEXIST)
    if (flags & O_DIRECTORY or place.slash) and not is_directory(kernel, node):
        raise Refused(ENOTDIR)
    if flags & O_TMPFILE:
        check_changeable(kernel, node)
        name = path_of(kernel, node, "#0 (deleted)")
        return install(kernel, create_node(kernel, new._replace(links=0)), Kind.FILE, flags, name)
    return install(
        kernel, node, Kind.PATH if flags & O_PATH else _open(kernel, node, flags), flags, _name(kernel, place)
    )


def _name(kernel: Core, place: Place) -> str:
    if place.directory == virtual.DESCRIPTORS and place.name not in NOT_NAMES:
        return kernel.state.files.descriptors[int(place.name)].path
    if place.name in NOT_NAMES:
        return path_of(kernel, place.existing())
    return path_of(kernel, place.directory, place.name)


def _open(kernel: Core, node: NodeId, flags: int) -> Kind:
    mode = describe(kernel, node).mode
    writes = flags & (O_ACCMODE | O_TRUNC)
    if S_ISLNK(mode):
        raise Refused(ELOOP)
    if S_ISDIR(mode) and (writes or flags & O_CREAT):
        raise Refused(EISDIR)
    if (writes and not mode & S_IWUSR) or (flags & O_ACCMODE != O_WRONLY and not mode & S_IRUSR):
        raise Refused(EACCES)
    if S_ISDIR(mode):
        return Kind.DIRECTORY
    if S_ISCHR(mode) and node in virtual.DEVICES:
        return Kind.DEVICE
    if S_ISFIFO(mode) and isinstance(node, int):
        return Kind.PIPE
    if node == virtual.TERMINAL or (isinstance(node, int) and not S_ISREG(mode)):
        raise Refused(ENXIO)
    if not S_ISREG(mode):
        raise Unsupported(f"{node}, {SPECIAL_FILE}")
    if flags & O_TRUNC:
        resize(kernel, node, 0)
    else:
        copy_in(kernel, node)
    return Kind.FILE
