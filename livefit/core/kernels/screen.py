"""Turn raw rows into a block of columns, and decide which of them count.

`layout` names a block's columns. The loops run down them without branching, so that they vectorise.
"""

import math
from typing import TypeAlias

import numpy as np

from livefit.core import transforms
from livefit.core.kernels.jit import allocating, inner
from livefit.core.layout import (
    ABSURD,
    FUTURE,
    HIGH,
    INFINITE,
    LARGEST,
    LOW,
    MISSING,
    OFFSET,
    OUT_OF_RANGE,
    OUTSIDE_DOMAIN,
    RAW_X,
    RAW_Y,
    REASONS,
    SENTINELS,
    TIMES,
    TRANSFORM,
    USABLE,
    WEIGHTS,
    ZERO_WEIGHT,
    Floats,
)

BLOCK_ROWS = 1024

# x, y, weight and at. The last two are empty if the caller gave none.
RawRows: TypeAlias = tuple[Floats, Floats, Floats, Floats]

_LEAST_WEIGHT = math.ulp(0.0)

_transform = inner(transforms.apply)


@allocating
def new_block(p: int, m: int, rows: int, spare: int = 0) -> Floats:
    # The extra width keeps the columns from sharing cache sets.
    return np.empty((m + RAW_X + p, min(rows, BLOCK_ROWS) + 8 + spare))


@inner
def copy_column(source: Floats, default: float, column: Floats) -> None:
    if len(source):
        for i in range(len(column)):
            column[i] = source[i]
    else:
        for i in range(len(column)):
            column[i] = default


@inner
def _require(column: Floats, low: float, high: float, outside: float, reasons: Floats) -> None:
    """Give a reason to the rows outside [low, high] that have none yet."""
    for i in range(len(column)):
        value = column[i]
        reason = float(USABLE) if (low <= value) & (value <= high) else outside
        reason = float(ABSURD) if abs(value) > LARGEST else reason
        reason = float(INFINITE) if abs(value) == math.inf else reason
        reason = float(MISSING) if value != value else reason
        reasons[i] = reason if reasons[i] == USABLE else reasons[i]


@inner
def _require_computed(column: Floats, not_finite: float, reasons: Floats) -> None:
    for i in range(len(column)):
        reason = float(ABSURD) if abs(column[i]) < math.inf else not_finite
        keep = (reasons[i] != USABLE) | (abs(column[i]) <= LARGEST)
        reasons[i] = reasons[i] if keep else reason


@inner
def _screen_column(raw: Floats, rule: Floats, column: Floats, reasons: Floats) -> None:
    for sentinel in rule[SENTINELS:]:
        for i in range(len(raw)):
            is_missing = (raw[i] == sentinel) & (reasons[i] == USABLE)
            reasons[i] = float(MISSING) if is_missing else reasons[i]
    _require(raw, rule[LOW], rule[HIGH], float(OUT_OF_RANGE), reasons)
    code, offset = int(rule[TRANSFORM]), rule[OFFSET]
    if code == transforms.IDENTITY:
        for i in range(len(raw)):
            column[i] = raw[i] - offset
    else:
        for i in range(len(raw)):
            column[i] = _transform(code, raw[i] - offset)
        _require_computed(column, float(OUTSIDE_DOMAIN), reasons)


@inner
def screen(
    rules: Floats, horizon: float, m: int, rows: RawRows, start: int, n: int, block: Floats
) -> None:
    """Fill the block from n rows. Its REASONS column says USABLE, or why to skip the row.

    No row may be dated after `horizon`.
    """
    x, y, weight, at = rows
    p, stop = x.shape[1], start + n
    reasons, raw_y = block[m + REASONS, :n], block[m + RAW_Y, :n]
    copy_column(y[:0], float(USABLE), reasons)
    for j in range(p):
        raw = block[m + RAW_X + j, :n]
        copy_column(x[start:stop, j], 0.0, raw)
        _screen_column(raw, rules[j], block[j, :n], reasons)
    for j in range(p, m - 1):  # Only a polynomial has more terms than predictors.
        for i in range(n):
            block[j, i] = block[j - 1, i] * block[0, i]
        _require_computed(block[j, :n], float(ABSURD), reasons)
    copy_column(y[start:stop], 0.0, raw_y)
    _screen_column(raw_y, rules[p], block[m - 1, :n], reasons)

    weights, times = block[m + WEIGHTS, :n], block[m + TIMES, :n]
    copy_column(weight[start:stop], 1.0, weights)
    if len(weight):
        _require(weights, _LEAST_WEIGHT, LARGEST, float(ZERO_WEIGHT), reasons)
    copy_column(at[start:stop], -math.inf, times)
    if len(at):
        _require(times, -LARGEST, horizon, float(FUTURE), reasons)
