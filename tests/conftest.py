import collections
import functools
import gc
import signal

import pytest

from benchmarks.workloads import workload
from injector.golden import Golden
from tracer.garbage import collect_seldom
from tracer.record import record
from tracer_cli.main import run


def pytest_addoption(parser):
    parser.addoption("--all-cases", action="store_true", help="run every combination of the tests marked `sweep`")


def pytest_collection_modifyitems(config, items):
    """Of a sweep's combinations, take a chessboard's white squares: each value of each parameter is still tried."""
    seen = collections.defaultdict(dict)

    def is_white(item):
        values = ((seen[item.function, name], repr(value)) for name, value in item.callspec.params.items())
        return sum(known.setdefault(value, len(known)) for known, value in values) % 2 == 0

    if not config.getoption("--all-cases"):
        left_out = [item for item in items if item.get_closest_marker("sweep") and not is_white(item)]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


def pytest_configure():
    """A shell's background job and `nohup` ignore these, and every process that a test starts would too."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


def pytest_collection_finish():
    """As the command does. Numba leaves millions of objects, and each full collection would walk them all."""
    gc.freeze()
    collect_seldom()


def pytest_runtest_logfinish():
    """Free the test's machines. They would pile up to gigabytes, and each campaign's fork pays for every page."""
    gc.collect(1)


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """A golden run of one of the benchmark programs. Tests share it, and must not change it."""

    @functools.cache
    def of(name, bits=64, flags="-O0 -static", scale=0.1, seed=0):
        work = workload(name, bits, flags, scale, seed)
        return record(tmp_path_factory.mktemp(name) / "golden", work.command, stdin=work.stdin)

    return of


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    """A golden run of any command, which the tests of a file share."""

    @functools.cache
    def of(*command):
        return record(tmp_path_factory.mktemp("golden") / "golden", list(map(str, command)))

    return of


@pytest.fixture(scope="module")
def analysed_once():
    """Calls that are given the same `Trace` share its profile, calls and mutants, which cost more than short trials."""
    shared = functools.lru_cache(16)(Golden)
    with pytest.MonkeyPatch.context() as patch:
        for module in ("injector.inject", "injector.campaign.experiment"):
            patch.setattr(f"{module}.Golden", lambda trace, simulator, swaps: shared(trace, simulator, tuple(swaps)))
        yield


@pytest.fixture
def tracer(capfd):
    """Run the command in this process. It must exit with `status`, and returns its stdout, or else its one message."""

    def call(*arguments, status=0):
        capfd.readouterr()
        actual = run(list(map(str, arguments)))
        out, error = capfd.readouterr()
        assert actual == status, error
        if status:
            assert error.count("tracer: ") == 1 and "Traceback" not in error, error
        return error if status else out

    return call
