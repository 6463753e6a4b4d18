"""A quick trace of a plain line over a full count window.

Every window that ends within `size` rows of an anchor row contains that row. So its sums, measured
from a guessed line through the anchor, are a running sum backwards plus one forwards: nothing is
ever subtracted out. Centring them can cancel, which is checked for every window.
"""

import math

import numpy as np

from livefit.core.kernels.entries import entry
from livefit.core.kernels.factor import TINY
from livefit.core.kernels.jit import inner
from livefit.core.kernels.vectorised import magnitude
from livefit.core.numerics import scoring
from livefit.core.numerics.arrays import LARGEST, Floats, Series
from livefit.core.numerics.scoring import COEFFICIENTS, R2, TRACE_N, Trace

INTERCEPT, SLOPE, _, SLOPE_STDERR = range(COEFFICIENTS, COEFFICIENTS + 4)
FIGURES = frozenset({TRACE_N, R2, INTERCEPT, SLOPE, SLOPE_STDERR})

# How far centring may shrink a sum of squares: four digits of sixteen.
_CANCELLATION = 1e4


@inner
def _accumulate(x: Floats, y: Floats, line: tuple[float, float, float], sums: Floats) -> None:
    """Add to each column of `sums` the sums of the points up to its own."""
    x0, y0, slope = line
    d_sum = e_sum = dd = de = ee = 0.0
    for i in range(len(x)):
        d = x[i] - x0
        e = (y[i] - y0) - slope * d
        d_sum, e_sum, dd, de, ee = d_sum + d, e_sum + e, dd + d * d, de + d * e, ee + e * e
        sums[0, i] += d_sum
        sums[1, i] += e_sum
        sums[2, i] += dd
        sums[3, i] += de
        sums[4, i] += ee


@inner
def _reduce(sums: Floats, count: int, size: int, line: tuple[float, float, float]) -> bool:
    """Turn each column into (intercept, slope, Sxx, SSE). False if any of them is in doubt."""
    x0, y0, guess = line
    share, least_sxx, doubts = 1 / size, max(TINY, size * (1e-14 * x0) ** 2), 0
    a, b, c, d, ees = sums[0], sums[1], sums[2], sums[3], sums[4]
    for i in range(count):
        d_sum, e_sum, dd, de, ee = a[i], b[i], c[i], d[i], ees[i]
        d_mean, e_mean = d_sum * share, e_sum * share
        sxx, sxe = dd - d_sum * d_mean, de - d_sum * e_mean
        change = sxe / sxx
        sse = ee - e_sum * e_mean - change * sxe
        doubts += not ((sxx > least_sxx) & (sxx * _CANCELLATION > dd) & (sse * _CANCELLATION > ee))
        slope = guess + change
        a[i], b[i], c[i], d[i] = (y0 - slope * x0) + (e_mean - change * d_mean), slope, sxx, sse
    return doubts == 0


@inner
def _record(fits: Floats, size: int, figure: int, out: Floats) -> None:
    intercept, slope, sxx, sse = fits[0], fits[1], fits[2], fits[3]
    for i in range(len(out)):
        if figure == SLOPE_STDERR:
            out[i] = math.sqrt(sse[i] / (sxx[i] * (size - 2)))
        elif figure == R2:
            out[i] = scoring.r_squared(slope[i] * sxx[i] * slope[i], sse[i])
        else:
            out[i] = size if figure == TRACE_N else slope[i] if figure == SLOPE else intercept[i]


@inner
def _are_sane(x: Floats, y: Floats, start: int, stop: int) -> bool:
    return magnitude(x[start:stop]) + magnitude(y[start:stop]) <= LARGEST


@entry
def slide(x: Series, y: Series, size: int, slope: float, trace: Trace) -> bool:
    """Record every window of `size` points, guessing `slope` for the first. False if not safe."""
    where, out, sums = trace.where, trace.out, np.empty((5, size + 8))
    for start in range(0, len(x) - size + 1, size):
        anchor, first = start + size - 1, trace.start + start
        count = min(size, len(x) - anchor)
        line = x[anchor], y[anchor], slope
        sums.fill(0.0)
        _accumulate(x[start:anchor][::-1], y[start:anchor][::-1], line, sums[:, size - 2 :: -1])
        _accumulate(x[anchor : anchor + count], y[anchor : anchor + count], line, sums)
        if not (_are_sane(x, y, start, anchor + count) and _reduce(sums, count, size, line)):
            return False
        for figure in range(len(where)):
            if where[figure] >= 0:
                _record(sums, size, figure, out[where[figure], first : first + count])
        slope = sums[1, count - 1]
    return True
