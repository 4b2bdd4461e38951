"""Following a variable through a run, step by step, and telling which steps read or write it.

A local in memory stays where it was last seen while its function's callees run, so their accesses count too.
"""

from tracer.binary.placements import PLACEMENT
from tracer.compiled import Record, compiled, inlined, low_bytes, record_at, widened
from tracer.isa.x86.registers import SP
from tracer.machine.engine import read_word
from tracer.machine.hazards import locate_now
from tracer.machine.pages import peek
from tracer.machine.state import NOWHERE
from tracer.trace.tables import MEMORY, REGISTER
from tracer.words import WORD

_placement_at = record_at(PLACEMENT)
_PLACEMENT_SIZE = PLACEMENT.itemsize


@inlined
def _address(cpu: Record, placement: Record) -> int:
    address = (read_word(cpu, placement.word) + placement.displacement) & low_bytes(cpu.pointer_size)
    return peek(cpu, address, cpu.pointer_size) + placement.then if placement.indirect else address


@compiled
def follow(cpu: Record, watch: Record, pc: int) -> None:
    """Find where the variable is, before the instruction at `pc`. In registers, `where` counts bytes."""
    for row in range(watch.first_placement, watch.first_placement + watch.placements):
        placement = _placement_at(cpu.placements + row * _PLACEMENT_SIZE)
        inside = watch.offset - placement.offset
        if placement.start <= pc < placement.end and 0 <= inside <= placement.size - watch.size:
            if placement.place == MEMORY:
                watch.place, watch.where, watch.frame = MEMORY, _address(cpu, placement) + inside, read_word(cpu, SP)
                return
            if placement.place == REGISTER:
                watch.place, watch.where = REGISTER, placement.word * WORD + inside
                return
    if watch.place != MEMORY or read_word(cpu, SP) >= watch.frame:
        watch.place = NOWHERE


@compiled
def overlap(watch: Record, start: int, size: int) -> bool:
    """Widens `watch.low` to `watch.high` by the variable's bytes among these."""
    low, high = max(start - watch.where, 0), min(start + size - watch.where, watch.size)
    if low < high:
        watch.low, watch.high = min(watch.low, low), max(watch.high, high)
    return low < high


@compiled
def is_accessed(cpu: Record, watch: Record, entry: int, writes: bool) -> bool:
    """Whether an instruction reads, or writes, the variable where it is now."""
    instruction, found = cpu.entries[entry], False
    watch.low, watch.high = watch.size, 0
    for index in range(instruction.first_lane, instruction.first_lane + instruction.lanes):
        lane = cpu.lanes[index]
        if lane.place == watch.place and (lane.writes if writes else lane.reads):
            start = locate_now(cpu, lane) if lane.place == MEMORY else lane.word * WORD + (lane.shift >> 3)
            found |= overlap(watch, start, widened(lane.size))
    return found
