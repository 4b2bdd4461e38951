"""Each instruction set through each command and fault model, on a program whose answers follow from its source.

The matrix in docs/instruction-sets.md says what to expect: a pairing works, or is refused for the reason given there.
"""

import functools
import json
import re
import subprocess
from contextlib import closing

import pytest

from benchmarks import pairings
from benchmarks.pairings import matrix
from benchmarks.whole_runs import Replay
from injector.inject import inject
from injector.results.file import Results
from injector.robustness.driver import CallPlan, drive
from injector.study.study import run_study
from propagate.diff import diff
from propagate.summaries import summarised_calls
from tests.campaigns import rows_of
from tests.diffs import variable_edges
from tests.programs import GUESTS, TOOLCHAINS, build
from tracer.binary.program import Program
from tracer.errors import BadInput
from tracer.isa import ISAS
from tracer.plugins import Plugin
from tracer.record import record
from tracer.schedule import Schedule
from tracer.steps import steps
from tracer.trace.file import Trace
from tracer.trace.tables import BRANCH, MEMORY

pytestmark = pytest.mark.usefixtures("analysed_once")

SOURCE = (GUESTS / "portable.c").read_text().splitlines()
ANSWERS = {
    "scaled": 60,
    "alarm": 0,
    "larger": 22,
    "total": 62,
    "level": 8,
    "jumped": 0,
    "nest": 62,
    "chosen": 7,
    "calls": 2,
}
DOUBLED = {"scaled": 120, "alarm": 1, "total": 122, "jumped": 1}


def line(words):
    [number] = [number for number, text in enumerate(SOURCE, 1) if words in text]
    return f"portable.c:{number}"


def printed(trace):
    return {name: int(value) for name, value in re.findall(r"(\w+)=(-?\d+)", trace.outputs["stdout"].decode())}


class Guest:
    """One instruction set's builds of the program."""

    def __init__(self, isa, folder, tracer):
        self.isa, self.folder, self.tracer = isa, folder, tracer
        self.toolchain = TOOLCHAINS[isa]

    def golden(self, flags="-O0 -static"):
        return _golden(self.isa, flags, self.folder.parent)

    def inject(self, fault, flags="-O0 -static", **options):
        return inject(self.golden(flags), self.folder / "faulty", [fault], **options)

    def changes(self, fault, flags="-O0 -static"):
        faulty = self.inject(fault, flags)
        assert faulty.summary.trial.outcome in ("sdc", "benign"), faulty.summary.trial
        return {name: value for name, value in printed(faulty).items() if value != ANSWERS[name]}

    def steps_of(self, function, flags="-O0 -static"):
        return list(steps(self.golden(flags), within=Program.of(self.golden(flags)).select([function])))

    def code_of(self, function, flags):
        rows = self.golden(flags).code.instructions
        return rows[Program.of(self.golden(flags)).select([function]).contains(rows["address"])]

    def store_of_sensor(self, flags="-O0 -static"):
        address = Program.of(self.golden(flags)).resolve("sensor")
        return next(one for one in self.steps_of("sample", flags) if address in [o.address for o in one.operands])

    def call_of(self, function):
        [call] = steps(self.golden(), first := self.steps_of(function)[0].number - 1, first + 1)
        return call

    def most_threaded(self):
        return build("portable.c" if self.toolchain.board else pairings.THREADED, self.isa, "-O0", "-static")

    def pairings(self):
        """The models are dealt out to the instruction sets, so that each command meets each of both."""
        models = pairings.MODELS[list(ISAS).index(self.isa) :: len(ISAS)]
        return [_pairing(self.golden(), model, self.folder.parent) for model in models]

    def campaign(self, model, sample=150, **plan):
        """Optimised code has the conditional steps. Pruning and snapshots must change no row."""
        golden, plan = self.golden("-O0 -static" if model == "mutate" else "-O2 -static"), plan | {"model": model}
        rows = rows_of(golden, self.folder / "runs.db", sample=sample, **plan)
        assert rows == rows_of(golden, self.folder / "plain.db", sample=sample, shortcuts=False, **plan)
        assert {row.outcome for row in rows} - {"benign", "inactive", "unsupported"}
        return rows


@functools.cache
def _golden(isa, flags, folder):
    program = build("portable.c", isa, *flags.split())
    return record(folder / f"portable {isa} {flags}", [program], sysroot=TOOLCHAINS[isa].sysroot)


@functools.cache
def _pairing(golden, model, folder):
    (folder := folder / f"pairing {model}").mkdir()
    return pairings.Pairing(golden, model, folder, sample=6)


