"""The only code of the kernel that touches the host. It only reads, and keeps a copy of every answer."""

import glob
import os
import re
import stat
from collections.abc import Callable, Iterable
from typing import BinaryIO

from tracer.errors import BadInput
from tracer.kernel.errors import EACCES, ENOENT, Refused, Unsupported
from tracer.kernel.stdin import FILE_LIMIT, Input
from tracer.process import MOST_CONTENTS, PAGE, HostFile

MOST_PATHS = 1 << 20
STDIN_NOTE = "<stdin>"  # the entry of `files` that describes standard input
SPECIAL_FILE = "a pipe, socket or device of the host; give the program a regular file"
VIRTUAL_ROOTS = ("/proc/", "/sys/", "/dev/")
_LOADER_SETTINGS = re.compile(r"/etc/(ld\.so\.(cache|preload)|ld-musl-[^/]+\.path)")
_MULTIARCH = re.compile(r"(?:/usr)?/lib/\w+-linux-\w+(/[^/]+|)")


def is_virtual(path: str) -> bool:
    return (path + "/").startswith(VIRTUAL_ROOTS)


class Host:
    """Paths are absolute, and only their last part may be a link."""

    def __init__(self, stdin: Input) -> None:
        self.stdin = stdin
        self._known: dict[str, HostFile | None] = {}

    @staticmethod
    def live(stdin: BinaryIO | None, sysroot: str | None) -> "Host":
        """Copies files in as the program asks for them."""
        return _LiveHost(Input.live(stdin), sysroot)

    @staticmethod
    def recorded(stdin: bytes, paths: Iterable[str], fetch: Callable[[str], HostFile]) -> "Host":
        """Serves the copies that a live host made, and nothing else."""
        return _RecordedHost(stdin, frozenset(paths), fetch)

    @property
    def stdin_read(self) -> bytes:
        return bytes(self.stdin.copied)

    @property
    def files(self) -> dict[str, HostFile]:
        return {path: file for path, file in self._known.items() if file} | {STDIN_NOTE: self.stdin.note()}

    def supply(self, path: str, data: bytes) -> None:
        """Show the guest an executable that the host does not have."""
        self._known[path] = HostFile(stat.S_IFREG | 0o755, len(data), 0, data)

    def status(self, path: str) -> HostFile | None:
        raise NotImplementedError

    def stop_guessing(self) -> None:
        """A trace names only the paths that exist. From now on, one that nothing has asked about is unknown."""

    def is_unknown(self, path: str) -> bool:
        """Whether a path for which `status` found nothing may exist after all."""
        return False

    def data(self, path: str) -> bytes:
        """The contents of a file, link or directory that `status` has found."""
        file = self._known.get(path) or self.status(path)
        if file is None:
            raise Refused(ENOENT)
        if file.data is not None:
            return file.data
        if file.error:
            raise Refused(file.error)
        if file.size > FILE_LIMIT:
            raise Unsupported(
                f"{path}, which is over the {FILE_LIMIT >> 20} MiB that a trace holds of one file; use a smaller one"
            )
        return self._copy(path, file)

    def _copy(self, path: str, file: HostFile) -> bytes:
        raise NotImplementedError


class _RecordedHost(Host):
    def __init__(self, stdin: bytes, paths: frozenset[str], fetch: Callable[[str], HostFile]) -> None:
        super().__init__(Input.recorded(stdin, fetch(STDIN_NOTE) if STDIN_NOTE in paths else None))
        self._paths = paths
        self._fetch, self._guesses = fetch, True

    def status(self, path: str) -> HostFile | None:
        if path not in self._known and (path in self._paths or self._guesses):
            self._known[path] = self._fetch(path) if path in self._paths else None
        return self._known.get(path)

    def stop_guessing(self) -> None:
        self._guesses = False

    def is_unknown(self, path: str) -> bool:
        return not (self._guesses or path in self._known or is_virtual(path))

    def _copy(self, path: str, file: HostFile) -> bytes:
        if stat.S_ISDIR(file.mode):
            raise Unsupported(f"a listing of {path}, which the golden run did not make")
        if file.size:
            raise Unsupported(f"the contents of {path}, which the golden run did not open")
        return b""


