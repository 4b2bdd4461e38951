"""`tracer races`, against programs whose sources say what their bugs are."""

import functools
import json
from itertools import islice

import pytest

from injector.criteria import Criteria
from injector.races import races
from injector.races.runner import NO_OPERANDS, Runner
from tests.programs import GUESTS, build, run_tracer
from tests.race_programs import PROGRAMS
from tracer.errors import BadInput
from tracer.plugins import Plugin
from tracer.process import End
from tracer.record import record
from tracer.schedule import Schedule
from tracer.steps import kernel_events
from tracer.trace.file import Trace
from tracer_cli.main import run

ISAS = ["x86-64", "aarch64"]
CAUSES = (GUESTS / "causes.c").read_text().splitlines()
PLUGINS = """
from propagate.summaries import Footprint

class Plant:
    tick = "print"
    def step(self, variables): variables["rounds"] = 7
    def save(self): return 0
    def restore(self, state): pass

def summaries():
    return {"snprintf": lambda call: Footprint()}
"""


def line(comment):
    [number] = [number for number, text in enumerate(CAUSES, 1) if text.endswith(f"/* {comment} */")]
    return f"causes.c:{number}"


def golden_of(folder, program, isa="x86-64", flags=("-static",), mended=False):
    stdin = program.stdin and program.stdin.read_bytes()
    return record(folder / "golden", [program.build(isa, *flags, mended=mended)], stdin=stdin, scope=NO_OPERANDS)


def criteria_of(folder, program):
    (folder / "check.py").write_text(program.check)
    return Criteria(check=Plugin.read(f"{folder}/check.py:right") if program.output else None)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A program's golden run, and what is found from it. Tests share them."""

    @functools.cache
    def of(name, isa):
        folder = tmp_path_factory.mktemp(name)
        golden = golden_of(folder, PROGRAMS[name], isa)
        return golden, races(golden, folder / "saved", criteria=criteria_of(folder, PROGRAMS[name]))

    return of


def causes(folder, *arguments, isa="x86-64", **options):
    return record(folder / "golden", [build("causes.c", isa, "-pthread", "-static"), *arguments], **options)


def assert_is_the_bug(found, program):
    [race] = found.races
    assert race.pattern == program.pattern
    assert all(map(program.is_at, race.location.split(", ")))
    assert len(race.location.split(", ")) == len(program.locations)
    in_order = sorted if program.pattern == "deadlock" else list
    assert in_order((access.access, access.source) for access in race.accesses) == in_order(program.accesses)
    first, second, *third = (access.thread for access in race.accesses)
    assert first != second
    assert program.pattern == "deadlock" or third in ([], [first])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
@pytest.mark.sweep
def test_the_true_cause_is_the_one_that_is_reported(program, isa, searched):
    _, found = searched(program.name, isa)
    assert_is_the_bug(found, program)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
@pytest.mark.sweep
def test_a_mended_program_reports_nothing(program, isa, tmp_path):
    golden = golden_of(tmp_path, program, isa, mended=True)
    found = races(golden, schedules=100, criteria=criteria_of(tmp_path, program))
    assert found.search.tried > 1
    assert (found.failure, found.races) == (None, ())
    assert not (tmp_path / "golden.failing").exists()


@pytest.mark.parametrize(
    ("name", "isa", "flags"),
    [
        ("overrun", "x86-64", ()),
        ("locked_seek", "x86-64", ("-O2",)),
        ("two_locks", "ia32", ("-static",)),
        ("lost_wakeup", "arm", ("-static",)),
        ("stack_progress", "riscv64", ("-static",)),
    ],
)
def test_other_builds(name, isa, flags, tmp_path):
    assert_is_the_bug(races(golden_of(tmp_path, PROGRAMS[name], isa, flags)), PROGRAMS[name])


