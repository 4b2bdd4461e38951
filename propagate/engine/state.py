"""Everything that a comparison remembers, as records that compiled code reaches from one STATE.

Fields that stand for arrays hold host addresses. Steps are the faulty run's unless a name says otherwise.
"""

from typing import Any

import numpy as np

from propagate.engine.rows import TABLE, element_of
from tracer.compiled import Record, inlined, load_word, record_at
from tracer.trace.tables import CELL, CHANGE, INSTRUCTION, LANE, REGISTER_WORDS, ZERO_WORD
from tracer.words import WORD

GOLDEN, FAULTY = range(2)
DATA, ADDRESS, CONTROL = range(3)  # a path through several inputs has the last of their kinds in this order
UNSEEN = 3  # as the kind of a link with no parent: steps that have no operands made it, and not a fault


def _record(integers: str, *others: Any) -> np.dtype[Any]:
    return np.dtype([*((name, "i8") for name in integers.split()), *others], align=True)


# A location's key is its address. Locals, heap blocks and events have made-up ones from VIRTUAL on, so that a name has
# one key in every frame and block. MOVED marks a golden address in a block that the faulty run has elsewhere.
MOVED, VIRTUAL = 1 << 58, 1 << 59
SITE_SIZE = 1 << 36

# Where a variable or an event's argument lies: `size` bytes of register `word`, or at that register plus
# `displacement`. A DERIVED variable is the register plus that. An ARRIVING one is a parameter that the caller pushed.
STORED, DERIVED, IN_MEMORY, ARRIVING, OCCURRENCE = range(5)
SLOT = _record("key span kind word displacement size shift bits on_return")
SLOTS = _record("first end")
MOST_REGISTER_SLOTS = 63

# A stretch of code in which all of this holds. Frame slots count from the stack pointer or from the word `base`.
# `site` is the key of the blocks that a call from here allocates. `binding` changes where registers change hands.
# `bound_words` has a bit for each word, modulo 64, that holds a variable.
# `locks` marks the entry of a library function that works on a mutex or its kin.
WRAPPER = -1  # as a site: its caller's
REGION = _record(
    "start function site allocator locks base takes_parameters binding bound_words",
    *((name, SLOTS) for name in ("in_registers", "in_frame", "events")),
)

# What the comparison adds to an INSTRUCTION. Equal instructions of two runs have one `identity`, and all those at one
# address have one `node`. `written` has a bit for each of the first register words. `transfer` is a flow that can
# change frames. `following` is the region of the next address. `saves` keeps or restores a register for the caller.
# A store that `may_fail`, as an exclusive one does after a switch, says so in a register.
FACTS = _record(
    "identity written",
    *((name, "i4") for name in ("node", "region", "following", "binding", "function")),
    *((name, "u1") for name in ("transfer", "hooked", "saves", "stores", "may_fail")),
)
FOLLOWED_WORDS = 64

# What a register lane is to its instruction. One that is stepped is a pointer or count that moves on by itself.
AS_VALUE, AS_ADDRESS, AS_STEPPED = range(3)

# One thing that the kernel did at a step. `where` is a register's word or an address, and `data` what was written.
# A simulator SENSES and ACTS. For a probed call that OCCURS, `where` is its key.
# A signal INTERRUPTS, and SAVES its frame with the handler's first step. `sigreturn` RESUMES. As transfers, the two
# must differ from every flow.
# With threads, a call WAITS and is made again, its answer VARIES with the schedule, or it MAPS_STACK or UNMAPS.
USES_REGISTER, READS, WRITES, EMITS, SENSES, ACTS, OCCURS, SAVES, WAITS, VARIES, MAPS_STACK, UNMAPS = range(12)
INTERRUPTS, RESUMES = -1, -2
EFFECT = _record("step kind where size data")

# Where a node lies in the order of progress. A loop's head also has the place at which its next iteration is awaited.
RANK = _record("node latch")

# `region` and `base` are the caller's at the call, and `function` is the innermost own one outside this frame.
# `listed` starts a list of the half words that hold this frame's wrong locals. `shared_step` is 0 unless both runs
# made the call together.
FRAME = _record("return_address mark region base function listed shared_step", ("stack_pointer", "i8", 2))
HELD = _record("key location depth golden faulty judgement")

