"""What happens to a thread's shadow as it starts, gives way to another and ends."""

from propagate.engine.bindings import end_frames
from propagate.engine.blocks import block_holding, shadow_address, wrong_bits
from propagate.engine.causes import schedule_link
from propagate.engine.cursor import is_over, next_facts, step_of
from propagate.engine.effects import move_stack
from propagate.engine.errors import release
from propagate.engine.partings import blame_branch
from propagate.engine.state import FAULTY, GOLDEN, STATE, block_at, facts_in, register_at
from tracer.compiled import Array, Record, compiled, entry, record_at
from tracer.trace.tables import REGISTER_WORDS

_state_at = record_at(STATE)


@compiled
def _pair_reused_stacks(state: Record) -> None:
    """The library keeps the stacks of threads that have ended, so which one a thread gets depends on the schedule."""
    top, shift = state.stack_end - 1, state.stack_shift
    if shadow_address(state, GOLDEN, top) == shadow_address(state, FAULTY, top + shift):
        return
    for run in (GOLDEN, FAULTY):
        block = block_at(state, block_holding(state, run, top + shift * run, 0))
        block.live &= block.site != 0
    if shift:
        move_stack(state, state.stack_start, state.stack_end - state.stack_start, shift)


@entry
def start_twins(address: int, golden: Array, faulty: Array) -> None:
    """From each run's first registers. Those that differ have their creator's links, and are no new errors."""
    state = _state_at(address)
    _pair_reused_stacks(state)
    for word in range(REGISTER_WORDS):
        register = register_at(state, word)
        register.difference = golden[word] ^ faulty[word]
        register.wrong = wrong_bits(state, golden[word], faulty[word])
        if register.wrong and not register.link:
            register.link = schedule_link(state)


@entry
def go_alone(address: int) -> None:
    """Start a turn of a thread that only one run has. Its branch is its creator's, if that was apart."""
    state = _state_at(address)
    state.branch, state.last = state.branch if state.branch else schedule_link(state), 0
    blame_branch(state)


@entry
def give_way(address: int) -> None:
    """Say where the thread stands, for those that write to its locals meanwhile."""
    state = _state_at(address)
    golden = state.golden
    facts = facts_in(golden.facts, golden.previous) if is_over(golden) else next_facts(golden)
    state.region, state.region_offset = facts.region, golden.offset


@entry
def end_thread(address: int) -> None:
    """Its locals and registers go with it."""
    state = _state_at(address)
    state.golden.depth, state.now = 0, step_of(state.faulty)
    end_frames(state)
    for word in range(REGISTER_WORDS):
        if register_at(state, word).held:
            release(state, register_at(state, word).location, True)
