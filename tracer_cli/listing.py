"""Steps as `show` prints them."""

import errno
import functools
import json
from collections.abc import Iterable, Iterator

from tracer.binary.program import Program
from tracer.process import KernelEvent
from tracer.steps import Operand, Step
from tracer.trace.file import Trace
from tracer.words import unsigned

_INDENT = " " * 12
_LARGEST_DECIMAL = 4095


def json_line(step: Step) -> str:
    operands = [
        {"name": operand.name, "before": hex(operand.before), "after": hex(operand.after)}
        | ({} if operand.address is None else {"address": hex(operand.address)})
        | {"size": operand.size, "read": operand.read, "written": operand.written}
        for operand in step.operands
    ]
    fields = {"step": step.number, "pc": hex(step.pc), "text": step.text, "operands": operands}
    notes = {"bare": step.bare, "faulted": step.faulted, "events": list(map(_event_fields, step.events))}
    return json.dumps(fields | {name: note for name, note in notes.items() if note})


def _event_fields(event: KernelEvent) -> dict[str, object]:
    result = None if event.result is None else hex(event.result)
    return {"name": event.name, "arguments": [hex(unsigned(value)) for value in event.arguments], "result": result}


def listing(trace: Trace, program: Program, steps: Iterable[Step]) -> Iterator[str]:
    """A heading comes wherever the function or the source line changes."""

    @functools.cache
    def heading(pc: int) -> str:
        module, line = program.module_at(pc), program.line_at(pc)
        return (program.function_at(pc) or (module.name if module else "no file")) + (f" ({line})" if line else "")

    faults = trace.summary.trial.faults if trace.summary.trial else ()
    last = None
    for step in steps:
        if heading(step.pc) != last:
            last = heading(step.pc)
            yield f"{last}:"
        operands = "  ".join(_operand_text(program, operand) for operand in step.operands if not operand.bookkeeping)
        yield f"{step.number:>10}  {step.pc:#x}  {step.text:<36}  {operands}".rstrip()
        for fault in faults:
            if fault.step == step.number:
                yield f"{_INDENT}injected {fault.fault}" + (f": {fault.effect}" if fault.effect else "")
        if step.faulted:
            yield f"{_INDENT}faulted, and wrote nothing"
        yield from (_INDENT + _event_text(event) for event in step.events)


def _operand_text(program: Program, operand: Operand) -> str:
    name = operand.name
    if operand.address is not None:
        name = f"[{program.describe(operand.address) if program.global_at(operand.address) else hex(operand.address)}]"
    return f"{name}={operand.before:#x}" + (f"->{operand.after:#x}" if operand.written else "")


def _number(value: int) -> str:
    return str(value) if abs(value) <= _LARGEST_DECIMAL else hex(value)


def _event_text(event: KernelEvent) -> str:
    if event.name.startswith("SIG"):
        return f"signal {event.name}"
    call = f"system call {event.name}({', '.join(map(_number, event.arguments))})"
    if event.result is None:
        return call
    return f"{call} = " + (
        f"-{errno.errorcode[-event.result]}" if -event.result in errno.errorcode else _number(event.result)
    )
