"""Signatures of programs whose propagation is known from their source."""

import functools

import pytest

from injector.inject import inject
from propagate.diff import diff
from propagate.runs import Run
from propagate.signature import Comparer
from tests.diffs import first_write, flip_diff, flipped, global_diff, variable_edges, variables
from tests.programs import GUESTS, build
from tracer.binary.program import Program
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.record import record
from tracer.trace.summary import Scope

pytestmark = pytest.mark.usefixtures("analysed_once")

BUILDS = [(64, "-O0"), (64, "-O2"), (32, "-O0"), (32, "-O2")]
every_build = pytest.mark.parametrize("build_as", BUILDS, ids=lambda build_as: f"{build_as[0]}{build_as[1]}")


@pytest.fixture(scope="module")
def golden_of(tmp_path_factory):
    @functools.cache
    def recorded(source, *arguments, build_as=BUILDS[0], static=True):
        program = build(source, *build_as, "-fno-omit-frame-pointer", *["-static"] * static)
        return record(tmp_path_factory.mktemp("diff") / "golden", [str(program), *arguments], stdin=b"")

    return recorded


def line_of(source, mark):
    return next(n for n, line in enumerate((GUESTS / source).read_text().split("\n"), 1) if f"/* {mark} */" in line)


@every_build
@pytest.mark.parametrize("static", [True, False])
def test_data_and_a_skipped_write_corrupt_while_masked_and_later_writes_do_not(golden_of, build_as, static):
    golden = golden_of("propagation.c", build_as=build_as, static=static)
    found = flip_diff(golden, "sensor", 4)
    wrong = variables(found)
    assert {name: node.first for name, node in wrong.items()} == {
        "sensor": (5, 21),
        "scaled": (15, 63),
        "alarm": (1, 0),
    }
    assert variable_edges(found) == {("sensor", "scaled", "data"), ("sensor", "alarm", "control")}
    assert [node.errors for node in wrong.values()] == [1, 1, 1]
    assert (wrong["sensor"].first_step, wrong["sensor"].latency) == (first_write(golden, "sensor"), 0)
    assert wrong["scaled"].first_step == first_write(golden, "scaled")
    assert found.signature.first == wrong["sensor"]
    parting = found.signature.partings[0]
    assert found.program.line_at(parting.parted.pc).line == line_of("propagation.c", "parts")
    assert found.program.line_at(parting.met.pc).line == line_of("propagation.c", "meets")
    assert wrong["alarm"].first_step == parting.met.faulty_step
    assert (found.verdict.outcome, found.wrong_output) == ("sdc", ("stdout", 0))


# The way, the bit of n = 3, and each other variable that goes wrong: its last values, and how n reached it.
WAYS = [
    ("loop", 2, {"hit": (6, 14, "control")}),
    ("loop", 1, {"hit": (6, 2, "control")}),
    ("nested", 2, {"inner": (12, 28, "control")}),
    ("nested", 0, {"inner": (12, 8, "control")}),
    ("one_round", 1, {"hit": (4, 2, "control")}),
    ("both_ways", 0, {"hit": (1, 2, "control")}),
    ("recursion", 2, {"hit": (4, 8, "control")}),
    ("recursion", 1, {"hit": (4, 2, "control")}),
    ("early_return", 0, {"hit": (1, 0, "control")}),
    ("long_jump", 0, {"hit": (4, 3, "control")}),
    ("store", 0, {"table[3]": (9, 0, "address"), "table[2]": (0, 9, "address")}),
    ("load", 2, {"hit": (4, 8, "address")}),
    ("member", 0, {"points[2].y": (3, 2, "data")}),
    ("heap", 0, {"hit": (3, 2, "data")}),
    ("pointer", 0, {"hit": (1, 2, "control")}),
    ("leave", 0, {"hit": (0, 1, "control"), "after": (7, 0, "control")}),
]


@every_build
@pytest.mark.parametrize(("way", "bit", "expected"), WAYS, ids=[f"{way}-{bit}" for way, bit, _ in WAYS])
@pytest.mark.sweep
def test_only_what_the_source_says_goes_wrong(golden_of, build_as, way, bit, expected):
    found = global_diff(golden_of("paths.c", way, build_as=build_as), "n", bit)
    last = {name: node.last for name, node in variables(found).items()}
    assert last == {"n": (3, 3 ^ 1 << bit)} | {name: (golden, faulty) for name, (golden, faulty, _) in expected.items()}
    assert variable_edges(found) == {("n", name, path) for name, (_, _, path) in expected.items()}
    assert not any(parting.lost for parting in found.signature.partings)


