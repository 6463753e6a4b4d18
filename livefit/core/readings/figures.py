"""Inference from an estimate. Each formula also runs over leading axes of estimates."""

import math

import numpy as np
from scipy import special
from scipy.special import cython_special

from livefit.core.estimate import Estimate
from livefit.core.layout import HEARD_AT, Floats
from livefit.core.readings import anytime

# A figure that does not exist comes out of these formulas as NaN, with no warning.
_quietly = np.errstate(all="ignore")


def coef(e: Estimate, intercept: bool) -> Floats:
    return np.concatenate([e.intercept[..., None], e.slopes], axis=-1)[..., 1 - intercept :]


def last_at(e: Estimate) -> Floats:
    """A row that is held out as an alarm still shows that its sensor is alive."""
    if e.watch is None:
        return e.last_at.copy()
    heard = e.watch[..., HEARD_AT]
    return np.fmax(e.last_at, np.where(heard > -math.inf, heard, math.nan))


def root(e: Estimate) -> Floats:
    size = e.slopes.shape[-1] + 1
    return e.root.reshape(*e.n.shape, size, size)


def df(e: Estimate) -> Floats:
    """The degrees of freedom of tests and intervals."""
    return np.where(e.df_resid > 0, e.blocks - 1.0, 0) if e.inference == "robust" else e.df_resid


@_quietly
def variances(e: Estimate, intercept: bool) -> Floats:
    """Of the coefficients, in units of mse. The intercept is the fitted value at zero."""
    factor = root(e).copy()
    factor[..., 0] -= np.einsum("...ij,...j->...i", factor[..., 1:], e.mean_x)
    return np.square(factor).sum(axis=-2)[..., 1 - intercept :]  # type: ignore[no-any-return]


@_quietly
def stderr(e: Estimate, intercept: bool) -> Floats:
    return np.sqrt(e.mse)[..., None] * np.sqrt(variances(e, intercept))


@_quietly
def t(e: Estimate, intercept: bool, null: float = 0.0) -> Floats:
    return (coef(e, intercept) - null) / stderr(e, intercept)


def p(e: Estimate, intercept: bool, null: float = 0.0) -> Floats:
    if e.inference == "anytime":
        return anytime.p_value(t(e, intercept, null), variances(e, intercept), df(e)[..., None])
    return 2 * t_below(df(e)[..., None], -abs(t(e, intercept, null)))


def multiplier(e: Estimate, level: float, variance: Floats) -> Floats | float:
    """The half-width, in standard errors, of one fit's intervals with these variances."""
    if e.inference == "anytime":
        return anytime.multiplier(variance, df(e), level)
    return t_quantile(float(df(e)), level)


def multipliers(e: Estimate, level: float, of_a_new_row: bool) -> Floats:
    """One for each of many fits, wide enough for any variance."""
    if e.inference != "anytime" or of_a_new_row:
        return t_quantiles(df(e), level)
    distinct, positions = np.unique(df(e), return_inverse=True)
    return anytime.widest(distinct, level)[positions]


def t_below(df: Floats, value: Floats) -> Floats:
    return np.asarray(special.stdtr(df, value))


def t_quantile(df: float, level: float) -> float:
    return -cython_special.stdtrit(df, (1 - level) / 2)  # Half the time of the ufunc.


def t_quantiles(df: Floats, level: float) -> Floats:
    """`t_quantile` for millions of rows: once df is large, interpolate in 1 / df."""
    if len(df) < 100:
        return np.asarray(-special.stdtrit(df, (1 - level) / 2))
    least = 30 + 10 * special.ndtri((1 - level) / 2) ** 2
    small = ~(df >= least)
    distinct, positions = np.unique(df[small], return_inverse=True)
    quantiles = np.empty_like(df)
    if not small.all():
        nodes = (np.polynomial.chebyshev.chebpts1(10) + 1) / 2
        powers = np.polyfit(nodes, -special.stdtrit(least / nodes, (1 - level) / 2), len(nodes) - 1)
        for start in range(0, len(df), 2**14):  # Short enough to stay in the cache.
            cut = slice(start, start + 2**14)
            quantiles[cut] = np.polyval(powers, least / np.maximum(df[cut], least))
    quantiles[small] = -special.stdtrit(distinct, (1 - level) / 2)[positions]
    return quantiles


def joint_df(e: Estimate, count: int) -> Floats:
    """Those of an F-test of so many coefficients. A covariance from few blocks costs more."""
    return np.maximum(df(e) - (count - 1), 0) if e.inference == "robust" else df(e)


@_quietly
def band_multiplier(e: Estimate, level: float, count: int) -> float:
    """Working and Hotelling (1929): the multiplier that holds at every x at once."""
    if e.inference == "anytime":
        raise ValueError("anytime inference has no band: use 'confidence' at the x that matter")
    joint = joint_df(e, count)
    if df(e) > 0 and not joint:
        raise ValueError(
            f"a robust band needs more blocks ({e.blocks}) than coefficients ({count}): "
            "use 'confidence' at the x that matter"
        )
    return float(np.sqrt(count * df(e) / joint * special.fdtri(count, joint, level)))


def f_above(df_model: float, df: Floats, value: Floats) -> Floats:
    return np.asarray(special.fdtrc(df_model, df, value))


def f_p(e: Estimate) -> Floats:
    k = e.slopes.shape[-1]
    if e.inference == "classical" or (e.inference == "robust" and e.blocks > k):
        return f_above(k, joint_df(e, k), e.f)
    # Bonferroni's bound needs no covariance of the slopes, and holds whenever its parts do.
    return np.asarray(np.minimum(k * p(e, False).min(axis=-1), 1))


def total(e: Estimate) -> Floats:
    """The total sum of squares: about the mean, or about zero if there is no intercept."""
    return np.asarray(e.explained.sum(axis=-1) + e.sse)


@_quietly
def r2(e: Estimate) -> Floats:
    # Not 1 - sse / total, which loses the digits of a small R-squared.
    return np.asarray(e.explained.sum(axis=-1) / total(e))


@_quietly
def adj_r2(e: Estimate) -> Floats:
    return r2(e) - e.sse / total(e) * e.slopes.shape[-1] / e.df_resid  # type: ignore[no-any-return]


@_quietly
def r(e: Estimate) -> Floats:
    spread = np.sqrt(e.sxx[..., 0]) * np.sqrt(e.syy)
    return np.where(np.isnan(e.slopes[..., 0]), math.nan, np.clip(e.sxy / spread, -1, 1))


@_quietly
def standard_deviation(e: Estimate, sum_of_squares: Floats) -> Floats:
    """With the weights scaled to average 1."""
    return np.sqrt(sum_of_squares / e.weight * e.effective_n / (e.effective_n - 1))


@_quietly
def loglik(e: Estimate) -> Floats:
    deviance = e.n * (math.log(2 * math.pi) + 1 + np.log(e.sse / e.n))
    return np.where(e.df_resid > 0, (e.log_weight - deviance) / 2, math.nan)
