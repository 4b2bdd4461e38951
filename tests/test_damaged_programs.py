"""Damaged ELF and DWARF get a message, or are taken for less than they claim. `benchmarks.fuzzing` tries many more."""

import io
import struct
import subprocess
from contextlib import suppress

import pytest
from elftools.elf.elffile import ELFFile

from tests.damage import damaged_elf
from tests.programs import build
from tracer.binary.datatypes import Kind
from tracer.binary.elf import parse_executable
from tracer.binary.program import Program
from tracer.binary.variables import Variables
from tracer.errors import BadInput
from tracer.isa import isa_named
from tracer.process import EXECUTE, Mapping
from tracer_cli.main import run


def gauge(*flags):
    return build("gauge.c", 64, "-no-pie", *flags)


def program_of(image):
    code = (one for one in parse_executable(image, "gauge").segments if one.permissions & EXECUTE)
    mappings = [Mapping(one.address, one.address + one.memory_size, EXECUTE, "/gauge", one.offset) for one in code]
    return Program("/gauge", mappings, lambda _path: image)


def types_in(image):
    return {variable.name: variable.type for variable in Variables(program_of(image), isa_named("x86-64")).all}


def patched(image, offset, data):
    return image[:offset] + data + image[offset + len(data) :]


def with_attribute(tag, name, value):
    """In the first such entry. `value` is given the entry, and returns the attribute's bytes."""
    image = gauge().read_bytes()
    elf = ELFFile(io.BytesIO(image))
    [unit] = elf.get_dwarf_info().iter_CUs()
    die = next(one for one in unit.iter_DIEs() if one.tag == tag and name in one.attributes)
    return patched(image, elf.get_section_by_name(".debug_info")["sh_offset"] + die.attributes[name].offset, value(die))


def itself(die):
    return struct.pack("<I", die.offset)


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections_are_read_but_not_without_bound(tmp_path, method):
    subprocess.run(["objcopy", f"--compress-debug-sections={method}", gauge(), tmp_path / "packed"], check=True)
    image = (tmp_path / "packed").read_bytes()
    assert types_in(image) == types_in(gauge().read_bytes()) and types_in(image)["past"].size == 32
    section = ELFFile(io.BytesIO(image)).get_section_by_name(".zdebug_info" if "gnu" in method else ".debug_info")
    at, order = (4, ">Q") if "gnu" in method else (8, "<Q")
    for size, message in (1 << 40, "unpacks to 1,099"), (0, "wrong size"):
        with pytest.raises(BadInput, match=message):
            types_in(patched(image, section["sh_offset"] + at, struct.pack(order, size)))


@pytest.mark.parametrize("tag", ["DW_TAG_array_type", "DW_TAG_const_type"])
def test_a_type_that_holds_itself_is_refused(tag):
    with pytest.raises(BadInput, match="cannot read the debug information of /gauge"):
        types_in(with_attribute(tag, "DW_AT_type", itself))


def test_an_entry_that_is_its_own_sibling_is_harmless():
    assert types_in(with_attribute("DW_TAG_structure_type", "DW_AT_sibling", itself)) == types_in(gauge().read_bytes())


def test_a_record_that_its_members_do_not_fit_is_only_bytes():
    past = types_in(with_attribute("DW_TAG_subrange_type", "DW_AT_upper_bound", lambda _: b"\xfe"))["past"]
    [union] = (member.type for member in past.members if not member.name)  # `bytes` now claims 255
    assert (union.kind, union.size) == (Kind.OPAQUE, 4)


def test_a_type_of_countless_members_is_only_bytes(tmp_path):
    unions = "".join(f"union u{n + 1} {{ union u{n} a, b; }};" for n in range(22))
    (tmp_path / "wide.c").write_text(f"union u0 {{ char c; }}; {unions} union u22 wide; int main() {{}}")
    assert types_in(build(tmp_path / "wide.c", 64, "-no-pie").read_bytes())["wide"].breadth < 1 << 18


def test_a_debug_link_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["objcopy", "--only-keep-debug", gauge(), "gauge.debug"], check=True)
    subprocess.run(["objcopy", "--strip-debug", "--add-gnu-debuglink=gauge.debug", gauge(), "gauge"], check=True)
    assert types_in((tmp_path / "gauge").read_bytes()) == {}


def test_a_program_with_damaged_section_headers_runs_as_a_stripped_one(tmp_path, tracer, capfd):
    image = build("gauge.c", 64, "-static", compiler="musl-gcc").read_bytes()
    (tmp_path / "gauge").write_bytes(image[:-100])
    assert run(["record", "-o", f"{tmp_path}/golden", "--stdin", "/dev/null", "--", f"{tmp_path}/gauge"]) == 0
    out, error = capfd.readouterr()
    assert out == "200 0 0\n" and "section headers are damaged" in error
    assert "0x4" in tracer("show", tmp_path / "golden", "--steps", ":3")


def test_any_damage_is_refused_or_harmless():
    image, read = gauge("-O2").read_bytes(), 0
    for seed in range(100):
        with suppress(BadInput):
            program = program_of(damaged := damaged_elf(image, seed))
            program.lines_in(program.own_code()), program.place(program.resolve("filter"))
            read += bool(types_in(damaged))
    assert 10 < read < 90
