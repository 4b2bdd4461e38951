"""What compiled code takes on trust of a trace. It checks no index, so each is checked here, as it is read."""

import stat
from collections.abc import Sequence

import numpy as np

from tracer.errors import require
from tracer.process import FIRST_THREAD_ID, PAGE, HostFile, KernelEvent, Mapping
from tracer.trace.columns import CHUNK_STEPS
from tracer.trace.decode import PackedChunk
from tracer.trace.summary import Summary
from tracer.trace.tables import MEMORY, MOST_LANES_OF_ONE, REGISTER, REGISTER_WORDS, REPEAT, STACKED, Array, Code
from tracer.words import ALL_BITS, WORD

_STACKED_WORDS = 16
_LONGEST_ENCODING = 15
_LARGEST_AMOUNT = 1 << 40  # of memory, or of output
_MOST_ARGUMENTS = 7


def _within(values: Array, low: int, end: int) -> bool:
    return not len(values) or (values.min() >= low and values.max() < end)


def _rising(values: Array, low: int, end: int) -> bool:
    return not len(values) or (values[0] >= low and values[-1] < end and bool((values[1:] >= values[:-1]).all()))


def _check_mappings(mappings: Sequence[Mapping]) -> None:
    require(all(0 <= one.start < one.end <= ALL_BITS and one.offset >= 0 for one in mappings), "a mapping")


def check_summary(summary: Summary, chunk_count: int) -> None:
    from tracer.isa import ISAS  # which itself describes instructions in this package's terms

    launch, scope, trial = summary.launch, summary.scope, summary.trial
    require(summary.steps > 0 and -(-summary.steps // CHUNK_STEPS) == chunk_count, "its number of steps")
    require(1 <= summary.threads <= summary.steps and 0 <= summary.faulted_steps <= summary.steps, "a count")
    amounts = summary.peak_mapped, summary.pages_written * PAGE, summary.bytes_written
    require(all(0 <= amount <= _LARGEST_AMOUNT for amount in amounts), "the memory that it used")
    require(launch.isa in ISAS and ISAS[launch.isa].is_bare == bool(launch.memory), "its instruction set")
    require(launch.argv and launch.executable.startswith("/") and launch.directory.startswith("/"), "its command")
    require(all(0 <= step < 1 << 62 for step in (scope.first_step, scope.end_step or 0)), "its scope")
    require(0 <= summary.ending.status < 256, "its ending")
    activations = [trial.activation, *(fault.step for fault in trial.faults)] if trial else []
    require(all(0 <= (step or 0) < 1 << 62 for step in activations), "an activation")
    _check_mappings(summary.code_mappings)
    launch.schedule.check()


def check_threads(switches: Array, births: Array, summary: Summary) -> None:
    require(len(births) == summary.threads and (np.diff(births) > 0).all(), "its number of threads")
    require((switches["step"] > births[switches["thread"]]).all(), "a thread's first step")


def check_file(file: HostFile) -> None:
    require(0 <= file.mode < 1 << 32 and 0 <= file.error < PAGE and -1 <= file.size < 1 << 63, "a file's status")
    require(file.data is None or stat.S_ISDIR(file.mode) or len(file.data) == file.size, "a file's size")


def check_code(code: Code) -> None:
    instructions, lanes = code.instructions, code.lanes
    counts = instructions["lanes"].astype(np.int64)
    require(_within(counts, 0, MOST_LANES_OF_ONE + 1), "an instruction's lanes")
    require(
        (instructions["first_lane"] == counts.cumsum() - counts - _of_twins(instructions)).all(), "its lanes' order"
    )
    require(counts.sum() == len(lanes) and _within(instructions["described"], 0, len(counts)), "its table of lanes")
    require(_within(instructions["size"], 0, _LONGEST_ENCODING + 1), "an instruction's size")
    require(_within(instructions["flow"], 0, REPEAT + 1), "an instruction's flow")
    for name in ("word", "base", "index", "segment", "bit_offset"):
        require(_within(lanes[name], 0, REGISTER_WORDS), "a lane's register")
    for name in ("size", "stored", "index_size", "address_size"):
        require(_within(lanes[name], 0, WORD + 1), "a lane's size")
    require(_within(lanes["shift"], 0, 8 * WORD), "a lane's bits")
    require(_within(lanes["word"][lanes["place"] == STACKED], 0, REGISTER_WORDS - _STACKED_WORDS), "a lane's register")
    require(_within(lanes["place"], 0, MEMORY + 1) and _within(lanes["name"], 0, len(code.names)), "a lane")
    require((lanes["source"] < np.repeat(counts, counts)).all(), "a lane's source")


def _of_twins(instructions: Array) -> Array:
    """A bare instruction has the first lane of the one before it, and none of its lanes."""
    return np.where(instructions["bare"], np.roll(instructions["lanes"], 1), 0)


def check_instructions(column: Array, first_step: int, summary: Summary, code: Code) -> None:
    require(len(column) == min(CHUNK_STEPS, summary.steps - first_step), "a chunk's length")
    require(_within(column, 0, len(code.instructions)), "a step's instruction")


def _check_event(event: KernelEvent, threads: int) -> None:
    require(0 <= event.thread < threads and len(event.arguments) <= _MOST_ARGUMENTS, "a system call")
    is_made = event.makes_thread and len(event.arguments) > 1 and 0 < (event.result or 0) - FIRST_THREAD_ID < threads
    require(is_made == event.makes_thread, "a new thread")
    transfers = (*event.reads, *event.writes)
    require(all(0 <= one.address < (1 << 63) - len(one.data) for one in transfers), "the kernel's use of memory")
    most = sum(len(one.data) for one in event.reads)
    for one in event.emissions:
        require(0 <= one.size <= most and 0 <= min(one.address, one.offset) <= max(one[1:]) < 1 << 62, "an output")
    _check_mappings(event.mappings or ())


def check_chunk(chunk: PackedChunk, first_step: int, summary: Summary) -> None:
    end, changes, switches = first_step + len(chunk.instructions), chunk.changes, chunk.switches
    require(chunk.first_step == first_step and len(chunk.registers) == REGISTER_WORDS, "a chunk's start")
    lengths = np.frombuffer(chunk.lengths, np.uint8)
    require(_within(lengths, 0, WORD + 1) and lengths.sum(dtype=np.uint32) == len(chunk.differences), "its values")
    require(_rising(chunk.faulted, first_step, end), "a faulted step")
    require(_rising(switches["step"], first_step, end), "a switch")
    require(_within(np.append(switches["thread"], chunk.thread), 0, summary.threads), "a thread")
    if len(changes):
        in_register = changes["place"] == REGISTER
        require(_rising(changes["step"], first_step, end + 1) and _within(changes["size"], 1, WORD + 1), "a change")
        require((in_register | (changes["place"] == MEMORY)).all(), "a change's place")
        require(_within(changes["where"][in_register], 0, REGISTER_WORDS), "a change's register")
    require(_rising(np.array([event.step for event in chunk.events]), first_step - 1, end), "an event's step")
    _check_mappings(chunk.mappings)
    for event in chunk.events:
        _check_event(event, summary.threads)
