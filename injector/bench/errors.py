"""A trial's errors, as its difference from a checkpoint, and skipping the stretch in which nothing reads them.

While no wrong bit is read, the trial does exactly what the golden run does. So its state at a later checkpoint is that
checkpoint's, with the wrong bits that were not overwritten on the way.
"""

from injector.bench.uses import page_use, word_in_page
from tracer.compiled import Record, address_of, compiled, inlined, layout, load_word, shift_right, store_word
from tracer.machine.engine import memcpy, monitor_word, read_registers, read_word, save_context, set_word
from tracer.machine.pages import fill_frame, frame_address, next_difference
from tracer.machine.parking import PARKED_AT
from tracer.machine.snapshots import base_page, rebase, restore_thread
from tracer.machine.state import NEVER, PAGE_BITS, PAGE_WORDS
from tracer.process import PAGE
from tracer.trace.tables import REGISTER_WORDS
from tracer.words import WORD

_MOST_WRONG_WORDS = 2048
_MODE_KEY, _MONITOR_KEY = 1 << 61, 3 << 61  # as places in a digest
_MIX = (0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F)

# `bits` has a bit for each wrong byte of memory, and each wrong bit of a register. `frame` orders it as `touched` does.
WRONG_WORD = layout(where="i8", value="i8", bits="i8", frame="i8")
ERRORS = layout(
    register_count="i8",
    memory_count="i8",
    digest=("i8", 2),
    now=("i8", REGISTER_WORDS),
    registers=(WRONG_WORD, REGISTER_WORDS),
    memory=(WRONG_WORD, _MOST_WRONG_WORDS),
    page=("i8", PAGE_WORDS),
)


@inlined
def _scramble(value: int, multiplier: int) -> int:
    value = (value ^ shift_right(value, 32)) * multiplier
    value = (value ^ shift_right(value, 29)) * multiplier
    return value ^ shift_right(value, 32)


@inlined
def digest_in(errors: Record, where: int, value: int) -> None:
    """A sum, so that the order does not matter."""
    for n in range(2):
        errors.digest[n] += _scramble(_scramble(where + n + 1, _MIX[n]) ^ value, _MIX[1 - n])


@inlined
def _wrong_bytes(difference: int) -> int:
    bits = 0
    for n in range(WORD):
        bits |= ((difference >> 8 * n) & 0xFF != 0) << n
    return bits


@compiled
def _note_wrong_word(cpu: Record, errors: Record, frame: int, offset: int, value: int, golden: int) -> None:
    where = (cpu.frames[frame].page << PAGE_BITS) + offset
    digest_in(errors, where, value)
    if errors.memory_count < _MOST_WRONG_WORDS:
        wrong = errors.memory[errors.memory_count]
        wrong.where, wrong.value, wrong.frame, wrong.bits = where, value, frame, _wrong_bytes(value ^ golden)
    errors.memory_count += 1


@compiled
def _compare_frame(cpu: Record, store: Record, errors: Record, frame: int) -> None:
    now, golden = frame_address(cpu, frame), base_page(store, frame)
    offset = next_difference(now, golden, 0)
    while offset < PAGE and errors.memory_count <= _MOST_WRONG_WORDS:
        _note_wrong_word(cpu, errors, frame, offset, load_word(now + offset), load_word(golden + offset))
        offset = next_difference(now, golden, offset + WORD)


@compiled
def _compare_monitor(cpu: Record, errors: Record, golden: int) -> bool:
    if cpu.monitor_words:
        save_context(cpu, cpu.context)
    is_same = True
    for n in range(cpu.monitor_words):
        value = monitor_word(cpu, cpu.context, n)
        digest_in(errors, _MONITOR_KEY + WORD * n, value)
        is_same &= value == monitor_word(cpu, golden, n)
    return is_same


@compiled
def compare_registers(cpu: Record, store: Record, errors: Record, checkpoint: int) -> bool:
    """Starts the digest. False if the exclusive monitor is wrong: no operand says when that is read."""
    errors.register_count = errors.memory_count = errors.digest[0] = errors.digest[1] = 0
    digest_in(errors, _MODE_KEY, cpu.thread.mode)
    read_registers(cpu, errors.now)
    golden = store.checkpoints[checkpoint].registers
    for word in range(REGISTER_WORDS):
        if errors.now[word] != golden[word]:
            wrong = errors.registers[errors.register_count]
            wrong.where, wrong.value, wrong.bits = word, errors.now[word], errors.now[word] ^ golden[word]
            errors.register_count += 1
            digest_in(errors, -8 * word - 8, errors.now[word])
    return _compare_monitor(cpu, errors, store.checkpoints[checkpoint].context)


