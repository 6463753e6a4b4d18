"""The line through the means of a fit's stretches, and how they lie about it."""

import math
from typing import Annotated

from livefit.core.kernels.jit import inner
from livefit.core.numerics import posterior as p
from livefit.core.numerics.arrays import Floats

type Stack = Annotated[Floats, "float64", 3, "C", True]
type WritableStack = Annotated[Floats, "float64", 3, "C", False]

FEWEST = 5  # Fewer stretches cannot tell one error from another.
_ROUNDING = 2.0**-50
_NEWEST_STEPS = 7  # One spike makes two steps, which cannot move the median of these.


@inner
def fit_line(fine: Floats, residuals: Floats, row: Floats) -> tuple[float, float, float]:
    """Fit the means. Returns the rows' count and weight, and the residuals' sum of squares.

    That is 0 if it is all rounding error.
    """
    now, last = fine[-1, p.X_HIGH], fine[-1, p.MEAN_Y]
    span = now - fine[0, p.X_LOW]
    count = weight = mean_x = mean_y = sxx = sxy = squares = 0.0
    for i in range(len(fine)):
        count, weight = count + fine[i, p.COUNT], weight + fine[i, p.WEIGHT]
        mean_x += fine[i, p.WEIGHT] * (fine[i, p.MEAN_X] - now)
        mean_y += fine[i, p.WEIGHT] * (fine[i, p.MEAN_Y] - last)
    mean_x, mean_y = mean_x / weight, mean_y / weight
    for i in range(len(fine)):
        dx = fine[i, p.MEAN_X] - now - mean_x
        sxx += fine[i, p.WEIGHT] * dx * dx
        sxy += fine[i, p.WEIGHT] * dx * (fine[i, p.MEAN_Y] - last - mean_y)
    slope = sxy / sxx
    for i in range(len(fine)):
        dx = fine[i, p.MEAN_X] - now - mean_x
        residuals[i] = fine[i, p.MEAN_Y] - last - mean_y - slope * dx
        squares += fine[i, p.WEIGHT] * residuals[i] ** 2
    row[p.NOW], row[p.SPAN] = now, span
    row[p.LINE_LEVEL], row[p.LINE_SLOPE] = last + mean_y - slope * mean_x, slope * span
    rounding = _ROUNDING * (abs(last) + abs(slope) * (abs(now) + span))
    return count, weight, squares if squares > weight * rounding * rounding else 0.0


@inner
def newest_shift(fine: Floats, residuals: Floats, expected: float) -> float:
    """How far the stretches of the three newest rows all lie to one side of what is expected."""
    low, high, count, i = math.inf, -math.inf, 0.0, len(fine) - 1
    while count < 3 and i >= 0:
        low, high = min(low, residuals[i] - expected), max(high, residuals[i] - expected)
        count, i = count + fine[i, p.COUNT], i - 1
    return max(low, 0.0) + min(high, 0.0)


@inner
def usual_step(fine: Floats, residuals: Floats) -> float:
    """The median of the newest squared steps between residuals, as if their rows weighed 1."""
    first, median = max(len(fine) - _NEWEST_STEPS, 1), math.inf
    for i in range(first, len(fine)):
        step, smaller = _step(fine, residuals, i), 0
        for j in range(first, len(fine)):
            smaller += _step(fine, residuals, j) <= step
        if 2 * smaller > len(fine) - first:
            median = min(median, step)
    return median


@inner
def _step(fine: Floats, residuals: Floats, i: int) -> float:
    step = residuals[i] - residuals[i - 1]
    return float(step * step * min(fine[i, p.WEIGHT], fine[i - 1, p.WEIGHT]))


@inner
def squared_steps(fine: Floats, residuals: Floats) -> float:
    """The sum of the squared steps from each standardised residual to the next."""
    total = before = 0.0
    for i in range(len(fine)):
        value = math.sqrt(fine[i, p.WEIGHT]) * residuals[i]
        total, before = total + (i > 0) * (value - before) * (value - before), value
    return total


@inner
def is_white(
    fine: Floats, residuals: Floats, k: int, count: float, between: float, within: float
) -> bool:
    """Whether the residuals pass an F test of the merged means, and Durbin and Watson's test.

    Finer stretches can also show a spike. The limits are z scores, set so that each way through
    rejects about 3.5% of clean lines.
    """
    m = len(fine)
    squares = largest = 0.0
    for i in range(m):
        square = fine[i, p.WEIGHT] * residuals[i] * residuals[i]
        squares, largest = squares + square, max(largest, square)
    serial = (1 - squared_steps(fine, residuals) / squares / 2 + 1 / (m - 2)) * math.sqrt(m + 1)
    if count <= k:
        return serial < 1.8
    # Paulson's normal approximation to F.
    a, b = 2 / (9 * (k - 2)), 2 / (9 * (count - k))
    root = min(between / (k - 2) / (within / (count - k)), 1e30) ** (1 / 3)
    spread = ((1 - b) * root - (1 - a)) / math.sqrt(a + b * root * root)
    if m == k:
        return bool(-2.7 < spread < 1.87 and serial < 2.7)
    spike = largest / squares * m > 2 * math.log(m) + 8
    return bool(spread < 2.2 and -3 < serial < 2.2 and not spike)
