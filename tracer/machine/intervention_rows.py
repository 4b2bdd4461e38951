"""The rows in which the machine is told what to change and when, and in which it follows variables and calls."""

from tracer.compiled import layout
from tracer.trace.tables import LANE

# Part of a variable that is followed through a run.
ON_READ, ON_WRITE = 1, 2
NOWHERE = -1  # as a place: it is out of scope, or optimised out
FIXED_REGISTER, FIXED_MEMORY = -1, -2  # as its first placement: it is no variable, and always lies at `offset`
INSTANCE = layout(thread="i8", slot="i8", level="i8")  # the outer ones count from 1, and 0 is the innermost
INSTANCES = layout(
    thread="i8",
    place="i8",  # of the innermost
    where="i8",
    frame="i8",  # the stack pointer when that was last seen
    has_called="?",  # since then
    value="i8",  # of its first word, when last seen in a register
    is_assigned="?",  # just now, ahead of what the debug information says: see `injector.assignments`
    is_copied="?",  # it would be, but the value is not new
    first_outer="i8",  # those in the outer frames of a recursion, outermost first; -1 until there have been any
    outers="i8",
)
WATCH = layout(
    first_placement="i8",
    placements="i8",
    offset="i8",
    size="i8",
    on="i8",  # the accesses that are hits, or 0
    logs="?",
    field="i8",  # a bit-field's mask, or 0
    per_thread="?",  # a local or a thread-local
    first_instances="i8",  # its INSTANCES, for each thread's slot that is in use so far
    slots="i8",
    low="i8",  # the bytes of it that the last access touched
    high="i8",
    touched=INSTANCE,  # by the last access
    struck=INSTANCE,  # by the last hit to set it off
    bits="i8",  # of a bit-field, before the last step
    is_stored_to="?",  # by that step
)
OUTER = layout(where="i8", frame="i8")
ACCESS = layout(watch="i8", step="i8", pc="i8", place="i8", where="i8", low="i8", high="i8", after="?", hit="i8")

# The calls whose hits an intervention counts. See `tracer.machine.intercepts`.
AT_ENTRY, AT_RETURN, AT_SYSTEM_CALL = 1, 2, 3
SOURCE = layout(word="u1", in_memory="?", displacement="i4")  # a pointer in a register, or in memory relative to one
INTERCEPT = layout(
    on="u1",  # or 0
    logs="?",
    only_fails="?",  # the system call does nothing but return `errno`, so the kernel need not see it
    errno="i2",
    number="i2",  # of the system call
    most_bytes="i8",  # that it may transfer
    first_step="i8",  # from which it counts
    entry="i8",  # the function
    end="i8",
    stub="i8",
    pointer=SOURCE,  # with a word, the lane lies behind this pointer, as it was at the entry
    hits="i8",
    thread="i8",
    awaited="i4",  # the innermost of that thread's calls that have yet to return, or 0
    parked="i4",  # the same for the first other thread that has any, which leads to the `next`
)
AWAITED = layout(address="i8", frame="i8", pointer="i8", hit="i8", site="i8", thread="i8", outer="i4", next="i4")
CALLERS = layout(spans="i8", span_count="i8", return_address=SOURCE)  # own code, and how it calls

# How a lane holds a value of `value_size` bytes. A widened one is a float in the x87's format.
# A program counter that is changed as SKIPPING passes over the instructions up to its new value.
WHOLE, ZERO_EXTENDED, SIGN_EXTENDED, WIDENED, SKIPPING = range(5)

# A change to one lane's worth of a register or of memory, and when to make it.
WAITING, ARMED, TO_UNDO, HOLDING, DONE = range(5)
INTERVENTION = layout(
    due="i8",  # the step before which it next acts; NEVER while it counts hits
    at="i8",  # the address whose hits it counts, or NO_ADDRESS
    hits_left="i8",
    every="i8",  # hits between repeats, or steps where it counts no hits
    times="i8",
    hold="i8",  # for how many more steps it acts at each one
    after="?",  # it acts once the step has written, at the place that the lane named before the step
    transient="?",  # it is undone after the step
    is_code="?",
    hits_before="i8",  # those that a trial has missed if it starts at its snapshot, and not at step 0
    watch=WATCH,  # with placements, the lane lies `offset` into this variable, wherever that is
    intercept=INTERCEPT,
    keep="i8",  # the lane's value becomes ((value & keep) ^ flip) + add
    flip="i8",
    add="i8",
    add_real="f8",
    offset="i8",
    lane=LANE,
    form="u1",
    value_size="u1",
    phase="u1",
    where="i8",
    counted="i8",  # the last step that it has counted
    acted="i8",  # the step of its first action, or -1, and what it did then
    acted_at="i8",
    old="i8",
    new="i8",
    undo="i8",
)
