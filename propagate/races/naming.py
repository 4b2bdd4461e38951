"""What a programmer calls a step's place in the source, and the memory at an address."""

import re

import numpy as np

from propagate.probes import HEAP
from propagate.races.analysis import Analysis
from propagate.races.history import History
from propagate.races.nesting import NONE
from tracer.binary.dwarf import is_library_source, value
from tracer.binary.libc import PROCESSOR_VERSION, STANDARD_VERSION
from tracer.binary.lines import SourceLine
from tracer.binary.names import STUB
from tracer.binary.placements import MEMORY
from tracer.binary.program import Program
from tracer.binary.variables import Variable
from tracer.isa.convention import RED_ZONE
from tracer.steps import mappings_at, register_words_at

_LIBRARY_MEMBERS = re.compile(r"\.(?:__|_M_).*")  # of a `pthread_mutex_t` or a `std::atomic`
_ELEMENT = re.compile(r"\[\d+\]$")
_VERSION = re.compile(f"^__(?:libc_|GI_)?([a-z]+?)(?:{PROCESSOR_VERSION}|_chk.*)?$")


def _users_line(program: Program, address: int) -> SourceLine | None:
    """For a system header's inlined code, the line that calls it."""
    line, module = program.line_at(address), program.executable
    if not line or not is_library_source(line.path):
        return line
    at = module.link_time(address)
    unit = module.debug.unit_at(at)
    for function in reversed(unit.functions) if unit else ():
        if unit and function.inlined and any(start <= at < end for start, end in function.ranges):
            path = unit.files.get(value(function.die, "DW_AT_call_file"), "")
            if path and not is_library_source(path):
                return SourceLine(path, value(function.die, "DW_AT_call_line", 0))
    return None


def source_of(history: History, step: int) -> tuple[str, str]:
    """The user's line that led to a step, and its function. Without debug information, an address stands in."""
    program, site = history.program, history.site_of(step)
    for address in map(history.address_at, history.frames_at(site)):
        if program.own_code().holds(address) and (line := _users_line(program, address)):
            return str(line), program.source_function_at(address) or ""
    return program.describe(history.address_at(site)), program.function_at(history.address_at(site)) or ""


def callee_of(history: History, step: int, names: dict[int, str]) -> str:
    """The system call or the library's function that made an access for own code. `names` goes by entry."""
    site = history.site_of(step)
    if event := history.event_at.get(step):
        return event.name
    if call := history.call_at(step):
        return call.name
    if site == step:
        return ""
    steps = site + 1 + np.flatnonzero(history.threads[site + 1 : step + 1] == history.threads[step])
    outermost = steps[history.nesting["caller"][steps] <= site]
    for address in map(history.address_at, outermost.tolist()):
        if name := names.get(address) or history.program.function_at(address):
            return _VERSION.sub(r"\1", STANDARD_VERSION.sub("", name.removesuffix(STUB)))
    return ""


def _in_frame(run: Analysis, step: int, address: int) -> tuple[Variable, int] | None:
    history, registers = run.history, register_words_at(run.history.trace, step).tolist()
    for variable in run.probes.variables.all:
        for placement in variable.placements_at(history.address_at(step)):
            if placement.place == MEMORY and not placement.indirect:
                offset = address - placement.evaluate(registers, lambda _at, _size: b"", history.isa.pointer_size)
                if 0 <= offset < placement.size:
                    return variable, placement.offset + offset
    return None


def _local(run: Analysis, step: int, address: int) -> tuple[Variable, int] | None:
    """In the frames of the thread whose stack pointer is the nearest below it."""
    history = run.history
    turns = np.append(history.trace.switches["step"] - 1, step)
    lasts = {history.thread_at(last): last for last in turns[turns <= step].tolist()}.values()
    below = [last for last in lasts if history.stack[last] - RED_ZONE <= address]
    frames = history.frames_at(max(below, key=lambda last: history.stack[last], default=NONE))
    own = (frame for frame in frames if history.site_of(frame) == frame and history.stack[frame] - RED_ZONE <= address)
    return next(filter(None, (_in_frame(run, frame, address) for frame in own)), None)


def _plain_name(run: Analysis, step: int, address: int, size: int) -> str:
    for block in reversed(run.blocks):
        if block.allocation.last <= step and 0 <= address - block.address < block.size:
            return f"{HEAP}{source_of(run.history, block.allocation.first)[0]}+{address - block.address:#x}"
    for variable in run.globals:
        if 0 <= (offset := address - (variable.address or 0)) < variable.type.size:
            return variable.whole.at(offset, size).name
    if run.history.program.global_at(address):
        return run.history.program.describe(address)
    if local := _local(run, step, address):
        variable, offset = local
        return variable.whole.at(offset, size).name
    return run.names.at(address, mappings_at(run.history.trace, step)).name


def location_name(run: Analysis, step: int, address: int, size: int, in_bulk: bool = False) -> str:
    """`in_bulk` asks for the array, rather than for the element."""
    name = _LIBRARY_MEMBERS.sub("", _plain_name(run, step, address, size))
    return _ELEMENT.sub("", name) if in_bulk else name
