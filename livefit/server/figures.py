"""A fit as plain named figures, for clients that do no statistics of their own."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

import livefit
from livefit.core import transforms
from livefit.core.inputs.goal import Goal
from livefit.core.layout import Floats
from livefit.core.readings.fit import Fit
from livefit.core.readings.results import SOLUTIONS, Prediction, Solution
from livefit.core.states.state import Snapshot
from livefit.v1 import livefit_pb2 as pb

_ALWAYS = (
    *("df_resid", "df", "last_at", "age", "intercept", "sse", "mse", "sigma", "r2", "adj_r2"),
    *("f", "f_p", "loglik", "aic", "bic", "mean_y", "sd_y", "syy"),
    *("alarms", "alarm_run", "last_score", "restarts", "restarted_at"),
)
_CHECKS = ("reset", "breusch_pagan", "shapiro", "jarque_bera")
_OF_A_POINT = ("row", "x", "y", "at", "fitted", "residual", "leverage", "cooks")
_OF_A_FORECAST = ("remaining", "fitted", "extrapolated", "curvature")
_OF_A_LINE = ("slope", "r", "sxx", "sxy")
_OF_A_COEFFICIENT = ("term", "estimate", "stderr", "t", "p", "lower", "upper")


def _existing(names: Iterable[str], values: Iterable[Any]) -> dict[str, Any]:
    pairs = zip(names, values, strict=True)
    return {name: v for name, v in pairs if not (isinstance(v, float) and math.isnan(v))}


def fit_message(snapshot: Snapshot, level: float) -> pb.Fit:
    model, estimate, skipped = snapshot
    fit = Fit(model, estimate, skipped)
    mean_x, sd_x = np.atleast_1d(fit.mean_x, fit.sd_x)
    names = _ALWAYS + _OF_A_LINE if model.k == 1 else _ALWAYS
    table = np.column_stack([fit.coef, fit.stderr, fit.t, fit.p, fit.confint(level)]).tolist()
    return pb.Fit(
        status=pb.Status.ValueType(pb.STATUS_OK + int(estimate.status)),
        status_text=fit.status,
        n=fit.n,
        skipped=fit.skipped,
        coefficients=[
            pb.Coefficient(**_existing(_OF_A_COEFFICIENT, [term, *row]))
            for term, row in zip(fit.terms, table, strict=True)
        ],
        mean_x=mean_x[~np.isnan(mean_x)],
        sd_x=sd_x[~np.isnan(sd_x)],
        anova=[pb.AnovaRow(**_existing(row._fields, row)) for row in fit.anova()],
        **_existing(names, (getattr(fit, name) for name in names)),
    )


def diagnostics_message(fit: Fit, sample: Floats, with_points: bool) -> pb.Diagnostics:
    d = livefit.Diagnostics(fit, sample)  # The first use imports scipy.stats.
    columns = (
        d.rows,
        d.x.reshape(d.n, len(fit.x_names)),
        d.y,
        d.at,
        d.fitted,
        d.residuals,
        d.leverage,
        d.cooks,
    )

    def points(chosen: Any) -> list[pb.Point]:
        rows = zip(*(column[chosen].tolist() for column in columns), strict=True)
        return [pb.Point(**_existing(_OF_A_POINT, row)) for row in rows]

    box = d.boxcox
    return pb.Diagnostics(
        n=d.n,
        exact=d.exact,
        verdicts=[pb.Verdict(**verdict._asdict()) for verdict in d.verdicts],
        residual_quartiles=d.residual_quartiles[~np.isnan(d.residual_quartiles)],
        boxcox=pb.BoxCox(
            **_existing(box._fields, [*box[:3], transforms.NAMES.index(box.transform)])
        ),
        influential=points(d.rows.searchsorted([point.row for point in d.influential()])),
        points=points(slice(None if with_points else 0)),
        **_existing(_CHECKS, (_existing(("stat", "p"), getattr(d, name)) for name in _CHECKS)),
        **_existing(("durbin_watson", "lag1"), (d.durbin_watson, d.lag1)),
    )


def prediction_messages(many: Prediction) -> list[pb.Prediction]:
    rows = zip(*(column.tolist() for column in many), strict=True)
    return [pb.Prediction(**_existing(Prediction._fields, row)) for row in rows]


def solution_messages(many: Solution) -> list[pb.Solution]:
    codes = [SOLUTIONS.index(status) + 1 for status in many.status]
    roots = [row[~np.isnan(row)] for row in many.roots]
    columns = (*(end.tolist() for end in many[:3]), codes, many.extrapolated.tolist(), roots)
    return [pb.Solution(**_existing(Solution._fields, row)) for row in zip(*columns, strict=True)]


def forecast_message(fit: Fit, goal: Goal) -> pb.TimeToResponse:
    forecast = fit.time_to(*goal)
    one = forecast._outlook
    figures = {
        "status": one.status + 1,
        "reaches_at": one.value,
        "reaches_lower": one.lower,
        "reaches_upper": one.upper,
        "direction": one.falls + 1,
        **{name: getattr(forecast, name) for name in _OF_A_FORECAST},
    }
    return pb.TimeToResponse(text=str(forecast), **_existing(figures, figures.values()))
