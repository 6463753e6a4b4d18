"""The columns of a trace: which figures are to be recorded, and what is made of them."""

import math
import time
from typing import Any, Literal, TypeAlias

import numpy as np

from livefit.core.inputs import values
from livefit.core.inputs.arguments import check_choice, check_level
from livefit.core.inputs.rows import Rows
from livefit.core.model import Model
from livefit.core.numerics import scoring
from livefit.core.numerics.screening import REASONS, TIMES, USABLE, window_cutoff
from livefit.core.statistics import student
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.results import Columns

TraceColumn: TypeAlias = Literal[
    "n", "slope", "intercept", "coef", "stderr", "r2",
    "predicted", "lower", "upper", "z", "alarm", "restarts",
]  # fmt: skip

_INTERVAL = (scoring.PREDICTED, scoring.PREDICTION_STDERR, scoring.PREDICTION_DF)
_TYPES = {"n": np.int64, "restarts": np.int64, "alarm": np.bool_}
_AT_ONCE = 2**13  # Rows, so that the working arrays stay in the cache.


class TraceTable:
    def __init__(self, model: Model, n: int, columns: Any, level: Any) -> None:
        self._level = check_level(level)
        intercept, m = scoring.COEFFICIENTS, model.k + 1
        coef = range(intercept + (not model.options.intercept), intercept + m)
        stderr = range(coef.start + m, coef.stop + m)
        # A range of figures makes a table, with a column for each coefficient.
        self._figures: dict[str, int | range | tuple[int, ...]] = {
            "n": scoring.TRACE_N,
            **({"slope": coef[-1]} if model.k == 1 else {}),
            "intercept": intercept,
            "coef": coef,
            "stderr": stderr[-1] if model.k == 1 else stderr,
            "r2": scoring.R2,
            "predicted": scoring.PREDICTED,
            "lower": _INTERVAL,
            "upper": _INTERVAL,
            "z": scoring.Z,
            **({"alarm": scoring.ALARM} if model.options.alarm_level else {}),
            **({"restarts": scoring.TRACE_RESTARTS} if model.options.restart_after else {}),
        }
        if columns is None:  # A line's are all flat, so that they make a data frame.
            columns = [name for name in self._figures if name != "coef" or model.k > 1]
        self._names = values.as_list(columns)
        for name in self._names:
            check_choice(name, "columns", self._figures)
        wanted = sorted({int(f) for name in self._names for f in np.ravel(self._figures[name])})
        self.trace = scoring.Trace(np.full(intercept + 2 * m, -1), np.empty((len(wanted), n)), 0)
        self.trace.where[wanted] = range(len(wanted))

    def columns(self) -> Columns:
        (where, out, _), made = self.trace, {}
        if {"lower", "upper"} & set(self._names):
            value, margin, df = (out[where[figure]] for figure in _INTERVAL)
            with np.errstate(all="ignore"):
                margin *= student.quantiles(df, self._level)
                made["lower"] = np.subtract(value, margin, out=df)
                made["upper"] = np.add(value, margin, out=margin)
        for name in self._names:
            figure = self._figures[name]
            if isinstance(figure, range):
                made[name] = out[where[figure[0]] : where[figure[-1]] + 1].T
            elif isinstance(figure, int):
                made[name] = out[where[figure]].astype(_TYPES.get(name, float), copy=False)
        return Columns({name: made[name] for name in self._names})


@np.errstate(all="ignore")
def trace_without_learning(fit: Figures, rows: Rows, columns: Any, level: float) -> Columns:
    """Score each row as if it were the next to be learned, by the kernels' own arithmetic."""
    model, e, n = fit._model, fit._estimate, len(rows.y)
    if not model.predictors:
        raise ValueError("learn=False needs a fit to score against, and this one has no rows")
    table, design, options = TraceTable(model, n, columns, level), model.terms.design, model.options
    if n:
        x, labels = model.conform_query(rows.x, rows.labels), rows.labels
        labels = labels if labels.time_column is None else model.labels
        rows = model.in_seconds(rows._replace(x=x, labels=labels, received=time.time()))
    is_timed = options.window and options.by_time and fit.n
    cutoff = window_cutoff(float(e.last_at), options.memory) if is_timed else -math.inf
    for start in range(0, n, _AT_ONCE):
        chunk = model.terms.screen(batch := model.batch(rows.cut(start, start + _AT_ONCE)))
        is_late = (chunk[design.m + TIMES] <= cutoff) & (len(batch.at) > 0)
        chunk[:, (chunk[design.m + REASONS] != USABLE) | is_late] = math.nan
        room = np.empty_like(chunk[: design.m])
        miss = scoring.miss_of(e.values, design, chunk, slice(None), room)
        scoring.record_before(table.trace, cut := slice(start, start + _AT_ONCE), e.values, miss)
        if e.alarms is not None:
            mse, df = scoring.noise_of(e.values, e.alarms)
            z = scoring.score(miss, np.sqrt(mse * miss.variance), df)
            limit = student.quantile(df, options.alarm_level or math.nan)
            scoring.record(table.trace, scoring.ALARM, cut, abs(z) > limit)
    scoring.record(table.trace, scoring.TRACE_RESTARTS, slice(None), fit.restarts)
    scoring.record_after(table.trace, slice(None), e.values, design, np.empty(design.m))
    return table.columns()
