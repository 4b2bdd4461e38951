"""The calls that ask about a file or directory."""

import os
import struct
from stat import S_IRWXU, S_ISDIR, S_ISFIFO, S_ISLNK

from tracer.kernel import virtual
from tracer.kernel.abi import Status
from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.core import Core
from tracer.kernel.descriptors import any_file
from tracer.kernel.errors import EACCES, EINVAL, ENOENT, ENOTDIR, ERANGE, Refused
from tracer.kernel.host import is_virtual
from tracer.kernel.nodes import describe, inode_number, size_of
from tracer.kernel.state import SECOND, USER, NodeId
from tracer.kernel.tree import (
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_SYMLINK_NOFOLLOW,
    NAME_MAX,
    find,
    link_target,
    path_of,
)
from tracer.maps import DEVICE_MAJOR, DEVICE_MINOR
from tracer.process import PAGE

AT_EACCESS, AT_NO_AUTOMOUNT, AT_STATX_SYNC_TYPE = 0x200, 0x800, 0x6000
STAT_FLAGS = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE
STATX_BASIC_STATS, STATX_RESERVED = 0x7FF, 1 << 31
STATX = struct.Struct("<IIQIIIH2xQQQQ" + "qI4x" * 4 + "IIII112x")
DEVICE = DEVICE_MAJOR << 8 | DEVICE_MINOR
SECTOR = 512
EXT4_MAGIC, DISK_BLOCKS = 0xEF53, 1 << 24


def status_of(kernel: Core, node: NodeId) -> Status:
    mode, links, _, _, modified = describe(kernel, node)
    size = size_of(kernel, node)
    if S_ISFIFO(mode):
        size, links = 0, 1
    blocks = -(-size // PAGE) * (PAGE // SECTOR)
    special = virtual.DEVICES.get(node, 0)  # type: ignore[arg-type]
    return Status(DEVICE, inode_number(node), mode, links, special, size, blocks, modified // SECOND, modified % SECOND)


@call("fstat", "fstat64")
def fstat(kernel: Core, fd: Int, address: int) -> int:
    kernel.write(address, kernel.abi.pack_status(status_of(kernel, any_file(kernel, fd).node)))
    return 0


@call("stat", "stat64")
@call("lstat", "lstat64", flags=AT_SYMLINK_NOFOLLOW)
def stat(kernel: Core, path: int, address: int, *, flags: int = 0) -> int:
    return fstatat(kernel, AT_FDCWD, path, address, flags)


def _examined(kernel: Core, at: int, path: int, flags: int) -> Status:
    if flags & ~STAT_FLAGS:
        raise Refused(EINVAL)
    unnamed = not path and flags & AT_EMPTY_PATH
    return status_of(kernel, any_file(kernel, at).node if unnamed else find(kernel, at, path, flags))


@call("newfstatat", "fstatat64")
def fstatat(kernel: Core, at: Int, path: int, address: int, flags: Int) -> int:
    kernel.write(address, kernel.abi.pack_status(_examined(kernel, at, path, flags)))
    return 0


@call("statx")
def statx(kernel: Core, at: Int, path: int, flags: Int, mask: Unsigned, address: int) -> int:
    if mask & STATX_RESERVED or flags & AT_STATX_SYNC_TYPE == AT_STATX_SYNC_TYPE:
        raise Refused(EINVAL)
    status = _examined(kernel, at, path, flags)
    owner = (STATX_BASIC_STATS, PAGE, 0, status.links, USER, USER, status.mode)
    extent = (status.inode, status.size, status.blocks, 0)
    devices = (*divmod(status.special_device, 256), DEVICE_MAJOR, DEVICE_MINOR)
    kernel.write(address, STATX.pack(*owner, *extent, *(status.seconds, status.nanoseconds) * 4, *devices))
    return 0


def _report_disk(kernel: Core, address: int, counter: str) -> int:
    counts = [DISK_BLOCKS] * 5  # blocks and inodes, all free
    kernel.pack(f"LL5{counter}8xLLL4L", address, EXT4_MAGIC, PAGE, *counts, NAME_MAX, PAGE, 0x20, 0, 0, 0, 0)
    return 0


@call("statfs")
def statfs(kernel: Core, path: int, address: int) -> int:
    find(kernel, AT_FDCWD, path)
    return _report_disk(kernel, address, "L")


@call("fstatfs")
def fstatfs(kernel: Core, fd: Int, address: int) -> int:
    any_file(kernel, fd)
    return _report_disk(kernel, address, "L")


@call("statfs64")
def statfs64(kernel: Core, path: int, size: int, address: int) -> int:
    find(kernel, AT_FDCWD, path)
    return _report_disk(kernel, address, "Q")


@call("fstatfs64")
def fstatfs64(kernel: Core, fd: Int, size: int, address: int) -> int:
    any_file(kernel, fd)
    return _report_disk(kernel, address, "Q")


@call("access")
def access(kernel: Core, path: int, wanted: Int) -> int:
    return faccessat2(kernel, AT_FDCWD, path, wanted, 0)


@call("faccessat")
def faccessat(kernel: Core, at: Int, path: int, wanted: Int) -> int:
    return faccessat2(kernel, at, path, wanted, 0)


@call("faccessat2")
def faccessat2(kernel: Core, at: Int, path: int, wanted: Int, flags: Int) -> int:
    if wanted & ~0o7 or flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH):
        raise Refused(EINVAL)
    node = find(kernel, at, path, flags)
    original = kernel.host.status(node) if isinstance(node, str) and not is_virtual(node) else None
    if wanted << 6 & ~(describe(kernel, node).mode & S_IRWXU) or (wanted & os.R_OK and original and original.error):
        raise Refused(EACCES)
    return 0


@call("readlink")
def readlink(kernel: Core, path: int, address: int, size: Int) -> int:
    return readlinkat(kernel, AT_FDCWD, path, address, size)


@call("readlinkat")
def readlinkat(kernel: Core, at: Int, path: int, address: int, size: Int) -> int:
    if size <= 0:
        raise Refused(EINVAL)
    node = find(kernel, at, path, AT_SYMLINK_NOFOLLOW)
    if not S_ISLNK(describe(kernel, node).mode):
        raise Refused(EINVAL)
    target = os.fsencode(link_target(kernel, node))[:size]
    kernel.write(address, target)
    return len(target)


@call("getcwd")
def getcwd(kernel: Core, address: int, size: int) -> int:
    directory = kernel.state.files.directory
    if not describe(kernel, directory).links:
        raise Refused(ENOENT)
    path = os.fsencode(path_of(kernel, directory)) + b"\0"
    if len(path) > size:
        raise Refused(ERANGE)
    kernel.write(address, path)
    return len(path)


def _enter(kernel: Core, node: NodeId) -> int:
    if not S_ISDIR(describe(kernel, node).mode):
        raise Refused(ENOTDIR)
    kernel.update_files(directory=node)
    return 0


@call("chdir")
def chdir(kernel: Core, path: int) -> int:
    return _enter(kernel, find(kernel, AT_FDCWD, path))


@call("fchdir")
def fchdir(kernel: Core, fd: Int) -> int:
    return _enter(kernel, any_file(kernel, fd).node)
