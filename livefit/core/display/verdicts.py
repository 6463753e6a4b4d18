"""What the model checks say, in plain words."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from livefit.core.display import text, times
from livefit.core.display.text import figure
from livefit.core.options import MAX_DEGREE
from livefit.core.statistics import inflation
from livefit.core.statistics.residuals import Residuals
from livefit.core.statistics.shape import ALARMING, Shape, shape_of

_FEWEST_DF = 6  # With fewer, a check that finds nothing has shown nothing.
_DECISIVE = 4  # A Cook's distance that few points do not reach by chance.
_MOST_INFLATION = 10  # The usual rule of thumb.
_CANNOT_TELL = "these rows cannot tell"

# It names a sampled row, given its place in the sample, such as "row 12".
type RowNamer = Callable[[Residuals, int], str]


class Verdict(NamedTuple):
    """Whether an assumption holds, what was found, and the statistic behind that."""

    assumption: str
    holds: bool | None  # None if the rows cannot tell.
    text: str
    evidence: str = ""


def by_position(d: Residuals, i: int) -> str:
    return f"row {d.rows[i]}"


def judge(d: Residuals, name_row: RowNamer = by_position) -> list[Verdict]:
    shape = shape_of(d := d.unfaded)
    found = _linearity(d, shape), _independence(d, shape), equal_variance(d), _normality(d)
    checked = [_if_enough(d, verdict) for verdict in (*found, _influence(d, shape, name_row))]
    return checked + _collinearity(d)


def _collinearity(d: Residuals) -> list[Verdict]:
    """It needs several predictors."""
    if not (factors := inflation.of_predictors(d.fit._model, d.fit._estimate)):
        return []
    evidence = f"largest variance inflation {figure(max(factors.values()), 3)}"
    if names := [name for name, factor in factors.items() if factor > _MOST_INFLATION]:
        fault = (
            f"other predictors nearly repeat {text.printable(', '.join(names))}, so those "
            "coefficients are uncertain: drop one, or test them jointly"
        )
        return [Verdict("collinearity", False, fault, evidence)]
    return [Verdict("collinearity", True, "no predictor nearly repeats the others", evidence)]


def linearity(d: Residuals) -> Verdict:
    return _if_enough(d.unfaded, _linearity(d.unfaded, shape_of(d.unfaded)))


def _if_enough(d: Residuals, verdict: Verdict) -> Verdict:
    if verdict.holds and d.n - d.fit._coefficients_fitted < _FEWEST_DF:
        return verdict._replace(holds=None, text="too few rows to tell")
    return verdict


def _verdict(assumption: str, p: float, evidence: str, fine: str, fault: str) -> Verdict:
    if math.isnan(p):
        return Verdict(assumption, None, _CANNOT_TELL)
    return Verdict(assumption, p >= ALARMING, fine if p >= ALARMING else fault, evidence)


def _or_transform(d: Residuals, p: float) -> str:
    """Advice, if a check failed and the rows call for another scale than the one in use."""
    if not p < ALARMING:
        return ""
    box, used = d.boxcox, d.fit._model.options.y_transform
    differs = box.transform != used and (used or not box.lower <= 1 <= box.upper)
    near = box.lower <= 2 and box.upper >= -1
    if not (differs and near):
        return ""
    if d.fit._model.options.formula:
        name = text.printable(d.fit.y_name)
        return f", or try {box.transform}({name})" if box.transform else f", or try {name} itself"
    return f", or try y_transform={box.transform!r}"


def _x_of(d: Residuals, i: int) -> str:
    model = d.fit._model
    return ", ".join(
        text.printable(levels[int(x)])
        if levels
        else times.moment(x)
        if j == model.labels.time_column
        else f"{x:.12g}"
        for j, (levels, x) in enumerate(zip(model.levels, np.atleast_1d(d.x[i]), strict=True))
    )


def _linearity(d: Residuals, shape: Shape) -> Verdict:
    model, evidence = d.fit._model, f"{shape.test} {text.p_is(shape.p)}"
    if shape.kind == "wandering":
        return Verdict(
            "linearity", None, "the errors wander, which could hide a bend or mimic one", evidence
        )
    if shape.kind == "jump":
        where = _x_of(d, shape.row)
        fault = f"the level jumps near x = {where}: fit from there on, or set restart_after"
        return Verdict("linearity", False, fault, evidence)
    degree = model.options.degree + shape.powers
    can_rise = model.p == 1 and not model.options.formula and degree <= MAX_DEGREE
    fault = (
        f"the relation is curved: {f'try degree={degree}' if can_rise else 'transform a predictor'}"
    )
    if shape.kind == "curved":
        return Verdict("linearity", False, fault + _or_transform(d, shape.p), evidence)
    return _verdict("linearity", shape.p, evidence, "no clear sign of curvature", fault)


def _independence(d: Residuals, shape: Shape) -> Verdict:
    if d._span is not None and not d._pairs:
        return Verdict("independence", None, "the order of the rows is not known")
    p = float(2 * special.ndtr(-abs(d.lag1 - d._expected_lag1) * math.sqrt(min(d.n, d._pairs + 1))))
    evidence = f"lag-1 correlation {d.lag1:.2f}, Durbin-Watson {d.durbin_watson:.2f}"
    if p < ALARMING and (shape.explains_correlation or _is_mostly_outliers(d, shape)):
        cause = {"jump": "the jump", "curved": "the curve"}.get(shape.kind, "the outliers")
        return Verdict("independence", None, f"cannot tell beside {cause}", evidence)
    fault = f"errors are correlated: {_use_robust(d)}"
    if d.fit.wanders:
        cure = f"trend and forecast allow for it; for the rest, {_use_robust(d)}"
        fault = f"errors are correlated: {cure}"
    return _verdict("independence", p, evidence, "no clear sign of correlated errors", fault)


def equal_variance(d: Residuals) -> Verdict:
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


def _is_mostly_outliers(d: Residuals, shape: Shape) -> bool:
    """Whether a few wild rows hold most of the error, and are no part of a curve."""
    is_aside = len(shape.outliers) and shape.kind != "curved"
    return bool(is_aside and np.square(d._errors[shape.outliers]).sum() > d._errors @ d._errors / 2)


@np.errstate(all="ignore")
def _influence(d: Residuals, shape: Shape, name_row: RowNamer) -> Verdict:
    def described(i: int) -> str:
        return f"{name_row(d, i)} (x = {_x_of(d, i)}, y = {d.y[i]:.12g})"

    cure = "set outliers='skip', y_range or missing, and forget past ones"
    if d._outliers_unseen:
        return Verdict(
            "influence",
            False,
            f"most of the error lies in rows outside the sample: look for spikes, {cure}",
        )
    if math.isnan(d.jarque_bera.p) or not (strongest := d.influential(1)):
        return Verdict("influence", None, _CANNOT_TELL)
    [point] = strongest
    i, df = int(d.rows.searchsorted(point.row)), d.fit.n - d.fit._coefficients_fitted - 1
    evidence = f"Cook's distance {figure(point.cooks, 2)}, leverage {figure(point.leverage, 2)}"
    # Among few points a large Cook's distance is common, so it must also be an outlier.
    square = np.square(d.standardised[i])
    is_outlier = d.n * special.fdtrc(1, df, square * df / np.maximum(df + 1 - square, 0)) < ALARMING
    decides = (point.leverage > 0.99 or point.cooks > _DECISIVE) and df > 3
    if len(shape.outliers) > 1 and _is_mostly_outliers(d, shape) and not decides:
        worst = shape.outliers[abs(d._errors[shape.outliers]).argmax()]
        count = len(shape.outliers)
        fault = f"{count} outliers hold most of the error, such as {described(worst)}: {cure}"
        return Verdict("influence", False, fault, evidence)
    if decides or (is_outlier and point.cooks > 0.5):
        return Verdict(
            "influence", False, f"{described(i)} decides much of the fit: check it", evidence
        )
    if point.cooks > 1:
        return Verdict(
            "influence", None, f"{described(i)} weighs much, as may happen among few rows", evidence
        )
    return Verdict("influence", True, "no single row decides the fit", evidence)


def as_text(d: Residuals, verdicts: list[Verdict]) -> str:
    rows, n = "the only row" if d.n == 1 else f"all {d.n:,} rows", d.unfaded.n
    if n < d.fit.n:
        chosen = "the latest" if d.fit._model.options.half_life else "a sample of"
        rows = f"{chosen} {n:,} of {d.fit.n:,} rows; a rare fault may lie in the others"
    lines = [f"Model checks on {rows}"]
    for assumption, holds, finding, evidence in verdicts:
        mark = {True: "ok", False: "WARN", None: "?"}[holds]
        lines.append(
            f"  {mark:4}  {assumption:14}  {finding}" + (f" ({evidence})" if evidence else "")
        )
    if d.fit.status != "ok":
        lines.append(text.printable(f"Status: {d.fit.status}"))
    warnings = {verdict.assumption for verdict in verdicts if verdict.holds is False}
    if "linearity" in warnings and len(warnings) > 1:
        lines.append("Mend the linearity first: it can cause the other warnings.")
    return "\n".join(lines)
