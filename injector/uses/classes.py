"""Pruning by definition and use.

Between one use of some bits and the next, the golden run neither sees nor changes them. So a transient fault in them
ends alike at whichever of those steps it strikes, and is benign if the next use only overwrites them.
"""

from collections.abc import Iterator

import numpy as np

from injector.golden_run import GoldenRun
from injector.uses.stream import EVERY_WORD, uses_in_order
from injector.uses.timeline import Timeline
from tracer.compiled import Array, entry, inlined, layout

# The part of a cell that lies in one word. A cell is the bits that a fault changes.
PIECE = layout(word="i8", bits="i8", cell="i8", erasable="?")  # overwriting the piece ends any fault in the cell
# The faults in one cell at `weight` chosen steps, of which `step` is the last.
CLASS = layout(cell="i8", weight="i8", step="i8", is_live="?")
_CLASSES_A_BLOCK = 1 << 16


@inlined
def first_piece(pieces: Array, word: int) -> int:
    """Pieces are sorted by word."""
    low, high = 0, len(pieces)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if pieces[middle].word < word else (low, middle)
    return low


@entry
def _cut(
    uses: Array, first: int, ranks: Array, latest: Array, pieces: Array, opened: Array, classes: Array
) -> tuple[int, int]:
    """From the `first` use until `classes` may be full. Returns the next use, and how many classes it has closed.

    `ranks` counts the chosen steps up to each use, and `latest` is the last of those. `opened` is each cell's rank.
    """
    count = 0
    for n in range(first, len(uses)):
        if count + len(pieces) > len(classes):
            return n, count
        use = uses[n]
        index = 0 if use.word == EVERY_WORD else first_piece(pieces, use.word)
        while index < len(pieces) and use.word in (EVERY_WORD, pieces[index].word):
            piece = pieces[index]
            if piece.bits & use.bits and opened[piece.cell] < ranks[n]:
                closed = classes[count]
                closed.cell, closed.weight, closed.step = piece.cell, ranks[n] - opened[piece.cell], latest[n]
                closed.is_live = not (use.writes and piece.erasable and piece.bits & ~use.bits == 0)
                opened[piece.cell] = ranks[n]
                count += 1
            index += 1
    return len(uses), count


def classes_of(
    golden: GoldenRun, timeline: Timeline, in_memory: bool, pieces: Array, lasting: Array
) -> Iterator[Array]:
    """Blocks of CLASS rows, in the order of their steps. `lasting` says which cells matter even if never used again."""
    opened, room = np.zeros(len(lasting), np.int64), np.empty(len(pieces) + _CLASSES_A_BLOCK, CLASS)
    for chunk, uses in enumerate(uses_in_order(golden, in_memory)):
        ranks = timeline.ranks_through(chunk, uses["step"])
        latest, done = timeline.steps_at(np.maximum(ranks - 1, 0)), 0
        while done < len(uses):
            done, count = _cut(uses, done, ranks, latest, pieces, opened, room)
            yield room[:count].copy()
    cells = np.flatnonzero(opened < timeline.count)
    last = np.empty(len(cells), CLASS)
    last["cell"], last["weight"], last["is_live"] = cells, timeline.count - opened[cells], lasting[cells]
    last["step"] = timeline.steps_at(np.array([timeline.count - 1]))
    yield last
