"""A trace against a fit that learns nothing."""

import math
import time
from typing import Any

import numpy as np

from livefit.core import layout, scoring
from livefit.core.inputs import epoch
from livefit.core.inputs.rows import Rows
from livefit.core.layout import Floats
from livefit.core.readings import figures, predict
from livefit.core.readings.fit import Fit
from livefit.core.readings.results import Columns
from livefit.core.readings.sheet import Sheet


@np.errstate(all="ignore")
def frozen_trace(fit: Fit, rows: Rows, columns: Any, level: float) -> Columns:
    model, e, n = fit._model, fit._estimate, len(rows.y)
    if not model.predictors:
        raise ValueError("learn=False needs a fit to score against, and this one has no rows")
    x = model.conform_query(rows.x, rows.labels) if n else rows.x.reshape(n, model.p)
    sheet = Sheet(model, n, columns, level)
    weight = 1.0 if rows.weight is None else rows.weight
    y, (rise, distances) = model.scaled(rows.y, -1), predict.fitted(model, e, x)
    raw = (model.readable(column, j) for j, column in enumerate([rows.y, *x.T], -1))
    usable = ~np.isnan(sum(raw) + model.terms(x).sum(axis=1)) & _in_time(fit, rows, x)
    blank = np.where(usable & (weight > 0) & (weight <= layout.LARGEST), 0, math.nan)
    variance = predict.variance_at(e, distances) + 1 / weight + blank
    stderr = np.sqrt(e.mse * variance)
    error, size = (y - e.level) - rise, (abs(model.terms(x)) + abs(distances)) @ abs(e.slopes)
    rounding = scoring.ROUNDING * (abs(e.level) + size)
    old_mse = math.nan if e.watch is None else e.watch[layout.OLD_MSE]
    mse, df = scoring.noise(float(e.mse), float(e.df_resid), old_mse)
    noise = np.sqrt(mse * variance)
    judged = scoring.can_judge(noise, rounding, df) & (abs(error) > rounding)
    z, padding = error / stderr, [0.0] * (not model.options.intercept)
    limit = figures.t_quantile(df, model.options.alarm_level or math.nan)
    recorded: dict[int, Any] = {
        layout.PREDICTED: e.level + rise + blank,
        layout.PREDICTION_STDERR: stderr,
        layout.PREDICTION_DF: e.df_resid,
        layout.Z: z,
        layout.ALARM: judged & (abs(error / noise) > limit),
        layout.TRACE_RESTARTS: fit.restarts,
        layout.TRACE_N: e.n,
        layout.R2: fit.r2,
        **dict(enumerate([*padding, *fit.coef, *padding, *fit.stderr], layout.COEFFICIENTS)),
    }
    for figure in sheet.wanted:
        sheet.out[sheet.where[figure]] = recorded[figure]
    return sheet.columns()


def _in_time(fit: Fit, rows: Rows, x: Floats) -> Any:
    """Which rows have a time that the fit would take, or none."""
    model = fit._model
    j = None if rows.labels.time_column is None else model.labels.time_column
    if rows.at is None and j is None:
        return True
    at = x[:, j] if rows.at is None else epoch.in_seconds(rows.at)
    fine = (at >= -layout.LARGEST) & (at <= model.horizon(time.time()))
    if model.options.window and model.options.by_time and fit.n:
        fine &= at > layout.cutoff(float(fit._estimate.last_at), model.options.memory)
    return fine
