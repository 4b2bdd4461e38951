"""RV64GC, against objdump, qemu and what is known from the source."""

import random
import re
import subprocess

import pytest

from injector.inject import inject
from injector.recoding import Recoding
from tests.programs import GUESTS, TOOLCHAINS, build
from tests.test_call_faults import CHANGES
from tests.test_mutate import MISTAKES, PLAIN, fault, mistaken
from tests.test_traps import record_on_both_engines
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.isa.anatomy import Group
from tracer.isa.riscv64.decoding import FORMATS, decode, encode, size_of
from tracer.process import End
from tracer.record import record

pytestmark = pytest.mark.usefixtures("analysed_once")

ISA, TOOLS = isa_named("riscv64"), TOOLCHAINS["riscv64"]


def assembled(tmp_path, lines, march="rv64gc"):
    (tmp_path / "a.s").write_text(".option norelax\n" + "\n".join(lines) + "\n")
    subprocess.run([TOOLS.tool("as"), f"-march={march}", "a.s", "-o", "a.o"], cwd=tmp_path, check=True)
    listing = subprocess.check_output([TOOLS.tool("objdump"), "-dz", "-Mno-aliases", tmp_path / "a.o"], text=True)
    rows = re.findall(r"^ *\w+:\t(\w+) +\t(\S+)", listing, re.MULTILINE)
    return [(bytes.fromhex(code)[::-1], mnemonic) for code, mnemonic in rows]


def some_encodings(each):
    """Of every row of the table, with their one-bit flips."""
    rng = random.Random(0)
    for form in FORMATS * each:
        word = form.match | rng.getrandbits(8 * form.size) & ~form.mask
        for code in (word, word ^ 1 << rng.randrange(8 * form.size)):
            code = code.to_bytes(4, "little")
            yield code[: size_of(code)]


def test_binutils_names_and_refuses_the_same_encodings(tmp_path):
    compressed = (n.to_bytes(2, "little") for n in range(1 << 16) if n & 3 != 3)
    encodings = [one for one in {*compressed, *some_encodings(40)} if one[0] & 0x1F != 0x1F]
    listed = assembled(tmp_path, (f".insn {len(one)}, 0x{one[::-1].hex()}" for one in encodings))
    assert [encoding for encoding, _ in listed] == encodings
    for encoding, theirs in listed:
        ours, instruction = ISA.anatomy.form(encoding).mnemonic, decode(encoding)
        if ours.startswith(("fence", "fcvt.d.w", "fcvt.d.s")) and theirs.startswith("."):
            continue  # binutils knows only one value of the fields that these ignore
        if theirs.startswith(".") or theirs.endswith(("unimp", "uret", "hret", "dret", "sfence.vm")):
            assert not instruction, encoding.hex()
        elif not instruction:
            assert ISA.anatomy.invalidity(encoding) == "reserved rounding mode" or encoding == b"\x01\x61", theirs
        else:
            assert ours == re.sub(r"64$|\.(aq|rl|aqrl|tso)$", "", theirs), encoding.hex()


def test_the_assembler_reads_our_text_as_the_same_instruction(tmp_path):
    def source(encoding):
        text = ISA.text(encoding, 1 << 32)
        return re.sub(r"0x\w{8,}$", lambda target: f". + {int(target[0], 16) - (1 << 32)}", text)

    known = (one for one in some_encodings(10) if decode(one) and not ISA.text(one, 0).startswith(("fence", "fcvt.d.")))
    encodings = list(known)
    again = assembled(tmp_path, map(source, encodings), "rv64g")
    for encoding, (full, _) in zip(encodings, again, strict=True):
        # Two instructions read as `mv`.
        assert decode(full) == decode(encoding) or ISA.text(encoding, 0).startswith("mv "), source(encoding)
        assert ISA.text(full, 0) == ISA.text(encoding, 0) or decode(encoding).rs2 == 0
        assert decode(encode(decode(encoding), len(encoding))) == decode(encoding)


