"""Single instructions do on our processor what they do on the real one. `benchmarks.instructions` is the wide form."""

from collections import Counter

import pytest

from benchmarks.workloads import workload
from tests.differential import neighbours
from tracer.record import record


@pytest.mark.parametrize(("name", "bits", "level"), [("solve", 32, "-O0"), ("solve", 64, "-O2"), ("words", 64, "-O0")])
def test_one_bit_neighbours(tmp_path, name, bits, level):
    work = workload(name, bits, f"{level} -static", scale=0.3)
    cases = list(neighbours(record(tmp_path / "golden", work.command, stdin=work.stdin), 90, seed=1))
    assert [case for case in cases if case.verdict in ("differs", "unrecorded")] == []
    assert Counter(case.verdict for case in cases)["same"] > 0.98 * len(cases) > 2000