@every_build
@pytest.mark.sweep
def test_an_exception_meets_the_other_run_in_the_same_round(golden_of, build_as):
    found = global_diff(golden_of("unwinding.cpp", build_as=build_as), "n", 0)
    assert {name: node.errors for name, node in variables(found).items()} == {"n": 1, "caught": 1, "hit": 3}


def test_each_parting_is_counted(golden_of):
    signature = flip_diff(golden_of("paths.c", "nested"), "n", 2).signature
    assert signature.parting_count == 4
    assert all(parting.met.golden_step == parting.parted.golden_step + 1 for parting in signature.partings)


def test_a_variable_heals_when_it_is_written_rightly(golden_of):
    golden = golden_of("paths.c", "heal")
    found = flip_diff(golden, "n", 0)
    hit, inner = variables(found)["hit"], variables(found)["inner"]
    assert inner.first_step < hit.healed_step < first_write(golden, "after")
    assert (hit.wrong_steps, inner.healed_step) == (hit.healed_step - hit.first_step, None)
    assert inner.wrong_steps == golden.summary.steps - inner.first_step
    assert variable_edges(found) == {("n", "hit", "data"), ("hit", "inner", "data")}


def test_registers_and_the_heap_are_locations(golden_of):
    signature = flip_diff(golden_of("paths.c", "heap"), "n", 0).signature
    [block] = [node.location for node in signature.corruptions if node.location.startswith("heap@paths.c")]
    following = {edge.source: edge.target for edge in signature.edges if edge.kind == "data"}
    assert following[block] == "rax"
    assert {edge.source for edge in signature.edges if edge.target == block} <= {"rax", "rdx"}


@every_build
def test_a_crash_has_a_cause_a_latency_and_a_chain(golden_of, build_as):
    golden = golden_of("paths.c", "crash", build_as=build_as)
    found = flip_diff(golden, "n", 27)
    assert (found.verdict, str(found.ending.cause)) == (("crash", "SIGSEGV"), "unmapped")
    assert found.ending.address == found.program.resolve("table") + 4 * (3 | 1 << 27)
    assert found.latency == found.chain[-1].step - first_write(golden, "n") < 30
    assert (found.chain[0].location, found.chain[-1].path) == ("n", "address")
    assert set(variables(found)) == {"n"}


@every_build
def test_a_wild_return_is_lost(golden_of, build_as):
    found = flip_diff(golden_of("paths.c", "wild", build_as=build_as), "n", 28)
    [parting] = found.signature.partings
    assert (parting.lost, parting.met, found.program.function_at(parting.parted.pc)) == (True, None, "wild")
    assert set(variables(found)) == {"n"}


def test_a_hang_never_meets_and_blames_nothing_that_follows(golden_of):
    found = flip_diff(golden_of("paths.c", "spin"), "n", 0)
    assert found.verdict.outcome == "hang"
    assert [(parting.met, parting.lost) for parting in found.signature.partings] == [(None, False)]
    assert "after" not in variables(found)


@every_build
def test_the_chain_runs_from_the_fault_through_stdio_to_the_wrong_byte(golden_of, build_as):
    golden = golden_of("propagation.c", build_as=build_as)
    faulty = flipped(golden, "sensor", 1)
    found = diff(golden, faulty)
    assert (golden.outputs["stdout"][:6], faulty.outputs["stdout"][:6]) == (b"low 15", b"low 21")
    assert found.wrong_output == ("stdout", 4)
    assert [link.location for link in found.chain if link.kind == "variable"] == ["sensor", "scaled"]
    assert [link.step for link in found.chain] == sorted(link.step for link in found.chain)
    assert found.chain[-2].location.startswith("[heap]") and found.chain[-2].faulty & 0xFF == ord("2")
    assert found.chain[-1].step in [
        event.step for chunk in faulty.chunks() for event in chunk.events if event.emissions
    ]


def test_output_that_is_missing_is_traced_to_the_length(golden_of):
    found = flip_diff(golden_of("paths.c", "shorter"), "n", 0)
    assert found.wrong_output == ("stdout", 2)
    assert (found.chain[0].location, found.chain[-2].location) == ("n", "rdx")


def test_a_long_chain_keeps_its_ends_and_counts_its_middle(golden_of):
    found = flip_diff(golden_of("paths.c", "churn"), "n", 0)
    assert found.chain[0].location == "n" and found.chain[-2].location.startswith("[heap]")
    assert len(found.chain) < 40_000 < 20_000 * 4 < len(found.chain) + sum(link.omitted for link in found.chain)
    assert variables(found)["inner"].errors == 20_000


