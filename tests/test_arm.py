"""ARM and Thumb, held against qemu-user, the assembler, a bare emulator, and what the source says."""

import random
import subprocess

import numpy as np
import pytest

from benchmarks import lanes
from injector.golden import Golden
from injector.inject import inject
from tests.campaigns import rows_of
from tests.programs import TOOLCHAINS, build
from tests.test_call_faults import CHANGES
from tests.test_mutate import MISTAKES, PLAIN, fault, mistaken
from tests.test_traps import record_on_both_engines
from tracer.binary.flow import FlowGraph
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.isa.arm import Arm, arm_formats, thumb_formats
from tracer.isa.arm.decoding import encoding_of, size_of
from tracer.isa.arm.profiles import ARMV6M, ARMV7EM, ARMV7M
from tracer.isa.modes import THUMB
from tracer.isa.rewriting import Relation, Verb
from tracer.process import Cause, End
from tracer.record import record
from tracer.trace.tables import INDIRECT_JUMP, REGISTER_WORDS

pytestmark = pytest.mark.usefixtures("analysed_once")

NAME, ARM = "arm", 0
ISA, TOOLCHAIN = isa_named(NAME), TOOLCHAINS[NAME]
both_codes = pytest.mark.parametrize("code", ["-mthumb", "-marm"])
CRASHES = {
    Cause.INVALID_ENCODING: "udf system-register half-precision exception-return",
    Cause.SOFTWARE_INTERRUPT: "bkpt wild-call",
    Cause.MISALIGNED_ACCESS: (
        "misaligned-list misaligned-pair misaligned-float misaligned-exclusive misaligned-vector misaligned-pc "
        "misaligned-stack-float misaligned-stack-exclusive misaligned-push misaligned-pop misaligned-stack-pair "
        "misaligned-loaded-stack misaligned-stack-offset"
    ),
    Cause.UNMAPPED: "null-in-block",
    Cause.NO_EXECUTE_PERMISSION: "run-data",
}
RESULTS = (
    "failed-conditions flags-in-block compare-in-block miss-in-block call-in-block indexes table hints exclusives "
    "divide halves flush-to-zero interworking handler-in-block restart-in-block passing-misalignment"
)
# The rest are tried only in Thumb.
IN_BOTH = "misaligned-pair misaligned-pop misaligned-stack-offset failed-conditions indexes table hints"
TABLES = [
    (thumb_formats.NARROW, 2, THUMB),
    (thumb_formats.NARROW, 2, 0x1800 | THUMB),
    (thumb_formats.WIDE, 4, THUMB),
    (arm_formats.CONDITIONAL, 4, ARM),
    (arm_formats.UNCONDITIONAL, 4, ARM),
]


def traps(case, code="-mthumb"):
    return [str(build("arm_traps.c", NAME, "-O1", "-static", "-mcpu=cortex-a15", "-mfpu=neon", code)), case]


def builds(cases):
    return [(case, code) for case in cases.split() for code in ["-mthumb", "-marm"][: 1 + (case in IN_BOTH.split())]]


@pytest.fixture(scope="module")
def assembled(tmp_path_factory):
    def of(mode, line, cpu="cortex-a15"):
        """Nothing, if that processor lacks it."""
        path, source = tmp_path_factory.mktemp(NAME) / "code", f".syntax unified; .code {16 if mode else 32}; {line}\n"
        command = [TOOLCHAIN.tool("as"), f"-mcpu={cpu}", "-mfpu=neon-vfpv4", "-o", path]
        if subprocess.run(command, input=source, text=True, capture_output=True).returncode:
            return b""
        subprocess.run([TOOLCHAIN.tool("objcopy"), "-O", "binary", path], check=True)
        return path.read_bytes()

    return of


def first_of(mode, code):
    return code[: size_of(code, mode)]


def cases_of_every_format(each):
    """Every other one has a bit flipped."""
    rng = random.Random(0)
    for table, size, mode in TABLES:
        for row in table.rows:
            for n in range(each * (40 if "neon" in row.mnemonics else 1)):
                bits = (rng.getrandbits(8 * size) & ~row.mask | row.value) ^ n % 2 << rng.randrange(8 * size)
                if size_of(encoding := encoding_of(bits, size, mode), mode) == size:
                    yield mode, encoding


