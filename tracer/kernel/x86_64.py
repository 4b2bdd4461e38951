"""Linux on x86-64: its layout, structures, signal frames and calls of its own."""

import struct

from tracer.guest import BadAddress
from tracer.isa.convention import RED_ZONE
from tracer.kernel import delivery, signals, x86
from tracer.kernel.abi import Abi, Status
from tracer.kernel.calls import Int, call
from tracer.kernel.core import Core
from tracer.kernel.descriptors import O_LARGEFILE
from tracer.kernel.errors import EINVAL, EPERM, Refused, Unsupported
from tracer.kernel.state import USER, Action, Pending
from tracer.process import EXECUTE, PAGE, READ, Cause

STAT = struct.Struct("<QQQIII4xQqqq6q24x")
SAVED = (*(f"r{number}" for number in range(8, 16)), "rdi", "rsi", "rbp", "rbx", "rdx", "rax", "rcx", "rsp", "pc")
CONTEXT_HEAD = struct.Struct("<QQQQQ")  # flags, link, stack
MACHINE_CONTEXT = struct.Struct("<17QQ4HQQQQQ64xQ")  # with the mask that follows it
FRAME_SIZE = 8 + CONTEXT_HEAD.size + MACHINE_CONTEXT.size + delivery.SIGINFO_SIZE
STACK_IN_CONTEXT = 16
UC_STRICT_SS = 6
USER_CODE = 0x33
VECTORS = 16
ARCH_SET_FS = 0x1002
ARCH_SET = {0x1001: "gs_base", ARCH_SET_FS: "fs_base"}
ARCH_GET = {0x1004: "gs_base", 0x1003: "fs_base"}


def _pack_status(status: Status) -> bytes:
    device, inode, mode, links, special, size, blocks, seconds, nanoseconds = status
    return STAT.pack(device, inode, links, mode, USER, USER, special, size, PAGE, blocks, *(seconds, nanoseconds) * 3)


def _enter_handler(kernel: Core, pending: Pending, action: Action, mask: int) -> None:
    guest = kernel.guest
    lowest, top = delivery.frame_limits(kernel, action, RED_ZONE)
    fpu = (top - x86.FXSAVE_SIZE) & -x86.FXSAVE_ALIGNMENT
    frame = ((fpu - FRAME_SIZE) & -16) - 8
    if frame < lowest or not action.flags & signals.SA_RESTORER:
        raise BadAddress
    vector, error, address = x86.trap(pending)
    registers = map(guest.register, (*SAVED, "flags"))
    context = CONTEXT_HEAD.pack(UC_STRICT_SS, 0, *delivery.saved_stack(kernel))
    context += MACHINE_CONTEXT.pack(*registers, USER_CODE, 0, 0, x86.USER_DATA, error, vector, mask, address, fpu, mask)
    info = delivery.siginfo(kernel, pending) if action.flags & signals.SA_SIGINFO else b""
    kernel.write(fpu, x86.pack_fxsave(x86.get_fpu(guest, VECTORS)))
    kernel.write(frame, action.restorer.to_bytes(8, "little") + context + info)
    arguments = {"rdi": pending.signal, "rsi": frame + 8 + len(context), "rdx": frame + 8, "rax": 0}
    x86.start_handler(guest, arguments | {"rsp": frame, "pc": action.handler}, VECTORS)


@call("x86-64 rt_sigreturn")
def rt_sigreturn(kernel: Core) -> None:
    kernel.opaque = True
    guest = kernel.guest
    context = guest.register("rsp")
    try:
        saved = MACHINE_CONTEXT.unpack(kernel.read(context + CONTEXT_HEAD.size, MACHINE_CONTEXT.size))
        *registers, flags, code, _, _, stack, _, _, _, _, fpu, mask = saved
        signals.set_mask(kernel, mask)
        if (code | 3, stack | 3) != (USER_CODE, x86.USER_DATA):
            if code | 3 == 0x23:
                raise Unsupported("rt_sigreturn to 32-bit code")
            raise BadAddress
        for name, value in zip(SAVED, registers, strict=True):
            guest.set_register(name, value)
        x86.restore_flags(guest, flags)
        x86.set_fpu(guest, x86.unpack_fxsave(kernel.read(fpu, x86.FXSAVE_SIZE)) if fpu else x86.Fpu(), VECTORS)
        delivery.restore_stack(kernel, context + STACK_IN_CONTEXT)
    except BadAddress:
        delivery.force(kernel, signals.SIGSEGV, Cause.SIGNAL_SENT, None)


@call("arch_prctl")
def arch_prctl(kernel: Core, operation: Int, address: int) -> int:
    if operation not in ARCH_SET | ARCH_GET:
        raise Refused(EINVAL)
    kernel.opaque = True
    if operation in ARCH_GET:
        kernel.pack("Q", address, kernel.guest.register(ARCH_GET[operation]))
    elif address >= kernel.abi.top:
        raise Refused(EPERM)
    else:
        kernel.guest.set_register(ARCH_SET[operation], address)
    return 0


X86_64 = Abi(
    isa="x86-64",
    word=8,
    result_register="rax",
    stack_register="rsp",
    call_size=2,
    platform=b"x86_64",
    top=0x7FFFFFFFF000,
    mmap_base=0x7FFFF7FFF000,
    pie_base=0x555555554AAA,
    huge_page=2 << 20,
    vdso=(("[vvar]", 4 * PAGE, READ), ("[vvar_vclock]", 2 * PAGE, READ), ("[vdso]", 2 * PAGE, READ | EXECUTE)),
    vdso_code=b"\x7fELF",
    hidden_auxv=lambda vdso: [(x86.AT_IGNORE, vdso)],
    old_programs_execute_data=False,
    implied_open_flags=O_LARGEFILE,
    renamed={
        "clone": "x86-64 clone",
        "rt_sigreturn": "x86-64 rt_sigreturn",
        "set_thread_area": "not implemented",
        "get_thread_area": "not implemented",
    },
    pack_status=_pack_status,
    enter_handler=_enter_handler,
    set_local_storage=lambda kernel, address: arch_prctl(kernel, ARCH_SET_FS, address),
)
