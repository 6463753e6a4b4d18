"""A fit in words, laid out like R's summary(lm)."""

import math

import numpy as np

from livefit.core.display import sentences, text, times
from livefit.core.display.text import figure
from livefit.core.inputs.goal import Goal
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import forecasts, inference
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.outlook import is_watched, outlook_of_one
from livefit.core.statistics.results import FORECASTS, AnovaRow
from livefit.core.terms import RESPONSE

_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


def as_text(fit: Figures, errors: Floats, cautions: list[str]) -> str:
    lines = [text.printable(formula(fit._model)), ""]
    if block := _residuals(fit, errors):
        lines += [block[0], *(line[2:] for line in text.as_text(block[1]).split("\n")), ""]
    remarks, table = map(text.printable, remarks_on(fit, cautions)), coefficients(fit)
    return "\n".join([*lines, "Coefficients:", text.as_text(table), "---", _LEGEND, "", *remarks])


def as_html(fit: Figures, errors: Floats, cautions: list[str]) -> str:
    html = f"<p><b>{text.escape(formula(fit._model))}</b></p>"
    if block := _residuals(fit, errors):
        html += f"<p>{block[0]}</p>{text.as_html(block[1])}"
    remarks = "<br>".join(map(text.escape, remarks_on(fit, cautions)))
    return f"<div>{html}{text.as_html(coefficients(fit))}<p>{remarks}</p></div>"


def _residuals(fit: Figures, errors: Floats) -> tuple[str, list[list[str]]] | None:
    """The heading and the table of the sampled rows' residuals."""
    if not (len(errors) and fit.df_resid > 0 and np.isfinite(errors).all()):
        return None
    is_weighted = fit._estimate.weight != fit.n and not fit._model.options.half_life
    heading = "Weighted residuals" if is_weighted else "Residuals"
    heading += f" of {len(errors):,} sampled rows" * (len(errors) < fit.n)
    quartiles = map(figure, np.quantile(errors, np.arange(5) / 4))
    return f"{heading}:", [["", "Min", "1Q", "Median", "3Q", "Max", ""], ["", *quartiles, ""]]


def as_line(fit: Figures) -> str:
    coef = ", ".join(figure(value, 6) for value in fit.coef)
    status = "" if fit.status == "ok" else f", status={fit.status!r}"
    last = "" if math.isnan(fit.last_at) else f", last row {last_row(fit)}"
    return f"<Fit n={fit.n}, coef=[{coef}], r2={figure(fit.r2)}{status}{last}>"


def last_row(fit: Figures) -> str:
    return f"{times.moment(fit.last_at)} ({times.age(fit.age)})"


def formula(model: Model) -> str:
    if model.options.formula:
        return model.options.formula
    through_origin = "" if model.options.intercept else " - 1"
    return f"{model.terms[RESPONSE].name} ~ {' + '.join(model.terms.groups)}{through_origin}"


def coefficients(fit: Figures) -> list[list[str]]:
    rows = [["", "Estimate", "Std. Error", "t value", "Pr(>|t|)", ""]]
    for term, coef, stderr, t, p in zip(fit.terms, fit.coef, fit.stderr, fit.t, fit.p, strict=True):
        shown = figure(coef, text.digits(coef, stderr))
        cells = [shown, figure(stderr), figure(t), text.p_value(p)]
        rows.append([term, *cells, text.stars(p)])
    return rows


def anova(rows: tuple[AnovaRow, ...]) -> list[list[str]]:
    cells = [["", "Df", "Sum Sq", "Mean Sq", "F value", "Pr(>F)", ""]]
    for term, df, *sums, p in rows:
        shown = [f"{round(df, 2):.12g}", *(figure(value, 6) for value in sums)]
        cells.append([term, *shown, text.p_value(p), text.stars(p)])
    cells[-2][4:], cells[-1][3:] = [""] * 3, [""] * 4
    return cells


