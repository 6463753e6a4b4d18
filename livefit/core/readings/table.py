"""The figures of many members as columns."""

import time
from typing import Any

import numpy as np

from livefit.core.estimate import STATUSES, Estimate
from livefit.core.inputs.goal import DIRECTIONS, Goal
from livefit.core.layout import Ints
from livefit.core.model import Model
from livefit.core.readings import figures, forecast
from livefit.core.readings.results import FORECASTS, Columns, named, text_column


def table(model: Model, keys: list[str], e: Estimate, skipped: Ints, goal: Goal | None) -> Columns:
    intercept, last_at = model.options.intercept, figures.last_at(e)
    coef, stderr, p = (make(e, intercept).T for make in (figures.coef, figures.stderr, figures.p))
    names = [("intercept", "intercept_stderr", "intercept_p")] if intercept else []
    if model.k == 1:
        names.append(("slope", "stderr", "p"))
    else:
        names += [(f"coef_{t}", f"stderr_{t}", f"p_{t}") for t in model.term_names]
    coefficients = {
        name: np.ascontiguousarray(column)
        for three, *each in zip(names, coef, stderr, p, strict=True)
        for name, column in zip(three, each, strict=True)
    }
    return Columns(
        key=text_column(keys),
        n=e.n.astype(np.int64),
        **coefficients,
        r2=figures.r2(e),
        sigma=np.sqrt(e.mse),
        last_at=last_at,
        age=time.time() - last_at,
        skipped=skipped.sum(axis=1),
        **_alarms(model, e),
        **(_forecasts(model, e, goal) if goal else {}),
        status=named(e.status.astype(int), STATUSES),
    )


def _alarms(model: Model, e: Estimate) -> dict[str, Any]:
    if e.watch is None:
        return {}
    alarms, score, run, restarts, restarted_at, *_ = e.watch.T.copy()
    columns = {
        "alarms": alarms.astype(np.int64),
        "alarm_run": abs(run).astype(np.int64),
        "last_score": score,
    }
    if model.options.restart_after:
        columns |= {"restarts": restarts.astype(np.int64), "restarted_at": restarted_at}
    return columns


def _forecasts(model: Model, e: Estimate, goal: Goal) -> dict[str, Any]:
    each = forecast.outlook(model, e, goal)
    return {
        "fitted": each.fitted,
        "reaches_at": each.value,
        "reaches_lower": each.lower,
        "reaches_upper": each.upper,
        "remaining": each.value - each.now,
        "forecast": named(each.status, FORECASTS),
        "direction": named(each.direction, ("", *DIRECTIONS)),
    }
