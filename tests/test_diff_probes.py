"""Locals, heap blocks, events, times and passages, in programs whose propagation is known from their source."""

import functools
import struct

import pytest

from injector.inject import inject
from propagate.diff import diff
from propagate.histories import histories
from propagate.plot import panels
from propagate.runs import Run
from propagate.signature import Comparer
from tests.diffs import flip_diff, flipped, variable_edges, variables
from tests.programs import ROOT, build
from tests.test_diff import BUILDS, every_build, line_of
from tracer.binary.program import Program
from tracer.binary.variables import Variables
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.plugins import Plugin
from tracer.record import record
from tracer.steps import kernel_events
from tracer.trace.columns import CHUNK_STEPS

pytestmark = pytest.mark.usefixtures("analysed_once")

NODE, CALLOC, REALLOC = (f"heap@locals.c:{line_of('locals.c', mark)}" for mark in ("node", "calloc", "realloc"))


@pytest.fixture(scope="module")
def golden_of(tmp_path_factory):
    @functools.cache
    def recorded(way, build_as=BUILDS[0], static=True, compiler=None):
        program = build("locals.c", *build_as, *["-static"] * static, compiler=compiler)
        return record(tmp_path_factory.mktemp("probes") / "golden", [str(program), way], stdin=b"")

    return recorded


def first_values(found):
    return {node.location: node.first for node in found.signature.probed}


def edges(text):
    return {tuple([*edge.split(), "data"][:3]) for edge in text.split(",")}


# With n = 7 for 3: each variable's first wrong value, and the edges.
WAYS = {
    "calls": (
        {"calls::a": (4, 8), "twice::x": (4, 8), "twice::doubled": (8, 16), "calls::b": (8, 16), "hit": (8, 16)},
        "n calls::a, calls::a twice::x, twice::x twice::doubled, twice::doubled calls::b, calls::b hit",
    ),
    "loop": ({"loop::total": (12, 28), "hit": (48, 112)}, "n loop::total control, loop::total hit"),
    "early_return": (
        {"pick::key": (3, 7), "early_return::picked": (8, 4), "hit": (8, 4)},
        "n pick::key, pick::key early_return::picked control, early_return::picked hit",
    ),
    "inlined": (
        {"cube::side": (3, 7), "cube::area": (9, 49), "hit": (27, 343)},
        "n cube::side, cube::side cube::area, cube::side hit, cube::area hit",
    ),
    "pointers": (
        {f"pointers::{name}": (3, 7) for name in ("pair.high", "cells[2]", "parsed")}
        | {"pointers::text[0]": (ord("3"), ord("7")), "hit": (3, 7)},
        "n pointers::pair.high, n pointers::cells[2], n pointers::text[0], pointers::text[0] pointers::parsed, "
        "pointers::parsed hit",
    ),
    "grow": (
        {f"{CALLOC}+0xc": (3, 7), f"{REALLOC}+0xe10": (3, 7), "hit": (3, 7)},
        f"n {CALLOC}+0xc, {CALLOC}+0xc {REALLOC}+0xe10, {REALLOC}+0xe10 hit",
    ),
}


@every_build
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.sweep
def test_the_graph_is_what_the_source_says(golden_of, build_as, way):
    values, arrows = WAYS[way]
    found = flip_diff(golden_of(way, build_as), "n", 2)
    assert first_values(found) == {"n": (3, 7)} | values
    assert variable_edges(found) == edges(arrows)
    assert all(node.is_gone == ("::" in node.location or node.kind == "heap") for node in found.signature.probed)


@every_build
def test_the_frames_of_a_recursion_are_one_location(golden_of, build_as):
    found = flip_diff(golden_of("recursion", build_as), "n", 2)
    assert first_values(found) == {"n": (3, 7), "sum_down::weight": (3, 7), "sum_down::below": (3, 7), "hit": (15, 35)}
    below, hit = variables(found)["sum_down::below"], variables(found)["hit"]
    assert (below.errors, below.last) == (4, (12, 28))
    assert below.healed_step <= hit.first_step
    assert ("sum_down::weight", "sum_down::below", "data") in variable_edges(found)


@pytest.mark.parametrize(
    "built", [*((one, static) for one in BUILDS for static in (True, False)), (BUILDS[1], True, "musl-gcc")], ids=str
)
def test_an_extra_allocation_makes_no_later_pointer_wrong(golden_of, built):
    found = flip_diff(golden_of("extra_allocation", *built), "n", 2)
    value = f"{NODE}+{built[0][0] // 8:#x}"
    assert set(first_values(found)) == {"n", "spare", value, "hit"}
    assert variable_edges(found) == edges(f"n spare control, n {value}, {value} hit")
    assert [node.location for node in found.signature.corruptions if node.is_root] == ["n"]


