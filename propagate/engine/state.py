"""Everything that a comparison remembers, as records that compiled code reaches from one STATE.

Fields that stand for arrays hold host addresses. Steps are the faulty run's unless a name says otherwise.
"""

from typing import Any

import numpy as np

from propagate.engine.rows import TABLE, element_of
from tracer.compiled import Record, inlined
from tracer.trace.tables import CELL, CHANGE, INSTRUCTION, LANE, REGISTER_WORDS, ZERO_WORD
from tracer.words import WORD

GOLDEN, FAULTY = range(2)
DATA, ADDRESS, CONTROL = range(3)  # a path through several inputs has the last of their kinds in this order
UNSEEN = 3  # as the kind of a link with no parent: steps that have no operands made it, and not a fault


def _record(integers: str, *others: Any) -> np.dtype[Any]:
    return np.dtype([*((name, "i8") for name in integers.split()), *others], align=True)


# What the comparison adds to an INSTRUCTION. Equal instructions of two runs have one `identity`, and all those at one
# address have one `node`. `stack_lane` writes the stack pointer, or is -1. `transfer` is a flow that can change frames.
FACTS = _record("identity", ("node", "i4"), ("stack_lane", "i2"), ("transfer", "u1"))

# What a register lane is to its instruction. One that is stepped is a pointer or count that moves on by itself.
AS_VALUE, AS_ADDRESS, AS_STEPPED = range(3)

# One thing that the kernel did at a step. `where` is a register's word or an address, and `data` what was written.
USES_REGISTER, READS, WRITES, EMITS = range(4)
EFFECT = _record("step kind where size data")

# Where a node lies in the order of progress. A loop's head also has the place at which its next iteration is awaited.
RANK = _record("node latch")

FRAME = _record("return_address mark", ("stack_pointer", "i8", 2))

# A cursor in one run. `offset` is the next step within the chunk. The `next_` steps are NEVER when nothing is left.
# `mark` is the furthest node of this frame's current iteration, and `stack_pointer` holds before `stack_offset`.
SIDE = _record(
    "run instructions lanes facts roles steps first_cells cells first_step offset count ended "
    "changes changes_left next_change effects next_effect faulted faulted_count "
    "previous transfer depth mark stack_pointer stack_offset wild_step"
)

# One wrong value, and the input that best explains it. `direct` is the set of locations that it would be blamed on,
# and `origin` that of the nearest probed ones. A link is provisional until its value has been compared.
# `where` is an address, or a register's word if `size` is 0. `since` is the first of the writes judged as one.
LINK = _record(
    "step since depth where golden faulty",
    *((name, "i4") for name in ("parent", "instruction", "direct", "origin")),
    ("size", "u1"),
    ("kind", "u1"),
    ("judged", "?"),
    ("landmark", "?"),
)

# The wrong inputs of a step, summed up as in a LINK. `score` is lowest for the best parent.
CAUSE = _record("parent kind score direct origin inputs")

# `difference` is exact, and `wrong` leaves out undefined bits. The pairs tell of writes that await judgement.
REGISTER_SHADOW = _record("difference wrong link value writer location", ("written", "i8", 2), ("undefined", "i8", 2))

# An aligned word of memory. Bytes that neither run knows are equal. The masks have a bit for each byte.
# `red_zone_depth` is the outermost frame that wrote the word while it lay below the stack pointer.
WORD_SHADOW = _record(
    "key",
    ("values", "i8", 2),
    ("links", "i4", WORD),
    ("owners", "u2", WORD),
    ("known", "u1", 2),
    ("written", "u1", 2),
    ("starts", "u1"),
    ("red_zone_depth", "u2"),
)
PENDING = _record("word")

# A variable. Its parts repeat with `period`: the layout gives each byte's distance from the start of its part.
# With a period of 0 its parts are not known, and each write makes one.
SPAN = _record("start end period layout probed")

SAMPLE = _record("golden faulty size")
# The key is an address, or for a lump the complement of twice its start, plus one if it is a variable.
# `wrong` counts its bytes or words.
LOCATION = _record(
    "key probed root errors first_step first_instruction judgement wrong wrong_since wrong_steps healed_step",
    ("last", SAMPLE),
    ("last_edges", "i4", 2),
    ("first", SAMPLE),
)
PROGRAM_COUNTER = ZERO_WORD + 1  # a register's location follows its word, and no instruction writes this one
FIRST_MEMORY_LOCATION = REGISTER_WORDS + 1

SET_SIZE = 30
SOURCES = _record("key", ("members", "i4", SET_SIZE), ("size", "i4"), ("cut", "i4"))
MERGED = _record("key result")
REMEMBERED_MERGES = 1 << 11

DIRECT, PROBED = range(2)
EDGES = _record("key sources target level count first_step")

LISTED_PARTINGS = 64
PARTING = _record("golden_step faulty_step address met golden_met faulty_met met_address lost")

STATE = _record(
    "caught_up apart ordered ranks judges_ends judging judgement now stack_start stack_end spans span_count layouts "
    "registers_pending cause_step branch missed emitted last parting_count apart_steps edges_cut changed_start "
    "changed_end",
    ("golden", SIDE),
    ("faulty", SIDE),
    *((name, CAUSE) for name in ("cause", "narrow", "control")),
    *((name, TABLE) for name in ("frames", "links", "words", "pending", "locations", "sets", "edges")),
    *((name, "i8") for name in ("registers", "merges", "partings")),
)

instruction_in, lane_in, cell_in, change_in = map(element_of, (INSTRUCTION, LANE, CELL, CHANGE))
facts_in, effect_in, rank_in, frame_in, span_in = map(element_of, (FACTS, EFFECT, RANK, FRAME, SPAN))
pending_in, sources_in, merged_in, edges_in, parting_in = map(element_of, (PENDING, SOURCES, MERGED, EDGES, PARTING))
_link_in, _register_in, _word_in, _location_in = map(element_of, (LINK, REGISTER_SHADOW, WORD_SHADOW, LOCATION))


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
