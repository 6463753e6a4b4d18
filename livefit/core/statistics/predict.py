"""Fitted values and their intervals."""

import math
from typing import Any, Literal, cast, get_args

import numpy as np

from livefit.core.inputs import records, values
from livefit.core.inputs.arguments import check_choice, check_level
from livefit.core.inputs.rows import parse_point, parse_table, parse_weights, require_same_index
from livefit.core.model import Model
from livefit.core.numerics import estimate, scoring, transforms
from livefit.core.numerics.arrays import LARGEST, Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import inference, student
from livefit.core.statistics.results import Prediction, Predictions
from livefit.core.terms import RESPONSE

type IntervalOrBand = Literal["confidence", "prediction", "band"]
INTERVALS: tuple[IntervalOrBand, ...] = get_args(IntervalOrBand.__value__)
_SURELY_SECONDS = 1e10


def parse_x(model: Model, x: Any) -> tuple[Floats, bool]:
    """Raw predictors as (n, p), and whether the caller gave just one row."""
    x, formula = records.as_table(x), model.options.formula
    if isinstance(x, dict):
        single = not any(map(values.is_collection, x.values()))
    elif not values.is_collection(x):
        single = True
    else:
        flat = values.column_names(x) is None and not any(map(values.is_collection, _first(x)))
        is_record = flat and model.x_names[0] in (values.column_names(records.as_record(x)) or ())
        single = is_record or (model.p > 1 and flat and len(_first(x)) > 0)
    x = records.as_record(x) if single else x
    if formula and not model.terms.formula.terms:
        names = values.column_names(x)
        return np.zeros((1 if single else len(x[names[0]] if names else x), 1)), single
    for known in (model.labels.x_names or (), model.x_names):
        x = records.chosen(x, known) if known else x
    if formula:
        x = records.predictors(formula, x, None)
    if single:
        point, labels = parse_point(x, model.has_categories)
        table = np.array([point])
    else:
        table, labels = parse_table(x, model.has_categories)
    if not len(table):
        return np.empty((0, model.p)), False
    return model.conform_query(table, labels), single


def _first(x: Any) -> list[Any]:
    return [next(iter(x))] if hasattr(x, "__len__") and len(x) else []


@np.errstate(all="ignore")
def fitted(model: Model, e: Estimate, x: Floats) -> tuple[Floats, Floats, Floats]:
    """At raw x: the rise above the level, its variance over mse, and (n, m) [1, terms - centre]."""
    v = np.empty((model.k + 1, len(x)))
    return *scoring.predict(e.values, model.terms.design, model.terms.of(x), slice(None), v), v.T


def _multiplier(model: Model, e: Estimate, interval: str, level: float, variance: Floats) -> Any:
    if interval == "band":
        return inference.band_multiplier(e, level, max(int(e.rank) + model.options.intercept, 1))
    if interval == "prediction":  # It speaks of one new row, however often it is read.
        return student.quantile(float(inference.df(e)), level)
    return inference.multiplier(e, level, variance)


def predict(
    model: Model,
    e: Estimate,
    x: Any,
    interval: str,
    level: float,
    weight: Any = 1,
    original: bool = True,
) -> Prediction:
    if interval not in INTERVALS:
        check_choice(interval, "interval", INTERVALS)
    level, noise = check_level(level), 1.0 if interval == "prediction" else 0.0
    plain = model.terms.design.is_plain_line and e.inference == "classical" and interval != "band"
    if (
        plain
        and weight.__class__ is int
        and weight == 1
        and isinstance(x, (float, int))
        and abs(x) <= (LARGEST if model.labels.time_column is None else _SURELY_SECONDS)
        and (found := _on_line(model, e, float(x), level, noise))
    ):
        return found

    require_same_index(x=x, weight=weight)
    table, single = parse_x(model, x)
    weights = parse_weights(weight, len(table))
    return finished(
        model, e, table, single, band(model, e, table, interval, level, weights), original
    )


@np.errstate(all="ignore")
def band(
    model: Model, e: Estimate, table: Floats, interval: str, level: float, weights: Floats
) -> tuple[Floats, ...]:
    """The value, its ends and its standard error at each row, on the fitted scale."""
    rise, variance, _ = fitted(model, e, table)
    multiplier = _multiplier(model, e, interval, level, variance)
    value, stderr = (
        e.level + rise,
        np.sqrt(e.mse * (variance + (interval == "prediction") / weights)),
    )
    return value, value - multiplier * stderr, value + multiplier * stderr, stderr


def finished(
    model: Model,
    e: Estimate,
    table: Floats,
    single: bool,
    found: tuple[Floats, ...],
    original: bool,
) -> Prediction:
    """From the value, its ends and its standard error at each row of the table."""
    *ends, stderr = found
    if original and model.options.y_transform:
        ends = [*transforms.undo(model.terms[RESPONSE].transform, *ends)]
        stderr = np.full_like(stderr, math.nan)
    columns = (*ends, stderr, ~((e.low <= table) & (table <= e.high)).all(axis=1))
    if single:
        return Prediction._make(column.item() for column in columns)
    return cast(Prediction, Predictions(zip(Prediction._fields, columns, strict=True)))


def _on_line(model: Model, e: Estimate, x: float, level: float, noise: float) -> Prediction | None:
    """One x on a plain line, in Python floats: numpy would take twenty times as long."""
    known = e.values.tolist()
    slope, mean_x, _, _, _, r00, r01, r10, r11, low, high = known[
        estimate.SLOPES : e.offsets[estimate.ALIASES]
    ]
    if slope != slope:  # There may still be a value at the one x that the rows had.
        return None
    distance = x - mean_x if model.options.intercept else x
    value = known[estimate.LEVEL] + slope * distance
    spread = math.hypot(r00 + r01 * distance, r10 + r11 * distance, noise)
    stderr = math.sqrt(known[estimate.MSE]) * spread
    margin = student.quantile(known[estimate.DF_RESID], level) * stderr
    fields = value, value - margin, value + margin, stderr, not low <= x <= high
    return tuple.__new__(Prediction, fields)
