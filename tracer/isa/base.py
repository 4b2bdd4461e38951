"""What the rest of the project may ask of an instruction set.

Registers are an array of REGISTER_WORDS words. Only ZERO_WORD is fixed: an instruction set places the rest, with the
names "pc" and "flags" among them. A register of over eight bytes takes two words, the low one at an even
index. The program counter has no lanes, nor has a register that is always zero.

Flows follow the link register. CALL is whatever writes it while jumping. RETURN is a jump through it, or a load of the
program counter from the stack. A tail call is a JUMP or an INDIRECT_JUMP. A direct jump with a condition is a BRANCH.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple, Protocol

from tracer.guest import Guest
from tracer.isa.anatomy import Anatomy
from tracer.isa.convention import Convention
from tracer.isa.hardware import Hardware
from tracer.isa.linux import Linux
from tracer.isa.rewriting import Rewriter
from tracer.isa.storage import Storage
from tracer.process import Cause
from tracer.trace.tables import FROM_LAST, NEXT, REGISTER, ZERO_WORD

LONGEST_INSTRUCTION = 15

# What must happen in place of, or before, handing an instruction to the emulator.
PLAIN = 0
# These are checked as they run, in either engine.
ALIGNED = 1  # its memory operand must be aligned: see `Screening.alignment`
MASKING = 2  # it loads the x87 control word, which may unmask an exception
RESTORES = 3  # as both, for the whole floating-point state
KEEPS_FLAGS = 4  # the emulator leaves the undefined flags alone, as processors do, only if it is hooked
COMPARES = 5  # the emulator does not clear the flags that it should
TRUNCATES = 6  # the emulator is wrong where st(0) is out of an integer's range
TRANSCENDS = 7  # the emulator has only a double's precision, and a double's range
BOXES = 8  # its four-byte operands are singles in NaN boxes, which the emulator neither checks nor makes
PICKS = 9  # as BOXES, and it is a minimum or maximum that must pass over a signalling NaN
MOVES_STACK = 10  # it may misalign the stack pointer: see `tracer.machine.stack_alignment`
# These need the stepping engine.
TESTS = 11  # a form of TEST that the emulator refuses
NO_EFFECT = 12  # a hint that the emulator may refuse, or stop at
RAISES = 13  # it always ends in a signal
EMULATED = 14  # `Isa.emulate` runs it, in Python: counters, ID registers and what is unsupported, but nothing hot
CALLS_KERNEL = 15  # with the flow SYSTEM_CALL. The machine reads the number and the arguments, and sets the result
DETECTS = 16  # the user named its address

DS, ES, FS, GS, SS = (1 << n for n in range(5))
X87_UNKNOWN = 99  # as a change of depth: the instruction rewrites the stack's tags, or pushes only sometimes


class Register(NamedTuple):
    """`size` bytes, from bit `shift` of a word. Past eight bytes it goes on in the next word."""

    word: int
    shift: int
    size: int


class Screening(NamedTuple):
    """The little that must be known of an instruction before it may run."""

    flow: int = NEXT
    hazard: int = PLAIN
    signal: int = 0
    cause: int = Cause.NONE
    segments: int = 0  # those that it reaches memory through
    x87_full: int = 0  # bit n: st(n) must hold a value
    x87_pushes: int = 0  # less its pops
    count_size: int = 0  # of a repeated instruction's count register
    x87_reads: int = 0  # bit n: st(n)
    x87_writes: int = 0
    x87_operation: int = 0  # one of `tracer.isa.x86.x87`
    x87_integer: bool = False  # its memory operand is
    # Bit n: it is idle, and does nothing at all, where the flags NZCV are n. All with a condition have this, from their
    # own encoding or from an IT block: see `tracer.isa.modes.skipped_on`. An idle instruction is still a step.
    skipped_on: int = 0
    # With ALIGNED: the address of its first memory lane must be a multiple of this, or `signal` is raised.
    # On ARM it also holds without, and is checked only where the stack pointer is or may become misaligned.
    alignment: int = 0
    misaligns: bool = False  # with MOVES_STACK: it may do so even if every register that it reads is aligned


class Lane(NamedTuple):
    """One row of `tracer.trace.tables.LANE`, with its name as text.

    A list of registers has a register lane and a memory lane for each. An address that counts from the program counter
    is all displacement. An `address_size` of 7 ignores the top byte. What is only sometimes written is also read.
    """

    reads: int = 0
    writes: int = 0
    undefined: int = 0
    keeps: int = 0
    displacement: int = 0
    name: str = "mem"
    operand: int = 0
    place: int = REGISTER
    word: int = 0
    shift: int = 0
    size: int = 0
    stored: int = 0
    addressing: bool = False
    explicit: bool = False
    bookkeeping: bool = False
    base: int = ZERO_WORD
    index: int = ZERO_WORD  # type: ignore[assignment]
    segment: int = ZERO_WORD
    scale: int = 1
    index_size: int = 8
    address_size: int = 8
    bit_offset: int = ZERO_WORD
    predictor: int = FROM_LAST
    source: int = 0
    indexing: int = 0
    index_shift: int = 0
    base_mask: int = 0


class Trap(Exception):
    """An emulated instruction raises a signal."""

    def __init__(self, signal: int, cause: Cause, address: int | None = None) -> None:
        self.signal, self.cause, self.address = signal, cause, address


class Unsupported(Exception):
    """A real processor would run the instruction, and we cannot."""


class Processor(Guest, Protocol):
    def descriptor(self, selector: int) -> int:
        """The descriptor that a selector names, or 0."""


class Isa(Hashable, Protocol):
    """In one mode. `isa_named` gives mode 0, so ask `in_mode` before handing over an encoding."""

    name: str
    mode: int  # see `tracer.isa.modes`
    has_thumb: bool
    code_alignment: int  # in this mode; running any other address is SIGBUS
    anatomy: Anatomy
    rewriter: Rewriter
    convention: Convention
    storage: Storage
    pointer_size: int
    word_names: list[str]  # "" for a word that is not in use; both words of a wide register have its name
    stack_word: int
    thread_word: int  # holds the thread pointer
    flags_word: int  # ZERO_WORD if there are none
    status_flags: int  # the bits of the flags that arithmetic sets
    count_word: int  # of repeated instructions, or ZERO_WORD
    pc_word: int  # faults may name it; traces leave it zero
    result_word: int
    number_word: int
    argument_words: tuple[int, ...]  # of a system call
    call_words: tuple[int, ...]  # a function's first integer arguments; the rest are on the stack
    float_call_words: tuple[int, ...]  # its first floats. The first of these takes a result too
    kept_words: tuple[int, ...]  # a function leaves these as it found them
    control_words: tuple[int, ...]  # instructions depend on these without having a lane for them
    exception_register: str  # a program that tests floating-point exception flags reads it, if they are not kept
    register_names: frozenset[str]  # those that a fault may name
    dwarf_registers: dict[int, str]
    unsafe_code: bytes  # a regular expression, as a look-ahead, for what the emulator must never translate

    @property
    def hardware(self) -> Hardware | None:
        """None for x86, which `tracer.machine.x86` sets up."""

    @property
    def linux(self) -> Linux | None:
        """None for bare metal, and for x86, whose ABIs are in `tracer.kernel`."""

    def in_mode(self, mode: int) -> "Isa":
        """The same registers, with every method, `anatomy` and `rewriter` reading code in that mode. Cache it."""

    def register(self, name: str) -> Register:
        """Raises KeyError for an unknown name."""

    def register_lanes(self, name: str) -> list[Lane]:
        """As `register`, and also for registers whose word depends on the state."""

    def text(self, encoding: bytes, address: int) -> str: ...

    def screen(self, code: bytes) -> Iterator[tuple[bytes, Screening]]:
        """Each instruction's encoding and screening, to the end of the basic block or of the whole instructions.

        The first is in this mode, and each other in `mode_after` the one before. The machine may take only the first.
        """

    def lanes(self, encoding: bytes, address: int, idle: bool = False) -> tuple[Lane, ...]:
        """`idle` asks for a repeated instruction with a count of zero, or one whose condition fails: it reads that."""

    def same_meaning(self, first: bytes, second: bytes, ever_taken: bool) -> bool:
        """Whether two encodings of one length do the same. The target of a branch matters only if it is ever taken."""

    def flushes_to_zero(self, guest: Guest) -> bool:
        """Whether the program has asked for zero in place of denormal results."""

    def rounded_size(self, encoding: bytes) -> int:
        """The size of the numbers that an instruction computes under that setting, or 0."""

    def emulate(self, encoding: bytes, address: int, processor: Processor) -> int:
        """Run an EMULATED instruction, or one that the emulator refused, and return the next one's address.

        May raise Trap or Unsupported.
        """
