"""Walking own code's DWARF for the variables that it declares."""

from collections.abc import Iterator
from typing import NamedTuple

from tracer.binary.dwarf import (
    FUNCTION_TAGS,
    DebugInfo,
    Die,
    Range,
    function_name,
    is_runtime_source,
    qualified_name,
    text,
    value,
)

PARAMETER = "DW_TAG_formal_parameter"
_NESTING_TAGS = ("DW_TAG_namespace", "DW_TAG_class_type", "DW_TAG_structure_type", "DW_TAG_GNU_formal_parameter_pack")


class Scope(NamedTuple):
    function: str = ""  # as in the source, so an inlined one's own name
    ranges: tuple[Range, ...] = ()  # link-time; none in the abstract form of an inlined function
    frame: Die | None = None  # the function that really runs


class Declared(NamedTuple):
    die: Die
    name: str
    scope: Scope


def declared(debug: DebugInfo, parent: Die, scope: Scope = Scope()) -> Iterator[Declared]:  # noqa: B008
    """The variables under an entry. One in an inlined function comes once for each copy."""
    for die in parent.iter_children():
        if die.tag in ("DW_TAG_variable", PARAMETER):
            if _is_users(debug, die):
                yield Declared(die, f"{scope.function}::{text(die)}" if scope.function else qualified_name(die), scope)
        elif die.tag in FUNCTION_TAGS:
            ranges = tuple(debug.ranges(die))
            if ranges or "DW_AT_inline" in die.attributes:
                frame = die if die.tag == "DW_TAG_subprogram" else scope.frame
                yield from declared(debug, die, Scope(function_name(die).short, ranges, frame))
        elif die.tag == "DW_TAG_lexical_block":
            has_code = "DW_AT_ranges" in die.attributes or "DW_AT_low_pc" in die.attributes
            yield from declared(debug, die, scope._replace(ranges=tuple(debug.ranges(die))) if has_code else scope)
        elif die.tag in _NESTING_TAGS:
            yield from declared(debug, die, scope)


def _is_users(debug: DebugInfo, die: Die) -> bool:
    name = text(die)
    is_compilers = name.startswith("<") or (value(die, "DW_AT_artificial") and name != "this")
    is_definition = "DW_AT_declaration" not in die.attributes
    return bool(name) and is_definition and not is_compilers and not is_runtime_source(debug.source(die))
