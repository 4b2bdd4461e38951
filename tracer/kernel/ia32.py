"""Linux for IA-32 programs on a 64-bit kernel: its layout, structures, signal frames and calls of its own."""

import struct

from tracer.guest import BadAddress
from tracer.kernel import delivery, memory, polling, refusals, signals, status, x86
from tracer.kernel.abi import Abi, Status
from tracer.kernel.calls import Int, call
from tracer.kernel.core import Core
from tracer.kernel.descriptors import any_file
from tracer.kernel.errors import EINVAL, ESRCH, Refused, Unsupported
from tracer.kernel.state import USER, Action, NodeId, Pending
from tracer.kernel.tree import AT_FDCWD, AT_SYMLINK_NOFOLLOW, find
from tracer.process import EXECUTE, PAGE, READ, Cause

STAT64 = struct.Struct("<Q4xIIIIIQ4xqIQ6IQ")
STAT = struct.Struct("<IIHHHHIIII6I8x")
LOW_WORD = 0xFFFFFFFF
SAVED = ("edi", "esi", "ebp", "esp", "ebx", "edx", "ecx", "eax")
MACHINE_CONTEXT = struct.Struct("<4I8I10I")
FSAVE_SIZE = 112
UNUSED_FPU = FSAVE_SIZE + x86.FXSAVE_SIZE  # a gap in the older frame
FRAME_SIZE, RT_FRAME_SIZE = 732, 268
RT_INFO, RT_CONTEXT = 16, 16 + delivery.SIGINFO_SIZE  # offsets in the newer frame
STACK_IN_CONTEXT, MACHINE_IN_CONTEXT = 8, 20
USER_CODE = 0x23
VECTORS = 8
SIGRETURN = b"\x58\xb8\x77\0\0\0\xcd\x80"  # pop eax; mov eax, 119; int 0x80
RT_SIGRETURN = b"\xb8\xad\0\0\0\xcd\x80\0"  # mov eax, 173; int 0x80
SIGRETURN_IN_VDSO = 0x1000
FIRST_THREAD_AREA = 12
SEG_32BIT, CONTENTS, READ_ONLY, IN_PAGES, NOT_PRESENT, USEABLE = 1, 6, 8, 16, 32, 64
NO_DESCRIPTOR = bytes(8)
SYS_SOCKET, SYS_CONNECT, SYS_SOCKETPAIR, LAST_SOCKET_CALL = 1, 3, 8, 20


def _pack_status(status: Status) -> bytes:
    device, inode, mode, links, special, size, blocks, seconds, nanoseconds = status
    times = (seconds & LOW_WORD, nanoseconds) * 3
    return STAT64.pack(device, inode, mode, links, USER, USER, special, size, PAGE, blocks, *times, inode)


def _report_narrow_status(kernel: Core, node: NodeId, address: int) -> int:
    device, inode, mode, links, special, size, blocks, seconds, nanoseconds = status.status_of(kernel, node)
    words = (value & LOW_WORD for value in (special, size, PAGE, blocks, *(seconds, nanoseconds) * 3))
    kernel.write(address, STAT.pack(device, inode, mode, links & 0xFFFF, USER, USER, *words))
    return 0


@call("ia32 stat")
@call("ia32 lstat", flags=AT_SYMLINK_NOFOLLOW)
def narrow_stat(kernel: Core, path: int, address: int, *, flags: int = 0) -> int:
    return _report_narrow_status(kernel, find(kernel, AT_FDCWD, path, flags), address)


@call("ia32 fstat")
def narrow_fstat(kernel: Core, fd: Int, address: int) -> int:
    return _report_narrow_status(kernel, any_file(kernel, fd).node, address)


def _machine_context(kernel: Core, pending: Pending, fpu: int, mask: int) -> bytes:
    register = kernel.guest.register
    vector, error, address = x86.trap(pending)
    segments = (register("gs"), register("fs"), x86.USER_DATA, x86.USER_DATA)
    interrupted = (register("pc"), USER_CODE, register("flags"), register("esp"), x86.USER_DATA)
    rest = (fpu, mask & LOW_WORD, address & LOW_WORD)
    return MACHINE_CONTEXT.pack(*segments, *map(register, SAVED), vector, error, *interrupted, *rest)


