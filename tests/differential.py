"""One-bit neighbours of a program's instructions, each run once on the real processor and once on ours.

Both start from the state that the program had when it reached the instruction. What is left out here is listed in
docs/accuracy.md.
"""

import os
import random
from contextlib import contextmanager
from pathlib import Path
from signal import SIGBUS, SIGSEGV, SIGTRAP, Signals
from typing import NamedTuple

import iced_x86 as iced
import numpy as np

from injector.golden import Golden
from tests.real_cpu import STEP_WITHOUT_CALLS, RealProcess
from tracer.isa.base import CALLS_KERNEL, LONGEST_INSTRUCTION
from tracer.isa.x86.registers import AC, DF, FP0, ID, STATUS_FLAGS, TF, X87_MASKS
from tracer.machine.state import GOING, NO_ADDRESS
from tracer.process import PAGE, READ, WRITE, End
from tracer.steps import mappings_at
from tracer.trace.tables import MEMORY

STACK_IN_USE = 16 * PAGE
X87_TOP, X87_CONDITIONS, X87_CONTROLS = 0x3800, 0x4500, 0xF3F
QUIET_BIT, NAN_EXPONENT = 1 << 62, 0x7FFF << 64
NO_RSEQ = {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}  # or Linux writes the CPU number into the program
HOST_DEPENDENT = ("cpuid", "rdtsc", "rdrand", "rdseed", "fnstenv", "fnsave", "fxsave", "sysenter", "syscall")
RUN_BY_LINUX = ("sgdt", "sidt", "sldt", "str", "smsw")  # so a single step goes past them; test_traps.py has them
APPROXIMATE = ("rcp", "rsqrt", "fsin", "fcos", "fptan", "fpatan", "fyl2x", "f2xm1", "fldl", "fldpi")
IS_AMD = "AuthenticAMD" in Path("/proc/cpuinfo").read_text()


class Case(NamedTuple):
    verdict: str  # "same", "unsupported", "left out", "differs" or "unrecorded"
    encoding: str
    text: str
    why: str = ""


def _filled(tags):
    return sum(1 << n for n in range(8) if tags >> 2 * n & 3 != 3)


def _real_name(name):
    return "r" + name[1:] if name.startswith("e") and name != "es" else name


def _vendors_differ(bits, code):
    """Where they do, our processor is AMD's."""
    intel, amd = (iced.Decoder(bits, code, options).decode() for options in (0, iced.DecoderOptions.AMD))
    return intel != amd or b"\x0f\x0d" in code[: amd.len]


def _written_bits(word, places):
    """Of the register that starts at a word."""
    bits = 0
    for lane, where in places:
        if lane.place != MEMORY and lane.writes and where - word in (0, word >= FP0):
            bits |= ~lane.keeps % 2**64 << 64 * (where - word)
    return bits