@pytest.mark.parametrize(
    ("part", "pattern", "location", "comments"),
    [
        ("freed", "order", f"heap@{line('allocated')}+0x0", ["freed", "used"]),
        ("spinning", "RWW", "pending", ["pending read", "pending written", "pending written"]),
        ("stolen", "RWR", "items", ["tested", "left", "taken"]),
        ("status", "RWW", "counter", ["counter read", "counter written", "counter written"]),
        ("twice", "RWW", "block", ["seen", "withdrawn", "withdrawn"]),
        ("omitted", "order", "items", ["stocked", "unclaimed"]),
        ("decoy", "RWR", "block", ["checked", "cleared", "followed"]),
        ("spinlock", "RWR", "tickets", ["tickets read", "tickets written", "tickets read"]),
        ("formatted", "order", "message", ["printed", "parsed"]),
        ("strayed", "order", "main::number", ["number written", "number read"]),
        ("unjoined", "RWW", "counter", ["sum read", "sum written", "sum written"]),
        ("pool", "RWW", "sink", ["job read", "job written", "job written"]),
        ("atomic store", "RWW", "references", ["loaded atomically", "stored atomically", "stored atomically"]),
        ("checked twice", "order", "buckets", ["used early", "set up late"]),
        ("gates", "deadlock", "gates[1], gates[0]", ["second gate", "second gate"]),
        ("starved", "deadlock", "gates[0], lock", ["waits inside", "kept out"]),
    ],
)
def test_harder_causes(part, pattern, location, comments, tmp_path):
    [race] = races(causes(tmp_path, part)).races
    assert (race.pattern, race.location) == (pattern, location)
    assert [access.source for access in race.accesses] == [*map(line, comments)]


def patient(folder, *arguments):
    command = [build("patient.c", 64, "-pthread", "-static"), *arguments]
    return record(folder / "golden", command, scope=NO_OPERANDS)


@pytest.mark.parametrize("part", [
    "watchdog", "alarm", "short alarm", "timeout", "short timeout", "signal timeout", "sleeping holder",
    "waiting holder", "slack", "tickets", "long path",
])  # fmt: skip
def test_a_correct_program_is_not_failed_for_its_timing(part, tmp_path):
    assert races(patient(tmp_path, part), schedules=60).failure is None


