"""The numbers behind a stream's charts."""

import math
from typing import Any

import numpy as np

from livefit.core.diagnostics import Diagnostics
from livefit.core.display import curves, times
from livefit.core.fit import Fit
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.posterior import HALF_LIVES
from livefit.core.states.marks import KnownRows
from livefit.core.states.timeline import Timeline
from livefit.core.statistics import predict
from livefit.core.terms import RESPONSE
from livefit.web.page.inspection import Seen
from livefit.web.page.phrases import Rate
from livefit.web.page.predictors import Predictors

_MOST_POINTS, _MOST_STRETCHES, _MOST_MARKS = 600, 240, 100
_STEPS, _STEPS_PER_CYCLE, _MOST_STEPS = 60, 12, 1000
# As shares of the span that is drawn.
_AHEAD, _FARTHEST_AHEAD, _GAP = 0.25, 3.0, 0.03

Chart = dict[str, Any]


def runs_over_time(fit: Fit, predictors: Predictors) -> bool:
    """Whether the rows' own times are what the chart goes along."""
    e, j = fit._estimate, predictors.along
    return bool(e.high[j] == e.last_at)


def of_the_past(seen: Seen) -> Chart | None:
    """The readings against their times."""
    line, rows = seen.past.between(seen.start, seen.end), _in_range(seen)
    if not seen.past.is_time:
        return None
    restarts = [
        {"x": (first + latest) / 2, "margin": (latest - first) / 2}
        for first, latest in seen.restarts
        if latest >= seen.start and first < seen.end
    ]
    return {
        "x_name": "",
        "y_name": seen.whole.y_name,
        "is_dated": True,
        "takes_ranges": True,
        "range": [seen.start, seen.end],
        "history": _history(line),
        "restarts": restarts,
        **_points(rows.at, rows.y, rows.is_alarm),
    }


def of_the_fit(seen: Seen, fit: Fit, predictors: Predictors) -> Chart:
    """The readings against one predictor, as they would be with the others where they are held."""
    model, e, j, rows = fit._model, fit._estimate, predictors.along, _in_range(seen)
    rows = rows.take(~(rows.at < _oldest_time(fit)) | (rows.at == -math.inf))
    x, y = rows.x[:, j], rows.y
    if model.p > 1:
        own, held = (predict.fitted(model, e, each)[0] for each in (rows.x, predictors.held(x)))
        y = model.terms.scaled(y, RESPONSE) + held - own
        y = transforms.undo(model.terms[RESPONSE].transform, y, y, y)[0]
    is_outline = not (seen.past.is_time or np.isfinite(x).any()) and seen.past.rows.sum() > 2
    return {
        "x_name": fit.x_names[j],
        "y_name": fit.y_name,
        "is_dated": predictors.is_time[j],
        "levels": predictors.levels[j],
        "history": _history(seen.past) if is_outline else None,
        **_points(x, y, rows.is_alarm),
    }


def band(seen: Seen, fit: Fit, predictors: Predictors, level: float, goal_at: float) -> Chart:
    """The fit with its intervals. Over time it goes on ahead, if it can as far as `goal_at`."""
    e, j = fit._estimate, predictors.along
    low, high = float(e.low[j]), float(e.high[j])
    is_over_time, drawn_from = runs_over_time(fit, predictors), low
    if is_over_time and seen.past.is_time:
        drawn_from = max(min(seen.past.first[0], low), seen.start)
        low = max(low, seen.start, _oldest_time(fit))
    span, end = high - drawn_from, min(high, seen.end) if is_over_time else high
    is_current = not seen.end <= seen.whole._estimate.last_at
    if (predictors.is_time[j] or fit.wanders) and seen.end == math.inf:
        end += _AHEAD * span
    elif is_over_time and is_current and seen.end < math.inf:
        end = seen.end
    if fit.wanders and (predictors.is_time[j] or is_over_time):
        low = max(low, high)  # A wandering level is known only from now on.
    if high < goal_at <= high + _FARTHEST_AHEAD * span and seen.end == math.inf:
        end = goal_at + 0.1 * (goal_at - drawn_from)
    x = np.linspace(low, end, _steps(fit, j, end - low))
    x = np.arange(len(predictors.levels[j]), dtype=float) if predictors.levels[j] else x
    if low > end or (fit.wanders and not is_current):
        return {}
    mean, new = (
        predictors.predict(predictors.held(x), kind, level) for kind in ("confidence", "prediction")
    )
    if not fit._model.terms.names and seen.past.is_time:  # A mean is a flat line over time.
        x = np.linspace(max(seen.past.first[0], seen.start, _oldest_time(fit)), e.last_at, len(x))
    return {
        "fit": {"x": x, "y": mean.value, "confidence": mean[1:3], "prediction": new[1:3]},
        "newest": high if end > high else None,
    }


