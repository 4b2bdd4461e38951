"""Comparing threaded runs, against what the source of `teamwork.c` gives."""

import json
import tracemalloc
from contextlib import closing
from functools import cache
from itertools import pairwise

import pytest

from injector.inject import inject
from injector.results.file import Results
from injector.signatures import Inquiry, signatures
from propagate.campaign_graph import Spread
from propagate.diff import diff
from propagate.engine import comparison
from propagate.outcome import Outcome
from propagate.runs import Run
from tests.campaigns import rows_of
from tests.diffs import flip_diff, flipped, variable_edges, variables
from tests.programs import build
from tracer.record import record
from tracer.schedule import Schedule
from tracer.steps import kernel_events, register_words_at
from tracer.threads import threads_at

pytestmark = pytest.mark.usefixtures("analysed_once")
both_isas = pytest.mark.parametrize("isa", ["x86-64", "aarch64"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    @cache
    def recorded(isa, *arguments, seed=1, quantum=60, source="teamwork.c"):
        command = [build(source, isa, "-O0", "-pthread", "-static"), *arguments]
        return record(tmp_path_factory.mktemp("threads") / "golden", command, schedule=Schedule(seed, quantum))

    return recorded


def wrong_at_end(found):
    return {name for name, node in variables(found).items() if node.healed_step is None}


def detoured(golden):
    return inject(golden, golden.path.with_name("faulty"), ["var:name=detour,on=write,bit=0"])


def results_of(trace, name):
    return [event.result for event in kernel_events(trace) if event.name == name]


@both_isas
def test_an_error_is_followed_from_thread_to_thread(run, isa, monkeypatch):
    monkeypatch.setattr(comparison, "_LINKS", 32)  # so that the links of parked threads are renumbered
    found = flip_diff(run(isa, "relay"), "seed", 1)
    assert {name: (node.thread, *node.first) for name, node in variables(found).items()} == {
        "seed": (0, 5, 7),
        "produce::argument": (2, 5, 7),
        "own": (2, 6, 8),
        "message": (2, 12, 16),
        "consume::taken": (1, 12, 16),
        "relay::noted": (1, 13, 17),
        "relay::result": (0, 36, 48),
        "answer": (0, 36, 48),
    }
    path = ["seed", "produce::argument", "own", "message", "consume::taken", "relay::result", "answer"]
    assert variable_edges(found) == {(*pair, "data") for pair in pairwise(path)} | {
        ("consume::taken", "relay::noted", "data")
    }
    assert wrong_at_end(found) == {"seed", "message", "answer"}
    threads = {link.location: link.thread for link in found.chain}
    assert [threads[name] for name in path] == [0, 2, 2, 2, 1, 0, 0]


@both_isas
def test_moved_switches_make_no_error(run, isa):
    golden = run(isa, "square")
    faulty = detoured(golden)
    assert golden.switches["thread"].tolist() != faulty.switches["thread"].tolist()
    assert len(results_of(golden, "futex")) != len(results_of(faulty, "futex"))
    found = diff(golden, faulty)
    assert set(variables(found)) == {"detour"} and found.signature.location_count < 8
    assert [(found.program.function_at(one.parted.pc), one.thread) for one in found.signature.partings] == [
        ("dawdle", 0)
    ] * 3


@both_isas
def test_a_counter_under_a_lock_differs_by_the_schedule_and_heals(run, isa):
    found = diff(golden := run(isa, "count"), detoured(golden))
    assert variable_edges(found) == {("detour", "schedule", "control"), ("schedule", "total", "control")}
    assert wrong_at_end(found) == {"detour"}
    assert [node.location for node in found.signature.corruptions if node.is_root] == ["detour"]


def test_a_fault_that_reorders_threads_without_a_branch_is_the_schedules_cause(run):
    golden = run("x86-64", "count")
    calls = [event for event in kernel_events(golden) if event.name == "futex" and event.result is not None]
    hit = next(hit for hit, call in enumerate(calls, 1) if call.arguments[1] & 0x7F == 0)  # a wait, which may fail so
    found = diff(
        golden, inject(golden, golden.path.with_name("faulty"), [f"syscall:name=futex,hit={hit},errno=EAGAIN"])
    )
    for edges in (found.signature.edges, found.signature.probed_edges):
        assert [(edge.source, edge.kind) for edge in edges if edge.target == "schedule"] == [("rax", "control")]


@both_isas
def test_two_seeds(run, isa):
    golden, other = run(isa, "square", quantum=10), run(isa, "square", seed=0, quantum=5000)
    assert results_of(golden, "mmap") != results_of(other, "mmap")  # stacks and arenas lie elsewhere
    found = diff(golden, other).signature
    assert (found.corruptions, found.partings) == ([], [])
    found = diff(run(isa, "count"), run(isa, "count", seed=2, quantum=300))
    assert [node.location for node in found.signature.corruptions] == ["schedule", "total"]
    assert wrong_at_end(found) == set()


@both_isas
def test_a_stack_that_only_one_run_reuses(run, isa):
    golden, other = run(isa, "detach"), run(isa, "detach", seed=0, quantum=1 << 20)
    assert len(results_of(golden, "mmap")) + 1 == len(results_of(other, "mmap"))
    for found in (diff(golden, other), diff(other, golden)):
        assert [node.location for node in found.signature.corruptions] == ["schedule", "detach::second"]


def test_a_faulty_run_may_start_at_a_switch(run):
    golden = run("x86-64", "relay")
    faulty = flipped(golden, "message", 1)
    found, activation = diff(golden, faulty), faulty.summary.trial.activation
    start = max(step for step in golden.switches["step"].tolist() if step < activation)
    [whole] = faulty.chunks()
    late = whole._replace(
        first_step=start, instructions=whole.instructions[start:], cells=whole.cells[whole.first_cells[start] :],
        first_cells=whole.first_cells[start:] - whole.first_cells[start], registers=register_words_at(faulty, start),
        changes=whole.changes[whole.changes["step"] > start], events=[e for e in whole.events if e.step >= start],
        thread=int(threads_at(faulty, start)), switches=whole.switches[whole.switches["step"] > start],
    )  # fmt: skip
    late.registers[found.comparer.probes.isa.pc_word] = whole.registers[found.comparer.probes.isa.pc_word]
    signature = found.comparer.signature(Run.in_memory(faulty.code, [late]), activation, both_exit=True)
    assert signature.corruptions == found.signature.corruptions and signature.first.thread == 2


@both_isas
def test_the_last_writer_is_the_last_in_each_run(run, isa):
    found = diff(run(isa, "mark"), run(isa, "mark", seed=0, quantum=1 << 20))  # the slow first thread is last, or not
    assert wrong_at_end(found) == {"answer"} and variables(found)["answer"].last == (1, 3)
    assert found.chain[0].location == "schedule"


@both_isas
def test_a_thread_that_only_one_run_has(run, isa):
    for bit, only, wrong in ((0, ([], [3]), {"helped[2]"}), (1, ([1, 2], []), {"helped[0]", "helped[1]"})):
        found = flip_diff(run(isa, "help"), "helpers", bit)
        assert (found.signature.only_golden_threads, found.signature.only_faulty_threads) == only
        assert wrong_at_end(found) == {"helpers", *wrong} and found.signature.first.location == "helpers"
        assert {("team::size", name, "control") for name in wrong} <= variable_edges(found)


@both_isas
def test_a_deadlock(run, isa):
    found = flip_diff(run(isa, "forget"), "unlocks", 0)
    assert found.verdict.outcome == Outcome.HANG and set(variables(found)) == {"unlocks"}
    [stuck] = [waiter.thread for waiter in found.ending.waiters if not waiter.joins]
    partings = [(one.thread, one.met is not None) for one in found.signature.partings]
    assert partings == [(3 - stuck, True), (stuck, False)]


@both_isas
def test_signals_and_special_locks_under_two_schedules(run, isa):
    parts = "timing", "spinning", "piping", "special"
    golden = run(isa, *parts, quantum=40, source="threads.c")
    found = diff(golden, run(isa, *parts, seed=0, quantum=5000, source="threads.c"))
    assert not any(node.is_root for node in found.signature.corruptions) and wrong_at_end(found) == set()
    assert all(one.by_schedule and one.met for one in found.signature.partings)
    found = diff(run(isa, "poke", quantum=10), run(isa, "poke", seed=0, quantum=5000))
    assert wrong_at_end(found) == set() and all(one.met and not one.lost for one in found.signature.partings)


@both_isas
def test_a_campaigns_signatures_equal_those_of_whole_traces(run, isa, tmp_path, tracer):
    golden = run(isa, "count", quantum=200)
    rows_of(golden, tmp_path / "runs.db", model="dest", targets=("count", "team"), sample=40)
    with closing(Results(tmp_path / "runs.db")) as results:
        traced = list(signatures(results, Inquiry(jobs=1)))
    for row, _, signature in {one.row.outcome: one for one in traced}.values():
        assert signature == Spread.of(diff(golden, inject(golden, tmp_path / "faulty", [row.fault])).signature), row
    assert all(sum(node.is_root for node in one.signature.probed) <= 1 for one in traced)
    harmless = [one.signature.probed for one in traced if one.row.outcome == "benign"]
    assert harmless and not any(n.location == "total" and n.healed_step is None for nodes in harmless for n in nodes)
    if isa == "x86-64":
        tracer("report", tmp_path / "runs.db", "--html", tmp_path / "page.html")
        graph = json.loads(tracer("graph", tmp_path / "runs.db", "--json", "--dot", tmp_path / "graph.dot"))
        assert ("schedule", "total") in {(edge["source"], edge["target"]) for edge in graph["edges"]}


def test_memory_does_not_grow_with_the_length(run):
    def peak(rounds):
        golden, other = (run("x86-64", "churn", rounds, seed=seed, quantum=3000) for seed in (1, 2))
        tracemalloc.start()
        assert wrong_at_end(diff(golden, other)) == set()
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak("40") < 1.3 * peak("10")


def test_the_commands_say_which_thread(run, tracer):
    golden = run("x86-64", "relay")
    faulty = flipped(golden, "seed", 1)
    assert "thread 2, teamwork.c" in tracer("diff", golden.path, faulty.path)
    chain = json.loads(tracer("diff", golden.path, faulty.path, "--json"))["chain"]
    assert {link["thread"] for link in chain} == {0, 1, 2}
    shown = tracer("show", golden.path, "--thread", 2, "--function", "produce", "--function", "consume", "--json")
    assert {json.loads(line)["thread"] for line in shown.splitlines()} == {2}
    step, thread, _ = golden.switches[0].tolist()
    text = tracer("show", golden.path, "--steps", f"{step - 1}:{step + 1}")
    assert f"{step - 1}  t0 " in text and f"--- thread {thread} takes over" in text and f"{step}  t{thread} " in text
    assert "has no thread 3" in tracer("show", golden.path, "--thread", 3, status=2)
