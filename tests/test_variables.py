"""Variables, against gdb on the real processor and against what their source says."""

import json
import re
import statistics
import struct
from pathlib import Path

import pytest

from tests.native import gdb, loaded, output
from tests.programs import GUESTS, build
from tracer.binary.floats import float_text
from tracer.binary.placements import COMPUTED, MEMORY, REGISTER, STACKED, UNKNOWN
from tracer.binary.variables import Storage, Variables
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.trace.tables import REGISTER_WORDS

BUILDS = [(64, "-O0"), (64, "-O2"), (32, "-O0", "-gdwarf-4"), (32, "-O2"), (64, "-O2", "-gdwarf-4", "-no-pie")]
VALUES = {
    "table[1].x": "-2",
    "table[1].y": "1e+100",
    "table[2]": "{x = 3, y = -2.25}",
    "grid[2][2]": "-6",
    "grid[1]": "{2, 3, 0, 0, 0}",
    "message.tag": "65 'A'",
    "message.bytes[3]": "1",
    "message.flags": "{ready = 1, level = -7, wide = 78187493530}",
    "mode": "FAILED",
    "enabled": "true",
    "regulator_gain": "0.1",
    "big": "18446744073709551615",
    "count": "3",
    "spread::calls": "0",
}


def isa_of(bits):
    return isa_named("x86-64" if bits == 64 else "ia32")


def variables_of(source, bits=64, *flags):
    return Variables(loaded(build(source, bits, *flags)), isa_of(bits))


def initial_bytes(program, variable, part):
    position = program.file_position(variable.address + part.offset)
    return Path(position[0]).read_bytes()[position[1] :][: part.size] if position else bytes(part.size)


def native_states(executable, isa):
    names = [name for name in isa.dwarf_registers.values() if name != "pc" and not name.startswith(("st", "mm"))]
    listing = gdb(executable, f"python REGISTERS = {names}", f"source {Path(__file__).parent / 'gdb_variables.py'}")
    for state in map(json.loads, re.findall(r"^STATE (.*)", listing, re.M)):
        registers = [0] * REGISTER_WORDS
        for name, value in state["registers"].items():
            word, _, size = isa.register(name)
            for n in range(0, size, 8):
                registers[word + n // 8] = value >> 8 * n & (1 << 64) - 1
        start, data = state["stack"][0], bytes.fromhex(state["stack"][1])
        yield (
            state["pc"],
            registers,
            lambda at, size, s=start, d=data: d[at - s :][:size] if at >= s else b"",
            state["seen"],
        )


def usual_address(states, variable):
    return statistics.mode(
        other["address"] for *_, seen in states for other in seen if other["name"] == variable["name"]
    )


@pytest.mark.parametrize("flags", BUILDS)
def test_locals_have_gdbs_addresses_and_values_at_every_instruction(flags):
    isa, variables = isa_of(flags[0]), variables_of("variables.c", *flags)
    agreed, places = 0, set()
    states = list(native_states(build("variables.c", *flags), isa))
    for pc, registers, load, seen in states:
        in_scope = (one for one in variables.all if any(start <= pc < end for start, end in one.scope))
        visible = {(variable.plain_name, variable.source.line): variable for variable in in_scope}
        for expected in seen:
            variable = visible[expected["name"], expected["line"]]
            placements, context = variable.placements_at(pc), (hex(pc), expected, variable.placements_at(pc))
            if variable.storage is Storage.STATIC:
                assert variable.address == expected["address"]
                continue
            if "-O0" in flags and not placements and expected["address"] != usual_address(states, expected):
                continue  # gdb goes by the frame pointer even before it is set
            if expected["address"] is not None and len(placements) == 1 and placements[0].place != UNKNOWN:
                assert placements[0].evaluate(registers, load, isa.pointer_size) == expected["address"], context
            data = variables.read(variable, pc, registers, load)
            for path, value in expected["values"].items():
                (part,) = variable.whole.select(path)
                ours = data[part.offset :][: part.size]
                if None not in ours:
                    assert repr(part.number(bytes(ours))) == repr(value), context
                    agreed += 1
                    places |= {placement.place for placement in placements}
                elif value is not None:
                    assert {UNKNOWN, STACKED} & {placement.place for placement in placements}, context
    assert agreed > 200
    assert places >= ({MEMORY} if "-O0" in flags else {REGISTER, COMPUTED})


@pytest.mark.parametrize("flags", BUILDS)
def test_globals_have_gdbs_addresses_and_their_sources_values(flags):
    executable, variables = build("variables.c", *flags), variables_of("variables.c", *flags)
    program = loaded(executable)
    listing = gdb(executable, "break main", "run", *(f"print/x &{name}" for name in VALUES))
    probes = [variables.find(name) for name in VALUES]
    addresses = [int(value, 16) for value in re.findall(r"\$\d+ = (\w+)", listing)]
    assert [variable.address + part.offset for variable, part in probes] == addresses
    assert {part.name: part.format(initial_bytes(program, variable, part)) for variable, part in probes} == VALUES
    variable, limit = variables.find("regulator_limit")
    assert limit.number(initial_bytes(program, variable, limit)) == -1234.5678
    variable, pointer = variables.find("pointer")
    assert (pointer.type.name, pointer.size) == ("int *", flags[0] // 8)


@pytest.mark.parametrize("bits", [32, 64])
def test_thread_locals_lie_where_the_program_finds_them(bits):
    variables = variables_of("variables.c", bits, "-O0")
    printed = output(build("variables.c", bits, "-O0"), "distances").split()[-2:]
    for name, distance in zip(["per_thread", "per_thread_text"], printed, strict=True):
        variable = variables.find(name).variable
        (placement,) = variable.placements
        assert variable.storage is Storage.THREAD
        assert (placement.word, placement.displacement) == (isa_of(bits).thread_word, int(distance))


@pytest.mark.parametrize("flags", [(64, "-O0"), (32, "-O0", "-gdwarf-4")])
def test_every_part_is_found_again_by_its_name_and_its_offset(flags):
    variables = variables_of("variables.c", *flags)
    leaves = [(variable, leaf) for variable in variables.all for leaf in variable.whole.leaves()]
    assert {"table[3].y", "grid[2][4]", "message.flags.level", "main::local.x"} <= {leaf.name for _, leaf in leaves}
    for variable, leaf in leaves:
        assert variables.find(leaf.name) == (variable, leaf)
        if ".flags." not in leaf.name and ".bytes" not in leaf.name:
            assert variable.whole.at(leaf.offset, leaf.size) == leaf
    message, grid = variables.find("message").part, variables.find("grid").part
    assert [message.at(4, 4).name, message.at(6).name, message.at(1).name] == [
        "message.whole",
        "message.bytes[2]",
        "message",
    ]
    assert message.at(8).name == "message.flags"
    assert [leaf.mask for leaf in message.leaves(8, 1)] == [1, 0b111110, (1 << 40) - 1 << 6]
    assert [grid.at(20, 8).name, grid.at(16, 8).name] == ["grid[1]", "grid"]
    assert variables.find("fill::numbers").part.at(40, 4).name == "fill::numbers[10]"


def test_wildcards_and_short_names():
    variables = variables_of("variables.c", 64, "-O2")

    def names(*patterns):
        return sorted(probe.part.name for probe in variables.matching(patterns))

    assert names("regul*") == ["regulator_gain", "regulator_limit"]
    assert names("table[*].x") == [f"table[{n}].x" for n in range(4)]
    assert names("clamp::*") == ["clamp::excess", "clamp::limit", "clamp::value"]
    assert names("total", "main::total", "variables.c:count") == ["count", "main::total"]
    assert len(names("main::i")) == 2
    assert set(variables.table["variable"]) == {variable.number for variable in variables.all if variable.placements}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("regulator_gian", "did you mean regulator_gain"),
        ("main::totl", "did you mean main::total"),
        ("tabel[1].x", "did you mean table"),
        ("main::i", r"ambiguous: write one of main::i@\d+, main::i@\d+"),
        ("table[4]", r"no element \[4\]"),
        ("table[0].z", "no member 'z': it has x, y"),
        ("table[-1]", "write .member or"),
        ("count[0]", "no element"),
        ("", "no variable"),
    ],
)
def test_a_bad_name_is_explained(name, message):
    with pytest.raises(BadInput, match=message):
        variables_of("variables.c", 64, "-O0").find(name)