def test_a_changed_encoding_is_the_source_of_what_it_computes(golden_of, tmp_path):
    golden = golden_of("paths.c", "early_return")
    program = Program.of(golden)
    store = next(
        row for row in golden.code.instructions
        if program.function_at(row["address"]) == "early_return" and row["encoding"][0] == 0xC7
    )  # fmt: skip
    immediate = int(store["size"]) - 4
    found = diff(
        golden, inject(golden, tmp_path / "faulty", [f"encoding:at={store['address']:#x},bit={8 * immediate + 1}"])
    )
    assert {name: (node.first, node.latency) for name, node in variables(found).items()} == {"hit": ((1, 3), 0)}
    [(source, target, path)] = variable_edges(found)
    assert (source.startswith("early_return+"), target, path) == (True, "hit", "data")
    assert found.signature.first.pc == store["address"]


def test_a_changed_program_counter_is_a_root(golden_of, tmp_path):
    golden = golden_of("propagation.c")
    step = first_write(golden, "scaled")
    size = golden.code.instructions[golden.instructions(0)[step]]["size"]
    found = diff(golden, inject(golden, tmp_path / "faulty", [f"reg:name=pc,step={step},add={size}"]))
    assert variable_edges(found) == {("pc", "scaled", "control")}
    assert found.signature.partings[0].lost and found.signature.partings[0].met.golden_step == step + 1


def test_symbols_and_a_few_recorded_functions_are_enough(tmp_path):
    program = build("propagation.c", 64, "-g0", "-static")
    found = flip_diff(record(tmp_path / "golden", [str(program)], stdin=b"", scope=Scope(("main",))), "sensor", 4)
    assert [node.location for node in found.signature.probed] == ["sensor", "scaled", "alarm"]


def test_two_inputs_differ_from_where_they_are_read(tmp_path):
    source = tmp_path / "reads.c"
    source.write_text(
        "#include <unistd.h>\nchar text[9]; int x, y; int main() { read(0, text, 9); x = text[8]; y = *text; }"
    )
    program = str(build(source, 64, "-static"))
    found = diff(*(record(tmp_path / text, [program], stdin=text.encode()) for text in ("abcdefghi", "abcdefghj")))
    assert variable_edges(found) == {("text[8]", "x", "data")}


@every_build
def test_no_fault_gives_an_empty_diff(golden_of, build_as, tmp_path):
    golden = golden_of("propagation.c", build_as=build_as, static=False)
    found = diff(golden, inject(golden, tmp_path / "control", []))
    assert found.verdict.outcome == "benign"
    assert (found.signature.corruptions, found.signature.edges, found.signature.partings, found.chain) == ([],) * 4


def test_chunks_from_memory_may_start_late_and_reuse_the_golden_run(golden_of):
    golden = golden_of("propagation.c", static=False)
    comparer = Comparer(Run.in_memory(golden.code, [*golden.chunks()]), Program.of(golden), isa_named("x86-64"))
    for bit in (4, 1, 4):
        faulty = flipped(golden, "sensor", bit)
        activation = faulty.summary.trial.activation
        late = [*faulty.chunks(activation)]
        assert late[0].first_step > 0
        signature = comparer.signature(Run.in_memory(faulty.code, late), activation, both_exit=True)
        whole = comparer.signature(Run.of(faulty), activation, both_exit=True)
        assert (signature.corruptions, signature.edges) == (whole.corruptions, whole.edges)
        assert signature.partings == whole.partings and "scaled" in [node.location for node in signature.probed]


def test_traces_that_cannot_be_compared_are_refused(golden_of):
    golden = golden_of("paths.c", "loop")
    with pytest.raises(BadInput, match="different programs"):
        diff(golden, golden_of("propagation.c"))
    with pytest.raises(BadInput, match="different arguments"):
        diff(golden, golden_of("paths.c", "nested"))
    with pytest.raises(BadInput, match="golden run first"):
        diff(flipped(golden, "n", 0), golden)


def test_a_local_that_is_wrong_at_an_early_exit_has_not_healed(tmp_path):
    golden = record(tmp_path / "golden", [build("early_exit.c", 64, "-static")])
    count = variables(diff(golden, inject(golden, tmp_path / "faulty", ["var:name=count,bit=0"])))["main::count"]
    assert count.is_gone
