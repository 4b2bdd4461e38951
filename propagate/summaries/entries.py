"""Where a run enters the functions of some names."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from tracer.accesses import calls
from tracer.binary.libc import PROCESSOR_VERSION
from tracer.binary.names import STUB
from tracer.binary.program import Program
from tracer.isa import isa_named
from tracer.steps import chosen_steps, instruction_at, register_words_at
from tracer.trace.file import Trace
from tracer.words import unsigned


def entries(trace: Trace, program: Program, names: Iterable[str]) -> dict[int, str]:
    """Each function, its stubs and the versions that its IFUNC chooses. Code with several names takes the first."""
    ranks = {name: rank for rank, name in enumerate(names)}
    either = "|".join(map(re.escape, ranks))
    found: list[tuple[int, str]] = []
    choosers: list[tuple[int, str]] = []
    for module in program.modules:
        for symbol in [*module.symbols.functions_linked_as(either), *module.symbols.stubs]:
            if (name := symbol.linker_name.removesuffix(STUB)) in ranks:
                (choosers if symbol.indirect else found).append((module.run_time(symbol.start), name))
        for symbol in module.symbols.functions_linked_as(f"(?=__)(?:__)?(?:{either}){PROCESSOR_VERSION}"):
            stem = re.sub(f"{PROCESSOR_VERSION}$", "", symbol.linker_name)
            name = stem.removeprefix("__") if stem.removeprefix("__") in ranks else stem
            if name in ranks and not symbol.indirect:
                found.append((module.run_time(symbol.start), name))
    versions = dict(_chosen(trace, {address for address, _ in choosers}))
    found += [(versions[address], name) for address, name in choosers if address in versions]
    return dict(sorted(found, key=lambda entry: -ranks[entry[1]]))


def _chosen(trace: Trace, choosers: set[int]) -> Iterator[tuple[int, int]]:
    """What each IFUNC that ran returned. In a stripped library, that has no symbol."""
    isa, instructions = isa_named(trace.summary.launch.isa), trace.code.instructions
    wanted = np.isin(instructions["address"], list(choosers)) & ~instructions["bare"]
    firsts: dict[int, int] = {}
    for chunk, offsets in chosen_steps(trace, None, None, None, wanted):
        for offset in offsets.tolist():
            firsts.setdefault(unsigned(instructions["address"][chunk.instructions[offset]]), chunk.first_step + offset)
    for chooser, first in firsts.items():
        last = _return_after(trace, first)
        if last and not instruction_at(trace, last)["bare"]:
            yield chooser, unsigned(register_words_at(trace, last)[isa.result_word]) & ~isa.has_thumb


def _return_after(trace: Trace, first: int) -> int | None:
    depth = 1
    for rows in calls(trace, first):
        for step, is_return in zip(rows.step.tolist(), rows.is_return.tolist(), strict=True):
            depth += -1 if is_return else 1
            if not depth:
                return step
    return None
