"""Screen raw rows and fold them into a summary."""

import math

import numpy as np

from livefit.core.kernels.blocks import extremes, magnitude, summarise_block, summarise_line
from livefit.core.kernels.jit import (
    COLUMN,
    COUNTS,
    FLAG,
    INTEGER,
    MATRIX,
    TABLE,
    VECTOR,
    entry,
    inner,
)
from livefit.core.kernels.screen import RAW_X, REASONS, TIMES, WEIGHTS, screen
from livefit.core.kernels.summary import add_row, add_summary, factor_start, range_start, widen
from livefit.core.layout import COUNT, LARGEST, LAST_AT, USABLE, Floats, Ints

_BLOCK_ROWS = 1024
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


@inner
def _add_singly(summary: Floats, p: int, m: int, block: Floats, i: int, row: Floats) -> None:
    for j in range(m):
        row[j] = block[j, i]
    add_row(summary, m, row, block[m + WEIGHTS, i])
    summary[LAST_AT] = max(summary[LAST_AT], block[m + TIMES, i])
    for j in range(p):
        widen(summary, p, m, j, block[m + RAW_X + j, i], block[m + RAW_X + j, i])


@inner
def _add_block(
    summary: Floats, p: int, m: int, block: Floats, n: int, part: Floats, row: Floats
) -> None:
    if n < _FEWEST_FOR_BLOCK:
        for i in range(n):
            _add_singly(summary, p, m, block, i, row)
        return
    summarise_block(block, m, n, block[m + WEIGHTS, :n], part)
    part[LAST_AT] = extremes(block[m + TIMES, :n])[1]
    for j in range(p):
        low, high = extremes(block[m + RAW_X + j, :n])
        part[range_start(m) + j], part[range_start(m) + p + j] = low, high
    add_summary(summary, part, p, m, row)


@entry(VECTOR, COUNTS, MATRIX, INTEGER, FLAG, TABLE, COLUMN, COLUMN, COLUMN)
def learn(
    summary: Floats,
    skipped: Ints,
    rules: Floats,
    m: int,
    plain_line: bool,
    x: Floats,
    y: Floats,
    weight: Floats,
    at: Floats,
) -> int:
    """Returns how many rows were skipped.

    `plain_line` says that there is one term, and that the rules pass any sane value as it is.
    """
    p, before = x.shape[1], summary[COUNT]
    row, part = np.empty(m), np.empty(len(summary))
    # The extra width keeps the columns from sharing cache sets.
    block = np.empty((m + RAW_X + p, min(len(y), _BLOCK_ROWS) + 8))
    start = 0
    while start < len(y):
        n = min(len(y) - start, _LINE_ROWS)
        if plain_line and n >= _FEWEST_FOR_LINE and not len(weight):
            cut = slice(start, start + n)
            times = np.ascontiguousarray(at[cut])
            points = np.ascontiguousarray(x[cut, 0]), np.ascontiguousarray(y[cut])
            slope = summary[factor_start(m) + 1]
            if magnitude(times) <= LARGEST and summarise_line(*points, slope, part):
                part[LAST_AT] = extremes(times)[1] if len(times) else -math.inf
                add_summary(summary, part, p, m, row)
                start += n
                continue
        stop = start + n
        while start < stop:
            n = min(stop - start, _BLOCK_ROWS)
            screen(rules, m, (x, y, weight, at), start, n, block)
            _add_block(summary, p, m, block, _drop_skipped(block, m, n, skipped), part, row)
            start += n
    return len(y) - int(summary[COUNT] - before)
