"""Names, lines and own code, against gdb and binutils."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.native import gdb, loaded, output
from tests.programs import GUESTS, build
from tracer.binary.names import demangle
from tracer.errors import BadInput

BUILDS = [(64, "-O2"), (32, "-O2", "-gdwarf-4"), (64, "-O0", "-static"), (32, "-O0", "-no-pie")]


def symbols(bits=64, *flags, **options):
    return build("symbols.c", bits, str(GUESTS / "symbols_other.c"), *flags, **options)


def line_of(marker):
    lines = (GUESTS / "symbols.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if marker in line)


def instructions(executable):
    """The link-time address of each instruction, with objdump's name for its function."""
    for block in output("objdump", "-d", "--no-show-raw-insn", executable).split("\n\n"):
        if function := re.match(r"\w+ <(.*)>:", block):
            yield from ((int(address, 16), function[1]) for address in re.findall(r"^ +(\w+):", block, re.M))


def functions_in(program, selection):
    return {program.function_at(at) for start, end in selection.ranges for at in range(start, end)} - {None}


@pytest.mark.parametrize("flags", BUILDS)
def test_symbols_are_where_gdb_finds_them(flags):
    executable = symbols(*flags)
    program, names = loaded(executable), ["main", "checked", "table", "zeroed", "printf", "fopen"]
    names = names[:-1] if "-static" in flags else names
    listing = gdb(executable, "break main", "run", *(f"print/x (unsigned long)&{name}" for name in names[:5]))
    expected = [int(value, 16) for value in re.findall(r"\$\d+ = (\w+)", listing)]
    assert [program.resolve(name) for name in names[:5]] == expected
    assert [program.describe(program.resolve(name + "+4")) for name in names] == [name + "+0x4" for name in names]
    table = program.resolve("table")
    assert program.global_at(table + 31) == ("table", table, 32)
    path, offset = program.file_position(table + 4)
    assert Path(path).read_bytes()[offset] == 2
    assert program.file_position(program.resolve("zeroed")) is None


@pytest.mark.parametrize("flags", BUILDS)
def test_own_code_is_the_aranges_and_has_the_lines_of_addr2line(flags):
    executable = symbols(*flags)
    program = loaded(executable)
    aranges = re.findall(r"^ +([0-9a-f]{8,}) ([0-9a-f]{8,})$", output("readelf", "-wr", executable), re.M)
    expected = sorted({int(start, 16) + n for start, size in aranges for n in range(int(size, 16))})
    module = program.executable
    everything = np.arange(module.start, module.end)
    own = everything[program.own_code().contains(everything)].tolist()
    assert [module.link_time(address) for address in own] == expected
    assert program.own_code().description == "own code (symbols.c, symbols_other.c)"
    lines = output("addr2line", "-e", executable, input="\n".join(map(hex, expected))).splitlines()
    ours = [f"{line.path}:{line.line}" if line else "?" for line in map(program.line_at, own)]
    assert ours == [line.split()[0] for line in lines]


@pytest.mark.parametrize("flags", [(64, "-O2"), (32, "-O2", "-gdwarf-4"), (64, "-fcf-protection", "-Wl,-z,ibtplt")])
def test_stubs_and_functions_are_named_as_objdump_names_them(flags):
    executable = symbols(*flags)
    program = loaded(executable)
    wanted = {"main", "checked", "checked.cold", "helper", "printf@plt", "abort@plt", "strlen@plt"}
    pairs = {(name, program.function_at(program.executable.run_time(at))) for at, name in instructions(executable)}
    assert {name for name, ours in pairs if name in wanted and name == ours} >= wanted - {"checked.cold"}
    assert all(ours in (name, None) for name, ours in pairs if name in wanted)


def test_a_line_is_its_lowest_statement_address():
    executable = symbols(64, "-O2")
    program = loaded(executable)
    rows = re.findall(r"^symbols\.c +(\d+) +(0x\w+).* x$", output("readelf", "-wL", executable), re.M)
    assert len(rows) > 10
    for line in {line for line, _ in rows}:
        lowest = min(int(address, 16) for other, address in rows if other == line)
        assert program.resolve(f"guests/symbols.c:{line}") == program.executable.run_time(lowest)


