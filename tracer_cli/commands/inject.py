from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from tracer.errors import BadInput
from tracer.text import printable
from tracer_cli.completion import PATH
from tracer_cli.criteria import (
    criteria_from,
    criteria_options,
    custom_model_option,
    plugin_from,
    simulator_option,
    swap_option,
)
from tracer_cli.terminal import examples

if TYPE_CHECKING:
    from tracer.trace.file import Trace


def _lines(faulty: "Trace") -> list[str]:
    from tracer.binary.program import Program
    from tracer.steps import steps

    summary, program = faulty.summary, Program.of(faulty)
    assert summary.trial
    lines = []
    for fault in summary.trial.faults:
        lines += [fault.fault, *([f"  {fault.effect}"] if fault.effect else [])]
        if fault.step is None:
            lines.append("  never took effect")
            continue
        places = [f", in {program.place(step.pc)}" for step in steps(faulty, fault.step, fault.step + 1)]
        lines.append(f"  took effect at step {fault.step}{''.join(places)}")
    trial = summary.trial
    outcome = f"outcome: {trial.outcome}" + (f" ({trial.detail})" if trial.detail else "")
    if trial.outcome in ("crash", "detected") and trial.activation is not None:
        cause = f", {summary.ending.cause}" if summary.ending.cause else ""
        outcome += f"{cause}, latency {summary.steps - 1 - trial.activation}"
    return [*lines, outcome]


@click.command("inject", epilog=examples("tracer inject golden -o faulty var:name=sensor,hit=8,bit=7"))
@click.argument("golden", type=PATH)
@click.argument("faults", nargs=-1, metavar="[FAULT]...")
@click.option("-o", "--output", required=True, type=PATH, metavar="TRACE", help="The faulty run's trace.")
@click.option(
    "--emit", type=PATH, metavar="ELF", help="Also write the executable with its code changed, to run natively."
)
@click.option("--replay", type=PATH, metavar="RESULTS", help="Take the faults and settings from a campaign.")
@click.option("--row", type=int, metavar="N", help="The row to replay, from 1, as `export` numbers them.")
@swap_option
@simulator_option
@custom_model_option
@criteria_options
def command(
    golden: str,
    faults: tuple[str, ...],
    output: str,
    emit: str | None,
    replay: str | None,
    row: int | None,
    swaps: Sequence[str],
    simulator: str | None,
    custom_model: str | None,
    **options: Any,
) -> None:
    """Run the program again with faults, and say what they did. A FAULT is one such as:

    \b
    encoding:at=main+4,bit=11                   a bit of an instruction, for the whole run
    dest:at=sum.c:12,hit=2,operand=eax,bit=5    a bit of what an instruction has just written
    var:name=table[3].x,hit=2,bit=4             a bit of a variable, after its second write
    reg:name=esp,step=900,bit=3                 a bit of a register
    mem:address=0x80e5f40,step=900,bit=3        a bit of memory
    skip:at=check+9,count=2                     leave out instructions
    arg:function=scale,index=0,value=0          an argument
    ret:function=malloc,hit=2,value=0           a result
    syscall:name=read,errno=EIO                 a system call that fails
    mutate:at=sum.c:12,operator=missing-call    a programmer's mistake
    """
    if (replay is None) != (row is None):
        raise BadInput("--replay and --row go together")
    if emit and custom_model:
        raise BadInput("--emit writes only faults that hold for the whole run, and takes no --custom-model")
    if replay and (faults or swaps or any(value for name, value in options.items() if name != "check")):
        raise BadInput("--replay takes its faults and settings from the campaign")

    from injector import inject
    from injector.replay import row_trial
    from injector.results.file import Results
    from tracer.trace.file import Trace

    trace, criteria, custom = Trace(golden), criteria_from(options), plugin_from(custom_model)
    stored = None
    if replay and row is not None:
        with closing(Results(replay)) as results:
            stored, criteria, swaps = row_trial(results, row, trace, criteria.check, custom)
        faults = (stored.fault,)
    # First, to refuse before anything is written.
    image = inject.changed_executable(trace, faults, plugin_from(simulator), swaps) if emit else b""
    for line in _lines(inject.inject(trace, output, faults, criteria, plugin_from(simulator), swaps, custom, stored)):
        print(printable(line))
    if emit:
        inject.write_executable(trace, emit, image)