# `shift` is how much higher the faulty run's copy lies. Bytes from `wrong_start` to `wrong_end` may have an owner.
BLOCK = _record("key start end site shift live wrong_start wrong_end")
# A call of an allocator, which runs at `depth` or is over. `unseen` has a bit for each argument still to be found.
ALLOCATION = _record("kind depth site shared_step unseen block", ("places", "i8", 2), ("arguments", "i8", 2))

# A signal's handler that one run is in by itself, at `depth`, and what it interrupted.
HANDLER = _record("depth nested transfer previous mark")

# A cursor in one run. `offset` is the next step within the chunk. The `next_` steps are NEVER when nothing is left.
# `mark` is the furthest node of this frame's current iteration, and each of `words` holds before its offset.
# Before this chunk, its thread has made `done` steps, and the last was `resumed_after`.
# `lock_depth` is that of a running call of a lock's function, whose frames lie below `lock_top`.
SIDE = _record(
    "run instructions lanes facts roles steps first_cells cells first_step offset count ended "
    "changes changes_left next_change effects next_effect faulted faulted_count "
    "previous transfer depth mark stack_word wild_step signal done resumed_after lock_depth lock_top",
    ("handler", HANDLER),
    ("allocation", ALLOCATION),
    ("words", "i8", FOLLOWED_WORDS),
    ("word_offsets", "i8", FOLLOWED_WORDS),
)

# One wrong value, and the input that best explains it. `direct` is the set of locations that it would be blamed on,
# and `origin` that of the nearest probed ones. A link is provisional until its value has been compared.
# `where` is an address, or a register's word if `size` is 0. `since` is the first of the writes judged as one.
# `maker` is the own function that made it, perhaps `in_library`. Nothing but the schedule explains one that is
# `scheduled`.
LINK = _record(
    "step since depth where golden faulty",
    *((name, "i4") for name in ("parent", "instruction", "direct", "origin", "maker")),
    ("location", "u2"),
    ("size", "u1"),
    ("kind", "u1"),
    ("judged", "?"),
    ("landmark", "?"),
    ("in_library", "?"),
    ("scheduled", "?"),
)

# The wrong inputs of a step, summed up as in a LINK. `score` is lowest for the best parent.
CAUSE = _record("parent kind score direct origin inputs maker")
PASSAGE = np.dtype([("module", "i4"), ("entered", "?"), ("left", "?"), ("left_module", "?")], align=True)

# `difference` is exact, and `wrong` leaves out undefined bits. The pairs tell of writes that await judgement.
# It is `held` while its location counts it as wrong.
REGISTER_SHADOW = _record(
    "difference wrong link value writer location held", ("written", "i8", 2), ("undefined", "i8", 2)
)

# An aligned word of memory. Bytes that neither run knows are equal. The masks have a bit for each byte.
# `red_zone_depth` is the outermost frame that wrote the word while it lay below the stack pointer.
# `span` is where the search for its variable ended last time.
# With threads, `writers` has the low byte of each byte's last writer, and `locks` marks the innards of a lock.
WORD_SHADOW = _record(
    "key",
    ("values", "i8", 2),
    ("links", "i4", WORD),
    ("owners", "u2", WORD),
    ("known", "u1", 2),
    ("written", "u1", 2),
    ("writers", "u1", WORD),
    ("locks", "u1"),
    ("starts", "u1"),
    ("listed", "u1"),
    ("red_zone_depth", "u2"),
    ("next_listed", "i4", 2),
    ("span", "i4"),
)
PENDING = _record("word")
# What golden steps have written to a word ahead of other threads' earlier steps, and when.
EARLY_WRITE = _record("key value", ("steps", "i8", WORD))

# All or some of the variable at `origin`. Its parts repeat with `period`: the layout gives each byte's distance from
# the start of its part, and above that how to read the part. With a period of 0 each write makes a part.
SPAN = _record("start end origin period layout probed")
DISTANCE_BITS = 4
UNSIGNED, SIGNED, FLOATING = range(3)

SAMPLE = _record("golden faulty size")
# The key is an address, or for a lump the complement of twice its start, plus one if it is a variable.
# `wrong` counts its bytes or words. It is `gone` if it last stopped being wrong by ceasing to exist.
LOCATION = _record(
    "key probed root errors first_step first_instruction judgement wrong wrong_since wrong_steps healed_step "
    "gone named number",
    ("last", SAMPLE),
    ("last_edges", "i4", 2),
    ("first", SAMPLE),
    ("greatest", SAMPLE),
    ("distance", "f8"),
    ("event", _record("next step instruction", ("times", "i8", 2))),
)
PROGRAM_COUNTER = ZERO_WORD + 1  # a register's location follows its word, and no instruction writes this one
SCHEDULE = REGISTER_WORDS + 1
FIRST_MEMORY_LOCATION = SCHEDULE + 1

