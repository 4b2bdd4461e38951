"""A memory map in the form of /proc/PID/maps."""

from collections.abc import Iterable, Iterator

from tracer.process import EXECUTE, READ, WRITE, Mapping

DEVICE_MAJOR, DEVICE_MINOR = 0xFE, 0  # of the one file system that a guest sees
NAME_COLUMN = 73  # a 64-bit kernel's, whatever the program's word size


def format_maps(mappings: Iterable[Mapping], pointer_size: int = 8) -> str:
    """The text is the same for either pointer size, because the kernel is a 64-bit one."""
    return "".join(_line(mapping) for mapping in _rejoined(mappings))


def _rejoined(mappings: Iterable[Mapping]) -> Iterator[Mapping]:
    """Linux lists the pages past the end of a file with the rest of their mapping."""
    last = None
    for mapping in mappings:
        shown = mapping._replace(permissions=mapping.permissions | mapping.withheld, withheld=0)
        if last and mapping.withheld and shown == _following(last, shown.end):
            last = last._replace(end=shown.end)
            continue
        if last:
            yield last
        last = shown
    if last:
        yield last


def _following(mapping: Mapping, end: int) -> Mapping:
    return mapping._replace(start=mapping.end, end=end, offset=mapping.offset + mapping.end - mapping.start)


def _line(mapping: Mapping) -> str:
    letters = zip((READ, WRITE, EXECUTE), "rwx", strict=True)
    access = "".join(letter if mapping.permissions & bit else "-" for bit, letter in letters)
    device = f"{DEVICE_MAJOR:02x}:{DEVICE_MINOR:02x}" if mapping.inode else "00:00"
    line = (
        f"{mapping.start:08x}-{mapping.end:08x} {access}{'s' if mapping.shared else 'p'} "
        f"{mapping.offset:08x} {device} {mapping.inode} "
    )
    if mapping.name:
        line = line.ljust(NAME_COLUMN - 1) + " " + mapping.name.replace("\n", "\\012")
    return line + "\n"
