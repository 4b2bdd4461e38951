"""The arguments of the valid call: those that the user writes, and made-up ones."""

import ast
from collections.abc import Sequence
from contextlib import suppress

from injector.bad_values import bad_values
from injector.robustness.caller import Caller, fits, whole
from injector.robustness.functions import as_compiled, entry_of, is_linked
from tracer.binary.datatypes import FUNCTION, DataType, Kind, Parameter, Prototype
from tracer.binary.parts import Part
from tracer.binary.prototypes import find_prototype
from tracer.errors import BadInput

_TEXT = b"12345678"  # it passes for a word, a number or a file's name
_ELEMENTS, _COUNT = 16, 4  # behind a pointer, and what an integer after the pointer says of them
_BY_NAME = {"base": 10, "radix": 10, "flags": 0, "fd": 1}
_RETURNS_ZERO = "sched_yield"  # whatever it is given
_REALS = (Kind.FLOAT, Kind.EXTENDED)
_BYTE, _DOUBLE = DataType("unsigned char", Kind.CHARACTER, 1), DataType("double", Kind.FLOAT, 8)
_FORMS = 'a number, a "string", a [list], a {member: value}, a name or a call(...)'


def is_text(datatype: DataType) -> bool:
    return datatype.target is not None and datatype.target.kind is Kind.CHARACTER and datatype.target.size == 1


def pointee(datatype: DataType) -> DataType:
    """What is of unknown size counts as bytes."""
    return datatype.target if datatype.target and datatype.target.size else _BYTE


def _joined(datatype: DataType, parts: Sequence[tuple[Part, bytes]], start: bytes = b"") -> bytes:
    bits = int.from_bytes(start, "little")
    for part, value in parts:
        mask = (1 << part.bits) - 1
        bits = bits & ~(mask << part.bit_offset) | (int.from_bytes(value, "little") & mask) << part.bit_offset
    bits &= (1 << 8 * datatype.size) - 1  # damaged debug information can put a member past the end
    return bits.to_bytes(datatype.size, "little")


def _scalar(datatype: DataType, number: float) -> bytes:
    return whole("", datatype).bits_of(number).to_bytes(datatype.size, "little")


