"""Writing a first experiment file for some golden runs, for the user to edit."""

import json
import os
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from injector.campaign.experiment_file import FORMAT_VERSION, require_one_program
from tracer.binary.program import Program
from tracer.binary.variables import Variables
from tracer.errors import BadInput
from tracer.files import PathName, replacing
from tracer.plugins import Plugin, require_same
from tracer.text import printable
from tracer.trace.file import Trace

_MOST_LISTED = 60
_TEMPLATE = """\
# Run this with `tracer campaign {file} -o runs.db`. Paths count from this file's folder.
format = {version}

# Golden runs of one program. Every experiment runs on each.
inputs = {inputs}

# The environment that the program controls: the one that the golden runs were recorded with.
{simulator}

# What `tracer graph` shows: variables, with wildcards. None means every variable of own code.
probes = []
# A variable to take times from, in graphs and in `time=` triggers.
# clock = "ticks"

# What counts as a failure. Without these, it is any difference in the output or the exit status.
[failure]
# tolerance = 1e-6                   # numbers may be off by this much of their size
# absolute_tolerance = 0.01
# ignore_lines = ["^elapsed"]        # regular expressions
# ignore_outputs = ["stderr"]
# check = "checks.py:is_acceptable"  # given the golden and the faulty outputs, where they differ
# detect_functions = ["on_error"]
# detect_statuses = [3]
# hang_steps = 1_000_000

[[experiment]]
name = "encodings"
model = "encoding"
# Functions, source files or libraries. None means own code.
{functions}targets = []
sample = 2000  # or `margin = 1`, in percentage points; without either, every fault
seed = 0

[[experiment]]
name = "destinations"
model = "dest"
margin = 2
"""
_VARIABLES = """
[[experiment]]
name = "variables"
model = "var"
# Variables, members and elements, with wildcards. None means all.
{variables}targets = []
# bit=N, bit=* for each bit, mask=, stuck0=, stuck1=, value= or add=. Stuck bits are held with for=STEPS or for=ever.
errors = ["bit=*"]
# on=write or on=read, with hit=N, or hit=* for each; at=file.c:LINE,hit=N; step=N; time=T.
# every=K repeats a fault, and times=N bounds the repeats.
triggers = ["on=write,hit=*"]
sample = 2000
"""


def _listed(names: Iterable[str]) -> str:
    known = list(dict.fromkeys(names))
    text = f"This program has {', '.join(known[:_MOST_LISTED])}{' and more' if known[_MOST_LISTED:] else ''}."
    return (
        "".join(f"# {line}\n" for line in textwrap.wrap(printable(text), 116, break_long_words=False)) if known else ""
    )


def write_plan(goldens: Sequence[Trace], output: PathName, simulator: Plugin | None = None) -> None:
    """It never replaces a file. A simulator is written only if it is named here."""
    if os.path.lexists(output):
        raise BadInput(f"{output} exists: choose another name, or remove it")
    if Path(output).suffix.lower() != ".toml":
        raise BadInput(f"an experiment file's name ends in .toml, and {output} does not")
    require_one_program(goldens)
    for golden in goldens:
        require_same(simulator, golden.summary.simulator, golden.path, "--simulator")
    folder, program, variables = Path(output).resolve().parent, Program.of(goldens[0]), Variables.of(goldens[0])

    def quoted(path: PathName) -> str:
        return json.dumps(printable(os.path.relpath(path, folder)), ensure_ascii=False)

    addresses = np.unique(goldens[0].code.instructions["address"])
    functions = filter(None, map(program.function_at, addresses[program.own_code().contains(addresses)].tolist()))
    text = _TEMPLATE.format(
        file=printable(Path(output).name),
        version=FORMAT_VERSION,
        inputs=f"[{', '.join(quoted(golden.path) for golden in goldens)}]",
        simulator=f"simulator = {quoted(str(simulator))}" if simulator else '# simulator = "plant.py:Plant"',
        functions=_listed(functions),
    )
    if stored := [variable.name for variable in variables.all if variable.placements]:
        text += _VARIABLES.format(variables=_listed(stored))
    with replacing(output) as file:
        file.write(text.encode())
