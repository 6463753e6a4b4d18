"""When a fit will reach a value, looking only forward from its newest row."""

import math
from typing import Any, NamedTuple

import numpy as np

from livefit.core.inputs.goal import Goal
from livefit.core.model import Model
from livefit.core.numerics import posterior, transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.numerics.scoring import SETTLED_DF
from livefit.core.statistics import forecasts, wander
from livefit.core.statistics.arrival import Arrival, time_to
from livefit.core.statistics.inverse import Crossing, parse_given
from livefit.core.statistics.results import FORECASTS
from livefit.core.statistics.rounding import with_rounding
from livefit.core.statistics.scan import Scan
from livefit.core.terms import RESPONSE

REACHED, APPROACHING, MOVING_AWAY, NO_CLEAR_TREND = range(len(FORECASTS))
UP, DOWN = 1, 2
_ANY_Y = 1.0  # Every transform takes it.


class Outlook(NamedTuple):
    """An entry for each fit, with times as raw x."""

    status: Any
    value: Floats
    lower: Floats
    upper: Floats
    now: Floats
    span: Floats
    fitted: Floats
    direction: Any  # 0 if it is not known, else counted from 1 in DIRECTIONS.
    y: Floats


def outlook(model: Model, e: Estimate, goal: Goal, strict: bool = True) -> Outlook:
    """`e` has a leading axis. Of a ceiling and a floor, each fit gets the one that is sooner.

    If `strict`, a y that was asked for must be one that the fit could take.
    """
    limits = model.options.limits
    if goal.y is not None:
        if strict and not can_take(model, goal.y):
            raise ValueError(f"y must be a value that the fit could take, got {goal.y}")
        direction = next((way for way, y in limits.items() if y == goal.y), None)
        return _toward(model, e, goal._replace(direction=goal.direction or direction))
    goals = [
        goal._replace(y=y, direction=way)
        for way, y in limits.items()
        if goal.direction in (None, way)
    ]
    if not goals:
        raise ValueError("this needs time_to's y, or the option ceiling or floor")
    first, *others = (_toward(model, e, each) for each in goals)
    for other in others:
        (a, a_lower), (b, b_lower) = (
            np.nan_to_num(each[1:3], nan=math.inf) for each in (first, other)
        )
        first = _either((b < a) | ((b == a) & (b_lower < a_lower)), other, first)
    return first


def outlook_of_one(model: Model, e: Estimate, goal: Goal) -> Any:
    """With numbers in place of arrays."""
    return Outlook._make(part.item() for part in outlook(model, e.as_one_of_many(), goal))


def is_watched(model: Model) -> bool:
    """Whether it has a ceiling or a floor that can be forecast with nothing more given."""
    return bool(model.options.limits) and model.p == 1 and keeps_order(model, 0)


def is_time(model: Model, ahead: Outlook) -> Any:
    """A plain x counts as a time if it looks like today's seconds since 1970."""
    return (model.labels.time_column is not None) | ((ahead.now > 1e9) & (ahead.now < 4e9))


def _either(condition: Any, chosen: Outlook, otherwise: Outlook) -> Outlook:
    return Outlook._make(np.where(condition, *pair) for pair in zip(chosen, otherwise, strict=True))


@np.errstate(all="ignore")
def _toward(model: Model, e: Estimate, goal: Goal) -> Outlook:
    if not can_take(model, y := goal.y or 0.0):  # Such as 0 for a logarithm: it stays on its side.
        found = _toward(model, e, goal._replace(y=_ANY_Y))
        is_past = found.fitted >= y if goal.direction == "up" else found.fitted <= y
        when, status = (
            np.where(is_past, found.now, math.nan),
            np.where(is_past, REACHED, MOVING_AWAY),
        )
        return Outlook(status, when, when, when, *found[4:-1], np.full(len(when), y))
    noisy, (table, j) = with_rounding(model, e) if goal.wander else e, _given(model, e, goal)
    scaled = model.terms.scaled(np.full(len(e.n), goal.y), RESPONSE, is_reading=False)
    if model.terms[j].is_smooth:
        crossing = Crossing(model, noisy, scaled, (table, j), goal.interval, goal.level)
        found = _of_the_line(model, crossing, goal)
        if goal.wander and (wanders := wander.is_found(e)).any():
            found = _either(wanders, _of_the_level(model, crossing, goal, found), found)
    else:
        found = _by_scanning(model, noisy, goal, scaled, (table, j))
    if goal.direction is None or not goal.wander:
        return found
    # One reading may be a spike. If the two newest are past y, no line can say that it lies ahead.
    readings = e.latest[..., 1::2] * (1 if goal.direction == "up" else -1)
    are_past = (readings >= y * (1 if goal.direction == "up" else -1)).all(axis=-1)
    there = found._replace(status=REACHED, value=found.now, lower=found.now, upper=found.now)
    return _either(are_past & (e.n > 0), there, found)


