"""A prediction or a solution as a line of text."""

import math
from typing import Any

from livefit.core.readings import text, times
from livefit.core.readings.fit import Fit
from livefit.core.readings.results import Prediction, Solution


def predict_one(fit: Fit, x: list[float], interval: str, level: float) -> Prediction:
    """On the scale of y itself."""
    if len(x) != len(fit.x_names):
        raise ValueError(
            f"x needs a value for each of {', '.join(fit.x_names)}, with commas between"
        )
    return fit.predict(x if len(x) > 1 else x[0], interval, level, original_scale=True)


def prediction(fit: Fit, x: list[float], interval: str, level: float) -> str:
    found = predict_one(fit, x, interval, level)
    at = ", ".join(f"{name} = {_x(fit, j, x[j])}" for j, name in enumerate(fit.x_names))
    digits = text.digits(found.value, found.upper - found.value)
    ends = [text.figure(end, digits) for end in found[:3]]
    return text.printable(f"{fit.y_name} at {at}: {_interval(ends, interval, level, found)}")


def solution(fit: Fit, y: float, given: Any, found: Solution, interval: str, level: float) -> str:
    j = next(j for j, name in enumerate(fit.x_names) if name not in (given or ()))
    answer = _interval([_x(fit, j, end) for end in found[:3]], interval, level, found)
    if found.status != "ok":
        answer += f"; {found.status}"
    if found.status == "two roots":
        answer += f" ({', '.join(_x(fit, j, root) for root in found.roots)})"
    return text.printable(f"{fit.x_names[j]} for {fit.y_name} = {y:.10g}: {answer}")


def _x(fit: Fit, j: int, x: float) -> str:
    dated = fit._model.labels.time_column == j and math.isfinite(x)
    return times.moment(x) if dated else text.figure(x, 7)


def _interval(ends: list[str], interval: str, level: float, found: Prediction | Solution) -> str:
    what = "band" if interval == "band" else f"{interval} interval"
    beyond = ", extrapolated" * found.extrapolated
    return f"{ends[0]} ({100 * level:g}% {what} {ends[1]} to {ends[2]}){beyond}"
