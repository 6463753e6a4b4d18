"""Student's t and Fisher's F. scipy is imported at first need, so that a sender can do without."""

import functools
import importlib
from typing import Any

import numpy as np

from livefit.core.numerics.arrays import Floats
from livefit.core.threads import in_threads, shares

_FEWEST_TO_INTERPOLATE = 100
_FEWEST_FOR_THREADS = 8192


@functools.cache
def _special(part: str = "") -> Any:
    return importlib.import_module(f"scipy.special{part}")


def quantile(df: Any, level: float) -> Any:
    """The half-width in standard errors of an interval at this level, for one df or an array."""
    # For a lone number, this form of the function takes half the time.
    special = _special(".cython_special" if df.__class__ is float else "")
    return -special.stdtrit(df, (1 - level) / 2)


def quantiles(df: Floats, level: float) -> Floats:
    """`quantile` for millions of rows: once df is large, interpolate in 1 / df."""
    if len(df) < _FEWEST_TO_INTERPOLATE:
        return np.asarray(quantile(df, level))
    least = 30 + 10 * quantile(np.inf, level) ** 2
    small, found = ~(df >= least), np.empty_like(df)
    if not small.all():
        nodes = (np.polynomial.chebyshev.chebpts1(10) + 1) / 2
        powers = np.polyfit(nodes, quantile(least / nodes, level), len(nodes) - 1)
        for start in range(0, len(df), 2**14):  # Short enough to stay in the cache.
            cut = slice(start, start + 2**14)
            found[cut] = np.polyval(powers, least / np.maximum(df[cut], least))
    distinct, positions = np.unique(df[small], return_inverse=True)
    found[small] = quantile(distinct, level)[positions]
    return found


def p_value(df: Floats, t: Floats) -> Floats:
    """Two-sided."""
    if t.size < _FEWEST_FOR_THREADS:
        return np.asarray(2 * _special().stdtr(df, -abs(t)))
    df, cuts = np.broadcast_to(df, t.shape), shares(len(t), len(t) // 8 + 1)
    return np.concatenate(in_threads(lambda cut: 2 * _special().stdtr(df[cut], -abs(t[cut])), cuts))


def f_p_value(df_model: Any, df: Any, f: Any) -> Floats:
    return np.asarray(_special().fdtrc(df_model, df, f))


def f_quantile(df_model: float, df: Any, level: float) -> Floats:
    return np.asarray(_special().fdtri(df_model, df, level))
