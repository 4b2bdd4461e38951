"""All of the machine that compiled code works on, as one record that hooks reach through their user data.

The record is large, and mapped lazily: only the parts in use cost memory.
"""

from tracer.compiled import layout, record_at
from tracer.isa.hardware import MOST_KEPT_WORDS
from tracer.machine.intervention_rows import ACCESS, AWAITED, CALLERS, INSTANCES, INTERVENTION, OUTER
from tracer.process import MOST_THREADS, PAGE
from tracer.trace.columns import CHUNK_STEPS, REMEMBERED_ADDRESSES, STREAMS
from tracer.trace.tables import CHANGE, INSTRUCTION, LANE, MOST_LANES_OF_ONE, REGISTER_WORDS, SWITCH
from tracer.words import WORD

NEVER = 1 << 62  # as a step
NO_ADDRESS = -(1 << 62) + 1  # not canonical, so no code lies there
PAGE_BITS, PAGE_WORDS = 12, PAGE // WORD

WINDOW = 64  # bytes of code that are decoded at a time
MOST_FRAMES = 1 << 22
MOST_DECODED = 1 << 20
MOST_ENTRIES = 1 << 21
MOST_LANES = 1 << 23
_MOST_NAMES = 1 << 16
MOST_INTERVENTIONS = 256
MOST_ACCESSES = 1 << 21
MOST_OUTERS = 1 << 14  # for one watch in one thread
MOST_RECURSIONS = 2 * MOST_THREADS  # the pairs of those that have any
MOST_AWAITED = 1 << 22
MOST_LANDMARKS = 1024
MARK_SLOTS = 4 * MOST_LANDMARKS
PAGE_BUCKETS = DECODED_BUCKETS = 1 << 16
BLOCK_BITS = 18
BLOCK_SLOTS = 1 << BLOCK_BITS
_STREAM_VALUES = CHUNK_STEPS * MOST_LANES_OF_ONE * 2 + WORD

# Two emulators share the memory. One counts whole blocks; the other sees each instruction, at a tenth of the speed.
FAST, STEPPING = 0, 1

# Why `advance` returns.
ENDED, PAUSED, POLLED, AT_LANDMARK, AT_BREAKPOINT = range(1, 6)
# These ask for `Machine.serve`.
DECODE, EMULATE, SYSTEM_CALL, SIGNAL, ALARM, BARRIER, CODE_CHANGED, CHUNK_FULL, TICK, HASTEN = range(6, 16)
FIRST_REQUEST = DECODE
# These stop an emulator, and stay inside `advance`.
RUNNING = 0
RESUME, STEP_BLOCK, INSTRUMENT, RAISED, UNFETCHABLE, REFUSED = range(16, 22)

# How a run ended.
GOING, BY_SIGNAL, BY_KERNEL, BY_DETECTION, BY_UNMASKED_X87, BY_UNMASKED_SSE, BY_EXHAUSTION, BY_DEPTH = range(8)

# A block leaves the quick path of the block hook if its `needs` meet the machine's `conditions`.
ANY_BLOCK, UNSCREENED, MUST_STEP, HAS_LANDMARK, REPEATS, USES_X87, CHECK_FIRST, CHECK_BASES = (1 << n for n in range(8))
USUAL_CONDITIONS = UNSCREENED | MUST_STEP | REPEATS | USES_X87 | CHECK_FIRST | CHECK_BASES
SEGMENT_SHIFT = 8
# The modes in which a block was met. The hook is not told the mode, so a block that has both is screened every time.
SEEN_IN_ARM, SEEN_IN_THUMB = 1 << 14, 1 << 15
SEEN_IN_BOTH = SEEN_IN_ARM | SEEN_IN_THUMB

# How the emulator holds a word: in at most four bytes, in eight, or as one half of a wider register.
NARROW, FULL, LOW, HIGH = range(4)
EXCEPTION_NUMBERS = 256
EXCEPTION = layout(signal="u1", cause="u1")  # without a signal, the emulator has refused the instruction


