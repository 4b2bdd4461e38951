"""The accesses that a programmer would call the program's.

Those are own code's, and a library's or the kernel's in memory that own code declares, allocates or touches. So the
innards of locks, the allocator, stdio and the loader are left out. A call with a summary keeps only what that names.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from propagate.races.analysis import Analysis
from propagate.races.heap import Block
from propagate.races.history import History
from propagate.races.influence import FAR, Influence
from propagate.races.library import SYNCHRONISING
from propagate.races.nesting import NONE
from propagate.summaries import LibraryCall, Summaries, summarised_calls
from tracer.arrays import members
from tracer.compiled import Array, layout
from tracer.process import PAGE
from tracer.trace.tables import MEMORY, REGISTER

_THREAD_BITS, _STEPS_TO_A_USE = 24, 256

# An allocation writes its block so that nothing before it seems to be the source of what is read after.
VISIBLE = layout(
    start="i8", end="i8", step="i4", thread="i4", distance="i4", reads="?", writes="?", allocates="?"
)  # fmt: skip


def _overlap(starts: Array, ends: Array, cover_starts: Array, cover_ends: Array) -> Array:
    """For each range, whether any range of the cover overlaps it."""
    order = np.argsort(cover_starts)
    reach = np.append(0, np.maximum.accumulate(cover_ends[order]))
    return reach[cover_starts[order].searchsorted(ends)] > starts


def shared_pages(runs: Sequence[Analysis]) -> Array:
    """Those that more than one thread uses, in all these runs together. Most accesses are to others."""
    uses = []
    for run in runs:
        accesses, heap = run.history.accesses, np.array([*_heap_rows(run.blocks, None)], VISIBLE)
        for starts, ends, threads in (
            (accesses["address"], accesses["address"] + accesses["size"], run.history.threads[accesses["step"]]),
            (heap["start"], heap["end"], heap["thread"]),
        ):
            owners, numbers = members((ends - 1) // PAGE - starts // PAGE + 1)
            uses.append(np.unique((starts[owners] // PAGE + numbers) << _THREAD_BITS | threads[owners]))
    pages, users = np.unique(np.unique(np.concatenate(uses)) >> _THREAD_BITS, return_counts=True)
    return pages[users > 1]


def _only_stores(history: History, step: int) -> bool:
    """Whether it exchanges a register with memory, and what it gets is never used. So x86 makes an atomic store."""
    code = history.trace.code

    def lanes_at(step: int) -> Array:
        return code.lanes_of(code.instructions[history.instructions[step]])

    own = lanes_at(step)
    written = own[own["writes"] != 0]
    if sorted(written["place"]) != [REGISTER, MEMORY]:  # arithmetic sets flags too
        return False
    [word] = written["word"][written["place"] == REGISTER]
    later = step + 1 + np.flatnonzero(history.threads[step + 1 :][:_STEPS_TO_A_USE] == history.threads[step])
    uses = (lanes[(lanes["place"] == REGISTER) & (lanes["word"] == word)] for lanes in map(lanes_at, later.tolist()))
    return not next((use["reads"].any() for use in uses if len(use)), False)


def _raw(history: History, pages: Array, influence: Influence | None) -> Array:
    starts = history.accesses["address"]
    accesses = history.accesses[_overlap(starts, starts + history.accesses["size"], pages * PAGE, (pages + 1) * PAGE)]
    rows = np.zeros(len(accesses), VISIBLE)
    rows["start"], rows["end"] = accesses["address"], accesses["address"] + accesses["size"]
    rows["step"], rows["reads"], rows["writes"] = accesses["step"], accesses["reads"], accesses["writes"]
    rows["thread"] = history.threads[accesses["step"]]
    both = np.flatnonzero(rows["reads"] & rows["writes"])
    _, firsts, groups = np.unique(history.instructions[rows["step"][both]], return_index=True, return_inverse=True)
    is_store = np.array([_only_stores(history, step) for step in rows["step"][both[firsts]].tolist()], bool)
    rows["reads"][both] = ~is_store[groups]
    rows["distance"] = influence.distances[accesses["step"]] if influence else FAR
    return rows


def _clipped(rows: Array, calls: Sequence[LibraryCall]) -> tuple[Array, Array]:
    """The indices of the rows that are in these calls, and the parts of them that the summaries name."""
    dtype = layout(first="i8", end="i8", thread="i8", start="i8", size="i8", writes="?")
    listed, steps = [], rows["step"].astype(np.int64)
    for call in calls:
        between = steps.searchsorted([call.first_step, call.last_step + 1])
        for ranges, writes in ((call.reads or [(0, 0)], False), (call.writes, True)):
            listed += [(*between, call.thread, *one, writes) for one in ranges]
    named = np.array(listed, dtype)
    owners, numbers = members(named["end"] - named["first"])
    indices = named["first"][owners] + numbers
    is_inside = rows["thread"][indices] == named["thread"][owners]
    indices, named = indices[is_inside], named[owners[is_inside]]
    parts = rows[indices]
    parts["start"] = np.maximum(parts["start"], named["start"])
    parts["end"] = np.minimum(parts["end"], named["start"] + named["size"])
    parts["reads"] &= ~named["writes"]
    parts["writes"] &= named["writes"]
    return indices, parts[(parts["start"] < parts["end"]) & (parts["reads"] | parts["writes"])]


def _heap_rows(blocks: Sequence[Block], influence: Influence | None) -> Iterator[tuple[int, ...]]:
    """`free` reads its block too: it fails if that is already free."""
    for address, size, allocation, frees in blocks:
        yield address, address + size, allocation.last, allocation.thread, FAR, False, True, True
        for call in frees:
            distance = influence.distances[call.last] if influence and call.result is None else FAR
            yield address, address + size, call.first, call.thread, distance, call.result is None, True, False


def _declared(run: Analysis) -> Array:
    """The start and end of each of own code's globals and blocks."""
    fixed = [(one.address, one.address + one.type.size) for one in run.globals if one.address]
    blocks = (block for block in run.blocks if run.history.is_direct(block.allocation.first))
    allocated = [(block.address, block.address + block.size) for block in blocks]
    return np.array(fixed + allocated, np.int64).reshape(-1, 2)


