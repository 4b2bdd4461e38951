"""Whether a finished run rests on floating-point behaviour that the x86 emulator only approximates.

It keeps no exception flags. Most code that reads them only saves them, or wants their neighbours in the word. So such a
run is made again with flags set at each reading, and is refused if it then ends otherwise.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from tracer.binary.program import Selection
from tracer.isa.base import Isa
from tracer.isa.x86.registers import X87_MASKS
from tracer.machine.intervention_rows import INTERVENTION
from tracer.machine.listings import lane_row
from tracer.machine.machine import Machine
from tracer.machine.snapshots import Snapshots
from tracer.machine.state import MOST_INTERVENTIONS, NEVER
from tracer.process import End, Ending
from tracer.simulator import OUTPUT
from tracer.trace.tables import Array, Code
from tracer.words import signed, unsigned

TRIGONOMETRY = "an x87 sine, cosine or tangent, which has only 53 bits here: call the C library's (no -ffast-math)"
_TRIGONOMETRIC = ("fsin", "fcos", "fsincos", "fptan")
_READERS = {"stmxcsr": ("mxcsr",), "fnstsw": ("fpsw",), "fnstenv": ("fpsw",), "fnsave": ("fpsw",)}
_OWN_READERS = _READERS | dict.fromkeys(("fxsave", "fxsave64"), ("mxcsr", "fpsw"))  # the loader's only save
_SSE_RAISERS = re.compile(r"cvt\w+|(h?add|h?sub|addsub|mul|div|sqrt|min|max|cmp\w*|u?comi|round|dp)[sp][sd]")
_SOME_FLAGS = sorted(range(1, X87_MASKS), key=int.bit_count)
_STEPS_TO_SPEND = 20_000_000
_LONGEST_DETOUR = 10  # times the run. The C library raises again the flags that it finds


class Reading(NamedTuple):
    address: int
    register: str
    is_own: bool


def _mnemonics(instructions: Array, isa: Isa) -> Iterator[tuple[int, str]]:
    for row in instructions:
        address = unsigned(row["address"])
        yield address, isa.text(row["encoding"][: row["size"]].tobytes(), address).split()[0]


def _floating_point(code: Code, isa: Isa) -> Iterator[tuple[int, str]]:
    """The address and mnemonic of each instruction that has a status word among its operands."""
    names = [code.names.index(name) for name in ("mxcsr", "fpsw") if isa.exception_register and name in code.names]
    described = code.instructions[code.instructions["lanes"] > 0]
    owners = described["first_lane"].searchsorted(np.flatnonzero(np.isin(code.lanes["name"], names)), "right") - 1
    return _mnemonics(described[np.unique(owners)], isa)


def trigonometry(code: Code, isa: Isa) -> int | None:
    return next((address for address, mnemonic in _floating_point(code, isa) if mnemonic in _TRIGONOMETRIC), None)


def flag_readings(code: Code, isa: Isa, own_code: Callable[[], Selection]) -> list[Reading]:
    """Those of own code first, and within each the latest."""
    found = [(address, mnemonic) for address, mnemonic in _floating_point(code, isa) if mnemonic in _OWN_READERS]
    readings = [
        Reading(address, register, is_own)
        for address, mnemonic in reversed(found)
        for is_own in [own_code().holds(address)]
        for register in (_OWN_READERS if is_own else _READERS).get(mnemonic, ())
    ]
    if readings and not any(_SSE_RAISERS.fullmatch(mnemonic) for _, mnemonic in _mnemonics(code.instructions, isa)):
        readings = [reading for reading in readings if reading.register != "mxcsr"]  # its flags are truly clear
    return sorted(readings, key=lambda reading: not reading.is_own)


def _setting(isa: Isa, readings: Sequence[Reading], flags: int = X87_MASKS, first_hit: int = 1) -> Array:
    """Both words have their flags in their low bits."""
    rows = np.zeros(len(readings), INTERVENTION)
    rows[["due", "hits_left", "every", "times", "keep", "flip"]] = NEVER, first_hit, 1, NEVER, ~X87_MASKS, flags
    rows["at"] = [signed(reading.address) for reading in readings]
    rows["lane"] = [lane_row(isa.register_lanes(reading.register)[0], 0) for reading in readings]
    return rows


def _settings(isa: Isa, readings: Sequence[Reading], steps: int) -> Iterator[Array]:
    """All flags everywhere. Then for own code, as far as time allows: from one reading on, and each other set."""
    own = [reading for reading in readings if reading.is_own]
    yield from (
        _setting(isa, readings[n : n + MOST_INTERVENTIONS]) for n in range(0, len(readings), MOST_INTERVENTIONS)
    )
    later = (_setting(isa, [reading], first_hit=hit) for hit in (1, 2) for reading in own)
    fewer = (_setting(isa, own[:MOST_INTERVENTIONS], flags) for flags in _SOME_FLAGS if own)
    yield from islice(chain(later, fewer), _STEPS_TO_SPEND // steps)


def depends_on_flags(done: Machine, ending: Ending, again: Machine, readings: Sequence[Reading]) -> bool:
    """`again` is the same run at its first step."""
    steps, outputs, start = done.thread.steps, done.outputs(), Snapshots(again, 0)

    def ends_alike(setting: Array) -> bool:
        start.restore(0)
        again.intervene(setting)
        if ending.kind != End.STEP_LIMIT:
            return again.run(_LONGEST_DETOUR * steps) == ending and again.outputs() == outputs
        again.run(steps)  # either may have got further
        pairs = ((outputs.get(name, b""), other) for name, other in again.outputs().items() if name != OUTPUT)
        return all(one.startswith(other) or other.startswith(one) for one, other in pairs)

    return not all(map(ends_alike, _settings(again.isa, readings, steps)))
