"""A fit in words, laid out like R's summary(lm)."""

import math
from typing import TYPE_CHECKING

from livefit.core.estimate import Estimate
from livefit.core.model import Model
from livefit.core.readings import figures, text, times
from livefit.core.readings.text import figure

if TYPE_CHECKING:
    from livefit.core.readings.fit import Fit

_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


def as_text(fit: "Fit", model: Model, e: Estimate) -> str:
    heading = text.printable(formula(model))
    remarks = map(text.printable, notes(fit, model, e))
    table = text.as_text(coefficients(fit))
    return "\n".join([heading, "", "Coefficients:", table, "---", _LEGEND, "", *remarks])


def as_html(fit: "Fit", model: Model, e: Estimate) -> str:
    remarks = "<br>".join(map(text.escape, notes(fit, model, e)))
    table = text.as_html(coefficients(fit))
    return f"<div><p><b>{text.escape(formula(model))}</b></p>{table}<p>{remarks}</p></div>"


def as_line(fit: "Fit") -> str:
    coef = ", ".join(figure(value, 6) for value in fit.coef)
    status = "" if fit.status == "ok" else f", status={fit.status!r}"
    last = "" if math.isnan(fit.last_at) else f", last row {last_row(fit)}"
    return f"<Fit n={fit.n}, coef=[{coef}], r2={figure(fit.r2)}{status}{last}>"


def last_row(fit: "Fit") -> str:
    return f"{times.moment(fit.last_at)} ({times.age(fit.age)})"


def formula(model: Model) -> str:
    through_origin = "" if model.options.intercept else " - 1"
    return f"{model.response_name} ~ {' + '.join(model.term_names)}{through_origin}"


def coefficients(fit: "Fit", level: float | None = None) -> list[list[str]]:
    """With a `level`, the confidence intervals stand where the stars would."""
    rows = [["", "Estimate", "Std. Error", "t value", "Pr(>|t|)", ""]]
    for term, coef, stderr, t, p in zip(fit.terms, fit.coef, fit.stderr, fit.t, fit.p, strict=True):
        cells = [
            figure(coef, text.digits(coef, stderr)),
            figure(stderr),
            figure(t),
            text.p_value(p),
        ]
        rows.append([term, *cells, text.stars(p)])
    if level:
        rows[0][-1] = f"{100 * level:g}% interval"
        for row, (lower, upper) in zip(rows[1:], fit.confint(level), strict=True):
            digits = text.digits(lower, upper - lower, least=4)
            row[-1] = f"{figure(lower, digits)} to {figure(upper, digits)}"
    return rows


def notes(fit: "Fit", model: Model, e: Estimate) -> list[str]:
    df, joint = (f"{round(float(v), 1):.12g}" for v in (fit.df_resid, figures.joint_df(e, model.k)))
    notes = [
        f"Residual standard error: {figure(fit.sigma)} on {df} degrees of freedom",
        f"Multiple R-squared: {figure(fit.r2)},  Adjusted R-squared: {figure(fit.adj_r2)}",
        f"F-statistic: {figure(fit.f)} on {model.k} and {joint} DF,  "
        f"p-value: {text.p_value(fit.f_p)}",
        f"Rows: {fit.n:,}{_memory(model, e)}{_skipped(fit)}",
    ]
    if e.inference == "robust":
        notes.append(f"Inference: robust, from leaving out each of {e.blocks} blocks in turn")
    if e.inference == "anytime":
        notes.append(
            "Inference: anytime; p-values and confidence intervals hold however often read"
        )
    if model.labels.time_column is not None and not math.isnan(fit.intercept):
        notes += _time_axis(fit, model, e, model.labels.time_column)
    if fit.alarms is not None:
        notes.append(_alarms(fit, model))
    if not math.isnan(fit.last_at):
        notes.append(f"Last row: {last_row(fit)}")
    if fit.status != "ok":
        notes.append(f"Status: {fit.status}")
    return notes


def _memory(model: Model, e: Estimate) -> str:
    chosen, unit = model.options.chosen(), "" if model.options.by_time else " points"
    if "window" in chosen:
        return f" in a window of {chosen['window']}{unit}"
    if "half_life" in chosen:
        length = chosen["half_life"] if model.options.by_time else f"{chosen['half_life']:g}"
        return f", worth {figure(float(e.effective_n))} at a half-life of {length}{unit}"
    return ""


def _alarms(fit: "Fit", model: Model) -> str:
    note = f"Alarms at {model.options.alarm_level}: {fit.alarms:,}"
    note += f", {fit.alarm_run:,} in a row now" if fit.alarm_run else ""
    note += f"; last score {figure(fit.last_score, 3)}"
    if fit.restarts is not None:
        note += f"; restarts: {fit.restarts:,}"
    if not math.isnan(fit.restarted_at):
        note += f", the last from {times.moment(fit.restarted_at)}"
    return note


def _skipped(fit: "Fit") -> str:
    reasons = ", ".join(f"{n:,} {why.replace('_', ' ')}" for why, n in fit.skipped.items())
    return f", and {sum(fit.skipped.values()):,} skipped ({reasons})" if reasons else ""


def _time_axis(fit: "Fit", model: Model, e: Estimate, column: int) -> list[str]:
    notes = []
    newest = float(e.high[column])
    if model.options.degree == 1 and not model.x_transforms[column]:
        unit, position = times.unit(newest - float(e.low[column])), column + model.options.intercept
        lower, upper = fit.confint()[position] * times.UNITS[unit]
        rate = _with_interval(fit.coef[position] * times.UNITS[unit], lower, upper, f" per {unit}")
        notes.append(f"Trend of {model.response_name}: {rate}")
    if model.p == 1:
        now = fit.predict(newest, original_scale=True)
        value = _with_interval(now.value, now.lower, now.upper)
        notes.append(f"Fitted {model.y_name} at {times.moment(newest)}: {value}")
    return notes


def _with_interval(value: float, lower: float, upper: float, unit: str = "") -> str:
    digits = text.digits(value, upper - value)
    interval = f" (95% interval {figure(lower, digits)} to {figure(upper, digits)})"
    return figure(value, digits) + unit + ("" if math.isnan(lower) else interval)
