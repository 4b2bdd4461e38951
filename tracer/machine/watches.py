"""Following a variable through a run, step by step, and telling which steps read or write it.

A local in memory stays where it was last seen while its function's callees run, so their accesses count too. In a
recursion it has an instance in each frame, and an access to any of them counts. So does one to another thread's.
"""

from tracer.binary.placements import PLACEMENT
from tracer.compiled import Record, compiled, inlined, low_bytes, record_at, shift_right, widened
from tracer.machine.engine import get_word, read_word
from tracer.machine.hazards import locate_now
from tracer.machine.instances import (
    at_level,
    in_slot,
    is_reachable,
    locate,
    make_room,
    name,
    nearest_slot,
    outer,
    running,
    running_slot,
)
from tracer.machine.intervention_rows import FIXED_MEMORY, NOWHERE, ON_WRITE
from tracer.machine.pages import peek
from tracer.trace.tables import CALL, MEMORY, NEXT, REGISTER, RETURN
from tracer.words import WORD

_placement_at = record_at(PLACEMENT)
_PLACEMENT_SIZE = PLACEMENT.itemsize


@inlined
def _address(cpu: Record, placement: Record) -> int:
    address = (read_word(cpu, placement.word) + placement.displacement) & low_bytes(cpu.pointer_size)
    return peek(cpu, address, cpu.pointer_size) + placement.then if placement.indirect else address


@compiled
def _see(cpu: Record, seen: Record, place: int, where: int, stack: int) -> None:
    is_deeper = seen.has_called and stack < seen.frame and seen.place == MEMORY
    is_in_order = not seen.outers or seen.where < outer(cpu, seen, seen.outers).where
    if is_deeper and is_in_order and make_room(cpu, seen):
        seen.outers += 1
        caller = outer(cpu, seen, seen.outers)
        caller.where, caller.frame = seen.where, seen.frame
    seen.place, seen.where, seen.frame, seen.has_called = place, where, stack, False


@compiled
def _lose(cpu: Record, watch: Record, seen: Record) -> None:
    """The innermost instance is gone, and the next one out takes its place."""
    seen.place = NOWHERE
    if seen.outers:
        caller = outer(cpu, seen, seen.outers)
        seen.place, seen.where, seen.frame, seen.has_called = MEMORY, caller.where, caller.frame, True
        seen.outers -= 1
    if watch.struck.thread == seen.thread and watch.struck.level > seen.outers:
        watch.struck.level = 0


@inlined
def _depth_of_stack(cpu: Record, seen: Record, flow: int) -> int:
    """The stack pointer. A call that pushes nothing counts as pushing a byte, to lie below its caller."""
    stack = read_word(cpu, cpu.stack_word)
    is_in_call = (flow == CALL or seen.has_called) and stack == seen.frame
    if seen.outers:
        is_in_call |= stack == outer(cpu, seen, seen.outers).frame
    return stack - 1 if cpu.has_link and flow != RETURN and is_in_call else stack


