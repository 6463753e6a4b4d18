"""When a line will reach a value, looking only forward from its newest row."""

import math
from typing import Any, NamedTuple

import numpy as np

from livefit.core.inputs.goal import Goal
from livefit.core.model import Model
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.numerics.scoring import SETTLED_DF
from livefit.core.statistics.inverse import Crossing, parse_given
from livefit.core.statistics.results import FORECASTS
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


@np.errstate(all="ignore")
def outlook(model: Model, e: Estimate, goal: Goal) -> Outlook:
    """`e` has a leading axis."""
    crossing = _crossing(model, e, goal)
    now = crossing.scaled(crossing.high)
    gap, variance = (part[:, 0] for part in crossing.about(now))
    only_now = (crossing.low == crossing.high) & np.isnan(gap)  # No line, but a reading.
    gap = np.where(only_now, e.mean_y - crossing.y, gap)
    above = np.sign(gap) * (-1 if model.options.y_transform == "reciprocal" else 1)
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
    open_end = np.where(np.isnan(e.mse), math.nan, math.inf)
    unclear: tuple[Any, ...] = math.nan, np.where(np.isnan(ends[1]), open_end, ends[1]), open_end
    value, lower, upper = (
        np.select([reached, approaching, never], [crossing.high, end, math.nan], otherwise)
        for end, otherwise in zip(ends, unclear, strict=True)
    )
    code, scaled = model.terms[RESPONSE].transform, gap + crossing.y
    fitted, span = transforms.undo(code, scaled, scaled, scaled)[0], crossing.high - crossing.low
    return Outlook(status, value, lower, upper, crossing.high, span, fitted, direction)


@np.errstate(all="ignore")
def fitted_now(model: Model, e: Estimate) -> Floats:
    """The line's value at the newest x, for many fits of one predictor."""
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
    return model.terms[column].transform not in (transforms.SQUARE, transforms.RECIPROCAL)


def _crossing(model: Model, e: Estimate, goal: Goal) -> Crossing:
    if not can_take(model, goal.y):
        raise ValueError(f"y must be a value that the fit could take, got {goal.y}")
    y = model.terms.scaled(np.full(len(e.n), goal.y), RESPONSE, is_reading=False)
    clock = model.labels.time_column
    given = goal.given if model.predictors else None
    table, j = parse_given(model, given, len(y), clock or 0)
    if clock not in (None, j):
        raise ValueError(f"given must leave out the time, {model.x_names[clock or 0]!r}")
    if not keeps_order(model, j):
        name = transforms.NAMES[model.terms[j].transform]
        raise ValueError(f"time_to needs x to keep its order, and {name} does not")
    crossing = Crossing(model, e, y, (table, j), goal.interval, goal.level)
    if not crossing.usable.all():
        raise ValueError("given must hold values that the fit could take")
    return crossing