def _of_the_level(model: Model, crossing: Crossing, goal: Goal, line: Outlook) -> Outlook:
    """For the fits that wander."""
    e = crossing.estimate
    assert e.course
    rows = e.course.posterior
    y = e.level - crossing.about(crossing.centre)[0][:, 0] if model.k > 1 else crossing.y
    gap = rows[:, posterior.LEVEL] - y
    start = np.sign(rows[:, posterior.LINE_LEVEL] - rows[:, posterior.LINE_SLOPE] - y)
    rising = _is_rising(model, goal, np.where(start * np.sign(gap) <= 0, gap >= 0, gap < 0))
    arrival = time_to(rows, y, rising, goal.interval, goal.level)
    trend = wander.trend(rows, goal.level)[1:3]
    return _judged(model, goal, (line.now, line.span), (gap, crossing.y), rising, arrival, trend)


def _by_scanning(
    model: Model, e: Estimate, goal: Goal, y: Floats, others: tuple[Floats, int]
) -> Outlook:
    """For seasons and hinges, one fit at a time."""
    (table, j), n = others, len(y)
    scans = [Scan(model, e.one(i), goal, table[i], j) for i in range(n)]
    gap = np.array([scan.at(np.array(scan.now))[0] for scan in scans]) - y
    rising = _is_rising(model, goal, gap < 0)
    times = np.reshape([s.arrivals(y[i], rising[i]) for i, s in enumerate(scans)], (n, 3)).T
    trend: Any = np.full((2, n), math.nan)
    if model.slope_term is not None and model.slope_term == model.terms[j].term:
        trend = forecasts.trend(model, e, goal.level)[1:3]
    is_heading = np.where(rising, trend[0] > 0, trend[1] < 0) & np.isfinite(times[0])
    value, lower, upper = np.where(np.isnan(gap + e.mse), math.nan, times)
    arrival = Arrival(value, lower, upper, np.isfinite(upper) | is_heading)
    now = e.high[:, j], e.high[:, j] - e.low[:, j]
    return _judged(model, goal, now, (gap, y), rising, arrival, trend)


def _flip(model: Model) -> int:
    return -1 if model.options.y_transform == "reciprocal" else 1


def _is_rising(model: Model, goal: Goal, unless_said: Any) -> Any:
    """Whether each fit is to reach y from below, on the fitted scale."""
    if goal.direction is None:
        return unless_said
    return np.full(len(unless_said), (goal.direction == "up") == (_flip(model) > 0))


def _judged(
    model: Model,
    goal: Goal,
    present: tuple[Floats, Floats],
    standing: tuple[Floats, Floats],
    rising: Any,
    arrival: Arrival,
    trend: Any,
) -> Outlook:
    """From the newest x and the span, the gap to the scaled y and that y, and the trend's ends."""
    (now, span), (gap, y), (value, lower, upper, is_clear) = present, standing, arrival
    is_leaving = np.where(rising, trend[1] < 0, trend[0] > 0) & (lower - now > span)
    reached, never = np.where(rising, gap >= 0, gap <= 0), np.isinf(lower) | is_leaving
    status = np.select(
        [reached, is_clear, never], [REACHED, APPROACHING, MOVING_AWAY], NO_CLEAR_TREND
    )
    value, lower, upper = (
        np.choose(status, [now, end, math.nan, unclear])
        for end, unclear in ((value, math.nan), (lower, lower), (upper, math.inf))
    )
    direction = np.where(rising == (_flip(model) > 0), UP, DOWN) * (
        bool(goal.direction) | (status <= APPROACHING)
    )
    fitted = transforms.undo(model.terms[RESPONSE].transform, *[gap + y] * 3)[0]
    return Outlook(
        status, value, lower, upper, now, span, fitted, direction, np.full(len(y), goal.y)
    )


