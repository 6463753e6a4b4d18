"""When a line will reach a value, looking only forward from its newest row."""

import dataclasses
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from livefit.core import transforms
from livefit.core.estimate import Estimate
from livefit.core.inputs.goal import DIRECTIONS, Goal
from livefit.core.layout import Floats
from livefit.core.model import Model
from livefit.core.readings import figures, text, times
from livefit.core.readings.inverse import Crossing, parse_given
from livefit.core.readings.results import FORECASTS

if TYPE_CHECKING:
    from livefit.core.readings.fit import Fit

REACHED, APPROACHING, MOVING_AWAY, NO_CLEAR_TREND = range(len(FORECASTS))
# A full disk that is flat must not pass for a draining battery, even one in thousands.
_SURELY = 1 - 1e-5


class Outlook(NamedTuple):
    """An entry for each fit, with times as raw x."""

    status: Any
    value: Floats
    lower: Floats
    upper: Floats
    now: Floats
    span: Floats
    fitted: Floats
    falls: Any


@np.errstate(all="ignore")
def outlook(model: Model, e: Estimate, goal: Goal) -> Outlook:
    """`e` has a leading axis."""
    crossing, j = _crossing(model, e, goal)
    first, now = crossing.scaled(crossing.low), crossing.scaled(crossing.high)
    gap, variance = (part[:, 0] for part in crossing.about(now))
    gap = np.where(np.isnan(gap), e.mean_y - crossing.y, gap)  # One row is already a reading.
    turned = -1 if model.options.y_transform == "reciprocal" else 1
    if goal.direction is None:
        start, start_variance = (part[:, 0] for part in crossing.about(first))
        noise = np.sqrt(e.mse) * figures.t_quantiles(figures.df(e), _SURELY)
        change = np.sqrt(figures.variances(e, False)[:, j]) * (now - first)
        if model.options.degree > 1:
            change = np.sqrt(variance) + np.sqrt(start_variance)
        falls = (turned * start > 0) & (turned * (start - gap) > noise * change)
    else:
        falls = np.full(len(gap), goal.direction == "down")
    beyond = gap * np.where(falls, -turned, turned)

    roots = crossing.roots()
    value = np.fmin.reduce(np.where(roots > now[:, None], roots, math.nan), axis=1)
    starts, stops, endless = crossing.stretches(np.where(np.isnan(value), now, value))
    lower = np.maximum(np.fmin.reduce(np.where(stops >= now[:, None], starts, math.nan), 1), now)
    upper = np.fmin.reduce(np.where(stops >= value[:, None], stops, math.nan), axis=1)
    lower, upper = crossing.holding(value, lower, upper)
    approaching, away = upper < math.inf, np.isnan(value) & ~endless
    # A flat line that cannot be told from y, such as a full disk, is there.
    level_with = ~approaching & ~away & (gap * gap <= 4 * e.mse * variance)
    status = np.select([(beyond >= 0) | level_with, approaching, away], range(3), NO_CLEAR_TREND)
    unclear = np.where(np.isnan(e.mse), math.nan, math.inf)
    ends = crossing.raw(value, lower, upper)
    others = math.nan, np.where(np.isnan(lower), unclear, ends[1]), unclear
    value, lower, upper = (
        np.choose(status, [crossing.high, end, math.nan, other])
        for end, other in zip(ends, others, strict=True)
    )
    fitted = gap + crossing.y
    fitted = transforms.undo(transforms.NAMES.index(model.options.y_transform), *[fitted] * 3)[0]
    span = crossing.high - crossing.low
    return Outlook(status, value, lower, upper, crossing.high, span, fitted, falls)


