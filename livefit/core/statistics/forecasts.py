"""Trends and forecasts: with wander where the readings wander, and otherwise the textbook's."""

import math
from typing import Any

import numpy as np

from livefit.core.inputs.arguments import check_choice, check_level
from livefit.core.inputs.goal import INTERVALS
from livefit.core.inputs.rows import parse_weights, require_same_index
from livefit.core.model import Model
from livefit.core.numerics import posterior as p
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import inference, predict, student, wander
from livefit.core.statistics.results import Prediction, Trend
from livefit.core.statistics.rounding import with_rounding


@np.errstate(all="ignore")
def trend(model: Model, e: Estimate, level: float, p: Floats | None = None) -> Trend:
    """`e` has a leading axis. `p` has the p-values of its slopes, if they are at hand."""
    if (j := model.slope_term) is None:
        raise ValueError(
            f"trend needs one predictor, or time; this fit has {model.k} terms: see coef"
        )
    rounded = with_rounding(model, e)
    value, variance = e.slopes[:, j], inference.variances(rounded, False)[:, j]
    stderr = np.sqrt(rounded.mse) * np.sqrt(variance)
    if e.inference == "anytime":
        margin = inference.multiplier(e, level, variance[:, None])[:, 0] * stderr
    else:
        margin = student.quantiles(inference.df(e), level) * stderr
    if p is None or rounded is not e:
        p = inference.p_values(rounded, False, (value / stderr)[:, None].repeat(model.k, 1))
    textbook = Trend(value, value - margin, value + margin, p[:, j])
    if not (wanders := wander.is_found(e)).any():
        return textbook
    assert e.course
    return Trend._make(np.where(wanders, wander.trend(e.course.posterior, level), textbook))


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
    assert e.course
    require_same_index(x=x, weight=weight)
    table, single = predict.parse_x(model, x)
    j, rows, level = model.axis or 0, e.course.posterior[None], check_level(level)
    along = np.where(np.isnan(model.terms.scaled(table[:, j], j)), math.nan, table[:, j])
    band = wander.forecast(rows, along, interval, level, parse_weights(weight, len(table)))
    value, stderr = band.value[0], band.stderr[0]
    if model.k > 1:  # The other predictors add what the least-squares fit says.
        rise, variance, _ = predict.fitted(model, e, _at_the_mean(table, j, e.mean_x[j]))
        value, stderr = value + rise, np.sqrt(stderr**2 + e.mse * variance)
    margin = wander.multiplier(rows, level) * stderr
    return predict.finished(
        model, e, table, single, (value, value - margin, value + margin, stderr), original
    )


def cycles(e: Estimate) -> tuple[str, ...]:
    row = e.course.posterior if e.course else np.zeros(p.PROFILE)
    return tuple(name for name, column in (("daily", p.DAILY), ("weekly", p.WEEKLY)) if row[column])


def _at_the_mean(table: Floats, j: int, mean: float) -> Floats:
    return np.where(np.arange(table.shape[1]) == j, mean, table)