# `permissions` also has, from this bit, those that are withheld because the pages lie past the end of their file.
WITHHELD_SHIFT = 4
REGION = layout(start="i8", end="i8", permissions="i8")

# A page of the arena. A virtual page is given one when it is first touched, and keeps it.
FRAME = layout(
    page="i8",
    next="i4",  # in its bucket; 0 ends a chain
    touched="?",  # it may differ from the snapshot that the machine was last restored to
    has_code="?",  # an emulator may hold translations of it
)

UNDESCRIBED = -1
DECODED = layout(
    address="i8",
    low="i8",  # the encoding's first eight bytes, and the rest
    high="i8",
    next="i4",
    entry="i4",  # its INSTRUCTION, or UNDESCRIBED; a bare twin follows that where scope is limited
    idle_entry="i4",  # the same for where its count is zero, or its condition fails
    landmark="i2",  # numbered from 1, or 0
    size="u1",
    in_scope="?",
    # As in `tracer.isa.base.Screening`.
    flow="u1",
    hazard="u1",
    signal="u1",
    cause="u1",
    segments="u1",
    x87_full="u1",
    x87_pushes="i1",
    count_size="u1",
    x87_reads="u1",
    x87_writes="u1",
    x87_operation="u1",
    x87_integer="?",
    skipped_on="u2",
    alignment="u1",
    misaligns="?",
    # As in `tracer.isa.modes`.
    mode="u2",
    next_mode="u2",
)

BLOCK = layout(
    key="i8",  # 0 for a free slot
    last="i8",  # the address of its last instruction
    first="i4",  # its first DECODED
    steps="i2",
    landmark="i2",
    needs="u2",
    last_mode="u2",
    x87_full="u1",  # bit n: st(n) must hold a value on entry
    x87_empty="u1",
    x87_after="u1",  # those of both that hold a value at its end, still counted from the top on entry
    x87_pushes="i1",
)

# What the check hook need know of an instruction: the register that must be aligned, or ZERO_WORD.
WORD_CHECK_SLOTS = 1 << 12
WORD_CHECK = layout(key="u4", base="u4")  # the key is a 32-bit pointer to it

# Keys of kernel states. Those from zero up are `Machine.known_states`.
CURRENT_STATE, BOOKMARKED_STATE = -1, -2

# What the compiled side must know of the kernel's state.
KERNEL = layout(
    state="i8",  # a key to the Python object
    regions="i8",  # the host address of a REGION array
    region_count="i8",
    code_layout="i8",  # equal where the executable regions are
    caught="i8",
    alarm="i8",
    statuses="i8",  # the host address of a STATUS array
    thread_count="i8",  # 0 until a second thread has been made
    runnable_count="i8",
)

# As in `tracer.process.ThreadStatus` and `tracer.schedule`.
STATUS = layout(thread="i8", slot="i8", status="i8", is_in_call="?")
EXITED = 4  # after the statuses of live threads
FORCED_SWITCH = layout(step="i8", thread="i8")
SCHEDULE = layout(seed="i8", quantum="i8", switches="i8", whole_turns_until="i8")
TURN = layout(
    thread="i8",
    slot="i8",
    end="i8",  # NEVER while no other thread can run
    count="i8",
    forced="i8",  # how many of the schedule's switches are past
    hastened_at="i8",  # the step for which the kernel was last asked to end a wait
)

FOLLOWS_X87, FOLLOWS_STACK = 1 << 32, 1 << 33

# The part of a snapshot that the emulator's context leaves out: the running thread's, and the whole run's.
THREAD = layout(
    pc="i8",
    last_pc="i8",
    mode="i8",  # of the instruction at `pc`; out of date while the fast engine runs
    last_mode="i8",
    steps="i8",
    ticked_at="i8",  # the step before which the simulator last ran
    null_segments="i8",
    strict="i8",  # why every step is checked: the flags AC and TF, FOLLOWS_X87 and FOLLOWS_STACK
    x87_flags="i8",  # see `tracer.machine.x87_exceptions`
    x87_saved="i8",  # those that an image of the x87's state may lack, because the emulator wrote it
    kept=("i8", MOST_KEPT_WORDS),  # the registers that the emulator does not have, or does not tell
    kernel=KERNEL,
    turn=TURN,
)

