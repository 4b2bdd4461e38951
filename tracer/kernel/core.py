"""What every system call is handed: the state, the guest's memory, and the host."""

import struct
from collections.abc import Callable
from typing import Any

from tracer.guest import BadAddress, Guest
from tracer.kernel.abi import Abi
from tracer.kernel.errors import OutputLimit
from tracer.kernel.host import Host
from tracer.kernel.state import PID, State, Thread, Wait
from tracer.process import Emission, Launch


class Core:
    """Only `state` lasts from one call to the next."""

    state: State
    launch: Launch
    host: Host
    guest: Guest
    abi: Abi
    memory_limit: int
    output_limit: int
    echo: Callable[[str, bytes], None] | None
    emissions: tuple[Emission, ...] = ()
    opaque = False
    taken: tuple[int, ...] = ()  # signals
    thread = 0  # that has entered the kernel
    resumed: Wait | None = None  # where it makes a call again
    most_bytes: int | None = None  # while a fault cuts a transfer short

    def update(self, **fields: Any) -> None:
        self.state = self.state._replace(**fields)

    def update_files(self, **fields: Any) -> None:
        self.update(files=self.state.files._replace(**fields))

    def update_space(self, **fields: Any) -> None:
        self.update(space=self.state.space._replace(**fields))

    def update_task(self, **fields: Any) -> None:
        self.update(task=self.state.task._replace(**fields))

    def update_threads(self, **fields: Any) -> None:
        self.update(threads=self.state.threads._replace(**fields))

    def update_thread(self, number: int, **fields: Any) -> None:
        members = self.state.threads.members
        self.update_threads(members={**members, number: members[number]._replace(**fields)})

    def update_me(self, **fields: Any) -> None:
        self.update_thread(self.thread, **fields)

    @property
    def me(self) -> Thread:
        return self.state.threads.members[self.thread]

    def has_id(self, identity: int) -> bool:
        """Whether a call that names this process or thread means one of ours."""
        return identity in (0, PID) or identity - PID in self.state.threads.members

    def shortened(self, size: int) -> int:
        return size if self.most_bytes is None else min(size, self.most_bytes)

    def charged(self, size: int) -> int:
        """What `state.written` becomes with `size` more bytes."""
        written = self.state.written + size
        if written > self.output_limit:
            raise OutputLimit
        return written

    def accessible(self, address: int, size: int, permission: int) -> int:
        room = self.abi.top - address
        return self.guest.accessible(address, size if size < room else room, permission) if size and room > 0 else 0

    def read(self, address: int, size: int) -> bytes:
        if not size:
            return b""
        if not 0 <= address <= self.abi.top - size:
            raise BadAddress
        return self.guest.read(address, size)

    def write(self, address: int, data: bytes) -> None:
        if not data:
            return
        if not 0 <= address <= self.abi.top - len(data):
            raise BadAddress
        self.guest.write(address, data)

    def read_string(self, address: int, limit: int) -> bytes:
        if address >= self.abi.top:
            raise BadAddress
        return self.guest.read_string(address, limit)

    def layout(self, fields: str) -> str:
        """A `struct` format with no padding, in which "l" and "L" are the guest's long."""
        return "<" + (fields.replace("l", "q").replace("L", "Q") if self.abi.word == 8 else fields)

    def unpack(self, fields: str, address: int) -> tuple[int, ...]:
        layout = self.layout(fields)
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def pack(self, fields: str, address: int, *values: int) -> None:
        self.write(address, struct.pack(self.layout(fields), *values))

    def truncated(self, value: int) -> int:
        """As an unsigned long."""
        return value & ((1 << 8 * self.abi.word) - 1)
