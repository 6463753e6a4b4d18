"""Cut a stream into the consecutive block summaries that robust inference leaves out in turn.

A block is full at ledger[BLOCK_SIZE] usable rows, however they arrive. When all are full,
neighbours merge and that size doubles.
"""

from livefit.core.kernels import jit
from livefit.core.kernels.jit import entry, inner, pasted
from livefit.core.kernels.learn import learn_rows, new_space
from livefit.core.kernels.sample import pick_rows
from livefit.core.kernels.summary import assign, clear, factor_start, merge_into
from livefit.core.layout import (
    BLOCK_SIZE,
    BLOCKS_USED,
    COUNT,
    LARGEST,
    MOST_BLOCKS,
    Floats,
    Ints,
)


@inner
def _total(counts: Ints) -> int:
    total = 0
    for count in counts:
        total += count
    return total


@inner
def _room(ledger: Floats, blocks: Floats) -> int:
    """How many rows the last block takes, or if it is full, the next."""
    used, size = int(ledger[BLOCKS_USED]), ledger[BLOCK_SIZE]
    if used and blocks[used - 1, COUNT] < size:
        return int(size - blocks[used - 1, COUNT])
    return int(size if used < MOST_BLOCKS else 2 * size)


@inner
def _halve(ledger: Floats, blocks: Floats, p: int, m: int, row: Floats) -> None:
    used = int(ledger[BLOCKS_USED])
    for i in range(0, used, 2):
        assign(blocks[i // 2], blocks[i], p, m)
        if i + 1 < used:
            merge_into(blocks[i // 2], blocks[i + 1], p, m, row)
    ledger[BLOCKS_USED] = (used + 1) // 2
    ledger[BLOCK_SIZE] *= 2


@pasted
def _file(ledger: Floats, blocks: Floats, piece: Floats, p: int, m: int, row: Floats) -> None:
    """Add the summary of at most `_room` rows."""
    used = int(ledger[BLOCKS_USED])
    if piece[COUNT] == 0:
        return
    if used and blocks[used - 1, COUNT] < ledger[BLOCK_SIZE]:
        merge_into(blocks[used - 1], piece, p, m, row)
        return
    if used == MOST_BLOCKS:
        _halve(ledger, blocks, p, m, row)
    assign(blocks[int(ledger[BLOCKS_USED])], piece, p, m)
    ledger[BLOCKS_USED] += 1


@entry(
    jit.VECTOR,
    jit.COUNTS,
    jit.VECTOR,
    jit.MATRIX,
    jit.MATRIX,
    jit.MATRIX,
    jit.INTEGER,
    jit.FLAG,
    *jit.ROWS,
)
def learn(
    summary: Floats,
    skipped: Ints,
    ledger: Floats,
    blocks: Floats,
    sample: Floats,
    rules: Floats,
    m: int,
    plain_line: bool,
    x: Floats,
    y: Floats,
    weight: Floats,
    at: Floats,
) -> int:
    """Add rows to the summary, and to the blocks and the sample unless those are empty arrays.

    Returns how many rows were skipped.
    """
    p, before, start = x.shape[1], _total(skipped), 0
    row, part, block = space = new_space(p, m, len(y))
    part[factor_start(m) + 1] = summary[factor_start(m) + 1]
    piece = blocks[MOST_BLOCKS] if len(blocks) else summary
    while start < len(y):
        cut = slice(start, start + (_room(ledger, blocks) if len(blocks) else len(y)))
        if len(blocks):
            clear(piece, p, m)
        learn_rows(
            piece, skipped, rules, m, plain_line, (x[cut], y[cut], weight[cut], at[cut]), space
        )
        if len(blocks):
            merge_into(summary, piece, p, m, row)
            _file(ledger, blocks, piece, p, m, row)
        start = cut.stop
    skips = _total(skipped) - before
    if len(sample):
        pick_rows(ledger, sample, False, rules, LARGEST, m, (x, y, weight, at), skips, block)
    return skips


@entry(jit.VECTOR, jit.VECTOR, jit.MATRIX, jit.MATRIX, jit.INTEGER, jit.INTEGER)
def file_tiles(
    summary: Floats, ledger: Floats, blocks: Floats, tiles: Floats, p: int, m: int
) -> int:
    """Add consecutive summaries, up to the first that straddles two blocks. Returns how many."""
    row = summary[:m].copy()
    if len(blocks):
        # Going straight to the final size leaves the fewest edges to straddle.
        total = summary[COUNT]
        for tile in tiles:
            total += tile[COUNT]
        while total > MOST_BLOCKS * ledger[BLOCK_SIZE]:
            _halve(ledger, blocks, p, m, row)
    for i in range(len(tiles)):
        if len(blocks):
            if tiles[i, COUNT] > _room(ledger, blocks):
                return i
            _file(ledger, blocks, tiles[i], p, m, row)
        merge_into(summary, tiles[i], p, m, row)
    return len(tiles)
