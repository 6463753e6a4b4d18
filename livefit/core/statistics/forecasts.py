"""Trends and forecasts: with wander where the readings wander, and otherwise the textbook's."""

import math
import reprlib
from typing import Any

import numpy as np

from livefit.core.inputs.arguments import check_choice, check_level
from livefit.core.inputs.goal import INTERVALS
from livefit.core.inputs.rows import parse_weights, require_same_index
from livefit.core.model import Model
from livefit.core.numerics import posterior as p
from livefit.core.numerics import scoring
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import inference, predict, student, wander
from livefit.core.statistics.results import Prediction, Trend
from livefit.core.statistics.rounding import with_rounding


@np.errstate(all="ignore")
def trend(model: Model, e: Estimate, level: float, p: Floats | None = None) -> Trend:
    """`e` has a leading axis. `p` has the p-values of that slope, if they are at hand."""
    if (j := model.slope_term) is None:
        raise ValueError(f"trend needs {_lack_of_a_trend(model)}: see coef")
    rounded = with_rounding(model, e)
    value, variance = e.slopes[:, j], inference.variances(rounded, False)[:, j]
    stderr = np.sqrt(rounded.mse) * np.sqrt(variance)
    if e.inference == "anytime":
        margin = inference.multiplier(e, level, variance[:, None])[:, 0] * stderr
    else:
        margin = student.quantiles(inference.df(e), level) * stderr
    if p is None or rounded is not e:
        p = inference.p_values(rounded, (value / stderr)[:, None], lambda: variance[:, None])[:, 0]
    textbook = Trend(value, value - margin, value + margin, p)
    if not (wanders := wander.is_found(e)).any():
        return textbook
    assert e.course
    return Trend._make(np.where(wanders, wander.trend(e.course.posterior, level), textbook))


def _lack_of_a_trend(model: Model) -> str:
    terms, clock = model.terms, model.labels.time_column
    if clock is None:
        return f"one term, or time; this fit has {len(terms.shown)} terms"
    factors = terms.factors_of(clock)
    names = reprlib.repr([terms.all_names[j] for j in terms.shown if factors[j]])
    return (
        f"{model.x_names[clock]!r} as a term of its own, and in no other but seasons; "
        f"this fit has it in {names}"
    )


@np.errstate(all="ignore")
def forecast(
    model: Model,
    e: Estimate,
    x: Any,
    interval: str,
    level: float,
    weight: Any = 1,
    original: bool = True,
) -> Prediction:
    check_choice(interval, "interval", INTERVALS)
    if not wander.is_found(e):
        rounded = e.with_values(with_rounding(model, e.as_one_of_many()).values[0])
        return predict.predict(model, rounded, x, interval, level, weight, original)
    require_same_index(x=x, weight=weight)
    table, single = predict.parse_x(model, x)
    found = band(model, e, table, interval, check_level(level), parse_weights(weight, len(table)))
    return predict.finished(model, e, table, single, found, original)


@np.errstate(all="ignore")
def band(
    model: Model,
    e: Estimate,
    table: Floats,
    interval: str,
    level: float,
    weights: Floats,
    wanders: bool = True,
) -> tuple[Floats, ...]:
    """As `predict.band`, for a fit that wanders."""
    if not wanders:
        return predict.band(model, e, table, interval, level, weights)
    assert e.course
    j, rows = model.axis_column, e.course.posterior[None]
    along = np.where(np.isnan(model.terms.scaled(table[:, j], j)), math.nan, table[:, j])
    ahead = wander.forecast(rows, along, interval, level, weights)
    value, stderr = ahead.value[0], ahead.stderr[0]
    if model.k > 1:  # The other terms add what the least-squares fit says.
        terms, room = model.terms.of(table), np.empty((model.k + 1, len(table)))
        terms[model.axis] = e.mean_x[model.axis]
        rise, variance = scoring.predict(e.values, model.terms.design, terms, slice(None), room)
        value, stderr = value + rise, np.sqrt(stderr**2 + e.mse * variance)
    margin = wander.multiplier(rows, level) * stderr
    return value, value - margin, value + margin, stderr


def cycles(e: Estimate) -> tuple[str, ...]:
    row = e.course.posterior if e.course else np.zeros(p.PROFILE)
    return tuple(name for name, column in (("daily", p.DAILY), ("weekly", p.WEEKLY)) if row[column])
