"""Detectors of time, control flow and capability, on faults whose effect can be read off `guarded.c`."""

import functools
import json

import pytest

from injector.criteria import Criteria, Judge
from injector.detectors.panel import Panel, fault_free, training_on
from injector.detectors.watching import Watcher
from injector.faults import parse_trial
from injector.golden import Golden
from injector.trials import lower
from propagate.detectors.addresses import ValidAddresses
from propagate.detectors.base import SILENT
from propagate.detectors.chains import Chains
from propagate.detectors.control_flow import JumpChecks, PathSignatures
from propagate.detectors.instructions import Overflow, ValidOpcodes
from propagate.detectors.loop_bounds import LoopBounds
from propagate.detectors.timers import Heartbeats, InstructionCount, Watchdog
from tests.programs import GUESTS, TOOLCHAINS, build
from tracer.errors import BadInput
from tracer.process import End
from tracer.record import record

STATIC = [PathSignatures, JumpChecks, Chains, ValidOpcodes]
LEARNING = [Watchdog, Heartbeats, InstructionCount, LoopBounds, ValidAddresses, Overflow]
HEARTBEATS = {"heartbeat", "adaptive-heartbeat", "smart-heartbeat"}
SOURCE = (GUESTS / "guarded.c").read_text().splitlines()


def line(mark):
    return next(f"guarded.c:{number}" for number, text in enumerate(SOURCE, 1) if f"/* {mark} */" in text)


def raised(panel, steps):
    return {check: step for check, step in zip(panel.checks, steps.tolist(), strict=True) if step != SILENT}


class Guarded:
    def __init__(self, golden, kinds, settings):
        self.golden, self.at = golden, golden.program.resolve
        training = training_on(golden, [golden], settings)
        self.panel = Panel([kind(training) for kind in kinds])
        self.watcher = Watcher(golden, Judge(golden, Criteria()), self.panel)
        assert not raised(self.panel, self.watcher.golden_alarms)

    def alarms(self, fault):
        (self.trial,) = lower(self.golden, [parse_trial(fault)])
        assert self.trial.activation is not None
        watched = self.watcher.watch(self.trial)
        self.rerun = watched.rerun
        return raised(self.panel, watched.alarms)

    def first(self, fault):
        """The step of each detector's first alarm."""
        return {check.detector: step for check, step in sorted(self.alarms(fault).items(), key=lambda one: -one[1])}

    def lines(self, fault, detector):
        return {str(check.source) for check in self.alarms(fault) if check.detector == detector}


def given(name, value, hit=1):
    return f"var:name={name},on=read,hit={hit},value={value}"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    @functools.cache
    def golden(isa):
        program = build("guarded.c", isa, "-O0", "-static", "-Wl,-z,norelro")
        return Golden(record(tmp_path_factory.mktemp(isa) / "golden", [program]))

    @functools.cache
    def of(isa="x86-64", *settings):
        return Guarded(golden(isa), STATIC + LEARNING, settings)

    return of


def test_a_spinning_loop_starves_the_timers_but_keeps_the_count_growing(guarded):
    assert guarded().first(given("spins", 1 << 30)).keys() >= {"watchdog", "loop-bounds", *HEARTBEATS}
    assert not guarded().first(given("spins", 1 << 30)).keys() & {"instruction-count", "short-cycle"}


def test_an_endless_main_loop_keeps_every_timer_content(guarded):
    assert guarded().first(given("stride", 0)).keys() == {"loop-bounds"}
    assert guarded().rerun.ending is None
    assert guarded().lines(given("stride", 0), "loop-bounds") == {line("main loop")}


def test_a_blocked_run_is_seen_after_its_last_step(guarded):
    first = guarded().first(given("waits", 1))
    assert guarded().rerun.ending.kind == End.BLOCKED
    assert first.keys() == {"watchdog", "instruction-count", *HEARTBEATS}
    assert min(first.values()) >= guarded().rerun.steps


