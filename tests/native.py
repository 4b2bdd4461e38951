"""Programs as Linux loads them, seen through gdb and binutils."""

import functools
import re
import subprocess
from pathlib import Path

from tracer.binary.program import Program
from tracer.process import EXECUTE, Mapping


def output(*command, input=None):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True, input=input).stdout


def gdb(executable, *commands):
    options = [part for command in commands for part in ("-ex", command)]
    return output("gdb", "-batch", "-nx", "-iex", "set debug-file-directory /nonexistent", *options, executable)


@functools.cache
def code_mappings(executable):
    listing = gdb(executable, "catch syscall exit_group", "run", "info proc mappings")
    rows = re.findall(r"(0x\w+) +(0x\w+) +0x\w+ +(0x\w+) +r.x. +(/.*)", listing)
    return [Mapping(int(start, 16), int(end, 16), EXECUTE, path, int(offset, 16)) for start, end, offset, path in rows]


def loaded(executable):
    """The program at the addresses of a real run."""
    return Program(str(executable), code_mappings(executable), lambda path: Path(path).read_bytes())
