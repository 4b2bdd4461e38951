"""Where an emulator is apt to differ from Linux on a real processor, both of our engines do as the real one does."""

import re
import subprocess
from pathlib import Path
from signal import SIGFPE

import pytest

from injector.campaign.campaign import run_campaign
from injector.campaign.plan import Plan
from injector.inject import inject
from injector.machines import machine_for
from propagate.outcome import Outcome
from tests.programs import GUESTS, build
from tests.real_cpu import CONT, RealProcess
from tracer.errors import BadInput
from tracer.process import Cause, End
from tracer.record import record
from tracer.words import unsigned

BITS = pytest.mark.parametrize("bits", [32, 64])
CRASHES = {
    Cause.UNMAPPED: "unmapped descriptor-table exit-sentinel off-the-end across-the-end fstp-tbyte fldcw-unmapped "
    "rep-off-the-end",
    Cause.NO_READ_PERMISSION: "no-read",
    Cause.NO_WRITE_PERMISSION: "no-write fxsave",
    Cause.NO_EXECUTE_PERMISSION: "run-stack run-heap",
    Cause.PRIVILEGED_INSTRUCTION: "hlt cli fxrstor-reserved",
    Cause.IO_INSTRUCTION: "in out",
    Cause.INVALID_ENCODING: "ud2 lock-mov lock-bt",
    Cause.DIVIDE_ERROR: "divide",
    Cause.ABORT: "abort",
    Cause.SOFTWARE_INTERRUPT: "int0 int6",
    Cause.MISALIGNED_ACCESS: "movaps xsave fxrstor-misaligned alignment-check",
    Cause.BAD_SEGMENT: "bad-selector null-segment write-through-cs",
    Cause.NON_CANONICAL_ADDRESS: "high-bit high-bit-stack",
}
ONLY = {"null-segment": 32, "write-through-cs": 32, "high-bit": 64, "high-bit-stack": 64}
RESULTS = (
    "second-divide flags-across-handler bt-flags fcomi-flags second-test hints self-modifying control-words empty-x87 "
    "full-x87 compare-predicate fisttp fbstp fyl2x fprem short-enter umip"
)


def traps(bits, *flags):
    return build("traps.c", bits, "-w", "-lm", *(flags or ["-static"]), *["-mno-red-zone"] * (bits == 64))


def record_on_both_engines(tmp_path, command):
    """Recording steps each instruction, and a replay counts blocks."""
    trace = record(tmp_path / "trace", command)
    fast = machine_for(trace)
    assert (fast.run(trace.summary.steps + 1), fast.thread.steps, fast.outputs()) == (
        trace.summary.ending,
        trace.summary.steps,
        trace.outputs,
    )
    last = trace.code.instructions["address"][trace.instructions(trace.chunk_count - 1)[-1]]
    assert fast.thread.last_pc == last
    return trace, unsigned(last)


@pytest.mark.parametrize(
    ("case", "bits", "cause"),
    [
        (case, bits, cause)
        for cause, cases in CRASHES.items()
        for case in cases.split()
        for bits in (32, 64)
        if ONLY.get(case, bits) == bits
    ],
)
def test_crashes(tmp_path, case, bits, cause):
    command = [str(traps(bits)), case]
    trace, pc = record_on_both_engines(tmp_path, command)
    with RealProcess(command) as real:
        signal, real_pc = real.resume(CONT), real.registers()["pc"]
    assert trace.summary.ending[:3] == (End.SIGNAL, signal, cause)
    if case not in ("abort", "run-heap"):  # a signal that is sent comes after its call; the heap depends on the CPU
        assert pc == real_pc


@BITS
@pytest.mark.parametrize("case", RESULTS.split())
def test_results(tmp_path, case, bits):
    if case == "umip" and " umip" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor shows its own tables")
    command = [traps(bits), case]
    trace, _ = record_on_both_engines(tmp_path, command)
    assert trace.outputs["stdout"] == subprocess.run(command, capture_output=True, check=True).stdout
    assert trace.summary.ending[:2] == (End.EXIT, 0)


@BITS
def test_each_iteration_of_a_rep_is_a_step_and_so_is_none(tmp_path, bits):
    one, five = (record_on_both_engines(tmp_path, [traps(bits), "rep", n])[0].summary.steps for n in "15")
    assert five - one == 4
    assert record_on_both_engines(tmp_path, [traps(bits), "rep", "0"])[0].summary.steps <= one


def campaign_rows(tmp_path, golden, faults):
    (tmp_path / "faults").write_text("\n".join(faults))
    return list(run_campaign(golden, tmp_path / "runs.db", Plan(fault_file=tmp_path / "faults"), jobs=1).rows())


def test_another_exit_status_is_a_crash(tmp_path):
    golden = record(tmp_path / "golden", [build("x87_exceptions.c", 64, "-static"), "add", "1", "1", "37f"])
    [row] = campaign_rows(tmp_path, golden, ["reg:name=edi,at=exit,bit=1"])
    assert (row.outcome, row.detail, row.cause) == (Outcome.CRASH, "exit=2", str(Cause.EXIT_STATUS))