# One hit of a landmark that the caller wants to hear of.
MARK = layout(key="i8", mark="i8")

# The last system call: its number, then its arguments. One that did nothing but return a value, as reading at the end
# of a file does, gives that value again while `outside_changes` stays at `idle_until`. Hangs repeat such calls.
CALL = layout(
    words=("i8", 7),
    values=("i8", 7),
    idle_until="i8",
    result="i8",
    errno="i8",  # these are as in INTERCEPT, where one has chosen the call
    most_bytes="i8",
    only_fails="?",
)

# What must be put right once the emulator has run the present step.
NO_FLAGS = -1
REPAIR = layout(
    flags="i8",  # to put back, or NO_FLAGS
    cleared_flags="i8",
    lent="i8",  # a bit for each x87 register
    words=("i8", 16),
)
# The same for `tracer.machine.boxes`.
BOXING = layout(is_open="?", is_single="?", result="i8", loan_count="i8", loans=(layout(word="i8", value="i8"), 3))

ENDING = layout(by="i8", signal="i8", cause="i8", address="i8")

RECORDER = layout(
    on="?",
    limited="?",
    first_step="i8",
    end_step="i8",
    chunk_start="i8",
    open_entry="i8",  # the step whose writes are yet to be recorded, or -1
    stale="i8",  # what has changed the registers behind the recorder's back, or -1
    change_count="i8",
    switch_count="i8",
    streams=STREAMS,
    registers=("i8", REGISTER_WORDS),
    where=("i8", MOST_LANES_OF_ONE),
    before=("i8", MOST_LANES_OF_ONE),
    memory=("i8", REMEMBERED_ADDRESSES),
    instructions=("i4", CHUNK_STEPS),
    history=("i8", MOST_LANES),
    changes=(CHANGE, CHUNK_STEPS * REGISTER_WORDS),
    switches=(SWITCH, CHUNK_STEPS + 1),
    lengths=("u1", _STREAM_VALUES),
    differences=("u1", _STREAM_VALUES * WORD),
)

