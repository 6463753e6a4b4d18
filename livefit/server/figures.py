"""A fit as plain named figures, for clients that do no statistics of their own."""

import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np

import livefit
from livefit.core.fit import Fit
from livefit.core.inputs.goal import Goal
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.pieces import pieces
from livefit.core.statistics.figures import FIGURES, Snapshot
from livefit.core.statistics.predict import INTERVALS
from livefit.core.statistics.results import SOLUTIONS, Trend
from livefit.engine.reads import Answer, Inspection
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.model import choice_from, existing, level_of, optional
from livefit.wire.rows import as_table

_MOST_ROWS, _POINTS_AT_ONCE = 10_000, 1000
# The figures that the message has as one number each, under the same name.
_NUMBERS = [
    field.name
    for field in pb.Fit.DESCRIPTOR.fields
    if field.has_presence and not field.message_type
]
_CHECKS = ("reset", "breusch_pagan", "shapiro", "jarque_bera")
_OF_A_POINT = ("row", "x", "y", "at", "fitted", "residual", "leverage", "cooks")
_OF_A_FORECAST = ("remaining", "fitted", "extrapolated", "curvature", "cycles")
_OF_A_COEFFICIENT = ("term", "estimate", "stderr", "t", "p", "lower", "upper", "vif", "cov")


def _records(names: tuple[str, ...], columns: Iterable[Any]) -> list[Any]:
    """Turn columns into a dict for each row, which protobuf takes in place of a message."""
    return [existing(names, row) for row in zip(*columns, strict=True)]


def fit_message(snapshot: Snapshot, level: float) -> pb.Fit:
    fit, estimate = Fit(*snapshot), snapshot[1]
    mean_x, sd_x = np.atleast_1d(fit.mean_x, fit.sd_x)
    names = [name for name in _NUMBERS if FIGURES[name].need.is_met(fit._model)]
    table = np.column_stack(
        [fit.coef, fit.stderr, fit.t, fit.p, fit.confint(level), fit.vif]
    ).T.tolist()
    return pb.Fit(
        status=pb.Status.ValueType(pb.STATUS_OK + int(estimate.status)),
        status_text=fit.status,
        cycles=fit.cycles,
        trend=None if fit._model.slope_term is None else existing(Trend._fields, fit.trend(level)),
        n=fit.n,
        skipped=fit.skipped,
        coefficients=_records(_OF_A_COEFFICIENT, [fit.terms, *table, fit.cov.tolist()]),
        mean_x=mean_x[~np.isnan(mean_x)],
        sd_x=sd_x[~np.isnan(sd_x)],
        anova=[pb.AnovaRow(**existing(row._fields, row)) for row in fit.anova()],
        **existing(names, (getattr(fit, name) for name in names)),
    )


def diagnostics_message(answer: Answer, with_points: bool) -> pb.GetDiagnosticsResponse:
    assert answer.sample is not None
    d = livefit.Diagnostics(fit := Fit(*answer.snapshot), answer.sample)
    x = d.x.reshape(d.n, len(fit.x_names))
    columns = d.rows, x, d.y, d.at, d.fitted, d.residuals, d.leverage, d.cooks

    def points(chosen: Any) -> list[pb.Point]:
        return _records(_OF_A_POINT, (column[chosen].tolist() for column in columns))

    box = d.boxcox
    checks = pb.Diagnostics(
        n=d.n,
        exact=d.exact,
        verdicts=[pb.Verdict(**verdict._asdict()) for verdict in d.verdicts],
        residual_quartiles=d.residual_quartiles[~np.isnan(d.residual_quartiles)],
        boxcox=existing(box._fields, [*box[:3], transforms.NAMES.index(box.transform)]),
        influential=points(d.rows.searchsorted([point.row for point in d.influential()])),
        **existing(_CHECKS, (existing(("stat", "p"), getattr(d, name)) for name in _CHECKS)),
        **existing(("durbin_watson", "lag1"), (d.durbin_watson, d.lag1)),
    )
    response = pb.GetDiagnosticsResponse(diagnostics=checks)
    for piece in pieces(range(d.n * with_points), _POINTS_AT_ONCE):
        response.diagnostics.MergeFrom(pb.Diagnostics(points=points(piece)))
    return response


