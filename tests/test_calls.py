"""Classes of system calls and summaries of library calls, against their sources and the accesses that were recorded."""

import json
import re
import stat

import numpy as np
import pytest

from propagate.call_list import LIBRARY, list_calls
from propagate.deliveries import deliveries
from propagate.summaries import LIBC, load_summaries, summarised_calls
from tests.diffs import flip_diff, variable_edges
from tests.programs import GUESTS, TOOLCHAINS, build
from tracer.accesses import Accesses, memory_accesses
from tracer.binary.program import Program
from tracer.kernel import calls, refusals
from tracer.kernel.kernel import abi_of
from tracer.plugins import Plugin
from tracer.record import record
from tracer.schedule import Schedule
from tracer.steps import instruction_at, kernel_events
from tracer.system_call_classes import CLASSES, CallClass, class_of
from tracer.system_calls import system_calls
from tracer.threads import threads_at
from tracer.trace.summary import Scope

LINUX = [isa for isa, toolchain in TOOLCHAINS.items() if not toolchain.board]
STRINGS = (GUESTS / "strings.c").read_text().splitlines()
ARENA_SIZE = 8192
OWN_SUMMARIES = """
from propagate.summaries import Footprint, Range

def fill(call):
    return Footprint(writes=[Range(call.arguments[0], call.result)])

def fgets(call):
    return Footprint(writes=[Range(call.result, len(call.after.string(call.result)))])

def mine():
    return {"fill": fill, "fgets": fgets}
"""


def expected_ranges(line, verb):
    ranges = re.search(rf"// .*{verb}((?: \d+:\d+)+)", line)
    return [tuple(map(int, one.split(":"))) for one in ranges[1].split()] if ranges else []


def offsets(ranges):
    return {offset for start, size in ranges for offset in range(start, start + size) if 0 <= offset < ARENA_SIZE}


def record_strings(path, isa, *flags, compiler=None, **options):
    program = build("strings.c", isa, "-fno-builtin", *flags, compiler=compiler)
    return record(path, [program], sysroot=TOOLCHAINS[isa].sysroot, **options)


def check_strings(trace, lines=STRINGS):
    program = Program.of(trace)
    arena, own = program.resolve("arena"), program.own_code()
    found = [call for call in summarised_calls(trace) if own.holds(call.site)]
    assert [program.line_at(call.site).line for call in found] == [n for n, s in enumerate(lines, 1) if "; // " in s]
    accesses = Accesses(*map(np.concatenate, zip(*memory_accesses(trace), strict=True)))
    for call in found:
        line = lines[program.line_at(call.site).line - 1]
        reads, writes = ([(address - arena, size) for address, size in part] for part in (call.reads, call.writes))
        assert (reads, writes) == (expected_ranges(line, "reads"), expected_ranges(line, "writes")), line
        during = (call.first_step <= accesses.step) & (accesses.step <= call.last_step)
        read, written = (
            offsets(zip((accesses.address[rows].astype(int) - arena).tolist(), accesses.size[rows], strict=True))
            for rows in (during & accesses.read, during & accesses.written)
        )
        assert offsets(writes) == written and offsets(reads) <= read, line
    return {program.line_at(call.site).line: call.name for call in found}


@pytest.mark.parametrize("linking", ["-static", "-pie"])
@pytest.mark.parametrize("isa", LINUX)
@pytest.mark.sweep
def test_summaries_are_what_the_source_says_and_what_was_recorded(isa, linking, tmp_path):
    names = check_strings(record_strings(tmp_path / "golden", isa, linking))
    for line, name in names.items():
        called = re.search(r"(\w+)\((?!\w+\()", STRINGS[line - 1])[1]
        assert name == called or (linking == "-static" and LIBC[name] is LIBC[called])


def test_versions_in_a_stripped_library_are_found_without_stubs(tmp_path):
    check_strings(record_strings(tmp_path / "golden", "x86-64", "-fno-plt"))


def test_musl(tmp_path):
    trace = record_strings(tmp_path / "golden", "x86-64", "-static", compiler="musl-gcc")
    check_strings(trace, STRINGS[: STRINGS.index("#ifdef __GLIBC__")])


def test_a_recording_with_few_operands(tmp_path):
    whole = record_strings(tmp_path / "whole", "x86-64", "-static")
    every = list(summarised_calls(whole))
    first = every[-20].first_step + 1
    late = record_strings(tmp_path / "late", "x86-64", "-static", scope=Scope(first_step=first))
    assert list(summarised_calls(late)) == every[-19:]


@pytest.mark.parametrize("isa", ["x86-64", "ia32", "aarch64"])
def test_calls_of_threads_that_interleave(isa, tmp_path):
    program = build("thread_strings.c", isa, "-static", "-pthread", "-fno-builtin")
    trace = record(tmp_path / "golden", [program], schedule=Schedule(seed=1, quantum=7))
    texts, copies = map(Program.of(trace).resolve, ("texts", "copies"))
    found = [call for call in summarised_calls(trace) if call.thread]
    for thread in (1, 2):
        text, copy = (start + 64 * (thread - 1) for start in (texts, copies))
        sizes = range(10 * thread + 1, 1, -1)
        assert [(call.name, *call.reads, *call.writes) for call in found if call.thread == thread] == [
            call
            for skipped, size in enumerate(sizes)
            for call in (("strlen", (text + skipped, size)), ("strcpy", (text + skipped, size), (copy, size)))
        ]
    during = [threads_at(trace, np.arange(call.first_step, call.last_step + 1)) for call in found]
    assert all(threads[0] == threads[-1] == call.thread for threads, call in zip(during, found, strict=True))
    assert sum(len(set(threads)) > 1 for threads in during) > 20


