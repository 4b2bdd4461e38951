"""The table of decoded instructions. An entry serves only while memory still holds its encoding."""

from tracer.compiled import Record, compiled, inlined
from tracer.machine.engine import FLUSH_TRANSLATIONS, control_both
from tracer.machine.pages import peek
from tracer.machine.state import BLOCK_SLOTS, DECODED_BUCKETS
from tracer.words import WORD

NOT_DECODED = 0  # the table's first row is never used


@inlined
def bucket_of(address: int) -> int:
    return (address + (address >> 16) * 4099) & (DECODED_BUCKETS - 1)


@inlined
def _matches(cpu: Record, decoded: Record, address: int, mode: int) -> bool:
    if decoded.address != address or decoded.mode != mode:
        return False
    if decoded.low != peek(cpu, address, min(decoded.size, WORD)):
        return False
    return decoded.size <= WORD or decoded.high == peek(cpu, address + WORD, decoded.size - WORD)


@compiled
def _find_behind(cpu: Record, address: int, mode: int) -> int:
    """Search past the head of a bucket, and bring the match to its front."""
    previous = cpu.decoded_buckets[bucket_of(address)]
    while previous != NOT_DECODED:
        index = cpu.decoded[previous].next
        if index != NOT_DECODED and _matches(cpu, cpu.decoded[index], address, mode):
            cpu.decoded[previous].next = cpu.decoded[index].next
            link(cpu, index)
            return index
        previous = index
    return NOT_DECODED


@inlined
def find_decoded(cpu: Record, address: int, mode: int) -> int:
    index = cpu.decoded_buckets[bucket_of(address)]
    return index if _matches(cpu, cpu.decoded[index], address, mode) else _find_behind(cpu, address, mode)


@inlined
def link(cpu: Record, index: int) -> None:
    bucket = bucket_of(cpu.decoded[index].address)
    cpu.decoded[index].next = cpu.decoded_buckets[bucket]
    cpu.decoded_buckets[bucket] = index


@compiled
def forget_all_code(cpu: Record) -> None:
    control_both(cpu, FLUSH_TRANSLATIONS, 0, 0)
    for bucket in range(DECODED_BUCKETS):
        cpu.decoded_buckets[bucket] = NOT_DECODED
    for slot in range(BLOCK_SLOTS):
        cpu.blocks[slot].key = 0
    cpu.decoded_count = NOT_DECODED + 1
    cpu.block_count = 0
