"""The kernel, as the machine sees it."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tracer.guest import BadAddress, Guest
from tracer.isa import isa_named
from tracer.isa.modes import THUMB
from tracer.kernel import (
    attributes,
    calls,
    delivery,
    identity,
    listing,
    loader,
    opening,
    refusals,
    shared,
    signals,
    sleeping,
    threads,
    waiting,
)
from tracer.kernel.abi import Abi
from tracer.kernel.core import Core
from tracer.kernel.descriptors import initial_state
from tracer.kernel.errors import EFAULT, EINTR, ERESTARTNOINTR, ERESTARTSYS, Blocked, OutputLimit, Refused, Unsupported
from tracer.kernel.failures import Failure, failing
from tracer.kernel.generic import generic_abi
from tracer.kernel.host import Host
from tracer.kernel.ia32 import IA32
from tracer.kernel.outputs import outputs
from tracer.kernel.state import State, ended
from tracer.kernel.x86_64 import X86_64
from tracer.process import Cause, Emission, End, Ending, Launch

_X86_ABIS = {abi.isa: abi for abi in (IA32, X86_64)}
LARGEST_INT = (1 << 31) - 1
THUMB_CALL_SIZE = 2
NO_CALL = "not implemented"
REGISTERED_ON_IMPORT = (attributes, identity, listing, opening, sleeping, threads)  # nothing else needs these


class Call(NamedTuple):
    """What the kernel did, each time that it ran."""

    name: str
    arguments: tuple[int, ...]  # the registers that the call takes
    result: int | None  # negative for an errno; None if nothing returned
    emissions: tuple[Emission, ...]
    opaque: bool  # it used registers other than the arguments and the result


@cache
def abi_of(isa: str) -> Abi:
    return _X86_ABIS.get(isa) or generic_abi(isa_named(isa))


@cache
def _table(isa: str) -> dict[str | None, calls.Entry]:
    table = calls.table(abi_of(isa))
    return table | {None: table[NO_CALL]}


class Kernel(Core):
    """Assigning an earlier `state` restores the kernel. Registers and memory are the machine's to restore."""

    def __init__(
        self,
        launch: Launch,
        host: Host,
        guest: Guest,
        memory_limit: int,
        output_limit: int,
        echo: Callable[[str, bytes], None] | None = None,
    ) -> None:
        self.launch = launch
        self.host = host
        self.guest = guest
        self.memory_limit = memory_limit
        self.output_limit = output_limit
        self.echo = echo
        self.abi = abi_of(launch.isa)
        self.state = initial_state(launch)
        self._table = _table(launch.isa)
        self._word_mask = self.truncated(-1)

    def start(self) -> None:
        """Load the program into an empty guest."""
        self.state = initial_state(self.launch)
        loader.execute(self)

    def system_call(self, name: str | None, arguments: tuple[int, ...], failure: Failure | None = None) -> Call:
        """Make a call, set its result, and deliver signals. The program counter is already past the instruction."""
        before = self.state
        self.emissions, self.opaque = (), False
        self.resumed = waiting.resume(self, name) if before.threads.statuses else None
        entry = self._table.get(name)
        if self.resumed and self.resumed.most_bytes is not None:
            failure = Failure(0, self.resumed.most_bytes)
        if failure:
            entry = failing(str(name), entry, failure)
        result = None
        try:
            if entry is None:
                raise Unsupported(refusals.reason(str(name)))
            handler, arity, narrow, pairs = entry
            values = arguments = arguments[:arity]
            for index, _, _ in narrow:
                if pairs or arguments[index] > LARGEST_INT:
                    values = calls.converted(entry, arguments)
                    break
            result = handler(self, *values)
        except Refused as refusal:
            result = self._restart(refusal.errno) if refusal.errno in (ERESTARTSYS, ERESTARTNOINTR) else -refusal.errno
        except waiting.Waits as waits:
            self.update_me(wait=waits.wait._replace(call=str(name), most_bytes=failure.most_bytes if failure else None))
            self._rewind()
        except BadAddress:
            result = -EFAULT
        except Unsupported as error:
            self.state = ended(self.state, Ending(End.UNSUPPORTED, detail=str(error)))
        except Blocked:
            self.state = ended(self.state, Ending(End.BLOCKED, detail=f"{name} waits for ever"))
        except OutputLimit:
            self.state = ended(self.state, Ending(End.OUTPUT_LIMIT))
        if result is not None:
            self.guest.set_register(self.abi.result_register, result & self._word_mask)
        if self.state is not before:
            self._settle(before)
        return tuple.__new__(Call, (name or "unknown", arguments, result, self.emissions, self.opaque))

    def fault(self, signal: int, cause: Cause, address: int | None) -> Call:
        """A CPU exception: enter the handler, or end the run."""
        before = self.state
        self.opaque = False
        delivery.force(self, signal, cause, address)
        self._settle(before)
        return Call(signals.name_of(signal), (), None, (), self.opaque)

    def tick(self, hastened: int | None = None) -> Call:
        """The run has reached `state.alarm_step`, a signal awaits the thread, or another's wait is to end now."""
        before = self.state
        self.opaque, pending = False, None
        if hastened is not None:
            waiting.hasten(self, hastened)
        else:
            waiting.expire(self)
            pending = None if self.me.wait else delivery.next_noticed(self)
        self._settle(before, delivers=hastened is None)
        return Call(signals.name_of(pending.signal) if pending else "timer", (), None, (), self.opaque)

    def outputs(self) -> dict[str, bytes]:
        """The streams "stdout" and "stderr", and each file that the guest made or changed, by path.

        A directory is "PATH/", a symbolic link "PATH (link)", and a file of the host's that is gone "PATH (deleted)".
        """
        return outputs(self)

    def _restart(self, errno: int) -> int | None:
        pending = delivery.next_noticed(self)
        if errno == ERESTARTSYS and not (
            pending and signals.action_for(self, pending.signal).flags & signals.SA_RESTART
        ):
            return -EINTR
        self._rewind()
        return None

    def _rewind(self) -> None:
        """The result register still holds what it gave to the call."""
        size = THUMB_CALL_SIZE if self.guest.mode & THUMB else self.abi.call_size
        self.guest.set_register("pc", self.guest.register("pc") - size)

    def _settle(self, before: State, delivers: bool = True) -> None:
        state = self.state
        may_take = state.signals.pending or state.threads is not before.threads
        if delivers and may_take and self.thread in state.threads.members:
            delivery.deliver(self)
        if self.state.threads.statuses and not self.state.ending:
            waiting.settle(self, before)
        state = self.state
        if state.ending:
            if state.space.shares_files:
                shared.write_back(self, state.space.areas)
        elif state == before:
            self.state = before
