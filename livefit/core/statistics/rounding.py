"""Rounded readings often lie on a line by chance. They are no more exact than their digits."""

import numpy as np

from livefit.core.model import Model
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import MSE, Estimate
from livefit.core.terms import RESPONSE

_MOST_DIGITS = 12
_EXACT = 1e-6  # A smaller share of the rounding's variance is no noise at all.
_WORTH = 4  # Readings that show no noise share their rounding error, and are worth about so many.


@np.errstate(all="ignore")
def resolution(values: Floats) -> Floats:
    """The last decimal place of each, but no more than 1. NaN stays so."""
    sizes = np.floor(np.log10(np.where(values != 0, abs(values), 1)))
    steps = 10.0 ** (sizes[..., None] - np.arange(_MOST_DIGITS))
    counts = values[..., None] / steps
    is_whole = abs(counts - np.round(counts)) <= 1e-13 * abs(counts)
    return np.minimum(np.where(is_whole, steps, steps[..., -1:]).max(axis=-1), 1)  # type: ignore[no-any-return]


@np.errstate(all="ignore")
def variance_of_rounding(model: Model, y: Floats, step: Floats | float) -> Floats:
    """On the fitted scale, near these raw readings."""
    if code := model.terms[RESPONSE].transform:
        step = transforms.transform(code, y + step) - transforms.transform(code, y)
    return np.square(step) / 12


@np.errstate(all="ignore")
def with_rounding(model: Model, e: Estimate) -> Estimate:
    """Many estimates, each with no less noise than the rounding of its readings makes."""
    fits = np.flatnonzero(e.mse < 1 / 12)
    if not len(fits):
        return e
    values = e.values.copy()
    some = Estimate(values[fits], e.offsets)
    latest = np.broadcast_to(e.latest, (len(values), e.latest.shape[-1]))[fits, 1::2]
    # The sum of plain readings has the digits of them all.
    is_plain = (some.weight == some.n) & (not model.options.y_transform)
    known = np.column_stack([latest, np.where(is_plain, some.mean_y * some.n, np.nan)])
    least = variance_of_rounding(model, latest[:, 0], np.fmin.reduce(resolution(known), axis=1))
    least *= some.weight / some.effective_n
    is_exact = some.mse < _EXACT * least
    some.values[:, MSE] = np.where(is_exact | is_plain, np.fmax(some.mse, least), some.mse)
    roots, is_blank = some.root_matrix, is_exact & ~some.root.any(axis=1)
    # The jackknife finds no variance in an exact fit.
    diagonal = (
        np.column_stack([some.weight, np.where(np.isnan(some.slopes), np.inf, some.sxx)]) ** -0.5
    )
    roots = np.where(is_blank[:, None, None], diagonal[:, None] * np.eye(model.k + 1), roots)
    shared = np.where(is_exact, np.maximum(some.effective_n / _WORTH, 1), 1)
    some.root[:] = (roots * np.sqrt(shared)[:, None, None]).reshape(len(fits), -1)
    values[fits] = some.values
    return e.with_values(values)
