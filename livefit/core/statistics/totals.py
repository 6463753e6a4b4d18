"""The sum of many predictions, such as a year's energy.

Errors of neighbouring rows mostly share a cause, so they cancel far less than the textbook says.
The robust estimate shows by how much: it raises the variance of the mean by about the number of
rows that an error lasts.
"""

import math

import numpy as np

from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import inference, predict, student
from livefit.core.statistics.results import Prediction


@np.errstate(all="ignore")
def total(
    model: Model,
    e: Estimate,
    x: Floats,
    noise: float,
    level: float,
    robust: Estimate | None,
) -> Prediction:
    """`noise` is the sum of the new rows' variances over mse. `robust` may have more rows."""
    if model.options.y_transform:
        raise ValueError("total needs a fit of y itself, since a transform does not add up")
    rise, _, centred = predict.fitted(model, e, x)
    value, summed = len(x) * e.level + rise.sum(), centred.sum(axis=0)
    variance, df = np.square(e.root_matrix @ summed).sum(), inference.df(e)
    multiplier = (
        student.quantile(df, level) if noise else inference.multiplier(e, level, variance[None])
    )
    if robust is not None:
        memory = np.maximum(_memory(model, robust), 1)
        if robust.offsets == e.offsets:
            wider = np.square(robust.root_matrix @ summed).sum() * robust.weight / e.weight
            variance = np.maximum(variance, wider)
        else:
            variance *= memory
        noise *= _for_so_many(len(x), memory)
        multiplier = np.maximum(multiplier, student.quantile(inference.df(robust), level))
    stderr = np.sqrt(e.mse * (variance + noise)) + 0 * value
    margin, is_outside = (multiplier * stderr).item(), not ((e.low <= x) & (x <= e.high)).all()
    return Prediction(
        float(value), float(value - margin), float(value + margin), float(stderr), is_outside
    )


def _memory(model: Model, robust: Estimate) -> float:
    """The robust variance of the level over the textbook's, or without one, of the first slope."""
    squares = np.square(robust.root_matrix).sum(axis=0)
    if model.options.intercept:
        return float(squares[0] * robust.weight)
    j = np.isnan(robust.slopes).argmin()
    return float(squares[1 + j] * (robust.sxx[j] + robust.weight * robust.mean_x[j] ** 2))


def _for_so_many(n: int, memory: float) -> float:
    """The variance of a sum of n AR(1) errors, over that of independent ones."""
    lag1 = (memory - 1) / (memory + 1)
    return (
        memory - 2 * lag1 * (1 - lag1**n) / (max(n, 1) * (1 - lag1) ** 2) if lag1 < 1 else math.nan
    )