class Pair:
    """A static program, both natively and in the emulator."""

    def __init__(self, golden, real):
        self.isa, self.real = golden.isa, real
        self.leader, self.machine = golden.machine(), golden.machine()
        self.machine.run(golden.steps - 1)
        self.cpu = self.machine.processor
        self.names = [name for name in dict.fromkeys(self.isa.word_names) if name and name != "cs"]
        mappings = self.machine.kernel_state.state.mappings
        [stack] = [m for m in mappings if m.name == "[stack]"]
        self.areas = [(m.start, m.end) for m in mappings if m.permissions & WRITE and m != stack]
        self.areas.append((max(stack.start, stack.end - STACK_IN_USE), stack.end))
        self.opaque = [(m.start, m.end) for m in mappings if m.name.startswith("[v")]
        self.opaque.append((stack.start - 256 * PAGE, stack.end - STACK_IN_USE))
        for m in mappings:
            if m.name.startswith("/") and m.permissions == READ:  # libc's constants tell of the processor
                real.write(m.start, self.cpu.peek(m.start, m.end - m.start))

    def go_to(self, step):
        self.leader.run(step)
        self.registers = {name: self.leader.processor.register(name) for name in self.names}
        self.memory = [self.leader.processor.peek(start, end - start) for start, end in self.areas]
        self.real_memory = self.our_memory = [b""] * len(self.areas)

    def try_encoding(self, code):
        self._reset_real(code)
        self._reset_ours(code)
        pc = self.registers["pc"]
        window = self.cpu.fetch(pc, LONGEST_INSTRUCTION)
        encoding, screening = next(self.isa.screen(window))
        text = self.isa.text(encoding, pc)
        places = [(lane, self.machine.catalogue.locate(lane)) for lane in self.isa.lanes(encoding, pc)]
        is_left_out = screening.hazard == CALLS_KERNEL or self._is_left_out(text, places)
        is_left_out |= not IS_AMD and _vendors_differ(8 * self.isa.pointer_size, window)
        verdict, why = ("left out", "") if is_left_out else self._step(text, places)
        return Case(verdict, encoding.hex(), text, why)

    def _reset_real(self, code):
        for (start, _), wanted, present in zip(self.areas, self.memory, self.real_memory, strict=True):
            if present != wanted:
                self.real.write(start, wanted)
        self.real_memory = self.memory
        self.real.write(self.registers["pc"], code)
        self.real.set_registers({_real_name(name): value for name, value in self.registers.items()})
        self.real.set_floating_point(self.registers | {"filled": _filled(self.registers["fptag"])})

    def _reset_ours(self, code):
        pc = self.registers["pc"]
        for (start, _), wanted, present in zip(self.areas, self.memory, self.our_memory, strict=True):
            if present != wanted:
                self.cpu.load(start, wanted)
        self.our_memory = self.memory
        self.cpu.load(pc, code)
        self.machine.states.barriers.guard(pc, pc + len(code))
        self.cpu.clear_exception(self.machine.requests.clean_context)
        for name in sorted(self.names, key=lambda name: name.endswith("_base")):
            self.cpu.set_register(name, self.registers[name])
        self.machine.cpu.ending.by, self.machine.thread.last_pc = GOING, NO_ADDRESS

    def _is_left_out(self, text, places):
        addresses = [where for lane, where in places if lane.place == MEMORY]
        hidden = any(low <= address < high for address in addresses for low, high in self.opaque)
        return hidden or any(word.startswith(HOST_DEPENDENT + RUN_BY_LINUX + APPROXIMATE) for word in text.split()[:3])

    def _step(self, text, places):
        """A verdict, and the reason for it."""
        stopped_by = self.real.resume(STEP_WITHOUT_CALLS)
        ending = self.machine.run(self.machine.thread.steps + 1)
        if "pushf" in text and stopped_by == SIGTRAP:
            self._hide_harness_flags(next(lane.size for lane, _ in places if lane.place == MEMORY))
        self.real_memory = [self.real.read(start, end - start) for start, end in self.areas]
        self.our_memory = [self.cpu.peek(start, end - start) for start, end in self.areas]
        if ending and ending.kind == End.UNSUPPORTED:
            return "unsupported", ending.detail
        if stopped_by not in self._fitting_signals(ending, text, places):
            return "differs", f"{Signals(stopped_by).name}, and we give {ending}"
        if ending or stopped_by != SIGTRAP:
            return "same", ""
        if why := self._difference([lane for lane, _ in places]):
            return "differs", why
        why = self._unrecorded(places)
        return "unrecorded" if why else "same", why

    def _hide_harness_flags(self, size):
        """TF is set only because we step, and ptrace cannot clear the ID that an earlier case has set."""
        address = self.real.registers()["rsp"]
        pushed = int.from_bytes(self.real.read(address, size), "little")
        self.real.write(address, (pushed & ~(TF | ID)).to_bytes(size, "little"))

    def _fitting_signals(self, ending, text, places):
        if not ending:  # after a jump to an address that is not canonical, we fault one step later, at its fetch
            return (SIGTRAP,) if self.machine.thread.pc >> 47 in (0, -1) else (SIGSEGV,)
        wraps = any(lane.place == MEMORY and where < 2**32 < where + lane.size for lane, where in places)
        may_be_stack_fault = ending.status == SIGSEGV and (wraps or "ret far" in text)  # the vendors differ
        return (SIGSEGV, SIGBUS) if may_be_stack_fault else (ending.status,)

    def _real_state(self):
        state, mask = self.real.registers() | self.real.floating_point(), (1 << 8 * self.isa.pointer_size) - 1
        named = {name: state.get(name, state.get(_real_name(name), 0) & mask) for name in self.names}
        return named | {"filled": state["filled"]}

    def _compared_bits(self, name, real, lanes):
        own = [lane for lane in lanes if lane.name == name and not lane.bookkeeping]
        if name == "flags":
            return (STATUS_FLAGS | DF | AC) & ~sum(lane.undefined for lane in own)
        if name == "fpsw":
            return X87_TOP | sum(lane.writes & X87_CONDITIONS for lane in own)
        if name.startswith("fp") and name[2:].isdigit():
            if not real["filled"] >> int(name[2:]) & 1:
                return 0
            if any(lane.name.startswith("mm") for lane in lanes):
                return 2**64 - 1
            return ~QUIET_BIT if real[name] & NAN_EXPONENT == NAN_EXPONENT and real[name] % QUIET_BIT else -1
        if name.endswith("_base") and self.isa.pointer_size == 4:
            return 0
        return {"fptag": 0, "mxcsr": ~X87_MASKS, "fpcw": X87_CONTROLS}.get(name, -1)

    def _difference(self, lanes):
        real = self._real_state()
        for name in self.names:
            ours = self.cpu.register(name)
            if ours != real[name] and (ours ^ real[name]) & self._compared_bits(name, real, lanes):
                return f"{name} was {self.registers[name]:#x}, is {real[name]:#x}, and we give {ours:#x}"
        if _filled(self.cpu.register("fptag")) != real["filled"]:
            return "other x87 registers are in use"
        return "memory" if self.real_memory != self.our_memory else ""

    def _unrecorded(self, places):
        """What changed, and no lane writes."""
        for name in self.names:
            changed = self.registers[name] ^ self.cpu.register(name)
            if changed and name != "pc" and changed & ~_written_bits(self.isa.register(name).word, places):
                return f"{name} changed by {changed:#x}"
        stores = [(where, lane.size) for lane, where in places if lane.place == MEMORY and lane.writes]
        written = {where + n for where, size in stores for n in range(size)}
        for (start, _), before, after in zip(self.areas, self.memory, self.real_memory, strict=True):
            if before != after:
                changed = start + np.flatnonzero(np.frombuffer(before, "u1") != np.frombuffer(after, "u1"))
                if not written.issuperset(changed.tolist()):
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


@contextmanager
def paired(golden):
    """Both processes have run to their end, so that they have the same mappings."""
    with open(os.memfd_create("stdin"), "w+b") as stdin, open(os.memfd_create("stdout"), "wb") as stdout:
        stdin.write(golden.trace.stdin)
        stdin.seek(0)
        with RealProcess(golden.summary.launch.argv, stdin, stdout, NO_RSEQ) as real:
            real.run_to(golden.program.resolve("_exit"))
            yield Pair(golden, real)


def neighbours(trace, instructions, seed):
    """Each Case for some of a static program's instructions, and for the instructions themselves."""
    golden = Golden(trace)
    with paired(golden) as pair:
        for step, encoding in _choose_steps(golden, instructions, random.Random(seed)):
            pair.go_to(step)
            value = int.from_bytes(encoding, "little")
            for changed in [*(value ^ 1 << bit for bit in range(8 * len(encoding))), value]:
                yield pair.try_encoding(changed.to_bytes(len(encoding), "little"))