@pytest.mark.parametrize(
    ("case", "code", "cause"), [(*how, cause) for cause, cases in CRASHES.items() for how in builds(cases)]
)
def test_a_crash_has_qemus_signal(tmp_path, case, code, cause):
    ending = record_on_both_engines(tmp_path, traps(case, code))[0].summary.ending
    assert (ending.kind, -ending.status, ending.cause) == (
        End.SIGNAL,
        TOOLCHAIN.under_qemu(*traps(case, code))[0],
        cause,
    )


@pytest.mark.parametrize(("case", "code"), builds(RESULTS))
def test_a_result_is_qemus(tmp_path, case, code):
    trace, _ = record_on_both_engines(tmp_path, traps(case, code))
    assert (trace.summary.ending.status, trace.outputs["stdout"]) == TOOLCHAIN.under_qemu(*traps(case, code))


@both_codes
def test_a_fault_that_misaligns_the_stack_pointer_is_a_bus_error(tmp_path, code):
    (tmp_path / "faults").write_text("reg:name=sp,at=main,bit=0\nreg:name=sp,at=printf,bit=1\n")
    rows = rows_of(record(tmp_path / "golden", traps("divide", code)), tmp_path / "db", fault_file=tmp_path / "faults")
    assert [(row.outcome, row.detail) for row in rows] == [("crash", "SIGBUS")] * 2


def test_what_we_cannot_know_is_unsupported(tmp_path):
    with pytest.raises(BadInput, match="endianness"):
        record(tmp_path / "trace", traps("big-endian"))


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("skip:at=skipped", 4 + 16),
        ("skip:at=skipped+2", 1 + 4 + 16),
        ("skip:at=skipped,count=3", 16),
        ("skip:at=skipped+4,count=3", 1),
    ],
)
def test_a_skipped_instruction_uses_up_its_place_in_an_it_block(golden, tmp_path, text, total):
    assert inject(golden(*traps("skip")), tmp_path / "faulty", [text]).outputs["stdout"] == b"%x\n" % total


def test_an_instruction_whose_condition_fails_has_no_destination_to_strike(golden, tmp_path):
    (tmp_path / "faults").write_text("dest:at=skipped,bit=8\ndest:at=skipped+2,bit=8\n")
    rows = rows_of(golden(*traps("skip")), tmp_path / "runs.db", fault_file=tmp_path / "faults")
    assert [row.outcome for row in rows] == ["sdc", "inactive"]


def test_lanes_are_complete_in_every_format():
    checker = lanes.Checker(ISA)
    assert list(checker.findings(cases_of_every_format(6), 1)) == []
    assert checker.counts["right"] > 1200


def test_the_emulator_refuses_what_screening_does():
    """But for NEON's lists that pass d31, and stores by the program counter, which later releases of QEMU refuse."""
    bare, state = lanes.Bare(ISA), lanes.State(np.zeros(REGISTER_WORDS, np.uint64), {})
    refused = [
        (mode, code) for mode, code in cases_of_every_format(20)
        if (one := next(ISA.in_mode(mode).screen(code))[1]).cause == Cause.INVALID_ENCODING and not one.skipped_on
        and ISA.in_mode(mode).decode(code).mnemonic[0] not in "nv"
        and not (mode and code[1] == 0xF8 and ~code[0] & 31 == 16)
    ]  # fmt: skip
    assert len(refused) > 300
    assert [case for case in refused if bare.run(case, state).trouble != "trapped"] == []


@pytest.mark.parametrize(
    "line", ["bl .", "dmb", "cbz r0, .+4", "sdiv r0, r1, r2", "uadd8 r0, r1, r2", "ldrexd r0, r1, [r2]"]
)
def test_a_profile_has_what_the_assembler_allows(assembled, line):
    code = assembled(THUMB, line)
    for cpu, profile in (("cortex-m0", ARMV6M), ("cortex-m3", ARMV7M), ("cortex-m4", ARMV7EM)):
        is_valid = next(Arm(profile).in_mode(THUMB).screen(code))[1].cause != Cause.INVALID_ENCODING
        assert is_valid == bool(assembled(THUMB, line, cpu)), cpu


