"""Classical inference from an estimate. Each formula also runs over leading axes of estimates."""

import math

import numpy as np
from scipy import special
from scipy.special import cython_special

from livefit.core.estimate import Estimate
from livefit.core.layout import Floats

# A figure that does not exist comes out of these formulas as NaN, with no warning.
_quietly = np.errstate(all="ignore")


def coef(e: Estimate, intercept: bool) -> Floats:
    return np.concatenate([e.intercept[..., None], e.slopes], axis=-1)[..., 1 - intercept :]


def root(e: Estimate) -> Floats:
    size = e.slopes.shape[-1] + 1
    return e.root.reshape(*e.n.shape, size, size)


@_quietly
def stderr(e: Estimate, intercept: bool) -> Floats:
    # The intercept is the fitted value at zero.
    factor = root(e).copy()
    factor[..., 0] -= np.einsum("...ij,...j->...i", factor[..., 1:], e.mean_x)
    errors: Floats = np.sqrt(e.mse)[..., None] * np.linalg.norm(factor, axis=-2)
    return errors[..., 1 - intercept :]


@_quietly
def t(e: Estimate, intercept: bool, null: float = 0.0) -> Floats:
    return (coef(e, intercept) - null) / stderr(e, intercept)


def p(e: Estimate, intercept: bool, null: float = 0.0) -> Floats:
    return 2 * t_below(e.df_resid[..., None], -abs(t(e, intercept, null)))


def t_below(df: Floats, value: Floats) -> Floats:
    return np.asarray(special.stdtr(df, value))


def t_quantile(df: float, level: float) -> float:
    return -cython_special.stdtrit(df, (1 - level) / 2)  # Half the time of the ufunc.


def t_quantiles(df: Floats, level: float) -> Floats:
    """`t_quantile` for millions of rows: once df is large, interpolate in 1 / df."""
    least = 30 + 10 * special.ndtri((1 - level) / 2) ** 2
    small = df < least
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


def band_quantile(df: float, level: float, coefficients: int) -> float:
    """Working and Hotelling (1929): the multiplier that holds at every x at once."""
    return math.sqrt(coefficients * special.fdtri(coefficients, df, level))


def f_above(df_model: float, df: Floats, value: Floats) -> Floats:
    return np.asarray(special.fdtrc(df_model, df, value))


def f_p(e: Estimate) -> Floats:
    return f_above(e.slopes.shape[-1], e.df_resid, e.f)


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
