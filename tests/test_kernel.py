"""Programs give the same output, files and ending on our kernel as on the host's."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.programs import build
from tracer.errors import BadInput
from tracer.process import Cause, End
from tracer.record import record

TEXT = b"pear 3\napple 1\nfig 2\napple 1\n"
# The dynamic loader allocates a search path for each level of x86-64 that the CPU has, which moves later mappings.
ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-AVX512F,-SSE4_2"}
BITS = pytest.mark.parametrize("bits", [32, 64])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, with one file in it."""
    folder = tmp_path / "work"
    folder.mkdir()
    (folder / "input").write_bytes(TEXT)
    monkeypatch.chdir(folder)
    return folder


def guest(name, bits=64, *flags, compiler=None):
    return build(f"kernel/{name}", bits, *flags, *(() if name.endswith(".rs") else ("-w",)), compiler=compiler)


def tree(folder):
    found = {}
    for path in folder.rglob("*"):
        if path.is_symlink():
            found[f"{path} (link)"] = os.fsencode(path.readlink())
        else:
            found[f"{path}/" if path.is_dir() else str(path)] = b"" if path.is_dir() else path.read_bytes()
    return found


def run_natively(command, folder, stdin):
    before = tree(folder)
    streams = {name: folder.parent / name for name in ("stdin", "stdout", "stderr")}
    streams["stdin"].write_bytes(stdin)
    with streams["stdin"].open() as source, streams["stdout"].open("w") as out, streams["stderr"].open("w") as err:
        command = [guest("natively.c"), *command]
        status = subprocess.run(command, stdin=source, stdout=out, stderr=err, env=ENVIRONMENT, umask=0o022).returncode
    after = tree(folder)
    outputs = {name: streams[name].read_bytes() for name in ("stdout", "stderr")}
    outputs |= {path: data for path, data in after.items() if before.get(path) != data}
    return status, outputs | {f"{path} (deleted)": b"" for path in before.keys() - after.keys()}


def assert_native(command, folder, stdin=TEXT):
    before = tree(folder)
    trace = record(folder.parent / "trace", command, stdin=stdin, environment=ENVIRONMENT)
    assert tree(folder) == before
    status, outputs = run_natively(command, folder, stdin)
    assert any(outputs.values())
    assert trace.outputs["stdout"].splitlines() == outputs["stdout"].splitlines()
    assert dict(trace.outputs) == outputs
    ending = trace.summary.ending
    assert (ending.kind, ending.status) == ((End.SIGNAL, status - 128) if status > 128 else (End.EXIT, status))


def has_our_layout():
    """Kernels differ in the size of the vDSO, which moves every mapping below it."""
    lines = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    ranges = {line[-1]: [int(address, 16) for address in line[0].split("-")] for line in lines}
    sizes = {name: end - start for name, (start, end) in ranges.items()}
    return [sizes.get(name) for name in ("[vvar]", "[vvar_vclock]", "[vdso]")] == [0x4000, 0x2000, 0x2000]


same_layout = pytest.mark.skipif(not has_our_layout(), reason="the host's kernel has a vDSO of another size")


@same_layout
@BITS
@pytest.mark.parametrize("flags", ["-static", "-static-pie", "-pie", "-no-pie", "-Wl,-z,max-page-size=0x200000"])
def test_layout(folder, bits, flags):
    assert_native([guest("layout.c", bits, flags)], folder)


@same_layout
@BITS
@pytest.mark.parametrize("stack", ["execstack", "absent"])
def test_executable_data(folder, bits, stack):
    program = shutil.copy(guest("layout.c", bits, "-static", "-zexecstack"), folder.parent)
    if stack == "absent":
        pt_gnu_stack = (0x6474E551).to_bytes(4, "little")
        Path(program).write_bytes(Path(program).read_bytes().replace(pt_gnu_stack, bytes(4), 1))
    assert_native([program], folder)


@same_layout
@BITS
@pytest.mark.parametrize("name", ["memory", "mapped_file"])
def test_mappings(folder, bits, name):
    assert_native([guest(f"{name}.c", bits, "-static")], folder)


@BITS
@pytest.mark.parametrize("name", ["files", "directories", "bad_arguments", "pipes", "masks", "faults", "timers"])
def test_calls(folder, bits, name):
    assert_native([guest(f"{name}.c", bits, "-static")], folder)


@pytest.mark.parametrize(("name", "flags"), [("files", "-static"), ("directories", "-pie"), ("faults", "-static")])
def test_musl(folder, name, flags):
    assert_native([guest(f"{name}.c", 64, flags, compiler="musl-gcc")], folder)


@BITS
def test_dlopen_locales_and_users(folder, bits):
    assert_native([guest("libraries.c", bits)], folder)


@BITS
def test_cpp_exceptions(folder, bits):
    assert_native([guest("exceptions.cpp", bits, "-static")], folder)


def test_rust(folder):
    assert_native([guest("lines.rs")], folder)


@pytest.mark.parametrize(
    "command",
    [
        ["sort", "-k2"],
        ["sha256sum", "input"],
        ["gzip", "-n", "input"],
        ["sed", "-i", "s/a/A/", "input"],
        ["grep", "-c", "apple"],
        ["mawk", "{ sum += $2 } END { print sum }"],
        ["bc", "-q", "input"],
        ["sqlite3", "-init", "/dev/null", "db", "create table t(x); insert into t values (4); select x * 2 from t"],
    ],
    ids=lambda command: command[0],
)
def test_debian_tools(folder, command):
    name, *arguments = command
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    assert_native([shutil.which(name), *arguments], folder)


@BITS
@pytest.mark.parametrize(
    ("what", "message"),
    [("fork", "one process"), ("exec", "execve"), ("socket", "no network")],
)
def test_what_cannot_be_done_is_refused(tmp_path, bits, what, message):
    with pytest.raises(BadInput, match=message):
        record(tmp_path / "trace", [guest("endings.c", bits, "-static"), what])


@pytest.mark.parametrize(
    ("what", "kind", "cause"),
    [("pause", End.BLOCKED, Cause.NONE), ("abort", End.SIGNAL, Cause.ABORT), ("sparse", End.OUTPUT_LIMIT, Cause.NONE)],
)
def test_endings(tmp_path, what, kind, cause):
    ending = record(tmp_path / "trace", [guest("endings.c", 64, "-static"), what]).summary.ending
    assert (ending.kind, ending.cause) == (kind, cause)


def test_time_and_chance_repeat(tmp_path):
    command = [guest("endings.c", 64, "-static"), "chance"]
    first, second = (record(tmp_path / name, command).outputs["stdout"] for name in "ab")
    assert first == second
    assert first.startswith(b"1700001000 ")
