"""Building guest programs from their source, and running the command."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
GUESTS = ROOT / "tests" / "guests"
BUILT = ROOT / "build" / "guests"
COMPILERS = {
    (".c", 64): "gcc",
    (".c", 32): "i686-linux-gnu-gcc",
    (".cpp", 64): "g++",
    (".cpp", 32): "i686-linux-gnu-g++",
    (".rs", 64): "rustc",
}


def build(source, bits=64, *flags, compiler=None):
    """Compile a file of `tests/guests`, or any path, with -g. Returns the executable, which later calls reuse."""
    source = GUESTS / source
    command = [compiler or COMPILERS[source.suffix, bits], "-g", str(source), *flags]
    program = BUILT / hashlib.sha256(repr(command).encode() + source.read_bytes()).hexdigest()[:12] / source.stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        partial = program.with_suffix(f".{os.getpid()}")
        subprocess.run([*command, "-o", partial], check=True)
        partial.rename(program)
    return program


def tracer_command(*arguments):
    return [sys.executable, "-m", "tracer_cli", *map(str, arguments)]


def run_tracer(*arguments, **options):
    """Run the command in a process of its own."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(tracer_command(*arguments), capture_output=True, text=True, env=environment, **options)