class _LiveHost(Host):
    def __init__(self, stdin: Input, sysroot: str | None) -> None:
        super().__init__(stdin)
        if sysroot is not None and not os.path.isdir(sysroot):
            raise BadInput(f"the sysroot {sysroot} is not a directory")
        self._roots = ("",) if sysroot is None else (os.path.realpath(sysroot), "")
        self._copied = 0
        self._has_own_loader = sysroot is not None and bool(glob.glob("lib*/ld-*.so*", root_dir=sysroot))

    def status(self, path: str) -> HostFile | None:
        if path not in self._known:
            if len(self._known) >= MOST_PATHS:
                raise Unsupported(f"more than {MOST_PATHS:,} paths of the host's; give it fewer files to look for")
            self._known[path] = self._examine(path)
        return self._known[path]

    def _candidates(self, path: str) -> list[str]:
        """A sysroot's own loader must take the same steps on any host.

        So it gets none of the host's settings. And the multiarch folders, which it tries first and a host may or may
        not have, show the sysroot's `lib`.
        """
        own, *others = (root + path for root in self._roots)
        if self._has_own_loader and _LOADER_SETTINGS.fullmatch(path):
            return [own]
        multiarch = self._has_own_loader and _MULTIARCH.fullmatch(path)
        return [own, *([f"{self._roots[0]}/lib/{multiarch[1].lstrip('/')}"] if multiarch else []), *others]

    def _places(self, path: str) -> list[str]:
        """Where the path exists, in the order of preference."""
        places = self._candidates(path)
        return [place for place in places if not is_virtual(_resolved(place)) and os.path.lexists(place)]

    def _examine(self, path: str) -> HostFile | None:
        try:
            place = self._places(path)[0]
            found = os.lstat(place)
            if stat.S_ISLNK(found.st_mode):
                target = os.fsencode(os.readlink(place))
                return HostFile(found.st_mode, len(target), 0, target)
        except (IndexError, OSError):
            return None
        size = found.st_size if stat.S_ISREG(found.st_mode) else PAGE  # a directory's grows with its history
        return HostFile(found.st_mode, size, 0 if os.access(place, os.R_OK) else EACCES, None)

    def _copy(self, path: str, file: HostFile) -> bytes:
        self._copied += file.size
        if self._copied > MOST_CONTENTS:
            raise Unsupported(f"more than the {MOST_CONTENTS >> 30} GiB of files that a trace holds; give it fewer")
        try:
            data = self._list(path) if stat.S_ISDIR(file.mode) else self._read(path, file)
        except (IndexError, OSError) as error:
            raise BadInput(f"{path} could not be copied into the trace; check that it can be read") from error
        self._known[path] = file._replace(data=data)
        return data

    def _list(self, path: str) -> bytes:
        places = [place for place in self._places(path) if not is_virtual(os.path.realpath(place))]
        names = {name for place in places if os.path.isdir(place) for name in os.listdir(os.fsencode(place))}
        return b"\0".join(sorted(names))

    def _read(self, path: str, file: HostFile) -> bytes:
        if not stat.S_ISREG(file.mode):
            raise Unsupported(f"{path}, {SPECIAL_FILE}")
        # The flags matter only if something else has taken the file's place since it was examined.
        with open(os.open(self._places(path)[0], os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as source:
            data = source.read(file.size + 1)
        if data is None or len(data) != file.size:
            raise BadInput(f"{path} changed while the program was being recorded; record it again")
        return data


def _resolved(path: str) -> str:
    directory, name = os.path.split(path)
    return os.path.join(os.path.realpath(directory), name)