class ValidValues:
    def __init__(self, caller: Caller) -> None:
        self._caller, self._program = caller, caller.program

    def made_up(self, name: str, datatype: DataType, follows_pointer: bool = False) -> bytes:
        match datatype.kind:
            case Kind.POINTER:
                return self._made_up_pointer(name, datatype)
            case Kind.ARRAY if datatype.element:
                return self.made_up(name, datatype.element) * datatype.count
            case Kind.STRUCT | Kind.UNION:
                members = datatype.members[: 1 if datatype.kind is Kind.UNION else None]
                parts = [Part(*member) for member in members]
                return _joined(datatype, [(part, self._made_up_member(part)) for part in parts])
            case Kind.OPAQUE:
                return bytes(datatype.size)
            case Kind.ENUM if datatype.enumerators:
                return _scalar(datatype, datatype.enumerators[0][0])
            case Kind.INTEGER:
                return _scalar(datatype, _BY_NAME.get(name, _COUNT if follows_pointer else 1))
        return _scalar(datatype, _TEXT[0] if datatype.name in ("char", "const char") else 1)

    def _made_up_member(self, part: Part) -> bytes:
        if (element := part.type.element) and element.kind is Kind.CHARACTER and element.size == 1:
            return _TEXT[: max(part.size - 1, 0)]
        return self.made_up(part.name, part.type)

    def _made_up_pointer(self, name: str, datatype: DataType) -> bytes:
        target = datatype.target
        if target is None:  # a linked structure ends here
            return bytes(datatype.size)
        if target == FUNCTION:
            return self._from_libc(name, datatype, _RETURNS_ZERO, _RETURNS_ZERO)
        if target.name.removeprefix("const ") in ("FILE", "_IO_FILE"):
            return self._from_libc(name, datatype, "fopen", 'fopen("/dev/null", "r+")')
        contents = _TEXT + b"\0" if is_text(datatype) else self.made_up("", target) * _ELEMENTS
        return self._caller.word(self._caller.allocate(contents))

    def _from_libc(self, name: str, datatype: DataType, function: str, expression: str) -> bytes:
        if not is_linked(self._program, function):
            raise BadInput(f"cannot make up {name or 'a value'} ({datatype.name}): give the argument with --value")
        return self.written(expression, datatype)

    def written(self, text: str, datatype: DataType) -> bytes:
        return self._value(_parsed(text), datatype)

    def run(self, text: str) -> None:
        """A call that is made for its effects."""
        if not isinstance(node := _parsed(text), ast.Call):
            raise BadInput(f"--setup {text} is not a call, such as init(4)")
        self._called(node)

    def _value(self, node: ast.expr, datatype: DataType) -> bytes:
        named = bad_values(datatype, self._program) | {name: number for number, name in datatype.enumerators}
        text = ast.unparse(node)
        if (name := "null" if text == "NULL" else text) in named and not text.lstrip("-").isdigit():
            return (named[name] % (1 << 8 * datatype.size)).to_bytes(datatype.size, "little")
        match node:
            case ast.Name("true" | "false" as truth):
                return self._number(truth == "true", datatype)
            case ast.Name(symbol) if datatype.kind is Kind.POINTER:
                is_function = is_linked(self._program, symbol)
                return self._caller.word(self._entry(symbol) if is_function else self._program.resolve(symbol))
            case ast.Call():
                result, value = self._called(node)
                if result.size == datatype.size and (result.kind in _REALS) == (datatype.kind in _REALS):
                    return value
                if (number := whole("", result).number(value)) is not None:
                    return self._number(number, datatype)
            case ast.Constant(str() | bytes() as string):
                data = string.encode(errors="surrogateescape") if isinstance(string, str) else string
                if datatype.kind is Kind.CHARACTER and len(data) == 1:
                    return _scalar(datatype, data[0])
                return self._sequence(data + b"\0", datatype, text)
            case ast.List(items):
                element = datatype.element or pointee(datatype)
                return self._sequence(b"".join(self._value(item, element) for item in items), datatype, text)
            case ast.Dict() if datatype.kind is Kind.POINTER:
                return self._sequence(self._value(node, pointee(datatype)), datatype, text)
            case ast.Dict(keys, values) if all(isinstance(key, ast.Name | ast.Constant) for key in keys):
                names = [ast.unparse(key).strip("'") for key in keys if key]
                parts = [whole("the value", datatype).select(f".{name}")[0] for name in names]
                given = [(part, self._value(value, part.type)) for part, value in zip(parts, values, strict=True)]
                return _joined(datatype, given, self.made_up("", datatype))
            case _ if (number := _literal_number(node)) is not None:
                return self._number(number, datatype)
        raise BadInput(f"{text} is no value of {datatype.name}: write {_FORMS}")

    def _number(self, number: float, datatype: DataType) -> bytes:
        if not fits(whole("", datatype), number):
            raise BadInput(f"{number} does not fit {datatype.name}")
        return _scalar(datatype, number)

    def _sequence(self, data: bytes, datatype: DataType, text: str) -> bytes:
        if datatype.kind is Kind.POINTER:
            return self._caller.word(self._caller.allocate(data))
        if datatype.kind is not Kind.ARRAY or len(data) > datatype.size:
            raise BadInput(f"{text} does not fit {datatype.name}")
        return data.ljust(datatype.size, b"\0")

    def _entry(self, name: str) -> int:
        return entry_of(self._program, name, lambda: self._caller)

    def _called(self, node: ast.Call) -> tuple[DataType, bytes]:
        caller, name = self._caller, ast.unparse(node.func).replace(".", "::")
        address = self._entry(name)
        prototype = find_prototype(self._program, caller.isa, name, address) or self._implied(name, node)
        if node.keywords or len(node.args) != len(prototype.parameters):
            raise BadInput(f"{ast.unparse(node)} does not match {prototype}")
        arguments = [self._value(one, it.type) for one, it in zip(node.args, prototype.parameters, strict=True)]
        return prototype.result, caller.call(as_compiled(caller, address, prototype), arguments)

    def _implied(self, name: str, node: ast.Call) -> Prototype:
        """As in old C: the arguments say what the function takes, and it returns a word."""
        word = self._caller.word_type()
        types = [_DOUBLE if isinstance(_literal_number(one), float) else word for one in node.args]
        return Prototype(name, word, tuple(Parameter("", datatype) for datatype in types))


def _parsed(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise BadInput(f"cannot read {text!r}: write {_FORMS}") from None


def _literal_number(node: ast.expr) -> float | None:
    with suppress(ValueError, TypeError):
        if isinstance(number := ast.literal_eval(node), int | float):
            return number
    return None
