"""Tests and intervals in each mode of inference, for one estimate or many along a leading axis."""

import numpy as np

from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import anytime, student


def df(e: Estimate) -> Floats:
    """The degrees of freedom of tests and intervals."""
    return np.where(e.df_resid > 0, e.blocks - 1.0, 0) if e.inference == "robust" else e.df_resid


def joint_df(e: Estimate, count: int) -> Floats:
    """Those of an F-test of so many coefficients. A covariance from few blocks costs more."""
    return np.maximum(df(e) - (count - 1), 0) if e.inference == "robust" else df(e)


@np.errstate(all="ignore")
def variances(e: Estimate, intercept: bool) -> Floats:
    """Of the coefficients, in units of mse. The intercept is the fitted value at zero."""
    root = e.root_matrix.copy()
    root[..., 0] -= np.einsum("...ij,...j->...i", root[..., 1:], e.mean_x)
    return np.einsum("...ij,...ij->...j", root, root)[..., 1 - intercept :]  # type: ignore[no-any-return]


def p_values(e: Estimate, intercept: bool, t: Floats) -> Floats:
    """Two-sided, of a t statistic for each coefficient."""
    if e.inference == "anytime":
        return anytime.p_value(t, variances(e, intercept), df(e)[..., None])
    return student.p_value(df(e)[..., None], t)


def multiplier(e: Estimate, level: float, variance: Floats) -> Floats:
    """The half-width, in standard errors, of the intervals of values with these variances."""
    if e.inference == "anytime":
        return anytime.multiplier(variance, df(e)[..., None], level)
    return np.asarray(student.quantile(df(e)[..., None], level))


def widest_multipliers(e: Estimate, level: float, of_a_new_row: bool) -> Floats:
    """One for each of many fits, wide enough for any variance."""
    if e.inference != "anytime" or of_a_new_row:
        return student.quantiles(df(e), level)
    distinct, positions = np.unique(df(e), return_inverse=True)
    return anytime.widest(distinct, level)[positions]


@np.errstate(all="ignore")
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
    return float(np.sqrt(count * df(e) / joint * student.f_quantile(count, joint, level)))