def test_the_count_stalls_in_a_library(guarded):
    first = guarded().first(given("length", 30_000))
    assert first["instruction-count"] < guarded().rerun.steps and "loop-bounds" not in first


def test_only_the_adaptive_heartbeat_minds_a_slow_round(guarded):
    first = guarded("x86-64", "heartbeat.timeout=50000").first(given("late", 100, hit=58))
    assert first.keys() & HEARTBEATS == {"adaptive-heartbeat"}


@pytest.mark.parametrize("fault", [given("depth", 30), "syscall:name=pipe2,errno=EMFILE"])
def test_the_smart_heartbeat_minds_a_sick_program_that_beats_in_time(guarded, fault):
    assert guarded().first(fault).keys() & {"heartbeat", "smart-heartbeat"} == {"smart-heartbeat"}


def test_a_loop_may_go_twice_as_far_as_in_training(guarded):
    """Its head runs once more than its body: 5 times in training."""
    assert line("spin") not in guarded().lines(given("spins", 9), "loop-bounds")
    assert line("spin") in guarded().lines(given("spins", 10), "loop-bounds")


def test_a_watchdog_fires_a_timeout_after_its_chosen_place(guarded):
    chosen = guarded("x86-64", "watchdog.at=work", "watchdog.timeout=700")
    fired = chosen.first(given("spins", 1 << 30, hit=41))["watchdog"]
    chosen.alarms("reg:name=r11,at=work,hit=9,bit=0")  # `spins` is read 5 times a call
    assert fired == chosen.trial.activation + 701


@pytest.mark.parametrize("fault", [given("factor", 4), given("slot", 3), given("rounds", 59), given("hash", 1)])
def test_none_sees_a_plausible_value(guarded, fault):
    assert not guarded().alarms(fault)


@pytest.mark.parametrize("isa", ["x86-64", "ia32", "arm", "riscv64"])
def test_addresses_and_overflow_are_finer_than_the_processor(guarded, isa):
    run = guarded(isa)
    for fault, marks in [
        (given("slot", 4), ["block", "index"]),
        (given("frees", 1), ["block"]),
        (given("dangles", 1), ["dangling"]),
    ]:
        assert run.lines(fault, "addresses") == set(map(line, marks))
        assert run.rerun.ending.kind == End.EXIT
    assert line("product") in run.lines(given("factor", 0x7FFFFFFF), "overflow")
    assert not run.alarms(given("factor", -3))


def test_constructors_are_read_only_in_a_writable_page(guarded):
    run = guarded()
    start = run.golden.program.executable.elf.get_section_by_name(".init_array")["sh_addr"]
    assert run.lines(given("main::block", start - 8), "addresses") == {line("block")}
    assert run.rerun.ending.kind == End.EXIT


@pytest.mark.parametrize(("bit", "words"), [(7, "undefined"), (6, "opcodes that it uses"), (3, None)])
def test_opcodes(guarded, bit, words):
    """PUSH RBP becomes AAD, which x86-64 lacks, or ADC, which the program lacks, or POP RBP."""
    alarms = guarded().alarms(f"encoding:at=twice,bit={bit}")
    at_once = [
        check for check, step in alarms.items() if check.detector == "opcodes" and step == guarded().trial.activation
    ]
    assert [words in check.description for check in at_once] == [True] * bool(words)


@pytest.mark.parametrize("isa", ["x86-64", "arm"])
def test_pecos_stops_a_wild_call_before_its_crash(guarded, isa):
    run = guarded(isa)
    first = run.first(given("chosen", 0x10))
    assert run.rerun.ending.kind == End.SIGNAL
    assert first == {"pecos": run.rerun.steps - 2}  # the last step is the fetch
    assert not run.alarms(given("chosen", run.golden.program.pointer_to(run.at("thrice"))))


def test_signatures_see_a_wrong_block_one_step_after_pecos(guarded):
    run = guarded()
    first = run.first(given("chosen", run.at(line("index"))))  # the block after the loop
    assert first["signatures"] == first["pecos"] + 1


