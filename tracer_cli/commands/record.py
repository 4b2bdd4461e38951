import sys
from typing import BinaryIO

import click

from tracer.errors import BadInput
from tracer.schedule import LARGEST_SETTING, USUAL_QUANTUM, Schedule
from tracer.text import some
from tracer_cli.completion import PATH
from tracer_cli.criteria import plugin_from, simulator_option
from tracer_cli.terminal import examples, say, silence

_MOST_DIGITS = 18


def _echo(stream: str, data: bytes) -> None:
    target = (sys.stdout if stream == "stdout" else sys.stderr).buffer
    try:
        target.write(data)
        target.flush()
    except BrokenPipeError:  # the reader has seen enough, and the trace is still wanted
        silence(target)


def _environment(pairs: tuple[str, ...]) -> dict[str, str]:
    if bad := [pair for pair in pairs if "=" not in pair[1:]]:
        raise BadInput(f"--env {bad[0]} is not NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def _step_range(text: str) -> tuple[int, int | None]:
    first, colon, end = text.partition(":")
    if not colon or not all(part.isdecimal() for part in (first, end) if part):
        raise BadInput(f"--steps {text} is not FIRST:END, such as 1000:2000 or 1000:")
    if max(len(first), len(end)) > _MOST_DIGITS or (end and int(end) < int(first or 0)):
        raise BadInput(f"--steps {text} is out of range: it takes FIRST <= END, of up to {_MOST_DIGITS} digits")
    return int(first or 0), int(end) if end else None


@click.command(
    "record",
    epilog=examples("tracer record -o golden --stdin readings.txt -- ./thermostat"),
    context_settings={"allow_interspersed_args": False},
)
@click.option("-o", "--output", required=True, type=PATH, metavar="TRACE", help="The trace to write.")
@click.option(
    "--stdin", type=click.File("rb"), metavar="FILE", help="The program's standard input. Piped input works too."
)
@click.option(
    "--env", multiple=True, metavar="NAME=VALUE", help="Add to the program's environment, which starts empty."
)
@click.option(
    "--sysroot", type=click.Path(exists=True, file_okay=False), help="Look here first for libraries and files."
)
@click.option("--cpu", metavar="NAME", help="For bare metal: cortex-m0, cortex-m3 or cortex-m4. The file usually says.")
@click.option(
    "--memory",
    multiple=True,
    metavar="KIND=START:SIZE",
    help="For bare metal: a region of flash, rom, ram, device or empty.",
)
@click.option("--max-steps", type=click.IntRange(1, 1 << 60), metavar="N", help="Cut the run short after N steps.")
@click.option("--function", "functions", multiple=True, metavar="NAME", help="Record operands only in this function.")
@click.option("--steps", default=":", metavar="FIRST:END", help="Record operands only in these steps.")
@click.option(
    "--seed",
    type=click.IntRange(0, LARGEST_SETTING),
    default=0,
    metavar="S",
    help="For threads: seeds the scheduler. [0]",
)
@click.option(
    "--quantum",
    type=click.IntRange(1, LARGEST_SETTING),
    default=USUAL_QUANTUM,
    show_default=True,
    metavar="STEPS",
    help="For threads: the mean length of a turn.",
)
@simulator_option
@click.argument("program", nargs=-1, required=True, type=PATH, metavar="-- PROGRAM [ARG]...")
def command(
    output: str, stdin: BinaryIO | None, env: tuple[str, ...], sysroot: str | None, max_steps: int | None,
    functions: tuple[str, ...], steps: str, simulator: str | None, cpu: str | None, memory: tuple[str, ...],
    seed: int, quantum: int, program: tuple[str, ...],
) -> None:  # fmt: skip
    """Run a program without faults, and record every step."""
    environment, (first_step, end_step) = _environment(env), _step_range(steps)

    from tracer.binary.program import Program
    from tracer.record import record
    from tracer.trace.summary import Scope
    from tracer_cli.wording import ending_text

    stdin = stdin or (sys.stdin.buffer if sys.stdin else None)
    trace = record(
        output, program, stdin=stdin, environment=environment, sysroot=sysroot, cpu=cpu, memory=memory,
        max_steps=max_steps, scope=Scope(functions, first_step, end_step), echo=_echo,
        simulator=plugin_from(simulator), schedule=Schedule(seed, quantum),
    )  # fmt: skip
    summary, size = trace.summary, trace.path.stat().st_size
    say(f"Recorded {summary.steps:,} steps in {output} ({size:,} bytes): {ending_text(summary.ending)}")
    elf = Program.of(trace).executable.elf
    if not elf.sections and elf.section_damage:
        say(f"Its section headers are damaged ({elf.section_damage}), so it has no symbols or debug information")
    if summary.threads > 1:
        say(f"Threads: {summary.threads:,}. Switches: {len(trace.switches):,}, with --seed {seed} --quantum {quantum}")
    if summary.launch.memory:
        say(f"Board: {summary.launch.isa} with {' '.join(summary.launch.memory)}")
    if trace.copied_files:
        say(f"Copied in: {some(trace.copied_files)}")
    for line in trace.outputs.get("simulator", b"").decode().splitlines():
        say(f"Simulator: {line}")
    if written := sorted(trace.outputs.keys() - {"stdout", "stderr", "simulator"}):
        say(f"Written in the trace, not on this machine: {some(written)}")
