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
from livefit.core.readings import text, times
from livefit.core.readings.inverse import Crossing, parse_given
from livefit.core.readings.results import FORECASTS
from livefit.core.scoring import SETTLED_DF

if TYPE_CHECKING:
    from livefit.core.readings.fit import Fit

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
    code, scaled = transforms.NAMES.index(model.options.y_transform), gap + crossing.y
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
    folds = model.options.y_transform in ("square", "reciprocal")
    return not (np.isnan(model.scaled(np.array([y]), -1, is_reading=False)) or (folds and y < 0))


def _crossing(model: Model, e: Estimate, goal: Goal) -> Crossing:
    if not can_take(model, goal.y):
        raise ValueError(f"y must be a value that the fit could take, got {goal.y}")
    y, clock = (
        model.scaled(np.full(len(e.n), goal.y), -1, is_reading=False),
        model.labels.time_column,
    )
    given = goal.given if model.predictors else None
    table, j = parse_given(model, given, len(y), clock or 0)
    if clock not in (None, j):
        raise ValueError(f"given must leave out the time, {model.x_names[clock or 0]!r}")
    if model.x_transforms[j] in ("square", "reciprocal"):
        raise ValueError(f"time_to needs x to keep its order, and {model.x_transforms[j]} does not")
    crossing = Crossing(model, e, y, (table, j), goal.interval, goal.level)
    if not crossing.usable.all():
        raise ValueError("given must hold values that the fit could take")
    return crossing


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
    direction: str | None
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
            (None, *DIRECTIONS)[one.direction], one.status != REACHED, fit, goal, one,
        )  # fmt: skip

    @cached_property
    def curvature(self) -> str | None:
        """What the model checks say against the line, "" if nothing, and None if they cannot tell.

        They run when this is first read, on the rows that the regression has sampled by then.
        If those are no longer much like the rows of the fit, they cannot tell.
        """
        verdict = self._fit._linearity()
        if verdict is None or verdict.holds is None:
            return None
        return "" if verdict.holds else f"{verdict.text} ({verdict.evidence})"

    def __repr__(self) -> str:
        lines = self._finding()
        if self.direction is None and self.status != "reached" and not math.isnan(self.fitted):
            lines.append(
                "To count a line that is past it as there, set direction to 'up' or 'down'."
            )
        if self._fit.restarts is not None and self._fit.alarm_run:
            lines.append(
                f"The last {self._fit.alarm_run} of the rows are alarms, and not in the fit."
            )
        if self.curvature:
            lines.append(f"Distrust it: {self.curvature}")
        elif self.curvature is None and self.status == "approaching":
            lines.append("The rows were not checked for curvature.")
        return "\n".join(map(text.printable, [f"{self.status}: {lines[0]}", *lines[1:]]))

    def _finding(self) -> list[str]:
        one: Any = self._outlook
        name, y = self._fit.y_name, text.figure(self._goal.y, 10)
        if math.isnan(self.fitted):
            return [f"{name} has no fit ({self._fit.status})"]
        stands = f"{name} is {text.figure(self.fitted, 6)} at {self._when(one.now)}"
        if self.status == "reached":
            falls = self.direction == "down"
            past = self.fitted <= self._goal.y if falls else self.fitted >= self._goal.y
            side = "at or below" if falls else "at or above"
            return [f"{stands}, {side if past else 'which cannot be told from'} {y}"]
        if self.status == "approaching":
            return [
                f"{name} reaches {y} at {self._when(one.value)} ({100 * self._goal.level:g}% "
                f"interval {self._when(one.lower)} to {self._when(one.upper)})",
                f"This extrapolates {self._length(self.remaining)} past the newest row, "
                f"from rows that span {self._length(one.span)}.",
            ]
        if self.status == "moving away":
            return [f"{stands}, and is not heading for {y}"]
        if math.isfinite(one.lower):
            return [stands, f"By extrapolation, it may reach {y} from {self._when(one.lower)} on."]
        return [stands]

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