def test_every_call_that_the_kernel_carries_out_has_been_classed():
    carried_out = set(system_calls("cortex-m3").values())
    for isa in LINUX:
        handlers = {name: entry.handler for name, entry in calls.table(abi_of(isa)).items()}
        refused = {name for name, handler in handlers.items() if getattr(handler, "func", None) is refusals.refuse}
        carried_out |= handlers.keys() - refused & set(system_calls(isa).values())
    assert carried_out == set(CLASSES)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    program = build("classes.c", 64, "-static", "-fno-builtin", "-w")
    return record(tmp_path_factory.mktemp("classes") / "golden", [program], stdin=b"abcdefgh\nrest")


def test_reading_calls_are_recorded_with_their_data(classes):
    program, events = Program.of(classes), {event.name: event for event in reversed(list(kernel_events(classes)))}
    assert events["pread64"].writes == ((program.resolve("input"), b"cdef"),)
    ((address, status),) = events["newfstatat"].writes
    mode, size = np.frombuffer(status, "<u4")[6], np.frombuffer(status, "<i8")[6]
    assert (address, mode, size) == (program.resolve("status"), stat.S_IFREG | 0o400, 3)
    assert events["write"].reads == ((program.resolve("input"), b"cde"),) and events["write"].result == 3


def test_diff_counts_what_a_call_reads_in_as_a_write(classes):
    assert {("wanted", "input[0]", "data"), ("input[0]", "first", "data")} <= variable_edges(
        flip_diff(classes, "wanted", 0)
    )


@pytest.mark.parametrize("guest", ["files", "directories", "mapped_file"])
def test_writing_calls_put_nothing_in_memory(guest, tmp_path, monkeypatch):
    program = build(f"kernel/{guest}.c", 64, "-static", "-w")
    monkeypatch.chdir(tmp_path)
    writing = (CallClass.WRITES_STATUS, CallClass.WRITES_CONTENT)
    events = [event for event in kernel_events(record("golden", [program])) if class_of(event.name) in writing]
    assert events and not any(event.writes for event in events)


@pytest.mark.parametrize("isa", LINUX)
def test_signals_come_with_their_step(isa, tmp_path):
    trace = record(tmp_path / "golden", [build("classes.c", isa, "-static", "-fno-builtin", "-w"), "abort"])
    handled, fatal = deliveries(trace)
    assert (handled.name, fatal.name, fatal.step) == ("SIGUSR1", "SIGABRT", trace.summary.steps - 1)
    assert instruction_at(trace, handled.step + 1)["address"] == Program.of(trace).resolve("on_signal")


def test_own_summaries_and_calls_that_are_left_out(classes, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_SUMMARIES)
    program, summaries = Program.of(classes), load_summaries(Plugin.read(f"{tmp_path}/mine.py:mine"))
    copy, line = program.resolve("copy"), program.resolve("line")
    listed = list_calls(classes, within=program.own_code(), summaries=summaries)
    assert [(call.name, *call.writes) for call in listed if call.kind == LIBRARY] == [
        ("fill", (copy, 5)), ("fill", (copy, 8)), ("fgets", (line, len("abcdefgh\n\0")))
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[]", "must return a dict"),
        ("{'fill': lambda call: 1 / 0}", "line 2: ZeroDivisionError"),
        ("{'fill': lambda call: None}", "must return a Footprint"),
        ("{'fill': lambda call: Footprint([(8, -1)])}", "negative"),
    ],
)
def test_bad_summaries(classes, tmp_path, tracer, body, message):
    (tmp_path / "bad.py").write_text(f"from propagate.summaries import Footprint\ndef bad(): return {body}")
    assert message in tracer("show", classes.path, "--calls", "--summaries", f"{tmp_path}/bad.py:bad", status=2)


def test_show(classes, tracer):
    rows = {row["name"]: row for row in map(json.loads, tracer("show", classes.path, "--calls", "--json").splitlines())}
    assert [rows[name]["class"] for name in ("newfstatat", "fchmod", "pread64", "write", "brk")] == [
        "reads status", "writes status", "reads content", "writes content", None
    ]  # fmt: skip
    text = tracer("show", classes.path, "--calls")
    assert re.search(r"system call pread64 = 4 \(reads content\)  at .*  writes \[input\]:4\n", text)
    assert re.search(r"library call memset  at fill\+\w+ \(classes.c:19\)  writes \[copy\]:5\n", text)
    span = f"--steps={rows['write']['step']}:{rows['SIGUSR1']['step'] + 1}"
    assert "signal SIGUSR1" in tracer("show", classes.path, span)
    assert "= 3 (writes content)" in tracer("show", classes.path, span)
    first, *_, last = map(json.loads, tracer("show", classes.path, span, "--json").splitlines())
    assert [(event["name"], event["class"]) for event in (*first["events"], *last["events"])] == [
        ("write", "writes content"), ("tgkill", None), ("SIGUSR1", None)
    ]  # fmt: skip
    assert re.search(rf"^ *{rows['SIGUSR1']['step']}  thread \d  signal SIGUSR1", text, re.MULTILINE)
    assert "add --calls" in tracer("show", classes.path, "--summaries", "a.py:b", status=2)
