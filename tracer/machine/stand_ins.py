"""Instructions that we run in the emulator's place, compiled because faulty runs loop through them."""

from tracer.compiled import Record, compiled, low_bytes, shift_right, widened
from tracer.isa.x86.cpuid import LEAVES
from tracer.isa.x86.registers import AX, BX, CX, DX, FLAGS, PF, R11, SF, STATUS_FLAGS, ZF
from tracer.machine.engine import read_word, set_word
from tracer.machine.hazards import locate_now
from tracer.machine.intercepts import CALL_NUMBER, count_system_call
from tracer.machine.known_calls import NO_RESULT, repeat_known_call
from tracer.machine.pages import allows, peek
from tracer.machine.state import NEVER
from tracer.machine.translation import note_bad_access
from tracer.machine.turns import yield_turn
from tracer.process import PAGE, READ
from tracer.trace.columns import sign_extend
from tracer.trace.tables import MEMORY

_LONGEST_IMMEDIATE = 4
_EVEN_NIBBLES = 0x9669  # bit n: n has an even number of ones


@compiled
def run_cpuid(cpu: Record) -> None:
    asked, eax, ebx, ecx, edx = read_word(cpu, AX) & low_bytes(4), 0, 0, 0, 0
    for leaf, a, b, c, d in LEAVES:
        if leaf == asked:
            eax, ebx, ecx, edx = a, b, c, d
    for word, value in ((AX, eax), (BX, ebx), (CX, ecx), (DX, edx)):
        set_word(cpu, word, value)


@compiled
def run_test(cpu: Record, decoded: Record) -> bool:
    """TEST with an immediate, in the second encoding that processors accept. False if its operand faults."""
    lane = cpu.lanes[cpu.entries[decoded.entry].first_lane]
    where, size = locate_now(cpu, lane), widened(lane.size)
    for address in (where, max(where, (where + size - 1) & -PAGE)):
        if lane.place == MEMORY and not allows(cpu, address, READ):
            note_bad_access(cpu, address, READ, decoded.address)
            return False
    value = peek(cpu, where, size) if lane.place == MEMORY else shift_right(read_word(cpu, where), lane.shift)
    length = min(size, _LONGEST_IMMEDIATE)
    result = sign_extend(value & sign_extend(peek(cpu, decoded.address + decoded.size - length, length), length), size)
    flags = ZF * (result == 0) | SF * (result < 0) | PF * (_EVEN_NIBBLES >> ((result ^ result >> 4) & 0xF) & 1)
    set_word(cpu, FLAGS, read_word(cpu, FLAGS) & ~STATUS_FLAGS | flags)
    return True


@compiled
def enter_kernel(cpu: Record) -> bool:
    """Do what a system call instruction does itself, and leave the call in `cpu.call`. True if it is answered."""
    call = cpu.call
    repeats = call.idle_until == cpu.outside_changes and not cpu.recorder.on
    for n in range(len(call.words)):
        value = read_word(cpu, call.words[n])
        repeats &= value == call.values[n]
        call.values[n] = value
    instruction = cpu.thread.pc
    cpu.thread.pc += cpu.decoded[cpu.current].size
    if cpu.is_x86 and cpu.pointer_size == 8:
        set_word(cpu, CX, cpu.thread.pc)
        set_word(cpu, R11, read_word(cpu, FLAGS))
    if call.values[0] & CALL_NUMBER == cpu.yield_number:
        yield_turn(cpu)
    count_system_call(cpu)
    if call.errno or call.most_bytes != NEVER:
        call.idle_until, call.result = -1, -call.errno
        repeats = call.only_fails and not (cpu.recorder.on or cpu.thread.kernel.thread_count)  # it may end a wait
    elif not repeats:
        call.idle_until, repeats = -1, repeat_known_call(cpu)
    if repeats and call.result == NO_RESULT:
        cpu.thread.pc = instruction
    elif repeats:
        set_word(cpu, cpu.result_word, call.result)
    return repeats
