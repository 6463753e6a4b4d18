"""The summary of some weighted rows: the value that all of livefit rests on.

A summary has a fixed size, and gives the least-squares fit of its rows. It has three operations:

- merge: the summary of two sets of rows, from theirs. It is associative and commutative, and the
  empty summary changes nothing, so rows may be cut up and put together in any way.
- scale: the summary of the same rows with every weight multiplied. It distributes over merge.
- solve: the estimate, from which every figure follows.

A stream adds rows to one summary. A half-life scales it as it goes, a window merges the summaries
of its panes, and Spark those of its partitions. Nothing is ever subtracted.

Raw sums of squares cancel when values sit far from zero. So a summary holds the means, each as two
doubles, and the `Factor` of the centred columns [terms, y].

The methods of `Summary` are for Python, and return new values. The functions below them are the
same operations for kernels: they work in place, with `row` as room for m numbers.
"""

import math
from typing import NamedTuple

import numpy as np

from livefit.core.kernels.entries import entry
from livefit.core.kernels.factor import (
    TINY,
    Factor,
    add_factor,
    back_substitute,
    element,
    leave_out,
    rotate_in,
    scale_factor,
    sum_of_squares,
)
from livefit.core.kernels.jit import inlined, inner, product, product_error
from livefit.core.numerics import estimate as e
from livefit.core.numerics import screening
from livefit.core.numerics.arrays import Counts, Floats, Vector
from livefit.core.numerics.scoring import ALIASED
from livefit.core.numerics.screening import RAW_X, TIMES, WEIGHTS, Design

# The count of rows, the sum of their weights and of the logarithms of those, and the newest time.
# Then come the high parts of the m means and their low parts, the factor, and the lowest and the
# highest raw value of each predictor.
COUNT, WEIGHT, LOG_WEIGHT, LAST_AT, MEANS = range(5)

# A term is collinear if no more of it is left, once those before it are projected out, than this
# share of its spread, or than the rounding of the values themselves.
_COLLINEAR = 1e-10
_ROUNDING = 8 * 2.0**-52


def starts_of(p: int, m: int) -> tuple[int, int, int]:
    """Where the factor and the ranges start, and the size of the whole."""
    ranges = MEANS + 2 * m + m * (m + 1) // 2
    return MEANS + 2 * m, ranges, ranges + 2 * p


