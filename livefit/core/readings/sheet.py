"""The columns of a trace: which figures the kernels are to record, and what is made of them."""

from typing import Any

import numpy as np

from livefit.core import layout
from livefit.core.inputs import values
from livefit.core.inputs.arguments import check_choice, check_level
from livefit.core.model import Model
from livefit.core.readings import figures
from livefit.core.readings.results import Columns

_INTERVAL = (layout.PREDICTED, layout.PREDICTION_STDERR, layout.PREDICTION_DF)
_TYPES = {"n": np.int64, "restarts": np.int64, "alarm": np.bool_}


class Sheet:
    def __init__(self, model: Model, n: int, columns: Any, level: Any) -> None:
        self._level = check_level(level)
        intercept, m = layout.COEFFICIENTS, model.k + 1
        coef = range(intercept + (not model.options.intercept), intercept + m)
        stderr = range(coef.start + m, coef.stop + m)
        # A range of figures makes a table, with a column for each coefficient.
        self._figures: dict[str, int | range | tuple[int, ...]] = {
            "n": layout.TRACE_N,
            **({"slope": coef[-1]} if model.k == 1 else {}),
            "intercept": intercept,
            "coef": coef,
            "stderr": stderr[-1] if model.k == 1 else stderr,
            "r2": layout.R2,
            "predicted": layout.PREDICTED,
            "lower": _INTERVAL,
            "upper": _INTERVAL,
            "z": layout.Z,
            **({"alarm": layout.ALARM} if model.options.alarm_level else {}),
            **({"restarts": layout.TRACE_RESTARTS} if model.options.restart_after else {}),
        }
        if columns is None:  # A line's are all flat, so that they make a data frame.
            columns = [name for name in self._figures if name != "coef" or model.k > 1]
        self._names = values.as_list(columns)
        for name in self._names:
            check_choice(name, "columns", self._figures)
        self.wanted = sorted(
            {int(f) for name in self._names for f in np.ravel(self._figures[name])}
        )
        self.where = np.full(intercept + 2 * m, -1, np.int64)
        self.where[self.wanted] = range(len(self.wanted))
        self.out = np.empty((len(self.wanted), n))

    def columns(self) -> Columns:
        made = {}
        if {"lower", "upper"} & set(self._names):
            value, margin, df = (self.out[self.where[figure]] for figure in _INTERVAL)
            with np.errstate(all="ignore"):
                margin *= figures.t_quantiles(df, self._level)
                made["lower"] = np.subtract(value, margin, out=df)
                made["upper"] = np.add(value, margin, out=margin)
        for name in self._names:
            figure = self._figures[name]
            if isinstance(figure, range):
                made[name] = self.out[self.where[figure[0]] : self.where[figure[-1]] + 1].T
            elif isinstance(figure, int):
                column = self.out[self.where[figure]]
                made[name] = column.astype(_TYPES.get(name, float), copy=False)
        return Columns({name: made[name] for name in self._names})
