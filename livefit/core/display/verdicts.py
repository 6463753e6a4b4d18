"""What the model checks say, in plain words."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from livefit.core.display import text
from livefit.core.display.text import figure
from livefit.core.options import MAX_DEGREE
from livefit.core.statistics.residuals import Residuals

# For each of five checks, so that clean data seldom gets any warning.
_ALARMING = 0.01


class Verdict(NamedTuple):
    """Whether an assumption holds, what was found, and the statistic behind that."""

    assumption: str
    holds: bool | None  # None if the rows cannot tell.
    text: str
    evidence: str = ""


def judge(d: Residuals) -> list[Verdict]:
    return [linearity(d), _independence(d), _variance(d), _normality(d), _influence(d)]


def _verdict(assumption: str, p: float, evidence: str, fine: str, fault: str) -> Verdict:
    if math.isnan(p):
        return Verdict(assumption, None, "these rows cannot tell")
    return Verdict(assumption, p >= _ALARMING, fine if p >= _ALARMING else fault, evidence)


def _or_transform(d: Residuals, p: float) -> str:
    """Advice, if a check failed and the rows call for another scale than the one in use."""
    if not p < _ALARMING:
        return ""
    box, used = d.boxcox, d.fit._model.options.y_transform
    differs = box.transform != used and (used or not box.lower <= 1 <= box.upper)
    near = box.lower <= 2 and box.upper >= -1
    return f", or try y_transform={box.transform!r}" if differs and near else ""


def linearity(d: Residuals) -> Verdict:
    model, name, p, more = d.fit._model, "RESET", d.reset.p, 1
    if p >= _ALARMING > 5 * d._cubic.p:  # An S-shape, which squares do not show.
        name, p, more = "cubic RESET", d._cubic.p, 2
    degree = model.options.degree + more
    remedy = (
        f"try degree={degree}" if model.p == 1 and degree <= MAX_DEGREE else "transform a predictor"
    )
    fault = f"the relation is curved: {remedy}{_or_transform(d, p)}"
    return _verdict("linearity", p, f"{name} {text.p_is(p)}", "no clear sign of curvature", fault)


def _independence(d: Residuals) -> Verdict:
    if d._span is not None and not d._pairs:
        return Verdict("independence", None, "the order of the rows is not known")
    p = float(2 * special.ndtr(-abs(d.lag1 - d._expected_lag1) * math.sqrt(min(d.n, d._pairs + 1))))
    evidence = f"lag-1 correlation {d.lag1:.2f}, Durbin-Watson {d.durbin_watson:.2f}"
    fault = f"errors are correlated: {_use_robust(d)}"
    return _verdict("independence", p, evidence, "no clear sign of correlated errors", fault)


def _variance(d: Residuals) -> Verdict:
    p = d.breusch_pagan.p
    fault = f"the noise changes with x: give weights{_or_transform(d, p)}; "
    fault += f"for all but prediction intervals, you can also {_use_robust(d)}"
    return _verdict(
        "equal variance",
        p,
        f"Breusch-Pagan {text.p_is(p)}",
        "no clear sign of unequal noise",
        fault,
    )


def _use_robust(d: Residuals) -> str:
    return "use inference='robust'" + (" on a window" if d.fit._model.options.half_life else "")


def _normality(d: Residuals) -> Verdict:
    name, p = "Shapiro-Wilk", d.shapiro.p
    if math.isnan(p):
        name, p = "Jarque-Bera", d.jarque_bera.p
    fault = "errors are not normal, so distrust prediction intervals: look for outliers"
    fault += _or_transform(d, p)
    return _verdict(
        "normality", p, f"{name} {text.p_is(p)}", "no clear sign of skew or heavy tails", fault
    )


@np.errstate(all="ignore")
def _influence(d: Residuals) -> Verdict:
    if d._outliers_unseen:
        fault = (
            "most of the error lies in rows outside the sample: look for spikes, and set y_range"
        )
        return Verdict("influence", False, fault)
    if math.isnan(d.jarque_bera.p) or not (strongest := d.influential(1)):
        return _verdict("influence", math.nan, "", "", "")
    [point] = strongest
    # Among few points a large Cook's distance is common, so it must also be an outlier.
    df = d.fit.n - len(d.fit.terms) - 1
    square = np.square(d.standardised[d.rows == point.row][0])
    outlying = d.n * special.fdtrc(1, df, square * df / np.maximum(df + 1 - square, 0))
    p = 0.0 if point.leverage > 0.99 and df > 3 else outlying if point.cooks > 0.5 else 1.0
    evidence = f"Cook's distance {figure(point.cooks, 2)}, leverage {figure(point.leverage, 2)}"
    x = ", ".join(f"{value:.12g}" for value in np.atleast_1d(point.x))
    fault = f"row {point.row} (x = {x}, y = {point.y:.12g}) decides much of the fit: check it"
    return _verdict("influence", float(p), evidence, "no single row decides the fit", fault)


def as_text(d: Residuals, verdicts: list[Verdict]) -> str:
    rows = f"all {d.n:,} rows"
    if not d.exact:
        chosen = "the latest" if d.fit._model.options.half_life else "a sample of"
        rows = f"{chosen} {d.n:,} of {d.fit.n:,} rows; they speak of the sampled rows alone"
    lines = [f"Model checks on {rows}"]
    for assumption, holds, finding, evidence in verdicts:
        mark = {True: "ok", False: "WARN", None: "?"}[holds]
        lines.append(
            f"  {mark:4}  {assumption:14}  {finding}" + (f" ({evidence})" if evidence else "")
        )
    if d.fit.status != "ok":
        lines.append(text.printable(f"Status: {d.fit.status}"))
    warnings = {verdict.assumption for verdict in verdicts if verdict.holds is False}
    if {"linearity", "independence"} <= warnings:
        lines.append("A curve and slowly wandering errors can each pass for the other: see plot().")
    elif "linearity" in warnings and len(warnings) > 1:
        lines.append("Mend the curvature first: it can cause the other warnings.")
    return "\n".join(lines)
