"""The transforms that x and y can take, and the way back."""

from typing import Any

import numpy as np

from livefit.core.numerics.arrays import Floats

NAMES = (None, "log", "log10", "sqrt", "cbrt", "square", "reciprocal")
IDENTITY, LOG, LOG10, SQRT, CBRT, SQUARE, RECIPROCAL = range(len(NAMES))


def transform(code: int, value: Any) -> Any:
    """Transform an array or, compiled into the kernels, a number. Not finite outside the domain."""
    if code == LOG:
        return np.log(value)
    if code == LOG10:
        return np.log10(value)
    if code == SQRT:
        return np.sqrt(value)
    if code == CBRT:
        return np.cbrt(value)
    if code == SQUARE:
        return value * value
    if code == RECIPROCAL:
        return 1.0 / value
    return value


@np.errstate(all="ignore")
def undo(code: int, value: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """Take a value and its interval back to the original scale."""
    ends = np.array([value, lower, upper])
    if code == RECIPROCAL:
        # An interval that reaches zero is unbounded on the far side of the value.
        reaches_zero = (lower <= 0) & (upper >= 0)
        return (
            1 / value,
            np.where(reaches_zero & (value <= 0), -np.inf, 1 / upper),
            np.where(reaches_zero & (value >= 0), np.inf, 1 / lower),
        )
    if code in (SQRT, SQUARE):
        # No y maps below zero: a lower end there stops at zero, anything else does not exist.
        ends[1] = np.where(upper >= 0, np.maximum(lower, 0), np.nan)
        ends[ends < 0] = np.nan
        ends = ends**2 if code == SQRT else np.sqrt(ends)
    elif code == LOG:
        ends = np.exp(ends)
    elif code == LOG10:
        ends = 10.0**ends
    elif code == CBRT:
        ends = ends**3
    return ends[0], ends[1], ends[2]
