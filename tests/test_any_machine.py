"""The machine and the kernel on the instruction sets that describe themselves as data."""

import random
import subprocess
from signal import SIGBUS

import pytest

from benchmarks.workloads import workload
from injector.machines import machine_for
from tests.campaigns import rows_of
from tests.programs import TOOLCHAINS, build
from tracer.errors import BadInput
from tracer.machine.snapshots import Snapshots
from tracer.process import End
from tracer.record import record
from tracer.trace.tables import REGISTER
from tracer.words import unsigned

BUILDS = [("aarch64",), ("riscv64",), ("arm",), ("arm", "-marm")]
every_build = pytest.mark.parametrize("how", BUILDS, ids=" ".join)


def recorded(folder, how, *flags):
    program = build("portable_linux.c", *how, "-O2", *flags)
    return program, record(folder / "trace", [program], sysroot=TOOLCHAINS[how[0]].sysroot)


@every_build
@pytest.mark.parametrize("linking", ["-static", "-pie"])
@pytest.mark.sweep
def test_files_and_signals_are_as_under_qemu(tmp_path, how, linking):
    program, trace = recorded(tmp_path, how, linking)
    toolchain = TOOLCHAINS[how[0]]
    oracle = subprocess.run([*toolchain.qemu, "-L", toolchain.sysroot, program], capture_output=True)
    assert b"caught" in oracle.stdout
    assert (trace.outputs["stdout"], trace.summary.ending.status) == (oracle.stdout, oracle.returncode)


def test_a_missing_loader_names_the_sysroot(tmp_path):
    with pytest.raises(BadInput, match=r"ld-linux-riscv64.*--sysroot, such as /usr/riscv64-linux-gnu"):
        record(tmp_path / "trace", [build("portable_linux.c", "riscv64", "-O2", "-pie")])


def replaying(trace):
    return machine_for(trace)


def states(trace, words):
    """The address, mode and registers before each step, from the recorded operands alone."""
    code = trace.code
    for chunk in trace.chunks():
        registers, cells = chunk.registers.tolist(), chunk.cells.tolist()
        changes = chunk.changes[chunk.changes["place"] == REGISTER][["step", "where", "after"]].tolist()[::-1]
        for offset, row in enumerate(code.instructions[chunk.instructions]):
            while changes and changes[-1][0] <= chunk.first_step + offset:
                _, word, registers[word] = changes.pop()
            yield int(row["address"]), int(row["mode"]), [unsigned(registers[word]) for word in words]
            places = code.lanes["place"][row["first_lane"] :][: row["lanes"]].tolist()
            for cell, place in enumerate(places, chunk.first_cells[offset]):
                before, after, word = cells[cell]
                if place == REGISTER and after != before:
                    registers[word] = after


@every_build
def test_the_fast_engine_stops_anywhere_in_the_recorded_state(tmp_path, how):
    """Stops fall inside IT blocks too, and a snapshot is taken at each."""
    _, trace = recorded(tmp_path, how, "-static")
    machine = replaying(trace)
    words = [word for word, name in enumerate(machine.isa.word_names) if name not in ("", "pc")]
    expected, snapshots = list(states(trace, words)), Snapshots(machine, 0)
    in_it_blocks = [step for step, (_, mode, _) in enumerate(expected) if mode > 1]
    assert bool(in_it_blocks) == (how[0] == "arm")
    stops = sorted({*random.Random(8).sample(range(1, len(expected)), 200), *in_it_blocks[::7]})

    def check(step):
        assert machine.run(step) is None
        state = machine.thread.pc, machine.thread.mode, [machine.processor.word(word) for word in words]
        assert (step, state) == (step, expected[step])

    for step in stops:
        check(step)
        snapshots.add_checkpoint()
    for checkpoint in range(len(stops) - 3, -1, -2):
        snapshots.restore(checkpoint)
        check(stops[checkpoint + 2])
    snapshots.restore(0)
    assert (machine.run(), machine.thread.steps) == (trace.summary.ending, trace.summary.steps)


@pytest.mark.parametrize("arguments", [[], ["one"], ["one", "two"]], ids=str)
def test_it_blocks_and_modes_in_both_engines(tmp_path, arguments):
    command = [build("thumb_corners.S", "arm", "-static", "-nostdlib", compiler="arm-linux-gnueabihf-gcc"), *arguments]
    trace = record(tmp_path / "trace", command)
    ending, steps = trace.summary.ending, trace.summary.steps
    assert (ending.kind, ending.status) == ((End.SIGNAL, SIGBUS) if arguments else (End.EXIT, 2 + 32 + 4 + 32 + 24))
    assert subprocess.run([*TOOLCHAINS["arm"].qemu, *command]).returncode == (-SIGBUS if arguments else ending.status)
    machine = replaying(trace)
    snapshots = Snapshots(machine, 0)
    for step, (address, mode, _) in enumerate(states(trace, [])):
        snapshots.restore(0)
        assert (machine.run(step), machine.thread.pc, machine.thread.mode) == (None, address, mode)
        assert (machine.run(), machine.thread.steps) == (ending, steps)


@every_build
@pytest.mark.parametrize("model", ["encoding", "dest"])
@pytest.mark.sweep
def test_shortcuts_change_nothing(tmp_path, how, model):
    work = workload("solve", how[0], " ".join(["-O2 -static", *how[1:]]), scale=0.3)
    golden, plan = record(tmp_path / "golden", work.command), {"model": model, "sample": 400}
    rows = rows_of(golden, tmp_path / "quick.db", **plan)
    assert rows == rows_of(golden, tmp_path / "plain.db", shortcuts=False, **plan)
    assert {"crash", "sdc", "benign"} <= {row.outcome for row in rows}
