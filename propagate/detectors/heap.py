"""The live blocks of one run's heap, from its calls of `malloc` and its kin.

An argument is taken from the first step that touches it, since a trace holds no memory but what steps touch.
"""

from propagate.allocators import ALLOCATES, ALLOCATES_ALIGNED, ALLOCATES_ARRAY, ALLOCATORS, FREES, REALLOCATES
from tracer.binary.program import Program
from tracer.compiled import Array, Record, compiled, inlined, layout, low_bytes

HIDES = FREES + 1  # it gives out memory in a way that is not followed
_ALLOCATORS = ALLOCATORS | {
    "valloc": ALLOCATES,
    "_malloc_r": ALLOCATES_ALIGNED,  # newlib's own functions call this, which also takes its size second
    "posix_memalign": HIDES,
    "pvalloc": HIDES,
    "malloc_usable_size": HIDES,
    "_realloc_r": HIDES,
    "sbrk": HIDES,
}
_FIRST, _SECOND = range(2)

BLOCK = layout(start="i8", end="i8", number="i8")
CONVENTION = layout(words=("i8", 2), pushed="i8", pointer_size="i8", result_word="i8")  # a word of 0 is on the stack
HEAP = layout(count="i8", made="i8", lowest="i8", is_hidden="?")  # nothing below `lowest` is judged
# One that a thread is making, unless `kind` is 0. `made` is the heap's when it began.
ALLOCATOR_CALL = layout(
    kind="i8", made="i8", stack_pointer="i8", places=("i8", 2), arguments=("i8", 2), unseen="i8", result="i8"
)


def allocators(program: Program) -> dict[int, int]:
    """The kind of each, by its address."""
    return {
        module.run_time(symbol.start): _ALLOCATORS[symbol.linker_name]
        for module in program.modules
        for symbol in module.symbols.functions_linked_as("|".join(_ALLOCATORS))
    }


@inlined
def _blocks_up_to(heap: Record, blocks: Array, address: int) -> int:
    low, high = 0, heap.count
    while low < high:
        middle = (low + high) >> 1
        if blocks[middle].start <= address:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def is_live(heap: Record, blocks: Array, address: int, end: int) -> bool:
    if heap.is_hidden or not heap.lowest or address < heap.lowest:
        return True
    count = _blocks_up_to(heap, blocks, address)
    return count > 0 and end <= blocks[count - 1].end


@compiled
def _remove(heap: Record, blocks: Array, start: int, made: int) -> None:
    """Only one of the first `made`: another thread may have been given its place before `free` returns."""
    count = _blocks_up_to(heap, blocks, start)
    if count and blocks[count - 1].start == start and blocks[count - 1].number < made:
        for n in range(count, heap.count):
            blocks[n - 1] = blocks[n]
        heap.count -= 1


@compiled
def _add(heap: Record, blocks: Array, start: int, size: int) -> None:
    place = _blocks_up_to(heap, blocks, start - 1)
    while place < heap.count and blocks[place].start < start + max(size, 1):  # it was freed unseen
        _remove(heap, blocks, blocks[place].start, heap.made)
    for n in range(heap.count, place, -1):
        blocks[n] = blocks[n - 1]
    blocks[place].start, blocks[place].end, blocks[place].number = start, start + size, heap.made
    heap.made += 1
    heap.count, heap.lowest = heap.count + 1, min(heap.lowest, start) if heap.lowest else start


@inlined
def enter_allocator(heap: Record, call: Record, convention: Record, kind: int, stack_pointer: int) -> None:
    if kind == HIDES:
        heap.is_hidden |= heap.lowest != 0  # before the first block, it is start-up taking room for thread-locals
        return
    call.kind, call.stack_pointer, call.result, call.made = kind, stack_pointer, 0, heap.made
    call.unseen = 1 << _FIRST | (kind not in (ALLOCATES, FREES)) << _SECOND
    for n in (_FIRST, _SECOND):
        on_stack = stack_pointer + convention.pushed + n * convention.pointer_size
        call.places[n] = convention.words[n] if convention.words[n] else on_stack


@inlined
def watch_allocator(call: Record, convention: Record, cell: Record) -> None:
    if cell.where == convention.result_word:
        call.result = cell.after
    if call.unseen:
        for n in (_FIRST, _SECOND):
            if call.unseen >> n & 1 and cell.where == call.places[n]:
                call.unseen, call.arguments[n] = call.unseen ^ 1 << n, cell.before & low_bytes(convention.pointer_size)


@compiled
def leave_allocator(heap: Record, call: Record, blocks: Array) -> None:
    kind, first, second, call.kind = call.kind, call.arguments[_FIRST], call.arguments[_SECOND], 0
    size = first if kind == ALLOCATES else first * second if kind == ALLOCATES_ARRAY else second
    if call.unseen or heap.count == len(blocks):
        heap.is_hidden |= kind != FREES and call.result != 0
        return
    if kind == FREES or (kind == REALLOCATES and (call.result != 0 or size == 0)):
        _remove(heap, blocks, first, call.made)
    if kind != FREES and call.result:
        _add(heap, blocks, call.result, size)
