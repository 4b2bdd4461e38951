"""What holds the function: a golden run, or a shared library that is loaded for the purpose."""

import os
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Protocol

from injector.golden import Golden
from injector.robustness.caller import Caller, how_it_ended
from injector.robustness.functions import entry_of, is_linked
from tracer.binary.carrier import ENTRY, carrier_of
from tracer.binary.datatypes import VOID, Parameter, Prototype
from tracer.binary.names import suggestion
from tracer.binary.program import Program
from tracer.errors import BadInput
from tracer.files import PathName
from tracer.kernel.host import Host
from tracer.kernel.loader import launch_for, missing_library
from tracer.machine.machine import Limits, Machine
from tracer.machine.state import NEVER
from tracer.plugins import Plugin
from tracer.process import EXECUTE, End
from tracer.schedule import LARGEST_SETTING
from tracer.trace.file import Trace

_CARRIER = "/tracer-driver"
_LIBRARY_LIMITS = Limits(memory=1 << 30, output=16 << 20)
_MOST_LOADING_STEPS = 1_000_000_000
_ELF_MAGIC = b"\x7fELF"

Watcher = Callable[[Machine], object]  # sees each new machine before its first step


class Stopped(NamedTuple):
    caller: Caller
    entry: int  # of the function
    is_called: bool  # the program itself has just called it
    origin: str  # where the state comes from, in words


class Subject(Protocol):
    steps: int  # that a valid call is known to stay within

    def stop(self, function: str, at: str | None, hit: int, watcher: Watcher | None = None) -> Stopped: ...


class _GoldenRun:
    def __init__(self, golden: Golden) -> None:
        self._golden, self.steps = golden, golden.steps

    def stop(self, function: str, at: str | None, hit: int, watcher: Watcher | None = None) -> Stopped:
        golden, program = self._golden, self._golden.program
        entry = entry_of(program, function, lambda: self._before(self._step(self._main(), 1), None))
        is_called = at is None and entry in golden.executed
        place = entry if is_called else self._main() if at is None else program.resolve(at)
        step = self._step(place, hit)
        origin = f"hit {hit} of {program.place(place)}, at step {step:,} of the golden run"
        return Stopped(self._before(step, watcher), entry, is_called, origin)

    def _main(self) -> int:
        if not is_linked(self._golden.program, "main"):
            raise BadInput("the program has no symbol `main`: say with --at where to make the call from")
        return self._golden.program.resolve("main")

    def _step(self, address: int, hit: int) -> int:
        golden = self._golden
        if found := golden.find_hits([(address, hit)]):
            return found[address, hit].step
        count, place = int(golden.counts[golden.addresses == address].sum()), golden.program.describe(address)
        raise BadInput(f"the golden run has {f'hits 1 to {count}' if count else 'no hit'} of {place}, and no hit {hit}")

    def _before(self, step: int, watcher: Watcher | None) -> Caller:
        machine = self._golden.machine()
        if watcher:
            watcher(machine)
        if machine.run(step):
            raise self._golden.replay_failure()
        # Other threads run only while the call waits: else they could end the program, and pass for its failure.
        schedule = self._golden.summary.launch.schedule
        past = tuple(switch for switch in schedule.switches if switch.step <= step)
        machine.set_schedule(schedule._replace(quantum=LARGEST_SETTING, switches=past))
        machine.thread.turn.end = NEVER
        return Caller(machine, self._golden.program)


class _Library:
    steps = 0

    def __init__(self, path: str, data: bytes, sysroot: str | None) -> None:
        self._path, self._sysroot = os.path.realpath(path), sysroot
        self._carrier = carrier_of(data, self._path)

    def stop(self, function: str, at: str | None, hit: int, watcher: Watcher | None = None) -> Stopped:
        if at is not None or hit != 1:
            raise BadInput("--at and --hit name a place in a golden run, and a library has none")
        caller = self._loaded(watcher)
        library = caller.program.modules[1]
        symbols = library.symbols
        is_plain_name = (function.replace("::", "") or "_").isidentifier()
        if is_plain_name and function not in symbols.by_spelling | symbols.by_abbreviation:
            known = (symbol.name.short for symbol in symbols.all if symbol.is_code)
            raise BadInput(f"{library.name} has no function {function!r}{suggestion(function, known)}")
        return Stopped(
            caller, entry_of(caller.program, function, lambda: caller), False, f"{library.name}, just loaded"
        )

    def _loaded(self, watcher: Watcher | None) -> Caller:
        host = Host.live(None, self._sysroot)
        host.supply(_CARRIER, self._carrier)
        machine = Machine(launch_for([_CARRIER], {}, host), host, _LIBRARY_LIMITS)
        machine.detect({ENTRY: "the library is loaded"})
        if watcher:
            watcher(machine)
        ending = machine.run(_MOST_LOADING_STEPS)
        if missing := missing_library(machine.kernel_state.state):
            raise BadInput(f"cannot load {self._path} ({missing}): install what it needs, or name a --sysroot")
        if ending is None or ending.kind != End.DETECTED:
            said = machine.outputs()["stderr"].decode(errors="replace").strip().rpartition("\n")[2]
            raise BadInput(f"cannot load {self._path} ({said or how_it_ended(ending)}): record a program that uses it")
        machine.go_on()
        code = [one for one in machine.kernel_state.state.mappings if one.permissions & EXECUTE and one.inode]
        code.sort(key=lambda mapping: mapping.name != self._path)  # names are looked for in this order
        caller = Caller(machine, Program(_CARRIER, code, cache(host.data)))
        if [module.path for module in caller.program.modules[1:2]] != [self._path]:
            raise BadInput(f"{self._path} has no code")
        _start_libc(caller)
        return caller


def _start_libc(caller: Caller) -> None:
    """What an executable's `_start` does, with the driver as `main`. musl runs the constructors only now."""
    name, isa = "__libc_start_main", caller.isa
    argv = caller.guest.word(isa.stack_word) + isa.pointer_size
    arguments = {"main": caller.returns_to, "argc": 1, "argv": argv, "init": 0, "fini": 0, "rtld_fini": 0, "end": argv}
    prototype = Prototype(name, VOID, tuple(Parameter(one, caller.word_type()) for one in arguments))
    caller.enter(caller.callee(caller.program.resolve(name), prototype), [*map(caller.word, arguments.values())])
    caller.finish("a constructor")


def subject_of(source: Trace | PathName, sysroot: str | None, simulator: Plugin | None) -> Subject:
    if not isinstance(source, Trace):
        try:
            with open(source, "rb") as file:
                if file.read(len(_ELF_MAGIC)) == _ELF_MAGIC:
                    if simulator:
                        raise BadInput("a simulator belongs to a golden run, and a library has none")
                    return _Library(os.fspath(source), _ELF_MAGIC + file.read(), sysroot)
        except OSError as error:
            raise BadInput(f"cannot read {source}: {error.strerror}") from None
        source = Trace(source)
    if sysroot:
        raise BadInput("--sysroot is for a library: a golden run holds its own files")
    if source.summary.launch.memory:
        raise BadInput("drive maps guarded pages, and bare metal has none: use a campaign of arg faults instead")
    return _GoldenRun(Golden(source, simulator))
