"""The mergeable summary of weighted rows: add a row, or add another summary.

Beside counts and ranges it holds the means and the square-root-free factor of the centred columns
[terms, y]: their cross products are U'DU, with D diagonal and U unit upper triangular. Row i of the
factor stores D[i], then U[i, i+1:]. For a line that is (Sxx, slope, SSE).

W. M. Gentleman (1973), Least squares computations by Givens transformations without square roots.
A. J. Miller (1992), Algorithm AS 274.
"""

import math

from livefit.core import layout
from livefit.core.kernels.jit import COLUMN, INTEGER, VECTOR, entry, inlined, inner
from livefit.core.layout import (
    COUNT,
    LAST_AT,
    LOG_WEIGHT,
    MEANS,
    RAW_X,
    TIMES,
    WEIGHT,
    WEIGHTS,
    Floats,
)

# A smaller sum of squares counts as zero: dividing by it could overflow.
TINY = 1e-290

# A row that leaves a pivot less than this share could overflow as it is rotated in.
_SWAMPED = 1e-30

factor_start = inner(layout.factor_start)
range_start = inner(layout.range_start)
summary_size = inner(layout.summary_size)


@inner
def two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum and exactly what the rounding lost (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@inlined
def rotate_in(summary: Floats, m: int, row: Floats, weight: float) -> None:
    """Add weight * row'row to the factor with Givens rotations. Overwrites `row`."""
    pivot = factor_start(m)
    for i in range(m - 1):
        value = row[i]
        gain = weight * value
        grown = summary[pivot] + gain * value
        if gain != 0 and grown >= TINY:
            keep, take = summary[pivot] / grown, gain / grown
            # What is left of the row is the same if it is divided by `value` and weighs more.
            swamps = keep < _SWAMPED
            weight = summary[pivot] * (take * value) if swamps else weight * keep
            summary[pivot] = grown
            for j in range(i + 1, m):
                old, new = summary[pivot + j - i], row[j]
                row[j] = new / value - old if swamps else new - value * old
                # A correction rounds least, but cancels when the row outweighs all before it.
                summary[pivot + j - i] = (
                    old + take * row[j] if keep > 0.5 else keep * old + take * new
                )
        pivot += m - i
    summary[pivot] += weight * row[m - 1] * row[m - 1]


@inlined
def move_mean(summary: Floats, m: int, j: int, high: float, low: float, weight: float) -> float:
    """Move mean j toward high + low, which has this weight. Returns the gap between the two."""
    own_weight = summary[WEIGHT]
    own_high, own_low = summary[MEANS + j], summary[MEANS + m + j]
    gap: float = (high - own_high) + (low - own_low)
    # Start from the heavier side, so that a forgotten spike leaves no rounding behind.
    if weight > own_weight:
        high, low = two_sum(high, low - gap * (own_weight / (own_weight + weight)))
    else:
        high, low = two_sum(own_high, own_low + gap * (weight / (own_weight + weight)))
    summary[MEANS + j], summary[MEANS + m + j] = high, low
    return gap


@inlined
def join_weight(summary: Floats, m: int, gaps: Floats, weight: float) -> None:
    """Take on the weight of a group whose means lay `gaps` away, and the spread that they make."""
    own_weight = summary[WEIGHT]
    summary[WEIGHT] = own_weight + weight
    rotate_in(summary, m, gaps, weight * (own_weight / (own_weight + weight)))


@inlined
def widen(summary: Floats, p: int, m: int, j: int, low: float, high: float) -> None:
    start = range_start(m)
    summary[start + j] = min(summary[start + j], low)
    summary[start + p + j] = max(summary[start + p + j], high)


@inlined
def add_moments(summary: Floats, m: int, block: Floats, i: int, weight: float, row: Floats) -> None:
    """Add row i of a block to the weight, the means and the factor."""
    for j in range(m):
        row[j] = move_mean(summary, m, j, block[j, i], 0.0, weight)
    join_weight(summary, m, row, weight)


@inlined
def tally(summary: Floats, p: int, m: int, block: Floats, i: int) -> None:
    """Add row i of a block to the count, the time and the ranges."""
    summary[COUNT] += 1
    summary[LAST_AT] = max(summary[LAST_AT], block[m + TIMES, i])
    for j in range(p):
        widen(summary, p, m, j, block[m + RAW_X + j, i], block[m + RAW_X + j, i])


@inlined
def add_row(summary: Floats, p: int, m: int, block: Floats, i: int, row: Floats) -> None:
    weight = block[m + WEIGHTS, i]
    if weight != 1:
        summary[LOG_WEIGHT] += math.log(weight)
    tally(summary, p, m, block, i)
    add_moments(summary, m, block, i, weight, row)


@inlined
def clear(summary: Floats, p: int, m: int) -> None:
    for i in range(range_start(m)):
        summary[i] = 0.0
    summary[LAST_AT] = -math.inf
    for j in range(range_start(m), range_start(m) + p):
        summary[j], summary[j + p] = math.inf, -math.inf


@inlined
def assign(summary: Floats, other: Floats, p: int, m: int) -> None:
    for i in range(summary_size(p, m)):
        summary[i] = other[i]


@inlined
def add_summary(summary: Floats, other: Floats, p: int, m: int, row: Floats) -> None:
    """Add the rows of the other factor, and one more for the gap between the means."""
    if other[COUNT] == 0:
        return
    summary[COUNT] += other[COUNT]
    summary[LOG_WEIGHT] += other[LOG_WEIGHT]
    summary[LAST_AT] = max(summary[LAST_AT], other[LAST_AT])
    for j in range(p):
        widen(summary, p, m, j, other[range_start(m) + j], other[range_start(m) + p + j])
    pivot = factor_start(m)
    for i in range(m):
        for j in range(m):
            row[j] = other[pivot + j - i] if j > i else 1.0 * (j == i)
        rotate_in(summary, m, row, other[pivot])
        pivot += m - i
    for j in range(m):
        row[j] = move_mean(summary, m, j, other[MEANS + j], other[MEANS + m + j], other[WEIGHT])
    join_weight(summary, m, row, other[WEIGHT])


@inner
def merge_into(summary: Floats, other: Floats, p: int, m: int, row: Floats) -> None:
    """`add_summary` behind a call, which compiles faster where it is not run once a row."""
    add_summary(summary, other, p, m, row)


@entry(VECTOR, COLUMN, INTEGER, INTEGER)
def merge(summary: Floats, other: Floats, p: int, m: int) -> None:
    # The copies let a summary be merged with itself.
    merge_into(summary, other.copy(), p, m, other[:m].copy())
