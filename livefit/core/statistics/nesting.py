"""Whether one model lies within another, however their formulas are written.

A column is a sum of products of factors. That sum is unique once one level of each category is
written as 1 minus the others.
"""

import itertools
import math
from collections import defaultdict
from typing import Any

import numpy as np

from livefit.core.numerics.arrays import Floats
from livefit.core.terms import Terms


def in_common_basis(*models: Terms) -> list[Floats]:
    """For each model, a matrix with a column for each coefficient."""
    levels = defaultdict[str, set[Any]](set)
    for factor in (f for terms in models for identity in terms.identities for f in identity):
        if isinstance(factor[-1], str):
            levels[factor[0]].add(factor)
    sums = [
        [
            _expanded(identity, levels)
            for identity in [()] * terms.formula.intercept
            + [terms.identities[j] for j in terms.shown]
        ]
        for terms in models
    ]
    basis = list(dict.fromkeys(product for model in sums for each in model for product in each))
    return [np.array([[each.get(b, 0) for each in model] for b in basis], float) for model in sums]


def lies_within(small: Floats, large: Floats) -> bool:
    return bool(_rank(np.hstack([large, small])) == _rank(large))


def constraints(small: Floats, large: Floats) -> Floats:
    """A row for each sum of the large model's coefficients that is zero in the small one."""
    shares, free = np.linalg.lstsq(large, small, rcond=None)[0].round(9), list[int]()
    for j in range(len(shares)):
        if _rank(shares[[*free, j]]) > len(free):
            free.append(j)
    weights = np.eye(len(shares))
    if free:
        weights[:, free] -= (shares @ np.linalg.inv(shares[free])).round(9)
    return np.delete(weights, free, axis=0)


def _rank(matrix: Any) -> int:
    return int(np.linalg.matrix_rank(matrix)) if matrix.size else 0


def _expanded(identity: tuple[Any, ...], levels: dict[str, set[Any]]) -> dict[Any, int]:
    choices = []
    for factor in identity:
        first, *others = sorted(levels.get(factor[0]) or [()])
        is_first = factor == first
        choices.append(
            [((), 1), *(((other,), -1) for other in others)] if is_first else [((factor,), 1)]
        )
    return {
        sum((factors for factors, _ in chosen), ()): math.prod(sign for _, sign in chosen)
        for chosen in itertools.product(*choices)
    }
