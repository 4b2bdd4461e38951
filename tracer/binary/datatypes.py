"""The types of variables, as plain values, read from DWARF. Typedefs and qualifiers leave only their name."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from elftools.dwarf.enums import ENUM_DW_ATE as ATE

from tracer.binary.dwarf import Die, holder, reads_entry, text, value


class Kind(StrEnum):
    INTEGER = "integer"
    CHARACTER = "character"
    BOOLEAN = "boolean"
    ENUM = "enum"
    POINTER = "pointer"  # references too
    FLOAT = "float"  # IEEE 754, of 2, 4, 8 or 16 bytes
    EXTENDED = "extended"  # the 80-bit float, and its padding
    ARRAY = "array"
    STRUCT = "struct"  # classes too
    UNION = "union"
    OPAQUE = "opaque"  # just bytes: a complex number, one of Rust's enums with fields


class Member(NamedTuple):
    name: str  # "" for a base class, or an anonymous struct or union
    type: "DataType"
    bit_offset: int
    bits: int


@dataclass(frozen=True)
class DataType:
    name: str
    kind: Kind
    size: int  # 0 where only the run knows it: a variable-length array
    signed: bool = False
    element: "DataType | None" = None
    count: int = 0
    members: tuple[Member, ...] = ()
    enumerators: tuple[tuple[int, str], ...] = ()
    target: "DataType | None" = None  # what a pointer points to, where the reader followed it

    @cached_property
    def breadth(self) -> int:
        """How many types a walk through it meets, where an array's element counts once."""
        inner = [member.type for member in self.members] + ([self.element] if self.element else [])
        return 1 + sum(one.breadth for one in inner)


class Parameter(NamedTuple):
    name: str  # "" where the declaration gives none
    type: DataType


class Prototype(NamedTuple):
    name: str
    result: DataType
    parameters: tuple[Parameter, ...]
    variadic: bool = False

    def __str__(self) -> str:
        listed = [_declared(*parameter) for parameter in self.parameters] + ["..."] * self.variadic
        return f"{_declared(self.name, self.result)}({', '.join(listed) or 'void'})"


def _declared(name: str, datatype: DataType) -> str:
    return f"{datatype.name} {name}".replace("* ", "*").strip()


VOID = DataType("void", Kind.OPAQUE, 0)
FUNCTION = DataType("function", Kind.OPAQUE, 0)
_BASE_KINDS = {
    ATE["DW_ATE_boolean"]: Kind.BOOLEAN,
    ATE["DW_ATE_float"]: Kind.FLOAT,
    ATE["DW_ATE_signed"]: Kind.INTEGER,
    ATE["DW_ATE_unsigned"]: Kind.INTEGER,
    ATE["DW_ATE_signed_char"]: Kind.CHARACTER,
    ATE["DW_ATE_unsigned_char"]: Kind.CHARACTER,
    ATE["DW_ATE_UTF"]: Kind.CHARACTER,
}
_SIGNED = (ATE["DW_ATE_signed"], ATE["DW_ATE_signed_char"])
_QUALIFIERS = {f"DW_TAG_{name}_type": name for name in ("const", "volatile", "restrict", "atomic")}
_POINTERS = {"DW_TAG_pointer_type": "*", "DW_TAG_reference_type": "&", "DW_TAG_rvalue_reference_type": "&&"}
_RECORDS = {"DW_TAG_structure_type": Kind.STRUCT, "DW_TAG_class_type": Kind.STRUCT, "DW_TAG_union_type": Kind.UNION}
_BLOCK = "DW_FORM_data16"  # it comes as a list of bytes
_LARGEST_SIZE, _GREATEST_BREADTH, _MOST_DIMENSIONS = 4 << 30, 1 << 18, 32
_SIZES = dict.fromkeys((Kind.INTEGER, Kind.CHARACTER, Kind.BOOLEAN, Kind.ENUM, Kind.POINTER), range(1, 17))
_SIZES |= {Kind.EXTENDED: range(10, 17)}
_FLOAT_SIZES = (2, 4, 8, 16)
_CONSTANT_FORMS = ("DW_FORM_data", "DW_FORM_sdata", "DW_FORM_udata", "DW_FORM_implicit_const")


def _type_entry(die: Die) -> Die | None:
    entry = holder(die, "DW_AT_type")
    target = entry and entry.get_DIE_from_attribute("DW_AT_type")
    in_type_unit = target is not None and "DW_AT_signature" in target.attributes
    return target.get_DIE_from_attribute("DW_AT_signature") if target and in_type_unit else target


def _constant(die: Die, attribute: str) -> int | None:
    """None where it is missing, or computed as the program runs."""
    found = die.attributes.get(attribute)
    return found.value if found and found.form.startswith(_CONSTANT_FORMS) and found.form != _BLOCK else None


def _counts(array: Die) -> list[int]:
    counts = []
    for dimension in (child for child in array.iter_children() if child.tag == "DW_TAG_subrange_type"):
        last = _constant(dimension, "DW_AT_upper_bound")
        is_empty = last is None or last + 1 == 1 << 8 * array.cu["address_size"]
        counts.append(_constant(dimension, "DW_AT_count") or (0 if last is None or is_empty else last + 1))
    if len(counts) > _MOST_DIMENSIONS:
        raise ValueError("an array has too many dimensions")
    return counts