def test_a_file_that_only_another_schedule_looks_for_is_not_taken_to_be_missing(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("full")
    found = races(patient(tmp_path, "files", tmp_path / "a", tmp_path / "b"), schedules=60)
    assert found.failure is None and 0 < found.search.unsupported < 60
    assert found.search.need == f"{tmp_path}/b, which the recorded run did not look for"


def test_a_semaphore_that_one_thread_takes_twice_is_no_lock(tmp_path):
    found = races(patient(tmp_path, "never posted"), schedules=20)
    assert (found.failure.ending.kind, found.races) == (End.BLOCKED, ())


def test_a_sleep_on_processor_time_among_threads_is_refused(tmp_path):
    with pytest.raises(BadInput, match="a sleep on a CPU-time clock"):
        patient(tmp_path, "processor time")


def test_a_limit_of_the_users_is_final(tmp_path):
    found = races(patient(tmp_path, "long path"), criteria=Criteria(hang_steps=100_000))
    assert (found.failure.ending.kind, found.failure.steps) == (End.STEP_LIMIT, 100_000)


def test_a_failure_beyond_the_guessed_limit_is_diagnosed(tmp_path):
    found = races(patient(tmp_path, "long path to a failure"))
    assert (found.trace.summary.ending.kind, found.races[0].location) == (End.SIGNAL, "ready")


def test_the_allocators_random_key_is_no_input(tmp_path):
    found = races(patient(tmp_path, "gives up"))
    assert found.diagnosis.origin.input != "getrandom"


def test_a_run_too_long_to_diagnose_is_still_saved(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("injector.races.MOST_DIAGNOSED_STEPS", 1000)
    assert run(["races", str(golden_of(tmp_path, PROGRAMS["sleepy_start"]).path), "--fail"]) == 1
    text = capsys.readouterr().out
    assert "could run for 20.000 ms" in text  # the whole sleep
    assert "give the program a smaller input" in text
    assert Trace(tmp_path / "golden.failing").summary.ending.kind == End.SIGNAL


def test_a_simulator_and_summaries_take_part(tmp_path, capsys, monkeypatch):
    """The simulator sets a value that makes the race harmless, and the summary hides the write by `snprintf`."""
    (tmp_path / "mine.py").write_text(PLUGINS)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)  # for the progress bar
    simulator = f"{tmp_path}/mine.py:Plant"
    golden = causes(tmp_path, "formatted", simulator=Plugin.read(simulator))
    assert run(["races", str(golden.path), "--simulator", simulator, "--schedules", "50", "--fail"]) == 0
    assert run(["races", str(golden.path)]) == 2
    golden = causes(tmp_path, "formatted")
    assert run(["races", str(golden.path), "--summaries", f"{tmp_path}/mine.py:summaries", "--json", "--fail"]) == 1
    assert capsys.readouterr().out.splitlines()[-1] == "[]"


def test_a_block_that_free_unmaps(tmp_path):
    found = races(record(tmp_path / "golden", [build("causes.c", 64, "-static", compiler="musl-gcc"), "freed"]))
    assert found.failure.verdict.detail == "SIGSEGV"
    assert [(access.source, access.by) for access in found.races[0].accesses] == [
        (line("freed"), "free"),
        (line("used"), ""),
    ]


def test_the_confirming_schedule_passes_and_the_saved_one_fails(searched, tmp_path):
    golden, found = searched("locked_stack", "x86-64")
    command = golden.summary.launch.argv
    assert record(tmp_path / "again", command, schedule=found.races[0].passing).outputs == golden.outputs
    saved = Trace(golden.path.with_name("saved"))
    again = record(tmp_path / "again", command, schedule=saved.summary.launch.schedule)
    assert b"top >= 0" in again.outputs["stderr"]
    assert [access.holding for access in found.races[0].accesses] == [("lock",)] * 3


@pytest.mark.parametrize("name", ["null_check", "two_locks", "word_count"])
def test_a_trace_that_fails_is_diagnosed_as_it_is(name, searched, tmp_path):
    program = PROGRAMS[name]
    _, first = searched(name, "x86-64")
    again = races(first.trace, criteria=criteria_of(tmp_path, program))
    assert (again.search, again.trace) == (None, first.trace)
    assert_is_the_bug(again, program)


@pytest.mark.parametrize("name", ["half_path", "listener"])
def test_switches_inside_a_call_or_a_line_give_the_same_cause(name, searched, tmp_path):
    golden, _ = searched(name, "x86-64")
    runner = Runner(golden)
    made = [event.step for event in kernel_events(runner.trace) if event.name == "clone"][-1]
    schedules = (Schedule(seed, 4 + seed % 9, (), made + 100) for seed in range(1, 2000))
    first, second = islice((schedule for schedule in schedules if runner.run(schedule).failed), 2)
    for schedule in (first, second):
        [race] = races(runner.save(schedule, tmp_path / "failing")).races
        assert (race.pattern, race.location) == (PROGRAMS[name].pattern, *PROGRAMS[name].locations)


def test_a_failing_trace_may_lack_operands(searched, tmp_path):
    golden, found = searched("null_check", "x86-64")
    bare = Runner(golden).save(found.failure.schedule, tmp_path / "bare", NO_OPERANDS)
    assert_is_the_bug(races(bare), PROGRAMS["null_check"])


def test_a_simpler_run_stands_in_for_one_with_many_races(tmp_path):
    failing = causes(tmp_path, "counting", "300", schedule=Schedule(1, 50))
    assert failing.summary.ending.kind == End.SIGNAL
    found = races(failing)
    assert found.stands_in
    assert [(race.pattern, race.location) for race in found.races] == [("RWW", "counter")]


@pytest.mark.parametrize("isa", ISAS)
def test_a_failure_with_no_race_is_followed_to_its_input(isa, tmp_path):
    (tmp_path / "index").write_text("9")
    inputs = {
        "argv[2]": ["argument", "9"], "stdin": ["input"], str(tmp_path / "index"): ["input", tmp_path / "index"],
    }  # fmt: skip
    for name, arguments in inputs.items():
        found = races(causes(tmp_path, *arguments, isa=isa, stdin=b"9"))
        origin = found.diagnosis.origin
        assert (found.races, origin.input) == ((), name)
        assert [link.source for link in origin.links[-3:]] == [line("converted"), line("scaled"), line("looked up")]
    assert (origin.links[0].source, origin.links[0].by, origin.links[0].writes) == (
        line("input read"),
        "read",
        "message",
    )


def test_an_input_is_named_through_closed_and_copied_descriptors(tmp_path):
    (index := tmp_path / "index").write_text("9")
    assert races(causes(tmp_path, "reopened", index)).diagnosis.origin.input == str(index)
    assert races(causes(tmp_path, "piped", index)).diagnosis.origin.input == "descriptor 3"


def test_a_cycle_through_the_lock_that_a_woken_thread_takes_again(tmp_path):
    race = races(causes(tmp_path, "woken")).races[0]
    assert (race.pattern, bool(race.passing)) == ("deadlock", True)
    waits = {(access.source, access.location) for access in race.accesses}
    assert waits == {(line("locked again"), "lock"), (line("locked inside"), "outer")}


def test_a_cycle_of_joins_names_its_threads(tmp_path):
    [race] = races(causes(tmp_path, "joins")).races
    assert (race.pattern, race.location) == ("deadlock", "thread 2, thread 3, thread 1")


def test_a_saved_failure_has_the_files_that_a_passing_run_goes_on_to(tmp_path):
    (tmp_path / "late").touch()
    saved = races(causes(tmp_path, "late file", tmp_path / "late")).trace
    assert [(race.pattern, race.location) for race in races(saved).races] == [("RWW", "tickets")]


def test_a_race_is_not_blamed_for_what_every_schedule_does(tmp_path):
    found = races(causes(tmp_path, "always", stdin=b"9", schedule=Schedule(1, 5)))
    assert (found.races, found.diagnosis.origin.input) == ((), "stdin")


def test_a_thread_that_takes_its_own_lock(tmp_path):
    [race] = races(causes(tmp_path, "relock")).races
    assert (race.pattern, race.location, race.passing) == ("deadlock", "lock", None)
    assert [(access.source, access.holding) for access in race.accesses] == [(line("relocked"), ("lock",))]


def test_only_a_trace_is_replaced(tmp_path):
    golden = golden_of(tmp_path, PROGRAMS["null_check"])
    (tmp_path / "golden.failing").write_text("notes")
    with pytest.raises(BadInput, match="is not a trace"):
        races(golden)
    with pytest.raises(BadInput, match="is an input"):
        races(golden, golden.path)
    assert (tmp_path / "golden.failing").read_text() == "notes"


def test_a_failure_sets_the_status_and_its_trace_is_diagnosed_again(tmp_path):
    golden = golden_of(tmp_path, PROGRAMS["overrun"])
    assert run(["races", str(golden.path), "--fail"]) == 1
    done = run_tracer("races", f"{golden.path}.failing", "--json")
    [race] = json.loads(done.stdout)
    assert (done.returncode, race["pattern"], race["location"]) == (0, "RWR", "request")
    assert [(one["thread"], one["access"], one["source"]) for one in race["accesses"]] == [
        (thread, *access) for thread, access in zip((1, 2, 1), PROGRAMS["overrun"].accesses, strict=True)
    ]


def test_finding_nothing_is_said_to_prove_nothing(tmp_path, capsys):
    golden = golden_of(tmp_path, PROGRAMS["overrun"], mended=True)
    assert run(["races", str(golden.path), "--schedules", "5", "--json", "--fail"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out) == []
    assert "No failure in 5 schedules. That proves nothing" in printed.err
