"""Read a fit backwards: along one predictor, where is the fitted value y?

The interval is every x at which y lies within the interval for y (E. C. Fieller 1954, Some problems
in interval estimation). It runs over many readings of one fit, or over many fits.
"""

import itertools
import math
import reprlib
from typing import Any

import numpy as np

from livefit.core.inputs import values
from livefit.core.inputs.arguments import check_choice, check_level
from livefit.core.inputs.goal import INTERVALS, by_name
from livefit.core.inputs.rows import parse_column
from livefit.core.model import Model
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import inference, polynomials


def parse_given(model: Model, given: Any, n: int, default: int) -> tuple[Floats, int]:
    """n rows of raw predictors, and which of them is unknown. That one holds NaN."""
    known, given = model.x_names, by_name(given)
    if getattr(given, "name", None) in known:
        given = {given.name: given}
    names = values.column_names(given)
    if names is not None:
        columns = {str(name): given[name] for name in names}
    elif given is not None and model.p == 2:
        columns = {known[1 - default]: given}
    else:
        columns = {}
    unknown = [j for j, name in enumerate(known) if name not in columns]
    if (
        len(unknown) != 1
        or columns.keys() - known
        or (given is not None and names is None and not columns)
    ):
        raise ValueError(
            f"given must hold a value for all but one of {reprlib.repr(known)}, by name; "
            f"got {reprlib.repr(names or given)}"
        )
    table = np.full((n, model.p), math.nan)
    for name, column in columns.items():
        if any(
            map(
                values.is_timestamp,
                itertools.islice(column, 1) if values.is_collection(column) else [column],
            )
        ):
            model.require_time(known.index(name))
        table[:, known.index(name)] = parse_column(column, "given", n)
    return model.x_in_seconds(table), unknown[0]


class Crossing:
    """The fit less y as a polynomial in the unknown predictor. Both are on the fitted scale.

    Arrays have a row for each of n problems. The estimate has one row, or n.
    """

    def __init__(
        self,
        model: Model,
        e: Estimate,
        y: Floats,
        others: tuple[Floats, int],
        interval: str,
        level: float,
        weight: Floats | float = 1.0,
    ) -> None:
        check_choice(interval, "interval", INTERVALS)
        given, j = others
        self._model, self.estimate, self._j = model, e, j
        self.y = y
        self.code, self._offset = model.terms[j].transform, model.terms[j].offset
        self.low, self.high = e.low[:, j], e.high[:, j]
        self.given_outside = ((given < e.low) | (given > e.high)).any(axis=1)
        self._terms = model.terms.of(given).T
        self.usable = ~np.isnan(self.y + np.delete(self._terms[:, : model.p], j, 1).sum(axis=1))
        self._unit = np.sqrt(e.sxx[:, j] / e.weight)
        self._unit = np.where(self._unit > 0, self._unit, abs(e.mean_x[:, j]))
        noise = interval == "prediction"
        self._noise = noise / weight
        self._margin = inference.widest_multipliers(e, check_level(level), noise) ** 2 * e.mse

    def scaled(self, raw: Floats) -> Floats:
        return transforms.transform(self.code, raw - self._offset)  # type: ignore[no-any-return]

    def raw(self, value: Floats, lower: Floats, upper: Floats) -> list[Floats]:
        return [end + self._offset for end in transforms.undo(self.code, value, lower, upper)]

    def roots(self) -> Floats:
        """Where the fit equals y, in order, and then NaN."""
        centre = self.estimate.mean_x[:, self._j]
        return self._placed(polynomials.roots(self.about(centre)[0]), centre)

    def stretches(self, origin: Floats) -> tuple[Floats, Floats, Any]:
        """Where the intervals start and stop, among NaN, and whether they reach on for ever.

        About a root as the `origin`, their ends do not cancel.
        """
        gap, variance = self.about(origin)
        variance[:, 0] += self._noise
        excess = polynomials.square(gap) - self._margin[:, None] * variance
        excess[np.isinf(self._margin) & self.usable] = -np.eye(excess.shape[1])[0]
        starts, stops = polynomials.not_positive(excess)
        return self._placed(starts, origin), self._placed(stops, origin), ~(excess[:, -1] > 0)

    def holding(self, root: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """The ends of an interval, made to hold a root whose own is too narrow to be found."""
        root = np.where(np.isnan(self._margin), math.nan, root)
        return np.fmin(lower, root), np.fmax(upper, root)

    def about(self, origin: Floats) -> tuple[Floats, Floats]:
        """The fit less y, and the fit's variance over mse, in spreads of x from `origin`."""
        e, options = self.estimate, self._model.options
        v = np.zeros((len(self.y), self._model.k + 1, options.degree + 1))
        v[:, 0, 0], v[:, 1:, 0] = 1, self._terms
        v[:, 1 + self._j, 0], v[:, 1 + self._j, 1] = origin, self._unit
        for j, term in enumerate(self._model.terms.table, 1):
            if term.left >= 0:
                whole = polynomials.product(v[:, 1 + term.left], v[:, 1 + term.right])
                v[:, j] = whole[:, : v.shape[2]]
        if options.intercept:
            v[:, 1:, 0] -= e.mean_x
        gap = np.einsum("...k,...kd->...d", e.slopes, v[:, 1:])
        gap[:, 0] += e.level - self.y
        return gap, polynomials.square(e.root_matrix @ v).sum(axis=1)

    def _placed(self, steps: Floats, origin: Floats) -> Floats:
        return origin[:, None] + steps * self._unit[:, None]