def test_pecos_checks_returns(guarded):
    run = guarded()
    leaving = run.golden.program.symbol_at(run.at("twice"))
    place = leaving.start + leaving.size - 1
    first = run.first(f"reg:name=rsp,at={place:#x},add=8")  # RET takes a local of `work` for its target
    assert first["pecos"] == run.trial.activation


def test_pecos_does_not_see_the_program_counter_change_after_a_call(guarded):
    assert not guarded().alarms("reg:name=rip,at=twice,value=0x10")
    assert guarded().rerun.ending.kind == End.SIGNAL


def test_only_chains_see_a_step_left_out_of_a_block(guarded):
    run = guarded()
    assert run.first(f"skip:at={line('product')},hit=3").keys() == {"chains"}


def test_a_short_cycle_is_no_loop_of_the_program(guarded):
    run = guarded()
    first = run.first(given("chosen", run.at(line("pointer"))))
    assert 0 < first["short-cycle"] - first["pecos"] < 30
    assert "short-cycle" not in run.first(given("chosen", run.at("thrice") + 1))


BUILDS = [
    "winding.c ia32 -O2",
    "winding.c x86-64 -O0 -static",
    "winding.c x86-64 -O2 -g0",
    "winding.c x86-64 -O2 -s",
    "thrown.cpp ia32 -O2 -s",
    "winding.c arm -O2 -static",
    "winding.c aarch64 -O2 -static",
    "winding.c riscv64 -O2 -static",
    "winding.c cortex-m0 -Os",
    "thrown.cpp x86-64 -O2 -static",
    "thrown.cpp ia32 -O0 -static",
]


@pytest.mark.parametrize("how", BUILDS)
def test_static_detectors_allow_paths_that_training_never_took(tmp_path, how):
    source, isa, *flags = how.split()
    program, sysroot = build(source, isa, *flags), TOOLCHAINS[isa].sysroot
    run = Golden(record(tmp_path / "long", [program, "1210"], sysroot=sysroot))
    assert run.summary.ending[:2] == (End.EXIT, 0)
    untrained, trained = training_on(run, []), training_on(run, [run])
    panel = Panel([*(kind(untrained) for kind in STATIC), *(kind(trained) for kind in LEARNING)])
    assert all(detector.checks for detector in panel.detectors)
    assert not raised(panel, panel.alarms_in(fault_free(run).views(), run.summary.ending, run.steps))
    # What it has not seen run, it cannot have excused.
    strict = Panel([ValidAddresses(untrained)])
    alarms = raised(strict, strict.alarms_in(fault_free(run).views(), run.summary.ending, run.steps))
    stores_to_null = source == "winding.c" and "cortex" not in isa
    named = [check.description.split()[-1] for check in alarms]
    assert len(named) == stores_to_null if "-s" in flags else named == ["signals"] * stores_to_null


@pytest.mark.parametrize("setting", ["watchdog.timeout=0", "watchdog.margin=nan", "watchdog.at=nowhere", "watchdog"])
def test_bad_settings_are_refused(guarded, setting):
    with pytest.raises(BadInput):
        guarded("x86-64", setting)


def test_the_command_takes_settings(guarded, tracer, tmp_path):
    (tmp_path / "faults").write_text(given("spins", 1 << 30))
    tracer("campaign", guarded().golden.trace.path, "-o", tmp_path / "db", "--faults", tmp_path / "faults", "--jobs", 1)
    command = "detectors", tmp_path / "db", "--only", "watchdog", "--jobs", 1, "--json", "--set"
    for timeout, coverage in ((5000, 1), (10**9, 0)):
        assert json.loads(tracer(*command, f"watchdog.timeout={timeout}"))[0]["coverage"] == coverage
    assert "watchdog.timeout" in tracer(*command, "watchdog.timeuot=1", status=2)
