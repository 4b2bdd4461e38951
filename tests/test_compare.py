import functools
import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from injector.campaign.campaign import run_campaign, run_experiments
from injector.campaign.experiment import Experiment
from injector.campaign.plan import Plan
from injector.criteria import Criteria
from injector.results.compare import Change, Estimate, Gate, Side, Trend, compare, gate
from injector.results.statistics import wilson_interval
from propagate.outcome import FAILURES, Outcome
from tests.programs import build
from tracer.record import record
from tracer.trace.file import Trace
from tracer_cli.main import run

SDC = [Outcome.SDC]
CHECKS = Criteria(detect_statuses=(7,))


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    @functools.cache
    def of(variant, *arguments, model="dest", criteria=CHECKS, **plan):
        folder = tmp_path_factory.mktemp(variant)
        golden = record(folder / "golden", [str(build("hardening.c", 64, "-static", f"-D{variant}")), *arguments])
        run_campaign(golden, folder / "runs.db", Plan(model=model, criteria=criteria, **plan), jobs=1).close()
        return folder / "runs.db"

    return of


def test_a_check_turns_every_sdc_of_the_sum_into_a_detection(campaign):
    [pair] = compare(campaign("PLAIN"), campaign("CHECKED"), failures=SDC).pairs
    before, after = pair.functions["total"]
    assert before.number(SDC).value > 1000 and after.number(SDC) == (0, 0, 0)
    assert after.counts[Outcome.DETECTED] >= 2 * before.counts[Outcome.SDC]
    assert pair.whole.trend(SDC) == Trend.FEWER and not pair.caveats
    assert pair.functions["total"].after.number(FAILURES).value == after.counts["crash"] + after.counts["hang"]


def test_idle_work_lowers_the_rate_while_failures_grow(campaign, tracer):
    paths = campaign("PLAIN"), campaign("DILUTED")
    [found] = json.loads(tracer("compare", *paths, "--failure", "sdc", "--json"))["comparisons"]
    functions = {one["function"]: one for one in found["functions"]}
    assert found["after"]["space"] - found["before"]["space"] == 64 + 3200
    assert functions["relay"]["count"]["difference"] == {"value": 64, "low": 64, "high": 64}
    assert functions["idle"]["count"]["after"]["value"] == 0
    assert [functions[name]["only_in"] for name in ("relay", "total")] == ["after", None]
    assert found["failures"]["trend"] == "more" and found["failures"]["rate"]["difference"]["high"] < 0
    text = tracer("compare", *paths, "--failure", "sdc")
    assert "Worse" in text and "rate fell" in text and "relay (trials only after)" in text
    assert "relay (trials only before)" in tracer("compare", *reversed(paths))


def test_the_threshold_sets_the_exit_status(campaign, tracer):
    plain, diluted, checked = map(campaign, ("PLAIN", "DILUTED", "CHECKED"))
    assert "threshold" in tracer("compare", plain, diluted, "--failure", "sdc", "--threshold", 0, status=1)
    assert run(["compare", str(plain), str(diluted), "--failure", "sdc", "--threshold", "0", "--json"]) == 1
    tracer("compare", plain, diluted, "--failure", "sdc", "--threshold", 50)
    tracer("compare", plain, plain, "--threshold", 0)
    tracer("compare", plain, checked, "--failure", "sdc", "--threshold", -50)
    tracer("compare", plain, plain, "--threshold", -1, status=1)
    tracer("compare", plain, plain, "--threshold", "nan", status=2)


def test_samples_are_scaled_to_their_spaces(campaign):
    [exact] = compare(campaign("PLAIN"), campaign("CHECKED")).pairs
    [sampled] = compare(campaign("PLAIN", sample=500), campaign("CHECKED", sample=900)).pairs
    difference = sampled.whole.difference(SDC)
    assert difference.low < exact.whole.difference(SDC).value < difference.high < 0
    [itself] = compare(campaign("PLAIN", sample=500), campaign("PLAIN"), threshold=0).pairs
    assert (itself.whole.trend(FAILURES), itself.gate) == (Trend.UNDECIDED, Gate.UNDECIDED)


def test_the_interval_of_a_difference_is_newcombes():
    """His worked example: 56 of 70 against 48 of 80."""
    one, other = (Estimate(count / trials, *wilson_interval(count, trials)) for count, trials in ((56, 70), (48, 80)))
    assert one.minus(other) == pytest.approx((0.2, 0.0524, 0.3339), abs=5e-5)


