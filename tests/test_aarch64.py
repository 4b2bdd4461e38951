"""AArch64, held against qemu-user, the assembler, a bare emulator, and what the source says."""

import random
import subprocess
from signal import SIGBUS

import numpy as np
import pytest

from benchmarks import lanes
from injector.inject import inject
from injector.robustness.driver import CallPlan, drive
from tests.campaigns import rows_of
from tests.programs import TOOLCHAINS, build
from tests.test_call_faults import CHANGES
from tests.test_mutate import MISTAKES, PLAIN, fault, mistaken
from tests.test_traps import record_on_both_engines
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.isa.aarch64.formats import FORMATS
from tracer.isa.base import RAISES
from tracer.isa.rewriting import Relation, Verb
from tracer.process import Cause, End
from tracer.record import record
from tracer.trace.tables import REGISTER_WORDS

pytestmark = pytest.mark.usefixtures("analysed_once")

NAME = "aarch64"
ISA, TOOLCHAIN = isa_named(NAME), TOOLCHAINS[NAME]
CRASHES = {
    Cause.INVALID_ENCODING: "udf atomics half-precision mask-interrupts",
    Cause.PRIVILEGED_INSTRUCTION: "system-register hvc",
    Cause.SOFTWARE_INTERRUPT: "brk",
    Cause.MISALIGNED_ACCESS: "misaligned-exclusive misaligned-acquire misaligned-pc",
    Cause.UNMAPPED: "high-bit",
    Cause.NO_WRITE_PERMISSION: "zero-code",
    Cause.NO_EXECUTE_PERMISSION: "run-data",
}
RESULTS = (
    "top-byte signed-index zero-block hints exclusives divide identity upper-half passing-misalignment flush-to-zero "
    "handler self-modifying"
)


def traps(case):
    return [str(build("aarch64_traps.c", NAME, "-O1", "-static")), case]


@pytest.fixture(scope="module")
def assembled(tmp_path_factory):
    def of(line):
        path = tmp_path_factory.mktemp(NAME) / "code"
        subprocess.run([TOOLCHAIN.tool("as"), "-o", path], input=f"{line}\n", text=True, check=True)
        subprocess.run([TOOLCHAIN.tool("objcopy"), "-O", "binary", path], check=True)
        return path.read_bytes()

    return of


def words_of_every_format(each):
    rng = random.Random(0)
    words = (rng.getrandbits(32) & ~one.mask | one.fixed for one in FORMATS.values() for _ in range(each))
    return [word.to_bytes(4, "little") for word in words]


@pytest.mark.parametrize(("case", "cause"), [(case, cause) for cause in CRASHES for case in CRASHES[cause].split()])
def test_a_crash_has_qemus_signal(tmp_path, case, cause):
    ending = record_on_both_engines(tmp_path, traps(case))[0].summary.ending
    assert (ending.kind, -ending.status, ending.cause) == (End.SIGNAL, TOOLCHAIN.under_qemu(*traps(case))[0], cause)


@pytest.mark.parametrize("case", RESULTS.split())
def test_a_result_is_qemus(tmp_path, case):
    trace, _ = record_on_both_engines(tmp_path, traps(case))
    assert (trace.summary.ending.status, trace.outputs["stdout"]) == TOOLCHAIN.under_qemu(*traps(case))


@pytest.mark.parametrize("case", ["misaligned-stack", "misaligned-stack-by-register"])
def test_an_access_by_a_misaligned_stack_pointer_is_a_bus_error(tmp_path, case):
    """Linux turns this check on, and qemu has none."""
    trace, last = record_on_both_engines(tmp_path, traps(case))
    assert (trace.summary.ending.status, trace.summary.ending.cause) == (SIGBUS, Cause.MISALIGNED_ACCESS)
    [row] = trace.code.instructions[trace.code.instructions["address"] == last]
    assert "x0, [sp" in ISA.text(row["encoding"][:4].tobytes(), last)


def test_a_fault_that_misaligns_the_stack_pointer_is_a_bus_error(golden, tmp_path):
    (tmp_path / "faults").write_text("reg:name=sp,at=spread,bit=3\ndest:at=spread,operand=sp,bit=0\n")
    rows = rows_of(golden(*traps("calls")), tmp_path / "runs.db", fault_file=tmp_path / "faults")
    assert [(row.outcome, row.detail) for row in rows] == [("crash", "SIGBUS")] * 2 and rows[0].latency == 0


