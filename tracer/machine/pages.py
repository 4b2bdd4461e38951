"""Guest memory: virtual pages, backed on first touch by frames of one arena that both emulators map.

The emulators' TLBs get write permission only for touched frames, so the touched list names every frame that can have
changed, at no cost for each store.
"""

from tracer.compiled import (
    LINE,
    Record,
    address_of,
    compiled,
    entry,
    inlined,
    load_byte,
    load_word,
    low_bytes,
    same_line,
    shift_right,
    store_byte,
    store_word,
)
from tracer.machine.engine import FLUSH_TLB, REMOVE_TRANSLATIONS, control_both, memcmp, memcpy, memset
from tracer.machine.state import BY_EXHAUSTION, PAGE_BITS, PAGE_BUCKETS, REGION, WINDOW, cpu_at, region_at
from tracer.process import EXECUTE, PAGE, WRITE
from tracer.words import WORD

# Frames that belong to no page. The first stays zero; the second stands in for code that cannot be fetched.
ZERO_FRAME, HALT_FRAME, SPILL_FRAME, FIRST_FRAME = range(4)
UNMAPPED = -1
# Where the emulators see the arena while we drop translations, whatever the guest's map. No guest guesses it.
ARENA_ALIAS = 0x3A7C5E91 << 32
_REGION_SIZE = REGION.itemsize


@inlined
def page_of(address: int) -> int:
    return shift_right(address, PAGE_BITS)


@inlined
def frame_address(cpu: Record, frame: int) -> int:
    return cpu.arena + (frame << PAGE_BITS)


@inlined
def _bucket(page: int) -> int:
    return (page + (page >> 16) * 4099) & (PAGE_BUCKETS - 1)


@inlined
def find_frame(cpu: Record, page: int) -> int:
    """ZERO_FRAME for a page that was never touched."""
    frame = cpu.page_buckets[_bucket(page)]
    while frame and cpu.frames[frame].page != page:
        frame = cpu.frames[frame].next
    return frame


@compiled
def own_frame(cpu: Record, page: int) -> int:
    frame = find_frame(cpu, page)
    if frame != ZERO_FRAME:
        return frame
    if cpu.frame_count == cpu.frame_capacity:
        cpu.ending.by = BY_EXHAUSTION
        return SPILL_FRAME
    frame = cpu.frame_count
    cpu.frame_count += 1
    cpu.frames[frame].page, cpu.frames[frame].next = page, cpu.page_buckets[_bucket(page)]
    cpu.page_buckets[_bucket(page)] = frame
    return frame


@compiled
def release_frames(cpu: Record, count: int) -> None:
    """Give back the newest frames, which must be zero and untouched. The caller flushes the TLBs."""
    while cpu.frame_count > count:
        cpu.frame_count -= 1
        frame = cpu.frames[cpu.frame_count]
        cpu.page_buckets[_bucket(frame.page)] = frame.next
        if frame.has_code:
            forget_code(cpu, cpu.frame_count, 0, PAGE)


@inlined
def touch(cpu: Record, frame: int) -> None:
    if not cpu.frames[frame].touched:
        cpu.frames[frame].touched = True
        cpu.touched[cpu.touched_count] = frame
        cpu.touched_count += 1


@compiled
def untouch_all(cpu: Record) -> None:
    for n in range(cpu.touched_count):
        cpu.frames[cpu.touched[n]].touched = False
    cpu.touched_count = 0
    control_both(cpu, FLUSH_TLB, 0, 0)


@compiled
def permissions(cpu: Record, address: int) -> int:
    kernel = cpu.thread.kernel
    low, high = 0, kernel.region_count
    while low < high:
        middle = (low + high) >> 1
        region = region_at(kernel.regions + middle * _REGION_SIZE)
        if address < region.start:
            high = middle
        elif address >= region.end:
            low = middle + 1
        else:
            return region.permissions
    return UNMAPPED


@inlined
def allows(cpu: Record, address: int, permission: int) -> bool:
    granted = permissions(cpu, address)
    return granted != UNMAPPED and granted & permission != 0


@compiled
def _forget_in_place(cpu: Record, frame: int, start: int, end: int) -> None:
    """With 32-bit addresses the emulators must see the frame at its own page, where the guest may no longer run it."""
    page = cpu.frames[frame].page
    address = page << PAGE_BITS
    is_hidden = find_frame(cpu, page) != frame or not allows(cpu, address, EXECUTE)
    if is_hidden:
        control_both(cpu, FLUSH_TLB, 0, 0)
        cpu.shown_frame = frame
    control_both(cpu, REMOVE_TRANSLATIONS, address + start, address + end)
    if is_hidden:
        control_both(cpu, FLUSH_TLB, 0, 0)
        cpu.shown_frame = 0


@compiled
def forget_code(cpu: Record, frame: int, start: int, end: int) -> None:
    """Drop the translations of part of a frame."""
    if cpu.frames[frame].has_code:
        alias = ARENA_ALIAS + (frame << PAGE_BITS)
        if (cpu.forgotten.start, cpu.forgotten.end) == (alias + start, alias + end):
            return  # nothing has run since: one trial's change was undone, and the next changes the same byte
        cpu.forgotten.start, cpu.forgotten.end = alias + start, alias + end
        if cpu.has_alias:
            control_both(cpu, REMOVE_TRANSLATIONS, alias + start, alias + end)
        else:
            _forget_in_place(cpu, frame, start, end)


