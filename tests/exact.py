"""Least squares in rational arithmetic: slow, obvious and exact."""

import math
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest


def _inverse(matrix):
    size = len(matrix)
    rows = [[*row, *(Fraction(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    for i in range(size):
        if rows[i][i] == 0:  # The matrix is positive semi-definite, so this means singular.
            return None
        rows[i] = [value / rows[i][i] for value in rows[i]]
        for other in set(range(size)) - {i}:
            rows[other] = [
                a - rows[other][i] * b for a, b in zip(rows[other], rows[i], strict=True)
            ]
    return np.array([row[size:] for row in rows])


def rational(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def exact_fit(x, y, weight=None, intercept=True):
    """The figures of `Fit`, each rounded once. None if the predictors are collinear."""
    y = rational(y)
    n = len(y)
    design = rational(x).reshape(n, -1)
    if intercept:
        design = np.column_stack([rational(np.ones(n)), design])
    weight = rational(np.ones(n) if weight is None else weight)
    inverse = _inverse((design.T * weight) @ design)
    if inverse is None:
        return None
    coef = inverse @ ((design.T * weight) @ y)
    sse = weight @ (y - design @ coef) ** 2
    total = weight @ (y - (weight @ y / weight.sum() if intercept else 0)) ** 2
    df = n - len(coef)
    return SimpleNamespace(
        n=n,
        coef=coef.astype(float),
        stderr=np.array([math.sqrt(sse / df * v) if df else math.nan for v in inverse.diagonal()]),
        sse=float(sse),
        total=float(total),
        r2=float(1 - sse / total) if total else math.nan,
    )


def close(expected, rel=1e-9, abs=0):
    return pytest.approx(expected, rel=rel, abs=abs, nan_ok=True)


def assert_exact(fit, x, y, weight=None, intercept=True, rel=1e-9):
    expected = exact_fit(x, y, weight, intercept)
    assert fit.n == expected.n
    for figure in ("coef", "stderr", "sse", "r2"):
        assert getattr(fit, figure) == close(getattr(expected, figure), rel), figure


def digits(actual, expected):
    """The correct digits of the worst entry."""
    error = np.max(np.abs(np.asarray(actual) / np.asarray(expected) - 1))
    return -math.log10(max(error, 1e-17))
