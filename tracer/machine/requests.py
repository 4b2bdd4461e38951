"""What the compiled loop asks of Python about one instruction: to decode it, run it, or raise its signal."""

from signal import SIGILL, SIGTRAP

from tracer.isa.base import LONGEST_INSTRUCTION, Isa, Trap, Unsupported
from tracer.machine import state
from tracer.machine.catalogue import Catalogue
from tracer.machine.effects import Effects
from tracer.machine.emulators import Emulators
from tracer.machine.kernel_entries import KernelEntries
from tracer.machine.kernel_states import KernelStates
from tracer.machine.processor import Denied, Processor
from tracer.machine.recorder import settle_at
from tracer.machine.run import raise_signal_at
from tracer.machine.state import NO_ADDRESS
from tracer.process import EXECUTE, PAGE, Cause, End, Ending
from tracer.trace.tables import MEMORY
from tracer.words import signed, unsigned


class Requests:
    def __init__(
        self, isa: Isa, emulators: Emulators, processor: Processor, catalogue: Catalogue, states: KernelStates,
        entries: KernelEntries,
    ) -> None:  # fmt: skip
        self._cpu, self._thread, self._address = emulators.cpu, emulators.cpu.thread, emulators.address
        self._isa, self._processor, self._catalogue = isa, processor, catalogue
        self._states, self._entries = states, entries
        self.clean_context = emulators.new_context()

    def fault_address(self) -> int | None:
        """The emulator names only the page. The instruction's operands say where in it."""
        page, pc = unsigned(self._cpu.ending.address), unsigned(self._thread.last_pc)
        if self._cpu.ending.address == NO_ADDRESS:
            return None
        isa = self._isa.in_mode(self._thread.last_mode)
        encoding, _ = next(isa.screen(self._processor.fetch(pc, LONGEST_INSTRUCTION)), (b"", None))
        lanes = isa.lanes(encoding, pc) if encoding and page % PAGE == 0 else ()
        starts = [(self._catalogue.locate(lane), lane.size) for lane in lanes if lane.place == MEMORY]
        return next((max(start, page) for start, size in starts if page - size < start < page + PAGE), page)

    def signal(self) -> None:
        ending, address = self._cpu.ending, self.fault_address()
        has_run = ending.signal == SIGTRAP and self._cpu.is_x86
        if has_run and self._thread.pc == self._thread.last_pc:
            self._thread.pc += self._cpu.decoded[self._cpu.current].size
        elif self._entries.recording and not has_run:
            self._entries.recording.note_fault()
        if self._entries.recording:
            settle_at(self._address)
        self._processor.clear_exception(self.clean_context)
        self._entries.fault(ending.signal, Cause(ending.cause), address)

    def _raise(self, signal: int = 0, cause: Cause = Cause.NONE, address: int = NO_ADDRESS, needed: int = 0) -> None:
        ending = self._cpu.ending
        ending.signal, ending.cause, ending.address = signal, cause, signed(address)
        self._thread.mode = self._thread.last_mode
        if raise_signal_at(self._address, signed(address), needed) == state.SIGNAL:
            self.signal()

    def emulate(self) -> None:
        pc, decoded = self._thread.pc, self._cpu.decoded[self._cpu.current]
        isa, self._thread.mode = self._isa.in_mode(decoded.mode), decoded.next_mode
        effects = self._processor.effects = Effects() if self._entries.recording else None
        try:
            self._thread.pc = signed(isa.emulate(self._processor.peek(pc, decoded.size), pc, self._processor))
        except Denied as denied:
            self._raise(address=denied.address, needed=denied.needed)
        except Trap as trap:
            self._raise(trap.signal, trap.cause)
        except Unsupported as unsupported:
            self._states.end(Ending(End.UNSUPPORTED, detail=str(unsupported)))
        if effects and effects.timed:
            self._entries.note_clock()

    def decode(self) -> None:
        address = self._cpu.subject
        if not self._catalogue.decode(address, self._cpu.subject_mode):
            if address == self._thread.pc:
                self.barrier()
            else:
                self._cpu.step_until = self._thread.steps + 1

    def code_changed(self) -> None:
        self._states.barriers.guard(self._cpu.subject - LONGEST_INSTRUCTION, self._cpu.subject + LONGEST_INSTRUCTION)

    def barrier(self) -> None:
        """The emulator cannot so much as translate the coming instruction."""
        pc = unsigned(self._thread.pc)
        code = self._processor.fetch(pc, LONGEST_INSTRUCTION)
        encoding, _ = next(self._isa.in_mode(self._thread.mode).screen(code), (b"", None))
        left_thumb = self._cpu.only_thumb and not self._thread.mode
        if encoding and not (left_thumb or self._states.barriers.is_unsafe(pc)):
            self._states.barriers.lift(pc)
            return
        if self._entries.recording:
            self._entries.recording.add_step_without_operands(self._catalogue.entry(pc, encoding, self._thread.mode))
        self._thread.steps, self._thread.last_pc, self._thread.last_mode = self._thread.steps + 1, pc, self._thread.mode
        if encoding:
            self._raise(SIGILL, Cause.INVALID_STATE if left_thumb else Cause.INVALID_ENCODING)
        else:
            self._raise(address=pc + len(code), needed=EXECUTE)
