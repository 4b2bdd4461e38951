"""Single trials, on a program whose faults have outcomes known by reading it."""

import os
import signal
import subprocess

import pytest

from injector.criteria import Criteria
from injector.faults import Dest, parse_fault, parse_trial
from injector.golden import Golden
from injector.inject import emit, inject
from propagate.outcome import signal_name
from tests.programs import build
from tracer.errors import BadInput
from tracer.plugins import Plugin
from tracer.record import record
from tracer.steps import steps

pytestmark = pytest.mark.usefixtures("analysed_once")


@pytest.fixture(scope="module", params=[32, 64])
def golden(request, tmp_path_factory):
    return record(tmp_path_factory.mktemp("sum") / "golden", [build("sum.c", request.param, "-static")])


@pytest.fixture
def trial(golden, tmp_path):
    return lambda *faults, **criteria: inject(golden, tmp_path / "faulty", faults, Criteria(**criteria))


def verdict(trace):
    return trace.summary.trial.outcome, trace.summary.trial.detail


@pytest.mark.parametrize(
    ("fault", "total"),
    [
        ("dest:at=load,hit=2,bit=5", 96),
        ("dest:at=load,hit=2,operand=CH,bit=0", 320),
        ("dest:at=load,value=0", 48),
        ("dest:at=load,add=-6,every=2", 52),
        ("dest:at=load,hit=2,stuck1=0x11,every=1,times=2", 66),
        ("dest:at=load,hit=3,bit=0,every=1", 66),
        ("dest:at=load,hit=4,bit=0,every=1", 65),
        ("reg:name=ecx,at=add,hit=2,stuck1=1,for=30", 67),
        ("dest:at=load,stuck0=0x30", 48),
        ("dest:at=load,mask=0x3;dest:at=load,hit=4,mask=0x4", 71),
        ("dest:at=dead,bit=3", 64),
        ("encoding:at=load,bit=8", 68),
        ("encoding:at=load,hit=3,bit=8", 65),
        ("encoding:at=load,hit=1,every=3,bit=8", 66),
        ("encoding:at=add,bit=3", 16),
        ("encoding:at=load,bit=8;encoding:at=load,bit=9", 76),
        ("reg:name=ecx,at=add,hit=4,bit=0", 65),
    ],
)
def test_a_fault_changes_the_total_as_the_source_says(trial, fault, total):
    faulty = trial(fault)
    assert faulty.outputs["stderr"] == b"log %d\n" % total
    assert verdict(faulty) == (("benign", "") if total == 64 else ("sdc", "stdout"))


def test_it_says_what_changed_and_when(golden, tracer, tmp_path):
    second = [
        step
        for step in steps(golden)
        if step.text == "mov ecx, 0x10" and step.pc == Golden(golden).program.resolve("load")
    ][1]
    said = tracer("inject", golden.path, "-o", tmp_path / "f", "dest:at=load,hit=2,bit=5")
    assert "ecx: 0x10 became 0x30" in said and f"step {second.number}," in said and "outcome: sdc" in said
    [row] = tracer("show", tmp_path / "f", "--json", "--steps", f"{second.number}:{second.number + 1}").splitlines()
    assert '"after": "0x30"' in row
    assert "`add eax, ecx` became `or eax, ecx`" in tracer(
        "inject", golden.path, "-o", tmp_path / "f", "encoding:at=add,bit=3"
    )


@pytest.mark.parametrize(
    "fault",
    [
        "encoding:at=never,bit=0",
        "dest:at=load,hit=5,bit=0",
        "dest:step=99999999,bit=0",
        "mem:address=0x10,step=5,bit=0",
    ],
)
def test_a_fault_that_never_takes_effect_is_inactive(trial, fault):
    faulty = trial(fault)
    assert verdict(faulty) == ("inactive", "") and faulty.summary.trial.faults[0].step is None


def test_a_crash_in_the_faulty_instruction_has_latency_0(golden, tracer, tmp_path):
    said = tracer("inject", golden.path, "-o", tmp_path / "f", "encoding:at=add,value=0x0b0f")
    assert "outcome: crash (SIGILL), invalid encoding, latency 0" in said


def test_a_hang_keeps_its_trace_to_the_budget(trial):
    faulty = trial("encoding:at=add,value=0xfeeb", hang_steps=70_000)
    assert verdict(faulty) == ("hang", "") and faulty.summary.steps == 70_000
    assert next(steps(faulty, -1)).text.startswith("jmp")


def test_emitted_executables_do_natively_what_we_say(golden, trial, tmp_path):
    run = Golden(golden)
    # Flips in these change only registers and constants, so they are safe to run outside a sandbox.
    faults = [f"encoding:at={label},bit={bit}" for label in ("load", "dead") for bit in (2, 8, 20, 39)]
    for fault in faults:
        emit(golden, tmp_path / "p", [fault])
        native, ours = (
            subprocess.run(["setarch", "-R", tmp_path / "p"], capture_output=True, env={"PATH": os.defpath}),
            trial(fault),
        )
        if native.returncode < 0:
            assert verdict(ours) == ("crash", signal_name(-native.returncode))
        else:
            assert (native.stdout, native.returncode) == (ours.outputs["stdout"], ours.summary.ending.status)
    emit(golden, tmp_path / "p", ["encoding:at=add,value=0x0b0f"])
    assert subprocess.run([tmp_path / "p"]).returncode == -signal.SIGILL
    with pytest.raises(BadInput, match="original program"):
        emit(golden, run.summary.launch.executable, faults[:1])
    with pytest.raises(BadInput, match="only an encoding fault"):
        emit(golden, tmp_path / "p", ["dest:at=load,bit=0"])


