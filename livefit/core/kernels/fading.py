"""Exponential forgetting.

A row of weight w and decay d weighs w d in a first summary and w d^2 in a second. The first gives
A = (X'WX)^-1 and the coefficients, and the second B = X'W^2X. Then the covariance is
sigma^2 A B A, with sigma^2 = SSE / (sum d - tr AB) on (sum d)^2 / sum d^2 - k degrees of freedom.
Decays count from the newest row, so a silence changes nothing until the next one.

A record is the first summary, with the second, sum d and sum d^2 behind it in the same array.
Without a half-life it is the first alone.
"""

import math
from typing import NamedTuple

import numpy as np

from livefit.core.kernels.factor import TINY, Factor, element, rotate_in, sum_of_squares
from livefit.core.kernels.jit import allocating, inlined, inner
from livefit.core.kernels.summary import (
    COUNT,
    LAST_AT,
    MEANS,
    WEIGHT,
    Summary,
    add_moments,
    add_row,
    assign,
    clear,
    count_row,
    merge_into,
    scale,
    solve,
    starts_of,
)
from livefit.core.numerics import estimate as e
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.screening import TIMES, WEIGHTS, Design

# Fewer degrees of freedom than this are the rounding of none.
_LEAST_DF = 1e-6


class HalfLife(NamedTuple):
    length: float  # In rows or seconds. 0 if nothing fades.
    step: float  # The decay that one row brings, or -1 if the length is a time.


@inlined
def _fade(record: Summary, decay: float) -> None:
    values, p, m = record
    size = starts_of(p, m)[2]
    scale(record, decay)
    scale(Summary(values[size:], p, m), decay * decay)
    values[2 * size] *= decay
    values[2 * size + 1] *= decay * decay


@inner
def clear_record(record: Summary) -> None:
    values, p, m = record
    clear(record)
    if len(values) > starts_of(p, m)[2]:
        clear(Summary(values[starts_of(p, m)[2] :], p, m))
        values[-1] = values[-2] = 0.0


@inlined
def add_to_record(
    record: Summary, fades: bool, half_life: HalfLife, chunk: Floats, i: int, row: Floats
) -> None:
    if not fades:
        add_row(record, chunk, i, row)
        return
    values, p, m = record
    size, decay, step = starts_of(p, m)[2], 1.0, half_life.step
    if step < 0:
        elapsed = chunk[m + TIMES, i] - values[LAST_AT]
        step = math.exp2(-abs(elapsed) / half_life.length)
        if elapsed < 0:  # A late row arrives already faded.
            decay, step = step, 1.0
    _fade(record, step)
    count_row(record, chunk, i)
    weight = chunk[m + WEIGHTS, i] * decay
    add_moments(record, chunk, i, weight, row)
    add_moments(Summary(values[size:], p, m), chunk, i, weight * decay, row)
    values[size + COUNT] += 1
    values[2 * size] += decay
    values[2 * size + 1] += decay * decay


@inner
def merge_record(record: Summary, other: Floats, half_life: HalfLife, row: Floats) -> None:
    """Overwrites `other`. If the half-life is in rows, the other's come after ours."""
    values, p, m = record
    size, lead = starts_of(p, m)[2], other[LAST_AT] - values[LAST_AT]
    if half_life.step >= 0:
        lead = other[COUNT]
    if half_life.length and other[COUNT]:
        older = Summary(values if lead > 0 else other, p, m)
        _fade(older, math.exp2(-abs(lead) / half_life.length))
        merge_into(Summary(values[size:], p, m), other[size:], row)
        values[2 * size] += other[2 * size]
        values[2 * size + 1] += other[2 * size + 1]
    merge_into(record, other, row)


@allocating
def new_scratch(p: int, m: int) -> Floats:
    """Room for `solve_record` to work in."""
    return np.empty(starts_of(p, m)[2] + m * m + m)


