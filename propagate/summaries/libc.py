"""Summaries of libc's string and memory functions. They read the bytes that the result depends on, and no more."""

from collections.abc import Callable
from inspect import signature

from propagate.summaries.base import Call, Footprint, Range, Summary

# The first name counts where several share their code.
LIBC: dict[str, Summary] = {}


def _summary(names: str) -> Callable[[Callable[..., Footprint]], Callable[..., Footprint]]:
    """The function is given the call, and as many of its arguments as it names."""

    def register(function: Callable[..., Footprint]) -> Callable[..., Footprint]:
        count = len(signature(function).parameters) - 1
        LIBC.update(dict.fromkeys(names.split(), lambda call: function(call, *call.arguments[:count])))
        return function

    return register


def _string(call: Call, address: int, most: int | None = None) -> Range:
    return Range(address, len(call.before.string(address, most)))


def _through(first: int, last: int) -> Range:
    return Range(first, last + 1 - first)


def _compared(one: int, other: int, ones: bytes, others: bytes) -> Footprint:
    differences = (count for count, (a, b) in enumerate(zip(ones, others, strict=False), 1) if a != b)
    size = next(differences, min(len(ones), len(others)))
    return Footprint([Range(one, size), Range(other, size)])


@_summary("memmove memcpy mempcpy __mempcpy __memmove_chk __memcpy_chk __mempcpy_chk")
def _memmove(call: Call, target: int, source: int, size: int) -> Footprint:
    return Footprint([Range(source, size)], [Range(target, size)])


@_summary("bcopy")
def _bcopy(call: Call, source: int, target: int, size: int) -> Footprint:
    return _memmove(call, target, source, size)


@_summary("memccpy")
def _memccpy(call: Call, target: int, source: int, last: int, most: int) -> Footprint:
    return _memmove(call, target, source, call.result - target if call.result else most)


@_summary("memset __memset_chk")
def _memset(call: Call, target: int, byte: int, size: int) -> Footprint:
    return Footprint(writes=[Range(target, size)])


@_summary("bzero explicit_bzero __explicit_bzero_chk")
def _bzero(call: Call, target: int, size: int) -> Footprint:
    return _memset(call, target, 0, size)


@_summary("strcpy stpcpy __stpcpy __strcpy_chk __stpcpy_chk")
def _strcpy(call: Call, target: int, source: int) -> Footprint:
    return _memmove(call, target, source, _string(call, source).size)


@_summary("strncpy stpncpy __strncpy_chk __stpncpy_chk")
def _strncpy(call: Call, target: int, source: int, size: int) -> Footprint:
    return Footprint([_string(call, source, size)], [Range(target, size)])


def _appended(call: Call, target: int, source: int, most: int | None) -> Footprint:
    old, added = call.before.string(target), call.before.string(source, most)
    written = Range(target + len(old.rstrip(b"\0")), len(added.rstrip(b"\0")) + 1)
    return Footprint([Range(target, len(old)), Range(source, len(added))], [written])


@_summary("strcat __strcat_chk")
def _strcat(call: Call, target: int, source: int) -> Footprint:
    return _appended(call, target, source, None)


@_summary("strncat __strncat_chk")
def _strncat(call: Call, target: int, source: int, most: int) -> Footprint:
    return _appended(call, target, source, most)


@_summary("strlen")
def _strlen(call: Call, string: int) -> Footprint:
    return Footprint([Range(string, call.result + 1)])


@_summary("strnlen")
def _strnlen(call: Call, string: int, most: int) -> Footprint:
    return Footprint([Range(string, min(call.result + 1, most))])


@_summary("memcmp bcmp __memcmpeq")
def _memcmp(call: Call, one: int, other: int, size: int) -> Footprint:
    return _compared(one, other, call.before.read(one, size), call.before.read(other, size))


@_summary("strcmp")
def _strcmp(call: Call, one: int, other: int) -> Footprint:
    return _compared(one, other, call.before.string(one), call.before.string(other))


@_summary("strncmp")
def _strncmp(call: Call, one: int, other: int, most: int) -> Footprint:
    return _compared(one, other, call.before.string(one, most), call.before.string(other, most))


@_summary("strcasecmp")
def _strcasecmp(call: Call, one: int, other: int) -> Footprint:
    return _compared(one, other, call.before.string(one).lower(), call.before.string(other).lower())


@_summary("strncasecmp")
def _strncasecmp(call: Call, one: int, other: int, most: int) -> Footprint:
    return _compared(one, other, call.before.string(one, most).lower(), call.before.string(other, most).lower())


@_summary("memchr")
def _memchr(call: Call, start: int, byte: int, size: int) -> Footprint:
    return Footprint([_through(start, call.result) if call.result else Range(start, size)])


@_summary("memrchr")
def _memrchr(call: Call, start: int, byte: int, size: int) -> Footprint:
    return Footprint([_through(call.result or start, start + size - 1)])


@_summary("strchr strchrnul rawmemchr")
def _strchr(call: Call, string: int) -> Footprint:
    return Footprint([_through(string, call.result) if call.result else _string(call, string)])


@_summary("strrchr")
def _strrchr(call: Call, string: int) -> Footprint:
    return Footprint([_string(call, string)])


@_summary("strspn strcspn")
def _strspn(call: Call, string: int, letters: int) -> Footprint:
    return Footprint([_string(call, string, call.result + 1), _string(call, letters)])


@_summary("strpbrk")
def _strpbrk(call: Call, string: int, letters: int) -> Footprint:
    return Footprint([*_strchr(call, string).reads, _string(call, letters)])


@_summary("strstr")
def _strstr(call: Call, haystack: int, needle: int) -> Footprint:
    wanted = call.before.string(needle)
    most = call.result - haystack + len(wanted.rstrip(b"\0")) if call.result else None
    return Footprint([_string(call, haystack, most), Range(needle, len(wanted))])