def test_new_names_a_block_by_its_own_line(tmp_path):
    source = tmp_path / "news.cpp"
    source.write_text("volatile int n, input = 3;\nint main() { n = input;\nint *p = new int[4];\np[1] = n; }")
    golden = record(tmp_path / "golden", [str(build(source, 64, "-static"))], stdin=b"")
    assert variable_edges(flip_diff(golden, "n", 2)) == edges("n heap@news.cpp:3+0x4")


def test_chunks_that_start_late_know_the_frames_and_blocks_from_before(golden_of):
    golden = golden_of("late")
    comparer = Comparer(Run.of(golden), Program.of(golden), isa_named("x86-64"), clock="ticks")
    faulty = inject(golden, golden.path.with_name("faulty"), ["var:name=n,hit=2,bit=2"])
    activation = faulty.summary.trial.activation
    assert activation > 2 * CHUNK_STEPS
    late = comparer.signature(Run.in_memory(faulty.code, [*faulty.chunks(activation)]), activation, both_exit=True)
    assert [node.location for node in late.probed] == ["n", "late::kept", f"{NODE}+0x8"]
    assert [node.clock_first for node in late.probed] == [20_000] * 3
    assert late.probed == comparer.signature(Run.of(faulty), activation, both_exit=True).probed


@every_build
@pytest.mark.parametrize("on", ["write", "read"])
def test_a_variable_fault_is_the_root_under_the_variables_name(golden_of, build_as, on):
    golden = golden_of("loop", build_as)
    found = diff(golden, inject(golden, golden.path.with_name("faulty"), [f"var:name=total,on={on},hit=3,bit=8"]))
    assert [node.location for node in found.signature.corruptions if node.is_root] == ["loop::total"]
    assert variable_edges(found) == edges("loop::total hit")


@every_build
def test_edges_pass_through_what_is_not_probed(golden_of, build_as):
    assert variable_edges(flip_diff(golden_of("calls", build_as), "n", 2, "twice::d*", "hit")) == edges(
        "n twice::doubled, twice::doubled hit"
    )
    found = flip_diff(golden_of("pointers", build_as), "n", 2, "cells[2]", "pair.low", "hit")
    assert variable_edges(found) == edges("n pointers::cells[2], n hit")
    assert variable_edges(flip_diff(golden_of("grow", build_as), "n", 2, REALLOC)) == edges(f"n {REALLOC}+0xe10")


@every_build
def test_an_event_is_wrong_if_one_run_lacks_it_or_its_arguments_differ(golden_of, build_as):
    probes = "enter:*", "exit:twice", "exit:quiet", "syscall:wr*", "syscall:brk"
    found = flip_diff(golden_of("events", build_as), "n", 2, *probes)
    events = {"enter:alarm_bell": (0, 1), "enter:twice": (3, 7), "exit:twice": (6, 14), "syscall:write": (2, 3)}
    assert first_values(found) == {"n": (3, 7)} | events
    assert edges("n enter:alarm_bell control, n enter:twice, n exit:twice") < variable_edges(found)


def test_a_misspelt_system_call_is_refused_with_the_nearest_names(golden_of):
    golden = golden_of("events")
    with pytest.raises(BadInput, match=r"'syscall:wirte' names no system call .*did you mean write"):
        diff(golden, golden, ["syscall:wirte"])
    assert not diff(golden, golden, ["syscall:reboot", "syscall:mseal"]).signature.probed


def test_a_line_that_one_run_reaches_more_often_is_an_error(golden_of):
    inner, outer = (f"line:locals.c:{line_of('locals.c', mark)}" for mark in ("inner", "outer"))
    _, node = flip_diff(golden_of("loop"), "n", 2, inner, outer).signature.probed
    assert (node.location, node.first, node.errors) == (inner, (0, 4), 4)


@every_build
def test_times_and_differences_are_in_the_programs_own_terms(golden_of, build_as):
    golden = golden_of("drift", build_as)
    found = diff(golden, flipped(golden, "n", 2), clock="ticks")
    level = variables(found)["level"]
    assert (level.off_by(level.first), level.off_by(level.greatest)) == (2.0, -32.0)
    assert struct.pack("<q", level.greatest.faulty - (1 << 64)) == struct.pack("<d", -56.0)
    assert (level.clock_first, level.clock_latency, level.clock_wrong, level.clock_healed) == (30, 30, 60, 90)
    assert (level.errors, level.is_gone, [edge.clock_latency for edge in found.signature.probed_edges]) == (6, 0, [30])


def test_an_error_in_the_clock_does_not_distort_the_times(golden_of):
    golden = golden_of("drift")
    faulty = inject(golden, golden.path.with_name("faulty"), ["var:name=ticks,hit=4,bit=20"])
    [ticks] = diff(golden, faulty, clock="ticks").signature.probed
    assert (ticks.clock_first, ticks.clock_wrong) == (40, 60)


