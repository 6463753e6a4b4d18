"""What the pictures of a fit draw, whoever draws them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from livefit.core.inputs.arguments import check_level
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.screening import KEPT_Y
from livefit.core.statistics import forecasts, predict
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.results import Prediction

_AHEAD = 0.25  # As a share of the rows' span.


class Curve(NamedTuple):
    """Points at (`across`, `y`), and the line with its two bands over `along`."""

    across: Floats
    y: Floats
    along: Floats
    mean: Prediction
    new: Prediction
    x_name: str
    dated: bool


def is_forecast(fit: Figures) -> bool:
    return fit._model.p == 1 and fit._model.labels.time_column is not None and fit.wanders


def is_along_x(fit: Figures) -> bool:
    return fit._model.p == 1 and not fit._model.has_categories


def at(fit: Figures, rows: Floats, interval: str, level: float) -> Prediction:
    """On the scale of y, for rows as a sample keeps them."""
    model, e, level = fit._model, fit._estimate, check_level(level)
    found = forecasts.band(model, e, rows, interval, level, np.ones(1), is_forecast(fit))
    return predict.finished(model, e, rows, False, found, True)


def of_fit(fit: Figures, sample: Floats | None, level: float, steps: int) -> Curve:
    """With categories or several predictors, y is drawn against its fitted value.

    If the readings wander on a time axis, the bands allow for that, and go on as a forecast.
    """
    model, e = fit._model, fit._estimate
    sample = np.empty((0, model.sample_width)) if sample is None else sample
    x, y = sample[:, : model.p], sample[:, model.p + KEPT_Y]
    if is_along_x(fit):
        across, grid = x[:, 0], np.linspace(e.low, e.high, steps)
        if is_forecast(fit):
            detail = steps * (5 if fit.cycles or not model.terms[0].is_smooth else 1)
            grid = np.linspace(e.low, e.high + _AHEAD * (e.high - e.low), detail)
    else:
        across = at(fit, x, "confidence", level).value
        grid = x[across.argsort()[np.linspace(0, len(x) - 1, min(len(x), steps)).astype(int)]]
    mean, new = (at(fit, grid, kind, level) for kind in ("confidence", "prediction"))
    if not is_along_x(fit):
        return Curve(across, y, mean.value, mean, new, f"fitted {fit.y_name}", False)
    dated = model.labels.time_column is not None and fit.n > 0
    return Curve(across, y, grid[:, 0], mean, new, fit.x_names[0] + " (UTC)" * dated, dated)


def normal_quantiles(n: int, share: float) -> Floats:
    """What each of n sorted normal values stays below, so often."""
    ranks = np.arange(1, n + 1)
    if share == 0.5:  # Filliben's (1975) medians, which need no search.
        return special.ndtri((ranks - 0.3175) / (n + 0.365))
    # The k-th of n uniform values follows a beta distribution.
    return np.asarray(special.ndtri(special.betaincinv(ranks, ranks[::-1], share)), float)


def thinned(x: Floats, y: Floats, most: int) -> Ints:
    """Which points to draw: evenly chosen ones, and the lowest and highest of each slice of x."""
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(known) <= most:
        return known
    x, y, slices = x[known], y[known], most // 6
    cells = ((x - x.min()) / (np.ptp(x) or 1) * (slices - 1)).astype(int)
    order = np.lexsort([y, cells])
    starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
    extremes = order[np.concatenate([starts, starts - 1])]
    even = np.linspace(0, len(x) - 1, most - 2 * slices).astype(int)
    return known.take(np.union1d(extremes, even))
