"""How to make the emulator into an instruction set's processor, as a program finds it.

Names are those of Unicorn's constants without their prefixes, so that only the machine imports Unicorn.
"""

from collections.abc import Mapping
from typing import NamedTuple

from tracer.process import Cause

BOOT_ADDRESS = 0x1000
MOST_KEPT_WORDS = 4


class Hardware(NamedTuple):
    architecture: str  # "ARM64" for UC_ARCH_ARM64
    mode: str  # "ARM" for UC_MODE_ARM
    model: str  # "A72" for UC_CPU_ARM64_A72, and "RISCV64_SIFIVE_U54" for UC_CPU_RISCV64_SIFIVE_U54
    # For each of `Isa.word_names`: "X0" for UC_ARM64_REG_X0. Unicorn must read and write exactly that register, in user
    # mode. Up to MOST_KEPT_WORDS may be left out: the machine keeps those itself, for EMULATED instructions.
    # ARM's flags are "APSR", since the Thumb bit and the IT state are the mode.
    registers: Mapping[str, str]
    # What the emulator's own exceptions mean, by number. With any other, as with an instruction that it refuses,
    # `Isa.emulate` is asked. Bad addresses never come this way.
    exceptions: Mapping[int, tuple[int, Cause]]
    address_mask: int = -1  # the bits of an address that count
    stack_alignment: int = 1  # while the stack pointer is no multiple of this, accesses are checked for SIGBUS
    rounds_stack: bool = False  # instead it stays one, and a MOVES_STACK that may misalign it is EMULATED
    exception_skew: int = 0  # how far past the instruction the emulator leaves its program counter then
    outside_context: str = ""  # a register that the emulator's saved contexts do not hold whole
    # Where in a saved context the exclusive monitor lies, and its words: the address, or -1, and then what was loaded.
    monitor_offset: int = 0
    monitor_words: int = 0
    only_thumb: bool = False  # in mode 0 it faults before any hook is called
    written_flags: str = ""  # the name under which all of the flags are written, if they are read under another
    # To enter user mode with floating point on: `before_boot` is written, `boot` runs from BOOT_ADDRESS to its own end,
    # and `after_boot` is written. Every word is zero afterwards. `boot` is Thumb code if `boots_in_thumb`.
    before_boot: tuple[tuple[str, int], ...] = ()
    boot: bytes = b""
    after_boot: tuple[tuple[str, int], ...] = ()
    boots_in_thumb: bool = False
