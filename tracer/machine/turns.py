"""The scheduler: see `tracer.schedule`. The kernel says which threads can run, and knows nothing of turns."""

from tracer.compiled import Record, compiled, inlined, record_at, shift_right
from tracer.machine import state
from tracer.machine.parking import park, unpark
from tracer.machine.recorder import note_switch, settle
from tracer.machine.state import FORCED_SWITCH, NEVER, RUNNING, STATUS
from tracer.process import SIGNALLED, SLEEPING
from tracer.words import SPREAD

_status_at, _STATUS_SIZE = record_at(STATUS), STATUS.itemsize
_forced_at, _FORCED_SIZE = record_at(FORCED_SWITCH), FORCED_SWITCH.itemsize
_LENGTH, _LONG, _THREAD = range(3)  # what is drawn
# A switch fails an exclusive store, so with a tiny quantum some turns must be long enough for a whole atomic update.
_LONG_TURN, _TURNS_TO_A_LONG_ONE = 64, 16


@inlined
def _row(cpu: Record, position: int) -> Record:
    return _status_at(cpu.thread.kernel.statuses + position * _STATUS_SIZE)


@compiled
def _first_from(cpu: Record, number: int) -> int:
    """The position of the first live thread with at least this number."""
    low, high = 0, cpu.thread.kernel.thread_count
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if _row(cpu, middle).thread < number else (low, middle)
    return low


@compiled
def _status_of(cpu: Record, number: int) -> int:
    position = _first_from(cpu, number)
    is_live = position < cpu.thread.kernel.thread_count and _row(cpu, position).thread == number
    return _row(cpu, position).status if is_live else state.EXITED


@compiled
def _draw(cpu: Record, what: int, choices: int) -> int:
    turn, value = cpu.thread.turn, cpu.schedule.seed
    for part in (turn.count, turn.thread, what):
        value = (value + part + 1) * SPREAD
        value ^= shift_right(value, 31)
    return shift_right(value * SPREAD, 1) % choices


@compiled
def _turn_length(cpu: Record) -> int:
    quantum = cpu.schedule.quantum
    length = (quantum + 1) // 2 + _draw(cpu, _LENGTH, quantum)
    return length if _draw(cpu, _LONG, _TURNS_TO_A_LONG_ONE) else max(length, _LONG_TURN)


@compiled
def _next_thread(cpu: Record, others: int) -> int:
    """One of so many others that can run."""
    count, position = cpu.thread.kernel.thread_count, _first_from(cpu, cpu.thread.turn.thread + 1) - 1
    for _ in range(1 + (_draw(cpu, _THREAD, others) if cpu.schedule.seed else 0)):
        position = (position + 1) % count
        while _row(cpu, position).status >= SLEEPING:
            position = (position + 1) % count
    return _row(cpu, position).thread


@compiled
def _start_turn(cpu: Record, number: int, status: int) -> None:
    """`status` is that of the thread whose turn ends."""
    turn = cpu.thread.turn
    turn.count, turn.end = turn.count + 1, NEVER
    if number == turn.thread:
        return
    note_switch(cpu, number, status < SLEEPING)
    if status != state.EXITED:
        park(cpu, turn.slot)
    turn.thread, turn.slot = number, _row(cpu, _first_from(cpu, number)).slot
    unpark(cpu, turn.slot)
    cpu.outside_changes, cpu.step_until = cpu.outside_changes + 1, 0


@inlined
def next_forced_step(cpu: Record) -> int:
    """The list ends with one that never comes."""
    return _forced_at(cpu.schedule.switches + cpu.thread.turn.forced * _FORCED_SIZE).step


@inlined
def next_turn(cpu: Record) -> int:
    """The step before which the scheduler must next run, unless the kernel does."""
    return min(cpu.thread.turn.end, next_forced_step(cpu)) if cpu.thread.kernel.thread_count else NEVER


@compiled
def _force(cpu: Record) -> bool:
    """Make the switch that the schedule names for this step. False if the kernel must first move the clock on."""
    turn, steps = cpu.thread.turn, cpu.thread.steps
    while next_forced_step(cpu) <= steps:
        forced = _forced_at(cpu.schedule.switches + turn.forced * _FORCED_SIZE)
        status = _status_of(cpu, forced.thread) if forced.step == steps else state.EXITED
        if SLEEPING <= status < state.EXITED and turn.hastened_at != steps:
            turn.hastened_at, cpu.subject = steps, forced.thread
            return False
        if status < SLEEPING:
            _start_turn(cpu, forced.thread, _status_of(cpu, turn.thread))
        turn.forced += 1
    return True


@compiled
def take_turns(cpu: Record) -> int:
    """Give the coming step to its thread. Returns RUNNING, or what to ask of the kernel first."""
    turn, kernel, steps = cpu.thread.turn, cpu.thread.kernel, cpu.thread.steps
    if not _force(cpu):
        settle(cpu)
        return state.HASTEN
    status = _status_of(cpu, turn.thread)
    others = kernel.runnable_count - (status < SLEEPING)
    if status >= SLEEPING or (others and steps >= turn.end):
        _start_turn(cpu, _next_thread(cpu, others), status)
    if kernel.runnable_count == 1:
        turn.end = NEVER
    elif turn.end == NEVER:
        turn.end = max(steps + _turn_length(cpu), cpu.schedule.whole_turns_until)
    if kernel.thread_count == 1:
        turn.count = 0  # so that runs which took their turns differently can be in one state again
    return RUNNING


@inlined
def is_signalled(cpu: Record) -> bool:
    """Whether a signal came for this thread while another ran."""
    return cpu.thread.kernel.thread_count > 0 and _status_of(cpu, cpu.thread.turn.thread) == SIGNALLED


@inlined
def yield_turn(cpu: Record) -> None:
    if cpu.thread.turn.end != NEVER:
        cpu.thread.turn.end = cpu.thread.steps


@inlined
def takes_turns_alike(cpu: Record, other: Record) -> bool:
    """Whether the scheduler will do from here what it does from another THREAD, given the same steps."""
    thread, turn, twin = cpu.thread, cpu.thread.turn, other.turn
    lateness = thread.steps - other.steps
    is_early = min(thread.steps, other.steps) < cpu.schedule.whole_turns_until
    if lateness and (is_early or next_forced_step(cpu) != NEVER):
        return False
    same_end = turn.end == (NEVER if twin.end == NEVER else twin.end + lateness)
    return same_end and (turn.thread, turn.count, turn.forced) == (twin.thread, twin.count, twin.forced)


@compiled
def is_live(cpu: Record, number: int) -> bool:
    return cpu.thread.kernel.thread_count == 0 or _status_of(cpu, number) != state.EXITED


@compiled
def is_in_call(cpu: Record) -> bool:
    """Whether the running thread's last system call has had to wait."""
    return cpu.thread.kernel.thread_count > 0 and _row(cpu, _first_from(cpu, cpu.thread.turn.thread)).is_in_call


@compiled
def is_unfinished(cpu: Record) -> bool:
    """Whether the running thread's last step was a system call that waits, or that ended the thread."""
    return not is_live(cpu, cpu.thread.turn.thread) or (cpu.thread.pc == cpu.thread.last_pc and is_in_call(cpu))


@compiled
def may_switch(cpu: Record) -> bool:
    """Whether another thread could take the coming step."""
    return cpu.thread.steps >= next_turn(cpu) or is_unfinished(cpu)
