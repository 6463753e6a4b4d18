"""Tests of a linear model's assumptions. Each gives NaN where the rows cannot tell.

`errors` are residuals times the square root of their weights.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy  # It imports each of its parts at first use, and `stats` takes half a second.

from livefit.core.numerics.arrays import Floats

FULL_LEVERAGE = 1 - 1e-10  # From here on, the fit passes through the row.
_MOST_FOR_SHAPIRO = 5000
_WIDEST_POWER = 50.0
_USUAL_POWERS = {"reciprocal": -1, "log": 0, "cbrt": 1 / 3, "sqrt": 0.5, None: 1, "square": 2}


class Check(NamedTuple):
    """A test's statistic and p-value. Both are NaN if the sample cannot tell."""

    stat: float = math.nan
    p: float = math.nan


class BoxCox(NamedTuple):
    """The best power for y, its 95% interval, and the `y_transform` that is nearest to it."""

    power: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    transform: str | None = None


def basis(columns: Floats) -> Floats:
    """Orthonormal columns with the same span, which may be fewer."""
    norms = np.linalg.norm(columns, axis=0)
    left, sizes, _ = np.linalg.svd(columns / np.where(norms > 0, norms, 1), full_matrices=False)
    return left[:, sizes > 1e-12]


def unexplained(span: Floats, values: Floats) -> Floats:
    for _ in range(2):  # The second pass removes what the rounding of the first put back.
        values = values - span @ (span.T @ values)
    return values


def refit(design: Floats, errors: Floats, before: Floats) -> tuple[Floats, float]:
    """The change of coefficients that fits these rows best, and how much they overlap.

    That is the sum of each row's cross-leverage with the row before it: fitting makes neighbouring
    residuals anticorrelated by so much.
    """
    scales = abs(design).max(axis=0, initial=1e-300)
    targets = np.column_stack([errors, np.where(np.isfinite(before), before, 0) / scales])
    solved = np.linalg.lstsq(design / scales, targets)[0]
    return solved[:, 0] / scales, float(np.trace(solved[:, 1:]))


def is_far_below(sse: float, df: int, mse: float) -> bool:
    """Whether rows with this SSE have under half the variance `mse`, and not by chance."""
    return bool(sse / df < mse / 2 and scipy.special.chdtr(df, sse / mse) < 1e-6)


def reset(span: Floats, errors: Floats, powers: Floats, least_variance: float = 0.0) -> Check:
    """Ramsey's F-test of adding a power of the fitted values to the model."""
    errors, bend = unexplained(span, errors), unexplained(span, powers)
    df = len(errors) - span.shape[1] - 1
    if df < 1 or not np.linalg.norm(bend) > 1e-10 * np.linalg.norm(powers):
        return Check()
    bend /= np.linalg.norm(bend)
    f = (bend @ errors) ** 2 / max(
        np.square(errors - (bend @ errors) * bend).sum() / df, least_variance
    )
    return Check(float(f), float(scipy.special.fdtrc(1, df, f)))


def breusch_pagan(terms: Floats, errors: Floats) -> Check:
    """Koenker's studentised form: n R^2 of the squared errors on the terms."""
    span, squares = basis(terms - terms.mean(axis=0)), errors**2 - np.mean(errors**2)
    stat = len(errors) * np.square(span.T @ squares).sum() / (squares @ squares)
    return Check(float(stat), float(scipy.special.chdtrc(span.shape[1], stat)))


def shapiro(errors: Floats) -> Check:
    if not 3 <= len(errors) <= _MOST_FOR_SHAPIRO or not np.ptp(errors) > 1e-12:
        return Check()
    return Check(*map(float, scipy.stats.shapiro(errors)))


def jarque_bera(errors: Floats) -> Check:
    return Check(*map(float, scipy.stats.jarque_bera(errors)))


def serial(errors: Floats, previous: Floats, complete: bool) -> tuple[float, float]:
    """Durbin-Watson and the lag-1 correlation. `previous` is NaN for a row with none before it."""
    now, before = errors[~np.isnan(previous)], previous[~np.isnan(previous)]
    if not len(now):
        return math.nan, math.nan
    squares = errors @ errors if complete else (now @ now + before @ before) / 2
    return float(np.square(now - before).sum() / squares), float(now @ before / squares)


class PowerProfile:
    """The log-likelihood of each power of y (Box and Cox 1964), up to a constant."""

    def __init__(self, span: Floats, roots: Floats, y: Floats) -> None:
        self._span, self._roots = span, roots
        # Scaling y by its geometric mean makes the Jacobian 1.
        self._logs = np.log(y) - np.log(y).mean()
        self._widest = min(_WIDEST_POWER, 200 / max(abs(self._logs).max(), 1e-300))

    def __call__(self, power: float) -> float:
        errors = unexplained(
            self._span, self._roots * self._logs * scipy.special.exprel(power * self._logs)
        )
        return float(-len(errors) / 2 * np.log(errors @ errors + 1e-300))

    def best(self) -> BoxCox:
        grid = np.sinh(np.linspace(-1, 1, 41) * np.arcsinh(self._widest))
        peak = int(np.argmax([self(power) for power in grid]))
        around = grid[max(peak - 1, 0)], grid[min(peak + 1, len(grid) - 1)]
        found = scipy.optimize.minimize_scalar(
            lambda power: -self(power), bounds=around, method="bounded", options={"xatol": 1e-10}
        )
        power, floor = float(found.x), -found.fun - scipy.special.chdtri(1, 0.05) / 2
        lower, upper = (
            scipy.optimize.brentq(lambda v: self(v) - floor, power, end)
            if self(end) < floor
            else end * math.inf
            for end in (-self._widest, self._widest)
        )
        nearest = min(_USUAL_POWERS, key=lambda name: abs(_USUAL_POWERS[name] - power))
        return BoxCox(power, float(lower), float(upper), nearest)