def check_record(guest):
    for flags in ("-O0 -static", "-O2 -static"):
        golden = guest.golden(flags)
        assert (printed(golden), golden.summary.ending.status, golden.summary.launch.isa) == (ANSWERS, 0, guest.isa)


def check_libraries(guest):
    golden = guest.golden("-O2 -shared-libgcc")
    if len(Program.of(golden).modules) == 1:
        raise BadInput("firmware has no loader")
    listing = subprocess.check_output(
        [guest.toolchain.tool("objdump"), "-d", golden.summary.launch.executable], text=True
    )
    theirs = {name: int(address, 16) for address, name in re.findall(r"^(\w+) <(\w+@plt)>:", listing, re.MULTILINE)}
    executable = Program.of(golden).executable
    for name in ("malloc@plt", "free@plt", "write@plt"):
        assert executable.symbols.function_at(theirs[name]).linker_name == name
    assert guest.inject("ret:function=write,value=0", "-O2 -shared-libgcc").summary.trial.detail == "exit=3"


def check_show(guest):
    """Functions and lines are those that binutils gives, and operands hold the source's values."""
    golden = guest.golden("-O2 -static")
    shown = map(json.loads, guest.tracer("show", golden.path, "--function", "sample", "--json").splitlines())
    assert "0x14" in [one["after"] for step in shown for one in step["operands"] if one["name"] == "mem"]
    program = Program.of(golden)
    own = {step.pc: step.text for step in steps(golden, within=program.own_code())}
    assert "(bad)" not in own.values()
    command = [guest.toolchain.tool("addr2line"), "-fse", golden.summary.launch.executable, *map(hex, own)]
    theirs = re.findall(r"(.*)\n(\S+).*\n", subprocess.check_output(command, text=True))
    assert [(program.source_function_at(pc), str(program.line_at(pc))) for pc in own] == theirs


def check_maps(guest):
    address = Program.of(guest.golden()).resolve("sensor")
    rows = re.findall(r"^(\w+)-(\w+) (\S+)", guest.tracer("maps", guest.golden().path), re.MULTILINE)
    assert [access[:2] for start, end, access in rows if int(start, 16) <= address < int(end, 16)] == ["rw"]


def check_encoding(guest):
    """Some flip of the instruction that has the constant 20 makes it 21, and some flip of a call crashes."""
    constant = next(one for one in guest.steps_of("sample") if re.search(r"(0x14|[ #]20)$", one.text))
    faults = (f"encoding:at={constant.pc:#x},bit={bit}\n" for bit in range(8 * len(constant.encoding)))
    (guest.folder / "flips").write_text("".join(faults))
    rows = rows_of(guest.golden(), guest.folder / "flips.db", fault_file=guest.folder / "flips")
    flips = [row.fault for row in rows if re.search(r"(0x15|[ #]21)$", row.becomes)]
    assert any(printed(guest.inject(flip)) == ANSWERS | {"scaled": 63, "total": 65} for flip in flips)
    assert all(row.field and row.alignment for row in guest.campaign("encoding", 400))


def check_fetch(guest):
    guest.campaign("fetch")


def check_dest(guest):
    fault = f"dest:step={guest.store_of_sensor().number},operand=mem,value=40"
    assert guest.changes(fault) == DOUBLED | {"larger": 40}
    guest.campaign("dest")


def check_reg(guest):
    entry = guest.steps_of("note")[0]
    assert guest.inject(f"reg:name=pc,step={entry.number},bit=30").summary.trial.outcome == "crash"
    guest.campaign("reg")


def check_mem(guest):
    address = Program.of(guest.golden()).resolve("sensor")
    assert guest.changes(f"mem:address={address:#x},at=note,bit=0") == {"scaled": 63, "total": 65}
    guest.campaign("mem", targets=["sensor", "scaled", "calls"])


def check_var(guest):
    """The second write of `mine` is the inner call's own, and the third is made to the outer one through a pointer."""
    for flags in ("-O0 -static", "-O2 -static"):
        assert guest.changes("var:name=nest::mine,on=write,hit=3,value=0", flags) == {"nest": 31}
        assert guest.changes("var:name=blend::second,on=read,value=1", flags) == {"level": 14}
    guest.campaign("var")


def check_skip(guest):
    assert guest.changes(f"skip:step={guest.call_of('note').number}") == {"total": 61, "calls": 1}
    guest.campaign("skip")