def test_fields_and_forms(tmp_path):
    def fields(encoding):
        return " ".join(dict.fromkeys(one.subfield or one.field for one in ISA.anatomy.fields(encoding)))

    lines = ["sw a0, 4(gp)", "bltu a0, a1, .", "c.ldsp ra, 8(sp)", "c.addi16sp sp, 32", "fmadd.d f0, f1, f2, f3"]
    store, branch, restore, release, fused = (encoding for encoding, _ in assembled(tmp_path, lines))
    assert fields(store) == "length major displacement funct3 rs1 rs2"
    assert fields(fused) == "length major rd rounding rs1 rs2 funct7 rs3"
    assert fields(restore) == "length displacement rd major"
    assert [one.jump_bit for one in ISA.anatomy.fields(branch)[12:15]] == ["negation", "condition", "condition"]
    assert {(one.width, one.use) for one in ISA.anatomy.fields(branch) if one.width} == {(12, "code")}
    assert ISA.anatomy.form(store) == ("sw", "reg,mem", Group.DATA_TRANSFER, "gp", "")
    assert ISA.anatomy.form(restore) == ("c.ldsp", "reg,mem", Group.CALL_RELATED, "sp", "")
    assert ISA.anatomy.form(release).epilogue == "add"
    assert [ISA.anatomy.form(one).group for one in (branch, fused)] == [Group.CONTROL_TRANSFER, Group.ARITHMETIC]
    assert all(len(ISA.anatomy.fields(one)) == 8 * len(one) for one in some_encodings(1))


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("00000000", "reserved operand"),
        ("00800000", "undefined opcode"),
        ("0b000000", "undefined opcode"),
        ("1f000000", "reserved length"),
        ("33000020", "undefined function"),
        ("53500000", "reserved rounding mode"),
        ("73200080", "bad control register"),
    ],
)
def test_why_an_encoding_is_invalid(code, why):
    assert ISA.anatomy.invalidity(bytes.fromhex(code)) == why


def test_swaps_exchange_codes_and_invert(tmp_path):
    recoding = Recoding(ISA.anatomy, ["0x1b:0x13", "sp:a5", "bne:blt", "c1.000:c1.010"])
    plain = ["addi a5, sp, 65", "bne a0, sp, .", "c.addi a0, 1", "fadd.d f2, f2, f15"]
    swapped = ["addiw sp, a5, 65", "blt a0, a5, .", "c.li a0, 1", "fadd.d f2, f2, f15"]
    for (one, _), (other, _) in zip(assembled(tmp_path, plain), assembled(tmp_path, swapped), strict=True):
        assert recoding.encode(one) == other
    rng = random.Random(0)
    for code in (rng.randbytes(rng.choice((2, 4))) for _ in range(3000)):
        assert recoding.decode(recoding.encode(code)) == code
    for wrong in (["sp:bne"], ["sp:a5", "a5:a4"]):
        with pytest.raises(BadInput, match="--swap"):
            Recoding(ISA.anatomy, wrong)


def under_qemu(program, *arguments):
    return TOOLS.under_qemu(program, *arguments, env={})


@pytest.mark.parametrize("case", re.findall(r'CASE\("(.*?)"', (GUESTS / "riscv.c").read_text()))
def test_both_engines_do_as_qemu_does(tmp_path, case):
    program = build("riscv.c", "riscv64", "-O1", "-static", "-lm")
    trace, _ = record_on_both_engines(tmp_path, [str(program), case])
    ending, (status, stdout) = trace.summary.ending, under_qemu(program, case)
    assert (ending.kind, ending.status) == (End.SIGNAL if status else End.EXIT, -status)
    assert trace.outputs.get("stdout", b"").decode() == stdout.decode()


def test_a_mutant_does_what_the_mistake_in_the_source_does(tmp_path):
    golden = record(tmp_path / "golden", [str(build("ledger.c", "riscv64", *PLAIN))])
    for mark, operator, site, old, new, _ in MISTAKES:
        faulty = inject(golden, tmp_path / "faulty", [fault(mark, operator, site)])
        expected = mistaken(mark, old, new)
        assert (faulty.summary.ending.status, faulty.outputs["stdout"]) == expected, (mark, operator)


@pytest.mark.parametrize("flags", ["-O0", "-O2 -static"])
def test_faults_in_calls_do_what_the_same_change_in_the_source_does(tmp_path, flags):
    program = build("interfaces.c", "riscv64", "-fno-builtin", *flags.split())
    golden = record(tmp_path / "golden", [str(program)], sysroot=TOOLS.sysroot)
    changes = CHANGES | {"arg:function=merge,index=1,bit=131": ".big_c=11"}
    edits = f"-DCHANGE={','.join(changes.values())}"
    _, expected = under_qemu(build("interfaces.c", "riscv64", "-static", "-fno-builtin", edits))
    assert inject(golden, tmp_path / "faulty", list(changes)).outputs["stdout"].decode() == expected.decode()


def test_each_argument_is_where_the_compiler_looks_for_it(tmp_path):
    golden = record(tmp_path / "golden", [str(build("riscv.c", "riscv64", "-O1", "-static", "-lm")), "calls"])
    functions = ("structures", "past_the_floats", "past_the_integers", "unflattened")
    places = [(name, n) for name in functions for n in range(6)]
    widths = [4 * len(line) for line in golden.outputs["stdout"].split()[:-1]]
    masks = [1 << width - 1 | 1 + n for n, width in enumerate(widths)]
    faults = [f"arg:function={name},index={n},mask={mask:#x}" for (name, n), mask in zip(places, masks, strict=True)]
    faulty = inject(golden, tmp_path / "faulty", [*faults, "arg:function=is_half,index=0,bit=31"])
    assert [int(line, 16) for line in faulty.outputs["stdout"].split()] == [*masks, 1]
