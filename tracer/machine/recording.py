"""Cutting what the compiled recorder collects into chunks."""

import ctypes
from collections.abc import Callable

import numpy as np

from tracer.errors import BadInput
from tracer.machine.catalogue import Catalogue
from tracer.machine.emulators import Emulators
from tracer.machine.recorder import CLOSED, FRESH, settle_at
from tracer.machine.state import NEVER
from tracer.process import EXECUTE, KernelEvent, Mapping
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.decode import PackedChunk
from tracer.trace.summary import Scope
from tracer.trace.tables import BY_BARE_STEPS, BY_KERNEL, Array

# A chunk's events are held in memory, and must stay within what a trace's reader takes.
MOST_CHUNK_BYTES, MOST_CHUNK_MAPPINGS = 9 << 27, 1_500_000


def _too_much(what: str, advice: str) -> BadInput:
    return BadInput(f"cannot record the program: {what} within {CHUNK_STEPS:,} steps; {advice}")


class Recording:
    """From the machine's present step on. Each chunk goes to `sink`."""

    def __init__(
        self, emulators: Emulators, catalogue: Catalogue, mappings: tuple[Mapping, ...], scope: Scope,
        sink: Callable[[PackedChunk], None],
    ) -> None:  # fmt: skip
        self._emulators, self._catalogue, self._sink = emulators, catalogue, sink
        self._thread, self._recorder = emulators.cpu.thread, emulators.cpu.recorder
        self._arrays = emulators.arrays["recorder"]
        self.code_mappings: dict[Mapping, None] = {}
        self.faulted_steps = 0
        self._note_mappings(mappings)
        recorder = self._recorder
        recorder.on, recorder.limited = True, scope != Scope()
        recorder.first_step, recorder.end_step = scope.first_step, NEVER if scope.end_step is None else scope.end_step
        recorder.open_entry, recorder.stale, recorder.change_count = CLOSED, BY_KERNEL, 0
        recorder.switch_count, self._first_thread = 0, self._thread.turn.thread
        settle_at(emulators.address)
        self._start_chunk()

    def _start_chunk(self) -> None:
        recorder = self._recorder
        recorder.chunk_start, recorder.change_count = self._thread.steps, 0
        recorder.streams.lengths = ctypes.addressof(recorder.lengths)
        recorder.streams.differences = ctypes.addressof(recorder.differences)
        self._arrays["memory"].fill(0)
        self._arrays["history"][: len(self._catalogue.code.lanes)] = 0
        self._registers, self._first_mappings = self._arrays["registers"].copy(), self._mappings
        self._events: list[KernelEvent] = []
        self._held_bytes = self._held_mappings = 0
        self._faulted: list[int] = []

    def _note_mappings(self, mappings: tuple[Mapping, ...]) -> None:
        self._mappings = mappings
        self.code_mappings |= {m: None for m in mappings if m.permissions & EXECUTE and m.name.startswith("/")}

    def add_event(self, event: KernelEvent, mappings: tuple[Mapping, ...]) -> None:
        if mappings != self._mappings:
            self._note_mappings(mappings)
            event = event._replace(mappings=mappings)
            self._held_mappings += len(mappings)
        self._held_bytes += sum(len(one.data) for one in (*event.reads, *event.writes))
        if self._held_bytes > MOST_CHUNK_BYTES:
            raise _too_much(
                f"its system calls move over {MOST_CHUNK_BYTES >> 20:,} MiB", "give it less to read or write"
            )
        if self._held_mappings > MOST_CHUNK_MAPPINGS:
            raise _too_much(f"it changes a map of {len(mappings):,} mappings too often", "have it map fewer")
        self._events.append(event)

    def note_changed_registers(self) -> None:
        if self._recorder.stale == FRESH:
            self._recorder.stale = BY_KERNEL

    def add_step_without_operands(self, entry: int) -> None:
        """For the coming step, which the emulator never sees."""
        settle_at(self._emulators.address)
        self._recorder.instructions[self._thread.steps - self._recorder.chunk_start] = entry

    def note_fault(self) -> None:
        """The last step wrote nothing."""
        self._recorder.open_entry = CLOSED
        if self._faulted[-1:] != [self._thread.steps - 1]:
            self._faulted.append(self._thread.steps - 1)
            self.faulted_steps += 1

    def _stream(self, name: str) -> bytes:
        start = ctypes.addressof(getattr(self._recorder, name))
        return ctypes.string_at(start, getattr(self._recorder.streams, name) - start)

    def _take_switches(self) -> Array:
        """One for the coming step is left for the next chunk."""
        rows = self._arrays["switches"][: self._recorder.switch_count]
        taken = rows[rows["step"] < self._thread.steps]
        self._recorder.switch_count -= len(taken)
        rows[: len(rows) - len(taken)] = rows[len(taken) :]
        return taken

    def end_chunk(self) -> None:
        recorder = self._recorder
        chunk = PackedChunk(
            recorder.chunk_start, self._arrays["instructions"][: self._thread.steps - recorder.chunk_start].copy(),
            self._stream("lengths"), self._stream("differences"), self._registers,
            self._arrays["changes"][: recorder.change_count].copy(), np.array(self._faulted, np.int64), self._events,
            self._first_mappings, self._first_thread, self._take_switches(),
        )  # fmt: skip
        if recorder.stale == FRESH:
            recorder.stale = BY_BARE_STEPS  # were a lane ever missing, the registers would be right again from here
        if len(chunk.switches):
            self._first_thread = int(chunk.switches[-1]["thread"])
        self._start_chunk()
        self._sink(chunk)

    def finish(self) -> None:
        settle_at(self._emulators.address)
        if self._thread.steps > self._recorder.chunk_start:
            self.end_chunk()
        self._recorder.on = self._recorder.limited = False
