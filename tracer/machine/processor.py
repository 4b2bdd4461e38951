"""The guest's registers and memory, as the kernel and emulated instructions see them from Python."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tracer.compiled import Array
from tracer.guest import BadAddress
from tracer.isa.base import Isa
from tracer.isa.modes import THUMB
from tracer.machine import x86
from tracer.machine.effects import Effects
from tracer.machine.emulators import Emulators
from tracer.machine.pages import UNMAPPED, accessible, transfer, vacate_at
from tracer.machine.parking import move_registers
from tracer.machine.run import get_word_at, map_changed_at, set_word_at
from tracer.machine.state import REGION, WITHHELD_SHIFT
from tracer.machine.triggers import count_outside_write
from tracer.process import EXECUTE, READ, WRITE, Mapping, Transfer
from tracer.words import ALL_BITS, WORD, signed

_LONGEST_RANGE = 1 << 62
_DESCRIPTOR = struct.Struct("<Q")


def _readable(permissions: int) -> int:
    """x86 cannot let a page be written or run, yet not read."""
    return permissions and permissions | READ


class Denied(BadAddress):
    def __init__(self, address: int, needed: int) -> None:
        self.address, self.needed = address, needed


class Regions(NamedTuple):
    """The map as the compiled side reads it. Whoever gives that its address must keep it alive."""

    rows: Array
    address: int


class Processor:
    """See `tracer.guest.Guest`."""

    def __init__(self, isa: Isa, emulators: Emulators) -> None:
        self._isa, self._emulators = isa, emulators
        self._cpu, self._thread = emulators.address, emulators.cpu.thread
        self._descriptors = x86.descriptor_address(isa)
        self._code_layouts: dict[tuple[Mapping, ...], int] = {}
        self.set_mappings(())
        self.accesses = 0  # to memory
        self.effects: Effects | None = None  # kept only while recording
        if not isa.hardware:
            self.load(self._descriptors, x86.DESCRIPTOR_TABLE)
        first = dict.fromkeys(filter(None, isa.word_names), 0) if isa.hardware else x86.first_registers(isa)
        for name, value in first.items():
            self.set_register(name, value)

    @property
    def mode(self) -> int:
        return self._thread.mode

    @mode.setter
    def mode(self, mode: int) -> None:
        self._thread.mode = mode

    def accessible(self, address: int, size: int, permission: int) -> int:
        return accessible(self._cpu, signed(address), min(size, _LONGEST_RANGE), permission)

    def _require(self, address: int, size: int, permission: int) -> None:
        if (allowed := self.accessible(address, size, permission)) < size:
            raise Denied(address + allowed, permission)

    def peek(self, address: int, size: int) -> bytes:
        """Whatever the map allows, and unrecorded."""
        self.accesses += 1
        buffer = bytearray(size)
        transfer(self._cpu, signed(address), buffer, False)
        return bytes(buffer)

    def fetch(self, address: int, most: int) -> bytes:
        return self.peek(address, self.accessible(address, most, EXECUTE))

    def read(self, address: int, size: int) -> bytes:
        self._require(address, size, READ)
        data = self.peek(address, size)
        if self.effects:
            self.effects.reads.append(Transfer(address, data))
        return data

    def read_string(self, address: int, limit: int) -> bytes:
        length = self.peek(address, self.accessible(address, limit, READ)).find(0)
        return self.read(address, limit) if length < 0 else self.read(address, length + 1)[:-1]

    def write(self, address: int, data: bytes) -> None:
        self._require(address, len(data), WRITE)
        self._copy_in(address, data)
        if self._emulators.cpu.following:
            count_outside_write(self._cpu, signed(address), len(data))
        if self.effects:
            self.effects.writes.append(Transfer(address, bytes(data)))

    def load(self, address: int, data: bytes) -> None:
        self._copy_in(address, data)
        self._be_opaque()

    def _copy_in(self, address: int, data: bytes) -> None:
        self.accesses += 1
        transfer(self._cpu, signed(address), bytearray(data), True)

    def discard(self, start: int, end: int) -> None:
        self.accesses += 1
        vacate_at(self._cpu, start, end, UNMAPPED)
        if self.effects:
            self.effects.opaque |= bool(self.effects.reads or self.effects.writes)  # their order is not kept
            self.effects.discards.append((start, end))

    def move(self, source: int, target: int, size: int) -> None:
        self.accesses += 1
        vacate_at(self._cpu, source, source + size, target)
        self._be_opaque()

    def _be_opaque(self) -> None:
        if self.effects:
            self.effects.opaque = True

    def set_mappings(self, mappings: tuple[Mapping, ...]) -> None:
        rows = [
            (m.start, m.end, _readable(m.permissions) | _readable(m.withheld) << WITHHELD_SHIFT)
            for m in mappings
            if m.start < _LONGEST_RANGE
        ]
        array = np.array(rows, REGION)
        self.regions = Regions(array, array.ctypes.data)
        code = tuple(mapping for mapping in mappings if mapping.permissions & EXECUTE)
        kernel, layout = self._thread.kernel, self._code_layouts.setdefault(code, len(self._code_layouts))
        code_changed = layout != kernel.code_layout
        kernel.regions, kernel.region_count, kernel.code_layout = self.regions.address, len(rows), layout
        map_changed_at(self._cpu, code_changed)

    def word(self, word: int) -> int:
        return get_word_at(self._cpu, word) & ALL_BITS

    def register(self, name: str) -> int:
        word, shift, size = self._isa.register(name)
        value = self.word(word) | (self.word(word + 1) << 64 if size > WORD else 0)
        return value >> shift & ((1 << 8 * size) - 1)

    def set_register(self, name: str, value: int) -> None:
        word, shift, size = self._isa.register(name)
        mask = (1 << 8 * size) - 1
        is_part = size < WORD and self._isa.word_names[word] != name
        others = self.word(word) & ~(mask << shift) if is_part else 0
        set_word_at(self._cpu, word, signed(others | (value & mask) << shift))
        if size > WORD:
            set_word_at(self._cpu, word + 1, signed((value & mask) >> 64))
        if name in ("fs", "gs"):
            descriptor = self.descriptor(value)
            self.set_register(f"{name}_base", descriptor >> 16 & 0xFFFFFF | descriptor >> 56 << 24)

    def jump(self, pointer: int) -> None:
        self.set_register("pc", pointer)
        self.mode = pointer & THUMB if self._isa.has_thumb else 0

    def descriptor(self, selector: int) -> int:
        local, offset = selector & 4, selector & ~7
        if local or offset >= len(x86.DESCRIPTOR_TABLE):
            return 0
        return _DESCRIPTOR.unpack(self.peek(self._descriptors + offset, WORD))[0]

    def set_descriptor(self, index: int, descriptor: bytes) -> None:
        [value] = _DESCRIPTOR.unpack(descriptor)
        self.load(self._descriptors + WORD * index, _DESCRIPTOR.pack(value and value | x86.ACCESSED))
        for name in ("ds", "es", "fs", "gs"):
            if (selector := self.register(name)) >> 3 == index:
                self.set_register(name, selector if value else 0)

    @contextmanager
    def new_thread(self, slot: int) -> Iterator[None]:
        move_registers(self._cpu, self._thread.turn.slot, True)
        try:
            yield
            move_registers(self._cpu, slot, True)
        finally:
            move_registers(self._cpu, self._thread.turn.slot, False)

    def clock(self) -> int:
        if self.effects:
            self.effects.timed = True
        self._emulators.cpu.outside_changes += 1
        return self._thread.steps

    def clear_exception(self, clean_context: int) -> None:
        """The emulator remembers its last exception, and would take the next for a double fault."""
        if self._isa.hardware:
            return
        values = {name: self.register(name) for name in self._isa.word_names if name and name not in ("cs", "ss")}
        self._emulators.load_context(clean_context)
        for name in sorted(values, key=lambda name: name.endswith("_base")):
            self.set_register(name, values[name])