def test_a_function_is_selected_with_its_parts_and_inlined_copies():
    program = loaded(symbols(64, "-O2"))
    assert functions_in(program, program.select(["checked"])) == {"checked", "checked.cold"}
    assert functions_in(program, program.select(["scaled"])) == {"scaled.constprop.0"}
    assert functions_in(program, program.select(["twice"])) == {"checked", "main"}
    lines = {program.line_at(start).line for start, _ in program.select(["twice"]).ranges}
    assert lines == {line_of("inlined line")}
    assert functions_in(program, program.select(["symbols_other.c"])) == {"other", "helper"}
    assert program.select(["libc"]).ranges == program.select(["libc.so.6"]).ranges
    assert program.select(["libc"]).holds(program.resolve("printf"))
    assert not program.select(["libc"]).holds(program.resolve("main"))


def test_statics_of_one_name_are_told_apart_by_file():
    program = loaded(symbols(64, "-O2"))
    with pytest.raises(BadInput, match=r"symbols\.c:helper, symbols_other\.c:helper"):
        program.resolve("helper")
    assert str(program.line_at(program.resolve("symbols_other.c:helper"))) == "symbols_other.c:1"


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("chekced", "did you mean checked"),
        ("twice", "inlined"),
        ("strlen", "IFUNC"),
        ("symbol.c:3", r"did you mean symbols\.c"),
        (f"symbols.c:{line_of('call line') - 1}", f"has no code: try line .* or {line_of('call line')}"),
        ("", "no symbol"),
        ("main+", "no symbol"),
    ],
)
def test_a_bad_place_is_explained(place, message):
    with pytest.raises(BadInput, match=message):
        loaded(symbols(64, "-O2")).resolve(place)


def test_a_stripped_program_has_addresses_and_its_libraries_names():
    program, unstripped = loaded(symbols(64, "-O2", "-s")), loaded(symbols(64, "-O2"))
    main = unstripped.resolve("main")
    assert (program.function_at(main), program.line_at(main)) == (None, None)
    assert program.resolve(program.describe(main)) == main
    assert program.own_code().holds(main)
    assert "no debug information" in program.own_code().description
    assert program.describe(program.resolve("printf")) == "printf"
    assert program.describe(16) == "0x10"
    with pytest.raises(BadInput, match="-g"):
        program.resolve("symbols.c:26")


def test_own_code_leaves_out_musl():
    program = loaded(symbols(64, "-static", compiler="musl-gcc"))
    assert functions_in(program, program.own_code()) == {"main", "checked", "scaled", "helper", "other"}


def test_rust_has_readable_names_and_own_code_leaves_out_std():
    program = loaded(build("symbols.rs"))
    assert functions_in(program, program.own_code()) == {"symbols::main", "symbols::total"}
    assert program.resolve("total") == program.resolve("symbols::total") == program.resolve("symbols.rs:2")
    assert program.function_at(program.resolve("main")) == "symbols::main"


def test_cpp_has_readable_names():
    program = loaded(build("symbols.cpp"))
    names = functions_in(program, program.own_code())
    assert names == {
        "main", "shapes::area(int)", "shapes::area(double)", "shapes::larger<int>", "shapes::Stack<int>::push",
        "shapes::Stack<int>::operator<",
    }  # fmt: skip
    assert {program.function_at(program.resolve(name)) for name in names} == names
    assert program.resolve("push") == program.resolve("_ZN6shapes5StackIiE4pushEi") == program.resolve("Stack::push")
    assert functions_in(program, program.select(["area"])) == {"shapes::area(int)", "shapes::area(double)"}
    with pytest.raises(BadInput, match=r"shapes::area\(int\)"):
        program.resolve("shapes::area")


@pytest.mark.parametrize(
    ("symbol", "short", "part"),
    [
        ("_ZNK3FooclEi.constprop.0", "Foo::operator()", ".constprop.0"),
        ("_ZN12_GLOBAL__N_11fB5cxx11Ev", "f", ""),
        ("_Znwm", "operator new", ""),
        ("_ZN4core3ptr23drop_in_place$LT$u8$GT$17hd56957c212cc555cE", "core::ptr::drop_in_place<u8>", ""),
        ("_Zinvalid", "_Zinvalid", ""),
    ],
)
def test_demangling(symbol, short, part):
    assert (demangle(symbol).short, demangle(symbol).part) == (short, part)
