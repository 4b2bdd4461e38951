"""Code that exists more than once: inlined by the compiler, or loaded again by the program."""

import pytest

from injector.inject import inject
from tests.campaigns import rows_of
from tests.programs import build
from tracer.record import record

PLANT = """\
import dataclasses

@dataclasses.dataclass
class State:
    level: int = 0

class Tank:
    tick = "{tick}"
    def __init__(self):
        self.state = State()
    def step(self, variables):
        self.state.level += variables["valve"]
        variables["sensor"] = self.state.level
    def save(self):
        return self.state
    def restore(self, state):
        self.state = state
"""


@pytest.fixture(scope="module")
def inlined(tmp_path_factory):
    return record(tmp_path_factory.mktemp("copies") / "golden", [build("copies.c", 64, "-O2", "-static")])


@pytest.mark.parametrize(
    "arguments", [["var:name=twin,on=read,bit=0", "--detect-function", "on_error"], ["dest:at=control,bit=1"]]
)
def test_a_copy_that_never_runs_does_not_stand_for_its_function(inlined, tracer, tmp_path, arguments):
    assert "copied it" in tracer("inject", inlined.path, "-o", tmp_path / "f", *arguments, status=2)


def test_inlined_code_counts_as_its_own_function(inlined, tmp_path, tracer):
    rows = rows_of(inlined, tmp_path / "db", model="dest", targets=["control"])
    assert {row.function for row in rows} == {"control"}
    faulty = inject(inlined, tmp_path / "faulty", [rows[0].fault])
    assert f"{rows[0].source} in control" in tracer("diff", inlined.path, faulty.path)


@pytest.mark.parametrize(
    ("level", "tick", "status", "said"),
    [
        ("-O0", "control", 0, "5\n"),
        ("-O0", "copies.c:7", 0, "5\n"),
        ("-O2", "control", 2, "copied it"),
        ("-O2", "copies.c:7", 2, "copied it"),
        ("-O2", "unused", 2, "never reaches"),
    ],
)
def test_a_simulator_ticks_or_is_refused(tracer, tmp_path, level, tick, status, said):
    (tmp_path / "plant.py").write_text(PLANT.format(tick=tick))
    arguments = "--simulator", f"{tmp_path}/plant.py:Tank", "--stdin", "/dev/null", build("copies.c", 64, level)
    assert said in tracer("record", "-o", tmp_path / "golden", *arguments, status=status)


def test_a_changed_library_stays_changed_when_it_is_loaded_again(tmp_path):
    library = build("reloads.c", 64, "-DLIBRARY", "-shared")
    golden = record(tmp_path / "golden", [build("reloads.c", 64), library])
    assert inject(golden, tmp_path / "faulty", ["encoding:at=four,bit=8"]).outputs["stdout"] == b"5\n"
    rows = rows_of(golden, tmp_path / "db", model="encoding", targets=["four"])
    assert {row.outcome for row in rows[8:40]} == {"sdc"}
    assert rows == rows_of(golden, tmp_path / "plain", model="encoding", targets=["four"], shortcuts=False)
