"""A signal that arrives at another point in each run does not put them out of step."""

import pytest

from injector.inject import inject
from propagate.diff import diff
from tests.diffs import variables
from tests.programs import build
from tracer.record import record


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.sweep
def test_a_moved_signal_leaves_other_variables_right(tmp_path, bits, level):
    for microseconds in range(2, 9):  # so that it strikes at calls, returns and branches
        golden = record(tmp_path / "golden", [build("interrupted.c", bits, level, "-static"), microseconds])
        found = diff(golden, inject(golden, tmp_path / "faulty", [f"var:name=input,on=read,bit={microseconds % 4}"]))
        wrong = variables(found)
        assert {"input", "limit", "sum"} <= wrong.keys() <= {"input", "limit", "sum", "main::i", "alarms"}
        assert "alarms" not in wrong or wrong["alarms"].healed_step
        assert [node.location for node in found.signature.corruptions if node.is_root] == ["input"]
        assert not any(parting.lost for parting in found.signature.partings)
