"""Many polynomials at once: a row of coefficients each, the constant first."""

import math
from typing import Any

import numpy as np

from livefit.core.numerics.arrays import Floats

# Roots of higher degrees are sought this far, which the callers measure in spans of their data.
_FARTHEST = 1e15
_MAGNITUDE = np.int64(2**63 - 1)


def evaluate(coefficients: Floats, at: Floats) -> Floats:
    """Each polynomial at its own row of points."""
    total = np.zeros(at.shape)
    for coefficient in coefficients.T[::-1]:
        total *= at
        total += coefficient[:, None]
    return total


def product(a: Floats, b: Floats) -> Floats:
    size = a.shape[-1]
    result = np.zeros((*a.shape[:-1], 2 * size - 1))
    for power in range(size):
        result[..., power : power + size] += a * b[..., power, None]
    return result


def square(coefficients: Floats) -> Floats:
    return product(coefficients, coefficients)


@np.errstate(all="ignore")
def roots(coefficients: Floats) -> Floats:
    """Where each changes sign, in order, and then NaN."""
    c = coefficients / np.maximum.reduce(list(abs(coefficients.T)))[:, None]
    if c.shape[1] == 2:
        found = -c[:, :1] / c[:, 1:]
    elif c.shape[1] == 3:  # The form that does not cancel.
        half = -(c[:, 1] + np.copysign(np.sqrt(c[:, 1] ** 2 - 4 * c[:, 0] * c[:, 2]), c[:, 1])) / 2
        found = np.column_stack([half / c[:, 2], c[:, 0] / half])
    else:  # Between two turning points lies at most one root.
        turns = np.nan_to_num(roots(c[:, 1:] * np.arange(1, c.shape[1])), nan=_FARTHEST)
        edges = _bracketed(turns.clip(-_FARTHEST, _FARTHEST), _FARTHEST)
        found = _bisect(c, edges[:, :-1], edges[:, 1:])
    return np.sort(np.where(np.isfinite(found), found, math.nan))


@np.errstate(all="ignore")
def not_positive(coefficients: Floats) -> tuple[Floats, Floats]:
    """Where the stretches on which each is at most zero start and stop, among NaN."""
    edges = _bracketed(np.nan_to_num(roots(coefficients), nan=math.inf), math.inf)
    starts, stops = edges[:, :-1], edges[:, 1:]
    left = np.where(starts > -math.inf, starts, np.minimum(2 * stops, 0) - 1)
    right = np.where(stops < math.inf, stops, np.maximum(2 * starts, 0) + 1)
    inside = (evaluate(coefficients, (left + right) / 2) <= 0) & (starts < math.inf)
    return np.where(inside, starts, math.nan), np.where(inside, stops, math.nan)


def _bracketed(points: Floats, end: float) -> Floats:
    ends = np.full((len(points), 1), end)
    return np.hstack([-ends, points, ends])


def _bisect(coefficients: Floats, low: Floats, high: Floats) -> Floats:
    """Halving the doubles between two ends, and not the distance, finds any root in 64 steps."""
    negative = evaluate(coefficients, low) < 0
    changes = negative != (evaluate(coefficients, high) < 0)
    a, b = (_in_order(end.copy().view(np.int64)) for end in (low, high))
    for _ in range(64):
        middle = (a >> 1) + (b >> 1) + (a & b & 1)
        beyond = (evaluate(coefficients, _in_order(middle).view(float)) < 0) == negative
        a, b = np.where(beyond, middle, a), np.where(beyond, b, middle)
    return np.where(changes, _in_order(b).view(float), math.nan)


def _in_order(bits: Any) -> Any:
    """Between the bits of doubles and integers that sort as the doubles do, either way."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)
