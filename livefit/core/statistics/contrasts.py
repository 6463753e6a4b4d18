"""Tests of sums of coefficients, one at a time or jointly, in each mode of inference."""

import math
import reprlib
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from livefit.core.inputs import values
from livefit.core.numerics.arrays import Floats
from livefit.core.statistics import inference, nesting, student
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.results import Contrast, FTest


def position(fit: Figures, term: Any) -> int:
    """Of a name or a position in `coef`. None stands for the only slope."""
    terms = fit.terms
    if term is None and fit._model.only_term is not None:
        return len(terms) - 1
    if isinstance(term, Integral) and -len(terms) <= int(term) < len(terms):
        return int(term) % len(terms)
    if isinstance(term, str) and term in terms:
        return terms.index(term)
    raise ValueError(
        f"term must be one of {reprlib.repr(list(terms))} or its position, got {reprlib.repr(term)}"
    )


def weights_of(fit: Figures, contrast: Mapping[Any, Any]) -> Floats:
    weights = np.zeros(len(fit.terms))
    for term, weight in contrast.items():
        weights[position(fit, term)] += values.number(weight, "a contrast's weight")
    if not (np.isfinite(weights).all() and weights.any()):
        raise ValueError("a contrast needs finite weights, and one that is not zero")
    return weights


@np.errstate(all="ignore")
def single(fit: Figures, weights: Floats, null: float, alternative: str, level: float) -> Contrast:
    e, ([value], root) = fit._estimate, _sums(fit, weights[None])
    variance = np.square(root).sum(axis=0)
    stderr = np.sqrt(e.mse * variance)
    t = (value - null) / stderr
    p = inference.p_values(e, t, lambda: variance).item()
    if alternative != "two-sided" and not math.isnan(p):
        agrees = (t.item() > 0) == (alternative == "greater")
        tail = p if e.inference == "anytime" else p / 2  # Its two tails cannot be split.
        p = tail if agrees else 1.0 if e.inference == "anytime" else 1 - tail
    margin = (inference.multiplier(e, level, variance) * stderr).item()
    return Contrast(
        t.item(), p, float(value), stderr.item(), float(value - margin), float(value + margin)
    )


def joint(fit: Figures, tested: list[Any]) -> FTest:
    """That all are zero. As in R, a named term that was left out of the fit is not counted."""
    return _wald(fit, _weights_of_each(fit, tested))


@np.errstate(all="ignore")
def _wald(fit: Figures, weights: Floats) -> FTest:
    e = fit._estimate
    (sums, root), count = _sums(fit, weights), len(weights)
    df, variances = float(inference.joint_df(e, count)), np.square(root).sum(axis=0)
    f = math.nan
    if count and df and np.isfinite(root).all() and variances.all():
        triangle = np.asarray(np.linalg.qr(root, mode="r"))
        wald = np.square(np.linalg.solve(triangle.T, sums)).sum() / e.mse
        f = float(wald / count * df / inference.df(e))  # Hotelling's scale, if it is robust.
    each = inference.p_values(e, sums / np.sqrt(e.mse * variances), lambda: variances)
    return FTest(f, float(inference.joint_p(e, count, f, lambda: each)), count, df)


@np.errstate(all="ignore")
def nested(a: Figures, b: Figures) -> FTest:
    """Whether the larger of two fits of the same rows explains more than the smaller."""
    small, large = sorted((a, b), key=lambda fit: fit._coefficients_fitted)
    moments, tolerance = [(fit.mean_y, fit.sd_y) for fit in (a, b)], 1e-8 * np.nan_to_num(a.sd_y)
    if a.n != b.n or not np.allclose(moments[0], moments[1], 1e-12, tolerance, equal_nan=True):
        raise ValueError(
            "other must be a fit of the same rows and the same y: "
            f"they have {a.n:,} and {b.n:,} rows. drop() gives such a fit"
        )
    is_classical = large.inference == "classical" and not large._model.options.half_life
    own, others = nesting.in_common_basis(small._model.terms, large._model.terms)
    if not nesting.lies_within(own, others):
        raise ValueError("one of the fits must have all the terms of the other: compare their aic")
    if not is_classical:
        is_fitted = ~np.isnan(large.coef)
        own, others = own[:, ~np.isnan(small.coef)], others[:, is_fitted]
        if not nesting.lies_within(own, others):
            raise ValueError("the fits have left out different terms: name some in test() instead")
        return _wald(large, nesting.constraints(own, others) @ np.eye(len(is_fitted))[is_fitted])
    count = int(large._coefficients_fitted - small._coefficients_fitted)
    f = float(np.fmax(small.sse - large.sse, 0) / np.float64(count) / large.mse + 0 * small.sse)
    return FTest(f, float(student.f_p_value(count, large.df_resid, f)), count, large.df_resid)


def _weights_of_each(fit: Figures, tested: list[Any]) -> Floats:
    if not tested:
        raise ValueError("a joint test needs a term")
    terms, named, rows = fit._model.terms, list[int](), []
    for each in tested:
        if isinstance(each, Mapping):
            rows.append(weights_of(fit, each))
        elif isinstance(each, str) and each not in fit.terms and each in terms.groups:
            shown = (terms.shown.index(j) for j in terms.groups[each] if j in terms.shown)
            named += [j + fit._has_intercept for j in shown]
        else:
            named.append(position(fit, each))
    is_fitted = ~np.isnan(fit.coef)
    units = np.eye(len(fit.terms))[[j for j in dict.fromkeys(named) if is_fitted[j]]]
    weights = np.vstack([units, *rows])
    if len(weights) and np.linalg.matrix_rank(weights) < len(weights):
        raise ValueError("the contrasts of a joint test must not follow from each other")
    return weights


def _sums(fit: Figures, weights: Floats) -> tuple[Floats, Floats]:
    """Their values, and a root of their covariance over mse. Only a used NaN spreads."""
    is_used = weights.any(axis=0)
    return weights[:, is_used] @ fit.coef[is_used], fit._root[:, is_used] @ weights[:, is_used].T
