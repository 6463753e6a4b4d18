"""Confidence sequences: intervals and p-values that hold at every moment at once.

From Lindon, Ham, Tingley and Bojinov's anytime-valid linear models. Their mixture has a scale, phi,
that must not depend on y. Splitting the error evenly over scales that span any data, and taking the
best, needs no state and no tuning.

`variance` is that of the estimate in units of mse, and `df` the residual degrees of freedom.
"""

import numpy as np

from livefit.core.numerics.arrays import Floats

_SCALES = 10.0 ** np.arange(-40, 61, 2)


def _shares(variance: Floats) -> Floats:
    return 1 / (1 + 1 / np.multiply.outer(variance, _SCALES))  # type: ignore[no-any-return]


@np.errstate(all="ignore")
def multiplier(variance: Floats, df: Floats, level: float) -> Floats:
    """The half-width of the interval in standard errors. Infinite while the rows are too few."""
    r, nu = _shares(variance), df[..., None]
    log_q = (np.log(r) + 2 * np.log((1 - level) / len(_SCALES))) / (nu + 1)
    squares = -nu * np.expm1(log_q) / np.maximum(np.exp(log_q) - r, 0)
    return np.where(df > 0, np.sqrt(squares.min(axis=-1)), np.nan)


def widest(df: Floats, level: float) -> Floats:
    """The largest multiplier at any variance. It repeats from one of the scales to the next."""
    return np.stack([multiplier(np.array(v), df, level) for v in np.logspace(0, 2, 24)]).max(axis=0)


@np.errstate(all="ignore")
def p_value(t: Floats, variance: Floats, df: Floats) -> Floats:
    """Two-sided: the least error at which the interval leaves out the value tested."""
    r, nu, square = _shares(variance), df[..., None], np.minimum(t * t, 1e300)[..., None]
    log_q = np.log1p(r * square / nu) - np.log1p(square / nu)
    best = np.exp((((nu + 1) * log_q - np.log(r)) / 2).min(axis=-1))
    return np.minimum(len(_SCALES) * best, 1.0)  # type: ignore[no-any-return]
