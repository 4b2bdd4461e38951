"""Fault injection on the real CPU, and on ours through the command, for one program and input.

The native side finds its instructions with Capstone and its own single-stepping, so it shares nothing with ours.
"""

import csv
import io
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import capstone
from elftools.elf.elffile import ELFFile

from benchmarks.workloads import Workload
from tests.programs import ROOT, build, tracer_command

PIE_BASE = {32: 0x56555000, 64: 0x555555554000}
LEGACY = ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp")
REGISTER_BITS = {prefix + name: bits for name in LEGACY for prefix, bits in (("e", 32), ("r", 64))} | {
    f"r{number}{suffix}": bits for number in range(8, 16) for suffix, bits in (("d", 32), ("", 64))
}
WRITES_FIRST_OPERAND = {
    "mov",
    "movzx",
    "movsx",
    "movsxd",
    "lea",
    "add",
    "sub",
    "and",
    "or",
    "xor",
    "shl",
    "shr",
    "sar",
    "pop",
}
MOST_HITS = 50  # the native side stops twice for each earlier hit


class Fault(NamedTuple):
    native: str
    text: str


class Rig:
    """The program, its input and the native injector, in a folder that every user can read."""

    def __init__(self, folder: Path, work: Workload) -> None:
        folder.chmod(0o755)
        self.folder, self._arguments, self._campaigns = folder, work.command[1:], 0
        shutil.copy(work.command[0], folder / "p")
        shutil.copy(build(Path(__file__).with_name("native_inject.c"), 64, "-O2"), folder)
        (folder / "stdin").write_bytes(work.stdin)

    def _call(self, command: list[str], text: str = "", **environment: str) -> str:
        environment = os.environ | environment | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(
            command, input=text, cwd=self.folder, env=environment, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed: {done.stderr.strip()[-500:]}")
        return done.stdout

    def native(self, verb: str, lines: list[str], stack_shift: int = 0, hang_ms: int = 20) -> list[str]:
        command = ["./native_inject", verb, "stdin", "." + "/" * (1 + stack_shift) + "p", *self._arguments]
        return self._call(command, "".join(line + "\n" for line in lines), HANG_MS=str(hang_ms)).splitlines()

    def timed(self, *arguments: str) -> float:
        started = time.perf_counter()
        self._call(tracer_command(*arguments))
        return time.perf_counter() - started

    def record(self) -> float:
        return self.timed("record", "-o", "golden", "--stdin", "stdin", "--", "./p", *self._arguments)

    def campaign(self, *options: str, jobs: int = 1) -> tuple[Path, float]:
        """A new campaign's results file, and the time of the whole command."""
        self._campaigns += 1
        results = f"runs{self._campaigns}.db"
        return self.folder / results, self.timed("campaign", "golden", "-o", results, "--jobs", str(jobs), *options)

    def rows(self, results: Path) -> list[dict[str, str]]:
        return list(csv.DictReader(io.StringIO(self._call(tracer_command("export", results)))))

    @cached_property
    def instructions(self) -> list[tuple[capstone.CsInsn, int]]:
        """The executed instructions that have debug information, each with how often it ran."""
        elf = ELFFile(io.BytesIO((self.folder / "p").read_bytes()))
        base = PIE_BASE[elf.elfclass] if elf["e_type"] == "ET_DYN" else 0
        ranges = [(base + entry.begin_addr, entry.length) for entry in elf.get_dwarf_info().get_aranges().entries]
        text = elf.get_section_by_name(".text")
        code, start = text.data(), base + text["sh_addr"]
        decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_32 if elf.elfclass == 32 else capstone.CS_MODE_64)
        executed = sorted(
            (int(address, 16), int(count)) for address, count in map(str.split, self.native("profile", []))
        )
        return [
            (next(decoder.disasm(code[address - start : address - start + 15], address)), count)
            for address, count in executed
            if any(0 <= address - low < length for low, length in ranges)
        ]

    def _encoding_faults(self, _rng: random.Random) -> Iterator[Fault]:
        for instruction, _ in self.instructions:
            for bit in range(8 * instruction.size):
                yield Fault(f"E {instruction.address:x} {bit}", f"encoding:at={instruction.address:#x},bit={bit}")

    def _dest_faults(self, rng: random.Random) -> Iterator[Fault]:
        for instruction, count in self.instructions:
            address, register = instruction.address, instruction.op_str.split(",")[0]
            for bit in range(REGISTER_BITS.get(register, 0) if instruction.mnemonic in WRITES_FIRST_OPERAND else 0):
                hit = rng.randint(1, min(count, MOST_HITS))
                yield Fault(
                    f"R {address:x} {hit} {register} {bit}",
                    f"dest:at={address:#x},hit={hit},operand={register},bit={bit}",
                )

    def draw(self, model: str, size: int, seed: int) -> list[Fault]:
        rng = random.Random(seed)
        faults = list({"encoding": self._encoding_faults, "dest": self._dest_faults}[model](rng))
        return rng.sample(faults, min(size, len(faults)))


@contextmanager
def rig_for(work: Workload) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder:
        yield Rig(Path(folder), work)