class Summary(NamedTuple):
    """That of p predictors and m columns [terms, y]."""

    values: Vector
    p: int
    m: int

    @classmethod
    def empty(cls, p: int, m: int) -> Summary:
        _, ranges, size = starts_of(p, m)
        values = np.zeros(size)
        values[LAST_AT], values[ranges:], values[ranges + p :] = -math.inf, math.inf, -math.inf
        return cls(values, p, m)

    @property
    def pivots(self) -> list[int]:
        """Where the diagonal of the factor stands in `values`. The last is SSE."""
        start = starts_of(self.p, self.m)[0]
        return [start + i * self.m - i * (i - 1) // 2 for i in range(self.m)]

    def copy(self) -> Summary:
        return Summary(self.values.copy(), self.p, self.m)

    def merge(self, other: Summary) -> Summary:
        merge_in_place(both := self.copy(), other)
        return both

    def scale(self, by: float) -> Summary:
        _scale_in_place(scaled := self.copy(), by)
        scaled.values[LOG_WEIGHT] += self.values[COUNT] * math.log(by)
        return scaled

    def solve(self, design: Design) -> Floats:
        """The values of an `Estimate`."""
        solve_into(self, design, out := np.empty(e.offsets(self.p, self.m - 1)[-1]))
        return out


# Merging


@inlined
def clear(summary: Summary) -> None:
    values, p, m = summary
    ranges = starts_of(p, m)[1]
    for i in range(ranges):
        values[i] = 0.0
    values[LAST_AT] = -math.inf
    for j in range(ranges, ranges + p):
        values[j], values[j + p] = math.inf, -math.inf


@inlined
def assign(summary: Summary, other: Floats) -> None:
    for i in range(starts_of(summary.p, summary.m)[2]):
        summary.values[i] = other[i]


@inlined
def merge(summary: Summary, other: Floats, row: Floats) -> None:
    """Add the other's factor, and one more row for the gap between the means."""
    values, p, m = summary
    factor, ranges, _ = starts_of(p, m)
    if other[COUNT] == 0:
        return
    values[COUNT] += other[COUNT]
    values[LOG_WEIGHT] += other[LOG_WEIGHT]
    values[LAST_AT] = max(values[LAST_AT], other[LAST_AT])
    for j in range(p):
        _widen_range(summary, j, other[ranges + j], other[ranges + p + j])
    add_factor(Factor(values, factor, m), Factor(other, factor, m), row)
    for j in range(m):
        row[j] = _move_mean(summary, j, other[MEANS + j], other[MEANS + m + j], other[WEIGHT])
    _add_weight(summary, row, other[WEIGHT])


@inner
def merge_into(summary: Summary, other: Floats, row: Floats) -> None:
    """`merge` behind a call, which compiles faster where it is not run once a row."""
    merge(summary, other, row)


@inlined
def add_row(summary: Summary, chunk: Floats, i: int, row: Floats) -> None:
    """Merge the summary of one row of a screened chunk, which has no factor of its own."""
    weight = chunk[summary.m + WEIGHTS, i]
    if weight != 1:
        summary.values[LOG_WEIGHT] += math.log(weight)
    count_row(summary, chunk, i)
    add_moments(summary, chunk, i, weight, row)


@inlined
def count_row(summary: Summary, chunk: Floats, i: int) -> None:
    """Add a row to the count, the time and the ranges."""
    values, p, m = summary
    values[COUNT] += 1
    values[LAST_AT] = max(values[LAST_AT], chunk[m + TIMES, i])
    for j in range(p):
        _widen_range(summary, j, chunk[m + RAW_X + j, i], chunk[m + RAW_X + j, i])


@inlined
def add_moments(summary: Summary, chunk: Floats, i: int, weight: float, row: Floats) -> None:
    """Add a row to the weight, the means and the factor."""
    for j in range(summary.m):
        row[j] = _move_mean(summary, j, chunk[j, i], 0.0, weight)
    _add_weight(summary, row, weight)


@inlined
def _widen_range(summary: Summary, j: int, low: float, high: float) -> None:
    values, p, m = summary
    ranges = starts_of(p, m)[1]
    values[ranges + j] = min(values[ranges + j], low)
    values[ranges + p + j] = max(values[ranges + p + j], high)


@inlined
def _move_mean(summary: Summary, j: int, high: float, low: float, weight: float) -> float:
    """Move mean j toward high + low, which has this weight. Returns the gap between the two."""
    values, _, m = summary
    own_weight, own_high, own_low = values[WEIGHT], values[MEANS + j], values[MEANS + m + j]
    gap: float = (high - own_high) + (low - own_low)
    # Start from the heavier side, so that a forgotten spike leaves no rounding behind.
    if weight > own_weight:
        high, low = two_sum(high, low - gap * (own_weight / (own_weight + weight)))
    else:
        high, low = two_sum(own_high, own_low + gap * (weight / (own_weight + weight)))
    values[MEANS + j], values[MEANS + m + j] = high, low
    return gap


@inlined
def _add_weight(summary: Summary, gaps: Floats, weight: float) -> None:
    """Take on the weight of a group whose means lay `gaps` away, and the spread that they make."""
    values, p, m = summary
    own_weight = values[WEIGHT]
    values[WEIGHT] = own_weight + weight
    between = weight * (own_weight / (own_weight + weight))
    rotate_in(Factor(values, starts_of(p, m)[0], m), gaps, between)


@inner
def two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum and exactly what the rounding lost (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@entry
def merge_in_place(summary: Summary, other: Summary) -> None:
    merge_into(summary, other.values.copy(), np.empty(summary.m))  # It may be the same summary.


# Scaling


@inlined
def scale(summary: Summary, by: float) -> None:
    """It leaves LOG_WEIGHT alone, which a fit that fades does not use."""
    values, p, m = summary
    values[WEIGHT] *= by
    scale_factor(Factor(values, starts_of(p, m)[0], m), by)


@entry
def _scale_in_place(summary: Summary, by: float) -> None:
    scale(summary, by)


@entry
def choose_columns(summary: Summary, chosen: Counts, out: Summary) -> None:
    """Give an empty summary the means and the factor of these columns. -1 is one of zeros."""
    (values, p, m), row = summary, np.empty(out.m)
    factor = Factor(values, starts_of(p, m)[0], m)
    for j, column in enumerate(chosen):
        if column >= 0:
            out.values[MEANS + j] = values[MEANS + column]
            out.values[MEANS + out.m + j] = values[MEANS + m + column]
    for i in range(m):
        for j, column in enumerate(chosen):
            row[j] = element(factor, i, column) if column > i else 1.0 * (column == i)
        rotate_in(Factor(out.values, starts_of(out.p, out.m)[0], out.m), row, element(factor, i, i))


# Solving


@inlined
def solve(summary: Summary, design: Design, row: Floats, out: Floats) -> None:
    """Write the estimate to `out`. The summary is overwritten."""
    values, p, m = summary
    k, factor, intercept = m - 1, Factor(values, starts_of(p, m)[0], m), design.intercept
    start = e.offsets(p, k)
    _describe(summary, factor, out)
    out[e.DF_RESID], out[e.STATUS] = max(values[COUNT] - k - intercept, 0.0), e.TOO_FEW_POINTS
    if values[COUNT] == 0:
        return
    if not out[e.SYY] < math.inf:
        out[e.STATUS] = e.OVERFLOW
        return
    if not intercept:  # Measure the columns from zero.
        for j in range(m):
            row[j] = values[MEANS + j]
        rotate_in(factor, row, values[WEIGHT])
    if not design.is_plain_line:
        _mark_baselines(design, out)
    status, rank = _leave_out_dependent_terms(factor, p, intercept, row, out)
    df = values[COUNT] - rank - intercept
    if df < 0 or (df == 0 and status != e.OK):  # The rows are too few to tell the terms apart.
        for j in range(k):
            out[start[e.AT_FAULT] + j] = 0.0
        return

    out[e.DF_RESID], out[e.STATUS], ssr = df, status, 0.0
    back_substitute(factor, k, out[e.SLOPES :])
    if intercept:
        _place_line(summary, out)
    else:
        out[e.LEVEL] = out[e.INTERCEPT] = 0.0
    _invert(summary, factor, intercept, row, out[start[e.ROOT] : start[e.LOW]])
    for j in range(k):
        share = element(factor, j, k)
        out[start[e.EXPLAINED] + j] = element(factor, j, j) * share * share
        ssr += out[start[e.EXPLAINED] + j]
    if df == 0:
        out[e.SSE], out[e.STATUS] = 0.0, e.TOO_FEW_POINTS
    else:
        out[e.SSE] = element(factor, k, k)
        out[e.MSE] = out[e.SSE] / df
        out[e.F] = ssr / rank / out[e.MSE]
    is_flat = df > 0 and ssr + out[e.SSE] == 0
    if is_flat and status == e.OK:
        out[e.STATUS] = e.CONSTANT_Y
    for j in range(k):
        if element(factor, j, j) == 0:
            out[e.SLOPES + j] = math.nan
        elif is_flat:  # What is left of a forgotten slope would test as certain.
            out[e.SLOPES + j] = 0.0


@inlined
def _describe(summary: Summary, factor: Factor, out: Floats) -> None:
    """Fill in what exists whether or not there is a fit, and make the rest NaN."""
    values, p, m = summary
    start = e.offsets(p, m - 1)
    for i in range(start[e.AT_FAULT]):  # The compiler unrolls only short loops.
        out[i] = math.nan
    for i in range(start[e.AT_FAULT], start[e.MOMENTS]):
        out[i] = math.nan if start[e.ROOT] <= i < start[e.ALIASES] else 0.0
    for i in range(start[-1] - start[e.MOMENTS]):
        out[start[e.MOMENTS] + i] = values[MEANS + i]
    out[e.N] = out[e.EFFECTIVE_N] = values[COUNT]
    out[e.WEIGHT], out[e.LOG_WEIGHT] = values[WEIGHT], values[LOG_WEIGHT]
    if values[COUNT] == 0:
        return
    if values[LAST_AT] > -math.inf:
        out[e.LAST_AT] = values[LAST_AT]
    for j in range(m - 1):
        out[start[e.MEAN_X] + j] = values[MEANS + j]
        out[start[e.SXX] + j] = sum_of_squares(factor, j)
    out[e.MEAN_Y], out[e.SYY] = values[MEANS + m - 1], sum_of_squares(factor, m - 1)
    out[e.SXY] = element(factor, 0, 0) * element(factor, 0, m - 1)
    for j in range(2 * p):
        out[start[e.LOW] + j] = values[starts_of(p, m)[1] + j]


@inlined
def _mark_baselines(design: Design, out: Floats) -> None:
    """A category's baseline is its first level that has rows. Any prediction may have it."""
    k, rules = design.m - 1, design.rules
    start = e.offsets(design.p, k)
    for r in range(len(rules)):
        if rules[r, screening.IS_CONTRAST]:
            # With a constant index, a line's estimate can stay in registers.
            j = int(rules[r, screening.SOURCE]) - k - 1 - RAW_X if design.p > 1 else 0
            term, code = int(rules[r, screening.TARGET]) if k > 1 else 0, rules[r, screening.OFFSET]
            if code == out[start[e.LOW] + j] or code == math.inf:
                out[start[e.ALIASES] + term * (k + 1)] = math.inf


@inlined
def _leave_out_dependent_terms(
    factor: Factor, p: int, intercept: bool, row: Floats, out: Floats
) -> tuple[int, int]:
    """Mark each term that adds nothing, and those that it repeats. Returns the status and rank."""
    k, status, rank = factor.m - 1, e.OK, 0
    start = e.offsets(p, k)
    mean_x, sxx, at_fault = start[e.MEAN_X], start[e.SXX], start[e.AT_FAULT]
    for j in range(k):
        aliases = start[e.ALIASES] + j * k
        if out[aliases + j] == math.inf:
            leave_out(factor, j, row)
            continue
        back_substitute(factor, j, row)
        row[j] = 1.0
        rounding = 0.0  # All in squares: roots would take a fifth of the time of scoring a row.
        for i in range(j + 1):
            norm = out[sxx + i] + out[e.WEIGHT] * out[mean_x + i] ** 2
            rounding += (j + 1) * _ROUNDING * row[i] * (_ROUNDING * row[i] * norm)
        left = element(factor, j, j)
        if left >= TINY and left > max(_COLLINEAR**2 * out[sxx + j], rounding):
            rank += 1
            continue
        size = math.sqrt(out[sxx + j] if intercept else norm)
        is_constant = size * size < TINY or size <= _ROUNDING * math.sqrt(norm) or rank == 0
        if status == e.OK:
            status = e.CONSTANT_X if is_constant else e.COLLINEAR
        out[at_fault + j] = 1.0
        out[aliases + j] = (ALIASED * size + 4 * math.sqrt(rounding)) / math.sqrt(out[e.WEIGHT])
        for i in range(0 if is_constant else j):
            out[aliases + i], own = row[i], out[e.WEIGHT] * out[mean_x + i] ** 2
            if abs(row[i]) * math.sqrt(out[sxx + i] + (not intercept) * own) > 1e-6 * size:
                out[at_fault + i] = 1.0
        leave_out(factor, j, row)
    return status, rank


@inlined
def _place_line(summary: Summary, out: Floats) -> None:
    """The fitted value at the centre and at zero. The latter cancels, so it is compensated."""
    values, _, m = summary
    high, low = values[MEANS + m - 1], values[MEANS + 2 * m - 1]
    for j in range(m - 1):
        low -= out[e.SLOPES + j] * values[MEANS + m + j]
    out[e.LEVEL] = high + low
    for j in range(m - 1):
        slope, mean = out[e.SLOPES + j], values[MEANS + j]
        high, lost = two_sum(high, -product(slope, mean))
        low += lost - product_error(slope, mean)
    out[e.INTERCEPT] = high + low


@inlined
def _invert(summary: Summary, factor: Factor, intercept: bool, row: Floats, root: Floats) -> None:
    """A square root of the inverse of X'WX, for the columns [1, terms - centre]."""
    values, _, m = summary
    for i in range(m * m):
        root[i] = 0.0
    if intercept:
        root[0] = 1 / math.sqrt(values[WEIGHT])
    for j in range(m - 1):
        if element(factor, j, j) == 0:
            continue
        back_substitute(factor, j, row)
        row[j] = -1.0
        length = 1 / math.sqrt(element(factor, j, j))
        for i in range(j + 1):
            root[(j + 1) * m + i + 1] = -row[i] * length
            if intercept:  # The centre is only the high part of the mean.
                root[(j + 1) * m] += row[i] * length * values[MEANS + m + i]


@entry
def solve_into(summary: Summary, design: Design, out: Vector) -> None:
    values, p, m = summary
    solve(Summary(values.copy(), p, m), design, np.empty(m), out)