def check_arg(guest):
    assert guest.changes("arg:function=scale,index=1,value=6", "-O2 -static") == DOUBLED
    assert guest.changes("arg:function=blend,index=1,value=1", "-O2 -static") == {"level": 14}
    guest.campaign("arg", 40)


def check_ret(guest):
    for function in ("scale", "relay"):  # the one returns for the other
        assert guest.changes(f"ret:function={function},value=120", "-O2 -static") == DOUBLED
    assert guest.changes("ret:function=blend,value=5", "-O2 -static") == {"level": 20}
    guest.campaign("ret", 40)


def check_syscall(guest):
    faulty = guest.inject("syscall:name=write,errno=EIO")
    assert (faulty.summary.trial.detail, faulty.outputs["stdout"]) == ("exit=3", b"")


def check_mutate(guest):
    def changes(words, operator):
        return guest.changes(f"mutate:at={line(words)},operator={operator}")

    assert changes("a call */", "missing-call") == {"total": 61, "calls": 1}
    assert changes("in a case", "missing-call") == {"calls": 1}
    assert changes("a constant", "wrong-value") == {"scaled": 63, "total": 65}
    assert changes("a sum", "missing-assignment") == {"total": 0}
    assert changes("a sum", "wrong-arithmetic") in ({"total": 60}, {"total": -60})  # as the compiler ordered it
    assert changes("a condition */", "missing-if") == changes("a condition */", "missing-clause") == {"alarm": 1}
    assert changes("depth > 1", "wrong-comparison") == {"nest": 63}
    assert changes("a tail call", "wrong-argument,site=2") == {"scaled": 80, "alarm": 1, "total": 82}
    guest.campaign("mutate", 40)


def check_swap(guest):
    """With parity in bit 0, a flip of bit 1 flips both."""
    at = f"encoding:at={guest.call_of('note').pc:#x}"
    recoded = guest.inject(f"{at},bit=1", swaps=["parity:0"]).summary.trial.faults[0].effect
    assert recoded == guest.inject(f"{at},mask=3").summary.trial.faults[0].effect


def check_diff(guest):
    """Through a tail call, the heap, a conditional step and `longjmp`, after which the runs must meet again."""
    for flags in ("-O0 -static", "-O2 -static"):
        faulty = guest.inject("var:name=sensor,at=note,value=40", flags)
        branches = any(row["flow"] == BRANCH for row in guest.code_of("maximum", flags))
        globals_ = ["sensor", "scaled", "alarm_on", "larger", "total", "level", "jumped", "depth_sum", "calls"]
        assert variable_edges(diff(guest.golden(flags), faulty, globals_)) == {
            ("sensor", "scaled", "data"), ("scaled", "alarm_on", "control"), ("scaled", "jumped", "control"),
            ("scaled", "total", "data"),
            ("sensor", "larger", "data"), *[("sensor", "larger", "control")] * branches,
        }  # fmt: skip
        found = diff(guest.golden(flags), faulty, ["heap@*", "scale::value", "enter:scale", "exit:scale", "enter:nest"])
        assert {one.location for one in found.signature.probed} == {
            f"heap@{line('malloc(4')}+0x8", "scale::value", "enter:scale", "exit:scale", "sensor"
        }  # fmt: skip
        assert not any(parting.lost for parting in found.signature.partings)
    assert "scaled" in guest.tracer("diff", guest.golden(flags).path, faulty.path)


def check_pairs(guest):
    assert all(row.fault.count(";") == 1 for row in guest.campaign("dest", 20, pairs=True))


def check_custom(guest):
    """20 is 0b10100."""
    fault = f"burst:step={guest.store_of_sensor().number},operand=mem,low=2"
    faulty = guest.inject(fault, custom_model=Plugin.read(pairings.BURST))
    assert printed(faulty) == ANSWERS | DOUBLED | {"larger": 40}


def check_reports(guest):
    results = guest.folder / "runs.db"
    rows_of(guest.golden(), results, model="var", targets=["sensor"])
    tallies = json.loads(guest.tracer("report", results, "--by", "function", "--json"))
    assert [tally["sdc"] for tally in tallies if tally["group"] == "sample"] == [32]  # each bit of what it stores
    edges = json.loads(guest.tracer("graph", results, "--probe", "sensor", "--probe", "scaled", "--json"))["edges"]
    assert ("sensor", "scaled") in {(edge["source"], edge["target"]) for edge in edges}
    for pairing in guest.pairings():
        for command in pairings.COMMANDS:
            if command != "detectors":
                getattr(pairing, f"check_{command}")()