def _steps(fit: Fit, j: int, span: float) -> int:
    """Too few would draw a cycle as a zigzag, or as a slower one that is not there."""
    factors = (factor for term in fit._model.terms.table for factor in term.factors)
    periods = [each.period for each in factors if each.period and each.column == fit.x_names[j]]
    periods += [times.UNITS["day"] / 2] * bool(fit.cycles)
    wanted = _STEPS_PER_CYCLE * span / min(periods, default=math.inf)
    return int(np.clip(np.nan_to_num(wanted), _STEPS, _MOST_STEPS))


def of_slopes(seen: Seen, fit: Fit) -> Chart | None:
    if seen.slopes is None or np.isfinite(seen.slopes.value).sum() < 2:
        return None
    first, last, *slopes = seen.slopes
    e, usual = seen.whole._estimate, float(np.nanmedian(abs(slopes[0])))
    # A fit that has just restarted spans too little to choose the unit by.
    rate = Rate.of(fit._model, e.high - (last[-1] - first[0]), e.high, usual)
    value, lower, upper = (each * rate.scale for each in slopes)
    return {
        "x_name": "",
        "y_name": f"Slope{rate.named(fit._model).unit}",
        "is_dated": True,
        "takes_ranges": True,
        "range": [seen.start, seen.end],
        "periods": {"first": first, "last": last, "y": value, "lower": lower, "upper": upper},
    }


def of_checks(d: Diagnostics) -> dict[str, Chart]:
    def chart(x: Floats, y: Floats, x_name: str, y_name: str, slope: float) -> Chart:
        ends = np.array([np.nanmin(x), np.nanmax(x)])
        names = {"x_name": x_name, "y_name": y_name, "fit": {"x": ends, "y": slope * ends}}
        return names | _points(x, y, np.zeros(len(x), bool))

    if not len(scores := np.sort(d.standardised[np.isfinite(d.standardised)])):
        return {}
    expected = curves.normal_quantiles(len(scores), 0.5)
    return {
        "residuals": chart(d.fitted, d.residuals, "fitted value", "residual", 0),
        "quantiles": chart(expected, scores, "normal quantile", "standardised residual", 1),
    }


def _in_range(seen: Seen) -> KnownRows:
    return seen.rows.take((seen.rows.at >= seen.start) & (seen.rows.at < seen.end))


def _oldest_time(fit: Fit) -> float:
    """Older rows hardly count in the fit, or not at all."""
    options = fit._model.options
    memory = options.memory * (HALF_LIVES if options.half_life else 1)
    oldest = fit.last_at - memory if options.by_time else -math.inf
    return float(np.fmax.reduce([oldest, fit.restarted_at, -math.inf]))


def _points(x: Floats, y: Floats, is_alarm: Any) -> Chart:
    drawn, alarms = curves.thinned(x, y, _MOST_POINTS), np.flatnonzero(is_alarm & np.isfinite(x))
    alarms = alarms[-_MOST_MARKS:]
    alarms = alarms[x[alarms].argsort()]
    return {"points": {"x": x[drawn], "y": y[drawn]}, "alarms": {"x": x[alarms], "y": y[alarms]}}


def _history(line: Timeline) -> Chart:
    """NaN breaks the line where the readings stopped for long."""
    line = line.coarser(_MOST_STRETCHES)
    columns = np.array([line.middle, line.mean, line.low, line.high, line.rows])
    if len(gaps := line.first[1:] - line.last[:-1]):
        least = max(5 * np.median(gaps), _GAP * (line.last[-1] - line.first[0]))
        columns = np.insert(columns, np.flatnonzero(gaps > least) + 1, math.nan, axis=1)
    return dict(zip(("x", "y", "low", "high", "rows"), columns, strict=True))
