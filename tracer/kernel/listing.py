"""Reading a directory, in sorted order."""

import os
import struct
from stat import S_IFMT

from tracer.kernel.calls import Int, Unsigned, call
from tracer.kernel.core import Core
from tracer.kernel.descriptors import open_file, set_position
from tracer.kernel.errors import EINVAL, ENOENT, ENOTDIR, Refused
from tracer.kernel.nodes import describe, inode_number
from tracer.kernel.state import Kind, NodeId
from tracer.kernel.tree import child, names_in


@call("getdents", wide=False)
@call("getdents64", wide=True)
def getdents(kernel: Core, fd: Int, address: int, size: Unsigned, *, wide: bool) -> int:
    file = open_file(kernel, fd)
    if file.kind != Kind.DIRECTORY:
        raise Refused(ENOTDIR)
    if not describe(kernel, file.node).links:
        raise Refused(ENOENT)
    position = kernel.state.positions[file.slot]
    # Linux too may list a directory as it was when reading began. A position then survives the removal of a name.
    listings = kernel.state.files.listings
    names = listings[file.slot] if position and file.slot in listings else (".", "..", *names_in(kernel, file.node))
    records = bytearray()
    for name in names[position:]:
        node = child(kernel, file.node, name)
        record = b"" if node is None else _record(kernel, name, node, position + 1, wide)
        if len(records) + len(record) > size:
            if not records:
                raise Refused(EINVAL)
            break
        records += record
        position += 1
    kernel.write(address, bytes(records))
    kernel.update_files(listings={**listings, file.slot: names})
    set_position(kernel, file, position)
    return len(records)


def _record(kernel: Core, name: str, node: NodeId, following: int, wide: bool) -> bytes:
    kind = bytes([S_IFMT(describe(kernel, node).mode) >> 12])
    header, alignment = ("<QQH", 8) if wide else (kernel.layout("LLH"), kernel.abi.word)
    text = os.fsencode(name) + b"\0"
    text += bytes(-(struct.calcsize(header) + len(text) + 1) % alignment)
    body = kind + text if wide else text + kind
    return struct.pack(header, inode_number(node), following, struct.calcsize(header) + len(body)) + body