@pytest.mark.parametrize(
    "operation",
    [
        *("add 1 2", "add 1 1e-30", "add 1e-310 0", "multiply 3 5", "multiply 0.1 0.3", "multiply inf 0"),
        *("divide 6 3", "divide 1 3", "divide 1 0", "divide 0 0", "divide-into 0 1", "divide-into 1 0"),
        *("divide-pop 0 1", "divide-pop 1 0", "compare nan 1", "quiet-compare nan 1", "to-float 0.5 0"),
        *("to-float 0.1 0", "to-integer 7 0", "to-integer 7.5 0", "to-integer 1e20 0", "underflow 0 0"),
        *("restore 0 0", "restore-raised 0 0"),
    ],
)
def test_unmasking_an_x87_exception_traps_if_it_was_raised(tmp_path, operation):
    command = [build("x87_exceptions.c", 32, "-static"), *operation.split()]
    golden = record(tmp_path / "golden", [*command, "37f"])
    faults = [f"reg:name=eax,at=unmask,bit={bit}" for bit in range(6)]
    rows = campaign_rows(tmp_path, golden, faults)
    native = [subprocess.run([*command, f"{0x37F ^ 1 << bit:x}"]).returncode for bit in range(6)]
    expected = {0: (Outcome.BENIGN, ""), -SIGFPE: (Outcome.CRASH, "SIGFPE")}
    assert [(row.outcome, row.detail) for row in rows] == [expected[status] for status in native]
    recorded = inject(golden, tmp_path / "faulty", faults[-1:]).summary
    latency = recorded.steps - 1 - recorded.trial.activation if native[-1] else None
    assert (recorded.trial.outcome, latency) == (rows[-1].outcome, rows[-1].latency)


def test_a_fault_that_unmasks_an_sse_exception_has_no_outcome(tmp_path):
    golden = record(tmp_path / "golden", [build("x87_exceptions.c", 64, "-static"), "add", "1", "1", "37f"])
    masked, unmasked = campaign_rows(tmp_path, golden, [f"reg:name=mxcsr,at=unmask,bit={bit}" for bit in (13, 12)])
    assert (masked.outcome, unmasked.outcome) == (Outcome.BENIGN, Outcome.UNSUPPORTED)


@BITS
@pytest.mark.parametrize("link", ["-static", "-pie"])
@pytest.mark.parametrize(
    ("source", "case", "message"),
    [
        ("kernel/endings.c", "fork", "clone: .* record the program that does the work"),
        ("kernel/endings.c", "socket", "socket: .*no network"),
        ("traps.c", "avx", "`vaddps` .*AVX.* build for -march=x86-64-v2"),
        ("traps.c", "feenableexcept", "leave them masked"),
        ("traps.c", "fetestexcept", "floating-point exception flags"),
    ],
)
def test_a_refusal_names_the_users_line(tmp_path, bits, link, source, case, message):
    program = traps(bits, link) if source == "traps.c" else build(source, bits, link, "-w")
    [line] = [n for n, text in enumerate((GUESTS / source).read_text().splitlines(), 1) if f'"{case}"' in text]
    with pytest.raises(BadInput, match=message) as refusal:
        record(tmp_path / "trace", [program, case])
    assert re.search(rf"{Path(source).name}:{line}\b", str(refusal.value))
    assert not (tmp_path / "trace").exists()


def flag_reader(bits, *flags):
    return build("exception_flags.c", bits, "-msse2", "-mfpmath=sse", "-lm", *flags)


@pytest.mark.parametrize("how", [(32, "-static", "-s"), (64, "-O2")])
@pytest.mark.parametrize("case", ["getcsr", "exact-set", "changed", "status", "test", "environment", "fxsave"])
def test_a_run_that_uses_exception_flags_is_refused(tmp_path, how, case):
    command = [flag_reader(*how), case]
    native = subprocess.run(command, capture_output=True)
    assert native.returncode or native.stdout.strip(b"0\n")  # the processor has raised one
    with pytest.raises(BadInput, match="exception flags"):
        record(tmp_path / "trace", command)


@pytest.mark.parametrize("how", [(32, "-static", "-s"), (64, "-O2")])
def test_a_run_that_only_saves_exception_flags_is_right(tmp_path, how):
    command = [flag_reader(*how), "saves"]
    trace = record(tmp_path / "trace", command)
    assert trace.outputs["stdout"] == subprocess.run(command, capture_output=True, check=True).stdout
    assert record(tmp_path / "cut", command, max_steps=trace.summary.steps - 9).summary.ending.kind == End.STEP_LIMIT


@pytest.mark.parametrize("case", ["fsin", "fcos", "fptan", "fsincos"])
def test_x87_trigonometry_is_refused(tmp_path, case):
    with pytest.raises(BadInput, match=r"exception_flags\.c:\d+.*53 bits"):
        record(tmp_path / "trace", [flag_reader(64, "-O2"), case])


@BITS
def test_x87_functions_have_the_processors_precision(tmp_path, bits):
    program = build("functions.c", bits, "-static", "-lm")
    golden = record(tmp_path / "golden", [program])
    # IA-32's library has one version of each function. x86-64's picks by the processor, but not for long doubles.
    ours, native = (
        [line for line in text.splitlines() if bits == 32 or b"0x" not in line]
        for text in (golden.outputs["stdout"], subprocess.run([program], capture_output=True).stdout)
    )
    assert ours == native and len(ours) > 40
    assert campaign_rows(tmp_path, golden, ["reg:name=eax,step=0,stuck0=1"])[0].outcome == Outcome.BENIGN
