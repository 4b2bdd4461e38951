"""A Cortex-A15 in user mode, and Linux on it with three gigabytes for a process."""

import struct
from signal import SIGBUS

from tracer.isa.arm import registers as reg
from tracer.isa.arm.stack import STACK_ALIGNMENT
from tracer.isa.hardware import Hardware
from tracer.isa.linux import Linux, SignalFrame
from tracer.process import Cause

_DATA_ABORT = 4
_USER_MODE, _FLOATS_ALLOWED, _FLOATS_ON = 0x10, 0xF << 20, 1 << 30

HARDWARE = Hardware(
    architecture="ARM",
    mode="ARM",
    model="CORTEX_A15",
    registers={name: name.upper() for name in reg.WHOLE} | {"flags": "APSR", "tls": "C13_C0_3"},
    exceptions={_DATA_ABORT: (SIGBUS, Cause.MISALIGNED_ACCESS)},
    stack_alignment=STACK_ALIGNMENT,
    monitor_offset=3816,
    monitor_words=2,
    before_boot=(("C1_C0_2", _FLOATS_ALLOWED), ("FPEXC", _FLOATS_ON)),
    after_boot=(("CPSR", _USER_MODE),),
)

_GENERAL, _FAULT_ADDRESS, _MASK, _VFP, _CONTEXT_SIZE = 32, 100, 104, 232, 744
_VFP_MAGIC, _VFP_SIZE, _DOUBLES = 0x56465001, 288, _VFP + 8
_FPSCR = _DOUBLES + 32 * 8
_RETURN_CODE_SIZE = 16
_MOVE_TO_R7, _SUPERVISOR_CALL, _SIGRETURN, _RT_SIGRETURN = 0xE3A07000, 0xEF000000, 119, 173

LINUX = Linux(
    calls="arm",
    machine=b"armv7l",
    platform=b"v7l",
    capabilities=0x1FB0D6,  # half, thumb, fastmult, vfp, edsp, neon, vfpv3, tls, vfpv4, idiva, idivt, vfpd32 and lpae
    top=0xBF000000,
    mmap_base=0xB7000000,
    pie_base=0x400000,
    frame=SignalFrame(
        size=_CONTEXT_SIZE + _RETURN_CODE_SIZE,
        mask=_MASK,
        registers={name: _GENERAL + 4 * n for n, name in enumerate(reg.GENERAL)}
        | {f"d{n}": _DOUBLES + 8 * n for n in range(32)}
        | {"fpscr": _FPSCR},
        rt_sigreturn=struct.pack("<2I", _MOVE_TO_R7 | _RT_SIGRETURN, _SUPERVISOR_CALL),
        constants={_VFP: struct.pack("<2I", _VFP_MAGIC, _VFP_SIZE), _FPSCR + 8: struct.pack("<I", _FLOATS_ON)},
        fault_address=_FAULT_ADDRESS,
        sigreturn=struct.pack("<2I", _MOVE_TO_R7 | _SIGRETURN, _SUPERVISOR_CALL),
        alignment=8,
    ),
    loader="/lib/ld-linux-armhf.so.3",
    triple="arm-linux-gnueabihf",
    own_calls={0xF0002: "cacheflush", 0xF0005: "set_tls", 0xF0006: "get_tls", 0xF0800: "illegal"},
    open_flags=(0o40000, 0o100000, 0o200000, 0o400000),
    aligns_pairs=True,
)