def _name(die: Die | None) -> str:
    if die is None:
        return "void"
    if name := text(die):
        return name
    if die.tag in _POINTERS:
        return f"{_name(_type_entry(die))} {_POINTERS[die.tag]}".replace("* *", "**")
    if die.tag in _QUALIFIERS:
        inner = _name(_type_entry(die))
        return f"{inner} {_QUALIFIERS[die.tag]}" if inner.endswith("*") else f"{_QUALIFIERS[die.tag]} {inner}"
    if die.tag == "DW_TAG_array_type":
        return _name(_type_entry(die)) + _brackets(_counts(die))
    return die.tag.removeprefix("DW_TAG_").removesuffix("_type")


def _brackets(counts: list[int]) -> str:
    return "".join(f"[{count or ''}]" for count in counts)


def _fits(member: Member, size: int) -> bool:
    """A record of no size has an array of variable length."""
    is_whole = member.bits == 8 * member.type.size
    is_sized = is_whole or (member.type.kind in _SIZES and 0 < member.bits < 8 * member.type.size)
    return is_sized and 0 <= member.bit_offset <= member.bit_offset + member.bits <= 8 * (size or _LARGEST_SIZE)


def _plausible(datatype: DataType) -> DataType:
    """Or else just bytes, of which nothing is claimed."""
    size = datatype.size
    if not 0 <= size <= _LARGEST_SIZE or not 0 <= datatype.count <= _LARGEST_SIZE:
        return DataType(datatype.name, Kind.OPAQUE, 0)
    is_sized = size in (_FLOAT_SIZES if datatype.kind is Kind.FLOAT else _SIZES.get(datatype.kind, (size,)))
    if is_sized and datatype.breadth <= _GREATEST_BREADTH and all(_fits(one, size) for one in datatype.members):
        return datatype
    return DataType(datatype.name, Kind.OPAQUE, size)


class TypeReader:
    def __init__(self, depth: int = 0) -> None:
        """It follows `depth` pointers in a row."""
        self._known: dict[Die, DataType] = {}
        self._targets = TypeReader(depth - 1) if depth else None

    @reads_entry
    def type_of(self, die: Die) -> DataType:
        """The type that a variable, member or typedef is declared with."""
        if (entry := _type_entry(die)) is None:
            return VOID
        if entry not in self._known:
            self._known[entry] = _plausible(self._read(entry))
        return self._known[entry]

    def _read(self, die: Die) -> DataType:
        name, size = _name(die), _constant(die, "DW_AT_byte_size") or 0
        if die.tag in _QUALIFIERS or die.tag == "DW_TAG_typedef":
            named = self.type_of(die)
            return named if named is FUNCTION else replace(named, name=name)
        if die.tag in _POINTERS:
            target = self._targets.type_of(die) if self._targets else None
            return DataType(name, Kind.POINTER, size or die.cu["address_size"], target=target)
        if die.tag == "DW_TAG_subroutine_type":
            return FUNCTION
        if die.tag == "DW_TAG_array_type":
            return self._array(die)
        if die.tag == "DW_TAG_enumeration_type":
            return self._enum(die, name, size)
        if die.tag in _RECORDS:
            members = tuple(filter(None, map(self._member, die.iter_children())))
            return DataType(name, _RECORDS[die.tag] if members else Kind.OPAQUE, size, members=members)
        encoding = value(die, "DW_AT_encoding")
        kind = _BASE_KINDS.get(encoding, Kind.OPAQUE)
        if (
            kind is Kind.FLOAT
            and size > 8
            and "128" not in name
            and die.dwarfinfo.config.machine_arch in ("x86", "x64")
        ):
            kind = Kind.EXTENDED
        return DataType(name, kind, size, encoding in _SIGNED)

    def _array(self, die: Die) -> DataType:
        innermost = array = self.type_of(die)
        counts: list[int] = []
        for count in reversed(_counts(die)):
            counts.insert(0, count)
            name = innermost.name + _brackets(counts)
            array = _plausible(DataType(name, Kind.ARRAY, count * array.size, element=array, count=count))
        return array

    def _enum(self, die: Die, name: str, size: int) -> DataType:
        children = (child for child in die.iter_children() if _constant(child, "DW_AT_const_value") is not None)
        enumerators = tuple((value(child, "DW_AT_const_value"), text(child)) for child in children)
        signed = self.type_of(die).signed or any(number < 0 for number, _ in enumerators)
        return DataType(name, Kind.ENUM, size, signed, enumerators=enumerators)

    def _member(self, die: Die) -> Member | None:
        if die.tag not in ("DW_TAG_member", "DW_TAG_inheritance") or "DW_AT_declaration" in die.attributes:
            return None
        offset = _constant(die, "DW_AT_data_member_location")
        if offset is None and "DW_AT_data_member_location" in die.attributes:  # a virtual base, placed by the run
            return None
        datatype = self.type_of(die)
        bits = value(die, "DW_AT_bit_size", 8 * datatype.size)
        start = 8 * (offset or 0) + value(die, "DW_AT_data_bit_offset", 0)
        if "DW_AT_bit_offset" in die.attributes:  # counted from the top of its storage unit
            start += 8 * value(die, "DW_AT_byte_size", datatype.size) - value(die, "DW_AT_bit_offset") - bits
        return Member(text(die), datatype, start, bits)
