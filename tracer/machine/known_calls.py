"""Answering a system call without Python, where the golden run made the same one.

The kernel is deterministic: in the same state, with the same arguments and the same memory to read, it does the same.
"""

import ctypes
from collections.abc import Sequence

from tracer.compiled import Record, address_of, compiled, layout, record_at
from tracer.machine.effects import Effects
from tracer.machine.engine import memcmp, memcpy
from tracer.machine.pages import UNMAPPED, find_frame, frame_address, map_changed, page_of, vacate, writable_address
from tracer.machine.state import KERNEL
from tracer.process import PAGE, Transfer

MOST_CALLS, _MOST_PIECES, _MOST_BYTES = 1 << 13, 1 << 14, 1 << 24
NO_RESULT = -(1 << 63)  # the thread has exited, or will make the call again
_KERNEL_SIZE = KERNEL.itemsize

PIECE = layout(address="i8", size="i8", data="i8")  # within one page; `data` is an offset into the bytes
KNOWN_CALL = layout(
    thread="i8",
    value_count="i8",
    values=("i8", 7),  # its number, and as many arguments as it takes
    result="i8",
    first_discard="i8",  # pieces without data, of any size
    first_read="i8",
    first_write="i8",
    end="i8",
    next="i8",  # made in the same state
    kernel=KERNEL,  # afterwards
)
KNOWN_CALLS = layout(
    first_in=("i8", 4 * MOST_CALLS),  # by the kernel's known state; calls are numbered from 1
    calls=(KNOWN_CALL, MOST_CALLS + 1),
    pieces=(PIECE, _MOST_PIECES),
    data=("u1", _MOST_BYTES),
)
_known_calls_at = record_at(KNOWN_CALLS)


@compiled
def _is_same(cpu: Record, known: Record, call: Record) -> bool:
    if call.thread != cpu.thread.turn.thread:
        return False
    if memcmp(address_of(call.values), address_of(cpu.call.values), 8 * call.value_count):
        return False
    for n in range(call.first_read, call.first_write):
        piece = known.pieces[n]
        there = frame_address(cpu, find_frame(cpu, page_of(piece.address))) + piece.address % PAGE
        if memcmp(there, address_of(known.data) + piece.data, piece.size):
            return False
    return True


@compiled
def _repeat(cpu: Record, known: Record, call: Record) -> None:
    kernel = cpu.thread.kernel
    for n in range(call.first_discard, call.first_read):
        vacate(cpu, known.pieces[n].address, known.pieces[n].address + known.pieces[n].size, UNMAPPED)
    for n in range(call.first_write, call.end):
        piece = known.pieces[n]
        memcpy(writable_address(cpu, piece.address, piece.size), address_of(known.data) + piece.data, piece.size)
    regions, code_layout = kernel.regions, kernel.code_layout
    cpu.outside_changes += kernel.state != call.kernel.state
    memcpy(address_of(kernel), address_of(call.kernel), _KERNEL_SIZE)
    if kernel.regions != regions:
        map_changed(cpu, kernel.code_layout != code_layout)
    cpu.call.result = call.result


@compiled
def repeat_known_call(cpu: Record) -> bool:
    """If the call in `cpu.call` is a known one, do what it did, and leave its result there."""
    known, state = _known_calls_at(cpu.known_calls), cpu.thread.kernel.state
    if not cpu.known_calls or cpu.recorder.on or cpu.following or not 0 <= state < len(known.first_in):
        return False
    number = known.first_in[state]
    while number and not _is_same(cpu, known, known.calls[number]):
        number = known.calls[number].next
    if number:
        _repeat(cpu, known, known.calls[number])
    return number != 0


class KnownCalls:
    """Fills a KNOWN_CALLS record, for as long as there is room."""

    def __init__(self, record: ctypes.Structure, most: int) -> None:
        self._most = min(most, MOST_CALLS)
        self._record, self._calls, self._pieces, self._bytes = record, 0, 0, 0

    def has_room(self, state: int, effects: Effects) -> bool:
        transfers = effects.reads + effects.writes
        size = sum(len(transfer.data) for transfer in transfers)
        pieces = size // PAGE + 2 * len(transfers) + len(effects.discards)
        fits = self._pieces + pieces <= _MOST_PIECES and self._bytes + size <= _MOST_BYTES
        return fits and self._calls < self._most and state < 4 * self._most

    def _add_pieces(self, transfers: Sequence[Transfer]) -> int:
        first = self._pieces
        for address, data in transfers:
            ctypes.memmove(ctypes.addressof(self._record.data) + self._bytes, data, len(data))
            end = address + len(data)
            while address < end:
                piece, size = self._record.pieces[self._pieces], min(end - address, PAGE - address % PAGE)
                piece.address, piece.size, piece.data = address, size, self._bytes
                address, self._pieces, self._bytes = address + size, self._pieces + 1, self._bytes + size
        return first

    def _add_discards(self, discards: Sequence[tuple[int, int]]) -> int:
        for start, end in discards:
            piece = self._record.pieces[self._pieces]
            piece.address, piece.size, self._pieces = start, end - start, self._pieces + 1
        return self._pieces - len(discards)

    def add(
        self, state: int, values: Sequence[int], result: int | None, effects: Effects, thread: ctypes.Structure
    ) -> None:
        self._calls += 1
        call = self._record.calls[self._calls]
        call.value_count, call.values[: len(values)] = len(values), values
        call.thread, call.result = thread.turn.thread, NO_RESULT if result is None else result
        ctypes.memmove(ctypes.byref(call.kernel), ctypes.byref(thread.kernel), _KERNEL_SIZE)
        call.first_discard, call.first_read = self._add_discards(effects.discards), self._add_pieces(effects.reads)
        call.first_write, call.end = self._add_pieces(effects.writes), self._pieces
        call.next, self._record.first_in[state] = self._record.first_in[state], self._calls