@compiled
def compare_memory(cpu: Record, store: Record, errors: Record, checkpoint: int) -> bool:
    """False where so much is wrong that no shortcut is likely, and the comparison is left unfinished."""
    rebase(cpu, store, checkpoint)
    for n in range(cpu.touched_count):
        _compare_frame(cpu, store, errors, cpu.touched[n])
    return errors.memory_count <= _MOST_WRONG_WORDS


@compiled
def _is_read(uses: Record, errors: Record, interval: int) -> bool:
    for n in range(errors.register_count):
        if uses.intervals[interval].reads[errors.registers[n].where] & errors.registers[n].bits:
            return True
    for n in range(errors.memory_count):
        wrong = errors.memory[n]
        if page_use(uses, interval, wrong.where).reads[word_in_page(wrong.where)] & wrong.bits:
            return True
        if wrong.where >= PARKED_AT and uses.intervals[interval].switches:
            return True
    return uses.intervals[interval].opaque and errors.register_count + errors.memory_count > 0


@inlined
def _copy(target: Record, source: Record) -> None:
    target.where, target.value, target.bits, target.frame = source.where, source.value, source.bits, source.frame


@compiled
def _heal(uses: Record, errors: Record, interval: int) -> None:
    kept = 0
    for n in range(errors.register_count):
        errors.registers[n].bits &= ~uses.intervals[interval].writes[errors.registers[n].where]
        _copy(errors.registers[kept], errors.registers[n])
        kept += errors.registers[kept].bits != 0
    errors.register_count, kept = kept, 0
    for n in range(errors.memory_count):
        wrong = errors.memory[n]
        wrong.bits &= ~page_use(uses, interval, wrong.where).writes[word_in_page(wrong.where)]
        _copy(errors.memory[kept], wrong)
        kept += wrong.bits != 0
    errors.memory_count = kept


@compiled
def next_use(store: Record, uses: Record, errors: Record, checkpoint: int, is_late: bool) -> int:
    """The first checkpoint, from this one, after which an error matters; `uses.count` if none ever does.

    The errors become those that last until then. A trial that `is_late`, or early, has a wrong clock as well.
    """
    while checkpoint < uses.count:
        timed = uses.intervals[checkpoint].timed or store.checkpoints[checkpoint].thread.kernel.alarm != NEVER
        if (is_late and timed) or _is_read(uses, errors, checkpoint):
            break
        _heal(uses, errors, checkpoint)
        checkpoint += 1
    return checkpoint


@compiled
def _with_wrong_bytes(golden: int, wrong: Record) -> int:
    mask = 0
    for n in range(WORD):
        mask |= (0xFF << 8 * n) * (wrong.bits >> n & 1)
    return golden & ~mask | wrong.value & mask


@compiled
def skip_to(cpu: Record, store: Record, errors: Record, checkpoint: int, lateness: int) -> None:
    rebase(cpu, store, checkpoint)
    wrong = 0
    for n in range(cpu.touched_count):
        frame = cpu.touched[n]
        source = base_page(store, frame)
        if wrong < errors.memory_count and errors.memory[wrong].frame == frame:
            memcpy(address_of(errors.page), source, PAGE)
            source = address_of(errors.page)
        while wrong < errors.memory_count and errors.memory[wrong].frame == frame:
            at = source + (errors.memory[wrong].where & (PAGE - 1))
            store_word(at, _with_wrong_bytes(load_word(at), errors.memory[wrong]))
            wrong += 1
        fill_frame(cpu, frame, source)
    restore_thread(cpu, store, store.checkpoints[checkpoint])
    for n in range(errors.register_count):
        register = errors.registers[n]
        set_word(cpu, register.where, read_word(cpu, register.where) & ~register.bits | register.value & register.bits)
    cpu.thread.steps += lateness
    cpu.thread.ticked_at += lateness
    if cpu.thread.turn.end != NEVER:
        cpu.thread.turn.end += lateness