@pytest.mark.parametrize(("failing", "least", "most"), [(20_000, 0, 0.035), (30_000, 0.9, 1)])
def test_noise_seldom_fails_a_gate_and_real_growth_does(failing, least, most):
    random = np.random.default_rng(0)

    def side(failures, space, trials):
        seen = int(random.hypergeometric(failures, space - failures, trials))
        return Side(Counter({Outcome.SDC: seen, Outcome.BENIGN: trials - seen}), trials, space)

    gates = [gate(Change(side(20_000, 100_000, 800), side(failing, 300_000, 2000)), SDC, 0) for _ in range(4000)]
    assert least <= gates.count(Gate.FAILED) / len(gates) <= most


def test_what_cannot_be_compared_is_refused(campaign, tracer, tmp_path):
    plain = campaign("PLAIN")
    assert "one --model" in tracer("compare", plain, campaign("PLAIN", model="encoding", sample=10), status=2)
    unfinished = shutil.copy(plain, tmp_path)
    with closing(sqlite3.connect(unfinished)) as file, file:
        file.execute("UPDATE settings SET value = 'false' WHERE name = 'finished'")
    assert "unfinished" in tracer("compare", plain, unfinished, status=2)
    assert "results file" in tracer("compare", plain, plain.with_name("golden"), status=2)


def test_what_makes_it_unfair_is_pointed_out(campaign, tracer):
    other = campaign(
        "PLAIN", "extra", sample=10, targets=("total",), criteria=Criteria(tolerance=0.5, hang_steps=50_000)
    )
    [pair] = compare(campaign("PLAIN"), other).pairs
    words = ["detect_statuses", "targets", "tolerance", "hang_steps", "arguments"]
    assert all(word in caveat for word, caveat in zip(words, pair.caveats, strict=True))
    [added] = compare(other, campaign("PLAIN")).pairs
    assert ["no checks of its own" in one.caveats[0] for one in (pair, added)] == [False, True]
    other.with_name("golden").unlink()
    assert "may be unfair: a golden run is missing" in tracer("compare", campaign("PLAIN"), other)


def test_different_input_is_pointed_out(recorded, tmp_path):
    for seed in (0, 1):
        run_campaign(recorded("calc", seed=seed), tmp_path / str(seed), Plan(model="dest", sample=5), jobs=1).close()
    [pair] = compare(tmp_path / "0", tmp_path / "1").pairs
    assert "different standard input" in pair.caveats[0] and "different output" in pair.caveats[1]


def test_experiments_with_other_names_are_paired_by_model(campaign, tmp_path):
    golden = Trace(campaign("PLAIN").with_name("golden"))
    for name, models in {"old": ("encoding", "dest"), "new": ("dest", "encoding")}.items():
        plans = [Plan(name=f"{name} {model}", model=model, sample=20) for model in models]
        run_experiments([Experiment(golden, plan) for plan in plans], tmp_path / name, jobs=1).close()
    pairs = compare(tmp_path / "old", tmp_path / "new").pairs
    assert [(pair.name, pair.model) for pair in pairs] == [("new encoding", "encoding"), ("new dest", "dest")]
    assert all(pair.whole.before == pair.whole.after for pair in pairs)


def test_experiments_are_paired_by_name(campaign, tracer, tmp_path):
    golden, faults = Trace(campaign("PLAIN").with_name("golden")), tmp_path / "faults"
    faults.write_text("var:name=result,bit=1\nencoding:at=total,bit=0\n")
    plans = [Plan(name="sum", model="dest", targets=["total"]), Plan(name="list", fault_file=faults)]
    for name, chosen in {"a": plans, "b": plans[::-1], "listed": plans[1:]}.items():
        run_experiments([Experiment(golden, plan) for plan in chosen], tmp_path / name, jobs=1).close()
    found = [(pair.name, pair.model, pair.gate) for pair in compare(tmp_path / "a", tmp_path / "b", 0).pairs]
    assert found == [("sum", "dest", "passed"), ("list", "encoding", "passed"), ("list", "var", "passed")]
    assert "different experiments" in tracer("compare", tmp_path / "a", campaign("PLAIN"), status=2)
    faults.write_text("var:name=result,bit=2\n")
    run_campaign(golden, tmp_path / "other", plans[1], jobs=1).close()
    assert "different lists" in tracer("compare", tmp_path / "listed", tmp_path / "other", status=2)
