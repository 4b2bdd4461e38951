"""Re-encodings that exchange two codes of one family, for any instruction set that can say where its codes lie."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tracer.errors import BadInput
from tracer.isa.anatomy import Code, Swapper

# Each code of an encoding. The caller may decode one in place before the walk goes on, so the place of a code may
# depend only on those before it, and on bits that are in no code.
Walk = Callable[[bytearray], Iterator[Code]]
Moves = Mapping[tuple[str, int], int]  # for a family and a code, what turns it into its partner


def _whole_codes(walk: Walk, plain: bytearray) -> Iterator[Code]:
    """A fault in the length can leave some of them past the end."""
    return (code for code in walk(plain) if code.first_bit + code.bits <= 8 * len(plain))


class Families(NamedTuple):
    walk: Walk
    names: Mapping[str, Sequence[str]]  # of each family's codes, by value, as `--swap` spells them
    examples: str

    def codes(self, encoding: bytes) -> list[Code]:
        return list(_whole_codes(self.walk, bytearray(encoding)))

    def swap_text(self, family: str, first: int, second: int) -> str:
        return f"{self.names[family][first]}:{self.names[family][second]}"

    def parse(self, text: str) -> tuple[str, int, int]:
        pair = text.split(":")
        for family, names in self.names.items():
            if len(pair) == 2 and all(name in names for name in pair):
                first, second = sorted(map(names.index, pair))
                return family, first, second
        raise BadInput(f"--swap {text} is no swap: give {self.examples}, or parity:7")


class CodeSwapper:
    """See `tracer.isa.anatomy.Swapper`."""

    def __init__(self, walk: Walk, swaps: Mapping[str, Moves]) -> None:
        self._walk, self._masks = walk, dict[tuple[str, int], int]()
        for text, moves in swaps.items():
            if not self._masks.keys().isdisjoint(moves):
                raise BadInput(f"--swap {text} moves a code that another swap has moved: name each code once")
            self._masks |= moves
        self.swaps: Sequence[str] = sorted(swaps)

    def _exchange(self, encoding: bytearray, code: Code) -> None:
        if mask := self._masks.get((code.family, code.value(bytes(encoding)))):
            changed = int.from_bytes(encoding, "little") ^ mask << code.first_bit
            encoding[:] = changed.to_bytes(len(encoding), "little")

    def encode(self, encoding: bytes) -> bytes:
        stored = bytearray(encoding)
        for code in _whole_codes(self._walk, bytearray(encoding)):
            self._exchange(stored, code)
        return bytes(stored)

    def decode(self, stored: bytes) -> bytes:
        plain = bytearray(stored)
        for code in _whole_codes(self._walk, plain):
            self._exchange(plain, code)
        return bytes(plain)


class FamilyAnatomy:
    """The part of `tracer.isa.anatomy.Anatomy` that follows from an instruction set's families."""

    families: Families
    is_published = False
    defences: Mapping[str, Sequence[str]] = {}

    def codes(self, encoding: bytes) -> list[Code]:
        return self.families.codes(encoding)

    def swap_text(self, family: str, first: int, second: int) -> str:
        return self.families.swap_text(family, first, second)

    def swapper(self, swaps: Sequence[str], /) -> Swapper:
        moves = {
            self.swap_text(family, first, second): {(family, code): first ^ second for code in (first, second)}
            for family, first, second in map(self.families.parse, swaps)
            if first != second
        }
        return CodeSwapper(self.families.walk, moves)
