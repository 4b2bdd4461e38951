"""Snapshots of a whole run, restored in time that depends only on how many pages differ.

Checkpoints lie along one run, and each stores the pages that changed since the one before. The machine always has one
as its base: every frame outside its touched list equals that checkpoint's. One bookmark holds any other state.
"""

import ctypes

from tracer.compiled import Record, address_of, compiled, entry, inlined, layout, record_at, widened
from tracer.machine.emulators import address_of_buffer, lazy_memory, lazy_record
from tracer.machine.engine import memcmp, memcpy, read_registers, restore_context, save_context
from tracer.machine.machine import Machine
from tracer.machine.pages import (
    FIRST_FRAME,
    fill_frame,
    frame_address,
    map_changed,
    release_frames,
    touch,
    untouch_all,
)
from tracer.machine.state import (
    BOOKMARKED_STATE,
    CURRENT_STATE,
    GOING,
    MOST_FRAMES,
    MOST_LANDMARKS,
    PAGE_BITS,
    THREAD,
    cpu_at,
)
from tracer.process import PAGE
from tracer.trace.tables import REGISTER_WORDS

MOST_CHECKPOINTS = MOST_LANDMARKS - 1
_THREAD_SIZE = THREAD.itemsize
_SPARE_TOUCHED = 12  # copying a few pages more is cheaper than refilling the TLBs
_SPARE_FRAMES = 256

SNAPSHOT = layout(
    thread=THREAD,
    context="i8",
    outside="i8",  # the word that the context leaves out
    first_version="i8",  # the versions from here to the next checkpoint's are this one's
    registers=("i8", REGISTER_WORDS),
    landmark_hits=("i8", MOST_LANDMARKS),
)
# A frame's contents from one checkpoint on. Version N is page N of the pool, and version 0 is zeros.
VERSION = layout(frame="i4", replaces="i4")
STORE = layout(
    pool="i8",
    bookmark_pool="i8",
    count="i8",
    version_count="i8",
    base="i8",
    landmark_count="i8",
    kept_frames="i8",  # later ones were given out in a trial
    bookmark=SNAPSHOT,
    bookmark_base="i8",
    bookmark_count="i8",
    checkpoints=(SNAPSHOT, MOST_CHECKPOINTS + 1),
    versions=(VERSION, 2 * MOST_FRAMES),
    version_of=("i4", MOST_FRAMES),  # at the base
    bookmarked=("i4", MOST_FRAMES),  # the frames in the bookmark's pool
    bookmark_page=("i4", MOST_FRAMES),  # for each frame: its page in that pool, from 1
)
store_at = record_at(STORE)


@inlined
def base_page(store: Record, frame: int) -> int:
    """The host address of what a frame holds at the base."""
    return store.pool + (widened(store.version_of[frame]) << PAGE_BITS)


@inlined
def _differs(cpu: Record, store: Record, frame: int) -> bool:
    return memcmp(frame_address(cpu, frame), base_page(store, frame), PAGE) != 0


@compiled
def rebase(cpu: Record, store: Record, checkpoint: int) -> None:
    """Take another checkpoint as the base. Memory stays as it is."""
    now, wanted = store.checkpoints[store.base + 1].first_version, store.checkpoints[checkpoint + 1].first_version
    for version in range(now, wanted):
        store.version_of[store.versions[version].frame] = version
        touch(cpu, store.versions[version].frame)
    for version in range(now - 1, wanted - 1, -1):
        store.version_of[store.versions[version].frame] = store.versions[version].replaces
        touch(cpu, store.versions[version].frame)
    store.base = checkpoint


@compiled
def _save_thread(cpu: Record, store: Record, snapshot: Record) -> None:
    snapshot.outside = save_context(cpu, snapshot.context)
    memcpy(address_of(snapshot.thread), address_of(cpu.thread), _THREAD_SIZE)
    memcpy(address_of(snapshot.landmark_hits), address_of(cpu.landmark_hits), 8 * store.landmark_count)


@compiled
def restore_thread(cpu: Record, store: Record, snapshot: Record) -> None:
    regions, code_layout = cpu.thread.kernel.regions, cpu.thread.kernel.code_layout
    restore_context(cpu, snapshot.context, snapshot.outside)
    memcpy(address_of(cpu.thread), address_of(snapshot.thread), _THREAD_SIZE)
    memcpy(address_of(cpu.landmark_hits), address_of(snapshot.landmark_hits), 8 * store.landmark_count)
    cpu.ending.by, cpu.step_until = GOING, 0
    cpu.outside_changes += 1
    if cpu.thread.kernel.regions != regions:
        map_changed(cpu, cpu.thread.kernel.code_layout != code_layout)


@compiled
def _tidy(cpu: Record, store: Record, differing: int) -> None:
    """After a restore: forget the frames that only earlier runs touched."""
    releases = cpu.frame_count > store.kept_frames + _SPARE_FRAMES
    if releases or cpu.touched_count > 2 * differing + _SPARE_TOUCHED:
        untouch_all(cpu)
        for n in range(differing):
            touch(cpu, store.bookmarked[n])
        if releases:
            release_frames(cpu, store.kept_frames)


