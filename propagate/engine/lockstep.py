"""Two cursors that move side by side, for as long as the runs execute the same instructions."""

from propagate.engine.allocators import leave_allocator, watch_allocator
from propagate.engine.bindings import bind
from propagate.engine.causes import add_schedule, clear
from propagate.engine.cursor import (
    cells_at,
    depart,
    has_effect,
    is_over,
    next_facts,
    previous_step,
    step_of,
)
from propagate.engine.effects import effects_alone, effects_together, pair_stacks
from propagate.engine.events import notice_events
from propagate.engine.handlers import arrive_around_handler, take_signal
from propagate.engine.judging import AT_STEP, expect_missed, is_crowded, judge_some
from propagate.engine.partings import judge_before_step, part, part_from_outside
from propagate.engine.sharing import has_contested_store, watch_lock
from propagate.engine.state import (
    INTERRUPTS,
    UNBOUND,
    UNSEEN,
    WAITS,
    facts_in,
)
from propagate.engine.steps import (
    put_changes,
    step_alike,
    step_unlike,
)
from tracer.compiled import Record, compiled, inlined, load_word
from tracer.words import WORD

GO_ON, DONE, NEEDS_GOLDEN, NEEDS_FAULTY, NEEDS_ROOM, NEEDS_ORDER = range(6)


@inlined
def _values_differ(golden: Record, faulty: Record) -> bool:
    twins, cells, difference = cells_at(golden, golden.offset), cells_at(faulty, faulty.offset), 0
    offset, end = 0, cells_at(faulty, faulty.offset + 1) - cells
    while offset < end and not difference:
        for _ in range(3):
            difference |= load_word(twins + offset) ^ load_word(cells + offset)
            offset += WORD
    return difference != 0


@inlined
def arrive_in_frame(state: Record, side: Record) -> None:
    arrive_around_handler(state, side)
    state.bound = UNBOUND
    if side.depth < side.allocation.depth:
        leave_allocator(state, side)
    if side.depth < side.lock_depth:
        side.lock_depth = 0


@compiled
def _arrive_together(state: Record) -> None:
    """The golden run arrives last, so a frame that both enter has its return address."""
    for side in (state.faulty, state.golden):
        if side.transfer and not is_over(side):
            side.mark = facts_in(side.facts, side.previous).node
            arrive_in_frame(state, side)


@compiled
def _change_together(state: Record) -> None:
    put_changes(state, state.golden)
    put_changes(state, state.faulty)
    if state.cause_step != previous_step(state.faulty):
        clear(state.cause)
        state.cause.kind = UNSEEN
    expect_missed(state, state.cause)
    judge_before_step(state, AT_STEP)


@compiled
def _compare_step(state: Record, alike: bool, kernel: bool) -> None:
    golden, faulty = state.golden, state.faulty
    state.now, state.region, state.region_offset = step_of(faulty), next_facts(golden).following, golden.offset + 1
    state.judgement += 1
    if kernel and state.threaded:
        pair_stacks(state)
    if alike:
        step_alike(state)
    else:
        step_unlike(state)
    if kernel:
        effects_together(state)
    if state.judging:
        judge_some(state)


@compiled
def _notice_together(state: Record) -> None:
    for side in (state.golden, state.faulty):
        watch_allocator(state, side)
        watch_lock(state, side)
    notice_events(state, state.faulty)


@compiled
def _signal_together(state: Record) -> None:
    golden, faulty = state.golden, state.faulty
    if (golden.signal == INTERRUPTS) != (faulty.signal == INTERRUPTS):
        take_signal(golden if golden.signal == INTERRUPTS else faulty)
    golden.signal = faulty.signal = 0


@compiled
def take_signals_between_turns(state: Record) -> None:
    """A signal that came for the thread while another ran. One that both runs take here parts nothing."""
    golden, faulty = state.golden, state.faulty
    _signal_together(state)
    if golden.transfer == INTERRUPTS and faulty.transfer == INTERRUPTS:
        golden.transfer, faulty.transfer = golden.handler.transfer, faulty.handler.transfer


@compiled
def _pass_wait(state: Record) -> bool:
    """A call that has to wait in only one run is compared when it is made again."""
    golden, faulty = state.golden, state.faulty
    if has_effect(golden, WAITS) == has_effect(faulty, WAITS):
        return False
    side, other = (golden, faulty) if has_effect(golden, WAITS) else (faulty, golden)
    clear(state.cause)
    add_schedule(state, state.cause)
    effects_alone(state, side, other)
    depart(side)
    return True


@compiled
def run_together(state: Record) -> int:
    golden, faulty, threaded = state.golden, state.faulty, state.threaded
    while not (is_over(golden) or is_over(faulty)):
        if golden.transfer | faulty.transfer:
            if INTERRUPTS in (golden.transfer, faulty.transfer):
                break
            _arrive_together(state)
            if state.frames.count > state.frames.limit or state.blocks.count > state.blocks.limit:
                return GO_ON
        facts, twin = next_facts(faulty), next_facts(golden)
        if twin.binding != state.bound and state.judgement and twin.node == facts.node:
            bind(state)
            if state.judging or is_crowded(state):
                return GO_ON
        if golden.next_change <= step_of(golden) or faulty.next_change <= step_of(faulty):
            _change_together(state)
            return GO_ON
        alike = twin.identity == facts.identity
        if not alike and twin.node != facts.node:
            break
        faulty.depth = golden.depth
        hooked = twin.hooked | golden.allocation.unseen | faulty.allocation.unseen != 0
        if hooked:
            _notice_together(state)
        kernel = golden.next_effect == step_of(golden) or faulty.next_effect == step_of(faulty)
        unequal = kernel or not alike or _values_differ(golden, faulty)
        if threaded:
            if kernel and _pass_wait(state):
                return GO_ON
            unequal = unequal or (facts.stores != 0 and has_contested_store(state))
            hooked |= state.early_writes.count > state.early_writes.limit
        if unequal:
            _compare_step(state, alike, kernel)
        depart(golden)
        depart(faulty)
        if kernel:
            _signal_together(state)
        if unequal | hooked and (state.judging or is_crowded(state)):
            return GO_ON
    if is_over(faulty) and not (state.drains and not is_over(golden)):
        return DONE if faulty.ended else GO_ON
    if is_over(golden) and not golden.ended:
        return GO_ON
    if not state.ordered:
        return NEEDS_ORDER
    if INTERRUPTS in (golden.transfer, faulty.transfer) or (threaded and (is_over(golden) or is_over(faulty))):
        part_from_outside(state)
    else:
        _arrive_together(state)
        part(state)
    return GO_ON