def _of_the_line(model: Model, crossing: Crossing, goal: Goal) -> Outlook:
    e = crossing.estimate
    now = crossing.scaled(crossing.high)
    gap, variance = (part[:, 0] for part in crossing.about(now))
    only_now = (crossing.low == crossing.high) & np.isnan(gap)  # No line, but a reading.
    gap = np.where(only_now, e.mean_y - crossing.y, gap)
    above = np.sign(gap) * _flip(model)
    ends, never = _ahead(crossing, now)
    approaching = ends[2] < math.inf
    if goal.direction is None:
        start = crossing.about(crossing.scaled(crossing.low))[0][:, 0]
        reached = (gap == 0) | (np.sign(start) * np.sign(gap) <= 0)
        heading = np.select([reached, approaching], [above * abs(np.sign(start)), -above])
        direction = np.select([heading > 0, heading < 0], [UP, DOWN])
    else:
        direction = np.full(len(gap), UP if goal.direction == "up" else DOWN)
        # A flat line that cannot be told from y, such as a full disk, is there.
        close = (gap * gap <= 4 * e.mse * variance) & (e.df_resid >= SETTLED_DF)
        reached = (np.where(direction == UP, above, -above) >= 0) | (close & ~approaching & ~never)
    status = np.select(
        [reached, approaching, never], [REACHED, APPROACHING, MOVING_AWAY], NO_CLEAR_TREND
    )
    open_end = np.where(np.isnan(e.mse) | (crossing.low == crossing.high), math.nan, math.inf)
    unclear: tuple[Any, ...] = math.nan, np.where(np.isnan(ends[1]), open_end, ends[1]), open_end
    value, lower, upper = (
        np.select([reached, approaching, never], [crossing.high, end, math.nan], otherwise)
        for end, otherwise in zip(ends, unclear, strict=True)
    )
    code, scaled = model.terms[RESPONSE].transform, gap + crossing.y
    fitted, span = transforms.undo(code, scaled, scaled, scaled)[0], crossing.high - crossing.low
    return Outlook(
        status,
        value,
        lower,
        upper,
        crossing.high,
        span,
        fitted,
        direction,
        np.full(len(gap), goal.y),
    )


@np.errstate(all="ignore")
def fitted_now(model: Model, e: Estimate) -> Floats:
    """The level at the newest x, for many fits of one predictor."""
    return outlook(model, e, Goal.of(_ANY_Y, "up")).fitted


def _ahead(crossing: Crossing, now: Floats) -> tuple[list[Floats], Any]:
    """The next crossing with its interval, as raw x, and whether there is surely none."""
    roots = crossing.roots()
    root = np.fmin.reduce(np.where(roots > now[:, None], roots, math.nan), axis=1)
    starts, stops, endless = crossing.stretches(np.where(np.isnan(root), now, root))
    earliest = np.fmin.reduce(np.where(stops >= now[:, None], starts, math.nan), axis=1)
    latest = np.fmin.reduce(np.where(stops >= root[:, None], stops, math.nan), axis=1)
    ends = crossing.holding(root, np.maximum(earliest, now), latest)
    return crossing.raw(root, *ends), np.isnan(root) & ~endless


def can_take(model: Model, y: float) -> bool:
    """Whether the fit's transform leaves it able to take this value."""
    folds = not keeps_order(model, RESPONSE)
    return not (
        np.isnan(model.terms.scaled(np.array([y]), RESPONSE, is_reading=False)) or (folds and y < 0)
    )


def keeps_order(model: Model, column: int) -> bool:
    is_category = column != RESPONSE and model.levels[column]
    folds = model.terms[column].transform in (transforms.SQUARE, transforms.RECIPROCAL)
    return not (is_category or folds)


def _given(model: Model, e: Estimate, goal: Goal) -> tuple[Floats, int]:
    clock = model.labels.time_column
    given = goal.given if model.predictors else None
    table, j = parse_given(model, given, len(e.n), clock or 0)
    if clock not in (None, j):
        raise ValueError(f"given must leave out the time, {model.x_names[clock or 0]!r}")
    if not keeps_order(model, j):
        name = transforms.NAMES[model.terms[j].transform]
        raise ValueError(f"time_to needs x to keep its order, and {name} does not")
    if np.isnan(model.terms.of(table[:1], j)).any():
        raise ValueError("given must hold values that the fit could take")
    return table, j