def test_a_program_without_debug_information_is_told_to_use_it():
    variables = variables_of("variables.c", 64, "-g0")
    assert len(variables.table) == 0
    with pytest.raises(BadInput, match="-g"):
        variables.find("table")


def test_statics_of_one_name_are_told_apart_by_file():
    variables = variables_of("symbols.c", 64, str(GUESTS / "symbols_other.c"))
    assert [probe.part.name for probe in variables.matching(["helper::x"])] == [
        "symbols.c:helper::x",
        "symbols_other.c:helper::x",
    ]
    assert variables.find("symbols_other.c:helper::x").variable.source.line == 1


def test_cpp_names_have_their_scopes_and_base_classes_are_flattened():
    variables, program = variables_of("variables.cpp"), loaded(build("variables.cpp"))
    names = {"plant::valve", "plant::Valve::made", "plant::Valve::open::this", "plant::Valve::open::amount"}
    assert {variable.name for variable in variables.all} == names
    variable, valve = variables.find("valve")
    assert valve.format(initial_bytes(program, variable, valve)) == "{id = 1, opening = 0.5}"


def test_rust_has_only_the_users_variables():
    assert {variable.plain_name for variable in variables_of("symbols.rs").all} >= {
        "symbols::main::values",
        "symbols::total::values",
    }
    assert all(variable.name.startswith("symbols::") for variable in variables_of("symbols.rs").all)


@pytest.mark.parametrize(
    ("data", "extended", "text"),
    [
        (struct.pack("<QH6x", 3 << 62, 0xC000), True, "-3"),
        (struct.pack("<QH2x", 1 << 63, 0x7FFF), True, "inf"),
        (struct.pack("<QH2x", 3 << 62, 0x7FFF), True, "nan"),
        (struct.pack("<QH2x", 1, 0), True, "3.64519953188247460253e-4951"),  # LDBL_TRUE_MIN
        (struct.pack("<QQ", 0, 0x3FFF8 << 44), False, "1.5"),
    ],
)
def test_wide_floats(data, extended, text):
    assert float_text(data, extended) == text