@pytest.mark.parametrize(
    ("mode", "old", "new", "field"),
    [
        (THUMB, "adds r0, #2", "adds r0, #3", ("immediate", "", 8)),
        (THUMB, "adds r0, #2", "subs r0, #2", ("opcode", "", None)),
        (THUMB, "ldr r0, [r1, #4]", "ldr r0, [r1, #12]", ("displacement", "", 5, "data")),
        (THUMB, "ldr.w r0, [r1, r2]", "ldr.w r0, [r9, r2]", ("reg", "base", None)),
        (THUMB, "ldr.w r0, [r1, r2]", "ldr.w r0, [r1, r3]", ("reg", "index", None)),
        (THUMB, "push {r4}", "push {r4, lr}", ("reg", "list", None)),
        (THUMB, "bl .+4", "bl .+12", ("displacement", "", 24, "code")),
        (THUMB, "beq .", "bne .", ("opcode", "", None, "", "negation")),
        (THUMB, "cbz r0, .+4", "cbnz r0, .+4", ("opcode", "", None, "", "negation")),
        (ARM, "beq .", "bcs .", ("opcode", "", None, "", "condition")),
        (ARM, "addeq r0, r1, r2", "addne r0, r1, r2", ("opcode", "condition", None)),
        (ARM, "add r0, r1, r2", "adds r0, r1, r2", ("opcode", "flags", None)),
        (ARM, "ldr r0, [r1, #8]", "ldr r0, [r1, #8]!", ("opcode", "indexing", None)),
        (ARM, "vadd.f32 s0, s1, s2", "vadd.f32 s1, s1, s2", ("reg", "destination", None)),
    ],
)
def test_the_bit_that_the_assembler_changes_is_in_its_field(assembled, mode, old, new, field):
    first = first_of(mode, code := assembled(mode, f"{old}; {new}"))
    mask = int.from_bytes(first, "little") ^ int.from_bytes(code[len(first) :], "little")
    assert mask.bit_count() == 1
    assert ISA.in_mode(mode).anatomy.fields(first)[mask.bit_length() - 1][: len(field)] == field


def test_forms_and_reasons_for_invalidity(assembled):
    anatomy = ISA.in_mode(THUMB).anatomy
    forms = {
        "pop {r7, pc}": ("pop", "list", "call-related", "sp", ""),
        "mov sp, r7": ("mov", "reg,reg", "call-related", "", "leave"),
        "add sp, #8": ("add", "reg,reg,imm", "call-related", "", "add"),
        "str r0, [r7, #12]": ("str", "reg,mem", "data transfer", "r7", ""),
        "bgt .": ("bgt", "rel", "control transfer", "", ""),
        "lsls r0, r1, #3": ("lsl", "reg,reg,imm", "arithmetic", "", ""),
        "svc 0": ("svc", "imm", "other", "", ""),
    }
    assert {line: anatomy.form(first_of(THUMB, assembled(THUMB, line))) for line in forms} == forms
    reasons = {
        "udf 0": "undefined opcode",
        ".inst.w 0xef110d02": "absent extension",
        ".inst.n 0xb400": "reserved operands",
    }
    assert {line: anatomy.invalidity(assembled(THUMB, line)) for line in reasons} == reasons


def test_swaps_exchange_their_codes_and_invert(assembled):
    swaps = ["t01100:t01101", "lo3:lo7", "ge:eq", "0x58:0x59", "r3:sp", "t00000:t11110"]
    swappers = {mode: ISA.in_mode(mode).anatomy.swapper(swaps) for mode in (ARM, THUMB)}
    assert swappers[THUMB].encode(assembled(THUMB, "ldr r3, [r3]")) == assembled(THUMB, "str r7, [r3]")
    assert swappers[ARM].encode(assembled(ARM, "ldreq r3, [r3]")) == assembled(ARM, "strge sp, [r3]")
    for mode, code in cases_of_every_format(4):
        assert swappers[mode & THUMB].decode(swappers[mode & THUMB].encode(code)) == code


