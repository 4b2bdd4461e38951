"""Recording steps into the columns of a chunk.

A step is opened before it runs, with what it reads. It is closed, with what it wrote, only when the next thing happens,
so a fault in a destination shows as the value that the step wrote.
"""

from tracer.compiled import Record, compiled, entry, inlined, low_bytes, shift_right
from tracer.machine.engine import read_registers, read_word
from tracer.machine.pages import peek
from tracer.machine.state import cpu_at
from tracer.trace.columns import learn, locate, memory_slot, predict, put
from tracer.trace.tables import BY_BARE_STEPS, BY_SWITCH, MEMORY, REGISTER, REGISTER_WORDS
from tracer.words import WORD

CLOSED = FRESH = -1


@compiled
def note_change(cpu: Record, place: int, where: int, size: int, before: int, after: int, by: int) -> None:
    change = cpu.recorder.changes[cpu.recorder.change_count]
    cpu.recorder.change_count += 1
    change.step, change.place, change.where, change.size = cpu.thread.steps, place, where, size
    change.before, change.after, change.by = before, after, by


@compiled
def catch_up(cpu: Record) -> None:
    """Note the registers that changed other than through a recorded lane."""
    recorder = cpu.recorder
    if recorder.stale != FRESH:
        read_registers(cpu, cpu.operands)
        for word in range(REGISTER_WORDS):
            if cpu.operands[word] != recorder.registers[word]:
                note_change(cpu, REGISTER, word, WORD, recorder.registers[word], cpu.operands[word], recorder.stale)
                recorder.registers[word] = cpu.operands[word]
        recorder.stale = FRESH


@inlined
def _record_write(cpu: Record, index: int, n: int) -> None:
    recorder, lane = cpu.recorder, cpu.lanes[index]
    where, before = recorder.where[n], recorder.before[n]
    if lane.place == MEMORY:
        value = recorder.memory[memory_slot(where)] = peek(cpu, where, lane.size)
    else:
        value = shift_right(read_word(cpu, where), lane.shift) & low_bytes(lane.stored)
        recorder.registers[where] = (before & lane.keeps) | (value << lane.shift)
    put(
        recorder.streams,
        value,
        predict(lane, before, recorder.before[lane.source], recorder.history[index]),
        lane.stored,
    )
    recorder.history[index] = learn(lane, before, value)


@compiled
def step_writes(cpu: Record, address: int, bits: int) -> bool:
    """Whether the step being recorded writes all these bits of the word at an address."""
    recorder = cpu.recorder
    if recorder.on and recorder.open_entry != CLOSED:
        instruction = cpu.entries[recorder.open_entry]
        for n in range(instruction.lanes):
            lane = cpu.lanes[instruction.first_lane + n]
            for byte in range(WORD if lane.writes and lane.place == MEMORY else 0):
                if 0 <= address + byte - recorder.where[n] < lane.size:
                    bits &= ~(0xFF << 8 * byte)
    return bits == 0


@inlined
def close_step(cpu: Record) -> None:
    recorder = cpu.recorder
    if recorder.open_entry != CLOSED:
        instruction = cpu.entries[recorder.open_entry]
        for n in range(instruction.lanes):
            if cpu.lanes[instruction.first_lane + n].writes:
                _record_write(cpu, instruction.first_lane + n, n)
        recorder.open_entry = CLOSED


@compiled
def settle(cpu: Record) -> None:
    """Bring the recording up to the present, before something other than a step changes the state."""
    if cpu.recorder.on:
        close_step(cpu)
        catch_up(cpu)


@compiled
def note_switch(cpu: Record, thread: int, preempted: bool) -> None:
    """Before the registers become another thread's."""
    recorder = cpu.recorder
    if recorder.on:
        settle(cpu)
        is_again = recorder.switch_count > 0 and recorder.switches[recorder.switch_count - 1].step == cpu.thread.steps
        recorder.switch_count += not is_again
        switch = recorder.switches[recorder.switch_count - 1]
        switch.step, switch.thread, switch.preempted = cpu.thread.steps, thread, preempted
        recorder.stale = BY_SWITCH


@inlined
def _record_read(cpu: Record, lane: Record, n: int) -> None:
    recorder = cpu.recorder
    where = recorder.where[n] = locate(lane, recorder.registers)
    if lane.place == MEMORY:
        value = recorder.before[n] = peek(cpu, where, lane.size)
        put(recorder.streams, value, recorder.memory[memory_slot(where)], lane.size)
        recorder.memory[memory_slot(where)] = value
    else:
        recorder.before[n] = recorder.registers[where]


@inlined
def open_step(cpu: Record, entry: int, in_scope: bool) -> None:
    recorder, step = cpu.recorder, cpu.thread.steps
    close_step(cpu)
    bare = recorder.limited and not (in_scope and recorder.first_step <= step < recorder.end_step)
    if recorder.stale != FRESH and not (bare and recorder.stale == BY_BARE_STEPS):
        catch_up(cpu)
    recorder.instructions[step - recorder.chunk_start] = entry + bare
    if bare:
        recorder.stale = BY_BARE_STEPS
        return
    instruction = cpu.entries[entry]
    for n in range(instruction.lanes):
        _record_read(cpu, cpu.lanes[instruction.first_lane + n], n)
    recorder.open_entry = entry


@entry
def settle_at(cpu_address: int) -> None:
    settle(cpu_at(cpu_address))
