"""A program on the real processor, under ptrace: the truth that traces and single instructions are held against."""

import ctypes
import os
import signal
import struct
import subprocess

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.restype = ctypes.c_long
TRACEME, CONT, SINGLESTEP, GETREGS, SETREGS, GETFPREGS, SETFPREGS, STEP_WITHOUT_CALLS = 0, 7, 9, 12, 13, 14, 15, 32
NO_RANDOMIZE = 0x40000
AT_IGNORE, AT_SYSINFO, AT_SYSINFO_EHDR = 1, 32, 33
NAMES = (
    "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax pc cs flags rsp ss fs_base gs_base ds es fs gs"
)
GENERAL = struct.Struct("<27Q")
X87_HEAD = struct.Struct("<HHB19xI")


def _be_traced():
    _libc.personality(NO_RANDOMIZE)
    _libc.ptrace(TRACEME, 0, 0, 0)


class RealProcess:
    """It starts stopped at its first instruction, without a vDSO. Registers have their 64-bit names."""

    def __init__(self, command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, environment=()):
        self.child = subprocess.Popen(command, env=dict(environment), stdin=stdin, stdout=stdout, preexec_fn=_be_traced)
        os.waitpid(self.child.pid, 0)
        self.memory = os.open(f"/proc/{self.child.pid}/mem", os.O_RDWR)
        self.word = 4 if self.registers()["cs"] == 0x23 else 8
        entry = self.registers()["rsp"] + (len(command) + len(environment) + 3) * self.word
        while int.from_bytes(self.read(entry, self.word), "little") in (AT_SYSINFO, AT_SYSINFO_EHDR):
            self.write(entry, AT_IGNORE.to_bytes(self.word, "little"))
            entry += 2 * self.word

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.memory)
        self.child.kill()
        self.child.wait()

    def _ptrace(self, request, data=None):
        if _libc.ptrace(request, self.child.pid, None, data) < 0:
            raise OSError(ctypes.get_errno(), f"ptrace request {request}")

    def _fetch(self, request, size):
        buffer = ctypes.create_string_buffer(size)
        self._ptrace(request, buffer)
        return bytearray(buffer.raw)

    def read(self, address, size):
        return os.pread(self.memory, size, address)

    def write(self, address, data):
        os.pwrite(self.memory, data, address)

    def registers(self):
        return dict(zip(NAMES.split(), GENERAL.unpack(self._fetch(GETREGS, GENERAL.size)), strict=True))

    def set_registers(self, values):
        merged = self.registers() | values | {"orig_rax": 2**64 - 1}
        self._ptrace(SETREGS, GENERAL.pack(*(merged[name] for name in NAMES.split())))

    def floating_point(self):
        """The physical x87 registers, `filled` with a bit for each, and the SSE registers."""
        area = self._fetch(GETFPREGS, 512)
        values = dict(zip(("fpcw", "fpsw", "filled", "mxcsr"), X87_HEAD.unpack_from(area), strict=True))
        top = values["fpsw"] >> 11
        values |= {f"fp{(top + n) % 8}": int.from_bytes(area[32 + 16 * n :][:10], "little") for n in range(8)}
        return values | {f"xmm{n}": int.from_bytes(area[160 + 16 * n :][:16], "little") for n in range(16)}

    def set_floating_point(self, values):
        area = self._fetch(GETFPREGS, 512)
        X87_HEAD.pack_into(area, 0, values["fpcw"], values["fpsw"], values["filled"], values["mxcsr"])
        for n in range(8):
            area[32 + 16 * n : 48 + 16 * n] = values[f"fp{((values['fpsw'] >> 11) + n) % 8}"].to_bytes(16, "little")
        for n in range(16):
            area[160 + 16 * n : 176 + 16 * n] = values.get(f"xmm{n}", 0).to_bytes(16, "little")
        self._ptrace(SETFPREGS, bytes(area))

    def resume(self, request):
        """Returns the signal that stopped it, or None if it exited."""
        self._ptrace(request)
        _, status = os.waitpid(self.child.pid, 0)
        return os.WSTOPSIG(status) if os.WIFSTOPPED(status) else None

    def step(self):
        return self.resume(SINGLESTEP)

    def run_to(self, address):
        original = self.read(address, 1)
        self.write(address, b"\xcc")
        assert self.resume(CONT) == signal.SIGTRAP
        self.write(address, original)
        self.set_registers({"pc": address})
