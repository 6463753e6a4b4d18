"""Cut a stream into the consecutive blocks that robust inference leaves out in turn.

A block is full at counters[SIZE] usable rows, however they arrive. When all are full, neighbours
merge and that size doubles.
"""

from typing import NamedTuple

from livefit.core.kernels.bulk import Workspace, cut, learn_rows
from livefit.core.kernels.entries import entry
from livefit.core.kernels.jit import inner, pasted
from livefit.core.kernels.summary import COUNT, Summary, assign, clear, merge_into
from livefit.core.numerics.arrays import Floats, Ints, Matrix, Vector
from livefit.core.numerics.screening import Batch, Design

USED, SIZE = range(2)
NOT_KEPT = -1  # In place of the number of blocks in use.
MOST_BLOCKS = 16


class BlockArrays(NamedTuple):
    counters: Vector
    summaries: Matrix  # One for each block, and one more to work in. None if the option is off.


@inner
def clear_blocks(blocks: BlockArrays) -> None:
    blocks.counters[USED], blocks.counters[SIZE] = 0 if len(blocks.summaries) else NOT_KEPT, 1


@inner
def _room(blocks: BlockArrays) -> int:
    """How many rows the last block takes, or if it is full, the next."""
    used, size = int(blocks.counters[USED]), blocks.counters[SIZE]
    if used and blocks.summaries[used - 1, COUNT] < size:
        return int(size - blocks.summaries[used - 1, COUNT])
    return int(size if used < MOST_BLOCKS else 2 * size)


@inner
def _halve(blocks: BlockArrays, p: int, m: int, row: Floats) -> None:
    counters, summaries = blocks
    used = int(counters[USED])
    for i in range(0, used, 2):
        pair = Summary(summaries[i // 2], p, m)
        assign(pair, summaries[i])
        if i + 1 < used:
            merge_into(pair, summaries[i + 1], row)
    counters[USED] = (used + 1) // 2
    counters[SIZE] *= 2


@pasted
def _append(blocks: BlockArrays, piece: Summary, row: Floats) -> None:
    """Add the summary of at most `_room` rows."""
    counters, summaries = blocks
    values, p, m = piece
    used = int(counters[USED])
    if values[COUNT] == 0:
        return
    if used and summaries[used - 1, COUNT] < counters[SIZE]:
        merge_into(Summary(summaries[used - 1], p, m), values, row)
        return
    if used == MOST_BLOCKS:
        _halve(blocks, p, m, row)
    assign(Summary(summaries[int(counters[USED])], p, m), values)
    counters[USED] += 1


@pasted
def learn_in_blocks(
    summary: Summary,
    blocks: BlockArrays,
    skipped: Ints,
    design: Design,
    batch: Batch,
    space: Workspace,
) -> int:
    """Summarise the rows once, for both the summary and any blocks. Returns the rows skipped."""
    kept, start, skips = blocks.counters[USED] != NOT_KEPT, 0, 0
    piece = Summary(blocks.summaries[MOST_BLOCKS], design.p, design.m) if kept else summary
    while start < len(batch.y):
        stop = start + (_room(blocks) if kept else len(batch.y))
        if kept:
            clear(piece)
        skips += learn_rows(piece, skipped, design, cut(batch, start, stop), space)
        if kept:
            merge_into(summary, piece.values, space.row)
            _append(blocks, piece, space.row)
        start = stop
    return skips


@entry
def merge_tiles(summary: Summary, blocks: BlockArrays, tiles: Matrix) -> int:
    """Add consecutive summaries, up to the first that straddles two blocks. Returns how many."""
    values, p, m = summary
    row, kept, total = values[:m].copy(), blocks.counters[USED] != NOT_KEPT, values[COUNT]
    for tile in tiles:
        total += tile[COUNT]
    # Going straight to the final size leaves the fewest edges to straddle.
    while kept and total > MOST_BLOCKS * blocks.counters[SIZE]:
        _halve(blocks, p, m, row)
    for i in range(len(tiles)):
        if kept:
            if tiles[i, COUNT] > _room(blocks):
                return i
            _append(blocks, Summary(tiles[i], p, m), row)
        merge_into(summary, tiles[i], row)
    return len(tiles)