@pytest.mark.parametrize(
    ("mode", "old", "method", "argument", "new"),
    [
        (THUMB, "str r0, [r1, #-16]!", "left_out", None, "sub.w r1, r1, #16"),
        (THUMB, "bl .", "left_out", None, "nop.w"),
        (THUMB, "b.w .", "returning", None, "bx lr; mov r8, r8"),
        (THUMB, "blo.w .+8", "with_relation", Relation.AT_MOST, "bls.w .+8"),
        (THUMB, "cbz r1, .+8", "with_relation", Relation.UNEQUAL, "cbnz r1, .+8"),
        (THUMB, "adds r0, r1, r2", "with_verb", Verb.SUBTRACT, "subs r0, r1, r2"),
        (THUMB, "mul r0, r1, r2", "with_verb", Verb.ADD, "add.w r0, r1, r2"),
        (THUMB, "vdiv.f32 s0, s1, s2", "with_verb", Verb.MULTIPLY, "vmul.f32 s0, s1, s2"),
        (THUMB, "cmp.w r0, #0", "with_constant", -1, "cmn.w r0, #1"),
        (THUMB, "ldr r2, [r7, #8]", "with_constant", 0, "movs r2, #0"),
        (THUMB, "ldr.w r0, [r7, #8]", "with_displacement", -4, "ldr r0, [r7, #-4]"),
        (ARM, "strne r0, [r1], #4", "left_out", None, "addne r1, r1, #4"),
        (ARM, "b .", "returning", None, "bx lr"),
        (ARM, "cmn r0, #1", "with_constant", 0, "cmp r0, #0"),
        (ARM, "mov r3, #0", "with_constant", -1, "mvn r3, #0"),
        (ARM, "ldr r0, [fp, #-8]", "with_displacement", 12, "ldr r0, [fp, #12]"),
    ],
)
def test_a_rewriting_is_what_the_assembler_makes(assembled, mode, old, method, argument, new):
    first = first_of(mode, code := assembled(mode, f"{old}; {new}"))
    arguments = () if argument is None else (argument,)
    assert getattr(ISA.in_mode(mode).rewriter, method)(first, *arguments) == code[len(first) :]


@pytest.mark.parametrize(("mode", "distance"), [(THUMB, -100), (THUMB, 6_000_000), (THUMB, -5000), (ARM, -100)])
def test_a_jump_is_what_the_assembler_makes(assembled, mode, distance):
    jump = ISA.in_mode(mode).rewriter.jump(0x10000, 0x10000 + distance, 4)
    assert jump == first_of(mode, assembled(mode, f"b .{distance:+}"))


@pytest.mark.parametrize(
    ("code", "mark", "operator", "site", "old", "new", "words"),
    [("-marm" if n % 3 == 1 else "-mthumb", *mistake) for n, mistake in enumerate(MISTAKES)],
)
def test_a_mutant_does_what_the_mistake_in_the_source_does(
    golden, tmp_path, code, mark, operator, site, old, new, words
):
    flags = (*PLAIN, code)
    faulty = inject(golden(build("ledger.c", NAME, *flags)), tmp_path / "faulty", [fault(mark, operator, site)])
    assert (faulty.summary.ending.status, faulty.outputs["stdout"]) == mistaken(mark, old, new)
    assert words.replace("2.0", "2") in faulty.summary.trial.faults[0].effect


@both_codes
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_flow_graph_has_all_that_a_switch_runs(golden, code, level):
    """Its table is of addresses, of bytes for TBB, or of jumps."""
    run = Golden(golden(build("ledger.c", NAME, level, "-static", code)))
    function = run.program.symbol_at(run.program.resolve("kind"))
    start, end = function.start, function.start + function.size
    graph = FlowGraph(run.program.executable.read, run.isa_at(start), start, [(start, end)])
    assert any(one.flow == INDIRECT_JUMP for one in graph.instructions.values()) and not graph.unresolved
    assert {address for address in run.executed if start <= address < end} <= graph.instructions.keys()


@pytest.mark.parametrize("how", ["-O0 -marm", "-O2 -mthumb"])
def test_call_faults_do_what_the_same_change_in_the_source_does(golden, tmp_path, how):
    changes = CHANGES | {"arg:function=merge,index=1,bit=67": ".big_c=11"}
    flags = (*how.split(), "-static", "-fno-builtin")
    faulty = inject(golden(build("interfaces.c", NAME, *flags)), tmp_path / "faulty", list(changes))
    changed = build("interfaces.c", NAME, *flags, f"-DCHANGE={','.join(changes.values())}")
    assert faulty.outputs["stdout"].decode() == TOOLCHAIN.under_qemu(changed)[1].decode()


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("ret:function=spread,bit=65", b"7 18 5"),  # in memory, by a pointer that the function loses
        ("arg:function=turn,index=2,bit=31", b"-1 16 5"),  # in the gap that the double leaves
        ("arg:function=turn,index=4,bit=32", b"7 17 5"),  # from an even register
        ("arg:function=turn,index=5,bit=64", b"7 17 5"),
        ("ret:function=turn,bit=63", b"7 -16 5"),
        ("arg:function=split,index=2,bit=65", b"7 16 7"),  # it begins in registers and ends in the stack
    ],
)
def test_aggregates_are_where_the_compiler_puts_them(golden, tmp_path, text, line):
    assert inject(golden(*traps("calls")), tmp_path / "faulty", [text]).outputs["stdout"].split(b"\n")[0] == line