@compiled
def restore_checkpoint(cpu: Record, store: Record, checkpoint: int) -> None:
    rebase(cpu, store, checkpoint)
    for n in range(cpu.touched_count):
        fill_frame(cpu, cpu.touched[n], base_page(store, cpu.touched[n]))
    restore_thread(cpu, store, store.checkpoints[checkpoint])
    _tidy(cpu, store, 0)


@compiled
def save_bookmark(cpu: Record, store: Record) -> None:
    for n in range(store.bookmark_count):
        store.bookmark_page[store.bookmarked[n]] = 0
    store.bookmark_base, store.bookmark_count = store.base, 0
    for n in range(cpu.touched_count):
        frame = cpu.touched[n]
        if _differs(cpu, store, frame):
            store.bookmarked[store.bookmark_count] = frame
            store.bookmark_count += 1
            store.bookmark_page[frame] = store.bookmark_count
            memcpy(store.bookmark_pool + (store.bookmark_count << PAGE_BITS), frame_address(cpu, frame), PAGE)
    _save_thread(cpu, store, store.bookmark)


@compiled
def restore_bookmark(cpu: Record, store: Record) -> None:
    rebase(cpu, store, store.bookmark_base)
    for n in range(store.bookmark_count):
        touch(cpu, store.bookmarked[n])
    for n in range(cpu.touched_count):
        frame = cpu.touched[n]
        page = widened(store.bookmark_page[frame])
        fill_frame(cpu, frame, store.bookmark_pool + (page << PAGE_BITS) if page else base_page(store, frame))
    restore_thread(cpu, store, store.bookmark)
    _tidy(cpu, store, store.bookmark_count)


@entry
def _add_checkpoint(cpu_address: int, store_address: int) -> None:
    cpu, store = cpu_at(cpu_address), store_at(store_address)
    for n in range(cpu.touched_count):
        frame, version = cpu.touched[n], store.version_count
        if frame >= FIRST_FRAME and _differs(cpu, store, frame):
            store.versions[version].frame, store.versions[version].replaces = frame, store.version_of[frame]
            store.version_of[frame], store.version_count = version, version + 1
            memcpy(base_page(store, frame), frame_address(cpu, frame), PAGE)
    untouch_all(cpu)
    _save_thread(cpu, store, store.checkpoints[store.count])
    read_registers(cpu, store.checkpoints[store.count].registers)
    store.base, store.count = store.count, store.count + 1
    store.checkpoints[store.count].first_version = store.version_count


@entry
def _restore_checkpoint_at(cpu_address: int, store_address: int, checkpoint: int) -> None:
    restore_checkpoint(cpu_at(cpu_address), store_at(store_address), checkpoint)


@entry
def _use_bookmark(cpu_address: int, store_address: int, saves: bool) -> None:
    if saves:
        save_bookmark(cpu_at(cpu_address), store_at(store_address))
    else:
        restore_bookmark(cpu_at(cpu_address), store_at(store_address))


class Snapshots:
    """Its first checkpoint is the machine as it is now."""

    def __init__(self, machine: Machine, landmark_count: int) -> None:
        self._machine = machine
        self.store, _ = lazy_record(STORE)
        self.address = ctypes.addressof(self.store)
        size = machine.cpu.frame_capacity * PAGE
        self._pools = lazy_memory(2 * size), lazy_memory(size)
        self.store.pool, self.store.bookmark_pool = map(address_of_buffer, self._pools)
        self.store.version_count, self.store.landmark_count = 1, landmark_count + 1
        self.store.bookmark.context = machine.emulators.new_context()
        self.store.bookmark.thread.steps = -1
        self.add_checkpoint()

    def add_checkpoint(self) -> None:
        """The machine must have run on from the last one."""
        self._machine.states.remember()
        self.store.checkpoints[self.store.count].context = self._machine.emulators.new_context()
        self.keep_frames()
        _add_checkpoint(self._machine.address, self.address)

    def keep_frames(self) -> None:
        """The pages that the run has touched so far keep their frames through restores, since most trials need them."""
        self.store.kept_frames = self._machine.cpu.frame_count

    def restore(self, checkpoint: int) -> None:
        """Take the machine back, and drop its interventions. It must not be recording."""
        _restore_checkpoint_at(self._machine.address, self.address, checkpoint)
        self._machine.intervene(self._machine.emulators.arrays["interventions"][:0])

    def run_to_bookmark(self, step: int) -> None:
        """The machine must have just been restored."""
        self._machine.cpu.state_key = BOOKMARKED_STATE
        self._machine.run(step)
        self._machine.cpu.state_key = CURRENT_STATE
        _use_bookmark(self._machine.address, self.address, True)

    def restore_bookmark(self) -> None:
        _use_bookmark(self._machine.address, self.address, False)
