"""Calls as `show --calls` prints them."""

import json

from propagate.call_list import SYSTEM, ListedCall
from propagate.summaries import Range
from tracer.binary.program import Program
from tracer_cli.listing import address_text, outcome_text


def call_json(program: Program, call: ListedCall) -> str:
    def ranges(spans: tuple[Range, ...]) -> list[dict[str, object]]:
        return [{"address": hex(address), "size": size} for address, size in spans]

    line = program.line_at(call.site)
    return json.dumps({
        "step": call.step, "last_step": call.last_step, "thread": call.thread, "kind": call.kind, "name": call.name,
        "class": call.call_class, "result": None if call.result is None else hex(call.result), "site": hex(call.site),
        "source": line and str(line), "reads": ranges(call.reads), "writes": ranges(call.writes),
    })  # fmt: skip


def call_line(program: Program, call: ListedCall) -> str:
    name = f"{call.kind} {call.name}" + (outcome_text(call.name, call.result) if call.kind == SYSTEM else "")
    touched = (
        f"{verb} " + " ".join(f"[{address_text(program, address)}]:{size}" for address, size in spans)
        for verb, spans in (("reads", call.reads), ("writes", call.writes))
        if spans
    )
    return "  ".join([f"{call.step:>10}", f"thread {call.thread}", name, f"at {program.place(call.site)}", *touched])
