"""When a wandering level, and each end of its interval, will first reach a value."""

from typing import Any, NamedTuple

import numpy as np

from livefit.core.numerics import posterior as p
from livefit.core.numerics.arrays import Floats
from livefit.core.statistics import wander

# In spans. Each curve is smooth, so a crossing is found between two of these and then refined.
_HORIZONS = np.concatenate([[0.0], 2.0 ** np.arange(-9, 7), 4.0 ** np.arange(4, 11)])
_REFINEMENTS = 3
_FITS_AT_ONCE = 2048  # Few enough to stay in the cache.
_SIDES = (0.0, 1.0, -1.0)  # The level, the end nearer to y, and the other end.


class Arrival(NamedTuple):
    """Times as x. One that never comes is infinite, and one that has come is the newest x."""

    value: Floats
    lower: Floats
    upper: Floats
    clear: Any  # Whether y is reached, or the interval has an end, or the trend heads for y.


class _Curve(NamedTuple):
    """sign * (level - y) + margin * stderr, which is 0 or more once y is reached."""

    rows: Floats
    y: Floats
    sign: Floats
    margin: Floats
    noise: Floats

    def of(self, fits: Any) -> _Curve:
        return _Curve._make(part[fits] for part in self)

    def at(self, horizon: Floats) -> Floats:
        return self.given(*wander.ahead(self.rows, horizon))

    def given(self, mean: Floats, variance: Floats) -> Floats:
        return self.sign * (mean - self.y) + self.margin * np.sqrt(variance + self.noise)


@np.errstate(all="ignore")
def time_to(
    rows: Floats, y: Any, rising: Any, interval: str = "confidence", level: float = 0.95
) -> Arrival:
    """The first time at or above y if `rising`, else at or below it. Both may differ by fit.

    With cycles that is near a peak. Where the textbook's answer stands, the times are NaN.
    """
    y, sign = (np.broadcast_to(part, len(rows))[:, None] for part in (y, np.where(rising, 1, -1)))
    margin = wander.multiplier(rows, level)[:, None]
    noise = rows[:, p.NOISE, None] * (interval == "prediction")
    curves, found = _Curve(rows, y, sign, margin, noise), np.full((3, len(rows)), np.nan)
    for period in (0, p.DAY_HOURS, p.WEEK_HOURS):
        alike = np.flatnonzero((rows[:, p.TEXTBOOK] == 0) & (rows[:, p.PERIOD] == period))
        for start in range(0, len(alike), _FITS_AT_ONCE):
            fits = alike[start : start + _FITS_AT_ONCE]
            some = curves.of(fits)
            moments = wander.ahead(some.rows, _HORIZONS)
            for horizons, side in zip(found, _SIDES, strict=True):
                curve = some._replace(margin=side * some.margin)
                gaps = curve.given(*moments)
                horizons[fits] = (
                    _with_cycles(curve, gaps, period) if period else _first(curve, gaps)
                )
    found[1], found[2] = found[:2].min(axis=0), found[::2].max(axis=0)
    value, lower, upper = rows[:, p.NOW] + found * rows[:, p.SPAN]
    heading = sign[:, 0] * rows[:, p.TREND] > margin[:, 0] * rows[:, p.TREND_STDERR]
    clear = (found[0] == 0) | np.isfinite(upper) | (heading & np.isfinite(value))
    return Arrival(value, lower, upper, clear)


def _first(curve: _Curve, gaps: Floats) -> Floats:
    """The first horizon at which the curve is 0 or more, from its values at _HORIZONS."""
    past = gaps >= 0
    after = past.argmax(axis=1)
    found, fits = np.where(past[:, 0], 0.0, np.inf), np.flatnonzero(after)
    curve, after = curve.of(fits), after[fits]
    low, high = _HORIZONS[after - 1], _HORIZONS[after]
    below, above = gaps[fits, after - 1], gaps[fits, after]
    for _ in range(_REFINEMENTS):  # False position.
        middle = _root(low, high, below, above)
        gap = curve.at(middle[:, None])[:, 0]
        short = gap < 0
        low, below = np.where(short, middle, low), np.where(short, gap, below)
        high, above = np.where(short, high, middle), np.where(short, above, gap)
    found[fits] = _root(low, high, below, above)
    return found


def _root(low: Floats, high: Floats, below: Floats, above: Floats) -> Floats:
    return low + (high - low) * below / (below - above)


def _with_cycles(curve: _Curve, gaps: Floats, period: int) -> Floats:
    """Look in the next period, and then in the one from when a peak could first reach y."""
    peak = (curve.sign * curve.rows[:, p.PROFILE : p.PROFILE + period]).max(axis=1, keepdims=True)
    one_period = period * p.HOUR / curve.rows[:, p.SPAN]
    # A level that starts high and falls back is for the first scan alone.
    ruled_out = np.append(_HORIZONS[1:], np.inf) <= one_period[:, None]
    gaps = np.where(ruled_out, np.minimum(gaps + peak, -1e-300), gaps + peak)
    earliest = _first(curve._replace(y=curve.y - curve.sign * peak), gaps)
    later = _scan(curve, np.maximum(earliest, one_period), period)
    # Far ahead, `earliest` may be out by more than a period, and then the hour hardly matters.
    later = np.where(np.isinf(later) & (earliest > 2 * one_period), earliest, later)
    return np.asarray(np.minimum(_scan(curve, np.zeros(len(peak)), period), later))


def _scan(curve: _Curve, start: Floats, period: int) -> Floats:
    """The first crossing within a period of `start`, tried at each of the profile's hours."""
    now, span, phase = (curve.rows[:, column, None] for column in (p.NOW, p.SPAN, p.PHASE))
    first = now + start[:, None] * span
    hours = np.floor((first - phase) / p.HOUR) + np.arange(period + 2)
    x = np.maximum(phase + hours * p.HOUR, first)
    horizons = (x - now) / span
    gaps = curve.at(horizons) + curve.sign * wander.cycles(curve.rows, x)
    fits, after = np.arange(len(x)), (gaps >= 0).argmax(axis=1)
    before, at = (fits, after - 1), (fits, after)
    root = _root(horizons[before], horizons[at], gaps[before], gaps[at])
    return np.where(after > 0, root, np.where(gaps[:, 0] >= 0, start, np.inf))
