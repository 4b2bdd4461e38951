"""Traces hold what the real processor does, and the same each time."""

import os
import signal
import subprocess
import sys
import time

import pytest

from benchmarks.workloads import workload
from tests.programs import ROOT, build, run_tracer, tracer_command
from tests.real_cpu import RealProcess
from tracer.binary.program import Program
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.process import End
from tracer.record import record
from tracer.steps import steps
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.file import Trace
from tracer.trace.summary import Scope
from tracer.trace.tables import BY_BARE_STEPS


def real_value(real, isa, operand, before_top):
    """An operand as the real processor now has it."""
    if operand.address is not None:
        return int.from_bytes(real.read(operand.address, operand.size), "little")
    if operand.name.startswith("st"):
        return real.floating_point()[f"fp{before_top % 8}"]
    word, shift, size = isa.register(operand.name)
    name = isa.word_names[word]
    state = real.floating_point() if name.startswith(("xmm", "fp", "mx")) else real.registers()
    return state[name if name in state else "r" + name[1:]] >> shift & (1 << 8 * size) - 1


@pytest.mark.parametrize("name", ["calc", "solve", "tree"])
@pytest.mark.parametrize("flags", ["-O0 -static", "-O2 -static", "-O2 -pie"])
@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.sweep
def test_own_code_runs_as_on_the_real_processor(recorded, tmp_path, name, flags, bits):
    """Each result must be the same, unless the step read something that already differed: a library left it."""
    trace = recorded(name, bits, flags, 0.05 if name != "solve" or "O2" in flags else 0.3)
    program, isa = Program.of(trace), isa_named(trace.summary.launch.isa)
    own, compared, left = program.own_code(), 0, 0
    (tmp_path / "stdin").write_bytes(trace.stdin)
    with open(tmp_path / "stdin") as stdin, open(tmp_path / "stdout", "w") as stdout:  # noqa: SIM117
        with RealProcess(trace.summary.launch.argv, stdin, stdout) as real:
            real.run_to(program.resolve("main"))
            for step in list(steps(trace, within=own))[:2500]:
                while not own.holds(real.registers()["pc"]):
                    assert real.step() == signal.SIGTRAP
                assert real.registers()["pc"] == step.pc
                operands = [o for o in step.operands if not o.bookkeeping and o.name not in ("fpsw", "flags")]
                plain = [o for o in operands if not o.name.startswith("st")]
                same_inputs = all(real_value(real, isa, o, 0) == o.before for o in plain if o.read)
                real.step()
                if not same_inputs:
                    left += 1
                    continue
                for operand in (o for o in plain if o.written):
                    mask = (1 << 64) - 1 if operand.name.startswith("xmm") and "sd" in step.text else -1
                    assert (real_value(real, isa, operand, 0) ^ operand.after) & mask == 0, (step, operand)
                if step.text.startswith("fld ") and step.operands[0].address:
                    [pushed] = [o for o in operands if o.written]
                    assert real_value(real, isa, pushed, real.floating_point()["fpsw"] >> 11) == pushed.after
                for lane in isa.lanes(step.encoding, step.pc):
                    if lane.name == "flags" and not lane.reads:
                        [flags] = [o for o in step.operands if o.name == "flags"]
                        assert (real.registers()["flags"] ^ flags.after) & lane.writes & ~lane.undefined == 0, step
                compared += 1
    assert compared > 300 and left < compared / 10


@pytest.mark.parametrize("bits", [32, 64])
def test_lanes_account_for_every_register(recorded, bits):
    """The recorder checks its registers against the emulator's at each chunk, and notes any that it missed."""
    for name in ("solve", "words"):
        trace = recorded(name, bits, "-O2 -pie", 1.5)
        assert trace.chunk_count > 4
        assert not any((chunk.changes["by"] == BY_BARE_STEPS).any() for chunk in trace.chunks())


def test_recording_twice_gives_the_same_file(tmp_path):
    work = workload("calc", flags="-O2 -pie", scale=0.2)
    (tmp_path / "stdin").write_bytes(work.stdin)
    first = run_tracer("record", "-o", tmp_path / "a", "--stdin", tmp_path / "stdin", "--", *work.command)
    second = run_tracer("record", "-o", tmp_path / "b", "--stdin", tmp_path / "stdin", "--", *work.command)
    native = subprocess.run(work.command, input=work.stdin, capture_output=True).stdout.decode()
    assert first.stdout == second.stdout == native
    assert "libc.so.6" in first.stderr
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize("scope", [Scope(("term",)), Scope((), CHUNK_STEPS - 50, CHUNK_STEPS + 50)])
def test_a_limited_recording_has_the_same_steps_and_operands(recorded, tmp_path, scope):
    whole, work = recorded("calc", scale=1), workload("calc")
    limited = record(tmp_path / "limited", work.command, stdin=work.stdin, scope=scope)
    pairs = list(zip(steps(whole), steps(limited), strict=True))
    assert all(one.pc == other.pc for one, other in pairs)
    kept = [(one, other) for one, other in pairs if not other.bare]
    assert all(one == other for one, other in kept)
    function = Program.of(whole).function_at
    wanted = [
        one
        for one, _ in pairs
        if (function(one.pc) == "term" if scope.functions else scope[1] <= one.number < scope[2])
    ]
    assert [one for one, _ in kept] == wanted and len(kept) >= 100


