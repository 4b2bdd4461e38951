"""Steps as `show` prints them."""

import errno
import functools
import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from propagate.deliveries import signals_of
from tracer.binary.program import Program
from tracer.process import KernelEvent
from tracer.steps import Operand, Step
from tracer.system_call_classes import class_of, is_signal
from tracer.trace.file import Trace
from tracer.trace.tables import Array
from tracer.words import unsigned

_INDENT = " " * 12
_LARGEST_DECIMAL = 4095


def _events(step: Step) -> Iterator[KernelEvent]:
    """With one for each signal that came as its system call returned."""
    for event in step.events:
        yield event
        yield from (KernelEvent(step.number, name) for name in signals_of(event) if name != event.name)


def json_line(step: Step, is_threaded: bool) -> str:
    operands = [
        {"name": operand.name, "before": hex(operand.before), "after": hex(operand.after)}
        | ({} if operand.address is None else {"address": hex(operand.address)})
        | {"size": operand.size, "read": operand.read, "written": operand.written}
        for operand in step.operands
    ]
    fields = {"step": step.number, "pc": hex(step.pc), "text": step.text, "operands": operands}
    fields |= {"thread": step.thread} if is_threaded else {}
    notes = {"bare": step.bare, "faulted": step.faulted, "events": list(map(_event_fields, _events(step)))}
    return json.dumps(fields | {name: note for name, note in notes.items() if note})


def _event_fields(event: KernelEvent) -> dict[str, object]:
    result = None if event.result is None else hex(event.result)
    arguments = [hex(unsigned(value)) for value in event.arguments]
    return {"name": event.name, "arguments": arguments, "result": result, "class": class_of(event.name)}


def listing(trace: Trace, program: Program, steps: Iterable[Step]) -> Iterator[str]:
    """A heading comes wherever the function or the source line changes."""

    @functools.cache
    def heading(pc: int) -> str:
        module, line = program.module_at(pc), program.line_at(pc)
        return (program.function_at(pc) or (module.name if module else "no file")) + (f" ({line})" if line else "")

    faults = trace.summary.trial.faults if trace.summary.trial else ()
    last, is_threaded = None, trace.summary.threads > 1
    for step in steps:
        if is_threaded and (switch := _switch_text(trace.switches, step.number)):
            last = None
            yield switch
        if heading(step.pc) != last:
            last = heading(step.pc)
            yield f"{last}:"
        operands = "  ".join(_operand_text(program, operand) for operand in step.operands if not operand.bookkeeping)
        thread = f"t{step.thread:<2} " * is_threaded
        yield f"{step.number:>10}  {thread}{step.pc:#x}  {step.text:<36}  {operands}".rstrip()
        for fault in faults:
            if fault.step == step.number:
                yield f"{_INDENT}injected {fault.fault}" + (f": {fault.effect}" if fault.effect else "")
        if step.faulted:
            yield f"{_INDENT}faulted, and wrote nothing"
        yield from (_INDENT + _event_text(event) for event in _events(step))


def _switch_text(switches: Array, step: int) -> str:
    n = bisect_left(switches["step"], step)
    if n == len(switches) or switches[n]["step"] != step:
        return ""
    how = "is preempted" if switches[n]["preempted"] else "waits or has ended"
    return f"--- thread {switches[n]['thread']} takes over: thread {switches[n - 1]['thread'] if n else 0} {how}"


def _operand_text(program: Program, operand: Operand) -> str:
    name = operand.name
    if operand.address is not None:
        name = f"[{address_text(program, operand.address)}]"
    return f"{name}={operand.before:#x}" + (f"->{operand.after:#x}" if operand.written else "")


def address_text(program: Program, address: int) -> str:
    return program.describe(address) if program.global_at(address) else hex(address)


def _number(value: int) -> str:
    return str(value) if abs(value) <= _LARGEST_DECIMAL else hex(value)


def _event_text(event: KernelEvent) -> str:
    if is_signal(event.name):
        return f"signal {event.name}"
    call = f"system call {event.name}({', '.join(map(_number, event.arguments))})"
    return call + outcome_text(event.name, event.result)


def outcome_text(name: str, result: int | None) -> str:
    """What follows a system call: its result and its class."""
    text = ""
    if result is not None:
        text = f" = -{errno.errorcode[-result]}" if -result in errno.errorcode else f" = {_number(result)}"
    return text + (f" ({call_class})" if (call_class := class_of(name)) else "")
