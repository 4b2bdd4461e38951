"""A stranger's trace gets a message. `benchmarks.fuzzing` tries many more."""

import struct
from contextlib import suppress

import pytest
import zstandard

from propagate.diff import diff
from tests.damage import TraceParts, damaged_trace
from tests.programs import ROOT
from tracer.errors import BadInput
from tracer.steps import steps
from tracer.trace.file import Trace

GOLDEN, FAULTY = ROOT / "traces" / "thermostat.golden", ROOT / "traces" / "thermostat.faulty"


def test_damage_behind_the_checksums_is_refused_or_harmless(tmp_path):
    golden, compared = Trace(GOLDEN), 0
    for seed in range(60):
        with suppress(BadInput):
            faulty = Trace(damaged_trace(FAULTY, tmp_path / "faulty", seed))
            assert len(list(steps(faulty, -5))) == 5
            compared += bool(diff(golden, faulty))
    assert 0 < compared < 40


def test_an_index_outside_its_table_never_reaches_compiled_code(tmp_path):
    parts = TraceParts(GOLDEN)
    chunk = parts.index["chunks"][0]
    chunk[0] = parts.add(struct.pack("<i", 1 << 30) + parts.read(chunk[0])[4:])
    with pytest.raises(BadInput, match="a step's instruction cannot be right"):
        Trace(parts.save(tmp_path / "trace")).chunk(0)


@pytest.mark.parametrize("dropped", [1, 2])
def test_threads_that_nothing_made_never_reach_compiled_code(dropped, tmp_path, tracer):
    parts = TraceParts(ROOT / "traces" / "two_locks.failing")
    [chunk] = parts.index["chunks"]
    columns = parts.read(chunk[1])
    for event in [event for event in columns["events"] if "clone" in event][-dropped:]:
        columns["events"].remove(event)
    chunk[1] = parts.add(columns)
    path = parts.save(tmp_path / "trace")
    assert "its number of threads cannot be right" in tracer("races", path, status=2)
    assert "its number of threads cannot be right" in tracer("diff", path, path, status=2)


def test_an_unknown_outcome_is_damage(tmp_path, tracer):
    parts = TraceParts(FAULTY)
    parts.index["summary"]["trial"]["outcome"] = "bogus"
    assert "is damaged" in tracer("diff", GOLDEN, parts.save(tmp_path / "trace"), status=2)


def frame_claiming(size):
    return b"\x28\xb5\x2f\xfd\xc0\x00" + struct.pack("<Q", size) + b"\x01\x00\x00"


def test_what_would_unpack_without_bound_is_refused_unread(tmp_path):
    parts = TraceParts(GOLDEN)
    parts.index["outputs"]["stdout"] = parts.add_frame(frame_claiming(1 << 40))
    with pytest.raises(BadInput, match="unpacks to over 1,280 MiB"):
        Trace(parts.save(tmp_path / "trace"))
    extent = parts.add_frame(frame_claiming(1 << 30))
    parts.index["outputs"] |= dict.fromkeys(["stdout", "/a", "/b", "/c", "/d"], extent)
    with pytest.raises(BadInput, match="come to over 4 GiB"):
        Trace(parts.save(tmp_path / "trace"))


def test_lists_that_would_fill_memory_are_refused(tmp_path):
    parts = TraceParts(GOLDEN)
    row = b"\xdc\xff\xff" + b"\xc0" * 0xFFFF
    parts.index["code"] = parts.add_frame(zstandard.compress(b"\xdc\x04\x00" + row * 0x400, 1))
    with pytest.raises(BadInput, match="holds over 33,554,432 values"):
        Trace(parts.save(tmp_path / "trace")).chunk(0)