def test_max_steps_cuts_a_run_short_and_it_is_no_golden_run(tmp_path, tracer):
    trace = record(tmp_path / "cut", workload("sort").command, max_steps=CHUNK_STEPS)
    assert (trace.summary.steps, trace.summary.ending.kind, trace.chunk_count) == (CHUNK_STEPS, End.STEP_LIMIT, 1)
    assert "cut short" in tracer("inject", trace.path, "-o", tmp_path / "inj", status=2)


def test_a_guest_changes_nothing_on_the_host(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for name in ("changed", "renamed", "deleted"):
        (tmp_path / "work" / name).write_text(name)
    trace = record(tmp_path / "golden", [build("vandal.c")])
    assert trace.outputs["stdout"] == b"changed, moved, gone\n"
    assert {path.name: path.read_text() for path in (tmp_path / "work").iterdir()} == {
        n: n for n in ("changed", "renamed", "deleted")
    }


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "no such file"),
        (b"#!/bin/sh\necho\n", "script"),
        (b"\xcf\xfa\xed\xfe" + bytes(100), "Mach-O"),
        (b"MZ" + bytes(200), "Windows"),
        (b"\x7fELF\2\1\1" + bytes(9) + b"\2\0\x2b\0" + bytes(100), "SPARC"),
    ],
)
def test_what_is_no_program_is_refused(tmp_path, tracer, contents, message):
    if contents:
        (tmp_path / "p").write_bytes(contents)
        (tmp_path / "p").chmod(0o755)
    assert message.lower() in tracer("record", "-o", tmp_path / "g", "--", tmp_path / "p", status=2).lower()
    assert not (tmp_path / "g").exists()


def test_only_a_trace_is_replaced(tmp_path, tracer):
    command, output = workload("sort", scale=0.1).command, tmp_path / "out"
    output.write_text("notes")
    assert "not a trace" in tracer("record", "-o", output, "--stdin", os.devnull, "--", *command, status=2)
    assert output.read_text() == "notes"
    output.unlink()
    for _ in range(2):
        tracer("record", "-o", output, "--stdin", os.devnull, "--", *command)
    assert os.listdir(tmp_path) == ["out"]


def test_a_cut_off_or_damaged_trace_is_refused(recorded, tmp_path, tracer):
    data = recorded("sort").path.read_bytes()
    for length in (25, 1000, len(data) - 1):
        (tmp_path / "t").write_bytes(data[:length])
        assert "cut off" in tracer("show", tmp_path / "t", status=2)
    (tmp_path / "t").write_bytes(data[:100] + bytes(8) + data[108:])
    assert "damaged" in tracer("show", tmp_path / "t", status=2)
    assert "not a trace" in tracer("show", __file__, status=2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_recording_keeps_the_old_trace(recorded, tmp_path, number):
    (tmp_path / "golden").write_bytes(recorded("sort").path.read_bytes())
    command = tracer_command("record", "-o", tmp_path / "golden", "--", *workload("cipher", scale=1e5).command)
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as running:
        while not any(path.stat().st_size > 100_000 for path in tmp_path.glob(".partial-*")):
            assert running.poll() is None
            time.sleep(0.05)
        running.send_signal(number)
        assert (running.wait(), running.stderr.read()) == (130, "tracer: interrupted\n")
    assert os.listdir(tmp_path) == ["golden"] and Trace(tmp_path / "golden").digest == recorded("sort").digest


def test_help_does_not_import_the_emulator():
    script = "import sys; from tracer_cli.main import run; run(['--help']); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stdout.split()
    assert "campaign" in words and not {"unicorn", "qiling", "numba", "numpy"} & set(words)


def test_fast_math_is_refused_only_where_it_would_flush_a_result(tmp_path):
    program = build("underflow.c", 64, "-Ofast")
    native = subprocess.run([program, "126"], capture_output=True).stdout
    assert record(tmp_path / "golden", [program, "126"]).outputs["stdout"] == native
    with pytest.raises(BadInput, match=r"underflow\.c:7.*-ffast-math"):
        record(tmp_path / "golden", [program, "127"])
