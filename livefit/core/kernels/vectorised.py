"""Summarise a cache-sized chunk of rows with vectorised loops."""

import math

from livefit.core.kernels.factor import TINY
from livefit.core.kernels.jit import greater, inlined, inner, lesser, plus
from livefit.core.kernels.summary import (
    COUNT,
    LOG_WEIGHT,
    MEANS,
    WEIGHT,
    Summary,
    starts_of,
    two_sum,
)
from livefit.core.numerics.arrays import LARGEST, Floats
from livefit.core.numerics.screening import WEIGHTS

# How far a subtraction may shrink a sum of squares in `summarise_line`: about one digit.
_CANCELLATION = 16


@inner
def extremes(values: Floats) -> tuple[float, float]:
    """The lowest and the highest of values that hold no NaN."""
    low = high = values[0]
    for i in range(len(values)):
        low, high = lesser(low, values[i]), greater(high, values[i])
    return low, high


@inner
def is_sorted(values: Floats) -> bool:
    """False if one of several is NaN."""
    for start in range(0, len(values) - 1, 1024):
        some, rises = values[start : start + 1025], 0
        for i in range(len(some) - 1):
            rises += some[i] <= some[i + 1]
        if rises < len(some) - 1:
            return False
    return True


@inner
def magnitude(values: Floats) -> float:
    """The sum of absolute values: NaN or large if any of them is."""
    total = 0.0
    for i in range(len(values)):
        total = plus(total, abs(values[i]))
    return total


@inner
def summarise_line(x: Floats, y: Floats, out: Floats) -> bool:
    """Summarise unweighted points at the speed of memory, or return False if that is not safe.

    One pass measures the points against a guessed line through the middle one, with the slope that
    `out` has from the points before. If correcting that would cancel digits, it makes a second.
    """
    n, factor = len(x), starts_of(1, 2)[0]
    x0, y0 = x[n // 2], y[n // 2]
    guess = slope = out[factor + 1]
    for _ in range(2):
        d_sum = e_sum = dd = de = ee = 0.0
        low = high = x0
        for i in range(n):
            d = x[i] - x0
            e = (y[i] - y0) - slope * d
            low, high = lesser(low, x[i]), greater(high, x[i])
            d_sum, e_sum = plus(d_sum, d), plus(e_sum, e)
            dd, de, ee = plus(dd, d * d), plus(de, d * e), plus(ee, e * e)
        bound = abs(x0) + abs(y0) + (1 + abs(slope)) * math.sqrt(dd) + math.sqrt(ee)
        sums = d_sum, e_sum, dd, de, ee
        sxx, slope, sse = summarise_sums(float(n), (x0, y0, slope), sums, low, high, out)
        if not (bound < LARGEST and sxx >= max(TINY, dd / _CANCELLATION)):
            out[factor + 1] = guess
            return False
        if sse >= ee / _CANCELLATION:
            return True
    return False


@inlined
def summarise_sums(
    n: float,
    guess: tuple[float, float, float],
    sums: tuple[float, float, float, float, float],
    low: float,
    high: float,
    out: Floats,
) -> tuple[float, float, float]:
    """From those of d = x - x0, of the error e of a guessed line, and of dd, de and ee.

    Returns Sxx, the slope and SSE.
    """
    (x0, y0, slope), (d_sum, e_sum, dd, de, ee), (factor, ranges, _) = guess, sums, starts_of(1, 2)
    d_mean, e_mean = d_sum / n, e_sum / n
    sxx, sxe = dd - d_sum * d_mean, de - d_sum * e_mean
    fit = sxx, slope + sxe / sxx, ee - e_sum * e_mean - sxe / sxx * sxe
    out[COUNT], out[WEIGHT], out[LOG_WEIGHT] = n, n, 0.0
    out[MEANS], out[MEANS + 2] = two_sum(x0, d_mean)
    out[MEANS + 1], out[MEANS + 3] = two_sum(y0, e_mean + slope * d_mean)
    out[factor], out[factor + 1], out[factor + 2] = fit
    out[ranges], out[ranges + 1] = low, high
    return fit


@inner
def _weigh(weights: Floats, out: Floats) -> int:
    """Record the count and the sums of the weights. Returns the heaviest row."""
    total = 0.0
    for i in range(len(weights)):
        total = plus(total, weights[i])
    out[COUNT], out[WEIGHT], out[LOG_WEIGHT] = len(weights), total, 0.0
    lightest, heaviest = extremes(weights)
    # A logarithm per row would cost more than the fit: take it of products that cannot overflow.
    stretch = max(1, int(600 / max(-math.log(lightest), math.log(heaviest), 1e-3)))
    if not lightest == heaviest == 1:
        for start in range(0, len(weights), stretch):
            running = 1.0
            for weight in weights[start : start + stretch]:
                running *= weight
            out[LOG_WEIGHT] += math.log(running)
    row = 0
    while weights[row] != heaviest:
        row += 1
    return row


@inner
def _centre(column: Floats, weights: Floats, origin: float, total: float) -> tuple[float, float]:
    """Subtract the mean and return it in two parts. A constant column becomes exactly zero."""
    shift = 0.0
    for i in range(len(column)):
        shift = plus(shift, weights[i] * (column[i] - origin))
    high, low = two_sum(origin, shift / total)
    for i in range(len(column)):
        column[i] = (column[i] - high) - low
    return high, low


@inner
def _dot(a: Floats, b: Floats, weights: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total = plus(total, weights[i] * a[i] * b[i])
    return total


@inner
def summarise_chunk(chunk: Floats, n: int, summary: Summary) -> None:
    """Summarise n rows by modified Gram-Schmidt, all but the ranges and the time.

    The chunk's columns [terms, y] are overwritten.
    """
    out, p, m = summary
    weights = chunk[m + WEIGHTS, :n]
    heaviest = _weigh(weights, out)
    for j in range(m):
        mean = _centre(chunk[j, :n], weights, chunk[j, heaviest], out[WEIGHT])
        out[MEANS + j], out[MEANS + m + j] = mean
    pivot = starts_of(p, m)[0]
    for i in range(m):
        column = chunk[i, :n]
        square = _dot(column, column, weights)
        flat = square < TINY and i < m - 1
        out[pivot] = 0.0 if flat else square
        for j in range(i + 1, m):
            later = chunk[j, :n]
            share = 0.0 if flat else _dot(column, later, weights) / square
            out[pivot + j - i] = share
            for row in range(n):
                later[row] -= share * column[row]
        pivot += m - i
