"""Reset, semihosting and fault exceptions, as the machine sees them."""

from collections.abc import Callable
from signal import SIGSEGV

from tracer.binary.firmware import firmware_of
from tracer.guest import BadAddress, Guest
from tracer.kernel import loader
from tracer.kernel.bare.memory import TOP, chosen_regions, device_at, layout_of, mappings_of, may_hold_code
from tracer.kernel.bare.semihosting import OPERATIONS, Debugger, hide_streams, note_error
from tracer.kernel.descriptors import initial_state
from tracer.kernel.errors import EFAULT, OutputLimit, Refused, Unsupported
from tracer.kernel.failures import Failure
from tracer.kernel.host import Host
from tracer.kernel.ia32 import IA32
from tracer.kernel.kernel import Call, Kernel
from tracer.kernel.signals import name_of
from tracer.kernel.state import ended
from tracer.process import Cause, End, Ending, Launch

_ABI = IA32._replace(top=TOP)  # files need only its 32-bit words
_RESET_LINK = 0xFFFFFFFF
_LONGEST_INSTRUCTION = 4


class Board(Debugger, Kernel):
    def __init__(
        self, launch: Launch, host: Host, guest: Guest, memory_limit: int, output_limit: int,
        echo: Callable[[str, bytes], None] | None = None,
    ) -> None:  # fmt: skip
        self.launch, self.host, self.guest, self.echo, self.abi = launch, host, guest, echo, _ABI
        self.memory_limit, self.output_limit = memory_limit, output_limit
        self._image = host.data(launch.executable)
        self._firmware = firmware_of(self._image, loader.parsed(self._image, launch.argv[0], launch.isa))
        self._regions = chosen_regions(self._firmware, launch.memory, launch.argv[0])
        self.ram = layout_of(self._firmware, self._regions)
        self.state = initial_state(launch)

    def start(self) -> None:
        self.state = initial_state(self.launch)
        hide_streams(self)
        mappings = mappings_of(self._firmware, self._regions, self.launch.executable)
        mapped = sum(mapping.end - mapping.start for mapping in mappings)
        self.update(mappings=mappings, mapped=mapped, caught=1 << SIGSEGV)  # only we can tell devices from nothing
        self.guest.set_mappings(mappings)
        for segment in self._firmware.segments:
            self.guest.load(segment.physical, self._image[segment.offset : segment.offset + segment.file_size])
        self.guest.set_register("sp", self.ram.stack)
        self.guest.set_register("lr", _RESET_LINK)
        self.guest.jump(self._firmware.reset)

    def system_call(self, name: str | None, arguments: tuple[int, ...], failure: Failure | None = None) -> Call:
        before, self.emissions, result = self.state, (), None
        try:
            if name is None:
                raise Unsupported(f"the unknown semihosting operation {self.guest.register('r0'):#x}")
            result = OPERATIONS[name](self, arguments[0])
        except (Refused, BadAddress) as error:
            note_error(self, error.errno if isinstance(error, Refused) else EFAULT)
            result = -1
        except Unsupported as error:
            self.state = ended(self.state, Ending(End.UNSUPPORTED, detail=str(error)))
        except OutputLimit:
            self.state = ended(self.state, Ending(End.OUTPUT_LIMIT))
        if result is not None:
            self.guest.set_register("r0", self.truncated(result))
        self._settle(before)
        return Call(name or "unknown", arguments[:1], result, self.emissions, False)

    def fault(self, signal: int, cause: Cause, address: int | None) -> Call:
        """No handler is entered."""
        ending = Ending(End.SIGNAL, signal, cause, address)
        if cause == Cause.UNMAPPED and address is not None:
            is_fetch = 0 <= address - self.guest.register("pc") < _LONGEST_INSTRUCTION
            device = device_at(self._regions, address, self.launch.isa != "cortex-m0")
            if is_fetch and not may_hold_code(address):
                ending = ending._replace(cause=Cause.NO_EXECUTE_PERMISSION)
            elif device:
                ending = Ending(End.UNSUPPORTED, address=address, detail=f"{device}, which is not modelled")
        self.state, self.taken = ended(self.state, ending), (signal,)
        return Call(name_of(signal), (), None, (), False)
