"""Predict rows from an estimate, and score them against that.

Row `i` is a position in a kernel and a slice for numpy. `v` is room for m numbers for each row.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from livefit.core.numerics import estimate as e
from livefit.core.numerics.arrays import Counts, Floats, Matrix, select, squared_norm
from livefit.core.numerics.estimate import offsets
from livefit.core.numerics.screening import WEIGHTS, Design

# An error below this share of the values that made it is their rounding.
ROUNDING = 2e-15
# Fewer degrees of freedom say little of the noise: rounded readings often lie on a line by chance.
SETTLED_DF = 8
# A term that was left out must repeat the others to this share, or the prediction does not exist.
ALIASED = 1e-7

# The state of a regression's alarms. RUN is negative below the fit, and HEARD_AT is the newest time
# of a row that was held out. OLD_MSE is from before the last restart. LARGEST_ERROR is the largest
# squared error that counted as noise. USUAL_SCORE is how far a high quantile of the last scores is
# above 1, and WIDENING how much farther than an alarm a jump must be.
# From PENDING on come the rows that are held out now, which a fit does not get.
ALARMS, LAST_SCORE, RUN, RESTARTS, RESTARTED_AT, HEARD_AT, USUAL_SCORE, OLD_MSE = range(8)
LARGEST_ERROR, WIDENING, PENDING = range(8, 11)

# The figures that a trace can record: those from before a row, and from TRACE_N on, after it. From
# COEFFICIENTS on come each coefficient, intercept first, and then the standard error of each.
PREDICTED, PREDICTION_STDERR, PREDICTION_DF, Z, ALARM, TRACE_RESTARTS = range(6)
TRACE_N, R2, TRACE_MSE, TRACE_DF, COEFFICIENTS = range(6, 11)


class Trace(NamedTuple):
    """Figure f of row i goes to out[where[f], start + i], or nowhere if where[f] is -1."""

    where: Counts
    out: Matrix
    start: int


class Miss(NamedTuple):
    """How a row misses its prediction."""

    predicted: Any
    error: Any
    variance: Any  # Of the error, in units of mse.
    rounding: Any  # The error that rounding alone can make.


def predict(estimate: Floats, design: Design, terms: Floats, i: Any, v: Floats) -> tuple[Any, Any]:
    """How far the fitted value lies above the estimate's level, and its variance over mse.

    It leaves [1, terms - centre] in `v`.
    """
    start, rise = offsets(design.p, design.m - 1), 0.0
    v[0] = 1.0
    for j in range(design.m - 1):
        v[j + 1] = terms[j, i] - (estimate[start[e.MEAN_X] + j] if design.intercept else 0.0)
        if math.isnan(estimate[e.SLOPES + j]):
            rise += _nan_unless_aliased(estimate, start[e.ALIASES] + j * (design.m - 1), j, v)
        else:
            rise += estimate[e.SLOPES + j] * v[j + 1]
    return rise, squared_norm(estimate, start[e.ROOT], v) + 0 * rise


def _nan_unless_aliased(estimate: Floats, shares: int, j: int, v: Floats) -> Any:
    """0 where term j follows from the earlier ones as it did in the fit's rows."""
    gap, allowed = v[j + 1], estimate[shares + j]
    for i in range(j):
        part = estimate[shares + i] * v[i + 1]
        gap, allowed = gap - part, allowed + ALIASED * abs(part)
    return select(abs(gap) <= allowed, 0.0, math.nan)


def miss_of(estimate: Floats, design: Design, chunk: Floats, i: Any, v: Floats) -> Miss:
    m, level = design.m, estimate[e.LEVEL]
    (rise, variance), size = predict(estimate, design, chunk, i, v), abs(level)
    for j in range(m - 1):
        if not math.isnan(estimate[e.SLOPES + j]):
            size += abs(estimate[e.SLOPES + j]) * (abs(chunk[j, i]) + abs(v[j + 1]))
    variance += 1 / chunk[m + WEIGHTS, i]
    return Miss(level + rise, (chunk[m - 1, i] - level) - rise, variance, ROUNDING * size)


def noise_of(estimate: Floats, alarms: Floats) -> tuple[float, float]:
    """The mse and the degrees of freedom by which rows are scored.

    Just after a restart, the old fit's mse makes up the degrees of freedom that this one lacks.
    """
    mse, df = estimate[e.MSE], max(estimate[e.DF_RESID], 0.0)
    if df < SETTLED_DF and alarms[OLD_MSE] >= 0:
        own = df * mse if df > 0 else 0.0
        return (own + (SETTLED_DF - df) * alarms[OLD_MSE]) / SETTLED_DF, float(SETTLED_DF)
    return mse, df


def score(miss: Miss, stderr: Any, df: float) -> Any:
    """The error in standard errors. NaN while the fit says too little of the noise."""
    can_judge = (df >= 1) & (stderr >= 0) & ((stderr > miss.rounding) | (df >= SETTLED_DF))
    z = select(abs(miss.error) > miss.rounding, miss.error / stderr, 0.0)
    return select(can_judge, z, math.nan)


def record(trace: Trace, figure: int, i: Any, value: Any) -> None:
    if trace.where[figure] >= 0:
        trace.out[trace.where[figure], i] = value


def record_before(trace: Trace, i: Any, estimate: Floats, miss: Miss) -> None:
    stderr = np.sqrt(estimate[e.MSE] * miss.variance)
    record(trace, PREDICTED, i, miss.predicted)
    record(trace, PREDICTION_STDERR, i, stderr)
    record(trace, PREDICTION_DF, i, estimate[e.DF_RESID])
    record(trace, Z, i, miss.error / stderr)


def wants_figures_after(trace: Trace) -> bool:
    """Whether it records any figure of the fit after a row."""
    is_wanted = False
    for figure in range(TRACE_N, len(trace.where)):
        is_wanted |= bool(trace.where[figure] >= 0)
    return is_wanted


def record_after(trace: Trace, i: Any, estimate: Floats, design: Design, v: Floats) -> None:
    """Here `v` is room for m numbers in all."""
    m, start = design.m, offsets(design.p, design.m - 1)
    record(trace, TRACE_N, i, estimate[e.N])
    record(trace, TRACE_MSE, i, estimate[e.MSE])
    record(trace, TRACE_DF, i, estimate[e.DF_RESID])
    if trace.where[R2] >= 0:
        explained = 0.0
        for j in range(m - 1):
            explained += estimate[start[e.EXPLAINED] + j]
        record(trace, R2, i, r_squared(explained, estimate[e.SSE]))
    for j in range(m):
        coefficient = estimate[e.SLOPES + j - 1 if j else e.INTERCEPT]
        record(trace, COEFFICIENTS + j, i, coefficient)
        if trace.where[COEFFICIENTS + m + j] >= 0:
            for term in range(m):  # The intercept is the fitted value at zero.
                at_zero = term and not j
                v[term] = -estimate[start[e.MEAN_X] + term - 1] if at_zero else 1.0 * (term == j)
            variance = squared_norm(estimate, start[e.ROOT], v) + 0 * coefficient
            record(trace, COEFFICIENTS + m + j, i, np.sqrt(estimate[e.MSE] * variance))


def r_squared(explained: Any, sse: Any) -> Any:
    # Not 1 - sse / total, which loses the digits of a small R-squared.
    return explained / (explained + sse)
