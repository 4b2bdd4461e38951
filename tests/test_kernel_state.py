"""The kernel's state is a value, and no arguments can break it."""

import copy
import os
import random
import struct

import pytest

from tests.programs import build
from tracer.kernel import calls
from tracer.kernel.contents import BLOCK, EMPTY
from tracer.kernel.host import Host
from tracer.kernel.loader import launch_for
from tracer.machine.machine import Limits, Machine
from tracer.process import PAGE, READ, WRITE, Cause, End

SCRATCH = 0x20000000
NAMES = [
    b"a",
    b"b",
    b"a/b",
    b"a/",
    b".",
    b"..",
    b"",
    b"input",
    b"/dev/zero",
    b"/dev/fd/3",
    b"/proc/self/maps",
    b"/dev/fd",
]
MAP_FIXED_ANONYMOUS, MAP_PRIVATE_ANONYMOUS = 0x32, 0x22
ENOMEM = 12


def started(bits=64):
    """A kernel whose only host file is its program, with a few pages to pass arguments in."""
    live = Host.live(None, None)
    launch = launch_for([str(build("kernel/endings.c", bits, "-w", "-static"))], {}, live)
    host = Host.recorded(b"some input", [path for path in live.files if path.startswith("/")], live.files.__getitem__)
    kernel = Machine(launch._replace(directory="/"), host, Limits(memory=32 << 20, output=1 << 20)).kernel
    map_scratch(kernel)
    return kernel


def map_scratch(kernel):
    call(kernel, "mmap2", SCRATCH, 2 * PAGE, READ | WRITE, MAP_FIXED_ANONYMOUS)


def call(kernel, name, *arguments):
    return kernel.system_call(name, (*arguments, *[0] * (6 - len(arguments)))).result


def test_contents_match_a_bytearray():
    chance = random.Random(0)
    contents, model = EMPTY, bytearray()
    for _ in range(500):
        offset, size = (max(0, chance.randrange(most) * BLOCK + chance.randrange(-2, 3)) for most in (5, 3))
        if chance.random() < 0.2:
            contents, model = contents.resized(offset), model[:offset].ljust(offset, b"\0")
        else:
            data = chance.randbytes(size)
            contents, model = contents.written(offset, data), model.ljust(offset, b"\0")
            model[offset : offset + size] = data
        assert contents == EMPTY.appended(bytes(model))
        assert contents.read(size, offset) == model[size : size + offset]


def test_equal_futures_compare_equal():
    kernel = started()
    start = kernel.state
    call(kernel, "write", 1, SCRATCH, 8)
    whole, kernel.state = kernel.state, start
    call(kernel, "write", 1, SCRATCH, 3)
    assert kernel.state != whole
    call(kernel, "close", call(kernel, "dup", 1))
    call(kernel, "munmap", call(kernel, "mmap", 0, PAGE, READ, MAP_PRIVATE_ANONYMOUS), PAGE)
    call(kernel, "write", 1, SCRATCH, 5)
    assert kernel.state == whole


@pytest.mark.parametrize(
    "arguments", [("lseek", 1, 0, os.SEEK_CUR), ("brk", 0), ("fstat", 1, SCRATCH), ("umask", 0o22)]
)
def test_a_call_that_changes_nothing_keeps_the_state(arguments):
    kernel = started()
    before = kernel.state
    assert call(kernel, *arguments) >= 0
    assert kernel.state is before


def test_limits():
    kernel = started()
    assert call(kernel, "mmap", 0, 32 << 20, READ, MAP_PRIVATE_ANONYMOUS) == -ENOMEM
    assert call(kernel, "brk", kernel.state.brk + (32 << 20)) == kernel.state.brk
    call(kernel, "ftruncate", 1, 1 << 40)
    assert kernel.state.ending.kind == End.OUTPUT_LIMIT


def wild_value(chance, kernel):
    mapping = chance.choice(kernel.state.mappings)
    return kernel.truncated(
        chance.choices(
            [
                0,
                chance.randrange(9),
                SCRATCH + 32 * chance.randrange(len(NAMES)),
                SCRATCH + PAGE + 8 * chance.randrange(512),
                chance.choice([-100, -1, 0x42, 0x242, 0o777, 0x11, 0x12, 0x22, 0x32, PAGE, 2 * PAGE, 1000]),
                chance.choice([mapping.start, mapping.end - 1, mapping.end]),
                (1 << chance.randrange(64)) - chance.randrange(2),
                chance.getrandbits(64),
            ],
            [4, 6, 5, 3, 5, 2, 2, 1],
        )[0]
    )


def refill(chance, kernel):
    words = [wild_value(chance, kernel) for _ in range(PAGE // kernel.abi.word)]
    names = b"".join(name.ljust(32, b"\0") for name in NAMES).ljust(PAGE, b"\0")
    kernel.guest.load(SCRATCH, names + struct.pack(kernel.layout(f"{len(words)}L"), *words))


def fuzz(bits, seed, rounds):
    chance, kernel = random.Random(seed), started(bits)
    start, succeeded = kernel.state, set()
    foreign = ("set_thread_area", "sigreturn") if bits == 64 else ()
    names = [name for name in calls.table(kernel.abi) if " " not in name and name not in foreign]
    for _ in range(rounds):
        kernel.state = start
        kernel.guest.set_mappings(start.mappings)
        refill(chance, kernel)
        subjects = [
            *chance.sample(names, 12),
            "open",
            "mmap" if bits == 64 else "mmap2",
            "mkdir",
            "write",
            "rt_sigaction",
        ]
        for name in chance.choices(subjects, k=300):
            before = kernel.state
            result = call(kernel, name, *(wild_value(chance, kernel) for _ in range(6)))
            if result is not None and result >= 0:
                succeeded.add(name)
            if chance.random() < 0.02 and not kernel.state.ending:
                kernel.guest.set_register(kernel.abi.stack_register, wild_value(chance, kernel))
                kernel.fault(chance.choice([4, 5, 7, 8, 11]), chance.choice(list(Cause)), wild_value(chance, kernel))
            if kernel.state.ending or not kernel.state.mappings:
                kernel.state = before
                kernel.guest.set_mappings(before.mappings)
        kernel.outputs()
        mappings = kernel.state.mappings
        edges = [edge for mapping in mappings for edge in (mapping.start, mapping.end)]
        assert edges == sorted(edges)
        assert kernel.state.mapped == sum(mapping.end - mapping.start for mapping in mappings) <= kernel.memory_limit
    return start, succeeded


@pytest.mark.parametrize("bits", [32, 64])
def test_wild_arguments(bits):
    pristine = copy.deepcopy(started(bits).state)
    start, succeeded = fuzz(bits, seed=0, rounds=150)
    assert start == pristine
    assert {"open", "write", "mkdir", "munmap", "rt_sigaction"} <= succeeded
