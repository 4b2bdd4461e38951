"""One-bit neighbours of a program's instructions, each run once on the real processor and once on ours.

Both start from the state that the program had when it reached the instruction.
"""

import os
import random
import signal
from typing import NamedTuple

import numpy as np

from injector.golden import Golden
from tests.real_cpu import STEP_WITHOUT_CALLS, RealProcess
from tracer.isa.base import CALLS_KERNEL
from tracer.machine.state import GOING, NO_ADDRESS
from tracer.process import PAGE, WRITE, End
from tracer.steps import mappings_at
from tracer.trace.tables import MEMORY, REGISTER, STACKED

STACK_IN_USE = 16 * PAGE
X87_TOP, X87_CONDITIONS = 0x3800, 0x4500
FLAGS_COMPARED = 0x40CD5  # the status flags, DF and AC
NO_RSEQ = {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}  # or Linux writes the CPU number into the program
# Their results depend on the host, or are approximations that each processor makes in its own way.
UNCOMPARABLE = (
    "cpuid",
    "rdtsc",
    "rdrand",
    "rdseed",
    "rcp",
    "rsqrt",
    "fnstenv",
    "fnsave",
    "fxsave",
    "sysenter",
    "syscall",
)
DOUBLE_PRECISION = ("fsin", "fcos", "fptan", "fpatan", "fyl2x", "f2xm1")


class Case(NamedTuple):
    verdict: str  # "same", "unsupported", "left out", "differs" or "unrecorded"
    encoding: str
    text: str
    why: str = ""


class Pair:
    """A static program, both natively and in the emulator."""

    def __init__(self, golden, real):
        self.isa, self.real = golden.isa, real
        self.leader, self.machine = golden.machine(), golden.machine()
        self.machine.run(golden.steps - 1)
        self.cpu = self.machine.processor
        self.names = [name for name in dict.fromkeys(self.isa.word_names) if name and name != "cs"]
        mappings = self.machine.kernel_state.state.mappings
        self.areas = [
            (max(m.start, m.end - STACK_IN_USE) if m.name == "[stack]" else m.start, m.end)
            for m in mappings
            if m.permissions & WRITE
        ]
        self.opaque = [(m.start, m.end) for m in mappings if m.name.startswith("[v")]
        self.opaque += [(m.start - 256 * PAGE, m.end - STACK_IN_USE) for m in mappings if m.name == "[stack]"]

    def go_to(self, step):
        self.leader.run(step)
        self.registers = {name: self.leader.processor.register(name) for name in self.names}
        self.memory = [self.leader.processor.peek(start, end - start) for start, end in self.areas]
        self.real_memory = self.our_memory = [b""] * len(self.areas)

    def _real_name(self, name):
        return "r" + name[1:] if name.startswith("e") and name != "es" else name

    def _reset(self, code):
        pc, registers = self.registers["pc"], self.registers
        for (start, _), wanted, real, ours in zip(
            self.areas, self.memory, self.real_memory, self.our_memory, strict=True
        ):
            if real != wanted:
                self.real.write(start, wanted)
            if ours != wanted:
                self.cpu.load(start, wanted)
        self.real_memory = self.our_memory = self.memory
        self.real.write(pc, code)
        self.cpu.load(pc, code)
        self.machine.catalogue.guard(pc, pc + len(code))
        self.cpu.clear_exception(self.machine.clean_context)
        for name in sorted(self.names, key=lambda name: name.endswith("_base")):
            self.cpu.set_register(name, registers[name])
        self.machine.cpu.ending.by, self.machine.thread.last_pc = GOING, NO_ADDRESS
        self.real.set_registers({self._real_name(name): value for name, value in registers.items()})
        self.real.set_floating_point(registers | {"filled": self._filled(registers["fptag"])})

    @staticmethod
    def _filled(tags):
        return sum(1 << n for n in range(8) if tags >> 2 * n & 3 != 3)

    def try_encoding(self, code):
        self._reset(code)
        pc = self.registers["pc"]
        encoding, screening = next(self.isa.screen(self.cpu.fetch(pc, 15)))
        text, lanes = self.isa.text(encoding, pc), self.isa.lanes(encoding, pc, False)
        places = [(lane, self.machine.catalogue.locate(lane)) for lane in lanes]
        hidden = any(
            lane.place == MEMORY and low <= where < high for lane, where in places for low, high in self.opaque
        )
        if (
            hidden
            or screening.hazard == CALLS_KERNEL
            or any(w.startswith(UNCOMPARABLE + DOUBLE_PRECISION) for w in text.split()[:2])
        ):
            return Case("left out", encoding.hex(), text)
        stopped_by = self.real.resume(STEP_WITHOUT_CALLS)
        ending = self.machine.run(self.machine.thread.steps + 1)
        self.real_memory = [self.real.read(start, end - start) for start, end in self.areas]
        self.our_memory = [self.cpu.peek(start, end - start) for start, end in self.areas]
        if ending and ending.kind == End.UNSUPPORTED:
            return Case("unsupported", encoding.hex(), text, ending.detail)
        ours = ending.status if ending else signal.SIGTRAP
        if ours == signal.SIGTRAP and stopped_by == signal.SIGSEGV and self.machine.thread.pc >> 47 not in (0, -1):
            ours = signal.SIGSEGV  # a jump to an address that is not canonical: we fault one step later, at its fetch
        if ours != stopped_by:
            return Case("differs", encoding.hex(), text, f"{signal.Signals(stopped_by).name}, and we give {ending}")
        if ending or ours != signal.SIGTRAP:
            return Case("same", encoding.hex(), text)
        real = self._real_state()
        for verdict, why in (("differs", self._difference(real, lanes)), ("unrecorded", self._unrecorded(places))):
            if why:
                return Case(verdict, encoding.hex(), text, why)
        return Case("same", encoding.hex(), text)

    def _real_state(self):
        state = self.real.registers() | self.real.floating_point()
        mask = (1 << 8 * self.isa.pointer_size) - 1
        return {name: state.get(name, state.get(self._real_name(name), 0) & mask) for name in self.names} | {
            "filled": state["filled"]
        }

    def _defined_bits(self, name, real, lanes):
        if name == "flags":
            return FLAGS_COMPARED & ~sum(lane.undefined for lane in lanes if lane.name == "flags")
        if name == "fpsw":
            return X87_TOP | sum(
                lane.writes & X87_CONDITIONS for lane in lanes if lane.name == name and not lane.bookkeeping
            )
        if name.startswith("fp") and name[2:].isdigit():
            is_mmx = any(lane.name.startswith("mm") for lane in lanes)
            return 0 if not real["filled"] >> int(name[2:]) & 1 else (1 << 64) - 1 if is_mmx else -1
        return {"fptag": 0, "mxcsr": ~0x3F, "fpcw": 0xF3F}.get(
            name, 0 if name.endswith("_base") and self.isa.pointer_size == 4 else -1
        )

    def _difference(self, real, lanes):
        for name in self.names:
            ours = self.cpu.register(name)
            if (ours ^ real[name]) & self._defined_bits(name, real, lanes):
                return f"{name} was {self.registers[name]:#x}, is {real[name]:#x}, and we give {ours:#x}"
        if self._filled(self.cpu.register("fptag")) != real["filled"]:
            return "other x87 registers are in use"
        return "memory" if self.real_memory != self.our_memory else ""

    def _unrecorded(self, places):
        """What either processor changed, and no lane writes."""
        for name in self.names:
            word = self.isa.register(name).word
            covered = sum(
                {
                    ~lane.keeps % 2**64 << 64 * (where - word)
                    for lane, where in places
                    if lane.place in (REGISTER, STACKED) and lane.writes and where - word in (0, word >= 32)
                }
            )
            changed = self.registers[name] ^ self.cpu.register(name)
            if name != "pc" and changed & ~covered:
                return f"{name} changed by {changed:#x}"
        written = {
            where + n for lane, where in places if lane.place == MEMORY and lane.writes for n in range(lane.size)
        }
        for (start, _), before, after in zip(self.areas, self.memory, self.real_memory, strict=True):
            changed = (
                np.flatnonzero(np.frombuffer(before, "u1") != np.frombuffer(after, "u1")) if before != after else []
            )
            if any(start + int(offset) not in written for offset in changed):
                return "memory changed"
        return ""


