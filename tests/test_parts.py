"""Variables that are not written whole, and clocks that do not only go up."""

import pytest

from injector.inject import inject
from propagate.diff import diff
from tests.campaigns import rows_of
from tests.diffs import variables
from tests.programs import build
from tracer.errors import BadInput
from tracer.record import record


@pytest.fixture(scope="module", params=[32, 64])
def golden(request, tmp_path_factory):
    return record(tmp_path_factory.mktemp("parts") / "golden", [build("parts.c", request.param, "-static")])


def test_each_bit_is_flipped_once_at_each_assignment(golden, tmp_path):
    rows = rows_of(golden, tmp_path / "runs.db", model="var", targets=["wide"])
    assert sorted(row.bit for row in rows) == sorted([*range(64)] * 3) and {row.outcome for row in rows} == {"sdc"}


def test_half_a_number_is_not_shown_as_the_whole(golden, tmp_path):
    wide = variables(diff(golden, inject(golden, tmp_path / "faulty", ["var:name=wide,hit=2,bit=40"])))["wide"]
    assert wide.off_by(wide.first) == (None if wide.is_fragment else 1 << 40)


def test_a_fault_beside_the_stored_byte_is_in_the_trace_and_timed(golden, tmp_path):
    faulty = inject(golden, tmp_path / "faulty", ["var:name=both.word,bit=20"])
    found = diff(golden, faulty, clock="ticks")
    [root] = [node for node in found.signature.corruptions if node.is_root]
    assert root.location.startswith("both") and variables(found)["copy"].clock_latency == 300
    with pytest.raises(BadInput, match="goes back"):
        diff(golden, faulty, clock="phase")


def test_a_graph_does_not_replace_a_trace(golden, tracer):
    assert "is an input" in tracer("diff", golden.path, golden.path, "--dot", golden.path, status=2)
