"""A trace against a fit that learns nothing."""

import math
from typing import Any

import numpy as np

from livefit.core import layout, scoring
from livefit.core.inputs.rows import Rows
from livefit.core.readings import figures, predict
from livefit.core.readings.fit import Fit
from livefit.core.readings.results import Columns
from livefit.core.readings.sheet import Sheet


@np.errstate(all="ignore")
def frozen_trace(fit: Fit, rows: Rows, columns: Any, level: float) -> Columns:
    model, e, n = fit._model, fit._estimate, len(rows.y)
    order = model.admit(rows.x.shape[1], rows.labels)[1] if n else None
    if not model.predictors:
        raise ValueError("learn=False needs a fit to score against, and this one has no rows")
    x = rows.x[:, order] if order else rows.x.reshape(n, model.p)
    sheet = Sheet(model, n, columns, level)
    weight = 1.0 if rows.weight is None else rows.weight
    y, (rise, distances) = model.scaled(rows.y, -1), predict.fitted(model, e, x)
    raw = (model.readable(column, j) for j, column in enumerate([rows.y, *x.T], -1))
    usable = ~np.isnan(sum(raw))
    blank = np.where(usable & (weight > 0) & (weight <= layout.LARGEST), 0, math.nan)
    stderr = np.sqrt(e.mse * (predict.variance_at(e, distances) + 1 / weight)) + blank
    error, size = (y - e.level) - rise, (abs(model.terms(x)) + abs(distances)) @ abs(e.slopes)
    rounding = scoring.ROUNDING * (abs(e.level) + size)
    judged = scoring.can_judge(stderr, rounding, e.df_resid) & (abs(error) > rounding)
    z, padding = error / stderr, [0.0] * (not model.options.intercept)
    limit = figures.t_quantile(fit.df, model.options.alarm_level or math.nan)
    recorded: dict[int, Any] = {
        layout.PREDICTED: e.level + rise + blank,
        layout.PREDICTION_STDERR: stderr,
        layout.PREDICTION_DF: e.df_resid,
        layout.Z: z,
        layout.ALARM: judged & (abs(z) > limit),
        layout.TRACE_RESTARTS: fit.restarts,
        layout.TRACE_N: e.n,
        layout.R2: fit.r2,
        **dict(enumerate([*padding, *fit.coef, *padding, *fit.stderr], layout.COEFFICIENTS)),
    }
    for figure in sheet.wanted:
        sheet.out[sheet.where[figure]] = recorded[figure]
    return sheet.columns()
