"""Taking listings into a machine's tables. See `tracer.machine.listings`."""

from tracer.compiled import Record, address_of, compiled, entry, inlined, load_word, record_at, shift_right, widened
from tracer.machine.decoded import NOT_DECODED, bucket_of, find_decoded, link
from tracer.machine.engine import memcmp, memcpy
from tracer.machine.state import DECODED, MOST_ENTRIES, MOST_LANES, UNDESCRIBED, cpu_at
from tracer.trace.tables import INSTRUCTION, LANE
from tracer.words import SPREAD

FULL = -1
_decoded_at, _instruction_at = record_at(DECODED), record_at(INSTRUCTION)
_DECODED_SIZE, _INSTRUCTION_SIZE, _LANE_SIZE = DECODED.itemsize, INSTRUCTION.itemsize, LANE.itemsize


@inlined
def _is_same(cpu: Record, index: int, wanted: Record, twinned: bool) -> bool:
    known = cpu.entries[index]
    if known.address != wanted.address or known.size != wanted.size or cpu.entries[index + 1].bare != twinned:
        return False
    differs = memcmp(address_of(known.encoding), address_of(wanted.encoding), widened(wanted.size))
    return known.mode == wanted.mode and known.idle == wanted.idle and not differs


@compiled
def _take_lanes(cpu: Record, at: int, count: int) -> None:
    """Names are numbered as they come, so that a trace does not depend on what else the process has run."""
    memcpy(address_of(cpu.lanes[cpu.lane_count]), at, count * _LANE_SIZE)
    for n in range(cpu.lane_count, cpu.lane_count + count):
        code = cpu.lanes[n].name
        if not cpu.name_numbers[code]:
            cpu.name_codes[cpu.name_count], cpu.name_numbers[code] = code, cpu.name_count + 1
            cpu.name_count += 1
        cpu.lanes[n].name = cpu.name_numbers[code] - 1
    cpu.lane_count += count


@compiled
def _entry_for(cpu: Record, at: int) -> int:
    """The INSTRUCTION that is listed there. A bare twin follows it where the recording is limited."""
    wanted, twinned = _instruction_at(at), cpu.recorder.limited or cpu.always_twins
    # By its encoding too, since generated code puts thousands at one address.
    bucket = bucket_of(wanted.address + shift_right(load_word(address_of(wanted.encoding)) * SPREAD, 48))
    index = cpu.entry_buckets[bucket] - 1
    while index >= 0 and not _is_same(cpu, index, wanted, twinned):
        index = cpu.entries_behind[index] - 1
    if index >= 0:
        return index
    index = cpu.entry_count
    if index + 2 >= MOST_ENTRIES or cpu.lane_count + wanted.lanes > MOST_LANES:
        return FULL
    for n in range(index, index + 1 + twinned):
        memcpy(address_of(cpu.entries[n]), at, _INSTRUCTION_SIZE)
        cpu.entries[n].first_lane, cpu.entries[n].described = cpu.lane_count, index
    if twinned:
        cpu.entries[index + 1].bare, cpu.entries[index + 1].lanes = True, 0
    _take_lanes(cpu, at + _INSTRUCTION_SIZE, widened(wanted.lanes))
    cpu.entries_behind[index], cpu.entry_buckets[bucket] = cpu.entry_buckets[bucket], index + 1
    cpu.entry_count += 1 + twinned
    return index


@inlined
def _past_entry(at: int) -> int:
    return at + _INSTRUCTION_SIZE + _instruction_at(at).lanes * _LANE_SIZE


@entry
def install_entry(cpu_address: int, listing: bytes) -> int:
    return _entry_for(cpu_at(cpu_address), address_of(listing))


@entry
def install(cpu_address: int, listing: bytes, needed: int) -> int:
    """Returns how many bytes of code it has taken in, or FULL. Past those `needed`, it stops at what is known."""
    cpu, at, taken = cpu_at(cpu_address), address_of(listing), 0
    while at < address_of(listing) + len(listing):
        listed, row = _decoded_at(at), cpu.decoded[cpu.decoded_count]
        if taken >= needed and find_decoded(cpu, listed.address, widened(listed.mode)) != NOT_DECODED:
            break
        memcpy(address_of(row), at, _DECODED_SIZE)
        at += _DECODED_SIZE
        if listed.entry != UNDESCRIBED:
            row.entry = row.idle_entry = _entry_for(cpu, at)
            at = _past_entry(at)
            if listed.idle_entry != listed.entry:
                row.idle_entry, at = _entry_for(cpu, at), _past_entry(at)
            if FULL in (row.entry, row.idle_entry):
                return FULL
        link(cpu, cpu.decoded_count)
        cpu.decoded_count += 1
        taken += row.size
    return taken