@inlined
def note_code(cpu: Record, frame: int) -> None:
    if not cpu.frames[frame].has_code:
        cpu.frames[frame].has_code = True
        cpu.code_frames[cpu.code_frame_count] = frame
        cpu.code_frame_count += 1


@compiled
def map_changed(cpu: Record, code_changed: bool) -> None:
    control_both(cpu, FLUSH_TLB, 0, 0)
    for n in range(cpu.code_frame_count if code_changed else 0):
        frame = cpu.code_frames[n]
        if allows(cpu, cpu.frames[frame].page << PAGE_BITS, WRITE):  # a store would tell only one of the emulators
            forget_code(cpu, frame, 0, PAGE)


@compiled
def next_difference(first: int, second: int, offset: int) -> int:
    """The offset of the next word in which two pages differ, by their host addresses; PAGE if there is none."""
    while offset < PAGE:
        if offset % LINE == 0 and same_line(first + offset, second + offset):
            offset += LINE
        elif load_word(first + offset) == load_word(second + offset):
            offset += WORD
        else:
            break
    return offset


@compiled
def fill_frame(cpu: Record, frame: int, source: int) -> None:
    """Copy a page from a host address, keeping the translations of what stays the same."""
    target = frame_address(cpu, frame)
    if not cpu.frames[frame].has_code:
        memcpy(target, source, PAGE)
        return
    start = next_difference(target, source, 0)
    if start < PAGE:
        while load_byte(target + start) == load_byte(source + start):
            start += 1
        one_byte = memcmp(target + start + 1, source + start + 1, PAGE - start - 1) == 0  # as after an encoding fault
        end = start + 1 if one_byte else PAGE
        forget_code(cpu, frame, start, end)
        memcpy(target + start, source + start, end - start)


@compiled
def _peek_across(cpu: Record, address: int, size: int) -> int:
    value = 0
    for n in range(size):
        frame = find_frame(cpu, page_of(address + n))
        value |= load_byte(frame_address(cpu, frame) + ((address + n) & (PAGE - 1))) << 8 * n
    return value


@inlined
def peek(cpu: Record, address: int, size: int) -> int:
    """Up to eight bytes, whatever the map allows."""
    offset = address & (PAGE - 1)
    if offset > PAGE - WORD:
        return _peek_across(cpu, address, size)
    return load_word(frame_address(cpu, find_frame(cpu, page_of(address))) + offset) & low_bytes(size)


@compiled
def writable_address(cpu: Record, address: int, size: int) -> int:
    """The host address of bytes within one page, ready to be written."""
    frame, offset = own_frame(cpu, page_of(address)), address & (PAGE - 1)
    touch(cpu, frame)
    forget_code(cpu, frame, offset, offset + size)
    return frame_address(cpu, frame) + offset


@compiled
def poke(cpu: Record, address: int, size: int, value: int) -> None:
    for n in range(size):
        store_byte(writable_address(cpu, address + n, 1), value >> 8 * n)


@entry
def accessible(cpu_address: int, address: int, size: int, permission: int) -> int:
    """How many bytes from the start of a range have the permission."""
    cpu, done = cpu_at(cpu_address), 0
    while done < size and allows(cpu, address + done, permission):
        done += PAGE - ((address + done) & (PAGE - 1))
    return min(done, size)


@compiled
def fetch_window(cpu: Record, address: int) -> None:
    """Put the code from an address where Python can read it without another call."""
    size = WINDOW if allows(cpu, address + WINDOW - 1, EXECUTE) else min(WINDOW, PAGE - (address & (PAGE - 1)))
    cpu.window_size = size if allows(cpu, address, EXECUTE) else 0
    for offset in range(0, WINDOW, WORD):
        store_word(address_of(cpu.window) + offset, peek(cpu, address + offset, WORD))


@entry
def transfer(cpu_address: int, address: int, buffer: bytearray, into_guest: bool) -> None:
    cpu, done = cpu_at(cpu_address), 0
    while done < len(buffer):
        offset = (address + done) & (PAGE - 1)
        size = min(len(buffer) - done, PAGE - offset)
        if into_guest:
            memcpy(writable_address(cpu, address + done, size), address_of(buffer) + done, size)
        else:
            memcpy(
                address_of(buffer) + done, frame_address(cpu, find_frame(cpu, page_of(address + done))) + offset, size
            )
        done += size


@compiled
def _vacate(cpu: Record, frame: int, target: int) -> None:
    source = frame_address(cpu, frame)
    if memcmp(source, frame_address(cpu, ZERO_FRAME), PAGE):
        if target != UNMAPPED:
            memcpy(writable_address(cpu, target, PAGE), source, PAGE)
        memset(writable_address(cpu, cpu.frames[frame].page << PAGE_BITS, PAGE), 0, PAGE)


@compiled
def vacate(cpu: Record, start: int, end: int, target: int) -> None:
    """Zero some pages, first moving them to `target` unless that is UNMAPPED."""
    first, pages, frames = page_of(start), page_of(end - start), cpu.frame_count
    for n in range(min(pages, frames)):  # a huge range has few frames
        frame = find_frame(cpu, first + n) if pages < frames else n
        offset = (cpu.frames[frame].page - first) << PAGE_BITS
        if frame >= FIRST_FRAME and 0 <= offset < end - start:
            _vacate(cpu, frame, UNMAPPED if target == UNMAPPED else target + offset)


@entry
def vacate_at(cpu_address: int, start: int, end: int, target: int) -> None:
    vacate(cpu_at(cpu_address), start, end, target)
