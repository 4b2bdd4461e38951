"""Where own functions take their arguments and leave their results, by the calling convention."""

from collections.abc import Iterator
from typing import NamedTuple

from tracer.binary.datatypes import DataType, Kind, TypeReader
from tracer.binary.dwarf import Die
from tracer.binary.scopes import PARAMETER
from tracer.isa.base import Isa
from tracer.words import WORD

_NOT_IN_ONE_WORD = (Kind.ARRAY, Kind.STRUCT, Kind.UNION, Kind.OPAQUE, Kind.EXTENDED)


class Passed(NamedTuple):
    size: int
    word: int  # its register, or 0 if it is on the stack
    offset: int = 0  # from the stack pointer at the function's entry


def _is_simple(datatype: DataType) -> bool:
    return datatype.kind not in _NOT_IN_ONE_WORD and datatype.size <= WORD


def result_of(function: Die, isa: Isa) -> Iterator[Passed]:
    """Nothing unless it lies in one register."""
    datatype = TypeReader().type_of(function)
    words = isa.float_call_words if datatype.kind is Kind.FLOAT else (isa.result_word,)
    if _is_simple(datatype) and words:
        yield Passed(min(datatype.size, isa.pointer_size), words[0])


def arguments_of(function: Die, isa: Isa) -> Iterator[Passed]:
    """As far as they are scalars, in a function that does not return a structure."""
    types, offset = TypeReader(), isa.pointer_size
    integers, floats = iter(isa.call_words), iter(isa.float_call_words)
    if types.type_of(function).size and not _is_simple(types.type_of(function)):
        return
    for datatype in (types.type_of(die) for die in function.iter_children() if die.tag == PARAMETER):
        if not _is_simple(datatype):
            return
        if word := next(floats if datatype.kind is Kind.FLOAT else integers, 0):
            yield Passed(datatype.size, word)
        else:
            yield Passed(datatype.size, 0, offset)
            offset += max(datatype.size, isa.pointer_size)
