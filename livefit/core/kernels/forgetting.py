"""Exponential forgetting, on the record of `layout.empty_record`.

A row of weight w and decay d weighs w d in the first summary and w d^2 in the second. The first
gives A = (X'WX)^-1 and the coefficients, and the second B = X'W^2X. Then the covariance is
sigma^2 A B A, with sigma^2 = SSE / (sum d - tr AB) on (sum d)^2 / sum d^2 - k degrees of freedom.
Decays count from the newest row, so a silence changes nothing until the next one.
"""

import math

import numpy as np

from livefit.core import estimate as e
from livefit.core.kernels.jit import allocating, inlined, inner
from livefit.core.kernels.solve import element, offsets, solve_into
from livefit.core.kernels.summary import (
    TINY,
    add_moments,
    assign,
    clear,
    factor_start,
    merge_into,
    rotate_in,
    summary_size,
    tally,
)
from livefit.core.layout import COUNT, LAST_AT, MEANS, TIMES, WEIGHT, WEIGHTS, Floats

# Fewer degrees of freedom than this are the rounding of none.
_LEAST_DF = 1e-6


@inlined
def _scale(summary: Floats, m: int, decay: float) -> None:
    summary[WEIGHT] *= decay
    pivot = factor_start(m)
    for i in range(m):
        scaled = summary[pivot] * decay
        summary[pivot] = scaled if scaled >= TINY else 0.0
        pivot += m - i


@inlined
def _fade(record: Floats, p: int, m: int, decay: float) -> None:
    size = summary_size(p, m)
    _scale(record, m, decay)
    _scale(record[size:], m, decay * decay)
    record[2 * size] *= decay
    record[2 * size + 1] *= decay * decay


@inner
def decay_over(distance: float, half_life: float) -> float:
    return math.exp2(-distance / half_life)


@inlined
def add_fading(
    record: Floats,
    p: int,
    m: int,
    block: Floats,
    i: int,
    half_life: float,
    step: float,
    row: Floats,
) -> None:
    """`step` is the decay that one row brings, or -1 if the half-life is a time."""
    size, decay = summary_size(p, m), 1.0
    if step < 0:
        elapsed = block[m + TIMES, i] - record[LAST_AT]
        step = decay_over(abs(elapsed), half_life)
        if elapsed < 0:  # A late row arrives already faded.
            decay, step = step, 1.0
    _fade(record, p, m, step)
    tally(record, p, m, block, i)
    weight = block[m + WEIGHTS, i] * decay
    add_moments(record, m, block, i, weight, row)
    add_moments(record[size:], m, block, i, weight * decay, row)
    record[size + COUNT] += 1
    record[2 * size] += decay
    record[2 * size + 1] += decay * decay


@inner
def merge_fading(
    record: Floats, other: Floats, p: int, m: int, half_life: float, row: Floats
) -> None:
    """For a half-life in time. Overwrites `other`."""
    if other[COUNT] == 0:
        return
    size, lead = summary_size(p, m), other[LAST_AT] - record[LAST_AT]
    _fade(record if lead > 0 else other, p, m, decay_over(abs(lead), half_life))
    for start in (0, size):
        merge_into(record[start:], other[start:], p, m, row)
    record[2 * size] += other[2 * size]
    record[2 * size + 1] += other[2 * size + 1]


@allocating
def new_scratch(p: int, m: int) -> Floats:
    """Working space for `solve_record`."""
    return np.empty(summary_size(p, m) + m * m + m)


@inlined
def _sandwich(
    second: Floats, m: int, centre: Floats, intercept: bool, root: Floats, out: Floats, row: Floats
) -> float:
    """With A = root'root and B = G'G, write G A, a root of A B A. Returns tr AB."""
    trace = 0.0
    for i in range(m):
        # G has a row for the second summary's mean, then those of its factor.
        row[0] = 1.0 * (i == 0)
        for j in range(m - 1):
            if i == 0:
                row[j + 1] = (second[MEANS + j] - intercept * centre[j]) + second[MEANS + m + j]
            else:
                row[j + 1] = element(second, m, i - 1, j) if j >= i else 1.0 * (j == i - 1)
        scale = math.sqrt(element(second, m, i - 1, i - 1) if i else second[WEIGHT])
        for j in range(m):
            out[i * m + j] = 0.0
        for r in range(m):
            along = 0.0
            for j in range(m):
                along += root[r * m + j] * (scale * row[j])
            trace += along * along
            for j in range(m):
                out[i * m + j] += along * root[r * m + j]
    return trace


@inlined
def _wald(root: Floats, slopes: Floats, p: int, m: int, factor: Floats, row: Floats) -> float:
    """slopes' V^-1 slopes, where V is the slopes' part of root'root."""
    clear(factor, p, m)
    for i in range(m):
        for j in range(m):
            row[j] = root[i * m + j + 1] if j < m - 1 else 0.0
        rotate_in(factor, m, row, 1.0)
    total = 0.0
    for j in range(m - 1):
        row[j] = slopes[j]
        for i in range(j):
            row[j] -= element(factor, m, i, j) * row[i]
        total += row[j] / element(factor, m, j, j) * row[j]
    return total


@inlined
def _widen_for_decay(
    record: Floats, p: int, m: int, intercept: bool, scratch: Floats, out: Floats
) -> None:
    size, k = summary_size(p, m), m - 1
    slopes, mean_x, _, _, _, root, _, _, _ = offsets(p, k)
    sandwich, row = scratch[size:], scratch[size + m * m :]
    decays, squares = record[2 * size], record[2 * size + 1]
    out[e.EFFECTIVE_N] = decays * decays / squares
    df = out[e.EFFECTIVE_N] - k - intercept
    out[e.DF_RESID] = df if df >= _LEAST_DF else 0.0
    out[e.LOG_WEIGHT] = out[e.MSE] = out[e.F] = math.nan
    if math.isnan(out[e.SSE]):
        return
    trace = _sandwich(record[size:], m, out[mean_x:], intercept, out[root:], sandwich, row)
    for i in range(m * m):
        out[root + i] = sandwich[i]
    if min(df, decays - trace) < _LEAST_DF:
        out[e.STATUS] = e.TOO_FEW_POINTS
        return
    out[e.MSE] = out[e.SSE] / (decays - trace)
    out[e.F] = _wald(sandwich, out[slopes:], p, m, scratch, row) / k / out[e.MSE]


@inlined
def solve_record(
    record: Floats, p: int, m: int, intercept: bool, fades: bool, scratch: Floats, out: Floats
) -> None:
    """Write the estimate of a record, with forgetting or without."""
    size = summary_size(p, m)
    assign(scratch, record, p, m)
    if fades:
        # The second summary fades twice as fast. A spread that it has lost has no standard error.
        pivot = factor_start(m)
        for i in range(m - 1):
            if record[size + pivot] < TINY:
                scratch[pivot] = 0.0
            pivot += m - i
    solve_into(scratch, p, m, intercept, scratch[size:], out)
    if fades and record[COUNT] > 0:
        _widen_for_decay(record, p, m, intercept, scratch, out)
