"""What the signal frames of IA-32 and x86-64 share: the flags, the trap's description and the FPU's state."""

import struct
from typing import NamedTuple

from tracer.guest import BadAddress, Guest
from tracer.kernel.state import Pending
from tracer.process import Cause

AT_IGNORE = 1
USER_DATA = 0x2B
RESTORED_FLAGS = 0x40DD5  # AC OF DF TF SF ZF AF PF CF
CLEARED_FLAGS = 0x500  # DF TF
FXSAVE_SIZE, FXSAVE_ALIGNMENT = 512, 64
FXSAVE_HEADER = struct.Struct("<HHBx18xII")
FSAVE_HEADER = struct.Struct("<III16x")
SLOT, EXTENDED, X87_REGISTERS = 16, 10, 8
MXCSR_MASK, EMPTY_TAG = 0xFFFF, 3
PAGE_FAULT = 14
# The vector and the error code. A fault on an unmapped page is described as a read.
TRAPS = {
    Cause.DIVIDE_ERROR: (0, 0),
    Cause.SOFTWARE_INTERRUPT: (3, 0),
    Cause.INVALID_ENCODING: (6, 0),
    Cause.UNMAPPED: (PAGE_FAULT, 4),
    Cause.NO_READ_PERMISSION: (PAGE_FAULT, 4),
    Cause.PAST_END_OF_FILE: (PAGE_FAULT, 4),
    Cause.NO_WRITE_PERMISSION: (PAGE_FAULT, 7),
    Cause.NO_EXECUTE_PERMISSION: (PAGE_FAULT, 0x15),
    Cause.FLOATING_POINT_EXCEPTION: (19, 0),
    Cause.SIGNAL_SENT: (0, 0),
    Cause.ABORT: (0, 0),
}
GENERAL_PROTECTION = (13, 0)


class Fpu(NamedTuple):
    control: int = 0x37F
    status: int = 0
    tags: int = 0xFFFF
    mxcsr: int = 0x1F80
    stack: tuple[int, ...] = (0,) * X87_REGISTERS  # ST(0) first
    vectors: tuple[int, ...] = (0,) * 16


def trap(pending: Pending) -> tuple[int, int, int]:
    """A frame's trapno, err and cr2."""
    vector, error = TRAPS.get(pending.cause, GENERAL_PROTECTION)
    return vector, error, pending.address or 0 if vector == PAGE_FAULT else 0


def restore_flags(guest: Guest, flags: int) -> None:
    guest.set_register("flags", guest.register("flags") & ~RESTORED_FLAGS | flags & RESTORED_FLAGS)


def start_handler(guest: Guest, registers: dict[str, int], vector_count: int) -> None:
    for name, value in registers.items():
        guest.set_register(name, value)
    guest.set_register("flags", guest.register("flags") & ~CLEARED_FLAGS)
    set_fpu(guest, Fpu(), vector_count)


def _physical(status: int) -> list[str]:
    top = status >> 11 & 7
    return [f"fp{(top + index) % X87_REGISTERS}" for index in range(X87_REGISTERS)]


def get_fpu(guest: Guest, vector_count: int) -> Fpu:
    control, status, tags, mxcsr = map(guest.register, ("fpcw", "fpsw", "fptag", "mxcsr"))
    vectors = tuple(guest.register(f"xmm{index}") for index in range(vector_count))
    return Fpu(control, status, tags, mxcsr, tuple(map(guest.register, _physical(status))), vectors)


def set_fpu(guest: Guest, fpu: Fpu, vector_count: int) -> None:
    registers = {"fpcw": fpu.control, "fpsw": fpu.status, "mxcsr": fpu.mxcsr}
    registers |= dict(zip(_physical(fpu.status), fpu.stack, strict=True))
    registers |= {f"xmm{index}": fpu.vectors[index] for index in range(vector_count)}
    for name, value in (*registers.items(), ("fptag", fpu.tags)):
        guest.set_register(name, value)


def _joined(values: tuple[int, ...], size: int) -> bytes:
    return b"".join(value.to_bytes(size, "little") for value in values)


def _split(data: bytes, count: int, stride: int, size: int) -> tuple[int, ...]:
    return tuple(int.from_bytes(data[index * stride :][:size], "little") for index in range(count))


def pack_fxsave(fpu: Fpu) -> bytes:
    in_use = sum(1 << index for index in range(X87_REGISTERS) if fpu.tags >> 2 * index & 3 != EMPTY_TAG)
    header = FXSAVE_HEADER.pack(fpu.control, fpu.status, in_use, fpu.mxcsr, MXCSR_MASK)
    return (header + _joined(fpu.stack + fpu.vectors, SLOT)).ljust(FXSAVE_SIZE, b"\0")


def unpack_fxsave(data: bytes) -> Fpu:
    control, status, in_use, mxcsr, _ = FXSAVE_HEADER.unpack_from(data)
    if mxcsr & ~MXCSR_MASK:
        raise BadAddress
    tags = sum(EMPTY_TAG << 2 * index for index in range(X87_REGISTERS) if not in_use >> index & 1)
    slots = data[FXSAVE_HEADER.size :]
    vectors = _split(slots[X87_REGISTERS * SLOT :], 16, SLOT, SLOT)
    return Fpu(control, status, tags, mxcsr, _split(slots, X87_REGISTERS, SLOT, EXTENDED), vectors)


def pack_fsave(fpu: Fpu) -> bytes:
    """The older image that IA-32 frames put before FXSAVE's."""
    header = FSAVE_HEADER.pack(*(0xFFFF0000 | word for word in (fpu.control, fpu.status, fpu.tags)))
    return header + _joined(fpu.stack, EXTENDED) + struct.pack("<HH", fpu.status, 0)


def with_fsave(fpu: Fpu, data: bytes) -> Fpu:
    control, status, tags = (word & 0xFFFF for word in FSAVE_HEADER.unpack_from(data))
    stack = _split(data[FSAVE_HEADER.size :], X87_REGISTERS, EXTENDED, EXTENDED)
    return fpu._replace(control=control, status=status, tags=tags, stack=stack)