def _uses_of_locks(history: History, rows: Array, calls: Array) -> Array:
    """That a lock is read at all matters where its memory is freed, or not yet set up."""
    subjects = np.array([*(call.subject * (call.role in SYNCHRONISING) for call in history.calls), 0], np.uint64)
    uses = rows[(rows["start"] == subjects.view(np.int64)[calls]) & rows["reads"]]
    uses["writes"] = False
    return uses


def _even_out_calls(history: History, rows: Array) -> None:
    """To the programmer a library call is one read and one write. Each is as close as its closest part."""
    sites = history.nesting["site"][rows["step"]].astype(np.int64)
    chosen = np.flatnonzero((sites != rows["step"]) & ~rows["allocates"])
    calls, numbers = np.unique(2 * sites[chosen] + rows["writes"][chosen], return_inverse=True)
    closest = np.full(len(calls), FAR, np.int32)
    np.minimum.at(closest, numbers, rows["distance"][chosen])
    rows["distance"][chosen] = closest[numbers]


def visible_accesses(run: Analysis, pages: Array, summaries: Summaries, influence: Influence | None) -> Array:
    """VISIBLE rows in these pages, by step."""
    history = run.history
    rows = _raw(history, pages, influence)
    calls = history.nesting["call"][rows["step"]]
    is_own = history.nesting["site"][rows["step"]] == rows["step"]
    summarised = [call for call in summarised_calls(history.trace, summaries) if not history.call_at(call.first_step)]
    replaced, parts = _clipped(rows, summarised)
    is_plain = calls == NONE
    is_plain[replaced] = False
    is_direct = history.nesting["caller"][parts["step"]] <= history.nesting["site"][parts["step"]]
    own = np.concatenate([rows[is_plain & is_own], parts[is_direct]])
    heap = np.array([*_heap_rows(run.blocks, influence)], VISIBLE)
    others = np.concatenate([rows[is_plain & ~is_own], parts[~is_direct], heap, _uses_of_locks(history, rows, calls)])
    starts, ends = _declared(run).T
    is_ours = _overlap(others["start"], others["end"], np.append(own["start"], starts), np.append(own["end"], ends))
    visible = np.concatenate([own, others[is_ours]])
    _even_out_calls(history, visible)
    return visible[np.argsort(visible["step"], kind="stable")]