@inlined
def _sandwich(
    second: Summary, centre: Floats, intercept: bool, root: Floats, out: Floats, row: Floats
) -> float:
    """With A = root'root and B = G'G, write G A, a root of A B A. Returns tr AB."""
    values, p, m = second
    factor, trace = Factor(values, starts_of(p, m)[0], m), 0.0
    for i in range(m):
        # G has a row for the second summary's mean, then those of its factor.
        row[0] = 1.0 * (i == 0)
        for j in range(m - 1):
            if i == 0:
                row[j + 1] = (values[MEANS + j] - intercept * centre[j]) + values[MEANS + m + j]
            else:
                row[j + 1] = element(factor, i - 1, j) if j >= i else 1.0 * (j == i - 1)
        length = math.sqrt(element(factor, i - 1, i - 1) if i else values[WEIGHT])
        for j in range(m):
            out[i * m + j] = 0.0
        for r in range(m):
            along = 0.0
            for j in range(m):
                along += root[r * m + j] * (length * row[j])
            trace += along * along
            for j in range(m):
                out[i * m + j] += along * root[r * m + j]
    return trace


@inlined
def _wald(root: Floats, slopes: Floats, factor: Factor, row: Floats) -> float:
    """slopes' V^-1 slopes, where V is the slopes' part of root'root. `factor` starts as zeros."""
    m, total = factor.m, 0.0
    for i in range(m):
        for j in range(m):
            row[j] = root[i * m + j + 1] if j < m - 1 else 0.0
        rotate_in(factor, row, 1.0)
    for j in range(m - 1):
        if math.isnan(slopes[j]):
            row[j] = 0.0
            continue
        row[j] = slopes[j]
        for i in range(j):
            row[j] -= element(factor, i, j) * row[i]
        total += row[j] / element(factor, j, j) * row[j]
    return total


@inlined
def _allow_for_decay(record: Summary, intercept: bool, scratch: Floats, out: Floats) -> None:
    values, p, m = record
    (factor, _, size), k, start = starts_of(p, m), m - 1, e.offsets(p, m - 1)
    sandwich, row, root = scratch[size:], scratch[size + m * m :], start[e.ROOT]
    decays, squares = values[2 * size], values[2 * size + 1]
    out[e.EFFECTIVE_N] = decays * decays / squares
    rank = k if math.isnan(out[e.SSE]) else values[COUNT] - out[e.DF_RESID] - intercept
    df = out[e.EFFECTIVE_N] - rank - intercept
    out[e.DF_RESID] = df if df >= _LEAST_DF else 0.0
    out[e.LOG_WEIGHT] = out[e.MSE] = out[e.F] = math.nan
    if math.isnan(out[e.SSE]):
        return
    second = Summary(values[size:], p, m)
    trace = _sandwich(second, out[start[e.MEAN_X] :], intercept, out[root:], sandwich, row)
    for i in range(m * m):
        out[root + i] = sandwich[i]
    if min(df, decays - trace) < _LEAST_DF:
        out[e.STATUS] = e.TOO_FEW_POINTS
        return
    out[e.MSE] = out[e.SSE] / (decays - trace)
    clear(Summary(scratch, p, m))
    out[e.F] = _wald(sandwich, out[e.SLOPES :], Factor(scratch, factor, m), row) / rank / out[e.MSE]


@inlined
def solve_record(
    record: Summary, design: Design, fades: bool, scratch: Floats, out: Floats
) -> None:
    values, p, m = record
    (pivot, _, size), first = starts_of(p, m), Summary(scratch, p, m)
    assign(first, values)
    if fades:
        # The second summary fades twice as fast. A spread that it has lost has no standard error.
        second = Factor(values, size + pivot, m)
        for i in range(m - 1):
            if sum_of_squares(second, i) < TINY:
                scratch[pivot] = 0.0
            pivot += m - i
    solve(first, design, scratch[size:], out)
    if fades and values[COUNT] > 0:
        _allow_for_decay(record, design.intercept, scratch, out)
