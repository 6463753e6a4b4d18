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
from livefit.core.scoring import SETTLED_DF

if TYPE_CHECKING:
    from livefit.core.readings.fit import Fit

REACHED, APPROACHING, MOVING_AWAY, NO_CLEAR_TREND = range(len(FORECASTS))
_ANY_Y = 1.0  # Every transform takes it.
_CLEARLY = 0.999  # Of a thousand full disks that are flat, few may pass for a draining battery.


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
    now = crossing.scaled(crossing.high)
    gap, variance = (part[:, 0] for part in crossing.about(now))
    only_now = (crossing.low == crossing.high) & np.isnan(gap)  # No line, but a reading.
    gap = np.where(only_now, e.mean_y - crossing.y, gap)
    turned = -1 if model.options.y_transform == "reciprocal" else 1
    falls = np.full(len(gap), goal.direction == "down")
    if goal.direction is None:
        falls = _has_fallen(model, e, crossing, j, turned)

    ends, never = _ahead(crossing, now)
    approaching = ends[2] < math.inf
    # A flat line that cannot be told from y, such as a full disk, is there.
    close = (gap * gap <= 4 * e.mse * variance) & (e.df_resid >= SETTLED_DF)
    reached = (gap * np.where(falls, -turned, turned) >= 0) | (close & ~approaching & ~never)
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
    return Outlook(status, value, lower, upper, crossing.high, span, fitted, falls)


@np.errstate(all="ignore")
def fitted_now(model: Model, e: Estimate) -> Floats:
    """The line's value at the newest x, for many fits of one predictor."""
    return outlook(model, e, Goal.of(_ANY_Y, "up")).fitted


def _has_fallen(model: Model, e: Estimate, crossing: Crossing, j: int, turned: int) -> Any:
    """Whether the line began above y and has clearly fallen since."""
    first, now = crossing.scaled(crossing.low), crossing.scaled(crossing.high)
    (start, start_variance), (end, end_variance) = map(crossing.about, (first, now))
    spread = np.sqrt(figures.variances(e, False)[:, j]) * (now - first)
    if model.options.degree > 1:
        spread = np.sqrt(start_variance[:, 0]) + np.sqrt(end_variance[:, 0])
    margin = np.sqrt(e.mse) * spread * figures.t_quantiles(figures.df(e), _CLEARLY)
    return (turned * start[:, 0] > 0) & (turned * (start - end)[:, 0] > margin)


def _ahead(crossing: Crossing, now: Floats) -> tuple[list[Floats], Any]:
    """The next crossing with its interval, as raw x, and whether there is surely none."""
    roots = crossing.roots()
    root = np.fmin.reduce(np.where(roots > now[:, None], roots, math.nan), axis=1)
    starts, stops, endless = crossing.stretches(np.where(np.isnan(root), now, root))
    earliest = np.fmin.reduce(np.where(stops >= now[:, None], starts, math.nan), axis=1)
    latest = np.fmin.reduce(np.where(stops >= root[:, None], stops, math.nan), axis=1)
    ends = crossing.holding(root, np.maximum(earliest, now), latest)
    return crossing.raw(root, *ends), np.isnan(root) & ~endless


def _crossing(model: Model, e: Estimate, goal: Goal) -> tuple[Crossing, int]:
    y, clock = np.full(len(e.n), goal.y), model.labels.time_column
    folds = model.options.y_transform in ("square", "reciprocal")
    if np.isnan(model.scaled(np.array([goal.y]), -1)) or (folds and goal.y < 0):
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
        If those are no longer much like the rows of the fit, they cannot tell.
        """
        verdict = self._fit._linearity()
        if verdict is None or verdict.holds is None:
            return None
        return "" if verdict.holds else f"{verdict.text} ({verdict.evidence})"

    def __repr__(self) -> str:
        lines = self._finding()
        if self._goal.direction is None and self.status != "approaching":
            kind, other = ("floor", "up") if self.direction == "down" else ("ceiling", "down")
            lines.append(
                f"The value was taken as a {kind}; if it is not, set direction to {other!r}."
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
            past = self.fitted <= self._goal.y if one.falls else self.fitted >= self._goal.y
            side = "at or below" if one.falls else "at or above"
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
