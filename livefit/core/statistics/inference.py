"""Tests and intervals in each mode of inference, for one estimate or many along a leading axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import ONE_BLOCK, Estimate
from livefit.core.statistics import anytime, student


def df(e: Estimate) -> Floats:
    """The degrees of freedom of tests and intervals."""
    return np.where(e.df_resid > 0, e.blocks - 1.0, 0) if e.inference == "robust" else e.df_resid


def joint_df(e: Estimate, count: Any) -> Floats:
    """Those of an F-test of so many coefficients. A covariance from few blocks costs more."""
    return np.maximum(df(e) - (count - 1), 0) if e.inference == "robust" else df(e)


@np.errstate(all="ignore")
def root(e: Estimate) -> Floats:
    """A root of the covariance of [intercept, terms] over mse. NaN for a term that has none."""
    found = e.root_matrix.copy()
    found[..., 0] -= np.einsum("...ij,...j->...i", found[..., 1:], e.mean_x)
    has_none = np.isnan(e.slopes)
    if e.inference == "robust":
        has_none |= (e.status == ONE_BLOCK)[..., None] & (e.at_fault > 0)
    if has_none.any():
        found[..., 1:] += np.where(has_none, np.nan, 0)[..., None, :]
    return found


@np.errstate(all="ignore")
def variances(e: Estimate, intercept: bool) -> Floats:
    """Of the coefficients, in units of mse. The intercept is the fitted value at zero."""
    found = root(e)
    return np.einsum("...ij,...ij->...j", found, found)[..., 1 - intercept :]  # type: ignore[no-any-return]


def p_values(e: Estimate, t: Floats, variances: Callable[[], Floats]) -> Floats:
    """Two-sided, of t statistics along the last axis. Only anytime needs their variances."""
    if e.inference == "anytime":
        return anytime.p_value(t, variances(), df(e)[..., None])
    return student.p_value(df(e)[..., None], t)


def joint_p(e: Estimate, count: Any, f: Any, each: Callable[[], Floats]) -> Floats:
    """Of an F-test of so many coefficients, which have `each` their own p-value."""
    if e.inference == "classical" or (e.inference == "robust" and np.all(e.blocks > count)):
        return student.f_p_value(count, joint_df(e, count), f)
    # Bonferroni's bound needs no covariance, and holds whenever its parts do.
    return np.asarray(np.minimum(count * np.fmin.reduce(each(), axis=-1, initial=np.nan), 1))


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
