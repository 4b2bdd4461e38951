"""The callbacks that the emulators call, and the loop that starts them. Each is given the machine's record."""

from typing import NamedTuple

from tracer.compiled import callback, entry, layout, record_at, widened
from tracer.machine.blocks import check_instruction, enter_block, note_translation
from tracer.machine.engine import read_word, stop
from tracer.machine.run import run_on
from tracer.machine.stand_ins import run_cpuid
from tracer.machine.state import EXCEPTION_NUMBERS, NO_ADDRESS, RAISED, REFUSED, cpu_at
from tracer.machine.stepping import enter_instruction
from tracer.machine.translation import fill_tlb, note_signal

_CODE_HOOK = "void(int64, int64, uint32, int64)"
_translation_at = record_at(layout(address="i8", instructions="u2", size="u2"))


@callback(_CODE_HOOK)
def on_block(_engine: int, address: int, size: int, cpu: int) -> None:
    enter_block(cpu_at(cpu), address, widened(size))


@callback(_CODE_HOOK)
def on_instruction(_engine: int, address: int, _size: int, cpu: int) -> None:
    enter_instruction(cpu_at(cpu), address)


@callback(_CODE_HOOK)
def on_checked_instruction(_engine: int, address: int, _size: int, cpu: int) -> None:
    check_instruction(cpu_at(cpu), address)


@callback("void(int64, int64, int64, int64)")
def on_translation(_engine: int, block: int, _previous: int, cpu: int) -> None:
    note_translation(cpu_at(cpu), _translation_at(block).address, widened(_translation_at(block).size))


@callback("int32(int64, int64, int32, int64, int64)")
def on_tlb_miss(_engine: int, address: int, access: int, tlb_entry: int, cpu: int) -> int:
    return fill_tlb(cpu_at(cpu), address, access, tlb_entry)


@callback("int32(int64, int64)")
def on_cpuid(_engine: int, cpu: int) -> int:
    run_cpuid(cpu_at(cpu))
    return 1  # in place of the emulator's own answer


@callback("void(int64, uint32, int64)")
def on_exception(_engine: int, vector: int, cpu_address: int) -> None:
    """Screening leaves the emulator few exceptions to raise, and no software interrupts."""
    cpu = cpu_at(cpu_address)
    exception = cpu.exceptions[vector % EXCEPTION_NUMBERS]
    note_signal(cpu, exception.signal, exception.cause, NO_ADDRESS)
    stop(cpu, RAISED if exception.signal else REFUSED, read_word(cpu, cpu.pc_word) - cpu.exception_skew)


@callback("int64(int64)")
def on_advance(cpu: int) -> int:
    return run_on(cpu_at(cpu))


class Hooks(NamedTuple):
    advance: int
    block: int
    instruction: int
    checked_instruction: int
    translation: int
    tlb_miss: int
    cpuid: int
    exception: int


@entry
def hook_addresses() -> Hooks:
    return Hooks(
        on_advance(),
        on_block(),
        on_instruction(),
        on_checked_instruction(),
        on_translation(),
        on_tlb_miss(),
        on_cpuid(),
        on_exception(),
    )
