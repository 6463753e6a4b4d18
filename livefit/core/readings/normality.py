"""Shapiro and Wilk's test, by P. Royston's approximations (1992; 1995, Remark AS R94).

scipy.stats has it, but takes longer to import than `livefit fit` takes for all else.
"""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from livefit.core.layout import Floats

# Polynomials, the constant first. In 1 / sqrt(n): corrections to the two outermost weights.
_OUTERMOST = (
    (0, 0.221157, -0.147981, -2.07119, 4.434685, -2.706056),
    (0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
)
# The mean and the log of the spread of a function of W: in n up to 11, and in log n beyond.
_FEW = (0.544, -0.39978, 0.025054, -6.714e-4), (1.3822, -0.77857, 0.062767, -0.0020322)
_MANY: tuple[tuple[float, ...], ...] = (
    (-1.5861, -0.31082, -0.083751, 0.0038915),
    (-0.4803, -0.082676, 0.0030302),
)


def shapiro_wilk(values: Floats) -> tuple[float, float]:
    """W and its p-value, for 3 to 5,000 values that are not all equal."""
    n, centred = len(values), np.sort(values) - values.mean()
    w = min(float((_weights(n) @ centred) ** 2 / (centred @ centred)), 1 - 1e-16)
    if n == 3:
        return w, max(6 / math.pi * (math.asin(math.sqrt(w)) - math.pi / 3), 0.0)
    score, size, (mean, spread) = math.log(1 - w), math.log(n), _MANY
    if n <= 11:
        score, size, (mean, spread) = -math.log(0.459 * n - 2.273 - score), n, _FEW
    return w, float(special.ndtr((polyval(size, mean) - score) / math.exp(polyval(size, spread))))


def _weights(n: int) -> Floats:
    expected = special.ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    weights: Floats = expected / math.hypot(*expected)
    if n > 3:
        count = 2 if n > 5 else 1
        for i in range(count):
            weights[-1 - i] += polyval(n**-0.5, _OUTERMOST[i])
            weights[i] = -weights[-1 - i]
        inner = weights[count:-count]
        inner *= math.sqrt((1 - 2 * np.square(weights[:count]).sum()) / (inner @ inner))
    return weights
