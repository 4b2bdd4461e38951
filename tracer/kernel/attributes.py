"""The calls that change a file's mode, owner and times. The guest's one user owns every file."""

from stat import S_IFMT

from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.core import Core
from tracer.kernel.descriptors import open_file
from tracer.kernel.errors import EINVAL, ENODATA, EOPNOTSUPP, EPERM, Refused
from tracer.kernel.host import is_virtual
from tracer.kernel.nodes import describe, set_node
from tracer.kernel.state import EPOCH, SECOND, STDIN, USER, NodeId
from tracer.kernel.tree import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, find

UTIME_NOW, UTIME_OMIT = (1 << 30) - 1, (1 << 30) - 2


def _found(kernel: Core, at: int, path: int, flags: int) -> NodeId:
    if flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH):
        raise Refused(EINVAL)
    return find(kernel, at, path, flags)


@call("umask")
def umask(kernel: Core, mask: Int) -> int:
    old = kernel.state.files.umask
    kernel.update_files(umask=mask & 0o777)
    return old


def _set_mode(kernel: Core, node: NodeId, mode: int) -> int:
    if node == STDIN or is_virtual(str(node)):
        raise Refused(EPERM)
    description = describe(kernel, node)
    set_node(kernel, node, description._replace(mode=S_IFMT(description.mode) | mode & 0o7777))
    return 0


@call("chmod")
def chmod(kernel: Core, path: int, mode: Unsigned) -> int:
    return fchmodat(kernel, AT_FDCWD, path, mode)


@call("fchmodat")
def fchmodat(kernel: Core, at: Int, path: int, mode: Unsigned) -> int:
    return _set_mode(kernel, find(kernel, at, path), mode)


@call("fchmod")
def fchmod(kernel: Core, fd: Int, mode: Unsigned) -> int:
    return _set_mode(kernel, open_file(kernel, fd).node, mode)


def _keep_owner(user: int, group: int) -> int:
    if not {user, group} <= {-1, USER}:
        raise Refused(EPERM)
    return 0


@call("chown", "chown32")
@call("lchown", "lchown32", flags=AT_SYMLINK_NOFOLLOW)
def chown(kernel: Core, path: int, user: Int, group: Int, *, flags: int = 0) -> int:
    return fchownat(kernel, AT_FDCWD, path, user, group, flags)


@call("fchownat")
def fchownat(kernel: Core, at: Int, path: int, user: Int, group: Int, flags: Int) -> int:
    _found(kernel, at, path, flags)
    return _keep_owner(user, group)


@call("fchown", "fchown32")
def fchown(kernel: Core, fd: Int, user: Int, group: Int) -> int:
    open_file(kernel, fd)
    return _keep_owner(user, group)


def _set_time(kernel: Core, node: NodeId, seconds: int, nanoseconds: int) -> int:
    if nanoseconds not in (UTIME_NOW, UTIME_OMIT) and not 0 <= nanoseconds < SECOND:
        raise Refused(EINVAL)
    if nanoseconds != UTIME_OMIT:
        modified = EPOCH if nanoseconds == UTIME_NOW else seconds * SECOND + nanoseconds
        set_node(kernel, node, describe(kernel, node)._replace(modified=modified))
    return 0


@call("utimensat", fields="4l")
@call("utimensat_time64", fields="qi4xqi4x")
def utimensat(kernel: Core, at: Int, path: int, times: int, flags: Int, *, fields: str) -> int:
    *_, seconds, nanoseconds = kernel.unpack(fields, times) if times else (0, UTIME_NOW)
    node = _found(kernel, at, path, flags) if path or at == AT_FDCWD else open_file(kernel, at).node
    return _set_time(kernel, node, seconds, nanoseconds)


@call("utimes")
def utimes(kernel: Core, path: int, times: int) -> int:
    *_, seconds, microseconds = kernel.unpack("4l", times) if times else divmod(EPOCH, SECOND)
    return _set_time(kernel, find(kernel, AT_FDCWD, path), seconds, microseconds * 1000)


@call("utime")
def utime(kernel: Core, path: int, times: int) -> int:
    _, seconds = kernel.unpack("2l", times) if times else (0, EPOCH // SECOND)
    return _set_time(kernel, find(kernel, AT_FDCWD, path), seconds, 0)


@call("getxattr", "removexattr", result=-ENODATA)
@call("lgetxattr", "lremovexattr", result=-ENODATA, flags=AT_SYMLINK_NOFOLLOW)
@call("listxattr", result=0)
@call("llistxattr", result=0, flags=AT_SYMLINK_NOFOLLOW)
@call("setxattr", "lsetxattr", result=-EOPNOTSUPP)
def extended_attribute(kernel: Core, path: int, *, result: int, flags: int = 0) -> int:
    """The file system has none."""
    find(kernel, AT_FDCWD, path, flags)
    return result


@call("fgetxattr", "fremovexattr", result=-ENODATA)
@call("flistxattr", result=0)
@call("fsetxattr", result=-EOPNOTSUPP)
def extended_attribute_of_descriptor(kernel: Core, fd: Int, *, result: int) -> int:
    open_file(kernel, fd)
    return result
