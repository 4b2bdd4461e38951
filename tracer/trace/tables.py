"""The arrays in which compiled code sees a trace.

What is fixed about an instruction is decoded once, into an INSTRUCTION and its LANEs. A lane is at most eight bytes of
one operand, so an SSE register has two. A step is then an index of an instruction, and one CELL for each of its lanes.

The registers are an array of words. All values and addresses are int64: see `tracer.words`.
"""

from typing import Any, NamedTuple

import numpy as np

from tracer.process import KernelEvent, Mapping

Array = np.ndarray[Any, Any]

REGISTER_WORDS = 104
MOST_LANES_OF_ONE = 160  # instruction
ZERO_WORD = 0  # always zero: stands for an absent base, index or segment

# How an instruction passes control on. A repeated string instruction runs once for each iteration.
NEXT, BRANCH, JUMP, INDIRECT_JUMP, CALL, RETURN, SYSTEM_CALL, REPEAT = range(8)

INSTRUCTION = np.dtype(
    [
        ("address", "i8"),
        ("encoding", "u1", 16),
        ("first_lane", "i4"),
        ("described", "i4"),  # the instruction that has the lanes: itself, unless it is bare
        ("lanes", "u2"),
        ("size", "u1"),  # 0 for a fetch that faulted
        ("flow", "u1"),
        ("bare", "?"),  # its operands were left out of the recording
        ("idle", "?"),  # it did nothing: its count was zero, or its condition failed, which makes any jump a BRANCH
        ("mode", "u2"),  # see `tracer.isa.modes`
    ],
    align=True,
)

# Where a lane lies. A stacked register is x87's: which word it names depends on the top of the stack.
REGISTER, STACKED, MEMORY = range(3)
# What a written value is stored as a difference from.
FROM_LAST, FROM_STRIDE, FROM_SOURCE = range(3)
# What is done to an index of `index_size` bytes before it is scaled. SUBTRACTED may be added to any. ROTATED by no bits
# is ARM's RRX, which takes the carry from the word `bit_offset`.
SIGNED, SHIFTED_LEFT, SHIFTED_RIGHT, SHIFTED_RIGHT_SIGNED, ROTATED = range(1, 6)
SUBTRACTED = 8

LANE = np.dtype(
    [
        ("reads", "i8"),  # the bits of the cell that the instruction uses
        ("writes", "i8"),  # the bits that it sets; those that it only may set are also in `reads`
        ("undefined", "i8"),  # the bits of `writes` that the instruction set leaves undefined
        ("keeps", "i8"),  # the bits of the cell that lie outside the stored value and outlast the step
        ("displacement", "i8"),  # memory: segment + (base + index * scale + displacement); stacked: the depth
        ("name", "u2"),  # an index into the names; "mem" for memory
        ("operand", "u1"),  # lanes of one operand share a number, and come lowest first
        ("place", "u1"),
        ("word", "u1"),  # register: its word; stacked: the word of the first physical register
        ("shift", "u1"),  # the operand is `size` bytes of the cell, from this bit
        ("size", "u1"),
        ("stored", "u1"),  # how many bytes of a written value the file holds
        ("addressing", "?"),  # a register that is read only to form a memory address
        ("explicit", "?"),  # the assembly text names it
        ("bookkeeping", "?"),  # machine state that carries no value of the program's: the x87 status, a segment base
        ("base", "u1"),  # stacked: the status word that holds the top
        ("index", "u1"),
        ("segment", "u1"),
        ("scale", "u1"),
        ("index_size", "u1"),
        ("address_size", "u1"),
        ("bit_offset", "u1"),  # a word that holds a signed bit number, which moves the address in units of `size`
        ("predictor", "u1"),
        ("source", "u1"),  # the lane of this instruction that a copy takes its value from
        ("indexing", "u1"),
        ("index_shift", "u1"),
        ("base_mask", "u1"),  # the bits of the base that count as zero
    ],
    align=True,
)

# A register's cell holds its whole word, and `where` is that word's index. For memory, `where` is the address.
CELL = np.dtype([("before", "i8"), ("after", "i8"), ("where", "i8")])

# What changed a value between two steps: the kernel, an injected fault, steps whose operands were left out, or a switch
# to another thread, whose registers take the place of the last one's.
BY_KERNEL, BY_FAULT, BY_BARE_STEPS, BY_SWITCH = range(4)

CHANGE = np.dtype(
    [
        ("step", "i8"),  # it holds from just before this step
        ("where", "i8"),
        ("before", "i8"),
        ("after", "i8"),
        ("place", "u1"),  # REGISTER or MEMORY; the kernel's writes to memory are in its events instead
        ("size", "u1"),
        ("by", "u1"),
    ],
    align=True,
)

# A thread takes this step, and those that follow. The one before was `preempted` if it could have gone on.
SWITCH = np.dtype([("step", "i8"), ("thread", "i8"), ("preempted", "?")], align=True)
NO_SWITCHES = np.zeros(0, SWITCH)


class Code(NamedTuple):
    """The instructions of one run. An address has several where its encoding changed. Some may never have run."""

    instructions: Array  # INSTRUCTION
    lanes: Array  # LANE
    names: list[str]

    def lanes_of(self, instruction: Any) -> Array:
        """The LANE rows of one INSTRUCTION row."""
        return self.lanes[instruction["first_lane"] :][: instruction["lanes"]]


class Chunk(NamedTuple):
    """Consecutive steps. Every chunk but the last has the same length, in every trace."""

    first_step: int
    instructions: Array  # int32 for each step: an index into Code.instructions
    first_cells: Array  # int32 for each step, and one more for the end
    cells: Array  # CELL
    registers: Array  # the words before the first step and its changes
    changes: Array  # CHANGE, in order
    faulted: Array  # int64: the steps that faulted, and so wrote nothing
    events: list[KernelEvent]
    mappings: tuple[Mapping, ...]  # before the first step
    thread: int  # whose `registers` those are
    switches: Array = NO_SWITCHES  # SWITCH, in order