def _enter_handler(kernel: Core, pending: Pending, action: Action, mask: int) -> None:
    with_info = action.flags & signals.SA_SIGINFO
    lowest, top = delivery.frame_limits(kernel, action, red_zone=0)
    fpu = ((top - x86.FXSAVE_SIZE) & -x86.FXSAVE_ALIGNMENT) - FSAVE_SIZE
    frame = ((fpu - (RT_FRAME_SIZE if with_info else FRAME_SIZE) + 4) & -16) - 4
    if frame < lowest:
        raise BadAddress
    restorer = action.restorer
    if not action.flags & signals.SA_RESTORER:
        restorer = kernel.state.space.vdso + SIGRETURN_IN_VDSO + (len(SIGRETURN) if with_info else 0)
    machine = _machine_context(kernel, pending, fpu, mask)
    state = x86.get_fpu(kernel.guest, VECTORS)
    kernel.write(fpu, x86.pack_fsave(state) + x86.pack_fxsave(state))
    info, context = (frame + RT_INFO, frame + RT_CONTEXT) if with_info else (0, 0)
    if with_info:
        head = struct.pack("<4I", restorer, pending.signal, info, context) + delivery.siginfo(kernel, pending)
        head += struct.pack("<5I", 0, 0, *delivery.saved_stack(kernel))
        kernel.write(frame, head + machine + struct.pack("<Q", mask) + RT_SIGRETURN)
    else:
        head = struct.pack("<II", restorer, pending.signal) + machine
        kernel.write(frame, head)
        kernel.write(frame + len(head) + UNUSED_FPU, struct.pack("<I", mask >> 32) + SIGRETURN)
    registers = {"eax": pending.signal, "edx": info, "ecx": context, "esp": frame, "pc": action.handler}
    x86.start_handler(kernel.guest, registers, VECTORS)


def _restore(kernel: Core, address: int, high_mask_address: int, low_mask_address: int | None) -> None:
    guest = kernel.guest
    saved = MACHINE_CONTEXT.unpack(kernel.read(address, MACHINE_CONTEXT.size))
    gs, fs, es, ds, *registers, _, _, pc, code, flags, _, stack, fpu, low_mask, _ = saved
    if low_mask_address is not None:
        (low_mask,) = kernel.unpack("I", low_mask_address)
    signals.set_mask(kernel, kernel.unpack("I", high_mask_address)[0] << 32 | low_mask)
    selectors = [selector & 0xFFFF | 3 for selector in (code, stack, ds, es, fs, gs)]
    if selectors[0] not in (USER_CODE, 0x33):
        raise BadAddress
    if selectors != [USER_CODE, *[x86.USER_DATA] * 3, guest.register("fs") | 3, guest.register("gs") | 3]:
        raise Unsupported("sigreturn with changed segment registers")
    for name, value in zip((*SAVED, "pc"), (*registers, pc), strict=True):
        guest.set_register(name, value)
    x86.restore_flags(guest, flags)
    state = x86.Fpu()
    if fpu:
        image = kernel.read(fpu, FSAVE_SIZE + x86.FXSAVE_SIZE)
        state = x86.with_fsave(x86.unpack_fxsave(image[FSAVE_SIZE:]), image)
    x86.set_fpu(guest, state, VECTORS)


@call("sigreturn", with_info=False)
@call("ia32 rt_sigreturn", with_info=True)
def sigreturn(kernel: Core, *, with_info: bool) -> None:
    kernel.opaque = True
    pointer = kernel.guest.register("esp")
    try:
        if with_info:
            context = pointer - 4 + RT_CONTEXT
            mask = context + MACHINE_IN_CONTEXT + MACHINE_CONTEXT.size
            _restore(kernel, context + MACHINE_IN_CONTEXT, mask + 4, mask)
            delivery.restore_stack(kernel, context + STACK_IN_CONTEXT)
        else:
            _restore(kernel, pointer, pointer + MACHINE_CONTEXT.size + UNUSED_FPU, None)
    except BadAddress:
        delivery.force(kernel, signals.SIGSEGV, Cause.SIGNAL_SENT, None)


@call("signal")
def signal(kernel: Core, number: Int, handler: int) -> int:
    return signals.exchange_action(kernel, number, Action(handler, signals.SA_RESETHAND | signals.SA_NODEFER)).handler