SET_SIZE = 30
SOURCES = _record("key", ("members", "i4", SET_SIZE), ("size", "i4"), ("cut", "i4"))
MERGED = _record("key result")
REMEMBERED_MERGES = 1 << 11

DIRECT, PROBED = range(2)
EDGES = _record("key sources target level count first_step")

LISTED_PARTINGS = 64
UNLISTED = -1
# The lengths count the thread's own steps. Until the runs meet, they are those that it had made when they parted.
PARTING = _record(
    "golden_step faulty_step address met golden_met faulty_met met_address lost golden_length faulty_length thread "
    "scheduled number"
)

# What each thread has of its own. STATE starts with that of the thread that is being compared.
# `region` names what is judged, with the golden registers before `region_offset`. `bound` is the binding in force.
# The stack and `thread_pointer` are the golden run's. A thread `drains` if the end of the faulty run cut it off.
UNBOUND = -1
THREAD = _record(
    "thread apart judges_ends drains judging stack_start stack_end stack_shift thread_pointer registers "
    "registers_pending cause_step branch missed last region region_offset bound listed_depth function in_library "
    "saving tallied kernel_step",
    ("golden", SIDE),
    ("faulty", SIDE),
    ("parting", PARTING),
    *((name, CAUSE) for name in ("cause", "narrow", "control")),
    *((name, TABLE) for name in ("frames", "pending", "held")),
)

# `pushed` is the size of what a call leaves on the stack.
# `moved` is the link that first moved a block, and `plant` is all that has misled the simulator.
# `parked` lists the addresses of the other THREADs, none of which has a golden step left before `horizon`.
# `schedule` is the link that stands for another order of the threads, and `delay` is its cause.
STATE = _record(
    "",
    *((name, THREAD[name]) for name in THREAD.names or ()),
    *_record(
        "caught_up ordered ranks judgement now spans span_count layouts emitted parting_count apart_steps edges_cut "
        "changed_start changed_end activation pointer_size pushed result_word orders heap_start heap_end moved "
        "event_span merges partings regions slots passages threaded parked parked_count horizon schedule"
    ).descr,
    ("call_words", "i8", 2),
    ("thread_locals", SLOTS),
    *((name, CAUSE) for name in ("plant", "delay")),
    *((name, TABLE) for name in ("links", "words", "locations", "sets", "edges", "blocks", "early_writes")),
)
_state_at, early_write_in = record_at(STATE), element_of(EARLY_WRITE)

instruction_in, lane_in, cell_in, change_in = map(element_of, (INSTRUCTION, LANE, CELL, CHANGE))
facts_in, effect_in, rank_in, frame_in, span_in = map(element_of, (FACTS, EFFECT, RANK, FRAME, SPAN))
pending_in, sources_in, merged_in, edges_in, parting_in = map(element_of, (PENDING, SOURCES, MERGED, EDGES, PARTING))
_link_in, _register_in, _word_in, _location_in = map(element_of, (LINK, REGISTER_SHADOW, WORD_SHADOW, LOCATION))
held_in, passage_in, _region_in, _slot_in, _block_in = map(element_of, (HELD, PASSAGE, REGION, SLOT, BLOCK))


@inlined
def thread_at(state: Record, n: int) -> Record:
    """Thread 0 is the one being compared, and the parked ones follow. Only the fields of a THREAD may be used."""
    return _state_at(load_word(state.parked + WORD * (n - 1))) if n else state


@inlined
def link_at(state: Record, link: int) -> Record:
    return _link_in(state.links.rows, link)


@inlined
def register_at(state: Record, word: int) -> Record:
    return _register_in(state.registers, word)


@inlined
def word_at(state: Record, row: int) -> Record:
    return _word_in(state.words.rows, row)


@inlined
def location_at(state: Record, location: int) -> Record:
    return _location_in(state.locations.rows, location)


@inlined
def region_at(state: Record, region: int) -> Record:
    return _region_in(state.regions, region)


@inlined
def slot_at(state: Record, slot: int) -> Record:
    return _slot_in(state.slots, slot)


@inlined
def block_at(state: Record, row: int) -> Record:
    return _block_in(state.blocks.rows, row)
