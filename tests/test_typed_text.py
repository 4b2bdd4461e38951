"""What users type reads the same however it was saved, or gets a message."""

import random
from contextlib import suppress

import pytest

from injector.campaign.experiment_file import read_experiments
from injector.faults import MODELS, parse_trial, read_fault_file
from injector.results.weights import read_weights
from tests.damage import FAULTS, damaged_text
from tests.test_damaged_traces import GOLDEN
from tracer.errors import BadInput

EXPERIMENT = f'inputs = ["{GOLDEN}"]\n[failure]\ntolerance = 0.5\n[[experiment]]\nmodel = "dest"\nsample = 20\n'
SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "spaces": lambda text: text.replace("\n", " \t\n\n").rstrip("\n").encode(),
}


def test_any_text_is_refused_or_gives_faults_that_read_back():
    draw, models = random.Random(0), []
    for _ in range(4000):
        text = damaged_text(draw.choice(FAULTS), draw)
        with suppress(BadInput):
            models += [fault.model for fault in parse_trial(text)]
            spelled = ";".join(map(str, parse_trial(text)))
            try:
                assert repr(parse_trial(spelled)) == repr(parse_trial(text))
            except BadInput as error:
                pytest.fail(f"{text!r} is spelled {spelled!r}: {error}")
    assert set(models) == set(MODELS) and len(models) < 3000


def test_any_weights_are_refused_or_can_be_shares():
    draw, read = random.Random(0), 0
    for _ in range(500):
        with suppress(BadInput):
            weights = read_weights(damaged_text("missing-call=3,wrong-value=1.5", draw)).values()
            assert sum(weight / sum(weights) for weight in weights) == pytest.approx(1)
            read += 1
    assert 0 < read < 400


def test_any_experiment_file_is_refused_by_name_or_read(tmp_path, analysed_once):
    draw, path, read = random.Random(0), tmp_path / "plan.toml", 0
    for _ in range(150):
        path.write_text(damaged_text(EXPERIMENT, draw))
        try:
            read += len(read_experiments(path))
        except BadInput as error:
            assert str(error).startswith(str(path))
    assert 0 < read < 100


@pytest.mark.parametrize("saving", SAVINGS)
def test_files_read_the_same_however_they_were_saved(tmp_path, saving):
    (tmp_path / "faults").write_bytes(SAVINGS[saving]("# °C\n" + "\n".join(FAULTS) + "\n"))
    assert [trial for _, trial in read_fault_file(tmp_path / "faults")] == [*map(parse_trial, FAULTS)]
    (tmp_path / "plan.toml").write_bytes(SAVINGS[saving](EXPERIMENT))
    [experiment] = read_experiments(tmp_path / "plan.toml")
    assert (experiment.plan.model, experiment.plan.sample, experiment.plan.criteria.tolerance) == ("dest", 20, 0.5)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "faults").write_text(("# °C\n" if encoding == "cp1252" else "") + FAULTS[0], encoding)
    with pytest.raises(BadInput, match="save it as UTF-8"):
        list(read_fault_file(tmp_path / "faults"))