@call("sigaction")
def sigaction(kernel: Core, number: Int, new: int, old: int) -> int:
    action = None
    if new:
        handler, mask, flags, restorer = kernel.unpack("4I", new)
        action = Action(handler, flags, restorer, mask)
    before = signals.exchange_action(kernel, number, action)
    if old:
        kernel.pack("4I", old, before.handler, before.mask & LOW_WORD, before.flags, before.restorer)
    return 0


def _descriptor(base: int, limit: int, flags: int) -> bytes:
    if (base, limit) == (0, 0) and flags & 0x7F in (0, READ_ONLY | NOT_PRESENT):
        return NO_DESCRIPTOR
    if not flags & SEG_32BIT or flags & CONTENTS > 2 or flags & NOT_PRESENT:
        raise Refused(EINVAL)
    access = 0xF1 | (flags & CONTENTS) << 1 | (0 if flags & READ_ONLY else 2)
    high = limit >> 16 & 0xF | (0x10 if flags & USEABLE else 0) | 0x40 | (0x80 if flags & IN_PAGES else 0)
    return struct.pack("<HHBBBB", limit & 0xFFFF, base & 0xFFFF, base >> 16 & 0xFF, access, high, base >> 24)


@call("set_thread_area")
def set_thread_area(kernel: Core, address: int) -> int:
    entry, base, limit, flags = kernel.unpack("iIII", address)
    descriptor, areas = _descriptor(base, limit, flags), list(kernel.me.areas)
    if entry == -1:
        if NO_DESCRIPTOR not in areas:
            raise Refused(ESRCH)
        entry = FIRST_THREAD_AREA + areas.index(NO_DESCRIPTOR)
        kernel.pack("i", address, entry)
    if not 0 <= entry - FIRST_THREAD_AREA < len(areas):
        raise Refused(EINVAL)
    areas[entry - FIRST_THREAD_AREA] = descriptor
    kernel.opaque = True
    kernel.update_me(areas=tuple(areas))
    kernel.guest.set_descriptor(entry, descriptor)
    return 0


@call("ia32 mmap")
def old_mmap(kernel: Core, address: int) -> int:
    return memory.mmap(kernel, *kernel.unpack("IIIIiI", address))


@call("ia32 select")
def old_select(kernel: Core, address: int) -> int:
    return polling.select(kernel, *kernel.unpack("iIIII", address))


@call("socketcall")
def socketcall(kernel: Core, operation: Int, address: int) -> int:
    if not SYS_SOCKET <= operation <= LAST_SOCKET_CALL:
        raise Refused(EINVAL)
    if operation == SYS_SOCKET:
        return refusals.socket(kernel, *kernel.unpack("iii", address))
    if operation == SYS_CONNECT:
        return refusals.connect(kernel, *kernel.unpack("iIi", address))
    if operation == SYS_SOCKETPAIR:
        raise Unsupported(refusals.reason("socketpair"))
    return refusals.use_socket(kernel, *kernel.unpack("i", address))


IA32 = Abi(
    isa="ia32",
    word=4,
    result_register="eax",
    stack_register="esp",
    call_size=2,
    platform=b"i686",
    top=0xFFFFE000,
    mmap_base=0xF7FFE000,
    pie_base=0x56555000,
    huge_page=0,
    vdso=(("[vvar]", 4 * PAGE, READ), ("[vvar_vclock]", 2 * PAGE, READ), ("[vdso]", 3 * PAGE, READ | EXECUTE)),
    vdso_code=b"\x7fELF".ljust(SIGRETURN_IN_VDSO, b"\0") + SIGRETURN + RT_SIGRETURN,
    hidden_auxv=lambda vdso: [(x86.AT_IGNORE, 0)] * 2,
    old_programs_execute_data=True,
    implied_open_flags=0,
    renamed={name: f"ia32 {name}" for name in ("stat", "lstat", "fstat", "mmap", "select", "rt_sigreturn")}
    | {"getrlimit": "old_getrlimit", "arch_prctl": "invalid"},
    pack_status=_pack_status,
    enter_handler=_enter_handler,
    set_local_storage=set_thread_area,
)
