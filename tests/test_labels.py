"""The labels of encoding faults, against Capstone, readelf, the real processor and cases from the manuals."""

import functools
import re
import signal
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pytest

from injector.golden import Golden
from injector.recoding import flipped
from tests import second_decoder
from tests.native import output
from tests.programs import ROOT, build
from tests.real_cpu import STEP_WITHOUT_CALLS, RealProcess
from tracer.isa.anatomy import Field
from tracer.isa.x86.anatomy import X86Anatomy
from tracer.plugins import Plugin
from tracer.record import record

EXAMPLES = ROOT / "examples"
STATIC = ("-static", "-fno-pie", "-no-pie")
widths = pytest.mark.parametrize("bits", [32, 64])


class Settled(NamedTuple):
    """Encodings that Capstone 5 takes for valid and we do not, or the other way."""

    pattern: str  # of the bytes after the prefixes, in hex
    is_valid: bool
    on_every_processor: bool = True
    prefix: bytes = b""


VALIDITY = {
    # Intel SDM vol. 2, table A-3, and AMD APM vol. 3, table A-4, leave 0F A6 and 0F A7 undefined.
    "VIA PadLock": Settled("0fa[67]", False),
    # APM vol. 5: FEMMS raises #UD without 3DNow!, which no current processor has.
    "FEMMS": Settled("0f0e", False),
    # SDM, SYSCALL: #UD outside 64-bit mode. AMD's processors do enter the kernel.
    "SYSCALL in IA-32": Settled("0f05", False, on_every_processor=False),
    # SDM, UD: these exist to raise #UD.
    "UD0, UD1, UD2": Settled("0f(ff|b9|0b)", False),
    # SDM, MOV: #UD if an attempt is made to load CS.
    "MOV to CS": Settled("8e[048c][89a-f]", False),
    # SDM, GETSEC: #UD unless CR4.SMXE is set, which Linux leaves clear.
    "GETSEC": Settled("0f37", False),
    # SDM vol. 2, section 2.3: a VEX prefix after 66, F2 or F3 raises #UD.
    "VEX after 66": Settled("c[45]", False, prefix=b"\x66"),
    # SDM, VMPTRST: #UD outside VMX operation.
    "VMPTRST": Settled("0fc7[37b][89a-f]", False),
    # APM vol. 4: EXTRQ with immediates is 66 0F 78 /0, and Capstone takes any reg field. Intel has no EXTRQ.
    "EXTRQ with another extension": Settled("0f78[c-f]", False, on_every_processor=False),
    # SDM, table A-3: 0F 18 to 0F 1F are reserved NOPs, with any ModR/M byte.
    "reserved NOP of a register": Settled("0f1[89a-f][c-f]", True),
    # SDM, SFENCE: the processor ignores the R/M field.
    "SFENCE with another R/M": Settled("0faef[9a-f]", True),
    # The opcode maps reserve DF D0+i, so the processor settles it: it runs as FSTP.
    "alias of FSTP": Settled("dfd[0-7]", True),
}
# SDM, NOP: the long form is 0F 1F /0. Capstone calls /1 to /7 NOP too, so that the field seems to select nothing.
LONG_NOP = "0f1f", Field("opcode", "extension"), Field("reg")


@pytest.fixture(scope="module")
def golden_of(tmp_path_factory):
    @functools.cache
    def of(source, bits, level):
        # The arrestor's simulator needs clock_tick at one address.
        flags = {"study": STATIC, "arrestor": ["-fno-inline"]}.get(source.parent.name, ())
        simulator = Plugin.read(f"{source.parent}/plant.py:Aircraft") if source.parent.name == "arrestor" else None
        inputs = [path for path in (source.with_suffix(".txt"), source.with_name("readings.txt")) if path.exists()]
        stdin = b"".join(path.read_bytes() for path in inputs)
        path, program = tmp_path_factory.mktemp(source.stem) / "golden", build(source, bits, level, *flags)
        return Golden(record(path, [program], stdin=stdin, simulator=simulator), simulator)

    return of


def own_instructions(golden):
    addresses = np.array(sorted(golden.executed))
    own = addresses[golden.program.own_code().contains(addresses)].tolist()
    return [golden.instruction(golden.executed[address].entry) for address in own]


def label(golden, instruction, bit):
    changed = flipped(instruction.encoding, 1 << bit)
    return golden.flips.label(instruction, bit, changed, golden.flips.decode(instruction, changed))