def remarks_on(fit: Figures, cautions: list[str]) -> list[str]:
    """The lines below the table of coefficients. `cautions` follow the mode of inference."""
    model, e = fit._model, fit._estimate
    rank = len(model.terms.shown) if math.isnan(fit.intercept) else int(e.rank)
    df, joint = (f"{round(float(v), 1):.12g}" for v in (fit.df_resid, inference.joint_df(e, rank)))
    explained = [
        f"Multiple R-squared: {figure(fit.r2)},  Adjusted R-squared: {figure(fit.adj_r2)}",
        f"F-statistic: {figure(fit.f)} on {rank} and {joint} DF,  p-value: {text.p_value(fit.f_p)}",
    ]
    lines = [
        f"Residual standard error: {figure(fit.sigma)} on {df} degrees of freedom",
        *(explained if rank else ()),  # As in R, the mean alone has neither.
        f"Rows: {fit.n:,}{_memory(model, e)}{_skipped(fit)}",
    ]
    if e.span is not None:
        lines.append(f"Range: {times.span(fit.start, fit.end)}")
    if e.inference == "robust":
        lines.append(f"Inference: robust, from leaving out each of {e.blocks} blocks in turn")
    if e.inference == "anytime":
        lines += [
            "Inference: anytime; p-values and confidence intervals hold however often read,",
            "  if errors are independent and of one size in every group and at every x",
        ]
    lines += cautions
    if (
        rank
        and not math.isnan(fit.intercept)
        and (model.labels.time_column is not None or fit.wanders)
    ):
        lines += _over_time(fit, model, e)
    if is_watched(model) and fit.n:
        one = outlook_of_one(model, e, goal := Goal.of(None))
        first, *more = sentences.finding(fit, goal, one)
        lines.append(f"Limit of {figure(one.y, 10)}, {FORECASTS[one.status]}: {first}")
        lines += [f"  {line}" for line in more]
    elif model.options.limits and model.p > 1:
        limits = " and ".join(figure(y, 10) for y in model.options.limits.values())
        lines.append(f"Limit of {limits}, not watched with several predictors: use time_to's given")
    if fit.alarms is not None:
        lines.append(_alarms(fit, model))
    if not math.isnan(fit.last_at):
        lines.append(f"Last row: {last_row(fit)}")
    if fit.status != "ok":
        lines.append(f"Status: {fit.status}")
    return lines


def _memory(model: Model, e: Estimate) -> str:
    chosen, unit = model.options.chosen(), "" if model.options.by_time else " points"
    if "window" in chosen:
        return f" in a window of {chosen['window']}{unit}"
    if "half_life" in chosen:
        length = chosen["half_life"] if model.options.by_time else f"{chosen['half_life']:g}"
        return f", worth {figure(float(e.effective_n))} at a half-life of {length}{unit}"
    return ""


def _alarms(fit: Figures, model: Model) -> str:
    line = f"Alarms at {model.options.alarm_level}: {fit.alarms:,}"
    line += f", {fit.alarm_run:,} in a row now" if fit.alarm_run else ""
    line += f"; last score {figure(fit.last_score, 3)}"
    if fit.restarts is not None:
        line += f"; restarts: {fit.restarts:,}"
    if not math.isnan(fit.restarted_at):
        line += f", the last from {times.moment(fit.restarted_at)}"
    return line


def _skipped(fit: Figures) -> str:
    reasons = ", ".join(f"{n:,} {why.replace('_', ' ')}" for why, n in fit.skipped.items())
    return f", and {sum(fit.skipped.values()):,} skipped ({reasons})" if reasons else ""


def _over_time(fit: Figures, model: Model, e: Estimate) -> list[str]:
    lines, column, dated = [], model.labels.time_column or 0, model.labels.time_column is not None
    newest = float(e.high[column])
    if (
        model.slope_term == model.terms[column].term is not None
        and not model.terms[column].transform
    ):
        unit = times.unit(newest - float(e.low[column])) if dated else f"unit of {model.x_names[0]}"
        value, lower, upper, _ = (
            v.item() * (times.UNITS[unit] if dated else 1)
            for v in forecasts.trend(model, e.as_one_of_many(), 0.95)
        )
        trend = with_interval(value, lower, upper, f" per {unit}")
        lines.append(f"Trend of {model.terms[RESPONSE].name}: {trend}")
    if model.p == 1:
        now, moment = (
            forecasts.forecast(model, e, newest, "confidence", 0.95),
            times.moment(newest) if dated else figure(newest, 7),
        )
        lines.append(
            f"Fitted {model.y_name} at {moment}: {with_interval(now.value, now.lower, now.upper)}"
        )
    if fit.wanders:
        allowed = sentences.what_wanders(fit)
        lines += [
            f"The readings do not scatter evenly about the line. These allow for {allowed};",
            "  the table above does not, and so it differs from them.",
        ]
    return lines


def with_interval(
    value: float, lower: float, upper: float, unit: str = "", level: float = 0.95, least: int = 6
) -> str:
    digits = text.digits(value, upper - value, least)
    interval = f" ({100 * level:g}% interval {figure(lower, digits)} to {figure(upper, digits)})"
    return figure(value, digits) + unit + ("" if math.isnan(lower) else interval)
