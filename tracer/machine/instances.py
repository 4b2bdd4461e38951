"""The instances of a watched variable. A local has one in each frame of a recursion, in each thread."""

from tracer.compiled import Record, compiled, entry, inlined, widened
from tracer.machine.intervention_rows import NOWHERE
from tracer.machine.state import MOST_OUTERS, MOST_RECURSIONS, cpu_at
from tracer.machine.turns import is_live
from tracer.trace.tables import MEMORY

_NO_THREAD = _NO_ROOM = -1


@inlined
def in_slot(cpu: Record, watch: Record, slot: int) -> Record:
    return cpu.instances[watch.first_instances + slot]


@inlined
def running_slot(cpu: Record, watch: Record) -> int:
    return cpu.thread.turn.slot if watch.per_thread else 0


@compiled
def _start(cpu: Record, watch: Record, slot: int) -> None:
    while watch.slots <= slot:
        unused = in_slot(cpu, watch, watch.slots)
        unused.thread, unused.place, unused.outers, unused.first_outer = _NO_THREAD, NOWHERE, 0, _NO_ROOM
        watch.slots += 1
    seen = in_slot(cpu, watch, slot)
    seen.thread, seen.place, seen.outers, seen.frame, seen.has_called = cpu.thread.turn.thread, NOWHERE, 0, 0, False
    seen.is_assigned = False


@inlined
def running(cpu: Record, watch: Record) -> Record:
    """The running thread's INSTANCES."""
    slot = running_slot(cpu, watch)
    if slot >= watch.slots or (watch.per_thread and in_slot(cpu, watch, slot).thread != cpu.thread.turn.thread):
        _start(cpu, watch, slot)
    return in_slot(cpu, watch, slot)


@inlined
def outer(cpu: Record, seen: Record, level: int) -> Record:
    return cpu.outers[seen.first_outer + level - 1]


@compiled
def make_room(cpu: Record, seen: Record) -> bool:
    """For one more outer instance, if there is any."""
    if seen.first_outer == _NO_ROOM and cpu.recursion_count < MOST_RECURSIONS:
        seen.first_outer, cpu.recursion_count = cpu.recursion_count * MOST_OUTERS, cpu.recursion_count + 1
    return seen.first_outer != _NO_ROOM and seen.outers < MOST_OUTERS


@inlined
def at_level(cpu: Record, seen: Record, level: int) -> tuple[int, int]:
    return (widened(MEMORY), outer(cpu, seen, level).where) if level else (seen.place, seen.where)


@compiled
def locate(cpu: Record, watch: Record, instance: Record) -> tuple[int, int]:
    """The place and `where` of an INSTANCE. One in a register is nowhere while another thread runs."""
    seen = in_slot(cpu, watch, instance.slot)
    place, where = at_level(cpu, seen, instance.level)
    is_parked = watch.per_thread and instance.thread != cpu.thread.turn.thread
    if instance.slot >= watch.slots or (
        is_parked and not (seen.thread == instance.thread and is_reachable(cpu, seen, place))
    ):
        return widened(NOWHERE), where
    return place, where


@inlined
def is_reachable(cpu: Record, seen: Record, place: int) -> bool:
    """By other threads."""
    return place == MEMORY and is_live(cpu, seen.thread)


@inlined
def name(cpu: Record, watch: Record, instance: Record, slot: int, level: int) -> None:
    instance.thread, instance.slot, instance.level = in_slot(cpu, watch, slot).thread, slot, level


@compiled
def nearest_slot(cpu: Record, watch: Record, thread: int) -> int:
    """That of a thread if it has an instance, else that of the oldest thread with one in memory, else -1."""
    found = -1
    for slot in range(watch.slots):
        seen = in_slot(cpu, watch, slot)
        if seen.place != NOWHERE and (seen.thread == thread or not watch.per_thread):
            return slot
        if is_reachable(cpu, seen, seen.place) and (found < 0 or seen.thread < in_slot(cpu, watch, found).thread):
            found = slot
    return found


@entry
def nearest_at(cpu_address: int, number: int, thread: int) -> tuple[int, int]:
    """The place and `where` of that instance, for an intervention's watch."""
    cpu = cpu_at(cpu_address)
    watch = cpu.interventions[number].watch
    slot = nearest_slot(cpu, watch, thread)
    seen = in_slot(cpu, watch, max(slot, 0))
    return seen.place if slot >= 0 else widened(NOWHERE), seen.where
