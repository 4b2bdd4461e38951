"""Ending a trial early: its state is the golden run's again, or one whose end is known, or one that it had before."""

from injector.bench.errors import compare_memory, compare_registers, digest_in, next_use, skip_to
from injector.bench.latent import has_wrong_global
from injector.bench.state import HANG, KNOWN_END_SLOTS, MOST_WAYPOINTS
from injector.bench.uses import page_use, uses_at, word_in_page
from tracer.compiled import Record, compiled, inlined
from tracer.machine.interventions import is_pending
from tracer.machine.snapshots import store_at
from tracer.machine.state import NEVER, NO_ADDRESS
from tracer.machine.turns import next_turn, takes_turns_alike

_WORTH_SKIPPING = 1024  # steps
_ANCHOR_VISITS = 24
_ANCHOR_STEPS = 4096  # how long a cycle may be
_STEP_KEY, _CHECKPOINT_KEY = -1, -2  # as places in a digest


@inlined
def set_end(end: Record, verdict: int, steps: int, last_pc: int, cause: int) -> None:
    end.verdict, end.steps, end.last_pc, end.cause, end.latent = verdict, steps, last_pc, cause, False


@inlined
def _copy_end(target: Record, source: Record) -> None:
    set_end(target, source.verdict, source.steps, source.last_pc, source.cause)
    target.latent = source.latent


@compiled
def remember_end(loop: Record, end: Record) -> None:
    for n in range(loop.waypoint_count):
        known = loop.known_ends[loop.waypoints[n].low & (KNOWN_END_SLOTS - 1)]
        known.digest.low, known.digest.high = loop.waypoints[n].low, loop.waypoints[n].high
        _copy_end(known.end, end)


@compiled
def _end_is_known(loop: Record, cpu: Record, checkpoint: int, end: Record) -> bool:
    """The digest has the step count in it, so a known end needs no rebasing."""
    digest_in(loop.errors, _STEP_KEY << 62, cpu.thread.steps)
    digest_in(loop.errors, _CHECKPOINT_KEY << 62, checkpoint)
    low, high = loop.errors.digest[0], loop.errors.digest[1]
    known = loop.known_ends[low & (KNOWN_END_SLOTS - 1)]
    if known.digest.low == low and known.digest.high == high:
        _copy_end(end, known.end)
        return True
    if loop.waypoint_count < MOST_WAYPOINTS:
        loop.waypoints[loop.waypoint_count].low, loop.waypoints[loop.waypoint_count].high = low, high
        loop.waypoint_count += 1
    return False


@compiled
def _wait_for(loop: Record, cpu: Record, checkpoint: int, lateness: int) -> None:
    store = store_at(loop.store)
    before = store.checkpoints[checkpoint - 1].thread.steps + lateness
    cpu.landmark_limit = max(before, cpu.thread.steps) + 1 if checkpoint < store.count else NEVER


@compiled
def _next_without_patch(loop: Record, checkpoint: int) -> int:
    """The first checkpoint, from this one, after which the golden run leaves the changed code alone for a while."""
    uses, patch = uses_at(loop.uses), loop.patch
    for interval in range(checkpoint, uses.count if patch != NO_ADDRESS else 0):
        if page_use(uses, interval, patch).reads[word_in_page(patch)] >> (patch & 7) & 1:
            checkpoint = interval + 1
        elif uses.intervals[interval].end - store_at(loop.store).checkpoints[checkpoint].thread.steps > _WORTH_SKIPPING:
            break
    return checkpoint