CPU = layout(
    thread=THREAD,
    conditions="i8",
    limit="i8",  # the emulator stops at the first chance from this step
    quick_limit="i8",  # blocks that end past this step leave the quick path
    pause="i8",  # the emulator stops just before this step
    until="i8",  # `advance` returns PAUSED just before this step
    poll="i8",  # and POLLED at the first convenient point from this one
    breakpoint="i8",  # and AT_BREAKPOINT when a block starts here
    stop="i8",
    running="i8",
    engine="i8",
    engines=("i8", 2),
    context="i8",  # for moving between the engines
    entered_at="i8",  # the step at which the emulator was last started
    instrumented_at="i8",  # the step at which a block was last instrumented
    last_entry="i8",  # the INSTRUCTION of the last step, while variables are followed
    tick_address="i8",  # where a simulator runs
    step_until="i8",
    step_flags="i8",  # before the current step, if a handler could see them
    block="i8",  # the slot that a request is about
    current="i8",  # the DECODED that a request is about
    subject="i8",  # the address that a request is about
    subject_mode="i8",
    wants_lanes="?",  # of what is decoded there
    outside_changes="i8",  # counts the kernel's changes of state, readings of the clock, and restores
    state_key="i8",  # under which Python keeps a kernel state that is not a known one
    ending=ENDING,
    schedule=SCHEDULE,
    yield_number="i8",  # of that system call, or -1
    # The instruction set.
    pointer_size="i8",
    pc_word="i8",
    stack_word="i8",
    flags_word="i8",
    result_word="i8",
    ignored_address_bits="i8",
    stack_mask="i8",  # the bits of the stack pointer that an access by way of it needs clear
    is_x86="?",
    has_link="?",  # a call leaves the stack pointer alone
    has_thumb="?",
    may_have_jumped="?",  # so that `thread.mode` may be wrong
    status_id="i8",  # Unicorn's register that holds the mode
    no_exits_flags=("i8", 2),
    exception_skew="i8",
    written_flags_id="i8",  # these five are as in `Hardware`
    monitor_offset="i8",
    monitor_words="i8",
    only_thumb="?",
    rounds_stack="?",
    outside_word="i8",  # `Hardware.outside_context`, or ZERO_WORD
    exceptions=(EXCEPTION, EXCEPTION_NUMBERS),
    has_alias="?",  # the emulator's addresses reach ARENA_ALIAS
    shown_frame="i8",  # without that: the frame whose translations are being dropped, or 0
    arena="i8",
    frame_capacity="i8",
    frame_count="i8",
    touched_count="i8",
    code_frame_count="i8",
    decoded_count="i8",
    entry_count="i8",
    lane_count="i8",
    name_count="i8",
    always_twins="?",  # for a machine whose recordings have different scopes
    block_count="i8",
    intervention_count="i8",
    watching="i8",  # how many interventions count hits
    following="i8",  # and how many follow a variable
    holding="i8",  # and how many hold their bits at every step
    forgotten=layout(start="i8", end="i8"),  # code whose translations were dropped since the last start
    known_calls="i8",  # the host address of a KNOWN_CALLS record, or 0
    placements="i8",  # the host address of a PLACEMENT array
    access_count="i8",
    callers=CALLERS,
    recursion_count="i8",
    awaited_count="i8",
    free_awaited="i8",
    advance="i8",  # these two are callbacks' addresses
    check_hook="i8",
    descriptor_page="i8",
    window_size="i8",
    window=("u1", WINDOW),  # the code at `subject`
    call=CALL,
    repair=REPAIR,
    boxing=BOXING,
    x87_filled="i8",  # as the fast engine's blocks have left it, or -1
    scratch=("i8", 4),
    operands=("i8", REGISTER_WORDS),  # registers that were read to form an address
    register_ids=("i4", REGISTER_WORDS),  # Unicorn's; from -1 down for those in `thread.kept`; 0 for none
    register_forms=("u1", REGISTER_WORDS),
    fixed_bits=("i8", REGISTER_WORDS),  # those that a hook must not change
    landmark_hits=("i8", MOST_LANDMARKS),
    landmark_limit="i8",  # AT_LANDMARK is not returned before this step
    landmark_mark="i8",  # the mark that AT_LANDMARK is about
    marks=(MARK, MARK_SLOTS),
    interventions=(INTERVENTION, MOST_INTERVENTIONS),
    accesses=(ACCESS, MOST_ACCESSES),
    instances=(INSTANCES, MOST_INTERVENTIONS * MOST_THREADS),
    outers=(OUTER, MOST_RECURSIONS * MOST_OUTERS),
    awaited=(AWAITED, MOST_AWAITED),
    page_buckets=("i4", PAGE_BUCKETS),
    decoded_buckets=("i4", DECODED_BUCKETS),
    blocks=(BLOCK, BLOCK_SLOTS),
    word_checks=(WORD_CHECK, WORD_CHECK_SLOTS),
    block_bases=("u4", BLOCK_SLOTS),  # with CHECK_BASES: a bit for each register that must be aligned on entry
    frames=(FRAME, MOST_FRAMES),
    touched=("i4", MOST_FRAMES),
    code_frames=("i4", MOST_FRAMES),
    decoded=(DECODED, MOST_DECODED),
    entry_buckets=("i4", DECODED_BUCKETS),  # entries from 1, each with the next of its bucket in `entries_behind`
    entries_behind=("i4", MOST_ENTRIES),
    name_numbers=("u2", _MOST_NAMES),  # from 1, by the code that a listing has for a lane's name
    name_codes=("u2", _MOST_NAMES),
    entries=(INSTRUCTION, MOST_ENTRIES),
    lanes=(LANE, MOST_LANES),
    recorder=RECORDER,
)

cpu_at = record_at(CPU)
region_at = record_at(REGION)
