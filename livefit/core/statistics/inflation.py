"""How much the terms' correlation inflates the variances of their coefficients."""

import math

import numpy as np

from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate


@np.errstate(all="ignore")
def of_terms(e: Estimate) -> Floats:
    """The usual factor, 1 / (1 - R^2) of each term on the others. NaN for one that was left out."""
    factors, fitted = np.full(len(e.slopes), math.nan), _fitted(e)
    if fitted:
        _, sizes, directions = np.linalg.svd(_unit_columns(e, fitted), full_matrices=False)
        factors[fitted] = np.square(directions / sizes[:, None]).sum(axis=0)
    return factors


@np.errstate(all="ignore")
def of_predictors(model: Model, e: Estimate) -> dict[str, float]:
    """Fox and Monette's (1992) factor of all a predictor's own terms, as if they were one.

    Powers and interactions repeat their own parts by design, so that is not held against them.
    """
    own: dict[str, list[int]] = {}
    for j in _fitted(e):
        if len(columns := {factor.column for factor in model.terms.table[j].factors}) == 1:
            own.setdefault(columns.pop(), []).append(j)
    if len(own) < 2 or not model.options.intercept:
        return {}

    def log_volume(*names: str) -> float:
        columns = _unit_columns(e, [j for name in names for j in own[name]])
        return float(2 * np.log(np.linalg.svd(columns, compute_uv=False)).sum())

    whole = log_volume(*own)
    logs = {name: log_volume(name) + log_volume(*own.keys() - {name}) - whole for name in own}
    return {name: float(np.exp(logs[name] / len(own[name]))) for name in own}


def _fitted(e: Estimate) -> list[int]:
    return list(map(int, np.flatnonzero(~np.isnan(e.slopes))))


def _unit_columns(e: Estimate, chosen: list[int]) -> Floats:
    """Columns of length 1, with the same correlations as these terms."""
    m = len(e.slopes) + 1
    factor = np.zeros((m, m))
    factor[np.triu_indices(m)] = e.moments[2 * m :]
    columns = (np.sqrt(factor.diagonal())[:, None] * (np.triu(factor, 1) + np.eye(m)))[:, chosen]
    lengths = np.linalg.norm(columns, axis=0)
    return np.asarray(columns / np.where(lengths > 0, lengths, 1))