@every_build
def test_an_error_enters_the_functions_that_read_it_and_leaves_those_that_hand_it_on(golden_of, build_as):
    functions = flip_diff(golden_of("passages", build_as), "n", 2).signature.functions
    passed = {name: passage.left for name, passage in functions.items() if passage.entered}
    assert passed == {"main": True, "passages": True, "twice": True, "masks": False, "prints": True}
    assert functions["quiet"] == ("locals.c", False, False, False)


def test_an_error_leaves_the_function_that_crashes(golden_of):
    functions = flip_diff(golden_of("stumbles"), "n", 30).signature.functions
    assert functions["stumbles"][1:] == (True, True, True)


def test_optimised_out_variables_are_named(golden_of):
    assert flip_diff(golden_of("calls"), "n", 2, "calls::*").gaps == []
    optimised = golden_of("calls", BUILDS[1])
    assert ("folded::constant", None) in flip_diff(optimised, "n", 2).gaps
    [(name, lines)] = flip_diff(optimised, "n", 2, "calls::a").gaps
    assert name == "calls::a" and line_of("locals.c", "a is dead") in [line.line for line in lines]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probes": ["dubled"]}, "did you mean doubled"),
        ({"probes": ["enter:twise"]}, "did you mean twice"),
        ({"probes": ["heap@nowhere.c:1"]}, "names no line of code"),
        ({"clock": "loop::total"}, "global or a static"),
        ({"clock": "four"}, "never changes"),
    ],
)
def test_bad_names_are_refused(golden_of, options, message):
    with pytest.raises(BadInput, match=message):
        diff(golden_of("calls"), golden_of("calls"), **options)


def test_without_debug_information_symbols_can_be_probed(golden_of):
    golden = golden_of("calls", (64, "-g0"))
    assert variable_edges(flip_diff(golden, "n", 2, "hit")) == edges("n hit")
    with pytest.raises(BadInput, match="build it with -g"):
        flip_diff(golden, "n", 2, "calls::a")


@every_build
def test_a_history_has_each_value_that_the_source_gives(golden_of, build_as):
    golden = golden_of("loop", build_as)
    total, hit = histories(Run.of(golden), Variables.of(golden).matching(["loop::total", "hit"]))
    assert (total.values.tolist()[-12:], hit.values.tolist()) == ([*range(4, 49, 4)], [0, 48])


def test_a_plot_has_the_wrong_variables_and_those_asked_for(golden_of):
    golden = golden_of("drift")
    faulty = flipped(golden, "n", 2)
    shown, others = panels(diff(golden, faulty, ["level", "ticks"]), golden, faulty)
    assert ([panel.name for panel in shown], others) == (["n", "level", "ticks"], 0)
    assert shown[1].faulty.values.tolist() == [0, 1.5, 3.5, -56, 3.5, 1.5]
    assert shown[1].golden.values.tolist() == [0, 1.5, -24, 1.5]


PLANT = """
class Plant:
    tick, seen = "tick", [0, 0]
    def step(self, variables):
        self.seen = [*self.seen, variables["same"]]
        variables["hit"] = self.seen[-3]
"""


def test_a_simulator_hands_on_what_it_read_at_an_earlier_tick(tmp_path):
    (tmp_path / "plant.py").write_text(PLANT)
    plant = Plugin.read(f"{tmp_path}/plant.py:Plant")
    golden = record(tmp_path / "golden", [str(build("locals.c", 64, "-static")), "plant"], stdin=b"", simulator=plant)
    assert sum(event.name == "simulator" for event in kernel_events(golden)) == 5
    found = diff(golden, inject(golden, tmp_path / "faulty", ["var:name=n,bit=2"], simulator=plant))
    assert variable_edges(found) == edges("n same, same hit")
    assert [node.location for node in found.signature.corruptions if node.is_root] == ["n"]
    assert variables(found)["same"].healed_step < variables(found)["hit"].first_step


def test_a_control_loop_that_runs_on_gains_no_false_errors_or_shortcuts(tmp_path):
    folder = ROOT / "examples" / "arrestor"
    plant, program = Plugin.read(f"{folder}/plant.py:Aircraft"), build(folder / "controller.c", 64, "-static")
    golden = record(tmp_path / "golden", [str(program)], stdin=b"", simulator=plant)
    faulty = inject(golden, tmp_path / "faulty", ["var:name=pulses,hit=30,bit=10"], simulator=plant)
    found = diff(golden, faulty, ["pulses", "distance_cm", "set_point", "valve_dac", "drum_counter", "pressure_adc"])
    assert faulty.summary.steps > golden.summary.steps
    drum = variables(found)["drum_counter"]
    assert abs(drum.off_by(drum.first)) == 1  # the aircraft's position drifts
    sources = {
        target: {s for s, t, kind in variable_edges(found) if (t, kind) == (target, "data")}
        for target in variables(found)
    }
    assert (sources["distance_cm"], sources["pulses"]) == ({"pulses"}, {"drum_counter"})
    assert sources["drum_counter"] == {"valve_dac"}
