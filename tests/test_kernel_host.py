"""What the kernel takes from the host, and what it refuses to start."""

import io
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from tests.programs import build
from tracer.binary.elf import parse_executable
from tracer.errors import BadInput
from tracer.kernel.errors import ENOENT, Unsupported
from tracer.kernel.host import Host
from tracer.kernel.loader import launch_for
from tracer.kernel.stdin import FILE_LIMIT, READ_AHEAD
from tracer.machine.machine import Machine
from tracer.record import RECORDING_LIMITS, record


def endings(*flags):
    return build("kernel/endings.c", 64, "-w", *flags)


def opening(tmp_path, path):
    """The errno of opening a path."""
    return record(tmp_path / "trace", [endings("-static"), "open", path]).summary.ending.status


def replaying(host):
    return Host.recorded(host.stdin_read, host.files, host.files.__getitem__)


class Pipe(io.RawIOBase):
    def __init__(self, data, most):
        self.data, self.most = io.BytesIO(data), most

    def read(self, size):
        return self.data.read(min(size, self.most))


@pytest.mark.parametrize("path", ["/proc/1/environ", "/proc/uptime", "/sys/kernel", "/dev/pts/ptmx", "/proc/self/mem"])
def test_the_hosts_own_state_is_out_of_reach(tmp_path, path):
    (tmp_path / "link").symlink_to(path)
    assert opening(tmp_path, path) == opening(tmp_path, tmp_path / "link") == ENOENT


def test_a_sysroot_does_not_lead_into_proc(tmp_path):
    assert Host.live(None, "/proc").status("/uptime") is None


def test_a_fifo_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(BadInput, match="regular file"):
        opening(tmp_path, tmp_path / "fifo")


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "huge").open("w") as file:
        file.truncate(FILE_LIMIT + 1)
    with pytest.raises(BadInput, match="256 MiB"):
        opening(tmp_path, tmp_path / "huge")


def test_a_library_is_missing_until_a_sysroot_has_it(tmp_path):
    folder = tmp_path / "root/usr/lib"
    folder.mkdir(parents=True)
    library = folder / "libabsent.so"
    subprocess.run(["gcc", "-shared", "-xc", os.devnull, "-o", library], check=True)
    (tmp_path / "main.c").write_text("int main() { return 9; }")
    program = tmp_path / "main"
    subprocess.run(["gcc", f"{program}.c", "-Wl,--no-as-needed", f"-L{folder}", "-labsent", "-o", program], check=True)
    with pytest.raises(BadInput, match=r"libabsent\.so"):
        record(tmp_path / "trace", [program])
    assert record(tmp_path / "trace", [program], sysroot=str(tmp_path / "root")).summary.ending.status == 9


def test_a_sysroots_own_loader_takes_nothing_from_the_host(tmp_path):
    sysroot, program = "/usr/i686-linux-gnu", build("sum.c", 32)
    assert "/etc/ld.so.cache" in record(tmp_path / "host", [program]).copied_files
    trace = record(tmp_path / "trace", [program], sysroot=sysroot)
    libraries = {os.path.basename(path): trace.file(path).data for path in trace.copied_files if path != str(program)}
    assert libraries == {name: Path(sysroot, "lib", name).read_bytes() for name in ("ld-linux.so.2", "libc.so.6")}
    host = Host.live(None, sysroot)
    assert host.status("/usr/lib/absent-linux-gnu") == host.status("/usr/lib/x86_64-linux-gnu")


def test_the_copies_alone_give_the_same_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input").write_text("some input")
    program = shutil.copy(build("kernel/files.c", 64, "-w"), tmp_path)
    live = Host.live(Pipe(b"piped input", 3), None)
    launch = launch_for([program], {}, live)
    golden = Machine(launch, live, RECORDING_LIMITS)
    ending = golden.run()
    os.remove(program)
    os.remove("input")
    again = Machine(launch, replaying(live), RECORDING_LIMITS)
    assert (again.run(), again.thread.steps, again.outputs()) == (ending, golden.thread.steps, golden.outputs())
    assert again.kernel.state == golden.kernel.state
    assert b"some pipe" in again.outputs()["stdout"]


@pytest.mark.parametrize("most", [1, 7, 1 << 20])
def test_a_pipe_reads_like_a_file(most):
    host = Host.live(Pipe(bytes(range(100)), most), None)
    assert host.stdin.read(0, 10) == host.stdin_read == bytes(range(10))
    assert host.stdin.size() == replaying(host).stdin.size() == 100


def test_input_that_was_never_copied_is_not_guessed():
    host = Host.live(io.BytesIO(bytes(3 * READ_AHEAD)), None)
    again = replaying(host).stdin
    assert again.size() == 3 * READ_AHEAD
    with pytest.raises(Unsupported):
        again.read(2 * READ_AHEAD, 1)
    assert again.read(3 * READ_AHEAD, 1) == b""


def test_a_file_that_was_found_and_never_read_is_not_guessed(tmp_path):
    (tmp_path / "full").write_text("text")
    (tmp_path / "empty").touch()
    host, paths = Host.live(None, None), [str(tmp_path / name) for name in ("full", "empty")]
    assert [host.status(path).size for path in paths] == [4, 0]
    assert replaying(host).data(paths[1]) == b""
    with pytest.raises(Unsupported):
        replaying(host).data(paths[0])


def patched(data, offset, layout, value):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, value)
    return bytes(data)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda elf: b"", "empty"),
        (lambda elf: b"#!/bin/sh\n", "interpreter instead: /bin/sh"),
        (lambda elf: b"\xcf\xfa\xed\xfe" + elf, "Mach-O"),
        (lambda elf: b"MZ" + elf, "PE"),
        (lambda elf: b"text", "not an ELF"),
        (lambda elf: patched(elf, 18, "<H", 22), "IBM S/390"),
        (lambda elf: patched(elf, 18, "<H", 62), "x32"),
        (lambda elf: patched(elf, 16, "<H", 1), "object file"),
        (lambda elf: patched(elf, 16, "<H", 4), "core dump"),
        (lambda elf: patched(elf, 24, "<I", 0), "shared library"),
        (lambda elf: elf[:5], "cut off"),
        (lambda elf: elf[:100], "cut off"),
        (lambda elf: elf[:5000], "cut off"),
    ],
)
def test_files_that_are_not_programs(spoil, message):
    with pytest.raises(BadInput, match=message):
        parse_executable(spoil(build("kernel/layout.c", 32, "-pie", "-w").read_bytes()), "name")


def test_programs_that_cannot_be_found(tmp_path):
    for command, message in [
        (tmp_path / "absent", "no such file"),
        (tmp_path, "is a directory"),
        ("no-such-program", "PATH"),
        ("/dev/null", "not a regular file"),
        (endings("-Wl,--dynamic-linker=/absent/ld.so"), "/absent/ld.so.*--sysroot"),
    ]:
        with pytest.raises(BadInput, match=message):
            launch_for([str(command)], {}, Host.live(None, None))