def predictions(fit: Fit, request: pb.PredictRequest) -> pb.PredictResponse:
    usual = "prediction" if request.forecast or request.total else "confidence"
    x, interval = (
        _rows_asked(fit, request),
        choice_from(request.interval, "interval", INTERVALS, usual),
    )
    level, weight = level_of(request), optional(request, "weight", 1)
    if request.total:
        total = fit.total(x, interval, level, weight, request.independent)
        return pb.PredictResponse(predictions=[existing(total._fields, total)])
    ask = fit.forecast if request.forecast else fit.predict
    many = ask(x, interval, level, weight, request.original_scale)
    return pb.PredictResponse(predictions=_records(many._fields, (c.tolist() for c in many)))


def _rows_asked(fit: Fit, request: pb.PredictRequest) -> Any:
    flat, levels = np.asarray(request.x, np.float64), request.levels
    if unknown := levels.keys() - set(fit.x_names):
        raise ValueError(f"levels names {reprlib.repr(unknown.pop())}, which is no predictor")
    numeric = [name for name in fit.x_names if name not in levels]
    if len(flat) and not numeric:
        raise ValueError("x must be empty, since levels has every predictor")
    table = _at_most(as_table(flat, len(numeric)), "x") if numeric else np.empty((1, 0))
    if not levels:
        return table if len(flat) or fit._model.terms.formula.terms else np.zeros((1, 1))
    columns = dict(zip(numeric, table.T, strict=True))
    return columns | {name: [level] * len(table) for name, level in levels.items()}


def tests(fit: Fit, request: pb.TestTermsRequest) -> pb.TestTermsResponse:
    contrast = dict(request.contrast)
    found = fit.test([*request.terms, *[contrast] * bool(contrast)])._asdict()
    if contrast and not request.terms:
        found |= fit.test(contrast, level=level_of(request))._asdict()
    return pb.TestTermsResponse(**existing(found, found.values()))


def solutions(fit: Fit, request: pb.SolveRequest) -> pb.SolveResponse:
    given: dict[str, Any] = {
        c.name: c.values[0] if len(c.values) == 1 else c.values[:] for c in request.given
    }
    given |= request.levels
    y = _at_most(np.asarray(request.y, np.float64), "y")
    interval = choice_from(request.interval, "interval", INTERVALS, "prediction")
    many = fit.solve(y, interval, level_of(request), given or None, optional(request, "weight", 1))
    codes = [SOLUTIONS.index(status) + 1 for status in many.status]
    roots = [row[~np.isnan(row)] for row in many.roots]
    columns = (*(end.tolist() for end in many[:3]), codes, many.extrapolated.tolist(), roots)
    return pb.SolveResponse(solutions=_records(many._fields, columns))


def _at_most(rows: Floats, argument: str) -> Floats:
    if len(rows) > _MOST_ROWS:
        raise ValueError(f"{argument} may hold at most {_MOST_ROWS:,} rows, got {len(rows):,}")
    return rows


def forecast_message(found: Inspection, goal: Goal) -> pb.TimeToResponse:
    forecast = found.fit_with_checks()[0].time_to(**goal._asdict())
    one = forecast._outlook
    figures = {name: getattr(forecast, name) for name in _OF_A_FORECAST}
    figures |= {"reaches_at": one.value, "reaches_lower": one.lower, "reaches_upper": one.upper}
    figures |= {"status": one.status + 1, "direction": one.direction}
    return pb.TimeToResponse(text=str(forecast), **existing(figures, figures.values()))
