"""The Python view of a trace, `show` and `maps`, on a program whose run is known from its source."""

import json
import os
import sys
from itertools import accumulate

import numpy as np
import pytest

from tests.native import code_mappings, output
from tests.programs import ROOT, build
from tracer.accesses import calls, memory_accesses
from tracer.binary.program import Program
from tracer.binary.variables import Variables
from tracer.errors import BadInput
from tracer.record import record
from tracer.steps import kernel_events, mappings_at, register_words_at, registers_at, steps
from tracer.trace.summary import Scope
from tracer_cli.main import run

SUMS = list(accumulate(range(5001)))


@pytest.fixture(scope="module", params=[64, 32])
def trace(request, tmp_path_factory):
    return record(tmp_path_factory.mktemp("steps") / "golden", [build("tally.c", request.param)])


def printed(capsys, *arguments):
    assert run(list(map(str, arguments))) == 0
    return capsys.readouterr().out.splitlines()


def test_steps_and_columns_show_every_write_of_the_sum(trace):
    program = Program.of(trace)
    total = program.resolve("total")
    operands = [(step.number, o) for step in steps(trace, within=program.select(["add"])) for o in step.operands]
    writes = [(number, o.before, o.after) for number, o in operands if o.address == total and o.written]
    assert [after for *_, after in writes] == SUMS[1:]
    assert [before for _, before, _ in writes] == SUMS[:-1]
    columns = [
        np.stack([a.step, a.before, a.after], 1)[a.written & (a.address == total)] for a in memory_accesses(trace)
    ]
    assert list(map(tuple, np.concatenate(columns).tolist())) == writes


def test_a_wide_operand_is_whole(trace):
    program = Program.of(trace)
    wide, late = program.resolve("wide"), steps(trace, -5000, within=program.select(["main"]))
    (stored,) = (o for step in late for o in step.operands if o.address == wide and o.written)
    assert (stored.size, stored.before, stored.after) == (10, 0x3FFFC << 60, 0x4000A << 60)


def test_calls_and_returns_pair_up(trace):
    program = Program.of(trace)
    assert sum(np.sum(rows.target == program.resolve("add")) for rows in calls(trace)) == 5000
    returns = np.concatenate([rows.target[rows.is_return] for rows in calls(trace, within=program.select(["add"]))])
    assert [program.function_at(int(target)) for target in returns] == ["main"] * 5000


def test_registers_agree_with_operands_and_place_locals(trace):
    for step in list(steps(trace, -40000))[::997]:
        registers = registers_at(trace, step.number)
        assert registers["pc"] == step.pc
        assert all(registers[o.name] == o.before for o in step.operands if o.name in registers)
    variables, program = Variables.of(trace), Program.of(trace)
    amount, size = variables.find("amount").variable, program.executable.elf.elfclass // 8
    *_, read = (
        s
        for s in steps(trace, -5000, within=program.select(["add"]))
        for o in s.operands
        if o.address and o.read and o.before == 5000
    )
    (placement,) = amount.placements_at(read.pc)
    assert placement.evaluate(register_words_at(trace, read.number), None, size) in [o.address for o in read.operands]


def test_system_calls_and_maps(trace, capsys):
    (write,) = (event for event in kernel_events(trace) if event.name == "write")
    assert (write.result, next(steps(trace, write.step)).events) == (5, (write,))
    assert not any("libc" in mapping.name for mapping in mappings_at(trace, 0))
    mapped = next(e.step for e in kernel_events(trace) if any("libc" in m.name for m in e.mappings or ()))
    assert ["libc" in str(mappings_at(trace, step)) for step in (mapped, mapped + 1)] == [False, True]
    own = code_mappings(trace.summary.launch.executable)[0]
    assert any(line.startswith(f"{own.start:08x}-{own.end:08x} r-xp") for line in printed(capsys, "maps", trace.path))
    with pytest.raises(BadInput, match="has no step"):
        mappings_at(trace, trace.summary.steps + 1)


def test_show(trace, capsys):
    last = list(map(json.loads, printed(capsys, "show", trace.path, "--steps", "-10:", "--json")))
    assert [row["step"] for row in last] == list(range(trace.summary.steps - 10, trace.summary.steps))
    assert last[-1]["events"][0]["name"] == "exit_group"
    text = "\n".join(printed(capsys, "show", trace.path, "--function", "add", "--steps", "-5000:"))
    assert "add (tally.c:7):" in text
    assert f"[total]={SUMS[-2]:#x}->{SUMS[-1]:#x}" in text
    assert text.endswith("exit status 3")
    assert printed(capsys, "show", trace.path, "--steps", "5:5") == []
    assert run(["show", str(trace.path), "--steps", "5"]) == run(["show", str(trace.path), "--function", "ad"]) == 2


def test_bare_and_faulted_steps(tmp_path):
    crashed = record(tmp_path / "crashed", [build("tally.c"), "crash"], scope=Scope(("main",)))
    first, last = next(steps(crashed)), next(steps(crashed, -1))
    assert (first.bare, first.operands, last.bare, last.faulted) == (True, (), False, True)
    assert [(o.address, o.written) for o in last.operands if o.name == "mem"] == [(16, False)]
    assert not any(16 in rows.address for rows in memory_accesses(crashed))
    with pytest.raises(BadInput, match="without operands"):
        registers_at(crashed, 0)


def test_the_example_tool(trace, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.fspath(ROOT))
    text = output(sys.executable, ROOT / "examples" / "tools" / "profile_run.py", trace.path)
    assert "5000 calls of add\n" in text
    assert "5000 writes to total\n" in text
