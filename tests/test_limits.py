"""A guest that takes all that it can get meets a limit of docs/limits.md, and the host's memory stays small."""

import pytest

from tests.capped import capped
from tests.programs import build
from tracer import record as recording
from tracer.errors import BadInput
from tracer.kernel import host
from tracer.machine import recording as chunks
from tracer.machine.machine import Limits
from tracer.process import End

MEMORY = 400 << 20


@pytest.fixture
def flooded(tmp_path, golden):
    """The refusal, or else how the run ended and the count that it printed."""
    program = build("floods.c", 64, "-O1", "-static", compiler="musl-gcc")
    golden(program, "nothing")  # so that the child has the machine's code

    def attempt(command, **options):
        try:
            trace = recording.record(tmp_path / "golden", command, **options)
        except BadInput as error:
            assert not [*tmp_path.iterdir()]
            return str(error)
        return trace.summary.ending.kind, trace.outputs["stdout"][:20].strip(b"\0\n")

    def run(what, program=program, **options):
        ended = capped(lambda: attempt([program, what], **options), MEMORY)
        assert ended.how == "returned"
        return ended.value

    return run


@pytest.mark.parametrize(
    ("what", "count"),
    [("memory", 63), ("code", 3), ("descriptors", 1021), ("pipes", 510), ("signals", 300), ("timers", 4096)],
)
def test_the_call_fails_as_on_linux_and_the_run_goes_on(flooded, what, count):
    assert flooded(what) == (End.EXIT, b"%d" % count)


def test_output_ends_the_run(flooded, monkeypatch):
    assert flooded("hole") == (End.OUTPUT_LIMIT, b"")
    monkeypatch.setattr(recording, "RECORDING_LIMITS", Limits(memory=1 << 30, output=1 << 18))
    assert flooded("output") == flooded("files") == (End.OUTPUT_LIMIT, b"")


def test_an_endless_program_is_refused_unless_it_is_cut_short(flooded, monkeypatch):
    monkeypatch.setattr(recording, "MOST_STEPS", 100_000)
    assert "runs for over 100,000 steps: give --max-steps" in flooded("steps")
    assert flooded("steps", max_steps=200_000) == (End.STEP_LIMIT, b"")


def test_what_a_recording_would_have_to_hold_is_refused(flooded, monkeypatch):
    monkeypatch.setattr(chunks, "MOST_CHUNK_BYTES", 32 << 20)
    monkeypatch.setattr(chunks, "MOST_CHUNK_MAPPINGS", 100_000)
    monkeypatch.setattr(host, "MOST_PATHS", 500)
    assert "move over 32 MiB" in flooded("reading")
    assert "mappings too often" in flooded("mappings")
    assert "more than 500 paths" in flooded("paths")
    monkeypatch.setattr(host, "MOST_CONTENTS", 1000)
    assert "of files that a trace holds" in flooded("nothing")


def test_too_many_threads_are_refused(flooded):
    assert "more than 1,024 threads at once" in flooded("crowd", build("threads.c", 64, "-O1", "-pthread", "-static"))


def test_the_cap_holds():
    assert capped(lambda: [b"x" * (1 << 20) for _ in range(4096)], 16 << 20).how == "over memory"
