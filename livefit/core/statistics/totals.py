"""The sum of many predictions, such as a year's energy.

Errors of neighbouring rows mostly share a cause, so they cancel far less than the textbook says.
The robust estimate shows by how much: it raises the variance of the mean by about the number of
rows that an error lasts.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import inference, predict, student
from livefit.core.statistics.results import Prediction


@dataclasses.dataclass
class Sums:
    """All that a total needs of its rows, so that they may come in pieces."""

    n: int = 0
    rise: float = 0.0
    centred: Any = 0.0  # Of [1, terms - centre].
    is_outside: bool = False

    @np.errstate(all="ignore")
    def add(self, model: Model, e: Estimate, x: Floats) -> None:
        rise, _, centred = predict.fitted(model, e, x)
        self.n, self.rise = self.n + len(x), self.rise + rise.sum()
        self.centred = self.centred + centred.sum(axis=0)
        self.is_outside |= not ((e.low <= x) & (x <= e.high)).all()


def require_plain_y(model: Model) -> None:
    if model.options.y_transform:
        raise ValueError("total needs a fit of y itself, since a transform does not add up")


def total(
    model: Model, e: Estimate, x: Floats, noise: float, level: float, robust: Estimate | None
) -> Prediction:
    (sums := Sums()).add(model, e, x)
    return of_sums(model, e, sums, noise, level, robust)


@np.errstate(all="ignore")
def of_sums(
    model: Model, e: Estimate, sums: Sums, noise: float, level: float, robust: Estimate | None
) -> Prediction:
    """`noise` is the sum of the new rows' variances over mse. `robust` may have more rows."""
    require_plain_y(model)
    value, summed = sums.n * e.level + sums.rise, sums.centred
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
        noise *= _for_so_many(sums.n, memory)
        multiplier = np.maximum(multiplier, student.quantile(inference.df(robust), level))
    stderr = np.sqrt(e.mse * (variance + noise)) + 0 * value
    margin = (multiplier * stderr).item()
    return Prediction(
        float(value), float(value - margin), float(value + margin), float(stderr), sums.is_outside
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
