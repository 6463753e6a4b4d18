"""The figures of many members or periods as columns."""

import math
from typing import Any

import numpy as np

from livefit.core.inputs.goal import DIRECTIONS, Goal
from livefit.core.numerics.estimate import STATUSES
from livefit.core.statistics import forecasts
from livefit.core.statistics.comparable import means_another_thing
from livefit.core.statistics.figures import COUNTS, FIGURES, Figures
from livefit.core.statistics.outlook import is_watched, outlook
from livefit.core.statistics.results import FORECASTS, Columns, named, text_column


def table(keys: list[str] | None, fits: Figures, goal: Goal | None) -> Columns:
    model, e, p = fits._model, fits._estimate, fits.p
    names = [("intercept", "intercept_stderr", "intercept_p")] * model.options.intercept
    if model.only_term is not None:
        names.append(("slope", "stderr", "p"))
    else:
        names += [(f"coef_{t}", f"stderr_{t}", f"p_{t}") for t in model.terms.names]
    columns: dict[str, Any] = {} if keys is None else {"key": text_column(keys)}
    if e.span is not None:
        columns |= {"start": np.array(fits.start), "end": np.array(fits.end)}
    columns["n"] = None  # It stands before the coefficients.
    differs, figures = means_another_thing(model, e), (fits.coef, fits.stderr, p)
    if differs.any():
        blank = differs[:, model.terms.coefficients]
        figures = tuple(np.where(blank, math.nan, figures))
    for three, *each in zip(names, *(figure.T for figure in figures), strict=True):
        columns.update(zip(three, map(np.ascontiguousarray, each), strict=True))
    if model.slope_term is not None:
        own = p[:, model.options.intercept + model.terms.shown.index(model.slope_term)]
        trend = forecasts.trend(model, e, goal.level if goal else 0.95, own)
        columns |= dict(
            zip(
                ("trend", "trend_lower", "trend_upper", "trend_p"),
                np.where(differs[:, model.slope_term + 1], math.nan, trend),
                strict=True,
            )
        )
    for name, figure in FIGURES.items():
        if figure.in_tables and figure.need.is_met(model):
            columns[name] = np.array(getattr(fits, name), np.int64 if name in COUNTS else float)
    if goal or (keys is not None and is_watched(model)):
        ahead = outlook(model, e, goal or Goal.of(None))
        columns |= {
            "fitted": ahead.fitted,
            "reaches_at": ahead.value,
            "reaches_lower": ahead.lower,
            "reaches_upper": ahead.upper,
            "remaining": ahead.value - ahead.now,
            "forecast": named(ahead.status, FORECASTS),
            "direction": named(ahead.direction, ("", *DIRECTIONS)),
        }
    return Columns(columns, status=named(e.status.astype(int), STATUSES))
