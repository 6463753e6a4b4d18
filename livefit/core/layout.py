"""Where each number lives in the flat arrays that Python and the kernels share.

Throughout the core, p counts the predictors that a caller passes, k the terms made from them
(p times the degree, without the intercept), and m = k + 1 the columns ``[terms, y]``.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]

# Values beyond this are absurd. Below it, weighted squares cannot overflow.
LARGEST = 1e100

# A summary: these scalars, then the m means as high parts and as low parts, the m(m+1)/2 entries
# of the triangular factor by rows, and the lowest and the highest value of each predictor.
COUNT, WEIGHT, LOG_WEIGHT, LAST_AT, MEANS = range(5)


def factor_start(m: int) -> int:
    return MEANS + 2 * m


def range_start(m: int) -> int:
    return MEANS + 2 * m + m * (m + 1) // 2


def summary_size(p: int, m: int) -> int:
    return MEANS + 2 * m + m * (m + 1) // 2 + 2 * p


def pivots(m: int) -> list[int]:
    """Where the diagonal of the factor stands. The last is SSE."""
    return [factor_start(m) + i * m - i * (i - 1) // 2 for i in range(m)]


def empty_summary(p: int, m: int) -> Floats:
    summary = np.zeros(summary_size(p, m))
    summary[LAST_AT] = -math.inf
    summary[range_start(m) :] = np.repeat([math.inf, -math.inf], p)
    return summary


def empty_record(p: int, m: int, forgetting: bool) -> Floats:
    """A summary. With forgetting, also one with each decay squared, and the sums of both decays."""
    summary = empty_summary(p, m)
    return np.concatenate([summary, summary, [0, 0]]) if forgetting else summary


# A window holds its rows as the p columns of raw x and then these, counted from p.
HELD_Y, HELD_WEIGHT, HELD_AT, HELD_COLUMNS = range(4)
# It holds those from HEAD to TAIL, and has summarised the panes before PANES_DONE.
HEAD, TAIL, PANES_DONE = range(3)
PANE = 256


def cutoff(newest: float, span: float) -> float:
    """Rows up to this time are out. The newest never is."""
    # Times are rounded, and a row that was meant to lie on the edge must not slip in.
    rounding = 2.3e-16 * abs(newest)
    return min(newest - span + max(rounding, 2.3e-16 * span), newest - rounding)


# The ledger of a regression's blocks and sample. It ends with the last usable row, as a window
# holds it. A row of the sample is such a row, the one before it, and its place among all offered.
BLOCKS_USED, BLOCK_SIZE, SAMPLED, CAPACITY, CHANCE, GAP, DRAWS, OFFERED, LAST_ROW = range(9)
MOST_BLOCKS = 16


def sample_width(p: int) -> int:
    return 2 * (p + HELD_COLUMNS) + 1


# A block of screened rows has the m columns of [terms, y], then these, counted from m. RAW_X is
# the first of p.
WEIGHTS, TIMES, REASONS, RAW_Y, RAW_X = range(5)

# The watch that alarms keep; a fit gets the figures before WAITING. RUN is negative below the fit,
# and HEARD_AT is the newest time of a row that was held out. LARGEST_ERROR is the largest squared
# error that counted as noise, and WIDENING how much farther than an alarm a jump must be. From
# WAITING on come the rows that are held now: each as a block has it, with 1 in REASONS for a
# spike, and then its error.
ALARMS, LAST_SCORE, RUN, RESTARTS, RESTARTED_AT, HEARD_AT, SPIKE_SHARE, OLD_MSE = range(8)
LARGEST_ERROR, WIDENING, WAITING = range(8, 11)

# The figures that a trace can record: those from before a row, and from TRACE_N on, after it. From
# COEFFICIENTS on come each coefficient, intercept first, and then the standard error of each.
PREDICTED, PREDICTION_STDERR, PREDICTION_DF, Z, ALARM, TRACE_RESTARTS = range(6)
TRACE_N, R2, COEFFICIENTS = range(6, 9)

# Screening rules: a row for each predictor and one for y. The "no reading" values come last.
TRANSFORM, OFFSET, LOW, HIGH, SENTINELS = range(5)

# Why a row is skipped.
SKIP_REASONS = (
    *("missing", "infinite", "absurd", "out_of_range", "outside_domain", "zero_weight"),
    *("future", "late", "window_full", "spike"),
)
MISSING, INFINITE, ABSURD, OUT_OF_RANGE, OUTSIDE_DOMAIN, ZERO_WEIGHT = range(6)
FUTURE, LATE, WINDOW_FULL, SPIKE = range(6, len(SKIP_REASONS))
USABLE = -1
