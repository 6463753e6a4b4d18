"""Screen raw rows and fold them into a summary."""

import math

import numpy as np

from livefit.core.kernels.blocks import extremes, magnitude, summarise_block, summarise_line
from livefit.core.kernels.jit import (
    allocating,
    inner,
    pasted,
)
from livefit.core.kernels.screen import BLOCK_ROWS, RawRows, new_block, screen
from livefit.core.kernels.summary import (
    add_row,
    factor_start,
    merge_into,
    range_start,
    summary_size,
)
from livefit.core.layout import (
    LARGEST,
    LAST_AT,
    RAW_X,
    REASONS,
    TIMES,
    USABLE,
    WEIGHTS,
    Floats,
    Ints,
)

Space = tuple[Floats, Floats, Floats]

_LINE_ROWS = 8192
_FEWEST_FOR_BLOCK = 8
_FEWEST_FOR_LINE = 64


@inner
def _drop_skipped(block: Floats, m: int, n: int, skipped: Ints) -> int:
    """Count the rows to skip and fill their places from the end. Returns how many rows remain."""
    reasons = block[m + REASONS]
    for i in range(n - 1, -1, -1):
        if reasons[i] != USABLE:
            skipped[int(reasons[i])] += 1
            n -= 1
            for j in range(len(block)):
                block[j, i] = block[j, n]
    return n


@pasted
def _add_block(
    summary: Floats, p: int, m: int, block: Floats, n: int, part: Floats, row: Floats
) -> None:
    if n < _FEWEST_FOR_BLOCK:
        for i in range(n):
            add_row(summary, p, m, block, i, row)
        return
    summarise_block(block, m, n, block[m + WEIGHTS, :n], part)
    part[LAST_AT] = extremes(block[m + TIMES, :n])[1]
    for j in range(p):
        low, high = extremes(block[m + RAW_X + j, :n])
        part[range_start(m) + j], part[range_start(m) + p + j] = low, high
    merge_into(summary, part, p, m, row)


@allocating
def new_space(p: int, m: int, rows: int) -> Space:
    """Room to work on so many rows: a row, a summary and a block."""
    return np.empty(m), np.zeros(summary_size(p, m)), new_block(p, m, rows)


@allocating
def learn_rows(
    summary: Floats,
    skipped: Ints,
    rules: Floats,
    m: int,
    plain_line: bool,
    rows: RawRows,
    space: Space,
) -> None:
    """`plain_line` says that there is one term, and that the rules pass any sane value as it is."""
    x, y, weight, at = rows
    p = x.shape[1]
    row, part, block = space
    for start in range(0, len(y), _LINE_ROWS):
        stop = min(start + _LINE_ROWS, len(y))
        if plain_line and stop - start >= _FEWEST_FOR_LINE and not len(weight):
            times = np.ascontiguousarray(at[start:stop])
            points = np.ascontiguousarray(x[start:stop, 0]), np.ascontiguousarray(y[start:stop])
            slope = part[factor_start(m) + 1]  # Of the block before: the best guess.
            if magnitude(times) <= LARGEST and summarise_line(*points, slope, part):
                part[LAST_AT] = extremes(times)[1] if len(times) else -math.inf
                merge_into(summary, part, p, m, row)
                continue
        for first in range(start, stop, BLOCK_ROWS):
            n = min(stop - first, BLOCK_ROWS)
            screen(rules, LARGEST, m, rows, first, n, block)
            _add_block(summary, p, m, block, _drop_skipped(block, m, n, skipped), part, row)
