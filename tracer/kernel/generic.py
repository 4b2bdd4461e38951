"""Linux on the instruction sets that describe it as data, and the few calls that only they have."""

import struct
from signal import SIGILL

from tracer.isa import isa_named
from tracer.isa.base import Isa
from tracer.kernel import frames
from tracer.kernel.abi import Abi, Status
from tracer.kernel.calls import call
from tracer.kernel.core import Core
from tracer.kernel.delivery import SIGINFO_SIZE, force
from tracer.kernel.descriptors import O_DIRECT, O_DIRECTORY, O_LARGEFILE, O_NOFOLLOW
from tracer.kernel.errors import EFAULT, EINVAL, Refused
from tracer.kernel.state import USER
from tracer.process import EXECUTE, PAGE, READ, Cause
from tracer.system_calls import ILLEGAL_CALL

STAT = struct.Struct("<QQIIIIQ8xqi4xq6q8x")
STAT64 = struct.Struct("<Q4xIIIIIQ8xqI4xQ6IQ")  # with 32-bit longs
LOW_WORD = 0xFFFFFFFF
# No vendor, architecture or implementation; the base IMA; F, D and C; misaligned accesses of unknown speed.
HARDWARE_PROBES = {0: 0, 1: 0, 2: 0, 3: 1, 4: 3, 5: 0}
UNKNOWN_PROBE = -1
FLUSH_LOCAL = 1


def _pack_status(status: Status) -> bytes:
    device, inode, mode, links, special, size, blocks, seconds, nanoseconds = status
    return STAT.pack(device, inode, mode, links, USER, USER, special, size, PAGE, blocks, *(seconds, nanoseconds) * 3)


def _pack_status64(status: Status) -> bytes:
    device, inode, mode, links, special, size, blocks, seconds, nanoseconds = status
    times = (seconds & LOW_WORD, nanoseconds) * 3
    return STAT64.pack(device, inode, mode, links, USER, USER, special, size, PAGE, blocks, *times, inode)


def _thread_register(kernel: Core) -> str:
    kernel.opaque = True
    isa = isa_named(kernel.abi.isa)
    return isa.word_names[isa.thread_word]


@call("set_tls")
def set_tls(kernel: Core, pointer: int) -> int:
    kernel.guest.set_register(_thread_register(kernel), pointer)
    return 0


@call("get_tls")
def get_tls(kernel: Core) -> int:
    return kernel.guest.register(_thread_register(kernel))


@call(ILLEGAL_CALL)
def illegal_call(kernel: Core) -> None:
    """Past its own calls, ARM's Linux gives a signal in place of ENOSYS."""
    kernel.opaque = True
    force(kernel, SIGILL, Cause.SOFTWARE_INTERRUPT, None)


@call("cacheflush")
def cacheflush(kernel: Core, start: int, end: int, flags: int) -> int:
    """The machine sees changed code without being told."""
    if end < start or flags:
        raise Refused(EINVAL)
    return 0 if kernel.accessible(start, end - start, READ) == end - start else -EFAULT


@call("riscv_flush_icache")
def flush_icache(kernel: Core, start: int, end: int, flags: int) -> int:
    return -EINVAL if flags & ~FLUSH_LOCAL else 0


@call("riscv_hwprobe")
def hwprobe(kernel: Core, pairs: int, count: int, cpus_size: int, cpus: int, flags: int) -> int:
    if flags:
        raise Refused(EINVAL)
    for address in range(pairs, pairs + 16 * count, 16):
        [key] = kernel.unpack("q", address)
        kernel.pack("qQ", address, key if key in HARDWARE_PROBES else UNKNOWN_PROBE, HARDWARE_PROBES.get(key, 0))
    return 0


def generic_abi(isa: Isa) -> Abi:
    linux, wide = isa.linux, isa.pointer_size == 8
    assert linux
    narrow = {} if wide else {name: f"ia32 {name}" for name in ("stat", "lstat", "fstat")}
    return Abi(
        isa=isa.name,
        word=isa.pointer_size,
        result_register=isa.word_names[isa.result_word],
        stack_register=isa.word_names[isa.stack_word],
        call_size=4,
        platform=linux.platform,
        top=linux.top,
        mmap_base=linux.mmap_base,
        pie_base=linux.pie_base,
        huge_page=2 << 20 if wide else 0,
        vdso=(("[vvar]", 2 * PAGE, READ), ("[vdso]", PAGE, READ | EXECUTE)),
        vdso_code=b"\x7fELF".ljust(frames.RETURN_CODE, b"\0") + linux.frame.rt_sigreturn + linux.frame.sigreturn,
        hidden_auxv=lambda vdso: [],
        old_programs_execute_data=not wide,
        implied_open_flags=O_LARGEFILE if wide else 0,
        renamed={name: f"generic {name}" for name in ("sigreturn", "rt_sigreturn")} | narrow,
        pack_status=_pack_status if wide else _pack_status64,
        enter_handler=frames.enter_handler,
        set_local_storage=set_tls,
        machine=linux.machine,
        capabilities=linux.capabilities,
        smallest_signal_stack=SIGINFO_SIZE + linux.frame.size + linux.frame.alignment,
        open_flags=tuple(zip(linux.open_flags, (O_DIRECTORY, O_NOFOLLOW, O_DIRECT, O_LARGEFILE), strict=True)),
        aligns_pairs=linux.aligns_pairs,
        has_restorer=linux.frame.has_restorer,
    )