def check_detectors(guest):
    for pairing in guest.pairings():
        pairing.check_detectors()


def check_study(guest):
    pairings.check_study(guest.golden(), guest.folder)


def check_calls(guest):
    pairings.check_calls(guest.golden(), guest.folder)


def check_summaries(guest):
    """However its C library copies and measures strings."""
    golden = record(guest.folder / "golden", [build("measured.c", guest.isa, "-static", "-fno-builtin")])
    program = Program.of(golden)
    text, copy = map(program.resolve, ("text", "copy"))
    own = (call for call in summarised_calls(golden) if program.function_at(call.site) == "main")
    assert [(list(call.reads), list(call.writes)) for call in own] == [([(text, 6)], [(copy, 6)]), ([(copy, 6)], [])]


def check_threads(guest):
    golden = record(guest.folder / "golden", [guest.most_threaded()], schedule=Schedule(seed=1))
    shown = guest.tracer("show", golden.path, "--function", "add", "--json").splitlines()
    assert {json.loads(step)["thread"] for step in shown} == {1, 2}
    found = diff(golden, inject(golden, guest.folder / "faulty", ["var:name=total,hit=2,value=8"]))
    assert (found.verdict, found.chain[0].location) == (("crash", "SIGABRT"), "total")


def check_races(guest):
    pairings.check_races(record(guest.folder / "golden", [guest.most_threaded()]), guest.folder)


def check_drive(guest):
    def cases(function, **plan):
        found = drive(guest.golden("-O2 -static"), function, CallPlan(**plan), kinds=["pool"], jobs=1)
        return {case.name: (case.outcome, case.result) for case in found.cases}

    assert cases("scale", at="note", values={"0": "7", "1": "2"})["factor=-1"] == ("error", "-7")
    assert cases("blend")["second=-1"][1] == "-0.5"


CHECKS = {name.removeprefix("check_"): check for name, check in globals().items() if name.startswith("check_")}


def test_the_matrix_is_whole():
    assert set(matrix()) == {(isa, feature) for isa in ISAS for feature in CHECKS}


def case_of(isa, feature):
    """Each instruction set gets other models for reports and detectors, so none of those repeats another."""
    return pytest.param(isa, feature, marks=[pytest.mark.sweep] * (feature not in ("reports", "detectors")))


@pytest.mark.parametrize(("isa", "feature"), [case_of(*pairing) for pairing in matrix() if pairing[0] in ISAS])
def test_pairing(isa, feature, tmp_path, tracer):
    promise, check = matrix()[isa, feature], functools.partial(CHECKS[feature], Guest(isa, tmp_path, tracer))
    if promise == "yes":
        check()
    else:
        with pytest.raises(BadInput, match=promise):
            check()


def test_a_study_compares_instruction_sets(tmp_path):
    """Its rates are those of each campaign's own rows."""
    goldens = [_golden(isa, "-O0 -static", tmp_path.parent) for isa in ("ia32", "riscv64")]
    goldens.append(_golden("arm", "-O0 -static -marm", tmp_path.parent))
    study = run_study(goldens, tmp_path, sample=200, jobs=1)
    tables = {table.name: table for table in study.tables}
    assert [column.title for column in tables["sets_encoding_sdc"].columns] == ["program", "ia32", "riscv64", "arm-a32"]
    rates = []
    for path in study.results:
        with closing(Results(path)) as results:
            outcomes = [row.outcome for row in list(results.rows())[:200] if row.outcome != "unsupported"]
        rates.append(outcomes.count("sdc") / len(outcomes))
    assert tables["sets_encoding_sdc"].rows == [["portable", *rates]]
    assert [row[2] for row in tables["published"].rows] == [0.501, 0.072, *rates]
    realigned = {row[0]: row[3] for row in tables["sets_classes"].rows}
    assert realigned["arm-a32"] == 0 < realigned["riscv64"] < realigned["ia32"]


@pytest.mark.parametrize("isa", [name for name, toolchain in TOOLCHAINS.items() if toolchain.qemu])
def test_a_whole_run_leaves_nothing_unrecorded(isa, tmp_path):
    golden = _golden(isa, "-O2 -static", tmp_path.parent)
    assert Replay(golden).first_finding() is None
    forgetful = Trace(golden.path)
    stores = (forgetful.code.lanes["place"] == MEMORY) & (forgetful.code.lanes["writes"] != 0)
    forgetful.code.lanes["displacement"][stores] += 1 << 20
    assert "memory" in Replay(forgetful).first_finding()
