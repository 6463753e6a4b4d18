"""Read a fit backwards: along one predictor, where is the fitted value y?

The interval is every x at which y lies within the interval for y (E. C. Fieller 1954, Some problems
in interval estimation). It runs over many readings of one fit, or over many fits.
"""

import itertools
import math
import reprlib
from typing import Any

import numpy as np

from livefit.core.inputs import categories, values
from livefit.core.inputs.arguments import check_choice, check_level
from livefit.core.inputs.goal import INTERVALS, by_name
from livefit.core.inputs.rows import parse_column
from livefit.core.model import Model
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.numerics.scoring import ALIASED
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
    if model.levels[unknown[0]]:
        raise ValueError(f"given must hold a level for {reprlib.repr(known[unknown[0]])}")
    for name, column in columns.items():
        if levels := model.levels[known.index(name)]:
            codes = [categories.code_of(cell, levels) for cell in values.as_list(column)]
            column = codes if values.is_collection(column) else codes[0]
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
        if not model.terms[j].is_smooth:
            raise ValueError(
                f"solve needs a line or a polynomial in {reprlib.repr(model.x_names[j])}, with no "
                "hinge, season or second transform"
            )
        self._model, self.estimate = model, e
        self.y = y
        self.code, self.offset = model.terms[j].transform, model.terms[j].offset
        self.low, self.high = e.low[:, j], e.high[:, j]
        self.given_outside = ((given < e.low) | (given > e.high)).any(axis=1)
        self._others = model.terms.of(given, without=j).T
        self._powers = [len(own) for own in model.terms.factors_of(j)]
        self.degree = max(self._powers)
        self.usable = ~np.isnan(self.y + self._others.sum(axis=1))
        if (term := model.terms[j].term) is None:
            low, high = self.scaled(self.low), self.scaled(self.high)
            self.centre, spread = (low + high) / 2, abs(high - low) / 4
        else:
            self.centre, spread = e.mean_x[:, term], np.sqrt(e.sxx[:, term] / e.weight)
        self._unit = np.where(spread > 0, spread, np.fmax(abs(self.centre), 1))
        noise = interval == "prediction"
        self._noise = noise / weight
        self._margin = inference.widest_multipliers(e, check_level(level), noise) ** 2 * e.mse

    def scaled(self, raw: Floats) -> Floats:
        return transforms.transform(self.code, raw - self.offset)  # type: ignore[no-any-return]

    def raw(self, value: Floats, lower: Floats, upper: Floats) -> list[Floats]:
        return [end + self.offset for end in transforms.undo(self.code, value, lower, upper)]

    def roots(self) -> Floats:
        """Where the fit equals y, in order, and then NaN."""
        return self._placed(polynomials.roots(self.about(self.centre)[0]), self.centre)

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
        line = np.zeros((len(self.y), self.degree + 1))
        line[:, 0], line[:, 1] = origin, self._unit
        powers = [np.eye(1, self.degree + 1), line]
        while len(powers) <= self.degree:
            powers.append(polynomials.product(powers[-1], line)[:, : self.degree + 1])
        v = np.zeros((len(self.y), self._model.k + 1, self.degree + 1))
        v[:, 0, 0] = 1
        for j, power in enumerate(self._powers):
            v[:, 1 + j] = self._others[:, j, None] * powers[power]
        if options.intercept:
            v[:, 1:, 0] -= e.mean_x
        is_left_out = np.isnan(e.slopes)
        gap = np.einsum("...k,...kd->...d", np.where(is_left_out, 0, e.slopes), v[:, 1:])
        gap[:, 0] += e.level - self.y
        if is_left_out.any():
            gap[_depends_on_a_term_left_out(e, v[:, 1:])] = math.nan
            gap[np.isnan(gap[:, 0])] = math.nan
        return gap, polynomials.square(e.root_matrix @ v).sum(axis=1)

    def _placed(self, steps: Floats, origin: Floats) -> Floats:
        return origin[:, None] + steps * self._unit[:, None]


def _depends_on_a_term_left_out(e: Estimate, v: Floats) -> Any:
    """As `scoring.predict` tells, for many fits and for each power in the terms (n, k, powers)."""
    aliases = e.aliases.reshape(len(e.n), *v.shape[1:2] * 2)
    shares = np.tril(aliases, -1)
    allowed = np.diagonal(aliases, 0, 1, 2)[..., None] + ALIASED * (abs(shares) @ abs(v))
    return (np.isnan(e.slopes)[..., None] & ~(abs(v - shares @ v) <= allowed)).any(axis=1)