def test_criteria(trial, tmp_path):
    small, large, copy = "dest:at=load,bit=0", "dest:at=load,bit=20", "dest:at=guard,bit=1"
    assert verdict(trial(small, tolerance=0.001)) == ("sdc", "stderr")
    assert verdict(trial(small, tolerance=0.001, ignore_outputs=("stderr",))) == ("benign", "")
    assert verdict(trial(small, tolerance=0.0001, ignore_outputs=("stderr",))) == ("sdc", "stdout")
    assert verdict(trial(small, absolute_tolerance=1)) == ("benign", "")
    assert verdict(trial(large, ignore_lines=("^mean",))) == ("sdc", "stderr")
    assert verdict(trial(large, ignore_lines=("^mean", r"log \d"))) == ("benign", "")
    assert verdict(trial(copy)) == ("crash", "exit=9")
    assert verdict(trial(copy, detect_statuses=(9,))) == ("detected", "exit=9")
    assert verdict(trial(copy, detect_functions=("alarm_raised",))) == ("detected", "alarm_raised")
    (tmp_path / "c.py").write_text(
        "def short(golden, faulty):\n    return len(faulty['stdout']) == len(golden['stdout'])\n"
    )
    check = Plugin.read(f"{tmp_path}/c.py:short")
    assert (verdict(trial(small, check=check))[0], verdict(trial(large, check=check))[0]) == ("benign", "sdc")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["encoding:at=load+1,bit=0"], "names no instruction: it lies inside `mov ecx, 0x10`"),
        (["encoding:at=never+2,bit=0"], "names no instruction"),
        (["encoding:at=0x10,bit=0"], "names no instruction"),
        (["encoding:at=laod,bit=0"], "load"),
        (["encoding:at=load,bit=40"], "bits 0 to 39"),
        (["encodng:at=load,bit=0"], "did you mean encoding"),
        (["dest:at=load"], "exactly one of bit="),
        (["dest:bit=1"], "at=, step= or time="),
        (["dest:at=load,hit=0,bit=1"], "counts from 1"),
        (["dest:at=load,operand=ebx,bit=1"], "operand= may be ecx"),
        (["dest:at=add,operand=flags,bit=1"], "only flag bits 0, 2, 4, 6, 7, 11"),
        (["dest:at=load,value=0x100000000"], "does not fit"),
        (["dest:at=load,bit=one"], "not a whole number"),
        (["reg:name=foo,step=1,bit=0"], "no register foo"),
        (["--detect-function", "main"], "golden run reaches main"),
        (["--hang-steps", "5"], "less than the recorded run's"),
        (["--ignore-lines", "("], "no regular expression"),
    ],
)
def test_bad_faults_get_one_message(golden, tracer, tmp_path, arguments, message):
    assert message in tracer("inject", golden.path, "-o", tmp_path / "f", *arguments, status=2)
    assert not list(tmp_path.iterdir())


def test_the_golden_run_is_not_replaced_by_its_trial(golden, tracer, tmp_path):
    (tmp_path / "link").hardlink_to(golden.path)
    for name in (golden.path, tmp_path / "link"):
        assert "is an input of this command" in tracer("inject", golden.path, "-o", name, status=2)


def test_a_fault_has_one_text():
    fault = parse_fault(' DEST: Bit=5 , AT="f<a, b>;#+0x4", operand=EAX, hit=02')
    assert fault == Dest(at="f<a, b>;#+0x4", hit=2, operand="eax", bit=5)
    assert str(fault) == 'dest:at="f<a, b>;#+0x4",hit=2,operand=eax,bit=5'
    assert parse_trial(f"{fault};{fault}") == (fault, fault)


def test_a_later_step_stands_for_the_golden_runs_instruction_and_hit(golden, trial):
    first = "reg:name=esi,step=0,stuck0=1"
    by_hit = trial(first, "dest:at=load,hit=2,bit=5").summary.trial.faults[1]
    assert trial(first, f"dest:step={by_hit.step},bit=5").summary.trial.faults[1][1:] == by_hit[1:]
    # With no way on to that instruction, whatever runs at that step is left alone.
    derailed = trial("encoding:at=load,mask=0xff", f"dest:step={by_hit.step},bit=5").summary.trial.faults[1]
    assert derailed.step is None


@pytest.mark.parametrize("fault", [";", "mem:address=0x400000,size=0,step=1,bit=0"])
def test_a_fault_that_changes_nothing_is_refused(trial, fault):
    with pytest.raises(BadInput):
        trial(fault)
