"""All that a guest finds in /dev, /proc and /sys. None of it comes from the host."""

import os
from collections.abc import Callable
from stat import S_IFCHR, S_IFDIR, S_IFLNK, S_IFREG

from tracer.kernel.core import Core
from tracer.kernel.state import PARENT_PID, PID, USER
from tracer.maps import format_maps

SELF = f"/proc/{PID}"
DESCRIPTORS = f"{SELF}/fd"
EXECUTABLE, DIRECTORY = f"{SELF}/exe", f"{SELF}/cwd"
MEMORY = 4 << 30  # what the machine says that it has
RELEASE = "6.12.0"

DEVICES = {"/dev/null": 0x103, "/dev/zero": 0x105, "/dev/full": 0x107, "/dev/random": 0x108, "/dev/urandom": 0x109}
TERMINAL = "/dev/tty"
LINKS = {
    "/proc/self": str(PID),
    "/proc/thread-self": str(PID),
    "/proc/mounts": "self/mounts",
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
}


def _name(kernel: Core) -> str:
    return os.fsdecode(next(iter(kernel.state.threads.members.values())).name)


def _status(kernel: Core) -> str:
    fields = {
        "Name": _name(kernel),
        "State": "R (running)",
        "Tgid": PID,
        "Pid": PID,
        "PPid": PARENT_PID,
        "TracerPid": 0,
        "Uid": "\t".join([str(USER)] * 4),
        "Gid": "\t".join([str(USER)] * 4),
        "VmSize": f"{kernel.state.mapped >> 10:8} kB",
        "Threads": len(kernel.state.threads.members),
    }
    return "".join(f"{name}:\t{value}\n" for name, value in fields.items())


TEXTS: dict[str, str | Callable[[Core], str]] = {
    f"{SELF}/maps": lambda kernel: format_maps(kernel.state.mappings, kernel.abi.word),
    f"{SELF}/cmdline": lambda kernel: "".join(word + "\0" for word in kernel.launch.argv),
    f"{SELF}/environ": lambda kernel: "".join(word + "\0" for word in kernel.launch.environment),
    f"{SELF}/comm": lambda kernel: _name(kernel) + "\n",
    f"{SELF}/status": _status,
    f"{SELF}/mounts": "/dev/root / ext4 rw 0 0\nproc /proc proc rw 0 0\nsysfs /sys sysfs rw 0 0\n",
    "/proc/filesystems": "nodev\tsysfs\nnodev\tproc\n\text4\n",
    "/proc/cpuinfo": "processor\t: 0\n\n",
    "/proc/stat": "cpu  0 0 0 0 0 0 0 0 0 0\ncpu0 0 0 0 0 0 0 0 0 0 0\n",
    "/proc/meminfo": "".join(
        f"{name + ':':16}{MEMORY >> 10:8} kB\n" for name in ("MemTotal", "MemFree", "MemAvailable")
    ),
    "/proc/sys/kernel/osrelease": RELEASE + "\n",
    "/proc/sys/kernel/ngroups_max": "65536\n",
    "/proc/sys/vm/overcommit_memory": "0\n",
    "/proc/sys/vm/mmap_min_addr": "65536\n",
    "/sys/devices/system/cpu/online": "0\n",
    "/sys/devices/system/cpu/possible": "0\n",
    "/sys/devices/system/cpu/present": "0\n",
}


def _modes() -> dict[str, int]:
    modes = (
        dict.fromkeys((*DEVICES, TERMINAL), S_IFCHR | 0o666)
        | dict.fromkeys((*LINKS, EXECUTABLE, DIRECTORY), S_IFLNK | 0o777)
        | dict.fromkeys(TEXTS, S_IFREG | 0o444)
        | {DESCRIPTORS: S_IFDIR | 0o500, "/dev/shm": S_IFDIR | 0o1777}
    )
    for path in list(modes):
        while (path := os.path.dirname(path)) != "/":
            modes.setdefault(path, S_IFDIR | 0o555)
    return modes


MODES = _modes()


def descriptor_named(path: str) -> int | None:
    """N, for /proc/PID/fd/N."""
    directory, _, name = path.rpartition("/")
    return int(name) if directory == DESCRIPTORS and name.isascii() and name.isdigit() else None


def mode_of(kernel: Core, path: str) -> int | None:
    if descriptor_named(path) in kernel.state.files.descriptors:
        return S_IFLNK | 0o700
    return MODES.get(path)


def names_in(kernel: Core, directory: str) -> list[str]:
    if directory == DESCRIPTORS:
        return [str(number) for number in kernel.state.files.descriptors]
    return [os.path.basename(path) for path in MODES if os.path.dirname(path) == directory]


def text_of(kernel: Core, path: str) -> bytes:
    text = TEXTS[path]
    return os.fsencode(text if isinstance(text, str) else text(kernel))