def test_what_processors_may_differ_on_is_unsupported(tmp_path):
    with pytest.raises(BadInput, match="unpredictable"):
        record(tmp_path / "trace", traps("overlap"))


def test_lanes_are_complete_in_every_format():
    checker = lanes.Checker(ISA)
    assert list(checker.findings(((0, code) for code in words_of_every_format(30)), 1)) == []
    assert checker.counts["right"] > 700


def test_the_emulator_refuses_what_screening_does():
    bare, words = lanes.Bare(ISA), np.zeros(REGISTER_WORDS, np.uint64)
    codes = words_of_every_format(20) + [random.Random(n).randbytes(4) for n in range(500)]
    refused = [code for code in codes if next(ISA.screen(code))[1].hazard == RAISES]
    assert len(refused) > 500
    assert [code.hex() for code in refused if bare.run((0, code), lanes.State(words, {})).trouble != "trapped"] == []


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("add x0, x1, 2", "add x0, x1, 3", ("immediate", "", 12)),
        ("add x0, x1, 2", "sub x0, x1, 2", ("opcode", "", None)),
        ("add x0, x1, 2", "add w0, w1, 2", ("opcode", "size", None)),
        ("madd x0, x1, x2, x3", "madd x16, x1, x2, x3", ("reg", "destination", None)),
        ("ldp x0, x1, [x2, 8]", "ldp x0, x1, [x2, 24]", ("displacement", "", 7, "data")),
        ("ldp x0, x1, [x2, 8]", "ldp x0, x1, [x2, 8]!", ("opcode", "indexing", None)),
        ("ldr x0, [x1, x2]", "ldr x0, [x3, x2]", ("reg", "base", None)),
        ("ldr x0, [x1, x2]", "ldr x0, [x1, x3]", ("reg", "index", None)),
        ("bl .+4", "bl .+12", ("displacement", "", 26, "code")),
        ("b.eq .", "b.ne .", ("opcode", "", None, "", "negation")),
        ("cbz x0, .", "cbnz x0, .", ("opcode", "", None, "", "negation")),
        ("b.eq .", "b.hs .", ("opcode", "", None, "", "condition")),
    ],
)
def test_the_bit_that_the_assembler_changes_is_in_its_field(assembled, old, new, field):
    code = assembled(f"{old}; {new}")
    mask = int.from_bytes(code[:4], "little") ^ int.from_bytes(code[4:], "little")
    assert mask.bit_count() == 1 and ISA.anatomy.fields(code[:4])[mask.bit_length() - 1][: len(field)] == field


def test_forms_and_reasons_for_invalidity(assembled):
    forms = {
        "ldp x29, x30, [sp], 32": ("ldp", "reg,reg,mem", "call-related", "sp", "add"),
        "mov sp, x29": ("mov", "reg,reg", "call-related", "", "leave"),
        "str w0, [sp, 12]": ("str", "reg,mem", "data transfer", "sp", ""),
        "tbz w0, 3, .": ("tbz", "reg,imm,rel", "control transfer", "", ""),
        "eor x0, x1, x2, lsl 3": ("eor", "reg,reg,reg", "arithmetic", "", ""),
        "svc 0": ("svc", "imm", "other", "", ""),
    }
    assert {line: ISA.anatomy.form(assembled(line)) for line in forms} == forms
    reasons = {
        "udf 0": "undefined opcode",
        ".arch armv8.2-a+fp16; fadd v0.4h, v0.4h, v1.4h": "absent extension",
        ".arch armv8.1-a; cas w0, w1, [x2]": "absent extension",
        ".inst 0x52c00000": "reserved value",  # movz w0, 0, lsl 32
    }
    assert {line: ISA.anatomy.invalidity(assembled(line)) for line in reasons} == reasons


