"""The environment that a program controls, played by the user's Python.

class Plant:
    tick = "control_step"           # a function or file.c:LINE; `step` runs each time the program gets there
    def step(self, variables): ...  # reads actuators and sets sensors: variables["pulses"] = 3
    def save(self): ...             # optional, with `restore`: all of its state, as a value that pickles
    def restore(self, state): ...
    def output(self): ...           # optional: text that is judged like the program's own output
"""

import functools
import pickle
from typing import Any

from tracer.binary.program import Program
from tracer.binary.variables import Part, Variables
from tracer.errors import BadInput, Failure
from tracer.guest import Guest
from tracer.isa.base import Isa
from tracer.plugins import Plugin

OUTPUT = "simulator"


class GuestVariables:
    """The program's globals and statics, by name, as numbers of their own types."""

    def __init__(self, variables: Variables, guest: Guest) -> None:
        self._variables, self._guest = variables, guest
        self._find = functools.cache(self._locate)

    def _locate(self, name: str) -> tuple[int, Part]:
        variable, part = self._variables.find(name)
        if variable.address is None or part.number(bytes(part.size)) is None:
            raise BadInput(f"a simulator can reach only numbers in globals and statics, and {part.name} is none")
        return variable.address + part.offset, part

    def __getitem__(self, name: str) -> Any:
        address, part = self._find(name)
        return part.number(self._guest.read(address, part.size))

    def __setitem__(self, name: str, number: float) -> None:
        address, part = self._find(name)
        bits = part.bits_of(number) << part.bit_offset % 8
        if part.bits < 8 * part.size:
            bits |= int.from_bytes(self._guest.read(address, part.size), "little") & ~part.mask
        self._guest.write(address, bits.to_bytes(part.size, "little"))


def can_restore(plugin: Plugin) -> bool:
    plant = plugin.load()()
    return hasattr(plant, "save") and hasattr(plant, "restore")


class Simulation:
    """Its states are values: None at the start, and then what `advance` returns."""

    def __init__(self, plugin: Plugin, program: Program, isa: Isa, guest: Guest) -> None:
        self._plugin, self._new_plant, self._restores = plugin, plugin.load(), can_restore(plugin)
        self._plant = self._new_plant()
        self._state: Any = None
        if not isinstance(getattr(self._plant, "tick", None), str) or not hasattr(self._plant, "step"):
            raise BadInput(f"{plugin} needs a `step` method, and a `tick` that names a function or file.c:LINE")
        self.identity = plugin.identity
        self.tick_address = program.resolve_sole(self._plant.tick)
        self._variables = GuestVariables(Variables(program, isa), guest)

    def _resume(self, state: Any) -> None:
        if state is None and self._state is not None:
            self._plant = self._new_plant()
        elif state != self._state:
            if not self._restores:
                raise Failure(f"{self._plugin} cannot go back to an earlier state")
            with self._plugin.blamed():
                self._plant.restore(pickle.loads(state))
        self._state = state

    def advance(self, state: Any) -> Any:
        self._resume(state)
        self._state = object()  # like no other, even if the step fails half way
        with self._plugin.blamed():
            self._plant.step(self._variables)
            if self._restores:
                self._state = pickle.dumps(self._plant.save())
        return self._state

    def outputs(self, state: Any) -> dict[str, bytes]:
        if not hasattr(self._plant, "output"):
            return {}
        self._resume(state)
        with self._plugin.blamed():
            return {OUTPUT: str(self._plant.output()).encode()}