def _choose_steps(golden, count, rng):
    """One execution of each of some instructions, with as many different opcodes as there are."""
    final = mappings_at(golden.trace, golden.steps - 1)
    first = next(step for step in range(0, golden.steps, 500) if mappings_at(golden.trace, step) == final)
    by_kind = {}
    entries = np.concatenate([column for _, column in golden.columns()]).tolist()
    steps = rng.sample(range(first, golden.steps - 1), golden.steps - 1 - first)
    for entry, step in {entries[step]: step for step in steps}.items():
        address, encoding = golden.instruction(entry)
        by_kind.setdefault((golden.isa.text(encoding, address).split()[0], len(encoding)), []).append((step, encoding))
    kinds = list(by_kind.values())
    rng.shuffle(kinds)
    spread = [kind[n] for n in range(max(map(len, kinds))) for kind in kinds if n < len(kind)]
    return sorted(spread[:count])


def neighbours(trace, instructions, seed):
    """Each Case for some of a static program's instructions, and for the instructions themselves."""
    golden = Golden(trace)
    with open(os.memfd_create("stdin"), "w+b") as stdin, open(os.memfd_create("stdout"), "wb") as stdout:
        stdin.write(trace.stdin)
        stdin.seek(0)
        with RealProcess(trace.summary.launch.argv, stdin, stdout, NO_RSEQ) as real:
            real.run_to(golden.program.resolve("_exit"))
            pair = Pair(golden, real)
            for step, encoding in _choose_steps(golden, instructions, random.Random(seed)):
                pair.go_to(step)
                value = int.from_bytes(encoding, "little")
                for changed in [*(value ^ 1 << bit for bit in range(8 * len(encoding))), value]:
                    yield pair.try_encoding(changed.to_bytes(len(encoding), "little"))
