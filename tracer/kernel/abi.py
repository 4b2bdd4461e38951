"""What the kernel must know of an instruction set. `ia32.py`, `x86_64.py` and `generic.py` fill it in."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tracer.kernel.state import Action, Pending

if TYPE_CHECKING:
    from tracer.kernel.core import Core


class Status(NamedTuple):
    """What the `stat` calls report."""

    device: int
    inode: int
    mode: int
    links: int
    special_device: int
    size: int
    blocks: int
    seconds: int
    nanoseconds: int


class Abi(NamedTuple):
    isa: str
    word: int  # bytes
    result_register: str
    stack_register: str
    call_size: int  # of the instruction that makes a system call, outside Thumb code
    platform: bytes
    top: int  # of the address space, and of the stack
    mmap_base: int
    pie_base: int
    huge_page: int  # large mappings are aligned to it; 0 if they are not
    vdso: tuple[tuple[str, int, int], ...]  # each mapping's name, size and permissions
    vdso_code: bytes
    hidden_auxv: Callable[[int], list[tuple[int, int]]]  # from the vDSO's address: the entries that would name it
    old_programs_execute_data: bool  # READ_IMPLIES_EXEC without PT_GNU_STACK
    implied_open_flags: int
    renamed: dict[str, str]  # calls that do not mean here what their name means elsewhere
    pack_status: Callable[[Status], bytes]
    enter_handler: Callable[["Core", Pending, Action, int], None]  # the last is the mask to return to
    set_local_storage: Callable[["Core", int], object]  # as `clone` does
    machine: bytes = b"x86_64"
    capabilities: int = 0x078BFBFD
    smallest_signal_stack: int = 0xD30
    open_flags: tuple[tuple[int, int], ...] = ()  # where they may differ: the guest's number, and ours
    aligns_pairs: bool = False
    has_restorer: bool = True

    def our_flags(self, flags: int) -> int:
        return _renumbered(flags, self.open_flags)

    def guests_flags(self, flags: int) -> int:
        return _renumbered(flags, [(ours, guests) for guests, ours in self.open_flags])


def _renumbered(flags: int, pairs: Sequence[tuple[int, int]]) -> int:
    return flags & ~sum(old for old, _ in pairs) | sum(new for old, new in pairs if flags & old)
