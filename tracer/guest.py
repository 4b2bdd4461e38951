"""What the kernel may do to the machine that it runs on."""

from contextlib import AbstractContextManager
from typing import Protocol

from tracer.process import Mapping


class BadAddress(Exception):
    """The guest's map does not allow an access. A system call answers EFAULT."""


class Guest(Protocol):
    """Pages are zero until written, and cost nothing until touched."""

    mode: int  # see `tracer.isa.modes`. Setting "pc" leaves it alone

    def read(self, address: int, size: int) -> bytes:
        """Raises BadAddress unless the whole range is readable."""

    def read_string(self, address: int, limit: int) -> bytes:
        """The bytes before the first NUL, or `limit` bytes if there is none."""

    def write(self, address: int, data: bytes) -> None:
        """Raises BadAddress, and writes nothing, unless the whole range is writable."""

    def accessible(self, address: int, size: int, permission: int) -> int:
        """How many bytes from the start of the range have the permission."""

    def load(self, address: int, data: bytes) -> None:
        """Give pages their contents, whatever the map says. For mapping a file."""

    def discard(self, start: int, end: int) -> None:
        """Make pages zero again. Pages that leave the map must be discarded."""

    def move(self, source: int, target: int, size: int) -> None:
        """Move pages onto discarded ones, leaving the source discarded."""

    def set_mappings(self, mappings: tuple[Mapping, ...]) -> None:
        """Replace the map, which is sorted by address."""

    def register(self, name: str) -> int:
        """A whole register: "pc", "flags", "rax" or "eax", "gs", "fs_base", "xmm0", "mxcsr", "fpcw", "fpsw", "fptag"
        (as FSTENV stores it), or a physical x87 register, "fp0" to "fp7"."""

    def set_register(self, name: str, value: int) -> None: ...

    def jump(self, pointer: int) -> None:
        """Set the program counter from a pointer to code, whose low bit may choose the mode."""

    def set_descriptor(self, index: int, descriptor: bytes) -> None:
        """Write one entry of the global descriptor table, and reload the segment registers that select it."""

    def new_thread(self, slot: int) -> AbstractContextManager[None]:
        """Within it, the registers are those of a new thread, which start as this one's. They are kept in a slot."""

    def clock(self) -> int:
        """The steps run so far. Asking makes the run depend on time, which costs campaigns their shortcuts."""
