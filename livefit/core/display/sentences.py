"""Predictions, solutions and forecasts as sentences."""

import math
from typing import Any

from livefit.core.display import text, times
from livefit.core.inputs.goal import Goal
from livefit.core.statistics import forecasts
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.outlook import APPROACHING, DOWN, MOVING_AWAY, REACHED, Outlook
from livefit.core.statistics.predict import predict
from livefit.core.statistics.results import FORECASTS, Prediction, Solution


def predict_one(
    fit: Figures, x: list[Any], interval: str, level: float, wander: bool = True
) -> Prediction:
    """On the scale of y itself. On a time axis it is a forecast."""
    if len(x) != len(fit.x_names):
        raise ValueError(
            f"x needs a value for each of {', '.join(fit.x_names)}, with commas between"
        )
    is_forecast = wander and fit._model.labels.time_column is not None and interval != "band"
    return (forecasts.forecast if is_forecast else predict)(
        fit._model, fit._estimate, x if len(x) > 1 else x[0], interval, level
    )


def prediction(fit: Figures, x: list[Any], found: Prediction, interval: str, level: float) -> str:
    at = ", ".join(f"{name} = {_x(fit, j, x[j])}" for j, name in enumerate(fit.x_names))
    digits = text.digits(found.value, found.upper - found.value)
    ends = [text.figure(end, digits) for end in found[:3]]
    return text.printable(f"{fit.y_name} at {at}: {_interval(ends, interval, level, found)}")


def solution(
    fit: Figures, y: float, given: Any, found: Solution, interval: str, level: float
) -> str:
    j = next(j for j, name in enumerate(fit.x_names) if name not in (given or ()))
    answer = _interval([_x(fit, j, end) for end in found[:3]], interval, level, found)
    if found.status != "ok":
        answer += f"; {found.status}"
    if found.status == "two roots":
        answer += f" ({', '.join(_x(fit, j, root) for root in found.roots)})"
    return text.printable(f"{fit.x_names[j]} for {fit.y_name} = {y:.10g}: {answer}")


def _x(fit: Figures, j: int, x: float | str) -> str:
    if isinstance(x, str):
        return x
    dated = fit._model.labels.time_column == j and math.isfinite(x)
    return times.moment(x) if dated else text.figure(x, 7)


def _interval(ends: list[str], interval: str, level: float, found: Prediction | Solution) -> str:
    what = "band" if interval == "band" else f"{interval} interval"
    beyond = ", extrapolated" * found.extrapolated
    return f"{ends[0]} ({100 * level:g}% {what} {ends[1]} to {ends[2]}){beyond}"


def forecast(fit: Figures, goal: Goal, outlook: Outlook, curvature: str | None) -> str:
    one: Any = outlook  # Of one fit, so it holds numbers.
    lines = finding(fit, goal, one)
    is_unsaid = not (goal.direction or one.y in fit._model.options.limits.values())
    may_be_past = not one.direction or (is_unsaid and one.direction == DOWN)
    if may_be_past and not (one.status == REACHED or math.isnan(one.fitted)):
        lines.append("To count a line that is past it as there, set direction to 'up' or 'down'.")
    if goal.wander and fit.wanders:
        lines.append(f"It starts from the present level, and allows for {what_wanders(fit)}.")
    if fit.restarts is not None and fit.alarm_run:
        lines.append(f"The last {fit.alarm_run} of the rows are alarms, and not in the fit.")
    if curvature:
        lines.append(f"Distrust it: {curvature}")
    elif curvature is None and one.status == APPROACHING:
        lines.append("The rows were not checked for curvature.")
    return "\n".join(map(text.printable, [f"{FORECASTS[one.status]}: {lines[0]}", *lines[1:]]))


def what_wanders(fit: Figures) -> str:
    if len(fit.cycles) > 1:
        return f"wander and for {' and '.join(fit.cycles)} cycles"
    return " and ".join(["wander", *(f"a {name} cycle" for name in fit.cycles)])


def finding(fit: Figures, goal: Goal, one: Any) -> list[str]:
    name, y, dated = fit.y_name, text.figure(one.y, 10), fit._model.labels.time_column is not None
    length = times.length if dated else text.figure

    def when(x: float) -> str:
        digits = text.digits(x, (one.upper - one.lower) / 2)
        if x == math.inf:
            return "never"
        return times.moment(x) if dated else text.figure(x, digits)

    if math.isnan(one.fitted):
        return [f"{name} has no fit ({fit.status})"]
    stands = f"{name} is {text.figure(one.fitted, 6)} at {when(one.now)}"
    if one.status == REACHED:
        past, newest = (
            v <= one.y if one.direction == DOWN else v >= one.y for v in (one.fitted, fit.last_y)
        )
        side = "at or below" if one.direction == DOWN else "at or above"
        if newest and not past and goal.wander:
            return [f"{name} reads {text.figure(fit.last_y, 6)} at {when(one.now)}, {side} {y}"]
        return [f"{stands}, {side if past else 'which cannot be told from'} {y}"]
    if one.status == APPROACHING:
        falls = f"falls from {text.figure(one.fitted, 6)} to"
        verb = falls if one.direction == DOWN else "reaches"
        return [
            f"{name} {verb} {y} at {when(one.value)} ({100 * goal.level:g}% "
            f"interval {when(one.lower)} to {when(one.upper)})",
            f"This extrapolates {length(one.value - one.now)} past the newest row, "
            f"from rows that span {length(one.span)}.",
        ]
    if one.status == MOVING_AWAY:
        return [f"{stands}, and is not heading for {y}"]
    if math.isfinite(one.lower):
        return [stands, f"By extrapolation, it may reach {y} from {when(one.lower)} on."]
    return [stands]
