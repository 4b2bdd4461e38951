"""Recognising places of the golden run in another run: the Nth hit of an address, whatever the step.

Only speed rests on this. A caller compares the whole state before it concludes anything.
"""

from tracer.compiled import Record, entry, inlined
from tracer.machine.state import MARK_SLOTS, MOST_LANDMARKS, cpu_at


@inlined
def _slot(cpu: Record, key: int) -> int:
    slot = (key * 40503 >> 4) & (MARK_SLOTS - 1)
    while cpu.marks[slot].key != key and cpu.marks[slot].key != 0:
        slot = (slot + 1) & (MARK_SLOTS - 1)
    return slot


@entry
def add_mark(cpu_address: int, landmark: int, hit: int, mark: int) -> None:
    cpu, key = cpu_at(cpu_address), hit * MOST_LANDMARKS + landmark
    row = cpu.marks[_slot(cpu, key)]
    row.key, row.mark = key, mark


@inlined
def is_at_mark(cpu: Record, landmark: int) -> bool:
    """Whether the coming hit of a landmark is one that the caller wants to hear of now."""
    if landmark == 0 or cpu.thread.steps < cpu.landmark_limit:
        return False
    row = cpu.marks[_slot(cpu, (cpu.landmark_hits[landmark] + 1) * MOST_LANDMARKS + landmark)]
    cpu.landmark_mark = row.mark
    return row.key != 0