@compiled
def _back_off(loop: Record, cpu: Record, checkpoint: int, lateness: int) -> None:
    """Errors that keep being read seldom heal. Strides are aligned, so that equivalent trials probe the same places."""
    stride = 1 << min(loop.failed_probes, 10)
    loop.failed_probes += 1
    _wait_for(loop, cpu, _next_without_patch(loop, (checkpoint // stride + 1) * stride), lateness)


@inlined
def _is_comparable(cpu: Record, golden: Record) -> bool:
    thread = cpu.thread
    same_checks = thread.strict == golden.strict and thread.null_segments == golden.null_segments
    same_place = thread.pc == golden.pc and thread.mode == golden.mode
    return same_checks and same_place and thread.kernel.state == golden.kernel.state and takes_turns_alike(cpu, golden)


@compiled
def probe_landmark(loop: Record, cpu: Record, end: Record) -> bool:
    """The trial seems to be where a checkpoint is. Returns whether that decided its end."""
    store, uses, checkpoint = store_at(loop.store), uses_at(loop.uses), cpu.landmark_mark
    golden = store.checkpoints[checkpoint].thread
    lateness = cpu.thread.steps - golden.steps
    if is_pending(cpu) or not _is_comparable(cpu, golden):
        _back_off(loop, cpu, checkpoint, lateness)
        return False
    later = _next_without_patch(loop, checkpoint)
    if later > checkpoint:
        _wait_for(loop, cpu, later, lateness)
        return False
    errors = loop.errors
    if not (compare_registers(cpu, store, errors, checkpoint) and compare_memory(cpu, store, errors, checkpoint)):
        _back_off(loop, cpu, checkpoint, lateness)
        return False
    if _end_is_known(loop, cpu, checkpoint, end):
        return True
    reached = next_use(store, uses, errors, checkpoint, lateness != 0)
    if reached == uses.count:
        _copy_end(end, loop.golden_end)
        end.steps, end.latent = end.steps + lateness, has_wrong_global(loop.own_globals, errors)
        return True
    if reached > checkpoint + 1:
        skip_to(cpu, store, errors, reached, lateness)
        loop.steps_run -= store.checkpoints[reached].thread.steps - golden.steps
        loop.failed_probes, cpu.breakpoint = min(loop.failed_probes, 1), NO_ADDRESS
    _back_off(loop, cpu, reached, lateness)
    return False


@compiled
def set_anchor(loop: Record, cpu: Record) -> None:
    """Note the present state, and watch for a while whether it comes again."""
    thread, store = cpu.thread, store_at(loop.store)
    if cpu.breakpoint != NO_ADDRESS or is_pending(cpu) or min(thread.kernel.alarm, next_turn(cpu)) != NEVER:
        drop_anchor(loop, cpu)
        return
    compare_registers(cpu, store, loop.errors, 0)
    loop.anchor_registers = loop.errors.digest[0]
    if not compare_memory(cpu, store, loop.errors, store.base):
        drop_anchor(loop, cpu)
        return
    loop.anchor.low, loop.anchor.high = loop.errors.digest[0], loop.errors.digest[1]
    loop.anchor_base, loop.anchor_visits, loop.anchor_changes = store.base, 0, cpu.outside_changes
    cpu.breakpoint, cpu.poll = thread.pc, min(thread.steps + _ANCHOR_STEPS, loop.hang_steps)


@compiled
def drop_anchor(loop: Record, cpu: Record) -> None:
    loop.next_anchor = 2 * max(loop.next_anchor, cpu.thread.steps // 2 + 1)
    cpu.breakpoint, cpu.poll = NO_ADDRESS, min(loop.next_anchor, loop.hang_steps)


@compiled
def probe_anchor(loop: Record, cpu: Record, end: Record) -> bool:
    """Returns whether the state has repeated, with no help from the kernel or the clock: then it always will."""
    store, errors = store_at(loop.store), loop.errors
    undisturbed = loop.anchor_changes == cpu.outside_changes
    compare_registers(cpu, store, errors, 0)
    alike = (
        undisturbed
        and errors.digest[0] == loop.anchor_registers
        and compare_memory(cpu, store, errors, loop.anchor_base)
    )
    if alike and errors.digest[0] == loop.anchor.low and errors.digest[1] == loop.anchor.high:
        set_end(end, HANG, 0, NO_ADDRESS, 0)
        return True
    loop.anchor_visits += 1
    if loop.anchor_visits == _ANCHOR_VISITS or not undisturbed:
        drop_anchor(loop, cpu)
    return False
