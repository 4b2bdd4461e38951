"""Numba, set up once for the whole project.

Compiled code holds every machine value in an int64, because Numba turns a mix of signed and unsigned into a float.
It allocates nothing, which spares it reference counting: callers hand it arrays and records.
"""

import copy
import functools
import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from llvmlite import ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])
Record = Any  # one element of a structured array; compiled code reads its fields as attributes
Array = np.ndarray[Any, Any]

_ROOT = Path(__file__).parent.parent
_PROJECT_IMPORT = re.compile(r"^from ((?:tracer|propagate|injector)[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


@functools.cache
def _source(module: str) -> str:
    stem = _ROOT.joinpath(*module.split("."))
    return "".join(path.read_text("utf-8") for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.exists())


@functools.cache
def _digest(module: str) -> str:
    """A digest of the module and all that it imports. Numba's own cache misses changes in other files."""
    modules = [module]
    for importer in modules:
        for package, names in _PROJECT_IMPORT.findall(_source(importer)):
            submodules = [f"{package}.{name}" for name in re.findall(r"\b[a-z]\w*", names)]
            is_package = _ROOT.joinpath(*package.split(".")).is_dir()
            modules += [name for name in [package, *(submodules if is_package else [])] if name not in modules]
    return hashlib.sha256("".join(map(_source, modules)).encode()).hexdigest()[:16]


@contextmanager
def _cached(function: Callable[..., Any]) -> Iterator[None]:
    config: Any = numba.config
    usual = config.CACHE_DIR
    config.CACHE_DIR = str(Path(usual or platformdirs.user_cache_dir("fault-tracer"), _digest(function.__module__)))
    try:
        yield
    finally:
        config.CACHE_DIR = usual


class _InnerLibrary(JITCodeLibrary):
    """Code that is optimised and assembled only as part of its caller. Numba would do both at each level of calls."""

    def add_ir_module(self, module: Any) -> None:
        """Make arithmetic wrap around, as machine values need. To Numba, signed overflow is undefined."""
        for function in module.functions:
            for instruction in (one for block in function.blocks for one in block.instructions):
                instruction.flags = [flag for flag in instruction.flags if flag != "nsw"]
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _explain_the_wait() -> None:
    if sys.stderr and sys.stderr.isatty():
        print("Compiling inner loops, once for this installation. That takes up to half a minute.", file=sys.stderr)


class _InnerCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        _explain_the_wait()
        codegen = copy.copy(self.state.targetctx.codegen())
        codegen.set_env = lambda _name, _environment: None  # there is no machine code to hold one
        self.state.library = _InnerLibrary(codegen, func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


_INNER: dict[str, Any] = dict(_OPTIONS, no_cpython_wrapper=True, no_cfunc_wrapper=True, pipeline_class=_InnerCompiler)


def _inner(function: F, forceinline: bool) -> F:
    """Numba would compile it anew for each constant that it is called with."""
    dispatcher = numba.njit(forceinline=forceinline, **_INNER)(function)
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template(tuple(map(types.unliteral, kinds)), named)
    return cast(F, dispatcher)


def compiled(function: F) -> F:
    """A function that only compiled code calls. Unless told, it would inherit `forceinline` from its first caller."""
    return _inner(function, False)


def inlined(function: F) -> F:
    """A function that only compiled code calls, on a path so hot that the call itself would show."""
    return _inner(function, True)


def entry(function: F) -> F:
    """A compiled function that Python calls. It is cached on disk, and releases the interpreter lock."""
    with _cached(function):
        return cast(
            F, numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, forceinline=False, **_OPTIONS)(function)
        )


def callback(signature: str) -> Callable[[Callable[..., Any]], Any]:
    """A compiled function that C calls, and that cannot raise. Calling it in compiled code gives its address.

    `numba.cfunc` would put a second call in between, which shows in a hook that runs for every block.
    """

    def define(function: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
            body: Any = inlined(function)
            body.compile(signature)
            [made] = body.overloads.values()
            context.add_linking_libs([made.library])
            result, *arguments = map(context.get_value_type, (made.signature.return_type, *made.signature.args))
            hook = ir.Function(builder.module, ir.FunctionType(result, arguments), function.__name__)
            hook.linkage, inside = "internal", ir.IRBuilder(hook.append_basic_block())
            inside.ret(context.call_internal_no_propagate(inside, made.fndesc, made.signature, hook.args)[1])
            return builder.ptrtoint(hook, ir.IntType(64))

        return intrinsic(lambda _typing: (types.int64(), generate))

    return define


def layout(**fields: Any) -> np.dtype[Any]:
    """A record type, laid out as C would."""
    return np.dtype(list(fields.items()), align=True)


def record_at(dtype: np.dtype[Any]) -> Any:
    """A compiled function that takes an address to the record of this type that lies there."""
    record = numba.from_dtype(dtype)

    @intrinsic
    def view(_typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(record))

        return record(types.int64), generate

    return view


def _operation(result: Any, count: int, generate: Callable[..., Any]) -> Any:
    """An intrinsic of one or two int64 arguments."""
    typed = result(*[types.int64] * count), lambda _context, builder, _signature, values: generate(builder, *values)
    return intrinsic((lambda _typing, a: typed) if count == 1 else (lambda _typing, a, b: typed))


def _pointer(builder: Any, address: Any, bits: int) -> Any:
    return builder.inttoptr(address, ir.IntType(bits).as_pointer())


def _load(bits: int) -> Any:
    def generate(builder: Any, address: Any) -> Any:
        return builder.zext(builder.load(_pointer(builder, address, bits), align=1), ir.IntType(64))

    return _operation(types.int64, 1, generate)


def _store(bits: int) -> Any:
    def generate(builder: Any, address: Any, value: Any) -> Any:
        builder.store(builder.trunc(value, ir.IntType(bits)), _pointer(builder, address, bits), align=1)
        return value

    return _operation(types.int64, 2, generate)


# Host memory by address, at any alignment.
load_word = _load(64)
load_half_word = _load(32)
load_byte = _load(8)
store_word = _store(64)
store_byte = _store(8)
widened = _operation(types.int64, 1, lambda _builder, value: value)  # a narrow field as an int64
shift_right = _operation(types.int64, 2, lambda b, value, count: b.lshr(value, count))  # fills with zeros
leading_zeros = _operation(types.int64, 1, lambda b, value: b.ctlz(value, ir.Constant(ir.IntType(1), 0)))


def _call(builder: Any, function: Any, argument: Any) -> Any:
    kind = ir.FunctionType(argument.type, [argument.type])
    return builder.call(builder.inttoptr(function, kind.as_pointer()), [argument])


# Calls a `callback("int64(int64)")` by its address. Called by name, all of it would be compiled again into the caller.
call_back = _operation(types.int64, 2, _call)


def _same_line(builder: Any, *addresses: Any) -> Any:
    first, second = (builder.load(_pointer(builder, address, 8 * LINE), align=1) for address in addresses)
    return builder.icmp_unsigned("==", first, second)


LINE = 64
same_line = _operation(types.boolean, 2, _same_line)  # whether LINE bytes at two addresses are equal


@intrinsic
def address_of(_typing: Any, data: Any) -> Any:
    """The host address of a record, or of the first element of an array or buffer."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        [value] = arguments
        pointer = value if isinstance(data, types.Record) else context.make_array(data)(context, builder, value).data
        return builder.ptrtoint(pointer, ir.IntType(64))

    return types.int64(data), generate


@intrinsic
def keep_out_of_line(_typing: Any) -> Any:
    """Call first in a slow path, so that its callers do not pay for its stack frame."""

    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none(), generate


@inlined
def low_bytes(count: int) -> int:
    """A mask of the low `count` bytes, from none to eight."""
    return ((1 << 4 * count) << 4 * count) - 1
