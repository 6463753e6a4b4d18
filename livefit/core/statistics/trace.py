"""The columns of a trace: which figures are to be recorded, and what is made of them."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from livefit.core import threads
from livefit.core.inputs import values
from livefit.core.inputs.arguments import check_choice, check_inference, check_level
from livefit.core.inputs.rows import Rows
from livefit.core.model import Model
from livefit.core.numerics import scoring
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.screening import REASONS, TIMES, USABLE, window_cutoff
from livefit.core.statistics import anytime, student
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.results import Columns, TraceColumns

type TraceColumn = Literal[
    "n", "slope", "intercept", "coef", "stderr", "r2", "p", "slope_lower", "slope_upper",
    "predicted", "lower", "upper", "z", "alarm", "restarts",
]  # fmt: skip

_INTERVAL = (scoring.PREDICTED, scoring.PREDICTION_STDERR, scoring.PREDICTION_DF)
_TYPES = {"n": np.int64, "restarts": np.int64, "alarm": np.bool_}
_TESTS = ("p", "slope_lower", "slope_upper")
_NO_BLOCKS = "a trace has classical or anytime inference, and no robust one"
_AT_ONCE = 2**13  # Rows, so that the working arrays stay in the cache.


class TraceTable:
    def __init__(
        self, model: Model, n: int, columns: Any, level: Any, inference: str = "classical"
    ) -> None:
        check_inference(inference)
        if refusal := _NO_BLOCKS if inference == "robust" else model.options.refusal_of(inference):
            raise ValueError(refusal)
        self._level, self._is_anytime = check_level(level), inference == "anytime"
        intercept, m, is_one = scoring.COEFFICIENTS, model.k + 1, model.only_term is not None
        coef = (intercept + np.arange(m)[model.terms.coefficients]).tolist()
        # Each gives the figures that a column needs: for each term, or else for the one named "".
        terms = model.terms.coefficient_names
        each = {"": coef[-1]} if is_one else dict(zip(terms, coef, strict=True))
        tested = {term: (f, f + m, scoring.TRACE_MSE, scoring.TRACE_DF) for term, f in each.items()}
        self._figures: dict[str, dict[str, tuple[int, ...]]] = {
            "n": _flat(scoring.TRACE_N),
            **({"slope": _flat(coef[-1])} if is_one else {}),
            "intercept": _flat(intercept),
            "coef": {term: (f,) for term, f in zip(terms, coef, strict=True)},
            "stderr": {term: (f + m,) for term, f in each.items()},
            **dict.fromkeys(_TESTS, tested),
            "r2": _flat(scoring.R2),
            "predicted": _flat(scoring.PREDICTED),
            **dict.fromkeys(("lower", "upper"), _flat(*_INTERVAL)),
            "z": _flat(scoring.Z),
            **({"alarm": _flat(scoring.ALARM)} if model.options.alarm_level else {}),
            **({"restarts": _flat(scoring.TRACE_RESTARTS)} if model.options.restart_after else {}),
        }
        if columns is None:
            unasked = {"coef" * is_one, *(() if self._is_anytime else _TESTS)}
            columns = [name for name in self._figures if name not in unasked]
        self._names = values.as_list(columns)
        for name in self._names:
            check_choice(name, "columns", self._figures)
        wanted = sorted(
            {f for name in self._names for own in self._figures[name].values() for f in own}
        )
        self.trace = scoring.Trace(np.full(intercept + 2 * m, -1), np.empty((len(wanted), n)), 0)
        self.trace.where[wanted] = range(len(wanted))

    @np.errstate(all="ignore")
    def columns(self) -> Columns:
        (where, out, _), made, margins = self.trace, TraceColumns(), dict[Any, Floats]()
        for name in self._names:
            for term, figures in self._figures[name].items():
                value, *rest = (out[where[figure]] for figure in figures)
                if name == "p":
                    value = self._p_values(value, *rest)
                elif rest:
                    if figures not in margins:
                        margins[figures] = self._margins(*rest)
                    value = (np.add if name.endswith("upper") else np.subtract)(
                        value, margins[figures]
                    )
                made[f"{name}_{term}" if term else name] = value.astype(
                    _TYPES.get(name, float), copy=False
                )
        return made

    def _margins(self, stderr: Floats, *mse_and_df: Floats) -> Floats:
        """A prediction comes with no mse: it speaks of one row, however often it is read."""
        *mse, df = mse_and_df
        if not (self._is_anytime and mse):
            return stderr * student.quantiles(df, self._level)
        variances = stderr**2 / mse[0]
        return stderr * _in_pieces(partial(anytime.multiplier, level=self._level), variances, df)

    def _p_values(self, coef: Floats, stderr: Floats, mse: Floats, df: Floats) -> Floats:
        if self._is_anytime:
            return _in_pieces(anytime.p_value, coef / stderr, stderr**2 / mse, df)
        return student.p_value(df, coef / stderr)


def _flat(*figures: int) -> dict[str, tuple[int, ...]]:
    return {"": figures}


def _in_pieces(work: Callable[..., Floats], *columns: Floats) -> Floats:
    cuts = threads.shares(len(columns[0]) or 1, _AT_ONCE // 8)
    return np.concatenate(threads.in_threads(lambda cut: work(*(c[cut] for c in columns)), cuts))


@np.errstate(all="ignore")
def trace_without_learning(fit: Figures, rows: Rows, columns: Any, level: float) -> Columns:
    """Score each row as if it were the next to be learned, by the kernels' own arithmetic."""
    model, e, n = fit._model, fit._estimate, len(rows.y)
    if not model.predictors:
        raise ValueError("learn=False needs a fit to score against, and this one has no rows")
    table, design, options = (
        TraceTable(model, n, columns, level, fit.inference),
        model.terms.design,
        model.options,
    )
    if n:
        x, labels = model.conform_query(rows.x, rows.labels), rows.labels
        labels = labels if labels.time_column is None else model.labels
        rows = model.in_seconds(rows._replace(x=x, labels=labels, received=time.time()))
    is_timed = options.has_time_window and fit.n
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
