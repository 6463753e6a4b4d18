"""Reduce a summary to an estimate."""

import math

import numpy as np

from livefit.core import estimate as e
from livefit.core.kernels.jit import (
    FLAG,
    INTEGER,
    VECTOR,
    entry,
    inlined,
    inner,
    product,
    product_error,
)
from livefit.core.kernels.summary import TINY, factor_start, range_start, rotate_in, two_sum
from livefit.core.layout import COUNT, LAST_AT, LOG_WEIGHT, MEANS, WEIGHT, Floats

# A term is collinear if no more of it is left, once those before it are projected out, than this
# share of its spread, or than the rounding of the values themselves.
_COLLINEAR = 1e-10
_ROUNDING = 8 * 2.0**-52

offsets = inner(e.offsets)


@inlined
def element(summary: Floats, m: int, i: int, j: int) -> float:
    """D[i] if i == j, else U[i, j]."""
    return summary[factor_start(m) + i * m - i * (i - 1) // 2 + j - i]  # type: ignore[no-any-return]


@inlined
def _sum_of_squares(summary: Floats, m: int, j: int) -> float:
    total = element(summary, m, j, j)
    for i in range(j):
        total += element(summary, m, i, i) * element(summary, m, i, j) * element(summary, m, i, j)
    return total


@inlined
def _describe(summary: Floats, p: int, m: int, out: Floats) -> None:
    """Fill in what exists whether or not there is a fit, and make the rest NaN."""
    _, mean_x, sxx, _, at_fault, _, low, _, size = offsets(p, m - 1)
    for i in range(size):
        out[i] = 0.0 if at_fault <= i < at_fault + m - 1 else math.nan
    out[e.N] = out[e.EFFECTIVE_N] = summary[COUNT]
    out[e.WEIGHT], out[e.LOG_WEIGHT] = summary[WEIGHT], summary[LOG_WEIGHT]
    if summary[COUNT] == 0:
        return
    if summary[LAST_AT] > -math.inf:
        out[e.LAST_AT] = summary[LAST_AT]
    for j in range(m - 1):
        out[mean_x + j], out[sxx + j] = summary[MEANS + j], _sum_of_squares(summary, m, j)
    out[e.MEAN_Y], out[e.SYY] = summary[MEANS + m - 1], _sum_of_squares(summary, m, m - 1)
    out[e.SXY] = element(summary, m, 0, 0) * element(summary, m, 0, m - 1)
    for j in range(2 * p):
        out[low + j] = summary[range_start(m) + j]


@inlined
def _express(summary: Floats, m: int, j: int, shares: Floats) -> None:
    """Back-substitute: the coefficients of column j on the columns before it."""
    for i in range(j - 1, -1, -1):
        share = element(summary, m, i, j)
        for later in range(i + 1, j):
            share -= element(summary, m, i, later) * shares[later]
        shares[i] = share


@inlined
def _find_fault(summary: Floats, p: int, m: int, intercept: bool, row: Floats, out: Floats) -> int:
    """Mark the first term that adds nothing, and those that it repeats. Returns the status."""
    _, mean_x, sxx, _, at_fault, _, _, _, _ = offsets(p, m - 1)
    for j in range(m - 1):
        _express(summary, m, j, row)
        row[j] = 1.0
        rounding = 0.0  # All in squares: roots would take a fifth of the time of scoring a row.
        for i in range(j + 1):
            norm = out[sxx + i] + out[e.WEIGHT] * out[mean_x + i] ** 2
            rounding += (j + 1) * _ROUNDING * row[i] * (_ROUNDING * row[i] * norm)
        left = element(summary, m, j, j)
        if left >= TINY and left > max(_COLLINEAR**2 * out[sxx + j], rounding):
            continue
        out[at_fault + j] = 1.0
        size = math.sqrt(out[sxx + j] if intercept else norm)
        if size * size < TINY or size <= _ROUNDING * math.sqrt(norm) or j == 0:
            return e.CONSTANT_X
        for i in range(j):
            if abs(row[i]) * math.sqrt(_sum_of_squares(summary, m, i)) > 1e-6 * size:
                out[at_fault + i] = 1.0
        return e.COLLINEAR
    return e.OK


@inlined
def _place_line(summary: Floats, m: int, out: Floats) -> None:
    """The fitted value at the centre and at zero. The latter cancels, so it is compensated."""
    high, low = summary[MEANS + m - 1], summary[MEANS + 2 * m - 1]
    for j in range(m - 1):
        low -= out[e.SLOPES + j] * summary[MEANS + m + j]
    out[e.LEVEL] = high + low
    for j in range(m - 1):
        slope, mean = out[e.SLOPES + j], summary[MEANS + j]
        high, lost = two_sum(high, -product(slope, mean))
        low += lost - product_error(slope, mean)
    out[e.INTERCEPT] = high + low


@inlined
def _fill_root(summary: Floats, m: int, intercept: bool, row: Floats, root: Floats) -> None:
    """A square root of the inverse of X'WX, for the columns [1, terms - centre]."""
    for i in range(m * m):
        root[i] = 0.0
    if intercept:
        root[0] = 1 / math.sqrt(summary[WEIGHT])
    for j in range(m - 1):
        _express(summary, m, j, row)
        row[j] = -1.0
        scale = 1 / math.sqrt(element(summary, m, j, j))
        for i in range(j + 1):
            root[(j + 1) * m + i + 1] = -row[i] * scale
            if intercept:  # The centre is only the high part of the mean.
                root[(j + 1) * m] += row[i] * scale * summary[MEANS + m + i]


@inlined
def solve_into(summary: Floats, p: int, m: int, intercept: bool, row: Floats, out: Floats) -> None:
    """Write the estimate to `out`. Without an intercept, `summary` is overwritten."""
    k = m - 1
    _, _, _, explained, _, root, low, _, _ = offsets(p, k)
    _describe(summary, p, m, out)
    df = summary[COUNT] - k - intercept
    out[e.DF_RESID], out[e.STATUS] = max(df, 0.0), e.TOO_FEW_POINTS
    if df < 0:
        return
    if not out[e.SYY] < math.inf:
        out[e.STATUS] = e.OVERFLOW
        return
    if not intercept:
        for j in range(m):
            row[j] = summary[MEANS + j]
        rotate_in(summary, m, row, summary[WEIGHT])
    out[e.STATUS] = _find_fault(summary, p, m, intercept, row, out)
    if out[e.STATUS] != e.OK:
        return

    _express(summary, m, k, out[e.SLOPES :])
    if intercept:
        _place_line(summary, m, out)
    else:
        out[e.LEVEL] = out[e.INTERCEPT] = 0.0
    _fill_root(summary, m, intercept, row, out[root:low])
    ssr = 0.0
    for j in range(k):
        share = element(summary, m, j, k)
        out[explained + j] = element(summary, m, j, j) * share * share
        ssr += out[explained + j]
    if df == 0:
        out[e.SSE], out[e.STATUS] = 0.0, e.TOO_FEW_POINTS
        return
    out[e.SSE] = element(summary, m, k, k)
    out[e.MSE] = out[e.SSE] / df
    out[e.F] = ssr / k / out[e.MSE]
    if ssr + out[e.SSE] == 0:
        out[e.STATUS] = e.CONSTANT_Y
        for j in range(k):  # What is left of a forgotten slope would test as certain.
            out[e.SLOPES + j] = 0.0


@entry(VECTOR, INTEGER, INTEGER, FLAG, VECTOR)
def solve(summary: Floats, p: int, m: int, intercept: bool, out: Floats) -> None:
    solve_into(summary.copy(), p, m, intercept, np.empty(m), out)