@inlined
def _in_register(cpu: Record, where: int) -> int:
    return shift_right(get_word(cpu, where // WORD), 8 * (where % WORD))


@compiled
def _note_value(cpu: Record, watch: Record, seen: Record, where: int, may_assign: bool, has_returned: bool) -> None:
    """It is in a register. Where the debug information only moves it to a copy, nothing is assigned."""
    size = min(watch.size, WORD)
    value = _in_register(cpu, where) & low_bytes(size)
    if may_assign and (has_returned or seen.place == NOWHERE):
        seen.is_assigned = True
    elif may_assign and seen.place == MEMORY:
        seen.is_assigned |= value != peek(cpu, seen.where, size)
    elif may_assign:
        seen.is_assigned |= value != seen.value
    seen.value, seen.is_copied = value, may_assign and not seen.is_assigned and where != seen.where


@compiled
def follow(cpu: Record, watch: Record, pc: int) -> None:
    """Find where the running thread has it, before the instruction at `pc`. In registers, `where` counts bytes."""
    seen = running(cpu, watch)
    if watch.first_placement < 0:
        seen.place, seen.where = MEMORY if watch.first_placement == FIXED_MEMORY else REGISTER, watch.offset
        return
    flow = cpu.entries[cpu.last_entry].flow if cpu.last_entry >= 0 else NEXT
    stack = _depth_of_stack(cpu, seen, flow)
    while seen.outers and stack >= outer(cpu, seen, seen.outers).frame:
        _lose(cpu, watch, seen)
    if flow == CALL and stack < seen.frame:
        seen.has_called = True
    if flow == RETURN and cpu.has_link and stack >= seen.frame:
        seen.has_called = False
    for row in range(watch.first_placement, watch.first_placement + watch.placements):
        placement = _placement_at(cpu.placements + row * _PLACEMENT_SIZE)
        inside = watch.offset - placement.offset
        holds = placement.start <= pc < placement.end and (watch.on == ON_WRITE or not placement.assigns)
        if holds and 0 <= inside <= placement.size - watch.size:
            if placement.place == MEMORY:
                where = _address(cpu, placement) + inside
                if seen.place == MEMORY and where == seen.where:
                    seen.has_called = False  # a global, or a reference that was handed down
                _see(cpu, seen, placement.place, where, stack)
                return
            if placement.place == REGISTER:
                where = placement.word * WORD + placement.displacement + inside
                if watch.on == ON_WRITE:
                    _note_value(cpu, watch, seen, where, placement.assigns != 0, flow == RETURN)
                _see(cpu, seen, placement.place, where, stack)
                return
    if seen.place != MEMORY or stack >= seen.frame:
        _lose(cpu, watch, seen)


@compiled
def aim_at_nearest(cpu: Record, watch: Record) -> None:
    """For a trigger that is no access, and so names no instance."""
    slot = nearest_slot(cpu, watch, cpu.thread.turn.thread)
    name(cpu, watch, watch.struck, slot if slot >= 0 else running_slot(cpu, watch), 0)


@compiled
def _outermost_below(cpu: Record, seen: Record, end: int) -> int:
    """The first level that starts below an address, or 0. Outer instances lie in falling order."""
    low, high = 1, seen.outers + 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if outer(cpu, seen, middle).where < end else (middle + 1, high)
    return low if low <= seen.outers else 0


@compiled
def _overlaps(cpu: Record, watch: Record, slot: int, level: int, place: int, start: int, size: int) -> bool:
    seen = in_slot(cpu, watch, slot)
    own_place, where = at_level(cpu, seen, level)
    low, high = max(start - where, 0), min(start + size - where, watch.size)
    if own_place != place or low >= high or not (slot == running_slot(cpu, watch) or is_reachable(cpu, seen, place)):
        return False
    watch.low, watch.high = min(watch.low, low), max(watch.high, high)
    name(cpu, watch, watch.touched, slot, level)
    return True


@inlined
def _overlaps_in(cpu: Record, watch: Record, slot: int, place: int, start: int, size: int) -> bool:
    seen = in_slot(cpu, watch, slot)
    if _overlaps(cpu, watch, slot, widened(0), place, start, size):
        return True
    return seen.outers > 0 and _overlaps(
        cpu, watch, slot, _outermost_below(cpu, seen, start + size), place, start, size
    )


@compiled
def overlap(cpu: Record, watch: Record, place: int, start: int, size: int) -> bool:
    """Widens `watch.low` to `watch.high` by the variable's bytes among these."""
    own = running_slot(cpu, watch)
    found = _overlaps_in(cpu, watch, own, place, start, size)
    for slot in range(watch.slots if place == MEMORY and watch.slots > 1 else 0):
        found = found or (slot != own and _overlaps_in(cpu, watch, slot, place, start, size))
    return found


@compiled
def is_accessed(cpu: Record, watch: Record, entry: int, place: int, writes: bool) -> bool:
    """Whether an instruction reads, or writes, the variable in memory or in a register. Call `follow` first."""
    instruction, found = cpu.entries[entry], False
    seen = in_slot(cpu, watch, running_slot(cpu, watch))
    watch.low, watch.high = watch.size, 0
    if watch.field:
        name(cpu, watch, watch.touched, running_slot(cpu, watch), 0)
    if seen.place != place and not (place == MEMORY and (seen.outers or watch.slots > 1)):
        return False
    for index in range(instruction.first_lane, instruction.first_lane + instruction.lanes):
        lane = cpu.lanes[index]
        if lane.place == place and (lane.writes if writes else lane.reads):
            start = locate_now(cpu, lane) if lane.place == MEMORY else lane.word * WORD + (lane.shift >> 3)
            found |= overlap(cpu, watch, place, start, widened(lane.size))
    return found


@compiled
def field_bits(cpu: Record, watch: Record) -> int:
    """What a bit-field holds, in the instance that was last touched."""
    place, where = locate(cpu, watch, watch.touched)
    if place == REGISTER:
        return _in_register(cpu, where) & watch.field
    return peek(cpu, where, watch.size) & watch.field if place == MEMORY else 0
