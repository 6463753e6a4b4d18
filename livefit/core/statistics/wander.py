"""Trends and forecasts that allow for wander, from posteriors with a leading axis of fits.

Where a row says that the textbook's answer stands, every figure here is NaN.
"""

from typing import Any, NamedTuple

import numpy as np

from livefit.core.numerics import posterior as p
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import student
from livefit.core.statistics.results import Trend

_RATES = -1 / np.array(p.TIME_CONSTANTS)
_ROW, _COLUMN = np.tril_indices(p.STATES)
_REPEATS = np.where(_ROW == _COLUMN, 1.0, 2.0)
_HANDOVER = 1 / 64  # How far back, in spans, the present level gives way to the line.


class Band(NamedTuple):
    value: Floats
    lower: Floats
    upper: Floats
    stderr: Floats


def is_found(e: Estimate) -> Any:
    """For each fit, whether its readings wander about the line or follow a cycle."""
    return e.course.posterior[..., p.TEXTBOOK] == 0 if e.course else np.zeros(e.n.shape, bool)


def multiplier(rows: Floats, level: float) -> Floats:
    """An interval's half-width in standard errors."""
    return student.quantiles(rows[:, p.DF], level)


@np.errstate(all="ignore")
def trend(rows: Floats, level: float = 0.95) -> Trend:
    """The slope per unit of x."""
    value, stderr = np.where(rows[:, p.TEXTBOOK], np.nan, rows[:, p.TREND]), rows[:, p.TREND_STDERR]
    margin = multiplier(rows, level) * stderr
    chance = student.p_value(rows[:, p.DF], value / stderr)
    return Trend(value, value - margin, value + margin, chance)


@np.errstate(all="ignore")
def forecast(
    rows: Floats,
    x: Floats,
    interval: str = "prediction",
    level: float = 0.95,
    weight: Floats | float = 1.0,
) -> Band:
    """Arrays of (fits, points). `x` has that shape, or is one vector for all the fits."""
    horizon = (x - rows[:, p.NOW, None]) / rows[:, p.SPAN, None]
    value, variance = ahead(rows, np.maximum(horizon, 0.0))
    if (horizon < 0).any():
        share = np.exp(np.minimum(horizon, 0.0) / _HANDOVER)
        value, variance = (
            share * present + (1 - share) * past
            for present, past in zip((value, variance), _behind(rows, horizon), strict=True)
        )
    if rows[:, p.PERIOD].any():
        value += cycles(rows, x)
    if interval == "prediction":
        variance += rows[:, p.NOISE, None] / weight
    stderr = np.sqrt(variance)
    margin = multiplier(rows, level)[:, None] * stderr
    return Band(value, value - margin, value + margin, stderr)


def ahead(rows: Floats, horizon: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of the level without cycles, at horizons of 0 or more.

    These are (fits, points), or one vector for all the fits, which is far quicker.
    """
    basis = np.empty((*horizon.shape, p.STATES))
    basis[..., 0], basis[..., 1] = 1.0, horizon
    np.exp(np.maximum(horizon[..., None] * _RATES, -50.0), out=basis[..., 2:])
    products = basis[..., _ROW] * basis[..., _COLUMN]
    state, covariance = rows[:, p.STATE : p.COVARIANCE], rows[:, p.COVARIANCE : p.PROFILE]
    variance = _dot(products, covariance * _REPEATS)
    growth = rows[:, p.WALK, None] + rows[:, p.INTEGRATED_WALK, None] * (horizon * horizon / 3)
    return _dot(basis, state), variance + horizon * growth


def _dot(basis: Floats, coefficients: Floats) -> Floats:
    if basis.ndim == 2:
        return coefficients @ basis.T
    return np.asarray(np.einsum("fpi,fi->fp", basis, coefficients))


def _behind(rows: Floats, horizon: Floats) -> tuple[Floats, Floats]:
    """The line, with the variance of the level about it. The row keeps no more of the past."""
    slope_variance = (rows[:, p.TREND_STDERR, None] * rows[:, p.SPAN, None]) ** 2
    variance = rows[:, p.SCATTER, None] + slope_variance * np.minimum(horizon + 1, 0.0) ** 2
    return rows[:, p.LINE_LEVEL, None] + rows[:, p.LINE_SLOPE, None] * horizon, variance


def cycles(rows: Floats, x: Floats) -> Floats:
    """What the cycles add at x. Some row must have one."""
    hours = np.nan_to_num((x - rows[:, p.PHASE, None]) / p.HOUR % p.WEEK_HOURS)
    whole, period = hours.astype(np.int64), np.maximum(rows[:, p.PERIOD, None].astype(np.int64), 1)
    fits = np.arange(len(rows))[:, None]
    before, after = (rows[fits, p.PROFILE + hour % period] for hour in (whole, whole + 1))
    return np.asarray(before + (hours - whole) * (after - before))