def _crossing(model: Model, e: Estimate, goal: Goal) -> tuple[Crossing, int]:
    y, clock = np.full(len(e.n), goal.y), model.labels.time_column
    if np.isnan(model.scaled(np.array([goal.y]), -1)):
        raise ValueError(f"y must be a value that the fit could take, got {goal.y}")
    given = goal.given if model.predictors else None
    table, j = parse_given(model, given, len(y), clock or 0)
    if clock not in (None, j):
        raise ValueError(f"given must leave out the time, {model.x_names[clock or 0]!r}")
    if model.x_transforms[j] in ("square", "reciprocal"):
        raise ValueError(f"time_to needs x to keep its order, and {model.x_transforms[j]} does not")
    crossing = Crossing(model, e, y, (table, j), goal.interval, goal.level)
    if not crossing.usable.all():
        raise ValueError("given must hold values that the fit could take")
    return crossing, j


@dataclasses.dataclass(frozen=True, repr=False)
class Forecast:
    """`value`, `lower` and `upper` are datetimes if x is a timestamp, with None for no such time.

    `remaining` runs from the newest row to `value`, in the units of x: seconds for timestamps.
    `fitted` is the line's value at the newest row.
    """

    status: str
    value: Any
    lower: Any
    upper: Any
    remaining: float
    fitted: float
    direction: str
    extrapolated: bool
    _fit: "Fit"
    _goal: Goal
    _outlook: Outlook

    @classmethod
    def of(cls, fit: "Fit", goal: Goal) -> "Forecast":
        many = outlook(fit._model, fit._estimate.as_one_of_many(), goal)
        one: Any = Outlook._make(part.item() for part in many)
        dated = fit._model.labels.time_column is not None
        value, lower, upper = (times.as_datetime(end) if dated else end for end in one[1:4])
        return cls(
            FORECASTS[one.status], value, lower, upper, one.value - one.now, one.fitted,
            DIRECTIONS[one.falls], one.status != REACHED, fit, goal, one,
        )  # fmt: skip

    @cached_property
    def curvature(self) -> str | None:
        """What the model checks say against the line, "" if nothing, and None if they cannot tell.

        They run when this is first read, on the rows that the regression has sampled by then.
        """
        verdict = self._fit._linearity()
        if verdict is None or verdict.holds is None:
            return None
        return "" if verdict.holds else f"{verdict.text} ({verdict.evidence})"

    def __repr__(self) -> str:
        one: Any = self._outlook
        name, y = self._fit.y_name, text.figure(self._goal.y, 10)
        sure = f"{100 * self._goal.level:g}%"
        stands = f"{name} is {text.figure(self.fitted, 6)} at {self._when(one.now)}"
        if self.status == "reached":
            side = "below" if one.falls else "above"
            hint = (
                ""
                if self._goal.direction or one.falls
                else " (for a floor, set direction to 'down')"
            )
            lines = [f"reached: {stands}, at or {side} {y}{hint}"]
        elif self.status == "approaching":
            lines = [
                f"approaching: {name} reaches {y} at {self._when(one.value)} "
                f"({sure} interval {self._when(one.lower)} to {self._when(one.upper)})",
                f"This extrapolates {self._length(self.remaining)} past the newest row, "
                f"from rows that span {self._length(one.span)}.",
            ]
        elif self.status == "moving away":
            lines = [f"moving away: {stands}, and is not heading for {y}"]
        elif math.isfinite(one.lower):
            lines = [
                f"no clear trend: {stands}",
                f"By extrapolation, it may reach {y} from {self._when(one.lower)} on.",
            ]
        else:
            lines = [f"no clear trend: {stands if self._fit.n else name} ({self._fit.status})"]
        if self.curvature:
            lines.append(f"Distrust it: {self.curvature}")
        elif self.curvature is None and self.status == "approaching":
            lines.append("The rows were not checked for curvature.")
        return "\n".join(map(text.printable, lines))

    def _when(self, x: float) -> str:
        dated = self._fit._model.labels.time_column is not None
        return (
            times.moment(x)
            if dated
            else text.figure(
                x, text.digits(x, float(self._outlook.upper - self._outlook.lower) / 2)
            )
        )

    def _length(self, x: float) -> str:
        return text.figure(x) if self._fit._model.labels.time_column is None else times.length(x)