def text_shift(golden):
    """What to take from an address in .text to get its offset in the file, by readelf."""
    listing = output("readelf", "-hSW", golden.summary.launch.executable)
    address, offset = (int(word, 16) for word in re.search(r"\.text +PROGBITS +(\w+) (\w+)", listing).groups())
    return address - offset + (golden.program.executable.start if re.search(r"Type: +DYN", listing) else 0)


def settled(bits, code, ours, theirs):
    """The class of a disagreement. None settles one about a length."""
    text = code.lstrip(second_decoder.PREFIXES[bits]).hex()
    for name, one in VALIDITY.items():
        matches = code.startswith(one.prefix) and re.match(one.pattern, text)
        if matches and (theirs if one.is_valid else ours) == "invalid":
            return name
    return f"{code.hex(' ')} is {ours}, and by Capstone {theirs}"


def really_invalid(bits, codes):
    """Those at which the real processor raises #UD."""
    with RealProcess([build("stores.c", bits, *STATIC)]) as process:
        start = process.registers()

        def raises(code):
            process.write(start["pc"], code.ljust(16, b"\0"))
            process.set_registers(start)
            return process.resume(STEP_WITHOUT_CALLS) == signal.SIGILL

        return set(filter(raises, codes))


@widths
def test_every_bit_of_every_example_agrees_with_capstone(golden_of, bits):
    their_fields = functools.cache(lambda encoding: second_decoder.fields(bits, encoding))
    compared, disputed, long_nops, preserving = Counter(), defaultdict(list), 0, set()
    for golden in (golden_of(path, bits, level) for path in sorted(EXAMPLES.glob("*/*.c")) for level in ("-O0", "-O2")):
        image, shift = golden.trace.file(golden.summary.launch.executable).data, text_shift(golden)
        for instruction in own_instructions(golden):
            encoding, offset = instruction.encoding, instruction.address - shift
            assert second_decoder.decoded(bits, image[offset : offset + 15])[0] == len(encoding)
            assert image.startswith(encoding, offset) and len(their_fields(encoding)) == 8 * len(encoding)
            for bit, theirs in enumerate(their_fields(encoding)):
                compared[theirs.field] += 1
                # What a flip that keeps the length makes depends on nothing else. One bit still tries the offset.
                if (encoding, bit) in preserving and bit != offset % (8 * len(encoding)):
                    continue
                flip = label(golden, instruction, bit)
                assert flip.file_offset == offset + bit // 8
                if (ours := Field(flip.field, flip.subfield, flip.width, flip.use, flip.jump_bit)) != theirs:
                    opcode = encoding.lstrip(second_decoder.PREFIXES[bits])[:2].hex()
                    assert (opcode, ours, theirs) == LONG_NOP, f"bit {bit} of {encoding.hex(' ')}"
                    long_nops += 1
                code = flipped(image[offset : offset + 15], 1 << bit)
                size = second_decoder.decoded(bits, code)[0]
                alignment = "invalid" if not size else "preserved" if size == len(encoding) else "realigned"
                if flip.alignment != alignment:
                    disputed[settled(bits, code, flip.alignment, alignment)].append(code)
                elif alignment == "preserved" and ours == theirs:
                    preserving.add((encoding, bit))
    assert not set(disputed) - set(VALIDITY)
    counts = {name: len(codes) for name, codes in disputed.items()}
    print(f"{compared.total()} bits; fields: {long_nops} in long NOPs; validity: {counts}")
    assert set(compared) >= {"prefix", "opcode", "mod", "reg", "rm", "sib", "displacement", "immediate"}
    assert ("rex" in compared) == (bits == 64) and compared.total() > 100_000
    for name, codes in disputed.items():
        if VALIDITY[name].on_every_processor:
            assert really_invalid(bits, codes) == (set() if VALIDITY[name].is_valid else set(codes)), name


def test_the_study_runs_enough_code(golden_of):
    goldens = [golden_of(source, 32, "-O0") for source in sorted(EXAMPLES.glob("study/*.c"))]
    assert [golden.summary.ending.status for golden in goldens] == [0] * 5
    assert sum(len(one.encoding) for golden in goldens for one in own_instructions(golden)) >= 9500


