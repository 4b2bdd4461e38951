"""The frame around detectors: the pass, the scores, the advice, the command and the page."""

import json
from contextlib import closing

import numpy as np
import pytest

from injector.campaign.campaign import run_campaign
from injector.campaign.plan import Plan
from injector.criteria import Criteria, Judge
from injector.detectors import families
from injector.detectors.advice import Budget, advise
from injector.detectors.custom import load_detector
from injector.detectors.evaluation import Setup, evaluate_detectors
from injector.detectors.measured import ALARM, TRIAL, Measured
from injector.detectors.panel import Panel
from injector.detectors.scores import Scorer
from injector.inject import inject
from injector.results.file import Results
from injector.signatures import Inquiry
from propagate.detectors.base import SILENT, Check, Detector
from tests.detectors import Tried
from tests.programs import ROOT, build
from tracer.accesses import calls, memory_accesses
from tracer.binary.lines import SourceLine
from tracer.plugins import Plugin
from tracer.record import record
from tracer.steps import kernel_events
from tracer.trace.file import Trace
from tracer.trace.summary import Scope
from tracer_cli.main import run

EXAMPLE = f"{ROOT}/examples/tools/stack_detector.py:CallDepth"
DEEPER = "var:name=levels,on=write,hit=1,bit=4"  # 56 levels for 40: an SDC
SHALLOWER = "var:name=levels,on=write,hit=1,bit=3"  # 32: an SDC
ENDLESS = "var:name=levels,on=write,hit=1,bit=29"  # a hang
WRONG_RESULT = "var:name=result,on=write,hit=1,bit=4"  # an SDC
HARMLESS = "var:name=spare,on=write,hit=1,bit=4"
WILD = "reg:name=rsp,at=descend,hit=3,bit=46"  # a crash
PASTED = """
from propagate.detectors.base import Check, Detector

class Levels(Detector):
    "levels is 40"
    def __init__(self, training):
        self.address = training.program.resolve("levels")
        line = training.program.line_at(training.program.resolve("nested.c:11"))
        self.checks = [Check("<b>levels</b> is 40", line, "assert(levels < 41 && levels > 39);")]
    def watch(self, view, state, tally):
        print("noise")
        seen = view.accesses
        read = (seen.address == self.address) & ~seen.written
        tally.count(0, read.sum())
        tally.alarm(0, seen.step[read & (seen.before != 40)])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("detectors"), build("nested.c", 64, "-static", "-O0")
    golden = record(folder / "golden", [program])
    record(folder / "deeper", [program, "a", "b"])
    record(folder / "deepest", [program, "a", "b", "c"])
    (folder / "faults").write_text("\n".join([DEEPER, SHALLOWER, ENDLESS, WRONG_RESULT, HARMLESS, WILD]))
    (folder / "pasted.py").write_text(PASTED)
    run_campaign(golden, folder / "listed.db", Plan(fault_file=str(folder / "faults")), jobs=1).close()
    run_campaign(golden, folder / "levels.db", Plan(model="var", targets=["levels"]), jobs=1).close()
    return folder


@pytest.fixture
def own(monkeypatch, folder):
    """In that folder, with no built-in detector."""
    monkeypatch.setattr(families, "DETECTORS", [])
    monkeypatch.setattr(families, "TABLES", [])
    monkeypatch.chdir(folder)


def trace(folder, name="golden"):
    return Trace(folder / name)


def command(capsys, *arguments):
    status = run([*arguments])
    return status, *capsys.readouterr()


@pytest.fixture(scope="module")
def depth(folder):
    return Tried(load_detector(Plugin.read(EXAMPLE)), trace(folder))


def test_the_example_catches_deeper_calls_and_nothing_else(depth, folder):
    assert not depth.golden_alarms
    assert depth.catchers(DEEPER) == {"CallDepth"}
    assert not depth.catchers(SHALLOWER) and not depth.catchers(WRONG_RESULT)
    assert [*depth.costs.values()] == [sum((~one.is_return).sum() for one in calls(trace(folder)))]


class Totals(Detector):
    """Keeps all that it is shown."""

    checks = (Check("never"),)

    def start(self):
        return {"steps": [], "calls": [], "accesses": []}

    def watch(self, view, state, tally):
        state["steps"] += range(view.first_step, view.end_step)
        state["calls"] += (view.calls.step - 1).tolist()
        state["accesses"] += zip(view.accesses.step.tolist(), view.accesses.address.tolist(), strict=True)

    def resume(self, state):
        return {name: [*values] for name, values in state.items()}

    def finish(self, ending, steps, state, tally):
        self.seen = state


def test_a_trial_that_resumes_sees_what_its_whole_trace_has(folder, tmp_path):
    tried = Tried(Totals, trace(folder))
    for fault in (ENDLESS, DEEPER):
        tried.alarms(fault)
    faulty, seen = inject(trace(folder), tmp_path / "faulty", [DEEPER]), tried.detector.seen
    assert tried.watched.rerun.first_step > 0
    assert seen["steps"] == [*range(faulty.summary.steps)]
    assert seen["calls"] == [step for one in calls(faulty) for step in one.step.tolist()]
    assert seen["accesses"] == [
        pair for one in memory_accesses(faulty) for pair in zip(one.step, one.address, strict=True)
    ]


@pytest.mark.parametrize(("early", "counts"), [(1, True), (0, False)])
def test_an_alarm_after_the_last_step_is_too_late(folder, early, counts):
    class Last(Detector):
        checks = (Check("at the end"),)

        def finish(self, ending, steps, state, tally):
            tally.alarm(0, steps - early)

    assert bool(Tried(Last, trace(folder)).alarms(WILD)) == counts


def test_when_errors_spread_and_reach_output(depth, folder, tmp_path):
    depth.alarms(HARMLESS)
    assert (depth.watched.signature.spread_step, depth.watched.wrong_output) == (None, None)
    depth.alarms(DEEPER)
    faulty = inject(trace(folder), tmp_path / "faulty", [DEEPER])
    _, second_line = (event.step for event in kernel_events(faulty) if event.emissions)
    assert depth.watched.wrong_output == second_line
    signature = depth.watched.signature
    assert [one.location for one in signature.probed[:2]] == ["levels", "descend::n"]
    assert signature.spread_step == signature.probed[1].first_step


@pytest.mark.parametrize(
    ("criteria", "is_wrong"),
    [
        ({"absolute_tolerance": 16}, False),
        ({"absolute_tolerance": 15}, True),
        ({"ignore_lines": ("^1",)}, False),
        ({"ignore_lines": ("started",)}, True),
        ({"ignore_outputs": ("stdout",)}, False),
    ],
)
def test_output_is_wrong_only_by_the_campaigns_criteria(folder, depth, criteria, is_wrong):
    tried = Tried(Detector, trace(folder), **criteria)
    for one in (depth, tried):
        one.alarms(WRONG_RESULT)  # 104 for 120
    assert depth.watched.wrong_output
    assert tried.watched.wrong_output == (depth.watched.wrong_output if is_wrong else None)


def test_output_that_is_cut_short_is_judged_as_far_as_it_goes(depth):
    judge = Judge(depth.golden, Criteria(absolute_tolerance=1))
    outputs = b"sta", b"started\n12", b"started\n121", b"started\n122", b"started\n121x", b"started\n120\n\n", b"stop"
    assert [judge.first_refused("stdout", data) for data in outputs] == [None, None, None, 8, 8, 12, 0]


def test_a_changed_encoding_is_not_the_first_wrong_location(depth):
    store = depth.golden.program.resolve("nested.c:10")  # movl $1, spare: its last four bytes are the 1
    depth.alarms(f"encoding:at={store:#x},bit=50")
    assert "spare" in [one.location for one in depth.watched.signature.probed]
    assert depth.watched.signature.spread_step is None


def test_scores_are_those_known_from_the_source(own, capsys):
    _, out, err = command(capsys, "detectors", "listed.db", "--json", "--jobs=1", "--detector", EXAMPLE)
    found = json.loads(out)[0]
    assert found["counts"] == {
        "coverage": [2, 5], "sdc_coverage": [1, 3], "hang_coverage": [1, 1], "before_spread": [0, 5],
        "before_output": [2, 5], "before_crash": [0, 1], "benign_alarms": [0, 1],
    }  # fmt: skip
    assert (found["coverage"], found["false_alarms"], found["intervals"]["coverage"]) == (0.4, None, None)
    assert found["trained_on_golden"]
    assert "the very input" in err and "False alarms were not measured" in err and "several models" in err


def test_repeated_faults_come_with_a_caution_about_recomputation(folder, tmp_path, capsys):
    (tmp_path / "faults").write_text("dest:at=descend,operand=mem,every=2,bit=0")
    run_campaign(trace(folder), tmp_path / "again.db", Plan(fault_file=str(tmp_path / "faults")), jobs=1).close()
    for results, is_due in ((tmp_path / "again.db", True), (folder / "listed.db", False)):
        status, out, _ = command(capsys, "detectors", str(results), "--only=recomputation", "--jobs=1")
        assert (status, "may catch more than is shown" in out) == (0, is_due)


def test_false_alarms_are_counted_on_other_inputs(own, capsys):
    arguments = "detectors", "listed.db", "--full-json", "--jobs=1", "--detector", EXAMPLE
    _, out, err = command(capsys, *arguments, "--train=deeper", "--check=golden", "--check=deepest")
    found = json.loads(out)
    assert {one["detector"]: (one["false_alarms"], one["coverage"]) for one in found["detectors"]} == {
        "CallDepth": (1, 0.4), "all": (1, 0.4), "all-without-false-alarms": (0, 0),
    }  # fmt: skip
    assert (found["advice"]["advised"], found["advice"]["left_out"]) == ([], 1)
    assert not found["trained_on_golden"] and "the very input" not in err


def test_a_check_that_fires_in_the_golden_run_catches_nothing(own, tmp_path):
    (tmp_path / "always.py").write_text(PASTED.replace("!= 40", "!= 1234567"))
    with closing(Results("listed.db")) as results:
        found = evaluate_detectors(
            results, Setup(custom=[Plugin.read(f"{tmp_path}/always.py:Levels")]), Inquiry(jobs=1)
        )
    assert (found.scores[0].score.coverage.part, found.scores[0].score.golden_alarms) == (0, 1)


def test_a_sample_is_seeded_and_has_intervals(own):
    setup = Setup(custom=[Plugin.read(EXAMPLE)])
    with closing(Results("levels.db")) as results:
        one, same, other = (
            evaluate_detectors(results, setup, Inquiry(sample=12, seed=seed, jobs=jobs))
            for seed, jobs in ((0, 1), (0, 2), (1, 1))
        )
    assert one.scores == same.scores and one.outcomes.total() == 12 < one.population
    assert one.measured.trials["row"].tolist() != other.measured.trials["row"].tolist()
    low, high = one.scores[0].score.coverage.interval
    assert low < high


def test_the_advice_has_assertions_to_paste(own, capsys):
    options = "--detector=pasted.py:Levels", "--detector", EXAMPLE, "--assertions", "--combine=Levels+CallDepth"
    status, out, _ = command(capsys, "detectors", "levels.db", "--jobs=1", *options)
    assert status == 0 and "noise" not in out and "not measured" in out and "Levels+CallDepth" in out
    assert "On the other half they catch 100.0%" in out
    assert out.endswith("/* before nested.c:11 */\nassert(levels < 41 && levels > 39);\n")


def test_the_page_has_each_model_apart(own, capsys, tmp_path):
    page = tmp_path / "page.html"
    options = "--graph-sample=0", "--detector=pasted.py:Levels", "--json"
    status, out, _ = command(capsys, "report", "levels.db", "listed.db", f"--html={page}", *options)
    text = page.read_text()
    assert status == 0 and json.loads(out)
    assert "assert(levels &lt; 41 &amp;&amp; levels &gt; 39);" in text and "<b>levels" not in text
    assert "the very input" in text and "Scored on all 5 faults" in text and "Scored on all 1 fault " in text


def test_a_trial_of_two_models_is_counted_as_the_report_names_it(own, tracer, tmp_path):
    (tmp_path / "faults").write_text("skip:at=main\nskip:at=main;encoding:at=main,bit=1\n")
    run_campaign(Trace("golden"), tmp_path / "db", Plan(fault_file=tmp_path / "faults"), jobs=1).close()
    tracer("report", tmp_path / "db", "--html", tmp_path / "page", "--graph-sample=0", "--detector=pasted.py:Levels")
    assert (tmp_path / "page").read_text().count("Scored on all 1 fault ") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--check=golden"], "which is trained on"),
        (["--check=again"], "which is trained on"),
        (["--train=deeper", "--check=deeper"], "which is trained on"),
        (["--check=deeper", "--check=deeper"], "name it once"),
        (["--train=other"], "another program"),
        (["--check=other"], "another program"),
        (["--train=faulty"], "is a faulty run"),
        (["--only=CallDeph", "--detector", EXAMPLE], "did you mean CallDepth"),
        (["--detector", EXAMPLE, "--detector", EXAMPLE], "two detectors are called"),
        (["--detector", EXAMPLE.replace("CallDepth", "depths")], "must be a subclass"),
        (["--detector=broken.py:Levels"], "broken.py, line 11: ZeroDivisionError"),
        (["--budget=nan"], "above 0"),
        (["--model=skip"], "no skip trial"),
        (["--all", "--sample=3"], "not both"),
    ],
)
def test_bad_input_is_refused(own, spoiled, capsys, options, message):
    status, out, err = command(capsys, "detectors", "listed.db", *options)
    assert (status, out) == (2, "") and message in err


@pytest.fixture(scope="module")
def spoiled(folder):
    record(folder / "again", [build("nested.c", 64, "-static", "-O0")], scope=Scope(first_step=100))
    record(folder / "other", [build("nested.c", 64, "-static", "-O1")])
    inject(trace(folder), folder / "faulty", [HARMLESS])
    (folder / "broken.py").write_text(PASTED.replace('print("noise")', "1 / 0"))


def measured(catches, costs, weights, held_out):
    """SDCs. `catches` has each check's trials, and an alarm comes at the trial's number."""
    detector = Detector(None)
    detector.checks = [Check(str(n), SourceLine("a.c", 9 - n)) for n in range(len(costs))]
    trials = np.zeros(len(weights), TRIAL)
    trials["outcome"], trials["weight"], trials["output"] = "sdc", weights, SILENT
    trials["held_out"][held_out] = True
    alarms = np.array([(trial, check, trial) for check, caught in enumerate(catches) for trial in caught], ALARM)
    silent = np.zeros((1, len(costs)), bool)
    return Measured(Panel([detector]), trials, alarms, np.array(costs), silent[0], silent[:0], 1000)


def test_weights_count_in_coverage_and_latency():
    score = Scorer(measured([[0, 1, 2]], [1], [1, 1, 7, 1], []), sampled=False).score([0])
    assert (score.coverage.rate, score.latency.median, score.before_spread.part) == (0.9, 2, 1)


def test_an_alarm_just_before_the_wrong_output_is_in_time():
    table = measured([[0, 1, 2, 3]], [1], [1] * 4, [])
    table.trials["output"] = 1
    assert Scorer(table, sampled=False).score([0]).before_output.part == 2


def test_advice_keeps_its_budget_and_never_looks_at_the_held_out_half():
    catches = [[0, 1, 2, 4], [3], [4, 5, 6, 7], [0, 1, 2, 3, 4, 5], [0]]
    table = measured(catches, [40, 10, 1, 60, 1], [1] * 8, [4, 5, 6, 7])

    def advised(**budget):
        advice = advise(table, np.arange(5), Budget(**budget))
        return [one.check.description for one in advice.checks], advice.score.sdcs.rate

    assert advised(percent=5) == (["1", "0"], 0.25)
    assert advised(percent=5, checks=1) == (["0"], 0.25)
    assert advised(percent=6) == (["3"], 0.5)
    assert advised(percent=0.5) == (["4"], 0)


def test_advice_stops_no_more_benign_trials_than_it_may():
    table = measured([[0, 1, 2, 4, 5], [0, 1, 4], [3, 4], [3, 6], [0]], [1] * 5, [1] * 8, [])
    table.trials["outcome"][4:] = "benign"

    def advised(benign):
        return {one.check.description for one in advise(table, np.arange(5), Budget(benign=benign)).checks}

    assert [advised(percent) for percent in (100, 25, 0)] == [{"0", "2"}, {"1", "2"}, {"4"}]


def test_no_check_in_a_system_header_is_advised():
    table = measured([[0, 1], [0]], [1, 1], [1, 1], [])
    table.panel.checks[0] = Check("0", SourceLine("/usr/include/c++/12/bits/stl_tree.h", 9))
    assert [one.check.description for one in advise(table, np.arange(2), Budget()).checks] == ["1"]
