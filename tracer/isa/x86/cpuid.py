"""What the processor says it is: x86-64-v2 with no AVX, the same on every host, so libraries pick the same code."""

import struct

_EBX, _EDX, _ECX = struct.unpack("<3I", b"AuthenticAMD")
_BASE_FEATURES = 0x078BFBFD  # FPU, TSC, CX8, CMOV, CLFLUSH, MMX, FXSR, SSE and SSE2, among others
_LATER_FEATURES = sum(1 << bit for bit in (0, 9, 13, 19, 20, 23))  # SSE3, SSSE3, CX16, SSE4.1, SSE4.2, POPCNT
# A leaf, then its EAX, EBX, ECX and EDX. Any other gives zeros.
LEAVES = (
    (0, 1, _EBX, _ECX, _EDX),
    (1, 0x00100F42, 0x00010800, _LATER_FEATURES, _BASE_FEATURES),
    (0x80000000, 0x80000008, _EBX, _ECX, _EDX),
    (0x80000001, 0x00100F42, 0, 1, 0x20100800),  # LAHF; SYSCALL, NX and long mode
    (0x80000005, 0, 0, 0x20080140, 0x20080140),  # 32 KiB first-level caches
    (0x80000006, 0, 0, 0x02006140, 0x00808140),  # 512 KiB second-level, 16 MiB third-level
    (0x80000008, 0x3030, 0, 0, 0),
)