# Bytes, the bit to flip, and labels. Four INC EAX and some NOPs follow each.
FLIPS = [
    ("89 45 fc", 7, {"mutation": "mov mem,reg -> or mem,reg", "mutation_group": "data transfer"}),
    ("89 45 fc", 1, {"mutation": "mov mem,reg -> mov reg,mem", "addressing": "ebp", "new_addressing": "ebp"}),
    ("89 45 fc", 2, {"mutation": "mov mem,reg -> lea reg,mem", "new_addressing": ""}),
    ("89 45 fc", 9, {"mutation": "", "alignment": "preserved", "new_addressing": "edi"}),
    ("89 45 fc", 14, {"alignment": "realigned", "addressing": "ebp", "new_addressing": "absolute"}),
    ("89 e5", 1, {"mutation": "", "mutation_group": "call-related", "addressing": ""}),
    ("39 d0", 4, {"mutation": "cmp reg,reg -> sub reg,reg", "mutation_group": "arithmetic"}),
    ("83 ec 10", 12, {"mutation": "sub reg,imm -> cmp reg,imm", "mutation_group": "call-related"}),
    ("83 e8 10", 12, {"subfield": "extension", "mutation_group": "arithmetic"}),
    ("e8 00 00 00 00", 0, {"mutation": "call rel -> jmp rel", "mutation_group": "call-related"}),
    ("e8 00 00 00 00", 7, {"mutation": "call rel -> push imm", "alignment": "preserved"}),
    ("eb 00", 3, {"mutation": "jmp rel -> jecxz rel", "mutation_group": "control transfer"}),
    ("74 00", 0, {"mutation": "je rel -> jne rel", "jump_bit": "negation"}),
    ("0f 94 c0", 8, {"mutation": "sete reg -> setne reg", "mutation_group": "arithmetic", "jump_bit": ""}),
    ("8b 04 24", 16, {"addressing": "esp", "alignment": "realigned", "new_addressing": "absolute"}),
    # MOV AL, 1 leaves 00 01 (ADD [ECX], AL), and then 00 40 40 (ADD [EAX+0x40], AL), which ends back in step.
    ("b8 01 00 01 00", 3, {"alignment": "realigned", "addressing": "", "new_addressing": "ecx eax"}),
    ("89 c8", 2, {"alignment": "invalid", "invalidity": "bad modrm", "mutation": "", "becomes": ""}),
    ("8d 75 fc", 0, {"alignment": "invalid", "invalidity": "reserved segment register"}),
    ("70 89", 7, {"alignment": "invalid", "invalidity": "misplaced lock"}),
]
EPILOGUES = {
    "by_leave": ("leave", "push %ebp; mov %esp, %ebp; sub $8, %esp; add $4, %esp; leave"),
    "by_lea": ("leave", "push %ebp; mov %esp, %ebp; push %ebx; lea -4(%ebp), %esp; pop %ebx; pop %ebp"),
    "by_mov": ("leave", "push %ebp; mov %esp, %ebp; mov %ebp, %esp; pop %ebp"),
    "by_add": ("add", "sub $12, %esp; add $12, %esp"),
    "by_pop": ("pop", "push %ebp; mov %esp, %ebp; add $1, %eax; pop %ebp"),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """A function that labels a bit of the instruction at a symbol. Only the epilogues run."""
    functions = {name: f"{body}; ret" for name, (_, body) in EPILOGUES.items()}
    for n, (code, _, _) in enumerate(FLIPS):
        functions[f"case{n}"] = f".byte 0x{code.replace(' ', ', 0x')}; .fill 4, 1, 0x40; .fill 12, 1, 0x90"
    lines = [
        f'__asm__(".text; .type {f}, @function; {f}: {body}; .size {f}, . - {f}");' for f, body in functions.items()
    ]
    calls = "".join(f"void {name}(void); {name}(); " for name in EPILOGUES)
    source = tmp_path_factory.mktemp("cases") / "cases.c"
    source.write_text("\n".join([*lines, f"int main(void) {{ {calls}}}"]))
    program = build(source, 32, *STATIC)
    golden = Golden(record(source.with_name("golden"), [program]))
    addresses = {name: int(address, 16) for address, name in re.findall(r"(?m)^(\w+) t (\w+)$", output("nm", program))}
    return lambda name, bit: label(golden, golden.instruction_at(addresses[name]), bit)


@pytest.mark.parametrize("number", range(len(FLIPS)), ids=[f"{code}/{bit}" for code, bit, _ in FLIPS])
def test_what_a_flip_makes(cases, number):
    code, bit, expected = FLIPS[number]
    flip = cases(f"case{number}", bit)
    assert flip.encoding == code.replace(" ", "")
    assert {name: getattr(flip, name) for name in expected} == expected


def test_epilogues(cases):
    assert {name: cases(name, 0).epilogue for name in EPILOGUES} == {
        name: kind for name, (kind, _) in EPILOGUES.items()
    }


@pytest.mark.parametrize(
    ("bits", "reason", "codes"),
    [
        (32, "bad modrm", ["8d c0", "fe d0", "ff f8", "ff d8", "c7 c8", "8f e0", "66 0f 38 2a c0", "66 0f 73 c0"]),
        (32, "reserved segment register", ["8c f0", "8e f8", "8e c8", "66 8c 38"]),
        (32, "misplaced lock", ["f0 89 00", "f0 01 c0", "66 f0 39 00"]),
        (32, "misplaced prefix", ["f3 0f 14 c0", "f2 0f 28 c0"]),
        (32, "undefined opcode", ["0f 04", "0f 0b", "0f ff c0", "0f 6c c0", "0f 38 ff c0"]),
        (32, "absent extension", ["0f 0e", "0f a6 c0", "0f a7 c0", "0f a7 d0", "0f c7 38"]),
        (64, "undefined opcode", ["06", "27", "60", "82 c0 01", "48 9a"]),
        (64, "bad modrm", ["48 8d c0"]),
        (64, "misplaced prefix", ["48 c5 f8 77", "66 c5 f8 77"]),
        (64, "bad vector prefix", ["c4 e0 78 00 c0", "62 00 00 00 00 c0"]),
    ],
)
def test_why_an_encoding_is_invalid(bits, reason, codes):
    codes = [bytes.fromhex(code).ljust(15, b"\0") for code in codes]
    assert [X86Anatomy(bits).invalidity(code) for code in codes] == [reason] * len(codes)
    assert really_invalid(bits, [*codes, b"\x90"]) == set(codes)


GROUPS = {
    "call-related": "call rax; ret; push 1; pop rbx; leave; enter 8, 0; mov rbp, rsp; add rsp, 8; sub rsp, 8",
    "control transfer": "jmp rax; jne .; jrcxz .; loop .",
    "data transfer": """mov rbp, rax; movabs rax, 1 << 40; movzx eax, al; movsxd rax, eax; cmovl eax, ecx; xchg ecx, edx
        bswap eax; cdq; cdqe; cqo; cwde; rep stosq; rep movsb; sahf; movaps xmm0, xmm1; movd eax, xmm0; fld1; fldln2
        pmovmskb eax, xmm0; punpckldq xmm0, xmm1; pshufd xmm0, xmm1, 0; unpcklpd xmm0, xmm1; pinsrw xmm0, eax, 1; fxch
        vmovdqu ymm0, ymm1; vpbroadcastb ymm0, xmm0; fild dword ptr [rax]; fisttp dword ptr [rax]; fstp st(1)""",
    "arithmetic": """add rax, 8; and rsp, -16; adc eax, 1; imul eax, ecx; idiv ecx; neg eax; not eax; lea eax, [rax]
        sar eax, 2; shld eax, ecx, 1; rol eax, 1; shlx eax, ecx, edx; bt eax, 1; bsr eax, ecx; tzcnt eax, ecx; setnp al
        popcnt eax, ecx; setge al; test al, al; cmp al, 1; scasb; xadd eax, ecx; xor eax, eax; pxor xmm0, xmm0; fsqrt
        cvtsi2sd xmm0, eax; ucomisd xmm0, xmm1; psrld xmm0, 1; pmaddwd xmm0, xmm1; vfmadd132sd xmm0, xmm1, xmm2; fchs
        vaddsd xmm0, xmm1, xmm2; fucomip st, st(1); fidiv dword ptr [rax]; frndint; fprem""",
    "other": "nop; endbr64; pause; cld; cpuid; syscall; ud2; hlt; xtest; fldcw [rax]; prefetcht0 [rax]; vzeroupper",
}


@pytest.mark.parametrize("group", GROUPS)
def test_the_groups_of_what_compilers_emit(tmp_path, group):
    texts = re.split(r"[;\n] *", GROUPS[group])
    (tmp_path / "group.s").write_text("\n".join([".intel_syntax noprefix", *texts, ""]))
    output("as", "-o", tmp_path / "group.o", tmp_path / "group.s")
    listing = output("objdump", "-d", "-w", tmp_path / "group.o").splitlines()
    encodings = [bytes.fromhex(parts[1]) for line in listing if len(parts := line.split("\t")) == 3]
    groups = {text: X86Anatomy(64).form(encoding).group for text, encoding in zip(texts, encodings, strict=True)}
    assert groups == dict.fromkeys(texts, group)
