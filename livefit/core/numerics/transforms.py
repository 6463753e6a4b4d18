"""The transforms that x and y can take, and the way back."""

import math
from typing import Any

import numpy as np

from livefit.core.numerics.arrays import Floats, select

NAMES = (None, "log", "log10", "sqrt", "cbrt", "square", "reciprocal")
IDENTITY, LOG, LOG10, SQRT, CBRT, SQUARE, RECIPROCAL = range(len(NAMES))
# Further functions, which only a formula or a category can ask for.
BELOW, ABOVE, LEVEL, SINE, COSINE = range(len(NAMES), len(NAMES) + 5)

_SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(11, -1, -1))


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


def hinge(code: int, raw: Any, corner: float) -> Any:
    """How far a value lies below the corner, or above it."""
    distance = (raw - corner) * (1.0 if code == ABOVE else -1.0)
    return select(distance < 0, 0.0, distance)


def indicator(raw: Any, code: float) -> Any:
    return select(raw == code, 1.0, 0.0)


def wave(code: int, raw: Any, harmonic: float, period: float) -> Any:
    """The sine or cosine of a cycle. The library's would not vectorise, nor give exact zeros."""
    turns = (raw - period * np.floor(raw / period)) * harmonic / period + 0.25 * (code == COSINE)
    turns = turns - np.floor(turns + 0.5)
    angle = 2 * math.pi * select(abs(turns) > 0.25, select(turns > 0, 0.5, -0.5) - turns, turns)
    total = 0.0 * angle
    for coefficient in _SINE_SERIES:
        total = total * (angle * angle) + coefficient
    return total * angle


def of_factor(code: int, raw: Floats, offset: float, period: float) -> Any:
    """`offset` is a hinge's corner, a level's code or a wave's harmonic, and else is subtracted."""
    if code >= SINE:
        return wave(code, raw, offset, period)
    if code == LEVEL:
        return indicator(raw, offset)
    return hinge(code, raw, offset) if code >= BELOW else transform(code, raw - offset)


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