def test_swaps_exchange_their_codes_and_invert(assembled):
    swapper = ISA.anatomy.swapper(["0xd1:0x91", "x1:x30", "ge:eq", "0x54:0x14"])
    assert swapper.swaps == ["0x14:0x54", "0x91:0xd1", "eq:ge", "x1:x30"]
    assert swapper.encode(assembled("add x1, x1, 2")) == assembled("sub x30, x1, 2")
    assert swapper.encode(assembled("b.eq ."))[0] == assembled("b.ge .")[0]
    assert all(swapper.decode(swapper.encode(code)) == code for code in words_of_every_format(20))


@pytest.mark.parametrize(
    ("old", "method", "argument", "new"),
    [
        ("str x0, [x1, -16]!", "left_out", None, "sub x1, x1, 16"),
        ("stp w0, w1, [sp], 32", "left_out", None, "add sp, sp, 32"),
        ("b.lo .+8", "with_relation", Relation.AT_MOST, "b.ls .+8"),
        ("b.mi .+8", "with_relation", Relation.AT_MOST, "b.ls .+8"),
        ("cset w0, gt", "with_relation", Relation.AT_LEAST, "cset w0, ge"),
        ("mul w0, w1, w2", "with_verb", Verb.ADD, "add w0, w1, w2"),
        ("udiv x0, x1, x2", "with_verb", Verb.MULTIPLY, "mul x0, x1, x2"),
        ("fdiv s0, s1, s2", "with_verb", Verb.MULTIPLY, "fmul s0, s1, s2"),
        ("cmp w0, 0", "with_constant", -1, "cmn w0, 1"),
        ("cmn w0, 1", "with_constant", 0, "cmp w0, 0"),
        ("mov w3, 0", "with_constant", -1, "mov w3, -1"),
        ("ldr x2, [sp, 8]", "with_constant", 0, "mov x2, 0"),
        ("ldr w0, [x29, 8]", "with_displacement", -4, "ldur w0, [x29, -4]"),
    ],
)
def test_a_rewriting_is_what_the_assembler_makes(assembled, old, method, argument, new):
    code, arguments = assembled(f"{old}; {new}"), () if argument is None else (argument,)
    assert getattr(ISA.rewriter, method)(code[:4], *arguments) == code[4:]


@pytest.mark.parametrize(("mark", "operator", "site", "old", "new", "words"), MISTAKES)
def test_a_mutant_does_what_the_mistake_in_the_source_does(golden, tmp_path, mark, operator, site, old, new, words):
    faulty = inject(golden(build("ledger.c", NAME, *PLAIN)), tmp_path / "faulty", [fault(mark, operator, site)])
    assert (faulty.summary.ending.status, faulty.outputs["stdout"]) == mistaken(mark, old, new)
    assert words.replace("2.0", "2") in faulty.summary.trial.faults[0].effect


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_call_faults_do_what_the_same_change_in_the_source_does(golden, tmp_path, level):
    changes = CHANGES | {"arg:function=merge,index=1,bit=131": ".big_c=11"}
    flags = (level, "-static", "-fno-builtin")
    faulty = inject(golden(build("interfaces.c", NAME, *flags)), tmp_path / "faulty", list(changes))
    changed = build("interfaces.c", NAME, *flags, f"-DCHANGE={','.join(changes.values())}")
    assert faulty.outputs["stdout"].decode() == TOOLCHAIN.under_qemu(changed)[1].decode()


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("ret:function=spread,bit=129", b"2 7 15"),  # by way of x8, which the function loses
        ("arg:function=turn,index=1,bit=95", b"2 1 13"),  # a register for each float
        ("arg:function=turn,index=2,bit=64", b"2 8 13"),  # from an even register
        ("arg:function=turn,index=3,bit=128", b"2 7 14"),  # by reference
        ("ret:function=turn,bit=63", b"2 -7 13"),
    ],
)
def test_aggregates_are_where_the_compiler_puts_them(golden, tmp_path, text, line):
    assert inject(golden(*traps("calls")), tmp_path / "faulty", [text]).outputs["stdout"].split(b"\n")[1] == line


def test_the_driver_gets_a_result_that_is_in_memory(golden):
    cases = drive(golden(*traps("calls")), "spread", CallPlan(), kinds=["pool"], jobs=1).cases
    assert [case.result for case in cases if case.value == "1"] == ["{a = 1, b = 2, c = 3}"]
